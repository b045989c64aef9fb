//! Joins a kernel to its exact counters, which also give it the times that CUPTI's record lacks.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tracer_events::{Measure, Timestamp};

use super::Timeline;
use crate::cupti::{RawOp, RawWork};
use crate::host::Counts;

type Values = Vec<(Arc<Measure>, f64)>;

/// The record and the counts come in either order.
enum Waiting {
    Both,
    Counts(RawOp),
    Record(Option<Box<Counts>>),
}

/// By correlation id.
#[derive(Default)]
pub struct Counting(FxHashMap<u32, Waiting>);

impl Counting {
    /// `None` if the operation must wait for its counts.
    #[inline]
    pub fn join(&mut self, raw: RawOp) -> Option<(RawOp, Option<Values>)> {
        if self.0.is_empty() || !matches!(raw.work, RawWork::Kernel(_)) {
            return Some((raw, None));
        }
        match self.0.remove(&raw.correlation) {
            Some(Waiting::Both) => {
                self.0.insert(raw.correlation, Waiting::Counts(raw));
                None
            }
            Some(Waiting::Record(Some(counts))) => {
                let Counts { span, values } = *counts;
                Some((RawOp { start: span.start, end: span.end, ..raw }, Some(values)))
            }
            _ => Some((raw, None)),
        }
    }
}

impl Timeline {
    pub(super) fn expect_counts(&mut self, correlation: u32) {
        self.counting.0.insert(correlation, Waiting::Both);
    }

    pub(super) fn add_counts(
        &mut self,
        correlation: u32,
        counts: Option<Box<Counts>>,
        now: Timestamp,
    ) {
        if let Some(Waiting::Counts(raw)) =
            self.counting.0.insert(correlation, Waiting::Record(counts))
        {
            self.operation(raw, now);
        }
    }
}
