//! The regression gate: what a run did and how long that took, and what changed between two sides.
//! `docs/ci.md` gives the method.

mod names;
mod profile;
mod profiler;
mod sequence;
mod side;
mod structure;
mod timing;

use std::collections::BTreeSet;

use serde::Serialize;

pub use self::profile::Profile;
pub(crate) use self::profiler::Profiler;
pub use self::sequence::{Parting, Sequence, Step};
pub use self::side::{Environment, Metric, Side, Subject, Values};
pub use self::timing::{Detectable, LEAST_RUNS};
use crate::{Matcher, SCHEMA};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Regression,
    /// It neither fails nor is better.
    Information,
    Improvement,
}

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
    pub parting: Option<Parting>,
    /// Empty with too few runs.
    pub detectable: Vec<Detectable>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub verdict: Verdict,
    #[serde(flatten)]
    pub subject: Subject,
    /// `changed`, `new`, `gone`, `renamed` or `over-budget`.
    pub kind: &'static str,
    pub message: String,
    pub before: u64,
    pub after: u64,
    /// The NVTX ranges that it is in.
    pub ranges: Vec<String>,
    /// For a time: the relative change, with its interval.
    pub change: Option<[f64; 3]>,
    /// By how much it orders the changes of one metric.
    #[serde(skip)]
    weight: u64,
}

/// A pattern as it was written, for `METRIC NAME`.
#[derive(Clone)]
pub struct Pattern(pub String, pub Matcher);

#[derive(Clone)]
pub struct Policy {
    /// The least slowdown of a kernel or copy that fails, as a fraction.
    pub min_effect: f64,
    /// The same for what the host's speed decides: ranges and idle time.
    pub min_host_effect: f64,
    pub timing_fails: bool,
    pub ignore: Vec<Pattern>,
    /// The fraction by which a figure may grow. The largest that matches holds.
    pub tolerances: Vec<(Pattern, f64)>,
    /// The most that the matching figures may add up to.
    pub budgets: Vec<(Pattern, u64)>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            min_effect: 0.03,
            min_host_effect: 0.10,
            timing_fails: true,
            ignore: Vec::new(),
            tolerances: Vec::new(),
            budgets: Vec::new(),
        }
    }
}

impl Pattern {
    /// A range's figures go by `METRIC NAME`, and by `METRIC NAME in RANGE`.
    fn matches(&self, subject: &Subject) -> bool {
        self.1(&subject.overall().to_string())
            || (subject.range.is_some() && self.1(&subject.to_string()))
    }
}

impl Policy {
    fn ignores(&self, subject: &Subject) -> bool {
        self.ignore.iter().any(|pattern| pattern.matches(subject))
    }

    fn tolerance(&self, subject: &Subject) -> Option<f64> {
        self.tolerances
            .iter()
            .filter(|(pattern, _)| pattern.matches(subject))
            .map(|(_, fraction)| *fraction)
            .reduce(f64::max)
    }

    fn over_budget(&self, after: &Side) -> impl Iterator<Item = Change> {
        self.budgets.iter().filter_map(|(pattern, budget)| {
            let mut matching: Vec<_> = after
                .figures
                .iter()
                .filter(|(subject, _)| pattern.1(&subject.to_string()))
                .collect();
            // A range's figures are parts of the overall ones.
            if matching.iter().any(|(subject, _)| subject.range.is_none()) {
                matching.retain(|(subject, _)| subject.range.is_none());
            }
            let (subject, _) = *matching.iter().max_by_key(|(_, values)| values.median())?;
            let total =
                matching.iter().map(|(_, values)| values.median()).fold(0, u64::saturating_add);
            let message = format!(
                "\"{}\" is {}, over its budget of {}",
                pattern.0,
                subject.metric.show(total),
                subject.metric.show(*budget)
            );
            (total > *budget).then(|| Change {
                kind: "over-budget",
                message,
                ..Change::new(Verdict::Regression, subject, *budget, total)
            })
        })
    }

    fn unmatched<'a>(&'a self, sides: [&'a Side; 2]) -> impl Iterator<Item = String> {
        let patterns = self
            .ignore
            .iter()
            .chain(self.tolerances.iter().map(|(pattern, _)| pattern))
            .chain(self.budgets.iter().map(|(pattern, _)| pattern));
        let unmatched = patterns.filter(move |pattern| {
            !sides
                .iter()
                .flat_map(|side| side.figures.keys())
                .any(|subject| pattern.matches(subject))
        });
        unmatched.map(|pattern| {
            format!("the pattern \"{}\" in the config file matches nothing", pattern.0)
        })
    }
}

impl Change {
    fn new(verdict: Verdict, subject: &Subject, before: u64, after: u64) -> Self {
        let kind = match (before, after) {
            (0, _) => "new",
            (_, 0) => "gone",
            _ => "changed",
        };
        let message = format!(
            "{}: {} → {}",
            subject.describe(),
            subject.metric.show(before),
            subject.metric.show(after)
        );
        let ranges = subject.range.iter().cloned().collect();
        Self {
            verdict,
            subject: subject.clone(),
            kind,
            message,
            before,
            after,
            ranges,
            change: None,
            weight: before.abs_diff(after),
        }
    }
}

pub fn compare(before: &Side, after: &Side, policy: &Policy) -> Comparison {
    let mut notes: Vec<_> = policy.unmatched([before, after]).collect();
    notes.extend([("before", before), ("after", after)].into_iter().filter_map(|(when, side)| {
        Some(format!("{when} the change, {}, which makes kernels slower", side.throttling()?))
    }));
    let mut changes: Vec<_> = policy.over_budget(after).collect();
    let (renames, before) = structure::follow_renames(before, after);
    changes.extend(renames.into_iter().filter(|rename| !policy.ignores(&rename.subject)));
    let counted: BTreeSet<_> = before
        .figures
        .keys()
        .chain(after.figures.keys())
        .filter(|subject| !subject.metric.is_time() && !policy.ignores(subject))
        .collect();
    changes.extend(structure::compare(&counted, &before, after, policy));
    let timed = timing::compare(&before, after, policy);
    changes.extend(timed.changes);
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
        parting: moves_launches
            .then(|| sequence::parting(&before.sequences, &after.sequences))
            .flatten(),
        detectable: timed.detectable,
        notes,
    }
}
