//! CUDA calls: pairing entries with exits, and noting the ones that launch.

use tracer_events::{CallArgs, CallBegin, CallEnd, CorrelationId, Event, ThreadId, Timestamp};
use tracer_settings::Part;

use super::Timeline;
use super::launches::Pending;
use crate::cupti::Launch;
use crate::host::{ApiId, Exit, Handle};

pub struct OpenCall {
    api: ApiId,
    depth: u8,
    correlation: u32,
    pub began: Timestamp,
    pub launch: Option<CorrelationId>,
    args: Option<Box<CallArgs>>,
}

impl Timeline {
    pub(super) fn enter(
        &mut self,
        id: ThreadId,
        at: Timestamp,
        api: ApiId,
        depth: u8,
        correlation: u32,
        graph: Handle,
    ) {
        let Some(function) = self.apis.get(api) else { return };
        self.abandon_calls(id, at, |open| open.depth >= depth);
        let thread = self.threads.get(id);
        // A runtime call and the driver call inside it are one launch.
        let kind =
            function.launch.filter(|_| thread.calls.iter().all(|open| open.launch.is_none()));
        let launches = kind.map(|kind| {
            let by_node = kind == Launch::Graph && self.parts.has(Part::GraphNodes);
            let awaited = self.recording && self.parts.has(Part::Gpu);
            let pending =
                Pending { context: thread.current, awaited, ..Pending::new(api, kind, id, at) };
            self.launches.begin(correlation, pending, by_node.then_some(graph))
        });
        let launch = launches.map(|launches| launches.correlation);
        thread.calls.push(OpenCall { api, depth, correlation, began: at, launch, args: None });
        let name = function.name.clone();
        thread.events.push(Event::CallBegin(CallBegin { thread: id, at, name, launches }));
    }

    pub(super) fn exit(&mut self, id: ThreadId, at: Timestamp, exit: Exit) {
        let Exit { depth, correlation, status, captured, local_bytes } = exit;
        let stale = |open: &OpenCall| {
            open.depth > depth || (open.depth == depth && open.correlation != correlation)
        };
        self.abandon_calls(id, at, stale);
        let thread = self.threads.get(id);
        let Some(mut call) = thread.calls.pop_if(|open| open.depth == depth) else { return };
        if let Some(launch) = call.launch {
            self.launches.end(launch, at, status == 0 && !captured, local_bytes);
        }
        if status != 0 || captured {
            let args = call.args.get_or_insert_default();
            args.captured = captured;
            args.error =
                self.apis.get(call.api).filter(|_| status != 0).map(|api| api.error_name(status));
        }
        // The runtime got over a driver call that failed.
        if let Some(args) = call.args.as_mut().filter(|_| status == 0) {
            args.stale = None;
        }
        let args = call.args.filter(|args| **args != CallArgs::default());
        thread.events.push(Event::CallEnd(CallEnd { thread: id, at, args }));
    }

    /// Ends calls whose own exit was lost, or what follows would nest inside them.
    fn abandon_calls(&mut self, id: ThreadId, at: Timestamp, stale: impl Fn(&OpenCall) -> bool) {
        let thread = self.threads.get(id);
        while let Some(call) = thread.calls.pop_if(|open| stale(open)) {
            if let Some(launch) = call.launch {
                self.launches.end(launch, at, false, None);
            }
            thread.events.push(Event::CallEnd(CallEnd { thread: id, at, args: None }));
        }
    }

    /// Launches are not followed outside a window, so the exit of one that was open never comes,
    /// and it would hold the watermark back.
    pub(super) fn abandon_unfollowed_launches(&mut self) {
        let Some(paused) = self.paused else { return };
        if self.recording || self.parts.has(Part::ExactCounters) {
            return;
        }
        let open = self.threads.alive().filter_map(|(id, thread)| {
            let depth = thread.calls.iter().find(|open| open.launch.is_some())?.depth;
            Some((id, thread.advance(paused), depth))
        });
        for (id, at, depth) in open.collect::<Vec<_>>() {
            self.abandon_calls(id, at, |open| open.depth >= depth);
        }
    }

    /// Adds to the arguments of the call that the program made, if it is being recorded.
    pub(super) fn describe_call(&mut self, id: ThreadId, describe: impl FnOnce(&mut CallArgs)) {
        if let Some(call) = self.threads.get(id).calls.first_mut() {
            describe(call.args.get_or_insert_default());
        }
    }
}
