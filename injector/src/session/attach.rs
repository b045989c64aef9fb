//! Starts the trace, when CUDA starts.

use std::sync::atomic::Ordering::SeqCst;

use tracer_events::{Span, Timestamp};
use tracer_settings::{Identity, LaterPart, Settings};

use super::listener::LISTENER;
use super::shared::{SESSION, settings, sources};
use super::{control, ending, process, window, writer};
use crate::nvidia::{Cupti, Driver};
use crate::os::{clock, stderr, thread_clock};
use crate::output::{Journal, TraceFile};
use crate::record::{self, Effect, state};
use crate::sources::{
    Setup, Start, collectives, counters, cuda, host, kernel_lines, nvtx, pytorch, telemetry,
};

/// A new source is one more here.
const SOURCES: &[Start] = &[
    nvtx::start,
    cuda::start,
    telemetry::start,
    counters::start,
    kernel_lines::start,
    pytorch::start,
    collectives::start,
    host::start,
];

/// The program may still change the settings until CUDA starts, so what is read here is not kept.
fn will_record_with(holds: fn(&Settings) -> bool) -> bool {
    Settings::from_variables(std::env::vars_os())
        .is_ok_and(|settings| holds(&settings) && settings.records_rank(process::identity().rank))
}

pub fn wants_collectives() -> bool {
    will_record_with(|settings| settings.record.has_later(LaterPart::Collectives))
}

pub fn wants_driver_wrapped() -> bool {
    will_record_with(cuda::wrapped::suits)
}

pub fn attach() {
    if SESSION.has_attached.swap(true, SeqCst) {
        return;
    }
    let began = clock::now();
    stderr::pin();
    thread_clock::allow_counter();
    let started = settings().map_err(String::from).and_then(|settings| {
        window::while_attaching(settings.records_at_once(), || start(began, settings))
    });
    match started {
        Ok(()) => record::note(Effect::Overhead("Tracer start", Span::new(began, clock::now()))),
        Err(message) => state::fail(&message),
    }
}

fn start(began: Timestamp, settings: &'static Settings) -> Result<(), String> {
    let who = process::identity();
    if !settings.records_rank(who.rank) {
        state::turn_off();
        return Ok(());
    }
    let driver = Driver::find();
    let cupti =
        Cupti::load(settings.cupti.as_deref(), driver.cuda_version().map(|(major, _)| major))?;
    let setup = &*Box::leak(Box::new(Setup { settings, cupti, driver, listener: &LISTENER }));

    let mut running = Vec::new();
    let started =
        SOURCES.iter().try_for_each(|start| start(setup).map(|source| running.extend(source)));
    SESSION.sources.get_or_init(|| running);
    if let Err(why) = started.and_then(|()| start_writing(began, setup, who)) {
        for source in sources() {
            source.abandon();
        }
        return Err(why);
    }
    SESSION.owner.store(std::process::id(), SeqCst);
    ending::register_handlers();
    Ok(())
}

fn start_writing(began: Timestamp, setup: &Setup, who: Identity) -> Result<(), String> {
    let settings = setup.settings;
    for source in sources() {
        source.set_recording(state::is_recording())?;
    }
    let file = TraceFile::create(settings.output.as_ref(), &who)?;
    let journal = Journal::start(file, process::key(&who), settings.limit)?;
    let started = record::first_use().unwrap_or(began).min(began);
    writer::start(journal, process::describe(who, started, setup), settings)?;
    control::start()
}
