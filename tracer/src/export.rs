//! `tracer export`: a stretch of a trace, as a trace.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tracer_events::{CallBegin, CorrelationId, End, Event, Span, Standing, Timestamp};
use tracer_settings::{Numbers, Pattern};
use viewer_export::Writer;

use crate::destination::Destination;
use crate::inputs::{self, Input};
use crate::{announce, merge, range_search};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tracer export big.pftrace --from 90s --to 92s -o part.pftrace
  tracer export big.pftrace --range 'step *' --occurrences 100-102 --ranks 0,1 -o part.pftrace")]
pub struct Options {
    /// Traces, or folders of them
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// The new trace
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Begin this long after the trace does
    #[arg(long, value_name = "TIME", value_parser = tracer_settings::duration)]
    from: Option<Duration>,
    /// End this long after the trace begins
    #[arg(long, value_name = "TIME", value_parser = tracer_settings::duration)]
    to: Option<Duration>,
    /// Keep the time of this NVTX range; * and ? are wildcards
    #[arg(long, value_name = "NAME", conflicts_with_all = ["from", "to"])]
    range: Option<Pattern>,
    /// From the first to the last of these occurrences of the range, as in 3-5
    #[arg(long, value_name = "LIST", requires = "range", default_value = "1", value_parser = Numbers::counted_from_one)]
    occurrences: Numbers,
    /// Keep only these ranks, as in 0,4-7
    #[arg(long, value_name = "LIST")]
    ranks: Option<Numbers>,
}

pub fn run(options: Options) -> Result<ExitCode> {
    let destination = Destination::new(options.output.clone(), true)?;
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
    let stretch = match &options.range {
        Some(pattern) => range_search::find(&inputs, pattern, &options.occurrences)?,
        None => stretch(origin, options.from, options.to)?,
    };
    let path = destination.write(|file| {
        let mut last = origin;
        let mut kept_any = false;
        for (input, shown_pid) in inputs.iter().zip(merge::shown_pids(&inputs)) {
            let (standing, ended) = standing_before(input, stretch.start, shown_pid)?;
            last = last.max(ended);
            if input.process.origin() <= stretch.end && ended >= stretch.start {
                kept_any = true;
                excerpt(
                    input,
                    &standing,
                    stretch,
                    ended,
                    Writer::new(&mut *file, input.section.key),
                    shown_pid,
                )?;
            }
        }
        ensure!(
            kept_any,
            "nothing ran in that time; the trace lasts {:.3?}",
            Duration::from_nanos(last.since(origin))
        );
        Ok(())
    })?;
    announce::contents(&path, &Input::outline(&path)?);
    announce::viewer();
    Ok(ExitCode::SUCCESS)
}

/// From `from` to `to` after `origin`, with either end open.
pub fn stretch(origin: Timestamp, from: Option<Duration>, to: Option<Duration>) -> Result<Span> {
    let after = |time: Duration| origin.plus(time.as_nanos().try_into().unwrap_or(u64::MAX));
    match (from.map_or(origin, after), to.map_or(Timestamp(u64::MAX), after)) {
        (start, end) if start < end => Ok(Span { start, end }),
        _ => bail!("--to must be later than --from; both count from the trace's beginning"),
    }
}

fn show_as(event: &mut Event, shown_pid: Option<u32>) {
    if let Event::Process(process) = event {
        process.shown_pid = shown_pid;
    }
}

/// What was alive at `start`, and when the process was last heard of.
fn standing_before(
    input: &Input,
    start: Timestamp,
    shown_pid: Option<u32>,
) -> Result<(Standing, Timestamp)> {
    let (mut standing, mut last) = (Standing::default(), input.process.origin());
    input.read(|mut event| {
        show_as(&mut event, shown_pid);
        let span = event.span();
        last = span.map_or(last, |span| span.end.max(last));
        if span.is_none_or(|span| span.start < start) {
            standing.add(&event);
        }
        Ok(())
    })?;
    Ok((standing, last))
}

/// Writes what happened in `stretch`, and the GPU work that was launched in it.
fn excerpt(
    input: &Input,
    standing: &Standing,
    stretch: Span,
    ended: Timestamp,
    mut writer: Writer<viewer_export::Deflate<impl Write>>,
    shown_pid: Option<u32>,
) -> Result<()> {
    let cuts_start = stretch.start > input.process.origin();
    let is_whole = !cuts_start && ended <= stretch.end;
    if cuts_start {
        writer.begin_at(standing, stretch.start)?;
    }
    let start = if cuts_start { stretch.start } else { Timestamp(0) };
    let mut end = End {
        at: stretch.end.min(ended),
        failure: Some("it is an excerpt".into()),
        ..End::default()
    };
    // Ids grow with time, so the first and last say which launches are inside.
    let mut launched: Option<(CorrelationId, CorrelationId)> = None;
    input.read(|mut event| {
        show_as(&mut event, shown_pid);
        let is_inside =
            event.span().is_none_or(|span| span.end >= start && span.start <= stretch.end);
        let keeps = match &mut event {
            Event::Process(_) | Event::Device(_) => !cuts_start,
            Event::End(_) => is_whole,
            Event::Gpu(operation) => {
                is_inside
                    || launched.is_some_and(|(first, last)| {
                        (first..=last).contains(&operation.correlation)
                    })
            }
            Event::Idle { span, .. } => {
                *span = Span::new(span.start.max(start), span.end.min(stretch.end));
                is_inside
            }
            _ => is_inside,
        };
        match &event {
            _ if !keeps => return Ok(()),
            Event::CallBegin(CallBegin { launches: Some(launches), .. }) => {
                let (id, (first, last)) = (launches.correlation, launched.unzip());
                launched = Some((first.unwrap_or(id).min(id), last.unwrap_or(id).max(id)));
            }
            Event::Gpu(operation) => {
                end.totals.count(&operation.work);
                end.at = end.at.max(operation.span.end);
            }
            Event::Loss(loss) => end.lost.add(loss.lost),
            Event::Context(_) => end.totals.contexts += 1,
            _ => {}
        }
        Ok(writer.write(&event)?)
    })?;
    // One that was cut short inside the stretch stays so, with its open calls.
    if !is_whole && (input.end.is_some() || ended > stretch.end) {
        end.totals.contexts += if cuts_start { standing.contexts() as u64 } else { 0 };
        writer.write(&Event::End(end))?;
    }
    Ok(writer.flush()?)
}
