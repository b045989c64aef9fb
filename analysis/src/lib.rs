//! Where the time and memory went, and what is wrong. Events in, plain serde structs out.
//!
//! A [`ProcessAnalysis`] reads one process in one pass. The [`model`] reconstructs what the process
//! did, and the [`steps`], the [`summary`], the [`audit`] and the [`gate`] each observe that. Memory
//! grows with the number of names, threads and live blocks, not of events.
//!
//! ```
//! use tracer_analysis::summary::Summariser;
//! use tracer_analysis::{Filter, ProcessAnalysis};
//! use tracer_events::{End, Event, Process, Timestamp};
//!
//! let mut analysis = ProcessAnalysis::new(Filter::default());
//! analysis.add(Event::Process(Box::new(Process::default())));
//! analysis.add(Event::End(End::default()));
//! let mut summariser = Summariser::new(Timestamp(0), None);
//! summariser.add(0, &analysis.finish());
//! assert!(summariser.finish().complete);
//! ```
#![forbid(unsafe_code)]

pub mod audit;
pub mod collectives;
mod deprecated;
mod distribution;
pub mod explain;
mod filter;
pub mod gate;
pub mod host;
mod identity;
mod journal;
pub mod kernel_families;
pub mod kernel_lines;
pub mod kernel_names;
pub mod launched_ranges;
pub mod lines;
pub mod live;
pub mod model;
mod per_device;
mod pieces;
mod process_analysis;
mod report_threads;
mod reports;
pub mod stacks;
pub mod steps;
pub mod summary;
pub mod tensors;
pub mod units;

#[allow(deprecated)]
pub use self::deprecated::{Studied, Study, Who};
pub use self::filter::{Filter, Matcher};
pub use self::identity::ProcessIdentity;
pub use self::process_analysis::{ProcessAnalysis, ProcessResult};
pub use self::report_threads::AddBatch;

/// Of the reports' JSON. It is raised when a field is removed or changes its meaning.
pub const SCHEMA: u32 = 1;
