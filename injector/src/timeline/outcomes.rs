//! Which launches are known to have finished without a record: those that the program waited for.

use rustc_hash::FxHashMap;
use tracer_events::{ContextId, StreamId, ThreadId, Timestamp, Unreported};

use super::Timeline;
use super::launches::Pending;
use crate::host::StreamRef;

/// When the last successful synchronisation of each stream, or whole context, began.
#[derive(Default)]
pub struct Synchronised(FxHashMap<(ContextId, Option<StreamId>), Timestamp>);

impl Synchronised {
    pub fn covers(
        &self,
        context: ContextId,
        stream: Option<StreamId>,
        launched: Option<Timestamp>,
    ) -> bool {
        let began = |stream| self.0.get(&(context, stream)).copied();
        launched.is_some() && began(None).max(began(stream)) >= launched
    }
}

impl Timeline {
    /// The call that `thread` is in has waited for all earlier work there.
    pub(super) fn synchronised(
        &mut self,
        thread: ThreadId,
        context: Option<ContextId>,
        stream: Option<StreamId>,
    ) {
        let began = self.threads.get(thread).calls.first().map(|call| call.began);
        if let Some((context, began)) = context.zip(began) {
            self.synchronised.0.insert((context, stream), began);
        }
    }

    /// The innermost call of `thread` is about to put `kernel`, or other work, on `stream`.
    pub(super) fn target(
        &mut self,
        thread: ThreadId,
        kernel: Option<&'static str>,
        stream: StreamRef,
    ) {
        let stream = self.resolve(thread, stream);
        let launch = self.threads.get(thread).calls.iter().find_map(|call| call.launch);
        if let Some(pending) = launch.and_then(|launch| self.launches.get(launch)) {
            (pending.kernel, pending.stream) = (kernel, stream.map(|(_, id)| id));
            pending.context = stream.map(|(context, _)| context).or(pending.context);
        }
    }

    /// The launches from `before` that have no record yet.
    pub fn unreported(&mut self, before: Timestamp) -> Vec<Unreported> {
        let overdue = self.launches.unanswered().filter(|(_, pending)| pending.began < before);
        let describe = |(correlation, pending): (_, &Pending)| {
            let &Pending { began, thread, context, stream, .. } = pending;
            let name = match pending.kernel {
                Some(mangled) => self.kernel_names.name(mangled),
                None => self.apis.get(pending.api)?.name.clone(),
            };
            let finished = context
                .is_some_and(|context| self.synchronised.covers(context, stream, pending.ended));
            Some(Unreported { at: began, thread, correlation, context, stream, name, finished })
        };
        overdue.filter_map(describe).collect()
    }
}
