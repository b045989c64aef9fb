//! The process as it stands at each event: what its threads are in, its contexts and its memory.

mod clock;
mod launches;
mod ledger;
mod names;
mod ranges;
mod threads;

use std::collections::BTreeMap;

use tracer_events::{
    Allocation, CallArgs, CallBegin, CallEnd, Context, ContextEnding, ContextId, Device, DeviceId,
    End, Event, GpuOp, Name, Process, Span, StreamId, ThreadId, Timestamp, Work,
};

pub use self::clock::{HostClock, HostState, Reading};
pub use self::launches::Launch;
use self::launches::Launches;
pub use self::ledger::{Account, Amount, Block, Ledger, SiteId, is_on_gpu};
pub use self::names::{CallKind, Known, NameId, Names};
pub use self::ranges::{GroupId, OpenRange, Ranges, Scope, ScopeId};
use self::threads::{OpenCall, Threads};
use crate::Filter;

const MOST_WARNINGS: usize = 5;

pub struct KnownContext {
    pub created: Context,
    pub name: Option<Name>,
    pub cost: Option<u64>,
    pub ended: Option<(Timestamp, ContextEnding)>,
}

/// A call that the program itself made, once it has returned.
pub struct Call<'a> {
    pub thread: ThreadId,
    pub name: Known,
    pub span: Span,
    /// The one that was current before it, or else after it.
    pub context: Option<ContextId>,
    pub scope: Scope,
    pub launches: bool,
    /// When the thread's call before it returned.
    pub after: Option<Timestamp>,
    pub args: Option<&'a CallArgs>,
}

impl Call<'_> {
    pub fn error(&self) -> Option<&Name> {
        self.args?.error.as_ref()
    }

    /// It added a node to a graph instead of acting.
    pub fn is_captured(&self) -> bool {
        self.args.is_some_and(|args| args.captured)
    }
}

pub enum Happening<'a> {
    Call(Call<'a>),
    Operation { operation: &'a GpuOp, name: Known, launch: Option<Launch> },
    RangeEnded(OpenRange),
    Allocated(&'a Allocation, Block, ScopeId),
    Freed(&'a Allocation, Block),
    Other(&'a Event),
}

#[derive(Default)]
pub struct Scene {
    pub filter: Filter,
    pub process: Process,
    /// `None` until the last event, and if the trace was cut short.
    pub end: Option<End>,
    pub devices: BTreeMap<DeviceId, Device>,
    pub contexts: BTreeMap<ContextId, KnownContext>,
    pub stream_names: BTreeMap<(ContextId, StreamId), Name>,
    pub threads: Threads,
    pub names: Names,
    pub ranges: Ranges,
    pub ledger: Ledger,
    pub clock: HostClock,
    pub has_paused: bool,
    /// The tracer's own, as of a clock that was set.
    pub warnings: Vec<String>,
    context_names: BTreeMap<ContextId, Name>,
    launches: Launches,
    /// Of copies, memsets and graphs.
    work_names: Vec<Name>,
    selected_ranges: u32,
}

impl Scene {
    pub fn new(filter: Filter) -> Self {
        let mut scene = Self { filter, ..Self::default() };
        scene.clock.set(HostState::OutOfRange, scene.filter.range.is_some());
        scene
    }

    pub fn records(&self, part: &str) -> bool {
        self.process.recorded.iter().any(|recorded| recorded == part)
    }

    pub fn is_python(&self) -> bool {
        self.process.name.starts_with("python") || self.process.name.starts_with("pytest")
    }

    /// It holds all that the process did, up to where it ends.
    pub fn saw_everything(&self) -> bool {
        !self.has_paused
            && self.process.kept_from.is_none()
            && self.end.as_ref().is_none_or(|end| end.lost.host_records == 0)
    }

    /// It ends where the program did, and in order.
    pub fn saw_the_exit(&self) -> bool {
        self.end.as_ref().is_some_and(|end| end.failure.is_none() && end.lost.host_records == 0)
    }

    pub fn is_in_range(&self, scope: Scope) -> bool {
        scope.is_selected || self.filter.range.is_none()
    }

    pub fn advance(&mut self, at: Timestamp) {
        let start = self.filter.time.start;
        if (self.clock.now().plus(1)..=at).contains(&start) {
            self.ledger.note_peaks(start);
        }
        if at > self.filter.time.end && !self.ledger.has_ended {
            self.ledger.note_end();
        }
        self.clock.advance(at, &self.filter);
    }

    /// Takes `event` in, and then shows it.
    pub fn apply(&mut self, event: Event, mut show: impl FnMut(&Self, &Happening)) {
        let happening = match &event {
            Event::CallBegin(call) => return self.begin_call(call),
            Event::CallEnd(call) => self.end_call(call).map(Happening::Call),
            Event::Gpu(operation) => {
                let (name, launch) =
                    (self.name_of(&operation.work), self.launches.claim(operation.correlation));
                Some(Happening::Operation { operation, name, launch })
            }
            Event::Push(note) | Event::RangeStart(_, note) => {
                let mut range = self.ranges.open(&note.name, note.at, self.filter.range.as_ref());
                range.is_in_range = self.filter.range.is_none()
                    || range.is_selected
                    || self.threads.scope(note.thread, &mut self.ranges).is_selected;
                self.count_range(range, 1);
                return match event {
                    Event::RangeStart(id, _) => self.threads.start(id, range),
                    _ => self.threads.push(note.thread, note.domain.clone(), range),
                };
            }
            Event::Pop { thread, domain, .. } => {
                self.threads.pop(*thread, domain).map(|range| self.end_range(range))
            }
            Event::RangeEnd { id, .. } => self.threads.end(*id).map(|range| self.end_range(range)),
            Event::Alloc(block) => {
                let scope = self.threads.scope(block.thread, &mut self.ranges).id;
                Some(Happening::Allocated(
                    block,
                    self.ledger.allocate(block, scope, self.filter.has_time(block.at)),
                    scope,
                ))
            }
            Event::Free(block) => {
                self.ledger.free(block).map(|freed| Happening::Freed(block, freed))
            }
            other => {
                self.learn(other);
                Some(Happening::Other(other))
            }
        };
        happening.inspect(|happening| show(self, happening));
    }

    fn learn(&mut self, event: &Event) {
        match event {
            Event::Process(process) => {
                self.clock.start(process.origin());
                self.process = (**process).clone();
            }
            Event::End(end) => self.end = Some(end.clone()),
            Event::Device(device) => _ = self.devices.insert(device.id, device.clone()),
            Event::Thread { id, name } => self.threads.get(*id).name = name.clone(),
            Event::Context(created) => {
                // Its name has no time, and so can come first.
                let name = self.context_names.remove(&created.id);
                self.contexts.insert(
                    created.id,
                    KnownContext { created: created.clone(), name, cost: None, ended: None },
                );
            }
            Event::ContextName { context, name } => match self.contexts.get_mut(context) {
                Some(known) => known.name = Some(name.clone()),
                None => _ = self.context_names.insert(*context, name.clone()),
            },
            Event::ContextCost { context, bytes, .. } => {
                _ = self.contexts.entry(*context).and_modify(|known| known.cost = Some(*bytes))
            }
            Event::ContextEnd { context, at, how, .. } => {
                _ = self
                    .contexts
                    .entry(*context)
                    .and_modify(|known| known.ended = Some((*at, *how)))
            }
            Event::StreamName { context, stream, name } => {
                _ = self.stream_names.insert((*context, *stream), name.clone())
            }
            Event::Bind { thread, context, .. } => {
                self.threads.get(*thread).context = Some(*context)
            }
            Event::Unbind { thread, .. } => self.threads.get(*thread).context = None,
            Event::Module(work) => self.clock.load_until(work.span.end),
            Event::Pause(_) => {
                self.has_paused = true;
                self.clock.set(HostState::Paused, true);
            }
            Event::Resume(_) => self.clock.set(HostState::Paused, false),
            Event::Warning { message, .. } if self.warnings.len() < MOST_WARNINGS => {
                self.warnings.push(message.clone())
            }
            _ => {}
        }
    }

    fn name_of(&mut self, work: &Work) -> Known {
        let name = match work {
            Work::Kernel(kernel) => &kernel.name,
            _ => {
                let index = self
                    .work_names
                    .iter()
                    .position(|known| **known == *work.name())
                    .unwrap_or_else(|| {
                        self.work_names.push(work.name().into());
                        self.work_names.len() - 1
                    });
                &self.work_names[index]
            }
        };
        self.names.get(name, self.filter.name.as_ref())
    }

    fn count_range(&mut self, range: OpenRange, change: i32) {
        if range.is_selected {
            self.selected_ranges = self.selected_ranges.saturating_add_signed(change);
            self.clock.set(HostState::OutOfRange, self.selected_ranges == 0);
        }
    }

    fn end_range(&mut self, range: OpenRange) -> Happening<'static> {
        self.count_range(range, -1);
        Happening::RangeEnded(range)
    }

    fn begin_call(&mut self, call: &CallBegin) {
        let &CallBegin { thread, at: began, .. } = call;
        let (name, scope) = (
            self.names.get(&call.name, self.filter.name.as_ref()),
            self.threads.scope(thread, &mut self.ranges),
        );
        let launch = call.launches.map(|launches| launches.correlation);
        if let Some(id) = launch {
            self.launches.insert(
                id,
                Launch {
                    thread,
                    kind: name.kind,
                    began,
                    returned: None,
                    scope,
                    has_started: false,
                },
            );
        }
        name.kind.state().inspect(|&state| self.clock.hold(state, true));
        let thread = self.threads.get(thread);
        thread.calls.push(OpenCall { name, began, context: thread.context, launch, scope });
    }

    fn end_call<'a>(&mut self, end: &'a CallEnd) -> Option<Call<'a>> {
        let thread = self.threads.get(end.thread);
        let OpenCall { name, began, context, launch, scope } = thread.calls.pop()?;
        name.kind.state().inspect(|&state| self.clock.hold(state, false));
        if let Some(launch) = launch.and_then(|id| self.launches.get(id)) {
            launch.returned = Some((end.at, self.clock.reading()));
        }
        thread.calls.is_empty().then(|| Call {
            thread: end.thread,
            name,
            span: Span::new(began, end.at),
            context: context.or(thread.context),
            scope,
            launches: launch.is_some(),
            after: thread.last_return.replace(end.at),
            args: end.args.as_deref(),
        })
    }
}
