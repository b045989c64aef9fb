//! A trace's life: attaching when CUDA starts, and ending with the program.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use tracer_events::{Span, Timestamp};
use tracer_settings::Settings;

use crate::cupti::Client;
use crate::file::{Journal, Output};
use crate::flusher::{self, Flush};
use crate::host::{self, Effect};
use crate::probes::{self, Errand};
use crate::writer::{self, Request};
use crate::{clock, process, status, teardown, window};

static ATTACHED: AtomicBool = AtomicBool::new(false);
/// The process that has our threads. A forked child has the rest, and a vforked one shares it.
static OWNER: AtomicU32 = AtomicU32::new(0);

unsafe extern "C" {
    fn __cxa_at_quick_exit(handler: extern "C" fn(), library: *const ()) -> std::ffi::c_int;
}

/// Read when CUDA or NVTX is first used.
pub fn settings() -> Result<&'static Settings, &'static str> {
    static SETTINGS: OnceLock<Result<Settings, String>> = OnceLock::new();
    let read = || Settings::from_variables(std::env::vars_os()).map_err(|error| error.to_string());
    SETTINGS.get_or_init(read).as_ref().map_err(String::as_str)
}

pub fn has_attached() -> bool {
    ATTACHED.load(SeqCst)
}

pub fn is_running() -> bool {
    OWNER.load(SeqCst) == std::process::id()
}

pub fn attach() {
    if !ATTACHED.swap(true, SeqCst) {
        let began = clock::now();
        status::pin_stderr();
        let start = |settings: &Settings| {
            window::while_attaching(settings.records_at_once(), |recording| {
                start(began, settings, recording)
            })
        };
        match settings().map_err(String::from).and_then(start) {
            Ok(()) => host::note(Effect::Overhead("Tracer start", Span::new(began, clock::now()))),
            Err(message) => status::fail(&message),
        }
    }
}

fn start(began: Timestamp, settings: &Settings, recording: bool) -> Result<(), String> {
    let who = process::identity();
    if !settings.records_rank(who.rank) {
        status::turn_off();
        return Ok(());
    }
    host::configure(settings.record);
    let client = Client::connect(settings.cupti.as_deref(), settings.record)?;

    let started = host::first_use().map_or(began, |first| first.min(began));
    let begin = || {
        client.set_gpu_recording(recording)?;
        let output = Output::create(settings.output.as_ref(), &who)?;
        let journal = Journal::start(output, process::key(&who), settings.limit)?;
        let process =
            process::describe(who, started, &client.cupti, &client.driver, settings.record);
        writer::start(client, journal, process, settings.records_at_once())?;
        flusher::start(client)
    };
    begin().inspect_err(|_| client.disconnect())?;
    OWNER.store(std::process::id(), SeqCst);

    // Handlers run last to first, so this one runs before those that CUPTI registered as it loaded.
    // SAFETY: the handler is a plain function that is never unloaded.
    unsafe { libc::atexit(exiting) };
    // SAFETY: the same. `at_quick_exit` itself is in the static part of libc.
    unsafe { __cxa_at_quick_exit(exiting_quickly, std::ptr::null()) };
    Ok(())
}

/// Shows how long `wait` held up the program.
fn timed(wait: impl FnOnce() -> bool) -> bool {
    let began = clock::now();
    let answered = wait();
    host::note(Effect::Overhead("Tracer flush", Span::new(began, clock::now())));
    answered
}

pub fn flush() -> bool {
    !is_running()
        || timed(|| {
            // What the others have is worth writing, even if a probe is stalled.
            probes::ask(Errand::Flush)
                & (flusher::ask(Flush::Finished) && writer::ask(Request::Flush))
        })
}

extern "C" fn exiting() {
    if is_running() {
        status::catch(|| {
            teardown::begin();
            Client::get().inspect(|client| client.attend(|reasons| reasons.is_exiting = true));
            teardown::while_we_wait(|| timed(take_last_records))
        });
    }
}

extern "C" fn exiting_quickly() {
    status::catch(finish);
}

fn take_last_records() -> bool {
    let Some(client) = Client::get().filter(|client| !client.is_closed()) else { return true };
    probes::ask(Errand::Stop);
    let answered = flusher::ask(Flush::Last);
    // Also if the flusher is stalled: it must not wake up inside CUPTI's teardown.
    client.close();
    if !answered {
        status::write_line(
            "tracer: the last GPU work is missing: CUPTI did not answer within 5 s\n",
        );
    }
    answered
}

/// The program is about to end. Safe in a signal handler, as are the two below.
pub fn finish() {
    if is_running() {
        take_last_records();
        if !teardown::while_we_wait(|| writer::ask(Request::Finish)) {
            writer::give_up();
            status::write_line(
                "tracer: the trace is cut short: it could not be written within 5 s\n",
            );
        }
    }
}

/// The program is about to be replaced, unless that fails.
pub fn before_exec() {
    if is_running() {
        probes::ask(Errand::Flush);
        flusher::ask(Flush::Forced);
        writer::ask(Request::Leave);
    }
}

pub fn after_failed_exec() {
    if is_running() {
        writer::ask(Request::Stay);
    }
}
