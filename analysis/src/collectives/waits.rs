//! Splits each part's time into waiting and transfer, and follows each wait to its origin.

use rustc_hash::FxHashMap;
use tracer_events::{CommunicationLibrary, Timestamp, TransferKind};

use super::clocks::Clocks;
use super::full_buffers::held_sends;
use super::matching::{Matching, OperationId, PartId};
use super::part::{Part, batches, share_of, size_of_all};

/// Of a rank's waits ahead of an operation, the longest is looked for among so many.
const MOST_LOOKED_BACK: usize = 64;

/// The two times add up to the part's span. Of parts that share one, the wait goes to the part that
/// waited longest, and the rest is divided by their bytes.
#[derive(Clone, Copy, Default)]
#[non_exhaustive]
pub struct Timing {
    pub wait_ns: u64,
    pub transfer_ns: u64,
    /// The part whose arrival ended the wait.
    pub awaited: PartId,
    /// The process at which the wait began: that part's, or one that it had itself waited for.
    pub origin: u32,
    /// All ranks were in the operation together, so its transfer says how fast data moves.
    pub is_measured: bool,
}

pub struct Waits {
    pub clocks: Clocks,
    timings: Vec<Vec<Timing>>,
}

/// What a rank waited between its last operation with the same others and this one.
#[derive(Clone, Copy, Default)]
struct EarlierWaits {
    total_ns: u64,
    longest: u32,
}

impl Waits {
    pub fn of(matching: &Matching) -> Self {
        let timings = matching.processes.iter().map(|own| vec![Timing::default(); own.parts.len()]);
        let mut waits = Self { clocks: Clocks::of(matching), timings: timings.collect() };
        for operation in matching.operations() {
            waits.find(matching, operation);
        }
        for (send, awaited) in held_sends(matching, &waits.clocks) {
            let span = matching.part(send).span;
            let start = waits.clocks.common(send.process, span.start);
            let wait_ns = waits.arrival(matching, awaited).since(start).min(span.nanoseconds());
            *waits.timing_mut(send) =
                Timing { wait_ns, awaited, origin: awaited.process, ..Timing::default() };
        }
        for (own, timings) in matching.processes.iter().zip(&mut waits.timings) {
            let mut rest = &mut timings[..];
            for batch in batches(&own.parts) {
                let (of_batch, later) = rest.split_at_mut(batch.len());
                divide(batch, of_batch);
                rest = later;
            }
        }
        waits.follow(matching);
        waits
    }

    pub fn timing(&self, id: PartId) -> &Timing {
        &self.timings[id.process as usize][id.part as usize]
    }

    fn timing_mut(&mut self, id: PartId) -> &mut Timing {
        &mut self.timings[id.process as usize][id.part as usize]
    }

    /// On the reference's clock.
    pub fn arrival(&self, matching: &Matching, id: PartId) -> Timestamp {
        self.clocks.common(id.process, matching.part(id).arrival())
    }

    fn find(&mut self, matching: &Matching, operation: OperationId) {
        let has_arrived = |id: &&PartId| {
            let part = matching.part(**id);
            part.is_over() || part.library == CommunicationLibrary::Mpi
        };
        let members = matching.members(operation).iter().filter(has_arrived);
        let mut arrivals: Vec<_> = members.map(|id| (self.arrival(matching, *id), *id)).collect();
        arrivals.sort_unstable();
        let Some(&last) = arrivals.last() else { return };
        let mut is_measured = matching.is_whole(operation);
        for &(_, id) in arrivals.iter().filter(|(_, id)| matching.part(*id).is_over()) {
            let part = matching.part(id);
            let [start, end] =
                [part.span.start, part.span.end].map(|at| self.clocks.common(id.process, at));
            // A small send, or the root of a broadcast, need not wait for those who come later.
            let in_time = arrivals.partition_point(|(at, _)| *at <= end);
            let (arrival, awaited) =
                if part.synchronises() { last } else { arrivals[in_time.saturating_sub(1)] };
            // Between `MPI_Isend` and `MPI_Wait` data moves unseen.
            is_measured &= last.0 < end && part.arrival() == part.span.start;
            // So it does after `MPI_Mprobe`, which stands for its receive.
            is_measured &= !matching.process(id.process).site(part).call.ends_with("probe");
            let wait_ns = arrival.min(end).since(start);
            *self.timing_mut(id) =
                Timing { wait_ns, awaited, origin: awaited.process, ..Timing::default() };
        }
        for (_, id) in arrivals {
            self.timing_mut(id).is_measured = is_measured;
        }
    }

    fn earlier_waits(&self, matching: &Matching, process: u32) -> Vec<EarlierWaits> {
        let (parts, timings) = (&matching.process(process).parts, &self.timings[process as usize]);
        let wait_ns = |index: u32| timings[index as usize].wait_ns;
        let waited = (0..).zip(parts).filter(|(index, _)| wait_ns(*index) > 0);
        let mut waited: Vec<_> = waited.map(|(index, part)| (part.span.end, index)).collect();
        waited.sort_unstable();
        let mut sums = vec![0u64];
        for (_, index) in &waited {
            sums.push(sums[sums.len() - 1].saturating_add(wait_ns(*index)));
        }
        let mut order: Vec<_> = (0..parts.len()).collect();
        order.sort_by_key(|index| parts[*index].arrival());
        let (mut earlier, mut met) =
            (vec![EarlierWaits::default(); parts.len()], FxHashMap::default());
        for index in order {
            let part = &parts[index];
            let partner = part.kind.is_message().then_some((part.kind, part.peer));
            // All leave a collective together, so what they waited in it delays nobody afterwards.
            let since = if part.synchronises() { part.span.end } else { part.arrival() };
            let last_met = met.insert((part.communicator, partner), since).unwrap_or_default();
            let end = waited.partition_point(|(at, _)| *at <= part.arrival());
            let first = waited.partition_point(|(at, _)| *at <= last_met).min(end);
            let recent = waited[first..end].iter().rev().take(MOST_LOOKED_BACK);
            if let Some(&(_, longest)) = recent.max_by_key(|(_, index)| wait_ns(*index)) {
                earlier[index] = EarlierWaits { total_ns: sums[end] - sums[first], longest };
            }
        }
        earlier
    }

    /// A rank that is late because it waited longer elsewhere passes the blame on.
    fn follow(&mut self, matching: &Matching) {
        let processes = 0..matching.processes.len() as u32;
        let earlier: Vec<_> =
            processes.map(|process| self.earlier_waits(matching, process)).collect();
        let earlier = |id: PartId| earlier[id.process as usize][id.part as usize];
        let waiting = matching.part_ids().filter(|id| self.timing(*id).wait_ns > 0);
        let mut waiting: Vec<_> =
            waiting.map(|id| (self.arrival(matching, self.timing(id).awaited), id)).collect();
        waiting.sort_unstable();
        for (_, id) in waiting {
            let Timing { wait_ns, awaited, .. } = *self.timing(id);
            let theirs = earlier(awaited);
            if theirs.total_ns.saturating_sub(earlier(id).total_ns) > wait_ns / 2 {
                self.timing_mut(id).origin =
                    self.timing(PartId { part: theirs.longest, ..awaited }).origin;
            }
        }
    }
}

fn divide(batch: &[Part], timings: &mut [Timing]) {
    // A late neighbour holds up both a send and a receive, and all ranks should count that as the same.
    let weight = |index: &usize| {
        let wait_ns = timings[*index].wait_ns;
        if batch[*index].kind == TransferKind::Send { wait_ns - wait_ns / 8 } else { wait_ns }
    };
    let longest = (0..batch.len()).max_by_key(weight).unwrap_or(0);
    let rest_ns = batch[0].span.nanoseconds().saturating_sub(timings[longest].wait_ns);
    let all = size_of_all(batch);
    for (index, (part, timing)) in batch.iter().zip(timings).enumerate() {
        timing.transfer_ns = if part.is_over() { share_of(rest_ns, part, all) } else { 0 };
        if index != longest {
            timing.wait_ns = 0;
        }
    }
}
