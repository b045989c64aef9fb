//! CUPTI starts once, and perhaps while the program's threads are busy.

use std::cell::Cell;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use crate::os::threads;
use crate::os::worker::wait_until;

/// Threads make way for the first part of each turn. What CUPTI waits for may need them to go on.
const TURN_MS: u128 = 1000;
const WAY_MS: u128 = 250;
const POLL_EVERY: Duration = Duration::from_micros(200);

thread_local!(static IS_STARTER: Cell<bool> = const { Cell::new(false) });

#[derive(Default)]
pub struct CuptiStart {
    began: OnceLock<Instant>,
    result: OnceLock<Result<(), String>>,
}

impl CuptiStart {
    pub fn once(&self, start: impl FnOnce() -> Result<(), String>) -> Result<(), String> {
        if self.began.set(Instant::now()).is_ok() {
            IS_STARTER.set(true);
            self.result.get_or_init(start);
        } else {
            // Not for ever, since this thread may hold the loader's lock.
            wait_until(|| self.result.get().is_some());
        }
        self.result.get().cloned().unwrap_or(Ok(()))
    }

    /// CUPTI calls the driver as it starts, and so comes to our wrappers.
    pub fn is_on_this_thread(&self) -> bool {
        IS_STARTER.get()
    }

    /// CUPTI 13.0 waits for a moment in which no thread is in the driver. While several launch, that never comes.
    #[inline]
    pub fn make_way(&self) {
        if let Some(began) = self.began.get() {
            self.wait(*began);
        }
    }

    #[cold]
    #[inline(never)]
    fn wait(&self, began: Instant) {
        if self.is_on_this_thread() || threads::is_ours() {
            return;
        }
        while self.result.get().is_none() && began.elapsed().as_millis() % TURN_MS < WAY_MS {
            std::thread::sleep(POLL_EVERY);
        }
    }
}
