//! What the gate counts and times as one process is read.

use rustc_hash::FxHashMap;
use tracer_events::{DeviceId, Dim3, Event, GpuOp, ModuleWorkKind, ThreadId, Timestamp, Work};

use super::Metric;
use crate::distribution::Distribution;
use crate::scene::{CallKind, GroupId, Happening, Launch, NameId, Scene, ScopeId};

pub const SEQUENCE_LENGTH: usize = 200_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Named {
    Kernel(NameId),
    /// A copy, memset, graph or call.
    Other(NameId),
    Memory(tracer_events::MemoryKind),
    Graph,
    All,
}

/// Launches that should take equally long: a kernel in one shape, or copies of one size.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Alike(pub Named, pub Option<(Dim3, Dim3)>, pub u32);

#[derive(Default)]
pub struct Profiler {
    pub(super) warm_up: u64,
    pub(super) counts: FxHashMap<(Metric, Named, ScopeId), u64>,
    /// With how many there were, warm-up included.
    pub(super) durations: FxHashMap<Alike, (u64, Distribution)>,
    pub(super) seen: FxHashMap<Named, (u64, Timestamp)>,
    /// How many of those ran in each set of ranges.
    pub(super) placed: FxHashMap<(Alike, ScopeId), u64>,
    pub(super) ranges: FxHashMap<GroupId, (u64, Distribution)>,
    /// Until when each GPU has work. Only once some work is past the warm-up.
    busy_until: FxHashMap<DeviceId, Timestamp>,
    pub(super) idle_ns: u64,
    pub(super) launches: FxHashMap<ThreadId, Vec<(Timestamp, Named, ScopeId)>>,
}

impl Profiler {
    pub fn new(warm_up: u64) -> Self {
        Self { warm_up, ..Self::default() }
    }

    fn count(&mut self, metric: Metric, name: Named, scope: ScopeId, amount: u64) {
        let count = self.counts.entry((metric, name, scope)).or_default();
        *count = count.saturating_add(amount);
    }

    pub fn see(&mut self, scene: &Scene, happening: &Happening) {
        match happening {
            Happening::Call(call) if !call.is_captured() => {
                let (name, scope) = (Named::Other(call.name.id), call.scope.id);
                match call.error() {
                    Some(error) if !error.contains("NotReady") && !error.contains("NOT_READY") => {
                        self.count(Metric::FailedCalls, name, scope, 1)
                    }
                    None if matches!(
                        call.name.kind,
                        CallKind::Waits | CallKind::WaitsForDevice | CallKind::BlockingCopy
                    ) =>
                    {
                        self.count(Metric::Syncs, name, scope, 1)
                    }
                    _ => {}
                }
                if call.launches && !scene.records("gpu") {
                    self.count(Metric::Launches, name, scope, 1);
                }
                self.seen.entry(name).or_insert((0, call.span.start));
            }
            Happening::Operation { operation, name, launch } => {
                self.operation(operation, name.id, launch.as_ref())
            }
            Happening::Allocated(block, _, scope) => {
                self.count(Metric::Allocations, Named::Memory(block.kind), *scope, 1)
            }
            Happening::RangeEnded(range) => {
                let (count, durations) = self.ranges.entry(range.group).or_default();
                *count += 1;
                if *count > self.warm_up {
                    durations.add(scene.clock.now().since(range.began));
                }
            }
            Happening::Other(Event::Module(work)) if work.kind == ModuleWorkKind::Loaded => {
                self.count(Metric::ModuleLoads, Named::All, ScopeId::default(), 1)
            }
            _ => {}
        }
    }

    fn operation(&mut self, operation: &GpuOp, id: NameId, launch: Option<&Launch>) {
        let (scope, other, span) = (
            launch.map(|launch| launch.scope.id).unwrap_or_default(),
            Named::Other(id),
            operation.span,
        );
        let (metric, alike) = match &operation.work {
            Work::Kernel(kernel) => (
                Metric::Launches,
                Alike(Named::Kernel(id), Some((kernel.shape.grid, kernel.shape.block)), 0),
            ),
            Work::Graph(_) => (Metric::Launches, Alike(other, None, 0)),
            Work::Memset { bytes, .. } => {
                (Metric::Memsets, Alike(Named::All, None, bytes.leading_zeros()))
            }
            Work::Memcpy(copy) => {
                self.count(Metric::CopiedBytes, other, scope, copy.bytes);
                (Metric::Copies, Alike(other, None, copy.bytes.leading_zeros()))
            }
        };
        self.count(metric, alike.0, scope, 1);
        *self.placed.entry((alike, scope)).or_default() += 1;
        let (seen, _) = self.seen.entry(alike.0).or_insert((0, span.start));
        *seen += 1;
        let (count, durations) = self.durations.entry(alike).or_default();
        *count += 1;
        if *seen > self.warm_up {
            durations.add(span.nanoseconds());
            self.busy_until.entry(operation.place.device).or_insert(span.start);
        }
        if let Some(until) = self.busy_until.get_mut(&operation.place.device) {
            self.idle_ns = self.idle_ns.saturating_add(span.start.since(*until));
            *until = span.end.max(*until);
        }
        if let Some(launch) = launch.filter(|launch| !launch.has_started) {
            let launches = self.launches.entry(launch.thread).or_default();
            // A graph's nodes start in no fixed order.
            let name = if operation.node.is_some() { Named::Graph } else { alike.0 };
            launches.extend((launches.len() < SEQUENCE_LENGTH).then_some((
                launch.began,
                name,
                scope,
            )));
        }
    }
}
