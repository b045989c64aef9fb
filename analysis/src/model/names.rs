//! What is known about each name of a call or a kernel, worked out once.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tracer_events::{Name, Work};

use super::call_kind::CallKind;
use crate::filter::Matcher;
use crate::kernel_names;

/// Each segment of a trace has its own copy of a name.
const MAX_COPIES: usize = 1 << 14;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    bitcode::Encode,
    bitcode::Decode,
)]
pub struct NameId(u32);

#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct NameInfo {
    pub id: NameId,
    /// For a call.
    pub kind: CallKind,
    /// For a kernel.
    pub is_communication: bool,
    /// By the filter.
    pub is_selected: bool,
}

#[derive(Default)]
pub struct Names {
    /// Holding the copy keeps its address from being used again.
    by_address: FxHashMap<usize, (Name, NameInfo)>,
    by_text: FxHashMap<Name, NameInfo>,
    texts: Vec<Name>,
}

impl Names {
    pub fn text(&self, id: NameId) -> &Name {
        &self.texts[id.0 as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = &Name> {
        self.texts.iter()
    }

    /// By the filter.
    pub fn is_selected(&self, id: NameId) -> bool {
        self.by_text[self.text(id)].is_selected
    }

    /// For a call. Libraries do not count, since the runtime loads one whenever a kernel of it is
    /// first used.
    #[inline]
    pub fn loads_module(&self, call: NameInfo) -> bool {
        call.kind == CallKind::LoadsCode && !self.text(call.id).contains("Library")
    }

    /// For a call that copies.
    pub fn is_batch_call(&self, id: NameId) -> bool {
        self.text(id).ends_with("BatchAsync")
    }

    #[inline]
    pub(super) fn get(&mut self, name: &Name, filter: Option<&Matcher>) -> NameInfo {
        match self.by_address.get(&name.as_ptr().addr()) {
            Some((_, info)) => *info,
            None => self.add_copy(name, filter),
        }
    }

    #[inline]
    pub(super) fn of_work(&mut self, work: &Work, filter: Option<&Matcher>) -> NameInfo {
        match work {
            Work::Kernel(kernel) => self.get(&kernel.name, filter),
            other => self.of_text(other.name(), filter),
        }
    }

    #[cold]
    fn add_copy(&mut self, name: &Name, filter: Option<&Matcher>) -> NameInfo {
        let info = self.of_text(name, filter);
        if self.by_address.len() >= MAX_COPIES {
            self.by_address.clear();
        }
        self.by_address.insert(name.as_ptr().addr(), (name.clone(), info));
        info
    }

    pub(super) fn of_text(&mut self, text: &str, filter: Option<&Matcher>) -> NameInfo {
        if let Some(info) = self.by_text.get(text) {
            return *info;
        }
        let info = NameInfo {
            id: NameId(self.texts.len() as u32),
            kind: CallKind::of(text),
            is_communication: kernel_names::is_communication(text),
            is_selected: filter
                .is_none_or(|matches| matches(text) || matches(&kernel_names::short(text))),
        };
        let name = Name::from(text);
        self.texts.push(name.clone());
        self.by_text.insert(name, info);
        info
    }
}
