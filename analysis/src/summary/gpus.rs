//! The GPUs' time over all processes, some of which may share one.

use std::collections::BTreeMap;

use tracer_events::Timestamp;

use super::activity::Times;
use super::observer::SummaryObserver;
use super::report::Gpu;
use super::timeline::{self, Timeline};
use crate::identity::ProcessIdentity;
use crate::model::ProcessState;

/// As [`ProcessState::gpu_key`] gives it.
pub type GpuKey = (String, String);

/// Tells a process from all others when it is read again.
type ProcessKey = (ProcessIdentity, Timestamp);

fn process_key(state: &ProcessState) -> ProcessKey {
    ((&state.process).into(), state.process.started)
}

struct User {
    index: usize,
    key: ProcessKey,
    /// As if it had the GPU alone.
    times: Times,
}

struct UsedGpu {
    name: String,
    ordinal: u32,
    users: Vec<User>,
    times: Times,
}

/// What one process had each GPU do.
pub struct Timelines {
    process: ProcessKey,
    gpus: BTreeMap<GpuKey, Timeline>,
}

impl Timelines {
    pub(crate) fn of(state: &ProcessState, observed: SummaryObserver) -> Self {
        let used = observed.clocks.gpus.into_iter().filter(|(_, clock)| clock.has_worked);
        let gpus = used.filter_map(|(id, clock)| Some((state.gpu_key(id), clock.timeline?)));
        Self { process: process_key(state), gpus: gpus.collect() }
    }
}

#[derive(Default)]
pub struct Gpus(BTreeMap<GpuKey, UsedGpu>);

impl Gpus {
    /// Returns the time of the process's GPUs, as if it had them alone.
    pub fn add(&mut self, index: usize, state: &ProcessState, observed: &SummaryObserver) -> Times {
        let mut all = Times::default();
        for (device, clock) in observed.clocks.gpus.iter().filter(|(_, clock)| clock.has_worked) {
            let gpu = self.0.entry(state.gpu_key(device)).or_insert_with(|| UsedGpu {
                name: state.devices.get(&device).map_or("GPU".into(), |known| known.name.clone()),
                ordinal: device.0,
                users: Vec::new(),
                times: Times::default(),
            });
            if gpu.users.iter().all(|user| index < user.index) {
                gpu.ordinal = device.0;
            }
            gpu.users.push(User { index, key: process_key(state), times: clock.times });
            gpu.times.merge(&clock.times);
            all.merge(&clock.times);
        }
        all
    }

    pub fn sharers(&self) -> Vec<Vec<usize>> {
        let mut sets = Vec::new();
        for gpu in self.0.values().filter(|gpu| gpu.users.len() > 1) {
            let mut users: Vec<_> = gpu.users.iter().map(|user| user.index).collect();
            users.sort_unstable();
            sets.push(users);
        }
        sets.sort();
        sets.dedup();
        sets
    }

    pub fn share(&mut self, processes: &[Timelines]) {
        for (key, gpu) in &mut self.0 {
            let (keys, timelines): (Vec<_>, Vec<_>) =
                processes.iter().filter_map(|one| Some((&one.process, one.gpus.get(key)?))).unzip();
            if timelines.len() != gpu.users.len() {
                continue;
            }
            let Some(explained) = timeline::explain_waits(&timelines) else {
                gpu.times = timeline::union(&timelines);
                continue;
            };
            gpu.times = timeline::union(&explained.iter().collect::<Vec<_>>());
            for (key, timeline) in keys.into_iter().zip(&explained) {
                if let Some(user) = gpu.users.iter_mut().find(|user| user.key == *key) {
                    user.times = timeline.times();
                }
            }
        }
    }

    /// By the index of each process: the time of its GPUs, as if it had them alone.
    pub fn by_process(&self) -> BTreeMap<usize, Times> {
        let mut processes: BTreeMap<usize, Times> = BTreeMap::new();
        for user in self.0.values().flat_map(|gpu| &gpu.users) {
            processes.entry(user.index).or_default().merge(&user.times);
        }
        processes
    }

    /// Their sum, and each.
    pub fn report(self) -> (Times, Vec<Gpu>) {
        let (mut all, mut gpus) = (Times::default(), Vec::new());
        for ((host, uuid), UsedGpu { name, ordinal, users, times }) in self.0 {
            all.merge(&times);
            let (processes, time) = (users.len() as u64, times.report());
            gpus.push(Gpu { name, uuid, host, ordinal, processes, time });
        }
        gpus.sort_by(|a, b| (&a.host, a.ordinal).cmp(&(&b.host, b.ordinal)));
        (all, gpus)
    }
}
