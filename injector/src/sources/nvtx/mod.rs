//! Our own NVTX implementation. CUPTI's would load CUPTI before CUDA starts, and crashes in 13.0.
//! It works from the program's first NVTX call, which can come long before the session starts.

mod message;
mod naming;
mod payload;
mod queueing;
mod ranges;
mod short_ranges;
mod table;

pub use payload::install as install_payload;
pub use queueing::{listen, start};
pub use ranges::{domain_pop, domain_push};
pub use table::{GetExportTable, install};
