//! What only some GPU operations have: their site, launch attributes, and the size of a batch.

use serde::{Deserialize, Serialize};

use crate::gpu::GpuOp;
use crate::ids::CorrelationId;
use crate::shape::Dim3;
use crate::site::LaunchSite;
use crate::time::Timestamp;
use crate::transfer::Transfer;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct OpDetails {
    /// The operation's start.
    pub at: Timestamp,
    pub correlation: CorrelationId,
    /// How many copies the operation stands for, if more than one. CUPTI times a batch as a whole,
    /// and the operation's bytes are those of them all.
    pub copies: Option<u64>,
    /// The copy decompressed its source, and its bytes are the compressed ones.
    pub decompresses: bool,
    pub attributes: LaunchAttributes,
    pub site: Option<LaunchSite>,
    /// Of NCCL's work: what it carries out, or the first of a group of such.
    pub transfer: Option<Box<Transfer>>,
}

impl OpDetails {
    /// Whether it says anything about its operation.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.site.is_none()
            && self.transfer.is_none()
            && self.copies.is_none()
            && !self.decompresses
            && self.attributes == Default::default()
    }

    /// Whether it is about `operation`, given that this is the next event.
    #[inline]
    pub fn is_about(&self, operation: &GpuOp) -> bool {
        self.correlation == operation.correlation
    }

    /// How many operations its operation counts as.
    pub fn operations(&self) -> u64 {
        self.copies.unwrap_or(1)
    }
}

/// What a kernel was launched with besides its [`crate::Shape`]. The default is a plain launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LaunchAttributes {
    /// Blocks in each cluster.
    pub cluster: Option<Dim3>,
    pub cluster_scheduling: Option<ClusterScheduling>,
    pub cooperative: bool,
    /// The launch's own, in place of its stream's.
    pub priority: Option<i32>,
    /// It may start before the kernel ahead of it has ended: a programmatic dependent launch.
    pub programmatic: bool,
    /// Its memory synchronisation domain, if not the default.
    pub sync_domain: Option<u32>,
    /// The size of the memory that has its own policy in the L2 cache.
    pub access_policy_bytes: Option<u64>,
    /// The percentage of a multiprocessor's shared memory that it asked for.
    pub carve_out: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ClusterScheduling {
    Spread,
    LoadBalancing,
}

impl ClusterScheduling {
    pub fn name(self) -> &'static str {
        match self {
            Self::Spread => "spread",
            Self::LoadBalancing => "load balancing",
        }
    }
}
