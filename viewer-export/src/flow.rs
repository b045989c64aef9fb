//! Flow ids, which draw the arrows and are the only place where correlation ids are stored.
//!
//! An id is the process key plus `arrow << 44 | correlation`. Each node of a graph has its own
//! arrow, because Perfetto draws one id on many slices as a chain, not as a fan.

use tracer_events::{ContextId, CorrelationId, ProcessKey};

const CORRELATION_BITS: u32 = 44;
/// Above every [`tracer_events::Launches::MAX_ARROWS`].
const CONTEXT_ARROW: u32 = (1 << (64 - CORRELATION_BITS)) - 1;

pub fn of_launch(process: ProcessKey, correlation: CorrelationId, arrow: u32) -> u64 {
    process.0.wrapping_add(u64::from(arrow) << CORRELATION_BITS | correlation.0)
}

/// The chain that follows a context from thread to thread.
pub fn of_context(process: ProcessKey, context: ContextId) -> u64 {
    of_launch(process, CorrelationId(context.0.into()), CONTEXT_ARROW)
}

/// The inverse of [`of_launch`].
#[cfg(feature = "read")]
pub fn launch_of(process: ProcessKey, flow: u64) -> (CorrelationId, u32) {
    let own = flow.wrapping_sub(process.0);
    (CorrelationId(own & ((1 << CORRELATION_BITS) - 1)), (own >> CORRELATION_BITS) as u32)
}
