//! What the driver, NVTX and the command look for in the library.

use std::ffi::{CStr, c_char, c_int};

use cupti_sys::nvtxExtModuleInfo_t;

use super::driver;
use crate::os::panics::catch;
use crate::os::stderr;
use crate::record::state::guard;
use crate::session;
use crate::sources::{counters, nvtx};

/// The driver calls this from `cuInit`, having found us through `CUDA_INJECTION64_PATH`.
#[unsafe(no_mangle)]
pub extern "C" fn InitializeInjection() -> c_int {
    guard(driver::before_start);
    guard(session::attach);
    1
}

/// Each copy of NVTX calls this once, having found us through `NVTX_INJECTION64_PATH`. That can be
/// before our constructor.
///
/// # Safety
/// `get_export_table` must be NVTX's function of that name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn InitializeInjectionNvtx2(get_export_table: nvtx::GetExportTable) -> c_int {
    nvtx::listen(&session::LISTENER);
    // SAFETY: passed on from the caller.
    guard(|| unsafe { nvtx::install(get_export_table) }).unwrap_or(false).into()
}

/// And each copy of each of NVTX's extensions calls this.
///
/// # Safety
/// `module` must be what NVTX passes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn InitializeInjectionNvtxExtension(module: &nvtxExtModuleInfo_t) -> c_int {
    nvtx::listen(&session::LISTENER);
    // SAFETY: passed on from the caller.
    guard(|| unsafe { nvtx::install_payload(module) }).is_some().into()
}

/// Prints the metrics of `chip`, or if that is null of GPU `device`, for `tracer metrics`.
///
/// # Safety
/// `chip` must be null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TracerListMetrics(chip: *const c_char, device: u32) -> c_int {
    // SAFETY: as the caller vouches.
    let chip = (!chip.is_null()).then(|| unsafe { CStr::from_ptr(chip) });
    match catch(|| counters::list(session::settings()?, chip, device)) {
        Some(Ok(())) => 0,
        Some(Err(why)) => {
            stderr::say(&why);
            -1
        }
        None => -1,
    }
}
