//! Where the time and memory went, over any number of processes.

mod activity;
mod cells;
mod full_report;
mod gpu_clock;
mod gpu_clocks;
mod gpus;
mod groups;
mod hardware;
pub(crate) mod host;
mod lead;
mod limits;
pub(crate) mod memory;
mod memory_use;
mod notes;
mod observer;
pub(crate) mod paging;
mod range_times;
mod report;
mod stalls;
mod steady;
mod steady_sums;
mod step_report;
mod straggler;
mod summariser;
mod tables;
mod telemetry;
mod timeline;

pub use self::full_report::{AttributeRow, FullStraggler, FullSummary, RangeSelfTime};
pub use self::gpus::Timelines;
pub use self::hardware::*;
pub(crate) use self::lead::StepsAndGaps;
pub use self::notes::gather as gather_notes;
pub(crate) use self::observer::SummaryObserver;
pub use self::report::*;
pub use self::step_report::*;
pub use self::summariser::Summariser;
