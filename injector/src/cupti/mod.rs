//! All that touches CUPTI and the driver. Their structs become our types here and go no further.

mod activity;
mod apis;
mod arrays;
mod attention;
mod buffers;
mod callbacks;
mod client;
pub mod counters;
mod driver;
mod functions;
pub mod guest;
mod handles;
mod kinds;
pub mod library;
mod paging;
mod params;
mod resources;
mod targets;

pub use activity::{Activity, PoolNews, RawKernel, RawOp, RawWork};
pub use apis::{Apis, Launch};
pub use callbacks::CallState;
pub use client::Client;
pub use driver::Driver;
pub use library::Cupti;
