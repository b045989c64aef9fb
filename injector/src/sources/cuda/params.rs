//! What a driver call did, read from its arguments as it returns.
//!
//! The runtime's arguments need no reading: each of its calls makes driver calls, which CUPTI reports too.

use std::ffi::c_void;

use cupti_sys::*;
use tracer_events::{ContextId, MemoryKind, Resource, StreamId, Timestamp};

use super::arrays;
use crate::nvidia::{Cupti, Driver};
use crate::record::{Effect, Handle, RawAllocation, Record, Space, StreamRef};

/// A call that has returned. Pointers in its arguments are followed only if it succeeded.
pub struct Returned<'a> {
    pub data: &'a CUpti_CallbackData,
    pub driver: &'a Driver,
    /// `None` if it may not have started.
    pub cupti: Option<&'a Cupti>,
    pub succeeded: bool,
    pub per_thread_stream: bool,
    pub entered: Timestamp,
    pub nodes_created: u32,
}

#[derive(Clone, Copy)]
pub enum Params {
    /// Where the launched function is among the arguments.
    Launch(unsafe fn(*const c_void) -> CUfunction),
    Memory(unsafe fn(&Returned) -> Option<Record>),
    /// Read only after a success.
    State(unsafe fn(&Returned) -> Option<Record>),
}

/// `read!(Struct, |call, args| body)` reads a call whose arguments are a `Struct`.
macro_rules! read {
    ($layout:ty, |$call:ident, $args:ident| $body:expr) => {
        |$call: &Returned| {
            // SAFETY: `Params::of` pairs each function with its own struct.
            #[allow(unused_unsafe)]
            unsafe {
                let $args = $call.data.functionParams.cast::<$layout>().as_ref()?;
                Some(Record::from($body))
            }
        }
    };
}

macro_rules! launch {
    ($layout:ty) => {
        // SAFETY: as in `read!`; the caller has checked for null.
        Params::Launch(|args| unsafe { (*args.cast::<$layout>()).f })
    };
}

macro_rules! allocation {
    ($layout:ty, $kind:ident, |$args:ident| $address:expr, $bytes:expr) => {
        allocation!($layout, $kind, |call, $args| $address, $bytes, None)
    };
    // The last is the kind of memory that it gave, where that is not the call's usual one.
    ($layout:ty, $kind:ident, |$call:ident, $args:ident| $address:expr, $bytes:expr, $gave:expr) => {
        read!($layout, |$call, $args| if $call.succeeded {
            $call.allocated(MemoryKind::$kind, $gave, $address as u64, $bytes as u64)
        } else {
            Effect::Refused { address: None, bytes: Some($bytes as u64) }.into()
        })
    };
}

/// An allocation whose size is behind a pointer, and so unknown after a failure.
macro_rules! shaped {
    ($layout:ty, $kind:ident, |$args:ident| $address:expr, $bytes:expr) => {
        read!($layout, |call, $args| {
            call.succeeded
                .then(|| call.allocated(MemoryKind::$kind, None, $address as u64, $bytes as u64))?
        })
    };
}

macro_rules! free {
    ($layout:ty, $space:ident, $field:ident) => {
        read!($layout, |call, args| call.freed(Space::$space, args.$field as u64))
    };
}

impl Params {
    /// By exact `name` where the layout matters, since another version of a call may have another.
    pub fn of(name: &str, base: &str) -> Option<Self> {
        Some(match name {
            "cuLaunchKernel" => launch!(cuLaunchKernel_params),
            "cuLaunchKernelEx" => launch!(cuLaunchKernelEx_params),
            "cuLaunchCooperativeKernel" => launch!(cuLaunchCooperativeKernel_params),
            _ => return memory(name).map(Self::Memory).or(state(name, base).map(Self::State)),
        })
    }

    pub fn is_memory(self) -> bool {
        matches!(self, Self::Memory(_))
    }
}

fn memory(name: &str) -> Option<unsafe fn(&Returned) -> Option<Record>> {
    Some(match name {
        "cuMemAlloc_v2" => allocation!(cuMemAlloc_v2_params, Device, |a| *a.dptr, a.bytesize),
        "cuMemAllocManaged" => {
            allocation!(cuMemAllocManaged_params, Managed, |a| *a.dptr, a.bytesize)
        }
        "cuMemAllocHost_v2" => allocation!(cuMemAllocHost_v2_params, Pinned, |a| *a.pp, a.bytesize),
        "cuMemHostAlloc" => allocation!(cuMemHostAlloc_params, Pinned, |a| *a.pp, a.bytesize),
        "cuMemHostRegister" | "cuMemHostRegister_v2" => {
            allocation!(cuMemHostRegister_v2_params, Registered, |a| a.p, a.bytesize)
        }
        "cuMemAllocAsync" => allocation!(cuMemAllocAsync_params, Pool, |a| *a.dptr, a.bytesize),
        "cuMemAllocFromPoolAsync" => {
            allocation!(
                cuMemAllocFromPoolAsync_params,
                Pool,
                |call, a| *a.dptr,
                a.bytesize,
                call.driver.kind_off_the_gpu(*a.dptr)
            )
        }
        "cuMemCreate" => allocation!(
            cuMemCreate_params,
            Virtual,
            |call, a| *a.handle,
            a.size,
            a.prop.as_ref().and_then(kind_off_the_gpu)
        ),
        "cuMemAllocPitch_v2" => {
            shaped!(cuMemAllocPitch_v2_params, Device, |a| *a.dptr, *a.pPitch * a.Height)
        }
        "cuArrayCreate_v2" => {
            shaped!(
                cuArrayCreate_v2_params,
                Array,
                |a| *a.pHandle,
                arrays::bytes(&flat(&*a.pAllocateArray), 1)
            )
        }
        "cuArray3DCreate_v2" => {
            shaped!(
                cuArray3DCreate_v2_params,
                Array,
                |a| *a.pHandle,
                arrays::bytes(&*a.pAllocateArray, 1)
            )
        }
        "cuMipmappedArrayCreate" => shaped!(
            cuMipmappedArrayCreate_params,
            Array,
            |a| *a.pHandle,
            arrays::bytes(&*a.pMipmappedArrayDesc, a.numMipmapLevels)
        ),
        "cuMemFree_v2" => free!(cuMemFree_v2_params, Addresses, dptr),
        "cuMemFreeAsync" => free!(cuMemFreeAsync_params, Addresses, dptr),
        "cuMemFreeHost" => free!(cuMemFreeHost_params, Addresses, p),
        "cuMemHostUnregister" => free!(cuMemHostUnregister_params, Addresses, p),
        "cuArrayDestroy" => free!(cuArrayDestroy_params, Arrays, hArray),
        "cuMipmappedArrayDestroy" => free!(cuMipmappedArrayDestroy_params, Arrays, hMipmappedArray),
        "cuMemRelease" => free!(cuMemRelease_params, VirtualHandles, handle),
        "cuMemRetainAllocationHandle" => read!(cuMemRetainAllocationHandle_params, |call, a| {
            call.succeeded
                .then(|| Effect::HandleRetained { handle: *a.handle, address: a.addr as u64 })?
        }),
        "cuMemMap" => read!(cuMemMap_params, |call, a| {
            call.succeeded.then_some(Effect::Mapped {
                address: a.ptr,
                handle: a.handle,
                bytes: a.size as u64,
            })?
        }),
        "cuMemUnmap" => read!(cuMemUnmap_params, |call, a| {
            call.succeeded.then_some(Effect::Unmapped { address: a.ptr, bytes: a.size as u64 })?
        }),
        _ => return None,
    })
}

fn state(name: &str, base: &str) -> Option<unsafe fn(&Returned) -> Option<Record>> {
    Some(match (name, base) {
        (_, "cuCtxCreate") => |_| Some(Effect::PushedNew.into()),
        (_, "cuCtxPopCurrent") => |_| Some(Effect::Popped.into()),
        (_, "cuCtxPushCurrent") => {
            read!(cuCtxPushCurrent_v2_params, |call, a| Effect::Pushed(a.ctx.into()))
        }
        (_, "cuCtxDestroy") => {
            read!(cuCtxDestroy_v2_params, |call, a| Effect::Destroyed(a.ctx.into()))
        }
        ("cuCtxSetCurrent", _) => {
            read!(cuCtxSetCurrent_params, |call, a| Effect::Set(a.ctx.into()))
        }
        // The runtime's too, since a CUPTI older than the runtime misses the driver call inside.
        ("cuCtxSynchronize", _) | (_, "cudaDeviceSynchronize") => {
            |_| Some(Effect::ContextAwaited(Handle(0)).into())
        }
        ("cuCtxSynchronize_v2", _) => {
            read!(cuCtxSynchronize_v2_params, |call, a| Effect::ContextAwaited(a.ctx.into()))
        }
        ("cuGreenCtxCreate", _) => {
            read!(cuGreenCtxCreate_params, |call, a| Effect::GreenHandle((*a.phCtx).into()))
        }
        ("cuGreenCtxStreamCreate", _) => read!(cuGreenCtxStreamCreate_params, |call, a| {
            let (handle, green) = ((*a.phStream).into(), Some(a.greenCtx.into()));
            Effect::StreamConfigured { handle, priority: a.priority, green }
        }),
        ("cuStreamCreateWithPriority", _) => read!(cuStreamCreateWithPriority_params, |call, a| {
            Effect::StreamConfigured {
                handle: (*a.phStream).into(),
                priority: a.priority,
                green: None,
            }
        }),
        (_, "cuLaunchHostFunc" | "cuStreamAddCallback") => {
            |_| Some(Effect::HostFunctionLaunched.into())
        }
        ("cuStreamSynchronize", _) => {
            read!(cuStreamSynchronize_params, |call, a| Effect::StreamAwaited(
                call.stream(a.hStream)
            ))
        }
        ("cuStreamWaitEvent", _) => read!(cuStreamWaitEvent_params, |call, a| {
            Effect::EventAwaited(a.hEvent.into(), Some(call.stream(a.hStream)))
        }),
        ("cuEventSynchronize", _) => {
            read!(cuEventSynchronize_params, |call, a| Effect::EventAwaited(a.hEvent.into(), None))
        }
        // The second only appends an argument.
        ("cuEventRecord" | "cuEventRecordWithFlags", _) => {
            read!(cuEventRecord_params, |call, a| {
                Effect::EventRecorded(a.hEvent.into(), call.stream(a.hStream))
            })
        }
        (_, "cuEventDestroy") => {
            read!(cuEventDestroy_v2_params, |call, a| Effect::EventDestroyed(a.hEvent.into()))
        }
        (_, "cuGraphConditionalHandleCreate") => |_| Some(Effect::ConditionCreated.into()),
        ("cuGraphExecDestroy", _) => {
            read!(cuGraphExecDestroy_params, |call, a| Effect::GraphDestroyed(a.hGraphExec.into()))
        }
        // Each has its result first.
        ("cuEventCreate", _) => {
            read!(*mut CUevent, |call, event| Effect::Created(Resource::Event, (**event).into()))
        }
        _ if base.starts_with("cuModuleLoad") || base == "cuModuleGetFunction" => {
            read!(*mut CUfunction, |call, code| Effect::Created(Resource::Module, (**code).into()))
        }
        // Every form has the new graph first, and nothing else is read.
        _ if base.starts_with("cuGraphInstantiate") => read!(*mut CUgraphExec, |call, exec| {
            let id = call.cupti.and_then(|cupti| cupti.graph_id(**exec));
            Effect::GraphInstantiated {
                exec: (**exec).into(),
                id,
                nodes: call.nodes_created,
                has_sites: call.cupti.is_some(),
            }
        }),
        _ => return None,
    })
}

fn kind_off_the_gpu(properties: &CUmemAllocationProp) -> Option<MemoryKind> {
    let on_host = [
        CU_MEM_LOCATION_TYPE_HOST,
        CU_MEM_LOCATION_TYPE_HOST_NUMA,
        CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT,
    ];
    on_host.contains(&properties.location.type_).then_some(MemoryKind::Pinned)
}

fn flat(shape: &CUDA_ARRAY_DESCRIPTOR) -> CUDA_ARRAY3D_DESCRIPTOR {
    let &CUDA_ARRAY_DESCRIPTOR { Width, Height, Format, NumChannels } = shape;
    CUDA_ARRAY3D_DESCRIPTOR { Width, Height, Depth: 0, Format, NumChannels, Flags: 0 }
}

impl Returned<'_> {
    fn allocated(
        &self,
        made_as: MemoryKind,
        gave: Option<MemoryKind>,
        address: u64,
        bytes: u64,
    ) -> Record {
        // No context is 0 here, and all ones in some versions.
        let context = Some(self.data.contextUid).filter(|id| ![0, u32::MAX].contains(id));
        let (context, kind) = (context.map(ContextId), gave.unwrap_or(made_as));
        Record::Allocated(RawAllocation { context, made_as, kind, address, bytes, stack: None })
    }

    fn freed(&self, space: Space, address: u64) -> Record {
        if self.succeeded {
            Record::Freed { space, address, entered: self.entered }
        } else {
            Effect::Refused { address: Some(address), bytes: None }.into()
        }
    }

    fn stream(&self, stream: CUstream) -> StreamRef {
        // SAFETY: the call just succeeded in this context.
        let own =
            || unsafe { self.cupti?.stream_id(self.data.context, std::ptr::null_mut(), true) };
        stream_ref(stream, self.per_thread_stream, own)
    }
}

/// `own` gives the id of the thread's own default stream, which no callback announces.
#[inline]
pub fn stream_ref(
    stream: CUstream,
    null_is_own: bool,
    own: impl FnOnce() -> Option<StreamId>,
) -> StreamRef {
    if stream.addr() == CU_STREAM_PER_THREAD || (stream.is_null() && null_is_own) {
        StreamRef::PerThread(own())
    } else if stream.addr() <= CU_STREAM_LEGACY {
        StreamRef::Default
    } else {
        StreamRef::Created(stream.into())
    }
}
