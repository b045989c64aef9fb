//! `tracer export`: a piece of a trace, the audit's findings on it, its memory as a flame graph, or
//! another format.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tracer_analysis::units;
use tracer_events::{Event, Finding, Span, ThreadId, Timestamp};
use tracer_settings::{Numbers, Pattern};

use crate::config::Config;
use crate::destination::Destination;
use crate::excerpt::Excerpt;
use crate::flame_graph::{Flames, Moment, SVG_START};
use crate::inputs::{self, Input};
use crate::terminal::say;
use crate::{announce, audit, conversion, merge, range_search};

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    /// A trace
    #[default]
    Perfetto,
    /// A folder of tables, partitioned by rank, for DuckDB, Spark, pandas and Polars
    Parquet,
    /// An archive for Vampir and the other tools around Score-P
    Otf2,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tracer export big.pftrace --from 90s --to 92s -o part.pftrace
  tracer export big.pftrace --range 'step *' --occurrences 100-102 --ranks 0,1 -o part.pftrace
  tracer export app.pftrace --findings -o findings.pftrace
  tracer export app.pftrace --flame-graph peak -o memory.svg
  tracer export traces/ --format parquet -o tables
  tracer export app.pftrace --format otf2 -o archive")]
pub struct Options {
    /// Traces, or folders of them
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// The new trace; for a flame graph a .svg or .folded file; for another format a folder
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// What to write
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// The OTF2 library to load, where the system's loader finds none
    #[arg(long, value_name = "FILE")]
    otf2_library: Option<PathBuf>,
    /// Begin this long after the trace does
    #[arg(long, value_name = "TIME", value_parser = tracer_settings::duration)]
    from: Option<Duration>,
    /// End this long after the trace begins
    #[arg(long, value_name = "TIME", value_parser = tracer_settings::duration)]
    to: Option<Duration>,
    /// Keep the time of the first NVTX range of this name; * and ? are wildcards
    #[arg(long, value_name = "NAME", conflicts_with_all = ["from", "to"])]
    range: Option<Pattern>,
    /// From the first to the last of these occurrences of the range, as in 3-5
    #[arg(long, value_name = "LIST", requires = "range", default_value = "1", value_parser = Numbers::counted_from_one)]
    occurrences: Numbers,
    /// Keep only these ranks, as in 0,4-7
    #[arg(long, value_name = "LIST")]
    ranks: Option<Numbers>,
    /// Mark each of the audit's findings at its place
    #[arg(long)]
    findings: bool,
    /// Instead of a trace, draw the device memory that was live then, by call stack
    #[arg(long, value_enum, value_name = "WHEN", conflicts_with_all = ["from", "to", "range", "findings", "format"])]
    flame_graph: Option<Moment>,
}

pub fn run(options: Options) -> Result<ExitCode> {
    let mut inputs = inputs::open(&options.traces)?;
    let is_output =
        |input: &Input| input.path.canonicalize().ok() == options.output.canonicalize().ok();
    ensure!(
        !inputs.iter().any(is_output),
        "{:?} is also an input; choose another file with -o",
        options.output
    );

    let origin = inputs::origin(&inputs);
    inputs.retain(|input| {
        options
            .ranks
            .as_ref()
            .is_none_or(|ranks| ranks.contains(input.process.rank.unwrap_or(0).into()))
    });
    ensure!(!inputs.is_empty(), "no process has one of these ranks");
    if let Some(moment) = options.flame_graph {
        return flame_graph(&inputs, moment, &options.output);
    }
    ensure!(
        options.format == Format::Otf2 || options.otf2_library.is_none(),
        "--otf2-library needs --format otf2"
    );
    ensure!(
        options.format != Format::Otf2 || !options.findings,
        "an OTF2 archive has no place for findings; leave out --findings"
    );
    match options.format {
        Format::Otf2 => {
            conversion::otf2(options.otf2_library.as_deref(), &options.output, |each| {
                excerpts(&inputs, origin, &options, each)
            })?
        }
        Format::Perfetto => trace(&inputs, origin, &options)?,
        Format::Parquet => {
            conversion::parquet(&options.output, |each| excerpts(&inputs, origin, &options, each))?
        }
    }
    if options.range.is_some() && inputs.iter().any(|input| input.process.kept_from.is_some()) {
        say(
            "occurrences were counted from where the source begins, which is not where its run did",
        );
    }
    if options.format == Format::Perfetto {
        announce::viewer();
    } else {
        // A timeline shows this on a track, but a query or another viewer would not.
        announce::incomplete(&inputs);
    }
    Ok(ExitCode::SUCCESS)
}

/// Gives `each` what the flags keep of each process.
fn excerpts(
    inputs: &[Input],
    origin: Timestamp,
    options: &Options,
    each: &mut dyn FnMut(&Excerpt) -> Result<()>,
) -> Result<()> {
    let mut findings = options.findings.then(|| findings(inputs)).transpose()?.map(Vec::into_iter);
    let stretch = match &options.range {
        Some(pattern) => range_search::find(inputs, pattern, &options.occurrences)?,
        None => stretch(origin, options.from, options.to)?,
    };
    let (mut last, mut kept_any) = (origin, false);
    for (input, shown_pid) in inputs.iter().zip(merge::shown_pids(inputs)) {
        let mut excerpt = Excerpt::prepare(input, stretch, shown_pid)?;
        excerpt.findings = findings.as_mut().and_then(Iterator::next);
        last = last.max(excerpt.ended);
        if !excerpt.is_empty() {
            kept_any = true;
            each(&excerpt)?;
        }
    }
    ensure!(
        kept_any,
        "nothing ran in that time; the trace lasts {:.3?}",
        Duration::from_nanos(last.since(origin))
    );
    Ok(())
}

fn trace(inputs: &[Input], origin: Timestamp, options: &Options) -> Result<()> {
    let looks_foreign = options.output.extension().is_some_and(|extension| {
        ["svg", "folded", "png", "json", "csv", "html", "md", "parquet", "otf2"]
            .iter()
            .any(|other| extension == *other)
    });
    ensure!(
        !looks_foreign,
        "this writes a trace, and {:?} is not named like one; for a flame graph add --flame-graph peak, and for another format --format",
        options.output
    );
    let path = Destination::new(options.output.clone(), true)?.write(|file| {
        excerpts(inputs, origin, options, &mut |excerpt| excerpt.write(&mut *file))
    })?;
    announce::contents(&path, &Input::outline(&path)?);
    Ok(())
}

/// From `from` to `to` after `origin`, with either end open.
pub fn stretch(origin: Timestamp, from: Option<Duration>, to: Option<Duration>) -> Result<Span> {
    let after = |time: Duration| origin.plus(time.as_nanos().try_into().unwrap_or(u64::MAX));
    match (from.map_or(origin, after), to.map_or(Timestamp(u64::MAX), after)) {
        (start, end) if start < end => Ok(Span { start, end }),
        _ => bail!("--to must be later than --from; both count from the trace's beginning"),
    }
}

/// Those of each process, but for the rules that the config file allows.
fn findings(inputs: &[Input]) -> Result<Vec<Vec<Event>>> {
    let (mut found, mut events) = (audit::audit(inputs)?, vec![Vec::new(); inputs.len()]);
    audit::allow(&mut found, &Config::load(None)?.audit.allow);
    say(&format!(
        "the audit has {}; those in the exported time are marked",
        units::counted(found.findings.len() as u64, "finding", "findings")
    ));
    let origin = inputs::origin(inputs);
    for finding in found.findings {
        events[finding.index].push(Event::Finding(Box::new(Finding {
            at: origin.plus(finding.at_ns).max(inputs[finding.index].process.origin()),
            thread: finding.thread.map(ThreadId),
            rule: finding.rule.into(),
            severity: finding.severity,
            message: [vec![finding.message], finding.details].concat().join("\n"),
            fix: finding.fix.into(),
            stack: (!finding.stack.is_empty()).then(|| finding.stack.join("\n").into()),
        })));
    }
    Ok(events)
}

fn flame_graph(inputs: &[Input], moment: Moment, output: &Path) -> Result<ExitCode> {
    let is_svg = match output.extension().and_then(|extension| extension.to_str()) {
        Some(extension @ ("svg" | "folded")) => extension == "svg",
        _ => bail!("a flame graph goes into a .svg or .folded file, and not into {output:?}"),
    };
    let is_anothers =
        is_svg && std::fs::read(output).is_ok_and(|old| !old.starts_with(SVG_START.as_bytes()));
    ensure!(
        !is_anothers,
        "{output:?} exists and is not a flame graph of ours; choose another file with -o"
    );
    let flames = Flames::gather(inputs, moment)?;
    let title = format!(
        "{} of device memory at {}",
        units::bytes(flames.bytes()),
        if moment == Moment::Peak { "the peak" } else { "the end" }
    );
    std::fs::write(output, if is_svg { flames.svg(&title) } else { flames.folded() })
        .with_context(|| format!("cannot write {output:?}"))?;
    say(&format!("wrote {} ({title})", output.display()));
    Ok(ExitCode::SUCCESS)
}
