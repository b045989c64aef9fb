//! A host call stack as it is taken, on the program's thread. The timeline names its frames.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use tracer_events::Timestamp;

use crate::os::call_chain::CallChain;
use crate::os::modules::{self, Modules};
use crate::os::python::{self, RawFrame};

/// A stack takes tens of microseconds, and `cudaMallocAsync` one. So a thread takes this many new
/// ones freely, and then one every [`REFILL`].
const BURST: u32 = 2000;
const REFILL: Duration = Duration::from_millis(2);
/// Beyond this many, a thread's stacks are forgotten.
const MAX_KNOWN: usize = 1024;
/// At one depth and one place in Python. Each costs every call there a few loads.
const MAX_ALIKE: usize = 64;
/// No library is replaced by another in less time.
const RELOAD_NS: u64 = 20_000;

pub struct RawStack {
    /// Return addresses, innermost first.
    pub native: Box<[usize]>,
    /// What was loaded then.
    pub modules: Arc<Modules>,
    /// A line for each frame.
    pub python: String,
}

impl RawStack {
    pub fn take() -> Option<Arc<Self>> {
        let (native, modules) = modules::backtrace()?;
        Some(Arc::new(Self { native, modules, python: python::frames() }))
    }

    fn key(&self) -> (u64, &[usize], &str) {
        (self.modules.generation, &self.native, &self.python)
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.native) + self.python.len()
    }
}

impl PartialEq for RawStack {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for RawStack {}

impl std::hash::Hash for RawStack {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        self.key().hash(hasher);
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct StackId(NonZeroU32);

impl StackId {
    fn new() -> Option<Self> {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        NonZeroU32::new(NEXT.fetch_add(1, Relaxed)).map(Self)
    }
}

/// The stacks that one thread has taken. When it is at the same place again, it need not unwind.
#[derive(Default)]
pub struct KnownStacks {
    /// By the stack's depth and its Python frames.
    known: FxHashMap<(usize, u64), Vec<(CallChain, StackId)>>,
    count: usize,
    /// Of the modules that those are in.
    generation: u64,
    /// When that was last compared.
    checked: Timestamp,
    frames: Vec<RawFrame>,
    allowance: StackAllowance,
}

impl KnownStacks {
    /// With the stack itself if it is new.
    #[inline(never)]
    pub fn current(&mut self, now: Timestamp) -> Option<(StackId, Option<Arc<RawStack>>)> {
        if now.0.abs_diff(self.checked.0) > RELOAD_NS {
            let generation = modules::generation()?;
            self.checked = now;
            if std::mem::replace(&mut self.generation, generation) != generation
                || self.count >= MAX_KNOWN
            {
                (self.known, self.count) = Default::default();
            }
        }
        let depth = std::hint::black_box(&raw const now).addr();
        let key = (depth, python::hash_of_frames(&mut self.frames));
        let alike = self.known.get(&key).map_or(&[][..], Vec::as_slice);
        // SAFETY: the chains are this thread's, and of this depth.
        if let Some((_, id)) = alike.iter().find(|(chain, _)| unsafe { chain.is_current() }) {
            return Some((*id, None));
        }
        let (stack, id) = (self.allowance.take()?, StackId::new()?);
        // Its innermost frames differ from the stack's, and it must reach as far out.
        let chain = CallChain::take(depth, modules::MAX_FRAMES + 8);
        if let Some(chain) = chain.filter(|chain| chain.is_whole) {
            self.count += 1;
            let alike = self.known.entry(key).or_default();
            alike.truncate(MAX_ALIKE - 1);
            alike.push((chain, id));
        }
        Some((id, Some(stack)))
    }
}

/// How many stacks one thread may take.
#[derive(Default)]
pub struct StackAllowance {
    /// When it will be whole again.
    restored: Option<Instant>,
}

impl StackAllowance {
    pub fn take(&mut self) -> Option<Arc<RawStack>> {
        self.allows().then(RawStack::take)?
    }

    /// Counts one, if that is allowed.
    pub fn allows(&mut self) -> bool {
        let now = Instant::now();
        let restored = self.restored.unwrap_or(now).max(now) + REFILL;
        if restored > now + REFILL * BURST {
            return false;
        }
        self.restored = Some(restored);
        true
    }
}
