//! The job as it stands, as the JSON has it. `docs/watch.md` explains the fields; none may be renamed.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use tracer_analysis::ProcessIdentity;
use tracer_analysis::summary::{FullStraggler, FullSummary, GpuTime};
use tracer_analysis::units::share;
use tracer_events::Timestamp;

use super::alert::Kind;
use crate::render::gpu_time::causes;
use crate::render::host::Causes;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "&'static str")]
pub enum State {
    // Those that need a look come first.
    Hung,
    Killed,
    Unreadable,
    /// It has not advanced for some seconds.
    Quiet,
    Running,
    NotRecording,
    /// It has launched nothing yet.
    Starting,
    Ended,
}

impl State {
    pub const ALL: [Self; 8] = [
        Self::Hung,
        Self::Killed,
        Self::Unreadable,
        Self::Quiet,
        Self::Running,
        Self::NotRecording,
        Self::Starting,
        Self::Ended,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Hung => "hung",
            Self::Killed => "killed",
            Self::Unreadable => "unreadable",
            Self::Quiet => "quiet",
            Self::Running => "running",
            Self::NotRecording => "not-recording",
            Self::Starting => "starting",
            Self::Ended => "ended",
        }
    }

    pub fn is_stalled(self) -> bool {
        matches!(self, Self::Quiet | Self::Hung)
    }
}

impl From<State> for &'static str {
    fn from(state: State) -> Self {
        state.name()
    }
}

/// Of the last seconds in which a process advanced: of their steady steps, if they have any.
#[derive(Clone, Default, Serialize)]
pub struct Figures {
    /// The median.
    pub step_ns: Option<u64>,
    /// From 0 to 1.
    pub busy: Option<f64>,
    /// `None` if the GPU is hardly idle.
    pub idle_cause: Option<String>,
    pub gpu_time: Option<GpuTime>,
    /// The time that `busy` is a share of.
    #[serde(skip)]
    pub whole_ns: u64,
}

impl Figures {
    /// From the summary of one process.
    pub fn of(full: &FullSummary) -> Self {
        let steps = full.steps.as_ref();
        let (time, waited_ns) = match steps {
            Some(steps) => (&steps.steady.gpu_time, steps.steady.unexplained_wait_ns),
            None => (&full.summary.gpu_time, full.unexplained_wait_ns),
        };
        let whole_ns = time.span_ns.saturating_sub(time.not_recorded_ns).saturating_add(waited_ns);
        if whole_ns == 0 {
            return Self { step_ns: steps.map(|steps| steps.median_ns), ..Self::default() };
        }
        let line = Causes::of(full, steps).large().find(|cause| cause.idle_ns > time.idle_ns / 4);
        let (.., kind, _) =
            causes(time).into_iter().max_by_key(|cause| cause.0).unwrap_or_default();
        let idle_cause = if waited_ns > time.idle_ns && waited_ns > whole_ns / 20 {
            Some("unknown".into())
        } else if time.idle_ns >= whole_ns / 20 {
            Some(line.map_or(kind.into(), |cause| cause.describe()))
        } else {
            None
        };
        Self {
            step_ns: steps.map(|steps| steps.median_ns),
            busy: Some(share(time.busy_ns, whole_ns)),
            idle_cause,
            gpu_time: Some(time.clone()),
            whole_ns,
        }
    }
}

#[derive(Serialize)]
pub struct ProcessStatus {
    pub process: ProcessIdentity,
    pub state: State,
    /// For how long it has been recorded without advancing.
    pub quiet_ns: u64,
    /// Where a process is that does not advance.
    pub whereabouts: Option<String>,
    pub steps: u64,
    pub slow_steps: u64,
    #[serde(flatten)]
    pub figures: Figures,
    /// What it holds on its GPUs. `None` if memory is not recorded.
    pub memory_bytes: Option<u64>,
    /// Its figures and counts are those of capture windows.
    pub is_sample: bool,
    /// What limits its figures.
    pub notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "status")]
pub struct Status {
    pub schema: u32,
    /// The last time that the traces tell of.
    pub time_ns: Timestamp,
    /// The files hold more than has been read.
    pub is_behind: bool,
    pub processes: Vec<ProcessStatus>,
    pub straggler: Option<Arc<FullStraggler>>,
    /// How many there have been.
    pub incidents: BTreeMap<Kind, u64>,
}

impl Status {
    pub fn is_straggler(&self, process: &ProcessStatus) -> bool {
        self.straggler.as_ref().is_some_and(|found| found.straggler.process == process.process)
    }
}
