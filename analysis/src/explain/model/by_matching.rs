//! Meetings in traces that have the operations of NCCL and MPI.

use rustc_hash::FxHashMap;
use tracer_events::{CommunicationLibrary, Timestamp, TransferKind};

use super::meetings::{Meeting, Meetings, Member, Side};
use crate::collectives::{Clocks, HostOffset, Matching, Part, PartId, held_sends};
use crate::explain::record::window::Window;
use crate::kernel_names;

/// A window's communication kernels and MPI calls, by when they began and ended.
#[derive(Default)]
struct Sides {
    process: usize,
    starts: FxHashMap<Timestamp, Side>,
    ends: FxHashMap<Timestamp, Side>,
}

impl Sides {
    fn of(process: usize, window: &Window) -> Self {
        let communicates =
            Vec::from_iter(window.names.iter().map(|name| kernel_names::is_communication(name)));
        let kernels =
            window.operations.iter().enumerate().filter(|(_, one)| communicates[one.name]);
        let calls = window.calls.iter().enumerate().filter(|(_, call)| call.is_mpi);
        let all = (kernels.map(|(index, kernel)| (kernel.span, Side::Kernel(index))))
            .chain(calls.map(|(index, call)| (call.span, Side::Call(index))));
        let mut sides = Self { process, ..Self::default() };
        for (span, side) in all {
            sides.starts.entry(span.start).or_insert(side);
            sides.ends.insert(span.end, side);
        }
        sides
    }

    fn member(&self, part: &Part) -> Option<Member> {
        let (arrives, leaves) =
            (*self.starts.get(&part.arrival())?, *self.ends.get(&part.span.end)?);
        Some(Member { process: self.process, arrives, leaves })
    }
}

pub fn has_nccl(matching: &Matching) -> bool {
    matching.part_ids().any(|id| matching.part(id).library == CommunicationLibrary::Nccl)
}

/// Each window comes with its process's index. An error says why it is unknown who waited for whom.
pub fn add(
    meetings: &mut Meetings,
    matching: &Matching,
    windows: &[(usize, Window)],
) -> Result<(), String> {
    let (clocks, mut sides) = (Clocks::of(matching), FxHashMap::default());
    if let Some(HostOffset { host, reference, .. }) =
        clocks.hosts.iter().find(|host| host.error_ns.is_none())
    {
        return Err(format!(
            "messages go only one way between {reference} and {host}, so their clocks cannot be compared"
        ));
    }
    for (number, (index, window)) in windows.iter().enumerate() {
        if let Some(process) = matching.process_at(*index) {
            sides.insert(process, Sides::of(number, window));
            if meetings.all.is_empty() {
                let common = clocks.common(process, window.start);
                meetings.offsets_ns[number] = window.start.0.wrapping_sub(common.0) as i64;
            }
        }
    }
    for operation in matching.operations() {
        let ids = matching.members(operation).iter().filter(|id| sides.contains_key(&id.process));
        let parts = ids.map(|id| (&sides[&id.process], matching.part(*id)));
        let mut parts: Vec<_> = parts.filter(|(_, part)| part.is_over()).collect();
        parts.sort_by_key(|(_, part)| part.kind == TransferKind::Recv);
        let members: Vec<_> = parts.iter().filter_map(|(sides, part)| sides.member(part)).collect();
        let [(_, first), _, ..] = parts[..] else { continue };
        let name = || first.kind.name().into();
        match members[..] {
            _ if members.len() < parts.len() => meetings.alone.extend(members),
            [sender, receiver] if first.kind.is_message() => {
                let ways = [(sender, receiver, true), (receiver, sender, false)];
                meetings.all.extend(ways.map(|(from, to, must_wait)| Meeting {
                    name: if must_wait { TransferKind::Recv.name().into() } else { name() },
                    awaited: vec![from],
                    waiting: vec![to],
                    must_wait,
                }));
            }
            _ => meetings.all.push(Meeting::of_all(name(), members, first.synchronises())),
        }
    }
    let member = |id: PartId| sides.get(&id.process)?.member(matching.part(id));
    let at_its_call = |member: Member| match member.arrives {
        Side::Kernel(kernel) => {
            let call = windows[member.process].1.operations[kernel].call?;
            Some(Member { arrives: Side::Call(call), ..member })
        }
        Side::Call(_) => Some(member),
    };
    for (send, receive) in held_sends(matching, &clocks) {
        meetings.all.extend(member(send).zip(member(receive).and_then(at_its_call)).map(
            |(send, receive)| Meeting {
                name: TransferKind::Send.name().into(),
                awaited: vec![receive],
                waiting: vec![send],
                must_wait: false,
            },
        ));
    }
    Ok(())
}
