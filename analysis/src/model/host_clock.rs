//! How long the host has spent in each state. The difference between two readings tells what it did
//! in between, so no history is kept.

use tracer_events::Timestamp;

use super::call_kind::CallKind;
use crate::filter::Filter;

/// Over all threads, the host is in the first of these that holds.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum HostState {
    /// By the time filter.
    LeftOut,
    Paused,
    /// By the range filter.
    OutOfRange,
    Setup,
    Allocating,
    Synchronising,
    Running,
}

const STATES: usize = HostState::Running as usize + 1;

/// Nanoseconds in each state.
#[derive(Clone, Copy, Default)]
pub struct HostTimes([u64; STATES]);

impl std::ops::Index<HostState> for HostTimes {
    type Output = u64;

    fn index(&self, state: HostState) -> &u64 {
        &self.0[state as usize]
    }
}

impl HostTimes {
    pub fn since(self, earlier: &Self) -> Self {
        Self(std::array::from_fn(|state| self.0[state].saturating_sub(earlier.0[state])))
    }

    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    /// As it was before the last `nanoseconds` in `state`.
    pub fn rewound(mut self, state: HostState, nanoseconds: u64) -> Self {
        self.0[state as usize] = self[state].saturating_sub(nanoseconds);
        self
    }
}

#[derive(Default)]
pub struct HostClock {
    now: Timestamp,
    times: HostTimes,
    /// How many calls, or other reasons, hold the host in each state.
    holds: [u32; STATES],
    /// The driver is loading or compiling code inside some other call.
    loading_until: Timestamp,
    /// How many open ranges the filter selects.
    selected_ranges: u32,
}

fn state_in(call: CallKind) -> Option<HostState> {
    match call {
        CallKind::Context | CallKind::LoadsCode => Some(HostState::Setup),
        CallKind::Allocates | CallKind::Frees => Some(HostState::Allocating),
        CallKind::WaitsForDevice | CallKind::Waits | CallKind::BlockingCopy => {
            Some(HostState::Synchronising)
        }
        _ => None,
    }
}

impl HostClock {
    /// The time of the latest event.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub fn times(&self) -> HostTimes {
        self.times
    }

    /// Whether any thread is in this state.
    pub fn is_in(&self, state: HostState) -> bool {
        self.holds[state as usize] > 0
    }

    /// What it will read `at` a time before the next event.
    #[inline]
    pub fn times_at(&self, at: Timestamp, filter: &Filter) -> HostTimes {
        let mut times = self.times;
        for (state, nanoseconds) in self.time_until(at, filter) {
            times.0[state] += nanoseconds;
        }
        times
    }

    /// The states that the time from now until `at` counts for, and how much for each.
    #[inline]
    fn time_until(&self, at: Timestamp, filter: &Filter) -> [(usize, u64); 3] {
        let kept = filter.clip(self.now, at);
        let state =
            self.holds.iter().position(|&holds| holds > 0).unwrap_or(HostState::Running as usize);
        let loading = self.loading_until.min(kept.end).since(kept.start);
        [
            (HostState::LeftOut as usize, at.since(self.now) - kept.nanoseconds()),
            (state.min(HostState::Setup as usize), loading),
            (state, kept.nanoseconds() - loading),
        ]
    }

    #[inline]
    pub(super) fn advance(&mut self, at: Timestamp, filter: &Filter) {
        for (state, nanoseconds) in self.time_until(at, filter) {
            self.times.0[state] += nanoseconds;
        }
        self.now = at;
    }

    /// The time until then counts for no state.
    #[inline]
    pub(super) fn skip_to(&mut self, at: Timestamp) {
        self.now = self.now.max(at);
    }

    pub(super) fn enter(&mut self, call: CallKind) {
        if let Some(state) = state_in(call) {
            self.holds[state as usize] += 1;
        }
    }

    pub(super) fn leave(&mut self, call: CallKind) {
        if let Some(state) = state_in(call) {
            self.holds[state as usize] -= 1;
        }
    }

    pub(super) fn set(&mut self, state: HostState, on: bool) {
        self.holds[state as usize] = on.into();
    }

    /// A range that the filter selects begins or ends.
    pub(super) fn select_range(&mut self, begins: bool) {
        let change = if begins { 1 } else { -1 };
        self.selected_ranges = self.selected_ranges.saturating_add_signed(change);
        self.set(HostState::OutOfRange, self.selected_ranges == 0);
    }

    pub(super) fn loading_until(&self) -> Timestamp {
        self.loading_until
    }

    pub(super) fn load_until(&mut self, end: Timestamp) {
        self.loading_until = self.loading_until.max(end);
    }
}
