//! Return addresses, and the loaded files that they are in.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use memmap2::Mmap;
use object::NativeEndian;
use object::elf::{ELF_NOTE_GNU, FileHeader64, NT_GNU_BUILD_ID, PT_NOTE};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader};

use super::fork;
use super::panics::lock;

/// About ten are CUDA's and ours.
pub const MAX_FRAMES: usize = 96;

/// A file as it was loaded. Its path may since have been given to another.
#[derive(PartialEq, Eq, Hash)]
pub struct File {
    pub path: PathBuf,
    pub version: Version,
}

#[derive(PartialEq, Eq, Hash)]
pub enum Version {
    BuildId(Box<[u8]>),
    /// For a file without a build id.
    Modified(Option<SystemTime>),
}

impl File {
    /// Another file may have taken the loaded one's path since, and its names would be wrong.
    pub fn is_still_there(&self) -> bool {
        match &self.version {
            Version::BuildId(loaded) => stored_build_id(&self.path).as_ref() == Some(loaded),
            modified => *modified == Version::modified(&self.path),
        }
    }
}

impl Version {
    fn modified(path: &Path) -> Self {
        Self::Modified(path.metadata().and_then(|file| file.modified()).ok())
    }
}

pub struct Module {
    pub file: Arc<File>,
    /// What the loader added to the addresses in the file.
    pub bias: usize,
    pub addresses: Range<usize>,
    /// The address of `.eh_frame_hdr`, which leads to what unwinds its frames.
    pub unwind_index: Option<usize>,
}

/// All that was loaded at one time.
pub struct Modules {
    /// How many loads and unloads there had been.
    pub generation: u64,
    /// By address.
    list: Vec<Module>,
}

impl Modules {
    /// `None` if a fork took too long.
    pub fn loaded() -> Option<Arc<Self>> {
        fork::excluding_forks(current)
    }

    pub fn holding(&self, address: usize) -> Option<&Module> {
        let after = self.list.partition_point(|module| module.addresses.start <= address);
        self.list[..after].last().filter(|module| module.addresses.contains(&address))
    }
}

/// The calling thread's return addresses, innermost first. The modules are listed now, because by
/// the time that the frames are named, another library can be at their addresses.
pub fn backtrace() -> Option<(Box<[usize]>, Arc<Modules>)> {
    fork::excluding_forks(|| {
        let mut frames = [0usize; MAX_FRAMES];
        // SAFETY: it writes at most that many pointers.
        let count = unsafe { libc::backtrace(frames.as_mut_ptr().cast(), MAX_FRAMES as c_int) };
        (frames[..count.max(0) as usize].into(), current())
    })
}

/// Calls `visit` for each loaded file, until it returns false. Unlike `dladdr`, this does not wait
/// for a `dlopen` that is running constructors.
pub fn for_each_loaded(mut visit: impl FnMut(&libc::dl_phdr_info) -> bool) {
    type Visit<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> bool;
    unsafe extern "C" fn each(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid `info`, and `visit` is the closure below.
        c_int::from(!unsafe { (*visit.cast::<Visit>())(&*info) })
    }
    let mut visit: Visit = &mut visit;
    // SAFETY: `each` treats its argument as that closure.
    unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut visit).cast()) };
}

/// [`Modules::generation`] as it is now. `None` if a fork took too long.
pub fn generation() -> Option<u64> {
    fork::excluding_forks(loads_and_unloads)
}

fn loads_and_unloads() -> u64 {
    let mut count = 0;
    for_each_loaded(|info| {
        count = info.dlpi_adds + info.dlpi_subs;
        false
    });
    count
}

fn current() -> Arc<Modules> {
    static LAST: Mutex<Option<Arc<Modules>>> = Mutex::new(None);
    let generation = loads_and_unloads();
    if let Some(last) = lock(&LAST).as_ref().filter(|last| last.generation == generation) {
        return last.clone();
    }
    let mut list = Vec::new();
    for_each_loaded(|info| {
        // SAFETY: the loader describes a file that stays loaded during this call.
        list.push(unsafe { module(info) });
        true
    });
    list.sort_by_key(|module| module.addresses.start);
    lock(&LAST).insert(Arc::new(Modules { generation, list })).clone()
}

/// # Safety
/// `info` must describe a file that is loaded.
unsafe fn module(info: &libc::dl_phdr_info) -> Module {
    // SAFETY: as the caller vouches.
    let (name, headers) = unsafe {
        let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
        (CStr::from_ptr(info.dlpi_name), headers)
    };
    let bias = info.dlpi_addr as usize;
    let of_type = |kind| headers.iter().filter(move |header| header.p_type == kind);
    let start = of_type(libc::PT_LOAD).map(|header| header.p_vaddr).min().unwrap_or(0);
    let end = of_type(libc::PT_LOAD).map(|header| header.p_vaddr + header.p_memsz).max();

    // The program itself has no name there.
    let path = if name.is_empty() {
        std::env::current_exe()
    } else {
        std::path::absolute(OsStr::from_bytes(name.to_bytes()))
    };
    let path = path.unwrap_or_default();
    let build_id = of_type(libc::PT_NOTE).find_map(|note| {
        let is_mapped = of_type(libc::PT_LOAD).any(|load| {
            load.p_vaddr <= note.p_vaddr
                && note.p_vaddr + note.p_memsz <= load.p_vaddr + load.p_filesz
        });
        if !is_mapped {
            return None;
        }
        let first = std::ptr::with_exposed_provenance(bias.wrapping_add(note.p_vaddr as usize));
        // SAFETY: the segment is within one that was loaded.
        build_id(unsafe { std::slice::from_raw_parts(first, note.p_memsz as usize) }, note.p_align)
    });
    let version = build_id.map_or_else(|| Version::modified(&path), Version::BuildId);
    Module {
        file: Arc::new(File { path, version }),
        bias,
        unwind_index: of_type(libc::PT_GNU_EH_FRAME)
            .next()
            .map(|header| bias.wrapping_add(header.p_vaddr as usize)),
        addresses: bias.wrapping_add(start as usize)..bias.wrapping_add(end.unwrap_or(0) as usize),
    }
}

/// From the segments, as for a loaded file. blazesym's reader gives up at a SystemTap probe that
/// comes before the build id, as in PyTorch's libraries.
fn stored_build_id(path: &Path) -> Option<Box<[u8]>> {
    // SAFETY: a file that is cut short meanwhile takes the program's own code away as well.
    let file = unsafe { Mmap::map(&std::fs::File::open(path).ok()?) }.ok()?;
    let header = FileHeader64::<NativeEndian>::parse(&*file).ok()?;
    let segments = header.program_headers(NativeEndian, &*file).ok()?;
    segments.iter().filter(|segment| segment.p_type(NativeEndian) == PT_NOTE).find_map(|note| {
        build_id(note.data(NativeEndian, &*file).ok()?, note.p_align(NativeEndian))
    })
}

fn build_id(notes: &[u8], alignment: u64) -> Option<Box<[u8]>> {
    let notes = NoteIterator::<FileHeader64<_>>::new(NativeEndian, alignment, notes).ok()?;
    let mut notes = notes.map_while(Result::ok);
    let note = notes
        .find(|note| note.name() == ELF_NOTE_GNU && note.n_type(NativeEndian) == NT_GNU_BUILD_ID)?;
    Some(note.desc().into())
}
