//! What keeps the GPU waiting for launches: synchronising, and launching itself.

use std::collections::BTreeMap;

use bitcode::{Decode, Encode};
use rustc_hash::FxHashMap;
use tracer_events::{ContextId, DeviceId, Direction, Omitted, Span, ThreadId, Timestamp, Work};

use super::evidence::{Evidence, Findings, merge, stack_of};
use super::places::Places;
use super::rules::{LAUNCH_BOUND, NEEDLESS_SYNC};
use crate::journal::Journal;
use crate::model::{Call, CallKind, LaunchSiteId, Observation, Observer, Operation, ProcessState};
use crate::units::{count, share, time};

const MANY_SYNCS: u64 = 100;
/// A longer pause of the host is work of its own, which may need the GPU's results.
pub const SHORT_PAUSE_NS: u64 = 200_000;
const LEAST_STRETCH: u64 = 100;
const MANY_BOUND_KERNELS: u64 = 2000;
const LEAST_SHARE_OF_A_STEP: f64 = 0.2;

#[derive(Default)]
struct Thread {
    launches_since_sync: u32,
    /// Its last call, if that waited for the device after at most one launch.
    suspect: Option<Evidence>,
}

/// Kernels with only short pauses between them, and nothing read back.
#[derive(Clone, Copy, Encode, Decode)]
struct Stretch {
    span: Span,
    thread: Option<ThreadId>,
    context: ContextId,
    kernels: u64,
    pauses_ns: u64,
}

#[derive(Default)]
pub struct Launching {
    threads: FxHashMap<ThreadId, Thread>,
    syncs: Option<Evidence>,
    /// The end of the last unexplained wait.
    waited_until: Timestamp,
    stretches: BTreeMap<DeviceId, Stretch>,
    /// Those that are long, and more than half pauses.
    bound: Journal<Stretch>,
}

impl Stretch {
    fn close(self, bound: &mut Journal<Self>) {
        if self.kernels >= LEAST_STRETCH && self.pauses_ns > self.span.nanoseconds() / 2 {
            bound.add(self.span.start, self);
        }
    }
}

impl Observer for Launching {
    fn observe(&mut self, state: &ProcessState, observation: &Observation) {
        match observation {
            Observation::Call(call) if !call.is_captured() => self.call(state, call),
            Observation::Operation(operation) => self.operation(state, operation),
            Observation::UnexplainedWait { span, .. } => {
                self.waited_until = self.waited_until.max(span.end)
            }
            _ => {}
        }
    }

    fn finish(&mut self, _: &ProcessState) {
        for stretch in std::mem::take(&mut self.stretches).into_values() {
            stretch.close(&mut self.bound);
        }
    }
}

impl Launching {
    fn call(&mut self, state: &ProcessState, call: &Call) {
        let (kind, pause) = (call.name.kind, call.pause_ns());
        let with_pause = Some(pause + call.span.nanoseconds());
        let thread = self.threads.entry(call.thread).or_default();
        // The GPU stood still from the wait's end until this launch.
        let reads_nothing = matches!(kind, CallKind::KernelLaunch | CallKind::WaitsForDevice)
            && pause < SHORT_PAUSE_NS;
        // One that waited for work that the trace lacks may have been needed.
        if let Some(sync) = thread.suspect.take()
            && reads_nothing
            && self.waited_until <= sync.at
        {
            merge(&mut self.syncs, &Evidence { wasted_ns: with_pause, ..sync });
        }
        if kind == CallKind::WaitsForDevice
            && std::mem::take(&mut thread.launches_since_sync) <= 1
            && state.selects_call(call)
        {
            thread.suspect = Some(Evidence { count: 1, ..Evidence::of_call(call) });
        }
        thread.launches_since_sync =
            thread.launches_since_sync.saturating_add(call.launches().into());
    }

    fn operation(&mut self, state: &ProcessState, operation: &Operation) {
        let &Operation { op, gap_before: gap, .. } = operation;
        let (span, thread, context) =
            (Span::new(op.span.start, op.span.start), op.thread, op.place.context);
        let fresh = Stretch { span, thread, context, kernels: 0, pauses_ns: 0 };
        let stretch = self.stretches.entry(op.place.device).or_insert(fresh);
        let is_graph = op.node.is_some() || matches!(op.work, Work::Graph(_));
        // A graph cannot hold a value that the host reads on the way.
        let reads_back =
            matches!(&op.work, Work::Memcpy(copy) if copy.direction == Direction::DeviceToHost);
        if is_graph
            || reads_back
            || gap.idle_ns > SHORT_PAUSE_NS
            || gap.unexplained_ns > 0
            || !state.selects_operation(operation)
        {
            std::mem::replace(stretch, fresh).close(&mut self.bound);
        } else {
            stretch.pauses_ns += gap.idle_ns;
        }
        stretch.kernels += u64::from(matches!(op.work, Work::Kernel(_)));
        stretch.span.end = stretch.span.end.max(op.span.end);
    }

    /// Returns how many it called needless.
    pub fn report_syncs(&self, findings: &mut Findings) -> u64 {
        let Some(syncs) = self.syncs.as_ref().filter(|syncs| syncs.count >= MANY_SYNCS) else {
            return 0;
        };
        let message = format!(
            "{} device-wide synchronisations each came between two launches, and left the GPU idle for {}",
            count(syncs.count),
            time(syncs.wasted_ns.unwrap_or(0))
        );
        findings.add(NEEDLESS_SYNC, syncs, message);
        syncs.count
    }

    /// Of the kernels in the stretches that count.
    fn places(&self, findings: &Findings) -> Places {
        let mut counts = FxHashMap::<LaunchSiteId, u64>::default();
        let mut stretches = self.bound.iter().map(|(_, stretch)| stretch.span).peekable();
        for (at, record) in findings.workload.operations() {
            while stretches.next_if(|span| span.end <= at).is_some() {}
            if stretches.peek().is_some_and(|span| span.start <= at) {
                *counts.entry(record.site).or_default() += 1;
            }
        }
        let mut places = Places::default();
        counts
            .into_iter()
            .for_each(|(site, count)| places.add(stack_of(findings.state, site), count));
        places
    }

    pub fn report_stretches(&self, findings: &mut Findings) {
        let (workload, mut bound) = (findings.workload, None);
        for (at, Stretch { span, thread, context, kernels, pauses_ns }) in self.bound.iter() {
            let counted = share(workload.overlap(span), span.nanoseconds());
            let [count, pauses_ns] =
                [kernels, pauses_ns].map(|all| (all as f64 * counted).round() as u64);
            if count > 0 {
                let (context, wasted_ns) = (Some(context), Some(pauses_ns));
                merge(
                    &mut bound,
                    &Evidence { at, thread, context, count, wasted_ns, ..Evidence::default() },
                );
            }
        }
        if let Some(evidence @ Evidence { wasted_ns: Some(pauses_ns), .. }) = &bound
            && evidence.count >= MANY_BOUND_KERNELS
            && (workload.steady.is_none() || workload.share(*pauses_ns) >= LEAST_SHARE_OF_A_STEP)
            && !findings.state.omits(Omitted::DeviceLaunches)
        {
            let message = format!(
                "{} kernels ran faster than they were launched, and the GPU waited between them for {}",
                count(evidence.count),
                workload.describe(*pauses_ns)
            );
            let places = self.places(findings);
            findings.add(LAUNCH_BOUND, &Evidence { places, ..evidence.clone() }, message);
        }
    }
}
