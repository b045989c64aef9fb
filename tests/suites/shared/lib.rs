//! What the end-to-end tests share. Each [`Scenario`] is a program with the assertions that its
//! trace must meet; they run on a replay of its recording in CI, and on the program itself where
//! there is a GPU.
#![forbid(unsafe_code)]

mod expect;
pub mod hazards;
pub mod job;
mod kit;
pub mod long_job;
pub mod program;
pub mod reports;
mod run;
mod scenario;
pub mod script;
mod scrub;
pub mod simulated;
mod trace;

pub use expect::{
    complete, complete_with_warnings, consistent, loads_cleanly, same_counts_as_nsys,
};
pub use kit::{at_low_priority, built, repository, tool};
pub use run::{Facts, Run};
pub use scenario::{SCENARIOS, Scenario, nsys_counts, nvcc, oracle};
pub use scrub::scrub;
pub use trace::{Trace, events};
