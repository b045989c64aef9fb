//! One pass over one process, with the reports that observe it.

use tracer_events::{Event, TensorHolder};

use crate::audit::{AuditBuilder, AuditObserver};
use crate::collectives::ProcessParts;
use crate::explain::{Explainer, Recorder};
use crate::filter::Filter;
use crate::gate::{GateObserver, Profile};
use crate::host::{HostObserver, ProfiledStack};
use crate::kernel_lines::PlaceSamples;
use crate::model::{Model, Observer, ProcessState, Reading, StepFilter};
use crate::report_threads::{self, AddBatch};
use crate::reports::Reports;
use crate::steps::{StepFinder, Steps};
use crate::summary::{self, Holder, StepsAndGaps, Summariser, Timelines};

pub struct ProcessAnalysis {
    model: Model,
    reports: Reports,
}

/// All that one pass has learnt of a process.
pub struct ProcessResult {
    state: ProcessState,
    reports: Reports,
    /// Adding them up takes long, so it is done where processes are still read side by side.
    steps: StepsAndGaps,
    collectives: Option<ProcessParts>,
}

// Other programs may share these between threads, and any private field could take that away.
const _: () = {
    const fn is_shareable<T: Send + Sync>() {}
    is_shareable::<ProcessAnalysis>();
    is_shareable::<ProcessResult>();
};

impl ProcessAnalysis {
    pub fn new(filter: Filter) -> Self {
        Self { model: Model::new(filter), reports: Reports::default() }
    }

    /// The steps are those that an earlier analysis of the same process found.
    #[must_use]
    pub fn with_steps(mut self, steps: StepFilter) -> Self {
        self.model.select_steps(steps);
        self
    }

    #[must_use]
    pub fn with_reading(mut self, reading: Reading) -> Self {
        self.model.select_reading(reading);
        self
    }

    /// For [`AuditBuilder`].
    #[must_use]
    pub fn with_audit(mut self) -> Self {
        self.reports.audit = Some(AuditObserver::default());
        self
    }

    /// For [`Explainer`].
    #[must_use]
    pub fn with_explanation(mut self) -> Self {
        self.reports.explain = Some(Recorder::default());
        self
    }

    /// For [`Profile`]. Its times leave out the first `warm_up` of each kernel, copy and range.
    #[must_use]
    pub fn with_profile(mut self, warm_up: u64) -> Self {
        self.reports.gate = Some(GateObserver::new(warm_up));
        self
    }

    /// For [`Summariser::share`]. This takes a few bytes for each GPU operation.
    #[must_use]
    pub fn with_timelines(mut self) -> Self {
        self.reports.summary.clocks.keeps_timelines = true;
        self
    }

    /// For [`ProcessResult::host_profile`].
    #[must_use]
    pub fn with_host_stacks(mut self) -> Self {
        self.reports.host.keep_stacks();
        self
    }

    /// So many events that wait for their turn stay in memory, if that is more than usual. The rest go
    /// to a temporary file, which is slow. One takes about 200 bytes.
    #[must_use]
    pub fn with_room_for(mut self, events: usize) -> Self {
        self.model.make_room_for(events);
        self
    }

    /// Takes the events of one process, in the order of its file.
    pub fn add(&mut self, event: Event) {
        self.model.add(event, &mut self.reports);
    }

    /// As [`Self::add`], with one more observer of the same pass.
    pub fn add_observed(&mut self, event: Event, observer: &mut impl Observer) {
        self.model.add(event, &mut (&mut self.reports, observer));
    }

    pub fn finish(mut self) -> ProcessResult {
        let state = self.model.finish(&mut self.reports);
        ProcessResult::new(state, self.reports, 0)
    }

    pub fn finish_observed(mut self, observer: &mut impl Observer) -> ProcessResult {
        let state = self.model.finish(&mut (&mut self.reports, observer));
        ProcessResult::new(state, self.reports, 0)
    }

    /// Takes the rest of the events from `read`, in batches, and finishes. The reports run on up to
    /// so many threads beside this one, and the result is the same on any number.
    pub fn read<E>(
        mut self,
        threads: usize,
        read: impl FnOnce(&mut AddBatch) -> Result<(), E>,
    ) -> Result<ProcessResult, E> {
        if threads == 0 || !self.model.is_blank() {
            read(&mut |events| self.add_batch(events))?;
            return Ok(self.finish());
        }
        let state = report_threads::run(self.model, &mut self.reports, threads, read)?;
        Ok(ProcessResult::new(state, self.reports, threads))
    }

    fn add_batch(&mut self, events: Vec<Event>) -> Vec<Event> {
        self.model.add_batch(events, &mut self.reports)
    }
}

impl ProcessResult {
    fn new(state: ProcessState, mut reports: Reports, threads: usize) -> Self {
        let Reports { steps: finder, summary, host, tensors, collectives, .. } = &mut reports;
        finder.drop_doubtful_steps();
        let steps = StepsAndGaps::of(&state, finder, summary, host, tensors, threads);
        let collectives = ProcessParts::take(collectives, &state, host, finder.steps.as_ref());
        Self { state, reports, steps, collectives }
    }

    /// The process where its trace ends.
    pub fn state(&self) -> &ProcessState {
        &self.state
    }

    /// `None` if nothing repeats.
    pub fn steps(&self) -> Option<&Steps> {
        self.reports.steps.steps.as_ref()
    }

    /// For a [`crate::collectives::Matcher`]. `None` if collectives were not recorded.
    pub fn collectives(&self) -> Option<&ProcessParts> {
        self.collectives.as_ref()
    }

    pub(crate) fn finder(&self) -> &StepFinder {
        &self.reports.steps
    }

    pub(crate) fn host(&self) -> &HostObserver {
        &self.reports.host
    }

    /// All who held memory on a GPU when this process had most there, or else at its end.
    pub fn device_memory(&self, at_peak: bool) -> Vec<Holder> {
        summary::memory::on_gpu(&self.state, at_peak)
    }

    /// All who held tensors on each GPU when it had most, or else at the end.
    pub fn tensors(&self, at_peak: bool) -> impl Iterator<Item = &TensorHolder> {
        let gpus = self.reports.tensors.gpus.values();
        gpus.flat_map(move |gpu| if at_peak { &gpu.peak.holders } else { &gpu.latest.holders })
    }

    /// All samples from inside kernels, however few.
    pub fn kernel_samples(&self) -> impl Iterator<Item = PlaceSamples> {
        self.reports.kernel_samples.places()
    }

    /// GPU time by stack, each from the outside in. Empty if no work has a known site.
    pub fn gpu_stacks(&self) -> Vec<(Vec<String>, u64)> {
        self.steps.sites.stacks(&self.state)
    }

    /// It needs [`ProcessAnalysis::with_host_stacks`].
    pub fn host_profile(&self) -> Vec<ProfiledStack> {
        self.reports.host.profile(summary::host::whole_lateness(&self.reports.summary))
    }

    /// Empty unless [`ProcessAnalysis::with_timelines`].
    pub fn timelines(self) -> Timelines {
        Timelines::of(&self.state, self.reports.summary)
    }
}

impl Summariser {
    /// `index` orders the processes.
    pub fn add(&mut self, index: usize, process: &ProcessResult) {
        self.add_process(
            index,
            &process.state,
            (&process.reports.steps, &process.reports.host),
            &process.steps,
            &process.reports.summary,
        );
        self.kernel_samples.merge(&process.reports.kernel_samples);
        self.collectives.add(index, process.collectives());
    }

    /// For a summary of one rank, which would otherwise say that the others were not traced.
    pub fn leave_out_communication(&mut self) {
        self.collectives = Default::default();
    }
}

impl AuditBuilder {
    /// Does nothing unless [`ProcessAnalysis::with_audit`]. `index` orders the processes.
    pub fn add(&mut self, index: usize, process: &ProcessResult) {
        if let Some(audit) = &process.reports.audit {
            self.add_process(
                index,
                &process.state,
                &process.reports.steps,
                (&process.reports.host, &process.reports.tensors),
                audit,
            );
            self.collectives.add(index, &process.state, process.collectives());
        }
    }
}

impl Explainer {
    /// Does nothing unless [`ProcessAnalysis::with_explanation`]. `index` orders the processes.
    pub fn add(&mut self, index: usize, process: &ProcessResult) {
        if let Some(recorder) = &process.reports.explain {
            self.add_process(
                index,
                &process.state,
                &process.reports.steps,
                recorder,
                process.steps.slow_steps(),
            );
            self.kernel_samples.merge(&process.reports.kernel_samples);
            self.collectives.add(index, process.collectives());
        }
    }
}

impl Profile {
    /// Does nothing unless [`ProcessAnalysis::with_profile`]. `index` orders the processes.
    pub fn add(
        &mut self,
        index: usize,
        ProcessResult { state, reports, collectives, .. }: &ProcessResult,
    ) {
        if let Some(gate) = &reports.gate {
            self.add_process(
                index,
                state,
                (gate, &reports.steps),
                reports.summary.telemetry.throttling(),
            );
            self.add_transfers(collectives.as_ref());
        }
    }
}
