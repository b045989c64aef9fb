//! The entry and exit of each CUDA call, on the program's threads. A launch costs two clock reads
//! and three records.

use std::sync::atomic::Ordering::Relaxed;

use cupti_sys::*;
use tracer_events::{ContextKind, LaunchAttributes};
use tracer_settings::Part;

use super::apis::{Api, Capture, ContextCall};
use super::call_state::{CallState, Depths};
use super::client::Client;
use super::context_cost::ContextCost;
use super::params::{Params, Returned, stream_ref};
use super::pools;
use super::targets::ReadTarget;
use crate::record::sites::{SiteRef, operators};
use crate::record::{Effect, Exit, Handle, Inside, Launch, RawStack, Record, Thread, state};
use crate::sources::source::Launching;

/// The answer to a poll, in the driver and in the runtime.
const NOT_READY: u32 = 600;

/// # Safety
/// `data` must be that of a callback for a call of `api`.
#[inline(always)]
pub unsafe fn handle(
    client: &'static Client,
    api: &'static Api,
    data: &CUpti_CallbackData,
    thread: &mut Thread,
    calls: &mut CallState,
) {
    thread.presence.set(Inside::Tracer);
    let mut call = Call { client, api, data, thread, calls };
    // SAFETY: as the caller vouches.
    unsafe { if data.callbackSite == CUPTI_API_ENTER { call.enter() } else { call.exit() } }
    thread.presence.set(if calls.depth > 0 { Inside::Cuda } else { Inside::Program });
}

/// One callback. Its methods rely on `data` being what CUPTI passed for a call of `api`.
struct Call<'a> {
    client: &'static Client,
    api: &'static Api,
    data: &'a CUpti_CallbackData,
    thread: &'a mut Thread,
    calls: &'a mut CallState,
}

impl Call<'_> {
    /// # Safety
    /// `data` must be that of the entry to a call of `api`.
    #[inline]
    unsafe fn enter(&mut self) {
        let (client, api, data) = (self.client, self.api, self.data);
        let depth = self.descend();
        // GPU work needs a call for its arrow, even when a call that launches nothing made it.
        let is_first_launch = api.info.launch.is_some() && self.calls.launching.is_empty();
        let is_in_window = state::is_recording();
        let shown = (depth == 0 || api.shown_nested || is_first_launch)
            && (is_in_window || api.info.between_windows);
        if shown || api.context_call.is_some() || api.params.is_some_and(Params::is_memory) {
            self.calls.entered = self.thread.clock.now();
        }
        let at = self.calls.entered;
        if let Some(call) = api.context_call {
            self.calls.context_call = Some((call, at));
            self.calls.context_cost = self.measure_context();
        }
        if api.uses_pool {
            pools::note_use(client, self.thread);
        }
        if api.imports_pool {
            pools::note_import(client, self.thread);
        }
        if shown {
            self.calls.shown.insert(depth);
            if api.info.launch.is_some() {
                self.calls.launching.insert(depth);
            }
            let mut graph = Handle(0);
            if api.info.launch == Some(Launch::Graph) && !data.functionParams.is_null() {
                // SAFETY: the runtime's and the driver's graph launch both take the graph first.
                graph = unsafe { *data.functionParams.cast::<CUgraphExec>() }.into();
                if is_in_window {
                    client.has_recorded_a_graph.store(true, Relaxed);
                }
            }
            let has_site = api.has_site && (depth == 0 || is_first_launch);
            let mut site = SiteRef::default();
            if has_site && is_in_window {
                site = self.thread.site_of_launch(at, self.work());
            } else if has_site {
                // A launch may have asked for PyTorch's reports just as the window closed.
                operators::set_recording(false);
                site.site = self.thread.site_of_call(at, self.work());
            }
            let correlation = data.correlationId;
            self.thread
                .record(at, Record::Enter { call: &api.info, depth, correlation, graph, site });
        }
        if let Some(read) = api.target
            && !self.calls.launching.is_empty()
            && !data.functionParams.is_null()
        {
            self.about_to_launch(read);
        }
    }

    /// The kernel that it launches, or else the call itself.
    #[inline]
    fn work(&self) -> usize {
        let arguments = self.data.functionParams.cast::<usize>();
        match self.api.kernel_word.filter(|_| !arguments.is_null()) {
            // SAFETY: its arguments are at least that long.
            Some(word) => unsafe { *arguments.add(word.into()) },
            None => std::ptr::from_ref(self.api).addr(),
        }
    }

    /// Returns the depth of the call that begins.
    #[inline]
    fn descend(&mut self) -> u8 {
        let (client, calls) = (self.client, &mut *self.calls);
        // A call inside another has that one's correlation id.
        let (correlation, changes) = calls.outermost;
        let has_missed_an_exit = calls.depth > 0
            && self.data.correlationId != correlation
            && client.enabled.changes() != changes;
        if has_missed_an_exit {
            (calls.depth, calls.shown, calls.launching) = (0, Depths::default(), Depths::default());
        }
        let depth = calls.depth;
        calls.depth = depth.saturating_add(1);
        if depth == 0 {
            if self.api.runtime {
                client.teardown.hold_if_exiting();
            }
            (calls.nodes_created, calls.is_recaptured, calls.local_bytes) = (0, false, None);
            calls.outermost = (self.data.correlationId, client.enabled.changes());
            if let Some(starts) = self.api.profiler {
                client.setup.listener.profiler_called(starts);
            }
        }
        depth
    }

    #[inline]
    fn about_to_launch(&mut self, read: ReadTarget) {
        let (client, api, data, at) = (self.client, self.api, self.data, self.calls.entered);
        // SAFETY: `read` was chosen for this function, whose arguments are not null.
        let (function, stream) = unsafe { read(data.functionParams) };
        let own_stream = &mut self.calls.own_stream;
        let stream = stream_ref(stream, api.per_thread_stream, || {
            let is_known = own_stream.is_some_and(|(context, _)| context == data.contextUid);
            if !is_known && !data.context.is_null() {
                // SAFETY: the context is the call's.
                let id = unsafe {
                    client.setup.cupti.stream_id(data.context, std::ptr::null_mut(), true)
                };
                *own_stream = id.map(|id| (data.contextUid, id));
            }
            own_stream.map(|(_, id)| id)
        });
        let mut kernel = None;
        if !function.is_null() {
            // SAFETY: the call launches that function.
            kernel =
                unsafe { self.calls.functions.get(function, data, &client.names, self.thread) }
                    .mangled;
        }
        if client.parts.has(Part::ExactCounters) && api.info.launch != Some(Launch::Other) {
            let may_wait = || {
                let reasons = client.enabled.reasons();
                reasons.captures == 0 && !reasons.is_exiting && !client.subscription.is_closed()
            };
            let (context, correlation) = (data.context, data.correlationId);
            let launching = Launching { context, correlation, kernel, may_wait: &may_wait };
            self.calls.after_launch = client.setup.listener.before_launch(&launching, self.thread);
        }
        self.thread.record(at, Record::Target { kernel, stream });
        if let Some(read) = api.attributes {
            // SAFETY: as above.
            self.note_attributes(unsafe { read(data.functionParams) });
        }
    }

    fn note_attributes(&mut self, attributes: LaunchAttributes) {
        let mut others = attributes;
        others.programmatic = false;
        if others != LaunchAttributes::default() {
            self.thread.note(Effect::LaunchAttributes(attributes));
        } else if attributes.programmatic {
            self.thread.record(self.calls.entered, Record::ProgrammaticLaunch);
        }
    }

    /// # Safety
    /// `data` must be that of the exit from a call of `api`.
    #[inline]
    unsafe fn exit(&mut self) {
        let (client, api, data) = (self.client, self.api, self.data);
        // A call that was under way when we subscribed has no entry.
        self.calls.depth = self.calls.depth.saturating_sub(1);
        let depth = self.calls.depth;
        let shown = self.calls.shown.remove(depth);
        self.calls.launching.remove(depth);
        let result = data.functionReturnValue.cast::<u32>();
        // SAFETY: these functions return a 32-bit status.
        let status = if api.returns_status && !result.is_null() { unsafe { *result } } else { 0 };
        let succeeded = status == 0;
        let captured = api.capturable && self.was_captured(succeeded);

        if let Some(capture) = api.capture {
            self.count_capture(capture, succeeded);
        }
        if api.target.is_some()
            && let Some(after_launch) = self.calls.after_launch.take()
        {
            after_launch(self.thread, succeeded);
        }
        if let Some(params) = api.params
            && let Some(change) = self.change(params, succeeded, shown, captured)
        {
            self.thread.record_now(change);
        }
        if let Some(change) = api.graph_change
            && succeeded
        {
            // SAFETY: `change` was chosen for this function, which succeeded.
            unsafe { change.note(data.functionParams, client.setup, &client.names, self.thread) };
        }
        if api.context_call.is_some() {
            self.calls.context_call = None;
            let cost = self.calls.context_cost.take().filter(|_| succeeded);
            if let Some(bytes) = cost.and_then(ContextCost::bytes) {
                self.thread.note(Effect::ContextCost(bytes));
            }
        }
        if !succeeded && (api.info.between_windows || state::is_recording()) {
            self.failed(status, depth);
        } else if shown
            && depth == 0
            && api.has_stack
            && let Some(stack) = RawStack::take()
        {
            self.thread.note(Effect::Stack(stack));
        }
        if shown {
            let (correlation, local_bytes) = (data.correlationId, self.calls.local_bytes);
            let exit = Exit { depth, correlation, status, captured, local_bytes };
            self.thread.record_now(Record::Exit(exit));
        }
        if depth == 0 && api.runtime {
            client.teardown.hold_if_exiting();
        }
    }

    /// A capture makes a node. Capturing again into the same graph makes none, so once the program
    /// has done that, the driver is asked. So it is without CUPTI.
    #[inline]
    fn was_captured(&mut self, succeeded: bool) -> bool {
        let (client, data) = (self.client, self.data);
        if (self.api.info.is_wrapped || client.enabled.has_recaptured())
            && succeeded
            && let Some(read) = self.api.stream
            && !data.functionParams.is_null()
        {
            // SAFETY: `read` was chosen for this function, which has just used the stream.
            self.calls.is_recaptured |= unsafe {
                let (_, mut stream) = read(data.functionParams);
                if stream.is_null() && self.api.per_thread_stream {
                    stream = std::ptr::without_provenance_mut(CU_STREAM_PER_THREAD);
                }
                // The legacy stream cannot be captured, and asking about it can spoil a capture.
                stream.addr() > CU_STREAM_LEGACY && client.setup.driver.is_capturing(stream)
            };
        }
        self.calls.nodes_created > 0 || self.calls.is_recaptured
    }

    #[cold]
    fn count_capture(&self, capture: Capture, succeeded: bool) {
        if capture == Capture::BeginsAgain {
            self.client.enabled.note_recapture();
        }
        let change = if capture == Capture::Ends { -1 } else { succeeded.into() };
        self.client.follow_launches(|reasons| {
            reasons.captures = reasons.captures.saturating_add_signed(change)
        });
    }

    /// What the call changed.
    #[inline]
    fn change(
        &mut self,
        params: Params,
        succeeded: bool,
        shown: bool,
        captured: bool,
    ) -> Option<Record> {
        let returned = Returned {
            data: self.data,
            driver: &self.client.setup.driver,
            cupti: (!self.api.info.is_wrapped).then_some(&self.client.setup.cupti),
            succeeded,
            per_thread_stream: self.api.per_thread_stream,
            entered: self.calls.entered,
            nodes_created: self.calls.nodes_created,
        };
        // SAFETY: `params` was chosen for this function.
        let mut change = unsafe {
            match params {
                // Only another profiler wants this launch, and it would see our question.
                Params::Launch(_) if !shown && !state::is_recording() && !captured => None,
                Params::Launch(read) if succeeded && !self.data.functionParams.is_null() => {
                    self.launched(read(self.data.functionParams)).map(Record::from)
                }
                Params::Memory(read) if !captured => read(&returned),
                Params::State(read) if succeeded => read(&returned),
                _ => None,
            }
        };
        if let Some(Record::Allocated(allocation)) = &mut change
            && self.client.parts.has(Part::Stacks)
            && let Some((id, new)) = self.calls.stacks.current(self.calls.entered)
        {
            allocation.stack = Some(id);
            if let Some(stack) = new {
                self.thread.note(Effect::KnownStack(id, stack));
            }
        }
        change
    }

    /// Asks the driver for the function's local memory, at this thread's first launch of it.
    ///
    /// # Safety
    /// The call must have launched `function`.
    #[inline]
    unsafe fn launched(&mut self, function: CUfunction) -> Option<Effect> {
        let (client, calls) = (self.client, &mut *self.calls);
        // SAFETY: as the caller vouches.
        let known = unsafe { calls.functions.get(function, self.data, &client.names, self.thread) };
        if let Some(asked) = known.local_bytes {
            calls.local_bytes = asked;
            return None;
        }
        // SAFETY: the function and its context are alive.
        calls.local_bytes = unsafe {
            let device =
                client.setup.cupti.context_ids(self.data.context).map(|(_, device)| device);
            device.and_then(|device| client.setup.driver.local_bytes(function, device))
        };
        known.local_bytes = Some(calls.local_bytes);
        Some(Effect::Function { mangled: known.mangled?, local_bytes: calls.local_bytes? })
    }

    #[cold]
    fn failed(&mut self, status: u32, depth: u8) {
        if status == NOT_READY {
            return;
        }
        let (arguments, words) = (self.data.functionParams, self.api.handle_words);
        if words > 0 && !arguments.is_null() {
            // SAFETY: its arguments are at least that long.
            let arguments = unsafe { std::slice::from_raw_parts(arguments.cast(), words.into()) };
            self.thread.note(Effect::FailedArguments(arguments.into()));
        }
        if depth == 0
            && self.client.parts.has(Part::Stacks)
            && let Some(stack) = self.calls.failure_stacks.take()
        {
            self.thread.note(Effect::Stack(stack));
        }
    }

    /// Begins to measure the context that this call will create, if it will.
    #[cold]
    fn measure_context(&self) -> Option<ContextCost> {
        let (arguments, driver) = (self.data.functionParams, &self.client.setup.driver);
        let is_wanted = self.client.parts.has(Part::Memory) && !arguments.is_null();
        let offset = self.api.new_context_device.filter(|_| is_wanted)?;
        // SAFETY: the device is at that offset.
        let device = unsafe { *arguments.byte_add(offset.into()).cast() };
        // Most calls that retain a primary context find it there.
        let retains = self.api.context_call == Some(ContextCall::Creates(ContextKind::Primary));
        if retains && driver.has_primary_context(device) != Some(false) {
            return None;
        }
        ContextCost::before(driver.bus(device)?)
    }
}
