//! One queue for each thread, all within one memory budget. A record that does not fit is counted.
//!
//! A thread publishes a record with one plain store. A lock would make it wait for its earlier
//! writes too, and in a launch those go to the GPU. When its ring is full, it goes on in a new one.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};

use rtrb::{Consumer, Producer, RingBuffer};
use tracer_events::{ThreadId, Timestamp};

use super::effect::Effect;
use super::records::Stamped;
use crate::os::fork::PerProcess;
use crate::os::panics::lock;
use crate::os::{clock, memory};

/// Nothing empties the queues until CUDA starts. A program that uses NVTX and never CUDA fills this
/// once, and keeps it.
const BUDGET_BEFORE_CUDA: usize = 32 << 20;
/// About a second of calls at the highest rate that the driver sustains.
const BUDGET: usize = 64 << 20;
/// Queues draw on the budget in steps, so that they rarely share a cache line.
const GRANT: usize = 4 << 10;
const SLOTS_AHEAD: usize = 8;
const FIRST_RING: usize = 64;
/// What one thread can record between two collections.
const LARGEST_RING: usize = 32 << 10;

struct Queues {
    all: PerProcess<Mutex<Vec<Arc<Rings>>>>,
    has_collector: AtomicBool,
    /// Bytes of the budget.
    granted: AtomicUsize,
    lost: AtomicU64,
    first_use: AtomicU64,
}

static QUEUES: Queues = Queues {
    all: PerProcess::new(),
    has_collector: AtomicBool::new(false),
    granted: AtomicUsize::new(0),
    lost: AtomicU64::new(0),
    first_use: AtomicU64::new(0),
};

/// The writer's ends of one thread's rings, oldest first.
type Rings = Mutex<VecDeque<Consumer<Stamped>>>;

/// A thread's end.
pub struct Queue {
    ring: Producer<Stamped>,
    /// What is left of its grant.
    granted: usize,
    rings: Arc<Rings>,
}

#[inline]
pub fn has_collector() -> bool {
    QUEUES.has_collector.load(Relaxed)
}

/// The queues hold all that they should until CUDA starts. What can be left out, should be.
#[inline]
pub fn is_waiting_for_room() -> bool {
    !has_collector() && QUEUES.granted.load(Relaxed) >= BUDGET_BEFORE_CUDA
}

pub fn forget_all() {
    QUEUES.all.forget();
    QUEUES.granted.store(0, Relaxed);
    QUEUES.lost.store(0, Relaxed);
    QUEUES.first_use.store(0, Relaxed);
}

/// Outside any thread's own queue.
pub fn push_apart(at: Timestamp, thread: ThreadId, effect: Effect) {
    Queue::register().push(Stamped { at, thread, record: effect.into() });
}

/// A time no later than any record's, if there is one.
pub fn first_use() -> Option<Timestamp> {
    Some(Timestamp(QUEUES.first_use.load(Relaxed))).filter(|first| first.0 > 0)
}

/// Its thread has ended, and all its records are taken.
fn is_spent(rings: &Arc<Rings>) -> bool {
    Arc::strong_count(rings) == 1 && lock(rings).iter().all(Consumer::is_empty)
}

impl Queue {
    pub fn register() -> Self {
        let _ = QUEUES.first_use.compare_exchange(0, clock::now().0, Relaxed, Relaxed);
        let (ring, other_end) = RingBuffer::new(FIRST_RING);
        let rings = Arc::new(Mutex::new([other_end].into()));
        let mut queues = lock(QUEUES.all.get());
        // Without a writer, nothing else would ever remove the queues of ended threads.
        if queues.len() == queues.capacity() {
            queues.retain(|rings| !is_spent(rings));
        }
        queues.push(rings.clone());
        Self { ring, granted: 0, rings }
    }

    /// Inlined, the record's size is a constant, and it is written straight into the ring.
    #[inline(always)]
    pub fn push(&mut self, stamped: Stamped) {
        let bytes = stamped.record.bytes();
        if bytes <= self.granted || self.draw(bytes, stamped.record.changes_state()) {
            if self.ring.is_full() {
                self.begin_new_ring();
            }
            self.try_push(stamped);
        }
    }

    /// `None` if that would take more of the budget, or a new ring.
    #[inline(always)]
    pub fn try_push(&mut self, stamped: Stamped) -> Option<()> {
        let left = self.granted.checked_sub(stamped.record.bytes())?;
        let mut room = self.ring.write_chunk_uninit(1).ok()?;
        let slot = room.as_mut_slices().0.first_mut()?;
        // The writer's core had these last, and the driver's next lock would wait until they have come.
        memory::prepare_to_write(slot.as_ptr().wrapping_add(SLOTS_AHEAD));
        slot.write(stamped);
        // SAFETY: its one slot has just been written.
        unsafe { room.commit_all() };
        self.granted = left;
        Some(())
    }

    #[cold]
    fn begin_new_ring(&mut self) {
        let (ring, other_end) =
            RingBuffer::new(LARGEST_RING.min(2 * self.ring.buffer().capacity()));
        lock(&self.rings).push_back(other_end);
        self.ring = ring;
    }

    #[cold]
    fn draw(&mut self, bytes: usize, changes_state: bool) -> bool {
        let draw = |grant: usize, limit| {
            let within = |granted| Some(granted + grant).filter(|&total| total <= limit);
            QUEUES.granted.fetch_update(Relaxed, Relaxed, within).ok().map(|_| grant)
        };
        let mut grant = draw(GRANT.max(bytes), BUDGET);
        // A lost change spoils all that follows it, such as a counter, so changes get more room.
        if grant.is_none() && changes_state {
            grant = draw(bytes, 2 * BUDGET);
        }
        match grant {
            Some(grant) => self.granted += grant,
            None => _ = QUEUES.lost.fetch_add(1, Relaxed),
        }
        grant.is_some()
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        QUEUES.granted.fetch_sub(self.granted, Relaxed);
    }
}

/// The writer's end of all queues.
pub struct Collector {
    records: Vec<Stamped>,
}

impl Collector {
    pub fn new() -> Self {
        QUEUES.has_collector.store(true, Relaxed);
        Self { records: Vec::new() }
    }

    /// The records so far in time order, and how many were lost.
    ///
    /// Records made during the collection wait for the next, unless `everything` is wanted: one
    /// could free memory that a thread allocated just after its own queue was emptied.
    pub fn collect(&mut self, everything: bool) -> (impl ExactSizeIterator<Item = Stamped>, u64) {
        // What waited last time goes now, even if the clock was set back in between.
        let cut = self.records.last().map_or(Timestamp(0), |last| last.at).max(clock::now());
        let all = lock(QUEUES.all.get()).clone();
        for rings in all {
            self.empty(&rings);
        }
        lock(QUEUES.all.get()).retain(|rings| !is_spent(rings));
        self.records.sort_by_key(|stamped| stamped.at);
        let ready = self.records.partition_point(|stamped| everything || stamped.at <= cut);
        (self.records.drain(..ready), QUEUES.lost.swap(0, Relaxed))
    }

    fn empty(&mut self, rings: &Rings) {
        // They are read outside the lock, which the thread may want for a new one.
        let mut taken = std::mem::take(&mut *lock(rings));
        let (mut latest, mut bytes) = (Timestamp(0), 0);
        for ring in &mut taken {
            let Ok(chunk) = ring.read_chunk(ring.slots()) else { continue };
            // Sorting must keep each thread's order, whatever the clock did.
            self.records.extend(chunk.into_iter().map(|stamped| {
                (latest, bytes) = (latest.max(stamped.at), bytes + stamped.record.bytes());
                Stamped { at: latest, ..stamped }
            }));
        }
        QUEUES.granted.fetch_sub(bytes, Relaxed);
        // The thread had left all but the last.
        if let Some(last) = taken.pop_back() {
            lock(rings).push_front(last);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Record;

    #[test]
    fn records_keep_their_order_while_rings_fill_and_empty() {
        const RECORDS: u64 = 100_000;
        let thread = ThreadId(u32::MAX);
        let pushing = std::thread::spawn(move || {
            let mut queue = Queue::register();
            for number in 1..=RECORDS {
                let record =
                    Record::Target { kernel: None, stream: crate::record::StreamRef::Default };
                queue.push(Stamped { at: Timestamp(number), thread, record });
            }
        });
        let (mut collector, mut times, mut has_ended) = (Collector::new(), Vec::new(), false);
        while !std::mem::replace(&mut has_ended, pushing.is_finished()) {
            let (records, lost) = collector.collect(true);
            assert_eq!(lost, 0);
            times.extend(
                records.filter(|stamped| stamped.thread == thread).map(|stamped| stamped.at.0),
            );
        }
        assert!(times.into_iter().eq(1..=RECORDS));
    }
}
