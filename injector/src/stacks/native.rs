//! Return addresses, and the loaded files that they are in.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// About ten are CUDA's and ours.
const MAX_FRAMES: usize = 96;

pub fn addresses() -> Box<[usize]> {
    let mut frames = [0usize; MAX_FRAMES];
    // SAFETY: it writes at most that many pointers.
    let count = unsafe { libc::backtrace(frames.as_mut_ptr().cast(), MAX_FRAMES as c_int) };
    frames[..count.max(0) as usize].into()
}

pub struct Module {
    pub path: PathBuf,
    /// What the loader added to the addresses in the file.
    pub bias: usize,
    pub addresses: Range<usize>,
}

/// Unlike `dladdr`, this does not wait for a `dlopen` that is running constructors.
pub fn modules() -> Vec<Module> {
    unsafe extern "C" fn add(
        info: *mut libc::dl_phdr_info,
        _: usize,
        modules: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid `info`, and `modules` is the vector below.
        let (info, name, headers, modules) = unsafe {
            let info = &*info;
            let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            (info, CStr::from_ptr(info.dlpi_name), headers, &mut *modules.cast::<Vec<Module>>())
        };
        let (bias, loaded) = (
            info.dlpi_addr as usize,
            headers.iter().filter(|header| header.p_type == libc::PT_LOAD),
        );
        let start = loaded.clone().map(|header| header.p_vaddr).min().unwrap_or(0) as usize;
        let end = loaded.map(|header| header.p_vaddr + header.p_memsz).max().unwrap_or(0) as usize;
        modules.push(Module {
            path: OsStr::from_bytes(name.to_bytes()).into(),
            bias,
            addresses: bias.wrapping_add(start)..bias.wrapping_add(end),
        });
        0
    }
    let mut modules = Vec::<Module>::new();
    // SAFETY: `add` treats its argument as that vector.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut modules).cast()) };
    // The program itself has no name there.
    if let Some(program) = modules.first_mut() {
        program.path = std::env::current_exe().unwrap_or_default();
    }
    modules
}

/// How many files have been unloaded, after which their addresses can be another's.
pub fn unloads() -> u64 {
    unsafe extern "C" fn first(
        info: *mut libc::dl_phdr_info,
        _: usize,
        unloads: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid `info`, and `unloads` is the number below.
        unsafe { *unloads.cast() = (*info).dlpi_subs };
        1
    }
    let mut unloads = 0u64;
    // SAFETY: `first` treats its argument as that number.
    unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut unloads).cast()) };
    unloads
}
