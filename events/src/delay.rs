//! Moving an event in time.

use crate::*;

impl Event {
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
            | Self::Module(ModuleWork { span, .. })
            | Self::Overhead(Overhead { span, .. })
            | Self::Context(Context { creation: span, .. }) => {
                [&mut span.start, &mut span.end].into_iter().for_each(later)
            }
            Self::Finding(finding) => later(&mut finding.at),
            Self::ThreadEnd { at, .. }
            | Self::ContextEnd { at, .. }
            | Self::ContextCost { at, .. }
            | Self::LeftPushed { at, .. }
            | Self::Bind { at, .. }
            | Self::Unbind { at, .. }
            | Self::CallBegin(CallBegin { at, .. })
            | Self::CallEnd(CallEnd { at, .. })
            | Self::Push(Annotation { at, .. })
            | Self::Pop { at, .. }
            | Self::RangeStart(_, Annotation { at, .. })
            | Self::RangeEnd { at, .. }
            | Self::Mark(Annotation { at, .. })
            | Self::Untimed(Untimed { at, .. })
            | Self::Unreported(Unreported { at, .. })
            | Self::Alloc(Allocation { at, .. })
            | Self::Free(Allocation { at, .. })
            | Self::Counter { at, .. }
            | Self::Loss(Loss { at, .. })
            | Self::Warning { at, .. }
            | Self::Pause(at)
            | Self::Resume(at)
            | Self::Cut(at)
            | Self::Alive(at)
            | Self::Watermark(at)
            | Self::End(End { at, .. }) => later(at),
        }
    }
}
