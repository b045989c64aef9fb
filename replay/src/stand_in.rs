//! The functions of CUPTI and the driver that the tracer looks up. Like the real ones, they report
//! only what was enabled.
//!
//! Their pointer arguments are references, which C passes in the same way.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::ffi::{CString, c_char, c_int, c_void};
use std::sync::{LazyLock, Mutex, MutexGuard};

use cupti_sys::*;
use tracer_recording::Answers;

use crate::player;

#[derive(Default)]
pub struct Cupti {
    pub version: u32,
    pub driver_version: c_int,
    pub busy: bool,
    pub dropped: usize,
    pub names: HashMap<(u32, u32), CString>,
    /// The callback and its argument.
    pub subscriber: Option<(CUpti_CallbackFunc, usize)>,
    pub callbacks: HashSet<(u32, u32)>,
    pub kinds: HashSet<CUpti_ActivityKind>,
    pub request: CUpti_BuffersCallbackRequestFunc,
    pub complete: CUpti_BuffersCallbackCompleteFunc,
    /// The size of each record in the buffers being delivered, by its address.
    pub record_sizes: HashMap<usize, usize>,
}

thread_local! {
    /// For the callback that is running on this thread.
    pub static ANSWERS: Cell<Answers> = Cell::default();
}

pub fn cupti() -> MutexGuard<'static, Cupti> {
    static CUPTI: LazyLock<Mutex<Cupti>> = LazyLock::new(Mutex::default);
    CUPTI.lock().unwrap()
}

fn answer<T>(output: &mut T, value: Option<T>) -> CUptiResult {
    value.map(|value| *output = value).map_or(CUPTI_ERROR_INVALID_PARAMETER, |()| CUPTI_SUCCESS)
}

fn done<T>(_: T) -> CUptiResult {
    CUPTI_SUCCESS
}

macro_rules! exported {
    ($(fn $name:ident($($argument:tt: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $type),*) -> CUptiResult $body
    )*};
}

exported! {
    fn cuptiGetVersion(version: &mut u32) {
        answer(version, Some(cupti().version))
    }
    fn cuptiGetResultString(_: CUptiResult, text: &mut *const c_char) {
        answer(text, Some(c"an error of the stand-in CUPTI".as_ptr()))
    }
    fn cuptiSetThreadIdType(kind: CUpti_ActivityThreadIdType) {
        assert_eq!(kind, CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM, "recordings hold system ids");
        CUPTI_SUCCESS
    }
    fn cuptiSubscribe(handle: &mut usize, callback: CUpti_CallbackFunc, argument: usize) {
        let mut cupti = cupti();
        if cupti.busy || cupti.subscriber.is_some() {
            return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
        }
        cupti.subscriber = Some((callback, argument));
        answer(handle, Some(1))
    }
    fn cuptiUnsubscribe(_: *mut c_void) {
        done(cupti().subscriber.take())
    }
    fn cuptiEnableCallback(enable: u32, _: *mut c_void, domain: u32, id: u32) {
        let callbacks = &mut cupti().callbacks;
        done(if enable != 0 { callbacks.insert((domain, id)) } else { callbacks.remove(&(domain, id)) })
    }
    fn cuptiEnableDomain(_: u32, _: *mut c_void, _: u32) {
        unimplemented!("only a second profiler asks, and no recording has one")
    }
    fn cuptiGetTimestamp(time: &mut u64) {
        answer(time, Some(crate::clock::advance_by(0)))
    }
    fn cuptiGetCallbackName(domain: u32, id: u32, name: &mut *const c_char) {
        answer(name, cupti().names.get(&(domain, id)).map(|name| name.as_ptr()))
    }
    fn cuptiGetContextId(_: CUcontext, id: &mut u32) {
        answer(id, ANSWERS.get().context)
    }
    fn cuptiGetDeviceId(_: CUcontext, id: &mut u32) {
        answer(id, ANSWERS.get().device)
    }
    fn cuptiGetStreamIdEx(_: CUcontext, _: CUstream, _: u8, id: &mut u32) {
        answer(id, ANSWERS.get().stream)
    }
    fn cuptiActivityRegisterCallbacks(request: CUpti_BuffersCallbackRequestFunc, complete: CUpti_BuffersCallbackCompleteFunc) {
        let mut cupti = cupti();
        (cupti.request, cupti.complete) = (request, complete);
        CUPTI_SUCCESS
    }
    fn cuptiActivitySetAttribute(_: CUpti_ActivityAttribute, _: *mut usize, _: *mut c_void) {
        CUPTI_SUCCESS
    }
    fn cuptiActivityConfigureUnifiedMemoryCounter(_: *mut c_void, _: u32) {
        CUPTI_SUCCESS
    }
    fn cuptiActivityEnable(kind: CUpti_ActivityKind) {
        done(cupti().kinds.insert(kind))
    }
    fn cuptiActivityDisable(kind: CUpti_ActivityKind) {
        done(cupti().kinds.remove(&kind))
    }
    // Buffers come back when the recording says, so only the last flush delivers any.
    fn cuptiActivityFlushAll(flags: u32) {
        done((flags == CUPTI_ACTIVITY_FLAG_FLUSH_FORCED).then(player::deliver_the_rest))
    }
    fn cuptiActivityGetNextRecord(buffer: usize, valid: usize, record: &mut usize) {
        let next = if *record == 0 { buffer } else { *record + cupti().record_sizes[record] };
        if next < buffer + valid { answer(record, Some(next)) } else { CUPTI_ERROR_MAX_LIMIT_REACHED }
    }
    fn cuptiActivityGetNumDroppedRecords(_: CUcontext, _: u32, dropped: &mut usize) {
        answer(dropped, Some(std::mem::take(&mut cupti().dropped)))
    }
    fn cuDriverGetVersion(version: &mut c_int) {
        answer(version, Some(cupti().driver_version))
    }
    fn cuFuncGetAttribute(value: &mut c_int, attribute: u32, _: CUfunction) {
        answer(value, ANSWERS.get().function_local_bytes.filter(|_| attribute == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES))
    }
    fn cuKernelGetAttribute(value: &mut c_int, attribute: u32, _: CUfunction, _: c_int) {
        answer(value, ANSWERS.get().kernel_local_bytes.filter(|_| attribute == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES))
    }
}
