//! Whether a process advances, from its events in the order of its file.

use std::collections::BTreeMap;

use tracer_events::{
    CallBegin, CallEnd, Event, Losses, Span, TensorMoment, ThreadId, ThreadState, Timestamp,
};

use crate::audit::is_out_of_memory;
use crate::model::CallKind;

/// Empty windows in a row mean a hang once they are less likely than this.
const BY_CHANCE: f64 = 1e-4;

/// A process advances when it launches anything, and when work of its finishes on a GPU. Where launches
/// of kernels are not recorded, its waits, its collectives and its ranges count too.
#[derive(Default)]
#[non_exhaustive]
pub struct Progress {
    /// The last time that any event tells of.
    pub latest: Timestamp,
    /// All calls and ranges before this have come, and none after it.
    pub host_time: Timestamp,
    /// When it last advanced.
    pub advanced: Option<Timestamp>,
    /// The thread that last launched anything.
    pub launcher: Option<ThreadId>,
    /// It is outside a capture window.
    pub is_paused: bool,
    /// Its calls are recorded then too.
    pub records_between_windows: bool,
    pub lost: Losses,
    /// When a call last failed for lack of memory, and when PyTorch last could not make a tensor.
    pub call_refused: Option<Timestamp>,
    pub tensor_refused: Option<Timestamp>,
    /// How many events may have changed a report's figures.
    pub changes: u64,
    watermark: Option<Timestamp>,
    resumed: Option<Timestamp>,
    /// The part of [`Self::quiet_ns`] that lies in earlier capture windows.
    earlier_quiet_ns: u64,
    /// How many capture windows have opened.
    pub windows: u64,
    /// How many of those have closed without its advancing.
    all_empty: u64,
    /// How many in a row have closed without its advancing, and the time from the first to the last.
    empty_windows: Option<(u64, Span)>,
    /// How many recorded calls each thread is in.
    depths: BTreeMap<ThreadId, u32>,
    /// When the launcher was last seen at work outside those, while its launches were not recorded.
    worked: Option<Timestamp>,
}

impl Progress {
    pub fn add(&mut self, event: &Event) {
        let Some(span) = event.span() else { return };
        self.latest = self.latest.max(span.end);
        if self.records_between_windows {
            self.look_for_work(event);
            if self.stands_for_launches(event) {
                self.advance(span.end);
            }
        }
        match event {
            Event::CallBegin(CallBegin { thread, launches: Some(_), .. }) => {
                self.launcher = Some(*thread);
                self.advance(span.end);
            }
            Event::Gpu(_) => self.advance(span.end),
            Event::CallEnd(CallEnd { args: Some(args), .. })
                if args.error.as_deref().is_some_and(is_out_of_memory) =>
            {
                self.call_refused = Some(span.end);
            }
            Event::Tensors(tensors) if tensors.moment == TensorMoment::OutOfMemory => {
                self.tensor_refused = Some(span.end);
            }
            Event::Alloc(_) | Event::Free(_) => self.changes += 1,
            Event::Watermark(at) => {
                // It makes the last work count.
                self.changes += u64::from(self.watermark <= self.advanced);
                self.watermark = Some(*at);
            }
            Event::Pause(_) | Event::Resume(_) if self.records_between_windows => {
                self.is_paused = matches!(event, Event::Pause(_));
            }
            Event::Pause(at) => {
                self.earlier_quiet_ns = self.quiet_until(*at);
                self.is_paused = true;
                if let Some(resumed) = self.resumed.filter(|_| self.had_empty_window()) {
                    let (count, since) =
                        self.empty_windows.map_or((0, resumed), |(count, all)| (count, all.start));
                    self.all_empty += 1;
                    self.empty_windows = Some((count + 1, Span::new(since, *at)));
                }
            }
            Event::Resume(at) => {
                (self.is_paused, self.resumed) = (false, Some(*at));
                self.windows += 1;
            }
            Event::Loss(loss) => self.lost.add(loss.lost),
            _ => {}
        }
        if matches!(
            event,
            Event::CallBegin(_)
                | Event::CallEnd(_)
                | Event::Push(_)
                | Event::Pop { .. }
                | Event::Alloc(_)
                | Event::Watermark(_)
                | Event::Cut(_)
        ) {
            self.host_time = self.host_time.max(span.end);
        }
    }

    /// Other calls, and other threads' ranges, may be those of a watchdog.
    fn stands_for_launches(&mut self, event: &Event) -> bool {
        match event {
            Event::CallBegin(call) if CallKind::of(&call.name).waits() => {
                self.launcher = Some(call.thread);
                true
            }
            Event::Pop { thread, .. } => self.launcher.is_none_or(|launcher| launcher == *thread),
            Event::CommunicationEnd(_) => true,
            _ => false,
        }
    }

    fn look_for_work(&mut self, event: &Event) {
        match event {
            Event::CallBegin(call) => *self.depths.entry(call.thread).or_default() += 1,
            Event::CommunicationBegin(call) => *self.depths.entry(call.thread).or_default() += 1,
            Event::CallEnd(call) => self.leave_call(call.thread),
            Event::CommunicationEnd(call) => self.leave_call(call.thread),
            Event::HostSample(sample)
                if self.is_paused
                    && self.launcher == Some(sample.thread)
                    && !self.depths.contains_key(&sample.thread)
                    && matches!(
                        sample.state,
                        ThreadState::Running | ThreadState::WaitingForCore | ThreadState::InCuda
                    ) =>
            {
                self.worked = Some(sample.at);
            }
            _ => {}
        }
    }

    fn leave_call(&mut self, thread: ThreadId) {
        if let Some(depth) = self.depths.remove(&thread).filter(|depth| *depth > 1) {
            self.depths.insert(thread, depth - 1);
        }
    }

    /// It may have launched kernels that are not recorded in the last `ns`, of which `unheard_ns` have
    /// passed since its last event.
    pub fn may_have_launched(&self, ns: u64, unheard_ns: u64) -> bool {
        self.worked > self.advanced
            && self.worked.is_some_and(|at| self.latest.plus(unheard_ns).since(at) < ns)
    }

    fn advance(&mut self, at: Timestamp) {
        self.advanced = self.advanced.max(Some(at));
        (self.earlier_quiet_ns, self.empty_windows) = (0, None);
        self.changes += 1;
    }

    /// All GPU work that started before this has come.
    pub fn settled(&self) -> Timestamp {
        self.watermark.unwrap_or(self.host_time)
    }

    /// Its work is known only from several capture windows.
    pub fn is_sample(&self) -> bool {
        self.windows > 1
    }

    /// Its trace would show it advancing now.
    pub fn is_recorded(&self) -> bool {
        !self.is_paused || self.records_between_windows
    }

    fn quiet_until(&self, now: Timestamp) -> u64 {
        let since = self.advanced.max(self.resumed).filter(|_| self.is_recorded());
        self.earlier_quiet_ns.saturating_add(since.map_or(0, |since| now.since(since)))
    }

    /// For how long it has been recorded without advancing, if `unheard_ns` have passed since its
    /// last event. 0 until it first advances, or a capture window opens.
    pub fn quiet_ns(&self, unheard_ns: u64) -> u64 {
        self.quiet_until(self.latest.plus(unheard_ns))
    }

    /// For how long window after window has been empty, with the time between them. 0 while that may be
    /// chance, as for a server that is often idle.
    pub fn empty_windows_ns(&self) -> u64 {
        let Some((count, all)) = self.empty_windows.filter(|_| self.advanced.is_some()) else {
            return 0;
        };
        // Laplace's rule of succession, over the windows before these.
        let (earlier, empty) = (self.windows.saturating_sub(count), self.all_empty - count);
        let chance = (empty + 1) as f64 / (earlier + 2) as f64;
        if chance.powf(count as f64) < BY_CHANCE { all.nanoseconds() } else { 0 }
    }

    /// It did not advance in its latest capture window.
    pub fn had_empty_window(&self) -> bool {
        self.resumed > self.advanced
    }
}
