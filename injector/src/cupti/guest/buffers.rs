//! The guest's buffers, which we fill with copies of records as CUPTI would.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cupti_sys::*;

use super::MUST_NOT_FLUSH;
use super::clock::Converter;
use crate::status::lock;

static DROPPED: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
pub struct Mailbox {
    request: CUpti_BuffersCallbackRequestFunc,
    complete: CUpti_BuffersCallbackCompleteFunc,
    held: Option<Held>,
    converter: Converter,
}

struct Held {
    address: usize,
    size: usize,
    used: usize,
    /// How many more records the guest allows in it.
    room: usize,
}

/// Does nothing when the guest calls CUPTI from one of its buffer callbacks.
pub fn with_mailbox(body: impl FnOnce(&mut Mailbox)) {
    static MAILBOX: Mutex<Option<Mailbox>> = Mutex::new(None);
    thread_local!(static INSIDE: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    if !INSIDE.replace(true) {
        let before = MUST_NOT_FLUSH.replace(true);
        body(lock(&MAILBOX).get_or_insert_default());
        MUST_NOT_FLUSH.set(before);
        INSIDE.set(false);
    }
}

pub fn count_dropped(records: usize) {
    DROPPED.fetch_add(records, Relaxed);
}

/// Asking CUPTI would reset the count that is ours.
pub fn dropped(count: Option<&mut usize>) -> CUptiResult {
    let Some(count) = count else { return CUPTI_ERROR_INVALID_PARAMETER };
    *count = DROPPED.swap(0, Relaxed);
    CUPTI_SUCCESS
}

impl Mailbox {
    pub fn register(
        &mut self,
        request: CUpti_BuffersCallbackRequestFunc,
        complete: CUpti_BuffersCallbackCompleteFunc,
    ) {
        self.hand_over();
        (self.request, self.complete) = (request, complete);
        self.read_clock();
    }

    pub fn read_clock(&mut self) {
        self.converter.sample();
    }

    /// torch.profiler asks for a flush only while one of its buffers is out.
    pub fn hold(&mut self) {
        let Some(request) = self.request.filter(|_| self.held.is_none()) else { return };
        let (mut buffer, mut size, mut records) = (std::ptr::null_mut(), 0, 0);
        // SAFETY: the guest registered it, and the outputs are valid for writing.
        unsafe { request(&mut buffer, &mut size, &mut records) };
        let room = if records == 0 { usize::MAX } else { records };
        self.held = (!buffer.is_null()).then(|| Held {
            address: buffer.expose_provenance(),
            size,
            used: 0,
            room,
        });
        self.read_clock();
    }

    pub fn hand_over(&mut self) {
        if let Some((Held { address, size, used, .. }, complete)) =
            self.held.take().zip(self.complete)
        {
            // SAFETY: it is the guest's own buffer, with `used` bytes of records.
            unsafe {
                complete(
                    std::ptr::null_mut(),
                    0,
                    std::ptr::with_exposed_provenance_mut(address),
                    size,
                    used,
                )
            };
        }
    }

    /// # Safety
    /// `record` must be one whole activity record.
    pub unsafe fn put(&mut self, record: &[u8]) {
        let fits = |held: &Held| held.room > 0 && held.used + record.len() <= held.size;
        if !self.held.as_ref().is_some_and(fits) {
            self.hand_over();
            self.hold();
        }
        let Some(held) = self.held.as_mut().filter(|held| fits(held)) else {
            DROPPED.fetch_add(self.request.is_some().into(), Relaxed);
            return;
        };
        // SAFETY: the record fits into what is left of the buffer.
        let copy = unsafe {
            std::slice::from_raw_parts_mut(
                std::ptr::with_exposed_provenance_mut(held.address + held.used),
                record.len(),
            )
        };
        copy.copy_from_slice(record);
        self.converter.convert(copy);
        (held.used, held.room) = (held.used + record.len(), held.room - 1);
    }
}
