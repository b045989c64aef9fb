//! Steps that the program marks with NVTX ranges.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use tracer_events::{Span, Timestamp};

use super::cut::{Step, StepJournal, is_other_work};
use super::operations::{FOLLOWS_PAUSE, Operations};
use super::overtaking::Overtaking;
use crate::journal::Journal;
use crate::model::{GroupId, Operation, ProcessState, Range, ScopeId};

/// Libraries name ranges after a `step` of the optimizer, and after a function that they compile.
const NO_STEPS: [&str; 2] = ["Optimizer.", "Xla"];

/// torch.profiler's own, which is a step even if there is only one.
const PROFILER_STEP: &str = "ProfilerStep#";

#[derive(Default)]
struct Group {
    ended: u64,
    /// How many began before the one before them had ended.
    overlapping: u64,
    total_ns: u64,
    last_end: Timestamp,
    /// How many operations had started when the first range ended, and when the last did.
    operations: (u64, u64),
    /// A capture window has closed amid one.
    is_cut: bool,
}

#[derive(Default)]
pub struct StepRanges {
    /// Each at its start, with its group and length.
    pub journal: Journal<(GroupId, u64)>,
    groups: BTreeMap<GroupId, Group>,
    /// The number and time of the operations in each set of ranges.
    work: FxHashMap<ScopeId, (u64, u64)>,
    overtaking: Overtaking,
}

/// A batch can be part of a step, and an epoch holds many.
fn precedence(name: &str) -> u8 {
    let name = name.to_ascii_lowercase();
    if name.contains("step") || name.contains("iter") {
        2
    } else {
        u8::from(!name.contains("epoch"))
    }
}

pub fn is_epoch(name: &str) -> bool {
    precedence(name) == 0
}

impl Group {
    fn may_be_steps(&self, name: &str) -> bool {
        (self.ended >= 2 || name.starts_with(PROFILER_STEP))
            && self.overlapping * 10 < self.ended
            && !NO_STEPS.iter().any(|start| name.starts_with(start))
    }
}

impl StepRanges {
    pub fn end_range(&mut self, range: &Range, end: Timestamp, operations: u64, is_cut: bool) {
        let (start, group) = (range.annotation.at, self.groups.entry(range.group).or_default());
        group.is_cut |= is_cut;
        group.overlapping += u64::from(start < group.last_end);
        group.operations =
            (if group.ended == 0 { operations } else { group.operations.0 }, operations);
        group.total_ns = group.total_ns.saturating_add(end.since(start));
        (group.ended, group.last_end) = (group.ended + 1, end);
        self.journal.add(start, (range.group, end.since(start)));
    }

    pub fn is_cut(&self, group: GroupId) -> bool {
        self.groups[&group].is_cut
    }

    #[inline]
    pub fn add_operation(&mut self, index: u64, operation: &Operation) {
        self.overtaking.add(index, operation.launched());
        let scope = operation.scope().id;
        if scope != ScopeId::default() {
            let (count, time) = self.work.entry(scope).or_default();
            (*count, *time) = (*count + 1, time.saturating_add(operation.op.span.nanoseconds()));
        }
    }

    /// The group that follows itself and holds most of the work meanwhile, with the time of its work.
    pub fn choose(&self, state: &ProcessState) -> Option<(GroupId, u64)> {
        let mut work: BTreeMap<GroupId, (u64, u64)> = BTreeMap::new();
        for (scope, &(operations, nanoseconds)) in &self.work {
            for group in state.groups.in_scope(*scope) {
                let (count, time) = work.entry(*group).or_default();
                (*count, *time) = (*count + operations, time.saturating_add(nanoseconds));
            }
        }
        let candidates = self.groups.iter().filter_map(|(id, group)| {
            let (&(operations, time), name) = (work.get(id)?, &state.groups.get(*id).name);
            let fits = group.may_be_steps(name)
                && operations * 2 >= group.operations.1 - group.operations.0;
            fits.then(|| (precedence(name), time, std::cmp::Reverse(*id)))
        });
        candidates.max().map(|(_, time, id)| (id.0, time))
    }

    /// For a trace without GPU work: the group that takes longest, with its steps.
    pub fn of_host(&self, state: &ProcessState) -> Option<(GroupId, StepJournal)> {
        let name = |id: &GroupId| &state.groups.get(*id).name;
        let fitting = self.groups.iter().filter(|(id, group)| group.may_be_steps(name(id)));
        let (&group, _) =
            fitting.max_by_key(|(id, group)| (precedence(name(id)), group.total_ns))?;
        let mut ranges = self.journal.iter().filter(|(_, (id, _))| *id == group).peekable();
        let mut steps = StepJournal::default();
        while let Some((start, (_, length))) = ranges.next() {
            let end = ranges.peek().map_or(start.plus(length), |(next, _)| start.max(*next));
            steps.add(Step::of_host(Span::new(start, end)));
        }
        Some((group, steps))
    }

    /// A step lasts until the next begins, unless much other work comes between them.
    pub fn cut(&self, group: GroupId, operations: &Operations) -> StepJournal {
        let ranges = self.journal.iter().filter(|(_, (id, _))| *id == group);
        let mut ranges =
            ranges.map(|(start, (_, length))| Span::new(start, start.plus(length))).peekable();
        let mut records = operations.journal.iter().peekable();
        let (mut steps, mut index, mut busy_until) = (StepJournal::default(), 0, Timestamp(0));
        // Returns the place after what was launched before `limit`, and whether a pause lies there.
        let mut pass = |limit: Timestamp| {
            let mut has_pause = false;
            while let Some((start, record)) = records.next_if(|(start, record)| {
                start.minus(record.delay_ns) < limit || self.overtaking.has(index)
            }) {
                has_pause |= record.has(FOLLOWS_PAUSE);
                (index, busy_until) = (index + 1, busy_until.max(start.plus(record.duration_ns)));
            }
            let next = records.peek();
            has_pause |= next.is_some_and(|(_, record)| record.has(FOLLOWS_PAUSE));
            let ready = next.map_or(busy_until, |(start, _)| busy_until.min(*start));
            (index, ready.max(limit), has_pause)
        };
        while let Some(range) = ranges.next() {
            let (first, start, _) = pass(range.start);
            let (mut last, mut end, is_paused) = pass(range.end);
            let mut host = range;
            if let Some(next) = ranges.peek() {
                let (following, next_start, has_pause) = pass(next.start);
                if !is_paused && !has_pause && !is_other_work(following - last, last - first) {
                    (last, end, host.end) = (following, next_start, next.start.max(range.start));
                }
            }
            steps.add(Step { operations: (first, last), gpu: Span::new(start, end), host });
        }
        steps
    }
}
