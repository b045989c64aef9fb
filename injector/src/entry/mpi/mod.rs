//! Leads the program's calls of MPI to our wrappers, by changing the slots through which it calls them.
//!
//! Exporting MPI's names would be simpler, but their mere presence changes some programs: they look
//! whether one is there, or have several libraries that define it.

mod functions;
mod wrapper;

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::sync::Mutex;

use self::wrapper::{Address, Wrapper};
use crate::os::imports::{self, Import};
use crate::os::{fork, libraries, modules};
use crate::session;
use crate::sources::collectives::mpi;

#[derive(Default)]
struct Searched {
    loads: u64,
    unloads: u64,
    /// By the address of their headers.
    files: BTreeSet<usize>,
}

/// `None` unless the library was there when the program started. A rank whose first calls were
/// missed would number the later ones otherwise than its partners do.
static SEARCHED: Mutex<Option<Searched>> = Mutex::new(None);

pub fn follow_from_the_start() {
    if let Ok(mut searched) = SEARCHED.try_lock() {
        *searched = Some(Searched::default());
    }
    mpi::expect_calls();
    follow_new_files();
}

/// It allocates nothing in a process without MPI, since an allocator may be what calls `dlsym`.
pub fn follow_new_files() {
    // Never waits: this thread may hold it, and in a forked child its holder may not exist.
    let Ok(mut searched) = SEARCHED.try_lock() else { return };
    let found = searched.as_mut().and_then(|searched| fork::excluding_forks(|| searched.more()));
    let found = found.filter(|found| !found.is_empty() && session::wants_collectives());
    for (import, wrapper) in found.into_iter().flatten() {
        redirect(&import, wrapper);
    }
}

impl Searched {
    fn more(&mut self) -> Vec<(Import<'static>, &'static Wrapper)> {
        let (before, mut has_mpi) = ((self.loads, self.unloads), false);
        modules::for_each_loaded(|file| {
            (self.loads, self.unloads) = (file.dlpi_adds, file.dlpi_subs);
            // SAFETY: the loader gives each file a name.
            let path = unsafe { CStr::from_ptr(file.dlpi_name) }.to_bytes();
            has_mpi =
                path.rsplit(|byte| *byte == b'/').take(1).any(|name| name.starts_with(b"libmpi"));
            !has_mpi && self.loads != before.0
        });
        if self.unloads != before.1 {
            self.files.clear();
        }
        let mut found = Vec::new();
        if has_mpi && self.loads != before.0 {
            modules::for_each_loaded(|file| {
                if self.files.insert(file.dlpi_phdr.addr()) {
                    // SAFETY: `redirect` keeps the file loaded before it uses an import again.
                    let imports = unsafe { imports::of(file) }.into_iter().flatten();
                    found.extend(imports.filter_map(|import| {
                        let wrapper =
                            functions::wrapper_of(import.name.to_bytes().strip_prefix(b"MPI_")?)?;
                        Some((import, wrapper))
                    }));
                }
                true
            });
        }
        found
    }
}

/// Does nothing unless the import leads to a whole MPI, and not to a stand-in for one process.
fn redirect(import: &Import, wrapper: &Wrapper) -> Option<()> {
    let slot = import.slot.address;
    let file = libraries::path_of(slot.cast())?;
    // This keeps the file loaded, and waits for a thread that is still loading it.
    let own_scope = libraries::loaded(&file);
    let global = if import.has_own_address { libc::RTLD_NEXT } else { libc::RTLD_DEFAULT };
    // SAFETY: the addresses are only compared and passed on.
    let find = |scope, name| unsafe { libraries::function::<Address>(scope, name) };
    let (scope, real) = [global]
        .into_iter()
        .chain(own_scope)
        .find_map(|scope| Some((scope, find(scope, import.name)?)))?;
    find(scope, c"PMPI_Get_library_version")?;
    // SAFETY: the file is loaded for good, and the wrapper has its function's arguments.
    unsafe {
        // Until its first use, a slot leads into its own file.
        if *slot == real || libraries::path_of(*slot)? == file {
            libraries::holding(real);
            import.slot.set(wrapper.put_in_front_of(real, scope)?);
        }
    }
    Some(())
}
