//! Where in the program a thread is. This is asked at every launch, so a site is described only when
//! it is first seen, and from then on has a number.

mod module_paths;
mod native;
pub mod operators;
mod python;
mod repeating_map;
mod site;

pub use self::site::{RawSite, SiteId, SiteRef};

use self::native::NativeSites;
use self::operators::Operators;
use self::python::PythonSites;

/// What a thread works on for PyTorch's backward pass.
#[derive(Clone, Copy)]
pub struct BackwardNode {
    /// Of the forward work that made the node.
    pub site: SiteId,
    /// The same for all nodes of one class.
    pub class: usize,
}

/// One thread's.
#[derive(Default)]
pub struct Sites {
    python: PythonSites,
    native: NativeSites,
    pub operators: Operators,
    pub node: Option<BackwardNode>,
}

impl Sites {
    /// With what tells its innermost step from others. It is not looked for in machine code.
    #[inline]
    pub fn in_framework(&mut self, new: &mut Option<Box<RawSite>>) -> Option<(SiteRef, u64)> {
        let (site, step) = match (self.python.find(new), self.node) {
            // A checkpoint runs its modules again.
            (Some(found), node) if node.is_none() || found.has_module => {
                (found.site, found.innermost)
            }
            (found, node) => {
                (node?.site, found.map_or(node?.class as u64, |found| found.innermost))
            }
        };
        Some((SiteRef { site, operator: 0, is_backward: self.node.is_some() }, step))
    }

    /// `work` tells the kernel or the call. A site that is seen for the first time is put in `new`.
    #[inline(never)]
    pub fn of_launch(&mut self, work: usize, new: &mut Option<Box<RawSite>>) -> SiteRef {
        let depth = std::hint::black_box(&raw const work).addr();
        match self.in_framework(new) {
            Some((site, step)) => {
                SiteRef { operator: self.operators.of_launch((site.site, step), work), ..site }
            }
            None => SiteRef { site: self.native.find(depth, work, new), ..SiteRef::default() },
        }
    }

    #[inline(never)]
    pub fn of_call(&mut self, call: usize, new: &mut Option<Box<RawSite>>) -> SiteId {
        let depth = std::hint::black_box(&raw const call).addr();
        match self.in_framework(new) {
            Some((site, _)) => site.site,
            None => self.native.find(depth, call, new),
        }
    }
}
