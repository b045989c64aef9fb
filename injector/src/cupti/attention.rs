//! Which launches CUPTI calls us back for. Asking costs a launch about 0.3 µs in the driver and as
//! much again in the runtime, so outside a capture window we do not.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use tracer_settings::Part;

use super::apis::{Api, Launch};
use super::{Client, guest};
use crate::status::lock;

/// Counts the changes. A call that spans one may lack its entry or its exit.
static CHANGES: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, Copy, Default)]
pub struct Reasons {
    pub is_recording: bool,
    /// Streams that are being captured. Only then can the driver be asked about a graph's kernels.
    pub captures: u32,
    /// Threads must be kept out of the runtime from here on.
    pub is_exiting: bool,
}

#[derive(Default)]
pub struct Attention(Mutex<Reasons>);

pub fn changes() -> u32 {
    CHANGES.load(Relaxed)
}

impl Client {
    pub(super) fn wants_callbacks(&self, api: &Api, reasons: Reasons) -> bool {
        let is_shown = !(api.runtime
            && api.launch == Some(Launch::Kernel)
            && self.parts.has(Part::DriverLaunches));
        match api.launch {
            None => true,
            // A launch that has its turn must be seen to return.
            Some(_) if self.exact.is_some() => true,
            Some(_) => {
                reasons.is_exiting || (is_shown && (reasons.is_recording || reasons.captures > 0))
            }
        }
    }

    pub fn reasons(&self) -> Reasons {
        *lock(&self.attention.0)
    }

    /// CUPTI allows this inside a callback.
    pub fn attend(&self, change: impl FnOnce(&mut Reasons)) {
        let mut reasons = lock(&self.attention.0);
        let before = *reasons;
        change(&mut reasons);
        let switches = self.apis.followed().filter_map(|(domain, id, api)| {
            let on = self.wants_callbacks(api, *reasons);
            // A guest's callbacks are the same ones.
            (on != self.wants_callbacks(api, before) && (on || !guest::has_come()))
                .then_some((on, domain, id))
        });
        for (on, domain, id) in switches.filter(|_| !self.is_closed()) {
            CHANGES.fetch_add(1, Relaxed);
            self.switch_callback(on, domain, id);
            CHANGES.fetch_add(1, Relaxed);
        }
    }
}
