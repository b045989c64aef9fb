//! When a GPU that runs no recorded work is idle, and when that is not known. This applies the rule
//! of [`tracer_events::idle`], for every report and export.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};
use tracer_events::idle::is_unexplained;
use tracer_events::{CorrelationId, DeviceId, GpuOp, Span, ThreadId, Timestamp};

use super::launches::{Launch, Launches};
use crate::per_device::PerDevice;

/// Of one GPU. Launches whose work is never reported would pile up.
const MOST_QUEUED: usize = 1 << 16;

/// The time on its GPU between an operation and the recorded work before it.
#[derive(Clone, Copy, Default)]
#[non_exhaustive]
pub struct Gap {
    pub idle_ns: u64,
    pub unexplained_ns: u64,
}

#[derive(Default)]
struct Gpu {
    /// The end of its recorded work, once it has had any.
    busy_until: Option<Timestamp>,
    /// No wait begins before this, since the trace shows what went on.
    explained_until: Timestamp,
    waiting_threads: Vec<ThreadId>,
    /// Kernels that were launched, and some of which have not started. The oldest is first.
    queued: VecDeque<(CorrelationId, Timestamp)>,
    /// A launch that had not started, and [`Launches::removals`] then. That saves looking it up at each event.
    last_found: Option<(CorrelationId, u64)>,
    /// Launches that never reported an end, and so may be running. `None` for one without an id.
    unfinished: FxHashSet<Option<CorrelationId>>,
    /// The trace itself says that there is a wait until then.
    declared_until: Timestamp,
    /// The wait that is under way, and whether it counts however short it is.
    wait: Option<(Span, bool)>,
    /// Since the last work.
    unexplained_ns: u64,
}

impl Gpu {
    #[inline]
    fn extend_wait(&mut self, span: Span, is_certain: bool) {
        if span.nanoseconds() > 0 {
            let (wait, was_certain) = self.wait.get_or_insert((span, false));
            *wait = Span::new(wait.start.min(span.start), span.end);
            *was_certain |= is_certain;
        }
    }

    /// Returns it if it was too long to be idle time.
    #[inline]
    fn end_wait(&mut self, launches_itself: bool) -> Option<Span> {
        let (span, is_certain) = self.wait.take()?;
        if !is_certain && !is_unexplained(span.nanoseconds(), launches_itself) {
            return None;
        }
        self.explained_until = self.explained_until.max(span.end);
        self.unexplained_ns += span.nanoseconds();
        Some(span)
    }

    #[inline]
    fn is_awaited(&mut self, launches: &Launches) -> bool {
        while let Some(&(id, _)) = self.queued.front() {
            let found = Some((id, launches.removals));
            if self.last_found == found || launches.contains(id) {
                self.last_found = found;
                break;
            }
            self.queued.pop_front();
        }
        !self.waiting_threads.is_empty() || !self.queued.is_empty()
    }
}

#[derive(Default)]
pub(super) struct GpuWaits {
    /// The trace says that a GPU launches work itself.
    pub launches_itself: bool,
    /// Unexplained waits that have ended, for the model to show.
    pub ended: Vec<(DeviceId, Span)>,
    gpus: PerDevice<Gpu>,
    /// A GPU can wait for another's work or for a host function. Until then, only the waits count
    /// that are certain.
    excused_until: Timestamp,
    /// When a host function was launched that may not have returned. It holds up its stream.
    host_function: Option<Timestamp>,
    /// Where each thread's work last ran, for captures that do not say which context is current.
    last_used: FxHashMap<ThreadId, DeviceId>,
}

impl GpuWaits {
    pub fn add_gpu(&mut self, device: DeviceId, at: Timestamp) {
        self.gpus.get_or_insert_with(device, || Gpu { explained_until: at, ..Gpu::default() });
    }

    /// The GPU that a thread without a known context means.
    pub fn likely_gpu(&self, thread: ThreadId) -> Option<DeviceId> {
        match self.gpus.iter().len() {
            1 => self.gpus.iter().next().map(|(device, _)| device),
            _ => self.last_used.get(&thread).copied(),
        }
    }

    /// Nothing changes during `span`. Code is being loaded until `loading_until`.
    #[inline]
    pub fn advance(
        &mut self,
        span: Span,
        is_paused: bool,
        loading_until: Timestamp,
        launches: &Launches,
    ) {
        if self.host_function.is_some() && !self.launches_itself {
            self.excused_until = self.excused_until.max(span.end);
        }
        for (device, gpu) in self.gpus.iter_mut() {
            // What holds up a GPU's recorded work does not stop the work that it launched itself.
            let may_run_unseen = self.launches_itself && gpu.busy_until.is_some();
            if is_paused {
                gpu.explained_until = gpu.explained_until.max(span.end);
            } else if !may_run_unseen {
                gpu.explained_until = gpu.explained_until.max(loading_until);
            }
            if gpu.wait.is_none() && gpu.explained_until >= span.end {
                continue;
            }
            let mut start = span.start.max(gpu.explained_until);
            let is_certain = !gpu.unfinished.is_empty() || gpu.declared_until > start;
            if !is_certain {
                start = start.max(self.excused_until);
            }
            let end = if !gpu.unfinished.is_empty() || gpu.is_awaited(launches) {
                span.end
            } else {
                span.end.min(gpu.declared_until)
            };
            if start > span.start || end <= start {
                self.ended.extend(gpu.end_wait(self.launches_itself).map(|wait| (device, wait)));
            }
            gpu.extend_wait(Span::new(start, end), is_certain);
            if end < span.end {
                self.ended.extend(gpu.end_wait(self.launches_itself).map(|wait| (device, wait)));
            }
        }
    }

    pub fn start_work(&mut self, op: &GpuOp, launch: Option<&Launch>) -> Gap {
        let (device, span) = (op.place.device, op.span);
        if self.gpus.iter().len() > 1
            && let Some(launch) = launch
        {
            self.last_used.insert(launch.thread, device);
        }
        let gpu = self.gpus.get_or_default(device);
        // Only kernels are followed from their launch on, since other calls may have no work at all.
        let ready = match launch {
            Some(Launch { returned: Some((at, _)), .. }) => *at,
            // A blocking copy waits inside its call.
            Some(launch) if launch.kind.copies() && gpu.busy_until.is_some() => launch.began,
            _ => span.start,
        };
        let start = ready.max(gpu.explained_until).max(self.excused_until);
        gpu.extend_wait(Span::new(start, span.start), false);
        self.ended.extend(gpu.end_wait(self.launches_itself).map(|wait| (device, wait)));

        let unexplained_ns = std::mem::take(&mut gpu.unexplained_ns);
        let gap_ns = gpu.busy_until.map_or(0, |until| span.start.since(until));
        gpu.busy_until = gpu.busy_until.max(Some(span.end));
        gpu.explained_until = gpu.explained_until.max(span.end);
        if !gpu.unfinished.is_empty() {
            gpu.unfinished.remove(&Some(op.correlation));
        }
        self.excused_until = self.excused_until.max(span.end);
        if let Some(launch) = launch {
            self.host_function.take_if(|launched| *launched < launch.began);
        }
        Gap { idle_ns: gap_ns.saturating_sub(unexplained_ns), unexplained_ns }
    }

    pub fn queue_kernel(&mut self, device: DeviceId, id: CorrelationId, at: Timestamp) {
        let queued = &mut self.gpus.get_or_default(device).queued;
        if queued.len() >= MOST_QUEUED {
            queued.pop_front();
        }
        queued.push_back((id, at));
    }

    /// Records were lost or paused, so what is queued may never be seen to start.
    pub fn forget_queued(&mut self) {
        for gpu in self.gpus.values_mut() {
            gpu.queued.clear();
        }
    }

    pub fn launch_host_function(&mut self, at: Timestamp) {
        self.host_function = Some(at);
    }

    pub fn begin_waiting(&mut self, device: DeviceId, thread: ThreadId) {
        self.gpus.get_or_default(device).waiting_threads.push(thread);
    }

    /// `is_for_all` says that all that was launched before `began` is now over.
    pub fn end_waiting(&mut self, thread: ThreadId, began: Timestamp, is_for_all: bool) {
        self.host_function.take_if(|launched| *launched < began);
        for gpu in self.gpus.values_mut() {
            let Some(index) = gpu.waiting_threads.iter().position(|one| *one == thread) else {
                continue;
            };
            gpu.waiting_threads.swap_remove(index);
            if is_for_all {
                gpu.queued.retain(|(_, launched)| *launched > began);
            }
        }
    }

    pub fn add_unfinished(&mut self, device: DeviceId, id: Option<CorrelationId>) {
        self.gpus.get_or_default(device).unfinished.insert(id);
    }

    /// The driver moves pages until then.
    pub fn page_until(&mut self, end: Timestamp) {
        for gpu in self.gpus.values_mut() {
            gpu.explained_until = gpu.explained_until.max(end);
        }
    }

    /// The trace's own word on a wait, which may have begun before `now`.
    pub fn declare(&mut self, device: DeviceId, span: Span, now: Timestamp) {
        let gpu = self.gpus.get_or_default(device);
        gpu.declared_until = gpu.declared_until.max(span.end);
        let start = span.start.max(gpu.explained_until);
        if span.end >= now {
            gpu.extend_wait(Span::new(start, now), true);
        }
    }

    pub fn finish(&mut self) {
        for (device, gpu) in self.gpus.iter_mut() {
            self.ended.extend(gpu.end_wait(self.launches_itself).map(|wait| (device, wait)));
        }
    }
}
