//! What the summary counts while it reads one process.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;
use tracer_events::{ContextId, DeviceId, Event, GpuOp, StreamId, ThreadId, Timestamp, Work};

use super::gpu::{Arrival, GpuClock};
use super::limits::LimitTally;
use super::paging::PagingTally;
use super::tables::{Section, Stat};
use super::telemetry::TelemetryTally;
use super::timeline::{COMMUNICATION, COMPUTE, COPY, NOTHING, Timeline};
use crate::distribution::Distribution;
use crate::scene::{
    Call, CallKind, GroupId, Happening, Known, Launch, NameId, OpenRange, Scene, ScopeId,
};

/// Of a stream that waits again and again, and gets no work.
const MAX_WAITS: usize = 4096;

/// About 100 MiB. Beyond it, quantiles are within 3 %.
const MAX_VALUES: usize = 3_000_000;
const CROWDED_BITS: u32 = 5;

/// The finest grouping. Every other is a sum of these.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Cell {
    pub context: Option<ContextId>,
    pub stream: Option<StreamId>,
    pub thread: Option<ThreadId>,
    pub scope: ScopeId,
    pub section: Section,
    pub name: NameId,
}

#[derive(Default)]
pub struct Tally {
    pub cells: FxHashMap<Cell, Stat>,
    pub gpus: BTreeMap<DeviceId, GpuClock>,
    pub range_times: FxHashMap<GroupId, Distribution>,
    /// Operations that came after the events of their time had been counted.
    pub late: u64,
    pub launch_calls: u64,
    pub copy_calls: u64,
    pub has_selected_range: bool,
    pub limits: LimitTally,
    pub paging: PagingTally,
    pub telemetry: TelemetryTally,
    keeps_timelines: bool,
    seen: u64,
    /// When each stream was made to wait, until work that was launched after that starts.
    waits: FxHashMap<(ContextId, StreamId), VecDeque<Timestamp>>,
}

impl Tally {
    pub fn keep_timelines(&mut self) {
        self.keeps_timelines = true;
    }

    fn gpu(&mut self, device: DeviceId) -> &mut GpuClock {
        self.gpus
            .entry(device)
            .or_insert_with(|| GpuClock::new(self.keeps_timelines.then(Timeline::default)))
    }

    #[inline]
    pub fn advance(&mut self, at: Timestamp, scene: &Scene) {
        self.gpus.values_mut().for_each(|gpu| gpu.advance(at, scene));
    }

    pub fn finish(&mut self, scene: &Scene) {
        self.advance(Timestamp(u64::MAX), scene);
        scene.threads.open_ranges().for_each(|range| self.range(scene, range));
    }

    #[inline]
    pub fn see(&mut self, scene: &Scene, happening: &Happening) {
        self.seen += 1;
        if self.seen.is_multiple_of(MAX_VALUES as u64 / 4) {
            self.make_room();
        }
        match happening {
            Happening::Call(call) => self.call(scene, call),
            Happening::Operation { operation, name, launch } => {
                self.operation(scene, operation, *name, launch.as_ref())
            }
            Happening::RangeEnded(range) => self.range(scene, range),
            Happening::Other(Event::Context(context)) => {
                self.gpu(context.device).open(scene, context.creation.nanoseconds())
            }
            Happening::Other(Event::Process(_)) => self.limits.begin(scene),
            Happening::Other(Event::Counted(counted)) => self.limits.counted(counted),
            Happening::Other(Event::Sample(sample)) => {
                self.limits.sample(sample);
                self.telemetry.sample(scene, sample);
            }
            Happening::Other(Event::Counter { counter, bytes, .. }) => {
                self.telemetry.counter(*counter, *bytes)
            }
            Happening::Other(Event::Paging(paging)) => self.paging.see(scene, paging),
            _ => {}
        }
    }

    /// Many ranges times many kernels would otherwise hold every duration of the run.
    #[cold]
    fn make_room(&mut self) {
        if self.cells.values().map(|stat| stat.durations.size() + stat.delays.size()).sum::<usize>()
            > MAX_VALUES
        {
            self.cells
                .values_mut()
                .flat_map(|stat| [&mut stat.durations, &mut stat.delays])
                .for_each(|one| one.round(CROWDED_BITS));
        }
    }

    fn range(&mut self, scene: &Scene, range: &OpenRange) {
        self.has_selected_range |= range.is_selected;
        if scene.filter.has_time(range.began) && range.is_in_range {
            self.range_times
                .entry(range.group)
                .or_default()
                .add(scene.clock.now().since(range.began));
        }
    }

    fn call(&mut self, scene: &Scene, call: &Call) {
        let stream = call.args.and_then(|args| args.context.zip(args.stream));
        if let Some(stream) = stream.filter(|_| call.name.kind == CallKind::ChainsStream) {
            let waits = self.waits.entry(stream).or_default();
            waits.truncate(MAX_WAITS);
            waits.push_back(call.span.start);
        }
        if call.name.is_selected
            && scene.is_in_range(call.scope)
            && scene.filter.has_time(call.span.start)
        {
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
            let stat = self.cells.entry(cell).or_default();
            stat.durations.add(call.span.nanoseconds());
            stat.failed += u64::from(call.error().is_some());
            if call.launches && call.error().is_none() && !call.is_captured() {
                match call.name.kind {
                    CallKind::KernelLaunch | CallKind::GraphLaunch => self.launch_calls += 1,
                    CallKind::BlockingCopy | CallKind::AsyncCopy => self.copy_calls += 1,
                    _ => {}
                }
            }
        }
    }

    fn operation(
        &mut self,
        scene: &Scene,
        operation: &GpuOp,
        name: Known,
        launch: Option<&Launch>,
    ) {
        let &GpuOp { place, span, thread, ref work, .. } = operation;
        let (section, kind, bytes) = match work {
            Work::Kernel(_) if name.is_communication => (Section::Kernel, COMMUNICATION, 0),
            Work::Kernel(_) => (Section::Kernel, COMPUTE, 0),
            Work::Graph(_) => (Section::Graph, COMPUTE, 0),
            Work::Memcpy(copy) => (Section::Copy, COPY, copy.bytes),
            Work::Memset { bytes, .. } => (Section::Memset, COPY, *bytes),
        };
        let scope = launch.map(|launch| launch.scope).unwrap_or_default();
        let is_selected = name.is_selected && scene.is_in_range(scope);
        let was_chained =
            self.waits.get_mut(&(place.context, place.stream)).zip(launch).is_some_and(
                |(waits, launch)| {
                    let earlier = waits.partition_point(|&wait| wait <= launch.began);
                    waits.drain(..earlier).count() > 0
                },
            );
        self.late += u64::from(span.start < scene.clock.now());
        let gpu = self.gpu(place.device);
        gpu.start(
            &Arrival { span, state: if is_selected { kind } else { NOTHING }, launch, was_chained },
            scene,
        );
        if kind != COPY && gpu.start_up_ns.is_none() {
            gpu.start_up_ns = Some(gpu.times.report().idle_ns);
        }

        let counts = is_selected && scene.filter.has_time(span.start);
        self.limits.operation(scene, operation, counts.then_some(name.id));
        if counts {
            let cell = Cell {
                context: Some(place.context),
                stream: Some(place.stream),
                thread,
                scope: scope.id,
                section,
                name: name.id,
            };
            let stat = self.cells.entry(cell).or_default();
            stat.durations.add(span.nanoseconds());
            stat.bytes = stat.bytes.saturating_add(bytes);
            if let Some(launch) = launch.filter(|launch| !launch.has_started) {
                stat.delays.add(span.start.since(launch.began));
            }
        }
    }
}
