//! Keeps other threads out of the CUDA runtime while `exit` takes it apart.
//!
//! A thread that calls the runtime after that can crash. An untraced process is gone before it
//! does, but finishing a trace takes milliseconds. The driver API has no such race.

use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use crate::os::threads;

/// An exit handler may be waiting for a thread that we hold.
const PATIENCE: Duration = Duration::from_secs(1);
const POLL_EVERY: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Teardown {
    /// The exiting thread, or 0.
    exiting: AtomicUsize,
    /// How many waits of our own are holding up the exit. That time is not the handlers'.
    delays: AtomicIsize,
}

fn this_thread() -> usize {
    // SAFETY: it has no precondition.
    unsafe { libc::pthread_self() as usize }
}

impl Teardown {
    pub fn begin(&self) {
        self.exiting.store(this_thread(), Relaxed);
    }

    pub fn set_delayed(&self, delayed: bool) {
        self.delays.fetch_add(if delayed { 1 } else { -1 }, Relaxed);
    }

    /// Called as a thread enters or leaves the runtime, or one of our wrappers of the driver.
    #[inline]
    pub fn hold_if_exiting(&self) {
        if self.exiting.load(Relaxed) != 0 {
            self.hold();
        }
    }

    #[cold]
    #[inline(never)]
    fn hold(&self) {
        if self.exiting.load(Relaxed) == this_thread() || threads::is_ours() {
            return;
        }
        let mut waited = Duration::ZERO;
        while waited < PATIENCE && self.exiting.load(Relaxed) != 0 {
            std::thread::sleep(POLL_EVERY);
            if self.delays.load(Relaxed) == 0 {
                waited += POLL_EVERY;
            }
        }
        self.exiting.store(0, Relaxed);
    }
}
