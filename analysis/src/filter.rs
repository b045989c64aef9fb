//! Which part of a trace a summary is about.

use std::sync::Arc;

use tracer_events::{Span, Timestamp};

pub type Matcher = Arc<dyn Fn(&str) -> bool + Send + Sync>;

#[derive(Clone)]
pub struct Filter {
    pub time: Span,
    /// Keeps the calls inside these NVTX ranges, and the work that they launch.
    pub range: Option<Matcher>,
    /// Keeps the operations and calls with these names.
    pub name: Option<Matcher>,
}

impl Default for Filter {
    fn default() -> Self {
        Self { time: Span::new(Timestamp(0), Timestamp(u64::MAX)), range: None, name: None }
    }
}

impl Filter {
    pub(crate) fn has_time(&self, at: Timestamp) -> bool {
        (self.time.start..=self.time.end).contains(&at)
    }

    /// The part from `start` to `end` that it keeps.
    pub(crate) fn clip(&self, start: Timestamp, end: Timestamp) -> Span {
        Span::new(start.max(self.time.start), end.min(self.time.end))
    }
}
