//! Steps at the edge of a capture window. One that opens or closes by the clock holds only a piece of them.

use super::cut::{Step, StepJournal};
use super::loops::{LEAST_TURNS, median};
use super::sequence::MOST_SAMPLED;

/// A piece takes less than this share of the usual time, or has fewer operations.
const WHOLE_SHARE: f64 = 0.9;

/// Whether a pause lies among these operations, or at either end. `pauses` has the operation after each, in order.
pub fn has_pause(pauses: &[u64], (first, end): (u64, u64)) -> bool {
    pauses.get(pauses.partition_point(|index| *index < first)).is_some_and(|index| *index <= end)
}

pub fn without_pieces(steps: StepJournal, pauses: &[u64]) -> StepJournal {
    if pauses.is_empty() {
        return steps;
    }
    let is_at_edge = |step: &Step| has_pause(pauses, step.operations);
    let size = |step: &Step| step.operations.1 - step.operations.0;
    let inner = steps.iter_from(0).filter(|step| !is_at_edge(step));
    let inner = Vec::from_iter(inner.take(MOST_SAMPLED as usize));
    if (inner.len() as u64) < LEAST_TURNS || steps.failure().is_some() {
        return steps;
    }
    let usual_ns = median(inner.iter().map(|step| step.gpu.nanoseconds()));
    let (least_ns, least_size) =
        ((usual_ns as f64 * WHOLE_SHARE) as u64, median(inner.iter().map(size)));
    let is_piece = |step: &Step| {
        is_at_edge(step) && (size(step) < least_size || step.gpu.nanoseconds() < least_ns)
    };
    let mut whole = StepJournal::default();
    steps.iter_from(0).filter(|step| !is_piece(step)).for_each(|step| whole.add(step));
    whole
}
