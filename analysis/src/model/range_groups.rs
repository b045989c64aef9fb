//! NVTX ranges in groups, such as `step #` for `step 1` and `step 2`, and the sets of groups that
//! a call can be inside.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tracer_events::Name;

use crate::filter::Matcher;

/// Names with hashes in them never repeat.
const MAX_GROUPS: usize = 10_000;
const MAX_SCOPES: usize = 100_000;
/// A number right after one of these is a counter too.
const COUNTED: [&str; 7] = ["step", "iter", "iteration", "epoch", "batch", "frame", "request"];

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    bitcode::Encode,
    bitcode::Decode,
)]
pub struct GroupId(u32);

/// The default is inside no range.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    bitcode::Encode,
    bitcode::Decode,
)]
pub struct ScopeId(u32);

#[non_exhaustive]
pub struct RangeGroup {
    pub name: Name,
    /// Its name says that it is a step of a loop.
    pub is_step: bool,
    /// XLA compiles a module in it.
    pub is_compilation: bool,
    /// How many have begun.
    pub begun: u64,
}

/// The ranges around a call.
#[derive(Clone, Copy, Default)]
#[non_exhaustive]
pub struct Scope {
    pub id: ScopeId,
    /// The filter selects one of them.
    pub is_selected: bool,
    /// It is part of a compilation, whose autotuner launches and allocates on threads of its own.
    pub is_compiling: bool,
}

pub struct RangeGroups {
    /// How many steps have begun.
    pub steps: u64,
    /// How many are open.
    pub(super) compilations: u64,
    groups: Vec<RangeGroup>,
    by_name: FxHashMap<Name, GroupId>,
    scopes: Vec<Box<[GroupId]>>,
    by_groups: FxHashMap<Box<[GroupId]>, ScopeId>,
    scratch: (String, Vec<GroupId>),
}

/// Writes `name` with `#` for each counter, and without the ids that PyTorch appends.
fn generalise(name: &str, group: &mut String) {
    let mut commas = name.match_indices(',').map(|(at, _)| at);
    let id =
        commas.find(|&at| [", seq = ", ", op_id = "].iter().any(|id| name[at..].starts_with(id)));
    let mut rest = &name[..id.unwrap_or(name.len())];
    group.clear();
    while let Some(start) = rest.find(|c: char| c.is_ascii_digit()) {
        let (before, from_digits) = rest.split_at(start);
        let (digits, after) = from_digits
            .split_at(from_digits.find(|c: char| !c.is_ascii_digit()).unwrap_or(from_digits.len()));
        let word = &before[before.trim_end_matches(char::is_alphabetic).len()..];
        // Not those in `conv2d` and `float16`.
        let is_counter = !after.starts_with(char::is_alphabetic)
            && (word.is_empty()
                || COUNTED.iter().any(|counted| word.eq_ignore_ascii_case(counted)));
        group.extend([before, if is_counter { "#" } else { digits }]);
        rest = after;
    }
    group.push_str(rest);
}

/// By its last word, or the one before a counter: `train_step` and `step #/loss`, but not `batch_norm`.
fn is_step(name: &str) -> bool {
    let ends_so = |text: &str| {
        let last = text
            .split(|c: char| !c.is_alphabetic())
            .rfind(|word| !word.is_empty())
            .unwrap_or_default();
        last == "ProfilerStep" || COUNTED.iter().any(|counted| last.eq_ignore_ascii_case(counted))
    };
    !name.contains("::") && name.split('#').any(ends_so)
}

impl Default for RangeGroups {
    fn default() -> Self {
        let (groups, by_name, scratch) = Default::default();
        Self {
            steps: 0,
            compilations: 0,
            groups,
            by_name,
            scopes: vec![Box::default()],
            by_groups: [Default::default()].into_iter().collect(),
            scratch,
        }
    }
}

impl RangeGroups {
    /// Counts a range that begins. Returns its group, and whether the filter selects it.
    pub(super) fn begin(&mut self, name: &str, filter: Option<&Matcher>) -> (GroupId, bool) {
        let general = &mut self.scratch.0;
        generalise(name, general);
        let is_selected = filter.is_some_and(|matches| matches(name) || matches(general));
        if self.groups.len() >= MAX_GROUPS && !self.by_name.contains_key(&**general) {
            general.replace_range(.., "(other ranges)");
        }
        let id = match self.by_name.get(&**general) {
            Some(&id) => id,
            None => {
                let (id, name) = (GroupId(self.groups.len() as u32), Name::from(&**general));
                self.by_name.insert(name.clone(), id);
                let (is_step, is_compilation) = (is_step(&name), name.starts_with("XlaCompile:"));
                self.groups.push(RangeGroup { name, is_step, is_compilation, begun: 0 });
                id
            }
        };
        let group = &mut self.groups[id.0 as usize];
        group.begun += 1;
        self.compilations += u64::from(group.is_compilation);
        if group.is_step {
            self.steps = self.steps.max(group.begun);
        }
        (id, is_selected)
    }

    pub(super) fn end(&mut self, id: GroupId) {
        self.compilations -= u64::from(self.get(id).is_compilation);
    }

    /// `open` has each range's group and whether it is selected, outermost first.
    pub(super) fn scope(&mut self, open: impl Iterator<Item = (GroupId, bool)>) -> Scope {
        let (groups, mut is_selected) = (&mut self.scratch.1, false);
        let mut is_compiling = false;
        groups.clear();
        for (group, selected) in open {
            is_compiling |= self.groups[group.0 as usize].is_compilation;
            is_selected |= selected;
            if !groups.contains(&group) {
                groups.push(group);
            }
        }
        // Without room for another, the innermost ranges go unnoticed.
        while self.scopes.len() >= MAX_SCOPES && !self.by_groups.contains_key(&groups[..]) {
            groups.pop();
        }
        if let Some(&id) = self.by_groups.get(&groups[..]) {
            return Scope { id, is_selected, is_compiling };
        }
        let id = ScopeId(self.scopes.len() as u32);
        self.scopes.push(groups[..].into());
        self.by_groups.insert(groups[..].into(), id);
        Scope { id, is_selected, is_compiling }
    }

    pub fn get(&self, id: GroupId) -> &RangeGroup {
        &self.groups[id.0 as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = &RangeGroup> {
        self.groups.iter()
    }

    /// Outermost first.
    pub fn in_scope(&self, scope: ScopeId) -> &[GroupId] {
        &self.scopes[scope.0 as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counters_group_and_other_digits_do_not() {
        let mut group = String::new();
        for (name, expected) in [
            ("step 12", "step #"),
            ("Epoch3/batch_007", "Epoch#/batch_#"),
            ("ProfilerStep#4", "ProfilerStep##"),
            ("aten::conv2d, seq = 4, op_id = 9", "aten::conv2d"),
            ("to float16 é9", "to float16 é9"),
        ] {
            generalise(name, &mut group);
            assert_eq!(group, expected);
        }
        assert!(
            ["step #/loss", "train_step", "Optimizer.step#Adam.step", "ProfilerStep##"]
                .into_iter()
                .all(is_step)
        );
        assert!(!["batch_norm", "frame_decode #", "aten::step"].into_iter().any(is_step));
    }
}
