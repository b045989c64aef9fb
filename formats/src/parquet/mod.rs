//! A process as tables, in `FOLDER/TABLE/rank=N/PROCESS.parquet`.
//!
//! `PROCESS` is its [`ProcessKey`], so hosts can share a folder and a second export replaces the
//! first. Every table gets a file, also without rows, since a query fails on a table without any.

mod cell;
mod marks;
mod roster;
mod rows;
mod schema;
mod table;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use rustc_hash::FxHashMap;
use tracer_analysis::kernel_names;
use tracer_events::{
    Annotation, ContextId, Counted, Event, GpuOp, MemoryKind, Name, Paging, ProcessKey, RangeId,
    ThreadId,
};

use self::roster::Roster;
use self::rows::{Block, Call, KernelCounter, Mark, Operation, Range};
use self::table::{Finished, Partition, Table};
use crate::series::Reading;

#[derive(Default)]
struct OpenOnThread {
    context: Option<ContextId>,
    calls: Vec<Call>,
    ranges: Vec<Range>,
}

/// Takes one process's events. Its memory grows with what is open or live, not with the events.
pub struct Tables<'a> {
    partition: Partition<'a>,
    roster: Roster,
    operations: Table<Operation>,
    calls: Table<Call>,
    ranges: Table<Range>,
    allocations: Table<Block>,
    counters: Table<Reading>,
    kernel_counters: Table<KernelCounter>,
    paging: Table<Paging>,
    marks: Table<Mark>,
    threads: BTreeMap<ThreadId, OpenOnThread>,
    started: BTreeMap<RangeId, Range>,
    live: BTreeMap<(MemoryKind, u64), Block>,
    /// Each name, its short form, and whether it is communication.
    names: FxHashMap<Name, (Name, Name, bool)>,
}

fn open(kind: &'static str, note: &Annotation) -> Range {
    Range { kind, note: note.clone(), end: None }
}

impl<'a> Tables<'a> {
    pub fn create(folder: &'a Path, key: ProcessKey, rank: Option<u32>) -> Result<Self> {
        let process = format!("{:016x}", key.0).into();
        let partition = Partition { folder, rank: rank.unwrap_or(0), process };
        Ok(Self {
            roster: Roster::new(),
            operations: Table::create(&partition)?,
            calls: Table::create(&partition)?,
            ranges: Table::create(&partition)?,
            allocations: Table::create(&partition)?,
            counters: Table::create(&partition)?,
            kernel_counters: Table::create(&partition)?,
            paging: Table::create(&partition)?,
            marks: Table::create(&partition)?,
            threads: BTreeMap::new(),
            started: BTreeMap::new(),
            live: BTreeMap::new(),
            names: FxHashMap::default(),
            partition,
        })
    }

    fn thread(&mut self, id: ThreadId) -> &mut OpenOnThread {
        self.threads.entry(id).or_default()
    }

    fn operation(&mut self, operation: &GpuOp) -> Result<()> {
        let text = operation.work.name();
        let (name, short_name, is_communication) =
            self.names.get(text).cloned().unwrap_or_else(|| {
                let (name, short) = (Name::from(text), kernel_names::short(text).into());
                let known = (name.clone(), short, kernel_names::is_communication(text));
                self.names.entry(name).or_insert(known).clone()
            });
        let operation = operation.clone();
        self.operations.add(&Operation { operation, name, short_name, is_communication })
    }

    pub fn add(&mut self, event: Event) -> Result<()> {
        match &event {
            Event::Gpu(operation) => self.operation(operation)?,
            &Event::Counted(Counted { at, correlation, ref values }) => {
                for (measure, value) in values.iter().cloned() {
                    self.kernel_counters.add(&KernelCounter { at, correlation, measure, value })?;
                }
            }
            Event::Paging(paging) => self.paging.add(paging)?,
            Event::Bind { thread, context, .. } => self.thread(*thread).context = Some(*context),
            Event::Unbind { thread, .. } => self.thread(*thread).context = None,
            Event::CallBegin(begin) => {
                let OpenOnThread { context, calls, .. } = self.thread(begin.thread);
                let (begin, depth, current) = (begin.clone(), calls.len(), *context);
                calls.push(Call { begin, depth, current, end: None, args: Default::default() });
            }
            Event::CallEnd(end) => {
                let thread = self.thread(end.thread);
                if let Some(call) = thread.calls.pop() {
                    let args = end.args.as_deref().cloned().unwrap_or_default();
                    let current = call.current.or(thread.context);
                    self.calls.add(&Call { end: Some(end.at), args, current, ..call })?;
                }
            }
            Event::Push(note) => self.thread(note.thread).ranges.push(open("push", note)),
            Event::Pop { thread, at, domain } => {
                let pushed = &mut self.thread(*thread).ranges;
                if let Some(index) = pushed.iter().rposition(|range| range.note.domain == *domain) {
                    let range = pushed.remove(index);
                    self.ranges.add(&Range { end: Some(*at), ..range })?;
                }
            }
            Event::RangeStart(id, note) => _ = self.started.insert(*id, open("start", note)),
            Event::RangeEnd { id, at, .. } => {
                if let Some(range) = self.started.remove(id) {
                    self.ranges.add(&Range { end: Some(*at), ..range })?;
                }
            }
            Event::Mark(note) => {
                self.ranges.add(&Range { end: Some(note.at), ..open("mark", note) })?
            }
            // An address that is allocated again was freed unseen.
            Event::Alloc(block) | Event::Free(block) => {
                let key = (block.kind, block.address);
                if let Some(live) = self.live.remove(&key) {
                    self.allocations.add(&Block { freed: Some(block.at), ..live })?;
                }
                if matches!(event, Event::Alloc(_)) {
                    self.live.insert(key, Block { block: block.clone(), freed: None });
                }
            }
            other => {
                if let Some(mut sample) = Reading::of(other) {
                    let series = &mut sample.series;
                    let of_context = series.context.and_then(|id| self.roster.device_of(id));
                    series.device = series.device.or(of_context);
                    self.counters.add(&sample)?;
                } else if let Some(mark) = Mark::of(other) {
                    self.marks.add(&mark)?;
                }
            }
        }
        self.roster.add(event);
        Ok(())
    }

    /// Gives the files their names once all are whole. Without this, they are removed.
    pub fn finish(self) -> Result<()> {
        let (calls, pushed): (Vec<_>, Vec<_>) =
            self.threads.into_values().map(|thread| (thread.calls, thread.ranges)).unzip();
        let large = [
            self.operations.finish([])?,
            self.calls.finish(calls.into_iter().flatten())?,
            self.ranges.finish(pushed.into_iter().flatten().chain(self.started.into_values()))?,
            self.allocations.finish(self.live.into_values())?,
            self.counters.finish([])?,
            self.kernel_counters.finish([])?,
            self.paging.finish([])?,
            self.marks.finish([])?,
        ];
        let small = self.roster.finish(&self.partition)?;
        large.into_iter().chain(small).try_for_each(Finished::publish)
    }
}
