//! A process's steps, and which of them are warm-up, slow or steady.

use std::ops::RangeInclusive;

use tracer_events::{Name, Phase, Span};

use super::cut::StepJournal;
use super::loops::median;
use crate::filter::Filter;
use crate::model::StepSpan;

/// What is usual is taken from up to this many steps.
pub(super) const MOST_SAMPLED: u64 = 1024;
/// A step can be this much off for no reason.
const JITTER_NS: u64 = 50_000;
/// A slow step among the first so many makes all up to it warm-up, as when a graph is captured.
const EARLY_STEPS: u64 = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FoundBy {
    /// With the name of their group.
    Ranges(Name),
    Repetition,
}

#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct NumberedStep {
    /// From 1.
    pub number: u64,
    pub phase: Phase,
    pub span: StepSpan,
    pub(crate) operations: (u64, u64),
}

pub struct Steps {
    journal: StepJournal,
    pub found_by: FoundBy,
    /// Each is a piece of work by itself: it is marked by a range, runs an optimizer, or involves
    /// the host. Other repetition might be the inside of one.
    pub are_whole: bool,
    pub warm_up: u64,
    /// A step that takes longer is slow.
    slow_ns: u64,
    pub slow: u64,
    /// So many are slow that they belong to the steady state.
    pub slow_is_usual: bool,
    /// The operation after each pause between capture windows.
    pub(super) pauses: Vec<u64>,
    /// Those come at different places in a step.
    pub(super) pause_anywhere: bool,
}

/// The median, and the median distance from it.
fn centre(times: &[u64]) -> (u64, u64) {
    let middle = median(times.iter().copied());
    (middle, median(times.iter().map(|time| time.abs_diff(middle))))
}

/// The most that is within `share` of the median, or within the steps' own spread.
fn limit((middle, deviation): (u64, u64), share: f64) -> u64 {
    let margin = ((middle as f64 * share) as u64).max(deviation.saturating_mul(6)).max(JITTER_NS);
    middle.saturating_add(margin)
}

impl Steps {
    pub(super) fn new(journal: StepJournal, found_by: FoundBy, are_whole: bool) -> Self {
        let count = journal.len();
        let times = |first: u64| journal.iter_from(first).map(|step| step.gpu.nanoseconds());
        let sample = |first: u64| {
            times(first + (count - first).saturating_sub(MOST_SAMPLED) / 2)
                .take(MOST_SAMPLED as usize)
                .collect::<Vec<_>>()
        };
        // Of a few steps, most can be warm-up.
        let usual = centre(&sample(if count < 2 * EARLY_STEPS { count / 2 } else { 0 }));
        let (cold_ns, slow_ns) = (limit(usual, 0.1), limit(usual, 0.5));

        let limits = std::iter::once(cold_ns).chain(std::iter::repeat(limit(usual, 0.25)));
        let mut warm_up =
            times(0).zip(limits).take_while(|(time, limit)| time > limit).count() as u64;
        if count >= 2 * EARLY_STEPS {
            let early = (1..=EARLY_STEPS).zip(times(0)).filter(|(_, time)| *time > slow_ns);
            warm_up = warm_up.max(early.last().map_or(0, |(number, _)| number));
        }
        // So many are a slower part of the run.
        if warm_up > (2 * EARLY_STEPS).max(count / 5) {
            let first_part = limit(
                centre(&times(0).take(warm_up.min(MOST_SAMPLED) as usize).collect::<Vec<_>>()),
                0.25,
            );
            warm_up = times(0).take_while(|time| *time > first_part).count() as u64;
        }
        // The first lacks the gap that the others begin with.
        let is_short = |first: u64| usual.0.saturating_sub(first) > cold_ns - usual.0;
        if found_by == FoundBy::Repetition && times(0).next().is_some_and(is_short) {
            warm_up = warm_up.max(1);
        }
        warm_up = warm_up.min(count.saturating_sub(1));
        let slow = times(warm_up).filter(|time| *time > slow_ns).count() as u64;
        let slow_is_usual = slow > 2 && slow * 10 > count - warm_up;
        Self {
            journal,
            found_by,
            are_whole,
            warm_up,
            slow_ns,
            slow,
            slow_is_usual,
            pauses: Vec::new(),
            pause_anywhere: false,
        }
    }

    /// With the warm-up.
    pub fn count(&self) -> u64 {
        self.journal.len()
    }

    pub(super) fn failure(&self) -> Option<&str> {
        self.journal.failure()
    }

    pub fn iter(&self) -> impl Iterator<Item = NumberedStep> {
        (1..).zip(self.journal.iter_from(0)).map(|(number, step)| {
            let phase = if number <= self.warm_up {
                Phase::WarmUp
            } else if step.gpu.nanoseconds() > self.slow_ns {
                Phase::Slow
            } else {
                Phase::Steady
            };
            let span = StepSpan { host: step.host, gpu: step.gpu };
            NumberedStep { number, phase, span, operations: step.operations }
        })
    }

    /// Whether the figures of the steady step include it.
    pub fn is_steady(&self, step: &NumberedStep) -> bool {
        step.phase == Phase::Steady || (step.phase == Phase::Slow && self.slow_is_usual)
    }

    /// The time on the GPU from the first step after the warm-up to the last, as far as the filter keeps
    /// it, and how many steps begin in it.
    pub(crate) fn after_warm_up(&self, filter: &Filter) -> Option<(Span, u64)> {
        let all = self.span(self.warm_up + 1..=u64::MAX)?.gpu;
        let kept = filter.clip(all.start, all.end);
        let count = if kept == all {
            self.count() - self.warm_up
        } else {
            self.iter().filter(|step| (kept.start..kept.end).contains(&step.span.gpu.start)).count()
                as u64
        };
        (count > 0).then_some((kept, count))
    }

    /// From the first to the last of these, with all that lies between. `None` if there is no first.
    pub fn span(&self, numbers: RangeInclusive<u64>) -> Option<StepSpan> {
        let at = |number: u64| self.journal.iter_from(number.checked_sub(1)?).next();
        let (first, last) = (at(*numbers.start())?, at(self.count().min(*numbers.end()))?);
        Some(
            StepSpan { host: first.host, gpu: first.gpu }
                .union(StepSpan { host: last.host, gpu: last.gpu }),
        )
    }
}
