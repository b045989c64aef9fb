//! The buffers that CUPTI fills with activity records, and what came back in them.
//!
//! Records are decoded as their buffer comes back, on CUPTI's thread, because they point to names
//! that are CUPTI's.

use std::sync::Mutex;

use cupti_sys::CUPTI_SUCCESS;
use rustc_hash::FxHashMap;
use tracer_events::Timestamp;

use super::Cupti;
use super::activity::{Activity, Decoder};
use crate::clock;
use crate::status::{self, lock};

/// CUPTI withholds a whole buffer while one record in it is unfinished, so small ones come sooner.
const BUFFER_BYTES: usize = 256 << 10;
const SPARE_BUFFERS: usize = 64;
/// About 40 MiB: a second of kernels at the highest rate.
const MAX_WAITING: usize = 400_000;

/// Of `u64`, since records must be aligned to 8 bytes.
type Buffer = Box<[u64]>;

#[derive(Default)]
pub struct Buffers {
    pool: Mutex<Pool>,
    decoder: Mutex<Decoder>,
    waiting: Mutex<Delivery>,
}

#[derive(Default)]
struct Pool {
    /// Zeroed, which spares the program's thread from clearing them.
    spare: Vec<Buffer>,
    /// By address. Not boxes, which would claim the memory while CUPTI writes to it.
    lent: FxHashMap<usize, Timestamp>,
}

#[derive(Default)]
pub struct Delivery {
    /// One list for each buffer.
    pub activities: Vec<Vec<Activity>>,
    count: usize,
    pub lost: u64,
    /// When the oldest buffer that CUPTI still holds was lent.
    pub oldest_outstanding: Option<Timestamp>,
}

impl Buffers {
    pub fn lend(&self) -> (*mut u8, usize) {
        let spare = lock(&self.pool).spare.pop();
        let buffer = Box::into_raw(spare.unwrap_or_else(|| vec![0; BUFFER_BYTES / 8].into()));
        lock(&self.pool).lent.insert(buffer.addr(), clock::now());
        (buffer.cast(), BUFFER_BYTES)
    }

    /// # Safety
    /// CUPTI must be done with `buffer`, whose first `valid` bytes hold records.
    pub unsafe fn complete(&self, cupti: &Cupti, buffer: *mut u8, valid: usize) {
        // It may be another profiler's, lent before we registered.
        if !lock(&self.pool).lent.contains_key(&buffer.addr()) {
            return;
        }
        if status::is_on() {
            // SAFETY: as the caller vouches.
            self.deliver(unsafe { self.decode(cupti, buffer, valid) });
        }
        let words = std::ptr::slice_from_raw_parts_mut(buffer.cast::<u64>(), BUFFER_BYTES / 8);
        // SAFETY: it is the box that `lend` gave away.
        let mut returned = unsafe { Buffer::from_raw(words) };
        returned.fill(0);
        // Only now is it no longer outstanding, or the watermark could pass its records.
        let mut pool = lock(&self.pool);
        pool.lent.remove(&buffer.addr());
        if pool.spare.len() < SPARE_BUFFERS {
            pool.spare.push(returned);
        }
    }

    unsafe fn decode(&self, cupti: &Cupti, buffer: *mut u8, valid: usize) -> Vec<Activity> {
        let (mut records, mut record) = (Vec::new(), std::ptr::null_mut());
        let next = cupti.functions.cuptiActivityGetNextRecord;
        // SAFETY: the buffer holds `valid` bytes of records, and `record` is null or the last one.
        while valid > 0 && unsafe { next(buffer, valid, &mut record) } == CUPTI_SUCCESS {
            records.push(record);
        }
        let mut decoder = lock(&self.decoder);
        let mut activities = Vec::with_capacity(records.len());
        // SAFETY: each is a record of this version of CUPTI, in a buffer that we still hold.
        activities
            .extend(records.iter().filter_map(|&r| unsafe { decoder.decode(r, cupti.version) }));
        activities
    }

    fn deliver(&self, activities: Vec<Activity>) {
        let mut waiting = lock(&self.waiting);
        if waiting.count < MAX_WAITING {
            waiting.count += activities.len();
            waiting.activities.push(activities);
        } else {
            waiting.lost += activities.len() as u64;
        }
    }

    pub fn count_lost(&self, records: usize) {
        lock(&self.waiting).lost += records as u64;
    }

    pub fn take(&self) -> Delivery {
        let oldest_outstanding = lock(&self.pool).lent.values().min().copied();
        Delivery { oldest_outstanding, ..std::mem::take(&mut *lock(&self.waiting)) }
    }
}
