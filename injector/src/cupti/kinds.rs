//! A set of activity kinds.

use cupti_sys::CUpti_ActivityKind;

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
