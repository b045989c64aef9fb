//! Keeps, during the one pass, all that it takes to find the steps afterwards.

use tracer_events::{Event, Span, Timestamp};

use super::calls::PacingCalls;
use super::edges::{self, Closings};
use super::gaps::Gaps;
use super::operations::Operations;
use super::ranges::{self, StepRanges};
use super::repetition;
use super::sequence::{FoundBy, Steps};
use crate::model::{Observation, Observer, ProcessState};

#[derive(Default)]
pub struct StepFinder {
    pub operations: Operations,
    /// An observer by itself, so that it can run on another thread.
    pub gaps: Gaps,
    ranges: StepRanges,
    /// Only of a trace that has [the host alone](ProcessState::has_host_alone).
    calls: Option<PacingCalls>,
    is_paused: bool,
    resumed: Option<Timestamp>,
    closings: Closings,
    /// There are no steps, since the capture windows hold only pieces of them.
    pub has_only_pieces: bool,
    /// Once the pass is over.
    pub steps: Option<Steps>,
    /// That of the steps' own journal, which outlasts them.
    steps_failure: Option<String>,
}

impl Observer for StepFinder {
    #[inline]
    fn observe(&mut self, state: &ProcessState, observation: &Observation) {
        match observation {
            // What an autotuner tries out is part of the compilation, and so of a gap.
            Observation::Operation(operation) if operation.scope().is_compiling => {}
            Observation::Operation(operation) => {
                // The GPU's work is recorded a moment before the window opens, and then lacks its call.
                if self.is_paused && operation.launch.is_none() {
                    self.operations.note_pause(operation.op.span.start.since(self.closings.last));
                }
                self.ranges.add_operation(self.operations.journal.len(), operation);
                self.operations.add(state, operation);
            }
            Observation::Call(call) => match &mut self.calls {
                Some(calls) => calls.add(state, call),
                None => {
                    self.closings.add_call(state, call);
                    self.operations.note_call(state, call.name);
                }
            },
            Observation::Other(Event::Process(_)) => {
                self.calls = state.has_host_alone().then(PacingCalls::default);
            }
            Observation::Other(Event::Module(work)) => {
                self.calls.iter_mut().for_each(|calls| calls.note_load(work.span.end));
            }
            Observation::RangeEnded(range, end) if state.groups.get(range.group).is_step => {
                let is_cut = self.closings.have_cut(Span::new(range.annotation.at, *end));
                self.ranges.end_range(range, *end, self.operations.journal.len(), is_cut);
            }
            Observation::Other(Event::Pause(at)) => {
                self.is_paused = true;
                self.closings.add(self.resumed, *at);
            }
            Observation::Other(Event::Resume(at)) => {
                (self.is_paused, self.resumed) = (false, Some(*at));
                self.operations.note_pause(at.since(self.closings.last));
            }
            _ => {}
        }
    }

    fn finish(&mut self, state: &ProcessState) {
        self.steps = match &self.calls {
            Some(calls) => self.find_on_host(calls, state),
            None => self.find(state),
        };
        self.has_only_pieces =
            self.steps.take_if(|steps| steps.count() == 0 && !steps.pauses.is_empty()).is_some();
    }
}

impl StepFinder {
    /// Once it has finished, and its gaps have too.
    pub fn drop_doubtful_steps(&mut self) {
        self.steps_failure = self.steps.as_ref().and_then(Steps::failure).map(String::from);
        if self.failure().is_some() {
            self.steps = None;
        }
    }

    fn find(&self, state: &ProcessState) -> Option<Steps> {
        let pauses = self.operations.pauses.iter().map(|(index, _)| *index);
        let pauses =
            Vec::from_iter(pauses.chain(self.is_paused.then(|| self.operations.journal.len())));
        let classified = |steps, found_by, are_whole, are_cut| {
            let pause_anywhere = edges::end_anywhere(&steps, &pauses);
            let mut steps =
                Steps::new(edges::without_pieces(steps, &pauses, are_cut), found_by, are_whole);
            (steps.pauses, steps.pause_anywhere) = (pauses.clone(), pause_anywhere);
            steps
        };
        let by_repetition = || {
            let (steps, are_whole) = repetition::find(&self.operations)?;
            Some(classified(steps, FoundBy::Repetition, are_whole, self.closings.have_cut_a_call))
        };
        let Some((group, work_ns)) = self.ranges.choose(state) else { return by_repetition() };
        let name = &state.groups.get(group).name;
        let by_ranges = self.ranges.cut(group, &self.operations);
        // As where only the batches of a last validation are marked.
        let is_minor = work_ns < self.operations.kernel_ns / 4;
        if (ranges::is_epoch(name) || is_minor)
            && let Some(steps) = by_repetition().filter(|steps| steps.count() > by_ranges.len())
        {
            return Some(steps);
        }
        Some(classified(by_ranges, FoundBy::Ranges(name.clone()), true, self.ranges.is_cut(group)))
    }

    fn find_on_host(&self, calls: &PacingCalls, state: &ProcessState) -> Option<Steps> {
        let by_calls = calls.steps();
        let count = by_calls.as_ref().map_or(0, |steps| steps.len());
        match self.ranges.of_host(state).map(|(id, steps)| (&state.groups.get(id).name, steps)) {
            Some((name, steps)) if !ranges::is_epoch(name) || steps.len() >= count => {
                Some(Steps::new(steps, FoundBy::Ranges(name.clone()), true))
            }
            _ => Some(Steps::new(by_calls?, FoundBy::Repetition, true)),
        }
    }

    /// The capture windows pay no heed to the program, so it is chance how much of its work they hold.
    pub fn has_chance_windows(&self) -> bool {
        let pause_anywhere = self.steps.as_ref().is_some_and(|steps| steps.pause_anywhere);
        self.closings.are_equally_long() && (self.closings.have_cut_a_call || pause_anywhere)
    }

    /// Why a temporary file failed, so that there are no steps.
    pub fn failure(&self) -> Option<&str> {
        let journals = [
            self.operations.journal.failure(),
            self.gaps.journal.failure(),
            self.ranges.journal.failure(),
            self.calls.as_ref().and_then(|calls| calls.journal.failure()),
        ];
        journals.into_iter().flatten().next().or(self.steps_failure.as_deref())
    }
}

pub fn failure_note(error: &str) -> String {
    format!(
        "steps were not looked for, since a temporary file failed: {error}; set TMPDIR to a folder with room"
    )
}
