//! Hardware counters, telemetry and the paging of managed memory.

use tracer_events::{CorrelationId, Paging, PagingKind, Sample};

use super::Writer;
use super::sink::Sink;
use super::value::{Value, args};
use crate::proto::INSTANT;
use crate::track::Track;
use crate::vocabulary::{Category, Word};

impl<S: Sink> Writer<S> {
    pub(super) fn sample(&mut self, Sample { device, measure, at, value }: &Sample) {
        let track = self.track(Track::Measure(*device, measure.clone()));
        match value {
            Some(value) => self.sequence.measurement(track, *at, *value),
            // Perfetto cannot leave a gap in a counter. The reader knows this 0 by its type.
            None => self.sequence.counter(track, *at, 0),
        }
    }

    /// Adds its exact counters, if it has any, to the operation that is being drawn.
    pub(super) fn exact_counters(&mut self, correlation: CorrelationId) {
        if let Some(counted) = self.counted.take_if(|counted| counted.correlation == correlation) {
            for (measure, value) in counted.values {
                self.sequence.named_arg(&measure.to_string(), value);
            }
        }
    }

    pub(super) fn paging(&mut self, paging: &Paging) {
        let &Paging { kind, device, span, address, bytes, faults, cause, allocation } = paging;
        let lane = self.paging_lanes.entry((device, kind)).or_default().place(span);
        let track = self.track(Track::Paging(device, kind, lane));
        let slice = self.sequence.title(Category::Unified, kind.word()).args(&args![
            Device = device,
            Address = Value::Address(address),
            Allocation = allocation.map(Value::Address),
            Bytes = Some(bytes).filter(|&bytes| bytes > 0),
            Faults = Some(faults).filter(|&faults| faults > 0),
            Cause = cause.map(Word::word),
        ]);
        match kind {
            PagingKind::CpuFault | PagingKind::Thrashing | PagingKind::RemoteMap => {
                slice.emit(INSTANT, track, span.start)
            }
            _ => slice.span(track, span),
        }
    }
}
