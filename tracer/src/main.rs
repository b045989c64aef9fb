//! The `tracer` command. Reports go to stdout, and all else to stderr.
#![forbid(unsafe_code)]

mod announce;
mod audit;
mod auto_ranges;
mod cache;
mod child;
mod config;
mod conversion;
mod demo;
mod destination;
mod digest;
mod doctor;
mod examples;
mod excerpt;
mod export;
mod first_view;
mod flags;
mod flame_graph;
mod gate;
mod inputs;
mod installation;
mod merge;
mod metrics;
mod other_tools;
mod parts;
mod processes;
mod range_search;
mod report;
mod run;
mod study;
mod summary;
mod switch;
mod terminal;
mod view;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};

const UNUSABLE: u8 = 2;

/// Traces CUDA programs into a file that opens in ui.perfetto.dev
#[derive(Parser)]
#[command(name = "tracer", version, after_help = examples::TRACER)]
enum Command {
    /// Trace a command and all its processes into one file
    Run(Box<run::Options>),
    /// Show where the time and memory went
    Summary(summary::Options),
    /// Open a trace in ui.perfetto.dev
    View(view::Options),
    /// Show what is wrong, and how to fix it
    Audit(audit::Options),
    /// Store what some runs did, for `tracer check`
    Baseline(gate::baseline::Options),
    /// Fail if some runs are worse than a baseline
    Check(gate::check::Options),
    /// Explain the difference between two runs, sets of runs, baselines or commands
    Diff(gate::diff::Options),
    /// Start recording in a running process
    Start(switch::Options),
    /// Stop recording in a running process
    Stop(switch::Options),
    /// Join traces into one timeline
    Merge(merge::Options),
    /// Cut a piece out of a trace, mark its findings, draw its memory, or write another format
    Export(export::Options),
    /// List and search the hardware counters that a GPU offers
    #[command(after_help = examples::METRICS)]
    Metrics(metrics::Options),
    /// Trace a sample program, or without a GPU, replay a recording of it
    #[command(after_help = examples::DEMO)]
    Demo(demo::Options),
    /// Check that tracing works on this machine, and say how to fix what does not
    #[command(after_help = examples::DOCTOR)]
    Doctor(doctor::Options),
    /// Print the path of libtracer.so, for LD_PRELOAD
    #[command(after_help = examples::LIB_PATH)]
    LibPath,
    /// Print the folder that holds tracer.h
    #[command(after_help = examples::INCLUDE_PATH)]
    IncludePath,
    /// Print a shell's completions
    #[command(after_help = examples::COMPLETIONS)]
    Completions { shell: clap_complete::Shell },
}

fn dispatch(command: Command) -> Result<ExitCode> {
    match command {
        Command::Run(options) => run::run(*options),
        Command::Summary(options) => summary::run(options),
        Command::Audit(options) => audit::run(options),
        Command::Baseline(options) => gate::baseline::run(options),
        Command::Check(options) => gate::check::run(options),
        Command::Diff(options) => gate::diff::run(options),
        Command::Start(options) => switch::run(options, true),
        Command::Stop(options) => switch::run(options, false),
        Command::Merge(options) => merge::run(options),
        Command::Export(options) => export::run(options),
        Command::Metrics(options) => metrics::run(&options),
        Command::Demo(options) => demo::run(options),
        Command::Doctor(options) => doctor::run(&options),
        Command::View(options) => view::run(options),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "tracer", &mut script);
            terminal::report(&String::from_utf8_lossy(&script))?;
            Ok(ExitCode::SUCCESS)
        }
        Command::LibPath => {
            let library = installation::library()?;
            if !installation::can_preload(&library) {
                terminal::say(
                    "LD_PRELOAD cannot hold a path with a space or colon; use `tracer run`",
                );
            }
            terminal::report(&library.to_string_lossy())?;
            Ok(ExitCode::SUCCESS)
        }
        Command::IncludePath => {
            terminal::report(&installation::include_folder()?.to_string_lossy())?;
            Ok(ExitCode::SUCCESS)
        }
    }
}

fn main() -> ExitCode {
    terminal::heed_no_color();
    let command = Command::parse();
    // For the manual's commands that cannot run where it is tested.
    if std::env::var_os("TRACER_PARSE_ONLY").is_some_and(|value| value == "1") {
        terminal::say("the arguments are valid; TRACER_PARSE_ONLY is set, so nothing was done");
        return ExitCode::SUCCESS;
    }
    dispatch(command).unwrap_or_else(|error| {
        terminal::say(&format!("{error:#}"));
        ExitCode::from(UNUSABLE)
    })
}
