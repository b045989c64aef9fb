//! Finding loaded libraries and their symbols.

use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

pub type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

#[cfg(target_arch = "x86_64")]
const FIRST_GLIBC: &CStr = c"GLIBC_2.2.5";
#[cfg(target_arch = "aarch64")]
const FIRST_GLIBC: &CStr = c"GLIBC_2.17";

/// The next `dlsym`, which may be another library's wrapper, such as one that shares out a GPU.
pub fn real_dlsym() -> Dlsym {
    static NEXT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    // SAFETY: every glibc has `dlsym` in its first version.
    unsafe {
        if NEXT.load(Relaxed).is_null() {
            let glibc = libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), FIRST_GLIBC.as_ptr());
            let next = std::mem::transmute::<*mut c_void, Dlsym>(glibc)(
                libc::RTLD_NEXT,
                c"dlsym".as_ptr(),
            );
            NEXT.store(if next.is_null() { glibc } else { next }, Relaxed);
        }
        std::mem::transmute(NEXT.load(Relaxed))
    }
}

/// Our own lookups, which our wrapper of `dlsym` must not see.
#[inline(never)]
pub fn symbol(library: *mut c_void, name: &CStr) -> *mut c_void {
    // Not a tail call, since `RTLD_NEXT` means the next after the caller.
    // SAFETY: `library` is a handle that is never closed, or a pseudo-handle.
    std::hint::black_box(unsafe { real_dlsym()(library, name.as_ptr()) })
}

/// # Safety
/// `F` must be a pointer-sized type that suits the symbol.
pub unsafe fn function<F>(library: *mut c_void, name: &CStr) -> Option<F> {
    let address = symbol(library, name);
    // SAFETY: as the caller vouches. The program must not find our failure in `dlerror`.
    unsafe {
        if address.is_null() {
            libc::dlerror();
            return None;
        }
        Some(std::mem::transmute_copy(&address))
    }
}

/// The files that are mapped into the process.
pub fn mapped_files() -> Vec<PathBuf> {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let path = |line: &[u8]| {
        let start = line.iter().position(|&byte| byte == b'/')?;
        Some(PathBuf::from(OsStr::from_bytes(&line[start..])))
    };
    let mut files: Vec<_> = maps.split(|&byte| byte == b'\n').filter_map(path).collect();
    files.dedup();
    files
}

/// A handle for a library that is loaded already.
pub fn loaded(path: &Path) -> Option<*mut c_void> {
    let name = CString::new(path.as_os_str().as_bytes()).ok()?;
    // SAFETY: `name` is a C string. The program must not find our failure in `dlerror`.
    unsafe {
        let library = libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if library.is_null() {
            libc::dlerror();
            return None;
        }
        Some(library)
    }
}

/// The function of this name that ours stands in front of. Python loads its extensions outside the global
/// scope, where `RTLD_NEXT` does not look. Each library that is tried stays loaded for good, so those with
/// `hint` in their path go first.
pub fn behind_ours(name: &CStr, hint: &str) -> Option<*mut c_void> {
    let mut files = mapped_files();
    files.retain(|file| file.to_string_lossy().contains(".so"));
    files.sort_by_key(|file| !file.to_string_lossy().contains(hint));
    std::iter::once(libc::RTLD_NEXT)
        .chain(files.iter().filter_map(|file| loaded(file)))
        // SAFETY: the address is not used.
        .filter_map(|library| unsafe { function::<*mut c_void>(library, name) })
        .find(|&function| !is_ours(function))
}

pub fn is_ours(function: *const c_void) -> bool {
    path_of(function) == path_of(is_ours as *const _)
}

/// The file that `function` is in.
pub fn path_of(function: *const c_void) -> Option<PathBuf> {
    // SAFETY: zero is a valid `Dl_info`, and on success its file name is a C string.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(function, &mut info) == 0 {
            return None;
        }
        Some(OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()).into())
    }
}

/// What the loader has added to the addresses in the library with this handle.
pub fn bias(library: *mut c_void) -> Option<usize> {
    let mut map: *const usize = std::ptr::null();
    // SAFETY: the request gives a `link_map`, which begins with the bias.
    unsafe {
        libc::dlinfo(library, libc::RTLD_DI_LINKMAP, (&raw mut map).cast());
        map.as_ref().copied()
    }
}

/// A handle for the library that `function` is in. The program itself has none.
pub fn holding(function: *const c_void) -> Option<*mut c_void> {
    loaded(&path_of(function)?)
}

/// # Safety
/// `text` must be null or a C string.
pub unsafe fn owned(text: *const c_char) -> String {
    // SAFETY: as the caller vouches.
    let text = if text.is_null() { c"" } else { unsafe { CStr::from_ptr(text) } };
    text.to_string_lossy().into()
}
