//! Follows the samples and the gaps of one process, and joins them.

use std::collections::BTreeMap;

use bitcode::{Decode, Encode};
use rustc_hash::FxHashMap;
use tracer_events::{
    Context, DeviceId, Event, HostSample, HostSampling, Span, ThreadId, ThreadState, Timestamp,
};

use super::blame::Blame;
use super::causes::{CauseId, CauseSums, Causes, Sum};
use super::cpu_times::CpuTimes;
use super::threads::Threads;
use crate::journal::Journal;
use crate::model::{
    BETWEEN_WINDOWS, Call, HostState, Observation, Observer, Operation, ProcessState,
};

/// A gap's share of one cause. Its time in the journal is the gap's start.
#[derive(Clone, Copy, Encode, Decode)]
struct Share {
    /// `None` for time that has no sample.
    cause: Option<CauseId>,
    gap_ns: u64,
    idle_ns: u64,
    samples: u64,
    /// The gap is too short to have a sample for certain, so the sample stands for those without one too.
    is_pooled: bool,
}

#[derive(Default)]
struct Gpu {
    busy_until: Timestamp,
    /// In the current gap: what each thread's samples stand for, and how many they are.
    tallies: FxHashMap<(ThreadId, CauseId), (u64, u64)>,
    /// These have launched in it, so the rest of it is not their fault.
    launchers: Vec<ThreadId>,
}

#[derive(Default)]
pub struct HostObserver {
    pub threads: Threads,
    pub sampling: Option<HostSampling>,
    pub samples: u64,
    pub(super) causes: Causes,
    pub(super) cpu: Option<CpuTimes>,
    gpus: BTreeMap<DeviceId, Gpu>,
    journal: Journal<Share>,
    /// What the program did in each round, and for how long. Only where there are no gaps to go by.
    rounds_of_program: Option<Journal<(CauseId, u64)>>,
    /// The round that is coming in: its time, and its threads.
    round: (Timestamp, Vec<ThreadId>),
    rounds: usize,
    /// Of the main thread's last sample.
    interval_ns: u64,
    is_on: bool,
}

impl Observer for HostObserver {
    #[inline]
    fn observe(&mut self, state: &ProcessState, observation: &Observation) {
        match observation {
            Observation::Other(Event::Process(_)) => {
                self.is_on = state.records("host-samples");
                self.rounds_of_program = state.has_host_alone().then(Journal::default);
            }
            _ if !self.is_on => {}
            Observation::Operation(operation) => self.end_gap(state, operation),
            Observation::Call(call) if call.launches() => self.note_launch(state, call),
            Observation::Other(event) => self.other(state, event),
            _ => {}
        }
    }
}

impl HostObserver {
    pub fn keep_stacks(&mut self) {
        (self.causes.keeps_stacks, self.cpu) = (true, Some(CpuTimes::default()));
    }

    fn other(&mut self, state: &ProcessState, event: &Event) {
        match event {
            Event::HostSample(sample) => self.add_sample(state, sample),
            Event::HostSampling(sampling) => self.sampling = Some((**sampling).clone()),
            Event::ThreadEnd { id, .. } => _ = self.threads.seen.remove(id),
            Event::Context(context) if !self.gpus.contains_key(&context.device) => {
                self.open_gpu(state, context)
            }
            Event::Resume(at) => {
                if !state.records(BETWEEN_WINDOWS) {
                    // They may have been anywhere meanwhile.
                    self.threads.seen.values_mut().for_each(|seen| seen.since = *at);
                }
                for gpu in self.gpus.values_mut() {
                    *gpu = Gpu { busy_until: gpu.busy_until.max(*at), ..Gpu::default() };
                }
            }
            _ => {}
        }
    }

    /// A GPU's time counts from the start of its first context's creation.
    fn open_gpu(&mut self, state: &ProcessState, context: &Context) {
        self.end_round(state);
        self.gpus
            .insert(context.device, Gpu { busy_until: context.creation.end, ..Gpu::default() });
        let creator = context.creator.and_then(|creator| self.threads.seen.get(&creator));
        let creator = creator.filter(|seen| seen.sample.state == ThreadState::InCuda);
        let cause = creator
            .and_then(|doer| self.causes.id(state, Blame { doer, caller: None, awaited: None }));
        let span = state.filter.clip(context.creation.start, context.creation.end);
        let (gap_ns, samples) = (span.nanoseconds(), span.nanoseconds() / self.interval_ns.max(1));
        if state.filter.range.is_none() && state.filter.name.is_none() && !state.has_host_alone() {
            self.journal.add(
                span.start,
                Share { cause, gap_ns, idle_ns: gap_ns, samples, is_pooled: false },
            );
        }
    }

    fn add_sample(&mut self, state: &ProcessState, sample: &HostSample) {
        if sample.at != self.round.0 {
            self.end_round(state);
        }
        self.samples += 1;
        self.threads.add(state, sample);
        if let Some(cpu) = self.cpu.as_mut().filter(|_| state.filter.has_time(sample.at)) {
            cpu.add(sample);
        }
        self.round.0 = sample.at;
        if sample.interval_ns > 0 && !sample.is_worker {
            self.round.1.push(sample.thread);
        }
    }

    /// Who is blamed can depend on any thread of the round, so this waits until all have come.
    #[inline]
    fn end_round(&mut self, state: &ProcessState) {
        if !self.round.1.is_empty() {
            self.tally(state);
            self.round.1.clear();
        }
    }

    fn tally(&mut self, state: &ProcessState) {
        let ((at, sampled), seen) = (&self.round, &self.threads.seen);
        let mut weights: Vec<_> =
            sampled.iter().filter_map(|id| Some((*id, seen.get(id)?.sample.interval_ns))).collect();
        if let Some(&(_, interval_ns)) = weights.iter().find(|(id, _)| id.0 == state.process.pid) {
            self.interval_ns = interval_ns;
            let held = seen
                .values()
                .filter(|seen| seen.launched.is_some() && seen.sample.interval_ns == 0);
            weights.extend(held.map(|seen| (seen.sample.thread, interval_ns)));
        }
        self.rounds += 1;
        let is_kept = state.filter.has_time(*at) && !state.clock.is_in(HostState::OutOfRange);
        if let Some(journal) = &mut self.rounds_of_program {
            let main = ThreadId(state.process.pid);
            let thread = self.threads.program(state).map_or(main, |seen| seen.sample.thread);
            let blame = self.threads.blame(state, thread, self.rounds);
            if let Some(&(_, interval_ns)) = weights.iter().find(|(id, _)| *id == thread)
                && let Some(cause) = blame.and_then(|blame| self.causes.id(state, blame))
            {
                journal.add(*at, (cause, interval_ns));
            }
            return;
        }
        if !is_kept || self.gpus.values().all(|gpu| *at < gpu.busy_until) {
            return;
        }
        for (thread, interval_ns) in weights {
            let blame = self.threads.blame(state, thread, self.rounds);
            let Some(cause) = blame.and_then(|blame| self.causes.id(state, blame)) else {
                continue;
            };
            let is_late =
                |gpu: &&mut Gpu| *at >= gpu.busy_until && !gpu.launchers.contains(&thread);
            for gpu in self.gpus.values_mut().filter(is_late) {
                let (nanoseconds, samples) = gpu.tallies.entry((thread, cause)).or_default();
                (*nanoseconds, *samples) = (nanoseconds.saturating_add(interval_ns), *samples + 1);
            }
        }
    }

    #[inline]
    fn note_launch(&mut self, state: &ProcessState, call: &Call) {
        self.end_round(state);
        if let Some(seen) = self.threads.seen.get_mut(&call.thread) {
            seen.launched = Some(call.span.start);
        }
        // Most launches return about when their work starts.
        let device = call.context.and_then(|context| state.contexts.device_of(context));
        if let Some(gpu) = device.and_then(|device| self.gpus.get_mut(&device))
            && call.span.start >= gpu.busy_until
            && call.error().is_none()
            && !call.is_captured()
            && !gpu.launchers.contains(&call.thread)
        {
            gpu.launchers.push(call.thread);
        }
    }

    #[inline]
    fn end_gap(&mut self, state: &ProcessState, operation: &Operation) {
        self.end_round(state);
        let (op, first) =
            (operation.op, || Gpu { busy_until: operation.op.span.start, ..Gpu::default() });
        let gpu = self.gpus.entry(op.place.device).or_insert_with(first);
        let began = gpu.busy_until;
        gpu.busy_until = began.max(op.span.end);
        gpu.launchers.clear();
        let gap = state.filter.clip(began, op.span.start);
        let is_long =
            self.interval_ns > 0 && gap.nanoseconds() >= self.interval_ns.saturating_mul(3) / 2;
        if gpu.tallies.is_empty() && !is_long {
            return;
        }
        let tallies = std::mem::take(&mut gpu.tallies);
        let Some(launch) = operation.launch.as_ref() else { return };
        let launched = launch.returned.map_or(gap.end, |(at, _)| at.min(gap.end));
        let explained_ns = gap.nanoseconds().saturating_sub(operation.gap_before.unexplained_ns);
        let late_ns = launched.since(gap.start).min(explained_ns);
        if late_ns == 0 || !operation.name.is_selected || !state.is_in_range(operation.scope()) {
            return;
        }
        let mut own: Vec<_> =
            tallies.into_iter().filter(|((thread, _), _)| *thread == launch.thread).collect();
        own.sort_by_key(|(key, _)| *key);
        let sampled_ns =
            own.iter().map(|(_, (nanoseconds, _))| *nanoseconds).fold(0, u64::saturating_add);
        // With a range filter, the gap's own length says nothing about how much of it counts.
        let is_pooled =
            late_ns < self.interval_ns.saturating_mul(3) / 2 || state.filter.range.is_some();
        // A few samples cannot speak for a long time in which the sampler did not run.
        let covered_ns =
            if is_pooled { sampled_ns } else { late_ns.min(sampled_ns.saturating_mul(3)) };
        let mut add = |cause, idle_ns, samples| {
            self.journal.add(
                gap.start,
                Share { cause, gap_ns: gap.nanoseconds(), idle_ns, samples, is_pooled },
            );
        };
        for ((_, cause), (nanoseconds, samples)) in own {
            add(Some(cause), part(covered_ns, nanoseconds, sampled_ns), samples);
        }
        if !is_pooled && covered_ns < late_ns {
            add(None, late_ns - covered_ns, 0);
        }
    }

    pub fn failure(&self) -> Option<&str> {
        self.journal.failure().or(self.rounds_of_program.as_ref().and_then(Journal::failure))
    }

    /// Where the program's own time went, at the moments that `counts` accepts. It is empty unless the
    /// trace has [the host alone](ProcessState::has_host_alone).
    pub fn times(&self, counts: impl Fn(Timestamp) -> bool) -> CauseSums<'_> {
        let mut sums = BTreeMap::<_, Sum>::new();
        let rounds = self.rounds_of_program.iter().flat_map(Journal::iter);
        for (at, (cause, interval_ns)) in rounds.filter(|(at, _)| counts(*at)) {
            let sum = sums.entry(cause).or_insert(Sum { first: at, ..Sum::default() });
            (sum.idle_ns, sum.samples) = (sum.idle_ns.saturating_add(interval_ns), sum.samples + 1);
        }
        CauseSums { causes: &self.causes, sums }
    }

    /// `overlap` says how much of a gap counts. Where `late_ns` is the host's whole lateness in that
    /// time, the short gaps' samples share what the long gaps leave of it.
    pub fn sums(&self, overlap: impl Fn(Span) -> u64, late_ns: Option<u64>) -> CauseSums<'_> {
        let (mut sums, mut pooled) = (BTreeMap::<_, Sum>::new(), BTreeMap::<_, u64>::new());
        let (mut exact_ns, mut pooled_ns) = (0u64, 0u64);
        for (at, share) in self.journal.iter() {
            let idle_ns =
                part(share.idle_ns, overlap(Span::new(at, at.plus(share.gap_ns))), share.gap_ns);
            let total = if share.is_pooled { &mut pooled_ns } else { &mut exact_ns };
            *total = total.saturating_add(idle_ns);
            let Some(cause) = share.cause.filter(|_| idle_ns > 0) else { continue };
            let sum = sums.entry(cause).or_insert(Sum { first: at, ..Sum::default() });
            (sum.samples, sum.gaps) =
                (sum.samples + share.samples, sum.gaps + u64::from(!share.is_pooled));
            let own =
                if share.is_pooled { pooled.entry(cause).or_default() } else { &mut sum.idle_ns };
            *own = own.saturating_add(idle_ns);
        }
        let pool_ns = late_ns.map_or(pooled_ns, |late_ns| {
            late_ns.saturating_sub(exact_ns).min(pooled_ns.saturating_mul(3))
        });
        for (cause, sum) in &mut sums {
            let own_ns = pooled.get(cause).copied().unwrap_or(0);
            sum.idle_ns = sum.idle_ns.saturating_add(part(pool_ns, own_ns, pooled_ns));
        }
        CauseSums { causes: &self.causes, sums }
    }
}

/// `whole` × `numerator` ÷ `denominator`.
fn part(whole: u64, numerator: u64, denominator: u64) -> u64 {
    (u128::from(whole) * u128::from(numerator) / u128::from(denominator.max(1))) as u64
}
