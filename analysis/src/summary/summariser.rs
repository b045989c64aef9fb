//! Adds up the processes into one summary.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use tracer_events::{LaunchAttributes, Name, Omitted, Span, Timestamp};

use super::full_report::{AttributeRow, FullStraggler, FullSummary, RangeSelfTime};
use super::gpus::{GpuKey, Gpus, Timelines};
use super::groups::ProcessGroups;
use super::hardware::{Telemetry, UnifiedMemory};
use super::host::HostTables;
use super::lead::{LeadProcess, StepsAndGaps};
use super::limits::JobLimits;
use super::observer::SummaryObserver;
use super::report::{Group, Grouping, Peak, Summary, Totals};
use super::straggler::{self, Rank};
use super::tables::{Section, Sums, spread};
use super::{memory, notes, telemetry};
use crate::collectives::{Matcher, Overview};
use crate::distribution::Distribution;
use crate::host::HostObserver;
use crate::kernel_lines::SampleSums;
use crate::lines::LineSums;
use crate::model::ProcessState;
use crate::steps::StepFinder;
use crate::tensors::TensorReport;
use crate::{SCHEMA, kernel_names};

/// What is kept of one process.
struct ProcessRows {
    notes: Vec<String>,
    groups: ProcessGroups,
    rank: Rank,
    lacks_gpu_work: bool,
    memory: Vec<Peak>,
    tensors: Vec<TensorReport>,
    unified_memory: Vec<UnifiedMemory>,
    telemetry: Vec<Telemetry>,
}

#[derive(Default)]
struct RangeSums {
    work: Sums,
    /// How long they lasted on the host.
    durations: Distribution,
    self_host_ns: u64,
    self_gpu_ns: u64,
}

/// Takes processes in any order, and keeps of each only its rows.
#[derive(Default)]
pub struct Summariser {
    origin: Timestamp,
    detail: Option<Grouping>,
    all: Sums,
    ranges: BTreeMap<Name, RangeSums>,
    between_ranges_ns: Option<u64>,
    steps: LeadProcess,
    host: HostTables,
    lines: LineSums,
    pub(crate) kernel_samples: SampleSums,
    pub(crate) collectives: Matcher,
    gpus: Gpus,
    processes: BTreeMap<usize, ProcessRows>,
    limits: JobLimits,
    attributes: FxHashMap<(Name, LaunchAttributes), u64>,
    omitted: BTreeSet<Omitted>,
    has_samples: bool,
    has_replays: bool,
    has_gpu_work: bool,
    has_late_first_kernel: bool,
    /// Joules, and the time that they are of.
    energies: BTreeMap<GpuKey, Vec<(Span, f64)>>,
    totals: Totals,
    is_incomplete: bool,
    has_selected_range: bool,
}

impl Summariser {
    /// Times count from `origin`. The groups of `detail` get tables of their own.
    pub fn new(origin: Timestamp, detail: Option<Grouping>) -> Self {
        Self { origin, detail, ..Self::default() }
    }

    pub(crate) fn add_process(
        &mut self,
        index: usize,
        state: &ProcessState,
        observers: (&StepFinder, &HostObserver),
        steps: &StepsAndGaps,
        observed: &SummaryObserver,
    ) {
        self.steps.add(index, steps, state.process.origin().since(self.origin));
        self.host.merge(&steps.host);
        self.lines.add(state, &steps.sites);
        let between_ranges_ns =
            state.filter.range.as_ref().map(|_| observed.ranges.between_selected_ns);
        self.between_ranges_ns = self.between_ranges_ns.max(between_ranges_ns);
        self.limits.add(index, state, &observed.limits);
        let collectives = self.add_tables(state, observed);
        let time = self.gpus.add(index, state, observed).report();
        let start_ups = observed.clocks.gpus.values().filter_map(|gpu| gpu.start_up_ns);
        self.has_late_first_kernel |= start_ups.fold(0, u64::saturating_add) > time.span_ns / 10;

        let mut groups = ProcessGroups::of(state, observed, self.detail);
        groups.process.device_peak_bytes = state.memory.on_gpu.as_ref().map(|usage| usage.peak);
        let mut telemetry = Vec::new();
        for (device, span, of_gpu) in observed.telemetry.report(state) {
            if let Some(energy) = span.zip(of_gpu.energy_joules) {
                self.energies.entry(state.gpu_key(device)).or_default().push(energy);
            }
            telemetry.push(of_gpu);
        }
        let rows = ProcessRows {
            notes: notes::of_process(state, observers, observed),
            groups,
            rank: Rank { process: (&state.process).into(), time, collectives },
            lacks_gpu_work: state.lack_of_gpu_work().is_some(),
            memory: memory::peaks(state, self.origin).collect(),
            tensors: steps.tensors.clone(),
            unified_memory: observed.paging.report(state).collect(),
            telemetry,
        };
        self.processes.insert(index, rows);

        let last = state.clock.now().max(state.end.as_ref().map_or(Timestamp(0), |end| end.at));
        let duration_ns = state.filter.clip(self.origin, last).nanoseconds();
        self.totals.duration_ns = self.totals.duration_ns.max(duration_ns);
        self.totals.processes += 1;
        self.totals.launch_calls += observed.launch_calls;
        self.totals.copy_calls += observed.copy_calls;
        self.totals.contexts += state.contexts.iter().len() as u64;
        self.omitted.extend(state.not_recorded.iter().map(|note| note.what));
        self.is_incomplete |= !state.is_complete();
        self.has_selected_range |= observed.ranges.has_selected;
        self.has_samples |= observed.limits.has_samples;
        self.has_gpu_work |= !state.has_host_alone();
        self.has_replays |= state.records("exact-counters");
    }

    /// Adds to the tables that are over all processes. Returns how many collectives it ran.
    fn add_tables(&mut self, state: &ProcessState, observed: &SummaryObserver) -> u64 {
        let (by_range, mut collectives) = (self.detail == Some(Grouping::Range), 0);
        for (cell, stat) in observed.cells.iter() {
            let name = state.names.text(cell.name);
            self.all.add(cell.section, name, stat, true);
            let groups = state.groups.in_scope(cell.scope);
            for group in groups {
                let sums = self.ranges.entry(state.groups.get(*group).name.clone()).or_default();
                sums.work.add(cell.section, name, stat, by_range);
                if cell.section != Section::Call && groups.last() == Some(group) {
                    sums.self_gpu_ns = sums.self_gpu_ns.saturating_add(stat.durations.total);
                }
            }
            if cell.section == Section::Kernel && kernel_names::is_communication(name) {
                collectives += stat.durations.count;
            }
        }
        for (group, time) in &observed.ranges.by_group {
            let sums = self.ranges.entry(state.groups.get(*group).name.clone()).or_default();
            sums.durations.merge(&time.durations);
            sums.self_host_ns = sums.self_host_ns.saturating_add(time.self_ns);
        }
        for (&(name, attributes), count) in &observed.attributes {
            *self.attributes.entry((state.names.text(name).clone(), attributes)).or_default() +=
                count;
        }
        collectives
    }

    /// Whether the range filter matched any.
    pub fn has_selected_range(&self) -> bool {
        self.has_selected_range
    }

    /// Each set of processes that have a GPU in common. Their time on it counts in full for each,
    /// unless they are analysed again and given to [`Self::share`].
    pub fn sharers(&self) -> Vec<Vec<usize>> {
        self.gpus.sharers()
    }

    /// Takes the timelines of each of one set of [`Self::sharers`].
    pub fn share(&mut self, processes: &[Timelines]) {
        self.gpus.share(processes);
    }

    fn range_groups(&self) -> (Vec<Group>, Vec<RangeSelfTime>) {
        let mut ranges: Vec<_> = self.ranges.iter().collect();
        ranges.sort_by_key(|(_, sums)| Reverse((sums.work.counts.gpu_ns(), sums.durations.total)));
        let range = |(name, sums): (&Name, &RangeSums)| {
            let group = sums.work.group(name.to_string(), self.detail == Some(Grouping::Range));
            let (host_ns, gpu_ns) = (sums.self_host_ns, sums.self_gpu_ns);
            let own = RangeSelfTime { name: name.to_string(), host_ns, gpu_ns };
            (Group { host_time: Some(spread(&sums.durations)), ..group }, own)
        };
        ranges.into_iter().map(range).unzip()
    }

    pub fn finish(self) -> Summary {
        self.finish_full().summary
    }

    pub fn finish_full(self) -> FullSummary {
        let mut process_times = self.gpus.by_process();
        let ((ranges, range_self_times), processes) =
            (self.range_groups(), self.processes.values());
        let (times, gpus) = self.gpus.report();
        let notes = processes.clone().map(|rows| (&*rows.groups.process.name, &*rows.notes));
        let matching = self.collectives.finish();
        let communication = Overview::of(&matching);
        let straggler = match communication.is_matched {
            true => straggler::of_waits(&matching, &communication),
            false => straggler::find(processes.clone().map(|rows| &rows.rank))
                .map(|straggler| FullStraggler { straggler, lateness: None }),
        };
        let mut summary = Summary {
            schema: SCHEMA,
            complete: !self.is_incomplete,
            notes: [
                notes::gather(notes),
                communication.notes,
                self.kernel_samples.notes().collect(),
            ]
            .concat(),
            totals: Totals { work: self.all.counts.clone(), ..self.totals },
            gpu_time: times.report(),
            gpus,
            tables: self.all.tables(),
            processes: Vec::new(),
            contexts: Vec::new(),
            threads: Vec::new(),
            streams: Vec::new(),
            ranges,
            straggler: straggler.as_ref().map(|found| found.straggler.clone()),
            memory: Vec::new(),
            unified_memory: Vec::new(),
            telemetry: Vec::new(),
            energy_joules: self.energies.into_values().map(telemetry::energy).reduce(|a, b| a + b),
            has_replays: self.has_replays,
            has_late_first_kernel: self.has_late_first_kernel,
        };
        let limits = self.limits.finish();
        for row in &mut summary.tables.kernels {
            if let Some(limits) = limits.get(&row.name) {
                row.occupancy = limits.occupancy();
                row.counters = limits.counters(row.spread.total_ns);
            }
        }
        // The other rows are whole graphs, which never have counters.
        let kernels = summary.tables.kernels.iter().filter(|row| row.communication.is_some());
        if self.has_samples && kernels.take(3).any(|row| row.counters.is_none()) {
            let note = "some kernels are too short or overlap too much to have samples of their own; use a shorter --sample-interval, or --exact-kernels";
            summary.notes.push(note.into());
        }
        let unexplained_wait_ns = times.unexplained_wait_ns();
        if unexplained_wait_ns > 0 {
            let launches_itself = self.omitted.contains(&Omitted::DeviceLaunches);
            summary.notes.push(notes::of_waits(
                unexplained_wait_ns,
                launches_itself,
                summary.complete,
            ));
        }
        let (mut tensors, mut without_gpu_work) = (Vec::new(), Vec::new());
        for (index, rows) in self.processes {
            if rows.lacks_gpu_work {
                without_gpu_work.push(rows.rank.process);
            }
            tensors.extend(rows.tensors);
            let gpu_time = Some(process_times.remove(&index).unwrap_or_default().report());
            summary.processes.push(Group { gpu_time, ..rows.groups.process });
            summary.contexts.extend(rows.groups.contexts);
            summary.threads.extend(rows.groups.threads);
            summary.streams.extend(rows.groups.streams);
            summary.memory.extend(rows.memory);
            summary.unified_memory.extend(rows.unified_memory);
            summary.telemetry.extend(rows.telemetry);
        }
        summary.unified_memory.sort_by_key(|one| Reverse(one.traffic.moved_bytes()));
        summary.memory.sort_by_key(|peak| Reverse(peak.peak_bytes));
        tensors.sort_by_key(|one| Reverse(one.peak_bytes));
        let row = |((kernel, attributes), count)| AttributeRow::new(kernel, attributes, count);
        let mut launch_attributes: Vec<_> = self.attributes.into_iter().map(row).collect();
        launch_attributes.sort();
        let (steps, gaps) = self.steps.finish();
        let not_recorded = self.omitted.into_iter().map(Omitted::name).collect();
        FullSummary {
            summary,
            straggler,
            communication: communication.tables,
            unexplained_wait_ns,
            not_recorded,
            launch_attributes,
            steps,
            gaps,
            host_causes: self.host.causes,
            host_times: self.host.times,
            host_samples: self.host.samples,
            lines: self.lines.tables(),
            tensors,
            inside_kernels: self.kernel_samples.tables(),
            range_self_times,
            between_ranges_ns: self.between_ranges_ns,
            has_gpu_work: self.has_gpu_work,
            without_gpu_work,
        }
    }
}
