//! The program's MPI library, and all in which Open MPI and MPICH differ.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::PathBuf;
use std::sync::OnceLock;

use tracer_events::Omitted;

use super::function::element;
use crate::os::imports::{self, Import};
use crate::os::libraries;
use crate::record::{self, Effect};

/// How the names of those begin that keep MPICH's binary interface.
const LIKE_MPICH: [&str; 4] = ["MPICH", "MVAPICH", "Intel(R) MPI", "MPI VERSION    : CRAY MPICH"];
/// MPICH's, which is the larger.
const MAX_VERSION_BYTES: usize = 8192;
const MAX_NAME_BYTES: usize = 128;

type Ask<T> = unsafe extern "C" fn(usize, &mut T) -> c_int;
type Name = unsafe extern "C" fn(usize, *mut c_char, &mut c_int) -> c_int;
type Translate = unsafe extern "C" fn(usize, c_int, *const c_int, usize, *mut c_int) -> c_int;
type Version = unsafe extern "C" fn(*mut c_char, &mut c_int) -> c_int;

pub struct Library {
    is_open_mpi: bool,
    /// Which tells it from another library in the same process.
    version: usize,
    pub world: usize,
    pub own: usize,
    pub no_communicator: usize,
    no_type: usize,
    initialized: unsafe extern "C" fn(&mut c_int) -> c_int,
    comm_size: Ask<c_int>,
    comm_rank: Ask<c_int>,
    comm_group: Ask<usize>,
    translate: Translate,
    group_free: unsafe extern "C" fn(&mut usize) -> c_int,
    type_size: Ask<i64>,
    type_name: Name,
}

/// What a receive's status says.
pub struct Status {
    pub source: i32,
    pub tag: i32,
    pub bytes: u64,
    pub is_cancelled: bool,
}

pub static LIBRARY: OnceLock<Option<Library>> = OnceLock::new();

/// Code that communicates has one of these.
const USUAL_CALLS: [&CStr; 8] = [
    c"MPI_Send",
    c"MPI_Isend",
    c"MPI_Recv",
    c"MPI_Irecv",
    c"MPI_Sendrecv",
    c"MPI_Allreduce",
    c"MPI_Bcast",
    c"MPI_Barrier",
];

/// The part is on by default, so this is for the reports and not for the program's output.
fn go_without(why: &str) {
    let message = format!("MPI calls are not recorded: {why}");
    record::announce(Effect::NotRecorded(Omitted::Collectives, message));
}

/// For a program with calls of MPI that do not come to us.
pub fn say_if_unreached() {
    let is_mpi = |file: &PathBuf| {
        file.file_name().is_some_and(|name| name.to_string_lossy().starts_with("libmpi"))
    };
    let goes_past = |import: Import| {
        USUAL_CALLS.contains(&&*import.name)
            && !import.bound_to().is_some_and(|to| libraries::is_ours(to))
    };
    if libraries::mapped_files().iter().any(is_mpi)
        && imports::named("MPI_", None).into_iter().flatten().any(goes_past)
    {
        go_without(
            "that needs `tracer run` or LD_PRELOAD, and callers that the program is linked to or Python imports",
        );
    }
}

/// Whether calls into the library that `scope` finds can be recorded. Only the first MPI's can.
pub fn follow(scope: *mut c_void) -> bool {
    // SAFETY: the type is that of the standard. A stand-in for one process has no `PMPI_` functions.
    let version = unsafe { libraries::function::<Version>(scope, c"PMPI_Get_library_version") };
    let Some(version) = version else { return false };
    let library = LIBRARY.get_or_init(|| {
        let (mut text, mut length) = (vec![0; MAX_VERSION_BYTES + 1], 0);
        // SAFETY: there is room for the text, and a zero behind that.
        let text = unsafe {
            version(text.as_mut_ptr(), &mut length);
            libraries::owned(text.as_ptr())
        };
        let library = Library::find(scope, version, &text);
        if library.is_none() {
            let name = text.lines().next().unwrap_or_default();
            go_without(&format!("{name:?} has the binary interface of neither Open MPI nor MPICH"));
        }
        library
    });
    library.as_ref().is_some_and(|library| library.version == version as usize)
}

impl Library {
    fn find(scope: *mut c_void, version: Version, text: &str) -> Option<Self> {
        // Either can also be built with the interface of MPI 5, which has other constants.
        let is_standard = libraries::path_of(version as _)?.to_string_lossy().contains("mpi_abi");
        let is_open_mpi = text.starts_with("Open MPI");
        if is_standard || !is_open_mpi && !LIKE_MPICH.iter().any(|name| text.starts_with(name)) {
            return None;
        }
        // SAFETY: the types are those of the standard, and Open MPI's handles are those addresses.
        unsafe {
            // A program that is linked to Open MPI has its own copy of them.
            let handle = |name: &CStr, in_mpich: usize| match is_open_mpi {
                true => libraries::function(libc::RTLD_DEFAULT, name)
                    .or_else(|| libraries::function(scope, name)),
                false => Some(in_mpich),
            };
            Some(Self {
                is_open_mpi,
                version: version as usize,
                world: handle(c"ompi_mpi_comm_world", 0x4400_0000)?,
                own: handle(c"ompi_mpi_comm_self", 0x4400_0001)?,
                no_communicator: handle(c"ompi_mpi_comm_null", 0x0400_0000)?,
                no_type: handle(c"ompi_mpi_datatype_null", 0x0c00_0000)?,
                initialized: libraries::function(scope, c"PMPI_Initialized")?,
                comm_size: libraries::function(scope, c"PMPI_Comm_size")?,
                comm_rank: libraries::function(scope, c"PMPI_Comm_rank")?,
                comm_group: libraries::function(scope, c"PMPI_Comm_group")?,
                translate: libraries::function(scope, c"PMPI_Group_translate_ranks")?,
                group_free: libraries::function(scope, c"PMPI_Group_free")?,
                type_size: libraries::function(scope, c"PMPI_Type_size_x")?,
                type_name: libraries::function(scope, c"PMPI_Type_get_name")?,
            })
        }
    }

    /// Of an argument.
    pub fn handle(&self, word: usize) -> usize {
        if self.is_open_mpi { word } else { word as u32 as usize }
    }

    /// # Safety
    /// `address` must be that of more than `index` handles.
    pub unsafe fn handle_at(&self, address: usize, index: usize) -> usize {
        // SAFETY: as the caller vouches.
        unsafe {
            if self.is_open_mpi {
                element(address, index)
            } else {
                element::<u32>(address, index) as usize
            }
        }
    }

    /// `MPI_PROC_NULL`.
    pub fn is_nobody(&self, rank: i32) -> bool {
        rank == if self.is_open_mpi { -2 } else { -1 }
    }

    pub fn is_in_place(&self, buffer: usize) -> bool {
        buffer == if self.is_open_mpi { 1 } else { usize::MAX }
    }

    pub fn is_ignored(&self, status: usize) -> bool {
        status == usize::from(!self.is_open_mpi)
    }

    /// # Safety
    /// `address` must be that of more than `index` statuses.
    pub unsafe fn status(&self, address: usize, index: usize) -> Status {
        // SAFETY: as the caller vouches.
        unsafe {
            if self.is_open_mpi {
                let [source, tag, _, cancelled, low, high] = element::<[i32; 6]>(address, index);
                let bytes = u64::from(high as u32) << 32 | u64::from(low as u32);
                return Status { source, tag, bytes, is_cancelled: cancelled != 0 };
            }
            let [low, high, source, tag, _] = element::<[i32; 5]>(address, index);
            let bytes = u64::from(high as u32 >> 1) << 32 | u64::from(low as u32);
            Status { source, tag, bytes, is_cancelled: high & 1 != 0 }
        }
    }

    pub fn is_initialized(&self) -> bool {
        let mut flag = 0;
        // SAFETY: it may be called at any time.
        unsafe { (self.initialized)(&mut flag) };
        flag != 0
    }

    /// # Safety
    /// `comm` must be alive.
    pub unsafe fn size_and_rank(&self, comm: usize) -> (u32, u32) {
        let (mut size, mut rank) = (0, 0);
        // SAFETY: as the caller vouches.
        unsafe { ((self.comm_size)(comm, &mut size), (self.comm_rank)(comm, &mut rank)) };
        (size as u32, rank as u32)
    }

    /// The rank in `parent` of each of the `size` in `comm`.
    ///
    /// # Safety
    /// Both must be alive.
    pub unsafe fn members(&self, comm: usize, size: u32, parent: usize) -> Vec<c_int> {
        let (own, mut groups) = (Vec::from_iter(0..size as c_int), [0; 2]);
        let mut members = own.clone();
        // SAFETY: as the caller vouches, and both arrays have that size.
        unsafe {
            (self.comm_group)(comm, &mut groups[0]);
            (self.comm_group)(parent, &mut groups[1]);
            (self.translate)(
                groups[0],
                size as c_int,
                own.as_ptr(),
                groups[1],
                members.as_mut_ptr(),
            );
            groups.iter_mut().for_each(|group| _ = (self.group_free)(group));
        }
        members
    }

    /// Asking about no type would end the program, which may expect an error from its own call.
    ///
    /// # Safety
    /// `datatype` must be alive, or null.
    pub unsafe fn type_size(&self, datatype: usize) -> Option<u64> {
        let mut size = 0;
        // SAFETY: as the caller vouches.
        let is_known = ![0, self.no_type].contains(&datatype)
            && unsafe { (self.type_size)(datatype, &mut size) } == 0;
        size.try_into().ok().filter(|_| is_known)
    }

    /// # Safety
    /// `datatype` must be alive.
    pub unsafe fn type_name(&self, datatype: usize) -> String {
        let mut name = [0; MAX_NAME_BYTES + 1];
        // SAFETY: as the caller vouches. There is room for the name, and a zero behind that.
        unsafe {
            (self.type_name)(datatype, name.as_mut_ptr(), &mut 0);
            libraries::owned(name.as_ptr())
        }
    }
}
