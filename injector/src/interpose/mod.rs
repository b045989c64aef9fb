//! Functions of other libraries that we take the place of when we are preloaded or linked.
//!
//! They run in every process of a traced tree, also before our constructor, so each passes its call
//! on unchanged unless this process is being traced.

#![cfg_attr(test, allow(dead_code))]

mod cupti;
mod endings;
mod lookup;

pub use endings::find_real_functions;
pub use lookup::symbol;
