//! The buffers that CUPTI fills with activity records, and what came back in them.
//!
//! Records are decoded as their buffer comes back, on CUPTI's thread, because they point to names
//! that are CUPTI's.

use std::sync::Mutex;

use cupti_sys::{CUPTI_SUCCESS, CUpti_Activity};
use rustc_hash::FxHashMap;
use tracer_events::Timestamp;

use super::activity::{Activity, Decoder};
use super::kinds::Kinds;
use super::{Client, Cupti, guest};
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
    /// When each was lent, and what a guest wanted then. By address, since boxes would claim the
    /// memory while CUPTI writes to it.
    lent: FxHashMap<usize, (Timestamp, Kinds)>,
}

#[derive(Default)]
pub struct Delivery {
    /// One list for each buffer.
    pub activities: Vec<Vec<Activity>>,
    count: usize,
    pub lost: u64,
    /// Every record that CUPTI made before this time has now come.
    pub whole_until: Timestamp,
    /// Some may have been made only for a guest.
    pub shared: bool,
}

impl Buffers {
    pub fn lend(&self) -> (*mut u8, usize) {
        let spare = lock(&self.pool).spare.pop();
        let buffer = Box::into_raw(spare.unwrap_or_else(|| vec![0; BUFFER_BYTES / 8].into()));
        let loan = (clock::now(), guest::kinds());
        lock(&self.pool).lent.insert(buffer.addr(), loan);
        (buffer.cast(), BUFFER_BYTES)
    }

    /// # Safety
    /// CUPTI must be done with `buffer`, whose first `valid` bytes hold records.
    pub unsafe fn complete(&self, client: &Client, buffer: *mut u8, valid: usize) {
        // It may be another profiler's, lent before we registered.
        let Some(&(_, wanted)) = lock(&self.pool).lent.get(&buffer.addr()) else { return };
        // SAFETY: as the caller vouches.
        unsafe {
            let records = records(&client.cupti, buffer, valid);
            status::guard(|| self.deliver(self.decode(&records, client.cupti.version)));
            if guest::has_come() {
                guest::share(client, &records, buffer.add(valid), wanted);
            }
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

    /// # Safety
    /// Each must be a record of CUPTI `version`, in a buffer that we still hold.
    unsafe fn decode(&self, records: &[*mut CUpti_Activity], version: u32) -> Vec<Activity> {
        let mut decoder = lock(&self.decoder);
        let mut activities = Vec::with_capacity(records.len());
        // SAFETY: as the caller vouches.
        activities.extend(records.iter().filter_map(|&r| unsafe { decoder.decode(r, version) }));
        activities
    }

    pub fn deliver(&self, activities: Vec<Activity>) {
        let mut waiting = lock(&self.waiting);
        if waiting.count < MAX_WAITING {
            waiting.count += activities.iter().map(Activity::weight).sum::<usize>();
            waiting.activities.push(activities);
        } else {
            let matters = |activity: &&Activity| !matches!(activity, Activity::Overhead(_));
            waiting.lost += activities.iter().filter(matters).count() as u64;
        }
    }

    pub fn count_lost(&self, records: usize) {
        lock(&self.waiting).lost += records as u64;
    }

    /// When the oldest buffer that CUPTI still holds was lent.
    pub fn oldest_outstanding(&self) -> Option<Timestamp> {
        lock(&self.pool).lent.values().map(|(lent, _)| *lent).min()
    }

    /// `flushed` is when the last flush that has returned began.
    pub fn take(&self, flushed: Timestamp) -> Delivery {
        let whole_until = self.oldest_outstanding().map_or(flushed, |oldest| oldest.min(flushed));
        Delivery {
            whole_until,
            shared: guest::has_come(),
            ..std::mem::take(&mut *lock(&self.waiting))
        }
    }
}

/// # Safety
/// The first `valid` bytes of `buffer` must hold records.
unsafe fn records(cupti: &Cupti, buffer: *mut u8, valid: usize) -> Vec<*mut CUpti_Activity> {
    let (mut records, mut record) = (Vec::new(), std::ptr::null_mut());
    let next = cupti.functions.cuptiActivityGetNextRecord;
    // SAFETY: as the caller vouches, and `record` is null or the last one.
    while valid > 0 && unsafe { next(buffer, valid, &mut record) } == CUPTI_SUCCESS {
        records.push(record);
    }
    records
}
