//! The calls of the runtime that `tests/programs/hazards/runtime.h` declares. Each starts the driver
//! and makes the primary context current if need be, and then makes the driver's call.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

use cupti_sys::CUstream;

use crate::callbacks::plain;
use crate::modules::Module;
use crate::{driver, exported, graphs, memory, modules, work};

#[repr(C)]
pub struct Dim3([u32; 3]);

/// Calls the driver as the real runtime does, through what it has looked up.
macro_rules! found {
    ($module:ident::$name:ident; $($argument:expr),*) => {{
        static FOUND: OnceLock<usize> = OnceLock::new();
        let own: extern "C" fn($(found!(@type $argument)),*) -> u32 = $module::$name;
        look_up(own, concat!(stringify!($name), "\0"), &FOUND)($($argument),*)
    }};
    (@type $argument:expr) => { _ };
}

/// `own` only gives the type.
fn look_up<F>(_own: F, name: &str, found: &OnceLock<usize>) -> F {
    // SAFETY: the name ends in a zero, and is that of a function of this type.
    unsafe {
        let address =
            found.get_or_init(|| libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr().cast()).addr());
        std::mem::transmute_copy(address)
    }
}

fn start() {
    if driver::current().is_null() {
        let mut context = null_mut();
        found!(driver::cuDevicePrimaryCtxRetain; &mut context, 0);
        found!(driver::cuCtxSetCurrent; context);
    }
}

fn call<T>(name: &CStr, arguments: T, body: impl FnOnce() -> u32) -> u32 {
    found!(driver::cuInit; 0);
    plain(name, arguments, || {
        start();
        body()
    })
}

/// For the calls that the simulated CUPTI does not report.
fn unreported(body: impl FnOnce() -> u32) -> u32 {
    found!(driver::cuInit; 0);
    start();
    body()
}

exported! {
    fn cudaMalloc(address: &mut u64, bytes: usize) {
        call(c"cudaMalloc_v3020", (), || found!(memory::cuMemAlloc_v2; address, bytes))
    }
    fn cudaFree(address: u64) {
        call(c"cudaFree_v3020", (), || if address == 0 { 0 } else { found!(memory::cuMemFree_v2; address) })
    }
    fn cudaHostAlloc(address: &mut *mut c_void, bytes: usize, flags: u32) {
        call(c"cudaHostAlloc_v3020", (), || found!(memory::cuMemHostAlloc; address, bytes, flags))
    }
    fn cudaLaunchKernel(kernel: *mut c_char, grid: Dim3, _: Dim3, arguments: &&u64, _: usize, stream: CUstream) {
        call(c"cudaLaunchKernel_v7000", (), || found!(work::cuLaunchKernel; kernel, grid.0[0], 1, 1, 1, 1, 1, 0, stream, arguments, 0))
    }
    fn cudaDeviceSynchronize() {
        call(c"cudaDeviceSynchronize_v3020", (), || found!(driver::cuCtxSynchronize;))
    }
    fn cudaStreamSynchronize(stream: CUstream) {
        call(c"cudaStreamSynchronize_v3020", (), || found!(driver::cuStreamSynchronize; stream))
    }
    fn cudaLibraryLoadData(library: &mut *mut Module, image: *const u8) {
        call(c"cudaLibraryLoadData_v12080", (), || found!(modules::cuLibraryLoadData; library, image))
    }
    fn cudaLibraryGetKernel(kernel: &mut usize, library: &mut Module, name: *const c_char) {
        found!(modules::cuModuleGetFunction; kernel, library, name)
    }
    fn cudaLibraryUnload(library: &mut Module) {
        call(c"cudaLibraryUnload_v12080", (), || found!(modules::cuLibraryUnload; library))
    }
    fn cudaMemcpyBatchAsync(_: usize, _: usize, sizes: *const usize, count: usize, _: usize, _: usize, _: usize, stream: CUstream) {
        call(c"cudaMemcpyBatchAsync_v13000", (), || found!(work::cuMemcpyBatchAsync_v2; 0, 0, sizes, count, 0, 0, 0, stream))
    }
    fn cudaMemPoolCreate(pool: &mut usize, properties: &[u32; 3]) {
        unreported(|| found!(memory::cuMemPoolCreate; pool, properties))
    }
    fn cudaMallocFromPoolAsync(address: &mut u64, bytes: usize, pool: usize, stream: CUstream) {
        call(c"cudaMallocFromPoolAsync_v11020", (), || found!(memory::cuMemAllocFromPoolAsync; address, bytes, pool, stream))
    }
    fn cudaFreeAsync(address: u64, stream: CUstream) {
        call(c"cudaFreeAsync_v11020", (), || found!(memory::cuMemFreeAsync; address, stream))
    }
    fn cudaMemPoolImportFromShareableHandle(pool: &mut usize, descriptor: usize, kind: u32, flags: u32) {
        let import = || found!(memory::cuMemPoolImportFromShareableHandle; pool, descriptor, kind, flags.into());
        call(c"cudaMemPoolImportFromShareableHandle_v11020", (), import)
    }
    fn cudaGraphExecUpdate(exec: usize, graph: usize, result: usize) {
        call(c"cudaGraphExecUpdate_v10020", (), || found!(graphs::cuGraphExecUpdate_v2; exec, graph, result))
    }
    fn cudaGraphLaunch(exec: usize, stream: CUstream) {
        call(c"cudaGraphLaunch_v10000", [exec, stream.addr()], || found!(graphs::cuGraphLaunch; exec, stream))
    }
}
