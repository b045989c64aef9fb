//! The process as it stands at one moment.

use std::collections::BTreeMap;

use tracer_events::{
    ContextId, Device, DeviceId, End, Name, NotRecorded, Omitted, OpDetails, Process, StreamId,
};

use super::backward::BackwardPasses;
use super::communication::Communication;
use super::contexts::Contexts;
use super::gpu_waits::GpuWaits;
use super::host_clock::{HostClock, HostState};
use super::launch_sites::LaunchSites;
use super::launches::Launches;
use super::memory::LiveMemory;
use super::memory_usage::SiteId;
use super::names::Names;
use super::open_ranges::OpenRanges;
use super::range_groups::{RangeGroups, Scope};
use super::reading::EventChoice;
use super::step_filter::StepFilter;
use super::threads::Threads;
use crate::filter::Filter;
use crate::{stacks, units};

/// The part of `TRACER_RECORD`. A trace that has it also has the sizes of batches.
pub const LAUNCH_ATTRIBUTES: &str = "launch-attributes";

#[derive(Default)]
pub struct ProcessState {
    pub filter: Filter,
    pub step_filter: StepFilter,
    pub process: Process,
    /// `None` until the last event, and if the trace was cut short.
    pub end: Option<End>,
    pub devices: BTreeMap<DeviceId, Device>,
    pub contexts: Contexts,
    pub stream_names: BTreeMap<(ContextId, StreamId), Name>,
    pub threads: Threads,
    pub names: Names,
    pub ranges: OpenRanges,
    pub groups: RangeGroups,
    pub sites: LaunchSites,
    pub memory: LiveMemory,
    pub communication: Communication,
    pub clock: HostClock,
    pub has_paused: bool,
    /// How often a capture window has opened after a pause.
    pub resumes: u64,
    /// So far, as a trace that is cut short says too.
    pub has_lost_calls: bool,
    /// The tracer's own first few, as of a clock that was set.
    pub warnings: Vec<String>,
    /// Each message once.
    pub not_recorded: Vec<NotRecorded>,
    /// Why events could not wait in a temporary file, so that some came out of order.
    pub order_failure: Option<String>,
    pub(super) records_gpu: bool,
    pub(super) skips_waits: bool,
    pub(super) choice: EventChoice,
    pub(super) launches: Launches,
    pub(super) waits: GpuWaits,
    pub(super) backward: BackwardPasses,
    /// Of the operation that comes next.
    pub(super) details: Option<Box<OpDetails>>,
}

impl ProcessState {
    pub(crate) fn new(filter: Filter) -> Self {
        let mut state = Self { filter, ..Self::default() };
        state.clock.set(HostState::OutOfRange, state.filter.range.is_some());
        state
    }

    /// A state that has had no event, and selects what this one does.
    pub(crate) fn blank(&self) -> Self {
        let mut state = Self { step_filter: self.step_filter, ..Self::new(self.filter.clone()) };
        state.choice.reading = self.choice.reading;
        state
    }

    /// Saves a third of its work. There are then no unexplained waits and no gaps before operations,
    /// the host's times stand still, and [`Observer::advance`](super::Observer::advance) is not called.
    pub(crate) fn skip_waits(&mut self) {
        self.skips_waits = true;
    }

    /// Whether this part of `TRACER_RECORD` was on.
    pub fn records(&self, part: &str) -> bool {
        self.process.recorded.iter().any(|recorded| recorded == part)
    }

    /// It has calls, ranges and samples of the whole run, but no launch of a kernel and no GPU work.
    pub fn has_host_alone(&self) -> bool {
        self.choice.is_choosing && !self.records_gpu
    }

    /// It goes on between its capture windows, and either those or the host's side of the run is read.
    pub(crate) fn is_read_in_part(&self) -> bool {
        self.choice.is_choosing
    }

    pub(crate) fn has_unread_windows(&self) -> bool {
        self.has_host_alone() && self.choice.windows > 0
    }

    /// Only its capture windows are read, and there are none.
    pub fn lacks_its_windows(&self) -> bool {
        self.records_gpu && self.never_opened_a_window()
    }

    /// Its GPU work would be in capture windows, and none was opened.
    pub fn never_opened_a_window(&self) -> bool {
        self.choice.is_choosing && self.choice.windows == 0
    }

    /// For a report to say that it lacks GPU work, and how to get that.
    pub fn lack_of_gpu_work(&self) -> Option<&'static str> {
        match self.choice.windows {
            _ if self.records_gpu && !self.lacks_its_windows() => None,
            _ if !self.choice.is_choosing => {
                Some("GPU work was not recorded; use --record default")
            }
            0 => Some(
                "kernels are recorded only in capture windows, and this trace has none; `tracer start` opens one in a running job",
            ),
            _ => Some(
                "this is about the host in the whole run; for the GPU's work in the capture windows, add --windows",
            ),
        }
    }

    /// It has several capture windows, and only those are read.
    pub(crate) fn is_sample(&self) -> bool {
        self.resumes >= 2 && !self.has_host_alone()
    }

    /// What to add to a total of time, unless it is of the whole run.
    pub fn coverage(&self) -> Option<&'static str> {
        if self.is_sample() {
            Some("in the capture windows, which are a sample of the run")
        } else {
            self.has_paused.then_some("in the capture windows")
        }
    }

    pub fn omits(&self, what: Omitted) -> bool {
        self.not_recorded.iter().any(|note| note.what == what)
    }

    /// What the trace or the model lacks, for every report to say.
    pub fn omissions(&self) -> Vec<String> {
        let mut notes: Vec<_> = self.not_recorded.iter().map(|note| note.message.clone()).collect();
        if self.ranges.dropped > 0 {
            notes.push(format!(
                "too many NVTX ranges were open at once, so the ends of {} were not followed; look for a missing pop",
                units::count(self.ranges.dropped)
            ));
        }
        if let Some(error) = &self.order_failure {
            notes.push(format!(
                "GPU work may be missing from busy time and from ranges, since a temporary file to sort it in failed: {error}; set TMPDIR to a folder with room"
            ));
        }
        notes
    }

    /// Whether PyTorch ran a backward pass for one thread while another had pushed a range since.
    pub(crate) fn has_backward_beside_ranges(&self) -> bool {
        self.backward.had_rivals
    }

    pub fn is_python(&self) -> bool {
        self.process.name.starts_with("python") || self.process.name.starts_with("pytest")
    }

    /// The process ended in order, and nothing was lost.
    pub fn is_complete(&self) -> bool {
        self.end.as_ref().is_some_and(End::is_complete)
    }

    /// The trace holds all that the process did, up to where it ends.
    pub fn saw_everything(&self) -> bool {
        !self.has_paused
            && self.process.kept_from.is_none()
            && self.end.as_ref().is_none_or(|end| end.lost.host_records == 0)
    }

    /// The trace ends where the program did, and in order.
    pub fn saw_the_exit(&self) -> bool {
        self.end.as_ref().is_some_and(|end| end.failure.is_none() && end.lost.host_records == 0)
    }

    /// Whether the range filter keeps what is inside these ranges.
    pub fn is_in_range(&self, scope: Scope) -> bool {
        scope.is_selected || self.filter.range.is_none()
    }

    /// What tells a GPU from all others: its host, and its UUID or failing that its number.
    pub fn gpu_key(&self, device: DeviceId) -> (String, String) {
        let uuid = self.devices.get(&device).map_or(device.to_string(), |known| known.uuid.clone());
        (self.process.host.clone(), uuid)
    }

    /// The user's own innermost frame, or without a stack the range or thread.
    pub fn place_of(&self, site: SiteId) -> String {
        let site = self.memory.site(site);
        let frames = stacks::user_frames(site.stack.as_deref().unwrap_or_default());
        match (frames.first(), self.groups.in_scope(site.scope).last()) {
            (Some(frame), _) => stacks::brief(frame),
            (None, Some(range)) => format!("no stack, in range {}", self.groups.get(*range).name),
            (None, None) => {
                format!("no stack, on {} {}", self.threads.name(site.thread), site.thread)
            }
        }
    }

    /// The same, unless it only made a cache grow, which says nothing about who uses the block.
    pub fn holder_of(&self, site: SiteId) -> String {
        match &self.memory.site(site).stack {
            Some(stack) if stacks::is_caching_allocator(stack) => stacks::RESERVED.into(),
            _ => self.place_of(site),
        }
    }

    /// Whether a caching allocator holds the site's blocks. Without a stack, a Python program is
    /// taken to have one.
    pub fn is_cached(&self, site: SiteId) -> bool {
        match &self.memory.site(site).stack {
            Some(stack) => stacks::is_caching_allocator(stack),
            None => self.is_python(),
        }
    }
}
