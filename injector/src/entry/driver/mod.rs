//! Leads the program's calls of the driver to our wrappers, so that CUPTI need not start until a window opens.
//!
//! Exporting the driver's names would change programs at every level. So the driver's own table of symbols
//! is changed, from which `dlsym` and the loader answer, and with it the slots that are filled already.
//! Where calls might get past that, nothing is changed, and CUPTI starts with CUDA.

mod functions;
mod lookup;

use std::ffi::{CStr, CString, c_void};
use std::fs::File;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed, Ordering::SeqCst};

use crate::nvidia::Inventory;
use crate::os::exports::Export;
use crate::os::{imports, libraries};
use crate::session;
use crate::sources::cuda::wrapped;

static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
static IS_DECIDED: AtomicBool = AtomicBool::new(false);

/// The program is about to look `name` up, as the runtime does before it starts the driver.
pub fn before_lookup(name: &CStr) {
    let is_wrapped = || lookup::wrappers().any(|one| one.name.as_bytes() == name.to_bytes());
    if !IS_DECIDED.load(SeqCst) && (name == c"cuInit" || is_wrapped()) {
        decide(|| true);
    }
}

/// If no lookup came first, the program must be linked to the driver. Otherwise it has found it behind our back.
pub fn before_start() {
    if !IS_DECIDED.load(SeqCst) {
        decide(|| !imports::named("cuInit", None).is_empty());
    }
}

fn decide(sees_all_calls: impl FnOnce() -> bool) {
    if !session::wants_driver_wrapped() {
        return IS_DECIDED.store(true, SeqCst);
    }
    let Some(driver) = libraries::loaded(Path::new("libcuda.so.1")) else { return };
    // Another thread must not get a function before its wrapper is in place. It cannot wait for that
    // either, since it may hold the loader's lock.
    if HAS_BEGUN.swap(true, SeqCst) {
        if !IS_DECIDED.load(SeqCst) {
            wrapped::give_up();
        }
        return;
    }
    if libraries::is_ours(libraries::symbol(libc::RTLD_DEFAULT, c"dlsym")) && sees_all_calls() {
        install(driver);
    }
    IS_DECIDED.store(true, SeqCst);
}

fn install(driver: *mut c_void) -> Option<()> {
    let inventory = Inventory::of(driver)?;
    let mut found = Vec::new();
    for wrapper in lookup::wrappers() {
        let name = CString::new(wrapper.name).ok()?;
        // SAFETY: the address is only compared and passed on.
        let find = |scope| unsafe { libraries::function::<*mut c_void>(scope, &name) };
        let Some(real) = find(driver) else { continue };
        // Another library stands in front of the driver, such as one that shares out a GPU.
        if find(libc::RTLD_DEFAULT).is_some_and(|first| first != real) {
            return None;
        }
        found.push((wrapper, real, Export::of(real).filter(|export| export.name() == &*name)?));
    }
    let memory = File::options().write(true).open("/proc/self/mem").ok()?;
    for (wrapper, real, _) in &found {
        wrapper.real.store(*real, Relaxed);
    }
    for (wrapper, _, export) in &found {
        // SAFETY: a wrapper takes its function's arguments.
        unsafe { export.redirect(wrapper.entry(), &memory) }.ok()?;
    }
    for import in imports::named("cu", None) {
        let bound = import.bound_to();
        if let Some((wrapper, ..)) = found.iter().find(|(_, real, _)| Some(*real) == bound) {
            // SAFETY: the loader has filled the slot, and the wrapper takes the same arguments.
            unsafe { import.set(wrapper.entry()) };
        }
    }
    wrapped::note_installed(inventory);
    Some(())
}
