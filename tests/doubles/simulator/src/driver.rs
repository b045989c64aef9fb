//! Starting the driver, and its contexts and streams. A context's handle is its id.

use std::cell::Cell;
use std::ffi::{CString, c_int};
use std::os::unix::ffi::OsStringExt;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::SeqCst};

use cupti_sys::*;

use crate::callbacks::{plain, resource};
use crate::work::wait;
use crate::{activity, answer, done, exported};

const NOT_INITIALIZED: u32 = 3;
const DEINITIALIZED: u32 = 4;
const DEFAULT_STREAM: u32 = 7;

/// The process that called `cuInit`.
static OWNER: AtomicU32 = AtomicU32::new(0);
static SHUT_DOWN: AtomicBool = AtomicBool::new(false);
static FAULTED: AtomicBool = AtomicBool::new(false);
static PRIMARY: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static CURRENT: Cell<CUcontext> = const { Cell::new(null_mut()) };
    /// What was current before a push. One is enough.
    static BELOW: Cell<CUcontext> = const { Cell::new(null_mut()) };
}

pub fn current() -> CUcontext {
    CURRENT.get()
}

pub fn has_faulted() -> bool {
    FAULTED.load(SeqCst)
}

pub fn fault() {
    FAULTED.store(true, SeqCst);
}

pub fn new_stream() -> CUstream {
    static CREATED: AtomicUsize = AtomicUsize::new(13);
    CREATED.fetch_add(1, SeqCst) as CUstream
}

pub fn stream_id(stream: CUstream) -> u32 {
    (stream.addr() as u32).max(DEFAULT_STREAM)
}

pub fn refusal() -> Option<u32> {
    let is_foreign = OWNER.load(SeqCst) != std::process::id();
    is_foreign.then_some(NOT_INITIALIZED).or(SHUT_DOWN.load(SeqCst).then_some(DEINITIALIZED))
}

fn create_context() -> CUcontext {
    static CREATED: AtomicUsize = AtomicUsize::new(1);
    let context = CREATED.fetch_add(1, SeqCst) as CUcontext;
    resource(CUPTI_CBID_RESOURCE_CONTEXT_CREATED, context, null_mut());
    context
}

fn destroy_context(context: CUcontext) -> u32 {
    resource(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, context, null_mut());
    0
}

fn inject() {
    let Some(path) = std::env::var_os("CUDA_INJECTION64_PATH") else { return };
    let path = CString::new(path.into_vec()).unwrap();
    // SAFETY: the names are C strings, and the function takes no argument.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY);
        let initialise: Option<extern "C" fn()> =
            std::mem::transmute(libc::dlsym(library, c"InitializeInjection".as_ptr()));
        initialise.inspect(|initialise| initialise());
    }
}

extern "C" fn shut_down() {
    SHUT_DOWN.store(true, SeqCst);
}

exported! {
    fn cuInit(_: u32) {
        if OWNER.compare_exchange(0, std::process::id(), SeqCst, SeqCst).is_ok() {
            // SAFETY: the library is never unloaded.
            unsafe { libc::atexit(shut_down) };
            inject();
            activity::device();
        }
        refusal().unwrap_or(0)
    }
    fn cuDriverGetVersion(version: &mut c_int) {
        answer(version, 13_000)
    }
    fn cuDeviceGetAttribute(value: &mut c_int, attribute: u32, _: c_int) {
        let has_mps = std::env::var_os("CUDA_MPS_PIPE_DIRECTORY").is_some();
        answer(value, (attribute == CU_DEVICE_ATTRIBUTE_MPS_ENABLED && has_mps).into())
    }
    fn cuCtxGetCurrent(context: &mut CUcontext) {
        refusal().unwrap_or_else(|| answer(context, current()))
    }
    fn cuDevicePrimaryCtxRetain(context: &mut CUcontext, _: c_int) {
        plain(c"cuDevicePrimaryCtxRetain", [0usize; 2], || {
            if PRIMARY.load(SeqCst) == 0 {
                PRIMARY.store(create_context().addr(), SeqCst);
            }
            answer(context, PRIMARY.load(SeqCst) as CUcontext)
        })
    }
    fn cuDevicePrimaryCtxReset_v2(_: c_int) {
        plain(c"cuDevicePrimaryCtxReset_v2", (), || destroy_context(PRIMARY.swap(0, SeqCst) as CUcontext))
    }
    // The runtime keeps its own reference, so this is never the last.
    fn cuDevicePrimaryCtxRelease_v2(_: c_int) {
        plain(c"cuDevicePrimaryCtxRelease_v2", (), || 0)
    }
    fn cuCtxPushCurrent_v2(context: CUcontext) {
        plain(c"cuCtxPushCurrent_v2", context, || done(BELOW.replace(CURRENT.replace(context))))
    }
    fn cuCtxPopCurrent_v2(context: &mut CUcontext) {
        plain(c"cuCtxPopCurrent_v2", (), || answer(context, CURRENT.replace(BELOW.take())))
    }
    fn cuCtxCreate_v2(context: &mut CUcontext, _: u32, _: c_int) {
        plain(c"cuCtxCreate_v2", [0usize; 2], || {
            CURRENT.set(create_context());
            answer(context, current())
        })
    }
    fn cuCtxDestroy_v2(context: CUcontext) {
        plain(c"cuCtxDestroy_v2", context, || destroy_context(context))
    }
    fn cuCtxSetCurrent(context: CUcontext) {
        plain(c"cuCtxSetCurrent", context, || done(CURRENT.replace(context)))
    }
    fn cuCtxSynchronize() {
        plain(c"cuCtxSynchronize", (), || wait(None))
    }
    fn cuStreamCreate(stream: &mut CUstream, _: u32) {
        plain(c"cuStreamCreate", (), || {
            *stream = new_stream();
            resource(CUPTI_CBID_RESOURCE_STREAM_CREATED, current(), *stream);
            0
        })
    }
    fn cuStreamSynchronize(stream: CUstream) {
        plain(c"cuStreamSynchronize", stream, || wait(Some(stream_id(stream))))
    }
    fn cuProfilerStart() {
        plain(c"cuProfilerStart", (), || 0)
    }
    fn cuProfilerStop() {
        plain(c"cuProfilerStop", (), || 0)
    }
}
