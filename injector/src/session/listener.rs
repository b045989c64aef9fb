//! What the session does about the things that its sources see.

use tracer_events::{DeviceId, ThreadId};
use tracer_settings::Start;

use super::shared::{settings, sources};
use super::{ending, window};
use crate::record::{Nvtx, Thread};
use crate::sources::{AfterLaunch, ContextEvent, Launching, Listener, NcclRange, Source};

pub struct SessionListener;

pub const LISTENER: SessionListener = SessionListener;

impl Listener for SessionListener {
    fn gpu_opened(&self, device: DeviceId, thread: &mut Thread) {
        for source in sources() {
            source.gpu_opened(device, thread);
        }
    }

    fn context_changed(&self, event: &ContextEvent, thread: &mut Thread) {
        for source in sources() {
            source.context_changed(event, thread);
        }
    }

    fn before_launch(&self, launching: &Launching, thread: &mut Thread) -> Option<AfterLaunch> {
        sources().iter().find_map(|source| source.before_launch(launching, thread))
    }

    fn nccl_range(&self, range: &NcclRange) {
        for source in sources() {
            source.nccl_range(range);
        }
    }

    fn profiler_called(&self, starts: bool) {
        if settings().is_ok_and(|settings| settings.start == Start::Profiler) {
            window::set_recording(starts);
        }
    }

    fn has_range_windows(&self) -> bool {
        settings().is_ok_and(|settings| settings.window.range.is_some())
    }

    fn matches_range(&self, name: &str) -> bool {
        window::matches_range(name)
    }

    fn around_range(&self, thread: ThreadId, nvtx: Nvtx, record: &mut dyn FnMut(Nvtx)) {
        window::around_range(thread, nvtx, record);
    }

    fn cupti_started_late(&self) {
        ending::register_handlers();
    }

    fn stop_early(&self, source: &'static dyn Source) {
        ending::stop_early(source);
    }
}
