//! What a row of each table is made from.

use std::sync::Arc;

use tracer_analysis::summary::GpuTime;
use tracer_events::{
    Allocation, Annotation, CallArgs, CallBegin, Context, ContextEnding, ContextId, CorrelationId,
    Device, DeviceId, End, GpuOp, Measure, Name, Process, StreamId, ThreadId, Timestamp,
};

pub struct Run {
    pub process: Process,
    pub end: Option<End>,
    pub duration_ns: u64,
    pub notes: Vec<String>,
    pub device_peak_bytes: Option<u64>,
}

pub struct Gpu {
    pub id: DeviceId,
    pub device: Option<Device>,
    /// `None` if the process gave it no work.
    pub time: Option<GpuTime>,
}

pub struct Thread(pub ThreadId, pub Name);

pub struct Stream(pub ContextId, pub StreamId, pub Name);

pub struct Lifetime {
    pub context: Context,
    pub name: Option<Name>,
    pub cost: Option<u64>,
    pub ended: Option<(Timestamp, ContextEnding)>,
}

pub struct Operation {
    pub operation: GpuOp,
    pub name: Name,
    pub short_name: Name,
    pub is_communication: bool,
}

pub struct Call {
    pub begin: CallBegin,
    pub depth: usize,
    pub current: Option<ContextId>,
    pub end: Option<Timestamp>,
    pub args: CallArgs,
}

pub struct Range {
    pub kind: &'static str,
    pub note: Annotation,
    pub end: Option<Timestamp>,
}

pub struct Block {
    pub block: Allocation,
    pub freed: Option<Timestamp>,
}

/// One of a kernel's exact counters.
pub struct KernelCounter {
    pub at: Timestamp,
    pub correlation: CorrelationId,
    pub measure: Arc<Measure>,
    pub value: f64,
}

/// Whatever else happened.
#[derive(Default)]
pub struct Mark {
    pub kind: &'static str,
    pub name: String,
    pub message: Option<String>,
    pub at: Timestamp,
    pub duration_ns: u64,
    pub thread: Option<ThreadId>,
    pub context: Option<ContextId>,
}
