//! Finding and loading libcupti, and safe forms of its simple functions.

use std::ffi::{CStr, CString, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cupti_sys::*;
use tracer_events::{ContextId, DeviceId, StreamId};
use tracer_settings::cupti_search::{REMEDY, Search};

use crate::process;

/// CUPTI 11.8.
const OLDEST_VERSION: u32 = 18;

pub struct Cupti {
    pub(super) functions: Functions,
    pub version: u32,
    pub path: PathBuf,
}

fn mapped_files() -> Vec<PathBuf> {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let path = |line: &[u8]| {
        let start = line.iter().position(|&byte| byte == b'/')?;
        Some(PathBuf::from(OsStr::from_bytes(&line[start..])))
    };
    let mut files: Vec<_> = maps.split(|&byte| byte == b'\n').filter_map(path).collect();
    files.dedup();
    files
}

pub(super) fn symbol(library: *mut c_void, name: &CStr) -> *mut c_void {
    // SAFETY: `library` is a handle that is never closed, or `RTLD_DEFAULT`.
    unsafe { libc::dlsym(library, name.as_ptr()) }
}

impl Cupti {
    /// The `chosen` library, or else the first usable one of the search.
    pub fn load(chosen: Option<&Path>, driver_major: Option<u32>) -> Result<Self, String> {
        if let Some(path) = chosen {
            return Self::open(path).map_err(|why| format!("TRACER_CUPTI: {why}; {REMEDY}"));
        }
        if let Ok(linked) = Self::resolve(libc::RTLD_DEFAULT) {
            return Ok(linked);
        }
        let is_python = !symbol(libc::RTLD_DEFAULT, c"Py_IsInitialized").is_null();
        let command = process::command();
        let search = Search {
            mapped: &mapped_files(),
            python: command.first().filter(|_| is_python).map(PathBuf::as_path),
            driver_major,
            variable: &|name| std::env::var_os(name),
        };
        let mut first_problem = None;
        for candidate in search.candidates() {
            match Self::open(&candidate) {
                Ok(cupti) => return Ok(cupti),
                Err(why) if candidate.is_absolute() => drop(first_problem.get_or_insert(why)),
                Err(_) => {}
            }
        }
        let detail = first_problem.map(|why| format!(" ({why})")).unwrap_or_default();
        Err(format!("no usable libcupti was found{detail}; {REMEDY}"))
    }

    fn open(path: &Path) -> Result<Self, String> {
        let name = CString::new(path.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
        // SAFETY: `name` is a C string, and `dlerror` returns one after a failure.
        let library = unsafe {
            let library = libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL);
            if library.is_null() {
                return Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into());
            }
            library
        };
        Self::resolve(library).map_err(|why| format!("{path:?} {why}"))
    }

    fn resolve(library: *mut c_void) -> Result<Self, String> {
        // SAFETY: functions with CUPTI's names are CUPTI's, and the library is never closed.
        let functions = unsafe { Functions::resolve(|name| symbol(library, name)) }
            .map_err(|missing| format!("lacks {missing}"))?;
        let mut version = 0;
        // SAFETY: the outputs are valid for writing, and `dladdr` leaves a C string on success.
        let path = unsafe {
            (functions.cuptiGetVersion)(&mut version);
            let mut info: libc::Dl_info = std::mem::zeroed();
            let found = libc::dladdr(functions.cuptiGetVersion as *const _, &mut info) != 0;
            if found { CStr::from_ptr(info.dli_fname) } else { c"" }
        };
        if version < OLDEST_VERSION {
            return Err("is older than CUDA 11.8".into());
        }
        Ok(Self { functions, version, path: OsStr::from_bytes(path.to_bytes()).into() })
    }

    /// Turns a result into a message that says what failed, and the remedy.
    pub(super) fn check(&self, action: &str, result: CUptiResult) -> Result<(), String> {
        if result == CUPTI_SUCCESS {
            return Ok(());
        }
        if result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED {
            return Err("another profiler holds CUPTI; run the program without it".into());
        }
        let mut text = c"an unknown error".as_ptr();
        // SAFETY: CUPTI leaves `text` alone or points it to a static C string.
        let text = unsafe {
            (self.functions.cuptiGetResultString)(result, &mut text);
            if text.is_null() {
                c"".to_string_lossy()
            } else {
                CStr::from_ptr(text).to_string_lossy()
            }
        };
        let Self { path, version, .. } = self;
        Err(format!(
            "{path:?} (version {version}) cannot {action}: {text}; {REMEDY} that suits the driver"
        ))
    }

    pub(super) fn callback_name(&self, domain: CUpti_CallbackDomain, id: u32) -> Option<String> {
        let mut name = std::ptr::null();
        // SAFETY: on success `name` is null or a static C string.
        unsafe {
            let known =
                (self.functions.cuptiGetCallbackName)(domain, id, &mut name) == CUPTI_SUCCESS;
            (known && !name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into())
        }
    }

    /// # Safety
    /// `context` must be alive.
    pub(super) unsafe fn context_ids(&self, context: CUcontext) -> Option<(ContextId, DeviceId)> {
        let (mut id, mut device) = (0, 0);
        // SAFETY: as the caller vouches.
        let known = unsafe {
            (self.functions.cuptiGetContextId)(context, &mut id) == CUPTI_SUCCESS
                && (self.functions.cuptiGetDeviceId)(context, &mut device) == CUPTI_SUCCESS
        };
        known.then_some((ContextId(id), DeviceId(device)))
    }

    /// # Safety
    /// `context` must be alive, and `stream` null or one of its streams.
    pub(super) unsafe fn stream_id(
        &self,
        context: CUcontext,
        stream: CUstream,
        per_thread: bool,
    ) -> Option<StreamId> {
        let mut id = 0;
        // SAFETY: as the caller vouches.
        let result = unsafe {
            (self.functions.cuptiGetStreamIdEx)(context, stream, per_thread.into(), &mut id)
        };
        (result == CUPTI_SUCCESS).then_some(StreamId(id))
    }
}
