//! The one answer to "are we recording?".
//!
//! Tracing is *on* until it fails or the trace ends, and never comes back. While it is on, it is
//! *recording* inside a capture window. Outside one, only contexts and memory are followed, unless
//! the part `between-windows` asks for more.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use tracer_events::{Span, Timestamp};

use crate::os::fork::PerProcess;
use crate::os::panics::{catch, lock};
use crate::os::{clock, stderr};

const MAX_SWITCHES: usize = 4096;

struct State {
    is_on: AtomicBool,
    is_recording: AtomicBool,
    /// When the last window closed. 0 if the host is being recorded.
    host_paused: AtomicU64,
    failure: OnceLock<String>,
    /// When windows last opened (`true`) and closed. The first holds from the beginning.
    switches: PerProcess<Mutex<VecDeque<(Timestamp, bool)>>>,
}

static STATE: State = State {
    is_on: AtomicBool::new(true),
    is_recording: AtomicBool::new(true),
    host_paused: AtomicU64::new(0),
    failure: OnceLock::new(),
    switches: PerProcess::new(),
};

#[inline]
pub fn is_on() -> bool {
    STATE.is_on.load(Relaxed)
}

/// Also safe in a forked child.
pub fn turn_off() {
    STATE.is_on.store(false, Relaxed);
}

#[inline]
pub fn is_recording() -> bool {
    STATE.is_recording.load(Relaxed)
}

/// Since when ranges, samples and failed calls have not been recorded. It is later than the record that says so.
#[inline]
pub fn host_paused() -> Option<Timestamp> {
    Some(Timestamp(STATE.host_paused.load(Relaxed))).filter(|since| since.0 > 0)
}

#[inline]
pub fn is_recording_host() -> bool {
    host_paused().is_none()
}

/// Whether a window was open at any time in `span`, which is recent.
pub fn was_recording(span: Span) -> bool {
    let switches = lock(STATE.switches.get());
    let first = switches.partition_point(|(at, _)| *at <= span.start).saturating_sub(1);
    switches.range(first..).take_while(|(at, _)| *at <= span.end).any(|(_, recording)| *recording)
}

/// Only the session's window calls this.
pub fn set_recording(recording: bool, records_between_windows: bool) {
    let was_recording = STATE.is_recording.swap(recording, Relaxed);
    if recording || records_between_windows {
        STATE.host_paused.store(0, Relaxed);
    } else if was_recording {
        STATE.host_paused.store(clock::now().0 + 1, Relaxed);
    }
    let mut switches = lock(STATE.switches.get());
    let at = match switches.back() {
        None => Timestamp(0),
        Some((_, was)) if *was == recording => return,
        Some(_) => clock::now(),
    };
    if switches.len() == MAX_SWITCHES {
        switches.pop_front();
    }
    switches.push_back((at, recording));
}

pub fn forget_switches() {
    STATE.switches.forget();
}

pub fn failure() -> Option<&'static str> {
    STATE.failure.get().map(String::as_str)
}

/// Stops tracing with one line, and lets the program run on. Only the first failure is reported.
pub fn fail(message: &str) {
    if STATE.failure.set(message.to_owned()).is_ok() {
        stderr::say(&format!("{message} (tracing is off; the program runs on)"));
    }
    turn_off();
}

/// The hook belongs to this library's own copy of `std`, so a Rust program keeps its own.
pub fn fail_on_panics() {
    std::panic::set_hook(Box::new(|panic| {
        fail(&format!("this is a bug, please report it: {panic}"))
    }));
}

/// Runs `body` unless tracing is off, and keeps a panic from crossing into C.
#[inline(always)]
pub fn guard<T>(body: impl FnOnce() -> T) -> Option<T> {
    if is_on() { catch(body) } else { None }
}
