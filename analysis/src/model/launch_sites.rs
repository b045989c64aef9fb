//! Where GPU work comes from: its line, module and operator, each kept once.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tracer_events::{LaunchSite, Name, Stack, StackId};

use super::range_groups::{RangeGroups, ScopeId};
use super::xla_names;
use crate::stacks;

/// Beyond this many, new sites lose their inputs, and beyond twice as many they are unknown.
const MANY_SITES: usize = 100_000;

/// Each segment of a trace, and each thread that decodes it, has its own copy of a name.
const MOST_COPIES: usize = 1 << 15;

/// The default is that of work whose site is unknown.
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
pub struct LaunchSiteId(u32);

#[derive(Default)]
#[non_exhaustive]
pub struct Source {
    /// The frames in the user's own code, innermost first, each as `function (file:line)`.
    pub lines: Vec<Name>,
    /// From the innermost of those outwards.
    pub stack: Stack,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct KnownSite {
    stack: Option<StackId>,
    pub module: Option<Name>,
    pub operator: Option<Name>,
    pub is_backward: bool,
    pub inputs: Option<Name>,
}

/// A recorded site, with the addresses of its names in place of their text.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Addresses(StackId, (usize, usize, usize), bool);

impl Addresses {
    #[inline]
    pub fn of(site: &LaunchSite) -> Self {
        let address = |name: &Option<Name>| name.as_ref().map_or(0, |name| name.as_ptr().addr());
        let names = (address(&site.module), address(&site.operator), address(&site.inputs));
        Self(site.stack.id, names, site.is_backward)
    }
}

#[derive(Default)]
pub struct LaunchSites {
    by_addresses: FxHashMap<(Addresses, ScopeId), LaunchSiteId>,
    /// Holding them keeps their addresses from being used again.
    copies: Vec<LaunchSite>,
    sites: Vec<KnownSite>,
    ids: FxHashMap<KnownSite, LaunchSiteId>,
    sources: FxHashMap<StackId, Source>,
    /// What XLA's ranges say of the work inside them.
    scopes: FxHashMap<ScopeId, Option<xla_names::Named>>,
}

impl LaunchSites {
    pub fn is_empty(&self) -> bool {
        self.sites.is_empty()
    }

    pub fn get(&self, id: LaunchSiteId) -> Option<&KnownSite> {
        self.sites.get(id.0.checked_sub(1)? as usize)
    }

    /// `None` unless the work has a line in the user's code.
    pub fn source(&self, id: LaunchSiteId) -> Option<&Source> {
        self.sources.get(&self.get(id)?.stack?).filter(|source| !source.lines.is_empty())
    }

    #[inline]
    pub(super) fn add(
        &mut self,
        recorded: Option<&LaunchSite>,
        (scope, groups): (ScopeId, &RangeGroups),
        program: &str,
    ) -> LaunchSiteId {
        let Some(site) = recorded else { return self.add_by_text(None, (scope, groups), program) };
        let addresses = (Addresses::of(site), scope);
        if let Some(id) = self.by_addresses.get(&addresses) {
            return *id;
        }
        if self.copies.len() >= MOST_COPIES {
            self.by_addresses.clear();
            self.copies.clear();
        }
        let id = self.add_by_text(recorded, (scope, groups), program);
        self.by_addresses.insert(addresses, id);
        self.copies.push(site.clone());
        id
    }

    fn add_by_text(
        &mut self,
        recorded: Option<&LaunchSite>,
        (scope, groups): (ScopeId, &RangeGroups),
        program: &str,
    ) -> LaunchSiteId {
        if recorded.is_none() && scope == ScopeId::default() {
            return LaunchSiteId::default();
        }
        let mut site = recorded.map_or_else(KnownSite::default, |site| KnownSite {
            stack: Some(site.stack.id),
            module: site.module.clone(),
            operator: site.operator.clone(),
            is_backward: site.is_backward,
            inputs: site.inputs.clone(),
        });
        let names = || groups.in_scope(scope).iter().map(|group| &*groups.get(*group).name);
        match self.scopes.entry(scope).or_insert_with(|| xla_names::of_ranges(names())) {
            Some(named) if site.operator.is_none() => {
                (site.module, site.operator) = (Some(named.scope.clone()), named.primitive.clone());
                site.is_backward = named.is_backward;
            }
            _ if recorded.is_none() => return LaunchSiteId::default(),
            _ => {}
        }
        if self.sites.len() >= MANY_SITES && !self.ids.contains_key(&site) {
            site.inputs = None;
        }
        if let Some(id) = self.ids.get(&site) {
            return *id;
        }
        if self.sites.len() >= 2 * MANY_SITES {
            return LaunchSiteId::default();
        }
        if let Some(LaunchSite { stack, .. }) = recorded {
            self.sources.entry(stack.id).or_insert_with(|| {
                let frames = &stack.frames[stack.place(program).unwrap_or(stack.frames.len())..];
                let own = frames.iter().filter(|frame| frame.is_users(program));
                let text: Vec<_> = frames.iter().map(ToString::to_string).collect();
                Source {
                    lines: own.map(|frame| stacks::brief(&frame.to_string()).into()).collect(),
                    stack: text.join("\n").into(),
                }
            });
        }
        self.sites.push(site.clone());
        *self.ids.entry(site).or_insert(LaunchSiteId(self.sites.len() as u32))
    }
}
