//! How much device memory a new context takes, which only NVML can tell.

use std::sync::OnceLock;

use nvml_wrapper::Nvml;
use nvml_wrapper::enums::device::UsedGpuMemory;

/// A GPU's memory in use, before a context is created on it.
pub struct Footprint {
    bus: String,
    before: Use,
}

struct Use {
    by_all: u64,
    /// `None` before our first context, and in a container, where NVML has the host's pids.
    by_us: Option<u64>,
}

fn read(bus: &str) -> Option<Use> {
    static NVML: OnceLock<Option<Nvml>> = OnceLock::new();
    let start = || Nvml::builder().lib_path("libnvidia-ml.so.1".as_ref()).init().ok();
    let device = NVML.get_or_init(start).as_ref()?.device_by_pci_bus_id(bus).ok()?;
    let mut processes = device.running_compute_processes().unwrap_or_default().into_iter();
    let by_us = processes.find_map(|process| match process.used_gpu_memory {
        UsedGpuMemory::Used(bytes) if process.pid == std::process::id() => Some(bytes),
        _ => None,
    });
    Some(Use { by_all: device.memory_info().ok()?.used, by_us })
}

impl Footprint {
    /// `bus` is the GPU's PCI address.
    pub fn before(bus: String) -> Option<Self> {
        Some(Self { before: read(&bus)?, bus })
    }

    pub fn bytes(self) -> Option<u64> {
        let (before, after) = (self.before, read(&self.bus)?);
        match after.by_us {
            Some(ours) => ours.checked_sub(before.by_us.unwrap_or(0)),
            None => after.by_all.checked_sub(before.by_all),
        }
        .filter(|&bytes| bytes > 0)
    }
}
