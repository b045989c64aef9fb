//! What a thread remembers between CUPTI's callbacks.

use tracer_events::{StreamId, Timestamp};

use super::apis::ContextCall;
use super::context_cost::ContextCost;
use super::functions::Functions;
use crate::record::{KnownStacks, StackAllowance};
use crate::sources::source::AfterLaunch;

/// The calls that a thread is in: a runtime call, say, and the driver call that it made.
#[derive(Default)]
pub struct CallState {
    pub depth: u8,
    /// How many of those came through our wrappers, which also see to their end if CUPTI starts meanwhile.
    pub wrappers: u8,
    /// The outermost call's correlation id, and how often callbacks had changed when it began.
    pub outermost: (u32, u32),
    /// The depths whose call has a slice.
    pub shown: Depths,
    /// The same, for those that launch.
    pub launching: Depths,
    /// When the last call with a slice or an effect began.
    pub entered: Timestamp,
    pub context_call: Option<(ContextCall, Timestamp)>,
    pub context_cost: Option<ContextCost>,
    pub after_launch: Option<AfterLaunch>,
    pub stacks: KnownStacks,
    pub failure_stacks: StackAllowance,
    pub nodes_created: u32,
    /// The outermost call changed a node of a graph that is being captured again.
    pub is_recaptured: bool,
    pub functions: Functions,
    /// Of the kernel that the outermost call launched.
    pub local_bytes: Option<u32>,
    /// The thread's own default stream, with the id of its context.
    pub own_stream: Option<(u32, StreamId)>,
}

/// A set of depths. Those from 64 are never in it.
#[derive(Clone, Copy, Default)]
pub struct Depths(u64);

fn bit(depth: u8) -> u64 {
    1u64.checked_shl(depth.into()).unwrap_or(0)
}

impl Depths {
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn insert(&mut self, depth: u8) {
        self.0 |= bit(depth);
    }

    /// Returns whether it was there.
    pub fn remove(&mut self, depth: u8) -> bool {
        let was_there = self.0 & bit(depth) != 0;
        self.0 &= !bit(depth);
        was_there
    }
}
