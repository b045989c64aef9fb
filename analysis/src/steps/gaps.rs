//! The long gaps between operations, and what the host did in each.

use bitcode::{Decode, Encode};
use tracer_events::{Event, ModuleWorkKind, Span, ThreadId, Timestamp, Work};

use crate::journal::Journal;
use crate::kernel_families::Family;
use crate::model::{CallKind, GroupId, NameId, Observation, Observer, Operation, ProcessState};

/// A shorter gap is kept only if code was compiled in it.
const LONG_NS: u64 = 200_000;
/// A library launches a memset or a small kernel ahead of the one that it has just compiled.
const OPERATIONS_TO_COMPILED_KERNEL: u32 = 4;
/// How torch.compile names its kernels. XLA has some that begin with `triton_` too.
const INDUCTORS: [&str; 5] =
    ["triton_poi_", "triton_red_", "triton_per_", "triton_tem_", "triton_for_"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub enum Compiler {
    /// The driver or NVRTC, for a library that cannot be told.
    Unknown,
    Triton,
    TorchCompile,
    CuDnn,
    /// With the range, and whether a module of that name may have been compiled before.
    Xla(GroupId, bool),
}

impl Compiler {
    fn of_kernel(name: &str, is_python: bool) -> Option<Self> {
        if name.contains("cudnn") {
            Some(Self::CuDnn)
        } else if INDUCTORS.iter().any(|start| name.starts_with(start)) {
            Some(Self::TorchCompile)
        } else if is_python && is_python_name(name) {
            Some(Self::Triton)
        } else {
            None
        }
    }

    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::Unknown => None,
            Self::Triton => Some("Triton"),
            Self::TorchCompile => Some("torch.compile"),
            Self::CuDnn => Some("cuDNN"),
            Self::Xla(..) => Some("XLA"),
        }
    }
}

/// Triton names a kernel after its Python function. So do few others: C++ adds its parameters.
fn is_python_name(name: &str) -> bool {
    let is_a_librarys =
        ["cupy_", "nvjet_", "Mem", "Graph"].iter().any(|start| name.starts_with(start));
    !is_a_librarys && !name.contains(['(', '<', ' ']) && Family::of(name).is_none()
}

/// What the host did while the GPU had nothing.
#[derive(Clone, Copy, Default, Encode, Decode)]
pub struct Held {
    /// The longest of each, with its time in the gap.
    call: Option<(u64, NameId)>,
    range: Option<(u64, GroupId)>,
    /// Code was compiled or loaded by name. The runtime's lazy loading does not count.
    pub compiler: Option<Compiler>,
    has_library_load: bool,
}

/// Its time in the journal is its start.
#[derive(Clone, Copy, Encode, Decode)]
pub struct Gap {
    pub nanoseconds: u64,
    /// The part in which the GPU may have run what the trace lacks.
    pub unexplained_ns: u64,
    pub held: Held,
    /// The operation that ends it, or the kernel that follows a memset.
    pub next: NameId,
    pub thread: Option<ThreadId>,
}

/// What took most of a gap.
#[derive(PartialEq)]
enum Cause {
    Compiling(Compiler),
    UnrecordedWork,
    Call(NameId),
    Range(GroupId),
    HostWork,
}

impl Gap {
    fn cause(&self) -> Cause {
        let is_large = |nanoseconds: u64| nanoseconds >= self.nanoseconds / 2;
        match self.held {
            Held { compiler: Some(compiler), .. } => Cause::Compiling(compiler),
            _ if is_large(self.unexplained_ns) => Cause::UnrecordedWork,
            Held { call: Some((took, call)), .. } if is_large(took) => Cause::Call(call),
            Held { range: Some((took, range)), .. } if is_large(took) => Cause::Range(range),
            _ => Cause::HostWork,
        }
    }

    /// The first compilation of a function, such as an evaluation's, cannot be avoided.
    pub fn compiles_again(&self) -> bool {
        !matches!(self.held.compiler, None | Some(Compiler::Xla(_, false)))
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.next == other.next
            && self.nanoseconds.min(other.nanoseconds)
                >= self.nanoseconds.max(other.nanoseconds) / 2
            && self.cause() == other.cause()
    }

    /// Such as `compiling (cuDNN)` or `cudaMalloc`.
    pub fn describe(&self, state: &ProcessState) -> String {
        match self.cause() {
            Cause::Compiling(compiler) => match compiler.name() {
                Some(name) => format!("compiling ({name})"),
                None => "compiling or loading code".into(),
            },
            Cause::UnrecordedWork => "a wait for unrecorded work".into(),
            Cause::Call(call) => state.names.text(call).to_string(),
            Cause::Range(range) => format!("the range \"{}\"", state.groups.get(range).name),
            Cause::HostWork => "host work".into(),
        }
    }
}

#[derive(Default)]
pub struct Gaps {
    pub journal: Journal<Gap>,
    held: Held,
    /// The end of all operations so far.
    busy_until: Option<Timestamp>,
    is_paused: bool,
    is_after_pause: bool,
    /// It waits for this many more operations, to learn who compiled in it.
    open: Option<(Timestamp, Gap, u32)>,
}

impl Observer for Gaps {
    #[inline]
    fn observe(&mut self, state: &ProcessState, observation: &Observation) {
        match observation {
            // What an autotuner tries out is part of the compilation, and so of a gap.
            Observation::Operation(operation) if operation.scope().is_compiling => {}
            Observation::Operation(operation) => {
                // The GPU's work is recorded a moment before the window opens, and then lacks its call.
                let is_after_pause = std::mem::take(&mut self.is_after_pause)
                    || (self.is_paused && operation.launch.is_none());
                self.end_gap(state, operation, self.busy_until.filter(|_| !is_after_pause));
                self.busy_until = self.busy_until.max(Some(operation.op.span.end));
            }
            Observation::Other(Event::Pause(_)) => self.is_paused = true,
            Observation::Other(Event::Resume(_)) => {
                (self.is_paused, self.is_after_pause) = (false, true)
            }
            _ => self.note_held(state, observation),
        }
    }

    fn finish(&mut self, _: &ProcessState) {
        self.close();
    }
}

impl Gaps {
    #[inline]
    fn note_held(&mut self, state: &ProcessState, observation: &Observation) {
        let busy_until = self.busy_until.unwrap_or_default();
        let in_gap = |span: Span| span.end.since(span.start.max(busy_until));
        let (held, unknown) = (&mut self.held, Some(Compiler::Unknown));
        match observation {
            Observation::Call(call) => {
                if in_gap(call.span) > held.call.map_or(0, |(took, _)| took) {
                    held.call = Some((in_gap(call.span), call.name.id));
                }
                if state.names.loads_module(call.name) {
                    held.compiler = held.compiler.max(unknown);
                } else if call.name.kind == CallKind::LoadsCode {
                    held.has_library_load = true;
                }
            }
            Observation::RangeEnded(range, end) => {
                let took = in_gap(Span::new(range.annotation.at, *end));
                let group = state.groups.get(range.group);
                if (!group.is_step || group.is_compilation)
                    && took > held.range.map_or(0, |(took, _)| took)
                {
                    held.range = Some((took, range.group));
                }
                // Of several modules, the one that took longest.
                if group.is_compilation && held.range.is_some_and(|(_, id)| id == range.group) {
                    held.compiler = Some(Compiler::Xla(
                        range.group,
                        group.begun > 1 || state.process.kept_from.is_some(),
                    ));
                }
            }
            Observation::Other(Event::Module(work)) => {
                use ModuleWorkKind::{JitCacheLoad, JitCacheStore, JitCompile};
                if matches!(work.kind, JitCompile | JitCacheLoad | JitCacheStore) {
                    held.compiler = held.compiler.max(unknown);
                }
            }
            _ => {}
        }
    }

    /// `since` is `None` if it is unknown what came before the operation.
    #[inline]
    fn end_gap(&mut self, state: &ProcessState, operation: &Operation, since: Option<Timestamp>) {
        let held = std::mem::take(&mut self.held);
        if let Some(since) = since
            && let nanoseconds @ 1.. = operation.op.span.start.since(since)
            && (nanoseconds >= LONG_NS || held.compiler.is_some())
        {
            self.close();
            let (next, thread) = (operation.name.id, operation.op.thread);
            let unexplained_ns = operation.gap_before.unexplained_ns;
            let gap = Gap { nanoseconds, unexplained_ns, held, next, thread };
            self.open = Some((since, gap, OPERATIONS_TO_COMPILED_KERNEL));
        }
        if self.open.is_some() {
            self.follow(state, operation);
        }
    }

    fn follow(&mut self, state: &ProcessState, operation: &Operation) {
        let Some((_, gap, remaining)) = &mut self.open else { return };
        *remaining -= 1;
        if let Work::Kernel(kernel) = &operation.op.work {
            if &**state.names.text(gap.next) == "Memset" {
                gap.next = operation.name.id;
            }
            let held = &mut gap.held;
            // cuDNN loads what it has generated as a library, which the runtime does lazily too.
            if held.has_library_load && kernel.name.starts_with("cudnn_generated") {
                held.compiler = held.compiler.or(Some(Compiler::Unknown));
            }
            if held.compiler == Some(Compiler::Unknown) {
                held.compiler =
                    Compiler::of_kernel(&kernel.name, state.is_python()).or(held.compiler);
            } else {
                *remaining = 0;
            }
        }
        if *remaining == 0 {
            self.close();
        }
    }

    fn close(&mut self) {
        if let Some((at, gap, _)) = self.open.take() {
            self.journal.add(at, gap);
        }
    }
}
