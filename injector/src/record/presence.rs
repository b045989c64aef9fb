//! What others can see of each thread: whether it is in CUDA now, and the ranges that it has not queued.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use tracer_events::ThreadId;

use super::hidden_ranges::HiddenRanges;
use crate::os::fork::PerProcess;
use crate::os::panics::lock;

#[derive(Clone, Copy, PartialEq)]
pub enum Inside {
    Program,
    Cuda,
    Tracer,
}

/// On a cache line of its own, since its thread writes it four times in each call.
#[repr(align(64))]
pub struct Presence {
    pub thread: ThreadId,
    inside: AtomicU8,
    pub ranges: HiddenRanges,
}

static ALL: PerProcess<Mutex<Vec<Weak<Presence>>>> = PerProcess::new();

impl Presence {
    pub(super) fn register(thread: ThreadId) -> Arc<Self> {
        let presence = Arc::new(Self {
            thread,
            inside: AtomicU8::new(Inside::Program as u8),
            ranges: HiddenRanges::default(),
        });
        let mut all = lock(ALL.get());
        all.retain(|known| known.strong_count() > 0);
        all.push(Arc::downgrade(&presence));
        presence
    }

    pub(super) fn forget_all() {
        ALL.forget();
    }

    pub fn of_all_threads() -> Vec<Arc<Self>> {
        lock(ALL.get()).iter().filter_map(Weak::upgrade).collect()
    }

    #[inline]
    pub fn set(&self, inside: Inside) {
        self.inside.store(inside as u8, Relaxed);
    }

    pub fn get(&self) -> Inside {
        [Inside::Program, Inside::Cuda, Inside::Tracer][usize::from(self.inside.load(Relaxed))]
    }
}
