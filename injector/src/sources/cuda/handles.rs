//! The arguments among which a failed call may have been given a dead handle or pointer, and where
//! a call that creates a context names its GPU.

use std::mem::offset_of;

use cupti_sys::*;

/// How many words of a call's arguments to look at.
pub fn words(name: &str) -> usize {
    let bytes = match name {
        "cuLaunchKernel" => size_of::<cuLaunchKernel_params>(),
        "cuLaunchCooperativeKernel" => size_of::<cuLaunchCooperativeKernel_params>(),
        "cuLaunchKernelEx" => size_of::<cuLaunchKernelEx_params>(),
        "cuMemsetD8Async" | "cuMemsetD16Async" | "cuMemsetD32Async" => {
            size_of::<cuMemsetD8Async_params>()
        }
        "cuMemcpyAsync"
        | "cuMemcpyHtoDAsync_v2"
        | "cuMemcpyDtoHAsync_v2"
        | "cuMemcpyDtoDAsync_v2" => size_of::<cuMemcpyAsync_params>(),
        // These begin with two handles or pointers.
        "cuMemcpy"
        | "cuMemcpyHtoD_v2"
        | "cuMemcpyDtoH_v2"
        | "cuMemcpyDtoD_v2"
        | "cuEventRecord"
        | "cuEventRecordWithFlags"
        | "cuStreamWaitEvent"
        | "cuGraphLaunch"
        | "cuModuleGetFunction"
        | "cuMemFreeAsync" => 16,
        // And these with one.
        "cuMemsetD8_v2"
        | "cuMemsetD16_v2"
        | "cuMemsetD32_v2"
        | "cuMemFree_v2"
        | "cuMemFreeHost"
        | "cuModuleUnload"
        | "cuStreamSynchronize"
        | "cuStreamQuery"
        | "cuStreamDestroy_v2"
        | "cuEventSynchronize"
        | "cuEventQuery"
        | "cuEventDestroy_v2" => 8,
        _ => 0,
    };
    bytes / 8
}

/// The offset of the `CUdevice`.
pub fn device_of_new_context(name: &str) -> Option<usize> {
    Some(match name {
        "cuDevicePrimaryCtxRetain" => offset_of!(cuDevicePrimaryCtxRetain_params, dev),
        "cuCtxCreate" | "cuCtxCreate_v2" => offset_of!(cuCtxCreate_v2_params, dev),
        "cuCtxCreate_v3" => offset_of!(cuCtxCreate_v3_params, dev),
        "cuCtxCreate_v4" => offset_of!(cuCtxCreate_v4_params, dev),
        _ => return None,
    })
}
