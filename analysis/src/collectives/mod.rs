//! The operations of NCCL and MPI across ranks. `docs/collectives.md` gives the method.
//!
//! An *operation* is one collective or one message. Each rank that takes part has a [`Part`] in it.
//! One pass over a process gives its [`ProcessParts`], and a [`Matcher`] joins those of all processes
//! into a [`Matching`]. That says which parts belong together, and who waited for whom.
//!
//! ```
//! use tracer_analysis::collectives::Matcher;
//! use tracer_analysis::{Filter, ProcessAnalysis};
//!
//! let mut matcher = Matcher::default();
//! let process = ProcessAnalysis::new(Filter::default()).finish();
//! matcher.add(0, process.collectives());
//! let matching = matcher.finish();
//! for operation in matching.operations() {
//!     println!("{} ranks", matching.members(operation).len());
//! }
//! ```

mod clocks;
pub(crate) mod disagreements;
mod full_buffers;
mod gpu_work;
mod groups;
pub(crate) mod hangs;
mod links;
mod lookup;
mod matching;
mod median;
mod observer;
mod overview;
mod part;
mod process;
mod reasons;
mod report;
mod straggler;
mod tables;
mod waits;

pub use self::clocks::{Clocks, HostOffset};
pub(crate) use self::full_buffers::held_sends;
pub use self::groups::Group;
pub use self::lookup::Lookup;
pub use self::matching::{Matcher, Matching, OperationId, PartId};
pub(crate) use self::observer::CollectiveObserver;
pub(crate) use self::overview::Overview;
pub use self::part::{CallSite, Part, Progress};
pub use self::process::ProcessParts;
pub(crate) use self::process::whereabouts;
pub use self::report::*;
pub use self::waits::{Timing, Waits};
