//! One side of a comparison: every figure of every run. A baseline stores one.

use std::collections::BTreeMap;

use super::caveat::Caveat;
use super::environment::Environment;
use super::metric::{Metric, Subject};
use super::profile::Profile;
use super::sequence::Sequence;
use crate::summary::Throttling;
use crate::units;

/// One for each run. A run without the figure has 0.
#[derive(Clone, Debug, PartialEq)]
pub struct Values(pub Vec<u64>);

impl Values {
    /// The upper of two.
    pub fn median(&self) -> u64 {
        let mut sorted = self.0.clone();
        sorted.sort_unstable();
        sorted.get(sorted.len() / 2).copied().unwrap_or(0)
    }

    pub fn least(&self) -> u64 {
        self.0.iter().copied().min().unwrap_or(0)
    }

    pub fn most(&self) -> u64 {
        self.0.iter().copied().max().unwrap_or(0)
    }

    pub fn stable(&self) -> Option<u64> {
        self.0.first().copied().filter(|first| self.0.iter().all(|value| value == first))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunSet {
    pub environment: Environment,
    pub runs: usize,
    /// How many of each kernel, copy and range the times leave out.
    pub warm_up: u64,
    pub figures: BTreeMap<Subject, Values>,
    /// Of the first run.
    pub sequences: Vec<Sequence>,
    /// The worst of any run and GPU. A baseline does not store it.
    pub throttled: Option<Throttling>,
}

impl RunSet {
    /// Fails with how the run differs from the first, if it does.
    pub fn add(&mut self, run: &Profile) -> Result<(), String> {
        if self.runs == 0 {
            (self.environment, self.warm_up, self.sequences) =
                (run.environment(), run.warm_up, run.sequences());
        } else if self.environment != run.environment() {
            return Err(run.environment().differences(&self.environment));
        }
        for (subject, value) in run.figures() {
            self.figures.entry(subject).or_insert_with(|| Values(vec![0; self.runs])).0.push(value);
        }
        self.throttled = self
            .throttled
            .iter()
            .chain(&run.throttled)
            .max_by(|a, b| a.share.total_cmp(&b.share))
            .cloned();
        self.runs += 1;
        for values in self.figures.values_mut() {
            values.0.resize(self.runs, 0);
        }
        Ok(())
    }

    /// As if only these runs had been made.
    pub fn subset(&self, runs: &[usize]) -> Self {
        let chosen = |(subject, values): (&Subject, &Values)| {
            (subject.clone(), Values(runs.iter().map(|&run| values.0[run]).collect()))
        };
        let figures = self
            .figures
            .iter()
            .map(chosen)
            .filter(|(_, values)| values.stable() != Some(0))
            .collect();
        Self {
            environment: self.environment.clone(),
            runs: runs.len(),
            warm_up: self.warm_up,
            figures,
            sequences: self.sequences.clone(),
            throttled: self.throttled.clone(),
        }
    }

    /// Such as `a GPU was throttled by heat for 40.0 % of a run`.
    pub fn throttling(&self) -> Option<String> {
        let Throttling { reason, share } = self.throttled.as_ref()?;
        Some(format!("a GPU was throttled by {reason} for {} of a run", units::percent(*share)))
    }

    pub(super) fn has(&self, caveat: Caveat) -> bool {
        self.figures.get(&caveat.subject()).is_some_and(|values| values.most() > 0)
    }

    /// The clock closed the capture windows of some run, so it is chance how much work they hold.
    pub fn has_chance_windows(&self) -> bool {
        self.has(Caveat::ChanceWindows)
    }

    /// The fewest that any run has.
    pub fn processes(&self) -> u64 {
        self.figures.get(&Subject::new(Metric::Processes, "all")).map_or(0, Values::least)
    }

    pub(super) fn median(&self, subject: &Subject) -> u64 {
        self.figures.get(subject).map_or(0, Values::median)
    }
}
