//! Points and stretches of time.

use serde::{Deserialize, Serialize};

/// Nanoseconds since the Unix epoch on the traced host's wall clock, which CUPTI also uses.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[cfg_attr(feature = "bitcode", derive(bitcode::Encode, bitcode::Decode))]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// Nanoseconds from `earlier` to this time, or 0 if it is not earlier.
    #[inline]
    pub fn since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    #[must_use]
    #[inline]
    pub fn plus(self, nanoseconds: u64) -> Self {
        Self(self.0.saturating_add(nanoseconds))
    }

    #[must_use]
    #[inline]
    pub fn minus(self, nanoseconds: u64) -> Self {
        Self(self.0.saturating_sub(nanoseconds))
    }
}

/// A stretch of time, with `start <= end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "bitcode", derive(bitcode::Encode, bitcode::Decode))]
pub struct Span {
    pub start: Timestamp,
    pub end: Timestamp,
}

impl Span {
    /// From `start` to `end`; empty if the clock went backwards between them.
    #[inline]
    pub fn new(start: Timestamp, end: Timestamp) -> Self {
        Self { start, end: end.max(start) }
    }

    #[inline]
    pub fn nanoseconds(self) -> u64 {
        self.end.since(self.start)
    }

    /// How long both last together.
    #[inline]
    pub fn overlap(self, other: Self) -> u64 {
        self.end.min(other.end).since(self.start.max(other.start))
    }
}
