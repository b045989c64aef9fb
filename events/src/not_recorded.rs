//! Facts that the tracer cannot get in this run.

use serde::{Deserialize, Serialize};

use crate::time::Timestamp;

/// A kind of fact is missing from `at` on, for a known reason. Unlike a [`crate::Loss`], this leaves
/// the trace complete: nothing that could have been recorded was dropped by accident.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NotRecorded {
    pub at: Timestamp,
    pub what: Omitted,
    /// A sentence without its full stop, which says what is missing and why.
    pub message: String,
}

impl NotRecorded {
    pub fn new(at: Timestamp, what: Omitted, message: String) -> Self {
        Self { at, what, message }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Omitted {
    /// Kernels and graphs that the GPU launches itself.
    DeviceLaunches,
    /// The size and use of memory pools, and the memory of graphs.
    PoolSizes,
    /// The names of some kernels.
    KernelNames,
    /// Some NVTX ranges and marks.
    Ranges,
    PythonFrames,
    /// The operators of launches, or the forward lines of backward work.
    #[serde(rename = "pytorch")]
    PyTorch,
    /// Some calls of NCCL or MPI, or their communicators.
    Collectives,
    /// Where the kernels of some graphs were captured.
    GraphLines,
    /// It is in the file, but only a newer version can read it.
    Newer,
    /// What a newer version knows. It keeps its message.
    #[serde(other)]
    Other,
}

impl Omitted {
    /// As traces and reports spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::DeviceLaunches => "device-launches",
            Self::PoolSizes => "pool-sizes",
            Self::KernelNames => "kernel-names",
            Self::Ranges => "ranges",
            Self::PythonFrames => "python-frames",
            Self::PyTorch => "pytorch",
            Self::Collectives => "collectives",
            Self::GraphLines => "graph-lines",
            Self::Newer => "newer",
            Self::Other => "other",
        }
    }
}
