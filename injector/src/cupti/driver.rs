//! The few questions that CUPTI cannot answer and the driver can.

use std::ffi::{CStr, c_int, c_void};

use cupti_sys::{
    CU_DEVICE_ATTRIBUTE_MPS_ENABLED, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, CUcontext, CUfunction,
};
use tracer_events::DeviceId;

use crate::interpose::symbol;

pub struct Driver {
    version: Option<unsafe extern "C" fn(*mut c_int) -> u32>,
    current_context: Option<unsafe extern "C" fn(*mut CUcontext) -> u32>,
    primary_state: Option<unsafe extern "C" fn(c_int, *mut u32, *mut c_int) -> u32>,
    bus: Option<unsafe extern "C" fn(*mut u8, c_int, c_int) -> u32>,
    device_attribute: Option<unsafe extern "C" fn(*mut c_int, u32, c_int) -> u32>,
    function_attribute: Option<unsafe extern "C" fn(*mut c_int, u32, CUfunction) -> u32>,
    kernel_attribute: Option<unsafe extern "C" fn(*mut c_int, u32, CUfunction, c_int) -> u32>,
}

/// # Safety
/// `F` must be the type of a pointer to the function `name`.
unsafe fn function<F>(library: *mut c_void, name: &CStr) -> Option<F> {
    // SAFETY: as the caller vouches; null becomes `None`.
    unsafe { std::mem::transmute_copy(&symbol(library, name)) }
}

impl Driver {
    /// Never loads the driver: without it, every question has no answer.
    pub fn find() -> Self {
        // SAFETY: the types are those of `cuda.h`. A null handle is `RTLD_DEFAULT`.
        unsafe {
            let library =
                libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            Self {
                version: function(library, c"cuDriverGetVersion"),
                current_context: function(library, c"cuCtxGetCurrent"),
                primary_state: function(library, c"cuDevicePrimaryCtxGetState"),
                bus: function(library, c"cuDeviceGetPCIBusId"),
                device_attribute: function(library, c"cuDeviceGetAttribute"),
                function_attribute: function(library, c"cuFuncGetAttribute"),
                kernel_attribute: function(library, c"cuKernelGetAttribute"),
            }
        }
    }

    /// Loads the driver's library, which does not start CUDA.
    pub fn load() {
        // SAFETY: the name is a C string.
        unsafe { libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY) };
    }

    pub fn is_loaded(&self) -> bool {
        self.version.is_some()
    }

    pub(super) fn has_primary_context(&self, device: c_int) -> Option<bool> {
        let mut active = 0;
        // SAFETY: the outputs are valid for writing.
        (unsafe { self.primary_state?(device, &mut 0, &mut active) } == 0).then_some(active != 0)
    }

    /// The GPU's PCI address.
    pub fn bus(&self, device: c_int) -> Option<String> {
        let mut text = [0; 32];
        // SAFETY: it writes at most that many bytes.
        (unsafe { self.bus?(text.as_mut_ptr(), text.len() as c_int, device) } == 0).then_some(())?;
        Some(CStr::from_bytes_until_nul(&text).ok()?.to_str().ok()?.into())
    }

    /// Drivers before CUDA 12.3 do not say.
    pub fn has_mps(&self, device: DeviceId) -> bool {
        let mut enabled = 0;
        // SAFETY: the output is valid for writing.
        self.device_attribute.is_some_and(|get| unsafe { get(&mut enabled, CU_DEVICE_ATTRIBUTE_MPS_ENABLED, device.0 as c_int) } == 0) && enabled != 0
    }

    /// The newest CUDA that the driver supports, as major and minor.
    pub fn cuda_version(&self) -> Option<(u32, u32)> {
        let mut version = 0;
        // SAFETY: `version` is valid for writing, and the call needs no `cuInit`.
        let known = unsafe { self.version?(&mut version) } == 0 && version > 0;
        known.then_some((version as u32 / 1000, version as u32 % 1000 / 10))
    }

    pub fn is_initialised(&self) -> bool {
        // SAFETY: the output is valid for writing.
        self.current_context.is_some_and(|get| unsafe { get(&mut std::ptr::null_mut()) } == 0)
    }

    /// A kernel's local memory for each thread. CUPTI reports 0 for any that fits the default
    /// stack, which hides every register spill.
    ///
    /// # Safety
    /// `function` must be a `CUfunction` or `CUkernel` that was just launched on `device`.
    pub(super) unsafe fn local_bytes(&self, function: CUfunction, device: DeviceId) -> Option<u32> {
        let (mut bytes, local) = (0, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
        // SAFETY: as the caller vouches. Each call refuses the other kind of handle.
        let known = unsafe {
            self.function_attribute?(&mut bytes, local, function) == 0
                || self.kernel_attribute?(&mut bytes, local, function, device.0 as c_int) == 0
        };
        known.then_some(bytes as u32)
    }
}
