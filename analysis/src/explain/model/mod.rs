//! The dependency graph of the windows, and its replay.

pub mod by_matching;
pub mod by_order;
pub mod effects;
pub mod gpu_edges;
pub mod graph;
mod host_edges;
pub mod host_time;
pub mod job;
mod latency;
pub mod meetings;
mod points;
pub mod process;
mod queue;
mod ranks;
pub mod shared_gpus;
mod streams;
mod tracer_cost;
