//! Compares two sides, if they can be compared.

use anyhow::{Context, Result, ensure};
use tracer_analysis::gate::{Comparison, FullComparison, Measured, RunSet, compare};

use super::other_tools;
use crate::config::{Config, Judge};

pub fn judge(before: &Measured, after: &Measured, config: &Config) -> Result<FullComparison> {
    let mut full =
        FullComparison::new(compare_runs(&before.runs, &after.runs, config)?, before, after);
    full.mixes_tools = other_tools::are_mixed(&before.runs, &after.runs);
    if config.check.judge == Judge::Time {
        ensure!(
            [before, after].iter().all(|side| side.runs.environment.records("gpu")),
            "to judge by time, GPU work must be recorded; use --record default"
        );
        ensure!(
            full.steps.is_some()
                || [before, after].iter().all(|side| !side.runs.has_chance_windows()),
            "a sample of the run can be judged only by the time of a step, and these runs have no step in common; make a capture window several steps long"
        );
        full.judge_by_time(before, after, &config.check.policy());
    }
    Ok(full)
}

fn compare_runs(before: &RunSet, after: &RunSet, config: &Config) -> Result<Comparison> {
    let common = other_tools::common(before, after)?;
    let (before, after) = common.as_ref().map_or((before, after), |(a, b, _)| (a, b));
    let (was, is) =
        (&before.environment.without_later_parts(), &after.environment.without_later_parts());
    ensure!(
        was.record == is.record,
        "the two sides were recorded with different settings: {}",
        is.differences(was)
    );
    ensure!(
        before.warm_up == after.warm_up,
        "the two sides leave out different warm-ups, {} and {}",
        before.warm_up,
        after.warm_up
    );
    let mut comparison = compare(before, after, &config.check.policy());
    if was != is {
        comparison
            .notes
            .push(format!("libraries may have chosen other kernels: {}", is.differences(was)));
    }
    comparison.notes.extend(common.map(|(.., note)| note));
    Ok(comparison)
}

/// Compares the only two, or else each pair of one machine, and returns the worst.
pub fn judge_sections(
    before: &[Measured],
    after: &[Measured],
    config: &Config,
) -> Result<FullComparison> {
    if let ([before], [after]) = (before, after) {
        return judge(before, after, config);
    }
    let mut judged = Vec::new();
    for a in before {
        for b in after.iter().filter(|b| a.runs.environment.is_same_machine(&b.runs.environment)) {
            judged.push((judge(a, b, config)?, &a.runs.environment));
        }
    }
    let worst = judged
        .into_iter()
        .min_by_key(|(one, _)| (one.comparison.passed, one.comparison.changes.is_empty()));
    let (mut full, machine) = worst.with_context(|| {
        format!(
            "no section matches: {}",
            after[0].runs.environment.differences(&before[0].runs.environment)
        )
    })?;
    full.comparison.notes.push(format!(
        "of the sections that both sides have, this is the worst: {}, CUDA {}",
        machine.gpu, machine.cuda
    ));
    Ok(full)
}
