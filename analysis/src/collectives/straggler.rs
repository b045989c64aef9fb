//! The rank that the others wait for, step after step.
//!
//! In a pipeline every rank waits for another, and none is at fault. So a straggler must be where
//! the waits begin, and must also wait less than those who wait for it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use tracer_events::{Name, Timestamp};

use super::matching::{Matching, PartId};
use super::median::median;
use super::reasons;
use super::report::{Lateness, Reason};
use super::waits::Waits;
use crate::units::share;

/// One long wait during start-up can outweigh all that the true straggler causes.
const CANDIDATES: usize = 4;
const LEAST_ROUNDS: usize = 3;
/// It is last in at least this share of the rounds, and late by this share of a round.
const LEAST_LAST_IN: f64 = 0.7;
const LEAST_LATE: f64 = 0.05;

pub struct Straggler {
    pub process: u32,
    /// Its time in all its parts, and the median of those who wait for it.
    pub own_ns: u64,
    pub others_ns: u64,
    pub lateness: Lateness,
}

#[derive(Clone, Default)]
struct Round {
    waits: FxHashMap<u32, u64>,
    /// By their origin.
    caused: FxHashMap<u32, u64>,
}

fn add(sums: &mut FxHashMap<u32, u64>, key: u32, nanoseconds: u64) {
    let sum = sums.entry(key).or_default();
    *sum = sum.saturating_add(nanoseconds);
}

struct Search<'a> {
    matching: &'a Matching,
    waits: &'a Waits,
    /// The parts that waited.
    waiting: Vec<PartId>,
}

impl Search<'_> {
    /// When each of its rounds begins, and what they are.
    fn rounds(&self, process: u32) -> Option<(Vec<Timestamp>, Name)> {
        let own = self.matching.process(process);
        if own.steps.len() >= LEAST_ROUNDS {
            return Some((own.steps.clone(), "step".into()));
        }
        let mut by_site = FxHashMap::default();
        for timing in self.waiting.iter().map(|id| self.waits.timing(*id)) {
            if timing.awaited.process == process {
                add(&mut by_site, self.matching.part(timing.awaited).site, timing.wait_ns);
            }
        }
        let (site, _) = by_site.into_iter().max_by_key(|(site, sum)| (*sum, *site))?;
        let calls = own.parts.iter().filter(|part| part.site == site && part.is_over());
        let starts: BTreeSet<_> = calls.map(|part| part.arrival()).collect();
        Some((starts.into_iter().collect(), own.sites[site as usize].call.clone()))
    }

    fn judge(&self, process: u32) -> Option<Straggler> {
        let Self { matching, waits, .. } = *self;
        let (mut starts, round) = self.rounds(process)?;
        starts.iter_mut().for_each(|start| *start = waits.clocks.common(process, *start));
        let round_ns = median(starts.windows(2).map(|pair| pair[1].since(pair[0])));
        let (mut rounds, mut others) = (BTreeMap::<usize, Round>::new(), BTreeSet::new());
        let (mut caused_ns, mut indirect_ns) = (0u64, 0u64);
        let round_of = |id| {
            let arrival = waits.arrival(matching, id);
            starts.partition_point(|start| *start <= arrival).checked_sub(1)
        };
        // A round in which it communicates and nobody waits counts too.
        let own = matching.parts_of(process).filter(|(_, part)| part.is_selected && part.is_over());
        rounds.extend(own.filter_map(|(id, _)| Some((round_of(id)?, Round::default()))));
        for &id in &self.waiting {
            let timing = waits.timing(id);
            let Some(number) = round_of(timing.awaited) else { continue };
            let round = rounds.entry(number).or_default();
            add(&mut round.waits, id.process, timing.wait_ns);
            add(&mut round.caused, timing.origin, timing.wait_ns);
            if timing.origin == process && id.process != process {
                others.insert(id.process);
                caused_ns = caused_ns.saturating_add(timing.wait_ns);
                if timing.awaited.process != process {
                    indirect_ns = indirect_ns.saturating_add(timing.wait_ns);
                }
            }
        }
        let late_ns = |round: &Round| {
            let wait_ns = |process| round.waits.get(process).copied().unwrap_or(0);
            // The first stage of a pipeline can be steps ahead, or done.
            let waiting = others.iter().map(wait_ns).filter(|wait_ns| *wait_ns > 0);
            median(waiting).saturating_sub(wait_ns(&process))
        };
        let is_last = |round: &&Round| {
            round.caused.get(&process) == round.caused.values().max() && late_ns(round) > 0
        };
        let last_in = rounds.values().filter(is_last).count() as u64;
        let (late_ns, rounds) = (median(rounds.values().map(late_ns)), rounds.len() as u64);
        if rounds < LEAST_ROUNDS as u64
            || share(last_in, rounds) < LEAST_LAST_IN
            || share(late_ns, round_ns) < LEAST_LATE
        {
            return None;
        }
        let mut lateness = Lateness {
            last_in,
            rounds,
            late_ns,
            round,
            reason: Reason::Unknown,
            extra_ns: 0,
            cause: None,
            state: None,
            indirect_share: share(indirect_ns, caused_ns),
        };
        reasons::explain(&mut lateness, matching, waits, process, &others, round_ns);
        let time_ns = |process: &u32| {
            let selected = matching.parts_of(*process).filter(|(_, part)| part.is_selected);
            let timings = selected.map(|(id, _)| waits.timing(id));
            timings.map(|own| own.wait_ns + own.transfer_ns).fold(0, u64::saturating_add)
        };
        let (own_ns, others_ns) = (time_ns(&process), median(others.iter().map(time_ns)));
        Some(Straggler { process, own_ns, others_ns, lateness })
    }
}

pub fn find(matching: &Matching, waits: &Waits) -> Option<Straggler> {
    let has_waited = |id: &PartId| waits.timing(*id).wait_ns > 0 && matching.part(*id).is_selected;
    let search =
        Search { matching, waits, waiting: matching.part_ids().filter(has_waited).collect() };
    let mut caused = FxHashMap::default();
    for timing in search.waiting.iter().map(|id| waits.timing(*id)) {
        add(&mut caused, timing.origin, timing.wait_ns);
    }
    let mut caused = Vec::from_iter(caused);
    caused.sort_by_key(|(process, nanoseconds)| (Reverse(*nanoseconds), *process));
    caused.into_iter().take(CANDIDATES).find_map(|(process, _)| search.judge(process))
}
