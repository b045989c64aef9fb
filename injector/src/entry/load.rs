//! What happens when the library is loaded and unloaded. Loading makes no thread, file or output,
//! since most processes under `LD_PRELOAD` never use CUDA.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tracer_settings::{DELAY, RANGE, START};

use super::{endings, mpi};
use crate::nvidia::Driver;
use crate::os::environment::set_variable;
use crate::os::panics::catch;
use crate::os::{fork, libraries, sanitizers, stderr};
use crate::record::{self, state};
use crate::session;
use crate::sources::nvtx;

const INJECTION_VARIABLES: [&str; 2] = ["CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"];

#[cfg_attr(not(test), used, unsafe(link_section = ".init_array"))]
#[cfg_attr(test, allow(dead_code))]
static LOADED: extern "C" fn() = loaded;

/// Runs after the program's static destructors, which may still call CUDA and NVTX.
#[cfg_attr(not(test), used, unsafe(link_section = ".fini_array"))]
#[cfg_attr(test, allow(dead_code))]
static UNLOADED: extern "C" fn() = unloaded;

extern "C" fn loaded() {
    sanitizers::find();
    state::guard(|| {
        state::fail_on_panics();
        endings::find_real_functions();
        fork::watch(forked);
        nvtx::listen(&session::LISTENER);
        if let Some(path) = own_path() {
            advertise(&path);
            if is_named_in("LD_PRELOAD", &path) {
                mpi::follow_from_the_start();
            }
        }
    });
}

extern "C" fn unloaded() {
    catch(session::finish);
    state::guard(name_the_rival);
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
    let rival = if is_under_ncu() {
        Some("Nsight Compute".into())
    } else {
        injection()
            .filter(|rival| libraries::loaded(rival).is_some())
            .map(|rival| format!("{rival:?}"))
    };
    if let Some(rival) = rival {
        stderr::say(&format!(
            "no trace was written: another profiler holds CUPTI ({rival}); run the program without it"
        ));
    }
}

extern "C" fn forked() {
    if session::has_attached() {
        // CUPTI must not be called in this child, and the file is the parent's.
        state::turn_off();
    } else {
        catch(|| {
            record::forget_parent();
            session::forget_parent();
        });
    }
}

fn own_path() -> Option<PathBuf> {
    std::path::absolute(libraries::path_of(loaded as *const _)?).ok()
}

fn is_named_in(variable: &str, library: &Path) -> bool {
    let list = std::env::var_os(variable).unwrap_or_default();
    let mut entries = list.as_bytes().split(|byte| b": ".contains(byte));
    entries.any(|entry| Path::new(OsStr::from_bytes(entry)).file_name() == library.file_name())
}

/// Points the driver and NVTX at this library, unless another tool has claimed them.
fn advertise(library: &Path) {
    let value = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let names_us = |name| is_named_in(name, library);
    // Nsight Compute refuses to run a program that has them.
    if is_under_ncu() || std::env::current_exe().is_ok_and(|program| program.ends_with("ncu")) {
        for name in INJECTION_VARIABLES.into_iter().filter(|&name| names_us(name)) {
            set_variable(name, None);
        }
        return;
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
