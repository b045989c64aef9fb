//! Judges one side against another.

use std::collections::BTreeSet;

use serde::Serialize;

use super::caveat::Caveat;
use super::change::{Change, Verdict};
use super::metric::{Metric, Subject};
use super::policy::Policy;
use super::run_set::RunSet;
use super::sequence::{self, Divergence};
use super::timing::{self, Detectable};
use super::{comparable, structure};
use crate::SCHEMA;

/// The comparison as its JSON has it. No field may be renamed.
#[derive(Debug, Serialize)]
pub struct Comparison {
    pub schema: u32,
    pub passed: bool,
    pub runs_before: usize,
    pub runs_after: usize,
    /// How many figures were compared.
    pub counts: usize,
    pub timings: usize,
    /// Regressions first, and among those the ones that explain most.
    pub changes: Vec<Change>,
    pub parting: Option<Divergence>,
    /// Empty with too few runs.
    pub detectable: Vec<Detectable>,
    pub notes: Vec<String>,
}

pub fn compare(before: &RunSet, after: &RunSet, policy: &Policy) -> Comparison {
    let mut notes: Vec<_> = policy.unmatched([before, after]).collect();
    for (when, side) in [("before", before), ("after", after)] {
        if let Some(throttling) = side.throttling() {
            notes.push(format!("{when} the change, {throttling}, which makes kernels slower"));
        }
    }
    let mut changes: Vec<_> = policy.over_budget(after).collect();
    // Such counts stay in the sides, since they weigh the kernels' times.
    let by_chance = comparable::note_on(Caveat::ChanceWindows, [before, after]);
    let is_judged = |subject: &Subject| {
        let is_new_failure = subject.metric == Metric::FailedCalls && before.median(subject) == 0;
        by_chance.is_none() || !Caveat::ChanceWindows.spoils(subject) || is_new_failure
    };
    notes.extend(by_chance.clone());
    let ([before, after], left_out) = &comparable::reduce(before, after);
    notes.extend_from_slice(left_out);
    let (renames, before) = structure::follow_renames(before, after);
    changes.extend(renames.into_iter().filter(|rename| !policy.ignores(&rename.subject)));
    let counted: BTreeSet<_> = before
        .figures
        .keys()
        .chain(after.figures.keys())
        .filter(|subject| !subject.metric.is_time() && !policy.ignores(subject))
        .filter(|subject| is_judged(subject))
        .collect();
    changes.extend(structure::compare(&counted, &before, after, policy));
    let mut timed = timing::compare(&before, after, policy);
    timed.detectable.retain(|one| is_judged(&one.subject));
    changes.extend(timed.changes.into_iter().filter(|change| is_judged(&change.subject)));
    notes.extend(timed.notes);

    changes.sort_by_key(|change| {
        (
            change.verdict,
            change.kind != "over-budget",
            change.subject.metric.precedence(),
            change.subject.range.is_some(),
            std::cmp::Reverse(change.weight),
        )
    });
    let moves_launches = changes.iter().any(|change| {
        matches!(change.subject.metric, Metric::Launches | Metric::Copies | Metric::Memsets)
            && change.kind != "renamed"
    });
    Comparison {
        schema: SCHEMA,
        passed: changes.iter().all(|change| change.verdict != Verdict::Regression),
        runs_before: before.runs,
        runs_after: after.runs,
        counts: counted.len(),
        timings: timed.compared,
        changes,
        parting: if moves_launches {
            sequence::divergence(&before.sequences, &after.sequences)
        } else {
            None
        },
        detectable: timed.detectable,
        notes,
    }
}
