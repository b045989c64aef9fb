//! What the figures of an explanation lack.

use tracer_events::ThreadState;

use super::model::by_order;
use super::model::job::Job;
use super::record::window::Window;
use super::report::{Advice, CriticalPath};
use crate::host::Waiting;
use crate::units::{counted, percent, time};

/// With fewer in all, hardly any line has enough to be advised on.
const FEW_SAMPLES: u64 = 30;
/// A window whose steps differ less from the mean stands for all.
const TYPICAL: f64 = 0.1;

/// For a twentieth of its samples or more.
pub fn waits_in_unseen_mpi(window: &Window) -> bool {
    let samples = window.threads.values().flat_map(|thread| &thread.samples);
    let in_mpi =
        samples.clone().filter(|sample| window.activities[sample.activity].is_in_mpi()).count();
    in_mpi * 20 > samples.count() && !window.calls.iter().any(|call| call.is_mpi)
}

/// `lacks_ranks` says that a communicator has more ranks than there are traces.
pub fn of_job(job: &Job, is_filtered: bool, lacks_ranks: bool) -> impl Iterator<Item = String> {
    let windows = || job.processes.iter().map(|process| &process.window);
    let has_gap = windows().any(|window| window.process.rank >= Some(job.processes.len() as u32));
    let notes = [
        (
            windows().any(|window| !window.shared_work.is_empty()),
            "several processes share a GPU; the replay takes each to slow the others as much after any change",
        ),
        (
            job.waits.is_empty()
                && windows()
                    .any(|window| by_order::communicates(window) || waits_in_unseen_mpi(window)),
            "the other ranks' traces are missing, so the time in collectives is taken as fixed",
        ),
        (
            !job.waits.is_empty() && (lacks_ranks || has_gap),
            "some ranks' traces are missing, so a wait for them is taken as fixed; a change that they do not share may save nothing",
        ),
        (
            job.processes.len() > 1 && job.waits.is_empty(),
            "nothing is seen to tie the processes together, so the figures are those of the slowest; if they use MPI, trace with the part collectives, which the default level has",
        ),
        (
            windows().any(|window| window.interval_ns == 0),
            "the trace has no host samples, so the host's time has no place of its own",
        ),
        (
            is_filtered,
            "the replay has all the work, and --range and --name choose only what is listed and advised on",
        ),
    ];
    notes.into_iter().filter(|(holds, _)| *holds).map(|(_, note)| note.into())
}

/// The replay's times were multiplied by `scale`, to fit the mean of all steady steps.
pub fn of_one_window(scale: f64) -> String {
    let note = "only the work of one capture window is replayed";
    if (scale - 1.0).abs() <= TYPICAL {
        return note.into();
    }
    let (by, than) =
        (percent((1.0 / scale - 1.0).abs()), if scale < 1.0 { "longer" } else { "shorter" });
    format!(
        "{note}, and its steps are {by} {than} than the mean; every time here is scaled to that mean, and may be off by as much. To replay another window, choose it with --steps"
    )
}

fn fixed_wait(path: &CriticalPath) -> Option<String> {
    let whole_ns = path.gpu_ns + path.host_ns + path.latency_ns;
    let locks = Some(Waiting::Thread(ThreadState::WaitingForLock));
    let wait = path
        .host_causes
        .iter()
        .find(|cause| cause.state == locks && cause.critical_ns > whole_ns / 20)?;
    Some(format!(
        "the host waits for another thread or process at {}; the replay takes that wait to last as long whatever else changes",
        wait.place.as_ref()?
    ))
}

/// Why there may be more to gain than the advice says.
fn beyond_advice(window: &Window, path: &CriticalPath, advice: &[Advice]) -> [Option<String>; 2] {
    let slow = &window.slow;
    let is_left_out = !slow.are_steady
        && slow.extra_ns > window.population.after_warm_up_ns / 50
        && !advice.iter().any(|one| one.is_in_slow_steps);
    let stalls = is_left_out.then(|| {
        let (steps, more) = (counted(slow.count, "slow step", "slow steps"), time(slow.extra_ns));
        format!("{steps} took {more} more than usual, which these figures leave out; `tracer summary` says why")
    });
    let few = "these steps have too few samples for advice on the host's lines, so trace or choose more, or make the capture windows longer";
    [stalls, has_few_samples(window, path, advice).then(|| few.into())]
}

pub fn has_few_samples(window: &Window, path: &CriticalPath, advice: &[Advice]) -> bool {
    let counted_ns =
        window.counted_steps().fold(0u64, |sum, step| sum.saturating_add(step.nanoseconds));
    advice.is_empty()
        && window.has_steps()
        && path.host_ns > path.gpu_ns / 20
        && counted_ns < window.interval_ns.saturating_mul(FEW_SAMPLES)
}

/// `advice` is `None` if none was asked for.
pub fn of_path(window: &Window, path: &CriticalPath, advice: Option<&[Advice]>) -> Vec<String> {
    let beyond = advice.map(|advice| beyond_advice(window, path, advice));
    beyond.into_iter().flatten().chain([fixed_wait(path)]).flatten().collect()
}
