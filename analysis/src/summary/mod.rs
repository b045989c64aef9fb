//! Where the time and memory went, over any number of processes.

mod gpu;
mod hardware;
mod limits;
pub(crate) mod memory;
mod model;
pub(crate) mod paging;
mod straggler;
mod tables;
mod tally;
mod telemetry;
mod timeline;

use std::collections::BTreeMap;

use tracer_events::{ContextId, DeviceId, End, Name, Span, StreamId, ThreadId, Timestamp};

pub use self::hardware::*;
use self::limits::Limits;
pub use self::model::*;
use self::straggler::Rank;
use self::tables::{Section, Sums, spread};
pub(crate) use self::tally::Tally;
use self::timeline::Times;
use crate::distribution::Distribution;
use crate::scene::Scene;
use crate::{SCHEMA, Studied, Who, kernel_names, units};

/// A host, and a GPU's UUID or failing that its number.
type GpuKey = (String, String);

struct KnownGpu {
    name: String,
    ordinal: u32,
    /// The indexes of the processes that use it.
    users: Vec<usize>,
    times: Times,
}

/// The rows of one process.
#[derive(Default)]
struct Rows {
    notes: Vec<String>,
    process: Option<Group>,
    contexts: Vec<Group>,
    threads: Vec<Group>,
    streams: Vec<Group>,
    memory: Vec<Peak>,
    unified_memory: Vec<UnifiedMemory>,
    telemetry: Vec<Telemetry>,
}

/// Takes processes in any order, and keeps of each only its rows.
#[derive(Default)]
pub struct Summariser {
    origin: Timestamp,
    detail: Option<Grouping>,
    all: Sums,
    ranges: BTreeMap<Name, (Sums, Distribution)>,
    gpus: BTreeMap<GpuKey, KnownGpu>,
    rows: BTreeMap<usize, Rows>,
    ranks: BTreeMap<usize, Rank>,
    limits: BTreeMap<Name, Limits>,
    has_samples: bool,
    has_replays: bool,
    has_late_first_kernel: bool,
    /// Joules, and the time that they are of.
    energies: BTreeMap<GpuKey, Vec<(Span, f64)>>,
    totals: Totals,
    is_incomplete: bool,
    has_selected_range: bool,
}

fn gpu_key(scene: &Scene, device: DeviceId) -> GpuKey {
    (
        scene.process.host.clone(),
        scene.devices.get(&device).map_or(device.to_string(), |known| known.uuid.clone()),
    )
}

fn notes(Studied { scene, tally, .. }: &Studied) -> Vec<String> {
    let verdict = scene.end.as_ref().map_or("cut short".into(), End::verdict);
    let has_lost = scene
        .end
        .as_ref()
        .is_some_and(|end| end.lost.gpu_records + end.lost.missing_kernels + end.lost.untimed > 0);
    let notes = [
        (verdict != "complete").then(|| format!("the trace is {verdict}")),
        has_lost.then(|| "work that was lost counts as idle time".into()),
        scene.process.kept_from.map(|_| "the beginning of the run is left out".into()),
        scene.has_paused.then(|| "only capture windows were recorded".into()),
        (!scene.records("gpu")).then(|| "GPU work was not recorded; use --record default".into()),
        scene.records("exact-counters").then(|| "exact counters ran kernels alone and several times, so the times are not the program's own".into()),
        (tally.late > 0).then(|| {
            format!(
                "{} came too late to count wholly as busy time",
                units::counted(tally.late, "operation", "operations")
            )
        }),
    ];
    notes.into_iter().flatten().chain(scene.warnings.iter().cloned()).collect()
}

fn titled(title: String, name: Option<&Name>) -> String {
    name.map_or(title.clone(), |name| format!("{title} ({name})"))
}

impl Summariser {
    /// Times count from `origin`. The groups of `detail` get tables of their own.
    pub fn new(origin: Timestamp, detail: Option<Grouping>) -> Self {
        Self { origin, detail, ..Self::default() }
    }

    fn group(&self, grouping: Grouping, name: String, process: Option<Who>, sums: &Sums) -> Group {
        let tables = (self.detail == Some(grouping)).then(|| sums.tables());
        Group {
            name,
            process,
            totals: sums.counts.clone(),
            launch_delay: sums.launch_delay(),
            gpu_time: None,
            device_peak_bytes: None,
            host_time: None,
            tables,
        }
    }

    /// `index` orders the processes.
    pub fn add(&mut self, index: usize, studied: &Studied) {
        let Studied { scene, tally, .. } = studied;
        let (mut process, mut collectives) = (Sums::default(), 0);
        let mut contexts: BTreeMap<ContextId, Sums> =
            scene.contexts.keys().map(|id| (*id, Sums::default())).collect();
        let mut threads: BTreeMap<ThreadId, Sums> = BTreeMap::new();
        let mut streams: BTreeMap<(ContextId, StreamId), Sums> = BTreeMap::new();
        for (cell, stat) in &tally.cells {
            let (name, detail) = (scene.names.text(cell.name), self.detail);
            let add = |sums: &mut Sums, grouping| {
                sums.add(cell.section, name, stat, detail == Some(grouping))
            };
            self.all.add(cell.section, name, stat, true);
            add(&mut process, Grouping::Process);
            cell.context.inspect(|id| add(contexts.entry(*id).or_default(), Grouping::Context));
            cell.thread.inspect(|id| add(threads.entry(*id).or_default(), Grouping::Thread));
            cell.context
                .zip(cell.stream)
                .inspect(|id| add(streams.entry(*id).or_default(), Grouping::Stream));
            for group in scene.ranges.groups_in(cell.scope) {
                add(
                    &mut self.ranges.entry(scene.ranges.group(*group).name.clone()).or_default().0,
                    Grouping::Range,
                );
            }
            if cell.section == Section::Kernel && kernel_names::is_communication(name) {
                collectives += stat.durations.count;
            }
        }
        for (group, times) in &tally.range_times {
            self.ranges.entry(scene.ranges.group(*group).name.clone()).or_default().1.merge(times);
        }
        for (name, limits) in &tally.limits.kernels {
            self.limits.entry(scene.names.text(*name).clone()).or_default().merge(limits);
        }
        self.has_samples |= tally.limits.has_samples;
        self.has_replays |= scene.records("exact-counters");
        let telemetry = self.add_telemetry(studied);
        // PyTorch makes many, and uses few.
        streams.retain(|_, sums| sums.counts.gpu_ns() > 0);

        let (who, time) = (Who::from(&scene.process), self.add_gpus(index, studied).report());
        let start_ups = tally.gpus.values().filter_map(|gpu| gpu.start_up_ns);
        self.has_late_first_kernel |= start_ups.fold(0, u64::saturating_add) > time.span_ns / 10;
        let group =
            |grouping, name, sums: &Sums| self.group(grouping, name, Some(who.clone()), sums);
        let context = |id: &ContextId| {
            titled(
                format!("context {id}"),
                scene.contexts.get(id).and_then(|known| known.name.as_ref()),
            )
        };
        let stream = |id: &(ContextId, StreamId)| {
            titled(format!("context {} stream {}", id.0, id.1), scene.stream_names.get(id))
        };
        let rows = Rows {
            notes: notes(studied),
            process: Some(Group {
                gpu_time: Some(time.clone()),
                device_peak_bytes: scene.ledger.on_gpu().map(|account| account.peak),
                ..group(Grouping::Process, who.to_string(), &process)
            }),
            contexts: contexts
                .iter()
                .map(|(id, sums)| group(Grouping::Context, context(id), sums))
                .collect(),
            threads: threads
                .iter()
                .map(|(id, sums)| {
                    group(Grouping::Thread, format!("{} {id}", scene.threads.name(*id)), sums)
                })
                .collect(),
            streams: streams
                .iter()
                .map(|(id, sums)| group(Grouping::Stream, stream(id), sums))
                .collect(),
            memory: memory::peaks(scene, self.origin).collect(),
            unified_memory: tally.paging.report(scene).collect(),
            telemetry,
        };
        self.rows.insert(index, rows);
        self.ranks.insert(index, Rank { who, time, collectives });

        let last =
            scene.end.as_ref().map_or(scene.clock.now(), |end| end.at.max(scene.clock.now()));
        self.totals.duration_ns =
            self.totals.duration_ns.max(scene.filter.clip(self.origin, last).nanoseconds());
        self.totals.processes += 1;
        self.totals.launch_calls += tally.launch_calls;
        self.totals.copy_calls += tally.copy_calls;
        self.totals.contexts += scene.contexts.len() as u64;
        self.is_incomplete |= !scene.end.as_ref().is_some_and(End::is_complete);
        self.has_selected_range |= tally.has_selected_range;
    }

    fn add_telemetry(&mut self, Studied { scene, tally, .. }: &Studied) -> Vec<Telemetry> {
        let note_energy = |(device, span, telemetry): (_, Option<Span>, Telemetry)| {
            if let Some(energy) = span.zip(telemetry.energy_joules) {
                self.energies.entry(gpu_key(scene, device)).or_default().push(energy);
            }
            telemetry
        };
        tally.telemetry.report(scene).map(note_energy).collect()
    }

    fn add_gpus(&mut self, index: usize, Studied { scene, tally, .. }: &Studied) -> Times {
        let mut all = Times::default();
        for (&device, clock) in tally.gpus.iter().filter(|(_, clock)| clock.has_worked) {
            let name = scene.devices.get(&device).map_or("GPU".into(), |known| known.name.clone());
            let fresh =
                || KnownGpu { name, ordinal: device.0, users: Vec::new(), times: Times::default() };
            let gpu = self.gpus.entry(gpu_key(scene, device)).or_insert_with(fresh);
            if gpu.users.iter().all(|&user| index < user) {
                gpu.ordinal = device.0;
            }
            gpu.users.push(index);
            gpu.times.merge(&clock.times);
            all.merge(&clock.times);
        }
        all
    }

    /// Whether the range filter matched any.
    pub fn has_selected_range(&self) -> bool {
        self.has_selected_range
    }

    /// Each set of processes that have a GPU in common. Their time on it counts in full for each,
    /// unless they are studied again and given to [`Self::share`].
    pub fn sharers(&self) -> Vec<Vec<usize>> {
        let mut sets: Vec<_> = self
            .gpus
            .values()
            .map(|gpu| gpu.users.clone())
            .filter(|users| users.len() > 1)
            .collect();
        sets.iter_mut().for_each(|users| users.sort_unstable());
        sets.sort();
        sets.dedup();
        sets
    }

    /// Takes what [`Studied::timelines`] gave for each of one set of [`Self::sharers`].
    pub fn share(&mut self, processes: &[Timelines]) {
        for (key, gpu) in &mut self.gpus {
            let timelines: Vec<_> =
                processes.iter().filter_map(|process| process.0.get(key)).collect();
            if timelines.len() == gpu.users.len() {
                gpu.times = timeline::union(&timelines);
            }
        }
    }

    pub fn finish(mut self) -> Summary {
        let (mut all, mut gpus) = (Times::default(), Vec::new());
        for ((host, uuid), KnownGpu { name, ordinal, users, times }) in
            std::mem::take(&mut self.gpus)
        {
            all.merge(&times);
            gpus.push(Gpu {
                name,
                uuid,
                host,
                ordinal,
                processes: users.len() as u64,
                time: times.report(),
            });
        }
        gpus.sort_by(|a, b| (&a.host, a.ordinal).cmp(&(&b.host, b.ordinal)));
        let range = |(name, (sums, times)): (&Name, &(Sums, Distribution))| Group {
            host_time: Some(spread(times)),
            ..self.group(Grouping::Range, name.to_string(), None, sums)
        };
        let mut ranges: Vec<_> = self.ranges.iter().map(range).collect();
        ranges.sort_by_key(|range| {
            std::cmp::Reverse((
                range.totals.gpu_ns(),
                range.host_time.as_ref().map(|time| time.total_ns),
            ))
        });

        let mut summary = Summary {
            schema: SCHEMA,
            complete: !self.is_incomplete,
            notes: gather_notes(&self.rows),
            totals: Totals { work: self.all.counts.clone(), ..self.totals },
            gpu_time: all.report(),
            gpus,
            tables: self.all.tables(),
            processes: Vec::new(),
            contexts: Vec::new(),
            threads: Vec::new(),
            streams: Vec::new(),
            ranges,
            straggler: straggler::find(&self.ranks.into_values().collect::<Vec<_>>()),
            memory: Vec::new(),
            unified_memory: Vec::new(),
            telemetry: Vec::new(),
            energy_joules: self.energies.into_values().map(telemetry::energy).reduce(|a, b| a + b),
            has_replays: self.has_replays,
            has_late_first_kernel: self.has_late_first_kernel,
        };
        for row in &mut summary.tables.kernels {
            if let Some(limits) = self.limits.get(&row.name) {
                (row.occupancy, row.counters) =
                    (limits.occupancy(), limits.counters(row.spread.total_ns));
            }
        }
        // The other rows are whole graphs, which never have counters.
        let kernels = summary.tables.kernels.iter().filter(|row| row.communication.is_some());
        if self.has_samples && kernels.take(3).any(|row| row.counters.is_none()) {
            let note = "some kernels are too short or overlap too much to have samples of their own; use a shorter --sample-interval, or --exact-kernels";
            summary.notes.push(note.into());
        }
        for rows in self.rows.into_values() {
            summary.processes.extend(rows.process);
            summary.contexts.extend(rows.contexts);
            summary.threads.extend(rows.threads);
            summary.streams.extend(rows.streams);
            summary.memory.extend(rows.memory);
            summary.unified_memory.extend(rows.unified_memory);
            summary.telemetry.extend(rows.telemetry);
        }
        summary.unified_memory.sort_by_key(|one| std::cmp::Reverse(one.traffic.moved_bytes()));
        summary.memory.sort_by_key(|peak| std::cmp::Reverse(peak.peak_bytes));
        summary
    }
}

/// Each note once, with whom it is about unless that is all.
fn gather_notes(rows: &BTreeMap<usize, Rows>) -> Vec<String> {
    let mut notes: Vec<(&String, Vec<&str>)> = Vec::new();
    for (rows, note) in
        rows.values().flat_map(|rows| rows.notes.iter().map(move |note| (rows, note)))
    {
        let who = rows.process.as_ref().map_or("", |process| &process.name);
        match notes.iter_mut().find(|(known, _)| *known == note) {
            Some((_, about)) => about.push(who),
            None => notes.push((note, vec![who])),
        }
    }
    let line = |(note, about): (&String, Vec<&str>)| match about.len() {
        all if all == rows.len() => note.clone(),
        1 => format!("{}: {note}", about[0]),
        many => format!("{} and {} more: {note}", about[0], many - 1),
    };
    notes.into_iter().map(line).collect()
}

/// What one process had each GPU do.
pub struct Timelines(BTreeMap<GpuKey, timeline::Timeline>);

impl Studied {
    /// Empty unless [`crate::Study::with_timelines`].
    pub fn timelines(self) -> Timelines {
        let used = self.tally.gpus.into_iter().filter(|(_, clock)| clock.has_worked);
        Timelines(
            used.filter_map(|(device, clock)| {
                Some((gpu_key(&self.scene, device), clock.timeline?))
            })
            .collect(),
        )
    }
}
