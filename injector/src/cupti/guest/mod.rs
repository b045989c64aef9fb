//! A second profiler in the process, such as torch.profiler. CUPTI serves one client, so we stay
//! that client, enable what either wants, and pass on the guest's share.
//!
//! Nothing here depends on whether our own tracing is on.

mod buffers;
mod clock;

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use cupti_sys::*;

use self::buffers::with_mailbox;
pub use self::buffers::{count_dropped, dropped};
use super::Client;
use super::apis::IDS_PER_DOMAIN;
use super::kinds::Kinds;
use crate::status::lock;

/// More than CUPTI has.
const DOMAINS: u32 = 16;
const WORDS: usize = (DOMAINS * IDS_PER_DOMAIN / 64) as usize;
/// How long a forced flush waits for running work, which would lose its times in our trace too.
const PATIENCE: Duration = Duration::from_secs(1);

/// The guest's callback and its argument.
static SUBSCRIBER: Mutex<Option<(CUpti_CallbackFunc, usize)>> = Mutex::new(None);
/// A bit for each callback that it has enabled.
static CALLBACKS: [AtomicU64; WORDS] = [const { AtomicU64::new(0) }; WORDS];
static KINDS: Mutex<Kinds> = Mutex::new(Kinds::NONE);
static HAS_COME: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The guest is running inside a callback from which CUPTI must not be flushed.
    static MUST_NOT_FLUSH: Cell<bool> = const { Cell::new(false) };
}

fn callback_bit(domain: u32, id: u32) -> Option<(&'static AtomicU64, u64)> {
    let index = (domain < DOMAINS && id < IDS_PER_DOMAIN).then(|| domain * IDS_PER_DOMAIN + id)?;
    Some((&CALLBACKS[index as usize / 64], 1 << (index % 64)))
}

fn note_callback(on: bool, domain: u32, id: u32) {
    match callback_bit(domain, id) {
        Some((word, bit)) if on => word.fetch_or(bit, Relaxed),
        Some((word, bit)) => word.fetch_and(!bit, Relaxed),
        None => 0,
    };
}

#[inline]
pub fn has_come() -> bool {
    HAS_COME.load(Relaxed)
}

fn wants_callback(domain: u32, id: u32) -> bool {
    callback_bit(domain, id).is_some_and(|(word, bit)| word.load(Relaxed) & bit != 0)
}

pub fn kinds() -> Kinds {
    *lock(&KINDS)
}

/// # Safety
/// The arguments must be those that CUPTI gave to our callback.
pub unsafe fn call_back(domain: u32, id: u32, data: *const c_void) {
    let subscriber = wants_callback(domain, id).then(|| *lock(&SUBSCRIBER)).flatten();
    if let Some((Some(callback), argument)) = subscriber {
        let before = MUST_NOT_FLUSH.replace(domain == CUPTI_CB_DOMAIN_RESOURCE);
        // SAFETY: the guest subscribed with this callback and argument.
        unsafe { callback(std::ptr::with_exposed_provenance_mut(argument), domain, id, data) };
        MUST_NOT_FLUSH.set(before);
    }
}

/// Passes on the records of a buffer that was lent while the guest wanted `wanted`.
///
/// # Safety
/// `records` must be the records of one buffer, in order, with the last ending at `end`.
pub unsafe fn share(client: &Client, records: &[*mut CUpti_Activity], end: *mut u8, wanted: Kinds) {
    let ours = client.own_kinds();
    let ends = records.iter().skip(1).map(|next| next.cast()).chain([end]);
    with_mailbox(|mailbox| {
        mailbox.read_clock();
        for (&record, end) in records.iter().zip(ends) {
            // SAFETY: as the caller vouches.
            unsafe {
                let kind = (*record).kind;
                if wanted.has(kind) || !ours.has(kind) {
                    mailbox
                        .put(std::slice::from_raw_parts(record.cast(), end.addr() - record.addr()));
                }
            }
        }
    });
}

/// CUPTI as the guest sees it.
pub struct Host(pub &'static Client);

impl Host {
    pub fn subscribe(
        &self,
        handle: Option<&mut CUpti_SubscriberHandle>,
        callback: CUpti_CallbackFunc,
        argument: *mut c_void,
    ) -> CUptiResult {
        let Some(handle) = handle else { return CUPTI_ERROR_INVALID_PARAMETER };
        let mut subscriber = lock(&SUBSCRIBER);
        if subscriber.is_some() {
            return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
        }
        *subscriber = Some((callback, argument.expose_provenance()));
        HAS_COME.store(true, Relaxed);
        // Ours, so that the functions that we do not wrap accept it.
        *handle = self.0.subscriber();
        CUPTI_SUCCESS
    }

    pub fn unsubscribe(&self) -> CUptiResult {
        self.switch_all_domains(false);
        lock(&SUBSCRIBER).take().map_or(CUPTI_ERROR_INVALID_PARAMETER, |_| CUPTI_SUCCESS)
    }

    /// One that is turned off stays on in CUPTI. In 13.0, turning off those that Proton uses also
    /// turns off every driver callback of ours.
    pub fn switch_callback(&self, on: bool, domain: u32, id: u32) -> CUptiResult {
        note_callback(on, domain, id);
        if on { self.0.switch_callback(true, domain, id) } else { CUPTI_SUCCESS }
    }

    pub fn switch_domain(&self, on: bool, domain: u32) -> CUptiResult {
        let was_on = (0..IDS_PER_DOMAIN).all(|id| wants_callback(domain, id));
        (0..IDS_PER_DOMAIN).for_each(|id| note_callback(on, domain, id));
        if on {
            // SAFETY: the subscriber is ours and alive.
            return unsafe {
                (self.0.cupti.functions.cuptiEnableDomain)(1, self.0.subscriber(), domain)
            };
        }
        // Callbacks for every query would slow the program. One by one, so that ours are never off.
        if was_on && [CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_CB_DOMAIN_RUNTIME_API].contains(&domain) {
            for id in (0..IDS_PER_DOMAIN).filter(|&id| self.0.apis.find(domain, id).is_none()) {
                self.0.switch_callback(false, domain, id);
            }
        }
        CUPTI_SUCCESS
    }

    pub fn switch_all_domains(&self, on: bool) -> CUptiResult {
        (1..DOMAINS).for_each(|domain| _ = self.switch_domain(on, domain));
        CUPTI_SUCCESS
    }

    pub fn take_buffers(
        &self,
        request: CUpti_BuffersCallbackRequestFunc,
        complete: CUpti_BuffersCallbackCompleteFunc,
    ) -> CUptiResult {
        HAS_COME.store(true, Relaxed);
        with_mailbox(|mailbox| mailbox.register(request, complete));
        CUPTI_SUCCESS
    }

    /// CUPTI keeps our clock, and the guest's copies are converted to its own.
    pub fn set_clock(&self, clock: CUpti_TimestampCallbackFunc) -> CUptiResult {
        clock::set(clock);
        CUPTI_SUCCESS
    }

    /// # Safety
    /// `time` must be null or valid for writing.
    pub unsafe fn time(&self, time: *mut u64) -> CUptiResult {
        // SAFETY: as the caller vouches.
        unsafe {
            match clock::now().zip(time.as_mut()) {
                Some((now, time)) => *time = now,
                None => return (self.0.cupti.functions.cuptiGetTimestamp)(time),
            }
        }
        CUPTI_SUCCESS
    }

    pub fn switch_kind(&self, on: bool, kind: CUpti_ActivityKind) -> CUptiResult {
        HAS_COME.store(true, Relaxed);
        let was_on = lock(&KINDS).set(kind, on);
        // A flush closes the buffers in use, so those from here on carry the new wish.
        if was_on != on && self.0.own_kinds().has(kind) && !MUST_NOT_FLUSH.get() {
            self.0.flush_buffers(0);
        }
        let result = if on || !self.0.wants_kind(kind) {
            self.0.switch_kind(on, kind)
        } else {
            CUPTI_SUCCESS
        };
        if on && result == CUPTI_SUCCESS {
            with_mailbox(|mailbox| mailbox.hold());
        } else {
            lock(&KINDS).set(kind, false);
        }
        result
    }

    pub fn flush(&self, flags: u32) -> CUptiResult {
        let (asked, began) = (crate::clock::now(), Instant::now());
        let mut result = self.0.flush_buffers(0);
        while flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED != 0 && self.0.withholds_from(asked) {
            if began.elapsed() >= PATIENCE {
                result = self.0.flush_buffers(flags);
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
            result = self.0.flush_buffers(0);
        }
        let goes_on = kinds() != Kinds::NONE;
        with_mailbox(|mailbox| {
            mailbox.hand_over();
            goes_on.then(|| mailbox.hold());
        });
        result
    }

    /// Only the guest leaves.
    pub fn finalize(&self) -> CUptiResult {
        self.unsubscribe();
        kinds().iter().for_each(|kind| _ = self.switch_kind(false, kind));
        with_mailbox(|mailbox| mailbox.register(None, None));
        self.set_clock(None)
    }
}
