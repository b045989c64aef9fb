//! GPU operations: joining each to its call, and deciding whether its times can be believed.

use rustc_hash::FxHashMap;
use tracer_events::{
    Counted, DeviceId, Event, GpuOp, Kernel, Occupancy, Place, Span, Timestamp, Untimed, Work,
};

use tracer_settings::Part;

use super::Timeline;
use crate::cupti::{RawKernel, RawOp, RawWork};

/// A time this far before the launch, or after now, is garbage rather than skew.
const IMPLAUSIBLE_NS: u64 = 1_000_000_000;
/// NVIDIA's range profiler launches this one itself.
const PROFILERS_KERNEL: &str = "WaitNs";

/// For each stream, when its last operation ended: as stamped, and as written.
#[derive(Default)]
pub struct StreamClocks {
    ends: FxHashMap<Place, (Timestamp, Timestamp)>,
    warned_of_lateness: bool,
}

impl StreamClocks {
    /// CUPTI can stamp an operation a few microseconds before its call, and Perfetto would then
    /// reverse the arrow. So it moves to the call's start, pushing on what it then runs into.
    fn place(&mut self, place: Place, stamped: Span, called: Timestamp) -> Span {
        let (stamped_end, written_end) = self.ends.entry(place).or_default();
        let after = if stamped.start >= *stamped_end { *written_end } else { Timestamp(0) };
        let start = stamped.start.max(called).max(after);
        let written = Span::new(start, start.plus(stamped.nanoseconds()));
        if stamped.end > *stamped_end {
            (*stamped_end, *written_end) = (stamped.end, written.end);
        }
        written
    }
}

impl Timeline {
    pub(super) fn add_operations(&mut self, operations: &mut Vec<RawOp>, now: Timestamp) {
        operations.sort_by_key(|operation| (operation.place, operation.start));
        for run in operations.chunk_by(|a, b| a.place == b.place) {
            self.adopt_context(run[0].place, now);
            self.streams.announce(run[0].place, &mut self.facts);
        }
        for operation in operations.drain(..) {
            self.operation(operation, now);
        }
    }

    fn occupancy(&self, device: DeviceId, kernel: &RawKernel) -> Option<Occupancy> {
        let whole =
            self.multiprocessors.get(&device).filter(|_| self.parts.has(Part::Occupancy))?;
        whole.occupancy(&kernel.shape, kernel.carve_out)
    }

    pub(super) fn operation(&mut self, raw: RawOp, now: Timestamp) {
        if self.parts.has(Part::ExactCounters)
            && matches!(&raw.work, RawWork::Kernel(kernel) if kernel.mangled == PROFILERS_KERNEL)
        {
            return;
        }
        let Some((raw, values)) = self.counting.join(raw) else { return };
        let RawOp { place, start, end, node, .. } = raw;
        let correlation = self.launches.widen(raw.correlation);
        let origin = self.launches.claim(correlation, matches!(raw.work, RawWork::Kernel(..)));
        // Another profiler asked for it, while we were not recording GPU work.
        if !self.parts.has(Part::Gpu) || (origin.is_none() && self.shared && self.paused.is_some())
        {
            return;
        }
        let local_bytes = origin.as_ref().and_then(|origin| origin.local_bytes);
        let work = match raw.work {
            RawWork::Kernel(kernel) => Work::Kernel(Kernel {
                occupancy: self.occupancy(place.device, &kernel),
                ..self.kernel_names.kernel(kernel.mangled, kernel.shape, local_bytes)
            }),
            RawWork::Other(work) => work,
        };
        let (thread, called) = origin.as_ref().map(|origin| (origin.thread, origin.began)).unzip();

        let earliest = called.unwrap_or(self.started).minus(IMPLAUSIBLE_NS);
        if start <= earliest || end < start || end > now.plus(IMPLAUSIBLE_NS) {
            self.newly_lost.untimed += 1;
            self.idle.unknown(called.unwrap_or(self.watermark), now);
            self.late.push(Event::Untimed(Untimed {
                place,
                at: called.unwrap_or(now),
                thread,
                work,
                finished: self.synchronised.covers(
                    place.context,
                    Some(place.stream),
                    origin.and_then(|origin| origin.ended),
                ),
            }));
            return;
        }

        let span = self.stream_clocks.place(place, Span::new(start, end), called.unwrap_or(start));
        if span.start < self.watermark
            && !std::mem::replace(&mut self.stream_clocks.warned_of_lateness, true)
        {
            self.warn(now, "GPU work was reported late, so some idle time may be wrong".into());
        }
        self.totals.count(&work);
        self.idle.busy(place.context, span);
        let (shifted_ns, arrow) =
            (span.start.since(start), origin.map_or(0, |origin| origin.arrow));
        let counted = values.map(|values| Counted { at: span.start, correlation, values });
        self.late.extend(counted.map(Event::Counted));
        self.late.push(Event::Gpu(GpuOp {
            place,
            span,
            shifted_ns,
            correlation,
            arrow,
            thread,
            node,
            work,
        }));
    }
}
