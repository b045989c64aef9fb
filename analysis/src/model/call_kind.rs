//! What a CUDA call does, by its name.

use serde::{Deserialize, Serialize};

/// What a thread does in a call.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, bitcode::Encode, bitcode::Decode,
)]
#[non_exhaustive]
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
    /// It has a stream call a function on the host.
    HostFunction,
    Other,
}

impl CallKind {
    pub(crate) fn of(name: &str) -> Self {
        let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
        match name {
            _ if name.ends_with("GraphLaunch") => Self::GraphLaunch,
            _ if has(&["Graph"]) => Self::Other,
            "cuCtxSynchronize" | "cudaDeviceSynchronize" | "cudaThreadSynchronize" => {
                Self::WaitsForDevice
            }
            _ if has(&["Synchronize"]) => Self::Waits,
            _ if has(&["StreamWait"]) => Self::ChainsStream,
            _ if has(&["CtxCreate", "CtxDestroy", "PrimaryCtxRe", "DeviceReset", "cuInit"]) => {
                Self::Context
            }
            _ if has(&["ModuleLoad", "LibraryLoad", "cuLink", "FuncLoad"]) => Self::LoadsCode,
            _ if has(&["Memcpy"]) && has(&["Async"]) => Self::AsyncCopy,
            _ if has(&["Memcpy"]) => Self::BlockingCopy,
            _ if has(&["HostFunc", "StreamAddCallback"]) => Self::HostFunction,
            _ if has(&["Launch"]) => Self::KernelLaunch,
            _ if has(&["Free", "Unregister", "MemRelease", "MemUnmap", "ArrayDestroy"]) => {
                Self::Frees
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
                Self::Allocates
            }
            _ => Self::Other,
        }
    }

    /// It is a synchronisation.
    pub fn waits(self) -> bool {
        matches!(self, Self::Waits | Self::WaitsForDevice)
    }

    /// It returns only once the GPU has caught up.
    pub fn blocks(self) -> bool {
        self.waits() || self == Self::BlockingCopy
    }

    pub fn copies(self) -> bool {
        matches!(self, Self::BlockingCopy | Self::AsyncCopy)
    }
}
