//! What a thread leaves in its queue: raw facts, with handles that the timeline resolves later.

use tracer_events::{ContextId, MemoryKind, Name, ThreadId, Timestamp, Transfer};

use super::annotation::{Annotated, Nvtx, ShortText, Text};
use super::call::{CallInfo, Exit, Handle, StreamRef};
use super::communication::RawTransfer;
use super::effect::{Effect, Space};
use super::names::Mangled;
use super::sites::{SiteId, SiteRef};
use super::stack::{RawStack, StackId};

pub struct Stamped {
    pub at: Timestamp,
    pub thread: ThreadId,
    pub record: Record,
}

/// The rare ones are boxed, to keep those of launches and plain ranges small.
/// `depth` lets the writer recover when records were lost.
pub enum Record {
    Enter {
        call: &'static CallInfo,
        depth: u8,
        correlation: u32,
        graph: Handle,
        site: SiteRef,
    },
    /// What the open call launches, and where. It comes ahead of the launch, which may never return.
    Target {
        kernel: Option<Mangled>,
        stream: StreamRef,
    },
    /// Of the open launch. This is the usual case of [`Effect::LaunchAttributes`].
    ProgrammaticLaunch,
    Exit(Exit),
    /// A range with a short name and nothing else, and its depth.
    Push(ShortText, u32),
    Pop(Option<&'static Name>, u32),
    Allocated(RawAllocation),
    /// `entered` is when the call began: another thread can be given the address before it returns.
    Freed {
        space: Space,
        address: u64,
        entered: Timestamp,
    },
    Tensor(TensorChange),
    /// A call of NCCL or MPI, with its first transfer.
    CommunicationBegin {
        name: &'static str,
        site: SiteId,
        transfer: Option<Box<RawTransfer>>,
    },
    /// One more of that call's.
    Transfer(Box<RawTransfer>),
    /// What the kernels that it launches carry out.
    Carries(Box<Transfer>),
    /// With what it returned.
    CommunicationEnd(i32),
    Effect(Box<Effect>),
    Nvtx(Box<Nvtx>),
}

// Each launch fills three, so a larger one costs every program.
const _: () = assert!(size_of::<Record>() <= 40);

pub struct RawAllocation {
    pub context: Option<ContextId>,
    /// How it was allocated, which decides how it is freed.
    pub made_as: MemoryKind,
    /// The same, unless a pool or virtual memory gave host or managed memory.
    pub kind: MemoryKind,
    pub address: u64,
    pub bytes: u64,
    pub stack: Option<StackId>,
}

/// PyTorch has handed out a piece of its cache, or taken one back. Sizes are in [`Self::UNIT`]s, which keeps
/// the record as small as a launch's.
#[derive(Clone, Copy)]
pub struct TensorChange {
    pub address: u64,
    /// Negative for a free.
    pub size: i32,
    /// Of all tensors on the GPU, and of the cache, after this.
    pub live: u32,
    pub reserved: u32,
    pub site: SiteId,
    pub is_backward: bool,
    pub device: u8,
}

impl TensorChange {
    /// PyTorch rounds every size up to a multiple of it.
    pub const UNIT: u64 = 512;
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

impl From<Effect> for Record {
    fn from(effect: Effect) -> Self {
        Self::Effect(Box::new(effect))
    }
}

impl Record {
    #[inline]
    pub fn changes_state(&self) -> bool {
        matches!(self, Self::Effect(_) | Self::Allocated(_) | Self::Freed { .. })
    }

    /// The memory that it holds while queued.
    #[inline(always)]
    pub fn bytes(&self) -> usize {
        size_of::<Stamped>()
            + match self {
                Self::Enter { .. }
                | Self::Target { .. }
                | Self::ProgrammaticLaunch
                | Self::Exit(_)
                | Self::Allocated(_)
                | Self::Freed { .. }
                | Self::Tensor(_)
                | Self::Push(..)
                | Self::Pop(..)
                | Self::CommunicationBegin { transfer: None, .. }
                | Self::CommunicationEnd(_) => 0,
                Self::CommunicationBegin { .. } | Self::Transfer(_) | Self::Carries(_) => {
                    size_of::<RawTransfer>()
                }
                Self::Effect(effect) => {
                    size_of::<Effect>() + effect.stack().map_or(0, RawStack::bytes)
                }
                Self::Nvtx(nvtx) => size_of::<Nvtx>() + nvtx.text_bytes(),
            }
    }
}
