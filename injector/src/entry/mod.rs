//! The symbols that we export: our own, and functions of other libraries whose place we take when
//! we are preloaded or linked.
//!
//! The latter run in every process of a traced tree, also before our constructor, so each passes its
//! call on unchanged unless this process is being traced.

#![cfg_attr(test, allow(dead_code))]

mod api;
mod cupti;
#[cfg(not(test))]
mod dlsym;
mod driver;
mod endings;
mod injection;
mod load;
mod mpi;
mod pytorch;
mod sanitizers;
