//! Samples of what the host's threads are doing, taken from a thread of ours. No signal is sent and no
//! thread is stopped, so the program's system calls are never interrupted.

mod cgroup;
mod core_waits;
mod perf;
mod python;
mod sampler;
mod sighting;
mod task;
mod threads;
mod unwind;
mod unwind_rules;
mod workers;

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use tracer_settings::{HostRate, LaterPart};

use self::sampler::Sampler;
use super::source::{Request, Setup, Source, SourceThread};
use crate::os::worker::Worker;
use crate::os::{self, clock};
use crate::record::{Activity, go_without, inbox, state};

/// Rounds come more rarely than asked if they would take more than one part in so many of a core.
const LEAST_REST: u32 = 5;
/// Outside a capture window, nothing wakes the thread sooner.
const PAUSED_WAIT: Duration = Duration::from_secs(1);
/// The sources hear of a window a moment before it opens.
const OPENING_WAIT: Duration = Duration::from_millis(1);

static IS_WANTED: AtomicBool = AtomicBool::new(false);

struct Host([SourceThread; 1]);

static HOST: Host = Host([Worker::new()]);

impl Source for Host {
    fn set_recording(&self, recording: bool) -> Result<(), String> {
        IS_WANTED.store(recording, SeqCst);
        self.0[0].wake();
        Ok(())
    }

    fn threads(&self) -> &[SourceThread] {
        &self.0
    }
}

pub fn start(setup: &'static Setup) -> Result<Option<&'static dyn Source>, String> {
    if !setup.settings.record.has_later(LaterPart::HostSamples) {
        return Ok(None);
    }
    // Found here, since the loader's lock may be held for as long as `cuInit` lasts.
    let (interval, python) = (HostRate::from_environment().interval(), os::python::interpreter());
    if let Err(why) = HOST.0[0].start("tracer-sampler", move || run(interval, python)) {
        go_without("host samples", &why);
    }
    Ok(Some(&HOST))
}

/// Gives this thread an empty table of descriptors, where the kernel can. Each file that it opens would
/// otherwise take a number that the program may expect for itself, and a fork would inherit it.
fn own_descriptors() {
    // SAFETY: only the new table's descriptors are closed.
    unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) };
}

fn run(asked: Duration, python: Option<&os::python::Interpreter>) {
    own_descriptors();
    let (thread, mut sampler) = (&HOST.0[0], Sampler::new(python));
    let (mut due, mut cost) = (Instant::now(), Duration::ZERO);
    let deliver = |round| inbox::deliver(vec![Activity::HostSamples(Box::new(round))], false);
    loop {
        let [flush, before_exec, stop] = Request::ALL.map(|one| thread.take_request(one as usize));
        if stop.is_some() || !state::is_on() {
            deliver(sampler.pause());
            return thread.retire();
        }
        drop((flush, before_exec));
        if !state::is_recording_host() {
            deliver(sampler.pause());
            std::thread::park_timeout(if IS_WANTED.load(SeqCst) {
                OPENING_WAIT
            } else {
                PAUSED_WAIT
            });
            continue;
        }
        if Instant::now() >= due {
            let (interval, began) = (asked.max(cost * LEAST_REST), clock::thread_cpu_ns());
            // A fixed rhythm could fall into step with the program's.
            due = Instant::now() + interval.mul_f64(0.75 + fastrand::f64() / 2.0);
            deliver(sampler.round(interval));
            cost = (cost * 15 + Duration::from_nanos(clock::thread_cpu_ns() - began)) / 16;
        }
        std::thread::park_timeout(due.saturating_duration_since(Instant::now()));
    }
}
