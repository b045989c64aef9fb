//! Applies each change of state, and describes the call that made it.

use std::time::Instant;

use tracer_events::{
    Allocation, Backward, Context, Event, ModuleWork, ModuleWorkKind, Overhead, Resource, Span,
    ThreadId, Timestamp,
};
use tracer_settings::Part;

use super::Timeline;
use super::idle::Awaited;
use super::memory::{Change, space};
use super::streams::Stream;
use crate::record::{Effect, Handle, RawAllocation, Space, StreamRef};

impl Timeline {
    pub(super) fn effect(&mut self, thread: ThreadId, at: Timestamp, effect: Effect) {
        let change = &mut Change { thread, at, events: &mut self.facts };
        match effect {
            Effect::ThreadName(name) => {
                let state = self.threads.get(thread);
                state.ended = None;
                state.rename(thread, name, false, &mut self.facts);
            }
            Effect::ThreadEnded => {
                let state = self.threads.get(thread);
                let pushed = state.current.filter(|_| std::mem::take(&mut state.pushes) > 0);
                state.events.extend(pushed.map(|context| Event::LeftPushed {
                    thread,
                    at,
                    context,
                }));
                self.change_stack(thread, at, Vec::clear);
                let state = self.threads.get(thread);
                state.reported = None;
                state.ended = Some(Instant::now());
                state.events.push(Event::ThreadEnd { id: thread, at });
            }
            Effect::Recording(recording) => self.set_recording(recording, at),
            Effect::Overhead(name, span) => {
                self.overhead(Overhead { name: name.into(), thread, span })
            }

            Effect::Warning(message) => self.warn(at, message),
            Effect::NotRecorded(what, message) => self.not_recorded(at, what, message),
            Effect::OpenRanges(_) if !self.parts.has(Part::Nvtx) => {}
            Effect::OpenRanges(open) => self.report_ranges(thread, at, open),
            Effect::Backward(begins) => {
                self.threads
                    .get(thread)
                    .events
                    .push(Event::Backward(Backward::new(thread, at, begins)));
            }
            Effect::Site(site) => {
                let frames = match site.native {
                    Some((addresses, modules)) => self.stacks.frames(&addresses, &modules, false).0,
                    None => site.python,
                };
                self.sites.add(site.id, frames, site.module);
            }
            Effect::OperatorName(number, name) => self.sites.operators.insert(number, name),
            Effect::OperatorBegan(name, inputs) => self.begin_operator(thread, at, name, inputs),
            Effect::OperatorEnded(left_open) => self.end_operators(thread, at, left_open),
            Effect::OutOfMemory { device, bytes, live, reserved, site } => {
                self.out_of_memory((thread, at), device, bytes, (live, reserved), site)
            }
            Effect::Communicator(joined) => self.facts.push(Event::Communicator(joined)),
            Effect::GraphNode(node, original) => {
                let site = match original {
                    Some(original) => self.sites.nodes.get(original).cloned(),
                    None => self.open_launch(thread).and_then(|launch| launch.site.clone()),
                };
                if let Some(site) = site {
                    self.sites.nodes.insert(node, site);
                }
            }
            Effect::Counting(correlation) => self.counting.expect(correlation),
            Effect::Counted(correlation, counts) => {
                if let Some(operation) = self.counting.add(correlation, counts) {
                    self.operation(operation, at);
                }
            }
            Effect::LaunchAttributes(attributes) => {
                if let Some(pending) = self.open_launch(thread) {
                    pending.attributes = Some(Box::new(attributes));
                }
            }
            Effect::Stack(stack) => {
                let stack = self.stacks.text(stack);
                self.describe_call(thread, |args| args.stack = Some(stack));
            }
            Effect::FailedArguments(words) => {
                if let Some((resource, context)) =
                    words.iter().find_map(|&word| self.destroyed_handles.find(word))
                {
                    self.describe_call(thread, |args| {
                        (args.stale, args.context) = (Some(resource), Some(context))
                    });
                }
            }
            Effect::Created(resource, handle) => {
                if let Some(context) = self.threads.get(thread).current {
                    self.destroyed_handles.created(handle.0 as u64, resource, context);
                }
            }

            Effect::ContextCost(bytes) => {
                let created = self.threads.get(thread).last_created;
                self.facts.extend(created.map(|(_, context)| Event::ContextCost {
                    context,
                    at,
                    bytes,
                }));
            }
            Effect::ContextCreated {
                handle,
                id,
                device,
                default_stream,
                kind,
                began,
                mps,
                stack,
            } => {
                let context = Context {
                    id,
                    device,
                    kind,
                    creator: Some(thread),
                    creation: Span::new(began, at),
                    mps,
                    stack: stack.map(|stack| self.stacks.text(stack)),
                };
                self.begin_context(context, Some(handle), default_stream);
                self.describe_call(thread, |args| args.context = Some(id));
            }
            Effect::GreenHandle(handle) => {
                if let Some((_, id)) = self.threads.get(thread).last_created {
                    self.contexts.add_handle(handle, id);
                }
            }
            Effect::ContextEnding(id, how) => {
                self.end_context(id, at, Some(thread), how);
                self.describe_call(thread, |args| args.context = Some(id));
            }
            Effect::PushedNew => {
                let created = self.threads.get(thread).last_created.map(|(handle, _)| handle);
                self.change_stack(thread, at, |stack| stack.extend(created));
            }
            Effect::Pushed(handle) => {
                self.threads.get(thread).pushes += 1;
                self.change_stack(thread, at, |stack| stack.push(handle));
            }
            Effect::Popped => {
                let pushes = &mut self.threads.get(thread).pushes;
                *pushes = pushes.saturating_sub(1);
                self.change_stack(thread, at, |stack| _ = stack.pop());
            }
            Effect::Set(handle) => self.change_stack(thread, at, |stack| {
                stack.pop();
                stack.extend(Some(handle).filter(|&handle| handle != Handle(0)));
            }),
            Effect::Destroyed(handle) => {
                self.change_stack(thread, at, |stack| _ = stack.pop_if(|top| *top == handle));
            }
            Effect::Module { loaded, context, bytes } => {
                self.has_unloaded |= !loaded;
                self.facts.push(Event::Module(ModuleWork {
                    kind: if loaded { ModuleWorkKind::Loaded } else { ModuleWorkKind::Unloaded },
                    span: Span::new(at, at),
                    thread: Some(thread),
                    context: self.contexts.id(context),
                    bytes: Some(bytes),
                }))
            }
            Effect::Function { mangled, local_bytes } => {
                self.kernel_names.get(mangled).local_bytes = local_bytes;
            }
            Effect::DeviceLaunchers(kernels) => {
                for mangled in kernels {
                    self.kernel_names.get(mangled).launches = true;
                }
            }
            Effect::NameReused(mangled) => self.kernel_names.get(mangled).is_reused = true,

            Effect::StreamCreated { handle, context, id } => {
                // CUPTI gives a green context's streams to the primary, but their work to the green.
                let green =
                    self.threads.get(thread).current.filter(|&id| self.contexts.is_green(id));
                let stream = (green.unwrap_or(context), id);
                self.streams.by_handle.insert(handle, stream);
                self.destroyed_handles.created(handle.0 as u64, Resource::Stream, stream.0);
                self.describe_stream(thread, Some(stream));
            }
            Effect::StreamConfigured { handle, priority, green } => {
                let green = green.and_then(|green| self.contexts.id(green));
                let stream = self.streams.by_handle.get_mut(&handle).map(|stream| {
                    stream.0 = green.unwrap_or(stream.0);
                    *stream
                });
                self.describe_stream(thread, stream);
                self.describe_call(thread, |args| args.priority = Some(priority));
            }
            Effect::StreamDestroyed(handle) => {
                let stream = self.streams.by_handle.remove(&handle);
                self.describe_stream(thread, stream);
            }
            Effect::EventRecorded(handle, stream) => {
                let stream = self.resolve(thread, stream);
                let event = self.streams.event(handle);
                event.1 = stream.map(|(_, id)| id);
                let id = event.0;
                self.describe_stream(thread, stream);
                self.describe_call(thread, |args| args.event = Some(id));
            }
            Effect::EventDestroyed(handle) => {
                self.destroyed_handles.destroyed(handle.0 as u64);
                self.streams.forget_event(handle);
            }
            Effect::HostFunctionLaunched => {
                if let Some(context) = self.threads.get(thread).current {
                    self.idle.add_host_function(context, at);
                }
            }
            Effect::ContextAwaited(handle) => {
                let context = self.contexts.id(handle).or(self.threads.get(thread).current);
                self.waited(thread, at, context, Awaited::Context);
                self.describe_call(thread, |args| args.context = args.context.or(context));
            }
            Effect::StreamAwaited(stream) => {
                let stream = self.resolve(thread, stream);
                if let Some((context, id)) = stream {
                    self.waited(thread, at, Some(context), Awaited::Stream(id));
                }
                self.describe_stream(thread, stream);
            }
            Effect::EventAwaited(handle, waiter) => {
                if waiter.is_none() {
                    let context = self.threads.get(thread).current;
                    self.waited(thread, at, context, Awaited::Less);
                }
                let waiter = waiter.and_then(|stream| self.resolve(thread, stream));
                let (id, recorded_on) = *self.streams.event(handle);
                self.describe_stream(thread, waiter);
                self.describe_call(thread, |args| {
                    (args.event, args.event_stream) = (Some(id), recorded_on)
                });
            }
            Effect::GraphInstantiated { exec, id, nodes, has_sites } => {
                self.graphs.instantiated(exec, id, nodes, has_sites)
            }
            Effect::ConditionCreated => self.graphs.has_conditions = true,
            Effect::GraphKernels(exec, kernels) => self.graphs.set_kernels(exec, kernels),
            Effect::GraphNodeChanged(exec, change) => self.graphs.change_node(exec, change),
            Effect::GraphDestroyed(exec) => self.graphs.destroyed(exec),

            Effect::KnownStack(id, stack) => {
                let text = self.stacks.text(stack);
                self.known_stacks.insert(id, text);
            }
            Effect::Refused { address, bytes } => self.describe_memory(thread, address, bytes),
            Effect::HandleRetained { handle, address } => self.memory.retain(handle, address),
            Effect::Mapped { address, handle, bytes } => {
                self.memory.map(address, handle);
                self.describe_memory(thread, Some(address), Some(bytes));
            }
            Effect::Unmapped { address, bytes } => {
                self.memory.unmap(address, bytes, change);
                self.describe_memory(thread, Some(address), Some(bytes));
            }
        }
    }

    pub(super) fn allocate(&mut self, thread: ThreadId, at: Timestamp, raw: RawAllocation) {
        let RawAllocation { context, made_as, kind, address, bytes, stack } = raw;
        let stack = stack.and_then(|id| self.known_stacks.get(id).cloned());
        if space(made_as) == Space::Addresses {
            self.destroyed_handles.reuse(address, bytes);
            if self.parts.has(Part::UnifiedMemory) {
                self.managed.allocated(kind, address, bytes, at);
            }
        }
        let block = Allocation { at, thread, context, kind, address, bytes, stack };
        self.memory.allocate(block, made_as, &mut Change { thread, at, events: &mut self.facts });
        self.describe_memory(thread, Some(address), Some(bytes));
    }

    /// The call lasted for `span`.
    pub(super) fn free(&mut self, thread: ThreadId, span: Span, space: Space, address: u64) {
        let change = &mut Change { thread, at: span.end, events: &mut self.facts };
        let bytes = self.memory.free(space, address, span.start, change);
        if space == Space::Addresses {
            self.managed.freed(address, span.start, span.end);
        }
        self.describe_memory(thread, Some(address), bytes);
    }

    pub(super) fn set_recording(&mut self, recording: bool, at: Timestamp) {
        self.abandon_unfollowed_launches();
        if recording == self.pauses.is_recording() {
            return;
        }
        if let Some(since) = self.pauses.since.take() {
            self.pauses.has_recorded = true;
            self.idle.unknown(since, at);
            self.facts.push(Event::Resume(at));
            self.show_open_ranges(at);
        } else {
            (self.pauses.since, self.pauses.last) = (Some(at), Some(at));
            self.facts.push(Event::Pause(at));
            self.launches.excuse_open();
        }
    }

    pub(super) fn overhead(&mut self, overhead: Overhead) {
        if self.parts.has(Part::Overhead) {
            self.facts.push(Event::Overhead(overhead));
        }
    }

    pub(super) fn resolve(&mut self, thread: ThreadId, stream: StreamRef) -> Option<Stream> {
        let current = self.threads.get(thread).current;
        match stream {
            StreamRef::Created(handle) => self.streams.by_handle.get(&handle).copied(),
            StreamRef::PerThread(id) => current.zip(id),
            StreamRef::Default => current.zip(self.contexts.default_stream(current?)),
        }
    }

    fn describe_stream(&mut self, thread: ThreadId, stream: Option<Stream>) {
        self.describe_call(thread, |args| (args.context, args.stream) = stream.unzip());
    }

    fn describe_memory(&mut self, thread: ThreadId, address: Option<u64>, bytes: Option<u64>) {
        self.describe_call(thread, |args| (args.address, args.bytes) = (address, bytes));
    }
}
