//! Steps without GPU work: from the calls that wait, copy or launch a graph.
//!
//! A line that a loop passes once in each turn makes its call at an even pace. So do lines of an outer
//! loop, less often. The step is the quickest pace inside the loop that fills most time.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use tracer_events::{Span, Stack, Timestamp};

use super::cut::{Step, StepJournal};
use crate::journal::Journal;
use crate::model::{Call, CallKind, NameId, ProcessState};

const MOST_LINES: usize = 4096;
/// Intervals are counted in bins, so many to a doubling. Those within one doubling are of one pace.
const BINS: u32 = 4;
const LEAST_TURNS: u64 = 5;
/// So many of a line's intervals must be of its pace, apart from those within bursts.
const LEAST_EVEN: f64 = 0.75;
/// A loop whose turns change on the way is even too, if so many intervals are about as long as the one before.
const LEAST_ALIKE: f64 = 0.9;
/// Quicker calls in bursts that come unevenly are the parts of something, such as a read of each gradient.
const LEAST_TOKEN_NS: u64 = 1_000_000;
/// A pace must go on for so much of the run, which the copies of a set-up or a checkpoint do not.
const LEAST_REACH: f64 = 0.25;
/// Paces that differ by less are of the same loop.
const SAME_PACE: f64 = 1.4;
/// What PyTorch's modules call comes once for each layer or weight, and not for each step.
const MODULES: &str = "nn/modules/module.py";

/// The calls of one function with one stack: the main thread's, or those of all others. JAX's take turns.
struct Line {
    is_main: bool,
    blocks: bool,
    /// When code was last loaded before the first call.
    loaded: Timestamp,
    seen: Span,
    /// The count and the sum of the intervals between them in which no code was loaded.
    bins: BTreeMap<u32, (u64, u64)>,
    /// The same for those that are about as long as the one before.
    alike: (u64, u64),
    last_interval: u64,
}

#[derive(Clone, Copy)]
struct Pace {
    line: u32,
    turns: u64,
    filled_ns: u64,
    turn_ns: u64,
    /// Set if it calls several times in a row, to what lies between those at most.
    burst_ns: Option<u64>,
}

#[derive(Default)]
pub struct PacingCalls {
    /// The line of each, at the time when it returned.
    pub journal: Journal<u32>,
    /// `None` for a line that is in a module.
    ids: FxHashMap<(bool, NameId, Option<Stack>), Option<u32>>,
    lines: Vec<Line>,
    loaded: Timestamp,
}

fn bin(nanoseconds: u64) -> u32 {
    ((nanoseconds.max(1) as f64).log2() * f64::from(BINS)) as u32
}

fn is_same_pace(a_ns: u64, b_ns: u64) -> bool {
    a_ns.max(b_ns) as f64 <= SAME_PACE * a_ns.min(b_ns) as f64
}

impl Line {
    fn add_interval(&mut self, nanoseconds: u64) {
        let is_alike =
            is_same_pace(nanoseconds, std::mem::replace(&mut self.last_interval, nanoseconds));
        let alike = is_alike.then_some(&mut self.alike);
        for (count, sum) in
            alike.into_iter().chain([self.bins.entry(bin(nanoseconds)).or_default()])
        {
            (*count, *sum) = (*count + 1, *sum + nanoseconds);
        }
    }

    fn sum(&self, bins: std::ops::Range<u32>) -> (u64, u64) {
        let add = |all: (u64, u64), (_, one): (_, &(u64, u64))| (all.0 + one.0, all.1 + one.1);
        self.bins.range(bins).fold((0, 0), add)
    }

    fn pace(&self, line: u32) -> Option<Pace> {
        let ((all, all_ns), (turns, filled_ns)) = (self.sum(0..u32::MAX), self.alike);
        let turn_ns = filled_ns / turns.max(1);
        let alike = |share: f64| {
            let pace = Pace { line, turns, filled_ns, turn_ns, burst_ns: None };
            (turns >= LEAST_TURNS && turns as f64 >= share * all as f64).then_some(pace)
        };
        // A server's tokens come evenly, and its requests do not.
        let in_requests = || alike(LEAST_EVEN).filter(|_| turn_ns >= LEAST_TOKEN_NS);
        let fills_the_run = alike(LEAST_ALIKE).filter(|_| filled_ns * 2 > all_ns);
        fills_the_run.or_else(|| self.fullest_pace(line)).or_else(in_requests)
    }

    /// That of its intervals which fill most time.
    fn fullest_pace(&self, line: u32) -> Option<Pace> {
        let bands = self.bins.keys().map(|&first| self.sum(first..first + BINS));
        let (turns, filled_ns) =
            bands.filter(|(turns, _)| *turns >= LEAST_TURNS).max_by_key(|(_, filled)| *filled)?;
        let short_ns = filled_ns / turns / 4;
        let (short, in_bursts_ns) = self.sum(0..bin(short_ns));
        let (long, _) = self.sum(bin(short_ns)..u32::MAX);
        if (turns as f64) < LEAST_EVEN * long as f64 {
            return None;
        }
        let burst_ns = (short * 2 >= turns).then_some(short_ns);
        let turn_ns = (filled_ns + burst_ns.map_or(0, |_| in_bursts_ns)) / turns;
        Some(Pace { line, turns, filled_ns, turn_ns, burst_ns })
    }
}

impl PacingCalls {
    pub fn add(&mut self, state: &ProcessState, call: &Call) {
        let (kind, at) = (call.name.kind, call.span.end);
        if kind == CallKind::LoadsCode || call.scope.is_compiling {
            self.note_load(at);
        }
        if !(kind.blocks() || kind.copies() || kind == CallKind::GraphLaunch)
            || call.is_captured()
            || call.scope.is_compiling
            || state.threads.is_autograd(call.thread)
        {
            return;
        }
        let is_main = call.thread.0 == state.process.pid;
        let key = (is_main, call.name.id, call.args.and_then(|args| args.stack.clone()));
        match self.ids.get(&key) {
            Some(&Some(id)) => {
                let line = &mut self.lines[id as usize];
                if self.loaded <= line.seen.end {
                    line.add_interval(at.since(line.seen.end));
                }
                line.seen.end = at.max(line.seen.end);
                self.journal.add(at, id);
            }
            None if self.ids.len() < MOST_LINES => {
                let is_in_module = key.2.as_ref().is_some_and(|stack| stack.contains(MODULES));
                let id = (!is_in_module).then_some(self.lines.len() as u32);
                self.ids.insert(key, id);
                if let Some(id) = id {
                    let (blocks, loaded) = (kind.blocks(), self.loaded);
                    let (seen, (bins, alike, last_interval)) =
                        (Span::new(at, at), Default::default());
                    self.lines.push(Line {
                        is_main,
                        blocks,
                        loaded,
                        seen,
                        bins,
                        alike,
                        last_interval,
                    });
                    self.journal.add(at, id);
                }
            }
            _ => {}
        }
    }

    pub fn note_load(&mut self, at: Timestamp) {
        self.loaded = self.loaded.max(at);
    }

    fn choose(&self) -> Option<Pace> {
        let all = self.lines.iter().map(|line| line.seen);
        let (first, last) = (all.clone().next()?.start, all.map(|seen| seen.end).max()?);
        let lasts = |(_, line): &(u32, &Line)| {
            line.seen.nanoseconds() as f64
                >= LEAST_REACH * last.since(first.max(line.loaded)) as f64
        };
        let lines = (0..).zip(&self.lines).filter(lasts);
        let mut paces: Vec<_> = lines.filter_map(|(id, line)| line.pace(id)).collect();
        let line = |pace: &Pace| &self.lines[pace.line as usize];
        // Another thread may only look on.
        if paces.iter().any(|pace| line(pace).is_main) {
            paces.retain(|pace| line(pace).is_main);
        }
        let longest = *paces.iter().max_by_key(|pace| pace.filled_ns)?;
        // Loops that take turns, as training and evaluation do, cannot together fill more than their time.
        paces.retain(|pace| {
            let (own, other) = (line(pace).seen, line(&longest).seen);
            let both_ns = own.end.max(other.end).since(own.start.min(other.start));
            let is_inside = pace.filled_ns * 2 >= longest.filled_ns
                && pace.filled_ns + longest.filled_ns > both_ns;
            is_inside || is_same_pace(pace.turn_ns, longest.turn_ns)
        });
        let least_ns = paces.iter().map(|pace| pace.turn_ns).min()?;
        paces.retain(|pace| is_same_pace(pace.turn_ns, least_ns));
        // After a wait, the host's time is the GPU's too.
        paces
            .into_iter()
            .max_by_key(|pace| (pace.burst_ns.is_none(), line(pace).blocks, pace.turns, pace.line))
    }

    /// Each lasts from one call of the chosen line to the next.
    pub fn steps(&self) -> Option<StepJournal> {
        let Pace { line, burst_ns, .. } = self.choose()?;
        let (mut steps, mut start, mut previous) = (StepJournal::default(), None, None);
        for (at, _) in self.journal.iter().filter(|(_, id)| *id == line) {
            let interval = previous.replace(at).map(|previous| at.since(previous));
            if interval.zip(burst_ns).is_none_or(|(interval, burst_ns)| interval > burst_ns)
                && let Some(start) = start.replace(at)
            {
                steps.add(Step::of_host(Span::new(start, at)));
            }
        }
        Some(steps)
    }
}
