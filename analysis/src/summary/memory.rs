//! Peaks of memory, and who held it.

use tracer_events::{MemoryKind, Timestamp};

use super::{Holder, Peak};
use crate::scene::{Account, Amount, Scene, SiteId};
use crate::{Studied, stacks};

const HOLDERS: usize = 10;

pub fn kind_name(kind: MemoryKind) -> String {
    format!("{kind:?}").to_lowercase()
}

pub fn holder(scene: &Scene, site: SiteId, amount: Amount) -> Holder {
    let site = &scene.ledger.sites[site];
    let stack = site.stack.as_deref().unwrap_or_default();
    let place = match (stacks::telling(stack).first(), scene.ranges.groups_in(site.scope).last()) {
        (Some(frame), _) => stacks::brief(frame),
        (None, Some(range)) => format!("no stack, in range {}", scene.ranges.group(*range).name),
        (None, None) => format!("no stack, on {} {}", scene.threads.name(site.thread), site.thread),
    };
    Holder {
        bytes: amount.bytes,
        blocks: amount.blocks,
        place,
        stack: stack.lines().map(String::from).collect(),
    }
}

/// The largest holders, with those in the same line of the user's code as one.
pub fn largest_holders(
    scene: &Scene,
    account: &Account,
    at_peak: bool,
    most: usize,
) -> Vec<Holder> {
    let mut places: Vec<Holder> = Vec::new();
    let mut index = std::collections::HashMap::new();
    for (site, amount) in account.holders(at_peak) {
        let holder = holder(scene, site, amount);
        let place = *index.entry(holder.place.clone()).or_insert(places.len());
        match places.get_mut(place) {
            Some(same) => {
                (same.bytes, same.blocks) =
                    (same.bytes.saturating_add(holder.bytes), same.blocks + holder.blocks)
            }
            None => places.push(holder),
        }
    }
    places.sort_by_key(|holder| std::cmp::Reverse(holder.bytes));
    places.truncate(most);
    places
}

/// Without a stack, a Python program is taken to have one.
pub fn is_cached(scene: &Scene, site: SiteId) -> bool {
    scene.ledger.sites[site]
        .stack
        .as_deref()
        .map_or_else(|| scene.is_python(), stacks::is_caching_allocator)
}

pub fn peaks(scene: &Scene, origin: Timestamp) -> impl Iterator<Item = Peak> {
    let accounts = scene.ledger.accounts.iter().filter(|(_, account)| account.peak > 0);
    accounts.filter_map(move |(id, account)| {
        let (context, kind) = (*id)?;
        Some(Peak {
            process: (&scene.process).into(),
            context: context.map(|context| context.0),
            kind: kind_name(kind),
            peak_bytes: account.peak,
            peak_at_ns: account.peak_at.since(origin),
            live_at_end_bytes: account.live_at_end.unwrap_or(account.live),
            reserved: account.holders(true).into_iter().any(|(site, _)| is_cached(scene, site)),
            holders: largest_holders(scene, account, true, HOLDERS),
        })
    })
}

impl Studied {
    /// All who held memory on a GPU when this process had most there, or else at its end.
    pub fn device_memory(&self, at_peak: bool) -> Vec<Holder> {
        let holders =
            self.scene.ledger.on_gpu().map(|account| account.holders(at_peak)).unwrap_or_default();
        holders.into_iter().map(|(site, amount)| holder(&self.scene, site, amount)).collect()
    }
}
