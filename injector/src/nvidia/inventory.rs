//! The driver's own account of GPUs, contexts and streams, for the time before CUPTI has started. It
//! numbers them as CUPTI does.

use std::ffi::{CStr, c_int, c_void};

use cupti_sys::*;
use tracer_events::{ContextId, Device, DeviceId, Multiprocessor, StreamId};

use crate::os::libraries::function;

pub struct Inventory {
    current_context: unsafe extern "C" fn(&mut CUcontext) -> u32,
    push_context: unsafe extern "C" fn(CUcontext) -> u32,
    pop_context: unsafe extern "C" fn(&mut CUcontext) -> u32,
    context_id: unsafe extern "C" fn(CUcontext, &mut u64) -> u32,
    stream_id: unsafe extern "C" fn(CUstream, &mut u64) -> u32,
    name: unsafe extern "C" fn(*mut u8, c_int, c_int) -> u32,
    uuid: unsafe extern "C" fn(&mut [u8; 16], c_int) -> u32,
    memory_bytes: unsafe extern "C" fn(&mut usize, c_int) -> u32,
    attribute: unsafe extern "C" fn(&mut c_int, u32, c_int) -> u32,
}

/// As nvidia-smi writes it.
pub fn uuid_text(bytes: [u8; 16], is_mig: bool) -> String {
    let mut text = String::from(if is_mig { "MIG" } else { "GPU" });
    for (index, byte) in bytes.into_iter().enumerate() {
        let dash = if [0, 4, 6, 8, 10].contains(&index) { "-" } else { "" };
        text += &format!("{dash}{byte:02x}");
    }
    text
}

/// `call` gets the output, and returns the driver's status.
fn answer<T: Default>(call: impl FnOnce(&mut T) -> u32) -> Option<T> {
    let mut output = T::default();
    (call(&mut output) == 0).then_some(output)
}

impl Inventory {
    /// `None` before CUDA 12, whose driver is the first to tell the ids.
    pub fn of(driver: *mut c_void) -> Option<Self> {
        // SAFETY: the types are those of `cuda.h`.
        unsafe {
            Some(Self {
                current_context: function(driver, c"cuCtxGetCurrent")?,
                push_context: function(driver, c"cuCtxPushCurrent_v2")?,
                pop_context: function(driver, c"cuCtxPopCurrent_v2")?,
                context_id: function(driver, c"cuCtxGetId")?,
                stream_id: function(driver, c"cuStreamGetId")?,
                name: function(driver, c"cuDeviceGetName")?,
                uuid: function(driver, c"cuDeviceGetUuid_v2")?,
                memory_bytes: function(driver, c"cuDeviceTotalMem_v2")?,
                attribute: function(driver, c"cuDeviceGetAttribute")?,
            })
        }
    }

    pub fn current_context(&self) -> Option<ContextId> {
        let mut context = std::ptr::null_mut();
        // SAFETY: the output is valid for writing, and the driver has just given the context.
        unsafe {
            (self.current_context)(&mut context);
            (!context.is_null()).then(|| self.context_id(context))?
        }
    }

    /// # Safety
    /// `context` must be alive.
    pub unsafe fn context_id(&self, context: CUcontext) -> Option<ContextId> {
        // SAFETY: as the caller vouches.
        answer(|id| unsafe { (self.context_id)(context, id) }).map(|id| ContextId(id as u32))
    }

    /// # Safety
    /// `stream` must be alive. Asking about one that is being captured can spoil the capture.
    pub unsafe fn stream_id(&self, stream: CUstream) -> Option<StreamId> {
        // SAFETY: as the caller vouches.
        answer(|id| unsafe { (self.stream_id)(stream, id) }).map(|id| StreamId(id as u32))
    }

    /// # Safety
    /// `context` must have just been created.
    pub unsafe fn default_stream(&self, mut context: CUcontext) -> Option<StreamId> {
        // SAFETY: as the caller vouches. The thread's stack of contexts is left as it was.
        unsafe {
            if (self.push_context)(context) != 0 {
                return None;
            }
            let id = self.stream_id(std::ptr::null_mut());
            (self.pop_context)(&mut context);
            id
        }
    }

    pub fn describe(&self, id: DeviceId) -> Option<(Device, Multiprocessor)> {
        let (gpu, mut name) = (id.0 as c_int, [0; 256]);
        // SAFETY: each output is valid for writing, and the name for as many bytes as are given.
        let (uuid, memory_bytes) = unsafe {
            (self.name)(name.as_mut_ptr(), name.len() as c_int, gpu);
            (answer(|uuid| (self.uuid)(uuid, gpu))?, answer(|all| (self.memory_bytes)(all, gpu))?)
        };
        let name = CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy();
        // SAFETY: as above.
        let ask =
            |what| Some(answer(|value| unsafe { (self.attribute)(value, what, gpu) })? as u32);
        let major = ask(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let device = Device {
            id,
            uuid: uuid_text(uuid, name.contains(" MIG ")),
            name: name.into(),
            compute_capability: (major, ask(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?),
            multiprocessors: ask(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            memory_bytes: memory_bytes as u64,
        };
        let multiprocessor = Multiprocessor {
            capability_major: major,
            warps: ask(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)? / 32,
            blocks: ask(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR)?,
            registers: ask(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR)?,
            shared_bytes: ask(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)?,
        };
        Some((device, multiprocessor))
    }
}
