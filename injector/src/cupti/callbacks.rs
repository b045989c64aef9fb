//! CUPTI's callbacks, on the program's threads. A launch costs two clock reads and three records.

use std::ffi::{CStr, c_void};

use cupti_sys::*;
use tracer_events::{ContextKind, StreamId, Timestamp};
use tracer_settings::Part;

use super::apis::{Api, ContextCall, Launch};
use super::client::Client;
use super::counters::Turn;
use super::functions::Functions;
use super::params::{Params, Returned, stream_ref};
use super::targets::ReadTarget;
use super::{attention, resources};
use crate::host::{ApiId, Effect, Exit, Handle, Record, ThreadState, with_thread};
use crate::nvml::Footprint;
use crate::stacks::{Allowance, RawStack};
use crate::{clock, status, teardown, window};

/// The answer to a poll, in the driver and in the runtime.
const NOT_READY: u32 = 600;

/// The calls that a thread is in: a runtime call, say, and the driver call that it made.
#[derive(Default)]
pub struct CallState {
    depth: u8,
    /// The outermost call's correlation id, and [`attention::changes`] when it began.
    outermost: (u32, u32),
    /// A bit for each depth whose call has a slice.
    shown: u64,
    /// The same, for those that launch.
    launching: u64,
    /// When the last call with a slice or an effect began.
    entered: Timestamp,
    pub(super) context_call: Option<(ContextCall, Timestamp)>,
    footprint: Option<Footprint>,
    /// Of the launch that it is in, when there are exact counters.
    turn: Option<Turn>,
    stacks: Allowance,
    failure_stacks: Allowance,
    pub(super) nodes_created: u32,
    functions: Functions,
    /// Of the kernel that the outermost call launched.
    local_bytes: Option<u32>,
    /// The thread's own default stream, with the id of its context.
    own_stream: Option<(u32, StreamId)>,
}

impl CallState {
    /// A call inside another has that one's correlation id.
    #[inline]
    fn has_missed_an_exit(&self, entering: &CUpti_CallbackData) -> bool {
        let (correlation, changes) = self.outermost;
        self.depth > 0 && entering.correlationId != correlation && attention::changes() != changes
    }
}

fn bit(depth: u8) -> u64 {
    1u64.checked_shl(depth.into()).unwrap_or(0)
}

/// # Safety
/// `data` must be what CUPTI passes for this `domain` and `id`, and not null.
#[inline]
pub unsafe fn handle(client: &'static Client, domain: u32, id: u32, data: *const c_void) {
    // SAFETY: the domain says which struct `data` is.
    unsafe {
        match domain {
            CUPTI_CB_DOMAIN_DRIVER_API | CUPTI_CB_DOMAIN_RUNTIME_API => {
                let Some((id, api)) = client.apis.find(domain, id) else { return };
                let data: &CUpti_CallbackData = &*data.cast();
                with_thread(|thread| match data.callbackSite {
                    CUPTI_API_ENTER => enter(thread, client, id, api, data),
                    _ => exit(thread, client, api, data),
                });
            }
            CUPTI_CB_DOMAIN_RESOURCE => {
                with_thread(|thread| resources::handle(thread, client, id, &*data.cast()));
            }
            CUPTI_CB_DOMAIN_STATE => fatal(&*data.cast()),
            _ => {}
        }
    }
}

#[inline]
unsafe fn enter(
    thread: &mut ThreadState,
    client: &'static Client,
    id: ApiId,
    api: &Api,
    data: &CUpti_CallbackData,
) {
    if thread.calls.has_missed_an_exit(data) {
        (thread.calls.depth, thread.calls.shown, thread.calls.launching) = (0, 0, 0);
    }
    let calls = &mut thread.calls;
    let depth = calls.depth;
    calls.depth = depth.saturating_add(1);
    if depth == 0 {
        if api.runtime {
            teardown::hold_if_exiting();
        }
        (calls.nodes_created, calls.local_bytes) = (0, None);
        calls.outermost = (data.correlationId, attention::changes());
        api.profiler.inspect(|&starts| window::profiler_call(starts));
    }
    // GPU work needs a call for its arrow, even when a call that launches nothing made it.
    let first_launch = api.launch.is_some() && calls.launching == 0;
    let shown = (depth == 0 || api.shown_nested || first_launch) && status::is_recording();
    if shown || api.context_call.is_some() || api.params.is_some_and(Params::is_memory) {
        calls.entered = clock::now();
    }
    let at = calls.entered;
    if let Some(call) = api.context_call {
        calls.context_call = Some((call, at));
        // SAFETY: `api` is this call's.
        calls.footprint = unsafe { footprint(client, api, data) };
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
    if let Some(read) =
        api.target.filter(|_| thread.calls.launching != 0 && !data.functionParams.is_null())
    {
        // SAFETY: `api.target` was chosen for this function.
        let target = unsafe { target(&mut thread.calls, client, api, read, data) };
        if let (Some(exact), Record::Target { kernel, .. }) = (&client.exact, &target)
            && api.launch != Some(Launch::Other)
        {
            // SAFETY: the call is about to launch that kernel, or a graph.
            thread.calls.turn =
                unsafe { exact.before_launch(client, thread, kernel.copied(), data) };
        }
        thread.record(at, target);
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

    if let Some(begins) = api.capture {
        let change = if begins { (status == 0).into() } else { -1 };
        client.attend(|reasons| reasons.captures = reasons.captures.saturating_add_signed(change));
    }
    if let Some(exact) = &client.exact
        && let Some(turn) = calls.turn.take_if(|_| api.target.is_some())
    {
        exact.after_launch(turn, thread, status == 0);
    }
    let calls = &mut thread.calls;

    let call = || {
        let (cupti, per_thread_stream) = (&client.cupti, api.per_thread_stream);
        Returned { data, cupti, succeeded: status == 0, per_thread_stream, entered, nodes_created }
    };
    // SAFETY: `api.params` was chosen for this function.
    let mut effect = unsafe {
        match api.params {
            // Only a guest wants this launch, and it would see our question among its calls.
            Some(Params::Launch(_)) if !shown && !status::is_recording() && nodes_created == 0 => {
                None
            }
            Some(Params::Launch(function)) if status == 0 && !data.functionParams.is_null() => {
                launched(function(data.functionParams), calls, client, data)
            }
            Some(Params::Memory(read)) if !captured => read(&call()),
            Some(Params::State(read)) if status == 0 => read(&call()),
            _ => None,
        }
    };
    if let Some(Effect::Allocated { stack, .. }) = &mut effect {
        *stack = client.parts.has(Part::Stacks).then(|| calls.stacks.take()).flatten();
    }
    let footprint = calls.footprint.take_if(|_| api.context_call.is_some()).filter(|_| status == 0);
    if let Some(effect) = effect {
        thread.note(effect);
    }
    if let Some(bytes) = footprint.and_then(Footprint::bytes) {
        thread.note(Effect::ContextCost(bytes));
    }
    if status != 0 && status::is_recording() {
        // SAFETY: `api` is this call's.
        unsafe { failed(thread, client, api, data, status, depth) };
    } else if shown && depth == 0 && api.has_stack {
        thread.note(Effect::Stack(RawStack::take()));
    }
    if shown {
        let (correlation, local_bytes) = (data.correlationId, thread.calls.local_bytes);
        thread.record(
            clock::now(),
            Record::Exit(Exit { depth, correlation, status, captured, local_bytes }),
        );
    }
    if depth == 0 && api.runtime {
        teardown::hold_if_exiting();
    }
}

/// # Safety
/// `data` must be that of a call of `api`.
#[cold]
unsafe fn failed(
    thread: &mut ThreadState,
    client: &Client,
    api: &Api,
    data: &CUpti_CallbackData,
    status: u32,
    depth: u8,
) {
    if status == NOT_READY {
        return;
    }
    if api.handle_words > 0 && !data.functionParams.is_null() {
        // SAFETY: its arguments are at least that long.
        thread.note(Effect::Given(
            unsafe {
                std::slice::from_raw_parts(data.functionParams.cast(), api.handle_words.into())
            }
            .into(),
        ));
    }
    if let Some(stack) = (depth == 0 && client.parts.has(Part::Stacks))
        .then(|| thread.calls.failure_stacks.take())
        .flatten()
    {
        thread.note(Effect::Stack(stack));
    }
}

/// # Safety
/// `data` must be that of a call of `api`.
#[cold]
unsafe fn footprint(client: &Client, api: &Api, data: &CUpti_CallbackData) -> Option<Footprint> {
    let offset = api.new_context_device.filter(|_| !data.functionParams.is_null())?;
    // SAFETY: the device is at that offset.
    let device = unsafe { *data.functionParams.byte_add(offset.into()).cast() };
    // Most calls that retain a primary context find it there.
    let retains = api.context_call == Some(ContextCall::Creates(ContextKind::Primary));
    if retains && client.driver.has_primary_context(device) != Some(false) {
        return None;
    }
    Footprint::before(client.driver.bus(device)?)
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
    // SAFETY: as the caller vouches.
    let known = unsafe { calls.functions.get(function, data) };
    if let Some(asked) = known.local_bytes {
        calls.local_bytes = asked;
        return None;
    }
    // SAFETY: the function and its context are alive.
    calls.local_bytes = unsafe {
        let device = client.cupti.context_ids(data.context).map(|(_, device)| device);
        device.and_then(|device| client.driver.local_bytes(function, device))
    };
    known.local_bytes = Some(calls.local_bytes);
    Some(Effect::Function { mangled: (*known.mangled?).into(), local_bytes: calls.local_bytes? })
}

/// # Safety
/// `read` must be for the call that `data` enters.
#[inline]
unsafe fn target(
    calls: &mut CallState,
    client: &Client,
    api: &Api,
    read: ReadTarget,
    data: &CUpti_CallbackData,
) -> Record {
    // SAFETY: as the caller vouches. A context that is not null is the call's.
    unsafe {
        let (function, stream) = read(data.functionParams);
        let own = || {
            if calls.own_stream.is_none_or(|(context, _)| context != data.contextUid)
                && !data.context.is_null()
            {
                calls.own_stream = client
                    .cupti
                    .stream_id(data.context, std::ptr::null_mut(), true)
                    .map(|id| (data.contextUid, id));
            }
            calls.own_stream.map(|(_, id)| id)
        };
        let stream = stream_ref(stream, api.per_thread_stream, own);
        let kernel = (!function.is_null()).then(|| calls.functions.get(function, data).mangled);
        Record::Target { kernel: kernel.flatten(), stream }
    }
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
