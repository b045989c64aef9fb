//! Finding the interpreter, if the program has one.

use std::ffi::{CStr, c_char, c_int};
use std::ops::Range;
use std::sync::OnceLock;

use super::layout::Layout;
use crate::os::exports::Export;
use crate::os::libraries;
use crate::os::memory::Direct;

#[derive(Clone)]
pub struct Interpreter {
    pub(super) layout: Layout,
    /// The addresses of `_PyRuntime` and of two types.
    pub runtime: usize,
    pub(super) code_type: usize,
    pub(super) string_type: usize,
    /// The machine code that runs Python's frames.
    pub evaluator: Range<usize>,
    /// These two need no GIL.
    pub(super) own_state: unsafe extern "C" fn() -> usize,
    pub(super) is_finalizing: unsafe extern "C" fn() -> c_int,
}

/// # Safety
/// `F` must be a pointer-sized type that suits the symbol.
unsafe fn find<F>(name: &CStr) -> Option<F> {
    // SAFETY: as the caller vouches.
    unsafe { libraries::function(libc::RTLD_DEFAULT, name) }
}

/// `Ok(None)` if the program is not Python. The error describes a Python that cannot be read.
fn search() -> &'static Result<Option<Interpreter>, String> {
    static FOUND: OnceLock<Result<Option<Interpreter>, String>> = OnceLock::new();
    FOUND.get_or_init(|| {
        // SAFETY: the type is that of Python's C API, whose version is a C string.
        let version = unsafe {
            let Some(get) = find::<unsafe extern "C" fn() -> *const c_char>(c"Py_GetVersion")
            else {
                return Ok(None);
            };
            libraries::owned(get())
        };
        let version = version.split(' ').next().unwrap_or_default();
        let minor =
            version.strip_prefix("3.").and_then(|rest| rest.split('.').next()?.parse().ok());
        // Such a build has larger objects.
        // SAFETY: the address is not used.
        if minor < Some(13) && unsafe { find::<usize>(c"_Py_ForgetReference") }.is_some() {
            return Err(format!("a build of Python {version} that traces references"));
        }
        minor.and_then(Interpreter::new).map(Some).ok_or_else(|| format!("Python {version}"))
    })
}

pub fn interpreter() -> Option<&'static Interpreter> {
    search().as_ref().ok()?.as_ref()
}

/// Why stacks have no Python frames, although the program is Python.
pub fn why_unreadable() -> Option<String> {
    let which = search().as_ref().err()?;
    Some(format!("this is {which}, and only CPython 3.8 to 3.14 can be read"))
}

impl Interpreter {
    fn new(minor: u32) -> Option<Self> {
        // SAFETY: the types are those of Python's C API, and the layout reads only `_PyRuntime`.
        unsafe {
            let runtime = find(c"_PyRuntime")?;
            Some(Self {
                layout: Layout::of(minor, runtime, &mut Direct::new())?,
                runtime,
                code_type: find(c"PyCode_Type")?,
                string_type: find(c"PyUnicode_Type")?,
                evaluator: Export::of(find(c"_PyEval_EvalFrameDefault")?)?.addresses(),
                own_state: find(c"PyGILState_GetThisThreadState")?,
                is_finalizing: find(c"Py_IsFinalizing").or_else(|| find(c"_Py_IsFinalizing"))?,
            })
        }
    }

    /// The same file in another process, which has it `distance` bytes further on.
    pub fn moved(&self, distance: usize) -> Self {
        let [runtime, code_type, string_type] = [self.runtime, self.code_type, self.string_type]
            .map(|address| address.wrapping_add(distance));
        Self { runtime, code_type, string_type, ..self.clone() }
    }
}
