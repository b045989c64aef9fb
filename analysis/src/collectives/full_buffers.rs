//! Sends that wait for room.
//!
//! A library keeps a few messages that their receiver has not asked for yet, so a send can end before its own
//! receive begins. Once that buffer is full, the send waits for the receive of an earlier message.

use rustc_hash::FxHashMap;
use tracer_events::{Timestamp, TransferKind};

use super::clocks::Clocks;
use super::matching::{Matching, PartId};

/// Each such send, with the receive whose call let it go on. NCCL takes data off the network from that call
/// on, before its kernel starts.
pub fn held_sends(matching: &Matching, clocks: &Clocks) -> Vec<(PartId, PartId)> {
    let mut held = Vec::new();
    for process in 0..matching.processes.len() as u32 {
        let mut routes = FxHashMap::<_, Vec<(Timestamp, PartId)>>::default();
        let sends = matching.parts_of(process).filter(|(_, part)| part.kind == TransferKind::Send);
        for (send, part) in sends.filter(|(_, part)| part.is_over()) {
            let members = matching.operation(send).map_or(&[][..], |one| matching.members(one));
            let is_receive = |id: &&PartId| **id != send && matching.part(**id).is_over();
            let Some(&receive) = members.iter().find(is_receive) else { continue };
            let [called, arrival] =
                [matching.part(receive).called, matching.part(receive).arrival()]
                    .map(|at| clocks.common(receive.process, at));
            let [start, end] =
                [part.span.start, part.span.end].map(|at| clocks.common(process, at));
            let calls = routes.entry((part.communicator, part.peer, part.tag)).or_default();
            calls.push((called, receive));
            // Of several that end together, any may have been the one that waited.
            let next = matching.process(process).parts.get(send.part as usize + 1);
            if arrival > end && !part.is_joined && !next.is_some_and(|next| next.is_joined) {
                let last = calls[..calls.partition_point(|(at, _)| *at <= end)].last();
                held.extend(
                    last.filter(|(at, _)| *at > start).map(|(_, freeing)| (send, *freeing)),
                );
            }
        }
    }
    held
}
