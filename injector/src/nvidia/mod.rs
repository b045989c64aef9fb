//! NVIDIA's libraries, found at run time, and the simple questions that they answer.

pub mod cupti;
pub mod driver;
pub mod inventory;
pub mod nvml;

pub use cupti::Cupti;
pub use driver::Driver;
pub use inventory::Inventory;
