//! CUPTI's callbacks and queries.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use cupti_sys::*;

use crate::{activity, answer, done, driver, exported, lock, now, zeroed};

/// A call's id is its place here.
const DRIVER_CALLS: &[&CStr] = &[
    c"cuInit",
    c"cuLaunchKernel",
    c"cuDevicePrimaryCtxRetain",
    c"cuDevicePrimaryCtxReset_v2",
    c"cuCtxCreate_v2",
    c"cuCtxDestroy_v2",
    c"cuCtxSetCurrent",
    c"cuCtxSynchronize",
    c"cuStreamCreate",
    c"cuStreamSynchronize",
    c"cuMemAlloc_v2",
    c"cuMemFree_v2",
    c"cuModuleLoadData",
    c"cuProfilerStart",
    c"cuProfilerStop",
    c"cuModuleUnload",
    c"cuLibraryLoadData",
    c"cuLibraryUnload",
    c"cuLaunchKernelEx",
    c"cuLaunchHostFunc",
    c"cuEventCreate",
    c"cuEventRecord",
    c"cuStreamWaitEvent",
    c"cuStreamBeginCapture_v2",
    c"cuStreamBeginRecaptureToGraph",
    c"cuStreamEndCapture",
    c"cuGraphConditionalHandleCreate",
    c"cuGraphInstantiateWithFlags",
    c"cuGraphExecUpdate_v2",
    c"cuGraphExecDestroy",
    c"cuGraphLaunch",
    c"cuMemHostAlloc",
    c"cuMemFreeHost",
    c"cuMemCreate",
    c"cuMemRelease",
    c"cuMemAllocFromPoolAsync",
    c"cuMemFreeAsync",
    c"cuMemPoolImportFromShareableHandle",
    c"cuMemcpyBatchAsync_v2",
    c"cuMemBatchDecompressAsync",
    c"cuDevicePrimaryCtxRelease_v2",
    c"cuCtxPushCurrent_v2",
    c"cuCtxPopCurrent_v2",
];
const RUNTIME_CALLS: &[&CStr] = &[
    c"cudaMalloc_v3020",
    c"cudaFree_v3020",
    c"cudaHostAlloc_v3020",
    c"cudaLaunchKernel_v7000",
    c"cudaDeviceSynchronize_v3020",
    c"cudaStreamSynchronize_v3020",
    c"cudaLibraryLoadData_v12080",
    c"cudaLibraryUnload_v12080",
    c"cudaMemcpyBatchAsync_v13000",
    c"cudaMallocFromPoolAsync_v11020",
    c"cudaFreeAsync_v11020",
    c"cudaMemPoolImportFromShareableHandle_v11020",
    c"cudaGraphExecUpdate_v10020",
    c"cudaGraphLaunch_v10000",
];

fn calls(domain: u32) -> &'static [&'static CStr] {
    match domain {
        CUPTI_CB_DOMAIN_DRIVER_API => DRIVER_CALLS,
        CUPTI_CB_DOMAIN_RUNTIME_API => RUNTIME_CALLS,
        _ => &[],
    }
}

thread_local! {
    /// Of the outermost call that the thread is in, or 0.
    static CORRELATION: Cell<u32> = const { Cell::new(0) };
}

static SUBSCRIBER: Mutex<Option<(CUpti_CallbackFunc, usize)>> = Mutex::new(None);
static ENABLED: Mutex<BTreeSet<(u32, u32)>> = Mutex::new(BTreeSet::new());

/// How many threads wait in a launch for room in the GPU's queue.
static LAUNCHING: AtomicU32 = AtomicU32::new(0);

/// With `SIMULATED_FULL_QUEUE` set, every launch does.
fn wait_for_room() {
    static IS_FULL: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os("SIMULATED_FULL_QUEUE").is_some());
    if *IS_FULL {
        LAUNCHING.fetch_add(1, Relaxed);
        std::thread::sleep(Duration::from_micros(15_000 + now() % 10_000));
        LAUNCHING.fetch_sub(1, Relaxed);
    }
}

fn call_back<T>(domain: u32, id: u32, data: &T) {
    let subscriber = lock(&SUBSCRIBER).filter(|_| lock(&ENABLED).contains(&(domain, id)));
    if let Some((Some(callback), argument)) = subscriber {
        // SAFETY: `data` is the struct of this domain.
        unsafe { callback(argument as *mut c_void, domain, id, std::ptr::from_ref(data).cast()) };
    }
}

pub fn module(id: u32, cubin: &[u8]) {
    let mut module = CUpti_ModuleResourceData {
        moduleId: 1,
        cubinSize: cubin.len(),
        pCubin: cubin.as_ptr().cast(),
    };
    let data = CUpti_ResourceData {
        context: driver::current(),
        resourceHandle: zeroed(),
        resourceDescriptor: (&raw mut module).cast(),
    };
    call_back(CUPTI_CB_DOMAIN_RESOURCE, id, &data);
}

pub fn resource(id: u32, context: CUcontext, stream: CUstream) {
    let resource_handle = CUpti_ResourceData__bindgen_ty_1 { stream };
    let data = CUpti_ResourceData {
        context,
        resourceHandle: resource_handle,
        resourceDescriptor: null_mut(),
    };
    call_back(CUPTI_CB_DOMAIN_RESOURCE, id, &data);
}

/// `CUpti_GraphData` begins with a graph, its original, a node and its original.
pub fn graph_node(id: u32, node: usize, original: usize) {
    let mut descriptor = [node >> 32, original >> 32, node, original];
    let mut data: CUpti_ResourceData = crate::zeroed();
    (data.context, data.resourceDescriptor) = (driver::current(), descriptor.as_mut_ptr().cast());
    call_back(CUPTI_CB_DOMAIN_RESOURCE, id, &data);
}

/// Runs `body`, which gets the correlation id, between the call's two callbacks.
pub fn api<T>(
    name: &CStr,
    arguments: T,
    symbol: *const c_char,
    body: impl FnOnce(u32) -> u32,
) -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    let is_runtime = name.to_bytes().starts_with(b"cuda");
    let domain = if is_runtime { CUPTI_CB_DOMAIN_RUNTIME_API } else { CUPTI_CB_DOMAIN_DRIVER_API };
    let id = calls(domain).iter().position(|known| *known == name).unwrap() as u32;
    let outer = CORRELATION.get();
    let correlation = if outer == 0 { NEXT.fetch_add(1, Relaxed) } else { outer };
    CORRELATION.set(correlation);
    let site = |site, mut status: u32| {
        let data = CUpti_CallbackData {
            callbackSite: site,
            functionName: name.as_ptr(),
            functionParams: (&raw const arguments).cast(),
            functionReturnValue: (&raw mut status).cast(),
            symbolName: symbol,
            context: driver::current(),
            contextUid: driver::current().addr() as u32,
            correlationData: &mut 0,
            correlationId: correlation,
        };
        call_back(domain, id, &data);
    };
    site(CUPTI_API_ENTER, 0);
    let began = now();
    if name == c"cuLaunchKernel" {
        wait_for_room();
    }
    let status = driver::refusal().unwrap_or_else(|| body(correlation));
    if !is_runtime {
        activity::call(id, correlation, began);
    }
    site(CUPTI_API_EXIT, status);
    CORRELATION.set(outer);
    status
}

pub fn plain<T>(name: &CStr, arguments: T, body: impl FnOnce() -> u32) -> u32 {
    api(name, arguments, null(), |_| body())
}

fn switch(on: u32, domain: u32, id: u32) -> u32 {
    done(if on != 0 {
        lock(&ENABLED).insert((domain, id))
    } else {
        lock(&ENABLED).remove(&(domain, id))
    })
}

exported! {
    fn cuptiGetVersion(version: &mut u32) {
        answer(version, 130_001)
    }
    fn cuptiGetResultString(_: CUptiResult, text: &mut *const c_char) {
        answer(text, c"an error of the simulated CUPTI".as_ptr())
    }
    fn cuptiGetTimestamp(time: &mut u64) {
        answer(time, now())
    }
    fn cuptiSetThreadIdType(_: u32) {
        CUPTI_SUCCESS
    }
    fn cuptiSubscribe(handle: &mut usize, callback: CUpti_CallbackFunc, argument: usize) {
        while LAUNCHING.load(Relaxed) > 0 {
            std::thread::sleep(Duration::from_millis(1));
        }
        let mut subscriber = lock(&SUBSCRIBER);
        if subscriber.is_some() {
            return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
        }
        *subscriber = Some((callback, argument));
        answer(handle, 1)
    }
    fn cuptiUnsubscribe(_: usize) {
        lock(&ENABLED).clear();
        done(lock(&SUBSCRIBER).take())
    }
    fn cuptiEnableCallback(on: u32, _: usize, domain: u32, id: u32) {
        switch(on, domain, id)
    }
    fn cuptiEnableDomain(on: u32, _: usize, domain: u32) {
        done((0..DRIVER_CALLS.len() as u32).map(|id| switch(on, domain, id)).max())
    }
    fn cuptiGetCallbackName(domain: u32, id: u32, name: &mut *const c_char) {
        let known = calls(domain).get(id as usize);
        known.map_or(CUPTI_ERROR_INVALID_PARAMETER, |known| answer(name, known.as_ptr()))
    }
    fn simulate_notification(id: u32) {
        let notification = CUpti_StateData__bindgen_ty_1__bindgen_ty_1 { result: 999, message: c"simulated".as_ptr() };
        call_back(CUPTI_CB_DOMAIN_STATE, id, &notification);
        0
    }
    fn cuptiGetContextId(context: usize, id: &mut u32) {
        answer(id, context as u32)
    }
    fn cuptiGetDeviceId(_: usize, id: &mut u32) {
        answer(id, 0)
    }
    fn cuptiGetStreamIdEx(_: usize, stream: CUstream, _: u8, id: &mut u32) {
        answer(id, driver::stream_id(stream))
    }
}
