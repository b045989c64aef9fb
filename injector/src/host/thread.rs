//! What each of the program's threads keeps for itself.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::sync::OnceLock;

use tracer_events::{Name, ThreadId, Timestamp};

use super::queue::Queue;
use super::record::{Effect, Record, Stamped};
use crate::cupti::CallState;
use crate::{clock, status};

pub struct ThreadState {
    pub id: ThreadId,
    queue: Queue,
    pub calls: CallState,
    /// How many NVTX ranges are pushed in each domain.
    pub range_depths: Vec<(Option<&'static Name>, u32)>,
}

/// In place of the state while it is borrowed, or on a thread that is not traced.
const UNAVAILABLE: *mut ThreadState = std::ptr::dangling_mut();

thread_local! {
    // No `Drop`: CUDA is called from thread-local destructors, which may run after ours would.
    static STATE: Cell<*mut ThreadState> = const { Cell::new(std::ptr::null_mut()) };
}

/// Runs `body`, unless we are already recording on this thread, as when we call the driver
/// ourselves or a signal handler uses NVTX.
#[inline]
pub fn with_thread<T>(body: impl FnOnce(&mut ThreadState) -> T) -> Option<T> {
    STATE.with(|slot| {
        let mut state = slot.replace(UNAVAILABLE);
        if state == UNAVAILABLE {
            return None;
        }
        if state.is_null() {
            state = create();
        }
        // SAFETY: the state is this thread's own, and the slot bars a second borrow.
        let result = body(unsafe { &mut *state });
        slot.set(state);
        Some(result)
    })
}

pub fn ignore_this_thread() {
    STATE.set(UNAVAILABLE);
}

pub fn forget() {
    STATE.set(std::ptr::null_mut());
}

fn kernel_name() -> Name {
    let mut name = [0u8; 17];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into()
}

#[cold]
fn create() -> *mut ThreadState {
    static EXIT_KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    let mut key = 0;
    // SAFETY: `key` is valid for writing, and the destructor is never unloaded.
    let create_key =
        || (unsafe { libc::pthread_key_create(&mut key, Some(ended)) } == 0).then_some(key);
    if let Some(key) = *EXIT_KEY.get_or_init(create_key) {
        // SAFETY: the key is valid. Any value but null makes its destructor run.
        unsafe { libc::pthread_setspecific(key, UNAVAILABLE.cast()) };
    }
    let mut state = ThreadState {
        // SAFETY: `gettid` has no arguments. glibc has no wrapper for it before 2.30.
        id: ThreadId(unsafe { libc::syscall(libc::SYS_gettid) } as u32),
        queue: Queue::register(),
        calls: CallState::default(),
        range_depths: Vec::new(),
    };
    state.note(Effect::ThreadName(kernel_name()));
    Box::into_raw(Box::new(state))
}

unsafe extern "C" fn ended(_: *mut c_void) {
    status::guard(|| {
        let state = STATE.replace(std::ptr::null_mut());
        if !state.is_null() && state != UNAVAILABLE {
            // SAFETY: it came from `create`, and the slot no longer points to it.
            let mut state = unsafe { Box::from_raw(state) };
            state.note(Effect::ThreadName(kernel_name()));
            state.note(Effect::ThreadEnded);
        }
    });
}

impl ThreadState {
    #[inline]
    pub fn record(&mut self, at: Timestamp, record: Record) {
        self.queue.push(Stamped { at, thread: self.id, record });
    }

    pub fn note(&mut self, effect: Effect) {
        self.record(clock::now(), Record::Effect(Box::new(effect)));
    }
}
