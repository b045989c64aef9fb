//! The library and the programs that come with the command.

mod cache;
mod files;
mod gpu_probe;
mod preload;

pub use files::{include_folder, library, replay, samples};
pub use gpu_probe::probe_gpu;
pub use preload::{INJECTION, can_preload, inject, other_injected_tool};
