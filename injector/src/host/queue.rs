//! One queue for each thread, all within one memory budget. A record that does not fit is counted.
//!
//! Only its thread and the writer ever lock a queue, and the writer only to swap two vectors.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};

use tracer_events::{ThreadId, Timestamp};

use super::record::{Effect, Record, Stamped};
use crate::clock;
use crate::per_process::PerProcess;
use crate::status::lock;

/// A program that uses NVTX and never CUDA fills this once, and keeps it.
const BUDGET_BEFORE_CUDA: usize = 8 << 20;
/// About a second of calls at the highest rate that the driver sustains.
const BUDGET: usize = 64 << 20;
/// Queues draw on the budget in steps, so that they rarely share a cache line.
const GRANT: usize = 16 << 10;
const PREFETCH_RECORDS: usize = 4;

static LIMIT: AtomicUsize = AtomicUsize::new(BUDGET_BEFORE_CUDA);
static GRANTED: AtomicUsize = AtomicUsize::new(0);
static LOST: AtomicU64 = AtomicU64::new(0);
static FIRST_USE: AtomicU64 = AtomicU64::new(0);
static QUEUES: PerProcess<Mutex<Vec<Arc<Queue>>>> = PerProcess::new();

#[derive(Default)]
#[repr(align(128))]
pub struct Queue {
    batch: Mutex<Batch>,
    /// The writer's vector, kept at the size that this thread needs.
    spare: Mutex<Vec<Stamped>>,
}

#[derive(Default)]
struct Batch {
    records: Vec<Stamped>,
    used: usize,
    granted: usize,
}

pub fn raise_budget() {
    LIMIT.store(BUDGET, Relaxed);
}

pub fn forget_all() {
    QUEUES.forget();
    GRANTED.store(0, Relaxed);
    LOST.store(0, Relaxed);
    FIRST_USE.store(0, Relaxed);
}

pub fn push_for_no_thread(effect: Effect) {
    let queue = Queue::register();
    queue.push(Stamped {
        at: clock::now(),
        thread: ThreadId(0),
        record: Record::Effect(Box::new(effect)),
    });
}

/// A time no later than any record's, if there is one.
pub fn first_use() -> Option<Timestamp> {
    Some(Timestamp(FIRST_USE.load(Relaxed))).filter(|first| first.0 > 0)
}

impl Queue {
    pub fn register() -> Arc<Self> {
        let _ = FIRST_USE.compare_exchange(0, clock::now().0, Relaxed, Relaxed);
        let queue = Arc::<Self>::default();
        let mut queues = lock(QUEUES.get());
        // Without a writer, nothing else would ever remove the queues of ended threads.
        if queues.len() == queues.capacity() {
            queues.retain(|queue| !queue.is_spent());
        }
        queues.push(queue.clone());
        queue
    }

    fn is_spent(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) == 1 && lock(&self.batch).records.is_empty()
    }

    #[inline]
    pub fn push(&self, stamped: Stamped) {
        let bytes = stamped.record.bytes();
        let mut batch = lock(&self.batch);
        if batch.used + bytes <= batch.granted || batch.draw(&stamped.record) {
            batch.used += bytes;
            batch.records.push(stamped);
            prefetch_for_writing(batch.records.as_ptr_range().end.wrapping_add(PREFETCH_RECORDS));
        }
    }
}

/// The writer's core read this memory last. Unless it is fetched ahead, unlocking waits for it.
#[inline]
fn prefetch_for_writing(address: *const Stamped) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch neither faults nor changes memory, whatever the address.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

impl Batch {
    #[cold]
    fn draw(&mut self, record: &Record) -> bool {
        let limit = LIMIT.load(Relaxed);
        let draw = |grant: usize, limit| {
            let within = |granted| Some(granted + grant).filter(|&total| total <= limit);
            GRANTED.fetch_update(Relaxed, Relaxed, within).ok().map(|_| grant)
        };
        // A lost effect spoils all that follows it, such as a counter, so effects get more room.
        let reserve =
            || matches!(record, Record::Effect(_)).then(|| draw(record.bytes(), 2 * limit))?;
        let grant = draw(GRANT.max(record.bytes()), limit).or_else(reserve);
        match grant {
            Some(grant) => self.granted += grant,
            None => _ = LOST.fetch_add(1, Relaxed),
        }
        grant.is_some()
    }
}

/// The writer's end of all queues.
#[derive(Default)]
pub struct Collector {
    records: Vec<Stamped>,
}

impl Collector {
    /// The records so far in time order, and how many were lost.
    ///
    /// Records made during the collection wait for the next, unless `everything` is wanted: one
    /// could free memory that a thread allocated just after its own queue was emptied.
    pub fn collect(&mut self, everything: bool) -> (impl ExactSizeIterator<Item = Stamped>, u64) {
        // What waited last time goes now, even if the clock was set back in between.
        let cut = self.records.last().map_or(Timestamp(0), |last| last.at).max(clock::now());
        let all = lock(QUEUES.get()).clone();
        for queue in all {
            let mut spare = lock(&queue.spare);
            let mut batch = lock(&queue.batch);
            std::mem::swap(&mut batch.records, &mut spare);
            GRANTED.fetch_sub(std::mem::take(&mut batch.granted), Relaxed);
            batch.used = 0;
            drop(batch);
            // Sorting must keep each thread's order, whatever the clock did.
            let mut latest = Timestamp(0);
            let needed = spare.len();
            self.records.extend(spare.drain(..).map(|mut stamped| {
                latest = latest.max(stamped.at);
                stamped.at = latest;
                stamped
            }));
            if spare.capacity() > 8 * needed.max(1024) {
                spare.shrink_to(4 * needed.max(1024));
            }
        }
        lock(QUEUES.get()).retain(|queue| !queue.is_spent());
        self.records.sort_by_key(|stamped| stamped.at);
        let ready = self.records.partition_point(|stamped| everything || stamped.at <= cut);
        (self.records.drain(..ready), LOST.swap(0, Relaxed))
    }
}
