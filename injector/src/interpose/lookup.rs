//! `dlsym`, through which JAX and Proton find CUPTI.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// The next `dlsym`, which may be another library's wrapper, such as one that shares out a GPU.
#[cfg(target_arch = "x86_64")]
fn real() -> Dlsym {
    static NEXT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    // SAFETY: every glibc for x86-64 has `dlsym` in this version.
    unsafe {
        if NEXT.load(Relaxed).is_null() {
            let glibc = libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr());
            let next = std::mem::transmute::<*mut c_void, Dlsym>(glibc)(
                libc::RTLD_NEXT,
                c"dlsym".as_ptr(),
            );
            NEXT.store(if next.is_null() { glibc } else { next }, Relaxed);
        }
        std::mem::transmute(NEXT.load(Relaxed))
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn real() -> Dlsym {
    libc::dlsym
}

/// Our own lookups, which the wrapper must not see.
#[inline(never)]
pub fn symbol(library: *mut c_void, name: &CStr) -> *mut c_void {
    // Not a tail call, since `RTLD_NEXT` means the next after the caller.
    // SAFETY: `library` is a handle that is never closed, or a pseudo-handle.
    std::hint::black_box(unsafe { real()(library, name.as_ptr()) })
}

#[cfg(all(target_arch = "x86_64", not(test)))]
mod wrapper {
    use super::*;

    /// Returned in two registers.
    #[repr(C)]
    struct Decision {
        answer: *mut c_void,
        otherwise: Dlsym,
    }

    unsafe extern "C" fn decide(library: *mut c_void, name: *const c_char) -> Decision {
        // SAFETY: `dlsym` takes a C string. Sanitisers look up `strlen` before they can serve it.
        let is_cupti = b"cupti"
            .iter()
            .enumerate()
            .all(|(index, &byte)| unsafe { *name.add(index) } as u8 == byte);
        // SAFETY: as above.
        let redirect =
            || crate::interpose::cupti::redirect(library, unsafe { CStr::from_ptr(name) });
        let answer = is_cupti.then(|| crate::status::catch(redirect)).flatten().flatten();
        Decision { answer: answer.unwrap_or_default(), otherwise: real() }
    }

    /// Jumps to the real one instead of calling it: what that finds depends on who calls.
    // SAFETY: both arguments are restored, and the stack is aligned for the call.
    #[unsafe(naked)]
    #[unsafe(no_mangle)]
    unsafe extern "C" fn dlsym() {
        std::arch::naked_asm!(
            "push rdi", "push rsi", "push rax",
            "call {}",
            "pop rcx", "pop rsi", "pop rdi",
            "test rax, rax",
            "jnz 2f",
            "jmp rdx",
            "2:",
            "ret",
            sym decide,
        )
    }
}
