//! Runs a program under the tracer, and joins the traces of its processes.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Result, anyhow, bail};
use tracer_settings::{CUPTI, Identity, Job, OUTPUT, OutputPattern, RECORD, Settings};

use super::child::{Forwarder, Redirect};
use super::closing_lines;
use super::flags::Flags;
use super::staging::{Joined, StagingFolder};
use crate::exit_status::{NOT_EXECUTABLE, NOT_FOUND};
use crate::install::{self, INJECTION};
use crate::output::OutputFile;
use crate::terminal::say;
use crate::traces::replace::TRACE;

pub enum Outcome {
    /// With the exit status that a shell would give.
    NotStarted(u8),
    Ran(ExitStatus, Trace),
}

pub enum Trace {
    Written,
    /// It is written, without a process whose own file is damaged.
    LacksAProcess,
    /// No process was traced, or another rank will write it.
    NotWritten,
    CannotJoin,
}

/// The job whose ranks all write to this output.
fn sharing_job(settings: &Settings, flags: &Flags) -> Option<Job> {
    let is_one_file = settings.output.as_ref().is_some_and(OutputPattern::is_shared);
    Job::here().filter(|job| job.ranks > 1 && is_one_file && !flags.is_for_gate)
}

fn stage(output: &mut OutputFile, job: Option<&Job>, rank: Option<u32>) -> Result<StagingFolder> {
    if let Some(rank) = rank {
        if let Some(Ok(shared)) = job.map(|job| StagingFolder::share(output, job, rank)) {
            return Ok(shared);
        }
        // What is there may be from a rank that finished sooner.
        output.replace_nothing();
    }
    StagingFolder::create(output).map_err(|error| {
        anyhow!("cannot write {:?}: {error}; choose a writable folder with -o", output.name)
    })
}

/// Fails only before the program starts. Whatever goes wrong later is said, and is in the outcome.
/// It leaves signals [deferred](crate::interrupt::defer).
pub fn trace(mut program: Command, redirect: Redirect, flags: &Flags) -> Result<Outcome> {
    let settings = flags.settings()?;
    let library = install::library()?;
    if let Some(other) = install::other_injected_tool(&library) {
        bail!("{INJECTION} names another tool, {other:?}, and the driver loads only one; unset it");
    }
    let name = PathBuf::from(program.get_program());
    let who = Identity::here(&name);
    let path = OutputPattern::resolve(settings.output.as_ref(), &who);
    if let Some(pattern) = &settings.output {
        pattern.create_folder(&path);
    }
    let mut output = OutputFile::on_disk(&path, TRACE)?;
    let job = sharing_job(&settings, flags);
    let forwarder = Forwarder::new()?;
    let staging = stage(&mut output, job.as_ref(), who.rank)?;
    for (variable, part) in settings.overruled() {
        say(&flags.spelled(&format!("{variable} has no effect, since {RECORD} has -{part}")));
    }

    let chooses_cupti = program.get_envs().any(|(name, _)| name == CUPTI);
    program.envs(flags.variables()).env(OUTPUT, staging.pattern());
    if !chooses_cupti && let Some(absolute) = &settings.cupti {
        // The program may change folder before it starts CUDA.
        program.env(CUPTI, absolute);
    }
    install::inject(&mut program, &library);
    let status = match forwarder.run(&mut program, redirect) {
        Ok(status) => status,
        Err(error) => {
            staging.remove();
            say(&format!("cannot start {name:?}: {error}"));
            let missing = error.kind() == ErrorKind::NotFound;
            return Ok(Outcome::NotStarted(if missing { NOT_FOUND } else { NOT_EXECUTABLE }));
        }
    };

    let trace = match staging.join(&output, &who.host) {
        Ok(Joined::Trace { written, inputs, lacks_a_process }) => {
            if !flags.is_for_gate {
                closing_lines::say_all(&written, &inputs, &settings, flags.period());
            }
            if lacks_a_process { Trace::LacksAProcess } else { Trace::Written }
        }
        Ok(Joined::Nothing) => {
            if job.is_some() || who.rank.is_none() || settings.records_rank(who.rank) {
                say_no_trace(&path, &settings);
            }
            Trace::NotWritten
        }
        Ok(Joined::Later) => Trace::NotWritten,
        Err(error) => {
            say(&format!("cannot join the traces: {error:#}; each is in {:?}", staging.folder));
            Trace::CannotJoin
        }
    };
    Ok(Outcome::Ran(status, trace))
}

fn say_no_trace(path: &Path, settings: &Settings) {
    let stale = if path.exists() {
        format!("; {} is from an earlier run", path.display())
    } else {
        String::new()
    };
    let chosen = if settings.ranks.is_some() { " of the chosen ranks" } else { "" };
    say(&format!(
        "no trace was written: no process{chosen} used CUDA and could be traced into it{stale}"
    ));
}
