//! The times in an event.

use crate::backward::Backward;
use crate::call::{CallBegin, CallEnd};
use crate::communication::CommunicationEnd;
use crate::context::{Context, ModuleWork};
use crate::critical_path::CriticalSlice;
use crate::event::Event;
use crate::gpu::{GpuOp, Unreported, Untimed};
use crate::health::{End, Loss, Overhead};
use crate::host::HostSample;
use crate::kernel_samples::DroppedKernelSamples;
use crate::measure::{Counted, Sample};
use crate::memory::Allocation;
use crate::not_recorded::NotRecorded;
use crate::nvtx::Annotation;
use crate::paging::Paging;
use crate::site::Operator;
use crate::stack::StackSample;
use crate::step::Step;
use crate::time::{Span, Timestamp};

/// The pattern of every event whose one time is a field of its own.
macro_rules! instant {
    ($at:ident) => {
        Event::ThreadEnd { at: $at, .. }
            | Event::ContextEnd { at: $at, .. }
            | Event::ContextCost { at: $at, .. }
            | Event::LeftPushed { at: $at, .. }
            | Event::Bind { at: $at, .. }
            | Event::Unbind { at: $at, .. }
            | Event::CallBegin(CallBegin { at: $at, .. })
            | Event::CallEnd(CallEnd { at: $at, .. })
            | Event::Push(Annotation { at: $at, .. })
            | Event::Pop { at: $at, .. }
            | Event::RangeStart(_, Annotation { at: $at, .. })
            | Event::RangeEnd { at: $at, .. }
            | Event::Mark(Annotation { at: $at, .. })
            | Event::Untimed(Untimed { at: $at, .. })
            | Event::Unreported(Unreported { at: $at, .. })
            | Event::Alloc(Allocation { at: $at, .. })
            | Event::Free(Allocation { at: $at, .. })
            | Event::Counter { at: $at, .. }
            | Event::Sample(Sample { at: $at, .. })
            | Event::Counted(Counted { at: $at, .. })
            | Event::Loss(Loss { at: $at, .. })
            | Event::NotRecorded(NotRecorded { at: $at, .. })
            | Event::Backward(Backward { at: $at, .. })
            | Event::StackSample(StackSample { at: $at, .. })
            | Event::HostSample(HostSample { at: $at, .. })
            | Event::CommunicationEnd(CommunicationEnd { at: $at, .. })
            | Event::DroppedKernelSamples(DroppedKernelSamples { at: $at, .. })
            | Event::Warning { at: $at, .. }
            | Event::Pause($at)
            | Event::Resume($at)
            | Event::Cut($at)
            | Event::Alive($at)
            | Event::Watermark($at)
            | Event::End(End { at: $at, .. })
    };
}

impl Event {
    /// When it happened, or began and ended. Names and devices have no time.
    #[inline]
    pub fn span(&self) -> Option<Span> {
        let at = match self {
            Self::Process(_)
            | Self::Device(_)
            | Self::Thread { .. }
            | Self::ContextName { .. }
            | Self::StreamName { .. } => return None,
            Self::Gpu(GpuOp { span, .. })
            | Self::Idle { span, .. }
            | Self::UnexplainedWait { span, .. }
            | Self::Paging(Paging { span, .. })
            | Self::Module(ModuleWork { span, .. })
            | Self::Step(Step { span, .. })
            | Self::CriticalSlice(CriticalSlice { span, .. })
            | Self::Operator(Operator { span, .. })
            | Self::Overhead(Overhead { span, .. }) => return Some(*span),
            Self::Finding(finding) => finding.at,
            Self::OpDetails(details) => details.at,
            Self::HostSampling(sampling) => sampling.at,
            Self::Tensors(tensors) => tensors.at,
            Self::KernelSamples(samples) => samples.at,
            Self::CommunicationBegin(call) => call.at,
            Self::Transfer(mark) => mark.at,
            Self::Communicator(joined) => joined.at,
            Self::Context(context) => context.creation.end,
            instant!(at) => *at,
        };
        Some(Span::new(at, at))
    }

    /// Makes every time in it later by this much.
    pub fn delay(&mut self, nanoseconds: u64) {
        let later = |at: &mut Timestamp| *at = at.plus(nanoseconds);
        match self {
            Self::Device(_)
            | Self::Thread { .. }
            | Self::ContextName { .. }
            | Self::StreamName { .. } => {}
            Self::Process(process) => {
                process.kept_from.iter_mut().chain([&mut process.started]).for_each(later)
            }
            Self::Gpu(GpuOp { span, .. })
            | Self::Idle { span, .. }
            | Self::UnexplainedWait { span, .. }
            | Self::Paging(Paging { span, .. })
            | Self::Module(ModuleWork { span, .. })
            | Self::Step(Step { span, .. })
            | Self::CriticalSlice(CriticalSlice { span, .. })
            | Self::Operator(Operator { span, .. })
            | Self::Overhead(Overhead { span, .. })
            | Self::Context(Context { creation: span, .. }) => {
                [&mut span.start, &mut span.end].into_iter().for_each(later)
            }
            Self::Finding(finding) => later(&mut finding.at),
            Self::OpDetails(details) => later(&mut details.at),
            Self::HostSampling(sampling) => later(&mut sampling.at),
            Self::Tensors(tensors) => later(&mut tensors.at),
            Self::KernelSamples(samples) => later(&mut samples.at),
            Self::CommunicationBegin(call) => later(&mut call.at),
            Self::Transfer(mark) => later(&mut mark.at),
            Self::Communicator(joined) => later(&mut joined.at),
            instant!(at) => later(at),
        }
    }
}
