//! The figures of one run, summed over its processes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tracer_events::{Omitted, Timestamp};

use super::caveat::Caveat;
use super::environment::{Environment, IN_WINDOWS};
use super::item::{Item, ItemNames};
use super::lines::LineCounts;
use super::metric::{Metric, Subject, UnitCosts};
use super::observer::{GateObserver, SEQUENCE_LENGTH, WorkClass};
use super::sequence::{Sequence, SequenceEntry};
use super::{first_release, shapes};
use crate::audit::{Finding, RULES};
use crate::collectives::ProcessParts;
use crate::model::{ProcessState, ScopeId, kind_name};
use crate::steps::StepFinder;
use crate::summary::Throttling;

const SEQUENCES: usize = 8;
/// Whether these fire depends on the host's speed, or on a part that only one side may have recorded.
const TIMED_RULES: [&str; 19] = [
    "page-faults",
    "launch-bound",
    "contexts-take-turns",
    "needless-sync",
    "pageable-async-copy",
    "fp32-matmul",
    "unaligned-matmul",
    "layout-conversions",
    "pageable-input",
    "frequent-syncs",
    "starved-input",
    "collector-pauses",
    "gil-contention",
    "too-few-cores",
    "cut-short",
    "rank-died",
    "collective-mismatch",
    "collective-order",
    "collective-not-joined",
];

/// These parts add nothing that is compared, so runs may differ in them.
const BYSTANDERS: [&str; 9] = [
    "occupancy",
    "counters",
    "unified-memory",
    "telemetry",
    "host-samples",
    "lines",
    "tensors",
    "operators",
    "kernel-lines",
];

/// One run, over all its processes.
#[derive(Default)]
pub struct Profile {
    pub(super) warm_up: u64,
    gpus: BTreeSet<String>,
    /// By the index of its process.
    environments: BTreeMap<usize, Environment>,
    counts: BTreeMap<Subject, u64>,
    /// The typical total, and how many it is of.
    times: BTreeMap<Subject, (f64, u64)>,
    pub(super) throttled: Vec<Throttling>,
    sequences: Vec<(usize, Sequence)>,
    /// When each kernel, copy and call first occurs.
    pub first_seen: BTreeMap<String, Timestamp>,
    /// What its traces say that they lack.
    pub omissions: BTreeSet<String>,
    /// Of the process in which each costs most.
    pub unit_costs: UnitCosts,
    pub line_counts: LineCounts,
    /// From the first operation to the last, or of the chosen steps, in the process where that is longest.
    pub span_ns: u64,
}

impl Profile {
    fn count(&mut self, subject: Subject, amount: u64) {
        if amount > 0 {
            let count = self.counts.entry(subject).or_default();
            *count = count.saturating_add(amount);
        }
    }

    fn time(&mut self, subject: Subject, total: f64, of: u64) {
        let time = self.times.entry(subject).or_default();
        *time = (time.0 + total, time.1 + of);
    }

    pub(crate) fn add_process(
        &mut self,
        index: usize,
        state: &ProcessState,
        (observed, finder): (&GateObserver, &StepFinder),
        throttling: impl Iterator<Item = Throttling>,
    ) {
        let names = &mut ItemNames::new(state);
        for (&(metric, item, scope), &amount) in &observed.counts {
            let overall = Subject::new(metric, &*names.of(item));
            for range in ranges_in(state, scope) {
                self.count(Subject { range: Some(range.to_string()), ..overall.clone() }, amount);
            }
            self.count(overall, amount);
        }
        for (&(metric, item), costs) in &observed.costs {
            let cost = self.unit_costs.entry(Subject::new(metric, &*names.of(item))).or_default();
            *cost = costs.quantiles([50])[0].max(*cost);
        }
        let span = state.step_filter.only.map(|steps| steps.gpu).or(observed.span);
        self.span_ns = self.span_ns.max(span.map_or(0, |span| span.nanoseconds()));
        self.add_work(names, observed);
        self.add_lines(names, observed);
        self.add_ranges(state, observed);
        self.add_sequences(index, names, observed);
        for (&item, &(_, at)) in &observed.seen {
            let first = self.first_seen.entry(names.of(item).to_string()).or_insert(at);
            *first = at.min(*first);
        }
        self.time(Subject::new(Metric::IdleTime, "all"), observed.idle_ns as f64, 0);
        self.count(Subject::new(Metric::Processes, "all"), (!observed.durations.is_empty()).into());
        self.add_state(index, state);
        self.add_caveats(state, observed, finder);
        self.throttled.extend(throttling);
        self.warm_up = observed.warm_up;
    }

    pub(crate) fn add_transfers(&mut self, process: Option<&ProcessParts>) {
        for (&(library, kind), &(count, bytes)) in process.iter().flat_map(|own| &own.totals) {
            let name = format!("{} {}", library.name(), kind.name());
            self.count(Subject::new(Metric::Copies, &name), count);
            self.count(Subject::new(Metric::CopiedBytes, name), bytes);
        }
    }

    fn add_work(&mut self, names: &mut ItemNames, observed: &GateObserver) {
        for (&(WorkClass(item, shape, _), attributes), &count) in &observed.shapes {
            let Some((grid, block)) = shape else { continue };
            let name = shapes::name(&names.of(item), grid, block, attributes.unwrap_or_default());
            self.count(Subject::new(Metric::Shapes, name), count);
        }
        for (&WorkClass(item, ..), durations) in &observed.durations {
            let name = names.of(item);
            let total = durations.trimmed_mean() * durations.count as f64;
            self.time(Subject::new(Metric::GpuTime, "all"), total, 0);
            let metric = match item {
                Item::All => continue,
                Item::Copy(_) | Item::Batch(_) => Metric::CopyTime,
                _ => Metric::KernelTime,
            };
            self.time(Subject::new(metric, &*name), total, durations.count);
        }
    }

    fn add_lines(&mut self, names: &mut ItemNames, observed: &GateObserver) {
        let sites = &names.state.sites;
        let work = observed.by_site.iter().filter_map(|(&(metric, item, site), count)| {
            Some((metric, item, sites.source(site)?.lines[0].clone(), count))
        });
        let syncs = observed.syncs_by_stack.iter().filter_map(|((item, stack), count)| {
            Some((Metric::Syncs, *item, crate::stacks::place(stack)?.into(), count))
        });
        for (metric, item, place, count) in work.chain(syncs) {
            let lines = self.line_counts.entry(Subject::new(metric, &*names.of(item))).or_default();
            *lines.entry(place).or_default() += count;
        }
    }

    fn add_ranges(&mut self, state: &ProcessState, observed: &GateObserver) {
        for (&(class, scope), &count) in &observed.placed {
            let each = observed.durations.get(&class).map_or(0.0, |times| times.trimmed_mean());
            for range in ranges_in(state, scope) {
                self.time(Subject::new(Metric::RangeGpuTime, &**range), each * count as f64, 0);
            }
        }
        for (group, (count, durations)) in &observed.ranges {
            let range = &*state.groups.get(*group).name;
            let total = durations.trimmed_mean() * durations.count as f64;
            self.count(Subject::new(Metric::Ranges, range), *count);
            self.time(Subject::new(Metric::RangeTime, range), total, durations.count);
            self.time(Subject::new(Metric::RangeGpuTime, range), 0.0, *count);
        }
    }

    fn add_sequences(&mut self, index: usize, names: &mut ItemNames, observed: &GateObserver) {
        for launches in observed.launches.values() {
            let mut launches = launches.clone();
            launches.sort_by_key(|(at, ..)| *at);
            let is_cut = launches.len() == SEQUENCE_LENGTH;
            let entries = launches.into_iter().map(|(at, item, scope)| SequenceEntry {
                name: if item == Item::All { SequenceEntry::MEMSET.into() } else { names.of(item) },
                range: ranges_in(names.state, scope).last().cloned(),
                at: Some(at.0),
            });
            self.sequences.push((index, Sequence { launches: entries.collect(), is_cut }));
        }
        self.sequences.sort_by_cached_key(|(index, Sequence { launches, .. })| {
            let names: Vec<_> = launches.iter().map(|entry| entry.name.clone()).collect();
            (std::cmp::Reverse(launches.len()), *index, names)
        });
        self.sequences.truncate(SEQUENCES);
    }

    fn add_caveats(&mut self, state: &ProcessState, observed: &GateObserver, finder: &StepFinder) {
        let mut caveats = observed.caveats.clone();
        for (holds, caveat) in [
            (observed.unexplained_ns > observed.idle_ns / 20, Caveat::UnexplainedWaits),
            (state.has_backward_beside_ranges(), Caveat::BackwardBesideRanges),
            (state.omits(Omitted::DeviceLaunches), Caveat::DeviceLaunches),
            (state.omits(Omitted::Ranges), Caveat::MissingRanges),
            (state.is_sample() && finder.has_chance_windows(), Caveat::ChanceWindows),
        ] {
            if holds {
                caveats.insert(caveat);
            }
        }
        for caveat in caveats {
            self.count(caveat.subject(), 1);
        }
        self.omissions.extend(state.omissions());
        if state.is_sample() {
            self.omissions.insert(
                "only capture windows were recorded, so the figures are a sample of the run".into(),
            );
            if finder.steps.is_none() {
                self.omissions.insert(
                    "the windows hold no steps, so the time of a run and its idle time include the time between them".into(),
                );
            }
        }
    }

    fn add_state(&mut self, index: usize, state: &ProcessState) {
        for known in state.contexts.iter() {
            self.count(
                Subject::new(Metric::Contexts, format!("{:?}", known.created.kind).to_lowercase()),
                1,
            );
            self.gpus
                .extend(state.devices.get(&known.created.device).map(|device| device.name.clone()));
        }
        for ((_, kind), usage) in &state.memory.by_context {
            self.count(Subject::new(Metric::PeakBytes, kind_name(*kind)), usage.peak);
            for (site, amount) in usage.holders(false) {
                if !state.is_cached(site) {
                    self.count(Subject::new(Metric::LeakedBytes, kind_name(*kind)), amount.bytes);
                }
            }
        }
        let process = &state.process;
        let record = process
            .recorded
            .iter()
            .map(String::as_str)
            .filter(|part| !BYSTANDERS.contains(part))
            .chain(state.has_paused.then_some(IN_WINDOWS))
            .collect::<Vec<_>>()
            .join(", ");
        let cuda = process.cuda_version.clone().unwrap_or_default();
        self.environments.insert(
            index,
            Environment { gpu: String::new(), cuda, cupti: process.cupti_version, record },
        );
    }

    pub fn add_findings(&mut self, findings: &[Finding]) {
        // A 0 tells a later `check` that the rule was looked for.
        for rule in RULES
            .iter()
            .filter(|rule| !first_release::has_rule(rule.id) && !TIMED_RULES.contains(&rule.id))
        {
            self.counts.entry(Subject::new(Metric::Findings, rule.id)).or_default();
        }
        for finding in findings.iter().filter(|finding| !TIMED_RULES.contains(&finding.rule)) {
            self.count(Subject::new(Metric::Findings, finding.rule), 1);
        }
    }

    pub fn has_work(&self) -> bool {
        self.counts.keys().any(|subject| {
            matches!(subject.metric, Metric::Launches | Metric::Copies | Metric::Memsets)
        })
    }

    pub(super) fn environment(&self) -> Environment {
        let first = self.environments.values().next().cloned().unwrap_or_default();
        Environment { gpu: self.gpus.iter().cloned().collect::<Vec<_>>().join(" + "), ..first }
    }

    pub(super) fn sequences(&self) -> Vec<Sequence> {
        self.sequences.iter().map(|(_, sequence)| sequence.clone()).collect()
    }

    /// A time is for each launch or occurrence, where there are such.
    pub(super) fn figures(&self) -> impl Iterator<Item = (Subject, u64)> {
        let times = self.times.iter().map(|(subject, (total, of))| {
            (subject.clone(), (total / (*of).max(1) as f64).round() as u64)
        });
        self.counts.clone().into_iter().chain(times.filter(|(_, time)| *time > 0))
    }
}

/// The names of the ranges, outermost first.
fn ranges_in(state: &ProcessState, scope: ScopeId) -> impl Iterator<Item = &Arc<str>> {
    state.groups.in_scope(scope).iter().map(|group| &state.groups.get(*group).name)
}
