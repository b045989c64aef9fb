//! Flushes and ends the trace, however the program does. All but the flushes and `exiting` are safe in a
//! signal handler.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tracer_events::Span;

use super::shared::{SESSION, WriterRequest, is_running, sources};
use crate::os::panics::catch;
use crate::os::worker::wait_until;
use crate::os::{clock, stderr};
use crate::record::{self, Effect};
use crate::sources::{Request, Source};

unsafe extern "C" {
    /// `at_quick_exit` itself is in the static part of libc.
    fn __cxa_at_quick_exit(handler: extern "C" fn(), library: *const ()) -> c_int;
}

/// Handlers run last to first, so these run before those that CUPTI registered as it loaded.
pub fn register_handlers() {
    // SAFETY: the handlers are plain functions that are never unloaded.
    unsafe {
        libc::atexit(exiting);
        __cxa_at_quick_exit(exiting_quickly, std::ptr::null());
    }
}

/// Asks all their threads at once, so that the program waits for one deadline however many stall.
/// Returns false if one did.
fn ask(sources: &[&dyn Source], request: Request) -> bool {
    send(sources, request);
    wait_until(|| sources.iter().all(|source| has_answered(*source, request)))
}

fn send(sources: &[&dyn Source], request: Request) {
    let threads = sources.iter().flat_map(|source| source.threads());
    for thread in threads.filter(|thread| thread.has_started()) {
        thread.request(request as usize);
    }
}

fn has_answered(source: &dyn Source, request: Request) -> bool {
    source.threads().iter().all(|thread| thread.has_answered(request as usize))
}

fn ask_writer(request: WriterRequest) -> bool {
    SESSION.writer.ask(request as usize)
}

/// Those that have not answered are not waited for again.
fn give_up(request: Request) {
    for source in sources().iter().filter(|source| !has_answered(**source, request)) {
        source.threads().iter().for_each(|thread| thread.retire());
        source.gave_up();
    }
}

fn stop() {
    if is_running() && !ask(sources(), Request::Stop) {
        give_up(Request::Stop);
    }
}

/// The others go on. They are asked to flush meanwhile, so that all that stall share one deadline.
pub fn stop_early(source: &dyn Source) {
    if !is_running() {
        return;
    }
    send(sources(), Request::Flush);
    if !ask(&[source], Request::Stop) {
        give_up(Request::Stop);
        give_up(Request::Flush);
    }
}

/// Shows how long `wait` held up the program.
fn timed<T>(wait: impl FnOnce() -> T) -> T {
    let began = clock::now();
    let result = wait();
    record::note(Effect::Overhead("Tracer flush", Span::new(began, clock::now())));
    result
}

fn delaying_the_exit<T>(wait: impl FnOnce() -> T) -> T {
    sources().iter().for_each(|source| source.exit_is_delayed(true));
    let result = wait();
    sources().iter().for_each(|source| source.exit_is_delayed(false));
    result
}

/// Returns false if something did not answer in time.
pub fn flush() -> bool {
    if !is_running() {
        return true;
    }
    timed(|| {
        // What the others have is worth writing, even if one is stalled.
        let all_answered = ask(sources(), Request::Flush);
        ask_writer(WriterRequest::Flush) && all_answered
    })
}

/// Writes what the host's threads have recorded, without waiting for any source.
pub fn flush_host() {
    if is_running() {
        timed(|| ask_writer(WriterRequest::Flush));
    }
}

/// The end itself is written later, after the program's static destructors.
extern "C" fn exiting() {
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    if is_running() && !HAS_RUN.swap(true, Relaxed) {
        catch(|| {
            sources().iter().for_each(|source| source.exit_began());
            delaying_the_exit(|| timed(stop));
        });
    }
}

extern "C" fn exiting_quickly() {
    catch(finish);
}

/// The program is about to end.
pub fn finish() {
    if !is_running() {
        return;
    }
    stop();
    if !delaying_the_exit(|| SESSION.writer.ask_patiently(WriterRequest::Finish as usize)) {
        SESSION.writer.retire();
        stderr::write_line("tracer: the trace is cut short: it could not be written within 5 s\n");
    }
}

/// The program is about to be replaced, unless that fails.
pub fn before_exec() {
    if is_running() {
        ask(sources(), Request::FlushBeforeExec);
        ask_writer(WriterRequest::Leave);
    }
}

pub fn after_failed_exec() {
    if is_running() {
        ask_writer(WriterRequest::Stay);
    }
}
