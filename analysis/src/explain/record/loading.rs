//! Reads the chosen steps back from the journals.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use tracer_events::{Name, Span, ThreadId, ThreadState, Timestamp};

use super::recorder::{CallRecord, HostRecord, Recorder};
use super::sampling::{self, Choice};
use super::window::{Call, Copy, Operation, Origin, Sample, Thread, Window, merged};
use crate::model::{CallKind, LaunchSiteId, ProcessState, ScopeId};
use crate::stacks;
use crate::steps::StepFinder;
use crate::steps::operations::{BEGINS_LAUNCH, IS_IN_GRAPH, IS_SELECTED};

/// More operations than a launch queue holds.
const EARLIER: u64 = 4096;
/// With more launches that lack their call or their work, the graph would have holes.
const MOST_UNPAIRED: f64 = 0.01;

struct Loader<'a> {
    state: &'a ProcessState,
    recorder: &'a Recorder,
    window: Window,
    names: FxHashMap<Name, usize>,
    origins: FxHashMap<(LaunchSiteId, Option<usize>, ScopeId), usize>,
    /// The operations of each call, by its thread and its start.
    launched: FxHashMap<(ThreadId, Timestamp), Vec<usize>>,
}

impl Loader<'_> {
    fn name(&mut self, name: &Name) -> usize {
        *self.names.entry(name.clone()).or_insert_with(|| {
            self.window.names.push(name.clone());
            self.window.names.len() - 1
        })
    }

    /// An operation has a site, and a call that launches nothing may have a stack.
    fn origin(&mut self, site: LaunchSiteId, stack: Option<usize>, scope: ScopeId) -> usize {
        *self.origins.entry((site, stack, scope)).or_insert_with(|| {
            let (sites, groups) = (&self.state.sites, &self.state.groups);
            let lines = match (sites.source(site), stack) {
                (Some(source), _) => source.lines.clone(),
                (None, Some(stack)) => {
                    stacks::places(&self.recorder.stacks[stack]).map(Name::from).collect()
                }
                (None, None) => Vec::new(),
            };
            let known = sites.get(site).cloned().unwrap_or_default();
            let ranges = groups.in_scope(scope).iter().map(|id| groups.get(*id).name.clone());
            let (module, operator, ranges) = (known.module, known.operator, ranges.collect());
            self.window.origins.push(Origin { lines, module, operator, ranges });
            self.window.origins.len() - 1
        })
    }

    /// Returns the time in which they were launched.
    fn read_operations(&mut self, finder: &StepFinder, choice: &Choice) -> Option<Span> {
        let (journal, first) = (&finder.operations.journal, choice.operations.start);
        let earlier = journal.iter_from(first.saturating_sub(EARLIER));
        let earlier = earlier.take(first.min(EARLIER) as usize);
        let earlier = earlier.filter(|(_, record)| record.has(BEGINS_LAUNCH));
        self.window.earlier_ends =
            earlier.map(|(start, record)| start.plus(record.duration_ns)).collect();
        self.window.earlier_ends.sort();

        let both = journal.iter_from(first).zip(self.recorder.operations.iter_from(first));
        let mut launches: Option<Span> = None;
        for (index, ((start, record), (_, more))) in
            (0..(choice.operations.end - first) as usize).zip(both)
        {
            if let Some(thread) = more.launcher {
                let began = start.minus(record.delay_ns);
                self.launched.entry((thread, began)).or_default().push(index);
                let all = launches.get_or_insert(Span::new(began, began));
                *all = Span::new(all.start.min(began), all.end.max(began));
            }
            let bytes = record.size.map_or(0, |(bytes, _)| bytes);
            let operation = Operation {
                span: Span::new(start, start.plus(record.duration_ns)),
                name: self.name(self.state.names.text(record.name)),
                origin: self.origin(record.site, None, more.scope),
                kind: record.kind,
                stream: (more.place.context, more.place.stream),
                call: None,
                copy: more.copy.map(|(direction, is_pageable)| Copy {
                    direction,
                    is_pageable,
                    bytes,
                }),
                is_in_graph: record.has(IS_IN_GRAPH),
                is_selected: record.has(IS_SELECTED),
            };
            self.window.operations.push(operation);
        }
        launches
    }

    fn thread(&mut self, id: ThreadId) -> &mut Thread {
        self.window.threads.entry(id).or_insert_with(|| Thread {
            is_main: id.0 == self.state.process.pid,
            is_autograd: self.state.threads.is_autograd(id),
            ..Thread::default()
        })
    }

    fn add_call(&mut self, began: Timestamp, record: CallRecord) {
        let CallRecord { thread, kind, stream, event, .. } = record;
        let operations = match record.launches {
            true => self.launched.remove(&(thread, began)).unwrap_or_default(),
            false => Vec::new(),
        };
        let origin = match operations.first() {
            Some(first) => self.window.operations[*first].origin,
            None => self.origin(LaunchSiteId::default(), record.stack, record.scope),
        };
        let (name, span) = (
            self.name(self.state.names.text(record.name)),
            Span::new(began, began.plus(record.duration_ns)),
        );
        self.thread(thread);
        self.window.calls.push(Call {
            thread,
            span,
            name,
            origin,
            kind,
            stream,
            event,
            is_mpi: false,
            operations,
        });
    }

    fn read_host(&mut self, launches: Span) {
        let ends = self.window.operations.iter().map(|operation| operation.span.end);
        let all = Span::new(launches.start, ends.max().unwrap_or_default().max(launches.end));
        let mut activities = FxHashMap::default();
        for (at, record) in self.recorder.host_records(all) {
            match record {
                _ if at > launches.end => {}
                HostRecord::Range { thread, group, duration_ns } => {
                    let name = self.state.groups.get(group).name.clone();
                    self.thread(thread).ranges.push((name, Span::new(at, at.plus(duration_ns))));
                }
                _ if at < launches.start => {}
                HostRecord::Call(call) => self.add_call(at, call),
                HostRecord::Mpi { thread, site, scope, duration_ns } => {
                    let (name, stack) = &self.recorder.mpi_sites[site];
                    let (name, origin) =
                        (self.name(name), self.origin(LaunchSiteId::default(), *stack, scope));
                    let (span, kind) = (Span::new(at, at.plus(duration_ns)), CallKind::Other);
                    let (stream, event, operations) = Default::default();
                    self.thread(thread);
                    self.window.calls.push(Call {
                        thread,
                        span,
                        name,
                        origin,
                        kind,
                        stream,
                        event,
                        is_mpi: true,
                        operations,
                    });
                }
                HostRecord::Overhead { thread, duration_ns } => {
                    self.thread(thread).overheads.push(Span::new(at, at.plus(duration_ns)))
                }
                HostRecord::Sample { thread, activity, is_blocked } => {
                    let activity = *activities.entry(activity).or_insert_with(|| {
                        let mut activity = self.recorder.activities.all[activity].clone();
                        self.recorder.producers.settle(&mut activity);
                        self.window.activities.push(activity);
                        self.window.activities.len() - 1
                    });
                    self.thread(thread).samples.push(Sample { at, activity, is_blocked });
                }
            }
        }
    }
}

/// A thread's calls must not overlap. So an MPI call that makes CUDA calls becomes the part before those and
/// the part after them.
fn split_mpi_calls(calls: &mut Vec<Call>) {
    // For each thread, its last MPI call, and what is left of that after the calls inside it.
    let (mut open, mut rests) = (FxHashMap::<ThreadId, (usize, Span)>::default(), BTreeMap::new());
    for index in 0..calls.len() {
        let Call { thread, span, is_mpi, .. } = calls[index];
        if is_mpi {
            open.insert(thread, (index, span));
        } else if let Some(&(outer, whole)) =
            open.get(&thread).filter(|(_, whole)| span.start < whole.end)
        {
            calls[outer].span.end = calls[outer].span.end.min(span.start);
            rests.insert(outer, Span::new(span.end.min(whole.end), whole.end));
        }
    }
    for (outer, span) in rests {
        calls.push(Call { span, ..calls[outer].clone() });
    }
    calls.sort_by_key(|call| call.span.start);
}

/// Leaves out the threads that neither launch nor wait, such as the one that pins batches.
fn put_in_order(window: &mut Window) {
    let acts = |call: &&Call| !call.operations.is_empty() || call.kind.blocks() || call.is_mpi;
    let mut actors: Vec<_> = window.calls.iter().filter(acts).map(|call| call.thread).collect();
    actors.sort();
    actors.dedup();
    window.calls.retain(|call| actors.binary_search(&call.thread).is_ok());
    window.calls.sort_by_key(|call| (call.span.start, !call.is_mpi));
    split_mpi_calls(&mut window.calls);
    for (index, call) in window.calls.iter().enumerate() {
        for operation in &call.operations {
            window.operations[*operation].call = Some(index);
        }
    }
    for thread in window.threads.values_mut() {
        thread.overheads = merged(std::mem::take(&mut thread.overheads));
    }
}

fn mark_side_work(window: &mut Window) {
    let lines = window.origins.iter().flat_map(|origin| &origin.lines);
    let callers = BTreeSet::from_iter(lines.map(|place| stacks::function_and_file(place)));
    let has_lines =
        window.operations.iter().any(|one| !window.origins[one.origin].lines.is_empty());
    for activity in window.activities.iter_mut().filter(|_| has_lines) {
        activity.is_side_work = activity.is_users
            && !activity.is_launching
            && !matches!(activity.state, ThreadState::InCuda | ThreadState::InTracer)
            && !callers.contains(&stacks::function_and_file(&activity.place));
    }
}

/// An error is the reason why there can be no graph.
pub fn load(
    state: &ProcessState,
    finder: &StepFinder,
    recorder: &Recorder,
    choice: Choice,
) -> Result<Window, &'static str> {
    let window = Window {
        process: (&state.process).into(),
        framework: state.framework(),
        population: choice.population,
        gpus: Vec::new(),
        shared_work: Default::default(),
        steps: Vec::new(),
        start: Timestamp(0),
        calls: Vec::new(),
        operations: Vec::new(),
        earlier_ends: Vec::new(),
        threads: FxHashMap::default(),
        compilations: Vec::new(),
        slow: Default::default(),
        names: Vec::new(),
        origins: Vec::new(),
        activities: Vec::new(),
        interval_ns: recorder.interval_ns,
        is_python: state.is_python(),
    };
    let (names, origins, launched) = Default::default();
    let mut loader = Loader { state, recorder, window, names, origins, launched };
    let lacks_calls = "the calls that launched its GPU work are missing";
    let launches = loader.read_operations(finder, &choice).ok_or(lacks_calls)?;
    loader.read_host(launches);
    let mut window = Window { steps: choice.steps, start: launches.start, ..loader.window };
    put_in_order(&mut window);
    let gaps = finder.gaps.journal.iter().filter(|(_, gap)| gap.compiles_again());
    let gaps = gaps.map(|(at, gap)| Span::new(at, at.plus(gap.nanoseconds)));
    window.compilations = merged(gaps.filter(|gap| gap.overlap(launches) > 0).collect());

    let most = (MOST_UNPAIRED * window.operations.len() as f64) as usize;
    if window.operations.iter().filter(|operation| operation.call.is_none()).count() > most {
        return Err(lacks_calls);
    }
    // On other streams, the work of the first launches can lie ahead of the window.
    let first_start = window.operations.first().map(|first| first.span.start);
    let lacks_work = |call: &&Call| {
        call.kind == CallKind::KernelLaunch
            && call.operations.is_empty()
            && Some(call.span.start) > first_start
    };
    let has_lost = state.end.as_ref().is_none_or(|end| end.lost.any());
    if has_lost && window.calls.iter().filter(lacks_work).count() > most {
        return Err("records of its kernels were lost");
    }
    sampling::leave_out_stalls(&mut window)?;
    mark_side_work(&mut window);
    Ok(window)
}
