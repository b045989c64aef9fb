//! What CUPTI says about its own state.

use cupti_sys::*;

use crate::os::libraries::owned;
use crate::record::{self, Effect, state};

/// Only a fatal error has shut CUPTI down. The others come when another profiler asks for them.
///
/// # Safety
/// `notification` must be what CUPTI passes for `id`.
#[cold]
pub unsafe fn handle(id: u32, notification: &CUpti_StateData__bindgen_ty_1__bindgen_ty_1) {
    // SAFETY: it is a C string unless null.
    let (code, message) = (notification.result, unsafe { owned(notification.message) });
    match id {
        CUPTI_CBID_STATE_FATAL_ERROR => state::fail(&format!(
            "CUPTI stopped with error {code} ({message}); try another with TRACER_CUPTI"
        )),
        CUPTI_CBID_STATE_ERROR => record::announce(Effect::Warning(format!(
            "CUPTI reported error {code} ({message}), and went on"
        ))),
        _ => {}
    }
}
