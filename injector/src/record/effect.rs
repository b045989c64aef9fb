//! The rare records: changes of state.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tracer_events::{
    Communicator, ContextEnding, ContextId, ContextKind, DeviceId, GraphId, LaunchAttributes,
    Measure, Name, Omitted, Resource, Span, StreamId, Timestamp,
};

use super::call::{Handle, StreamRef};
use super::hidden_ranges::OpenRanges;
use super::names::Mangled;
use super::sites::{RawSite, SiteRef};
use super::stack::{RawStack, StackId};

/// Numbers that identify memory collide across these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Space {
    Addresses,
    Arrays,
    VirtualHandles,
}

/// A change of state. Effects are recorded even while paused.
pub enum Effect {
    /// The kernel's name for the thread.
    ThreadName(Name),
    ThreadEnded,
    Recording(bool),
    Overhead(&'static str, Span),
    Warning(String),
    NotRecorded(Omitted, String),
    OpenRanges(OpenRanges),
    /// The thread enters (`true`) or leaves PyTorch's `backward()`.
    Backward(bool),
    /// Ahead of the first record that has its number.
    Site(Box<RawSite>),
    OperatorName(u32, Name),
    /// With its inputs.
    OperatorBegan(Name, Name),
    /// So many stay open.
    OperatorEnded(usize),
    /// PyTorch could not allocate so many bytes, and has these `live` and `reserved`.
    OutOfMemory {
        device: DeviceId,
        bytes: u64,
        live: u64,
        reserved: u64,
        site: SiteRef,
    },
    Communicator(Box<Communicator>),
    /// CUPTI's id of a graph's node: one that the open call made, or else a copy of this other one.
    GraphNode(u64, Option<u64>),
    /// The kernel with this correlation id runs for exact counters, so CUPTI will not time it.
    Counting(u32),
    /// `None` if that failed.
    Counted(u32, Option<Box<Counts>>),
    /// Of the call that the thread is in.
    Stack(Arc<RawStack>),
    /// Of the launch that the thread is in.
    LaunchAttributes(LaunchAttributes),
    /// The arguments of a call that failed.
    FailedArguments(Box<[u64]>),
    /// In the current context.
    Created(Resource, Handle),

    ContextCreated {
        handle: Handle,
        id: ContextId,
        device: DeviceId,
        default_stream: Option<StreamId>,
        kind: ContextKind,
        began: Timestamp,
        mps: bool,
        stack: Option<Arc<RawStack>>,
    },
    /// The device memory that the context which this thread just created took.
    ContextCost(u64),
    /// The `CUgreenCtx` of the context that this thread just created.
    GreenHandle(Handle),
    ContextEnding(ContextId, ContextEnding),
    /// `cuCtxCreate` returned, and has pushed the new context.
    PushedNew,
    Pushed(Handle),
    Popped,
    Set(Handle),
    /// `cuCtxDestroy` returned, and has popped the context if it was current.
    Destroyed(Handle),
    Module {
        loaded: bool,
        context: Handle,
        bytes: u64,
    },
    /// The first launch of a function on this thread. Nodes of graphs go by this, having no call.
    Function {
        mangled: Mangled,
        local_bytes: u32,
    },
    /// These kernels, which were just loaded, can launch work themselves.
    DeviceLaunchers(Vec<Mangled>),
    /// Another kernel now has the place of this one's name, so reports may give it this name.
    NameReused(Mangled),

    StreamCreated {
        handle: Handle,
        context: ContextId,
        id: StreamId,
    },
    StreamConfigured {
        handle: Handle,
        priority: i32,
        green: Option<Handle>,
    },
    StreamDestroyed(Handle),
    EventRecorded(Handle, StreamRef),
    EventDestroyed(Handle),
    /// In the current context.
    HostFunctionLaunched,
    /// A null handle is the current context.
    ContextAwaited(Handle),
    StreamAwaited(StreamRef),
    /// By a stream, or else by the thread.
    EventAwaited(Handle, Option<StreamRef>),
    GraphInstantiated {
        exec: Handle,
        id: Option<GraphId>,
        nodes: u32,
        /// The making of its nodes was seen.
        has_sites: bool,
    },
    /// The program is building a graph with a conditional node.
    ConditionCreated,
    GraphKernels(Handle, GraphKernels),
    /// A node of an instantiated graph was given this kernel, or kernels that are not known.
    GraphNodeChanged(Handle, Option<(u32, Mangled)>),
    GraphDestroyed(Handle),

    /// Ahead of the first allocation that has it.
    KnownStack(StackId, Arc<RawStack>),
    /// What a failed allocation or free asked for.
    Refused {
        address: Option<u64>,
        bytes: Option<u64>,
    },
    HandleRetained {
        handle: u64,
        address: u64,
    },
    Mapped {
        address: u64,
        handle: u64,
        bytes: u64,
    },
    Unmapped {
        address: u64,
        bytes: u64,
    },
}

pub struct Counts {
    /// Of one run of the kernel.
    pub span: Span,
    pub values: Vec<(Arc<Measure>, f64)>,
}

/// The kernels of an instantiated graph, as the driver names them.
#[derive(Clone, Default)]
pub struct GraphKernels {
    /// By node.
    pub by_index: FxHashMap<u32, Mangled>,
    /// Those whose node has no known number, such as a child graph's.
    pub others: FxHashSet<Mangled>,
    /// The graph has no kernels besides these.
    pub is_complete: bool,
}

impl Effect {
    /// The stack that takes memory while this is queued.
    pub fn stack(&self) -> Option<&RawStack> {
        match self {
            Self::Stack(stack) | Self::KnownStack(_, stack) => Some(stack),
            Self::ContextCreated { stack, .. } => stack.as_deref(),
            _ => None,
        }
    }
}
