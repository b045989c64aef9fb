//! Recent calls that launched GPU work, for that work to find.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use tracer_events::{CorrelationId, ThreadId, Timestamp};

use super::call_kind::CallKind;
use super::host_clock::HostTimes;
use super::names::NameId;
use super::range_groups::Scope;

/// A graph or a copy can have more work to come, so these are kept for this many launches more.
const GENERATION: usize = 1 << 15;
/// Launches whose work has not started are kept for longer, up to this many.
const MAX_OVERDUE: usize = 1 << 17;

/// A call that puts work on the GPU.
#[derive(Clone)]
#[non_exhaustive]
pub struct Launch {
    pub thread: ThreadId,
    pub name: NameId,
    pub kind: CallKind,
    pub began: Timestamp,
    /// With the host's clock then. `None` while the call lasts.
    pub returned: Option<(Timestamp, HostTimes)>,
    pub scope: Scope,
    /// Some of its work has started.
    pub has_started: bool,
}

#[derive(Default)]
pub struct Launches {
    recent: FxHashMap<CorrelationId, Launch>,
    older: FxHashMap<CorrelationId, Launch>,
    /// It changes whenever a launch may have been forgotten.
    pub removals: u64,
}

impl Launches {
    #[inline]
    pub fn insert(&mut self, id: CorrelationId, launch: Launch) {
        if self.recent.len() >= GENERATION {
            self.removals += 1;
            let has_room = self.older.len() < MAX_OVERDUE;
            self.older.retain(|_, launch| has_room && !launch.has_started);
            self.older.extend(self.recent.drain());
        }
        self.recent.insert(id, launch);
    }

    #[inline]
    pub fn get(&mut self, id: CorrelationId) -> Option<&mut Launch> {
        self.recent.get_mut(&id).or_else(|| self.older.get_mut(&id))
    }

    /// A kernel's launch is here until the kernel starts.
    pub fn contains(&self, id: CorrelationId) -> bool {
        self.recent.contains_key(&id) || self.older.contains_key(&id)
    }

    /// The launch as it was before this piece of its work.
    #[inline]
    pub fn claim(&mut self, id: CorrelationId) -> Option<Launch> {
        let mut entry = match self.recent.entry(id) {
            Entry::Occupied(entry) => entry,
            Entry::Vacant(_) => match self.older.entry(id) {
                Entry::Occupied(entry) => entry,
                Entry::Vacant(_) => return None,
            },
        };
        if entry.get().kind == CallKind::KernelLaunch {
            self.removals += 1;
            return Some(entry.remove());
        }
        let before = entry.get().clone();
        entry.get_mut().has_started = true;
        Some(before)
    }
}
