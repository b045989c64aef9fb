//! Hardware counters: sampled over a whole GPU, or exact for one kernel.

mod catalogue;
mod exact;
mod library;
mod listing;
mod plan;
mod presets;
mod run;
mod sampler;

pub use exact::{Exact, Turn};
pub use listing::list;
pub use sampler::Sampler;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Sampled,
    Exact,
}
