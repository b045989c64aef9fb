//! Which of PyTorch's operators a launch is in.
//!
//! PyTorch can report each operator, but that slows a step by a fifth. When a site launches the same kernel
//! in the same turn, it is in the same operator. So the reports are on only until those have been learnt, and
//! again when a new one comes. The depth of the stack would not do: the reports themselves change it.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use tracer_events::Name;

use super::SiteId;
use super::repeating_map::RepeatingMap;
use crate::os::panics::lock;
use crate::record::state;

/// The reports go off after so many launches that were all known. This doubles whenever that was too soon.
const FIRST_PATIENCE: u32 = 1000;
const MOST_PATIENCE: u32 = 1 << 20;
/// A launch that was in no operator so many times is in none. Once could be an operator that had begun
/// before the reports did.
const TRIES: u8 = 3;
const MAX_KEYS: usize = 1 << 16;
/// A line in a loop launches without end.
const LAST_TURN: u8 = 32;

/// It lies inside each collective, whose own name says more.
const BOOKKEEPING: &str = "record_param_comms";

/// Turns the reports on or off.
static SWITCH: OnceLock<fn(bool)> = OnceLock::new();
/// How often they have been switched. It is odd while they are on.
static SWITCHED: AtomicU32 = AtomicU32::new(0);
/// Held while they are switched. It says whether PyTorch has begun to end.
static HAS_ENDED: Mutex<bool> = Mutex::new(false);
/// They are off only because no capture window is open.
static IS_RESTING: AtomicBool = AtomicBool::new(false);
static PATIENCE: AtomicU32 = AtomicU32::new(FIRST_PATIENCE);
static LAUNCHES_LEFT: AtomicU32 = AtomicU32::new(0);
static LAST_NUMBER: AtomicU32 = AtomicU32::new(0);

fn switch(on: bool) {
    let has_ended = lock(&HAS_ENDED);
    if let Some(switch) =
        SWITCH.get().filter(|_| !*has_ended && (SWITCHED.load(Relaxed) % 2 == 1) != on)
    {
        SWITCHED.fetch_add(1, Relaxed);
        switch(on);
    }
}

/// The reports must be on now.
pub fn learn_with(reports: fn(bool)) {
    SWITCHED.store(1, Relaxed);
    LAUNCHES_LEFT.store(FIRST_PATIENCE, Relaxed);
    SWITCH.get_or_init(|| reports);
    // Handlers run last to first, so this one runs before PyTorch frees its list of callbacks.
    // SAFETY: the handler is a plain function that is never unloaded.
    unsafe { libc::atexit(stop_switching) };
}

extern "C" fn stop_switching() {
    // A forked child switches nothing, and the lock's holder may not exist there.
    if state::is_on() {
        *lock(&HAS_ENDED) = true;
    }
}

/// Outside a capture window nothing is learnt, so nothing else would turn the reports off.
#[inline]
pub fn set_recording(recording: bool) {
    if recording && IS_RESTING.swap(false, Relaxed) {
        switch(true);
    } else if !recording && SWITCHED.load(Relaxed) % 2 == 1 {
        IS_RESTING.store(true, Relaxed);
        switch(false);
    }
}

/// A site, and what tells its innermost step from others.
type Origin = (SiteId, u64);
/// With the turn among its launches in a row, and the kernel or the call.
type Key = (Origin, u8, usize);

struct Known {
    number: u32,
    /// How many more times it is tried.
    tries: u8,
}

struct Open {
    /// The address of its `RecordFunction`.
    record: usize,
    name: Name,
    switched: u32,
}

/// One thread's.
#[derive(Default)]
pub struct Operators {
    open: Vec<Open>,
    known: RepeatingMap<Key, Known>,
    last: (Origin, u8),
    /// A number that has just got its name.
    pub learnt: Option<(u32, Name)>,
}

impl Operators {
    pub fn enter(&mut self, record: usize, name: Name) {
        self.open.push(Open { record, name, switched: SWITCHED.load(Relaxed) });
    }

    /// Returns how many stay open. `None` if it did not begin on this thread.
    pub fn leave(&mut self, record: usize) -> Option<usize> {
        let depth = self.open.iter().rposition(|open| open.record == record)?;
        self.open.truncate(depth);
        Some(depth)
    }

    /// A number for the operator, whose name may come only later.
    #[inline]
    pub(super) fn of_launch(&mut self, origin: Origin, work: usize) -> u32 {
        if SWITCH.get().is_none() {
            return 0;
        }
        let turn = if self.last.0 == origin { LAST_TURN.min(self.last.1 + 1) } else { 0 };
        self.last = (origin, turn);
        match self.known.get((origin, turn, work)) {
            Some(&mut Known { number, tries: 0 }) => {
                if SWITCHED.load(Relaxed) % 2 == 1 && LAUNCHES_LEFT.fetch_sub(1, Relaxed) == 1 {
                    switch(false);
                }
                number
            }
            _ => self.learn((origin, turn, work)),
        }
    }

    #[cold]
    fn learn(&mut self, key: Key) -> u32 {
        let switched = SWITCHED.load(Relaxed);
        if self.known.len() >= MAX_KEYS {
            self.known = RepeatingMap::default();
        }
        if switched.is_multiple_of(2) && self.known.get(key).is_some() {
            PATIENCE.store((2 * PATIENCE.load(Relaxed)).min(MOST_PATIENCE), Relaxed);
        }
        let new =
            || Known { number: LAST_NUMBER.fetch_add(1, Relaxed).wrapping_add(1), tries: TRIES };
        let known = self.known.get_or_insert(key, new);
        let innermost = self.open.iter().rfind(|open| &*open.name != BOOKKEEPING);
        match innermost.filter(|open| open.switched == switched) {
            Some(open) => (self.learnt, known.tries) = (Some((known.number, open.name.clone())), 0),
            None => known.tries -= (switched % 2) as u8,
        }
        LAUNCHES_LEFT.store(PATIENCE.load(Relaxed), Relaxed);
        switch(true);
        known.number
    }
}
