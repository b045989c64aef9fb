//! What the driver tells of its GPU and its ids, and its lookup of functions.

use std::ffi::{CStr, c_char, c_int};

use cupti_sys::*;

use crate::{answer, driver, exported, memory};

pub const NAME: &CStr = c"Simulated GPU";
const NOT_FOUND: u32 = 500;

exported! {
    fn cuDeviceGetName(name: *mut c_char, _: c_int, _: c_int) {
        // SAFETY: callers give room for more.
        unsafe { name.copy_from(NAME.as_ptr(), NAME.count_bytes() + 1) };
        0
    }
    fn cuDeviceGetUuid_v2(uuid: &mut [u8; 16], _: c_int) {
        answer(uuid, [0; 16])
    }
    fn cuDeviceTotalMem_v2(bytes: &mut usize, _: c_int) {
        answer(bytes, 0)
    }
    fn cuCtxGetId(context: CUcontext, id: &mut u64) {
        answer(id, context.addr() as u64)
    }
    fn cuStreamGetId(stream: CUstream, id: &mut u64) {
        answer(id, driver::stream_id(stream).into())
    }
    // The first version, with addresses of 32 bits.
    fn cuMemAlloc(_: &mut u32, _: u32) {
        NOT_FOUND
    }
    fn cuMemAlloc_v9() {
        NOT_FOUND + 9
    }
    // As the real one, it answers from a table of its own, and not through the loader.
    fn cuGetProcAddress_v2(name: *const c_char, found: &mut usize, version: c_int, _: u64, _: usize) {
        // SAFETY: it is a C string.
        match (unsafe { CStr::from_ptr(name) }.to_bytes(), version) {
            (b"cuMemAlloc", 3020..) => answer(found, (memory::cuMemAlloc_v2 as *const ()).addr()),
            (b"cuMemAlloc", _) => answer(found, (cuMemAlloc as *const ()).addr()),
            _ => NOT_FOUND,
        }
    }
}
