//! Turns raw records into events. It runs on the writer's thread, and has no I/O with CUDA.
//!
//! Host records come in time order across threads. Activity records come late and unordered, but
//! never before the call that caused them.
#![forbid(unsafe_code)]

mod calls;
mod communication;
mod contexts;
mod counted;
mod destroyed_handles;
mod effects;
mod generations;
mod gpu;
mod graphs;
mod idle;
mod kernel_names;
mod kernels;
mod launches;
mod managed;
mod memory;
mod outcomes;
mod pauses;
mod pools;
mod pytorch;
mod ranges;
mod sites;
mod stacks;
mod streams;
mod tensors;
mod threads;

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use tracer_events::{
    ContextEnding, DeviceId, End, Event, Loss, Losses, Multiprocessor, NotRecorded, Omitted, Span,
    Stack, Timestamp, Totals,
};
use tracer_settings::{LaterPart, Part, Parts};

use self::communication::CommunicationNames;
use self::contexts::Contexts;
use self::counted::Counting;
use self::destroyed_handles::DestroyedHandles;
use self::generations::Generations;
use self::gpu::{PlacedOp, StreamClocks};
use self::graphs::Graphs;
use self::idle::Idle;
use self::kernel_names::KernelNames;
use self::launches::Launches;
use self::managed::Managed;
use self::memory::LiveMemory;
use self::outcomes::Synchronised;
use self::pauses::Pauses;
use self::pools::Pools;
use self::ranges::Ranges;
use self::sites::Sites;
use self::stacks::{Samples, Stacks};
use self::streams::Streams;
use self::tensors::LiveTensors;
use self::threads::Threads;
use crate::record::{Activity, Nvtx, Record, StackId, Stamped};

/// How far CUPTI's conversion of GPU time may put an operation before its call.
const CLOCK_SKEW_NS: u64 = 1_000_000;
/// What these report comes up to this much late, and belongs to no call.
const PROBED: [Part; 3] = [Part::Counters, Part::UnifiedMemory, Part::Telemetry];
const PROBE_LAG_NS: u64 = 600_000_000;
const THE_END: Timestamp = Timestamp(u64::MAX);

pub struct Timeline {
    parts: Parts,
    started: Timestamp,
    pauses: Pauses,
    /// Written before the threads' events, which refer to them.
    facts: Vec<Event>,
    /// Written after the threads' events, so that an arrow's start comes first in the file.
    late: Vec<Event>,
    /// Empty between batches, and kept for its allocation.
    operations: Vec<PlacedOp>,
    threads: Threads,
    contexts: Contexts,
    streams: Streams,
    ranges: Ranges,
    launches: Launches,
    kernel_names: KernelNames,
    stream_clocks: StreamClocks,
    multiprocessors: FxHashMap<DeviceId, Multiprocessor>,
    counting: Counting,
    memory: LiveMemory,
    managed: Managed,
    pools: Pools,
    idle: Idle,
    synchronised: Synchronised,
    destroyed_handles: DestroyedHandles,
    stacks: Stacks,
    known_stacks: Generations<StackId, Stack>,
    samples: Samples,
    sites: Sites,
    communication_names: CommunicationNames,
    tensors: BTreeMap<DeviceId, LiveTensors>,
    failed_allocations: u32,
    graphs: Graphs,
    /// Code has been unloaded, after which a kernel's record can have the wrong name.
    has_unloaded: bool,
    warned_of_names: bool,
    /// What has been said to be not recorded.
    omissions: FxHashSet<String>,
    /// The time of the last host record.
    latest: Timestamp,
    /// CUPTI has delivered every record that it made before this.
    delivered: Timestamp,
    /// Some records may have been made only for another profiler.
    is_shared: bool,
    /// What `delivered` was when launches were last settled.
    settled: Timestamp,
    /// Very many launches wait behind a long kernel, and nothing has come since they were looked at.
    is_stalled: bool,
    unreported_is_full: bool,
    watermark: Timestamp,
    totals: Totals,
    lost: Losses,
    /// Not yet written.
    newly_lost: Losses,
}

impl Timeline {
    pub fn new(parts: Parts, started: Timestamp, recording: bool) -> Self {
        let mut timeline = Self {
            parts,
            started,
            pauses: Pauses {
                since: None,
                last: None,
                has_recorded: recording,
                records_between_windows: parts.has_later(LaterPart::BetweenWindows),
            },
            facts: Vec::new(),
            late: Vec::new(),
            operations: Vec::new(),
            threads: Threads::default(),
            contexts: Contexts::default(),
            streams: Streams::default(),
            ranges: Ranges::default(),
            launches: Launches::default(),
            kernel_names: KernelNames::default(),
            stream_clocks: StreamClocks::default(),
            multiprocessors: FxHashMap::default(),
            counting: Counting::default(),
            memory: LiveMemory::default(),
            managed: Managed::default(),
            pools: Pools::default(),
            idle: Idle::default(),
            synchronised: Synchronised::default(),
            destroyed_handles: DestroyedHandles::default(),
            stacks: Stacks::default(),
            known_stacks: Generations::default(),
            samples: Samples::default(),
            sites: Sites::default(),
            communication_names: CommunicationNames::default(),
            tensors: BTreeMap::new(),
            failed_allocations: 0,
            graphs: Graphs::default(),
            has_unloaded: false,
            warned_of_names: false,
            omissions: FxHashSet::default(),
            latest: started,
            delivered: started,
            is_shared: false,
            settled: started,
            is_stalled: false,
            unreported_is_full: false,
            watermark: started,
            totals: Totals::default(),
            lost: Losses::default(),
            newly_lost: Losses::default(),
        };
        timeline.set_recording(recording, started);
        timeline
    }

    pub fn count_lost(&mut self, host_records: u64, gpu_records: u64, now: Timestamp) {
        self.newly_lost.add(Losses { host_records, gpu_records, ..Losses::default() });
        if gpu_records > 0 {
            self.idle.unknown(self.watermark, now);
        }
    }

    pub fn host(&mut self, records: impl Iterator<Item = Stamped>) {
        for Stamped { at, thread, record } in records {
            let at = self.threads.get(thread).advance(at);
            self.latest = self.latest.max(at);
            match record {
                Record::Target { kernel, stream } => self.target(thread, kernel, stream),
                Record::Enter { call, depth, correlation, graph, site } => {
                    self.enter(thread, at, call, depth, correlation, graph);
                    self.place_call(thread, call, site);
                }
                Record::Allocated(allocation) => self.allocate(thread, at, allocation),
                Record::Freed { space, address, entered } => {
                    self.free(thread, Span::new(entered.min(at), at), space, address)
                }
                Record::Tensor(change) => self.change_tensor(at, change),
                Record::ProgrammaticLaunch => {
                    if let Some(pending) = self.open_launch(thread) {
                        pending.attributes.get_or_insert_default().programmatic = true;
                    }
                }
                Record::Exit(exit) => self.exit(thread, at, exit),
                Record::CommunicationBegin { name, site, transfer } => {
                    self.begin_communication(thread, at, name, site, transfer.map(|raw| *raw))
                }
                Record::Transfer(raw) => self.mark_transfer(thread, at, *raw),
                Record::Carries(transfer) => self.carry(thread, *transfer),
                Record::CommunicationEnd(status) => self.end_communication(thread, at, status),
                Record::Effect(effect) => self.effect(thread, at, *effect),
                _ if !self.parts.has(Part::Nvtx) => {}
                Record::Push(text, depth) => self.nvtx(thread, at, Nvtx::Push(text.into(), depth)),
                Record::Pop(domain, depth) => self.nvtx(thread, at, Nvtx::Pop(domain, depth)),
                Record::Nvtx(nvtx) => self.nvtx(thread, at, *nvtx),
            }
        }
    }

    pub fn activities(&mut self, activities: impl Iterator<Item = Activity>, now: Timestamp) {
        let mut operations = std::mem::take(&mut self.operations);
        for activity in activities {
            match activity {
                Activity::Gpu(operation) => operations.extend(self.place_operation(operation, now)),
                Activity::Device(device, multiprocessor) => {
                    if self.multiprocessors.insert(device.id, multiprocessor).is_none() {
                        self.facts.push(Event::Device(*device));
                    }
                }
                Activity::Paging(paging) => self.late.extend(self.managed.tie(paging)),
                Activity::Samples(samples) => {
                    self.late.extend(samples.into_iter().map(Event::Sample))
                }
                Activity::HostSamples(round) => self.samples.add(*round),
                Activity::KernelSamples(samples) => self.facts.push(Event::KernelSamples(samples)),
                Activity::DroppedKernelSamples(dropped) => {
                    self.facts.push(Event::DroppedKernelSamples(dropped))
                }
                Activity::Module(work) => self.facts.push(Event::Module(work)),
                // CUPTI's own threads cost the program nothing.
                Activity::Overhead(overhead) if !self.threads.knows(overhead.thread) => {}
                Activity::Overhead(overhead) => self.overhead(overhead),
                Activity::Pool { at, device, address, change } => {
                    self.pools.add(at, device, address, change)
                }
            }
        }
        self.add_operations(&mut operations, now);
        self.operations = operations;
    }

    pub fn has_recorded(&self) -> bool {
        self.pauses.has_recorded
    }

    pub fn latest(&self) -> Timestamp {
        self.latest
    }

    /// Says what the records that come next amount to.
    pub fn note_delivery(&mut self, whole_until: Timestamp, is_shared: bool) {
        (self.delivered, self.is_shared) = (whole_until, is_shared);
    }

    pub fn advance(&mut self, now: Timestamp) {
        self.abandon_unfollowed_launches();
        let delivered = self.delivered;
        let is_news = std::mem::replace(&mut self.settled, delivered) != delivered;
        self.is_stalled = !is_news && self.launches.is_crowded();
        if self.is_stalled {
            return self.write_losses(now);
        }
        // CUPTI makes a record at some point during its call, by when the work may have started.
        let watermark = self.launches.earliest_unsettled(delivered).minus(CLOCK_SKEW_NS);
        let is_probed = PROBED.into_iter().any(|part| self.parts.has(part));
        let watermark = if is_probed { watermark.min(now.minus(PROBE_LAG_NS)) } else { watermark };
        self.settle(delivered, watermark.min(self.samples.written_until(now)), now);
    }

    /// Takes the host samples whose frames have been named, or without a time all.
    pub fn release_samples(&mut self, now: Option<Timestamp>) {
        self.samples.release(now, |thread| self.threads.knows(thread), &mut self.late);
    }

    fn settle(&mut self, delivered: Timestamp, watermark: Timestamp, now: Timestamp) {
        if let Some((lost, since)) = self.launches.evict(delivered, delivered == THE_END) {
            self.newly_lost.add(lost);
            self.idle.unknown(since, now);
        }
        self.graphs.forget_launches(|correlation| self.launches.has(correlation));
        self.write_losses(now);
        self.pools.advance(watermark.max(self.watermark), &mut self.late);
        if watermark > self.watermark {
            self.watermark = watermark;
            self.managed.forget_before(watermark);
            let gaps = self.idle.advance(watermark, self.pauses.since);
            if self.parts.has(Part::Idle) {
                self.late.extend(gaps);
            } else if self.idle.launches_itself {
                // Reports cannot tell these from idle time by themselves.
                self.late.extend(gaps.into_iter().filter(|gap| !matches!(gap, Event::Idle { .. })));
            }
            self.late.push(Event::Watermark(watermark.min(now)));
        }
    }

    fn write_losses(&mut self, now: Timestamp) {
        if self.newly_lost.any() {
            self.lost.add(self.newly_lost);
            self.late
                .push(Event::Loss(Loss { at: now, lost: std::mem::take(&mut self.newly_lost) }));
        }
    }

    /// Each message is written once.
    fn not_recorded(&mut self, at: Timestamp, what: Omitted, message: String) {
        if self.omissions.insert(message.clone()) {
            self.facts.push(Event::NotRecorded(NotRecorded::new(at, what, message)));
        }
    }

    pub fn warn(&mut self, at: Timestamp, message: String) {
        self.facts.push(Event::Warning { at, message });
    }

    /// Threads can be renamed at any time, and nothing tells us.
    pub fn refresh_thread_names(&mut self, now: bool) {
        self.threads.refresh_names(now, &mut self.facts);
    }

    /// Closes what the end of the program closes. Calls and ranges that are open stay so.
    pub fn finish(&mut self, at: Timestamp) {
        for context in self.contexts.alive() {
            self.end_context(context, at, None, ContextEnding::Exit);
        }
        if self.saw_no_work() && self.launches.silent_graphs > 0 {
            self.count_lost(0, self.launches.silent_graphs, at);
        }
        self.settle(THE_END, THE_END, at);
    }

    /// The events that would close the same, for an end that may yet be taken back.
    pub fn closing(&mut self, at: Timestamp) -> Vec<Event> {
        let bound = self.threads.alive().filter(|(_, thread)| thread.current.is_some());
        let unbinds = bound.map(|(thread, _)| Event::Unbind { thread, at });
        let end =
            |context| Event::ContextEnd { context, at, thread: None, how: ContextEnding::Exit };
        unbinds.chain(self.contexts.alive().into_iter().map(end)).collect()
    }

    pub fn end(&self, at: Timestamp, failure: Option<String>) -> End {
        let mut lost = self.lost;
        lost.add(self.newly_lost);
        lost.add(self.launches.outstanding());
        End { at, totals: self.totals, lost, failure, writer_cpu_ns: 0 }
    }

    fn saw_no_work(&self) -> bool {
        self.totals.operations() + self.lost.untimed + self.newly_lost.untimed == 0
    }

    /// Work was launched, and none of it was reported.
    pub fn cupti_was_silent(&self) -> bool {
        self.saw_no_work() && self.lost.missing_kernels + self.launches.silent_graphs > 0
    }

    /// Hands over the events so far, grouped as they compress best.
    pub fn drain<E>(&mut self, mut write: impl FnMut(&Event) -> Result<(), E>) -> Result<(), E> {
        let mut write_all =
            |events: &mut Vec<Event>| events.drain(..).try_for_each(|event| write(&event));
        write_all(&mut self.facts)?;
        self.threads.drain(&mut write_all)?;
        write_all(&mut self.late)
    }
}
