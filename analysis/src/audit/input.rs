//! Input that each step copies to the GPU from pageable memory, while the GPU waits.

use bitcode::{Decode, Encode};
use tracer_events::{Direction, Residence, Stack, ThreadId, Timestamp, Work};

use super::evidence::{Evidence, Findings, stack_of};
use super::rules::PAGEABLE_INPUT;
use crate::journal::Journal;
use crate::model::{LaunchSiteId, Observation, Observer, Operation, ProcessState};
use crate::units::bytes;

/// A smaller copy takes as long from pinned memory.
const LEAST_BYTES: u64 = 256 << 10;
const LEAST_SHARE: f64 = 0.03;

#[derive(Clone, Copy, Encode, Decode)]
struct Upload {
    thread: Option<ThreadId>,
    site: LaunchSiteId,
    bytes: u64,
    /// From its call, or the end of the last kernel, to its own end.
    exposed_ns: u64,
}

#[derive(Default)]
pub struct Input {
    /// Each at the start of its call.
    journal: Journal<Upload>,
    /// The last, with its end. A kernel can yet start beside it.
    last: Option<(Timestamp, Upload, Timestamp)>,
    kernels_until: Timestamp,
    /// Of the last call that copied, with its start, and of the last that made such an upload.
    last_stack: Option<(Timestamp, Stack)>,
    stack: Option<Stack>,
}

impl Observer for Input {
    fn observe(&mut self, state: &ProcessState, observation: &Observation) {
        match observation {
            Observation::Operation(operation) => self.operation(state, operation),
            Observation::Call(call) if call.name.kind.copies() => {
                let stack = call.args.and_then(|args| args.stack.clone());
                self.last_stack = stack.map(|stack| (call.span.start, stack));
            }
            _ => return,
        }
        // A copy starts before or after its call returns.
        if let Some((began, stack)) = &self.last_stack
            && self.last.is_some_and(|(launched, ..)| launched == *began)
        {
            self.stack = Some(stack.clone());
        }
    }

    fn finish(&mut self, _: &ProcessState) {
        if let Some((at, upload, _)) = self.last.take() {
            self.journal.add(at, upload);
        }
    }
}

impl Input {
    fn operation(&mut self, state: &ProcessState, operation: &Operation) {
        let op = operation.op;
        match &op.work {
            Work::Memcpy(copy)
                if copy.direction == Direction::HostToDevice
                    && copy.source == Residence::Pageable
                    && copy.bytes >= LEAST_BYTES
                    && state.selects_operation(operation) =>
            {
                let earlier = self.last.map_or(Timestamp(0), |(.., end)| end);
                self.finish(state);
                let exposed_ns =
                    op.span.end.since(operation.launched().max(self.kernels_until).max(earlier));
                let upload = Upload {
                    thread: op.thread,
                    site: operation.site,
                    bytes: copy.bytes,
                    exposed_ns,
                };
                self.last = Some((operation.launched(), upload, op.span.end));
            }
            Work::Kernel(_) | Work::Graph(_) => {
                if let Some((_, upload, end)) = &mut self.last {
                    let hidden_ns =
                        op.span.end.min(*end).since(op.span.start.max(self.kernels_until));
                    upload.exposed_ns = upload.exposed_ns.saturating_sub(hidden_ns);
                }
                self.kernels_until = self.kernels_until.max(op.span.end);
            }
            _ => {}
        }
    }

    /// `reported` bytes are in a finding on async copies, which has the same fix.
    pub fn report(&self, findings: &mut Findings, reported: Option<u64>) {
        let workload = findings.workload;
        let Some(steady) = &workload.steady else { return };
        let mut evidence = None;
        for (at, upload) in self.journal.iter().filter(|(at, _)| steady.has_call(*at)) {
            let first = || Evidence {
                at,
                thread: upload.thread,
                stack: self.stack.clone(),
                ..Evidence::default()
            };
            let evidence = evidence.get_or_insert_with(first);
            evidence.add(1, Some(upload.bytes), Some(upload.exposed_ns));
            let stack = stack_of(findings.state, upload.site).or(self.stack.as_ref());
            evidence.places.add(stack, upload.exposed_ns);
        }
        if let Some(evidence @ Evidence { bytes: Some(size), wasted_ns: Some(exposed_ns), .. }) =
            &evidence
            && reported < Some(*size)
            && evidence.count * 2 >= steady.count()
            && workload.share(*exposed_ns) >= LEAST_SHARE
        {
            let (size, took) = (bytes(size / steady.count()), workload.describe(*exposed_ns));
            let message = format!(
                "a step copies {size} to the GPU from pageable memory, which keeps kernels waiting for {took}"
            );
            findings.add(PAGEABLE_INPUT, evidence, message);
        }
    }
}
