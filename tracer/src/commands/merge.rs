//! `tracer merge`: many processes on one timeline.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use tracer_analysis::collectives::{Clocks, Matcher};
use tracer_analysis::{Filter, ProcessAnalysis};

use crate::output::OutputFile;
use crate::render::collectives;
use crate::terminal::say;
use crate::traces::input::Input;
use crate::traces::replace::{self, TRACE};
use crate::traces::{announce, join, open, parallel};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tracer merge app.*.pftrace -o job.pftrace
  tracer merge job.pftrace.parts -o job.pftrace")]
pub struct Options {
    /// Traces, or folders of them
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// The merged trace
    #[arg(short, long, value_name = "FILE", default_value = "merged.pftrace")]
    output: PathBuf,
    /// Put all hosts on one clock, by the offsets that their NCCL and MPI operations give
    #[arg(long)]
    align_clocks: bool,
}

fn clocks(inputs: &[Input]) -> Result<Clocks> {
    let (mut matcher, begin) =
        (Matcher::default(), |_: &Input| ProcessAnalysis::new(Filter::default()));
    parallel::run(inputs, begin, |index, process| matcher.add(index, process.collectives()))?;
    Ok(Clocks::of(&matcher.finish()))
}

/// The clock that is furthest ahead stays as it is.
fn merge_aligned(inputs: &[Input], output: OutputFile) -> Result<()> {
    let clocks = clocks(inputs)?;
    let offsets = collectives::clocks(&clocks.hosts).context(
        "no operation in these traces is between two hosts, so nothing says how their clocks differ; \
         record at the default level, or leave out --align-clocks",
    )?;
    let offset_ns = |input: &Input| clocks.offset_ns(&input.process.host);
    let latest_ns = inputs.iter().map(offset_ns).max().unwrap_or(0);
    let delay_ns = |input: &Input| latest_ns.abs_diff(offset_ns(input));
    let written = output.write(|file| join::join_delayed(inputs, delay_ns, file))?;
    announce::contents(&written, inputs);
    announce::incomplete(inputs);
    say(&format!("times are corrected, since {offsets}"));
    Ok(())
}

pub fn run(Options { traces, output, align_clocks }: Options) -> Result<ExitCode> {
    let output = OutputFile::new(&output, TRACE)?;
    let inputs = open::own_traces(&traces)?;
    replace::refuse_forgotten_name(&output.name, &inputs, inputs.len().max(2))?;
    if align_clocks {
        merge_aligned(&inputs, output)?;
    } else {
        // Joining copies bytes, and would pass on damage unnoticed.
        for input in &inputs {
            input.read(|_| Ok(()))?;
        }
        let written = output.write(|file| join::join(&inputs, file))?;
        announce::trace(&written, &inputs);
    }
    announce::viewer();
    Ok(ExitCode::SUCCESS)
}
