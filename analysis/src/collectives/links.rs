//! Finds the links on which the same transfer takes much longer than on others.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use tracer_events::{CommunicationLibrary, CommunicatorId, TransferKind};

use super::matching::Matching;
use super::median::median;
use super::report::SlowLink;
use super::tables::moving_times;
use super::waits::Waits;

/// The time of a smaller transfer is mostly latency.
pub(super) const LEAST_BYTES: u64 = 256 << 10;
const LEAST_TRANSFERS: usize = 3;
const MOST_LISTED: usize = 20;

/// Transfers that should take equally long.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Class {
    library: CommunicationLibrary,
    kind: TransferKind,
    bytes: u64,
    ranks: u32,
    hosts: usize,
}

/// A communicator, and for messages the sender's and the receiver's process.
type Link = (CommunicatorId, Option<(u32, u32)>);

fn times(matching: &Matching, waits: &Waits) -> BTreeMap<Class, BTreeMap<Link, Vec<u64>>> {
    let (mut classes, mut hosts_of) =
        (BTreeMap::<_, BTreeMap<_, Vec<_>>>::new(), FxHashMap::default());
    let hosts = |processes: &mut dyn Iterator<Item = u32>| {
        processes.map(|one| &matching.process(one).process.host).collect::<BTreeSet<_>>().len()
    };
    for process in 0..matching.processes.len() as u32 {
        let moving = moving_times(matching, waits, process);
        for ((id, part), moving_ns) in matching.parts_of(process).zip(moving) {
            let counts = part.bytes >= LEAST_BYTES && part.is_selected && !part.is_uneven;
            let (true, Some(moving_ns), Some(operation), Some(communicator), Some(group)) = (
                counts,
                moving_ns,
                matching.operation(id),
                part.communicator,
                matching.group(part),
            ) else {
                continue;
            };
            let members = matching.members(operation);
            let (ends, ranks, hosts) = match part.kind {
                TransferKind::Recv => {
                    let sender = members.iter().find(|other| **other != id).unwrap_or(&id).process;
                    (Some((sender, process)), 2, hosts(&mut [sender, process].into_iter()))
                }
                _ if part.kind == TransferKind::Send || members[0] != id => continue,
                _ => {
                    let count = || hosts(&mut group.members.values().copied());
                    (None, group.size, *hosts_of.entry(communicator).or_insert_with(count))
                }
            };
            let class =
                Class { library: part.library, kind: part.kind, bytes: part.bytes, ranks, hosts };
            classes
                .entry(class)
                .or_default()
                .entry((communicator, ends))
                .or_default()
                .push(moving_ns);
        }
    }
    classes
}

pub fn slow_links(matching: &Matching, waits: &Waits) -> Vec<SlowLink> {
    let mut found = Vec::new();
    for (class, mut links) in times(matching, waits) {
        links.retain(|_, times| times.len() >= LEAST_TRANSFERS);
        let medians: Vec<_> = links.values().map(|times| median(times.iter().copied())).collect();
        let others_ns = median(medians.iter().copied());
        for ((&(communicator, ends), times), own_ns) in links.iter().zip(medians) {
            // Of two links, neither is the usual one.
            if links.len() >= 3 && own_ns / 2 > others_ns {
                let process = |process| matching.process(process).process.clone();
                found.push(SlowLink {
                    name: class.kind.name(),
                    communicator: matching.groups[&communicator].name.clone(),
                    sender: ends.map(|(sender, _)| process(sender)),
                    receiver: ends.map(|(_, receiver)| process(receiver)),
                    bytes: class.bytes,
                    own_ns,
                    others_ns,
                    count: times.len() as u64,
                });
            }
        }
    }
    let extra_ns = |link: &SlowLink| (link.own_ns - link.others_ns).saturating_mul(link.count);
    let windows = matching.processes.iter().filter_map(|own| own.workload.as_ref());
    let run_ns = windows.map(|workload| workload.window.nanoseconds()).max().unwrap_or(0);
    found.retain(|link| extra_ns(link) > run_ns / 20);
    found.sort_by_key(|link| Reverse(extra_ns(link)));
    found.truncate(MOST_LISTED);
    found
}
