//! `cuGetProcAddress`, through which the runtime and most libraries find the driver's functions.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;

use super::functions;
use crate::record::state;
use crate::sources::cuda::wrapped::{self, Wrapper, base_name};

type Address = *mut c_void;

static FIRST: Wrapper = Wrapper::new("cuGetProcAddress", first as Address);
static SECOND: Wrapper = Wrapper::new("cuGetProcAddress_v2", second as Address);

/// With the two of this file, which can also be looked up through each other.
pub fn wrappers() -> impl Iterator<Item = &'static Wrapper> {
    functions::all().chain([&FIRST, &SECOND])
}

/// Whether it is any version of a function that is wrapped.
pub fn is_followed(name: &CStr) -> bool {
    let base = name.to_str().map(base_name);
    wrappers().any(|wrapper| Ok(base_name(wrapper.name)) == base)
}

/// A later version, whose arguments we do not know. The first ones that are not wrapped take addresses of
/// 32 bits. Libraries still look those up, but cannot use them.
pub fn is_unknown_version(name: &CStr) -> bool {
    name.to_bytes().contains(&b'_')
        && is_followed(name)
        && wrappers().all(|wrapper| wrapper.name.as_bytes() != name.to_bytes())
}

pub fn unknown_version(name: &CStr) -> String {
    format!(
        "the program uses a version of {} that the tracer does not know",
        base_name(&name.to_string_lossy())
    )
}

type First = unsafe extern "C" fn(*const c_char, *mut Address, c_int, u64) -> u32;
type Second = unsafe extern "C" fn(*const c_char, *mut Address, c_int, u64, Address) -> u32;

unsafe extern "C" fn first(
    name: *const c_char,
    found: *mut Address,
    version: c_int,
    flags: u64,
) -> u32 {
    // SAFETY: `real` is set before any call comes here, and gets the caller's arguments.
    unsafe {
        let real = std::mem::transmute::<Address, First>(FIRST.real.load(Relaxed));
        wrap(real(name, found, version, flags), name, found)
    }
}

unsafe extern "C" fn second(
    name: *const c_char,
    found: *mut Address,
    version: c_int,
    flags: u64,
    why_not: Address,
) -> u32 {
    // SAFETY: as above.
    unsafe {
        let real = std::mem::transmute::<Address, Second>(SECOND.real.load(Relaxed));
        wrap(real(name, found, version, flags, why_not), name, found)
    }
}

/// # Safety
/// The arguments must be those of a lookup that has returned `status`.
unsafe fn wrap(status: u32, name: *const c_char, found: *mut Address) -> u32 {
    if status != 0 {
        return status;
    }
    // SAFETY: the driver has accepted both.
    let (name, found) = unsafe { (CStr::from_ptr(name), &mut *found) };
    if found.is_null() {
        return status;
    }
    match wrappers().find(|wrapper| wrapper.real.load(Relaxed) == *found) {
        Some(wrapper) => *found = wrapper.entry(),
        None if is_followed(name) => {
            _ = state::guard(|| wrapped::give_up_since(unknown_version(name)))
        }
        None => {}
    }
    status
}
