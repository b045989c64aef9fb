//! Runs the analysis over many processes, on the cores that there are.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use tracer_analysis::{ProcessAnalysis, ProcessResult};

use super::input::Input;

/// Less than this reads in about a second.
const LONG_READ_BYTES: u64 = 16 << 20;
/// Fewer are not worth starting a thread.
const BYTES_FOR_A_CORE: u64 = 128 << 10;
/// About so many events can wait for their turn in memory, over all processes that are read at once. Half
/// as many do in the trace of a program that only launches, on eight threads.
const MOST_WAITING_EVENTS: usize = 1 << 20;

/// It draws only on a terminal.
fn progress(inputs: &[&Input]) -> ProgressBar {
    let bytes = inputs.iter().map(|input| input.size()).sum();
    let style = ProgressStyle::with_template("tracer: reading {wide_bar} {percent} %, {eta} left");
    match style {
        Ok(style) if bytes >= LONG_READ_BYTES => ProgressBar::new(bytes)
            .with_style(style)
            .with_finish(indicatif::ProgressFinish::AndClear),
        _ => ProgressBar::hidden(),
    }
}

/// How many threads decode a process, and how many its reports may use, beside the one that orders its
/// events. They are more than the cores, since they take turns to wait for one another. Each repeats a
/// part of the others' work, so more decoders than keep the reports busy would only cost.
fn threads_for(cores: usize) -> (usize, usize) {
    match cores {
        0..=1 => (0, 0),
        2 => (0, 1),
        3..=7 => (cores * 3 / 4, cores / 2),
        _ => ((cores * 5 / 8).min(8), cores - 1),
    }
}

/// Gives `each` every process with its index, one at a time and in any order.
pub fn run<'a>(
    inputs: impl IntoIterator<Item = &'a Input>,
    begin: impl Fn(&Input) -> ProcessAnalysis + Sync,
    each: impl FnMut(usize, ProcessResult) + Send,
) -> Result<()> {
    let inputs: Vec<_> = inputs.into_iter().collect();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let (progress, next, each) = (progress(&inputs), AtomicUsize::new(0), Mutex::new(each));
    let total: u64 = inputs.iter().map(|input| input.size()).sum();
    let work = || {
        while let index = next.fetch_add(1, Relaxed)
            && let Some(input) = inputs.get(index)
        {
            // A process that is over one core's share would leave the others idle.
            let share = (input.size() as f64 * cores as f64 / total as f64).round() as usize;
            let (decoders, reporters) =
                threads_for(share.min(2 + (input.size() / BYTES_FOR_A_CORE) as usize));
            let analysis = begin(input).with_room_for(MOST_WAITING_EVENTS * share.max(1) / cores);
            let process = analysis
                .read(reporters, |add| input.read_batches(decoders, &progress, add))
                // The other workers need not go on.
                .inspect_err(|_| next.store(inputs.len(), Relaxed))?;
            each.lock().unwrap_or_else(PoisonError::into_inner)(index, process);
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..cores.min(inputs.len())).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| {
            worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}
