//! Keeps, during the one pass, what the graph is built from once the steps are known.

use std::collections::BTreeSet;

use bitcode::{Decode, Encode};
use rustc_hash::FxHashMap;
use tracer_events::{
    CommunicationLibrary, ContextId, Direction, Event, EventId, HostSample, Name, Place, Residence,
    Span, Stack, StackId, StreamId, ThreadId, Timestamp, Work,
};

use super::activities::Activities;
use super::producers::Producers;
use crate::host::Threads;
use crate::journal::Journal;
use crate::model::{
    Call, CallKind, CommunicationCall, GroupId, NameId, Observation, Observer, Operation,
    ProcessState, ScopeId,
};

const MOST_STACKS: usize = 10_000;
/// The host's journal can be entered at every so many records.
const STRIDE: u64 = 2048;

#[derive(Clone, Copy, Encode, Decode)]
pub struct CallRecord {
    pub thread: ThreadId,
    pub name: NameId,
    /// `Other` if it failed or was captured into a graph.
    pub kind: CallKind,
    pub duration_ns: u64,
    pub launches: bool,
    pub stream: Option<(ContextId, StreamId)>,
    pub event: Option<EventId>,
    /// Its index in [`Recorder::stacks`].
    pub stack: Option<usize>,
    pub scope: ScopeId,
}

/// Its time in the journal is its start.
#[derive(Clone, Copy, Encode, Decode)]
pub enum HostRecord {
    Call(CallRecord),
    /// `site` is an index in [`Recorder::mpi_sites`].
    Mpi {
        thread: ThreadId,
        site: usize,
        scope: ScopeId,
        duration_ns: u64,
    },
    /// What held up the next call of `thread`, and whether the thread itself waited for another.
    Sample {
        thread: ThreadId,
        activity: usize,
        is_blocked: bool,
    },
    Range {
        thread: ThreadId,
        group: GroupId,
        duration_ns: u64,
    },
    Overhead {
        thread: ThreadId,
        duration_ns: u64,
    },
}

/// What the step finder does not keep of an operation. Both journals have the same order.
#[derive(Clone, Copy, Encode, Decode)]
pub struct OperationRecord {
    pub place: Place,
    /// With the start of its call, that tells the call.
    pub launcher: Option<ThreadId>,
    pub scope: ScopeId,
    /// A copy's direction, and whether the host's side is pageable.
    pub copy: Option<(Direction, bool)>,
}

#[derive(Default)]
pub struct Recorder {
    pub host: Journal<HostRecord>,
    pub operations: Journal<OperationRecord>,
    /// The clock at every `STRIDE`th record of the host.
    marks: Vec<Timestamp>,
    pub stacks: Vec<Stack>,
    stack_ids: FxHashMap<Stack, usize>,
    /// Each function, with the index of its stack.
    pub mpi_sites: Vec<(Name, Option<usize>)>,
    mpi_site_ids: FxHashMap<(Name, Option<StackId>), usize>,
    pub activities: Activities,
    pub producers: Producers,
    sampled: Threads,
    /// The threads that have launched or waited.
    callers: BTreeSet<ThreadId>,
    /// The time of the round of samples that is coming in, if it has the main thread.
    round: Option<Timestamp>,
    rounds: usize,
    /// Between two rounds. 0 if there are none.
    pub interval_ns: u64,
}

impl Observer for Recorder {
    #[inline]
    fn observe(&mut self, state: &ProcessState, observation: &Observation) {
        match observation {
            Observation::Call(call) => self.add_call(state, call),
            Observation::Operation(operation) if !operation.scope().is_compiling => {
                self.add_operation(operation)
            }
            Observation::CommunicationEnded(call, end)
                if call.library == CommunicationLibrary::Mpi =>
            {
                self.add_mpi_call(state, call, *end)
            }
            Observation::RangeEnded(range, end) => {
                let (thread, at) = (range.annotation.thread, range.annotation.at);
                let (group, duration_ns) = (range.group, end.since(at));
                self.add(state, at, HostRecord::Range { thread, group, duration_ns });
            }
            Observation::Other(Event::HostSample(sample)) => self.add_sample(state, sample),
            Observation::Other(Event::Overhead(overhead)) => {
                let (thread, duration_ns) = (overhead.thread, overhead.span.nanoseconds());
                self.add(state, overhead.span.start, HostRecord::Overhead { thread, duration_ns });
            }
            Observation::Other(Event::ThreadEnd { id, .. }) => {
                self.callers.remove(id);
                self.sampled.seen.remove(id);
            }
            _ => {}
        }
    }
}

impl Recorder {
    #[inline]
    fn add(&mut self, state: &ProcessState, at: Timestamp, record: HostRecord) {
        if self.host.len().is_multiple_of(STRIDE) {
            self.marks.push(state.clock.now());
        }
        self.host.add(at, record);
    }

    fn stack_id(&mut self, stack: &Stack) -> Option<usize> {
        if !self.stack_ids.contains_key(stack) && self.stacks.len() < MOST_STACKS {
            self.stack_ids.insert(stack.clone(), self.stacks.len());
            self.stacks.push(stack.clone());
        }
        self.stack_ids.get(stack).copied()
    }

    #[inline]
    fn add_call(&mut self, state: &ProcessState, call: &Call) {
        self.end_round(state);
        let acts = call.error().is_none() && !call.is_captured();
        let args = call.args.filter(|_| acts);
        if call.launches() || call.name.kind.blocks() {
            self.callers.insert(call.thread);
        }
        let record = CallRecord {
            thread: call.thread,
            name: call.name.id,
            kind: if acts { call.name.kind } else { CallKind::Other },
            duration_ns: call.span.nanoseconds(),
            launches: acts && call.launches(),
            stream: args.and_then(|args| args.context.or(call.context).zip(args.stream)),
            event: args.and_then(|args| args.event),
            stack: args.and_then(|args| self.stack_id(args.stack.as_ref()?)),
            scope: call.scope.id,
        };
        self.add(state, call.span.start, HostRecord::Call(record));
    }

    fn add_mpi_call(&mut self, state: &ProcessState, call: &CommunicationCall, end: Timestamp) {
        let stack = call.stack.as_ref().filter(|_| self.mpi_sites.len() < MOST_STACKS);
        let key = (call.name.clone(), stack.map(|stack| stack.id));
        if !self.mpi_site_ids.contains_key(&key) {
            let stack = stack.and_then(|stack| self.stack_id(&stack.to_string().into()));
            self.mpi_site_ids.insert(key.clone(), self.mpi_sites.len());
            self.mpi_sites.push((call.name.clone(), stack));
        }
        let (thread, site, scope) = (call.thread, self.mpi_site_ids[&key], call.scope.id);
        self.callers.insert(thread);
        self.add(
            state,
            call.began,
            HostRecord::Mpi { thread, site, scope, duration_ns: end.since(call.began) },
        );
    }

    #[inline]
    fn add_operation(&mut self, operation: &Operation) {
        let copy = match &operation.op.work {
            Work::Memcpy(copy) => {
                Some((copy.direction, [copy.source, copy.target].contains(&Residence::Pageable)))
            }
            _ => None,
        };
        let (place, scope) = (operation.op.place, operation.scope().id);
        let launcher = operation.launch.as_ref().map(|launch| launch.thread);
        self.operations.add(Timestamp(0), OperationRecord { place, launcher, scope, copy });
    }

    fn add_sample(&mut self, state: &ProcessState, sample: &HostSample) {
        if self.round != Some(sample.at) {
            self.end_round(state);
        }
        self.sampled.add(state, sample);
        if sample.interval_ns > 0 && sample.thread.0 == state.process.pid {
            (self.round, self.interval_ns) = (Some(sample.at), sample.interval_ns);
        }
    }

    /// Who is blamed can depend on any thread of the round, so this waits until all have come.
    #[inline]
    fn end_round(&mut self, state: &ProcessState) {
        let Some(at) = self.round.take() else { return };
        self.rounds += 1;
        let mut samples = Vec::new();
        for &thread in &self.callers {
            if let Some(blame) = self.sampled.blame(state, thread, self.rounds)
                && let Some(activity) =
                    self.activities.id(&blame, |other| self.callers.contains(&other))
            {
                let is_blocked = self.sampled.seen[&thread].is_blocked();
                samples.push((thread, activity, is_blocked));
            }
        }
        let activities = samples.iter().map(|(_, activity, _)| &self.activities.all[*activity]);
        self.producers.add_round(&self.sampled, activities);
        for (thread, activity, is_blocked) in samples {
            self.add(state, at, HostRecord::Sample { thread, activity, is_blocked });
        }
    }

    /// All that was noted in this time, and a little on both sides. A call is noted when it returns.
    pub fn host_records(&self, span: Span) -> impl Iterator<Item = (Timestamp, HostRecord)> {
        let first = self.marks.partition_point(|at| *at < span.start).saturating_sub(1) as u64;
        let end = self.marks.partition_point(|at| *at <= span.end) as u64 + 1;
        self.host.iter_from(first * STRIDE).take(((end - first) * STRIDE) as usize)
    }

    pub fn failure(&self) -> Option<&str> {
        self.host.failure().or(self.operations.failure())
    }
}
