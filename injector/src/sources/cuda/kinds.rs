//! The kinds of activity record that we ask for, and sets of kinds.

use cupti_sys::*;
use tracer_settings::{Part, Parts};

/// CUPTI 12.8, which added batches of copies and decompression.
pub const BATCHES_FROM: u32 = 26;

pub const OF_POOLS: [CUpti_ActivityKind; 2] =
    [CUPTI_ACTIVITY_KIND_MEMORY2, CUPTI_ACTIVITY_KIND_MEMORY_POOL];

/// These are on outside capture windows too. Overhead records also time the driver's lazy loading.
pub const OF_STATE: [CUpti_ActivityKind; 3] =
    [CUPTI_ACTIVITY_KIND_DEVICE, CUPTI_ACTIVITY_KIND_JIT, CUPTI_ACTIVITY_KIND_OVERHEAD];

pub fn of_gpu_work(parts: Parts) -> Vec<CUpti_ActivityKind> {
    let mut kinds = vec![
        CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
        CUPTI_ACTIVITY_KIND_MEMCPY,
        CUPTI_ACTIVITY_KIND_MEMCPY2,
        CUPTI_ACTIVITY_KIND_MEMSET,
    ];
    if !parts.has(Part::GraphNodes) {
        kinds.push(CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
    }
    kinds
}

pub fn of_decompression(version: u32) -> &'static [CUpti_ActivityKind] {
    if version >= BATCHES_FROM { &[CUPTI_ACTIVITY_KIND_MEM_DECOMPRESS] } else { &[] }
}

/// All that we may ever turn on.
pub fn ours(parts: Parts, version: u32) -> Kinds {
    let mut kinds = [&OF_STATE, &of_gpu_work(parts)[..], of_decompression(version)].concat();
    if parts.has(Part::Memory) {
        kinds.extend(OF_POOLS);
    }
    if parts.has(Part::UnifiedMemory) {
        kinds.push(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
    }
    kinds.into_iter().collect()
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Kinds(u128);

fn bit(kind: CUpti_ActivityKind) -> u128 {
    1u128.checked_shl(kind).unwrap_or(0)
}

impl Kinds {
    pub const NONE: Self = Self(0);

    pub fn has(self, kind: CUpti_ActivityKind) -> bool {
        self.0 & bit(kind) != 0
    }

    /// Returns whether it was in the set.
    pub fn set(&mut self, kind: CUpti_ActivityKind, on: bool) -> bool {
        let before = self.has(kind);
        self.0 = if on { self.0 | bit(kind) } else { self.0 & !bit(kind) };
        before
    }

    pub fn iter(self) -> impl Iterator<Item = CUpti_ActivityKind> {
        (0..u128::BITS).filter(move |&kind| self.has(kind))
    }
}

impl FromIterator<CUpti_ActivityKind> for Kinds {
    fn from_iter<I: IntoIterator<Item = CUpti_ActivityKind>>(kinds: I) -> Self {
        Self(kinds.into_iter().map(bit).fold(0, |all, bit| all | bit))
    }
}
