//! `tracer run`: traces a process tree into one file.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Result, anyhow, bail};
use tracer_events::{End, Process, Totals};
use tracer_settings::{CUPTI, Identity, OUTPUT, OutputPattern, RECORD, START, Settings, Start};

use crate::destination::Destination;
use crate::parts::{Joined, Parts};
use crate::terminal::{counted, say};
use crate::{UNUSABLE, child, installation};

const INJECTION: &str = "CUDA_INJECTION64_PATH";
/// As shells report a command that cannot be started.
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;
/// Processes named one by one as incomplete.
const MOST_NAMED: usize = 5;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tracer run -- ./app --its-flag
  tracer run -o train.pftrace --record full,-nvtx -- python train.py")]
pub struct Options {
    #[command(flatten)]
    flags: Flags,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

/// Each overrides its variable.
#[derive(clap::Args, Default)]
pub struct Flags {
    /// The trace file: %n program, %p pid, %h host, %r rank, %t start time [TRACER_OUTPUT;
    /// default: %n.%p.pftrace]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<OsString>,
    /// A level (light, default, full), then +PART or -PART: gpu, graph-nodes, idle, memory, nvtx,
    /// overhead, queries, nested [TRACER_RECORD]
    #[arg(long, value_name = "WHAT", allow_hyphen_values = true)]
    record: Option<OsString>,
    /// The libcupti to load, where the search picks wrongly [TRACER_CUPTI]
    #[arg(long, value_name = "FILE")]
    cupti: Option<OsString>,
    /// When to begin recording: now, or api to wait for tracer_start [TRACER_START]
    #[arg(long, value_name = "WHEN")]
    start: Option<OsString>,
}

impl Flags {
    /// Records from the start, since the samples never call `tracer_start`.
    pub fn for_sample(output: OsString) -> Self {
        Self { output: Some(output), start: Some("now".into()), ..Self::default() }
    }

    fn variables(&self) -> impl Iterator<Item = (OsString, OsString)> {
        let flags = [
            (OUTPUT, &self.output),
            (RECORD, &self.record),
            (CUPTI, &self.cupti),
            (START, &self.start),
        ];
        flags.into_iter().filter_map(|(name, value)| Some((name.into(), value.clone()?)))
    }

    fn settings(&self) -> Result<Settings> {
        let variables: std::collections::BTreeMap<_, _> =
            std::env::vars_os().chain(self.variables()).collect();
        Settings::from_variables(variables).map_err(|error| {
            match self.variables().any(|(name, _)| name == *error.variable) {
                true => anyhow!(
                    "--{}: {}",
                    error.variable["TRACER_".len()..].to_lowercase(),
                    error.problem
                ),
                false => error.into(),
            }
        })
    }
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

pub fn run(Options { flags, command }: Options) -> Result<ExitCode> {
    let mut program = Command::new(&command[0]);
    program.args(&command[1..]);
    Ok(match trace(program, &flags)? {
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
    let destination =
        Destination::new(OutputPattern::resolve(settings.output.as_ref(), &who), &who)?;
    let parts = Parts::create(&destination.path).map_err(|error| {
        anyhow!("cannot write {:?}: {error}; choose a writable folder with -o", destination.path)
    })?;

    // The program may change folder before it starts CUDA, so it gets the absolute path.
    let cupti = settings.cupti.filter(|_| program.get_envs().all(|(name, _)| name != CUPTI));
    program.envs(flags.variables()).envs(cupti.map(|absolute| (CUPTI, absolute)));
    program.env(OUTPUT, parts.pattern());
    inject(&mut program, &library);
    let status = match child::run(&mut program) {
        Ok(status) => status,
        Err(error) => {
            let _ = std::fs::remove_dir(&parts.folder);
            say(&format!("cannot start {name:?}: {error}"));
            let missing = error.kind() == ErrorKind::NotFound;
            return Ok(Outcome::NotStarted(if missing { NOT_FOUND } else { NOT_EXECUTABLE }));
        }
    };

    let joined = parts.join(&destination, &who.host);
    match &joined {
        Ok(Some(joined)) => announce(joined, settings.start),
        Ok(None) => announce_nothing(&destination),
        Err(error) => {
            say(&format!("cannot join the traces: {error:#}; each is in {:?}", parts.folder))
        }
    }
    Ok(Outcome::Ran(status, joined.map(|joined| joined.is_some()).map_err(drop)))
}

fn announce_nothing(Destination { path, .. }: &Destination) {
    let stale = if path.exists() {
        format!("; {} is from an earlier run", path.display())
    } else {
        String::new()
    };
    say(&format!("no trace was written: no process used CUDA and could be traced into it{stale}"));
}

fn announce(Joined { path, processes }: &Joined, start: Start) {
    let size =
        humansize::format_size(path.metadata().map_or(0, |file| file.len()), humansize::DECIMAL);
    let mut contents = vec![size];
    if processes.len() > 1 {
        contents.push(format!("{} processes", processes.len()));
    }
    // Only a process that ended knows its totals.
    if let Some(ends) = processes.iter().map(|(_, end)| end.as_ref()).collect::<Option<Vec<_>>>() {
        let total = |count: fn(&Totals) -> u64| ends.iter().map(|end| count(&end.totals)).sum();
        contents.push(counted(total(|totals| totals.contexts), "context", "contexts"));
        if processes.iter().all(|(process, _)| process.recorded.iter().any(|part| part == "gpu")) {
            contents.push(counted(total(|totals| totals.kernels), "kernel", "kernels"));
            contents.push(counted(total(|totals| totals.memcpys), "copy", "copies"));
            contents.push(counted(total(|totals| totals.memsets), "memset", "memsets"));
            let graphs = total(|totals| totals.graphs);
            contents.extend((graphs > 0).then(|| counted(graphs, "whole graph", "whole graphs")));
        }
    }
    say(&format!("wrote {} ({})", path.display(), contents.join(", ")));

    let is_complete = |end: &Option<End>| end.as_ref().is_some_and(End::is_complete);
    let incomplete: Vec<_> = processes.iter().filter(|(_, end)| !is_complete(end)).collect();
    for (Process { name, pid, .. }, end) in incomplete.iter().take(MOST_NAMED) {
        let verdict = end.as_ref().map_or("cut short".into(), End::verdict);
        say(&format!("the trace of {name} ({pid}) is {verdict}"));
    }
    if incomplete.len() > MOST_NAMED {
        say(&format!("so are those of {} more", incomplete.len() - MOST_NAMED));
    }
    if start == Start::Api {
        say(&format!("with {START}=api, only what ran after tracer_start was recorded"));
    }
    say("open it at https://ui.perfetto.dev");
}
