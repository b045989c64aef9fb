//! `tracer merge`: many processes on one timeline.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use tracer_events::Event;
use viewer_export::Writer;

use crate::announce;
use crate::destination::Destination;
use crate::inputs::{self, Input};

/// Above every pid that Linux gives out.
pub const SPARE_PIDS: u32 = 10_000_000;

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
}

pub fn run(Options { traces, output }: Options) -> Result<ExitCode> {
    let destination = Destination::new(output, true)?;
    let inputs = inputs::open(&traces)?;
    // Joining copies bytes, and would pass on damage unnoticed.
    inputs.iter().try_for_each(|input| input.read(|_| Ok(())))?;
    let path = destination.write(|file| join(&inputs, file))?;
    announce::trace(&path, &inputs);
    announce::viewer();
    Ok(ExitCode::SUCCESS)
}

/// What to show each process as, where an earlier one has its pid: Perfetto would make one of both.
pub fn shown_pids(inputs: &[Input]) -> Vec<Option<u32>> {
    let (mut taken, mut spare) = (HashSet::new(), SPARE_PIDS..);
    inputs
        .iter()
        .map(|input| if taken.insert(input.process.pid) { None } else { spare.next() })
        .collect()
}

/// Holds one process in memory at a time, and only a chunk of it.
pub fn join(inputs: &[Input], output: &mut impl Write) -> Result<()> {
    for (input, shown_pid) in inputs.iter().zip(shown_pids(inputs)) {
        if input.process.shown_pid == shown_pid {
            io::copy(&mut input.bytes()?, output)?;
            continue;
        }
        let mut writer = Writer::new(&mut *output, input.section.key);
        input.read(|mut event| {
            if let Event::Process(process) = &mut event {
                process.shown_pid = shown_pid;
            }
            Ok(writer.write(&event)?)
        })?;
        writer.flush()?;
    }
    Ok(())
}
