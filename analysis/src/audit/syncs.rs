//! A step that waits for the GPU again and again, so that the GPU's queue never fills.

use bitcode::{Decode, Encode};
use rustc_hash::FxHashMap;
use tracer_events::{Direction, Stack, ThreadId, Timestamp, Work};

use super::evidence::{Evidence, Findings};
use super::remedies;
use super::rules::FREQUENT_SYNCS;
use crate::journal::Journal;
use crate::model::{Observation, Observer, Operation, ProcessState};
use crate::units::{count, counted, time};

const MANY_IN_A_STEP: u64 = 20;
const LEAST_SHARE: f64 = 0.01;
/// In a step this short, one is too many if it costs this much, and there are this many in all.
const SHORT_STEP_NS: u64 = 200_000;
const LARGE_SHARE: f64 = 0.3;
const MANY_IN_ALL: u64 = 100;
/// The gaps before so many operations are the synchronisation's, each up to this length.
const OPERATIONS_TO_REFILL: u32 = 4;
const MOST_GAP_NS: u64 = 1_000_000;
const MOST_STACKS: usize = 1000;

#[derive(Clone, Copy, Encode, Decode)]
struct Sync {
    thread: ThreadId,
    call_ns: u64,
    /// Of the GPU, afterwards.
    idle_ns: u64,
    reads_back: bool,
    /// Its index in `stacks`.
    stack: Option<usize>,
}

#[derive(Default)]
pub struct Syncs {
    journal: Journal<Sync>,
    /// The last, with how many more operations it is blamed for.
    last: Option<(Timestamp, Sync, u32)>,
    has_read_back: bool,
    stacks: FxHashMap<Stack, usize>,
}

impl Observer for Syncs {
    fn observe(&mut self, state: &ProcessState, observation: &Observation) {
        match observation {
            Observation::Call(call) if call.name.kind.blocks() && !call.is_captured() => {
                self.finish(state);
                let reads_back = std::mem::take(&mut self.has_read_back);
                if state.selects_call(call) {
                    let (thread, call_ns) = (call.thread, call.span.nanoseconds());
                    let known = self.stacks.len();
                    let stack = call.args.and_then(|args| args.stack.as_ref());
                    let stack = stack
                        .filter(|stack| known < MOST_STACKS || self.stacks.contains_key(*stack));
                    let stack =
                        stack.map(|stack| *self.stacks.entry(stack.clone()).or_insert(known));
                    let sync = Sync { thread, call_ns, idle_ns: 0, reads_back, stack };
                    self.last = Some((call.span.start, sync, OPERATIONS_TO_REFILL));
                }
            }
            Observation::Operation(Operation { op, gap_before, .. }) => {
                self.has_read_back = matches!(&op.work, Work::Memcpy(copy) if copy.direction == Direction::DeviceToHost);
                if let Some((_, sync, remaining @ 1..)) = &mut self.last {
                    *remaining -= 1;
                    sync.idle_ns += gap_before.idle_ns.min(MOST_GAP_NS);
                }
            }
            _ => {}
        }
    }

    fn finish(&mut self, _: &ProcessState) {
        if let Some((at, sync, _)) = self.last.take() {
            self.journal.add(at, sync);
        }
    }
}

impl Syncs {
    /// `needless` were reported as such. Returns whether it fired.
    pub fn report(&self, findings: &mut Findings, needless: u64) -> bool {
        let workload = findings.workload;
        let Some(steady) = &workload.steady else { return false };
        let (mut evidence, mut call_ns, mut read_backs) = (None, 0u64, 0);
        let mut counts = FxHashMap::<_, u64>::default();
        for (at, sync) in self.journal.iter().filter(|(at, _)| steady.has_call(*at)) {
            let first = || Evidence { at, thread: Some(sync.thread), ..Evidence::default() };
            evidence.get_or_insert_with(first).add(1, None, Some(sync.idle_ns));
            *counts.entry(sync.stack).or_default() += 1;
            (call_ns, read_backs) =
                (call_ns.saturating_add(sync.call_ns), read_backs + u64::from(sync.reads_back));
        }
        let Some(mut evidence) = evidence else { return false };
        let (steps, idle_ns) = (steady.count(), evidence.wasted_ns.unwrap_or(0));
        let in_a_step = |total: u64| (total + steps / 2) / steps;
        let are_many =
            in_a_step(evidence.count) >= MANY_IN_A_STEP && workload.share(idle_ns) >= LEAST_SHARE;
        let pace_the_loop = workload.nanoseconds / steps < SHORT_STEP_NS
            && read_backs >= MANY_IN_ALL.max(steps / 2)
            && workload.share(idle_ns) >= LARGE_SHARE;
        if !(are_many || pace_the_loop) || needless * 2 > evidence.count {
            return false;
        }
        evidence.places.add(None, counts.get(&None).copied().unwrap_or(0));
        for (stack, index) in &self.stacks {
            evidence.places.add(Some(stack), counts.get(&Some(*index)).copied().unwrap_or(0));
        }
        let commonest =
            self.stacks.iter().max_by_key(|(stack, index)| (counts.get(&Some(**index)), *stack));
        evidence.stack = commonest.map(|(stack, _)| stack.clone());
        let waits = format!("the host waits for {} in all.", time(call_ns / steps));
        evidence.details.push(match in_a_step(read_backs) {
            0 => format!("In a step, {waits}"),
            1 => format!("In a step, one of them follows a copy to the host, and {waits}"),
            reads => format!(
                "In a step, {} of them follow a copy to the host, and {waits}",
                count(reads)
            ),
        });
        let syncs =
            counted(in_a_step(evidence.count).max(1), "synchronisation", "synchronisations");
        let message =
            format!("with {syncs} in each step, the GPU idles for {}", workload.describe(idle_ns));
        let fix = remedies::for_syncs_without_reading(findings.framework);
        let finding = findings.add(FREQUENT_SYNCS, &evidence, message);
        if read_backs * 2 < evidence.count {
            finding.fix = fix;
        }
        true
    }
}
