//! The functions that a thread has launched, by their handles.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cupti_sys::{CUfunction, CUpti_CallbackData};
use rustc_hash::FxHashMap;

use crate::host::Handle;
use crate::status::lock;

/// Counts module unloads, after which a function's handle may stand for another.
static UNLOADS: AtomicU32 = AtomicU32::new(0);

#[derive(Default)]
pub struct Functions {
    known: FxHashMap<Handle, Function>,
    unloads_seen: u32,
}

pub struct Function {
    /// One word wide, which keeps records small.
    pub mangled: Option<&'static &'static str>,
    /// `None` until the driver was asked.
    pub local_bytes: Option<Option<u32>>,
}

pub fn note_unload() {
    UNLOADS.fetch_add(1, Relaxed);
}

/// Leaked once, so that no count of references bounces between threads.
#[cold]
fn keep(name: &CStr) -> &'static &'static str {
    static NAMES: Mutex<BTreeMap<&'static str, &'static &'static str>> =
        Mutex::new(BTreeMap::new());
    let name = super::activity::bounded(name.to_bytes());
    let mut names = lock(&NAMES);
    names.get(&*name).copied().unwrap_or_else(|| {
        let leaked = &*Box::leak(Box::new(&*name.to_string().leak()));
        names.insert(leaked, leaked);
        leaked
    })
}

impl Functions {
    /// # Safety
    /// `data` must be that of a launch of `function`.
    #[inline]
    pub unsafe fn get(&mut self, function: CUfunction, data: &CUpti_CallbackData) -> &mut Function {
        let unloads = UNLOADS.load(Relaxed);
        if std::mem::replace(&mut self.unloads_seen, unloads) != unloads {
            self.known.clear();
        }
        let known = self
            .known
            .entry(function.into())
            .or_insert(Function { mangled: None, local_bytes: None });
        if known.mangled.is_none() && !data.symbolName.is_null() {
            // SAFETY: CUPTI gave the function's name.
            known.mangled = Some(keep(unsafe { CStr::from_ptr(data.symbolName) }));
        }
        known
    }
}
