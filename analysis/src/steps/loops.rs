//! The loops that a sample of the operations shows.
//!
//! What comes once in each turn of a loop comes equally often in the whole run. So markers are
//! grouped by their count, and each group is tried: do the stretches between one marker's
//! occurrences hold the same symbols, in the same order?

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use tracer_events::Timestamp;

use super::operations::{FOLLOWS_WAIT, IS_IN_GRAPH, IS_REPEAT, Operations};
use super::symbols::{Marker, Occurrences, Pair, PairId, Role, SymbolId, Symbols};
use crate::kernel_families::Family;

/// Of a longer run, so many operations from its middle are the sample.
const MOST_SAMPLED: u64 = 1 << 19;
const MOST_GROUPS: usize = 64;
const SAMPLED_TURNS: usize = 24;
const FIRST_COMPARED: usize = 6;
pub const LEAST_TURNS: u64 = 3;

#[derive(Clone, Copy)]
pub struct Item {
    pub start: Timestamp,
    pub duration_ns: u32,
    pub pair: PairId,
    pub symbol: SymbolId,
    pub flags: u8,
}

impl Item {
    #[inline]
    pub fn is(&self, marker: Marker) -> bool {
        marker.matches(self.pair, self.symbol) && self.flags & IS_REPEAT == 0
    }
}

pub fn items(operations: &Operations, first: u64) -> impl Iterator<Item = Item> {
    operations.journal.iter_from(first).map(|(start, record)| Item {
        start,
        duration_ns: record.duration_ns.try_into().unwrap_or(u32::MAX),
        pair: record.pair,
        symbol: operations.symbols.symbol_of(record.pair),
        flags: record.flags,
    })
}

pub fn sample(operations: &Operations) -> Vec<Item> {
    let first = operations.journal.len().saturating_sub(MOST_SAMPLED) / 2;
    let count = operations.journal.len().min(MOST_SAMPLED) as usize;
    let mut sample = Vec::with_capacity(count);
    sample.extend(items(operations, first).take(count));
    sample
}

pub struct Loop {
    /// Those that come equally often over the same part of the run, by their last occurrence.
    pub markers: Vec<(Marker, Occurrences)>,
    /// Some of its turns, as places in the sample.
    pub turns: Vec<Range<usize>>,
    /// How many turns it has in the whole run.
    pub count: u64,
    /// The symbols that three turns in four have.
    pub core: FxHashSet<SymbolId>,
    /// These four are medians over the turns.
    pub period_ns: u64,
    pub operations: u64,
    pub kernel_ns: u64,
    pub attentions: u64,
    /// Nearly all its turns have about as many operations.
    pub is_even: bool,
    /// Three turns in four wait for the GPU, and launch a graph.
    pub waits: bool,
    pub has_graph: bool,
}

impl Loop {
    /// The time of all its turns, without their stalls.
    pub fn time(&self) -> f64 {
        self.count as f64 * self.period_ns as f64
    }

    /// Whether most of the shorter of the two runs while the other does.
    pub fn overlaps(&self, other: &Self) -> bool {
        let [(_, own), (_, others)] = [self.markers[0], other.markers[0]];
        let common = own.last.min(others.last).saturating_sub(own.first.max(others.first));
        common * 2 >= (own.last - own.first).min(others.last - others.first)
    }

    pub fn count_roles(&self, symbols: &Symbols, holds: impl Fn(Role) -> bool) -> usize {
        self.core.iter().filter(|symbol| holds(symbols.role(**symbol))).count()
    }

    pub fn has(&self, symbols: &Symbols, role: Role) -> bool {
        self.count_roles(symbols, |own| own == role) > 0
    }
}

pub fn median(values: impl Iterator<Item = u64>) -> u64 {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable();
    values.get(values.len().saturating_sub(1) / 2).copied().unwrap_or(0)
}

fn is_most(some: usize, all: usize) -> bool {
    some * 4 >= all * 3
}

fn groups(symbols: &Symbols) -> Vec<Vec<(Marker, Occurrences)>> {
    let reach = |seen: &Occurrences| seen.last - seen.first;
    let mut markers = symbols.markers();
    markers.retain(|(_, seen)| seen.count >= LEAST_TURNS);
    markers.sort_by_key(|(marker, seen)| (seen.count, Reverse(reach(seen)), *marker));
    let mut groups: Vec<Vec<(Marker, Occurrences)>> = Vec::new();
    for (marker, seen) in markers {
        let belongs = |(_, widest): &(Marker, Occurrences)| {
            widest.count == seen.count
                && reach(&seen) >= reach(widest) / 2
                && seen.first <= widest.last
                && widest.first <= seen.last
        };
        match groups.last_mut() {
            Some(group) if belongs(&group[0]) => group.push((marker, seen)),
            _ => groups.push(vec![(marker, seen)]),
        }
    }
    groups.sort_by_key(|group| Reverse(reach(&group[0].1) * group.len().min(8) as u64));
    groups.truncate(MOST_GROUPS);
    for group in &mut groups {
        group.sort_by_key(|(marker, seen)| (seen.last, *marker));
    }
    groups
}

/// For each marker, some stretches from one of its occurrences to the next, from all over the sample.
fn sampled_turns(markers: &[Marker], sample: &[Item], symbols: &Symbols) -> Vec<Vec<Range<usize>>> {
    let mut by_symbol = vec![Vec::new(); symbols.roles.len()];
    for (index, marker) in markers.iter().enumerate() {
        by_symbol[marker.symbol(symbols) as usize].push(index);
    }
    let mut places = vec![Vec::new(); markers.len()];
    for (place, item) in sample.iter().enumerate() {
        for &index in &by_symbol[item.symbol as usize] {
            if item.is(markers[index]) {
                places[index].push(place);
            }
        }
    }
    let choose = |places: Vec<usize>| {
        let turns = places.len().saturating_sub(1);
        // Neighbours are taken together, so that an even spacing cannot fall in with an outer loop.
        let chosen = (0..turns.min(SAMPLED_TURNS)).map(|number| {
            let (fours, spare) = (SAMPLED_TURNS / 4, turns.saturating_sub(SAMPLED_TURNS));
            number + spare * (2 * (number / 4) + 1) / (2 * fours)
        });
        chosen.map(|turn| places[turn]..places[turn + 1]).collect()
    };
    places.into_iter().map(choose).collect()
}

/// What one turn holds.
struct Content {
    turn: Range<usize>,
    /// How often each comes.
    pairs: Vec<(PairId, usize)>,
    /// Each once.
    symbols: Vec<SymbolId>,
    kernel_ns: u64,
    attentions: u64,
    /// Of all its operations together.
    flags: u8,
}

impl Content {
    /// `sums` has two zeros for each pair, and is left so.
    fn of(
        turn: Range<usize>,
        sample: &[Item],
        symbols: &Symbols,
        sums: &mut [(usize, u64)],
    ) -> Self {
        let (mut pairs, mut flags) = (Vec::new(), 0);
        for item in &sample[turn.clone()] {
            let (times, nanoseconds) = &mut sums[item.pair as usize];
            if *times == 0 {
                pairs.push((item.pair, 0));
            }
            (*times, *nanoseconds) = (*times + 1, *nanoseconds + u64::from(item.duration_ns));
            flags |= item.flags;
        }
        let (mut own, mut kernel_ns, mut attentions) = (Vec::new(), 0, 0);
        for (pair, times) in &mut pairs {
            let (symbol, sum) =
                (symbols.symbol_of(*pair), std::mem::take(&mut sums[*pair as usize]));
            *times = sum.0;
            own.push(symbol);
            kernel_ns += if symbols.role(symbol).is_kernel() { sum.1 } else { 0 };
            attentions += if symbols.role(symbol).is(Family::Attention) { sum.0 as u64 } else { 0 };
        }
        own.sort_unstable();
        own.dedup();
        Self { turn, pairs, symbols: own, kernel_ns, attentions, flags }
    }

    /// It has most of the usual symbols, and mostly in the usual order.
    fn is_like(
        &self,
        core: &FxHashSet<SymbolId>,
        usual_pairs: &FxHashSet<PairId>,
        symbols: &Symbols,
    ) -> bool {
        let (mut usual, mut foreign) = (0, 0);
        for &(pair, times) in &self.pairs {
            let Pair { symbol, has_previous, varies, .. } = symbols.pairs[pair as usize];
            if usual_pairs.contains(&pair) || (!has_previous && core.contains(&symbol)) {
                usual += times;
            } else if !varies {
                foreign += times;
            }
        }
        let shared = self.symbols.iter().filter(|symbol| core.contains(symbol)).count();
        is_most(shared, core.len()) && foreign * 3 <= usual + foreign
    }
}

/// Those that most of the turns have. Each turn gives each of its own once.
fn in_most_turns(ids: impl Iterator<Item = u32>, turns: usize) -> FxHashSet<u32> {
    let mut presence: FxHashMap<u32, usize> = FxHashMap::default();
    for id in ids {
        *presence.entry(id).or_default() += 1;
    }
    presence.into_iter().filter(|(_, having)| is_most(*having, turns)).map(|(id, _)| id).collect()
}

/// `None` if the turns are not alike.
fn try_group(
    markers: Vec<(Marker, Occurrences)>,
    turns: Vec<Range<usize>>,
    sample: &[Item],
    symbols: &Symbols,
) -> Option<Loop> {
    let (tried, mut sums) = (turns.len(), vec![(0, 0); symbols.pairs.len()]);
    let mut contents: Vec<_> =
        turns.into_iter().map(|turn| Content::of(turn, sample, symbols, &mut sums)).collect();
    let core = in_most_turns(contents.iter().flat_map(|one| one.symbols.iter().copied()), tried);
    let pairs =
        in_most_turns(contents.iter().flat_map(|one| &one.pairs).map(|(pair, _)| *pair), tried);
    contents.retain(|content| content.is_like(&core, &pairs, symbols));

    let usual = |figure: &dyn Fn(&Content) -> u64| median(contents.iter().map(figure));
    let operations = usual(&|content| content.turn.len() as u64);
    let is_usual_length =
        |one: &&Content| (one.turn.len() as u64).abs_diff(operations) * 10 <= operations;
    let is_even = contents.iter().filter(is_usual_length).count() * 8 >= tried * 7;
    // A few long stretches of anything hold the same pairs, but do not also go on alike.
    let goes_on_alike = || {
        let start = |one: &Content| {
            sample[one.turn.clone()]
                .iter()
                .take(FIRST_COMPARED)
                .map(|item| item.symbol)
                .collect::<Vec<_>>()
        };
        contents.windows(2).any(|two| start(&two[0]) == start(&two[1]))
    };
    if contents.len() < LEAST_TURNS as usize - 1
        || contents.len() * 2 <= tried
        || !(is_even && tried >= 4 || goes_on_alike())
    {
        return None;
    }
    let mostly_has = |flag: u8| {
        is_most(contents.iter().filter(|one| one.flags & flag != 0).count(), contents.len())
    };
    Some(Loop {
        count: markers[0].1.count * contents.len() as u64 / tried as u64,
        period_ns: usual(&|Content { turn, .. }| {
            sample[turn.end].start.since(sample[turn.start].start)
        }),
        operations,
        kernel_ns: usual(&|content| content.kernel_ns),
        attentions: usual(&|content| content.attentions),
        is_even,
        waits: mostly_has(FOLLOWS_WAIT),
        has_graph: mostly_has(IS_IN_GRAPH),
        markers,
        turns: contents.into_iter().map(|content| content.turn).collect(),
        core,
    })
}

/// An optimizer's kernel if there is one. Cut elsewhere, the turns of two models can look alike.
fn marker_to_try(group: &[(Marker, Occurrences)], symbols: &Symbols) -> Marker {
    let mut markers = group.iter().map(|(marker, _)| *marker);
    let update = markers.find(|marker| symbols.role(marker.symbol(symbols)) == Role::Update);
    update.unwrap_or(group[group.len() / 2].0)
}

/// One loop is often found several times, by groups whose counts differ a little.
pub fn find(sample: &[Item], symbols: &Symbols) -> Vec<Loop> {
    let groups = groups(symbols);
    let tried: Vec<_> = groups.iter().map(|group| marker_to_try(group, symbols)).collect();
    let turns = sampled_turns(&tried, sample, symbols);
    let loops = groups.into_iter().zip(turns);
    loops.filter_map(|(markers, turns)| try_group(markers, turns, sample, symbols)).collect()
}
