//! The quick way for the usual range, which has a short name and nothing else, in the default domain.
//!
//! It takes no memory and cannot panic, so it needs no guard. Whatever it cannot do goes the general
//! way, which takes the thread's short ranges over and hands them back.

use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

use tracer_events::Timestamp;

use super::queueing::{matches_range, with_ranges};
use crate::record::{KnownThread, Record, ShortRanges, ShortText, state};

/// Returns the range's depth. `None` if it must go the general way.
#[inline(always)]
pub fn push(name: ShortText) -> Option<u32> {
    let mut thread = KnownThread::borrow()?;
    match (thread.short_ranges, state::host_paused()) {
        (ShortRanges::Queued { depth }, None) if depth < ShortRanges::MAX_DEPTH => {
            thread.try_record_now(Record::Push(name, depth))?;
            thread.short_ranges = ShortRanges::Queued { depth: depth + 1 };
            Some(depth)
        }
        (ShortRanges::Hidden { pause, may_open_window }, Some(now)) if pause == now => {
            if may_open_window && matches_range(name) {
                return None;
            }
            let depth = thread.presence.ranges.push(name)?;
            confirm(thread, pause);
            Some(depth)
        }
        _ => None,
    }
}

/// The same for the range that ends.
#[inline(always)]
pub fn pop() -> Option<u32> {
    let mut thread = KnownThread::borrow()?;
    match (thread.short_ranges, state::host_paused()) {
        (ShortRanges::Queued { depth }, None) => {
            let depth = depth.checked_sub(1)?;
            thread.try_record_now(Record::Pop(None, depth))?;
            thread.short_ranges = ShortRanges::Queued { depth };
            Some(depth)
        }
        (ShortRanges::Hidden { pause, .. }, Some(now)) if pause == now => {
            let depth = thread.presence.ranges.pop()?;
            confirm(thread, pause);
            Some(depth)
        }
        _ => None,
    }
}

/// A window that has opened meanwhile may have seen the hidden ranges as they were before.
#[inline(always)]
fn confirm(thread: KnownThread, pause: Timestamp) {
    drop(thread);
    compiler_fence(SeqCst);
    if state::host_paused() != Some(pause) {
        report();
    }
}

#[cold]
#[inline(never)]
fn report() {
    with_ranges(|_| ());
}
