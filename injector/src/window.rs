//! Capture windows: what opens and closes them.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tracer_events::{Name, RangeId, Span, ThreadId, Timestamp};
use tracer_settings::{Start, Window};

use crate::cupti::{Client, Driver};
use crate::host::{self, Effect, Nvtx};
use crate::per_process::PerProcess;
use crate::status::{self, lock};
use crate::{clock, flusher, session};

/// Held while attaching, and while a window opens or closes.
static STATE: PerProcess<Mutex<State>> = PerProcess::new();
static RANGES: PerProcess<Mutex<Ranges>> = PerProcess::new();

/// When windows last opened (`true`) and closed, the first being the state at the start.
static SWITCHES: PerProcess<Mutex<VecDeque<(Timestamp, bool)>>> = PerProcess::new();
const MOST_SWITCHES: usize = 4096;

#[derive(Default)]
struct State {
    /// What was last asked for.
    wanted: Option<bool>,
    opened: Option<Instant>,
    delay_passed: bool,
}

#[derive(Default)]
struct Ranges {
    matched: u64,
    /// Those that hold the window open.
    open: Vec<Range>,
}

#[derive(PartialEq)]
enum Range {
    Pushed(ThreadId, Option<&'static Name>, u32),
    Started(RangeId),
}

fn plan() -> Option<&'static Window> {
    session::settings().ok().map(|settings| &settings.window)
}

/// A child that is forked before CUDA starts counts its own ranges, and keeps a `tracer_start`.
pub fn forget_parent() {
    let has_range = RANGES.get().try_lock().map_or(true, |ranges| ranges.matched > 0);
    let wanted = STATE.get().try_lock().ok().and_then(|state| state.wanted).filter(|_| !has_range);
    RANGES.forget();
    STATE.forget();
    SWITCHES.forget();
    lock(STATE.get()).wanted = wanted;
    wanted.inspect(|&recording| host::announce(Effect::Recording(recording)));
}

/// Runs `attach` with whether to record from the start. No window opens or closes meanwhile.
pub fn while_attaching<T>(by_default: bool, attach: impl FnOnce(bool) -> T) -> T {
    let mut state = lock(STATE.get());
    let recording = state.wanted.unwrap_or(by_default);
    status::set_recording(recording);
    *lock(SWITCHES.get()) = [(Timestamp(0), recording)].into();
    let attached = attach(recording);
    state.opened = recording.then(Instant::now);
    attached
}

pub fn set_recording(recording: bool) -> bool {
    // The driver looks for us only in `cuInit`, and what it made since is unknown.
    if !session::has_attached() && Driver::find().is_initialised() {
        status::fail("CUDA started before libtracer.so was loaded; link or preload it");
        return false;
    }
    let mut state = lock(STATE.get());
    state.wanted = Some(recording);
    state.opened = recording.then(|| state.opened.unwrap_or_else(Instant::now));
    if recording && plan().is_some_and(|plan| plan.duration.is_some()) {
        flusher::hurry();
    }
    // Calls are recorded only while GPU work is, or their kernels would count as missing.
    let switch_gpu = || Client::get().map_or(Ok(()), |client| client.set_gpu_recording(recording));
    let switched = if recording { switch_gpu() } else { Ok(()) };
    host::announce(Effect::Recording(recording));
    status::set_recording(recording);
    note_switch(recording);
    let switched = if recording { switched } else { switch_gpu() };
    switched.inspect_err(|message| status::fail(message)).is_ok()
}

fn note_switch(recording: bool) {
    let mut switches = lock(SWITCHES.get());
    if switches.back().is_some_and(|(_, was)| *was == recording) {
        return;
    }
    if switches.len() == MOST_SWITCHES {
        switches.pop_front();
    }
    switches.push_back((clock::now(), recording));
}

/// Whether a window was open at any time in `span`, which is recent.
pub fn was_open(span: Span) -> bool {
    let switches = lock(SWITCHES.get());
    let first = switches.partition_point(|(at, _)| *at <= span.start).saturating_sub(1);
    switches.range(first..).take_while(|(at, _)| *at <= span.end).any(|(_, recording)| *recording)
}

/// Acts on the delay and the duration, and returns how long it is until one of them next will.
pub fn keep_time(started: Instant) -> Option<Duration> {
    let plan = plan()?;
    let next = || {
        let state = lock(STATE.get());
        let opens = plan
            .delay
            .filter(|_| !state.delay_passed)
            .map(|delay| (delay.saturating_sub(started.elapsed()), true));
        let closes = plan
            .duration
            .zip(state.opened)
            .map(|(duration, opened)| (duration.saturating_sub(opened.elapsed()), false));
        opens.into_iter().chain(closes).min()
    };
    if let Some((Duration::ZERO, recording)) = next() {
        lock(STATE.get()).delay_passed |= recording;
        set_recording(recording);
    }
    next().map(|(wait, _)| wait)
}

/// The program called `cudaProfilerStart` or `cudaProfilerStop`.
pub fn profiler_call(recording: bool) {
    if session::settings().is_ok_and(|settings| settings.start == Start::Profiler) {
        set_recording(recording);
    }
}

/// Why nothing was recorded, where the settings named something that never came.
pub fn never_opened() -> Option<String> {
    let settings = session::settings().ok()?;
    Some(match (&settings.window.range, lock(RANGES.get()).matched) {
        (Some(range), 0) => format!("no NVTX range matched \"{range}\""),
        (Some(range), matched) => {
            format!("the range \"{range}\" did not reach a chosen occurrence, but only {matched}")
        }
        _ if settings.start == Start::Profiler => {
            "the program never called cudaProfilerStart".into()
        }
        _ => format!("the program ended within the delay of {:?}", settings.window.delay?),
    })
}

pub fn follows_ranges() -> bool {
    plan().is_some_and(|plan| plan.range.is_some())
}

/// Opens the window ahead of a chosen range, calls `record`, and closes it after the last such.
pub fn around_range(thread: ThreadId, nvtx: Nvtx, record: impl FnOnce(Nvtx)) {
    let Some(Window { range: Some(pattern), occurrences, .. }) = plan() else {
        return record(nvtx);
    };
    let (range, begins) = match &nvtx {
        Nvtx::Push(note, depth) => (Range::Pushed(thread, note.domain, *depth), Some(note)),
        Nvtx::Start(note, id) => (Range::Started(*id), Some(note)),
        Nvtx::Pop(domain, depth) => (Range::Pushed(thread, *domain, *depth), None),
        Nvtx::End(id) => (Range::Started(*id), None),
        _ => return record(nvtx),
    };
    match begins {
        Some(note) if pattern.matches(note.text.as_str()) => {
            let mut ranges = lock(RANGES.get());
            ranges.matched += 1;
            if occurrences.as_ref().is_none_or(|chosen| chosen.contains(ranges.matched)) {
                ranges.open.push(range);
                set_recording(true);
            }
            record(nvtx);
        }
        Some(_) => record(nvtx),
        None => {
            record(nvtx);
            let mut ranges = lock(RANGES.get());
            if let Some(index) = ranges.open.iter().position(|open| *open == range) {
                ranges.open.swap_remove(index);
                if ranges.open.is_empty() {
                    set_recording(false);
                }
            }
        }
    }
}
