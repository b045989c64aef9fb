//! The steady step, the warm-up, the slow steps and the longest gaps, in words.

use tracer_analysis::host::HostCause;
use tracer_analysis::summary::{FullSummary, GapRow, ProcessSteps, SlowStep, StepReport};
use tracer_analysis::units::{count, counted, percent, share, time};

use super::gpu_time::main_cause;
use super::text::shorten;
use super::{Block, NOT_RECORDED, Table, optional};

/// Of slow steps and of gaps, unless `--top` is given a larger number than its default.
pub const LISTED: usize = 3;
const NAME_WIDTH: usize = 72;

/// The answer to "how long is a step, and is my GPU busy in it?".
pub fn verdict(steps: &StepReport) -> String {
    let (steady, gpu) = (&steps.steady, &steps.steady.gpu_time);
    let whose =
        if steps.processes.len() > 1 { format!(" of {}", steps.process) } else { String::new() };
    let spread = match steady.count {
        1 => "1 steady step".into(),
        all @ ..20 => {
            format!("the median of {all}, from {} to {}", time(steps.p5_ns), time(steps.max_ns))
        }
        all => format!(
            "the median of {}; nine in ten take {} to {}",
            count(all),
            time(steps.p5_ns),
            time(steps.p95_ns)
        ),
    };
    let mut text = format!("A step{whose} takes {} ({spread}).", time(steps.median_ns));
    let whole = gpu.span_ns - gpu.not_recorded_ns + steady.unexplained_wait_ns;
    let part = |nanoseconds| percent(share(nanoseconds, whole));
    let is_uncertain = steady.unexplained_wait_ns > whole / 20;
    let mean_ns = steady.total_ns / steady.count;
    if mean_ns.abs_diff(steps.median_ns) > steps.median_ns / 10 {
        text += &format!(" The mean step takes {}.", time(mean_ns));
    }
    if !steps.has_gpu_work {
        return text;
    }
    text += &format!(
        " The GPU works for {}{} of it",
        if is_uncertain { "at least " } else { "" },
        part(gpu.busy_ns)
    );
    if gpu.copies_ns >= whole / 100 {
        text += &format!(
            ": {} in kernels, and {} only copying",
            part(gpu.busy_ns - gpu.copies_ns),
            part(gpu.copies_ns)
        );
    }
    if is_uncertain {
        text += &format!(
            ". Another {} is not recorded, and may have been busy too",
            part(steady.unexplained_wait_ns)
        );
    } else if gpu.idle_ns >= whole / 20 {
        text += &format!(". {}", main_cause(gpu));
    }
    text + "."
}

fn found(steps: &StepReport) -> String {
    let all = counted(steps.count, "step", "steps");
    match &steps.range {
        Some(range) => format!("{all}, from the range \"{range}\"."),
        None if steps.has_gpu_work => format!("{all}, found from the repetition of the launches."),
        None => {
            format!("{all}, found from the repetition of waits, copies and launches of graphs.")
        }
    }
}

/// `None` if none is slow.
pub fn slow(StepReport { slow, .. }: &StepReport) -> Option<String> {
    let place =
        if slow.are_steady { "The figures include them" } else { "The figures leave that out" };
    let steps = counted(slow.count, "slow step", "slow steps");
    (slow.count > 0)
        .then(|| format!("{steps} took {} more than usual. {place}.", time(slow.extra_ns)))
}

/// One line each for how the steps were found, and for all that is not a steady step.
pub fn surroundings(steps: &StepReport) -> Block {
    let what = match steps.warm_up {
        0 => "Set-up".into(),
        warm_up => format!("Warm-up: the set-up and {}", counted(warm_up, "step", "steps")),
    };
    let work =
        steps.has_gpu_work.then(|| format!(", with {} of GPU work", time(steps.warm_up_gpu_ns)));
    let mut lines = vec![found(steps)];
    if !steps.lacks_start {
        lines.push(format!("{what} took {}{}.", time(steps.warm_up_ns), optional(work)));
    } else if steps.warm_up > 0 {
        lines.push(format!(
            "The figures leave out the first {}.",
            counted(steps.warm_up, "step", "steps")
        ));
    }
    lines.extend(slow(steps));
    let is_worth_a_line = |nanoseconds: u64| nanoseconds > steps.steady.total_ns / 100;
    if is_worth_a_line(steps.between_ns) {
        let (took, work) = (time(steps.between_ns), time(steps.between_gpu_ns));
        lines.push(format!("What came between the steps took {took}, with {work} of GPU work."));
    }
    if is_worth_a_line(steps.after_gpu_ns) {
        lines.push(format!("After the last step came {} of GPU work.", time(steps.after_gpu_ns)));
    }
    Block::List(lines)
}

/// For a report that is not about the steady step.
pub fn in_brief(steps: &StepReport) -> String {
    let steady = counted(steps.steady.count, "steady step", "steady steps");
    format!("A step takes {} (the median of {steady}).", time(steps.median_ns))
}

pub fn with_cause(held: &str, cause: &Option<HostCause>) -> String {
    match cause {
        Some(cause) => format!("{held} {}", cause.describe()),
        None => held.into(),
    }
}

pub fn slow_steps(steps: &StepReport, most: usize) -> Vec<Block> {
    let line = |SlowStep { step, duration_ns, held, next, cause, .. }: &SlowStep| {
        let held = with_cause(held, cause);
        let next = next.as_ref().map(|next| format!("; then {}", shorten(next, NAME_WIDTH)));
        format!("Step {} took {}: {held}{}", count(*step), time(*duration_ns), optional(next))
    };
    list("Slowest steps", steps.slow.longest.iter().take(most).map(line).collect())
}

pub fn gaps(gaps: &[GapRow], names_process: bool, most: usize) -> Vec<Block> {
    let line =
        |GapRow { process, step, at_ns, duration_ns, held, next, alike, cause, .. }: &GapRow| {
            let held = with_cause(held, cause);
            let step = step.map(|step| format!(" in step {}", count(step)));
            let process = names_process.then(|| format!(" of {process}"));
            let others = (*alike > 1).then(|| format!(", and {} like it", count(alike - 1)));
            let place = [step, process, others].map(optional).concat();
            format!(
                "{} at {}{place}: {held}; then {}",
                time(*duration_ns),
                time(*at_ns),
                shorten(next, NAME_WIDTH)
            )
        };
    list("Longest gaps", gaps.iter().take(most).map(line).collect())
}

fn list(heading: &str, lines: Vec<String>) -> Vec<Block> {
    if lines.is_empty() {
        Vec::new()
    } else {
        vec![Block::Heading(heading.into()), Block::List(lines)]
    }
}

pub fn of_processes(full: &FullSummary, steps: &StepReport, most: usize) -> Option<Block> {
    let row = |own: &ProcessSteps| {
        let is_known = !full.without_gpu_work.contains(&own.process);
        let busy = if is_known { time(own.busy_ns) } else { NOT_RECORDED.into() };
        vec![own.process.to_string(), count(own.count), time(own.median_ns), busy]
    };
    let headings = ["Process", "Steps", "Median step", "GPU busy in one"];
    (steps.processes.len() > 1).then(|| {
        Table::of(&headings, &steps.processes, most, row).keeping_if(steps.has_gpu_work, 3..4)
    })
}
