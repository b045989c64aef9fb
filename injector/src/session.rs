//! A trace's life: attaching when CUDA starts, pausing and resuming, and ending with the program.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};

use tracer_events::{Span, Timestamp};
use tracer_settings::{Settings, Start};

use crate::cupti::{Client, Driver};
use crate::host::{self, Effect};
use crate::output::Output;
use crate::status::{self, lock};
use crate::writer::{Request, WriterThread};
use crate::{clock, process};

struct Session {
    pid: u32,
    client: &'static Client,
    writer: WriterThread,
}

static ATTACHED: AtomicBool = AtomicBool::new(false);
static SESSION: OnceLock<Session> = OnceLock::new();
/// What the program last asked for. Held while attaching, and while acting on a request.
static WANTED: Mutex<Option<bool>> = Mutex::new(None);

pub fn has_attached() -> bool {
    ATTACHED.load(SeqCst)
}

/// `None` in a forked child, which has the parent's session but not its thread.
fn session() -> Option<&'static Session> {
    SESSION.get().filter(|session| session.pid == std::process::id())
}

pub fn attach() {
    if !ATTACHED.swap(true, SeqCst) {
        let began = clock::now();
        match start(began, *lock(&WANTED)) {
            Ok(()) => host::note(Effect::Overhead("Tracer start", Span::new(began, clock::now()))),
            Err(message) => status::fail(&message),
        }
    }
}

fn start(began: Timestamp, wanted: Option<bool>) -> Result<(), String> {
    let settings = Settings::from_variables(std::env::vars_os()).map_err(|e| e.to_string())?;
    let recording = wanted.unwrap_or(settings.start == Start::Now);
    status::set_recording(recording);
    host::configure(settings.record);
    let client = Client::connect(settings.cupti.as_deref(), settings.record)?;

    let who = process::identity();
    let key = process::key(&who);
    let started = host::first_use().map_or(began, |first| first.min(began));
    let begin = || {
        client.set_gpu_recording(recording)?;
        let output = Output::create(settings.output.as_ref(), &who)?;
        let process =
            process::describe(who, started, &client.cupti, &client.driver, settings.record);
        WriterThread::spawn(client, output, key, process, settings.start == Start::Now)
    };
    let writer = begin().inspect_err(|_| client.disconnect())?;
    SESSION.get_or_init(|| Session { pid: std::process::id(), client, writer });

    // Handlers run last to first, so this one runs before those that CUPTI registered as it loaded.
    // SAFETY: the handler is a plain function that is never unloaded.
    unsafe { libc::atexit(exiting) };
    Ok(())
}

pub fn set_recording(recording: bool) -> bool {
    // The driver looks for us only in `cuInit`, and what it made since is unknown.
    if !has_attached() && Driver::find().is_initialised() {
        status::fail("CUDA started before libtracer.so was loaded; link or preload it");
        return false;
    }
    let mut wanted = lock(&WANTED);
    *wanted = Some(recording);
    // Calls are recorded only while GPU work is, or their kernels would count as missing.
    let switch_gpu = || match session() {
        Some(session) => session.client.set_gpu_recording(recording),
        None => Ok(()),
    };
    let switched = if recording { switch_gpu() } else { Ok(()) };
    host::note(Effect::Recording(recording));
    status::set_recording(recording);
    let switched = if recording { switched } else { switch_gpu() };
    switched.inspect_err(|message| status::fail(message)).is_ok()
}

pub fn flush() -> bool {
    session().is_none_or(|session| session.writer.ask(Request::Flush))
}

extern "C" fn exiting() {
    status::catch(|| {
        let session = session()?;
        session.writer.ask(Request::LastGpuFlush);
        // Also if the writer is stalled: it must not wake up inside CUPTI's teardown.
        session.client.close();
        Some(())
    });
}

pub fn finish() {
    if let Some(session) = session() {
        session.writer.ask(Request::Finish);
    }
}
