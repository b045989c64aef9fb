//! The edges of the GPU's work, and of the calls that launch it or wait for it.

use rustc_hash::FxHashMap;
use tracer_events::{Direction, Span, Timestamp};

use super::graph::{Cause, Graph};
use super::latency::{Input, Latencies, Latency, MOST_NS};
use super::points::Points;
use super::queue::{Queue, Room};
use super::streams::Streams;
use crate::audit::BLOCKING_BYTES;
use crate::explain::record::window::{Call, Stream, Window, covered_ns};
use crate::model::CallKind;

/// A graph's node that starts later than this after the one before it on its stream waited for another.
const NODE_GAP_NS: u64 = 5000;

pub struct GpuEdges<'a> {
    window: &'a Window,
    points: &'a Points,
    pub streams: Streams,
    pub queue: Queue,
    latencies: Latencies,
    /// All operations, by their end.
    ends: Vec<(Timestamp, usize)>,
}

/// Whether the call returns only once its copy is nearly done.
pub fn is_blocking_copy(window: &Window, call: &Call) -> bool {
    let Some(work) = window.work_of(call).filter(|_| call.kind.copies()) else { return false };
    work.copy.is_some_and(|copy| {
        let is_synchronous = call.kind == CallKind::BlockingCopy;
        let may_block = match copy.direction {
            Direction::DeviceToHost => is_synchronous || copy.is_pageable,
            Direction::HostToDevice => {
                is_synchronous || copy.is_pageable && copy.bytes > BLOCKING_BYTES
            }
            _ => false,
        };
        may_block && call.span.end >= work.span.start
    })
}

/// Whether the call returns only once earlier work has ended.
pub fn is_wait(window: &Window, call: &Call) -> bool {
    call.kind.waits() || call.kind == CallKind::Frees && !window.names[call.name].ends_with("Async")
}

impl<'a> GpuEdges<'a> {
    pub fn new(graph: &Graph, window: &'a Window, points: &'a Points) -> Self {
        let operations = window.operations.iter().enumerate();
        let mut ends: Vec<_> = operations.map(|(index, one)| (one.span.end, index)).collect();
        ends.sort();
        let first = window.steps.iter().position(|step| step.counts).unwrap_or(0);
        let (streams, latencies) =
            (Streams::default(), Latencies::new(graph.measured[points.steps[first][0]]));
        Self { window, points, streams, queue: Queue::new(window), latencies, ends }
    }

    fn after(&self, operation: usize, cause: Cause, latency: Latency) -> Input {
        Input { from: self.points.end(operation), cause, latency }
    }

    /// If the inputs do not explain when `to` came, an operation that ended just then does. So it is
    /// with the default stream's implicit waits, with events that a capture lacks, and with a full GPU.
    fn join(
        &mut self,
        graph: &mut Graph,
        mut inputs: Vec<Input>,
        to: usize,
        like: (Cause, Latency),
    ) {
        let at = self.points.in_trace(graph.measured[to]);
        let waited = Latencies::wait_ns(graph, &inputs, to);
        let is_others_turn = waited.is_some_and(|wait| {
            let wait = Span::new(at.minus(wait as u64), at);
            2 * covered_ns(&self.window.shared_work, wait) > wait.nanoseconds()
        });
        if waited.is_none_or(|wait| wait > MOST_NS) {
            let ended = &self.ends[..self.ends.partition_point(|(end, _)| *end < at)];
            let last = ended.last().filter(|(end, _)| at.since(*end) as f64 <= MOST_NS);
            inputs.extend(last.map(|(_, last)| self.after(*last, like.0, like.1)));
        }
        self.latencies.join(graph, self.points.process, &inputs, to, is_others_turn);
    }

    /// `earlier` are the operations that it must wait for.
    fn add_operation(&mut self, graph: &mut Graph, index: usize, earlier: &[usize]) {
        let (points, operation) = (self.points, &self.window.operations[index]);
        let follows = (Cause::Stream(index), Latency::Stream);
        let mut inputs: Vec<_> =
            earlier.iter().map(|earlier| self.after(*earlier, follows.0, follows.1)).collect();
        match operation.call.map(|call| (call, &self.window.calls[call])) {
            Some((call, made))
                if made.span.end > operation.span.start || is_blocking_copy(self.window, made) =>
            {
                let (from, cause) = (points.entry(call), Cause::Call(call));
                inputs.push(Input { from, cause, latency: Latency::Work });
            }
            Some((call, _)) => {
                let (from, cause) = (points.exit(call), Cause::Launch(index));
                inputs.push(Input { from, cause, latency: Latency::Launch });
            }
            None => graph.add_edge(
                points.origin,
                points.start(index),
                points.process,
                Cause::Order,
                0.0,
            ),
        }
        self.join(graph, inputs, points.start(index), follows);
        let (run, ns) = (Cause::Run(index), operation.span.nanoseconds() as f64);
        graph.add_edge(points.start(index), points.end(index), points.process, run, ns);
    }

    /// A trace has no edges of a CUDA graph, only the streams and the times of its nodes. A node
    /// that its stream does not explain follows the last to end. A branch that nothing is seen to
    /// wait for joins at the first node that starts after it, so gains are rather under- than overstated.
    fn add_nodes(&mut self, graph: &mut Graph, nodes: &[usize]) {
        let window = self.window;
        let span = |index: usize| window.operations[index].span;
        let launching = window.operations[nodes[0]].stream;
        let before = self.streams.tail(launching).to_vec();
        let last_on: FxHashMap<Stream, usize> =
            nodes.iter().map(|node| (window.operations[*node].stream, *node)).collect();
        let (mut lasts, mut loose) = (FxHashMap::<Stream, usize>::default(), Vec::<usize>::new());
        for &node in nodes {
            let (stream, start) = (window.operations[node].stream, span(node).start);
            let own = lasts.insert(stream, node);
            let mut earlier = Vec::from_iter(own);
            if own.is_none_or(|own| start.since(span(own).end) > NODE_GAP_NS) {
                let ended = self.ends[..self.ends.partition_point(|(end, _)| *end <= start)].last();
                let ended = ended.map(|(_, index)| *index).filter(|index| *index != node);
                earlier.extend(ended.filter(|index| nodes.binary_search(index).is_ok()));
            }
            earlier.extend(loose.extract_if(.., |last| span(*last).end <= start));
            if own.is_none() {
                earlier.extend(&before);
            }
            self.add_operation(graph, node, &earlier);
            loose.extend((last_on[&stream] == node).then_some(node));
        }
        if let Some(&last) = nodes.iter().max_by_key(|node| span(**node).end) {
            self.streams.launch(window, launching, last);
        }
    }

    fn add_launched(&mut self, graph: &mut Graph, operations: &[usize]) {
        if operations.len() > 1 && self.window.operations[operations[0]].is_in_graph {
            return self.add_nodes(graph, operations);
        }
        for &index in operations {
            let stream = self.window.operations[index].stream;
            let earlier = self.streams.tail(stream).to_vec();
            self.add_operation(graph, index, &earlier);
            self.streams.launch(self.window, stream, index);
        }
    }

    /// Takes the calls in their order.
    pub fn add_call(&mut self, graph: &mut Graph, index: usize) {
        let (window, points) = (self.window, self.points);
        let (call, entry, exit) = (&window.calls[index], points.entry(index), points.exit(index));
        let (own, wait) = (Cause::Call(index), Cause::Wait(index));
        self.add_launched(graph, &call.operations);
        self.streams.follow(window, call);
        if is_wait(window, call) {
            let awaited = self.streams.awaited(window, call).into_iter();
            let mut inputs: Vec<_> =
                awaited.map(|one| self.after(one, wait, Latency::Wake)).collect();
            let latency = if call.kind.waits() { Latency::Check } else { Latency::Work };
            let waited = Latencies::wait_ns(graph, &inputs, exit);
            // A free does its own work once it has waited.
            match waited.filter(|wait_ns| *wait_ns < call.span.nanoseconds() as f64) {
                Some(work_ns) if latency == Latency::Work => {
                    let free = graph.add_point(graph.measured[exit] - work_ns);
                    for input in inputs
                        .iter()
                        .filter(|input| graph.measured[input.from] <= graph.measured[free])
                        .collect::<Vec<_>>()
                    {
                        graph.add_edge(input.from, free, points.process, wait, 0.0);
                    }
                    graph.add_edge(entry, free, points.process, Cause::Order, 0.0);
                    graph.add_edge(free, exit, points.process, own, work_ns);
                }
                _ => {
                    inputs.push(Input { from: entry, cause: own, latency });
                    self.join(graph, inputs, exit, (wait, Latency::Wake));
                }
            }
            return;
        }
        let mut own_ns = call.span.nanoseconds();
        let mut wait_for = |operation: usize, cause, keeps_delay: bool| {
            let from = points.end(operation);
            let ns = if keeps_delay { graph.measured[exit] - graph.measured[from] } else { 0.0 };
            graph.add_edge(from, exit, points.process, cause, ns);
        };
        if let Some(&last) = call.operations.last().filter(|_| is_blocking_copy(window, call)) {
            wait_for(last, wait, true);
            own_ns = own_ns.min(self.queue.typical_launch_ns);
        } else {
            match self.queue.room(window, index) {
                Some(Room::Awaited(operation)) => {
                    operation.inspect(|operation| wait_for(*operation, Cause::Queue, true));
                    own_ns = self.queue.typical_launch_ns;
                }
                Some(Room::Free(Some(operation))) => wait_for(operation, Cause::Queue, false),
                _ => {}
            }
        }
        graph.add_edge(entry, exit, points.process, own, own_ns as f64);
    }

    pub fn finish(mut self, graph: &mut Graph) {
        for (index, operation) in self.window.operations.iter().enumerate() {
            if operation.call.is_none() {
                self.add_operation(graph, index, &[]);
            }
        }
        self.latencies.finish(graph);
    }
}
