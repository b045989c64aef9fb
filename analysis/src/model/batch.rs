//! Events where they were decoded. They are large, so they stay there and only their positions move.

use std::sync::Arc;
use std::sync::mpsc::Sender;

use branches::prefetch_read_data;
use tracer_events::{Event, Timestamp};

/// Memory answers while the model takes so many.
const EVENTS_AHEAD: usize = 12;

/// Events in the order of their file.
pub struct Batch {
    pub events: Vec<Event>,
    /// Gets the events once nothing needs them, so that no busy thread has to drop them.
    pub owner: Option<Sender<Vec<Event>>>,
}

impl Drop for Batch {
    fn drop(&mut self) {
        if let Some(owner) = &self.owner {
            _ = owner.send(std::mem::take(&mut self.events));
        }
    }
}

/// Each has its index as its number. That of one that has gone is used again.
pub type Batches = Vec<Option<Arc<Batch>>>;

/// Where an event is.
#[derive(Clone, Copy)]
pub struct Position {
    pub at: Timestamp,
    /// An event without a time holds whenever it comes.
    pub has_time: bool,
    /// The event is an operation's details, and the position stands for that operation too.
    pub is_pair: bool,
    pub batch: u16,
    pub index: u32,
}

impl Position {
    /// The one event, or the pair.
    #[inline]
    pub fn events<'a>(&self, batches: &'a Batches) -> &'a [Event] {
        let batch =
            batches[usize::from(self.batch)].as_ref().expect("a batch outlives its positions");
        &batch.events[self.index as usize..][..1 + usize::from(self.is_pair)]
    }
}

/// The next events of a process, in time order. Many threads can read it.
pub struct SortedEvents {
    pub(super) batches: Batches,
    pub(super) positions: Vec<Position>,
    /// Why events could not wait in a temporary file, so that some come out of order.
    pub(super) failure: Option<String>,
}

impl SortedEvents {
    /// An operation and its details count as one.
    pub fn count(&self) -> usize {
        self.positions.len()
    }

    /// Other cores wrote the events, and those of many threads and streams take turns, so the
    /// processor cannot foresee them. Waiting for each would take longer than the model's work.
    #[inline]
    pub(super) fn iter(&self) -> impl Iterator<Item = (Option<Timestamp>, &[Event])> {
        let all =
            Vec::from_iter(self.positions.iter().map(|position| position.events(&self.batches)));
        self.positions.iter().enumerate().map(move |(index, position)| {
            if let Some(events) = all.get(index + 2 * EVENTS_AHEAD) {
                prefetch(events.as_ptr().cast::<[Event; 2]>());
            }
            if let Some([Event::OpDetails(details), _]) = all.get(index + EVENTS_AHEAD) {
                prefetch(&raw const **details);
            }
            (position.has_time.then_some(position.at), all[index])
        })
    }
}

#[inline(always)]
fn prefetch<T>(value: *const T) {
    const CACHE_LINE: usize = 64;
    for line in 0..size_of::<T>().div_ceil(CACHE_LINE) + 1 {
        prefetch_read_data::<u8, 0>(value.cast::<u8>().wrapping_add(line * CACHE_LINE));
    }
}
