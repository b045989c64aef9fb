//! What a source may emit, and the queues that carry it to the writer.
//!
//! A [`Record`] is made on one of the program's threads, and goes through that thread's own queue.
//! An [`Activity`] is reported later, on any thread, and goes through the [`inbox`].

mod activity;
mod annotation;
mod call;
mod communication;
mod effect;
mod hidden_ranges;
mod host_sample;
pub mod inbox;
pub mod names;
mod presence;
mod queue;
mod records;
pub mod sites;
mod stack;
pub mod state;
mod thread;

use std::collections::BTreeSet;
use std::sync::Mutex;

use tracer_events::{ThreadId, Timestamp};

pub use activity::{Activity, PoolChange, RawKernel, RawOp, RawWork};
pub use annotation::{Annotated, Named, Nvtx, ShortText, Text};
pub use call::{CallInfo, Exit, Handle, Launch, StreamRef};
pub use communication::RawTransfer;
pub use effect::{Counts, Effect, GraphKernels, Space};
pub use hidden_ranges::{OpenRanges, ShortRanges};
pub use host_sample::{RawSample, Round, SampledStack};
pub use presence::{Inside, Presence};
pub use queue::{Collector, first_use, has_collector, is_waiting_for_room};
pub use records::{RawAllocation, Record, Stamped, TensorChange};
pub use stack::{KnownStacks, RawStack, StackAllowance, StackId};
pub use thread::{KnownThread, Thread, unrecorded, with_thread, with_thread_and};

use crate::os::panics::lock;
use crate::os::{clock, stderr};

/// Records `effect` on the calling thread, now.
pub fn note(effect: Effect) {
    if state::is_on() {
        with_thread(|thread| thread.note(effect));
    }
}

/// The same, also on our own threads and inside a callback.
pub fn announce(effect: Effect) {
    let mut effect = Some(effect);
    with_thread(|thread| effect.take().map(|effect| thread.note(effect)));
    if let Some(effect) = effect {
        queue::push_apart(clock::now(), ThreadId(0), effect);
    }
}

/// A window has opened. Its threads' hidden ranges are recorded as of `at`, which is just before that.
pub fn reveal_ranges(at: Timestamp) {
    for presence in Presence::of_all_threads() {
        if let Some(open) = presence.ranges.look().filter(|open| !open.names.is_empty()) {
            queue::push_apart(at, presence.thread, Effect::OpenRanges(open));
        }
    }
}

/// Tells the user and the trace that `what` will be missing. Each message comes once.
pub fn go_without(what: &str, why: &str) {
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let message = format!("no {what}: {why}");
    if lock(&SAID).insert(message.clone()) {
        stderr::say(&format!("{message} (tracing goes on)"));
        announce(Effect::Warning(message));
    }
}

/// In a child forked before CUDA started, drops what the parent's threads had queued.
pub fn forget_parent() {
    queue::forget_all();
    Presence::forget_all();
    thread::forget();
    state::forget_switches();
}
