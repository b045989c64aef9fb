//! What is wrong, with the evidence and the fix.

mod collectives;
mod compiling;
mod contexts;
mod copies;
mod error_codes;
mod evidence;
mod failures;
mod growth;
mod host;
mod input;
mod kernels;
mod last_places;
mod launching;
mod memory;
mod outcomes;
mod paging;
mod places;
mod recompiling;
mod remedies;
mod report;
mod rules;
mod syncs;
mod tensors;
mod turns;
mod workload;

use std::collections::BTreeMap;

use tracer_events::{Omitted, Severity, Timestamp};

pub(crate) use self::copies::{BLOCKING_BYTES, is_tiny_copy};
pub(crate) use self::error_codes::is_out_of_memory;
use self::evidence::Findings;
pub(crate) use self::kernels::KernelFault;
pub(crate) use self::launching::SHORT_PAUSE_NS;
pub(crate) use self::remedies::for_rule as remedy;
pub use self::report::{Audit, Finding};
pub(crate) use self::rules::LAUNCH_BOUND;
pub use self::rules::{RULES, Rule};
use self::workload::Workload;
use crate::SCHEMA;
#[allow(deprecated)]
pub use crate::deprecated::Auditing;
use crate::host::HostObserver;
use crate::model::{Observation, Observer, ProcessState};
use crate::steps::{self, FoundBy, StepFinder};
use crate::tensors::TensorObserver;

/// What the rules remember while they read one process.
#[derive(Default)]
pub(crate) struct AuditObserver {
    contexts: contexts::Contexts,
    turns: turns::Activity,
    memory: memory::Memory,
    growth: growth::Growth,
    copies: copies::Copies,
    launching: launching::Launching,
    syncs: syncs::Syncs,
    input: input::Input,
    compiling: compiling::Compiling,
    faults: paging::Faults,
    failures: failures::Failures,
    outcomes: outcomes::UnknownOutcomes,
}

impl Observer for AuditObserver {
    fn observe(&mut self, state: &ProcessState, observation: &Observation) {
        self.contexts.observe(state, observation);
        self.turns.observe(state, observation);
        self.memory.observe(state, observation);
        self.growth.observe(state, observation);
        // These go by what is launched between calls. The user has no say in what a compiler's autotuner does.
        if !observation.scope().is_compiling && !state.has_host_alone() {
            self.copies.observe(state, observation);
            self.launching.observe(state, observation);
            self.syncs.observe(state, observation);
            self.input.observe(state, observation);
        }
        self.compiling.observe(state, observation);
        self.faults.observe(state, observation);
        self.outcomes.observe(state, observation);
        if let Observation::Call(call) = observation
            && state.selects_call(call)
        {
            self.failures.add(state, call, &self.memory);
        }
    }

    fn finish(&mut self, state: &ProcessState) {
        self.syncs.finish(state);
        self.input.finish(state);
        self.launching.finish(state);
    }
}

/// The rules that a process's trace leaves blind.
fn notes(state: &ProcessState) -> impl Iterator<Item = String> {
    let blind = [
        (state.end.is_none(), "a trace is cut short, so no rule sees what came after its end"),
        (
            !state.saw_the_exit(),
            "a trace lacks its process's exit or has lost calls, so what was never freed or destroyed is unknown",
        ),
        (
            !state.saw_everything(),
            "a trace holds only part of its run, so unused contexts and foreign frees are not looked for",
        ),
        (
            state.has_paused && !state.records("between-windows") && !state.is_read_in_part(),
            "only capture windows were recorded, so a hang or a failure between them is not seen; the level production would show it",
        ),
        (
            state.is_sample(),
            "counts and times are those of the capture windows, which are a sample of the run",
        ),
        (
            state.has_paused && state.is_read_in_part(),
            "this is about the capture windows; for a hang or a failure between them, leave out --windows",
        ),
        (
            !state.records("gpu") && !state.has_unread_windows(),
            "GPU work was not recorded, so most rules of speed are blind",
        ),
        (
            state.records("exact-counters"),
            "exact counters spoil timing, so the rules of speed may mislead",
        ),
        (
            state.omits(Omitted::DeviceLaunches),
            "a GPU may have been busy between the recorded kernels, so launch-bound is not looked for",
        ),
        (
            state.filter.range.is_some() || state.filter.name.is_some(),
            "contexts, growth and stalls belong to no range or name, so the filters leave them out",
        ),
        (!state.records("memory"), "memory was not recorded, so its rules are blind"),
    ];
    blind
        .into_iter()
        .filter(|(holds, _)| *holds)
        .map(|(_, note)| note.into())
        .chain(
            state
                .lack_of_gpu_work()
                .filter(|_| state.has_host_alone() || state.lacks_its_windows())
                .map(String::from),
        )
        .chain(state.omissions())
}

/// Takes processes in any order.
pub struct AuditBuilder {
    origin: Timestamp,
    audit: Audit,
    turns: turns::Turns,
    pub(crate) collectives: collectives::Collectives,
    uses_steps: bool,
}

impl AuditBuilder {
    /// Times count from `origin`.
    pub fn new(origin: Timestamp) -> Self {
        let audit =
            Audit { schema: SCHEMA, complete: true, notes: Vec::new(), findings: Vec::new() };
        let (turns, collectives) = Default::default();
        Self { origin, audit, turns, collectives, uses_steps: true }
    }

    /// For the gate. What the rules find by steps depends on timing, and stored baselines lack it.
    #[must_use]
    pub fn without_steps(self) -> Self {
        Self { uses_steps: false, ..self }
    }

    pub(crate) fn add_process(
        &mut self,
        index: usize,
        state: &ProcessState,
        finder: &StepFinder,
        (sampled, tensors): (&HostObserver, &TensorObserver),
        rules: &AuditObserver,
    ) {
        let workload =
            &Workload::new(finder, finder.steps.as_ref().filter(|_| self.uses_steps), state);
        let (framework, origin, list) = (state.framework(), self.origin, &mut self.audit.findings);
        let findings = &mut Findings { state, workload, framework, origin, index, list };
        rules.contexts.report(findings);
        rules.memory.report(findings);
        rules.growth.report(findings, tensors);
        rules.copies.report(findings);
        let needless = rules.launching.report_syncs(findings);
        // A graph cannot hold a synchronisation, so those come first.
        if !rules.syncs.report(findings, needless) {
            rules.launching.report_stretches(findings);
        }
        // Without ranges of the program's own, the older signs take XLA's ranges for steps.
        let has_own_ranges =
            workload.steps.is_none_or(|steps| steps.found_by != FoundBy::Repetition);
        if !recompiling::report(findings) && has_own_ranges {
            rules.compiling.report(findings);
        }
        rules
            .input
            .report(findings, rules.copies.pageable().and_then(|async_copies| async_copies.bytes));
        kernels::report(findings);
        host::report(findings, sampled);
        last_places::report(findings, sampled);
        rules.faults.report(findings);
        let ran_out = tensors::report(findings, tensors);
        rules.failures.report(findings, ran_out);
        rules.outcomes.report(findings, rules.failures.has_fault);
        self.turns.add(&rules.turns, findings);
        self.audit.complete &= state.is_complete();
        if workload.steps.is_some() && workload.steady.is_none() {
            self.audit.notes.push(
                "the filters keep no steady step, which most rules for training loops need".into(),
            );
        }
        self.audit.notes.extend(notes(state).chain(finder.failure().map(steps::failure_note)));
    }

    pub fn finish(mut self) -> Audit {
        self.audit.findings.extend(self.turns.findings());
        self.collectives.report(self.origin, &mut self.audit.findings, &mut self.audit.notes);
        let place = |rule| RULES.iter().position(|known| known.id == rule);
        // Of the notes, the rule with most time at stake comes first.
        let mut stakes = BTreeMap::new();
        for note in self.audit.findings.iter().filter(|finding| finding.severity == Severity::Note)
        {
            let most = stakes.entry((note.rule, note.severity)).or_default();
            *most = note.wasted_ns.max(*most);
        }
        self.audit.findings.sort_by_cached_key(|finding| {
            let weight = (finding.wasted_ns, finding.bytes);
            (
                std::cmp::Reverse(finding.severity),
                std::cmp::Reverse(stakes.get(&(finding.rule, finding.severity)).copied()),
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
