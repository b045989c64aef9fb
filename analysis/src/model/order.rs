//! Puts a process's events in time order. GPU work comes late, so events wait for the watermark.
//!
//! While one kernel holds the watermark back, other streams can run without end. What does not fit
//! in memory then waits in a temporary file.

use std::io;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashMap;
use tracer_events::{Annotation, CallBegin, CallEnd, Event, ThreadId, Timestamp};

use super::batch::{Batch, Batches, Position, SortedEvents};
use super::spill::Spill;

/// Unless it is given more room, up to the second.
const MOST_IN_MEMORY: usize = 200_000;
const MOST_ROOM: usize = 1 << 25;
/// Events that come alone, or few together, are collected into batches of so many.
const BATCH_EVENTS: usize = 1024;
/// So many at most are released together.
const MOST_RELEASED: usize = 8192;
/// A few events that wait for long may keep so many others in memory.
const MOST_NEEDLESS: usize = 32 * BATCH_EVENTS;

pub struct EventOrder {
    most_in_memory: usize,
    /// Not yet in a batch.
    loose: Vec<Event>,
    batches: Batches,
    /// How many events those have room for.
    in_memory: usize,
    give_back: Sender<Vec<Event>>,
    /// The events of batches that nothing needs any more. The mutex is never locked: it makes this `Sync`.
    spent: Mutex<Receiver<Vec<Event>>>,
    /// In the order of the file.
    waiting: Vec<Position>,
    due: Vec<Position>,
    /// In their final order, and about to be released.
    sorted: Vec<Position>,
    /// Those of them that came back from the temporary file.
    unspilled: Vec<Event>,
    spill: Option<Spill>,
    /// Of each thread's last call or range.
    latest: FxHashMap<ThreadId, Timestamp>,
    end: Option<Event>,
    /// The first trouble with the temporary file.
    failure: Option<io::Error>,
}

impl Default for EventOrder {
    fn default() -> Self {
        let (loose, waiting, due, sorted, unspilled, spill, latest, end, failure) =
            Default::default();
        let (give_back, spent) = mpsc::channel();
        Self {
            most_in_memory: MOST_IN_MEMORY,
            loose,
            batches: vec![None],
            in_memory: 0,
            give_back,
            spent: Mutex::new(spent),
            waiting,
            due,
            sorted,
            unspilled,
            spill,
            latest,
            end,
            failure,
        }
    }
}

/// The number of the batch that each release has to itself, for `unspilled`.
const UNSPILLED: u16 = 0;

fn room(batch: &Batch) -> usize {
    batch.events.capacity().max(BATCH_EVENTS)
}

fn starts_work_at(event: &Event, at: Timestamp) -> bool {
    matches!(event, Event::Gpu(op) if op.span.start == at)
}

impl EventOrder {
    pub fn make_room_for(&mut self, events: usize) {
        self.most_in_memory = events.clamp(MOST_IN_MEMORY, MOST_ROOM);
    }

    #[inline]
    pub fn add(&mut self, event: Event, release: &mut impl FnMut(SortedEvents)) {
        self.loose.push(event);
        if self.loose.len() >= BATCH_EVENTS {
            let mut spare = self.sort_in_loose(release);
            spare.clear();
            self.loose = spare;
        }
    }

    /// Returns events that it is done with, or none.
    pub fn add_batch(
        &mut self,
        mut events: Vec<Event>,
        release: &mut impl FnMut(SortedEvents),
    ) -> Vec<Event> {
        if events.len() < BATCH_EVENTS / 4 {
            events.drain(..).for_each(|event| self.add(event, release));
            return events;
        }
        if !self.loose.is_empty() {
            self.loose = self.sort_in_loose(release);
            self.loose.clear();
        }
        self.sort_in(events, release)
    }

    /// Returns the batches that are still in use, each once it no longer is.
    pub fn finish(mut self, release: &mut impl FnMut(SortedEvents)) -> Receiver<Vec<Event>> {
        self.sort_in_loose(release);
        self.sort_before(None, release);
        if let Some(end) = self.end.take() {
            self.add_unspilled(None, end, release);
        }
        self.release(release);
        self.spent.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    fn sort_in_loose(&mut self, release: &mut impl FnMut(SortedEvents)) -> Vec<Event> {
        let loose = std::mem::take(&mut self.loose);
        self.sort_in(loose, release)
    }

    fn sort_in(
        &mut self,
        events: Vec<Event>,
        release: &mut impl FnMut(SortedEvents),
    ) -> Vec<Event> {
        let batch = Arc::new(Batch { events, owner: Some(self.give_back.clone()) });
        let (number, mut has_sorted) = (self.keep(batch.clone()), false);
        let mut events = (0..).zip(&batch.events).peekable();
        while let Some((index, event)) = events.next() {
            let mut position =
                Position { at: Timestamp(0), has_time: true, is_pair: false, batch: number, index };
            position.at = match *event {
                Event::CallBegin(CallBegin { thread, at, .. })
                | Event::CallEnd(CallEnd { thread, at, .. })
                | Event::Push(Annotation { thread, at, .. })
                | Event::Pop { thread, at, .. } => {
                    // The clock was set back. Sorting across that would put ends before beginnings.
                    if std::mem::replace(self.latest.entry(thread).or_default(), at) > at {
                        self.latest.retain(|other, _| *other == thread);
                        self.sort_before(None, release);
                        has_sorted = true;
                    }
                    at
                }
                Event::OpDetails(ref details) => {
                    let at = details.at;
                    position.is_pair =
                        events.next_if(|(_, next)| starts_work_at(next, at)).is_some();
                    at
                }
                Event::Watermark(at) => {
                    self.sort_before(Some(at), release);
                    has_sorted = true;
                    continue;
                }
                Event::End(_) => {
                    self.end = Some(event.clone());
                    continue;
                }
                _ => match event.span() {
                    // What the tracer noticed late may have held for a while.
                    Some(span) if !matches!(event, Event::NotRecorded(_)) => span.start,
                    _ => {
                        self.sorted.push(Position { has_time: false, ..position });
                        continue;
                    }
                },
            };
            self.waiting.push(position);
        }
        drop(batch);
        self.release(release);
        if has_sorted || self.in_memory >= self.most_in_memory {
            self.make_room(release);
        }
        self.spent.get_mut().unwrap_or_else(PoisonError::into_inner).try_recv().unwrap_or_default()
    }

    /// Returns its number.
    fn keep(&mut self, batch: Arc<Batch>) -> u16 {
        self.in_memory += room(&batch);
        let free = (1..self.batches.len()).find(|number| self.batches[*number].is_none());
        let number = free.unwrap_or(self.batches.len());
        self.batches.resize(self.batches.len().max(number + 1), None);
        self.batches[number] = Some(batch);
        number.try_into().expect("so many batches do not fit in memory")
    }

    fn drop_needless_batches(&mut self) {
        let mut is_needed = vec![false; self.batches.len()];
        for position in &self.waiting {
            is_needed[usize::from(position.batch)] = true;
        }
        for (batch, is_needed) in self.batches.iter_mut().zip(is_needed) {
            self.in_memory -= batch.take_if(|_| !is_needed).map_or(0, |batch| room(&batch));
        }
    }

    fn make_room(&mut self, release: &mut impl FnMut(SortedEvents)) {
        self.drop_needless_batches();
        let is_full = self.in_memory >= self.most_in_memory;
        if is_full && self.waiting.len() * 4 > self.in_memory {
            if let Err(error) = self.spill() {
                self.failure.get_or_insert(error);
                self.sort_before(None, release);
                self.release(release);
            }
        } else if is_full || self.in_memory > self.waiting.len() * 8 + MOST_NEEDLESS {
            self.gather();
        } else {
            return;
        }
        self.drop_needless_batches();
    }

    /// Copies the events that wait into a batch of their own.
    #[cold]
    fn gather(&mut self) {
        let mut events = Vec::new();
        for position in &mut self.waiting {
            let index = events.len() as u32;
            events.extend_from_slice(position.events(&self.batches));
            position.index = index;
        }
        events.shrink_to_fit();
        let number = self.keep(Arc::new(Batch { events, owner: None }));
        self.waiting.iter_mut().for_each(|position| position.batch = number);
    }

    #[cold]
    fn spill(&mut self) -> io::Result<()> {
        self.waiting.sort_by_key(|position| position.at);
        let spill = match &mut self.spill {
            Some(spill) => spill,
            none => none.insert(Spill::create()?),
        };
        spill.add_run(self.waiting.iter().flat_map(|position| {
            position.events(&self.batches).iter().map(|event| (position.at, event.clone()))
        }))?;
        self.waiting.clear();
        Ok(())
    }

    /// Without a limit, it takes all that wait.
    fn sort_before(&mut self, limit: Option<Timestamp>, release: &mut impl FnMut(SortedEvents)) {
        let is_due = |at: Timestamp| limit.is_none_or(|limit| at < limit);
        let mut due = std::mem::take(&mut self.due);
        self.waiting.retain(|position| {
            if is_due(position.at) {
                due.push(*position);
            }
            !is_due(position.at)
        });
        // The sort is stable, so a call stays ahead of its work, and a range around its calls.
        due.sort_by_key(|position| position.at);
        let mut rest = &due[..];
        while let Some(spill) = &mut self.spill {
            match spill.next_time() {
                None => self.spill = None,
                Some(spilled) if is_due(spilled) => {
                    let next = spill.pop();
                    // What is in memory came later, so of equal times it goes last.
                    let earlier = rest.iter().take_while(|position| position.at < spilled).count();
                    self.add_sorted(&rest[..earlier], release);
                    rest = &rest[earlier..];
                    match next {
                        Ok(Some((at, event))) => self.add_unspilled(Some(at), event, release),
                        Ok(None) => {}
                        Err(error) => _ = self.failure.get_or_insert(error),
                    }
                }
                Some(_) => break,
            }
        }
        self.add_sorted(rest, release);
        due.clear();
        self.due = due;
    }

    fn add_sorted(&mut self, positions: &[Position], release: &mut impl FnMut(SortedEvents)) {
        for some in positions.chunks(MOST_RELEASED) {
            self.sorted.extend_from_slice(some);
            if self.sorted.len() >= MOST_RELEASED {
                self.release(release);
            }
        }
    }

    fn add_unspilled(
        &mut self,
        at: Option<Timestamp>,
        event: Event,
        release: &mut impl FnMut(SortedEvents),
    ) {
        let (has_time, at, index) = (at.is_some(), at.unwrap_or_default(), self.unspilled.len());
        self.unspilled.push(event);
        let position =
            Position { at, has_time, is_pair: false, batch: UNSPILLED, index: index as u32 };
        self.add_sorted(&[position], release);
    }

    fn release(&mut self, release: &mut impl FnMut(SortedEvents)) {
        if self.sorted.is_empty() && self.failure.is_none() {
            return;
        }
        let (mut batches, events) =
            (vec![None; self.batches.len()], std::mem::take(&mut self.unspilled));
        for number in self.sorted.iter().map(|position| usize::from(position.batch)) {
            if batches[number].is_none() {
                batches[number].clone_from(&self.batches[number]);
            }
        }
        batches[usize::from(UNSPILLED)] = Some(Arc::new(Batch { events, owner: None }));
        let failure = self.failure.as_ref().map(ToString::to_string);
        release(SortedEvents { batches, positions: std::mem::take(&mut self.sorted), failure });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each call is on a thread of its own, which numbers it. Many have the same time, and a few wait
    /// until the end.
    #[test]
    fn events_come_back_whole_and_in_stable_order_however_they_waited() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let most_in_memory = random.usize(1..10 * BATCH_EVENTS);
            let mut order = EventOrder { most_in_memory, ..EventOrder::default() };
            let (mut added, mut batch, mut watermark) = (Vec::new(), Vec::new(), 0);
            let mut released = Vec::new();
            let release = &mut |sorted: SortedEvents| {
                assert_eq!(sorted.failure, None);
                released.extend(sorted.iter().flat_map(|(_, events)| events).cloned());
            };
            let between_watermarks = random.u32(100..4000);
            for number in 0..20_000 {
                let ahead = if random.u32(..500) == 0 { 1 << 30 } else { random.u64(..300) };
                let (thread, name) = (ThreadId(number), format!("call {}", number % 7).into());
                let at = Timestamp(watermark + ahead);
                added.push(Event::CallBegin(CallBegin { thread, at, name, launches: None }));
                batch.push(added[number as usize].clone());
                if random.u32(..between_watermarks) == 0 {
                    watermark += random.u64(..400);
                    batch.push(Event::Watermark(Timestamp(watermark)));
                }
                if random.u32(..400) == 0 {
                    order.add_batch(std::mem::take(&mut batch), release);
                    assert!(order.in_memory < most_in_memory.max(2 * BATCH_EVENTS));
                }
            }
            order.add_batch(batch, release);
            order.finish(release);
            added.sort_by_key(|event| event.span());
            assert!(released == added, "seed {seed}");
        }
    }
}
