//! What a GPU was doing at each instant, for one process or for all that share it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use tracer_events::Timestamp;

use super::{GpuTime, Idle};

/// Below 8 it has a bit for each kind of work that is running.
pub type State = u8;

/// Outside the time that is counted.
pub const NOTHING: State = 0;
pub const COMPUTE: State = 1;
pub const COMMUNICATION: State = 2;
pub const COPY: State = 4;
// Between processes, the first of these has precedence.
pub const NOT_RECORDED: State = 8;
pub const UNEXPLAINED: State = 9;
pub const STREAM_WAIT: State = 10;
pub const LATENCY: State = 11;
pub const SETUP: State = 12;
pub const ALLOCATION: State = 13;
pub const SYNCHRONISATION: State = 14;
pub const LATE_AFTER_SYNC: State = 15;
pub const LATE: State = 16;
const STATES: usize = 17;

/// Nanoseconds in each state.
#[derive(Clone, Copy, Default)]
pub struct Times([u64; STATES]);

impl Times {
    #[inline]
    pub fn add(&mut self, state: State, nanoseconds: u64) {
        let time = &mut self.0[usize::from(state)];
        *time = time.saturating_add(nanoseconds);
    }

    pub fn merge(&mut self, other: &Self) {
        (0..).zip(other.0).for_each(|(state, time)| self.add(state, time));
    }

    fn sum(&self, counts: impl Fn(State) -> bool) -> u64 {
        (0..)
            .zip(self.0)
            .filter(|(state, _)| counts(*state))
            .map(|(_, time)| time)
            .fold(0, u64::saturating_add)
    }

    pub fn report(&self) -> GpuTime {
        let working = |mask: State, wanted: State| {
            self.sum(|state| state < NOT_RECORDED && state & mask == wanted)
        };
        let of = |state: State| self.0[usize::from(state)];
        GpuTime {
            span_ns: self.sum(|state| state != NOTHING),
            busy_ns: self.sum(|state| (COMPUTE..NOT_RECORDED).contains(&state)),
            kernels_ns: working(COMPUTE, COMPUTE),
            communication_ns: working(COMPUTE | COMMUNICATION, COMMUNICATION),
            communication_overlapped_ns: working(COMPUTE | COMMUNICATION, COMPUTE | COMMUNICATION),
            copies_ns: of(COPY),
            idle_ns: self.sum(|state| state > NOT_RECORDED),
            not_recorded_ns: of(NOT_RECORDED),
            idle: Idle {
                setup_ns: of(SETUP),
                allocation_ns: of(ALLOCATION),
                synchronisation_ns: of(SYNCHRONISATION),
                host_late_ns: self.sum(|state| state >= LATE_AFTER_SYNC),
                host_late_after_sync_ns: of(LATE_AFTER_SYNC),
                stream_wait_ns: of(STREAM_WAIT),
                launch_latency_ns: of(LATENCY),
                unexplained_ns: of(UNEXPLAINED),
            },
        }
    }
}

/// Each change of state, as the state and the time since the last in base 128.
#[derive(Clone, Default)]
pub struct Timeline {
    changes: Vec<u8>,
    last_change: Timestamp,
    state: State,
    end: Timestamp,
}

impl Timeline {
    fn change(&mut self, at: Timestamp, state: State) {
        if std::mem::replace(&mut self.state, state) == state {
            return;
        }
        let mut delta = at.since(std::mem::replace(&mut self.last_change, at));
        self.changes.push(state);
        while delta >= 0x80 {
            self.changes.push(delta as u8 | 0x80);
            delta >>= 7;
        }
        self.changes.push(delta as u8);
    }

    pub fn add(&mut self, start: Timestamp, nanoseconds: u64, state: State) {
        if start > self.end {
            self.change(self.end, NOTHING);
        }
        let start = start.max(self.end);
        self.change(start, state);
        self.end = start.plus(nanoseconds);
    }

    fn changes(&self) -> impl Iterator<Item = (Timestamp, State)> {
        let (mut bytes, mut at) = (self.changes.iter().copied(), Timestamp(0));
        let next = move || {
            let state = bytes.next()?;
            for shift in (0..).step_by(7) {
                let byte = bytes.next()?;
                at = at.plus(u64::from(byte & 0x7f) << shift);
                if byte < 0x80 {
                    break;
                }
            }
            Some((at, state))
        };
        std::iter::from_fn(next).chain([(self.end, NOTHING)])
    }
}

/// The GPU does all that any process has it do, and otherwise is idle for the foremost reason.
pub fn union(timelines: &[&Timeline]) -> Times {
    let mut changes: Vec<_> = timelines.iter().map(|timeline| timeline.changes()).collect();
    let mut next =
        |index: usize| changes[index].next().map(|(at, state)| Reverse((at, index, state)));
    let mut queue: BinaryHeap<_> = (0..timelines.len()).filter_map(&mut next).collect();
    let (mut states, mut counts) = (vec![NOTHING; timelines.len()], [0usize; STATES]);
    counts[usize::from(NOTHING)] = timelines.len();
    let (mut times, mut now) = (Times::default(), Timestamp(0));
    while let Some(Reverse((at, index, state))) = queue.pop() {
        let present = || (COMPUTE..STATES as State).filter(|&state| counts[usize::from(state)] > 0);
        let work = present().filter(|&state| state < NOT_RECORDED).reduce(|all, state| all | state);
        times.add(
            work.or(present().next()).unwrap_or(NOTHING),
            at.since(std::mem::replace(&mut now, at)),
        );
        counts[usize::from(std::mem::replace(&mut states[index], state))] -= 1;
        counts[usize::from(state)] += 1;
        queue.extend(next(index));
    }
    times
}
