//! Values that change over time, under the names that every export gives them.

use tracer_events::{ContextId, Counter, DeviceId, Event, Timestamp};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Series {
    pub name: String,
    pub unit: String,
    pub device: Option<DeviceId>,
    pub context: Option<ContextId>,
}

pub struct Sample {
    pub series: Series,
    pub at: Timestamp,
    pub value: f64,
}

/// The word that the trace has for a variant, such as `pinned`.
pub fn word(variant: impl std::fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

impl Sample {
    pub fn of(event: &Event) -> Option<Self> {
        let &Event::Counter { counter, at, bytes } = event else { return None };
        let (name, device, context) = match counter {
            Counter::Live { context, kind } => {
                (format!("Live {} memory", word(kind)), None, context)
            }
            Counter::PoolSize { device, pool } => (format!("Pool {pool} size"), Some(device), None),
            Counter::PoolUse { device, pool } => (format!("Pool {pool} use"), Some(device), None),
            Counter::GraphMemory { device } => ("Graph memory".into(), Some(device), None),
        };
        let series = Series { name, unit: "bytes".into(), device, context };
        Some(Self { series, at, value: bytes as f64 })
    }
}
