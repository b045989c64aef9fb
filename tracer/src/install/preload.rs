//! The variables that make a program load `libtracer.so`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const INJECTION: &str = "CUDA_INJECTION64_PATH";

/// `LD_PRELOAD` splits at spaces and colons, and has no way to escape them.
pub fn can_preload(library: &Path) -> bool {
    !library.to_string_lossy().contains([' ', ':'])
}

/// The library of another tool that the driver would load instead of ours.
pub fn other_injected_tool(library: &Path) -> Option<PathBuf> {
    let injected = PathBuf::from(std::env::var_os(INJECTION).filter(|path| !path.is_empty())?);
    (injected.file_name() != library.file_name()).then_some(injected)
}

/// Makes `command` and its descendants load `library`, after what the user preloads already.
pub fn inject(command: &mut Command, library: &Path) {
    command.env(INJECTION, library);
    if !can_preload(library) {
        command.env("NVTX_INJECTION64_PATH", library);
        return;
    }
    let theirs = std::env::var_os("LD_PRELOAD").filter(|list| !list.is_empty());
    let preloads: Vec<_> = theirs.into_iter().chain([library.into()]).collect();
    command.env("LD_PRELOAD", preloads.join(OsStr::new(":")));
    // The library says this too, but a program with default options of its own does not ask it.
    let theirs = std::env::var_os("ASAN_OPTIONS");
    let options: Vec<_> = ["verify_asan_link_order=0".into()].into_iter().chain(theirs).collect();
    command.env("ASAN_OPTIONS", options.join(OsStr::new(":")));
}
