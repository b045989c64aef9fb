//! Shows each GPU's clock the work and the waits of that GPU.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use tracer_events::{ContextId, DeviceId, Event, GpuOp, StreamId, Timestamp, Work};

use super::activity::{COMMUNICATION, COMPUTE, COPY, NOTHING};
use super::gpu_clock::{Arrival, GpuClock};
use super::timeline::Timeline;
use crate::model::{Call, CallKind, Observation, Observer, Operation, ProcessState};
use crate::per_device::PerDevice;

/// Of a stream that waits again and again, and gets no work.
const MAX_WAITS: usize = 4096;

#[derive(Default)]
pub struct GpuClocks {
    pub gpus: PerDevice<GpuClock>,
    /// Operations that came after the events of their time had been counted.
    pub late: u64,
    pub keeps_timelines: bool,
    /// When each stream was made to wait, until work that was launched after that starts.
    waits: FxHashMap<(ContextId, StreamId), VecDeque<Timestamp>>,
}

impl Observer for GpuClocks {
    #[inline]
    fn observe(&mut self, state: &ProcessState, observation: &Observation) {
        match observation {
            Observation::Call(call) if call.name.kind == CallKind::ChainsStream => self.chain(call),
            Observation::Operation(operation) => self.operation(state, operation),
            Observation::UnexplainedWait { device, span } => {
                self.gpu(*device).add_wait(*span, state)
            }
            Observation::Other(Event::Context(context)) => {
                self.gpu(context.device).open(state, context.creation.nanoseconds());
            }
            _ => {}
        }
    }

    #[inline]
    fn advance(&mut self, state: &ProcessState, until: Timestamp) {
        for gpu in self.gpus.values_mut() {
            gpu.advance(until, state);
        }
    }

    fn finish(&mut self, state: &ProcessState) {
        for gpu in self.gpus.values_mut() {
            gpu.finish(state);
        }
    }
}

impl GpuClocks {
    #[inline]
    fn gpu(&mut self, device: DeviceId) -> &mut GpuClock {
        let new = || GpuClock::new(self.keeps_timelines.then(Timeline::default));
        self.gpus.get_or_insert_with(device, new)
    }

    fn chain(&mut self, call: &Call) {
        if let Some(stream) = call.args.and_then(|args| args.context.zip(args.stream)) {
            let waits = self.waits.entry(stream).or_default();
            waits.truncate(MAX_WAITS);
            waits.push_back(call.span.start);
        }
    }

    fn operation(&mut self, state: &ProcessState, operation: &Operation) {
        let &GpuOp { place, span, ref work, .. } = operation.op;
        let (name, launch) = (operation.name, operation.launch.as_ref());
        let kind = match work {
            Work::Kernel(_) if name.is_communication => COMMUNICATION,
            Work::Kernel(_) | Work::Graph(_) => COMPUTE,
            Work::Memcpy(_) | Work::Memset { .. } => COPY,
        };
        let is_selected = name.is_selected && state.is_in_range(operation.scope());
        let mut was_chained = false;
        if let Some(waits) = self.waits.get_mut(&(place.context, place.stream))
            && let Some(launch) = launch
        {
            let earlier = waits.partition_point(|&wait| wait <= launch.began);
            was_chained = waits.drain(..earlier).count() > 0;
        }
        self.late += u64::from(span.start < state.clock.now());
        let (gpu, activity) = (self.gpu(place.device), if is_selected { kind } else { NOTHING });
        gpu.start(&Arrival { span, activity, launch, was_chained }, state);
        if kind != COPY && gpu.start_up_ns.is_none() {
            gpu.start_up_ns = Some(gpu.times.report().idle_ns);
        }
    }
}
