//! Instantiated graphs: their kernels, and their recent launches.

use std::collections::VecDeque;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use tracer_events::{CorrelationId, GraphId, Timestamp};

use crate::record::names::Mangled;
use crate::record::{GraphKernels, Handle};

/// What the driver said that a graph runs.
#[derive(Clone, Default)]
pub struct Kernels {
    listed: GraphKernels,
    names: FxHashSet<Mangled>,
}

impl Kernels {
    /// The name of the kernel at node `index`. `None` if the reported one is in doubt and nothing
    /// says better. `is_reused` says that CUPTI may be giving that name to another kernel.
    pub fn name(&self, index: u32, reported: Mangled, is_reused: bool) -> Option<Mangled> {
        let GraphKernels { by_index, others, is_complete } = &self.listed;
        if !is_reused && (!is_complete || self.names.contains(&reported)) {
            return Some(reported);
        }
        let only_other = others.iter().next().filter(|_| *is_complete && others.len() == 1);
        by_index.get(&index).or(only_other).copied()
    }
}

#[derive(Default)]
pub struct Graph {
    pub id: Option<GraphId>,
    pub nodes: u32,
    /// It was made before CUPTI started.
    pub lacks_sites: bool,
    /// It was instantiated after the program's first conditional node was made.
    pub may_be_conditional: bool,
    /// Only once code has been unloaded. Launches keep the version that they ran.
    pub kernels: Option<Rc<Kernels>>,
}

/// For the work of a conditional node, whose records name the graph and no call.
#[derive(Clone, Copy)]
pub struct GraphLaunch {
    pub correlation: CorrelationId,
    pub began: Timestamp,
    /// The launch before it was known to be over.
    pub is_alone: bool,
}

#[derive(Default)]
pub struct Graphs {
    pub has_conditions: bool,
    /// From then on, CUPTI's records stay on for a moment after each window.
    pub has_recorded_launch: bool,
    by_handle: FxHashMap<Handle, Graph>,
    launches: FxHashMap<GraphId, VecDeque<GraphLaunch>>,
}

impl Graphs {
    pub fn get(&self, handle: Handle) -> Option<&Graph> {
        self.by_handle.get(&handle)
    }

    pub fn instantiated(
        &mut self,
        handle: Handle,
        id: Option<GraphId>,
        nodes: u32,
        has_sites: bool,
    ) {
        let may_be_conditional = self.has_conditions;
        self.by_handle.insert(
            handle,
            Graph { id, nodes, lacks_sites: !has_sites, may_be_conditional, kernels: None },
        );
    }

    pub fn destroyed(&mut self, handle: Handle) {
        self.by_handle.remove(&handle);
    }

    pub fn set_kernels(&mut self, handle: Handle, listed: GraphKernels) {
        let names = listed.by_index.values().chain(&listed.others).copied().collect();
        self.by_handle.entry(handle).or_default().kernels =
            Some(Rc::new(Kernels { listed, names }));
    }

    /// `None` is a change to kernels that are not known.
    pub fn change_node(&mut self, handle: Handle, change: Option<(u32, Mangled)>) {
        let graph = self.by_handle.entry(handle).or_default();
        let kernels = Rc::make_mut(graph.kernels.get_or_insert_default());
        match change {
            Some((index, name)) => {
                kernels.listed.by_index.insert(index, name);
                kernels.names.insert(name);
            }
            None => *kernels = Kernels::default(),
        }
    }

    pub fn last_launch(&self, graph: GraphId) -> Option<GraphLaunch> {
        self.launches.get(&graph)?.back().copied()
    }

    pub fn launched(&mut self, graph: GraphId, launch: GraphLaunch) {
        self.launches.entry(graph).or_default().push_back(launch);
    }

    /// The last launch of `graph` that began by `at`.
    pub fn launch_by(&self, graph: GraphId, at: Timestamp) -> Option<GraphLaunch> {
        let launches = self.launches.get(&graph)?;
        launches.get(launches.partition_point(|launch| launch.began <= at).checked_sub(1)?).copied()
    }

    pub fn forget_launches(&mut self, is_kept: impl Fn(CorrelationId) -> bool) {
        self.launches.retain(|_, launches| {
            launches.retain(|launch| is_kept(launch.correlation));
            !launches.is_empty()
        });
    }
}
