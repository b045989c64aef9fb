//! Launches that are captured in CUDA graphs.

use tracer_events::Direction;

use super::edits::is_sync;
use crate::explain::model::effects::Effects;
use crate::explain::model::process::Process;
use crate::explain::record::activities::Activity;
use crate::explain::record::window::Operation;
use crate::steps::operations::Kind;

/// Steps with fewer launches share a graph.
const LEAST_FOR_A_STEP: usize = 64;

pub struct Capture {
    /// A shorter stretch stays as it is.
    pub least_launches: usize,
    /// A longer pause is the host's own work, and stays.
    pub most_pause_ns: u64,
    /// In a shorter one too, the functions stay that make no CUDA call.
    pub keeps_side_work: bool,
}

impl Effects {
    /// The calls of each stretch of the chosen launches that one graph could hold. A stretch ends with its
    /// step, at a wait, at a copy from or to the host, and where the host gets a batch or calls MPI.
    pub fn stretches(
        &self,
        process: &Process,
        holds: impl Fn(&Operation) -> bool,
    ) -> Vec<Vec<usize>> {
        let (window, host) = (&process.window, &process.host);
        let (mut stretches, mut open) = (Vec::new(), Vec::new());
        for (index, call) in window.calls.iter().enumerate() {
            let mut shares = host.shares[host.shares_of(index)].iter();
            let loads =
                shares.any(|share| process.activity(share).is_some_and(Activity::gets_input));
            let waits = is_sync(process, index) && !self.is_unblocked[index];
            let work = window.work_of(call).filter(|_| self.calls[index] > 0.0);
            let fits = work.is_none_or(|work| {
                let crosses = work.kind == Kind::Copy && !work.copies(Direction::DeviceToDevice);
                !crosses && !work.is_in_graph && holds(work)
            });
            let begins_step = work.is_some() && window.begins_step(call.operations[0]);
            let ends = loads
                || waits
                || call.is_mpi
                || !fits
                || begins_step && open.len() >= LEAST_FOR_A_STEP;
            if ends && !open.is_empty() {
                stretches.push(std::mem::take(&mut open));
            }
            open.extend(work.filter(|_| fits).map(|_| index));
        }
        stretches.push(open);
        stretches
    }

    /// The first launch of each stretch stands for that of its graph. Returns whether there was a stretch.
    pub fn capture(
        &mut self,
        process: &Process,
        capture: &Capture,
        holds: impl Fn(&Operation) -> bool,
    ) -> bool {
        let mut stretches = self.stretches(process, holds);
        stretches.retain(|stretch| stretch.len() >= capture.least_launches.max(2));
        for stretch in &stretches {
            for call in stretch[0] + 1..=stretch[stretch.len() - 1] {
                self.calls[call] = 0.0;
                let is_short =
                    process.host.pauses[call].span.nanoseconds() <= capture.most_pause_ns;
                for index in process.host.shares_of(call).filter(|_| is_short) {
                    let activity = process.activity(&process.host.shares[index]);
                    if !(capture.keeps_side_work && activity.is_some_and(|own| own.is_side_work)) {
                        self.shares[index] = 0.0;
                    }
                }
                for operation in &process.window.calls[call].operations {
                    self.is_node[*operation] = true;
                }
            }
        }
        !stretches.is_empty()
    }
}
