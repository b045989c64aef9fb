//! NVTX ranges, marks and names. A range that is open when recording starts is shown from then on.

use rustc_hash::FxHashMap;
use tracer_events::{Annotation, Event, Name, Omitted, RangeId, ThreadId, Timestamp};

use super::Timeline;
use crate::os::threads;
use crate::record::{Annotated, Named, Nvtx, OpenRanges, ShortText, StreamRef};

/// Each open start/end range takes a track, so a program that never ends them must be stopped.
const MAX_OPEN: usize = 4096;

pub struct Pushed {
    domain: Option<&'static Name>,
    depth: u32,
    /// Kept while the push is not written, because recording is paused.
    hidden: Option<Annotation>,
}

/// Hidden ranges, as they were last reported.
pub struct Reported {
    number: u32,
    is_last: bool,
    names: Vec<ShortText>,
}

#[derive(Default)]
pub struct Ranges {
    categories: FxHashMap<(Option<&'static Name>, u32), Name>,
    /// Start/end ranges, each with its start while that is not written.
    open: FxHashMap<RangeId, Option<Annotation>>,
}

impl Timeline {
    pub(super) fn nvtx(&mut self, thread: ThreadId, at: Timestamp, nvtx: Nvtx) {
        match nvtx {
            Nvtx::Push(note, depth) => {
                let domain = note.domain;
                self.pop_to(thread, at, domain, depth);
                let mut hidden = Some(self.annotation(thread, at, note));
                let state = self.threads.get(thread);
                state
                    .events
                    .extend(hidden.take_if(|_| self.pauses.shows_ranges()).map(Event::Push));
                state.pushed.push(Pushed { domain, depth, hidden });
            }
            Nvtx::Pop(domain, depth) => self.pop_to(thread, at, domain, depth),
            // These go with the facts, since a range can end on another thread.
            Nvtx::Start(..) if self.ranges.open.len() >= MAX_OPEN => {
                let message = format!(
                    "NVTX ranges are not recorded when they start while {MAX_OPEN} others are open: \
                     the program starts ranges that it does not end"
                );
                self.not_recorded(at, Omitted::Ranges, message);
            }
            Nvtx::Start(note, id) => {
                let mut hidden = Some(self.annotation(thread, at, note));
                self.facts.extend(
                    hidden
                        .take_if(|_| self.pauses.shows_ranges())
                        .map(|note| Event::RangeStart(id, note)),
                );
                self.ranges.open.insert(id, hidden);
            }
            Nvtx::End(id) => {
                if let Some(None) = self.ranges.open.remove(&id) {
                    self.facts.push(Event::RangeEnd { id, thread, at });
                }
            }
            Nvtx::Mark(note) if self.pauses.shows_ranges() => {
                let note = self.annotation(thread, at, note);
                self.threads.get(thread).events.push(Event::Mark(note));
            }
            Nvtx::Mark(_) => {}
            Nvtx::Name(named, name) => self.name(thread, named, name),
        }
    }

    /// Whoever opens a window reports them, and so does their thread once it notices. That report counts.
    pub(super) fn report_ranges(&mut self, thread: ThreadId, at: Timestamp, open: OpenRanges) {
        let OpenRanges { number, is_last, first_depth, names } = open;
        let (state, mut kept) = (self.threads.get(thread), 0);
        if let Some(before) = &state.reported {
            let is_older = (number.wrapping_sub(before.number) as i32) < 0;
            if is_older || (number == before.number && (before.is_last || !is_last)) {
                return;
            }
            let is_open = |depth| {
                state.pushed.iter().any(|open| open.domain.is_none() && open.depth == depth)
            };
            let pairs = before.names.iter().zip(&names).zip(first_depth..);
            kept = pairs
                .take_while(|((old, new), depth)| {
                    number == before.number && old == new && is_open(*depth)
                })
                .count();
        }
        self.pop_to(thread, at, None, first_depth + kept as u32);
        for (name, depth) in names.iter().zip(first_depth..).skip(kept) {
            self.nvtx(thread, at, Nvtx::Push((*name).into(), depth));
        }
        self.threads.get(thread).reported = Some(Reported { number, is_last, names });
    }

    /// Ends the ranges at `depth` and deeper: more than one only if records were lost.
    fn pop_to(
        &mut self,
        thread: ThreadId,
        at: Timestamp,
        domain: Option<&'static Name>,
        depth: u32,
    ) {
        let state = self.threads.get(thread);
        while let Some(index) = state.pushed.iter().rposition(|open| open.domain == domain) {
            if state.pushed[index].depth < depth {
                break;
            }
            if state.pushed.remove(index).hidden.is_none() {
                state.events.push(Event::Pop { thread, at, domain: domain.cloned() });
            }
        }
    }

    pub(super) fn show_open_ranges(&mut self, at: Timestamp) {
        for (_, thread) in self.threads.alive() {
            let at = thread.advance(at);
            let hidden = thread.pushed.iter_mut().filter_map(|open| open.hidden.take());
            thread.events.extend(hidden.map(|note| Event::Push(Annotation { at, ..note })));
        }
        let hidden = self.ranges.open.iter_mut().filter_map(|(id, note)| Some((*id, note.take()?)));
        self.facts
            .extend(hidden.map(|(id, note)| Event::RangeStart(id, Annotation { at, ..note })));
    }

    fn annotation(&self, thread: ThreadId, at: Timestamp, note: Annotated) -> Annotation {
        let Annotated { text, domain, category, payload } = note;
        let named = || self.ranges.categories.get(&(domain, category)).cloned();
        let category =
            (category != 0).then(|| named().unwrap_or_else(|| category.to_string().into()));
        Annotation {
            thread,
            at,
            name: text.into_name(),
            domain: domain.cloned(),
            category,
            payload,
        }
    }

    fn name(&mut self, caller: ThreadId, named: Named, name: Name) {
        match named {
            Named::Thread(id) => {
                // Programs often pass a cut `pthread_self`, and then mean the calling thread.
                let is_ours = self.threads.knows(id) || threads::name_of(id).is_some();
                let id = if is_ours { id } else { caller };
                self.threads.get(id).rename(id, name, true, &mut self.facts);
            }
            Named::Context(handle) => {
                let context = self.contexts.id(handle);
                self.facts.extend(context.map(|context| Event::ContextName { context, name }));
            }
            Named::Stream(handle) => {
                let stream =
                    if handle.0 <= 1 { StreamRef::Default } else { StreamRef::Created(handle) };
                if let Some((context, stream)) = self.resolve(caller, stream) {
                    self.streams.name(context, stream, name);
                }
            }
            Named::Category(domain, id) => _ = self.ranges.categories.insert((domain, id), name),
        }
    }
}
