//! What each of the program's threads keeps for itself.

use std::any::{Any, TypeId};
use std::cell::Cell;
use std::ffi::c_void;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, OnceLock};

use tracer_events::{ThreadId, Timestamp};

use super::effect::Effect;
use super::hidden_ranges::ShortRanges;
use super::presence::Presence;
use super::queue::Queue;
use super::records::{Record, Stamped};
use super::sites::{RawSite, SiteId, SiteRef, Sites};
use super::state;
use crate::os::thread_clock::ThreadClock;
use crate::os::{clock, threads};

pub struct Thread {
    pub id: ThreadId,
    /// The time of its last record.
    pub latest: Timestamp,
    pub clock: ThreadClock,
    queue: Queue,
    pub presence: Arc<Presence>,
    pub sites: Sites,
    pub short_ranges: ShortRanges,
    /// Records that are queued only if another record follows them.
    pub held_back: Vec<Stamped>,
}

struct Slot {
    thread: Thread,
    /// One for each source that keeps something, with its type. Asking the box for that takes a call.
    locals: Vec<(TypeId, Box<dyn Any>)>,
}

/// In place of the slot while it is borrowed, or on a thread that is not traced.
const UNAVAILABLE: *mut Slot = std::ptr::dangling_mut();

thread_local! {
    // No `Drop`: CUDA is called from thread-local destructors, which may run after ours would.
    static SLOT: Cell<*mut Slot> = const { Cell::new(std::ptr::null_mut()) };
}

/// In a library, each access to a thread-local is a call.
#[inline(always)]
fn own_cell() -> &'static Cell<*mut Slot> {
    // SAFETY: it has no destructor, and the reference cannot leave the thread.
    unsafe { &*SLOT.with(std::ptr::from_ref) }
}

#[inline(always)]
fn with_slot<T>(body: impl FnOnce(&mut Slot) -> T) -> Option<T> {
    let cell = own_cell();
    let mut slot = cell.replace(UNAVAILABLE);
    if slot.is_null() {
        slot = create();
    }
    if slot == UNAVAILABLE {
        return None;
    }
    // SAFETY: the slot is this thread's own, and the cell bars a second borrow.
    let result = body(unsafe { &mut *slot });
    cell.set(slot);
    Some(result)
}

/// Runs `body`, unless this is one of our threads or we are already recording on it, as when we
/// call the driver ourselves or a signal handler uses NVTX.
#[inline]
pub fn with_thread<T>(body: impl FnOnce(&mut Thread) -> T) -> Option<T> {
    with_slot(|slot| body(&mut slot.thread))
}

/// The calling thread, for callers that have no guard and take no memory.
pub struct KnownThread {
    cell: &'static Cell<*mut Slot>,
    slot: *mut Slot,
}

impl KnownThread {
    /// Only while tracing is on, and once the thread has recorded something.
    #[inline(always)]
    pub fn borrow() -> Option<Self> {
        let cell = own_cell();
        if cell.get().is_null() || cell.get() == UNAVAILABLE || !state::is_on() {
            return None;
        }
        Some(Self { cell, slot: cell.replace(UNAVAILABLE) })
    }
}

impl Deref for KnownThread {
    type Target = Thread;

    #[inline(always)]
    fn deref(&self) -> &Thread {
        // SAFETY: as in `with_slot`.
        unsafe { &(*self.slot).thread }
    }
}

impl DerefMut for KnownThread {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Thread {
        // SAFETY: as in `with_slot`.
        unsafe { &mut (*self.slot).thread }
    }
}

impl Drop for KnownThread {
    #[inline(always)]
    fn drop(&mut self) {
        self.cell.set(self.slot);
    }
}

/// As [`with_thread`], with this thread's own `L`, which lasts as long as the thread.
#[inline(always)]
pub fn with_thread_and<L: Any + Default, T>(
    body: impl FnOnce(&mut Thread, &mut L) -> T,
) -> Option<T> {
    with_slot(|Slot { thread, locals }| {
        let local = match locals.iter_mut().find(|(kind, _)| *kind == TypeId::of::<L>()) {
            Some((_, local)) => local,
            None => add_local::<L>(locals),
        };
        // SAFETY: it is stored with its type.
        body(thread, unsafe { &mut *(&raw mut **local).cast() })
    })
}

#[cold]
fn add_local<L: Any + Default>(locals: &mut Vec<(TypeId, Box<dyn Any>)>) -> &mut Box<dyn Any> {
    let index = locals.len();
    locals.push((TypeId::of::<L>(), Box::<L>::default()));
    &mut locals[index].1
}

/// Runs `body` so that the calls which it makes are not recorded.
pub fn unrecorded<T>(body: impl Fn() -> T) -> T {
    with_slot(|_| body()).unwrap_or_else(&body)
}

pub fn forget() {
    SLOT.set(std::ptr::null_mut());
}

#[cold]
fn create() -> *mut Slot {
    static EXIT_KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    if threads::is_ours() {
        return UNAVAILABLE;
    }
    let mut key = 0;
    // SAFETY: `key` is valid for writing, and the destructor is never unloaded.
    let create_key =
        || (unsafe { libc::pthread_key_create(&mut key, Some(ended)) } == 0).then_some(key);
    if let Some(key) = *EXIT_KEY.get_or_init(create_key) {
        // SAFETY: the key is valid. Any value but null makes its destructor run.
        unsafe { libc::pthread_setspecific(key, UNAVAILABLE.cast()) };
    }
    let id = threads::id();
    let mut thread = Thread {
        id,
        latest: Timestamp(0),
        clock: ThreadClock::default(),
        queue: Queue::register(),
        presence: Presence::register(id),
        sites: Sites::default(),
        short_ranges: ShortRanges::None,
        held_back: Vec::new(),
    };
    thread.note(Effect::ThreadName(threads::name()));
    Box::into_raw(Box::new(Slot { thread, locals: Vec::new() }))
}

unsafe extern "C" fn ended(_: *mut c_void) {
    state::guard(|| {
        let slot = SLOT.replace(std::ptr::null_mut());
        if !slot.is_null() && slot != UNAVAILABLE {
            // SAFETY: it came from `create`, and the cell no longer points to it.
            let mut slot = unsafe { Box::from_raw(slot) };
            slot.thread.note(Effect::ThreadName(threads::name()));
            slot.thread.note(Effect::ThreadEnded);
        }
    });
}

impl Thread {
    #[inline(always)]
    pub fn record(&mut self, at: Timestamp, record: Record) {
        if !self.held_back.is_empty() {
            self.queue_held_back();
        }
        self.latest = at;
        self.queue.push(Stamped { at, thread: self.id, record });
    }

    #[cold]
    fn queue_held_back(&mut self) {
        for stamped in std::mem::take(&mut self.held_back) {
            self.queue.push(stamped);
        }
    }

    /// `work` tells the kernel or the call. What is new about the site is recorded `at` that time.
    #[inline]
    pub fn site_of_launch(&mut self, at: Timestamp, work: usize) -> SiteRef {
        let mut new = None;
        let site = self.sites.of_launch(work, &mut new);
        self.describe_site(new, || at);
        if let Some((number, name)) = self.sites.operators.learnt.take() {
            self.record(at, Effect::OperatorName(number, name).into());
        }
        site
    }

    /// The same for a call that is no launch, and has no operator.
    #[inline]
    pub fn site_of_call(&mut self, at: Timestamp, call: usize) -> SiteId {
        let mut new = None;
        let site = self.sites.of_call(call, &mut new);
        self.describe_site(new, || at);
        site
    }

    /// In Python or in a backward pass. It has no operator.
    #[inline]
    pub fn site_in_framework(&mut self) -> SiteRef {
        let mut new = None;
        let site = self.sites.in_framework(&mut new);
        self.describe_site(new, clock::now);
        site.map(|(site, _)| site).unwrap_or_default()
    }

    #[inline]
    fn describe_site(&mut self, new: Option<Box<RawSite>>, at: impl FnOnce() -> Timestamp) {
        if let Some(site) = new {
            self.record(at(), Effect::Site(site).into());
        }
    }

    #[inline(always)]
    pub fn record_now(&mut self, record: Record) {
        let at = self.clock.now();
        self.record(at, record);
    }

    /// `None` if that would take memory.
    #[inline(always)]
    pub fn try_record_now(&mut self, record: Record) -> Option<()> {
        if !self.held_back.is_empty() {
            return None;
        }
        self.latest = self.clock.now();
        self.queue.try_push(Stamped { at: self.latest, thread: self.id, record })
    }

    pub fn note(&mut self, effect: Effect) {
        self.record_now(effect.into());
    }
}
