//! A trace's life. The session starts the sources and the writer when CUDA starts (`attach`), opens
//! and closes capture windows (`window`), and flushes and ends them all (`ending`).

mod attach;
mod control;
mod ending;
mod listener;
mod process;
mod remote;
mod shared;
mod window;
mod writer;

pub use attach::{attach, wants_collectives, wants_driver_wrapped};
pub use ending::{after_failed_exec, before_exec, finish, flush, flush_host};
pub use listener::LISTENER;
pub use shared::{has_attached, settings};
pub use window::{forget_parent, set_recording};
