//! CUPTI's callbacks, on the program's threads. A launch costs two clock reads and two records.

use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cupti_sys::*;
use rustc_hash::FxHashMap;
use tracer_events::{ContextEnding, ContextKind, Timestamp};

use super::apis::{Api, ContextCall, Launch};
use super::client::Client;
use super::params::{Params, Returned};
use crate::host::{ApiId, Effect, Exit, Handle, Record, ThreadState, with_thread};
use crate::{clock, status};

/// Counts module unloads, after which a function's handle may stand for another.
static UNLOADS: AtomicU32 = AtomicU32::new(0);

/// The calls that a thread is in: a runtime call, say, and the driver call that it made.
#[derive(Default)]
pub struct CallState {
    depth: u8,
    /// A bit for each depth whose call has a slice.
    shown: u64,
    /// The same, for those that launch.
    launching: u64,
    /// When the last call with a slice or an effect began.
    entered: Timestamp,
    context_call: Option<(ContextCall, Timestamp)>,
    nodes_created: u32,
    /// The local memory of each function that this thread has launched.
    launched_functions: FxHashMap<Handle, Option<u32>>,
    /// That of the one that the outermost call launched.
    local_bytes: Option<u32>,
    unloads_seen: u32,
}

fn bit(depth: u8) -> u64 {
    1u64.checked_shl(depth.into()).unwrap_or(0)
}

/// # Safety
/// `data` must be what CUPTI passes for this `domain` and `id`, and not null.
#[inline]
pub unsafe fn handle(client: &Client, domain: u32, id: u32, data: *const c_void) {
    // SAFETY: the domain says which struct `data` is.
    unsafe {
        match domain {
            CUPTI_CB_DOMAIN_DRIVER_API | CUPTI_CB_DOMAIN_RUNTIME_API => {
                let Some((id, api)) = client.apis.find(domain, id) else { return };
                let data: &CUpti_CallbackData = &*data.cast();
                with_thread(|thread| match data.callbackSite {
                    CUPTI_API_ENTER => enter(thread, id, api, data),
                    _ => exit(thread, client, api, data),
                });
            }
            CUPTI_CB_DOMAIN_RESOURCE => {
                with_thread(|thread| resource(thread, client, id, &*data.cast()));
            }
            CUPTI_CB_DOMAIN_STATE => fatal(&*data.cast()),
            _ => {}
        }
    }
}

#[inline]
unsafe fn enter(thread: &mut ThreadState, id: ApiId, api: &Api, data: &CUpti_CallbackData) {
    let calls = &mut thread.calls;
    let depth = calls.depth;
    calls.depth = depth.saturating_add(1);
    if depth == 0 {
        (calls.nodes_created, calls.local_bytes) = (0, None);
    }
    // GPU work needs a call for its arrow, even when a call that launches nothing made it.
    let first_launch = api.launch.is_some() && calls.launching == 0;
    let shown = (depth == 0 || api.shown_nested || first_launch) && status::is_recording();
    if !shown && api.context_call.is_none() && !api.params.is_some_and(Params::is_memory) {
        return;
    }
    let at = clock::now();
    calls.entered = at;
    if let Some(call) = api.context_call {
        calls.context_call = Some((call, at));
    }
    if shown {
        calls.shown |= bit(depth);
        calls.launching |= if api.launch.is_some() { bit(depth) } else { 0 };
        let graph = match api.launch {
            // SAFETY: the runtime's and the driver's graph launch both take the graph first.
            Some(Launch::Graph) => unsafe { data.functionParams.cast::<CUgraphExec>().as_ref() },
            _ => None,
        };
        let graph = graph.map_or(Handle(0), |&exec| exec.into());
        thread.record(at, Record::Enter { api: id, depth, correlation: data.correlationId, graph });
    }
}

#[inline]
unsafe fn exit(thread: &mut ThreadState, client: &Client, api: &Api, data: &CUpti_CallbackData) {
    let calls = &mut thread.calls;
    // A call that was under way when we subscribed has no entry.
    calls.depth = calls.depth.saturating_sub(1);
    let (depth, entered, nodes_created) = (calls.depth, calls.entered, calls.nodes_created);
    let shown = calls.shown & bit(depth) != 0;
    calls.shown &= !bit(depth);
    calls.launching &= !bit(depth);
    if api.context_call.is_some() {
        calls.context_call = None;
    }
    let captured = api.capturable && nodes_created > 0;
    let result = data.functionReturnValue.cast::<u32>();
    // SAFETY: these functions return a 32-bit status.
    let status = if api.returns_status && !result.is_null() { unsafe { *result } } else { 0 };

    let call = || {
        let (cupti, per_thread_stream) = (&client.cupti, api.per_thread_stream);
        Returned { data, cupti, succeeded: status == 0, per_thread_stream, entered, nodes_created }
    };
    // SAFETY: `api.params` was chosen for this function.
    let effect = unsafe {
        match api.params {
            Some(Params::Launch(function)) if status == 0 && !data.functionParams.is_null() => {
                launched(function(data.functionParams), calls, client, data)
            }
            Some(Params::Memory(read)) if !captured => read(&call()),
            Some(Params::State(read)) if status == 0 => read(&call()),
            _ => None,
        }
    };
    if let Some(effect) = effect {
        thread.note(effect);
    }
    if shown {
        let (correlation, local_bytes) = (data.correlationId, thread.calls.local_bytes);
        thread.record(
            clock::now(),
            Record::Exit(Exit { depth, correlation, status, captured, local_bytes }),
        );
    }
}

/// # Safety
/// `data` must be that of a launch of `function` that succeeded.
#[inline]
unsafe fn launched(
    function: CUfunction,
    calls: &mut CallState,
    client: &Client,
    data: &CUpti_CallbackData,
) -> Option<Effect> {
    let unloads = UNLOADS.load(Relaxed);
    if std::mem::replace(&mut calls.unloads_seen, unloads) != unloads {
        calls.launched_functions.clear();
    }
    if let Some(&known) = calls.launched_functions.get(&function.into()) {
        calls.local_bytes = known;
        return None;
    }
    // SAFETY: the function and its context are alive, and CUPTI gave null or the function's name.
    unsafe {
        let device = client.cupti.context_ids(data.context).map(|(_, device)| device);
        calls.local_bytes = device.and_then(|device| client.driver.local_bytes(function, device));
        calls.launched_functions.insert(function.into(), calls.local_bytes);
        let mangled = (!data.symbolName.is_null()).then(|| CStr::from_ptr(data.symbolName))?;
        Some(Effect::Function {
            mangled: mangled.to_string_lossy().into(),
            local_bytes: calls.local_bytes?,
        })
    }
}

unsafe fn resource(
    thread: &mut ThreadState,
    client: &Client,
    id: u32,
    data: &CUpti_ResourceData,
) -> Option<()> {
    let (cupti, context) = (&client.cupti, data.context);
    // SAFETY: the resource is alive during its callback, and `id` says which fields are set.
    let effect = unsafe {
        match id {
            CUPTI_CBID_RESOURCE_CONTEXT_CREATED => {
                let (id, device) = cupti.context_ids(context)?;
                let (kind, began) = match thread.calls.context_call {
                    Some((ContextCall::Creates(kind), began)) => (kind, began),
                    _ => (ContextKind::Unknown, clock::now()),
                };
                let default_stream = cupti.stream_id(context, std::ptr::null_mut(), false);
                Effect::ContextCreated {
                    handle: context.into(),
                    id,
                    device,
                    default_stream,
                    kind,
                    began,
                }
            }
            CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING => {
                let how = match thread.calls.context_call {
                    Some((ContextCall::Ends(how), _)) => how,
                    _ => ContextEnding::Exit,
                };
                Effect::ContextEnding(cupti.context_ids(context)?.0, how)
            }
            CUPTI_CBID_RESOURCE_STREAM_CREATED => {
                let stream = data.resourceHandle.stream;
                let id = cupti.stream_id(context, stream, false)?;
                Effect::StreamCreated {
                    handle: stream.into(),
                    context: cupti.context_ids(context)?.0,
                    id,
                }
            }
            CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING => {
                Effect::StreamDestroyed(data.resourceHandle.stream.into())
            }
            CUPTI_CBID_RESOURCE_MODULE_LOADED | CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING => {
                let loaded = id == CUPTI_CBID_RESOURCE_MODULE_LOADED;
                UNLOADS.fetch_add((!loaded).into(), Relaxed);
                let module = data.resourceDescriptor.cast::<CUpti_ModuleResourceData>().as_ref()?;
                Effect::Module { loaded, context: context.into(), bytes: module.cubinSize as u64 }
            }
            CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED => {
                thread.calls.nodes_created = thread.calls.nodes_created.saturating_add(1);
                return None;
            }
            _ => return None,
        }
    };
    thread.note(effect);
    None
}

/// CUPTI has shut itself down.
unsafe fn fatal(notification: &CUpti_StateData__bindgen_ty_1__bindgen_ty_1) {
    let message = notification.message;
    // SAFETY: it is a C string unless null.
    let message = if message.is_null() { c"" } else { unsafe { CStr::from_ptr(message) } };
    let (code, message) = (notification.result, message.to_string_lossy());
    status::fail(&format!(
        "CUPTI stopped with error {code} ({message}); try another with TRACER_CUPTI"
    ));
}
