//! MPI, through wrappers of its C functions. They work from the program's first MPI call, which often
//! comes before CUDA starts.

mod call;
mod communicators;
mod context;
mod function;
mod library;
mod requests;
mod sizes;
mod transfers;

pub use self::call::record;
pub use self::function::{Arguments, Completes, Function, Operation, Size};
pub use self::library::{follow, say_if_unreached};
