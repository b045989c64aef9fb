//! A simulated runtime, driver, CUPTI and NVML in one library, for programs that fork, hang and get
//! killed, which a recording cannot replay.
//!
//! It does what the real ones were seen to do, and the same tests run on those:
//! - A record is made during its launch. A flush closes the open buffer, and withholds the first
//!   buffer with unfinished work and all later ones. A forced flush delivers those with times of 0.
//! - A call of the runtime makes the driver's calls, which share its correlation id.
//! - A record has the first name that was ever at the address of its kernel's name.
//! - A graph's branches are reported on streams of their own, and what the GPU launches not at all.
//! - With memory records on, freeing a pointer from another process's pool crashes.
//! - After a fault, no work that is still undelivered ever finishes.
//! - `cuMemFree` waits for the GPU, and a flush waits for it.
//! - CUPTI does not start while a thread is in a launch.
//! - The driver shuts down in an exit handler that is older than the tool's.
//!
//! What no GPU at hand does follows NVIDIA's headers: decompression, capturing into a graph again,
//! notifications, and a whole graph that begins on the host.
//!
//! Pointer arguments are references, which C passes in the same way.

mod activity;
mod callbacks;
mod counters;
mod driver;
mod graphs;
mod inventory;
mod memory;
mod modules;
mod nvml;
mod pc_sampling;
mod runtime;
mod work;

use std::sync::{Mutex, MutexGuard};
use std::time::{SystemTime, UNIX_EPOCH};

macro_rules! exported {
    ($(fn $name:ident($($argument:tt: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        pub(crate) extern "C" fn $name($($argument: $type),*) -> u32 $body
    )*};
}
use exported;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap()
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as u64
}

/// Success, in both the driver and CUPTI.
fn done<T>(_: T) -> u32 {
    0
}

fn zeroed<T: Copy>() -> T {
    // SAFETY: it is only used for CUDA's and CUPTI's structs, in which zero is valid for every field.
    unsafe { std::mem::zeroed() }
}

fn answer<T>(output: &mut T, value: T) -> u32 {
    done(std::mem::replace(output, value))
}

/// With `SIMULATED_STALL` set, each thread's second reading of a GPU never returns.
fn stall_if_asked() {
    thread_local!(static HAS_READ: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    while HAS_READ.replace(true) && std::env::var_os("SIMULATED_STALL").is_some() {
        std::thread::park();
    }
}
