//! All that is kept of one process until the others have been read.

use std::collections::BTreeMap;

use tracer_events::{
    CallStack, CommunicationLibrary, Communicator, CommunicatorId, Omitted, Span, ThreadId,
    Timestamp, TransferKind,
};

use super::gpu_work::Computation;
use super::observer::CollectiveObserver;
use super::part::{CallSite, Part, Totals, batches, share_of, size_of_all};
use crate::host::{HostCause, HostObserver, Waiting};
use crate::identity::ProcessIdentity;
use crate::model::{HostState, ProcessState};
use crate::steps::Steps;

const MOST_STEPS: usize = 1 << 14;
const MOST_CAUSES: usize = 20;

/// The parts of one row of the summary.
pub(super) type RowKey = (Option<CommunicatorId>, CommunicationLibrary, TransferKind);

/// What the GPU did during some parts.
#[derive(Clone, Copy, Default)]
pub(super) struct Overlap {
    pub total_ns: u64,
    pub hidden_ns: u64,
    /// Only of MPI's, since NCCL's are kernels.
    pub idle_ns: u64,
}

/// What a rank did in the last four fifths of its parts, when the job is past its warm-up.
#[derive(Clone)]
pub(super) struct Workload {
    pub window: Span,
    pub computation: Computation,
    pub host_causes: Vec<HostCause>,
}

/// Where the thread that communicates was last seen.
#[derive(Clone)]
pub(crate) struct Whereabouts {
    pub thread: ThreadId,
    /// Such as `in fetch (io.py:88), sleeping`.
    pub text: String,
    /// What to add to that if it is from an old sample. Ranks at one place differ in it.
    pub age: String,
    pub stack: Option<CallStack>,
}

#[derive(Clone)]
#[non_exhaustive]
pub struct ProcessParts {
    pub process: ProcessIdentity,
    pub communicators: Vec<Communicator>,
    /// Those that share a span are next to each other.
    pub parts: Vec<Part>,
    pub sites: Vec<CallSite>,
    /// How many earlier parts there was no room for.
    pub left_out: usize,
    pub(crate) totals: Totals,
    pub(super) overlaps: BTreeMap<RowKey, Overlap>,
    pub(super) workload: Option<Workload>,
    /// When each of its last steps began.
    pub(super) steps: Vec<Timestamp>,
    pub(crate) whereabouts: Option<Whereabouts>,
    pub(crate) last_seen: Timestamp,
    pub(crate) has_exited: bool,
    /// It was recorded, so a GPU without work was idle, and NCCL's operations have times.
    pub(super) has_gpu_work: bool,
    pub(super) has_hung_kernel: bool,
    /// The trace would show a call that it made just before its end.
    pub(super) is_followed: bool,
    /// And any that it made earlier.
    pub(super) is_whole: bool,
}

fn overlaps(observer: &CollectiveObserver, state: &ProcessState) -> BTreeMap<RowKey, Overlap> {
    let timed =
        || batches(&observer.parts).filter(|batch| batch[0].is_over() && batch[0].is_selected);
    let spans: Vec<_> = timed().map(|batch| batch[0].span).collect();
    let [hidden, busy] =
        [false, true].map(|with_copies| observer.work.covered(&spans, with_copies));
    let mut sums = BTreeMap::<_, Overlap>::new();
    for ((batch, hidden_ns), busy_ns) in timed().zip(hidden).zip(busy) {
        let (all, total_ns) = (size_of_all(batch), batch[0].span.nanoseconds());
        for part in batch {
            let sum = sums.entry((part.communicator, part.library, part.kind)).or_default();
            let add = |sum: &mut u64, more| *sum = sum.saturating_add(share_of(more, part, all));
            add(&mut sum.total_ns, total_ns);
            add(&mut sum.hidden_ns, hidden_ns);
            if part.library == CommunicationLibrary::Mpi && state.records("gpu") {
                add(&mut sum.idle_ns, total_ns.saturating_sub(busy_ns));
            }
        }
    }
    sums
}

fn workload(
    observer: &CollectiveObserver,
    state: &ProcessState,
    host: &HostObserver,
) -> Option<Workload> {
    let over = observer.parts.iter().filter(|part| part.is_over() && part.is_selected);
    let mut ends: Vec<_> = over.map(|part| part.span.end).collect();
    ends.sort_unstable();
    let window = Span::new(*ends.get(ends.len() / 5)?, *ends.last()?);
    let sums = if state.has_host_alone() {
        host.times(|at| (window.start..window.end).contains(&at))
    } else {
        host.sums(|gap| gap.overlap(window), None)
    };
    let mut host_causes = sums.rows(state);
    host_causes.truncate(MOST_CAUSES);
    Some(Workload { window, computation: observer.work.computation(window), host_causes })
}

pub(crate) fn whereabouts(
    state: &ProcessState,
    host: &HostObserver,
    last: ThreadId,
) -> Option<Whereabouts> {
    if let Some(call) = state.communication.open_calls().min_by_key(|call| call.began) {
        let at = call.place(&state.process.name).map(|place| format!(" at {place}"));
        let text = format!("in {}{}", call.name, at.unwrap_or_default());
        let stack = call.stack.clone();
        return Some(Whereabouts { thread: call.thread, text, age: String::new(), stack });
    }
    // PyTorch communicates from a thread of its own during the backward pass.
    let main = ThreadId(state.process.pid);
    let sampled = |thread| host.threads.seen.get(&thread);
    let seen = sampled(last).filter(|seen| seen.site.is_users).or(sampled(main));
    let thread = seen.map_or(last, |seen| seen.sample.thread);
    let call = state.threads.calls(thread).first().map(|call| state.names.text(call.name.id));
    let text = match (seen, call) {
        (Some(seen), Some(call)) => format!("in {}, in {call}", seen.site.place),
        (Some(seen), None) => {
            format!("in {}, {}", seen.site.place, Waiting::Thread(seen.sample.state).words())
        }
        (None, call) => format!("in {}", call?),
    };
    let age = seen.map(|_| host.threads.age(state)).unwrap_or_default();
    Some(Whereabouts { thread, text, age, stack: seen.map(|seen| seen.sample.stack.clone()) })
}

impl ProcessParts {
    /// `None` if collectives were not recorded.
    pub(crate) fn take(
        observer: &mut CollectiveObserver,
        state: &ProcessState,
        host: &HostObserver,
        steps: Option<&Steps>,
    ) -> Option<Self> {
        let observer = Some(std::mem::take(observer)).filter(|observer| observer.is_on)?;
        let last = observer.parts.iter().max_by_key(|part| part.called);
        let thread = last.map(|part| observer.sites[part.site as usize].thread);
        let sampled = host.threads.last().into_iter();
        let ended = state.end.as_ref().map(|end| end.at);
        let starts = |steps: &Steps| {
            let earlier = (steps.count() as usize).saturating_sub(MOST_STEPS);
            steps.iter().skip(earlier).map(|step| step.span.gpu.start).collect()
        };
        Some(Self {
            process: (&state.process).into(),
            communicators: state.communication.communicators.values().cloned().collect(),
            overlaps: overlaps(&observer, state),
            workload: workload(&observer, state, host),
            steps: steps.map(starts).unwrap_or_default(),
            whereabouts: whereabouts(state, host, thread.unwrap_or(ThreadId(state.process.pid))),
            last_seen: sampled.chain(ended).fold(state.clock.now(), Timestamp::max),
            has_exited: state.saw_the_exit(),
            has_gpu_work: state.records("gpu"),
            is_followed: !state.clock.is_in(HostState::Paused)
                && !state.has_lost_calls
                && (state.end.is_none() || state.saw_the_exit()),
            is_whole: state.saw_everything() && !state.omits(Omitted::Collectives),
            has_hung_kernel: observer.has_hung_kernel,
            totals: observer.totals,
            parts: observer.parts,
            sites: observer.sites,
            left_out: observer.left_out,
        })
    }

    pub fn site(&self, part: &Part) -> &CallSite {
        &self.sites[part.site as usize]
    }

    /// `rank 3`, or for a process that no launcher numbered its name and pid.
    pub fn name(&self) -> String {
        self.process.rank.map_or_else(|| self.process.to_string(), |rank| format!("rank {rank}"))
    }

    pub(super) fn keep_last(&mut self, most: usize) {
        let older = self.parts.len().saturating_sub(most);
        if older > 0 {
            self.left_out += self.parts.drain(..older).count();
            self.parts.shrink_to_fit();
        }
    }
}
