//! Calls that launched GPU work, kept until CUPTI can have no more records for them.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasherDefault, Hasher};
use std::rc::Rc;

use tracer_events::{
    ContextId, CorrelationId, LaunchAttributes, Launches as Arrows, Losses, StreamId, ThreadId,
    Timestamp,
};

use super::graphs::Kernels;
use super::sites::Launched;
use crate::record::names::Mangled;
use crate::record::{CallInfo, Launch};

/// While one long kernel holds the watermark back, other streams can launch without end.
const MAX_KEPT: usize = 200_000;
/// A graph with conditional nodes that nobody waited for is taken to be over after this much silence.
const LATE_RECORDS_NS: u64 = 10_000_000_000;

/// Launches from our wrappers are numbered from 1. If there are any, CUPTI's ids are counted from here.
const AFTER_WRAPPED: CorrelationId = CorrelationId(1 << 42);

pub struct Pending {
    pub info: &'static CallInfo,
    pub kind: Launch,
    pub thread: ThreadId,
    pub began: Timestamp,
    pub ended: Option<Timestamp>,
    pub context: Option<ContextId>,
    pub stream: Option<StreamId>,
    pub kernel: Option<Mangled>,
    pub attributes: Option<Box<LaunchAttributes>>,
    pub graph: Option<Rc<Kernels>>,
    pub site: Option<Launched>,
    pub arrows: u32,
    pub records: u32,
    /// It ran while GPU work was recorded. A kernel must then yield a record.
    pub awaited: bool,
    /// It began outside a capture window.
    pub is_in_pause: bool,
    pub local_bytes: Option<u32>,
    /// Records may still be made until then, after the call has returned.
    late_until: Timestamp,
}

/// Keeps ids that are close together close in memory. Scattered, nearly every launch misses the
/// cache. The table takes a bucket from the low bits of a hash, and a tag from the high ones.
#[derive(Default)]
struct InOrder(u64);

impl Hasher for InOrder {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.0 = self.0.rotate_left(8) ^ u64::from(byte));
    }

    fn write_u64(&mut self, id: u64) {
        self.0 = (id.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 57 << 57) ^ (id << 1);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// What a GPU operation learns from its call.
pub struct Origin {
    pub thread: ThreadId,
    pub began: Timestamp,
    pub ended: Option<Timestamp>,
    pub kind: Launch,
    pub kernel: Option<Mangled>,
    pub attributes: Option<Box<LaunchAttributes>>,
    pub graph: Option<Rc<Kernels>>,
    pub site: Option<Launched>,
    pub arrow: u32,
    pub is_in_pause: bool,
    pub local_bytes: Option<u32>,
}

#[derive(Default)]
pub struct Launches {
    pending: HashMap<CorrelationId, Pending, BuildHasherDefault<InOrder>>,
    latest: Option<CorrelationId>,
    wrapped: u64,
    /// Launches of graphs with conditional nodes that are not known to be over.
    running: BTreeSet<CorrelationId>,
    /// Graph launches that yielded no record, as one without GPU nodes rightly does.
    pub silent_graphs: u64,
}

impl Launches {
    /// The id nearest to the latest launch's that ends in these 32 bits.
    pub fn widen(&self, correlation: u32) -> CorrelationId {
        let latest = self.latest.map_or(correlation.into(), |latest| latest.0);
        let distance = correlation.wrapping_sub(latest as u32) as i32;
        CorrelationId(latest.checked_add_signed(distance.into()).unwrap_or(correlation.into()))
    }

    pub fn begin(&mut self, correlation: u32, pending: Pending) -> Arrows {
        let arrows = pending.arrows;
        let correlation = if pending.info.is_wrapped {
            self.latest.get_or_insert(AFTER_WRAPPED);
            self.wrapped += 1;
            CorrelationId(self.wrapped)
        } else {
            *self.latest.insert(self.widen(correlation))
        };
        self.pending.insert(correlation, pending);
        Arrows { correlation, arrows }
    }

    /// CUPTI makes the records of a conditional node's work as that runs, and not at the launch.
    pub fn expect_late_records(&mut self, correlation: CorrelationId, at: Timestamp) {
        self.running.insert(correlation);
        self.note_running(correlation, at);
    }

    pub fn note_running(&mut self, correlation: CorrelationId, at: Timestamp) {
        if self.running.contains(&correlation)
            && let Some(pending) = self.pending.get_mut(&correlation)
        {
            pending.late_until = pending.late_until.max(at.plus(LATE_RECORDS_NS));
        }
    }

    pub fn note_finished(&mut self, at: Timestamp, has_finished: impl Fn(&Pending) -> bool) {
        self.running.retain(|correlation| match self.pending.get_mut(correlation) {
            Some(pending) if has_finished(pending) => {
                pending.late_until = at;
                false
            }
            pending => pending.is_some(),
        });
    }

    /// So many that looking at each takes long.
    pub fn is_crowded(&self) -> bool {
        self.pending.len() > MAX_KEPT
    }

    pub fn has(&self, correlation: CorrelationId) -> bool {
        self.pending.contains_key(&correlation)
    }

    pub fn get(&mut self, correlation: CorrelationId) -> Option<&mut Pending> {
        self.pending.get_mut(&correlation)
    }

    pub fn unanswered(&self) -> impl Iterator<Item = (CorrelationId, &Pending)> {
        self.pending
            .iter()
            .filter(|(_, pending)| pending.is_unanswered())
            .map(|(id, pending)| (*id, pending))
    }

    /// What is lost if no more records come.
    pub fn outstanding(&self) -> Losses {
        let mut lost = Losses::default();
        for (_, pending) in self.unanswered().filter(|(_, pending)| pending.ended.is_some()) {
            if pending.kind == Launch::Kernel {
                lost.missing_kernels += 1;
            } else {
                lost.gpu_records += 1;
            }
        }
        lost
    }

    pub fn end(
        &mut self,
        correlation: CorrelationId,
        at: Timestamp,
        ran: bool,
        local_bytes: Option<u32>,
    ) {
        if let Some(pending) = self.pending.get_mut(&correlation) {
            pending.ended = Some(at);
            pending.awaited &= ran;
            pending.local_bytes = local_bytes;
        }
    }

    /// Recording stopped, perhaps before the calls that are still open reached the driver.
    pub fn excuse_open(&mut self) {
        for pending in self.pending.values_mut() {
            pending.awaited &= pending.ended.is_some();
        }
    }

    /// Notes that a record of this launch has come.
    pub fn claim(&mut self, correlation: CorrelationId, is_kernel: bool) -> Option<Origin> {
        let pending = self.pending.get_mut(&correlation)?;
        let arrow = pending.records.min(pending.arrows - 1);
        pending.records = pending.records.saturating_add(1);
        let origin = Origin {
            thread: pending.thread,
            began: pending.began,
            ended: pending.ended,
            kind: pending.kind,
            kernel: pending.kernel,
            attributes: pending.attributes.take(),
            graph: pending.graph.clone(),
            site: pending.site.clone(),
            arrow,
            is_in_pause: pending.is_in_pause,
            local_bytes: pending.local_bytes,
        };
        if pending.kind == Launch::Kernel && is_kernel {
            self.pending.remove(&correlation);
        }
        Some(origin)
    }

    /// When the first call began that may have a record made at or after `delivered`.
    pub fn earliest_unsettled(&self, delivered: Timestamp) -> Timestamp {
        let unsettled = self.pending.values().filter(|pending| !pending.ended_before(delivered));
        unsettled.map(|pending| pending.began).fold(delivered, Timestamp::min)
    }

    /// Forgets calls whose records must have come, and returns what is missing and since when.
    ///
    /// Only a kernel launch always yields a record. But if CUPTI is `gone`, it was never asked for
    /// the records of the calls that remain, so those of every kind are lost.
    pub fn evict(&mut self, delivered: Timestamp, gone: bool) -> Option<(Losses, Timestamp)> {
        let crowded = self.is_crowded();
        let (mut lost, mut since) = (Losses::default(), delivered);
        self.pending.retain(|_, pending| {
            let settled = pending.ended_before(delivered);
            let unanswered = pending.is_unanswered();
            if settled && unanswered {
                match pending.kind {
                    Launch::Kernel => lost.missing_kernels += 1,
                    _ if gone => lost.gpu_records += 1,
                    kind => self.silent_graphs += u64::from(kind == Launch::Graph),
                }
                since = since.min(pending.began);
            }
            !(settled || (crowded && !unanswered && pending.ended.is_some()))
        });
        self.running.retain(|correlation| self.pending.contains_key(correlation));
        lost.any().then_some((lost, since))
    }
}

impl Pending {
    pub fn new(info: &'static CallInfo, kind: Launch, thread: ThreadId, began: Timestamp) -> Self {
        let (ended, context, stream, kernel, attributes, graph, local_bytes) = Default::default();
        Self {
            info,
            kind,
            thread,
            began,
            ended,
            context,
            stream,
            kernel,
            attributes,
            graph,
            site: None,
            arrows: 1,
            records: 0,
            awaited: true,
            is_in_pause: false,
            local_bytes,
            late_until: began,
        }
    }

    fn is_unanswered(&self) -> bool {
        self.awaited && (self.records == 0 || self.kind == Launch::Kernel)
    }

    fn ended_before(&self, time: Timestamp) -> bool {
        self.ended.is_some_and(|ended| ended.max(self.late_until) < time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn launch(
        launches: &mut Launches,
        id: u32,
        kind: Launch,
        local_bytes: Option<u32>,
    ) -> CorrelationId {
        let info = Box::leak(Box::new(CallInfo {
            name: "".into(),
            launch: Some(kind),
            between_windows: false,
            is_wrapped: false,
            errors: &[],
        }));
        let at = Timestamp(10 + u64::from(id));
        let correlation = launches.begin(id, Pending::new(info, kind, ThreadId(1), at)).correlation;
        launches.end(correlation, at, true, local_bytes);
        correlation
    }

    #[test]
    fn a_copy_without_a_record_is_lost_only_if_cupti_was_never_asked() {
        for (gone, lost) in [(false, None), (true, Some(1))] {
            let mut launches = Launches::default();
            launch(&mut launches, 1, Launch::Other, None);
            assert_eq!(
                launches.evict(Timestamp(100), gone).map(|(lost, _)| lost.gpu_records),
                lost
            );
        }
    }

    #[test]
    fn a_crowd_pushes_out_only_launches_that_have_their_record() {
        let mut launches = Launches::default();
        let waiting = launch(&mut launches, 0, Launch::Graph, None);
        for id in 1..=MAX_KEPT as u32 {
            let answered = launch(&mut launches, id, Launch::Other, None);
            launches.claim(answered, false);
        }
        assert!(launches.evict(Timestamp(0), false).is_none());
        assert_eq!(launches.pending.keys().collect::<Vec<_>>(), [&waiting]);
    }

    #[test]
    fn each_launch_keeps_its_own_local_memory() {
        let mut launches = Launches::default();
        let ids = [(1, 200), (2, 0)]
            .map(|(id, bytes)| launch(&mut launches, id, Launch::Kernel, Some(bytes)));
        assert_eq!(
            ids.map(|id| launches.claim(id, true).unwrap().local_bytes),
            [Some(200), Some(0)]
        );
    }
}
