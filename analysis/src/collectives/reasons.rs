//! Why a straggler is late: what it spends more of a round on than the ranks that wait for it.

use std::collections::BTreeSet;

use tracer_events::ThreadState;

use super::links;
use super::matching::Matching;
use super::median::median;
use super::process::Workload;
use super::report::{Lateness, Reason};
use super::waits::Waits;
use crate::host::{HostCause, Waiting};

/// The ranks keep pace with each other, so what each does in a nanosecond can be compared.
struct Rates<'a> {
    own: (u32, &'a Workload),
    others: Vec<(u32, &'a Workload)>,
}

impl Rates<'_> {
    /// Its own, and the median of the others'.
    fn of(&self, amount: impl Fn(u32, &Workload) -> u64) -> (f64, f64) {
        let rate = |&(process, workload): &(u32, &Workload)| {
            amount(process, workload) as f64 / workload.window.nanoseconds().max(1) as f64
        };
        (rate(&self.own), median(self.others.iter().map(rate)))
    }

    fn excess(&self, amount: impl Fn(u32, &Workload) -> u64) -> f64 {
        let (own, others) = self.of(amount);
        own - others
    }

    /// 0.5 if it has half as much again.
    fn growth(&self, amount: impl Fn(&Workload) -> u64) -> f64 {
        let (own, others) = self.of(|_, workload| amount(workload));
        own / others.max(f64::MIN_POSITIVE) - 1.0
    }

    /// It launches what the others do, as far as the number and the grids of its kernels tell.
    fn has_same_work(&self) -> bool {
        let time = self.growth(|own| own.computation.nanoseconds).min(1.0);
        let (kernels, blocks) =
            (self.growth(|own| own.computation.kernels), self.growth(|own| own.computation.blocks));
        kernels.abs().max(blocks.abs()) < time / 4.0
    }

    /// The place that leaves its GPU idle for longer than it does the others', and by how much.
    fn host_cause(&self) -> Option<(&HostCause, f64)> {
        let excess = |cause: &HostCause| {
            self.excess(|_, workload| {
                let is_same =
                    |other: &&HostCause| (&other.place, other.state) == (&cause.place, cause.state);
                workload.host_causes.iter().filter(is_same).map(|same| same.idle_ns).sum()
            })
        };
        let causes =
            self.own.1.host_causes.iter().filter(|cause| cause.samples >= HostCause::LEAST_SAMPLES);
        // Time in MPI is waiting or transfer.
        let causes = causes.filter(|cause| cause.state != Waiting::Mpi);
        causes.map(|cause| (cause, excess(cause))).max_by(|a, b| a.1.total_cmp(&b.1))
    }
}

pub fn explain(
    lateness: &mut Lateness,
    matching: &Matching,
    waits: &Waits,
    process: u32,
    others: &BTreeSet<u32>,
    round_ns: u64,
) {
    let workload = |process: &u32| Some((*process, matching.process(*process).workload.as_ref()?));
    let Some(own) = workload(&process) else { return };
    let has_gpu_work = matching.process(process).has_gpu_work;
    // Where GPU work is not recorded, none is counted, and all of the host's time is.
    let (alike, unlike): (Vec<_>, Vec<_>) = others
        .iter()
        .filter_map(workload)
        .partition(|(other, _)| matching.process(*other).has_gpu_work == has_gpu_work);
    let compares_gpus = has_gpu_work && !alike.is_empty();
    // What keeps its GPU waiting for longer than the others spend there at all is still a cause.
    let others = if has_gpu_work && alike.is_empty() { unlike } else { alike };
    if others.is_empty() {
        return;
    }
    let rates = Rates { own, others };
    let in_parts = |process: u32, workload: &Workload, of: fn(u64, u64) -> u64| {
        let within =
            matching.parts_of(process).filter(|(_, part)| part.span.end > workload.window.start);
        let timings = within.map(|(id, _)| waits.timing(id));
        timings.map(|own| of(own.wait_ns, own.transfer_ns)).fold(0, u64::saturating_add)
    };
    let in_a_round = |rate: f64| (rate * round_ns as f64) as u64;
    let gpu_ns = in_a_round(rates.excess(|_, own| own.computation.nanoseconds));
    // A small transfer is slow because its thread was kept from running, and not because of the link.
    let moves_much = matching.parts_of(process).any(|(_, part)| part.bytes >= links::LEAST_BYTES);
    let in_transfers = |process, own: &Workload| in_parts(process, own, |_, transfer| transfer);
    let link_ns = if moves_much { in_a_round(rates.excess(in_transfers)) } else { 0 };
    let host = rates.host_cause().map(|(cause, rate)| (cause, in_a_round(rate)));
    let host = host.filter(|(_, extra_ns)| *extra_ns >= lateness.late_ns / 3);
    if !compares_gpus {
        // A longer wait in CUDA could be for a slow GPU or for more work.
        let on_host = host.filter(|(cause, _)| cause.state != Waiting::Thread(ThreadState::InCuda));
        if let Some((cause, extra_ns)) = on_host {
            (lateness.extra_ns, lateness.reason) = (extra_ns, Reason::SlowHost);
            (lateness.cause, lateness.state) = (Some(cause.place.clone()), Some(cause.state));
        }
        return;
    }
    // What is left of a rank's time once it has computed and communicated.
    let rest_ns = in_a_round(rates.excess(|process, own| {
        let busy_ns =
            in_parts(process, own, u64::saturating_add).saturating_add(own.computation.nanoseconds);
        own.window.nanoseconds().saturating_sub(busy_ns)
    }));
    let of_gpu = if rates.has_same_work() { Reason::SlowGpu } else { Reason::MoreWork };
    let host_ns = host.map_or(rest_ns, |(_, extra_ns)| extra_ns.max(rest_ns));
    let reasons = [(host_ns, Reason::SlowHost), (link_ns, Reason::SlowLink), (gpu_ns, of_gpu)];
    let largest = reasons.into_iter().max_by_key(|(extra_ns, _)| *extra_ns);
    if let Some(reason) = largest.filter(|(extra_ns, _)| *extra_ns >= lateness.late_ns / 3) {
        (lateness.extra_ns, lateness.reason) = reason;
    }
    if let Some((cause, _)) = host.filter(|_| lateness.reason == Reason::SlowHost) {
        (lateness.cause, lateness.state) = (Some(cause.place.clone()), Some(cause.state));
    }
}
