//! One GPU's time as one process used it: what ran, and for each gap, why nothing did.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use tracer_events::idle::LATENCY_NS;
use tracer_events::{Span, Timestamp};

use super::activity::*;
use super::timeline::Timeline;
use crate::journal::Journal;
use crate::model::{HostState, HostTimes, Launch, ProcessState};

/// After a wait, the host has no launches ahead. Lateness beyond this has other causes.
const AFTER_SYNC_NS: u64 = 1_000_000;

/// The work that ends a gap.
pub struct Arrival<'a> {
    pub span: Span,
    /// Its kind, or [`NOTHING`] if the filter leaves it out.
    pub activity: Activity,
    pub launch: Option<&'a Launch>,
    /// Its stream was made to wait for an event first.
    pub was_chained: bool,
}

struct Gap {
    start: Timestamp,
    host: HostTimes,
    /// The host was waiting for the GPU when that ran dry.
    follows_sync: bool,
    /// Its unexplained waits: how long they lasted while the host was inside and outside the
    /// filter's ranges, and the last.
    waited_ns: u64,
    waited_outside_ns: u64,
    last_wait: Option<Span>,
}

impl Gap {
    fn new(start: Timestamp, host: HostTimes, follows_sync: bool) -> Self {
        Self { start, host, follows_sync, waited_ns: 0, waited_outside_ns: 0, last_wait: None }
    }
}

#[derive(Default)]
pub struct GpuClock {
    pub times: Times,
    pub timeline: Option<Timeline>,
    /// Each stretch of one activity, with its length.
    pub journal: Journal<(u64, Activity)>,
    pub has_worked: bool,
    /// The idle time up to the first kernel or graph, once there is one.
    pub start_up_ns: Option<u64>,
    /// The end and the kind of each piece of work that is running.
    running: BinaryHeap<Reverse<(Timestamp, Activity)>>,
    /// How many of those are of each kind.
    counts: [u32; COPY as usize + 1],
    /// Work is counted up to here.
    counted: Timestamp,
    gap: Option<Gap>,
}

impl GpuClock {
    pub fn new(timeline: Option<Timeline>) -> Self {
        Self { timeline, ..Self::default() }
    }

    /// A context was just created, which took `creation_ns`.
    pub fn open(&mut self, state: &ProcessState, creation_ns: u64) {
        let (now, host) = (state.clock.now(), state.clock.times());
        let earlier = host.rewound(HostState::Setup, creation_ns);
        let start = now.minus(host.since(&earlier).total());
        // Of two threads that create one each, the first to begin can be the last to finish.
        let is_first = self.gap.as_ref().is_none_or(|gap| !self.has_worked && start < gap.start);
        if is_first && self.running.is_empty() {
            self.gap = Some(Gap::new(start, earlier, false));
        }
    }

    #[inline]
    fn add(&mut self, start: Timestamp, nanoseconds: u64, activity: Activity) {
        // A gap is added when it is explained, and must find its place in the timeline free.
        if nanoseconds > 0 && activity != NOTHING {
            self.times.add(activity, nanoseconds);
            self.journal.add(start, (nanoseconds, activity));
            if let Some(timeline) = &mut self.timeline {
                timeline.add(start, nanoseconds, activity);
            }
        }
    }

    fn count_work(&mut self, until: Timestamp, state: &ProcessState) {
        let kinds = [COMPUTE, COMMUNICATION, COPY]
            .into_iter()
            .filter(|&kind| self.counts[usize::from(kind)] > 0);
        let (activity, kept) = (kinds.sum(), state.filter.clip(self.counted, until));
        self.add(kept.start, kept.nanoseconds(), activity);
        self.counted = self.counted.max(until);
    }

    /// Ends the work that ends by `at`, which is before the state's next event.
    #[inline]
    pub fn advance(&mut self, at: Timestamp, state: &ProcessState) {
        while let Some(&Reverse((end, activity))) =
            self.running.peek().filter(|next| next.0.0 <= at)
        {
            self.count_work(end, state);
            self.running.pop();
            self.counts[usize::from(activity)] -= 1;
            if self.running.is_empty() {
                let host = state.clock.times_at(end, &state.filter);
                self.gap = Some(Gap::new(end, host, state.clock.is_in(HostState::Synchronising)));
            }
        }
    }

    pub fn add_wait(&mut self, span: Span, state: &ProcessState) {
        let Some(gap) = &mut self.gap else { return };
        let kept = state.filter.clip(span.start.max(gap.start), span.end);
        if state.clock.is_in(HostState::OutOfRange) {
            gap.waited_outside_ns += kept.nanoseconds();
        } else {
            gap.waited_ns += kept.nanoseconds();
        }
        gap.last_wait = Some(kept);
    }

    /// After the last operation, only the waits count.
    pub fn finish(&mut self, state: &ProcessState) {
        self.advance(Timestamp(u64::MAX), state);
        if let Some(Gap { waited_ns, last_wait: Some(last), .. }) = self.gap.take()
            && state.filter.name.is_none()
        {
            self.add(last.end.minus(waited_ns), waited_ns, wait_for(NOTHING));
        }
    }

    pub fn start(&mut self, arrival: &Arrival, state: &ProcessState) {
        let now = state.clock.now();
        self.advance(now, state);
        self.count_work(now, state);
        if let Some(gap) = self.gap.take()
            && arrival.activity != NOTHING
        {
            self.explain(&gap, arrival, state.clock.times());
        }
        self.has_worked = true;
        self.counts[usize::from(arrival.activity)] += 1;
        self.running.push(Reverse((arrival.span.end.max(now), arrival.activity)));
    }

    /// Until the launch returned, the host is the cause. After that, it is on the GPU's side.
    fn explain(&mut self, gap: &Gap, arrival: &Arrival, now: HostTimes) {
        let (launched_at, launched) = match arrival.launch.map(|launch| launch.returned) {
            Some(Some((at, host))) if at > gap.start => (at, host),
            Some(None) => (arrival.span.start, now),
            _ => (gap.start, gap.host),
        };
        let (before, after) = (launched.since(&gap.host), now.since(&launched));
        let queued = after.total() - after[HostState::LeftOut] - after[HostState::Paused];

        // The unexplained waits come out of what each state would be blamed for.
        let waited_after =
            gap.last_wait.map_or(0, |wait| wait.end.since(wait.start.max(launched_at)));
        let mut unplaced = (gap.waited_ns + gap.waited_outside_ns).saturating_sub(waited_after);
        unplaced -= unplaced.min(gap.waited_outside_ns).min(before[HostState::OutOfRange]);
        let mut split = |state: HostState| {
            let waited = unplaced.min(before[state]);
            unplaced -= waited;
            (waited, before[state] - waited)
        };
        let (synchronising, running) = (split(HostState::Synchronising), split(HostState::Running));
        let (allocating, setup) = (split(HostState::Allocating), split(HostState::Setup));
        let waited_after = queued.min(waited_after + unplaced);

        let queued = queued - waited_after;
        let latency = if arrival.launch.is_some() { queued.min(LATENCY_NS) } else { 0 };
        let on_gpu = if arrival.was_chained { STREAM_WAIT } else { UNEXPLAINED };
        let unseen = before[HostState::LeftOut] + before[HostState::OutOfRange];
        let after_sync = if gap.follows_sync {
            running.1.min(AFTER_SYNC_NS.saturating_sub(unseen + before[HostState::Paused]))
        } else {
            0
        };
        let mut at = gap.start;
        let mut add = |nanoseconds: u64, activity: Activity| {
            if nanoseconds > 0 {
                self.add(at, nanoseconds, activity);
                at = at.plus(nanoseconds);
            }
        };
        add(unseen, NOTHING);
        add(before[HostState::Paused] + after[HostState::Paused], PAUSED);
        add(synchronising.0, wait_for(SYNCHRONISATION));
        add(running.0 + setup.0, wait_for(LATE));
        add(allocating.0, wait_for(ALLOCATION));
        add(synchronising.1, SYNCHRONISATION);
        add(setup.1, SETUP);
        add(allocating.1, ALLOCATION);
        add(after_sync, LATE_AFTER_SYNC);
        add(running.1 - after_sync, LATE);
        add(queued - latency, on_gpu);
        add(latency, LATENCY);
        add(waited_after, wait_for(on_gpu));
    }
}
