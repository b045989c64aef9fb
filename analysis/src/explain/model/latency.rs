//! The short times between a cause and its effect, such as a launch and its kernel's start.
//!
//! A point that waits for several things came just after the last of them, and that edge keeps its measured
//! time. What the others would take if they were last is not in the trace, so they get what is typical.

use super::graph::{Cause, Graph};
use crate::steps::median;

/// A longer time is a wait for something that the graph lacks. The replay leaves it out, and so falls short.
pub const MOST_NS: f64 = 100_000.0;
/// The GPU's clock and the host's differ by less, and kernels on one stream overlap by less.
const SKEW_NS: f64 = 10_000.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Latency {
    /// From the return of a launch to the start of its work.
    Launch,
    /// From the end of an operation to the start of the next.
    Stream,
    /// From the end of an operation to the return of the call that waits for it.
    Wake,
    /// The whole of a synchronisation that has nothing to wait for.
    Check,
    /// The host's own work inside a call that can also wait. It may take any time.
    Work,
}

/// For a trace in which one is never seen, in the order of [`Latency`].
const DEFAULT_NS: [f64; 5] = [3000.0, 1000.0, 3000.0, 2000.0, 5000.0];

#[derive(Clone, Copy)]
pub struct Input {
    pub from: usize,
    pub cause: Cause,
    pub latency: Latency,
}

pub struct Latencies {
    /// Up to here every wait is kept, so that the steps that count begin as they did.
    lead_in_end: f64,
    seen: [Vec<u64>; 5],
    /// The edges that are to get a typical time, or their own if that is less.
    open: Vec<(usize, Latency)>,
}

impl Latencies {
    pub fn new(lead_in_end: f64) -> Self {
        Self { lead_in_end, seen: Default::default(), open: Vec::new() }
    }

    /// How long after the last of the inputs the point came. `None` if none came before it.
    pub fn wait_ns(graph: &Graph, inputs: &[Input], to: usize) -> Option<f64> {
        let waits = inputs.iter().map(|input| graph.measured[to] - graph.measured[input.from]);
        waits.filter(|wait| *wait >= -SKEW_NS).reduce(f64::min)
    }

    /// Makes `to` wait for the inputs, but for those that the trace shows it did not wait for. If the
    /// last wait `is_explained` in another way, it is kept however long it is.
    pub fn join(
        &mut self,
        graph: &mut Graph,
        process: usize,
        inputs: &[Input],
        to: usize,
        is_explained: bool,
    ) {
        let waits =
            inputs.iter().map(|input| (input, graph.measured[to] - graph.measured[input.from]));
        let waits: Vec<_> = waits.filter(|(_, wait)| *wait >= -SKEW_NS).collect();
        let spare = |index: &usize| waits[*index].1 - DEFAULT_NS[waits[*index].0.latency as usize];
        let last = (0..waits.len()).min_by(|a, b| spare(a).total_cmp(&spare(b)));
        let is_kept = is_explained || graph.measured[to] < self.lead_in_end;
        for (index, &(&Input { from, cause, latency }, wait)) in waits.iter().enumerate() {
            if Some(index) == last && (wait <= MOST_NS || latency == Latency::Work) {
                self.seen[latency as usize].push(wait.min(MOST_NS) as u64);
            } else if Some(index) != last || !is_kept {
                self.open.push((graph.edges.len(), latency));
            }
            graph.add_edge(from, to, process, cause, wait);
        }
    }

    pub fn finish(self, graph: &mut Graph) {
        let typical: Vec<_> = (self.seen.iter().zip(DEFAULT_NS))
            .map(|(seen, default)| match seen.is_empty() {
                true => default,
                false => median(seen.iter().copied()) as f64,
            })
            .collect();
        for (edge, latency) in self.open {
            graph.edges[edge].ns = graph.edges[edge].ns.min(typical[latency as usize]);
        }
    }
}
