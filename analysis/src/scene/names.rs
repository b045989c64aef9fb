//! What is known about each name of a call or a kernel, worked out once.

use rustc_hash::FxHashMap;
use tracer_events::Name;

use crate::{Matcher, kernel_names};

/// Each segment of a trace has its own copy of a name.
const MAX_COPIES: usize = 1 << 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NameId(u32);

/// What a thread does in a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    /// It creates or ends a context.
    Context,
    LoadsCode,
    Allocates,
    Frees,
    /// It waits for the whole context.
    WaitsForDevice,
    /// For a stream or an event.
    Waits,
    /// It makes a stream wait.
    ChainsStream,
    BlockingCopy,
    AsyncCopy,
    KernelLaunch,
    GraphLaunch,
    Other,
}

#[derive(Clone, Copy)]
pub struct Known {
    pub id: NameId,
    pub kind: CallKind,
    pub is_communication: bool,
    /// By the filter.
    pub is_selected: bool,
}

#[derive(Default)]
pub struct Names {
    /// Holding the copy keeps its address from being used again.
    by_address: FxHashMap<usize, (Name, Known)>,
    by_text: FxHashMap<Name, Known>,
    texts: Vec<Name>,
}

fn call_kind(name: &str) -> CallKind {
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    match name {
        _ if name.ends_with("GraphLaunch") => CallKind::GraphLaunch,
        _ if has(&["Graph"]) => CallKind::Other,
        "cuCtxSynchronize" | "cudaDeviceSynchronize" | "cudaThreadSynchronize" => {
            CallKind::WaitsForDevice
        }
        _ if has(&["Synchronize"]) => CallKind::Waits,
        _ if has(&["StreamWait"]) => CallKind::ChainsStream,
        _ if has(&["CtxCreate", "CtxDestroy", "PrimaryCtxRe", "DeviceReset", "cuInit"]) => {
            CallKind::Context
        }
        _ if has(&["ModuleLoad", "LibraryLoad", "cuLink", "FuncLoad"]) => CallKind::LoadsCode,
        _ if has(&["Memcpy"]) && has(&["Async"]) => CallKind::AsyncCopy,
        _ if has(&["Memcpy"]) => CallKind::BlockingCopy,
        _ if has(&["Launch"]) && !has(&["HostFunc"]) => CallKind::KernelLaunch,
        _ if has(&["Free", "Unregister", "MemRelease", "MemUnmap", "ArrayDestroy"]) => {
            CallKind::Frees
        }
        _ if has(&[
            "Alloc",
            "Malloc",
            "HostRegister",
            "MemCreate",
            "MemMap",
            "MemSetAccess",
            "ArrayCreate",
            "Array3DCreate",
        ]) =>
        {
            CallKind::Allocates
        }
        _ => CallKind::Other,
    }
}

impl Names {
    #[inline]
    pub fn get(&mut self, name: &Name, filter: Option<&Matcher>) -> Known {
        let address = name.as_ptr().addr();
        self.by_address
            .get(&address)
            .map(|(_, known)| *known)
            .unwrap_or_else(|| self.learn(name, filter))
    }

    #[cold]
    fn learn(&mut self, name: &Name, filter: Option<&Matcher>) -> Known {
        let known = *self.by_text.entry(name.clone()).or_insert_with(|| {
            self.texts.push(name.clone());
            Known {
                id: NameId(self.texts.len() as u32 - 1),
                kind: call_kind(name),
                is_communication: kernel_names::is_communication(name),
                is_selected: filter
                    .is_none_or(|matches| matches(name) || matches(&kernel_names::short(name))),
            }
        });
        if self.by_address.len() >= MAX_COPIES {
            self.by_address.clear();
        }
        self.by_address.insert(name.as_ptr().addr(), (name.clone(), known));
        known
    }

    pub fn text(&self, id: NameId) -> &Name {
        &self.texts[id.0 as usize]
    }
}
