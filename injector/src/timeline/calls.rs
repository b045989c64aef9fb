//! CUDA calls: pairing entries with exits, and noting the ones that launch.

use tracer_events::{
    CallArgs, CallBegin, CallEnd, CorrelationId, Event, Launches, Omitted, ThreadId, Timestamp,
};
use tracer_settings::{LaterPart, Part};

use super::Timeline;
use super::graphs::GraphLaunch;
use super::launches::Pending;
use super::sites::Launched;
use crate::record::sites::{SiteId, SiteRef};
use crate::record::{CallInfo, Exit, Handle, Launch};

pub struct OpenCall {
    info: &'static CallInfo,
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
        info: &'static CallInfo,
        depth: u8,
        correlation: u32,
        graph: Handle,
    ) {
        self.abandon_calls(id, at, |open| open.depth >= depth);
        // A runtime call and the driver call inside it are one launch.
        let is_outermost_launch =
            self.threads.get(id).calls.iter().all(|open| open.launch.is_none());
        let launches = match info.launch {
            Some(kind) if is_outermost_launch => {
                Some(self.begin_launch(Pending::new(info, kind, id, at), correlation, graph))
            }
            _ => None,
        };
        let thread = self.threads.get(id);
        let launch = launches.map(|launches| launches.correlation);
        thread.calls.push(OpenCall { info, depth, correlation, began: at, launch, args: None });
        let name = info.name.clone();
        thread.events.push(Event::CallBegin(CallBegin { thread: id, at, name, launches }));
    }

    /// The call that has just begun is at `site`. Its work carries that, and so does the call if it can
    /// wait, or if its work may go unrecorded.
    #[inline]
    pub(super) fn place_call(&mut self, id: ThreadId, info: &CallInfo, site: SiteRef) {
        if site.site == SiteId::default() {
            return;
        }
        if info.launch.is_some() {
            let operator = self.threads.get(id).operators.last_mut().map(|open| {
                let is_first = !std::mem::replace(&mut open.has_launched, true);
                Box::new((open.name.clone(), open.inputs.clone(), is_first))
            });
            if let Some(pending) = self.open_launch(id) {
                let launched = pending.site.get_or_insert_default();
                (launched.site, launched.operator) = (site, operator);
            }
        }
        let can_wait =
            matches!(info.launch, None | Some(Launch::Other)) && !info.name.ends_with("Async");
        if can_wait || info.between_windows {
            let stack = self.sites.text(site.site);
            self.describe_call(id, |args| args.stack = stack);
        }
    }

    fn begin_launch(&mut self, mut pending: Pending, correlation: u32, graph: Handle) -> Launches {
        let thread = self.threads.get(pending.thread);
        pending.context = thread.current;
        if let Some(call) = thread.communication.as_ref().filter(|call| call.carried.is_some()) {
            pending.site = Some(Launched { transfer: call.carried.clone(), ..Launched::default() });
        }
        pending.is_in_pause = !self.pauses.is_recording();
        pending.awaited = !pending.is_in_pause && self.parts.has(Part::Gpu);
        self.graphs.has_recorded_launch |= pending.awaited && pending.kind == Launch::Graph;
        let by_node =
            pending.awaited && pending.kind == Launch::Graph && self.parts.has(Part::GraphNodes);
        let Some(graph) = self.graphs.get(graph).filter(|_| by_node) else {
            return self.launches.begin(correlation, pending);
        };
        pending.arrows = graph.nodes.clamp(1, Launches::MAX_ARROWS);
        pending.graph = graph.kernels.clone();
        let (id, began, lacks_sites) = (graph.id, pending.began, graph.lacks_sites);
        let launches = self.launches.begin(correlation, pending);
        if graph.may_be_conditional {
            self.launches.expect_late_records(launches.correlation, began);
        }
        if lacks_sites && self.parts.has_later(LaterPart::Lines) {
            let message = "Kernels of graphs that were made before the first window count for the line that \
                launches the graph; to know where each was captured, add --start manual";
            self.not_recorded(began, Omitted::GraphLines, message.into());
        }
        if let Some(id) = id {
            let before =
                self.graphs.last_launch(id).and_then(|last| self.launches.get(last.correlation));
            let is_alone = before.is_none_or(|before| self.synchronised.has_finished(before));
            self.graphs
                .launched(id, GraphLaunch { correlation: launches.correlation, began, is_alone });
        }
        launches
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
            args.error = (status != 0).then(|| call.info.error_name(status));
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
        let Some(paused) = self.pauses.last else { return };
        if self.pauses.is_recording() || self.parts.has(Part::ExactCounters) {
            return;
        }
        let open = self.threads.alive().filter_map(|(id, thread)| {
            let is_unfollowed =
                |open: &&OpenCall| open.launch.is_some() && !open.info.between_windows;
            let depth = thread.calls.iter().find(is_unfollowed)?.depth;
            Some((id, thread.advance(paused), depth))
        });
        for (id, at, depth) in open.collect::<Vec<_>>() {
            self.abandon_calls(id, at, |open| open.depth >= depth);
        }
    }

    /// The launch that the thread is in.
    pub(super) fn open_launch(&mut self, id: ThreadId) -> Option<&mut Pending> {
        let launch = self.threads.get(id).calls.iter().find_map(|call| call.launch)?;
        self.launches.get(launch)
    }

    /// Adds to the arguments of the call that the program made, if it is being recorded.
    pub(super) fn describe_call(&mut self, id: ThreadId, describe: impl FnOnce(&mut CallArgs)) {
        if let Some(call) = self.threads.get(id).calls.first_mut() {
            describe(call.args.get_or_insert_default());
        }
    }
}
