//! Which location each of a process's events goes to.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anyhow::Result;
use tracer_analysis::Who;
use tracer_events::{
    ContextId, DeviceId, Event, GpuOp, Name, Place, Process, StreamId, ThreadId, Timestamp, Work,
};
use tracer_otf2::{LocationKind, Role};

use super::catalogue::{BYTES, CORRELATION, Catalogue};
use super::track::{Owner, Track};
use crate::series::{Reading, Series};

/// Beyond this many, operations stop waiting for the watermark.
const MOST_WAITING: usize = 400_000;

/// Locations for things that can overlap: each goes to the first that is free.
type Lanes<'a> = Vec<Track<'a>>;

#[derive(Default)]
pub struct Timeline<'a> {
    group: u32,
    last: u64,
    is_complete: bool,
    gpus: BTreeMap<DeviceId, u32>,
    gpu_names: BTreeMap<DeviceId, String>,
    thread_names: BTreeMap<ThreadId, Name>,
    stream_names: BTreeMap<(ContextId, StreamId), Name>,
    threads: BTreeMap<ThreadId, Track<'a>>,
    streams: BTreeMap<Place, Lanes<'a>>,
    /// Start/end ranges, and pauses.
    ranges: Lanes<'a>,
    /// Each has a location of its own, since only one series is sure to be in time order.
    series: BTreeMap<Series, (Track<'a>, u32)>,
    waiting: Vec<GpuOp>,
}

fn free_lane<'l, 'a>(
    lanes: &'l mut Lanes<'a>,
    at: Timestamp,
    open: impl FnOnce() -> Result<Track<'a>>,
) -> Result<&'l mut Track<'a>> {
    let index = lanes.iter().position(|lane| lane.is_free(at.0)).unwrap_or(lanes.len());
    if index == lanes.len() {
        lanes.push(open()?);
    }
    Ok(&mut lanes[index])
}

fn titled(title: String, name: Option<impl std::fmt::Display>) -> String {
    name.map_or(title.clone(), |name| format!("{title} ({name})"))
}

impl<'a> Timeline<'a> {
    pub fn new(process: &Process, catalogue: &mut Catalogue) -> Self {
        let group = catalogue.process(Who::from(process).to_string(), &process.host);
        catalogue.cover(process.origin().0);
        Self { group, last: process.origin().0, ..Self::default() }
    }

    fn thread(&mut self, id: ThreadId, catalogue: &mut Catalogue<'a>) -> Result<&mut Track<'a>> {
        Ok(match self.threads.entry(id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(catalogue.open(LocationKind::Thread, self.group)?),
        })
    }

    fn end_thread(&mut self, id: ThreadId, at: u64, catalogue: &mut Catalogue) -> Result<()> {
        let name = titled(format!("Thread {id}"), self.thread_names.remove(&id));
        self.threads.remove(&id).map_or(Ok(()), |track| catalogue.close(track, name, at))
    }

    fn gpu(&mut self, id: DeviceId, catalogue: &mut Catalogue) -> u32 {
        let name = || titled(format!("GPU {id}"), self.gpu_names.get(&id));
        *self.gpus.entry(id).or_insert_with(|| catalogue.gpu(name(), self.group))
    }

    fn start(
        &mut self,
        at: Timestamp,
        owner: Owner,
        region: u32,
        catalogue: &mut Catalogue<'a>,
    ) -> Result<()> {
        let open = || catalogue.open(LocationKind::Thread, self.group);
        free_lane(&mut self.ranges, at, open)?.enter(at.0, owner, region, &[])
    }

    fn end(&mut self, at: Timestamp, owner: &Owner) -> Result<()> {
        let lane = self.ranges.iter_mut().find(|lane| lane.holds(owner));
        lane.map_or(Ok(()), |lane| lane.leave(at.0, owner))
    }

    fn sample(&mut self, sample: Reading, catalogue: &mut Catalogue<'a>) -> Result<()> {
        let group = sample.series.device.map_or(self.group, |id| self.gpu(id, catalogue));
        let (track, metric) = match self.series.entry(sample.series) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let track = catalogue.open(LocationKind::Metric, group)?;
                let metric = catalogue.metric(new.key(), &track, group);
                new.insert((track, metric))
            }
        };
        // A metric cannot have a gap.
        track.sample(sample.at.0, *metric, sample.value.unwrap_or(0.0))
    }

    /// Writes the operations that began before `until`.
    fn release(&mut self, until: Timestamp, catalogue: &mut Catalogue<'a>) -> Result<()> {
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.sort_by_key(|operation| operation.span);
        let count = waiting.partition_point(|operation| operation.span.start < until);
        for GpuOp { place, span, correlation, work, .. } in waiting.drain(..count) {
            let bytes = match &work {
                Work::Memcpy(copy) => Some(copy.bytes),
                Work::Memset { bytes, .. } => Some(*bytes),
                _ => None,
            };
            let role = if bytes.is_some() { Role::Transfer } else { Role::Kernel };
            let (region, gpu) =
                (catalogue.region(role, work.name()), self.gpu(place.device, catalogue));
            let attributes = [(CORRELATION, correlation.0), (BYTES, bytes.unwrap_or(0))];
            let attributes = &attributes[..1 + usize::from(bytes.is_some())];
            let open = || catalogue.open(LocationKind::Stream, gpu);
            let lane = free_lane(self.streams.entry(place).or_default(), span.start, open)?;
            lane.visit(span.start.0, span.end.0, region, attributes)?;
        }
        self.waiting = waiting;
        Ok(())
    }

    pub fn add(&mut self, event: Event, catalogue: &mut Catalogue<'a>) -> Result<()> {
        // In an excerpt, these can be from long before it.
        let is_shown = !matches!(event, Event::Watermark(_) | Event::Context(_));
        if let Some(span) = event.span().filter(|_| is_shown) {
            self.last = self.last.max(span.end.0);
            [span.start.0, span.end.0].into_iter().for_each(|at| catalogue.cover(at));
        }
        match event {
            Event::Device(device) => _ = self.gpu_names.insert(device.id, device.name),
            Event::Thread { id, name } => _ = self.thread_names.insert(id, name),
            Event::StreamName { context, stream, name } => {
                self.stream_names.insert((context, stream), name);
            }
            Event::ThreadEnd { id, at } => self.end_thread(id, at.0, catalogue)?,
            Event::CallBegin(call) => {
                let region = catalogue.region(Role::Call, &call.name);
                let id = call.launches.map(|launches| (CORRELATION, launches.correlation.0));
                let thread = self.thread(call.thread, catalogue)?;
                thread.enter(call.at.0, Owner::Call, region, id.as_slice())?;
            }
            Event::CallEnd(call) => {
                self.thread(call.thread, catalogue)?.leave(call.at.0, &Owner::Call)?
            }
            Event::Push(note) => {
                let (region, owner) =
                    (catalogue.region(Role::Range, &note.name), Owner::Push(note.domain));
                self.thread(note.thread, catalogue)?.enter(note.at.0, owner, region, &[])?;
            }
            Event::Pop { thread, at, domain } => {
                self.thread(thread, catalogue)?.leave(at.0, &Owner::Push(domain))?
            }
            Event::Mark(note) => {
                let region = catalogue.region(Role::Range, &note.name);
                self.thread(note.thread, catalogue)?.visit(note.at.0, note.at.0, region, &[])?;
            }
            Event::RangeStart(id, note) => {
                let region = catalogue.region(Role::Range, &note.name);
                self.start(note.at, Owner::Range(id), region, catalogue)?;
            }
            Event::RangeEnd { id, at, .. } => self.end(at, &Owner::Range(id))?,
            Event::Pause(at) => {
                let region = catalogue.region(Role::Gap, "Not recording");
                self.start(at, Owner::Pause, region, catalogue)?;
            }
            Event::Resume(at) => self.end(at, &Owner::Pause)?,
            Event::Gpu(operation) => {
                self.waiting.push(operation);
                if self.waiting.len() >= MOST_WAITING {
                    self.release(Timestamp(u64::MAX), catalogue)?;
                }
            }
            Event::Watermark(at) => self.release(at, catalogue)?,
            Event::End(end) => self.is_complete = end.is_complete(),
            other => Reading::of(&other).map_or(Ok(()), |sample| self.sample(sample, catalogue))?,
        }
        Ok(())
    }

    pub fn finish(mut self, catalogue: &mut Catalogue<'a>) -> Result<()> {
        self.release(Timestamp(u64::MAX), catalogue)?;
        while let Some(&id) = self.threads.keys().next() {
            self.end_thread(id, self.last, catalogue)?;
        }
        let stream = |(Place { context, stream, .. }, lanes)| {
            let title = format!("Context {context} stream {stream}");
            (titled(title, self.stream_names.get(&(context, stream))), lanes)
        };
        let series = |(Series { name, context, .. }, (track, _))| {
            (titled(name, context.map(|id| format!("context {id}"))), vec![track])
        };
        let streams = self.streams.into_iter().map(stream);
        let ranges = ("Start/end ranges".into(), self.ranges);
        for (name, lanes) in streams.chain(self.series.into_iter().map(series)).chain([ranges]) {
            for (number, lane) in (1..).zip(lanes) {
                let name =
                    if number == 1 { name.clone() } else { format!("{name}, lane {number}") };
                catalogue.close(lane, name, self.last)?;
            }
        }
        if !self.is_complete {
            catalogue.definitions.groups[self.group as usize].name += ", incomplete";
        }
        Ok(())
    }
}
