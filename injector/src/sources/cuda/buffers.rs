//! The buffers that CUPTI fills with activity records.
//!
//! CUPTI gives a full buffer back on the thread that launches, which leaves the decoding to the flusher.
//! While one record is unfinished, CUPTI withholds its buffer and every later one.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use cupti_sys::{CUPTI_SUCCESS, CUpti_Activity};
use memmap2::MmapMut;
use rustc_hash::FxHashMap;
use tracer_events::Timestamp;

use super::activity::Decoder;
use super::kinds::Kinds;
use crate::nvidia::Cupti;
use crate::os::clock;
use crate::os::panics::lock;
use crate::record::inbox::{self, Progress};
use crate::record::state;

/// Small ones come back sooner.
const BUFFER_BYTES: usize = 256 << 10;
const SPARE_BUFFERS: usize = 64;
/// Beyond so many, the flusher is behind or blocked.
const MAX_RETURNED: usize = 16;
/// About 2.4 million kernels.
pub const MAX_WITHHELD_MIB: usize = 512;
const MAX_FILLED: usize = (MAX_WITHHELD_MIB << 20) / BUFFER_BYTES;
/// Each flush can begin a new one, and one that is nearly empty takes a page.
const MAX_LENT: usize = 16 * MAX_FILLED;
/// A buffer that comes back later than this was withheld.
const PROMPT_NS: u64 = 500_000_000;

#[derive(Default)]
pub struct Buffers {
    pool: Mutex<Pool>,
    decoder: Mutex<Decoder>,
}

#[derive(Default)]
struct Pool {
    /// Zeroed, which spares the program's thread from clearing them.
    spare: Vec<MmapMut>,
    /// By address.
    lent: FxHashMap<usize, Loan>,
    /// Those of them that have come back and are not yet decoded, with how many of their bytes hold records.
    returned: Vec<(usize, usize)>,
    progress: Progress,
}

struct Loan {
    memory: MmapMut,
    since: Timestamp,
    /// What another profiler wanted then.
    theirs: Kinds,
}

impl Loan {
    /// No record is longer than what this looks at, and each begins with a kind that is not 0.
    fn is_half_full(&self) -> bool {
        let middle = self.memory.as_ptr().wrapping_add(BUFFER_BYTES / 2).cast::<u64>();
        // SAFETY: the words are within the buffer. CUPTI may be writing them, and any value will do.
        (0..64).any(|index| unsafe { middle.add(index).read_volatile() } != 0)
    }
}

impl Pool {
    fn oldest_loan(&self) -> Option<Timestamp> {
        self.lent.values().map(|loan| loan.since).min()
    }

    fn report_progress(&mut self) {
        let flushed_at = self.progress.flushed_at;
        self.progress.whole_until = self.oldest_loan().unwrap_or(flushed_at).min(flushed_at);
        inbox::note_progress(self.progress);
    }
}

impl Buffers {
    pub fn lend(&self, theirs: Kinds) -> Option<(*mut u8, usize)> {
        let spare = lock(&self.pool).spare.pop();
        let mut memory = spare.or_else(|| MmapMut::map_anon(BUFFER_BYTES).ok())?;
        let buffer = memory.as_mut_ptr();
        let mut pool = lock(&self.pool);
        pool.lent.insert(buffer.addr(), Loan { memory, since: clock::now(), theirs });
        Some((buffer, BUFFER_BYTES))
    }

    /// Keeps a buffer that has come back for [`Self::take_returned`], unless too many wait. Returns how many do.
    pub fn put_aside(&self, buffer: *mut u8, valid: usize) -> Option<usize> {
        let returned = &mut lock(&self.pool).returned;
        (returned.len() < MAX_RETURNED).then(|| {
            returned.push((buffer.expose_provenance(), valid));
            returned.len()
        })
    }

    pub fn take_returned(&self) -> impl Iterator<Item = (*mut u8, usize)> {
        let returned = std::mem::take(&mut lock(&self.pool).returned).into_iter();
        returned.map(|(address, valid)| (std::ptr::with_exposed_provenance_mut(address), valid))
    }

    /// `share` gets the records too, with what another profiler wanted when the buffer was lent.
    ///
    /// # Safety
    /// CUPTI must be done with `buffer`, whose first `valid` bytes hold records.
    pub unsafe fn take_back(
        &self,
        cupti: &Cupti,
        buffer: *mut u8,
        valid: usize,
        share: impl FnOnce(&[*mut CUpti_Activity], Kinds),
    ) {
        let loan = lock(&self.pool).lent.get(&buffer.addr()).map(|loan| (loan.since, loan.theirs));
        // It may be another profiler's, lent before we registered.
        let Some((since, theirs)) = loan else { return };
        // SAFETY: as the caller vouches, and the buffer is still ours.
        unsafe {
            let records = records(cupti, buffer, valid);
            state::guard(|| {
                let activities = lock(&self.decoder).decode_all(&records, cupti.version);
                inbox::deliver(activities, clock::now().since(since) > PROMPT_NS);
            });
            share(&records, theirs);
            buffer.write_bytes(0, BUFFER_BYTES);
        }
        // Only now is it no longer lent, or the watermark could pass its records.
        let mut pool = lock(&self.pool);
        let Some(loan) = pool.lent.remove(&buffer.addr()) else { return };
        pool.report_progress();
        if pool.spare.len() < SPARE_BUFFERS {
            pool.spare.push(loan.memory);
        }
    }

    /// A flush that `began` then has returned.
    pub fn note_flush(&self, began: Timestamp, forced: bool) {
        let mut pool = lock(&self.pool);
        (pool.progress.flushed_at, pool.progress.is_drained) = (began, forced);
        pool.report_progress();
    }

    /// All records that were made before this have come back.
    pub fn whole_until(&self) -> Timestamp {
        lock(&self.pool).progress.whole_until
    }

    pub fn withholds_too_much(&self) -> bool {
        let lent = &lock(&self.pool).lent;
        let filled = || lent.values().filter(|loan| loan.is_half_full()).count();
        lent.len() >= MAX_LENT || (lent.len() >= MAX_FILLED && filled() >= MAX_FILLED)
    }

    /// Calls `flush` until all buffers that are lent now have come back. Returns false if they
    /// have not after `patience`.
    pub fn wait_for_running_work(&self, patience: Duration, mut flush: impl FnMut()) -> bool {
        let (asked, began) = (clock::now(), Instant::now());
        loop {
            flush();
            if lock(&self.pool).oldest_loan().is_none_or(|oldest| oldest >= asked) {
                return true;
            }
            if began.elapsed() >= patience {
                return false;
            }
            std::thread::sleep(Duration::from_millis(1));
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
