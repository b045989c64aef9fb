//! How much device memory a new context takes, which only NVML can tell.

use super::Use;

/// A GPU's memory in use, before a context is created on it.
pub struct Footprint {
    bus: String,
    before: Use,
}

impl Footprint {
    /// `bus` is the GPU's PCI address.
    pub fn before(bus: String) -> Option<Self> {
        Some(Self { before: Use::of(&super::device(&bus)?)?, bus })
    }

    pub fn bytes(self) -> Option<u64> {
        let (before, after) = (self.before, Use::of(&super::device(&self.bus)?)?);
        match after.by_us {
            Some(ours) => ours.checked_sub(before.by_us.unwrap_or(0)),
            None => after.by_all.checked_sub(before.by_all),
        }
        .filter(|&bytes| bytes > 0)
    }
}
