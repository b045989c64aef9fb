//! Work that ran on a GPU.

use serde::{Deserialize, Serialize};

use crate::Name;
use crate::ids::{ContextId, CorrelationId, DeviceId, GraphId, StreamId, ThreadId};
use crate::occupancy::Occupancy;
use crate::shape::Shape;
use crate::time::{Span, Timestamp};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GpuOp {
    pub place: Place,
    pub span: Span,
    /// How far `span` was moved later than CUPTI stamped it, to start no earlier than its call.
    pub shifted_ns: u64,
    pub correlation: CorrelationId,
    /// Which of the call's [`crate::Launches::arrows`] ends here.
    pub arrow: u32,
    /// The launching thread, if its call was recorded.
    pub thread: Option<ThreadId>,
    pub node: Option<GraphNode>,
    pub work: Work,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "bitcode", derive(bitcode::Encode, bitcode::Decode))]
pub struct Place {
    pub device: DeviceId,
    pub context: ContextId,
    pub stream: StreamId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GraphNode {
    pub graph: GraphId,
    /// The same in every launch of the graph.
    pub index: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Work {
    Kernel(Kernel),
    Memcpy(Memcpy),
    Memset {
        bytes: u64,
        value: u32,
    },
    /// One launch of a graph, when its nodes are not recorded.
    Graph(GraphId),
}

impl Work {
    /// What the operation's slice is called.
    pub fn name(&self) -> &str {
        match self {
            Self::Kernel(kernel) => &kernel.name,
            Self::Memcpy(copy) => copy.direction.title(),
            Self::Memset { .. } => "Memset",
            Self::Graph(_) => "Graph",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kernel {
    /// Demangled.
    pub name: Name,
    pub shape: Shape,
    #[serde(default)]
    pub occupancy: Option<Occupancy>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Memcpy {
    pub direction: Direction,
    pub bytes: u64,
    pub source: Residence,
    pub target: Residence,
    /// The source and target GPU of a copy between two.
    pub peers: Option<(DeviceId, DeviceId)>,
}

/// Arrays count as device memory here; [`Residence`] tells them apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "bitcode", derive(bitcode::Encode, bitcode::Decode))]
pub enum Direction {
    HostToDevice,
    DeviceToHost,
    DeviceToDevice,
    HostToHost,
    PeerToPeer,
    Unknown,
}

impl Direction {
    fn title(self) -> &'static str {
        match self {
            Self::HostToDevice => "Memcpy HtoD",
            Self::DeviceToHost => "Memcpy DtoH",
            Self::DeviceToDevice => "Memcpy DtoD",
            Self::HostToHost => "Memcpy HtoH",
            Self::PeerToPeer => "Memcpy PtoP",
            Self::Unknown => "Memcpy",
        }
    }
}

/// The memory at one end of a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Residence {
    Pageable,
    Pinned,
    Device,
    Array,
    Managed,
    Unknown,
}

/// An operation that CUPTI reported without usable times: it was unfinished at exit, or the
/// device faulted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Untimed {
    pub place: Place,
    /// When it was launched, or else when it was reported.
    pub at: Timestamp,
    pub thread: Option<ThreadId>,
    pub work: Work,
    /// A later synchronisation succeeded, so it did run to its end.
    #[serde(default)]
    pub finished: bool,
}

/// A launch that CUPTI had not reported when the trace ended. In a trace that is still being
/// written, its [`GpuOp`] may yet follow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unreported {
    /// When it was launched.
    pub at: Timestamp,
    pub thread: ThreadId,
    pub correlation: CorrelationId,
    pub context: Option<ContextId>,
    pub stream: Option<StreamId>,
    /// The kernel, or else the call.
    pub name: Name,
    /// As [`Untimed::finished`].
    pub finished: bool,
}
