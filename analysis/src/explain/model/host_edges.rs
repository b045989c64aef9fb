//! What each call waits for on the host. A trace shows no locks and no callbacks, so this goes by the
//! samples, and where there are none by what ended just before the call.

use std::ops::Bound;

use rustc_hash::FxHashMap;
use tracer_events::{Direction, Span, ThreadId, ThreadState, Timestamp};

use super::graph::{Cause, Graph};
use super::points::Points;
use super::streams::Streams;
use crate::explain::record::window::{Call, Sample, Window};
use crate::model::Framework;

/// In a shorter pause, a thread has not slept and been woken.
const LEAST_SLEEP_NS: u64 = 200_000;
/// A thread that is woken makes its next call within this.
const WAKE_NS: u64 = 300_000;
/// A callback first wakes a thread of the driver. It is taken to need up to this, and a quarter of the wait.
const CALLBACK_NS: u64 = 2_000_000;

/// The host's time ahead of a call.
#[derive(Clone, Copy)]
pub struct Pause {
    pub span: Span,
    /// The call after which it began, on this thread or on the one that handed over.
    pub after: Option<usize>,
    /// It began when the GPU had finished this operation, which the host waited for without a call.
    pub woken_by: Option<usize>,
}

pub struct HostEdges<'a> {
    window: &'a Window,
    points: &'a Points,
    /// All calls, by their return.
    returns: Vec<(Timestamp, usize)>,
    lasts: FxHashMap<ThreadId, usize>,
}

/// `None` if there are no samples.
fn mostly(samples: &[Sample], holds: impl Fn(&Sample) -> bool) -> Option<bool> {
    (!samples.is_empty())
        .then(|| 2 * samples.iter().filter(|one| holds(one)).count() > samples.len())
}

/// Whether the call came so soon after `cause`, and so long after `since`, that this woke its thread.
fn is_prompt(call: &Call, since: Timestamp, cause: Timestamp) -> bool {
    call.span.start.since(cause) <= WAKE_NS.min(cause.since(since))
}

impl<'a> HostEdges<'a> {
    pub fn new(window: &'a Window, points: &'a Points) -> Self {
        let calls = window.calls.iter().enumerate();
        let mut returns: Vec<_> = calls.map(|(index, call)| (call.span.end, index)).collect();
        returns.sort();
        Self { window, points, returns, lasts: FxHashMap::default() }
    }

    /// The call of another thread that this one's has waited for since then.
    fn handed_over_by(&self, index: usize, since: Timestamp) -> Option<usize> {
        let (window, call) = (self.window, &self.window.calls[index]);
        let returned = self.returns.partition_point(|(at, _)| *at <= call.span.start);
        let &(at, other) = self.returns[..returned].iter().rfind(|(_, other)| *other < index)?;
        if at <= since || window.calls[other].thread == call.thread {
            return None;
        }
        let (thread, others) =
            (&window.threads[&call.thread], &window.threads[&window.calls[other].thread]);
        let pause = Span::new(since, call.span.start);
        let was_blocked =
            mostly(thread.samples_in(Span::new(since, at)), |sample| sample.is_blocked);
        let reads_back = |(_, other): &(Timestamp, usize)| {
            window
                .work_of(&window.calls[*other])
                .is_some_and(|work| work.copies(Direction::DeviceToHost))
        };
        // JAX copies a result on a thread of its own, for the one that asks for it.
        let has_asked = window.framework == Some(Framework::Jax)
            && thread.is_main
            && self.returns[..returned]
                .iter()
                .rev()
                .take_while(|(at, _)| *at > since)
                .any(reads_back);
        let has_waited = thread.is_autograd != others.is_autograd
            || has_asked
            || pause.nanoseconds() >= LEAST_SLEEP_NS
                && was_blocked.unwrap_or(!thread.is_main || is_prompt(call, since, at));
        has_waited.then_some(other)
    }

    /// The operation whose end the host has waited for since then, by polling or through a callback.
    fn woken_by(&self, call: &Call, since: Timestamp, streams: &Streams) -> Option<usize> {
        if call.span.start.since(since) < LEAST_SLEEP_NS {
            return None;
        }
        let pause = (Bound::Excluded((since, usize::MAX)), Bound::Excluded((call.span.start, 0)));
        let &(at, signal) = streams.signals.range(pause).next_back()?;
        let waits = |sample: &Sample| {
            let activity = &self.window.activities[sample.activity];
            !activity.gets_input()
                && (activity.is_blocked() || activity.state == ThreadState::InCuda)
        };
        let samples = self.window.threads[&call.thread].samples_in(Span::new(since, at));
        let is_called_back = call.span.start.since(at) <= CALLBACK_NS.min(at.since(since) / 4);
        let is_likely = match streams.has_callbacks {
            true => is_called_back || is_prompt(call, since, at),
            false => streams.last_launched == Some(signal) && is_prompt(call, since, at),
        };
        mostly(samples, waits).unwrap_or(is_likely).then_some(signal)
    }

    /// Takes the calls in their order, each before its own work is added to `streams`.
    pub fn add_pause(&mut self, graph: &mut Graph, index: usize, streams: &Streams) -> Pause {
        let (window, points) = (self.window, self.points);
        let (call, entry) = (&window.calls[index], points.entry(index));
        let point = |after: Option<usize>| after.map_or(points.origin, |call| points.exit(call));
        let time =
            |after: Option<usize>| after.map_or(window.start, |call| window.calls[call].span.end);
        let mut after = self.lasts.insert(call.thread, index);
        if let Some(other) = self.handed_over_by(index, time(after)) {
            graph.add_edge(point(after), entry, points.process, Cause::Order, 0.0);
            after = Some(other);
        }
        let (mut from, mut since) = (point(after), time(after));
        let signal = self.woken_by(call, since, streams);
        if let Some(signal) = signal {
            since = window.operations[signal].span.end;
            let woken = graph.add_point(points.on_clock(since));
            graph.add_edge(from, woken, points.process, Cause::Order, 0.0);
            graph.add_edge(
                points.end(signal),
                woken,
                points.process,
                Cause::HiddenWait(index),
                0.0,
            );
            from = woken;
        }
        let span = Span::new(since, call.span.start);
        graph.add_edge(from, entry, points.process, Cause::Pause(index), span.nanoseconds() as f64);
        Pause { span, after, woken_by: signal }
    }
}
