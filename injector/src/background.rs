//! Our own threads, and how the program's threads ask things of them.
//!
//! Asking takes no lock and no memory, because programs call `_exit` and `exec` from signal handlers.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::Thread;
use std::time::{Duration, Instant};

use crate::host;

/// The longest that the program waits for one of our threads.
const DEADLINE: Duration = Duration::from_secs(5);
const POLL_EVERY: Duration = Duration::from_micros(100);
/// The demangler recurses.
const STACK_BYTES: usize = 16 << 20;

/// A thread inherits the signal mask, and ours must never take a signal meant for the program.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<Thread, String> {
    let thread = std::thread::Builder::new().name(name.into()).stack_size(STACK_BYTES);
    // SAFETY: zero is a valid `sigset_t`, and both sets outlive the calls.
    let spawned = unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let spawned = thread.spawn(|| {
            host::ignore_this_thread();
            body();
        });
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        spawned
    };
    let failed = |error| format!("cannot start a thread: {error}; raise `ulimit -u`");
    spawned.map(|spawned| spawned.thread().clone()).map_err(failed)
}

/// One of our threads, with the `N` errands that it runs.
pub struct Worker<const N: usize> {
    thread: OnceLock<Thread>,
    asked: [AtomicU64; N],
    done: [AtomicU64; N],
    retired: AtomicBool,
}

/// An errand that was asked for. Its askers wait until it is dropped.
pub struct Errand {
    done: &'static AtomicU64,
    ticket: u64,
}

impl Drop for Errand {
    fn drop(&mut self) {
        self.done.fetch_max(self.ticket, SeqCst);
    }
}

impl<const N: usize> Worker<N> {
    pub const fn new() -> Self {
        Self {
            thread: OnceLock::new(),
            asked: [const { AtomicU64::new(0) }; N],
            done: [const { AtomicU64::new(0) }; N],
            retired: AtomicBool::new(false),
        }
    }

    pub fn start(
        &'static self,
        name: &str,
        body: impl FnOnce() + Send + 'static,
    ) -> Result<(), String> {
        let thread = spawn(name, || {
            body();
            self.retire();
        })?;
        self.thread.get_or_init(|| thread);
        Ok(())
    }

    /// Nobody waits for it any more.
    pub fn retire(&self) {
        self.retired.store(true, SeqCst);
    }

    pub fn wake(&self) {
        self.thread.get().inspect(|thread| thread.unpark());
    }

    pub fn has_started(&self) -> bool {
        self.thread.get().is_some()
    }

    /// Waits for `errand`. Returns false if the thread is stalled.
    pub fn ask(&self, errand: usize) -> bool {
        let (ticket, began) = (self.asked[errand].fetch_add(1, SeqCst) + 1, Instant::now());
        self.wake();
        while self.done[errand].load(SeqCst) < ticket && !self.retired.load(SeqCst) {
            if began.elapsed() > DEADLINE {
                return false;
            }
            std::thread::sleep(POLL_EVERY);
        }
        true
    }

    pub fn asked(&'static self, errand: usize) -> Option<Errand> {
        let (ticket, done) = (self.asked[errand].load(SeqCst), &self.done[errand]);
        (ticket > done.load(SeqCst)).then(|| Errand { done, ticket })
    }
}
