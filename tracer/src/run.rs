//! `tracer run`: traces a process tree into one file.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Result, anyhow, bail};
use tracer_settings::{CUPTI, Identity, Job, OUTPUT, OutputPattern, Settings, Start, Window};

use crate::destination::Destination;
use crate::flags::Flags;
use crate::parts::{Joined, Parts};
use crate::terminal::say;
use crate::{UNUSABLE, announce, auto_ranges, child, digest, installation};

const INJECTION: &str = "CUDA_INJECTION64_PATH";
/// As shells report a command that cannot be started.
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tracer run -- ./app --its-flag
  tracer run -o train.pftrace --record full,-nvtx -- python train.py
  tracer run --range 'step *' --occurrences 10-12 -- torchrun --nproc-per-node 8 train.py
  mpirun -n 4 tracer run -o job.pftrace -- ./app")]
pub struct Options {
    #[command(flatten)]
    flags: Flags,
    /// Give PyTorch's operators and optimizer steps, and each pytest test, a range
    #[arg(long)]
    auto_ranges: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

/// The library of another tool that the driver would load instead of ours.
pub fn rival(library: &Path) -> Option<PathBuf> {
    let injected = PathBuf::from(std::env::var_os(INJECTION).filter(|path| !path.is_empty())?);
    (injected.file_name() != library.file_name()).then_some(injected)
}

/// Makes `command` and its descendants load `library`, after what the user preloads already.
pub fn inject(command: &mut Command, library: &Path) {
    command.env(INJECTION, library);
    if !installation::can_preload(library) {
        command.env("NVTX_INJECTION64_PATH", library);
        return;
    }
    let theirs = std::env::var_os("LD_PRELOAD").filter(|list| !list.is_empty());
    let preloads: Vec<_> = theirs.into_iter().chain([library.into()]).collect();
    command.env("LD_PRELOAD", preloads.join(OsStr::new(":")));
}

pub fn run(Options { flags, auto_ranges, command }: Options) -> Result<ExitCode> {
    let mut program = Command::new(&command[0]);
    program.args(&command[1..]);
    let modules = auto_ranges.then(|| auto_ranges::install(&mut program)).transpose()?;
    let outcome = trace(program, &flags);
    // Dying of the program's signal runs no destructor.
    drop(modules);
    Ok(match outcome? {
        Outcome::NotStarted(status) => ExitCode::from(status),
        Outcome::Ran(status, Err(())) if status.success() => ExitCode::from(UNUSABLE),
        Outcome::Ran(status, _) => child::end_like(status),
    })
}

pub enum Outcome {
    NotStarted(u8),
    /// With whether there is a trace, or `Err` if its parts could not be joined.
    Ran(ExitStatus, Result<bool, ()>),
}

/// Fails only before the program starts. Whatever goes wrong later is said, and is in the outcome.
pub fn trace(mut program: Command, flags: &Flags) -> Result<Outcome> {
    let settings = flags.settings()?;
    let library = installation::library()?;
    if let Some(rival) = rival(&library) {
        bail!("{INJECTION} names another tool, {rival:?}, and the driver loads only one; unset it");
    }
    let name = PathBuf::from(program.get_program());
    let who = Identity::here(&name);
    let path = OutputPattern::resolve(settings.output.as_ref(), &who);
    settings.output.as_ref().inspect(|pattern| pattern.create_folder(&path));
    let job = Job::here().filter(|job| {
        job.ranks > 1 && settings.output.as_ref().is_some_and(OutputPattern::is_shared)
    });
    let is_shared = job.is_some();
    let mut destination = Destination::new(path.clone(), who.rank.is_none() || is_shared)?;
    let parts = match job.zip(who.rank).map(|(job, rank)| Parts::share(&path, &job, rank)) {
        Some(Ok(shared)) => Ok(shared),
        // It keeps to a file of its own.
        Some(Err(_)) => {
            destination = Destination::new(path.clone(), false)?;
            Parts::create(&path)
        }
        None => Parts::create(&path),
    };
    let parts = parts.map_err(|error| {
        anyhow!("cannot write {path:?}: {error}; choose a writable folder with -o")
    })?;

    // The program may change folder before it starts CUDA, so it gets the absolute path.
    let cupti =
        settings.cupti.clone().filter(|_| program.get_envs().all(|(name, _)| name != CUPTI));
    program.envs(flags.variables()).envs(cupti.map(|absolute| (CUPTI, absolute)));
    program.env(OUTPUT, parts.pattern());
    inject(&mut program, &library);
    let status = match child::run(&mut program) {
        Ok(status) => status,
        Err(error) => {
            parts.remove();
            say(&format!("cannot start {name:?}: {error}"));
            let missing = error.kind() == ErrorKind::NotFound;
            return Ok(Outcome::NotStarted(if missing { NOT_FOUND } else { NOT_EXECUTABLE }));
        }
    };

    let joined = parts.join(&destination, &who.host);
    match &joined {
        Ok(Joined::Trace(path, inputs)) if !flags.is_quiet => {
            announce::trace(path, inputs);
            window(&settings)
                .inspect(|window| say(&format!("only what ran {window} was recorded")));
            digest::say_for(path);
        }
        Ok(Joined::Nothing)
            if is_shared || who.rank.is_none() || settings.records_rank(who.rank) =>
        {
            announce_nothing(&destination, &settings)
        }
        Ok(_) => {}
        Err(error) => {
            say(&format!("cannot join the traces: {error:#}; each is in {:?}", parts.folder))
        }
    }
    Ok(Outcome::Ran(status, joined.map(|joined| matches!(joined, Joined::Trace(..))).map_err(drop)))
}

fn announce_nothing(Destination { path, .. }: &Destination, settings: &Settings) {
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

fn window(settings: &Settings) -> Option<String> {
    let Window { delay, duration, range, occurrences } = &settings.window;
    let from = match (settings.start, delay, range) {
        (Start::Api, ..) => "after tracer_start".into(),
        (Start::Profiler, ..) => "after cudaProfilerStart".into(),
        (Start::Manual, ..) => "after `tracer start`".into(),
        (_, Some(delay), _) => format!("from {delay:?} after CUDA started"),
        (.., Some(range)) if occurrences.is_some() => {
            format!("inside the chosen occurrences of \"{range}\"")
        }
        (.., Some(range)) => format!("inside the NVTX range \"{range}\""),
        _ => return Some(format!("in the first {:?}", (*duration)?)),
    };
    Some(duration.map_or(from.clone(), |duration| format!("{from}, for up to {duration:?},")))
}
