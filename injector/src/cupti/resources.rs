//! CUPTI's callbacks for contexts, streams, modules and graph nodes.

use cupti_sys::*;
use tracer_events::{ContextEnding, ContextKind};
use tracer_settings::Part;

use super::apis::ContextCall;
use super::client::Client;
use super::functions;
use crate::host::{Effect, ThreadState};
use crate::stacks::RawStack;
use crate::{clock, probes};

/// # Safety
/// `data` must be what CUPTI passes for `id`.
pub unsafe fn handle(
    thread: &mut ThreadState,
    client: &'static Client,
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
                thread.note(Effect::ContextCreated {
                    handle: context.into(),
                    id,
                    device,
                    default_stream,
                    kind,
                    began,
                    mps: client.driver.has_mps(device),
                    stack: client.parts.has(Part::Stacks).then(RawStack::take),
                });
                probes::start(client, thread, device);
                return None;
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
                if !loaded {
                    functions::note_unload();
                }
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
