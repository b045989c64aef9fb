//! The host's causes of idle time: in the whole run, in its steps, and in each listed stall.

use std::cmp::Reverse;

use tracer_events::{Span, ThreadState};

use super::observer::SummaryObserver;
use super::report::GpuTime;
use super::step_report::{GapRow, StepReport};
use crate::host::{CauseSums, HostCause, HostObserver, HostSamples, Waiting};
use crate::model::ProcessState;
use crate::steps::{SteadySteps, Steps};

/// Over all processes.
const MOST_ROWS: usize = 200;

/// The idle time before the next launch had returned.
fn late_ns(time: &GpuTime) -> u64 {
    let idle = &time.idle;
    [idle.host_late_ns, idle.synchronisation_ns, idle.allocation_ns, idle.setup_ns]
        .into_iter()
        .fold(0, u64::saturating_add)
}

pub fn whole_lateness(observed: &SummaryObserver) -> u64 {
    observed
        .clocks
        .gpus
        .values()
        .map(|gpu| late_ns(&gpu.times.report()))
        .fold(0, u64::saturating_add)
}

/// The rows, and how much of them is the tracer's own.
fn listed(sums: &CauseSums, state: &ProcessState) -> (Vec<HostCause>, u64) {
    let mut rows = sums.rows(state);
    let own = rows.iter().filter(|row| row.state == Waiting::Thread(ThreadState::InTracer));
    let tracer_ns = own.map(|row| row.idle_ns).fold(0, u64::saturating_add);
    rows.truncate(MOST_ROWS);
    (rows, tracer_ns)
}

#[derive(Clone, Default)]
pub struct HostTables {
    pub causes: Vec<HostCause>,
    /// Without GPU work.
    pub times: Vec<HostCause>,
    /// `None` if the host was not sampled.
    pub samples: Option<HostSamples>,
}

impl HostTables {
    pub fn of(state: &ProcessState, host: &HostObserver, observed: &SummaryObserver) -> Self {
        let Some(sampling) = &host.sampling else { return Self::default() };
        let (causes, tracer_ns) =
            listed(&host.sums(|gap| gap.nanoseconds(), Some(whole_lateness(observed))), state);
        let failure = host
            .failure()
            .map(|error| format!("Causes are missing, since a temporary file failed: {error}"));
        let missing = sampling.missing.iter().cloned().chain(failure).collect();
        let (samples, torn, sampler_cpu_ns) = (host.samples, sampling.torn, sampling.cpu_ns);
        Self {
            causes,
            times: listed(&host.times(|at| state.filter.has_time(at)), state).0,
            samples: Some(HostSamples { samples, torn, sampler_cpu_ns, tracer_ns, missing }),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        let Some(more) = &other.samples else { return };
        for (rows, more) in [(&mut self.causes, &other.causes), (&mut self.times, &other.times)] {
            rows.extend(more.iter().cloned());
            rows.sort_by_key(|row| (Reverse(row.idle_ns), row.process.rank, row.process.pid));
            rows.truncate(MOST_ROWS);
        }
        let all = self.samples.get_or_insert_default();
        for (sum, more) in [
            (&mut all.samples, more.samples),
            (&mut all.torn, more.torn),
            (&mut all.sampler_cpu_ns, more.sampler_cpu_ns),
            (&mut all.tracer_ns, more.tracer_ns),
        ] {
            *sum = sum.saturating_add(more);
        }
        all.missing.extend(more.missing.iter().cloned());
        all.missing.sort();
        all.missing.dedup();
    }
}

/// Of a gap or a slow step: the cause of over a third of `nanoseconds`.
fn main_cause(
    state: &ProcessState,
    host: &HostObserver,
    (at_ns, duration_ns): (u64, u64),
    nanoseconds: u64,
) -> Option<HostCause> {
    let start = state.process.origin().plus(at_ns);
    let stall = Span::new(start, start.plus(duration_ns));
    let main = host.sums(|gap| gap.overlap(stall), None).rows(state).into_iter().next();
    main.filter(|cause| {
        cause.idle_ns > nanoseconds / 3 && cause.samples >= HostCause::LEAST_SAMPLES
    })
}

pub fn add_to_gaps(gaps: &mut [GapRow], state: &ProcessState, host: &HostObserver) {
    for gap in gaps {
        gap.cause = main_cause(state, host, (gap.at_ns, gap.duration_ns), gap.duration_ns);
    }
}

/// Without GPU work, a slow step's cause is where it spent most time beyond the usual.
fn add_times(
    report: &mut StepReport,
    steady: &SteadySteps,
    state: &ProcessState,
    host: &HostObserver,
) {
    let (usual, _) = listed(&host.times(|at| steady.has_call(at)), state);
    let extra_ns = |row: &HostCause| {
        let same = usual.iter().find(|one| (&one.place, one.state) == (&row.place, row.state));
        row.idle_ns.saturating_sub(same.map_or(0, |same| same.idle_ns / steady.count()))
    };
    for slow in &mut report.slow.longest {
        let start = state.process.origin().plus(slow.at_ns);
        let rows = host.times(|at| (start..start.plus(slow.duration_ns)).contains(&at)).rows(state);
        slow.cause = rows.into_iter().max_by_key(extra_ns).filter(|row| {
            extra_ns(row) > slow.extra_ns / 3 && row.samples >= HostCause::LEAST_SAMPLES
        });
    }
    report.steady.host_times = usual;
}

pub fn add_to_steps(
    report: &mut StepReport,
    steps: &Steps,
    steady: &SteadySteps,
    state: &ProcessState,
    host: &HostObserver,
) {
    if host.sampling.is_none() {
        return;
    }
    if !report.has_gpu_work {
        return add_times(report, steady, state, host);
    }
    let sums = host.sums(|gap| steady.overlap(gap), Some(late_ns(&report.steady.gpu_time)));
    (report.steady.host_causes, report.steady.tracer_ns) = listed(&sums, state);
    for slow in &mut report.slow.longest {
        slow.cause = main_cause(state, host, (slow.at_ns, slow.duration_ns), slow.extra_ns);
    }
    if let Some((warm, count)) = steps.after_warm_up(&state.filter) {
        let each = |row: HostCause| HostCause { idle_ns: row.idle_ns / count, ..row };
        let (rows, _) = listed(&host.sums(|gap| gap.overlap(warm), None), state);
        report.mean_host_causes = Some(rows.into_iter().map(each).collect());
    }
}
