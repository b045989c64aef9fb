//! What a thread leaves in its queue: raw facts, with handles that the writer resolves later.

use std::sync::Arc;

use tracer_events::{
    ContextEnding, ContextId, ContextKind, DeviceId, Measure, MemoryKind, Name, Payload, RangeId,
    Resource, Span, StreamId, ThreadId, Timestamp,
};

use crate::stacks::RawStack;

/// A CUDA handle, such as a `CUstream`. The driver reuses them, so they mean something only in
/// time order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Handle(pub usize);

impl<T> From<*mut T> for Handle {
    fn from(pointer: *mut T) -> Self {
        Self(pointer.addr())
    }
}

/// An index into [`crate::cupti::Apis`].
#[derive(Clone, Copy, Debug)]
pub struct ApiId(pub u16);

pub struct Stamped {
    pub at: Timestamp,
    pub thread: ThreadId,
    pub record: Record,
}

/// The rare ones are boxed, to keep those of launches and plain ranges small.
/// `depth` lets the writer recover when records were lost.
pub enum Record {
    Enter {
        api: ApiId,
        depth: u8,
        correlation: u32,
        graph: Handle,
    },
    /// What the open call launches, and where. It comes ahead of the launch, which may never return.
    Target {
        kernel: Option<&'static &'static str>,
        stream: StreamRef,
    },
    Exit(Exit),
    /// A range with a short name and nothing else, and its depth.
    Push(ShortText, u32),
    Pop(Option<&'static Name>, u32),
    Effect(Box<Effect>),
    Nvtx(Box<Nvtx>),
}

pub struct Exit {
    pub depth: u8,
    pub correlation: u32,
    pub status: u32,
    pub captured: bool,
    /// Of the kernel that it launched.
    pub local_bytes: Option<u32>,
}

/// Numbers that identify memory collide across these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Space {
    Addresses,
    Arrays,
    VirtualHandles,
}

#[derive(Clone, Copy)]
pub enum StreamRef {
    /// The current context's default stream.
    Default,
    PerThread(Option<StreamId>),
    Created(Handle),
}

/// A change of state. Effects are recorded even while paused.
pub enum Effect {
    /// The kernel's name for the thread.
    ThreadName(Name),
    ThreadEnded,
    Recording(bool),
    Overhead(&'static str, Span),
    Warning(String),
    /// The kernel with this correlation id runs for exact counters, so CUPTI will not time it.
    Counting(u32),
    /// `None` if that failed.
    Counted(u32, Option<Box<Counts>>),
    /// Of the call that the thread is in.
    Stack(Box<RawStack>),
    /// The arguments of a call that failed.
    Given(Box<[u64]>),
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
        stack: Option<Box<RawStack>>,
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
        mangled: Name,
        local_bytes: u32,
    },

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
    /// A null handle is the current context.
    ContextAwaited(Handle),
    StreamAwaited(StreamRef),
    /// By a stream, or else by the thread.
    EventAwaited(Handle, Option<StreamRef>),
    GraphInstantiated {
        exec: Handle,
        nodes: u32,
    },
    GraphDestroyed(Handle),

    Allocated {
        context: Option<ContextId>,
        kind: MemoryKind,
        address: u64,
        bytes: u64,
        stack: Option<Box<RawStack>>,
    },
    /// `entered` is when the call began: another thread can be given the address before it returns.
    Freed {
        space: Space,
        address: u64,
        entered: Timestamp,
    },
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

/// Text from the program. The handles that we give to NVTX are leaked [`Name`]s.
pub enum Text {
    Short(ShortText),
    Copied(Name),
    Registered(&'static Name),
}

/// Held in place: memory that one thread allocates and another frees costs both.
#[derive(Clone, Copy)]
pub struct ShortText {
    length: u8,
    bytes: [u8; 26],
}

impl ShortText {
    pub fn new(text: &str) -> Option<Self> {
        let mut bytes = [0; 26];
        bytes.get_mut(..text.len())?.copy_from_slice(text.as_bytes());
        Some(Self { length: text.len() as u8, bytes })
    }

    fn as_str(&self) -> &str {
        std::str::from_utf8(&self.bytes[..self.length.into()]).unwrap_or_default()
    }
}

pub struct Annotated {
    pub text: Text,
    pub domain: Option<&'static Name>,
    pub category: u32,
    pub payload: Option<Payload>,
}

pub enum Nvtx {
    Push(Annotated, u32),
    Pop(Option<&'static Name>, u32),
    Start(Annotated, RangeId),
    End(RangeId),
    Mark(Annotated),
    Name(Named, Name),
}

pub enum Named {
    Thread(ThreadId),
    Context(Handle),
    Stream(Handle),
    Category(Option<&'static Name>, u32),
}

impl Text {
    pub fn copy(text: &str) -> Self {
        ShortText::new(text).map_or_else(|| Self::Copied(text.into()), Self::Short)
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::Short(text) => text.as_str(),
            Self::Copied(name) => name,
            Self::Registered(name) => name,
        }
    }

    pub fn into_name(self) -> Name {
        match self {
            Self::Short(text) => text.as_str().into(),
            Self::Copied(name) => name,
            Self::Registered(name) => name.clone(),
        }
    }
}

impl From<Nvtx> for Record {
    #[inline]
    fn from(nvtx: Nvtx) -> Self {
        match nvtx {
            Nvtx::Push(
                Annotated { text: Text::Short(text), domain: None, category: 0, payload: None },
                depth,
            ) => Self::Push(text, depth),
            Nvtx::Pop(domain, depth) => Self::Pop(domain, depth),
            other => Self::Nvtx(Box::new(other)),
        }
    }
}

impl From<ShortText> for Annotated {
    fn from(text: ShortText) -> Self {
        Self { text: Text::Short(text), domain: None, category: 0, payload: None }
    }
}

impl Record {
    /// The memory that it holds while queued.
    pub fn bytes(&self) -> usize {
        size_of::<Stamped>()
            + match self {
                Self::Enter { .. }
                | Self::Target { .. }
                | Self::Exit(_)
                | Self::Push(..)
                | Self::Pop(..) => 0,
                Self::Effect(effect) => {
                    size_of::<Effect>() + effect.stack().map_or(0, RawStack::bytes)
                }
                Self::Nvtx(nvtx) => size_of::<Nvtx>() + nvtx.text_bytes(),
            }
    }
}

impl Effect {
    fn stack(&self) -> Option<&RawStack> {
        match self {
            Self::Stack(stack) => Some(stack),
            Self::Allocated { stack, .. } | Self::ContextCreated { stack, .. } => stack.as_deref(),
            _ => None,
        }
    }
}

impl Nvtx {
    fn text_bytes(&self) -> usize {
        match self {
            Self::Push(note, _) | Self::Start(note, _) | Self::Mark(note) => match &note.text {
                Text::Copied(text) => text.len(),
                Text::Short(_) | Text::Registered(_) => 0,
            },
            Self::Name(_, name) => name.len(),
            Self::Pop(..) | Self::End(_) => 0,
        }
    }
}
