//! What the tracer added to each edge. The shares are those that `docs/performance.md` has measured.

use tracer_events::Span;

use super::graph::{Cause, Edge};
use super::host_time::HostTime;
use crate::explain::record::window::{Window, covered_ns};
use crate::model::CallKind;

/// Of a typical traced launch. A framework's program has other work between its launches, which empties the caches.
const SHARE_OF_A_LAUNCH: f64 = 1.0 / 3.0;
const SHARE_UNDER_PYTHON: f64 = 0.5;
/// A typical launch that takes longer does something else too, such as loading its kernel.
const LONGEST_LAUNCH_NS: u64 = 20_000;
/// Between two kernels.
pub const KERNEL_NS: f64 = 400.0;
/// The gap between two nodes of a graph, and what is left of it without the tracer.
pub const NODE_NS: f64 = 1000.0;
pub const UNTRACED_NODE_NS: f64 = 300.0;
/// CUPTI prepares a record for each node inside the call that launches a graph. Without that, it takes about this.
pub const GRAPH_LAUNCH_NS: f64 = 10_000.0;

pub fn estimate(edges: &mut [Edge], window: &Window, host: &HostTime, typical_launch_ns: u64) {
    let share = if window.is_python { SHARE_UNDER_PYTHON } else { SHARE_OF_A_LAUNCH };
    let recorded_ns = |call: usize, span: Span| {
        covered_ns(&window.threads[&window.calls[call].thread].overheads, span) as f64
    };
    for edge in edges {
        let cost_ns = match edge.cause {
            Cause::Pause(call) => recorded_ns(call, host.pauses[call].span),
            Cause::Call(index) => {
                let call = &window.calls[index];
                let launch_ns = match call.operations.len() {
                    0 => 0.0,
                    2.. if call.kind == CallKind::GraphLaunch => edge.ns - GRAPH_LAUNCH_NS,
                    _ => share * edge.ns.min(typical_launch_ns.min(LONGEST_LAUNCH_NS) as f64),
                };
                launch_ns.max(0.0) + recorded_ns(index, call.span)
            }
            Cause::Stream(operation) if window.operations[operation].is_in_graph => {
                edge.ns.min(NODE_NS) - UNTRACED_NODE_NS
            }
            Cause::Stream(_) => KERNEL_NS,
            _ => 0.0,
        };
        edge.tracer_ns = cost_ns.min(edge.ns).max(0.0);
    }
}
