//! Keeps other threads out of the CUDA runtime while `exit` takes it apart.
//!
//! A thread that calls the runtime after that can crash. An untraced process is gone before it
//! does, but finishing a trace takes milliseconds. The driver API has no such race.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// An exit handler may be waiting for a thread that we hold.
const PATIENCE: Duration = Duration::from_secs(1);
const POLL_EVERY: Duration = Duration::from_millis(10);

/// The exiting thread, or 0.
static EXITING: AtomicUsize = AtomicUsize::new(0);
/// How many waits of our own are holding up the exit. That time is not the handlers'.
static OUR_WAITS: AtomicUsize = AtomicUsize::new(0);

fn this_thread() -> usize {
    // SAFETY: it has no precondition.
    unsafe { libc::pthread_self() as usize }
}

pub fn begin() {
    EXITING.store(this_thread(), Relaxed);
}

pub fn while_we_wait<T>(wait: impl FnOnce() -> T) -> T {
    OUR_WAITS.fetch_add(1, Relaxed);
    let result = wait();
    OUR_WAITS.fetch_sub(1, Relaxed);
    result
}

/// Called as a thread enters or leaves the runtime.
#[inline]
pub fn hold_if_exiting() {
    let exiting = EXITING.load(Relaxed);
    if exiting != 0 && exiting != this_thread() {
        hold();
    }
}

#[cold]
fn hold() {
    let mut waited = Duration::ZERO;
    while waited < PATIENCE && EXITING.load(Relaxed) != 0 {
        std::thread::sleep(POLL_EVERY);
        waited += if OUR_WAITS.load(Relaxed) == 0 { POLL_EVERY } else { Duration::ZERO };
    }
    EXITING.store(0, Relaxed);
}
