//! What is read from a GPU at intervals: hardware counters and telemetry. Each has a thread for
//! each GPU, from the first context there. One that fails says why, and tracing goes on.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use tracer_events::{DeviceId, Sample, Span};
use tracer_settings::Part;

use crate::background::Worker;
use crate::cupti::Client;
use crate::cupti::counters::Sampler;
use crate::host::{self, Effect, ThreadState};
use crate::nvml::telemetry::Telemetry;
use crate::status::{self, lock};
use crate::{clock, session};

const MOST_GPUS: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Errand {
    Flush,
    Stop,
}

pub trait Probe {
    fn period(&self) -> Duration;

    /// Adds what is new. After [`Errand::Stop`] it is dropped.
    fn read(&mut self, errand: Option<Errand>, samples: &mut Vec<Sample>) -> Result<(), String>;
}

static SAMPLERS: [Worker<2>; MOST_GPUS] = [const { Worker::new() }; MOST_GPUS];
static TELEMETRY: [Worker<2>; MOST_GPUS] = [const { Worker::new() }; MOST_GPUS];

/// Tells the user and the trace that `what` will be missing. Each message comes once.
pub fn go_without(what: &str, why: &str) {
    static SAID: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let (message, mut said) = (format!("no {what}: {why}"), lock(&SAID));
    if !said.contains(&message) {
        status::say(&format!("{message} (tracing goes on)"));
        host::announce(Effect::Warning(message.clone()));
        said.push(message);
    }
}

/// A context was created on `device`. The program waits, so that its first kernel is measured.
pub fn start(client: &'static Client, thread: &mut ThreadState, device: DeviceId) {
    static STARTED: Mutex<Vec<DeviceId>> = Mutex::new(Vec::new());
    let mut started = lock(&STARTED);
    if started.contains(&device) {
        return;
    }
    if started.is_empty() && client.parts.has(Part::UnifiedMemory) {
        let _ = client.follow_paging().inspect_err(|why| go_without("unified-memory records", why));
    }
    started.push(device);
    drop(started);

    let began = clock::now();
    let counts = client.parts.has(Part::Counters);
    if client.parts.has(Part::Telemetry) {
        spawn(client, &TELEMETRY, device, "telemetry", move || Telemetry::open(client, device));
    }
    if counts {
        spawn(client, &SAMPLERS, device, "counters", move || Sampler::open(client, device));
        thread.note(Effect::Overhead("Counters start", Span::new(began, clock::now())));
        // Handlers run last to first. The profiler has just registered its own, and crashes if it
        // is read after those.
        // SAFETY: the handler is a plain function that is never unloaded.
        unsafe { libc::atexit(exiting) };
    }
}

extern "C" fn exiting() {
    if session::is_running() {
        status::catch(|| ask(Errand::Stop));
    }
}

/// Returns false if a probe did not answer in time. Safe in a signal handler.
pub fn ask(errand: Errand) -> bool {
    let workers = SAMPLERS.iter().chain(&TELEMETRY).filter(|worker| worker.has_started());
    workers.filter(|worker| !worker.ask(errand as usize)).count() == 0
}

fn spawn<P: Probe>(
    client: &'static Client,
    workers: &'static [Worker<2>],
    device: DeviceId,
    what: &'static str,
    open: impl FnOnce() -> Result<P, String> + Send + 'static,
) {
    let Some(worker) = workers.get(device.0 as usize) else {
        return go_without(what, &format!("only the first {MOST_GPUS} GPUs have them"));
    };
    let body = move || {
        if let Some(Err(why)) = status::catch(|| run(client, worker, open()?)) {
            go_without(what, &why);
        }
    };
    match worker.start("tracer-probe", body) {
        Ok(()) => _ = worker.ask(Errand::Flush as usize),
        Err(why) => go_without(what, &why),
    }
}

fn run(client: &Client, worker: &'static Worker<2>, mut probe: impl Probe) -> Result<(), String> {
    loop {
        let began = Instant::now();
        let [flush, stop] = [Errand::Flush, Errand::Stop].map(|one| worker.asked(one as usize));
        let stops = stop.is_some() || !status::is_on();
        let errand = if stops { Some(Errand::Stop) } else { flush.as_ref().map(|_| Errand::Flush) };
        let mut samples = Vec::new();
        let read = probe.read(errand, &mut samples);
        client.deliver(samples);
        if stops || read.is_err() {
            // Ahead of the answer, after which the process may end.
            drop(probe);
            worker.retire();
            return read;
        }
        drop(flush);
        std::thread::park_timeout(probe.period().saturating_sub(began.elapsed()));
    }
}
