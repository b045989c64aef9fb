//! Steps at the edge of a capture window. One that opens or closes by the clock holds only a piece of them.

use std::collections::BTreeSet;

use tracer_events::{Span, ThreadId, Timestamp};

use super::cut::{Step, StepJournal};
use super::loops::{LEAST_TURNS, median};
use super::sequence::MOST_SAMPLED;
use crate::model::{Call, ProcessState};

/// A piece takes less than this share of the usual time, or has fewer operations.
const WHOLE_SHARE: f64 = 0.9;
/// Two can be the program's doing, as where only some windows end with an evaluation.
const DIFFERENT_ENDS: usize = 3;
/// The thread that closes a window can wake this late.
const LATE_NS: u64 = 5_000_000;

/// The trace does not say who closed a window. This keeps the signs that the program did not.
#[derive(Default)]
pub struct Closings {
    /// When the last pause began.
    pub last: Timestamp,
    /// Of the first windows.
    lengths: Vec<u64>,
    /// The last to launch a kernel or a graph.
    launcher: Option<ThreadId>,
    /// One came while the main loop was in a call.
    pub have_cut_a_call: bool,
}

impl Closings {
    /// `opened` is `None` if the run began with that window.
    pub fn add(&mut self, opened: Option<Timestamp>, at: Timestamp) {
        self.last = at;
        if (self.lengths.len() as u64) < MOST_SAMPLED {
            self.lengths.extend(opened.map(|opened| at.since(opened)));
        }
    }

    /// Other threads, such as one that fetches input, can be anywhere when the program closes a window.
    #[inline]
    pub fn add_call(&mut self, state: &ProcessState, call: &Call) {
        if call.launches() && !call.name.kind.copies() {
            self.launcher = Some(call.thread);
        }
        self.have_cut_a_call |= (call.span.start < self.last && self.last < call.span.end)
            && (call.launches() || call.name.kind.blocks())
            && self.launcher == Some(call.thread)
            && (call.thread.0 == state.process.pid || state.threads.is_autograd(call.thread));
    }

    /// As those of the clock are. On a busy host, some close late.
    pub fn are_equally_long(&self) -> bool {
        let Some(&least_ns) = self.lengths.iter().min() else { return false };
        let most_ns = least_ns.saturating_add(least_ns / 100).saturating_add(LATE_NS);
        self.lengths.iter().filter(|length| **length <= most_ns).count() * 2 > self.lengths.len()
    }

    /// Whether the last left only a piece of a range that has just ended.
    pub fn have_cut(&self, range: Span) -> bool {
        let recorded_ns = self.last.since(range.start);
        recorded_ns > 0 && (recorded_ns as f64) < range.nanoseconds() as f64 * WHOLE_SHARE
    }
}

/// Whether a pause lies among these operations, or at either end. `pauses` has the operation after each, in order.
pub fn has_pause(pauses: &[u64], (first, end): (u64, u64)) -> bool {
    pauses.get(pauses.partition_point(|index| *index < first)).is_some_and(|index| *index <= end)
}

/// Whether the windows end at different places in a step. It takes the steps with their pieces.
pub fn end_anywhere(steps: &StepJournal, pauses: &[u64]) -> bool {
    let mut ends = steps.iter_from(0).map(|step| step.operations.1).peekable();
    let mut rests = BTreeSet::new();
    for &pause in pauses {
        let last = std::iter::from_fn(|| ends.next_if(|end| *end <= pause)).last();
        rests.extend(last.map(|end| pause - end));
    }
    rests.len() >= DIFFERENT_ENDS
}

/// `are_cut` says that the windows were not put around steps.
pub fn without_pieces(steps: StepJournal, pauses: &[u64], are_cut: bool) -> StepJournal {
    if pauses.is_empty() {
        return steps;
    }
    let is_at_edge = |step: &Step| has_pause(pauses, step.operations);
    let size = |step: &Step| step.operations.1 - step.operations.0;
    let inner = steps.iter_from(0).filter(|step| !is_at_edge(step));
    let inner = Vec::from_iter(inner.take(MOST_SAMPLED as usize));
    // Too few tell nothing of how a whole step looks.
    let are_few = (inner.len() as u64) < LEAST_TURNS;
    if (are_few && !are_cut) || steps.failure().is_some() {
        return steps;
    }
    let usual_ns = median(inner.iter().map(|step| step.gpu.nanoseconds()));
    let (least_ns, least_size) =
        ((usual_ns as f64 * WHOLE_SHARE) as u64, median(inner.iter().map(size)));
    let is_piece = |step: &Step| {
        is_at_edge(step)
            && (are_few || size(step) < least_size || step.gpu.nanoseconds() < least_ns)
    };
    let mut whole = StepJournal::default();
    steps.iter_from(0).filter(|step| !is_piece(step)).for_each(|step| whole.add(step));
    whole
}
