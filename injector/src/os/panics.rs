//! Keeps our panics from the program.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::sanitizers;

/// Every way into our code goes through this, so that no panic crosses into C.
#[inline(always)]
pub fn catch<T>(body: impl FnOnce() -> T) -> Option<T> {
    let _unchecked = sanitizers::Unchecked::begin();
    panic::catch_unwind(AssertUnwindSafe(body)).ok()
}

/// A panic has already turned tracing off, and what is left to do copes with half-done updates.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
