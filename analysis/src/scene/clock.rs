//! How long the host has spent in each state. The difference between two readings tells what it did
//! in between, so no history is kept.

use tracer_events::Timestamp;

use super::names::CallKind;
use crate::Filter;

/// In order of precedence, over all threads.
#[derive(Clone, Copy, PartialEq, Eq)]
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

#[derive(Clone, Copy, Default)]
pub struct Reading([u64; 7]);

impl std::ops::Index<HostState> for Reading {
    type Output = u64;

    fn index(&self, state: HostState) -> &u64 {
        &self.0[state as usize]
    }
}

impl Reading {
    pub fn since(mut self, earlier: &Self) -> Self {
        self.0
            .iter_mut()
            .zip(earlier.0)
            .for_each(|(time, before)| *time = time.saturating_sub(before));
        self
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
    reading: Reading,
    /// How many calls, or other reasons, hold the host in each state.
    holds: [u32; 7],
    /// The driver is loading or compiling code inside some other call.
    loading_until: Timestamp,
}

impl CallKind {
    pub fn state(self) -> Option<HostState> {
        match self {
            Self::Context | Self::LoadsCode => Some(HostState::Setup),
            Self::Allocates | Self::Frees => Some(HostState::Allocating),
            Self::WaitsForDevice | Self::Waits | Self::BlockingCopy => {
                Some(HostState::Synchronising)
            }
            _ => None,
        }
    }
}

impl HostClock {
    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub fn reading(&self) -> Reading {
        self.reading
    }

    pub fn start(&mut self, at: Timestamp) {
        self.now = self.now.max(at);
    }

    pub fn hold(&mut self, state: HostState, on: bool) {
        let holds = &mut self.holds[state as usize];
        *holds = holds.saturating_add_signed(if on { 1 } else { -1 });
    }

    pub fn set(&mut self, state: HostState, on: bool) {
        self.holds[state as usize] = on.into();
    }

    pub fn is_held(&self, state: HostState) -> bool {
        self.holds[state as usize] > 0
    }

    pub fn load_until(&mut self, end: Timestamp) {
        self.loading_until = self.loading_until.max(end);
    }

    /// What it will read `at` a time before the next event.
    #[inline]
    pub fn reading_at(&self, at: Timestamp, filter: &Filter) -> Reading {
        let mut reading = self.reading;
        let kept = filter.clip(self.now, at);
        let state =
            self.holds.iter().position(|&holds| holds > 0).unwrap_or(HostState::Running as usize);
        let loading = self.loading_until.min(kept.end).since(kept.start);
        reading.0[HostState::LeftOut as usize] += at.since(self.now) - kept.nanoseconds();
        reading.0[state.min(HostState::Setup as usize)] += loading;
        reading.0[state] += kept.nanoseconds() - loading;
        reading
    }

    #[inline]
    pub fn advance(&mut self, at: Timestamp, filter: &Filter) {
        (self.reading, self.now) = (self.reading_at(at, filter), at);
    }
}
