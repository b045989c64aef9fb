//! What limits the summary's figures.

use tracer_events::{End, ThreadId, Timestamp};

use super::observer::SummaryObserver;
use crate::host::{HostObserver, Waiting};
use crate::model::{LAUNCH_ATTRIBUTES, ProcessState};
use crate::steps::{self, StepFinder};
use crate::units::{counted, time};

/// A killed process that stood at one place for less may just have been there.
const STANDSTILL_NS: u64 = 2_000_000_000;

/// It has no time in it, so that it is the same for all ranks at one place.
fn standstill(state: &ProcessState, finder: &StepFinder, host: &HostObserver) -> Option<String> {
    let seen = host.threads.seen.get(&ThreadId(state.process.pid))?;
    // The main thread may only wait for others that do the work.
    let last_step = finder.steps.as_ref().and_then(|steps| steps.span(steps.count()..=u64::MAX));
    let work = finder.operations.span.into_iter().chain(last_step.map(|step| step.gpu));
    let since = work.map(|span| span.end).fold(seen.since, Timestamp::max);
    (state.end.is_none() && seen.sample.at.since(since) >= STANDSTILL_NS).then(|| {
        let (place, doing) = (&seen.site.place, Waiting::Thread(seen.sample.state).words());
        format!("it may have hung: for its last seconds it stayed in {place}, {doing}; see `tracer audit`")
    })
}

pub fn of_process(
    state: &ProcessState,
    (finder, host): (&StepFinder, &HostObserver),
    observed: &SummaryObserver,
) -> Vec<String> {
    let mut notes = Vec::new();
    if !state.is_complete() {
        let verdict = state.end.as_ref().map_or("cut short".into(), End::verdict);
        notes.push(format!("the trace is {verdict}"));
    }
    notes.extend(standstill(state, finder, host));
    if let Some(End { lost, .. }) = &state.end
        && [lost.gpu_records, lost.missing_kernels, lost.untimed] != [0; 3]
    {
        notes.push("work that was lost may count as idle time".into());
    }
    if state.process.kept_from.is_some() {
        notes.push("the beginning of the run is left out".into());
    }
    if state.is_sample() {
        notes.push(
            "only capture windows were recorded, so the figures are a sample of the run; those of a step are right only if a window holds several".into(),
        );
    } else if state.has_paused {
        notes.push("only capture windows were recorded".into());
    }
    if finder.has_only_pieces {
        notes.push("the capture windows hold only pieces of steps, and the figures are of those pieces; make a window several steps long".into());
    }
    notes.extend(state.lack_of_gpu_work().map(String::from));
    if state.records("exact-counters") {
        notes.push("exact counters ran kernels alone and several times, so the times are not the program's own".into());
    }
    if observed.clocks.late > 0 {
        let operations = counted(observed.clocks.late, "operation", "operations");
        notes.push(format!("{operations} came too late to count wholly as busy time"));
    }
    if observed.has_batch_calls && !observed.has_batches && !state.records(LAUNCH_ATTRIBUTES) {
        notes.push(
            "the trace does not say how many copies a batch has, so each counts as one".into(),
        );
    }
    notes.extend(finder.failure().or(observed.failure()).map(steps::failure_note));
    notes.extend(state.warnings.iter().cloned());
    notes.extend(state.omissions());
    notes
}

pub fn of_waits(nanoseconds: u64, launches_itself: bool, is_complete: bool) -> String {
    if !is_complete && !launches_itself {
        let time = time(nanoseconds);
        return format!(
            "for {time} the GPU may have run work that has no record, so that time is not called idle"
        );
    }
    let cause = if launches_itself {
        "This program's GPU launches work itself, and was probably running that"
    } else {
        "It may have been running another process's work, or work that the trace lacks, such as kernels that other kernels launch"
    };
    format!(
        "for {} the program waited for the GPU while no recorded work ran, so that time is not called idle. {cause}",
        time(nanoseconds)
    )
}

/// Takes each process's name and notes. Gives each note once, with whom it is about unless that is
/// all.
pub fn gather<'a>(
    processes: impl ExactSizeIterator<Item = (&'a str, &'a [String])>,
) -> Vec<String> {
    let all = processes.len();
    let mut gathered: Vec<(&String, Vec<&str>)> = Vec::new();
    for (process, notes) in processes {
        for note in notes {
            match gathered.iter_mut().find(|(known, _)| *known == note) {
                Some((_, about)) => about.push(process),
                None => gathered.push((note, vec![process])),
            }
        }
    }
    let line = |(note, about): (&String, Vec<&str>)| match about.len() {
        many if many == all => note.clone(),
        1 => format!("{}: {note}", about[0]),
        many => format!("{} and {} more: {note}", about[0], many - 1),
    };
    gathered.into_iter().map(line).collect()
}
