//! The operating system and the process around us. Nothing here knows about tracing.

pub mod call_chain;
pub mod clock;
pub mod descriptor;
pub mod environment;
pub mod exports;
pub mod fork;
pub mod imports;
pub mod large_stack;
pub mod libraries;
pub mod memory;
pub mod modules;
pub mod panics;
pub mod python;
pub mod sanitizers;
pub mod stderr;
pub mod thread_clock;
pub mod threads;
pub mod worker;
