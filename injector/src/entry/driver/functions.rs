//! The driver's functions that are wrapped, with their arguments. A test compares these with CUDA's headers.

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;

use crate::sources::cuda::wrapped::Wrapper;

/// An argument is as large as a pointer, unless its type is given.
macro_rules! argument_type {
    () => {
        usize
    };
    ($type:ty) => {
        $type
    };
}

macro_rules! wrapper {
    ($name:expr, ($($argument:ident $(: $type:ty)?),*)) => {{
        static WRAPPER: Wrapper = Wrapper::new($name, entry as *mut c_void);

        unsafe extern "C-unwind" fn entry($($argument: argument_type!($($type)?)),*) -> u32 {
            type Real = unsafe extern "C-unwind" fn($(argument_type!($($type)?)),*) -> u32;
            /// As CUPTI passes them to a callback.
            #[repr(C)]
            struct Arguments($(argument_type!($($type)?)),*);
            // SAFETY: `real` is set before any call comes here, to a function with these arguments.
            unsafe {
                let real = std::mem::transmute::<*mut c_void, Real>(WRAPPER.real.load(Relaxed));
                let arguments = Arguments($($argument),*);
                WRAPPER.call((&raw const arguments).cast(), &|| real($($argument),*))
            }
        }

        &WRAPPER
    }};
}

macro_rules! functions {
    ($($($name:literal)+: $arguments:tt;)*) => {
        &[$($(wrapper!($name, $arguments),)+)*]
    };
}

/// Each has a twin for programs in which each thread has its own default stream.
macro_rules! with_twins {
    ($suffix:literal; $($($name:literal)+: $arguments:tt;)*) => {
        &[$($(wrapper!($name, $arguments), wrapper!(concat!($name, $suffix), $arguments),)+)*]
    };
}

static STATE: &[&Wrapper] = functions! {
    "cuDevicePrimaryCtxRetain": (context, device: u32);
    "cuDevicePrimaryCtxRelease" "cuDevicePrimaryCtxRelease_v2": (device: u32);
    "cuDevicePrimaryCtxReset" "cuDevicePrimaryCtxReset_v2": (device: u32);
    "cuCtxCreate" "cuCtxCreate_v2": (context, flags: u32, device: u32);
    "cuCtxCreate_v3": (context, affinities, count: u32, flags: u32, device: u32);
    "cuCtxCreate_v4": (context, options, flags: u32, device: u32);
    "cuGreenCtxCreate": (context, resources, device: u32, flags: u32);
    "cuCtxDestroy" "cuCtxDestroy_v2" "cuCtxDetach" "cuCtxSetCurrent": (context);
    "cuCtxPushCurrent" "cuCtxPushCurrent_v2" "cuCtxPopCurrent" "cuCtxPopCurrent_v2": (context);
    "cuCtxSynchronize_v2": (context);
    "cuCtxSynchronize": ();
    "cuStreamCreate": (stream, flags: u32);
    "cuStreamCreateWithPriority": (stream, flags: u32, priority: u32);
    "cuStreamDestroy" "cuStreamDestroy_v2": (stream);
    "cuEventSynchronize": (event);

    "cuModuleLoad" "cuModuleLoadData" "cuModuleLoadFatBinary": (module, code);
    "cuModuleLoadDataEx": (module, code, count: u32, options, values);
    "cuLibraryLoadData" "cuLibraryLoadFromFile": (library, code, jit, jit_values, jit_count: u32, options, values, count: u32);
    "cuGraphInstantiate" "cuGraphInstantiate_v2": (exec, graph, failed_node, log, log_size);
    "cuGraphInstantiateWithFlags": (exec, graph, flags);
    "cuGraphConditionalHandleCreate": (handle, graph, context, value: u32, flags: u32);
    "cuGraphExecDestroy": (exec);

    "cuMemAlloc_v2" "cuMemAllocHost_v2" "cuMemUnmap": (address, bytes);
    "cuMemAllocManaged" "cuMemHostAlloc" "cuMemHostRegister" "cuMemHostRegister_v2": (address, bytes, flags: u32);
    "cuMemAllocPitch_v2": (address, pitch, width, height, element: u32);
    "cuMemFree_v2" "cuMemFreeHost" "cuMemHostUnregister": (address);
    "cuArrayCreate_v2" "cuArray3DCreate_v2": (array, shape);
    "cuMipmappedArrayCreate": (array, shape, levels: u32);
    "cuArrayDestroy" "cuMipmappedArrayDestroy" "cuMemRelease": (handle);
    "cuMemCreate": (handle, bytes, properties, flags);
    "cuMemMap": (address, bytes, offset, handle, flags);
    "cuMemRetainAllocationHandle": (handle, address);
    "cuMemPoolImportFromShareableHandle": (pool, handle, kind: u32, flags);
};

static BLOCKING_COPIES: &[&Wrapper] = with_twins! { "_ptds";
    "cuMemcpy" "cuMemcpyHtoD_v2" "cuMemcpyDtoH_v2" "cuMemcpyDtoD_v2": (to, from, bytes);
    "cuMemcpyPeer": (to, to_context, from, from_context, bytes);
    "cuMemcpy2D_v2" "cuMemcpy2DUnaligned_v2" "cuMemcpy3D_v2" "cuMemcpy3DPeer": (copy);
};

static ON_STREAMS: &[&Wrapper] = with_twins! { "_ptsz";
    "cuStreamSynchronize" "cuStreamBeginCapture": (stream);
    "cuStreamBeginCapture_v2": (stream, mode: u32);
    "cuStreamBeginCaptureToGraph": (stream, graph, nodes, edges, count, mode: u32);
    "cuStreamEndCapture": (stream, graph);
    "cuGraphInstantiateWithParams": (exec, graph, options);
    "cuGraphLaunch": (exec, stream);
    "cuLaunchKernel": (kernel, grid_x: u32, grid_y: u32, grid_z: u32, x: u32, y: u32, z: u32, shared: u32, stream, arguments, extra);
    "cuLaunchKernelEx": (config, kernel, arguments, extra);

    "cuMemAllocAsync": (address, bytes, stream);
    "cuMemAllocFromPoolAsync": (address, bytes, pool, stream);
    "cuMemFreeAsync": (address, stream);

    "cuMemcpyAsync" "cuMemcpyHtoDAsync_v2" "cuMemcpyDtoHAsync_v2" "cuMemcpyDtoDAsync_v2": (to, from, bytes, stream);
    "cuMemcpyPeerAsync": (to, to_context, from, from_context, bytes, stream);
    "cuMemcpy2DAsync_v2" "cuMemcpy3DAsync_v2" "cuMemcpy3DPeerAsync": (copy, stream);
    "cuMemcpyBatchAsync": (to, from, sizes, count, options, indices, option_count, failed, stream);
    "cuMemcpyBatchAsync_v2": (to, from, sizes, count, options, indices, option_count, stream);
    "cuMemcpy3DBatchAsync": (count, copies, failed, flags, stream);
    "cuMemcpy3DBatchAsync_v2": (count, copies, flags, stream);
};

pub fn all() -> impl Iterator<Item = &'static Wrapper> {
    [STATE, BLOCKING_COPIES, ON_STREAMS].into_iter().flatten().copied()
}
