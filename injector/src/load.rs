//! What happens when the library is loaded and unloaded. Loading makes no thread, file or output,
//! since most processes under `LD_PRELOAD` never use CUDA.

use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tracer_settings::{DELAY, RANGE, START};

use crate::cupti::{Driver, library};
use crate::{host, interpose, session, status};

const INJECTION_VARIABLES: [&str; 2] = ["CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"];

#[cfg_attr(not(test), used, unsafe(link_section = ".init_array"))]
#[cfg_attr(test, allow(dead_code))]
static LOADED: extern "C" fn() = loaded;

/// Runs after the program's static destructors, which may still call CUDA and NVTX.
#[cfg_attr(not(test), used, unsafe(link_section = ".fini_array"))]
#[cfg_attr(test, allow(dead_code))]
static UNLOADED: extern "C" fn() = unloaded;

unsafe extern "C" {
    static mut environ: *mut *const c_char;
}

extern "C" fn loaded() {
    status::guard(|| {
        status::report_panics();
        interpose::find_real_functions();
        // SAFETY: the handler is a plain function that is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(forked)) };
        if let Some(path) = own_path() {
            advertise(&path);
        }
    });
}

extern "C" fn unloaded() {
    status::catch(session::finish);
    status::guard(name_the_rival);
}

fn injection() -> Option<PathBuf> {
    std::env::var_os(INJECTION_VARIABLES[0]).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// Whether the driver will load us, and not another tool.
pub fn is_the_injection() -> bool {
    injection().zip(own_path()).is_some_and(|(theirs, ours)| theirs.file_name() == ours.file_name())
}

fn is_under_ncu() -> bool {
    std::env::var_os("NV_COMPUTE_PROFILER_PERFWORKS_DIR").is_some()
}

/// Only at the end can we tell that the program used CUDA without us.
fn name_the_rival() {
    if session::has_attached() || is_the_injection() || !Driver::find().is_loaded() {
        return;
    }
    let injected = injection()
        .filter(|rival| library::loaded(rival).is_some())
        .map(|rival| format!("{rival:?}"));
    if let Some(rival) = is_under_ncu().then(|| "Nsight Compute".into()).or(injected) {
        status::say(&format!(
            "no trace was written: another profiler holds CUPTI ({rival}); run the program without it"
        ));
    }
}

extern "C" fn forked() {
    if session::has_attached() {
        // CUPTI must not be called in this child, and the file is the parent's.
        status::turn_off();
    } else {
        host::forget_parent();
        crate::window::forget_parent();
    }
}

fn own_path() -> Option<PathBuf> {
    // SAFETY: zero is a valid `Dl_info`, and on success its file name is a C string.
    let name = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(loaded as *const _, &mut info) != 0)
            .then(|| CStr::from_ptr(info.dli_fname))?
    };
    std::path::absolute(OsStr::from_bytes(name.to_bytes())).ok()
}

/// Points the driver and NVTX at this library, unless another tool has claimed them.
fn advertise(library: &Path) {
    let value = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let names_us = |name| {
        let list = value(name).unwrap_or_default();
        let mut entries = list.as_bytes().split(|byte| b": ".contains(byte));
        entries.any(|entry| Path::new(OsStr::from_bytes(entry)).file_name() == library.file_name())
    };
    // Nsight Compute refuses to run a program that has them.
    if is_under_ncu() || std::env::current_exe().is_ok_and(|program| program.ends_with("ncu")) {
        return INJECTION_VARIABLES
            .into_iter()
            .filter(|&name| names_us(name))
            .for_each(|name| set_variable(name, None));
    }
    let linked = !names_us("LD_PRELOAD") && !INJECTION_VARIABLES.into_iter().any(names_us);
    let mut wanted = INJECTION_VARIABLES.map(|name| (name, library.as_os_str())).to_vec();
    if linked && value(DELAY).is_none() && value(RANGE).is_none() {
        wanted.push((START, OsStr::new("api")));
    }
    wanted.retain(|(name, _)| value(name).is_none());
    for (name, value) in wanted {
        set_variable(name, Some(value));
    }
}

/// Not `setenv`: bash replaces that with one that cannot run this early, and glibc's frees the old
/// array under threads that are reading it when the driver loads us late.
fn set_variable(name: &str, value: Option<&OsStr>) {
    let prefix = [name.as_bytes(), b"="].concat();
    let entry = value.and_then(|value| CString::new([&prefix, value.as_bytes()].concat()).ok());
    let mut entries = Vec::new();
    // SAFETY: `environ` is null or a null-terminated array of C strings. Both arrays and all their
    // strings stay valid, so a reader may see either.
    unsafe {
        let mut next = environ;
        while !next.is_null() && !(*next).is_null() {
            if !CStr::from_ptr(*next).to_bytes().starts_with(&prefix) {
                entries.push(*next);
            }
            next = next.add(1);
        }
        entries.extend(entry.map(|entry| entry.into_raw().cast_const()));
        entries.push(std::ptr::null());
        environ = entries.leak().as_mut_ptr();
    }
}
