//! The command line, with one module for each command. No command uses another.

mod audit;
mod baseline;
mod check;
mod completions;
mod demo;
mod diff;
mod doctor;
mod explain;
mod export;
mod guide;
mod include_path;
mod lib_path;
mod merge;
mod metrics;
mod run;
mod start_stop;
mod summary;
mod view;
mod watch;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};

const EXAMPLES: &str = "Examples:
  tracer demo
  tracer run -o train.pftrace -- python train.py
  tracer explain train.pftrace
  tracer summary train.pftrace
  LD_PRELOAD=$(tracer lib-path) ./app";

/// Traces CUDA programs into a file that opens in ui.perfetto.dev
#[derive(Parser)]
#[command(name = "tracer", version, after_help = EXAMPLES)]
pub enum Command {
    /// Trace a command and all its processes into one file
    Run(Box<run::Options>),
    /// Say what to change, and what that would save
    Explain(explain::Options),
    /// Show where the time and memory went
    Summary(summary::Options),
    /// Open a trace in ui.perfetto.dev
    View(view::Options),
    /// Show what is wrong, and how to fix it
    Audit(audit::Options),
    /// Store what some runs did, for `tracer check`
    Baseline(baseline::Options),
    /// Fail if some runs are worse than a baseline
    Check(check::Options),
    /// Explain the difference between two runs, sets of runs, baselines or commands
    Diff(diff::Options),
    /// Follow a running job: its steps, its GPUs, and evidence of what goes wrong
    Watch(watch::Options),
    /// Start recording in a running process
    Start(start_stop::Options),
    /// Stop recording in a running process
    Stop(start_stop::Options),
    /// Join traces into one timeline
    Merge(merge::Options),
    /// Cut a piece out of a trace, mark its findings, draw its memory, or write another format
    Export(export::Options),
    /// List and search the hardware counters that a GPU offers
    Metrics(metrics::Options),
    /// Trace a sample program, or without a GPU, replay a recording of it
    Demo(demo::Options),
    /// Check that tracing works on this machine, and say how to fix what does not
    Doctor(doctor::Options),
    /// Print a page that tells a coding agent how to profile and fix a program
    #[command(after_help = guide::EXAMPLES)]
    Guide,
    /// Print the path of libtracer.so, for LD_PRELOAD
    #[command(after_help = lib_path::EXAMPLES)]
    LibPath,
    /// Print the folder that holds tracer.h
    #[command(after_help = include_path::EXAMPLES)]
    IncludePath,
    /// Print a shell's completions
    #[command(after_help = completions::EXAMPLES)]
    Completions { shell: clap_complete::Shell },
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Run(options) => run::run(*options),
            Self::Explain(options) => explain::run(options),
            Self::Summary(options) => summary::run(options),
            Self::View(options) => view::run(options),
            Self::Audit(options) => audit::run(options),
            Self::Baseline(options) => baseline::run(options),
            Self::Check(options) => check::run(options),
            Self::Diff(options) => diff::run(options),
            Self::Watch(options) => watch::run(options),
            Self::Start(options) => start_stop::run(options, true),
            Self::Stop(options) => start_stop::run(options, false),
            Self::Merge(options) => merge::run(options),
            Self::Export(options) => export::run(options),
            Self::Metrics(options) => metrics::run(&options),
            Self::Demo(options) => demo::run(options),
            Self::Doctor(options) => doctor::run(&options),
            Self::Guide => guide::run(),
            Self::LibPath => lib_path::run(),
            Self::IncludePath => include_path::run(),
            Self::Completions { shell } => completions::run(shell, Self::command()),
        }
    }
}
