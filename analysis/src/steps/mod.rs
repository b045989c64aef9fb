//! The steps of a program's main loop: from its ranges, or else from the repetition of what it
//! launches. `docs/steps.md` gives the method.
//!
//! Steps are known only when the trace has been read. So the one pass keeps a few bytes for each
//! operation in a journal, and the reports add up the steady steps from there.

mod calls;
mod choice;
mod cut;
mod edges;
mod finder;
pub(crate) mod gaps;
mod loops;
pub(crate) mod operations;
mod overtaking;
mod ranges;
mod repetition;
mod sequence;
mod steady;
mod symbols;

pub(crate) use self::finder::{StepFinder, failure_note};
pub(crate) use self::loops::median;
pub use self::sequence::{FoundBy, NumberedStep, Steps};
pub(crate) use self::steady::SteadySteps;
