//! Capture windows: what opens and closes them.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use tracer_events::{Name, RangeId, ThreadId};
use tracer_settings::{LaterPart, Period, Start, Window};

use super::shared::{SESSION, has_attached, settings, sources};
use crate::nvidia::Driver;
use crate::os::clock;
use crate::os::fork::PerProcess;
use crate::os::panics::lock;
use crate::record::{self, Effect, Nvtx, state};

/// Held while attaching, and while a window opens or closes.
static SWITCH: PerProcess<Mutex<Switch>> = PerProcess::new();
static RANGES: PerProcess<Mutex<Ranges>> = PerProcess::new();

/// More than this many are ranges that the program never ends, and one of those is enough.
const MAX_OPEN_RANGES: usize = 4096;

#[derive(Default)]
struct Switch {
    /// What was last asked for.
    wanted: Option<bool>,
    opened: Option<Instant>,
    /// How many windows the clock has opened, or would have if the process had been running.
    timed: u32,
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
    settings().ok().map(|settings| &settings.window)
}

fn records_between_windows() -> bool {
    settings().is_ok_and(|settings| settings.record.has_later(LaterPart::BetweenWindows))
}

/// A child that is forked before CUDA starts counts its own ranges, and keeps a `tracer_start`.
pub fn forget_parent() {
    let has_range = RANGES.get().try_lock().map_or(true, |ranges| ranges.matched > 0);
    let wanted =
        SWITCH.get().try_lock().ok().and_then(|switch| switch.wanted).filter(|_| !has_range);
    RANGES.forget();
    SWITCH.forget();
    lock(SWITCH.get()).wanted = wanted;
    if let Some(recording) = wanted {
        record::announce(Effect::Recording(recording));
    }
}

/// Decides whether to record from the start, and runs `attach`. No window opens or closes meanwhile.
pub fn while_attaching<T>(by_default: bool, attach: impl FnOnce() -> T) -> T {
    let mut switch = lock(SWITCH.get());
    let recording = switch.wanted.unwrap_or(by_default);
    state::forget_switches();
    state::set_recording(recording, records_between_windows());
    let attached = attach();
    switch.opened = recording.then(Instant::now);
    attached
}

/// Returns false if tracing failed.
pub fn set_recording(recording: bool) -> bool {
    // The driver looks for us only in `cuInit`, and what it made since is unknown.
    if !has_attached() && Driver::find().is_initialised() {
        state::fail("CUDA started before libtracer.so was loaded; link or preload it");
        return false;
    }
    let mut switch = lock(SWITCH.get());
    switch.wanted = Some(recording);
    let switch_sources = || sources().iter().try_for_each(|source| source.set_recording(recording));
    let switch_state = || {
        record::announce(Effect::Recording(recording));
        state::set_recording(recording, records_between_windows());
    };
    // Calls are recorded only while GPU work is, or their kernels would count as missing.
    let switched = if recording {
        let (switched, before) = (switch_sources(), clock::now());
        switch_state();
        record::reveal_ranges(before);
        switched
    } else {
        switch_state();
        switch_sources()
    };
    // Only now, since the sources take their time to start.
    switch.opened = recording.then(|| switch.opened.unwrap_or_else(Instant::now));
    if recording && plan().is_some_and(|plan| plan.duration.is_some()) {
        SESSION.control.wake();
    }
    if let Err(message) = &switched {
        state::fail(message);
    }
    switched.is_ok()
}

/// Acts on the delay, the period and the duration, and returns how long it is until one of them next will.
pub fn keep_time(started: Instant, period: Option<Period>) -> Option<Duration> {
    let (plan, period) = (plan()?, period.map(Period::length));
    let first = plan.delay.or(period);
    let next = || {
        let switch = lock(SWITCH.get());
        let due = match switch.timed {
            0 => first,
            timed => first
                .zip(period)
                .map(|(first, period)| first.saturating_add(period.saturating_mul(timed))),
        };
        // A window that is late to close must not swallow the next.
        let due = due.filter(|_| period.is_none() || switch.opened.is_none());
        let opens = due.map(|due| (due.saturating_sub(started.elapsed()), true));
        let closes = plan
            .duration
            .zip(switch.opened)
            .map(|(duration, opened)| (duration.saturating_sub(opened.elapsed()), false));
        opens.into_iter().chain(closes).min()
    };
    if let Some((Duration::ZERO, recording)) = next() {
        if recording {
            let late = started.elapsed().saturating_sub(first.unwrap_or_default());
            let missed = period.map_or(0.0, |period| late.div_duration_f64(period));
            lock(SWITCH.get()).timed = (missed as u32).saturating_add(1);
        }
        set_recording(recording);
    }
    next().map(|(wait, _)| wait)
}

/// Why nothing was recorded, where the settings named something that never came.
pub fn never_opened() -> Option<String> {
    let settings = settings().ok()?;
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

pub fn matches_range(name: &str) -> bool {
    plan().and_then(|plan| plan.range.as_ref()).is_some_and(|pattern| pattern.matches(name))
}

/// Opens the window ahead of a chosen range, calls `record`, and closes it after the last such.
pub fn around_range(thread: ThreadId, nvtx: Nvtx, record: &mut dyn FnMut(Nvtx)) {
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
                if ranges.open.len() < MAX_OPEN_RANGES {
                    ranges.open.push(range);
                }
                set_recording(true);
            }
            record(nvtx);
        }
        Some(_) => record(nvtx),
        None => {
            record(nvtx);
            let mut ranges = lock(RANGES.get());
            if let Some(index) = ranges.open.iter().rposition(|open| *open == range) {
                ranges.open.swap_remove(index);
                if ranges.open.is_empty() {
                    set_recording(false);
                }
            }
        }
    }
}
