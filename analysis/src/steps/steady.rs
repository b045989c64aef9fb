//! The time and the operations of the steady steps, for reports to add up their records over.

use std::ops::Range;

use tracer_events::{Span, Timestamp};

use super::edges;
use super::operations::{IS_SELECTED, Operations, Record};
use super::sequence::{NumberedStep, Steps};
use crate::distribution::Distribution;
use crate::model::ProcessState;

/// Those that the filters of time and steps keep whole.
#[derive(Default)]
pub struct SteadySteps {
    pub times: Distribution,
    /// After the warm-up, the other work between steps: its operations, and all its time.
    pub interludes: Vec<(u64, u64)>,
    pub between_ns: u64,
    /// Steps in a row are joined into one.
    stretches: Vec<NumberedStep>,
}

impl SteadySteps {
    /// `None` if there are none.
    pub fn of(steps: &Steps, state: &ProcessState) -> Option<Self> {
        let (mut steady, filter) = (Self::default(), &state.filter);
        let mut previous: Option<NumberedStep> = None;
        for step in steps.iter().skip(steps.warm_up as usize) {
            if !filter.has_time(step.span.gpu.start) || !filter.has_time(step.span.gpu.end) {
                continue;
            }
            if let Some(previous) = previous.replace(step)
                && previous.operations.1 < step.operations.0
                && !edges::has_pause(&steps.pauses, (previous.operations.1, step.operations.0))
            {
                steady.interludes.push((previous.operations.1, step.operations.0));
                steady.between_ns += step.span.gpu.start.since(previous.span.gpu.end);
            }
            if !steps.is_steady(&step) {
                continue;
            }
            steady.times.add(step.span.gpu.nanoseconds());
            match steady.stretches.last_mut() {
                Some(last)
                    if last.span.gpu.end == step.span.gpu.start
                        && last.operations.1 == step.operations.0 =>
                {
                    (last.span.gpu.end, last.span.host.end) =
                        (step.span.gpu.end, step.span.host.end);
                    last.operations.1 = step.operations.1;
                }
                _ => steady.stretches.push(step),
            }
        }
        (steady.times.count > 0).then_some(steady)
    }

    pub fn count(&self) -> u64 {
        self.times.count
    }

    /// How much of this time on the GPU is theirs.
    #[inline]
    pub fn overlap(&self, span: Span) -> u64 {
        let first = self.stretches.partition_point(|steps| steps.span.gpu.end <= span.start);
        let mut nanoseconds = 0;
        for own in self.stretches[first..].iter().map(|steps| steps.span.gpu) {
            if own.start >= span.end {
                break;
            }
            nanoseconds += own.overlap(span);
        }
        nanoseconds
    }

    /// As [`Self::overlap`], and quicker for spans that follow one another.
    pub fn overlaps(&self) -> impl FnMut(Span) -> u64 {
        let are_apart = self.stretches.is_sorted_by(|a, b| a.span.gpu.end <= b.span.gpu.start);
        let mut last: Option<Span> = None;
        move |span| {
            if last.is_some_and(|last| last.start <= span.start && span.end <= last.end) {
                return span.nanoseconds();
            }
            let first = self.stretches.partition_point(|steps| steps.span.gpu.end <= span.start);
            last = self.stretches.get(first).filter(|_| are_apart).map(|steps| steps.span.gpu);
            self.overlap(span)
        }
    }

    #[inline]
    pub fn has_call(&self, began: Timestamp) -> bool {
        let index = self.stretches.partition_point(|steps| steps.span.host.end <= began);
        self.stretches.get(index).is_some_and(|steps| steps.span.host.start <= began)
    }

    /// Those that the filters select, each with its start.
    pub fn operations(&self, all: &Operations) -> impl Iterator<Item = (Timestamp, Record)> {
        self.operations_among(all, 0..u64::MAX)
    }

    /// The same, as far as they have these indexes.
    pub fn operations_among(
        &self,
        all: &Operations,
        indexes: Range<u64>,
    ) -> impl Iterator<Item = (Timestamp, Record)> {
        let stretches = self.stretches.iter().map(|steps| steps.operations);
        let clip = move |(first, end): (u64, u64)| (first.max(indexes.start), end.min(indexes.end));
        let stretches = stretches.map(clip).filter(|(first, end)| first < end);
        all.within(stretches).filter(|(_, record)| record.has(IS_SELECTED))
    }
}
