//! `tracer diff`: the difference between two sets of runs, baselines or commands.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use tracer_analysis::gate::{Comparison, Side};
use tracer_formats::import::Tool;

use super::recording::{Recording, Traces};
use super::runs::{self, Runs};
use super::stored::Baseline;
use super::{Judging, STATUS, aligned, judge};
use crate::config::Config;
use crate::destination::Destination;
use crate::inputs;
use crate::terminal::{quoted, say};

#[derive(clap::Args)]
#[command(after_help = format!("{STATUS}

Examples:
  tracer diff old.pftrace new.pftrace -o both.pftrace
  tracer diff gpu-baseline.toml runs/
  tracer diff --commands './app-old --size 4' './app-new --size 4'"))]
#[command(mut_arg("runs", |arg| arg.requires("commands")), mut_arg("save", |arg| arg.requires("commands")))]
pub struct Options {
    /// A trace, a folder of runs, a baseline, torch.profiler's JSON or nsys's SQLite export
    #[arg(value_name = "A")]
    before: OsString,
    /// The same, after the change
    #[arg(value_name = "B")]
    after: OsString,
    /// A and B are shell commands, to run in turns
    #[arg(long)]
    commands: bool,
    /// Also write the first run of each into one trace, aligned and with the changes marked
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Leave the first N of each kernel, copy and range out of the times [default: as in a baseline, or 0]
    #[arg(long, value_name = "N")]
    warm_up: Option<u32>,
    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    recording: Recording,
}

enum Operand {
    Stored(Baseline),
    Traced(Box<Runs>),
}

impl Operand {
    fn sides(&self) -> &[Side] {
        match self {
            Self::Stored(baseline) => &baseline.sections,
            Self::Traced(runs) => std::slice::from_ref(&runs.side),
        }
    }
}

/// Compares the only two, or else each pair of one machine, and returns the worst.
fn judge_sections(before: &[Side], after: &[Side], config: &Config) -> Result<Comparison> {
    if let ([before], [after]) = (before, after) {
        return judge(before, after, config);
    }
    let pairs = before.iter().flat_map(|a| after.iter().map(move |b| (a, b)));
    let judged = pairs
        .filter(|(a, b)| a.environment.is_same_machine(&b.environment))
        .map(|(a, b)| Ok((judge(a, b, config)?, &a.environment)));
    let worst = judged
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .min_by_key(|(one, _)| (one.passed, one.changes.is_empty()));
    let (mut comparison, machine) = worst.with_context(|| {
        format!("no section matches: {}", after[0].environment.differences(&before[0].environment))
    })?;
    comparison.notes.push(format!(
        "of the sections that both sides have, this is the worst: {}, CUDA {}",
        machine.gpu, machine.cuda
    ));
    Ok(comparison)
}

pub fn run(
    Options { before, after, commands, output, warm_up, judging, recording }: Options,
) -> Result<ExitCode> {
    let config = Config::load(judging.config.as_deref())?;
    let is_input = |output: &PathBuf| {
        output.canonicalize().is_ok_and(|output| {
            [&before, &after].iter().any(|input| {
                std::fs::canonicalize(input).is_ok_and(|input| output.starts_with(input))
            })
        })
    };
    ensure!(
        !output.as_ref().is_some_and(is_input),
        "-o would replace one of the runs; choose another file"
    );
    let destination = output.map(|path| Destination::new(path, true)).transpose()?;
    let shell = |line: &OsString| ["sh".into(), "-c".into(), line.clone()];
    let traces = match commands {
        true => recording.record(&[("A", &shell(&before)), ("B", &shell(&after))])?,
        false => Traces::stored(vec![vec![before.into()], vec![after.into()]]),
    };
    if destination.is_some() {
        inputs::refuse_other_tools(&traces.paths.concat()).context("-o needs our own traces")?;
    }
    let [before, after] = [0, 1].map(|side| {
        Some(&traces.paths[side][0])
            .filter(|path| Baseline::may_be(path) && Tool::of(path).is_none())
            .map(|path| Baseline::read(path))
            .transpose()
    });
    let (before, after) = (before?, after?);
    let warm_up = warm_up
        .map(u64::from)
        .or(before.as_ref().or(after.as_ref()).map(|baseline| baseline.warm_up))
        .unwrap_or(0);
    let operand = |baseline: Option<Baseline>, paths| match baseline {
        Some(baseline) => Ok(Operand::Stored(baseline)),
        None => runs::read(paths, warm_up, &config).map(|runs| Operand::Traced(runs.into())),
    };
    let (before, after) = (operand(before, &traces.paths[0])?, operand(after, &traces.paths[1])?);
    let comparison = judge_sections(before.sides(), after.sides(), &config)?;
    if let Some(destination) = destination {
        let (Operand::Traced(before), Operand::Traced(after)) = (&before, &after) else {
            bail!("-o needs traces on both sides: a baseline holds no timeline");
        };
        let path = destination
            .write(|file| aligned::write(before, after, &comparison, file))
            .context("cannot align the runs")?;
        say(&format!("wrote {}; open it in https://ui.perfetto.dev", quoted(&path)));
    }
    judging.print(&comparison)
}
