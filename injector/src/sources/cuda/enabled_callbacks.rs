//! Which launches CUPTI calls us back for. Asking costs a launch about 0.3 µs in the driver and as
//! much again in the runtime, so outside a capture window we do not.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use tracer_settings::{Part, Parts};

use super::apis::{Api, Apis};
use crate::os::panics::lock;
use crate::record::Launch;

/// Each is a reason to follow launches.
#[derive(Clone, Copy, Default)]
pub struct Reasons {
    /// Until then, no call at all is followed.
    pub is_subscribed: bool,
    pub is_in_window: bool,
    /// Streams that are being captured. Only then can the driver be asked about a graph's kernels.
    pub captures: u32,
    /// Threads must be kept out of the runtime from here on.
    pub is_exiting: bool,
}

pub struct EnabledCallbacks {
    parts: Parts,
    reasons: Mutex<Reasons>,
    changes: AtomicU32,
    has_recaptured: AtomicBool,
}

impl EnabledCallbacks {
    pub fn new(parts: Parts) -> Self {
        let (reasons, changes, has_recaptured) = Default::default();
        Self { parts, reasons, changes, has_recaptured }
    }

    fn wants(&self, api: &Api, reasons: Reasons) -> bool {
        if !reasons.is_subscribed {
            return false;
        }
        // A launch that takes turns for exact counters must be seen to return.
        let is_always_followed = api.info.launch.is_none() || api.info.between_windows;
        if is_always_followed || self.parts.has(Part::ExactCounters) || reasons.is_exiting {
            return true;
        }
        let is_left_to_the_driver = api.runtime
            && api.info.launch == Some(Launch::Kernel)
            && self.parts.has(Part::DriverLaunches);
        !is_left_to_the_driver && (reasons.is_in_window || reasons.captures > 0)
    }

    pub fn reasons(&self) -> Reasons {
        *lock(&self.reasons)
    }

    /// Differs after each change. A call that spans one may lack its entry or its exit.
    #[inline]
    pub fn changes(&self) -> u32 {
        self.changes.load(Relaxed)
    }

    /// The program has begun to capture a stream into a graph that it had captured before.
    pub fn note_recapture(&self) {
        self.has_recaptured.store(true, Relaxed);
    }

    #[inline]
    pub fn has_recaptured(&self) -> bool {
        self.has_recaptured.load(Relaxed)
    }

    /// Calls `switch` with the new state, the domain and the id of each callback that this affects.
    pub fn change(
        &self,
        apis: &OnceLock<Apis>,
        change: impl FnOnce(&mut Reasons),
        switch: impl Fn(bool, u32, u32),
    ) {
        let mut reasons = lock(&self.reasons);
        let before = *reasons;
        change(&mut reasons);
        for (domain, id, api) in apis.get().into_iter().flat_map(Apis::followed) {
            let on = self.wants(api, *reasons);
            if on != self.wants(api, before) {
                self.changes.fetch_add(1, Relaxed);
                switch(on, domain, id);
                self.changes.fetch_add(1, Relaxed);
            }
        }
    }
}
