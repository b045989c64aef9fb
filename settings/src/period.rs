//! `TRACER_EVERY`: how often a capture window opens.

use std::time::Duration;

use crate::error::SettingError;
use crate::variables::{DURATION, EVERY, RANGE, START};
use crate::window::{Start, Window, duration};

/// From the start of one window to that of the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period(Duration);

impl Period {
    /// [`crate::Settings`] has refused a bad value. It is released, so it cannot hold this one.
    pub fn from_environment() -> Option<Self> {
        std::env::var(EVERY).ok()?.parse().ok()
    }

    pub fn length(self) -> Duration {
        self.0
    }

    pub(crate) fn check(self, window: &Window, start: Start) -> Result<(), SettingError> {
        let problem = if start != Start::Now || window.range.is_some() {
            let other = if start == Start::Now { RANGE } else { START };
            format!("{other} already says when a window opens; keep only one")
        } else if window.duration.is_none() {
            format!("it needs {DURATION}, which says how long each window lasts")
        } else if window.duration >= Some(self.0) {
            format!("each window must end before the next; give a shorter time as {DURATION}")
        } else {
            return Ok(());
        };
        Err(SettingError { variable: EVERY.into(), problem })
    }
}

impl std::str::FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        duration(text).map(Self)
    }
}
