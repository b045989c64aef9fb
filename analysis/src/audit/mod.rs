//! What is wrong, with the evidence and the fix.

mod contexts;
mod copies;
mod failures;
mod growth;
mod launching;
mod memory;
mod paging;
mod rules;
mod turns;

use serde::Serialize;
use tracer_events::{ContextId, End, GpuOp, Severity, Stack, ThreadId, Timestamp};

pub use self::rules::{RULES, Rule};
use crate::scene::{Call, Happening, Scene};
use crate::{SCHEMA, Studied, Who};

/// The audit as its JSON has it. No field may be renamed.
#[derive(Debug, Serialize)]
pub struct Audit {
    pub schema: u32,
    /// Every process ended in order, and nothing was lost.
    pub complete: bool,
    /// The rules that the traces leave blind.
    pub notes: Vec<String>,
    /// The most severe first.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub rule: &'static str,
    pub severity: Severity,
    pub message: String,
    /// More lines of evidence.
    pub details: Vec<String>,
    pub fix: &'static str,
    pub process: Who,
    pub thread: Option<u32>,
    pub thread_name: Option<String>,
    pub context: Option<u32>,
    /// Of the first time that it happened, since the trace began.
    pub at_ns: u64,
    /// How many times it did.
    pub count: u64,
    pub bytes: Option<u64>,
    pub wasted_ns: Option<u64>,
    /// Innermost first.
    pub stack: Vec<String>,
    /// Of its process, as given to [`Auditing::add`].
    #[serde(skip)]
    pub index: usize,
}

/// Where and how often something happened.
#[derive(Clone, Default)]
struct Evidence {
    at: Timestamp,
    thread: Option<ThreadId>,
    context: Option<ContextId>,
    stack: Option<Stack>,
    count: u64,
    bytes: Option<u64>,
    wasted_ns: Option<u64>,
    details: Vec<String>,
}

impl Evidence {
    /// With a count of 0.
    fn of_call(call: &Call) -> Self {
        let stack = call.args.and_then(|args| args.stack.clone());
        Self {
            at: call.span.start,
            thread: Some(call.thread),
            context: call.context,
            stack,
            ..Self::default()
        }
    }

    fn of_operation(operation: &GpuOp) -> Self {
        Self {
            at: operation.span.start,
            thread: operation.thread,
            context: Some(operation.place.context),
            ..Self::default()
        }
    }

    fn add(&mut self, count: u64, bytes: Option<u64>, wasted_ns: Option<u64>) {
        let sum = |total: Option<u64>, more: Option<u64>| {
            more.map(|more| more.saturating_add(total.unwrap_or(0))).or(total)
        };
        (self.count, self.bytes, self.wasted_ns) =
            (self.count + count, sum(self.bytes, bytes), sum(self.wasted_ns, wasted_ns));
    }
}

/// The first says where, and the rest add to how much.
fn merge(total: &mut Option<Evidence>, more: &Evidence) {
    match total {
        Some(total) => total.add(more.count, more.bytes, more.wasted_ns),
        None => *total = Some(more.clone()),
    }
}

/// One process's findings, as the rules make them.
struct Findings<'a> {
    scene: &'a Scene,
    origin: Timestamp,
    index: usize,
    list: &'a mut Vec<Finding>,
}

impl Findings<'_> {
    fn add(&mut self, rule: &Rule, evidence: &Evidence, message: String) -> &mut Finding {
        let last = self.list.len();
        self.list.push(Finding {
            rule: rule.id,
            severity: rule.severity,
            message,
            details: evidence.details.clone(),
            fix: rule.fix,
            process: (&self.scene.process).into(),
            thread: evidence.thread.map(|thread| thread.0),
            thread_name: evidence.thread.map(|thread| self.scene.threads.name(thread).into()),
            context: evidence.context.map(|context| context.0),
            at_ns: evidence.at.since(self.origin),
            count: evidence.count.max(1),
            bytes: evidence.bytes,
            wasted_ns: evidence.wasted_ns,
            stack: evidence
                .stack
                .iter()
                .flat_map(|stack| stack.lines())
                .map(String::from)
                .collect(),
            index: self.index,
        });
        &mut self.list[last]
    }
}

/// What the rules remember while they read one process.
#[derive(Default)]
pub(crate) struct Auditor {
    contexts: contexts::Contexts,
    turns: turns::Activity,
    memory: memory::Memory,
    growth: growth::Growth,
    copies: copies::Copies,
    launching: launching::Launching,
    faults: paging::Faults,
    failures: failures::Failures,
}

impl Auditor {
    pub(crate) fn see(&mut self, scene: &Scene, happening: &Happening) {
        self.contexts.see(happening);
        self.turns.see(happening);
        self.memory.see(scene, happening);
        self.growth.see(scene, happening);
        self.copies.see(happening);
        self.launching.see(scene, happening);
        self.faults.see(scene, happening);
        self.failures.see(scene, happening, &self.memory);
    }
}

/// Takes processes in any order.
pub struct Auditing {
    origin: Timestamp,
    audit: Audit,
    turns: turns::Turns,
}

impl Auditing {
    /// Times count from `origin`.
    pub fn new(origin: Timestamp) -> Self {
        let audit =
            Audit { schema: SCHEMA, complete: true, notes: Vec::new(), findings: Vec::new() };
        Self { origin, audit, turns: turns::Turns::default() }
    }

    /// Does nothing unless [`crate::Study::with_audit`]. `index` orders the processes.
    pub fn add(&mut self, index: usize, Studied { scene, auditor, .. }: &Studied) {
        let Some(auditor) = auditor else { return };
        let findings =
            &mut Findings { scene, origin: self.origin, index, list: &mut self.audit.findings };
        auditor.contexts.report(findings);
        auditor.memory.report(findings);
        auditor.growth.report(findings);
        auditor.copies.report(findings);
        auditor.launching.report(findings);
        auditor.faults.report(findings);
        auditor.failures.report(findings);
        self.turns.add(&auditor.turns, findings);

        self.audit.complete &= scene.end.as_ref().is_some_and(End::is_complete);
        let blind = [
            (scene.end.is_none(), "a trace is cut short, so no rule sees what came after its end"),
            (
                !scene.saw_the_exit(),
                "a trace lacks its process's exit or has lost calls, so what was never freed or destroyed is unknown",
            ),
            (
                !scene.saw_everything(),
                "a trace holds only part of its run, so unused contexts and foreign frees are not looked for",
            ),
            (!scene.records("gpu"), "GPU work was not recorded, so most rules of speed are blind"),
            (
                scene.records("exact-counters"),
                "exact counters spoil timing, so the rules of speed may mislead",
            ),
            (!scene.records("memory"), "memory was not recorded, so its rules are blind"),
        ];
        self.audit
            .notes
            .extend(blind.into_iter().filter(|(holds, _)| *holds).map(|(_, note)| note.into()));
    }

    pub fn finish(mut self) -> Audit {
        self.audit.findings.extend(self.turns.findings());
        let place = |rule| RULES.iter().position(|known| known.id == rule);
        self.audit.findings.sort_by_cached_key(|finding| {
            let weight = (finding.wasted_ns, finding.bytes);
            (
                std::cmp::Reverse(finding.severity),
                place(finding.rule),
                std::cmp::Reverse(weight),
                finding.index,
                finding.at_ns,
                finding.message.clone(),
            )
        });
        self.audit.notes.sort();
        self.audit.notes.dedup();
        self.audit
    }
}
