//! GPU operations: joining each to its call, and deciding whether its place and times can be believed.

use rustc_hash::FxHashMap;
use tracer_events::{
    CorrelationId, Counted, Event, GpuOp, Omitted, OpDetails, Place, Span, Timestamp, Untimed, Work,
};
use tracer_settings::{LaterPart, Part};

use super::Timeline;
use super::idle::Busy;
use super::launches::Origin;
use crate::record::{Launch, RawOp, RawWork};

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

/// An operation with where it ran, and the call that launched it.
pub struct PlacedOp {
    pub place: Place,
    pub correlation: Option<CorrelationId>,
    pub raw: RawOp,
}

impl Timeline {
    /// CUPTI puts a graph's branches on streams of its own, which mean nothing in the program, and
    /// names no context for work that begins on the host. Both go where they were launched.
    pub(super) fn place_operation(&mut self, raw: RawOp, now: Timestamp) -> Option<PlacedOp> {
        let widened = self.launches.widen(raw.correlation);
        let (mut launch, mut correlation) = (Some(widened), Some(widened));
        if let Some(node) = raw.node.filter(|_| raw.correlation == 0 && !self.launches.has(widened))
        {
            let last = self.graphs.launch_by(node.graph, raw.start);
            launch = last.map(|last| last.correlation);
            correlation = last.filter(|last| last.is_alone).map(|last| last.correlation);
        }
        if raw.node.is_some()
            && let Some(launch) = launch
        {
            self.launches.note_running(launch, raw.end.min(now));
        }
        let mut place =
            raw.context.map(|(device, context)| Place { device, context, stream: raw.stream });
        if (raw.node.is_some() || place.is_none())
            && let Some(pending) = launch.and_then(|launch| self.launches.get(launch))
            && let Some(context) = pending.context
            && place.is_none_or(|place| place.context == context)
            && let Some(device) = self.contexts.device(context)
        {
            place = Some(Place { device, context, stream: pending.stream.unwrap_or(raw.stream) });
        }
        // Without times either, it stands for nothing that ran, as for a graph that was never launched.
        if place.is_none() && raw.end.0 != 0 {
            self.newly_lost.gpu_records += 1;
        }
        Some(PlacedOp { place: place?, correlation, raw })
    }

    pub(super) fn add_operations(&mut self, operations: &mut Vec<PlacedOp>, now: Timestamp) {
        operations.sort_by_key(|operation| (operation.place, operation.raw.start));
        for run in operations.chunk_by(|a, b| a.place == b.place) {
            self.adopt_context(run[0].place, now);
            self.streams.announce(run[0].place, &mut self.facts);
        }
        for operation in operations.drain(..) {
            self.operation(operation, now);
        }
    }

    pub(super) fn operation(&mut self, operation: PlacedOp, now: Timestamp) {
        if self.parts.has(Part::ExactCounters)
            && matches!(&operation.raw.work, RawWork::Kernel(kernel) if kernel.mangled.as_str() == PROFILERS_KERNEL)
        {
            return;
        }
        let Some((PlacedOp { place, correlation, raw }, values)) = self.counting.join(operation)
        else {
            return;
        };
        let RawOp { start, end, node, work, .. } = raw;
        let is_kernel = matches!(work, RawWork::Kernel(..));
        let mut origin = correlation.and_then(|id| self.launches.claim(id, is_kernel));
        // Another profiler asked for it, or it came just after a window. Without calls, that cannot be told.
        let may_follow_window =
            self.graphs.has_recorded_launch && correlation.is_some() && self.lost.host_records == 0;
        let is_outside = origin.as_ref().is_none_or(|origin| origin.is_in_pause)
            && (self.is_shared || may_follow_window)
            && self.pauses.last.is_some();
        if !self.parts.has(Part::Gpu) || is_outside {
            return;
        }
        let (thread, called) = origin.as_ref().map(|origin| (origin.thread, origin.began)).unzip();
        let earliest = called.unwrap_or(self.started).minus(IMPLAUSIBLE_NS);
        let is_timed = earliest < start && start <= end && end <= now.plus(IMPLAUSIBLE_NS);
        let at = if is_timed { start } else { now };

        let (mut details, mut launches) = (OpDetails::default(), false);
        let mut launched =
            self.sites.launch_of(origin.as_mut().and_then(|origin| origin.site.take()), node);
        let transfer = launched.as_mut().and_then(|launched| launched.transfer.take());
        details.site = launched.and_then(|launched| self.sites.of_work(launched));
        let work = match work {
            RawWork::Kernel(raw) => {
                let index = node.map(|node| node.index);
                let checked = self.check_kernel(raw, place.device, index, origin.as_ref(), at);
                if self.parts.has_later(LaterPart::LaunchAttributes) {
                    details.attributes = checked.attributes;
                }
                launches = checked.launches;
                // A first call also connects the ranks, with copies and memsets.
                details.transfer = transfer.map(|transfer| Box::new((*transfer).clone()));
                Work::Kernel(checked.kernel)
            }
            RawWork::Copies(work, copies) => {
                details.copies = (copies > 1).then_some(copies);
                work
            }
            RawWork::Decompression(work, blocks) => {
                (details.copies, details.decompresses) = ((blocks > 1).then_some(blocks), true);
                work
            }
            RawWork::Other(work) => work,
        };
        if !is_timed {
            return self.untimed(place, work, origin, now);
        }

        let span = self.stream_clocks.place(place, Span::new(start, end), called.unwrap_or(start));
        if span.start < self.watermark
            && !std::mem::replace(&mut self.stream_clocks.warned_of_lateness, true)
        {
            self.warn(now, "GPU work was reported late, so some idle time may be wrong".into());
        }
        if launches {
            self.note_device_launches(span.start);
        }
        let waited_since = origin.as_ref().and_then(|origin| waited_since(origin, span));
        let launched = called.unwrap_or(span.start);
        self.idle
            .add_work(place, Busy { span, waited_since, goes_on: launches.then_some(launched) });
        self.totals.count_with(&work, Some(&details));

        let correlation = correlation.unwrap_or_default();
        if let Some(values) = values {
            self.late.push(Event::Counted(Counted { at: span.start, correlation, values }));
        }
        if !details.is_empty() {
            (details.at, details.correlation) = (span.start, correlation);
            self.late.push(Event::OpDetails(Box::new(details)));
        }
        let (shifted_ns, arrow) =
            (span.start.since(start), origin.map_or(0, |origin| origin.arrow));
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

    fn untimed(&mut self, place: Place, work: Work, origin: Option<Origin>, now: Timestamp) {
        let (thread, called) = origin.as_ref().map(|origin| (origin.thread, origin.began)).unzip();
        let returned = origin.and_then(|origin| origin.ended);
        let finished = self.synchronised.covers(place.context, Some(place.stream), returned);
        self.newly_lost.untimed += 1;
        self.idle.unknown(called.unwrap_or(self.watermark), now);
        if !finished {
            let goes_on = Some(called.unwrap_or(now));
            self.idle
                .add_work(place, Busy { span: Span::new(now, now), waited_since: None, goes_on });
        }
        self.late.push(Event::Untimed(Untimed {
            place,
            at: called.unwrap_or(now),
            thread,
            work,
            finished,
        }));
    }

    #[cold]
    fn note_device_launches(&mut self, at: Timestamp) {
        if !std::mem::replace(&mut self.idle.launches_itself, true) {
            let message = "Work that the GPU launches itself is not recorded: the program has kernels \
                that launch kernels or graphs, and CUPTI does not report those";
            self.not_recorded(at, Omitted::DeviceLaunches, message.into());
        }
    }
}

/// Work waits from its call's return. A blocking copy waits inside its call.
fn waited_since(origin: &Origin, span: Span) -> Option<Timestamp> {
    match origin.ended {
        Some(ended) if ended <= span.start => Some(ended),
        _ if origin.kind == Launch::Other => Some(origin.began),
        _ => None,
    }
}
