//! Leads the program's calls of MPI to our wrappers, by changing the slots through which it calls them.
//!
//! Exporting MPI's names would be simpler, but their mere presence changes some programs: they look
//! whether one is there, or have several libraries that define it.
//!
//! A file is changed only before it can have made a call, since a rank that missed some would number the
//! later ones otherwise than its partners do. Nothing here opens a file, which could run its constructors early.

mod functions;
mod wrapper;

use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use self::wrapper::Address;
use crate::os::imports::{self, Import};
use crate::os::libraries;
use crate::session;

static IS_PRELOADED: AtomicBool = AtomicBool::new(false);

/// For the program, and the libraries that it is linked to.
pub fn follow_from_the_start() {
    IS_PRELOADED.store(true, Relaxed);
    follow(None, &[libc::RTLD_DEFAULT]);
}

/// For an extension that Python is about to start, and the libraries that came with it. Python never closes one.
pub fn follow_extension(library: Address) {
    if IS_PRELOADED.load(Relaxed) {
        follow(Some(library), &[libc::RTLD_DEFAULT, library]);
    }
}

fn find(scope: Address, name: &CStr) -> Option<Address> {
    // SAFETY: the address is only compared and passed on.
    unsafe { libraries::function(scope, name) }
}

/// A stand-in for one process has no `PMPI_` functions.
fn has_mpi(scope: Address) -> bool {
    find(scope, c"PMPI_Get_library_version").is_some()
}

fn follow(first: Option<Address>, scopes: &[Address]) {
    if scopes.iter().any(|scope| has_mpi(*scope)) && session::wants_collectives() {
        for import in imports::named("MPI_", first).unwrap_or_default() {
            redirect(&import, scopes);
        }
    }
}

/// Does nothing unless it is certain which function the program would have called.
fn redirect(import: &Import, scopes: &[Address]) -> Option<()> {
    let wrapper = functions::wrapper_of(import.name.to_bytes().strip_prefix(b"MPI_")?)?;
    // Looking one up also waits for a thread that is still loading the file.
    let found = Vec::from_iter(
        scopes.iter().filter_map(|scope| Some((*scope, find(*scope, &import.name)?))),
    );
    let &(scope, real) = match import.bound_to() {
        Some(bound) => found.iter().find(|(_, function)| *function == bound),
        None => found.first().filter(|(_, first)| found.iter().all(|(_, other)| other == first)),
    }?;
    if has_mpi(scope) && !import.has_own_address {
        // SAFETY: the file is loaded, and the wrapper takes its function's arguments.
        unsafe { import.set(wrapper.put_in_front_of(real, scope)?) };
    }
    Some(())
}
