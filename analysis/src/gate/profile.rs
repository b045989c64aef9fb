//! The figures of one run, summed over its processes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tracer_events::Timestamp;

use super::profiler::{Alike, Named, SEQUENCE_LENGTH};
use super::sequence::{Sequence, Step};
use super::{Environment, Metric, Subject, names};
use crate::Studied;
use crate::audit::Finding;
use crate::scene::Scene;
use crate::summary::Throttling;
use crate::summary::memory::kind_name;

const SEQUENCES: usize = 8;
/// Whether these fire depends on the host's speed.
const TIMED_RULES: [&str; 5] =
    ["page-faults", "launch-bound", "contexts-take-turns", "needless-sync", "pageable-async-copy"];

/// These parts add nothing that is compared, so runs may differ in them.
const BYSTANDERS: [&str; 4] = ["occupancy", "counters", "unified-memory", "telemetry"];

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

    /// Does nothing unless [`crate::Study::with_profile`]. `index` orders the processes.
    pub fn add(&mut self, index: usize, Studied { scene, profiler, tally, .. }: &Studied) {
        let Some(profiler) = profiler else { return };
        let mut known: FxHashMap<Named, Arc<str>> = FxHashMap::default();
        let mut name = |named| -> Arc<str> {
            known.entry(named).or_insert_with(|| text(scene, named).into()).clone()
        };
        let ranges_of = |scope| {
            scene
                .ranges
                .groups_in(scope)
                .iter()
                .map(|group| scene.ranges.group(*group).name.to_string())
        };

        for (&(metric, named, scope), &amount) in &profiler.counts {
            for range in [None].into_iter().chain(ranges_of(scope).map(Some)) {
                self.count(Subject { range, ..Subject::new(metric, &*name(named)) }, amount);
            }
        }
        for (&Alike(named, shape, _), (count, durations)) in &profiler.durations {
            if let Some(([x, y, z], [a, b, c])) = shape {
                self.count(
                    Subject::new(
                        Metric::Shapes,
                        format!("{} <<<{x},{y},{z}; {a},{b},{c}>>>", name(named)),
                    ),
                    *count,
                );
            }
            let total = durations.trimmed_mean() * durations.count as f64;
            let is_copy =
                matches!(named, Named::Other(id) if scene.names.text(id).starts_with("Memcpy"));
            if named != Named::All {
                self.time(
                    Subject::new(
                        if is_copy { Metric::CopyTime } else { Metric::KernelTime },
                        &*name(named),
                    ),
                    total,
                    durations.count,
                );
            }
            self.time(Subject::new(Metric::GpuTime, "all"), total, 0);
        }
        for (&(alike, scope), &count) in &profiler.placed {
            let each = profiler
                .durations
                .get(&alike)
                .map_or(0.0, |(_, durations)| durations.trimmed_mean());
            ranges_of(scope).for_each(|range| {
                self.time(Subject::new(Metric::RangeGpuTime, range), each * count as f64, 0)
            });
        }
        for (group, (count, durations)) in &profiler.ranges {
            let range = &*scene.ranges.group(*group).name;
            self.count(Subject::new(Metric::Ranges, range), *count);
            self.time(
                Subject::new(Metric::RangeTime, range),
                durations.trimmed_mean() * durations.count as f64,
                durations.count,
            );
            self.time(Subject::new(Metric::RangeGpuTime, range), 0.0, *count);
        }
        self.time(Subject::new(Metric::IdleTime, "all"), profiler.idle_ns as f64, 0);
        for launches in profiler.launches.values() {
            let mut launches = launches.clone();
            launches.sort_by_key(|(at, ..)| *at);
            let innermost = |scope| {
                scene
                    .ranges
                    .groups_in(scope)
                    .last()
                    .map(|group| scene.ranges.group(*group).name.clone())
            };
            let steps = launches.iter().map(|&(at, named, scope)| Step {
                name: if named == Named::All { Step::MEMSET.into() } else { name(named) },
                range: innermost(scope),
                at: Some(at.0),
            });
            self.sequences.push((
                index,
                Sequence { launches: steps.collect(), is_cut: launches.len() == SEQUENCE_LENGTH },
            ));
        }
        self.sequences.sort_by_cached_key(|(index, sequence)| {
            (
                std::cmp::Reverse(sequence.launches.len()),
                *index,
                sequence.launches.iter().map(|step| step.name.clone()).collect::<Vec<_>>(),
            )
        });
        self.sequences.truncate(SEQUENCES);
        for (&named, &(_, at)) in &profiler.seen {
            self.first_seen
                .entry(name(named).to_string())
                .and_modify(|first| *first = at.min(*first))
                .or_insert(at);
        }
        self.count(Subject::new(Metric::Processes, "all"), (!profiler.durations.is_empty()).into());
        self.add_state(index, scene);
        self.throttled.extend(tally.telemetry.throttling());
        self.warm_up = profiler.warm_up;
    }

    fn add_state(&mut self, index: usize, scene: &Scene) {
        for known in scene.contexts.values() {
            self.count(
                Subject::new(Metric::Contexts, format!("{:?}", known.created.kind).to_lowercase()),
                1,
            );
            self.gpus
                .extend(scene.devices.get(&known.created.device).map(|device| device.name.clone()));
        }
        for (id, account) in &scene.ledger.accounts {
            let Some((_, kind)) = id else { continue };
            self.count(Subject::new(Metric::PeakBytes, kind_name(*kind)), account.peak);
            let leaked = account
                .holders(false)
                .into_iter()
                .filter(|(site, _)| !crate::summary::memory::is_cached(scene, *site));
            self.count(
                Subject::new(Metric::LeakedBytes, kind_name(*kind)),
                leaked.map(|(_, amount)| amount.bytes).fold(0, u64::saturating_add),
            );
        }
        let process = &scene.process;
        let record = process
            .recorded
            .iter()
            .map(String::as_str)
            .filter(|part| !BYSTANDERS.contains(part))
            .chain(scene.has_paused.then_some("in windows"))
            .collect::<Vec<_>>()
            .join(", ");
        let cuda = process.cuda_version.clone().unwrap_or_default();
        self.environments.insert(
            index,
            Environment { gpu: String::new(), cuda, cupti: process.cupti_version, record },
        );
    }

    pub fn add_findings(&mut self, findings: &[Finding]) {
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

fn text(scene: &Scene, named: Named) -> String {
    match named {
        Named::Kernel(id) => names::stable(scene.names.text(id)),
        Named::Other(id) => scene.names.text(id).trim_start_matches("Memcpy ").into(),
        Named::Memory(kind) => kind_name(kind),
        Named::Graph => Step::GRAPH.into(),
        Named::All => "all".into(),
    }
}
