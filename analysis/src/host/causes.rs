//! The causes of idle time, each stored once, and their sums over a stretch of the run.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use bitcode::{Decode, Encode};
use rustc_hash::FxHashMap;
use tracer_events::{CallStack, Name, StackId, ThreadState, Timestamp};

use super::blame::Blame;
use super::report::{Awaited, HostCause, Waiting};
use super::site::Loader;
use crate::model::ProcessState;

/// Further causes count as not sampled.
const MOST_CAUSES: usize = 1 << 17;
/// Of what others were doing meanwhile.
const MOST_AWAITED: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct CauseId(u32);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Cause {
    place: Name,
    state: Waiting,
    function: Option<Name>,
    loader: Option<Loader>,
    /// Who, where and in which state.
    awaited: Option<(Name, Name, ThreadState)>,
    /// Only for flame graphs.
    stacks: Option<(StackId, Option<StackId>)>,
}

#[derive(Default)]
pub struct Causes {
    pub keeps_stacks: bool,
    ids: FxHashMap<Cause, CauseId>,
    /// With the stacks that each was first seen with, the inner first.
    all: Vec<(Cause, Vec<CallStack>)>,
}

impl Causes {
    pub fn id(
        &mut self,
        state: &ProcessState,
        blame @ Blame { doer, caller, awaited }: Blame,
    ) -> Option<CauseId> {
        let speaker = blame.speaker();
        let call = doer.site.call.clone().filter(|_| doer.sample.state == ThreadState::InCuda);
        let mut cause = Cause {
            place: speaker.site.place.clone(),
            state: Waiting::of(doer.sample.state, doer.site.loader),
            function: call.or(doer.site.function.clone().filter(|_| speaker.site.is_users)),
            loader: doer.site.loader,
            awaited: awaited.map(|other| {
                let who = state.threads.given_name(other.sample.thread).cloned();
                (who.unwrap_or("thread".into()), other.site.place.clone(), other.sample.state)
            }),
            stacks: self
                .keeps_stacks
                .then(|| (doer.sample.stack.id, caller.map(|caller| caller.sample.stack.id))),
        };
        if let Some((call, place)) = doer.mpi_call.clone() {
            cause.place = place.unwrap_or(cause.place);
            (cause.state, cause.function, cause.awaited) = (Waiting::Mpi, Some(call), None);
        }
        if let Some(id) = self.ids.get(&cause) {
            return Some(*id);
        }
        if self.all.len() >= MOST_CAUSES {
            return None;
        }
        let id = CauseId(self.all.len() as u32);
        let stacks = [doer].into_iter().chain(caller).map(|seen| seen.sample.stack.clone());
        self.all.push((cause.clone(), stacks.collect()));
        self.ids.insert(cause, id);
        Some(id)
    }

    pub fn stacks(&self, id: CauseId) -> (Waiting, &[CallStack]) {
        let (cause, stacks) = &self.all[id.0 as usize];
        (cause.state, stacks)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub idle_ns: u64,
    pub samples: u64,
    /// How many gaps that were long enough to have samples for certain it was in.
    pub gaps: u64,
    pub first: Timestamp,
}

pub struct CauseSums<'a> {
    pub(super) causes: &'a Causes,
    pub(super) sums: BTreeMap<CauseId, Sum>,
}

/// The heaviest first.
fn heaviest<K: Ord>(items: impl Iterator<Item = (K, u64)>) -> Vec<(K, u64)> {
    let mut sums = BTreeMap::<K, u64>::new();
    for (key, nanoseconds) in items {
        let sum = sums.entry(key).or_default();
        *sum = sum.saturating_add(nanoseconds);
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|(_, nanoseconds)| Reverse(*nanoseconds));
    sums
}

impl CauseSums<'_> {
    /// One for each place and state, the largest first.
    pub fn rows(&self, state: &ProcessState) -> Vec<HostCause> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (id, sum) in self.sums.iter().filter(|(_, sum)| sum.idle_ns > 0) {
            let (cause, stacks) = &self.causes.all[id.0 as usize];
            groups
                .entry((&cause.place, cause.state, cause.loader))
                .or_default()
                .push((cause, stacks, sum));
        }
        let mut rows = Vec::new();
        for ((place, waiting, loader), mut members) in groups {
            members.sort_by_key(|(.., sum)| Reverse(sum.idle_ns));
            let total = |of: fn(&Sum) -> u64| {
                members.iter().map(|(.., sum)| of(sum)).fold(0, u64::saturating_add)
            };
            let functions =
                heaviest(members.iter().map(|(cause, _, sum)| (&cause.function, sum.idle_ns)));
            let awaited = heaviest(
                members
                    .iter()
                    .filter_map(|(cause, _, sum)| Some((cause.awaited.as_ref()?, sum.idle_ns))),
            );
            let awaited =
                awaited.into_iter().take(MOST_AWAITED).map(|((thread, place, state), idle_ns)| {
                    Awaited { thread: thread.clone(), place: place.clone(), state: *state, idle_ns }
                });
            let (function, function_ns) = functions[0];
            let typical = members
                .iter()
                .find(|(cause, ..)| cause.function == *function)
                .unwrap_or(&members[0]);
            rows.push(HostCause {
                process: (&state.process).into(),
                place: place.clone(),
                state: waiting,
                idle_ns: total(|sum| sum.idle_ns),
                samples: total(|sum| sum.samples),
                function: function.clone(),
                function_ns: if function.is_some() { function_ns } else { 0 },
                awaited: awaited.collect(),
                stack: typical
                    .1
                    .iter()
                    .flat_map(|stack| stack.frames.iter().map(ToString::to_string))
                    .collect(),
                loader,
                gaps: total(|sum| sum.gaps),
                first: members.iter().map(|(.., sum)| sum.first).min().unwrap_or_default(),
            });
        }
        rows.sort_by_key(|row| Reverse(row.idle_ns));
        rows
    }
}
