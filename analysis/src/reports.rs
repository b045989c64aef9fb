//! The reports that observe one process. A new report is one more field of [`Reports`].

use std::mem::swap;

use tracer_events::Timestamp;

use crate::audit::AuditObserver;
use crate::collectives::CollectiveObserver;
use crate::explain::Recorder;
use crate::gate::GateObserver;
use crate::host::HostObserver;
use crate::kernel_lines::SampleSums;
use crate::model::{Observation, Observer, ProcessState};
use crate::steps::StepFinder;
use crate::summary::SummaryObserver;
use crate::tensors::TensorObserver;

/// Some of the reports, which one thread can run. No observer needs another before the trace ends.
#[derive(Clone, Copy)]
pub enum Group {
    /// Without their gaps.
    Steps,
    /// The summary, but for its clocks.
    Tables,
    GpuClocks,
    /// The gaps, the host, tensors, samples of kernels and collectives, which have little to do for most events.
    Light,
    Audit,
    Gate,
    Explain,
}

#[derive(Default)]
pub struct Reports {
    /// A bit for each group that another thread runs.
    absent: u8,
    pub steps: StepFinder,
    pub host: HostObserver,
    pub tensors: TensorObserver,
    pub kernel_samples: SampleSums,
    pub collectives: CollectiveObserver,
    pub summary: SummaryObserver,
    pub audit: Option<AuditObserver>,
    pub gate: Option<GateObserver>,
    pub explain: Option<Recorder>,
}

impl Reports {
    pub fn none() -> Self {
        Self { absent: u8::MAX, ..Self::default() }
    }

    #[inline]
    fn has(&self, group: Group) -> bool {
        self.absent & 1 << group as u8 == 0
    }

    /// Whether any asks what a GPU waited for, or how long the host was in each state.
    pub fn need_waits(&self) -> bool {
        self.groups().iter().any(|group| !matches!(group, Group::Steps | Group::Tables))
    }

    /// Those that it runs. Neighbours go well together, and the last needs all of the state.
    pub fn groups(&self) -> Vec<Group> {
        let all = [
            (Group::Steps, true),
            (Group::Tables, true),
            (Group::Audit, self.audit.is_some()),
            (Group::Gate, self.gate.is_some()),
            (Group::Explain, self.explain.is_some()),
            (Group::GpuClocks, true),
            (Group::Light, true),
        ];
        let own = all.into_iter().filter(|&(group, is_wanted)| is_wanted && self.has(group));
        own.map(|(group, _)| group).collect()
    }

    pub fn hand_over(&mut self, group: Group, other: &mut Self) {
        self.absent |= 1 << group as u8;
        other.absent &= !(1 << group as u8);
        match group {
            Group::Steps => {
                swap(&mut self.steps, &mut other.steps);
                swap(&mut self.steps.gaps, &mut other.steps.gaps);
            }
            Group::Tables => {
                swap(&mut self.summary, &mut other.summary);
                swap(&mut self.summary.clocks, &mut other.summary.clocks);
            }
            Group::GpuClocks => swap(&mut self.summary.clocks, &mut other.summary.clocks),
            Group::Light => {
                swap(&mut self.steps.gaps, &mut other.steps.gaps);
                swap(&mut self.host, &mut other.host);
                swap(&mut self.tensors, &mut other.tensors);
                swap(&mut self.kernel_samples, &mut other.kernel_samples);
                swap(&mut self.collectives, &mut other.collectives);
            }
            Group::Audit => swap(&mut self.audit, &mut other.audit),
            Group::Gate => swap(&mut self.gate, &mut other.gate),
            Group::Explain => swap(&mut self.explain, &mut other.explain),
        }
    }
}

impl Observer for Reports {
    #[inline]
    fn observe(&mut self, state: &ProcessState, observation: &Observation) {
        if self.has(Group::Steps) {
            self.steps.observe(state, observation);
        }
        if self.has(Group::Light) {
            self.steps.gaps.observe(state, observation);
            self.host.observe(state, observation);
            self.tensors.observe(state, observation);
            self.kernel_samples.observe(state, observation);
            self.collectives.observe(state, observation);
        }
        if self.has(Group::GpuClocks) {
            self.summary.clocks.observe(state, observation);
        }
        if self.has(Group::Tables) {
            self.summary.observe(state, observation);
        }
        if let Some(audit) = &mut self.audit {
            audit.observe(state, observation);
        }
        if let Some(gate) = &mut self.gate {
            gate.observe(state, observation);
        }
        if let Some(explain) = &mut self.explain {
            explain.observe(state, observation);
        }
    }

    #[inline]
    fn advance(&mut self, state: &ProcessState, until: Timestamp) {
        if self.has(Group::GpuClocks) {
            self.summary.clocks.advance(state, until);
        }
    }

    fn finish(&mut self, state: &ProcessState) {
        if self.has(Group::Steps) {
            self.steps.finish(state);
        }
        if self.has(Group::Light) {
            self.steps.gaps.finish(state);
            self.collectives.finish(state);
        }
        if self.has(Group::GpuClocks) {
            self.summary.clocks.finish(state);
        }
        if self.has(Group::Tables) {
            self.summary.finish(state);
        }
        if let Some(audit) = &mut self.audit {
            audit.finish(state);
        }
    }
}
