//! One type for each kind of id, so that a stream cannot stand in for a context.

use serde::{Deserialize, Serialize};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident($raw:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[cfg_attr(feature = "bitcode", derive(bitcode::Encode, bitcode::Decode))]
        pub struct $name(pub $raw);

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

ids! {
    /// A random number that tells a traced process from all others, on any host.
    ProcessKey(u64);
    /// What `gettid` returns.
    ThreadId(u32);
    /// A GPU's ordinal in this process. Across processes, use [`crate::Device::uuid`].
    DeviceId(u32);
    /// CUPTI's id of a context. Never reused, unlike the context's handle.
    ContextId(u32);
    /// CUPTI's id of a stream, unique within its context.
    StreamId(u32);
    /// A CUDA event, numbered in order of first use.
    EventId(u32);
    /// CUPTI's id of an instantiated graph.
    GraphId(u32);
    /// A stream-ordered memory pool, numbered from 1 in order of first use.
    PoolId(u32);
    /// An NVTX start/end range.
    RangeId(u64);
    /// A [`crate::CallStack`]. Whoever collects the stacks numbers them.
    StackId(u64);
    /// A group of ranks in NCCL or MPI. Unlike the other ids, it is the same in all its processes.
    CommunicatorId(u64);
    /// A [`crate::Transfer`].
    TransferId(u64);
    /// Ties GPU work to the call that launched it: CUPTI's 32-bit id, widened so it never wraps.
    CorrelationId(u64);
}
