//! CUPTI's activity buffers.

use std::collections::BTreeSet;
use std::ptr::null_mut;
use std::sync::{Mutex, Once};
use std::time::Duration;

use cupti_sys::*;

use crate::{answer, done, driver, exported, lock, now, work, zeroed};

/// Of every record, so that stepping needs no table.
const RECORD_BYTES: usize = 256;

struct Buffer {
    address: usize,
    size: usize,
    used: usize,
    is_open: bool,
    /// Where each kernel's record is, and when it ends. Other work is over as soon as it is reported.
    kernels: Vec<(usize, u64)>,
}

struct State {
    kinds: BTreeSet<CUpti_ActivityKind>,
    request: CUpti_BuffersCallbackRequestFunc,
    complete: CUpti_BuffersCallbackCompleteFunc,
    clock: CUpti_TimestampCallbackFunc,
    buffers: Vec<Buffer>,
}

static STATE: Mutex<State> = Mutex::new(State {
    kinds: BTreeSet::new(),
    request: None,
    complete: None,
    clock: None,
    buffers: Vec::new(),
});

struct Late(CUpti_ActivityKernel8);
// SAFETY: its one pointer is to a name that is never freed.
unsafe impl Send for Late {}

/// Kernels whose records the first flush after their end makes.
static LATE: Mutex<Vec<Late>> = Mutex::new(Vec::new());
/// Held while buffers are delivered, and while `cuMemFree` waits.
pub static DELIVERY: Mutex<()> = Mutex::new(());
/// Held from a kernel's start until it has its record. The real CUPTI makes the record first, so no flush falls between.
pub static LAUNCHING: std::sync::RwLock<()> = std::sync::RwLock::new(());

pub fn add<T>(kind: CUpti_ActivityKind, record: T, kernel_ends: Option<u64>) {
    let mut state = lock(&STATE);
    let Some(request) = state.request.filter(|_| state.kinds.contains(&kind)) else { return };
    if !state.buffers.last().is_some_and(|buffer| buffer.is_open) {
        let (mut address, mut size) = (null_mut(), 0);
        // SAFETY: the outputs are valid for writing.
        unsafe { request(&mut address, &mut size, &mut 0) };
        state.buffers.push(Buffer {
            address: address as usize,
            size,
            used: 0,
            is_open: true,
            kernels: Vec::new(),
        });
    }
    let buffer = state.buffers.last_mut().unwrap();
    let place = buffer.address + buffer.used;
    // SAFETY: an open buffer has room for a record, and is aligned to 8.
    unsafe { (place as *mut T).write(record) };
    buffer.kernels.extend(kernel_ends.map(|end| (place, end)));
    buffer.used += RECORD_BYTES;
    buffer.is_open = buffer.used + RECORD_BYTES <= buffer.size;
}

pub fn is_enabled(kind: CUpti_ActivityKind) -> bool {
    lock(&STATE).kinds.contains(&kind)
}

/// Gives their end to the kernels that had none.
pub fn end_open_kernels(at: u64) {
    let mut state = lock(&STATE);
    let kernels = state.buffers.iter_mut().flat_map(|buffer| &mut buffer.kernels);
    for (place, end) in kernels.filter(|(_, end)| *end == work::OPEN_END) {
        // SAFETY: the record is a kernel's, in a buffer that we still hold.
        unsafe { (*(*place as *mut CUpti_ActivityKernel8)).end = at };
        *end = at;
    }
}

/// As CUPTI 13.0 does when its records go off.
fn spoil_running_nodes() {
    let state = lock(&STATE);
    let kernels = state.buffers.iter().flat_map(|buffer| &buffer.kernels);
    for (place, _) in kernels.filter(|(_, end)| *end > now() && *end != work::OPEN_END) {
        // SAFETY: the record is a kernel's, in a buffer that we still hold.
        let record = unsafe { &mut *(*place as *mut CUpti_ActivityKernel8) };
        record.end += if record.graphId == 0 { 0 } else { 50_000_000 };
    }
}

pub fn kernel(record: CUpti_ActivityKernel8) {
    add(record.kind, record, Some(record.end));
}

pub fn late_kernel(record: CUpti_ActivityKernel8) {
    lock(&LATE).push(Late(record));
}

pub fn call(id: u32, correlation: u32, start: u64) {
    let kind = CUPTI_ACTIVITY_KIND_DRIVER;
    add(
        kind,
        CUpti_ActivityAPI {
            kind,
            cbid: id,
            start,
            end: now(),
            correlationId: correlation,
            ..zeroed()
        },
        None,
    );
}

pub fn device() {
    let (kind, name) = (CUPTI_ACTIVITY_KIND_DEVICE, crate::inventory::NAME.as_ptr());
    add(kind, CUpti_ActivityDevice4 { kind, name, isCudaVisible: 1, ..zeroed() }, None);
}

fn deliver(forced: bool) {
    let _turn = lock(&DELIVERY);
    work::poll_gate();
    let is_finished = |&(_, end): &(usize, u64)| end <= now() && !driver::has_faulted();
    let is_ready =
        |buffer: &&Buffer| !buffer.is_open && (forced || buffer.kernels.iter().all(is_finished));
    let (ready, complete): (Vec<_>, _) = {
        let mut state = lock(&STATE);
        assert!(state.clock.is_none(), "the simulator has only its own clock");
        let ready = state.buffers.iter().take_while(is_ready).count();
        (state.buffers.drain(..ready).collect(), state.complete)
    };
    for buffer in ready {
        // SAFETY: the records are kernels', and the buffer is the tool's.
        unsafe {
            for (place, _) in buffer.kernels.iter().filter(|kernel| !is_finished(kernel)) {
                let record = &mut *(*place as *mut CUpti_ActivityKernel8);
                (record.start, record.end) = (0, 0);
            }
            complete.unwrap()(null_mut(), 0, buffer.address as *mut u8, buffer.size, buffer.used);
        }
    }
}

exported! {
    fn cuptiActivityRegisterCallbacks(request: CUpti_BuffersCallbackRequestFunc, complete: CUpti_BuffersCallbackCompleteFunc) {
        static WORKER: Once = Once::new();
        let deliver_full_buffers = || loop {
            std::thread::sleep(Duration::from_millis(5));
            deliver(false);
        };
        WORKER.call_once(|| _ = std::thread::spawn(deliver_full_buffers));
        let mut state = lock(&STATE);
        (state.request, state.complete) = (request, complete);
        CUPTI_SUCCESS
    }
    fn cuptiActivityRegisterTimestampCallback(clock: CUpti_TimestampCallbackFunc) {
        answer(&mut lock(&STATE).clock, clock)
    }
    fn cuptiActivitySetAttribute(_: u32, _: usize, _: usize) {
        CUPTI_SUCCESS
    }
    fn cuptiActivityEnable(kind: CUpti_ActivityKind) {
        done(lock(&STATE).kinds.insert(kind))
    }
    fn cuptiActivityDisable(kind: CUpti_ActivityKind) {
        if kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL {
            spoil_running_nodes();
        }
        done(lock(&STATE).kinds.remove(&kind))
    }
    fn cuptiActivityFlushAll(flags: u32) {
        drop(LAUNCHING.write());
        lock(&LATE).extract_if(.., |late| late.0.end <= now()).for_each(|late| kernel(late.0));
        lock(&STATE).buffers.iter_mut().for_each(|buffer| buffer.is_open = false);
        deliver(flags == CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
        CUPTI_SUCCESS
    }
    fn cuptiActivityGetNextRecord(buffer: usize, valid: usize, record: &mut usize) {
        let next = if *record == 0 { buffer } else { *record + RECORD_BYTES };
        if next < buffer + valid { answer(record, next) } else { CUPTI_ERROR_MAX_LIMIT_REACHED }
    }
    fn cuptiActivityGetNumDroppedRecords(_: usize, _: u32, dropped: &mut usize) {
        answer(dropped, 0)
    }
    fn cuptiActivityGetAttribute(_: u32, _: usize, _: usize) {
        CUPTI_SUCCESS
    }
    fn cuptiFinalize() {
        done(std::mem::take(&mut lock(&STATE).kinds))
    }
}

/// The forms of CUPTI 13.3, which cannot be mixed with those that the tracer has used.
macro_rules! refused {
    ($($name:ident)*) => { exported! { $(fn $name() { CUPTI_ERROR_NOT_SUPPORTED })* } };
}

refused! {
    cuptiSubscribe_v2 cuptiGetTimestamp_v2 cuptiActivityRegisterCallbacks_v2 cuptiActivitySetAttribute_v2
    cuptiActivityEnable_v2 cuptiActivityDisable_v2 cuptiActivityGetNextRecord_v2
}
