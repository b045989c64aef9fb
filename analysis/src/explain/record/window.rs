//! Some steps in a row of one process, in memory: what the graph is built from.

use std::ops::Range;
use std::sync::Arc;

use tracer_events::{ContextId, Direction, EventId, Name, Span, StreamId, ThreadId, Timestamp};

use super::activities::Activity;
use crate::identity::ProcessIdentity;
use crate::model::{CallKind, Framework};
use crate::steps::operations::Kind;
use crate::summary::SlowSteps;
use crate::units::share;

pub type Stream = (ContextId, StreamId);

/// Where in the program a call or an operation comes from.
#[derive(Default)]
pub struct Origin {
    /// In the user's own code, innermost first.
    pub lines: Vec<Name>,
    pub module: Option<Name>,
    pub operator: Option<Name>,
    pub ranges: Vec<Name>,
}

#[derive(Clone)]
pub struct Call {
    pub thread: ThreadId,
    pub span: Span,
    /// These two are indexes in the window's tables.
    pub name: usize,
    pub origin: usize,
    pub kind: CallKind,
    pub stream: Option<Stream>,
    pub event: Option<EventId>,
    /// A call of MPI, or the part of one before or after the CUDA calls that it made.
    pub is_mpi: bool,
    /// What it launched.
    pub operations: Vec<usize>,
}

pub struct Operation {
    pub span: Span,
    pub name: usize,
    pub origin: usize,
    pub kind: Kind,
    pub stream: Stream,
    pub call: Option<usize>,
    pub copy: Option<Copy>,
    pub is_in_graph: bool,
    /// By the filters of names and ranges.
    pub is_selected: bool,
}

#[derive(Clone, Copy)]
pub struct Copy {
    pub direction: Direction,
    pub is_pageable: bool,
    pub bytes: u64,
}

impl Operation {
    pub fn copies(&self, direction: Direction) -> bool {
        self.copy.is_some_and(|copy| copy.direction == direction)
    }
}

pub struct Sample {
    pub at: Timestamp,
    pub activity: usize,
    /// The thread itself waited, so the activity may be another's.
    pub is_blocked: bool,
}

/// Each list is in the order of time.
#[derive(Default)]
pub struct Thread {
    pub is_main: bool,
    pub is_autograd: bool,
    pub samples: Vec<Sample>,
    pub ranges: Vec<(Name, Span)>,
    pub overheads: Vec<Span>,
}

impl Thread {
    pub fn samples_in(&self, span: Span) -> &[Sample] {
        let after = |at: Timestamp| self.samples.partition_point(|sample| sample.at < at);
        &self.samples[after(span.start)..after(span.end)]
    }
}

/// How much of `span` these cover. They are in order, and do not overlap.
pub fn covered_ns(spans: &[Span], span: Span) -> u64 {
    let from = &spans[spans.partition_point(|own| own.end <= span.start)..];
    from.iter().take_while(|own| own.start < span.end).map(|own| own.overlap(span)).sum()
}

/// The same time, as spans that [`covered_ns`] takes.
pub fn merged(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort();
    spans.dedup_by(|next, last| {
        let overlaps = next.start <= last.end;
        if overlaps {
            last.end = last.end.max(next.end);
        }
        overlaps
    });
    spans
}

pub struct Step {
    /// 0 for a run without steps.
    pub number: u64,
    pub operations: Range<usize>,
    /// As the summary has it.
    pub nanoseconds: u64,
    /// The others are replayed too, but their time is left out.
    pub counts: bool,
}

/// The steps that the window is a sample of.
#[derive(Clone, Copy)]
pub struct Population {
    pub steps: u64,
    pub total_ns: u64,
    /// With the slow ones.
    pub steps_after_warm_up: u64,
    pub after_warm_up_ns: u64,
}

pub struct Window {
    pub process: ProcessIdentity,
    pub framework: Option<Framework>,
    pub population: Population,
    pub steps: Vec<Step>,
    /// When its first call began.
    pub start: Timestamp,
    /// Both are in the order in which they began.
    pub calls: Vec<Call>,
    pub operations: Vec<Operation>,
    /// When the last launches before the window finished, in order. They fill the queue at first.
    pub earlier_ends: Vec<Timestamp>,
    pub threads: rustc_hash::FxHashMap<ThreadId, Thread>,
    /// When the GPU idled for a compilation that could be avoided, in order.
    pub compilations: Vec<Span>,
    /// Its host and its id, for each GPU that it uses.
    pub gpus: Vec<(String, String)>,
    /// When a GPU that it shares with other processes had work of theirs or its own, in order.
    pub shared_work: Arc<[Span]>,
    /// Of the whole run.
    pub slow: SlowSteps,
    pub names: Vec<Name>,
    pub origins: Vec<Origin>,
    pub activities: Vec<Activity>,
    /// Between two samples. 0 if there are none.
    pub interval_ns: u64,
    pub is_python: bool,
}

impl Window {
    pub fn counted_steps(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(|step| step.counts)
    }

    /// The indexes of the counted steps' operations.
    pub fn counted_operations(&self) -> impl Iterator<Item = usize> {
        self.counted_steps().flat_map(|step| step.operations.clone())
    }

    pub fn has_steps(&self) -> bool {
        self.steps.first().is_some_and(|step| step.number > 0)
    }

    /// Its index in [`Self::steps`].
    pub fn step_of(&self, operation: usize) -> Option<usize> {
        let step = self.steps.partition_point(|step| step.operations.end <= operation);
        self.steps.get(step)?.operations.contains(&operation).then_some(step)
    }

    pub fn counts(&self, operation: usize) -> bool {
        self.step_of(operation).is_some_and(|step| self.steps[step].counts)
    }

    pub fn begins_step(&self, operation: usize) -> bool {
        self.steps.binary_search_by_key(&operation, |step| step.operations.start).is_ok()
    }

    /// The part of `span` that is no such compilation.
    pub fn part_not_compiling(&self, span: Span) -> f64 {
        1.0 - share(covered_ns(&self.compilations, span), span.nanoseconds())
    }

    /// Makes "3 ms" a figure of one step, if there are steps.
    pub fn each(&self) -> &'static str {
        if self.has_steps() { " a step" } else { "" }
    }

    pub fn uses(&self, context: ContextId) -> bool {
        self.operations.iter().any(|operation| operation.stream.0 == context)
    }

    pub fn line(&self, origin: usize) -> Option<&Name> {
        self.origins[origin].lines.first()
    }

    /// The first operation of this call, or of one soon after it.
    pub fn next_launched(&self, call: usize) -> Option<usize> {
        self.calls[call..].iter().take(256).find_map(|call| call.operations.first().copied())
    }

    /// The first operation that it launched.
    pub fn work_of(&self, call: &Call) -> Option<&Operation> {
        Some(&self.operations[*call.operations.first()?])
    }
}
