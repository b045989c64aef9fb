//! The ways in which a program can be changed, as effects on one process. Each returns whether it found
//! anything to change.

use tracer_events::{Direction, Span};

use super::target::{Matches, Target, TargetKind};
use crate::explain::model::effects::Effects;
use crate::explain::model::gpu_edges::is_blocking_copy;
use crate::explain::model::host_time::Share;
use crate::explain::model::process::Process;
use crate::explain::record::activities::Activity;
use crate::explain::record::window::{Call, Operation, covered_ns, merged};
use crate::host::Loader;

/// What it takes a DataLoader to get a batch from a worker.
const HAND_OVER_NS: f64 = 800_000.0;

impl Matches {
    pub fn has_call(&self, call: &Call) -> bool {
        self.names[call.name] || self.origins[call.origin]
    }

    pub fn has_operation(&self, operation: &Operation) -> bool {
        self.names[operation.name] || self.origins[operation.origin]
    }

    /// Without a sample, it goes by the call that came next.
    pub fn has_share(&self, process: &Process, share: &Share) -> bool {
        match share.activity {
            Some(activity) => self.activities[activity],
            None => self.origins[process.window.calls[share.call].origin],
        }
    }
}

fn scale_where<T>(
    factors: &mut [f64],
    items: &[T],
    factor: f64,
    holds: impl Fn(&T) -> bool,
) -> bool {
    let chosen = factors.iter_mut().zip(items).filter(|(_, item)| holds(item));
    chosen.map(|(own, _)| *own *= factor).count() > 0
}

/// The copy to the host whose result this synchronisation waits for.
pub fn read_back(process: &Process, call: usize) -> Option<usize> {
    let (window, before) = (&process.window, process.host.pauses[call].after);
    let reads = |index: &usize| {
        let call = &window.calls[*index];
        call.kind.copies()
            && window.work_of(call).is_some_and(|work| work.copies(Direction::DeviceToHost))
    };
    Some(call).filter(reads).or(before.filter(reads))
}

/// Whether the host waits for the GPU in this call, or unseen just ahead of it.
pub fn is_sync(process: &Process, index: usize) -> bool {
    let (window, call) = (&process.window, &process.window.calls[index]);
    call.kind.waits()
        || process.host.pauses[index].woken_by.is_some()
        || is_blocking_copy(window, call) && read_back(process, index) == Some(index)
}

impl Effects {
    pub fn scale_operations(
        &mut self,
        process: &Process,
        factor: f64,
        holds: impl Fn(&Operation) -> bool,
    ) -> bool {
        scale_where(&mut self.operations, &process.window.operations, factor, holds)
    }

    pub fn scale_host(
        &mut self,
        process: &Process,
        factor: f64,
        holds: impl Fn(&Share) -> bool,
    ) -> bool {
        scale_where(&mut self.shares, &process.host.shares, factor, holds)
    }

    /// A range can lie inside one pause, or begin in the middle of one.
    fn scale_ranges(&mut self, process: &Process, target: &Target, factor: f64) -> bool {
        let window = &process.window;
        let mut has_any = false;
        for (id, thread) in &window.threads {
            let chosen = thread.ranges.iter().filter(|(name, _)| (target.matches)(name));
            let spans: Vec<Span> = merged(chosen.map(|(_, span)| *span).collect());
            if spans.is_empty() {
                continue;
            }
            for (index, call) in window.calls.iter().enumerate() {
                let span = process.host.pauses[index].span;
                let is_own = call.thread == *id || window.threads[&call.thread].is_autograd;
                let inside_ns = if is_own { covered_ns(&spans, span) } else { 0 };
                if inside_ns > 0 {
                    let inside = inside_ns as f64 / span.nanoseconds() as f64;
                    self.scale_pause(process, index, 1.0 + inside * (factor - 1.0));
                    has_any = true;
                }
            }
        }
        has_any
    }

    /// A kernel has only time on the GPU, and a function only on the host. The others have both.
    pub fn scale(
        &mut self,
        process: &Process,
        target: &Target,
        kind: TargetKind,
        factor: f64,
    ) -> bool {
        let (window, found) = (&process.window, target.in_window(&[kind], &process.window));
        let on_gpu = kind != TargetKind::Function
            && self.scale_operations(process, factor, |operation| found.has_operation(operation));
        let in_calls =
            scale_where(&mut self.calls, &window.calls, factor, |call| found.has_call(call));
        let between_calls = match kind {
            TargetKind::Kernel => false,
            TargetKind::Range => self.scale_ranges(process, target, factor),
            TargetKind::Line | TargetKind::Function => {
                self.scale_host(process, factor, |share| found.has_share(process, share))
            }
            // Samples know no modules and no operators.
            TargetKind::Module | TargetKind::Operator => {
                self.scale_host(process, factor, |share| {
                    let is_inside = |call: usize| found.origins[window.calls[call].origin];
                    is_inside(share.call)
                        && process.host.pauses[share.call].after.is_some_and(is_inside)
                })
            }
        };
        on_gpu || in_calls || between_calls
    }

    /// Takes out the synchronisation, and the copy that it read.
    pub fn drop_sync(&mut self, process: &Process, call: usize) {
        self.is_unblocked[call] = true;
        if !process.window.calls[call].kind.blocks() && process.host.pauses[call].woken_by.is_some()
        {
            return;
        }
        self.remove_call(process, call);
        if let Some(copy) = read_back(process, call).filter(|copy| *copy != call) {
            self.remove_call(process, copy);
            self.scale_pause(process, call, 0.0);
        }
    }

    /// The chosen uploads come from pinned memory at this rate, and block the host no longer.
    pub fn pin_uploads(
        &mut self,
        process: &Process,
        bytes_per_ns: f64,
        holds: impl Fn(&Operation) -> bool,
    ) -> Vec<usize> {
        let (window, mut pinned) = (&process.window, Vec::new());
        for (index, operation) in window.operations.iter().enumerate() {
            let is_chosen = operation.copies(Direction::HostToDevice)
                && !operation.is_in_graph
                && holds(operation);
            let Some((call, copy)) = operation.call.zip(operation.copy).filter(|_| is_chosen)
            else {
                continue;
            };
            if copy.is_pageable {
                let pinned_ns = copy.bytes as f64 / bytes_per_ns;
                self.operations[index] *=
                    (pinned_ns / operation.span.nanoseconds().max(1) as f64).min(1.0);
            }
            (self.is_unblocked[call], self.is_quick[call]) = (true, true);
            // PyTorch's blocking copy is an async one and a wait.
            let mut next = (call + 1..window.calls.len())
                .filter(|next| window.calls[*next].thread == window.calls[call].thread);
            if let Some(wait) = next.next().filter(|next| window.calls[*next].kind.waits()) {
                self.remove_call(process, wait);
            }
            pinned.push(index);
        }
        pinned
    }

    /// The same, and they run on a stream of their own, a step ahead.
    pub fn overlap_uploads(
        &mut self,
        process: &Process,
        bytes_per_ns: f64,
        holds: impl Fn(&Operation) -> bool,
    ) -> bool {
        let pinned = self.pin_uploads(process, bytes_per_ns, holds);
        for &index in &pinned {
            let ns = process.window.operations[index].span.nanoseconds() as f64;
            self.least_step_ns += ns * std::mem::take(&mut self.operations[index])
                / process.window.steps.len() as f64;
        }
        !pinned.is_empty()
    }

    /// Each batch is ready when the loop asks for it. One that the loop made itself now comes from a worker.
    pub fn hide_input(&mut self, process: &Process) -> bool {
        let has = |share: &Share, holds: fn(&Activity) -> bool| {
            process.activity(share).is_some_and(holds)
        };
        let is_made = |share: &Share| has(share, |own| own.loader == Some(Loader::Fetches));
        let made = process.host.shares.iter().filter(|share| is_made(share));
        let made_ns: f64 = made.map(|share| process.host.nanoseconds(share)).sum();
        let left = (HAND_OVER_NS * process.window.steps.len() as f64 / made_ns).min(1.0);
        self.scale_host(process, left, is_made)
            | self.scale_host(process, 0.0, |share| {
                !is_made(share) && has(share, Activity::gets_input)
            })
    }
}
