//! Whether tracing is on, and how it fails: one line, then off for good, and the program runs on.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::descriptor;

static STDERR: OnceLock<Option<descriptor::Identity>> = OnceLock::new();
static OFF: AtomicBool = AtomicBool::new(false);
static PAUSED: AtomicBool = AtomicBool::new(false);
static FAILURE: OnceLock<String> = OnceLock::new();

pub fn is_on() -> bool {
    !OFF.load(Relaxed)
}

/// Also safe in a forked child.
pub fn turn_off() {
    OFF.store(true, Relaxed);
}

pub fn is_recording() -> bool {
    !PAUSED.load(Relaxed)
}

pub fn set_recording(recording: bool) {
    PAUSED.store(!recording, Relaxed);
}

pub fn failure() -> Option<&'static str> {
    FAILURE.get().map(String::as_str)
}

/// Prints one line to stderr, in one write so that it stays whole among the program's output.
pub fn say(message: &str) {
    write_line(&format!("tracer: {}\n", message.replace(char::is_control, " ")));
}

/// From here on, lines go to stderr only while it is this file: a program that closes it may get its
/// number for a file of data.
pub fn pin_stderr() {
    STDERR.get_or_init(|| descriptor::identity(libc::STDERR_FILENO).ok());
}

/// Safe in a signal handler.
pub fn write_line(line: &str) {
    let is_another = STDERR
        .get()
        .is_some_and(|pinned| *pinned != descriptor::identity(libc::STDERR_FILENO).ok());
    let mut stderr = libc::pollfd { fd: libc::STDERR_FILENO, events: 0, revents: 0 };
    // SAFETY: there is one `pollfd`, and the pointer and length describe `line`.
    unsafe {
        // Writing to a pipe without a reader would raise SIGPIPE in the program.
        if !is_another && libc::poll(&mut stderr, 1, 0) <= 0 {
            libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len());
        }
    }
}

/// Stops tracing. Only the first failure is reported.
pub fn fail(message: &str) {
    if FAILURE.set(message.to_owned()).is_ok() {
        say(&format!("{message} (tracing is off; the program runs on)"));
    }
    turn_off();
}

/// The hook belongs to this library's own copy of `std`, so a Rust program keeps its own.
pub fn report_panics() {
    panic::set_hook(Box::new(|panic| fail(&format!("this is a bug, please report it: {panic}"))));
}

/// Runs `body` unless tracing is off, and keeps a panic from crossing into C.
#[inline]
pub fn guard<T>(body: impl FnOnce() -> T) -> Option<T> {
    if is_on() { catch(body) } else { None }
}

/// [`guard`] for what must happen even when tracing is off.
#[inline]
pub fn catch<T>(body: impl FnOnce() -> T) -> Option<T> {
    panic::catch_unwind(AssertUnwindSafe(body)).ok()
}

/// A panic has already turned tracing off, and what is left to do copes with half-done updates.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
