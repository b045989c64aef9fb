//! The `TRACER_*` settings. The library and `tracer run` both read them here, so the command
//! refuses exactly what the library would.
#![forbid(unsafe_code)]

pub mod control;
mod counters;
pub mod cupti_search;
mod error;
mod host_rate;
mod identity;
mod job;
mod limit;
mod numbers;
mod output;
mod period;
mod record;
mod settings;
pub mod spelling;
mod variables;
mod window;

pub use counters::{Counters, Metric, PRESETS, Preset};
pub use error::SettingError;
pub use host_rate::HostRate;
pub use identity::Identity;
pub use job::Job;
pub use limit::{Keep, Limit};
pub use numbers::Numbers;
pub use output::{NEXT_SUFFIX, OutputPattern, create_unused};
pub use period::Period;
pub use record::{LaterPart, Part, Parts};
pub use settings::Settings;
pub use variables::*;
pub use window::{Pattern, Start, Window, duration};
