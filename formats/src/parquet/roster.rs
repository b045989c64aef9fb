//! The small tables, which are known only at the end: the process, its GPUs, contexts and names.

use std::collections::BTreeMap;

use anyhow::Result;
use tracer_analysis::summary::Summariser;
use tracer_analysis::{Filter, Study};
use tracer_events::{ContextId, Device, DeviceId, End, Event, Name, Process, StreamId, ThreadId};

use super::rows::{Gpu, Lifetime, Run, Stream, Thread};
use super::table::{Finished, Partition, Table};

pub struct Roster {
    process: Process,
    end: Option<End>,
    /// For the figures that SQL could hardly work out, such as why a GPU was idle.
    study: Study,
    devices: BTreeMap<DeviceId, Device>,
    threads: BTreeMap<ThreadId, Name>,
    streams: BTreeMap<(ContextId, StreamId), Name>,
    contexts: BTreeMap<ContextId, Lifetime>,
    context_names: BTreeMap<ContextId, Name>,
}

impl Roster {
    pub fn new() -> Self {
        let (process, end, devices, threads, streams, contexts, context_names) = Default::default();
        let study = Study::new(Filter::default());
        Self { process, end, study, devices, threads, streams, contexts, context_names }
    }

    pub fn device_of(&self, context: ContextId) -> Option<DeviceId> {
        self.contexts.get(&context).map(|life| life.context.device)
    }

    pub fn add(&mut self, event: Event) {
        match &event {
            Event::Process(process) => self.process = (**process).clone(),
            Event::End(end) => self.end = Some(end.clone()),
            Event::Device(device) => _ = self.devices.insert(device.id, device.clone()),
            Event::Thread { id, name } => _ = self.threads.insert(*id, name.clone()),
            Event::StreamName { context, stream, name } => {
                self.streams.insert((*context, *stream), name.clone());
            }
            Event::Context(context) => {
                let life =
                    Lifetime { context: context.clone(), name: None, cost: None, ended: None };
                self.contexts.insert(context.id, life);
            }
            Event::ContextName { context, name } => {
                self.context_names.insert(*context, name.clone());
            }
            Event::ContextCost { context, bytes, .. } => {
                self.contexts.entry(*context).and_modify(|life| life.cost = Some(*bytes));
            }
            Event::ContextEnd { context, at, how, .. } => {
                self.contexts.entry(*context).and_modify(|life| life.ended = Some((*at, *how)));
            }
            _ => {}
        }
        self.study.add(event);
    }

    /// The file of `processes` comes last.
    pub fn finish(mut self, partition: &Partition) -> Result<[Finished; 5]> {
        let mut summariser = Summariser::new(self.process.origin(), None);
        summariser.add(0, &self.study.finish());
        let summary = summariser.finish();

        let mut gpus: Vec<_> = (summary.gpus.into_iter())
            .map(|gpu| (DeviceId(gpu.ordinal), Some(gpu.time)))
            .map(|(id, time)| Gpu { id, device: self.devices.remove(&id), time })
            .collect();
        let unused = self.devices.into_iter();
        gpus.extend(unused.map(|(id, device)| Gpu { id, device: Some(device), time: None }));
        let named = |(id, life)| Lifetime { name: self.context_names.remove(&id), ..life };
        let stream = |((context, stream), name)| Stream(context, stream, name);
        let run = Run {
            process: self.process,
            end: self.end,
            duration_ns: summary.totals.duration_ns,
            notes: summary.notes,
            device_peak_bytes: summary.processes.first().and_then(|only| only.device_peak_bytes),
        };
        Ok([
            Table::create(partition)?.finish(gpus)?,
            Table::create(partition)?.finish(self.contexts.into_iter().map(named))?,
            Table::create(partition)?
                .finish(self.threads.into_iter().map(|(id, name)| Thread(id, name)))?,
            Table::create(partition)?.finish(self.streams.into_iter().map(stream))?,
            Table::create(partition)?.finish([run])?,
        ])
    }
}
