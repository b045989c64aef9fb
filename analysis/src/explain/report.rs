//! The explanation as its JSON has it. `docs/explain.md` explains the fields; none may be renamed.

use serde::Serialize;
use tracer_events::{CriticalSlice, Name};

use crate::host::Waiting;
use crate::identity::ProcessIdentity;
use crate::kernel_lines::KernelLine;

#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    pub schema: u32,
    /// Why there are no figures.
    pub refusal: Option<String>,
    /// What the audit has found that matters more than speed, such as a hang.
    pub audit_errors: Vec<String>,
    pub steps: Option<ModelledSteps>,
    /// Of all those steps together.
    #[serde(flatten)]
    pub all: Times,
    /// Of the mean one.
    pub step: Times,
    /// What `predicted_ns` is the outcome of.
    pub changes: Vec<String>,
    /// The largest saving first.
    pub advice: Vec<Advice>,
    /// What all the advice saves in a steady step, if more than one piece does.
    pub together: Option<Saving>,
    /// A note names a change that would save much, but for something in its way.
    #[serde(skip)]
    pub has_obstacle: bool,
    /// There is no advice, but the host has too few samples to say that none is due.
    #[serde(skip)]
    pub has_few_samples: bool,
    pub critical_path: Option<CriticalPath>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct ModelledSteps {
    /// The steady steps that the filters keep. It is 1 for a run that has none.
    pub count: u64,
    /// All steps after the warm-up, the slow ones too, and their mean time.
    pub count_with_slow: u64,
    pub mean_with_slow_ns: u64,
    /// Of the steady ones, how many were replayed.
    pub modelled: u64,
    /// The first and the last of these. `None` for a run without steps.
    pub numbers: Option<(u64, u64)>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Times {
    pub measured_ns: Option<u64>,
    pub replayed_ns: Option<u64>,
    /// Without the tracer's cost. Predictions and savings start from this.
    pub untraced_ns: Option<u64>,
    pub predicted_ns: Option<u64>,
}

/// In a step. The three are equal unless it rests on a guess.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Saving {
    pub saves_ns: u64,
    pub saves_least_ns: u64,
    pub saves_most_ns: u64,
}

impl Saving {
    pub(super) fn exactly(saves_ns: u64) -> Self {
        Self { saves_ns, saves_least_ns: saves_ns, saves_most_ns: saves_ns }
    }
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Advice {
    pub message: String,
    pub place: Option<Name>,
    #[serde(flatten)]
    pub saving: Saving,
    pub remedy: String,
    pub evidence: Vec<String>,
    pub guess: Option<&'static str>,
    /// The audit's, if it is one of its findings.
    pub rule: Option<&'static str>,
    /// Much of it is in slow steps, so it is a part of [`ModelledSteps::mean_with_slow_ns`].
    pub is_in_slow_steps: bool,
}

/// Its times are for a step.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct CriticalPath {
    pub gpu_ns: u64,
    pub host_ns: u64,
    /// Between a launch or an operation and what waits for it.
    pub latency_ns: u64,
    /// With the copies, and with those that are not on the path.
    pub kernels: Vec<PathKernel>,
    pub lines: Vec<PathLine>,
    pub host_causes: Vec<PathCause>,
    pub processes: Vec<PathProcess>,
    /// For the timeline, with the index of each one's process.
    #[serde(skip)]
    pub slices: Vec<(usize, CriticalSlice)>,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct PathKernel {
    pub name: Name,
    pub short_name: String,
    pub critical_ns: u64,
    /// On the process that has most of the path.
    pub total_ns: u64,
    /// How much longer its median launch could take without slowing the loop. `None` if nothing waits for it.
    pub slack_ns: Option<u64>,
    /// Its hottest, if it is on the path and kernel lines were recorded.
    pub lines: Vec<KernelLine>,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct PathLine {
    pub name: Name,
    pub critical_ns: u64,
    /// The part of that which is GPU work.
    pub gpu_ns: u64,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct PathCause {
    /// `None` if the trace has no lines.
    pub place: Option<Name>,
    /// `None` for time between calls that has no sample.
    pub state: Option<Waiting>,
    pub critical_ns: u64,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct PathProcess {
    pub process: ProcessIdentity,
    pub critical_ns: u64,
}
