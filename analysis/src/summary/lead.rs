//! The steps and gaps of many processes as one report.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::host::{self, HostTables};
use super::observer::SummaryObserver;
use super::step_report::{GapRow, ProcessSteps, SlowSteps, StepReport};
use super::{stalls, steady};
use crate::host::{HostObserver, Waiting};
use crate::lines::SiteTimes;
use crate::model::ProcessState;
use crate::pieces;
use crate::steps::operations::IS_SELECTED;
use crate::steps::{SteadySteps, StepFinder};
use crate::tensors::{TensorObserver, TensorReport};

/// Fewer are not worth starting one.
const OPERATIONS_FOR_A_THREAD: u64 = 4096;

/// Of one process, with times that count from its own beginning.
pub struct StepsAndGaps {
    steps: Option<StepReport>,
    gaps: Vec<GapRow>,
    pub host: HostTables,
    /// Of the whole run.
    pub sites: SiteTimes,
    pub tensors: Vec<TensorReport>,
}

impl StepsAndGaps {
    /// It uses up to so many threads beside this one.
    pub fn of(
        state: &ProcessState,
        finder: &StepFinder,
        observed: &SummaryObserver,
        sampled: &HostObserver,
        tensors: &TensorObserver,
        threads: usize,
    ) -> Self {
        let journal = &finder.operations.journal;
        let threads = threads.min((journal.len() / OPERATIONS_FOR_A_THREAD) as usize);
        let of_steps = || {
            let steps = finder.steps.as_ref()?;
            let steady = SteadySteps::of(steps, state)?;
            let mut report = steady::report(state, finder, &steady, observed, threads)?;
            host::add_to_steps(&mut report, steps, &steady, state, sampled);
            Some(report)
        };
        let of_whole_run = || {
            let (mut gaps, mut sites) = (stalls::gaps(state, finder), SiteTimes::default());
            host::add_to_gaps(&mut gaps, state, sampled);
            if !state.sites.is_empty() {
                let selected = journal.iter().filter(|(_, record)| record.has(IS_SELECTED));
                selected.for_each(|(_, record)| sites.add(&record));
            }
            (gaps, sites, tensors.reports(state, finder.steps.as_ref()))
        };
        let (steps, (gaps, sites, tensors)) = pieces::both(threads, of_steps, of_whole_run);
        Self { steps, gaps, host: HostTables::of(state, sampled, observed), sites, tensors }
    }

    pub fn slow_steps(&self) -> SlowSteps {
        self.steps.as_ref().map(|steps| steps.slow.clone()).unwrap_or_default()
    }
}

/// Keeps the whole report only of the process that computes for longest, which others wait for.
#[derive(Default)]
pub struct LeadProcess {
    lead: Option<(usize, StepReport)>,
    processes: BTreeMap<usize, ProcessSteps>,
    gaps: Vec<GapRow>,
}

impl LeadProcess {
    /// `index` orders the processes. This one begins `delay_ns` after the trace.
    pub fn add(&mut self, index: usize, own: &StepsAndGaps, delay_ns: u64) {
        let gaps = own
            .gaps
            .iter()
            .map(|gap| GapRow { at_ns: gap.at_ns.saturating_add(delay_ns), ..gap.clone() });
        self.gaps.extend(gaps);
        stalls::keep_longest(&mut self.gaps);

        let Some(steps) = &own.steps else { return };
        self.processes.extend(steps.processes.iter().map(|own| (index, own.clone())));
        // Where no kernels are known, it is the one that waits least in MPI.
        let weight = |index: usize, StepReport { steady, .. }: &StepReport| {
            let in_mpi = steady.host_times.iter().filter(|row| row.state == Waiting::Mpi);
            let in_mpi_ns = in_mpi.map(|row| row.idle_ns).fold(0, u64::saturating_add);
            (steady.gpu_time.kernels_ns, Reverse((in_mpi_ns, index)))
        };
        if self
            .lead
            .as_ref()
            .is_none_or(|(known, lead)| weight(*known, lead) < weight(index, steps))
        {
            let (_, lead) = self.lead.insert((index, steps.clone()));
            for slow in &mut lead.slow.longest {
                slow.at_ns = slow.at_ns.saturating_add(delay_ns);
            }
        }
    }

    pub fn finish(self) -> (Option<StepReport>, Vec<GapRow>) {
        let processes = self.processes.into_values().collect();
        (self.lead.map(|(_, lead)| StepReport { processes, ..lead }), self.gaps)
    }
}
