//! From the processes' windows to the explanation.

use std::collections::BTreeSet;

use tracer_events::Severity;

use super::advice::choice;
use super::critical_path;
use super::model::job::Job;
use super::model::meetings::Meetings;
use super::model::{by_matching, by_order, shared_gpus};
use super::notes;
use super::record::loading;
use super::record::recorder::Recorder;
use super::record::sampling;
use super::record::window::Window;
use super::report::{Explanation, ModelledSteps, Times};
use super::what_if::changes::{Change, Unmatched};
use crate::SCHEMA;
use crate::audit::Finding;
use crate::collectives::Matcher;
use crate::identity::ProcessIdentity;
use crate::kernel_lines::SampleSums;
use crate::model::ProcessState;
use crate::steps::StepFinder;
use crate::summary::SlowSteps;
use crate::units::{count, percent, time};

/// A replay that is further off gives no figures.
const MOST_ERROR: f64 = 0.05;
/// What is modelled of one process, and of all together, unless four steps have more.
const SAMPLED_OPERATIONS: u64 = 30_000;
const SAMPLED_OF_ALL: u64 = 300_000;
/// Each takes about half a KiB.
const MOST_OPERATIONS: u64 = 2_000_000;

/// From inside each kernel on the critical path.
const QUOTED_LINES: usize = 3;

/// What a user asks for beside the advice.
#[derive(Default)]
#[non_exhaustive]
pub struct Question {
    pub changes: Vec<Change>,
    /// The audit's rules that are to give no advice.
    pub allowed: Vec<String>,
    /// Leave the tracer's cost in.
    pub is_as_traced: bool,
    /// For [`super::CriticalPath::slices`].
    pub wants_slices: bool,
}

/// Takes processes in any order.
pub struct Explainer {
    sampled_operations: u64,
    operations: u64,
    windows: Vec<(usize, Window)>,
    pub(crate) collectives: Matcher,
    pub(crate) kernel_samples: SampleSums,
    /// The first by the order of the processes.
    refusal: Option<(usize, String)>,
    is_filtered: bool,
    has_paused: bool,
    lacks_ranks: bool,
    /// Some process has had GPU work, but the filters keep none of its steps.
    is_filtered_away: bool,
}

/// What rules out a model of the process.
fn lack(state: &ProcessState, finder: &StepFinder, recorder: &Recorder) -> Option<String> {
    if !state.records("gpu") {
        return Some("its GPU work was not recorded; use the default level".into());
    }
    if state.lacks_its_windows() {
        return Some(
            "its trace has no capture window; `tracer start` opens one in a running job".into(),
        );
    }
    if state.records("exact-counters") {
        return Some(
            "exact counters make its kernels run one at a time; record without them".into(),
        );
    }
    if finder.has_only_pieces {
        return Some(
            "its capture windows hold only pieces of steps; make a window several steps long"
                .into(),
        );
    }
    let error = recorder.failure().or(finder.failure()).or(state.order_failure.as_deref())?;
    Some(format!("a temporary file failed: {error}; set TMPDIR to a folder with room"))
}

impl Explainer {
    /// For a job of so many processes.
    pub fn new(processes: usize) -> Self {
        let sampled_operations = SAMPLED_OPERATIONS.min(SAMPLED_OF_ALL / processes.max(1) as u64);
        let (operations, windows, refusal, is_filtered, is_filtered_away) = Default::default();
        Self {
            sampled_operations,
            operations,
            windows,
            collectives: Matcher::default(),
            kernel_samples: SampleSums::default(),
            refusal,
            is_filtered,
            has_paused: false,
            lacks_ranks: false,
            is_filtered_away,
        }
    }

    fn window(
        &mut self,
        state: &ProcessState,
        finder: &StepFinder,
        recorder: &Recorder,
    ) -> Result<Option<Window>, String> {
        if let Some(reason) = lack(state, finder, recorder) {
            return Err(reason);
        }
        let Some(choice) = sampling::choose(state, finder, self.sampled_operations) else {
            self.is_filtered_away |= finder.operations.span.is_some();
            return Ok(None);
        };
        self.operations += choice.operations.end - choice.operations.start;
        if self.operations > MOST_OPERATIONS {
            let most = count(MOST_OPERATIONS);
            return Err(format!(
                "with it there are over {most} GPU operations to replay; choose less with --steps, or with --from and --to"
            ));
        }
        Ok(Some(loading::load(state, finder, recorder, choice)?))
    }

    pub(crate) fn add_process(
        &mut self,
        index: usize,
        state: &ProcessState,
        finder: &StepFinder,
        recorder: &Recorder,
        slow: SlowSteps,
    ) {
        self.has_paused |= state.has_paused;
        self.is_filtered |= state.filter.name.is_some() || state.filter.range.is_some();
        match self.window(state, finder, recorder) {
            Ok(Some(window)) => {
                let devices: BTreeSet<_> = state
                    .contexts
                    .iter()
                    .filter(|life| window.uses(life.created.id))
                    .map(|life| life.created.device)
                    .collect();
                let known = devices.into_iter().filter(|device| state.devices.contains_key(device));
                let gpus = known.map(|device| state.gpu_key(device)).collect();
                self.windows.push((index, Window { slow, gpus, ..window }));
            }
            Ok(None) => {}
            Err(reason) => self.refuse(index, (&state.process).into(), &reason),
        }
    }

    /// There will be no figures, because of the process with this index.
    pub fn refuse(&mut self, index: usize, process: ProcessIdentity, reason: &str) {
        if self.refusal.as_ref().is_none_or(|(first, _)| index < *first) {
            self.refusal = Some((index, format!("{process} cannot be replayed, since {reason}")));
        }
    }

    fn job(&mut self, is_traced: bool) -> Result<Job, String> {
        if let Some((_, reason)) = self.refusal.take() {
            return Err(reason);
        }
        let mut windows = std::mem::take(&mut self.windows);
        windows.sort_by_key(|(index, _)| *index);
        // Beside a loop, a process without one only sets something up.
        if windows.iter().any(|(_, window)| window.has_steps()) {
            windows.retain(|(_, window)| window.has_steps());
        }
        if windows.is_empty() {
            return Err(match self.is_filtered_away {
                true => "the filters keep no whole step".into(),
                false => "nothing ran on a GPU".into(),
            });
        }
        shared_gpus::mark(&mut windows);
        let matching = std::mem::take(&mut self.collectives).finish();
        self.lacks_ranks = matching.groups.values().any(|group| group.lacks_ranks());
        let mut meetings = match by_matching::has_nccl(&matching) {
            true => Meetings::none(windows.len()),
            false => by_order::meetings(&Vec::from_iter(windows.iter().map(|(_, window)| window))).ok_or(
                "the ranks' communication kernels differ, so it is unknown which belong together; trace with the part collectives, which the default level has",
            )?,
        };
        by_matching::add(&mut meetings, &matching, &windows)?;
        if windows.len() > 1 && windows.iter().any(|(_, window)| notes::waits_in_unseen_mpi(window))
        {
            return Err("the ranks wait for each other in MPI, whose calls are not in the trace; trace with the part collectives, which the default level has".into());
        }
        if !meetings
            .keep_shared_steps(&mut Vec::from_iter(windows.iter_mut().map(|(_, window)| window)))
        {
            return Err(
                "the ranks' samples of steps have too few in common; choose some with --steps"
                    .into(),
            );
        }
        Job::new(windows, meetings, is_traced).ok_or(
            "the trace's times contradict the order of its calls, as when a clock was set".into(),
        )
    }

    /// `findings` are the audit's, of the same processes.
    pub fn finish(
        mut self,
        findings: &[Finding],
        question: &Question,
    ) -> Result<Explanation, Unmatched> {
        let errors = findings.iter().filter(|finding| finding.severity == Severity::Error);
        let audit_errors = errors.map(|finding| finding.message.clone()).collect();
        let mut report = Explanation { schema: SCHEMA, audit_errors, ..Explanation::default() };
        let job = match self.job(question.is_as_traced) {
            Ok(job) => job,
            Err(reason) => return Ok(Explanation { refusal: Some(reason), ..report }),
        };
        let (unchanged, mut changed) = (job.no_effects(), job.no_effects());
        let mut changes = Vec::from_iter(&question.changes);
        changes.sort_by_key(|change| change.order());
        report.changes = changes
            .iter()
            .map(|change| change.apply(&job, &mut changed))
            .collect::<Result<_, _>>()?;

        let (slowest, measured_ns) = job.slowest(&unchanged, &job.graph.measured);
        let window = &job.processes[slowest].window;
        let steps = window.population.steps;
        let scale = match window.has_steps() && measured_ns > 0.0 {
            true => window.population.total_ns as f64 / steps as f64 / measured_ns,
            false => 1.0,
        };
        let numbers = || window.counted_steps().map(|step| step.number);
        let numbers = (numbers().count() as u64, numbers().next().zip(numbers().last()));
        report.steps = Some(ModelledSteps {
            count: steps,
            count_with_slow: window.population.steps_after_warm_up,
            mean_with_slow_ns: (window.population.after_warm_up_ns
                / window.population.steps_after_warm_up)
                .max((measured_ns * scale) as u64),
            modelled: numbers.0,
            numbers: numbers.1.filter(|_| window.has_steps()),
        });
        let traced = job.replay_as(&unchanged, true);
        let mut figures = [Some(measured_ns), Some(traced.step_ns), None, None];
        let error = (traced.step_ns - measured_ns) / measured_ns.max(1.0);
        if error.abs() > MOST_ERROR {
            let [replayed, measured] =
                [traced.step_ns, measured_ns].map(|ns| time((ns * scale) as u64));
            report.refusal = Some(format!(
                "the replay takes {replayed} where {measured} was measured, which is off by {}; the GPU or the host waited for something that the trace lacks, such as another process's work",
                percent(error.abs())
            ));
        } else {
            let slices = if question.wants_slices {
                critical_path::slices(&job, &traced)
            } else {
                Vec::new()
            };
            let replay = if job.is_traced { traced } else { job.replay(&unchanged) };
            figures[2] = Some(replay.step_ns);
            let mut path = critical_path::split(&job, &replay, scale, !self.is_filtered);
            path.slices = slices;
            let inside = self.kernel_samples.tables();
            for kernel in path.kernels.iter_mut().filter(|kernel| kernel.critical_ns > 0) {
                kernel.lines = inside.lines_of(&kernel.name).take(QUOTED_LINES).cloned().collect();
            }
            if changes.is_empty() {
                choice::give(
                    &mut report,
                    &job,
                    &replay,
                    scale,
                    findings,
                    &question.allowed,
                    self.is_filtered,
                );
            } else {
                figures[3] = Some(job.replay(&changed).step_ns);
            }
            report.has_few_samples = notes::has_few_samples(
                &job.processes[replay.slowest].window,
                &path,
                &report.advice,
            );
            let advice = changes.is_empty().then_some(&report.advice[..]);
            report.notes.extend(notes::of_path(
                &job.processes[replay.slowest].window,
                &path,
                advice,
            ));
            report.critical_path = Some(path);
        }
        [report.step, report.all] = [1.0, steps as f64].map(|steps| {
            let [measured_ns, replayed_ns, untraced_ns, predicted_ns] =
                figures.map(|ns| Some((ns? * scale * steps).round() as u64));
            Times { measured_ns, replayed_ns, untraced_ns, predicted_ns }
        });
        report.notes.extend(notes::of_job(&job, self.is_filtered, self.lacks_ranks));
        if self.has_paused {
            report.notes.push(notes::of_one_window(scale));
        }
        Ok(report)
    }
}
