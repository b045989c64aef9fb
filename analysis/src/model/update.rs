//! How each event changes the state, and what observers are shown of it.

use tracer_events::{
    Annotation, CallBegin, CallEnd, Event, GpuOp, Omitted, OpDetails, Span, ThreadId, Timestamp,
};

use super::batch::SortedEvents;
use super::call_kind::CallKind;
use super::gpu_waits::Gap;
use super::host_clock::HostState;
use super::launches::Launch;
use super::memory::Allocator;
use super::observation::{Call, DECOMPRESSION, Observation, Operation};
use super::observer::Observer;
use super::range::Range;
use super::range_groups::Scope;
use super::state::ProcessState;
use super::threads::OpenCall;

const MOST_WARNINGS: usize = 5;
const MOST_NOT_RECORDED: usize = 100;

impl ProcessState {
    pub(crate) fn follow(&mut self, sorted: &SortedEvents, observer: &mut impl Observer) {
        for (at, events) in sorted.iter() {
            match events {
                [Event::OpDetails(details), event @ Event::Gpu(op)] => {
                    if self.arrives(at, event, observer) {
                        self.details = None;
                        self.start_operation(op, Some(details), observer);
                    }
                }
                _ => events.iter().for_each(|event| self.update(at, event, observer)),
            }
        }
        self.order_failure.clone_from(&sorted.failure);
    }

    /// There are no more events.
    pub(crate) fn finish(&mut self, observer: &mut impl Observer) {
        self.waits.finish();
        self.show_waits(observer);
        observer.finish(self);
    }

    /// Moves the clock on to `event`, unless that is left out. `at` is its place in time, if it has one.
    #[inline(always)]
    fn arrives(
        &mut self,
        at: Option<Timestamp>,
        event: &Event,
        observer: &mut impl Observer,
    ) -> bool {
        if self.choice.is_choosing && !self.choice.keeps(event) {
            return false;
        }
        if let Some(at) = at
            && at > self.clock.now()
            && moves_the_clock(event)
        {
            self.advance(at, observer);
        }
        true
    }

    #[inline(always)]
    fn update(&mut self, at: Option<Timestamp>, event: &Event, observer: &mut impl Observer) {
        if !self.arrives(at, event, observer) {
            return;
        }
        match event {
            Event::CallBegin(call) => self.begin_call(call, observer),
            Event::CallEnd(call) => self.end_call(call, observer),
            Event::Gpu(op) => {
                let details = self.details.take();
                self.start_operation(op, details.as_deref(), observer);
            }
            _ => self.update_other(at, event, observer),
        }
    }

    /// Takes all but calls and operations.
    #[inline(never)]
    fn update_other(&mut self, at: Option<Timestamp>, event: &Event, observer: &mut impl Observer) {
        match event {
            Event::OpDetails(details) => self.details = Some(details.clone()),
            Event::Push(annotation) => {
                let range = self.begin_range(annotation.clone(), true, observer);
                self.note_range(range.annotation.thread, true);
                let dropped = self.ranges.push(range);
                self.drop_range(dropped, observer);
            }
            Event::RangeStart(id, annotation) => {
                let range = self.begin_range(annotation.clone(), false, observer);
                let dropped = self.ranges.start(*id, range);
                self.drop_range(dropped, observer);
            }
            &Event::Pop { thread, at, ref domain } => {
                self.note_range(thread, false);
                if let Some(range) = self.ranges.pop(thread, domain) {
                    self.end_range(&range, at, observer);
                }
            }
            &Event::RangeEnd { id, at, .. } => {
                if let Some(range) = self.ranges.end(id) {
                    self.end_range(&range, at, observer);
                }
            }
            Event::Alloc(allocation) => {
                let ranges = self.scope_of(allocation.thread);
                let scope = ranges.id;
                let replaced = self.memory.free(allocation);
                let may_peak = self.filter.has_time(allocation.at);
                let call = self.threads.calls(allocation.thread).last();
                let allocator = Allocator::of(
                    allocation.kind,
                    call.map_or("", |call| self.names.text(call.name.id)),
                );
                let block = self.memory.allocate(allocation, allocator, scope, may_peak);
                observer.observe(self, &Observation::Allocated { block, scope, ranges, replaced });
            }
            Event::Free(free) => {
                if let Some(block) = self.memory.free(free) {
                    let (at, thread) = (free.at, free.thread);
                    observer.observe(self, &Observation::Freed { block, at, thread });
                }
            }
            Event::CommunicationBegin(begin) => {
                let scope = self.scope_of(begin.thread);
                self.communication.begin(begin, scope);
                if let Some(call) = self.communication.call_of(begin.thread) {
                    observer.observe(self, &Observation::CommunicationBegan(call));
                }
            }
            Event::Transfer(mark) => self.communication.add(mark),
            Event::CommunicationEnd(end) => {
                if let Some(call) = self.communication.end(end) {
                    observer.observe(self, &Observation::CommunicationEnded(&call, end.at));
                }
            }
            other => {
                self.note(other);
                if !self.skips_waits {
                    self.wait_on(other);
                }
                observer.observe(self, &Observation::Other(other));
                if let &Event::Resume(resumed) = other {
                    for range in self.choice.open_ranges(resumed) {
                        self.update(at, &range, observer);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn advance(&mut self, at: Timestamp, observer: &mut impl Observer) {
        if !self.skips_waits {
            self.wait_until(at, observer);
        }
        let Span { start, end } = self.filter.time;
        if self.clock.now() < start && start <= at {
            self.memory.note_peaks(start);
        }
        if at > end && self.clock.now() <= end {
            self.memory.note_end();
        }
        if self.skips_waits {
            self.clock.skip_to(at);
        } else {
            self.clock.advance(at, &self.filter);
        }
    }

    fn note(&mut self, event: &Event) {
        match event {
            Event::Process(process) => {
                self.clock.skip_to(process.origin());
                self.process = (**process).clone();
                self.choice.begin(&mut self.process.recorded);
                self.records_gpu = self.records("gpu");
            }
            Event::End(end) => self.end = Some(end.clone()),
            Event::Device(device) => _ = self.devices.insert(device.id, device.clone()),
            Event::Thread { id, name } => self.threads.get(*id).rename(name),
            Event::StreamName { context, stream, name } => {
                self.stream_names.insert((*context, *stream), name.clone());
            }
            Event::Bind { thread, context, .. } => {
                self.threads.get(*thread).context = Some(*context);
            }
            Event::Unbind { thread, .. } => self.threads.get(*thread).context = None,
            Event::Communicator(joined) => {
                self.communication.communicators.insert(joined.id, (**joined).clone());
            }
            Event::Loss(loss) => self.has_lost_calls |= loss.lost.host_records > 0,
            Event::Module(work) => self.clock.load_until(work.span.end),
            Event::Pause(_) => {
                self.has_paused = true;
                self.clock.set(HostState::Paused, true);
            }
            Event::Resume(_) => {
                self.resumes += 1;
                self.clock.set(HostState::Paused, false);
            }
            Event::Warning { message, .. } if self.warnings.len() < MOST_WARNINGS => {
                self.warnings.push(message.clone());
            }
            Event::NotRecorded(note) => {
                self.waits.launches_itself |= note.what == Omitted::DeviceLaunches;
                let is_new = self.not_recorded.iter().all(|known| known.message != note.message);
                if is_new && self.not_recorded.len() < MOST_NOT_RECORDED {
                    self.not_recorded.push(note.clone());
                }
            }
            // A pass inside a pass, as with checkpoints, is for whoever the outer one is for.
            Event::Backward(backward) if !self.threads.get(backward.thread).is_autograd => {
                self.backward.enter_or_leave(backward);
            }
            Event::ThreadEnd { id, .. } => self.backward.end_thread(*id),
            other => self.contexts.update(other),
        }
    }

    fn scope_of(&mut self, id: ThreadId) -> Scope {
        let thread = self.threads.get(id);
        let works_for = if thread.is_autograd { self.backward.caller() } else { None };
        self.ranges.scope(id, thread, works_for, &mut self.groups)
    }

    fn note_range(&mut self, thread: ThreadId, is_push: bool) {
        if !self.threads.get(thread).is_autograd {
            self.backward.note_range(thread, is_push);
        }
    }

    fn drop_range(&mut self, dropped: Option<Range>, observer: &mut impl Observer) {
        if let Some(range) = dropped {
            self.ranges.dropped += 1;
            self.groups.end(range.group);
            observer.observe(self, &Observation::RangeDropped(&range));
        }
    }

    fn begin_range(
        &mut self,
        annotation: Annotation,
        is_pushed: bool,
        observer: &mut impl Observer,
    ) -> Range {
        let (group, is_selected) = self.groups.begin(&annotation.name, self.filter.range.as_ref());
        let is_in_range = self.filter.range.is_none()
            || is_selected
            || self.scope_of(annotation.thread).is_selected;
        if is_selected {
            self.clock.select_range(true);
        }
        let number = self.ranges.next_number();
        let range = Range { number, annotation, is_pushed, group, is_selected, is_in_range };
        observer.observe(self, &Observation::RangeBegan(&range));
        range
    }

    fn end_range(&mut self, range: &Range, at: Timestamp, observer: &mut impl Observer) {
        self.groups.end(range.group);
        if range.is_selected {
            self.clock.select_range(false);
        }
        observer.observe(self, &Observation::RangeEnded(range, at));
    }

    fn begin_call(&mut self, begin: &CallBegin, observer: &mut impl Observer) {
        let &CallBegin { thread: id, at: began, .. } = begin;
        let name = self.names.get(&begin.name, self.filter.name.as_ref());
        let thread = self.threads.get(id);
        let works_for = if thread.is_autograd {
            self.backward.caller()
        } else {
            let launches_kernels =
                matches!(name.kind, CallKind::KernelLaunch | CallKind::GraphLaunch);
            self.backward.note_call(id, began, launches_kernels);
            None
        };
        let scope = self.ranges.scope(id, thread, works_for, &mut self.groups);
        let correlation = begin.launches.map(|launches| launches.correlation);
        if let Some(correlation) = correlation {
            let (kind, returned, has_started) = (name.kind, None, false);
            let launch =
                Launch { thread: id, name: name.id, kind, began, returned, scope, has_started };
            self.launches.insert(correlation, launch);
            thread.has_own_work |= self.groups.compilations == 0;
        }
        self.clock.enter(name.kind);
        let (depth, context) = (thread.calls.len(), thread.context);
        let call = OpenCall { thread: id, name, began, depth, context, correlation, scope };
        thread.calls.push(call);
        if depth == 0 && !self.skips_waits {
            self.wait_in(&call);
        }
        observer.observe(self, &Observation::CallBegan(&call));
    }

    fn end_call(&mut self, end: &CallEnd, observer: &mut impl Observer) {
        let thread = self.threads.get(end.thread);
        let Some(open) = thread.calls.pop() else { return };
        self.clock.leave(open.name.kind);
        if let Some(launch) = open.correlation.and_then(|id| self.launches.get(id)) {
            launch.returned = Some((end.at, self.clock.times()));
        }
        let call = Call {
            thread: end.thread,
            name: open.name,
            span: Span::new(open.began, end.at),
            depth: open.depth,
            context: open.context.or(thread.context),
            scope: open.scope,
            correlation: open.correlation,
            previous_return: thread.last_return,
            args: end.args.as_deref(),
        };
        if open.depth == 0 {
            thread.last_return = Some(end.at);
            if !self.skips_waits {
                self.wait_after(&call);
            }
            observer.observe(self, &Observation::Call(call));
        } else {
            observer.observe(self, &Observation::NestedCall(call));
        }
    }

    fn start_operation(
        &mut self,
        op: &GpuOp,
        details: Option<&OpDetails>,
        observer: &mut impl Observer,
    ) {
        let details = details.filter(|details| details.is_about(op));
        let filter = self.filter.name.as_ref();
        let name = match details {
            Some(details) if details.decompresses => self.names.of_text(DECOMPRESSION, filter),
            _ => self.names.of_work(&op.work, filter),
        };
        let launch = self.launches.claim(op.correlation);
        let mut gap_before = Gap::default();
        if !self.skips_waits {
            gap_before = self.waits.start_work(op, launch.as_ref());
            self.show_waits(observer);
        }
        let scope = launch.as_ref().map(|launch| launch.scope.id).unwrap_or_default();
        let recorded = details.and_then(|details| details.site.as_ref());
        let site = self.sites.add(recorded, (scope, &self.groups), &self.process.name);
        let operation = Operation { op, name, launch, details, site, gap_before };
        observer.observe(self, &Observation::Operation(operation));
    }
}

/// The others are the tracer's own remarks on the program, which must not lengthen its run.
fn moves_the_clock(event: &Event) -> bool {
    use tracer_events::Counter::Live;
    !matches!(
        event,
        Event::Idle { .. }
            | Event::Step(_)
            | Event::CriticalSlice(_)
            | Event::Counter { counter: Live { .. }, .. }
            | Event::Overhead(_)
            | Event::HostSample(_)
            | Event::HostSampling(_)
            | Event::Operator(_)
            | Event::Tensors(_)
            | Event::KernelSamples(_)
            | Event::DroppedKernelSamples(_)
    )
}
