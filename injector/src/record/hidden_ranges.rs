//! The ranges that a thread has open between capture windows. Queueing them would slow a program that records
//! nothing. So they stay with the thread, and whoever opens a window looks at them: the thread may be asleep.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};

use tracer_events::Timestamp;

use super::annotation::ShortText;

/// A thread that changes them during so many looks is awake, and will report them itself.
const LOOKS: usize = 100;

/// How a thread records its short ranges, until the pause that this is for begins or ends.
#[derive(Clone, Copy, Default)]
pub enum ShortRanges {
    /// As any other.
    #[default]
    None,
    /// So many ranges of the default domain are open.
    Queued { depth: u32 },
    /// In its [`HiddenRanges`], which lie inside all its others.
    Hidden { pause: Timestamp, may_open_window: bool },
}

impl ShortRanges {
    pub const MAX_DEPTH: u32 = 1024;
}

/// Ranges of the default domain, each inside the one before.
pub struct OpenRanges {
    /// The same in each report of one thread, until it has made the last.
    pub number: u32,
    /// The thread made this report, and has queued all that happens to them from here on.
    pub is_last: bool,
    pub first_depth: u32,
    pub names: Vec<ShortText>,
}

/// Only its own thread changes it.
#[derive(Default)]
pub struct HiddenRanges {
    /// Odd while a name or the depth is being changed.
    version: AtomicU32,
    number: AtomicU32,
    first_depth: AtomicU32,
    count: AtomicU32,
    names: [[AtomicU64; ShortText::WORDS]; 32],
}

impl HiddenRanges {
    #[inline(always)]
    fn change(&self, change: impl FnOnce()) {
        let version = self.version.load(Relaxed);
        self.version.store(version.wrapping_add(1), Relaxed);
        fence(Release);
        change();
        self.version.store(version.wrapping_add(2), Release);
    }

    /// There are none, and the next one has that depth.
    pub fn reset(&self, depth: u32) {
        self.change(|| {
            self.number.store(self.number.load(Relaxed).wrapping_add(1), Relaxed);
            self.first_depth.store(depth, Relaxed);
            self.count.store(0, Relaxed);
        });
    }

    /// Returns its depth, if there was room.
    #[inline(always)]
    pub fn push(&self, name: ShortText) -> Option<u32> {
        let count = self.count.load(Relaxed);
        let words = self.names.get(count as usize)?;
        self.change(|| {
            for (word, value) in words.iter().zip(name.0) {
                word.store(value, Relaxed);
            }
            self.count.store(count + 1, Relaxed);
        });
        Some(self.first_depth.load(Relaxed) + count)
    }

    /// Returns its depth, if there was one.
    #[inline(always)]
    pub fn pop(&self) -> Option<u32> {
        let count = self.count.load(Relaxed).checked_sub(1)?;
        self.count.store(count, Relaxed);
        Some(self.first_depth.load(Relaxed) + count)
    }

    /// For its own thread.
    pub fn read(&self) -> OpenRanges {
        let names = self.names.iter().take(self.count.load(Relaxed) as usize);
        OpenRanges {
            number: self.number.load(Relaxed),
            is_last: false,
            first_depth: self.first_depth.load(Relaxed),
            names: names
                .map(|words| ShortText(words.each_ref().map(|word| word.load(Relaxed))))
                .collect(),
        }
    }

    /// For any other.
    pub fn look(&self) -> Option<OpenRanges> {
        (0..LOOKS).find_map(|_| {
            let (version, open) = (self.version.load(Acquire), self.read());
            fence(Acquire);
            (version.is_multiple_of(2) && self.version.load(Relaxed) == version).then_some(open)
        })
    }
}
