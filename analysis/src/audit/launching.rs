//! What keeps the GPU waiting for launches: synchronising, launching itself, and compiling.

use rustc_hash::FxHashMap;
use tracer_events::{DeviceId, Event, GpuOp, ModuleWorkKind, ThreadId, Timestamp, Work};

use super::rules::{LATE_JIT, LAUNCH_BOUND, NEEDLESS_SYNC};
use super::{Evidence, Findings, merge};
use crate::scene::{Call, CallKind, Happening, Scene};
use crate::units::{count, counted, percent, share, time};

const MANY_SYNCS: u64 = 100;
/// A longer pause of the host is work of its own, which may need the GPU's results.
const SHORT_PAUSE_NS: u64 = 200_000;
const LEAST_STRETCH: u64 = 100;
const MANY_BOUND_KERNELS: u64 = 2000;
/// Code comes late after this many steps, or outside steps after this many operations.
const WARM_STEPS: u64 = 5;
const WARM_OPERATIONS: u64 = 10_000;

#[derive(Default)]
struct Thread {
    launches_since_sync: u32,
    /// Its last call, if that waited for the device after at most one launch.
    suspect: Option<Evidence>,
}

/// Kernels with only short pauses between them. The evidence's wasted time is those pauses.
struct Stretch {
    evidence: Evidence,
    end: Timestamp,
}

#[derive(Default)]
pub struct Launching {
    threads: FxHashMap<ThreadId, Thread>,
    syncs: Option<Evidence>,
    stretches: FxHashMap<DeviceId, Stretch>,
    /// With how long those stretches lasted.
    bound: (Option<Evidence>, u64),
    operations: u64,
    jit: Option<Evidence>,
    /// It counts once another step ends: what follows the loop is not in the middle of it.
    jit_in_this_step: Option<Evidence>,
}

fn is_late_load(kind: CallKind, name: &str, step: u64) -> bool {
    // The runtime loads libraries lazily, whenever a kernel is first used.
    kind == CallKind::LoadsCode && !name.contains("Library") && step > WARM_STEPS
}

impl Stretch {
    fn close(&self, (total, lasted): &mut (Option<Evidence>, u64)) {
        let length = self.end.since(self.evidence.at);
        if self.evidence.count >= LEAST_STRETCH && self.evidence.wasted_ns > Some(length / 2) {
            merge(total, &self.evidence);
            *lasted = lasted.saturating_add(length);
        }
    }
}

impl Launching {
    pub fn see(&mut self, scene: &Scene, happening: &Happening) {
        match happening {
            Happening::Call(call) if !call.is_captured() => self.call(scene, call),
            Happening::RangeEnded(range) if scene.ranges.group(range.group).is_step => {
                self.jit_in_this_step.take().inspect(|jit| merge(&mut self.jit, jit));
            }
            Happening::Operation { operation, .. } => self.operation(operation),
            Happening::Other(Event::Module(work)) if work.kind == ModuleWorkKind::JitCompile => {
                let call =
                    work.thread.and_then(|thread| scene.threads.all.get(&thread)?.calls.first());
                let is_late = self.operations >= WARM_OPERATIONS || scene.ranges.steps > WARM_STEPS;
                if is_late
                    && !call.is_some_and(|call| {
                        is_late_load(
                            call.name.kind,
                            scene.names.text(call.name.id),
                            scene.ranges.steps,
                        )
                    })
                {
                    let (at, wasted_ns) = (work.span.start, Some(work.span.nanoseconds()));
                    merge(
                        self.jit_so_far(scene),
                        &Evidence {
                            at,
                            thread: work.thread,
                            context: work.context,
                            count: 1,
                            wasted_ns,
                            ..Evidence::default()
                        },
                    );
                }
            }
            _ => {}
        }
    }

    fn jit_so_far(&mut self, scene: &Scene) -> &mut Option<Evidence> {
        if scene.ranges.steps > WARM_STEPS { &mut self.jit_in_this_step } else { &mut self.jit }
    }

    fn call(&mut self, scene: &Scene, call: &Call) {
        let (kind, pause) =
            (call.name.kind, call.after.map_or(0, |after| call.span.start.since(after)));
        let with_pause = Some(pause + call.span.nanoseconds());
        let thread = self.threads.entry(call.thread).or_default();
        // The GPU stood still from the wait's end until this launch.
        let reads_nothing = matches!(kind, CallKind::KernelLaunch | CallKind::WaitsForDevice)
            && pause < SHORT_PAUSE_NS;
        if let Some(sync) = thread.suspect.take().filter(|_| reads_nothing) {
            merge(&mut self.syncs, &Evidence { wasted_ns: with_pause, ..sync });
        }
        if kind == CallKind::WaitsForDevice && std::mem::take(&mut thread.launches_since_sync) <= 1
        {
            thread.suspect = Some(Evidence { count: 1, ..Evidence::of_call(call) });
        }
        thread.launches_since_sync =
            thread.launches_since_sync.saturating_add(call.launches.into());

        // Triton and torch.compile compile on the host, just before they load.
        if is_late_load(kind, scene.names.text(call.name.id), scene.ranges.steps) {
            merge(
                self.jit_so_far(scene),
                &Evidence { count: 1, wasted_ns: with_pause, ..Evidence::of_call(call) },
            );
        }
    }

    fn operation(&mut self, operation: &GpuOp) {
        self.operations += 1;
        let (span, begin) = (operation.span, || Stretch {
            evidence: Evidence::of_operation(operation),
            end: operation.span.start,
        });
        let stretch = self.stretches.entry(operation.place.device).or_insert_with(begin);
        let is_graph = operation.node.is_some() || matches!(operation.work, Work::Graph(_));
        if is_graph || span.start.since(stretch.end) > SHORT_PAUSE_NS {
            std::mem::replace(stretch, begin()).close(&mut self.bound);
        }
        stretch.evidence.add(
            matches!(operation.work, Work::Kernel(_)).into(),
            None,
            Some(span.start.since(stretch.end)),
        );
        stretch.end = stretch.end.max(span.end);
    }

    pub fn report(&self, findings: &mut Findings) {
        let wasted = |evidence: &Evidence| time(evidence.wasted_ns.unwrap_or(0));
        if let Some(syncs) = self.syncs.as_ref().filter(|syncs| syncs.count >= MANY_SYNCS) {
            let message = format!(
                "{} device-wide synchronisations each came between two launches, and left the GPU idle for {}",
                count(syncs.count),
                wasted(syncs)
            );
            findings.add(NEEDLESS_SYNC, syncs, message);
        }
        let mut bound = self.bound.clone();
        self.stretches.values().for_each(|stretch| stretch.close(&mut bound));
        if let Some(evidence) = bound.0.filter(|evidence| evidence.count >= MANY_BOUND_KERNELS) {
            let idle = percent(share(evidence.wasted_ns.unwrap_or(0), bound.1));
            let message = format!(
                "{} kernels ran faster than they were launched; the GPU waited {} between them, {idle} of that time",
                count(evidence.count),
                wasted(&evidence)
            );
            findings.add(LAUNCH_BOUND, &evidence, message);
        }
        if let Some(jit) = &self.jit {
            findings.add(
                LATE_JIT,
                jit,
                format!(
                    "code was compiled or loaded {} after the warm-up, which took {}",
                    counted(jit.count, "time", "times"),
                    wasted(jit)
                ),
            );
        }
    }
}
