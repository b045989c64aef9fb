//! Leads the program's calls of the driver to our wrappers, so that CUPTI need not start until a window opens.
//!
//! Exporting the driver's names would change programs at every level. So the driver's own table of symbols
//! is changed, from which `dlsym` and the loader answer, and with it the slots that are filled already.
//! Where calls might get past that, CUPTI starts after all.

mod functions;
mod lookup;

use std::ffi::{CStr, CString, c_void};
use std::fs::File;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed, Ordering::SeqCst};

use crate::nvidia::Inventory;
use crate::os::exports::Export;
use crate::os::imports::{self, Import};
use crate::os::libraries;
use crate::session;
use crate::sources::cuda::wrapped;

type Address = *mut c_void;

static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
static IS_DECIDED: AtomicBool = AtomicBool::new(false);

/// The program is about to look `name` up, as the runtime does before it starts the driver.
pub fn before_lookup(name: &CStr) {
    if !IS_DECIDED.load(SeqCst) && (name == c"cuInit" || lookup::is_followed(name)) {
        decide(true);
    }
    if wrapped::see_all_calls()
        && lookup::is_unknown_version(name)
        && driver().and_then(|driver| find(driver, name)).is_some()
    {
        wrapped::give_up_since(lookup::unknown_version(name));
    }
}

pub fn before_start() {
    if !IS_DECIDED.load(SeqCst) {
        decide(false);
    }
}

fn driver() -> Option<Address> {
    libraries::loaded(Path::new("libcuda.so.1"))
}

fn find(scope: Address, name: &CStr) -> Option<Address> {
    // SAFETY: the address is only compared and passed on.
    unsafe { libraries::function(scope, name) }
}

fn decide(is_lookup: bool) {
    if !session::wants_driver_wrapped() {
        return IS_DECIDED.store(true, SeqCst);
    }
    let Some(driver) = driver() else { return };
    if !HAS_BEGUN.swap(true, SeqCst) {
        if let Err(why) = install(driver, is_lookup) {
            wrapped::give_up_since(why);
        }
        IS_DECIDED.store(true, SeqCst);
    } else if !IS_DECIDED.load(SeqCst) {
        // It must not get a function without its wrapper, and cannot wait: it may hold the loader's lock.
        wrapped::give_up_since("two threads began to use the driver at once".into());
    }
}

fn driver_imports() -> Result<Vec<Import>, String> {
    imports::named("cu", None).ok_or("a fork took too long".into())
}

/// Whether the program can have got one of the driver's functions already, or would get one that is not wrapped.
fn check_ways_past(is_lookup: bool) -> Result<(), String> {
    if !find(libc::RTLD_DEFAULT, c"dlsym").is_some_and(|first| libraries::is_ours(first)) {
        return Err("libtracer.so is not the first library that is preloaded".into());
    }
    let imports = driver_imports()?;
    if let Some(import) = imports.iter().find(|import| lookup::is_unknown_version(&import.name)) {
        return Err(lookup::unknown_version(&import.name));
    }
    let can_have_looked_up = |import: &Import| {
        import.name.to_bytes().starts_with(b"cuGetProcAddress") && import.bound_to().is_some()
    };
    let is_linked = imports.iter().any(|import| &*import.name == c"cuInit");
    if !(is_lookup || is_linked) || imports.iter().any(can_have_looked_up) {
        return Err("the program may have found the driver's functions unseen".into());
    }
    Ok(())
}

fn install(driver: Address, is_lookup: bool) -> Result<(), String> {
    let inventory = Inventory::of(driver).ok_or("the driver is older than CUDA 12")?;
    check_ways_past(is_lookup)?;
    let mut found = Vec::new();
    for wrapper in lookup::wrappers() {
        let name = CString::new(wrapper.name).unwrap_or_default();
        let Some(real) = find(driver, &name) else { continue };
        let is_first = find(libc::RTLD_DEFAULT, &name).is_none_or(|first| first == real);
        let export = Export::of(real).filter(|export| is_first && export.name() == &*name);
        let export =
            export.ok_or(format!("another library stands in front of {}", wrapper.name))?;
        wrapper.real.store(real, Relaxed);
        found.push((wrapper, real, export));
    }
    let failed = |error| format!("/proc/self/mem cannot be written: {error}");
    let memory = File::options().write(true).open("/proc/self/mem").map_err(failed)?;
    for (wrapper, _, export) in &found {
        // SAFETY: a wrapper takes its function's arguments.
        unsafe { export.redirect(wrapper.entry(), &memory) }.map_err(failed)?;
    }
    for import in driver_imports()? {
        let bound = import.bound_to();
        if let Some((wrapper, ..)) = found.iter().find(|(_, real, _)| Some(*real) == bound) {
            // SAFETY: the loader has filled the slot, and the wrapper takes the same arguments.
            unsafe { import.set(wrapper.entry()) };
            if import.bound_to() == bound {
                return Err(format!("a library's slot for {} cannot be written", wrapper.name));
            }
        }
    }
    wrapped::note_installed(inventory);
    Ok(())
}
