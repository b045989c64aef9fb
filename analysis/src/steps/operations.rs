//! What is kept of each GPU operation, to find the steps in and to add up afterwards.

use bitcode::{Decode, Encode};
use tracer_events::{CorrelationId, GpuOp, Span, Timestamp, Work};

use super::symbols::{PairId, Symbols};
use crate::journal::Journal;
use crate::model::{LaunchSiteId, NameId, NameInfo, Operation, ProcessState};

const MOST_LOADS: usize = 100_000;
const MOST_PAUSES: usize = 100_000;

/// Of a record's flags.
pub const BEGINS_LAUNCH: u8 = 1;
/// An earlier node of its launch has the same pair.
pub const IS_REPEAT: u8 = 2;
pub const IS_IN_GRAPH: u8 = 4;
/// The host has waited for the GPU since the operation before it.
pub const FOLLOWS_WAIT: u8 = 8;
/// Recording was off since the operation before it.
pub const FOLLOWS_PAUSE: u8 = 16;
/// By the filters.
pub const IS_SELECTED: u8 = 32;
/// It is the first launch of a call of its operator.
pub const BEGINS_OPERATOR: u8 = 64;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Encode, Decode)]
pub enum Kind {
    Kernel,
    Graph,
    Copy,
    Memset,
}

/// Its time in the journal is its start.
#[derive(Clone, Copy, Encode, Decode)]
pub struct Record {
    pub pair: PairId,
    pub name: NameId,
    pub site: LaunchSiteId,
    pub kind: Kind,
    pub flags: u8,
    pub duration_ns: u64,
    /// From the start of its call.
    pub delay_ns: u64,
    /// For a copy or a memset: its bytes, and how many copies it stands for.
    pub size: Option<(u64, u64)>,
}

impl Record {
    #[inline]
    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }
}

/// In the order in which they started.
#[derive(Default)]
pub struct Operations {
    pub journal: Journal<Record>,
    pub symbols: Symbols,
    pub kernel_ns: u64,
    /// How many had started, and the kernels' time, whenever the program loaded a module.
    loads: Vec<(u64, u64)>,
    /// How many had started whenever a pause ended, and how long it was.
    pub pauses: Vec<(u64, u64)>,
    /// From the first start to the last end.
    pub span: Option<Span>,
    /// The flags that the next one gets.
    pending: u8,
    last_launch: Option<CorrelationId>,
}

impl Operations {
    pub fn note_call(&mut self, state: &ProcessState, name: NameInfo) {
        if name.kind.blocks() {
            self.pending |= FOLLOWS_WAIT;
        } else if state.names.loads_module(name) && self.loads.len() < MOST_LOADS {
            self.loads.push((self.journal.len(), self.kernel_ns));
        }
    }

    /// How many there are, and the kernels' time, from the last load of a module before this index
    /// on. That leaves out what an autotuner ran.
    pub fn since_code_was_loaded(&self, index: u64) -> (u64, u64) {
        let earlier = &self.loads[..self.loads.partition_point(|(loaded, _)| *loaded <= index)];
        let (operations, kernel_ns) = earlier.last().copied().unwrap_or_default();
        (self.journal.len() - operations, self.kernel_ns - kernel_ns)
    }

    /// Takes stretches of indexes in their order, each without its end.
    pub fn within(
        &self,
        stretches: impl Iterator<Item = (u64, u64)>,
    ) -> impl Iterator<Item = (Timestamp, Record)> {
        let mut stretches = stretches.peekable();
        let first = stretches.peek().map_or(self.journal.len(), |(first, _)| *first);
        let is_inside = move |(index, entry)| {
            while stretches.next_if(|(_, end)| *end <= index).is_some() {}
            Some((stretches.peek()?.0 <= index).then_some(entry))
        };
        (first..).zip(self.journal.iter_from(first)).map_while(is_inside).flatten()
    }

    /// The time of all those.
    pub fn work_ns(&self, stretches: impl Iterator<Item = (u64, u64)>) -> u64 {
        self.within(stretches).fold(0, |sum, (_, record)| sum.saturating_add(record.duration_ns))
    }

    pub fn note_pause(&mut self, nanoseconds: u64) {
        if self.pauses.len() < MOST_PAUSES {
            self.pauses.push((self.journal.len(), nanoseconds));
        }
        self.pending |= FOLLOWS_PAUSE;
    }

    #[inline]
    pub fn add(&mut self, state: &ProcessState, operation: &Operation) {
        let &GpuOp { span, correlation, node, ref work, .. } = operation.op;
        let (kind, size) = match work {
            Work::Kernel(_) => (Kind::Kernel, None),
            Work::Graph(_) => (Kind::Graph, None),
            Work::Memcpy(copy) => (Kind::Copy, Some((copy.bytes, operation.count()))),
            Work::Memset { bytes, .. } => (Kind::Memset, Some((*bytes, 1))),
        };
        let (pair, is_repeat) = self.symbols.add(state, operation, self.journal.len());
        let is_same_launch = self.last_launch.replace(correlation) == Some(correlation);
        let begins_launch = match &operation.launch {
            Some(launch) => !launch.has_started,
            None => node.is_none() || !is_same_launch,
        };
        let recorded = operation.details.and_then(|details| details.site.as_ref());
        let flag = |flag: u8, holds: bool| if holds { flag } else { 0 };
        let flags = std::mem::take(&mut self.pending)
            | flag(BEGINS_LAUNCH, begins_launch)
            | flag(BEGINS_OPERATOR, recorded.is_some_and(|site| site.is_first))
            | flag(IS_REPEAT, is_repeat)
            | flag(IS_IN_GRAPH, node.is_some() || kind == Kind::Graph)
            | flag(IS_SELECTED, state.selects_operation(operation));
        let (duration_ns, delay_ns) = (span.nanoseconds(), span.start.since(operation.launched()));
        let (name, site) = (operation.name.id, operation.site);
        self.journal
            .add(span.start, Record { pair, name, site, kind, flags, duration_ns, delay_ns, size });
        if size.is_none() {
            self.kernel_ns = self.kernel_ns.saturating_add(duration_ns);
        }
        let all = self.span.get_or_insert(span);
        all.end = all.end.max(span.end);
    }
}
