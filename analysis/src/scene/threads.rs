//! What is open on each thread.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use tracer_events::{ContextId, CorrelationId, Name, RangeId, ThreadId, Timestamp};

use super::names::Known;
use super::ranges::{OpenRange, Ranges, Scope};

/// So many of the outermost ranges count, and of the innermost. A missing pop piles up millions.
const DEPTH: usize = 32;

#[derive(Clone, Copy)]
pub struct OpenCall {
    pub name: Known,
    pub began: Timestamp,
    pub context: Option<ContextId>,
    pub launch: Option<CorrelationId>,
    pub scope: Scope,
}

#[derive(Default)]
pub struct Thread {
    pub name: Name,
    pub context: Option<ContextId>,
    pub calls: Vec<OpenCall>,
    /// When its last outermost call returned.
    pub last_return: Option<Timestamp>,
    pushed: Vec<(Option<Name>, OpenRange)>,
    /// With how many times any range had changed then.
    scope: Option<(u64, Scope)>,
}

#[derive(Default)]
pub struct Threads {
    pub all: FxHashMap<ThreadId, Thread>,
    /// Start/end ranges, which hold for every thread.
    started: BTreeMap<RangeId, OpenRange>,
    changes: u64,
    /// The last to push a range, but for PyTorch's backward threads.
    leader: Option<ThreadId>,
}

impl Thread {
    /// It works for the thread that waits in `backward()`, inside that thread's ranges.
    fn is_follower(&self) -> bool {
        self.name.starts_with("pt_autograd")
    }
}

impl Threads {
    #[inline]
    pub fn get(&mut self, id: ThreadId) -> &mut Thread {
        self.all.entry(id).or_default()
    }

    pub fn name(&self, id: ThreadId) -> &str {
        self.all
            .get(&id)
            .map(|thread| &*thread.name)
            .filter(|name| !name.is_empty())
            .unwrap_or("thread")
    }

    pub fn push(&mut self, id: ThreadId, domain: Option<Name>, range: OpenRange) {
        self.changes += 1;
        let thread = self.get(id);
        thread.pushed.push((domain, range));
        if !thread.is_follower() {
            self.leader = Some(id);
        }
    }

    pub fn pop(&mut self, id: ThreadId, domain: &Option<Name>) -> Option<OpenRange> {
        self.changes += 1;
        let pushed = &mut self.get(id).pushed;
        pushed.iter().rposition(|(open, _)| open == domain).map(|index| pushed.remove(index).1)
    }

    pub fn start(&mut self, id: RangeId, range: OpenRange) {
        self.changes += 1;
        self.started.insert(id, range);
    }

    pub fn end(&mut self, id: RangeId) -> Option<OpenRange> {
        self.changes += 1;
        self.started.remove(&id)
    }

    pub fn open_ranges(&self) -> impl Iterator<Item = &OpenRange> {
        let pushed = self.all.values().flat_map(|thread| &thread.pushed);
        pushed.map(|(_, range)| range).chain(self.started.values())
    }

    pub fn scope(&mut self, id: ThreadId, ranges: &mut Ranges) -> Scope {
        let changes = self.changes;
        let thread = self.get(id);
        if let Some((_, scope)) = thread.scope.filter(|(known_for, _)| *known_for == changes) {
            return scope;
        }
        let leader = thread.is_follower().then_some(self.leader).flatten();
        let stacks = leader
            .into_iter()
            .chain([id])
            .filter_map(|id| self.all.get(&id))
            .map(|thread| &thread.pushed);
        let pushed = stacks.flat_map(|pushed| {
            let (outer, inner) = pushed.split_at(pushed.len().min(DEPTH));
            outer.iter().chain(&inner[inner.len().saturating_sub(DEPTH)..]).map(|(_, range)| range)
        });
        let newest =
            self.started.values().rev().take(self.started.len().saturating_sub(DEPTH).min(DEPTH));
        let scope =
            ranges.scope(self.started.values().take(DEPTH).chain(newest).chain(pushed).copied());
        self.get(id).scope = Some((changes, scope));
        scope
    }
}
