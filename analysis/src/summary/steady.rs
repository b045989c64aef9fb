//! Adds up the steady steps of one process.

use super::activity::LATE;
use super::observer::SummaryObserver;
use super::stalls::{self, Usual};
use super::steady_sums::SteadySums;
use super::step_report::{ProcessSteps, Steady, StepReport};
use super::tables::Sums;
use crate::lines::LineSums;
use crate::model::ProcessState;
use crate::pieces;
use crate::steps::{FoundBy, SteadySteps, StepFinder};

/// It uses so many threads beside this one.
pub fn report(
    state: &ProcessState,
    finder: &StepFinder,
    steady: &SteadySteps,
    observed: &SummaryObserver,
    threads: usize,
) -> Option<StepReport> {
    let steps = finder.steps.as_ref().filter(|_| observed.failure().is_none())?;
    let warm = steps.span(steps.warm_up + 1..=u64::MAX)?.gpu;
    let add_up = |piece| {
        let mut sums = SteadySums::default();
        sums.add_operations(steady, &finder.operations, !state.sites.is_empty(), piece);
        sums.add_calls(steady, observed, piece);
        sums.add_gpu_time(steady, observed, warm, piece);
        sums
    };
    let SteadySums { stats, delays, sites, mut times, counted_ns, before_ns, after_ns } =
        pieces::walk(threads, add_up, SteadySums::merged);
    let (mut sums, mut lines) = (Sums::default(), LineSums::default());
    sums.delays = delays;
    for ((section, name), stat) in &stats {
        sums.add(*section, state.names.text(*name), stat, true);
    }
    lines.add(state, &sites);
    // A range can begin before the first operation of all, and end after the last.
    if state.filter.range.is_none() && state.filter.name.is_none() {
        for counted_ns in counted_ns.into_iter().filter(|counted_ns| *counted_ns > 0) {
            times.add(LATE, steady.times.total.saturating_sub(counted_ns));
        }
    }

    let count = steady.count();
    let [p5_ns, median_ns, p95_ns] = steady.times.quantiles([5, 50, 95]);
    let (totals, gpu_time) = (sums.counts.clone(), times.report());
    let operations = (totals.kernels + totals.graphs + totals.memcpys + totals.memsets) / count;
    let usual = Usual { nanoseconds: median_ns, operations, work_ns: totals.gpu_ns() / count };
    let (found_by, range) = match &steps.found_by {
        FoundBy::Ranges(name) => ("ranges", Some(name.clone())),
        FoundBy::Repetition => ("repetition", None),
    };
    let (process, busy_ns) =
        (crate::ProcessIdentity::from(&state.process), gpu_time.busy_ns / count);
    Some(StepReport {
        process: process.clone(),
        found_by,
        range,
        are_whole: steps.are_whole,
        has_gpu_work: !state.has_host_alone(),
        count: steps.count(),
        warm_up: steps.warm_up,
        warm_up_ns: warm.start.since(state.process.origin()),
        warm_up_gpu_ns: before_ns,
        lacks_start: state.process.kept_from.is_some()
            || finder.operations.pauses.first().is_some_and(|(index, _)| *index == 0),
        median_ns,
        p5_ns,
        p95_ns,
        max_ns: steady.times.max,
        steady: Steady {
            count,
            total_ns: steady.times.total,
            gpu_time,
            unexplained_wait_ns: times.unexplained_wait_ns(),
            totals,
            tables: sums.tables(),
            lines: lines.tables(),
            host_causes: Vec::new(),
            tracer_ns: 0,
            host_times: Vec::new(),
        },
        slow: stalls::slow_steps(steps, &usual, finder, state),
        between_ns: steady.between_ns,
        between_gpu_ns: finder.operations.work_ns(steady.interludes.iter().copied()),
        after_gpu_ns: after_ns,
        processes: vec![ProcessSteps { process, count: steps.count(), median_ns, busy_ns }],
        mean_host_causes: None,
    })
}
