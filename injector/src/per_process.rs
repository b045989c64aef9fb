//! A global that a forked child can leave behind, since another thread may have had it locked.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

pub struct PerProcess<T>(AtomicPtr<T>);

impl<T: Default + Sync> PerProcess<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    pub fn get(&self) -> &T {
        let mut value = self.0.load(Acquire);
        if value.is_null() {
            let fresh = Box::into_raw(Box::default());
            value = self.0.compare_exchange(value, fresh, AcqRel, Acquire).err().unwrap_or(fresh);
        }
        // SAFETY: the pointer comes from a box that is never freed.
        unsafe { &*value }
    }

    pub fn forget(&self) {
        self.0.store(std::ptr::null_mut(), Release);
    }
}
