//! The few lines with which `tracer run` ends.

use std::collections::BTreeSet;

use anyhow::Result;
use tracer_analysis::audit::AuditBuilder;
use tracer_analysis::explain::{Explainer, Question};
use tracer_analysis::summary::FullSummary;
use tracer_analysis::units::{percent, share, time};
use tracer_analysis::{ProcessAnalysis, ProcessResult};
use tracer_events::Step;
use tracer_settings::{LaterPart, Period, Settings, Start, Window};

use crate::config::Config;
use crate::output::{OutputFile, Written};
use crate::render;
use crate::terminal::{quoted, say};
use crate::traces::filters::Selection;
use crate::traces::input::{self, Input};
use crate::traces::replace::TRACE;
use crate::traces::{analyse, announce, steps};

/// More would hold up the end of the command by over ten seconds. Of a larger trace, the beginning
/// stands for the whole.
const MOST_BYTES: u64 = 96 << 20;

struct Digest {
    lines: Vec<String>,
    /// Of each process, if the whole trace was read.
    steps: Vec<Option<Vec<Step>>>,
    /// `tracer explain` would have no GPU work to replay.
    lacks_a_window: bool,
}

fn verdict(full: &FullSummary) -> Vec<String> {
    let (summary, steady) =
        (&full.summary, full.steps.as_ref().filter(|_| !full.summary.has_replays));
    let mut lines = Vec::new();
    match steady {
        Some(steps) => lines
            .extend([render::steps::verdict(steps)].into_iter().chain(render::steps::slow(steps))),
        None => lines.extend(render::gpu_time::verdict(full)),
    }
    lines.extend(render::host::Causes::of(full, steady).headline());
    lines.extend(full.straggler.as_ref().map(render::collectives::straggler));
    let (tables, steps) =
        steady.map_or((&summary.tables, 1), |steps| (&steps.steady.tables, steps.steady.count));
    if let Some(row) = tables.kernels.first() {
        let (took, each) =
            (time(row.spread.total_ns / steps), if steady.is_some() { " a step" } else { "" });
        lines.push(format!(
            "Most kernel time is in {}: {took}{each} ({}).",
            row.short_name,
            percent(row.share)
        ));
    }
    let by_line = steady.map_or(&full.lines, |steps| &steps.steady.lines);
    let most = by_line.lines.first().filter(|row| row.gpu_ns > by_line.without_line_ns);
    // A stripped program has only addresses.
    if let Some(row) = most.filter(|row| !row.name.starts_with("0x")) {
        let each = if steady.is_some() { " a step" } else { "" };
        lines.push(format!(
            "The line with most GPU time is {}: {}{each}.",
            row.name,
            time(row.gpu_ns / steps)
        ));
    }
    lines
}

fn digest(inputs: &mut [Input], bytes: u64) -> Result<Digest> {
    let mut lines = Vec::new();
    let is_whole = bytes <= MOST_BYTES;
    if !is_whole {
        let part = share(MOST_BYTES, bytes);
        inputs.iter_mut().for_each(|input| input.keep_beginning(part));
        lines.push(format!("What follows is from the first {} of the trace.", percent(part)));
    }
    let mut builder = AuditBuilder::new(input::origin(inputs));
    let (mut omissions, mut all_steps) = (BTreeSet::new(), vec![None; inputs.len()]);
    let (mut explainer, mut lacks_a_window) = (Explainer::new(inputs.len()), false);
    let each = |index, process: &ProcessResult| {
        builder.add(index, process);
        explainer.add(index, process);
        lacks_a_window |= is_whole && process.state().never_opened_a_window();
        omissions.extend(process.state().omissions());
        all_steps[index] = process.steps().filter(|_| is_whole).and_then(steps::for_track);
    };
    let prepare = |analysis: ProcessAnalysis| analysis.with_audit().with_explanation();
    let (full, _) = analyse::summarise(inputs, &Selection::default(), None, prepare, each)?;
    let mut audit = builder.finish();
    // `tracer audit` says what is wrong with the file.
    let mut question = Question::default();
    question.allowed = Config::load(None).unwrap_or_default().audit.allow;
    analyse::allow(&mut audit, &question.allowed);

    lines.extend(omissions.into_iter().chain(verdict(&full)));
    if let Some(first) = audit.findings.first() {
        lines.push(format!(
            "The audit has {}. First: {}.",
            render::audit::tally(&audit.findings),
            first.message
        ));
    }
    let explanation = explainer.finish(&audit.findings, &question)?;
    // A program that has crashed or hung needs no advice on its speed yet.
    lines.extend(
        render::explain::in_brief(&explanation)
            .next()
            .filter(|_| explanation.audit_errors.is_empty()),
    );
    Ok(Digest { lines, steps: all_steps, lacks_a_window })
}

/// Says the verdict, and gives the trace its track of steps. Returns [`Digest::lacks_a_window`].
fn conclude(Written { path, bytes }: &Written) -> Result<bool> {
    let output = OutputFile::on_disk(path, TRACE)?;
    let mut inputs = Input::outline(path)?;
    let Digest { lines, steps, lacks_a_window } = digest(&mut inputs, *bytes)?;
    for line in lines {
        say(&line);
    }
    if steps.iter().any(Option::is_some) {
        output.write(|file| Ok(steps::copy_with(&inputs, steps, file)?))?;
    }
    Ok(lacks_a_window)
}

/// When the settings let the processes record, unless that is always.
fn window(settings: &Settings, period: Option<Period>) -> Option<String> {
    let Window { delay, duration, range, occurrences } = &settings.window;
    if let Some((period, duration)) = period.zip(*duration) {
        return Some(format!("in {duration:?} of every {:?}", period.length()));
    }
    let from = match (settings.start, delay, range) {
        (Start::Api, ..) => "after tracer_start".into(),
        (Start::Profiler, ..) => "after cudaProfilerStart".into(),
        (Start::Manual, ..) => "after `tracer start`".into(),
        (_, Some(delay), _) => format!("from {delay:?} after CUDA started"),
        (.., Some(range)) if occurrences.is_some() => {
            format!("inside the chosen occurrences of \"{range}\"")
        }
        (.., Some(range)) => format!("inside the NVTX range \"{range}\""),
        _ => return duration.map(|duration| format!("in the first {duration:?}")),
    };
    Some(match duration {
        Some(duration) => format!("{from}, for up to {duration:?},"),
        None => from,
    })
}

pub fn say_all(written: &Written, inputs: &[Input], settings: &Settings, period: Option<Period>) {
    announce::trace(written, inputs);
    if settings.record.has_later(LaterPart::BetweenWindows) {
        say("GPU work is recorded only in capture windows, which the reports read with --windows");
    } else if let Some(window) = window(settings, period) {
        say(&format!("only what ran {window} was recorded"));
    }
    // Neither an error nor a bug here may cost the program its exit status.
    let concluded = std::panic::catch_unwind(|| conclude(written));
    if let Ok(Err(error)) = &concluded {
        say(&format!(
            "the trace is written, but could not be summed up and given its steps: {error:#}"
        ));
    }
    let path = quoted(&written.path);
    let explain = match concluded {
        Ok(Ok(true)) => String::new(),
        _ => format!(" tracer explain {path},"),
    };
    say(&format!(
        "next: tracer summary {path},{explain} tracer audit {path}, or open it at https://ui.perfetto.dev"
    ));
}
