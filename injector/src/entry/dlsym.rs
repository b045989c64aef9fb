//! `dlsym`, through which the runtime finds the driver, and JAX and Proton find CUPTI. Python starts each
//! extension with it.

use std::ffi::{CStr, c_char, c_void};

use super::cupti::redirect;
use super::{driver, mpi};
use crate::os::libraries::{Dlsym, real_dlsym};
use crate::os::panics::catch;

/// Returned in two registers.
#[repr(C)]
struct Decision {
    answer: *mut c_void,
    otherwise: Dlsym,
}

unsafe extern "C" fn decide(library: *mut c_void, name: *const c_char) -> Decision {
    let begins_with = |prefix: &[u8]| {
        // SAFETY: `dlsym` takes a C string. Sanitisers look up `strlen` before they can serve it.
        prefix.iter().enumerate().all(|(index, &byte)| unsafe { *name.add(index) } as u8 == byte)
    };
    if begins_with(b"PyInit_") && ![libc::RTLD_DEFAULT, libc::RTLD_NEXT].contains(&library) {
        catch(|| mpi::follow_extension(library));
    }
    if begins_with(b"cu") {
        // SAFETY: as above.
        catch(|| driver::before_lookup(unsafe { CStr::from_ptr(name) }));
    }
    // SAFETY: as above.
    let ask = || redirect(library, unsafe { CStr::from_ptr(name) });
    let answer = if begins_with(b"cupti") { catch(ask).flatten() } else { None };
    Decision { answer: answer.unwrap_or_default(), otherwise: real_dlsym() }
}

/// Jumps to the real one instead of calling it: what that finds depends on who calls.
// SAFETY: both arguments are restored, and the stack is aligned for the call.
#[cfg(target_arch = "x86_64")]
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

// SAFETY: both arguments and the link register are restored, and the stack stays aligned.
#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym() {
    std::arch::naked_asm!(
        "stp x29, x30, [sp, #-32]!", "mov x29, sp", "stp x0, x1, [sp, #16]",
        "bl {}",
        "mov x16, x1",
        "ldp x2, x1, [sp, #16]", "ldp x29, x30, [sp], #32",
        "cbnz x0, 2f",
        "mov x0, x2",
        "br x16",
        "2:",
        "ret",
        sym decide,
    )
}
