//! Calls that launched GPU work, kept until CUPTI can have no more records for them.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use rustc_hash::FxHashMap;
use tracer_events::{CorrelationId, Launches as Arrows, ThreadId, Timestamp};

use crate::cupti::Launch;
use crate::host::Handle;

/// While one long kernel holds the watermark back, other streams can launch without end.
const MAX_KEPT: usize = 200_000;

struct Pending {
    kind: Launch,
    thread: ThreadId,
    began: Timestamp,
    ended: Option<Timestamp>,
    arrows: u32,
    records: u32,
    /// A record must come, unless something was lost.
    awaited: bool,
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
    pub arrow: u32,
}

#[derive(Default)]
pub struct Launches {
    pending: HashMap<CorrelationId, Pending, BuildHasherDefault<InOrder>>,
    latest: Option<CorrelationId>,
    graph_nodes: FxHashMap<Handle, u32>,
}

impl Launches {
    /// The id nearest to the latest launch's that ends in these 32 bits.
    pub fn widen(&self, correlation: u32) -> CorrelationId {
        let latest = self.latest.map_or(correlation.into(), |latest| latest.0);
        let distance = correlation.wrapping_sub(latest as u32) as i32;
        CorrelationId(latest.checked_add_signed(distance.into()).unwrap_or(correlation.into()))
    }

    pub fn set_graph(&mut self, exec: Handle, nodes: Option<u32>) {
        match nodes {
            Some(nodes) => self.graph_nodes.insert(exec, nodes),
            None => self.graph_nodes.remove(&exec),
        };
    }

    pub fn begin(
        &mut self,
        correlation: u32,
        kind: Launch,
        thread: ThreadId,
        began: Timestamp,
        graph: Option<Handle>,
        awaited: bool,
    ) -> Arrows {
        let correlation = self.widen(correlation);
        self.latest = Some(correlation);
        let nodes = graph.and_then(|exec| self.graph_nodes.get(&exec));
        let arrows = nodes.map_or(1, |&nodes| nodes.clamp(1, Arrows::MAX_ARROWS));
        let awaited = awaited && kind == Launch::Kernel;
        let pending = Pending { kind, thread, began, ended: None, arrows, records: 0, awaited };
        self.pending.insert(correlation, pending);
        Arrows { correlation, arrows }
    }

    pub fn end(&mut self, correlation: CorrelationId, at: Timestamp, ran: bool) {
        if let Some(pending) = self.pending.get_mut(&correlation) {
            pending.ended = Some(at);
            pending.awaited &= ran;
        }
    }

    /// Recording stopped, perhaps before the calls that are still open reached the driver.
    pub fn excuse_open(&mut self) {
        self.pending.values_mut().for_each(|pending| pending.awaited &= pending.ended.is_some());
    }

    /// Notes that a record of this launch has come.
    pub fn claim(&mut self, correlation: CorrelationId, is_kernel: bool) -> Option<Origin> {
        let pending = self.pending.get_mut(&correlation)?;
        let arrow = pending.records.min(pending.arrows - 1);
        pending.records = pending.records.saturating_add(1);
        let origin = Origin { thread: pending.thread, began: pending.began, arrow };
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

    /// Forgets calls whose records must have come. If kernels are missing, returns how many and
    /// when the first was launched.
    pub fn evict(&mut self, delivered: Timestamp) -> Option<(u64, Timestamp)> {
        let crowded = self.pending.len() > MAX_KEPT;
        let mut missing: Option<(u64, Timestamp)> = None;
        self.pending.retain(|_, pending| {
            let settled = pending.ended_before(delivered);
            if settled && pending.awaited {
                let (count, since) = missing.unwrap_or((0, pending.began));
                missing = Some((count + 1, since.min(pending.began)));
            }
            let answered = pending.records > 0 || !pending.awaited;
            !(settled || (crowded && answered && pending.ended.is_some()))
        });
        missing
    }
}

impl Pending {
    fn ended_before(&self, time: Timestamp) -> bool {
        self.ended.is_some_and(|ended| ended < time)
    }
}
