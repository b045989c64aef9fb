//! NVTX's calls for ranges and marks.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tracer_events::RangeId;

use super::message::{Message, NameHandle};
use super::queueing::{if_nccl, with_ranges};
use super::short_ranges;
use crate::record::Nvtx;
use crate::sources::source::{NcclRange, RawPayload};

/// What push and pop return when nobody counts.
const NO_TRACKING: c_int = -2;
/// What pop returns when no range is open.
const NOTHING_TO_POP: c_int = -1;

// SAFETY, for the functions below: NVTX passes on the program's arguments, which must be valid.

pub unsafe extern "C" fn domain_mark<M: Message>(domain: NameHandle, message: M) {
    // SAFETY: see above.
    with_ranges(|thread| thread.queue(Nvtx::Mark(unsafe { message.copy(domain) })));
}

pub unsafe extern "C" fn domain_start<M: Message>(domain: NameHandle, message: M) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let id = NEXT.fetch_add(1, Relaxed);
    // SAFETY: see above.
    with_ranges(|thread| thread.queue(Nvtx::Start(unsafe { message.copy(domain) }, RangeId(id))));
    id
}

pub extern "C" fn domain_end(_: NameHandle, id: u64) {
    with_ranges(|thread| thread.queue(Nvtx::End(RangeId(id))));
}

#[inline]
pub unsafe extern "C" fn domain_push<M: Message>(domain: NameHandle, message: M) -> c_int {
    // SAFETY: see above.
    unsafe {
        let name = if domain.is_none() { message.only_short_text() } else { None };
        if let Some(name) = name
            && let Some(depth) = short_ranges::push(name)
        {
            return depth as c_int;
        }
        queue_push(domain, message)
    }
}

#[inline(never)]
unsafe fn queue_push<M: Message>(domain: NameHandle, message: M) -> c_int {
    let pushed = with_ranges(|thread| {
        let (level, pause) = thread.descend(domain);
        // SAFETY: see above.
        thread.queue_in(pause, Nvtx::Push(unsafe { message.copy(domain) }, level));
        level as c_int
    });
    if_nccl(domain, |listener| {
        // SAFETY: see above.
        let (text, payload) = unsafe { (message.copy(None).text, message.raw_payload()) };
        listener.nccl_range(&NcclRange { pushed: Some(text.as_str()), payload });
    });
    pushed.unwrap_or(NO_TRACKING)
}

#[inline]
pub extern "C" fn domain_pop(domain: NameHandle) -> c_int {
    if domain.is_none()
        && let Some(depth) = short_ranges::pop()
    {
        return depth as c_int;
    }
    pop_with(domain, || None)
}

#[inline(never)]
pub fn pop_with<'a>(domain: NameHandle, payload: impl FnOnce() -> Option<RawPayload<'a>>) -> c_int {
    if_nccl(domain, |listener| {
        listener.nccl_range(&NcclRange { pushed: None, payload: payload() })
    });
    let popped = with_ranges(|thread| {
        let Some((level, pause)) = thread.ascend(domain) else { return NOTHING_TO_POP };
        thread.queue_in(pause, Nvtx::Pop(domain, level));
        level as c_int
    });
    popped.unwrap_or(NO_TRACKING)
}
