//! The entries in a loaded file's table of symbols, from which the loader answers every later lookup.

use std::ffi::{CStr, c_int, c_void};
use std::io;
use std::os::unix::fs::FileExt;

const RTLD_DL_SYMENT: c_int = 1;

/// A function that a file offers to others.
pub struct Export {
    function: *const c_void,
    name: *const libc::c_char,
    symbol: *const libc::Elf64_Sym,
}

impl Export {
    /// Its file must never be unloaded.
    pub fn of(function: *const c_void) -> Option<Self> {
        let mut symbol: *const libc::Elf64_Sym = std::ptr::null();
        // SAFETY: zero is a valid `Dl_info`, and the flag asks for a pointer to the symbol.
        let info = unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            libc::dladdr1(function, &mut info, (&raw mut symbol).cast(), RTLD_DL_SYMENT);
            info
        };
        (!symbol.is_null()).then_some(Self { function, name: info.dli_sname, symbol })
    }

    pub fn name(&self) -> &CStr {
        // SAFETY: the loader gave it with the symbol, and the file stays loaded.
        unsafe { CStr::from_ptr(self.name) }
    }

    pub fn addresses(&self) -> std::ops::Range<usize> {
        // SAFETY: the file stays loaded.
        self.function.addr()..self.function.addr() + unsafe { (*self.symbol).st_size } as usize
    }

    /// From now on `dlsym`, and files that are linked to this one, find `other` under its name. `memory`
    /// is `/proc/self/mem`, which writes to a page without making it writable: it may hold code too.
    ///
    /// # Safety
    /// `other` must take the same arguments.
    pub unsafe fn redirect(&self, other: *const c_void, memory: &std::fs::File) -> io::Result<()> {
        // SAFETY: the file stays loaded.
        let (place, value) =
            unsafe { (&raw const (*self.symbol).st_value, (*self.symbol).st_value) };
        let value = value.wrapping_add(other.addr().wrapping_sub(self.function.addr()) as u64);
        memory.write_all_at(&value.to_ne_bytes(), place.addr() as u64)
    }
}
