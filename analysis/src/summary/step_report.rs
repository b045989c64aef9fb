//! The summary's `steps`, as its JSON has it. `docs/steps.md` explains the fields; none may be renamed.

use serde::Serialize;
use tracer_events::Name;

use super::report::{Counts, GpuTime, Tables};
use crate::host::HostCause;
use crate::identity::ProcessIdentity;
use crate::lines::LineTables;

/// Of one process: among several, the one whose steady steps compute for longest.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StepReport {
    pub process: ProcessIdentity,
    /// `ranges` or `repetition`.
    pub found_by: &'static str,
    pub range: Option<Name>,
    #[serde(skip)]
    pub are_whole: bool,
    /// Otherwise the steps are timed on the host, and nothing is known of the GPU.
    pub has_gpu_work: bool,
    /// With the warm-up.
    pub count: u64,
    pub warm_up: u64,
    /// From the trace's start to the first step after the warm-up, and the GPU's work in that time.
    pub warm_up_ns: u64,
    pub warm_up_gpu_ns: u64,
    /// The run's start was not recorded, or is cut off.
    #[serde(skip)]
    pub lacks_start: bool,
    /// Of the steady steps.
    pub median_ns: u64,
    pub p5_ns: u64,
    pub p95_ns: u64,
    pub max_ns: u64,
    pub steady: Steady,
    pub slow: SlowSteps,
    /// After the warm-up: the time between steps, the GPU's work in it, and that after the last step.
    pub between_ns: u64,
    pub between_gpu_ns: u64,
    pub after_gpu_ns: u64,
    /// Every process that has steps.
    pub processes: Vec<ProcessSteps>,
    /// For one step, over all after the warm-up and the time between them. `None` without samples.
    #[serde(skip)]
    pub mean_host_causes: Option<Vec<HostCause>>,
}

/// Sums over all the steady steps.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Steady {
    pub count: u64,
    pub total_ns: u64,
    pub gpu_time: GpuTime,
    /// How much of `gpu_time.not_recorded_ns` the program waited for the GPU.
    pub unexplained_wait_ns: u64,
    pub totals: Counts,
    #[serde(flatten)]
    pub tables: Tables,
    #[serde(flatten)]
    pub lines: LineTables,
    pub host_causes: Vec<HostCause>,
    /// The part of those that is the tracer's own.
    pub tracer_ns: u64,
    /// Without GPU work: where the program's thread spent the steps. Each `idle_ns` is that time.
    pub host_times: Vec<HostCause>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct SlowSteps {
    pub count: u64,
    /// Beyond the median.
    pub extra_ns: u64,
    /// They are so many that the steady figures include them.
    pub are_steady: bool,
    pub longest: Vec<SlowStep>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SlowStep {
    /// From 1.
    pub step: u64,
    /// Since the trace began.
    pub at_ns: u64,
    pub duration_ns: u64,
    /// Beyond the median.
    #[serde(skip)]
    pub extra_ns: u64,
    #[serde(skip)]
    pub compiles: bool,
    pub held: String,
    /// What ended its longest gap, if a gap made it slow.
    pub next: Option<String>,
    /// What the host was doing, if one thing explains it.
    pub cause: Option<HostCause>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct GapRow {
    pub process: ProcessIdentity,
    /// The step that it is in.
    pub step: Option<u64>,
    pub at_ns: u64,
    pub duration_ns: u64,
    pub held: String,
    /// The operation that ended it, or the kernel that follows a memset.
    pub next: String,
    /// It is the longest of so many with the same cause and end, and about as long.
    pub alike: u64,
    /// What the host was doing, if one thing explains it.
    pub cause: Option<HostCause>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ProcessSteps {
    pub process: ProcessIdentity,
    pub count: u64,
    pub median_ns: u64,
    /// Of a steady step, on average.
    pub busy_ns: u64,
}
