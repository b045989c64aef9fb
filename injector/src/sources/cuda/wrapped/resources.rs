//! The contexts, streams and graphs that wrapped calls make and end, which CUPTI would announce by itself.

use std::ffi::{c_int, c_void};
use std::sync::Mutex;

use cupti_sys::*;
use tracer_events::{ContextId, DeviceId};

use super::WrappedCall;
use crate::os::panics::lock;
use crate::record::{Activity, Effect, Handle, Thread, inbox};
use crate::sources::cuda::call_state::CallState;
use crate::sources::cuda::resources::{NewContext, context_created, context_ending};

/// What a call does when it succeeds.
#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    None,
    CreatesContext,
    /// The first time, it creates the GPU's primary context.
    RetainsContext,
    /// The last time, it ends that.
    ReleasesContext,
    DestroysContext,
    CreatesStream,
    DestroysStream,
    InstantiatesGraph,
    /// Contexts then come and go without a call that says so, or work is reported without its launch.
    NeedsCupti,
}

impl Change {
    pub fn of(base: &str) -> Self {
        match base {
            "cuCtxCreate" => Self::CreatesContext,
            "cuDevicePrimaryCtxRetain" => Self::RetainsContext,
            "cuDevicePrimaryCtxRelease" => Self::ReleasesContext,
            "cuCtxDestroy" => Self::DestroysContext,
            "cuStreamCreate" | "cuStreamCreateWithPriority" => Self::CreatesStream,
            "cuStreamDestroy" => Self::DestroysStream,
            "cuGraphConditionalHandleCreate" => Self::NeedsCupti,
            "cuDevicePrimaryCtxReset" | "cuCtxDetach" | "cuGreenCtxCreate" => Self::NeedsCupti,
            _ if base.starts_with("cuGraphInstantiate") => Self::InstantiatesGraph,
            _ => Self::None,
        }
    }
}

struct Context {
    handle: Handle,
    id: ContextId,
    primary_of: Option<DeviceId>,
}

/// Those that are alive. They stay locked until a change is recorded, so that no other thread can use a
/// context before the record of its creation.
#[derive(Default)]
pub struct Contexts(Mutex<Vec<Context>>);

/// # Safety
/// `arguments` must have a `T` at `offset`.
unsafe fn argument<T>(arguments: *const c_void, offset: usize) -> T {
    // SAFETY: as the caller vouches.
    unsafe { arguments.byte_add(offset).cast::<T>().read() }
}

/// Another thread can be given a handle before the call that destroys it returns.
///
/// # Safety
/// The call must be about to be made.
#[inline]
pub unsafe fn before(call: &WrappedCall, thread: &mut Thread, calls: &CallState) {
    // SAFETY: both calls take only the handle.
    let handle = || Handle(unsafe { argument(call.arguments, 0) });
    match call.change {
        Change::DestroysStream => thread.note(Effect::StreamDestroyed(handle())),
        Change::DestroysContext => end_context(
            call,
            |known| known.handle == handle() && known.primary_of.is_none(),
            thread,
            calls,
        ),
        _ => {}
    }
}

/// # Safety
/// The call must have succeeded.
#[cold]
pub unsafe fn after(call: &WrappedCall, thread: &mut Thread, calls: &mut CallState) -> Option<()> {
    let (arguments, inventory) = (call.arguments, &call.installed.inventory);
    let driver = &call.client.setup.driver;
    // SAFETY: each of these calls has its result or its subject first, and `change` says which call it is.
    unsafe {
        match call.change {
            Change::CreatesContext | Change::RetainsContext => {
                let device = argument::<u32>(arguments, call.api.new_context_device?.into());
                begin_context(
                    call,
                    *argument::<*mut CUcontext>(arguments, 0),
                    DeviceId(device),
                    thread,
                    calls,
                );
            }
            Change::ReleasesContext => {
                let device = argument::<c_int>(arguments, 0);
                let has_ended = |context: &Context| {
                    context.primary_of == Some(DeviceId(device as u32))
                        && driver.has_primary_context(device) == Some(false)
                };
                end_context(call, has_ended, thread, calls);
            }
            Change::CreatesStream => {
                let stream = *argument::<*mut CUstream>(arguments, 0);
                let (context, id) = (inventory.current_context()?, inventory.stream_id(stream)?);
                thread.note(Effect::StreamCreated { handle: stream.into(), context, id });
            }
            Change::InstantiatesGraph => {
                calls.nodes_created =
                    driver.nodes(argument(arguments, size_of::<usize>()))?.len() as u32;
            }
            Change::None
            | Change::DestroysContext
            | Change::DestroysStream
            | Change::NeedsCupti => {}
        }
    }
    Some(())
}

/// # Safety
/// `context` must be alive.
unsafe fn begin_context(
    call: &WrappedCall,
    context: CUcontext,
    device: DeviceId,
    thread: &mut Thread,
    calls: &CallState,
) -> Option<()> {
    let (inventory, mut contexts) = (&call.installed.inventory, lock(&call.installed.contexts.0));
    // SAFETY: as the caller vouches.
    let id = unsafe { inventory.context_id(context) }?;
    if contexts.iter().all(|known| known.id != id) {
        let primary_of = (call.change == Change::RetainsContext).then_some(device);
        contexts.push(Context { handle: context.into(), id, primary_of });
        // SAFETY: it was not known, so it is new.
        let default_stream = unsafe { inventory.default_stream(context) };
        context_created(
            call.client,
            thread,
            calls,
            NewContext { context, id, device, default_stream },
        );
        let (device, multiprocessor) = inventory.describe(device)?;
        inbox::deliver(vec![Activity::Device(Box::new(device), multiprocessor)], false);
    }
    Some(())
}

fn end_context(
    call: &WrappedCall,
    has_ended: impl Fn(&Context) -> bool,
    thread: &mut Thread,
    calls: &CallState,
) {
    let mut contexts = lock(&call.installed.contexts.0);
    if let Some(index) = contexts.iter().position(has_ended) {
        context_ending(thread, calls, contexts.swap_remove(index).id);
    }
}
