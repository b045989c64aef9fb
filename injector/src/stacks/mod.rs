//! Host call stacks: taken on the program's thread (`native`, `python`), and turned into text on
//! ours (`text`, `symbols`).

mod native;
mod python;
mod symbols;
mod text;

use std::time::{Duration, Instant};

pub use text::Stacks;

/// A stack takes tens of microseconds, and `cudaMallocAsync` one. So a thread takes this many
/// freely, and then one every [`REFILL`].
const BURST: u32 = 2000;
const REFILL: Duration = Duration::from_millis(2);

#[derive(PartialEq, Eq, Hash)]
pub struct RawStack {
    /// Return addresses, innermost first.
    native: Box<[usize]>,
    /// A line for each frame.
    python: String,
}

impl RawStack {
    pub fn take() -> Box<Self> {
        Box::new(Self { native: native::addresses(), python: python::frames() })
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.native) + self.python.len()
    }
}

/// One thread's allowance of stacks.
#[derive(Default)]
pub struct Allowance {
    /// When it will be whole again.
    restored: Option<Instant>,
}

impl Allowance {
    pub fn take(&mut self) -> Option<Box<RawStack>> {
        let now = Instant::now();
        let restored = self.restored.map_or(now, |restored| restored.max(now)) + REFILL;
        (restored <= now + REFILL * BURST).then(|| {
            self.restored = Some(restored);
            RawStack::take()
        })
    }
}
