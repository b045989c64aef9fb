//! What the summary counts while it reads one process.

use rustc_hash::FxHashMap;
use tracer_events::{Event, GpuOp, LaunchAttributes, Work};

use super::cells::{Cell, Cells};
use super::gpu_clocks::GpuClocks;
use super::limits::KernelLimits;
use super::paging::PagingTraffic;
use super::range_times::RangeTimes;
use super::tables::Section;
use super::telemetry::TelemetryReadings;
use crate::journal::Journal;
use crate::model::{Call, CallKind, NameId, Observation, Observer, Operation, ProcessState};

#[derive(Default)]
pub struct SummaryObserver {
    pub cells: Cells,
    /// An observer by itself, so that it can run on another thread.
    pub clocks: GpuClocks,
    pub ranges: RangeTimes,
    /// Those that are selected: the name, the length, and whether it failed.
    pub calls: Journal<(NameId, u64, bool)>,
    pub launch_calls: u64,
    pub copy_calls: u64,
    pub has_batch_calls: bool,
    pub has_batches: bool,
    /// How many launches of each kernel had them.
    pub attributes: FxHashMap<(NameId, LaunchAttributes), u64>,
    pub limits: KernelLimits,
    pub paging: PagingTraffic,
    pub telemetry: TelemetryReadings,
}

impl Observer for SummaryObserver {
    #[inline]
    fn observe(&mut self, state: &ProcessState, observation: &Observation) {
        match observation {
            Observation::Call(call) => self.call(state, call),
            Observation::Operation(operation) => self.operation(state, operation),
            Observation::RangeBegan(range) => self.ranges.begin(state, range),
            Observation::RangeEnded(range, _) | Observation::RangeDropped(range) => {
                self.ranges.end(state, range)
            }
            Observation::Other(event) => self.other(state, event),
            _ => {}
        }
    }

    fn finish(&mut self, state: &ProcessState) {
        let mut open: Vec<_> = state.ranges.iter().collect();
        open.sort_by_key(|range| std::cmp::Reverse(range.number));
        for range in open {
            self.ranges.end(state, range);
        }
    }
}

impl SummaryObserver {
    /// Why a temporary file failed, so that the steady steps cannot be added up.
    pub fn failure(&self) -> Option<&str> {
        self.calls.failure().or(self.clocks.gpus.values().find_map(|gpu| gpu.journal.failure()))
    }

    fn other(&mut self, state: &ProcessState, event: &Event) {
        match event {
            Event::Process(_) => self.limits.begin(state),
            Event::Counted(counted) => self.limits.counted(counted),
            Event::Sample(sample) => {
                self.limits.sample(sample);
                self.telemetry.sample(state, sample);
            }
            Event::Counter { counter, bytes, .. } => self.telemetry.counter(*counter, *bytes),
            Event::Paging(paging) => self.paging.add(state, paging),
            _ => {}
        }
    }

    fn call(&mut self, state: &ProcessState, call: &Call) {
        let stream = call.args.and_then(|args| args.context.zip(args.stream));
        if state.selects_call(call) {
            self.calls.add(
                call.span.start,
                (call.name.id, call.span.nanoseconds(), call.error().is_some()),
            );
            let (context, thread) =
                (stream.map(|(context, _)| context).or(call.context), Some(call.thread));
            let cell = Cell {
                context,
                stream: stream.map(|(_, id)| id),
                thread,
                scope: call.scope.id,
                section: Section::Call,
                name: call.name.id,
            };
            let stat = self.cells.get(cell);
            stat.durations.add(call.span.nanoseconds());
            stat.failed += u64::from(call.error().is_some());
            if call.launches() && call.error().is_none() && !call.is_captured() {
                match call.name.kind {
                    CallKind::KernelLaunch | CallKind::GraphLaunch => self.launch_calls += 1,
                    CallKind::BlockingCopy | CallKind::AsyncCopy => {
                        self.copy_calls += 1;
                        self.has_batch_calls |= state.names.is_batch_call(call.name.id);
                    }
                    _ => {}
                }
            }
        }
    }

    fn operation(&mut self, state: &ProcessState, operation: &Operation) {
        let &GpuOp { place, span, thread, ref work, .. } = operation.op;
        let (name, scope) = (operation.name, operation.scope());
        let (section, bytes) = match work {
            Work::Kernel(_) => (Section::Kernel, 0),
            Work::Graph(_) => (Section::Graph, 0),
            Work::Memcpy(copy) => (Section::Copy, copy.bytes),
            Work::Memset { bytes, .. } => (Section::Memset, *bytes),
        };
        let counts = state.selects_operation(operation);
        self.limits.operation(state, operation.op, counts.then_some(name.id));
        if counts {
            let cell = Cell {
                context: Some(place.context),
                stream: Some(place.stream),
                thread,
                scope: scope.id,
                section,
                name: name.id,
            };
            let stat = self.cells.get(cell);
            stat.durations.add(span.nanoseconds());
            stat.bytes = stat.bytes.saturating_add(bytes);
            stat.batched = stat.batched.saturating_add(operation.count().saturating_sub(1));
            self.has_batches |= operation.count() > 1;
            if let Some(attributes) = operation.attributes() {
                *self.attributes.entry((name.id, attributes)).or_default() += 1;
            }
            if let Some(launch) = operation.first_of_launch() {
                stat.delays.add(span.start.since(launch.began));
            }
        }
    }
}
