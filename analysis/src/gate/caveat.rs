//! What a run can have that spoils the comparison of some figures. Each is stored as a figure, the
//! number of processes that have it, so that a baseline keeps it.

use super::metric::{Metric, Subject};
use crate::model::DECOMPRESSION;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Caveat {
    BatchedCopies,
    Decompressions,
    HostLocatedMemory,
    UnexplainedWaits,
    BackwardBesideRanges,
    DeviceLaunches,
    MissingRanges,
    ChanceWindows,
}

impl Caveat {
    /// The first release counted these in another way.
    pub const CORRECTED: [Self; 5] = [
        Self::BatchedCopies,
        Self::Decompressions,
        Self::HostLocatedMemory,
        Self::UnexplainedWaits,
        Self::BackwardBesideRanges,
    ];
    /// With these, a trace lacks what some figures rest on.
    pub const OMITTED: [Self; 2] = [Self::DeviceLaunches, Self::MissingRanges];

    /// Its name, which baselines store, and the figures that it spoils.
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::BatchedCopies => ("batched copies", "the number and time of copies"),
            Self::Decompressions => ("decompressions", "those, and the sums of GPU and idle time"),
            Self::HostLocatedMemory => {
                ("host memory from pools or cuMemCreate", "pinned, pool and virtual memory")
            }
            Self::UnexplainedWaits => ("unexplained waits", "idle time"),
            Self::BackwardBesideRanges => {
                ("backward passes beside other threads' ranges", "the work in each range")
            }
            Self::DeviceLaunches => ("work that the GPU launches itself", "idle time"),
            Self::MissingRanges => ("missing ranges", "ranges and the work in them"),
            Self::ChanceWindows => (
                "capture windows that the clock closed",
                "the numbers of launches, copies and calls, and sums of time, which depend on what falls into them",
            ),
        }
    }

    pub fn subject(self) -> Subject {
        Subject::new(Metric::Processes, format!("with {}", self.words().0))
    }

    /// Also one that only a later release knows.
    pub fn is_any(subject: &Subject) -> bool {
        subject.metric == Metric::Processes && subject.name.starts_with("with ")
    }

    pub fn spoils(self, subject: &Subject) -> bool {
        use Metric::*;
        let Subject { metric, name, range } = subject;
        match self {
            Self::BatchedCopies => {
                matches!(metric, Copies | CopyTime) && !subject.is_of_transfers()
            }
            Self::Decompressions => {
                name == DECOMPRESSION || matches!(metric, GpuTime | RangeGpuTime | IdleTime)
            }
            Self::HostLocatedMemory => {
                matches!(metric, Allocations | PeakBytes | LeakedBytes)
                    && ["pinned", "pool", "virtual"].contains(&&**name)
            }
            Self::UnexplainedWaits | Self::DeviceLaunches => *metric == IdleTime,
            Self::BackwardBesideRanges => range.is_some() || *metric == RangeGpuTime,
            Self::MissingRanges => {
                range.is_some() || matches!(metric, Ranges | RangeGpuTime | RangeTime)
            }
            // Contexts and memory are followed between the windows too.
            Self::ChanceWindows => !matches!(
                metric,
                Processes
                    | Contexts
                    | LeakedBytes
                    | PeakBytes
                    | Findings
                    | KernelTime
                    | CopyTime
                    | CommonShift
            ),
        }
    }
}
