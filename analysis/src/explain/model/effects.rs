//! What some changes do to one process, and so to the time of each of its edges.

use super::graph::{Cause, Edge, REMOVED};
use super::process::Process;
use super::tracer_cost::{NODE_NS, UNTRACED_NODE_NS};

/// Each factor begins at 1, and each change multiplies its own in.
pub struct Effects {
    /// Of each operation's time.
    pub operations: Vec<f64>,
    /// The operation has become a graph's node.
    pub is_node: Vec<bool>,
    /// Of the host's time inside each call.
    pub calls: Vec<f64>,
    /// The call waits for the GPU no longer, and neither does the host just ahead of it.
    pub is_unblocked: Vec<bool>,
    /// The call takes no longer than a launch.
    pub is_quick: Vec<bool>,
    /// Of each share of the pauses.
    pub shares: Vec<f64>,
    /// No other rank waits for this one, and its own step does not count.
    pub keeps_pace: bool,
    /// A step takes at least this, since what was moved aside must be done too.
    pub least_step_ns: f64,
}

impl Effects {
    pub fn none(process: &Process) -> Self {
        let (operations, calls) = (process.window.operations.len(), process.window.calls.len());
        Self {
            operations: vec![1.0; operations],
            is_node: vec![false; operations],
            calls: vec![1.0; calls],
            is_unblocked: vec![false; calls],
            is_quick: vec![false; calls],
            shares: vec![1.0; process.host.shares.len()],
            keeps_pace: false,
            least_step_ns: 0.0,
        }
    }

    /// The call is not made, and its work does not run.
    pub fn remove_call(&mut self, process: &Process, call: usize) {
        (self.calls[call], self.is_unblocked[call]) = (0.0, true);
        for operation in &process.window.calls[call].operations {
            (self.operations[*operation], self.is_node[*operation]) = (0.0, true);
        }
    }

    pub fn scale_pause(&mut self, process: &Process, call: usize, factor: f64) {
        self.shares[process.host.shares_of(call)].iter_mut().for_each(|share| *share *= factor);
    }

    /// The part of a pause that is a wait for workers, or that is not: as it was, and as it becomes.
    fn parts(&self, process: &Process, call: usize, of_workers: bool) -> (f64, f64) {
        let (mut before, mut after) = (0.0, 0.0);
        for index in process.host.shares_of(call) {
            let share = &process.host.shares[index];
            if (process.is_paced[call] && process.waits_for_workers(share)) == of_workers {
                (before, after) = (before + share.part, after + share.part * self.shares[index]);
            }
        }
        (before, after)
    }

    #[inline]
    pub fn delay(&self, process: &Process, edge: &Edge, is_traced: bool) -> f64 {
        let ns = if is_traced { edge.ns } else { edge.ns - edge.tracer_ns };
        match edge.cause {
            Cause::Run(operation) => ns * self.operations[operation],
            Cause::Stream(operation) if self.is_node[operation] => {
                ns.min(if is_traced { NODE_NS } else { UNTRACED_NODE_NS })
            }
            Cause::Call(call) if self.is_quick[call] => {
                ns.min(process.typical_launch_ns as f64) * self.calls[call]
            }
            Cause::Call(call) => ns * self.calls[call],
            Cause::Pause(call) => ns * self.parts(process, call, false).1,
            Cause::Workers(call) => {
                let (before, after) = self.parts(process, call, true);
                ns * after / before
            }
            Cause::Wait(call) | Cause::HiddenWait(call) if self.is_unblocked[call] => REMOVED,
            // Not removed, since a message has no other edge to its meeting.
            Cause::Arrival if self.keeps_pace => f64::MIN,
            _ => ns,
        }
    }
}
