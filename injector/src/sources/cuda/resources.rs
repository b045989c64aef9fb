//! CUPTI's callbacks for contexts, streams, modules and graph nodes.

use cupti_sys::*;
use tracer_events::{ContextEnding, ContextId, ContextKind, DeviceId, StreamId};
use tracer_settings::{LaterPart, Part};

use super::apis::ContextCall;
use super::call_state::CallState;
use super::client::Client;
use super::device_launches;
use crate::os::clock;
use crate::record::names::Mangled;
use crate::record::{Effect, RawStack, Thread};
use crate::sources::source::{ContextChange, ContextEvent};

pub struct NewContext {
    pub context: CUcontext,
    pub id: ContextId,
    pub device: DeviceId,
    pub default_stream: Option<StreamId>,
}

pub fn context_created(client: &Client, thread: &mut Thread, calls: &CallState, new: NewContext) {
    let NewContext { context, id, device, default_stream } = new;
    let (kind, began) = match calls.context_call {
        Some((ContextCall::Creates(kind), began)) => (kind, began),
        _ => (ContextKind::Unknown, clock::now()),
    };
    thread.note(Effect::ContextCreated {
        handle: context.into(),
        id,
        device,
        default_stream,
        kind,
        began,
        mps: client.setup.driver.has_mps(device),
        stack: if client.parts.has(Part::Stacks) { RawStack::take() } else { None },
    });
    client.context_created(device, thread);
    // A green context is a part of the primary one.
    if kind != ContextKind::Green {
        let change = ContextChange::Created(device);
        client.setup.listener.context_changed(&ContextEvent { context, change }, thread);
    }
}

pub fn context_ending(thread: &mut Thread, calls: &CallState, id: ContextId) {
    let how = match calls.context_call {
        Some((ContextCall::Ends(how), _)) => how,
        _ => ContextEnding::Exit,
    };
    thread.note(Effect::ContextEnding(id, how));
}

/// # Safety
/// `data` must be what CUPTI passes for `id`.
#[cold]
pub unsafe fn handle(
    client: &'static Client,
    thread: &mut Thread,
    calls: &mut CallState,
    id: u32,
    data: &CUpti_ResourceData,
) -> Option<()> {
    let (cupti, context) = (&client.setup.cupti, data.context);
    let tell = |change, thread: &mut _| {
        client.setup.listener.context_changed(&ContextEvent { context, change }, thread)
    };
    // SAFETY: the resource is alive during its callback, and `id` says which fields are set.
    unsafe {
        match id {
            CUPTI_CBID_RESOURCE_CONTEXT_CREATED => {
                let (id, device) = cupti.context_ids(context)?;
                let default_stream = cupti.stream_id(context, std::ptr::null_mut(), false);
                context_created(
                    client,
                    thread,
                    calls,
                    NewContext { context, id, device, default_stream },
                );
            }
            CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING => {
                client.names.note_unload();
                tell(ContextChange::Ending, thread);
                context_ending(thread, calls, cupti.context_ids(context)?.0);
            }
            CUPTI_CBID_RESOURCE_STREAM_CREATED => {
                let stream = data.resourceHandle.stream;
                let id = cupti.stream_id(context, stream, false)?;
                let (context, _) = cupti.context_ids(context)?;
                thread.note(Effect::StreamCreated { handle: stream.into(), context, id });
            }
            CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING => {
                thread.note(Effect::StreamDestroyed(data.resourceHandle.stream.into()));
            }
            CUPTI_CBID_RESOURCE_MODULE_LOADED | CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING => {
                let loaded = id == CUPTI_CBID_RESOURCE_MODULE_LOADED;
                if !loaded {
                    client.names.note_unload();
                }
                let module = data.resourceDescriptor.cast::<CUpti_ModuleResourceData>().as_ref()?;
                let bytes = module.cubinSize;
                thread.note(Effect::Module {
                    loaded,
                    context: context.into(),
                    bytes: bytes as u64,
                });
                if module.pCubin.is_null() {
                    return None;
                }
                let cubin = std::slice::from_raw_parts(module.pCubin.cast(), bytes);
                let change = if loaded {
                    ContextChange::ModuleLoaded
                } else {
                    ContextChange::ModuleUnloading
                };
                tell(change(cubin), thread);
                if loaded && client.parts.has(Part::Gpu) {
                    let kernels = device_launches::kernels(cubin)?.into_iter().map(Mangled::new);
                    thread.note(Effect::DeviceLaunchers(kernels.collect()));
                }
            }
            CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED | CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED => {
                let is_new = id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED;
                calls.nodes_created = calls.nodes_created.saturating_add(is_new.into());
                if client.parts.has_later(LaterPart::Lines)
                    || client.parts.has_later(LaterPart::Collectives)
                {
                    // `CUpti_GraphData` begins with a graph, its original, a node and its original.
                    let &[_, _, node, original] =
                        data.resourceDescriptor.cast::<[CUgraphNode; 4]>().as_ref()?;
                    let original = if is_new { None } else { Some(cupti.node_id(original)?) };
                    thread.note(Effect::GraphNode(cupti.node_id(node)?, original));
                }
            }
            _ => {}
        }
    }
    None
}
