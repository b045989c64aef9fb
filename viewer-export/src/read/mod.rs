//! From a file's bytes to its events. In the order of that work:
//!
//! 1. `framing` splits the bytes into `packet`s.
//! 2. `processes` divides those among the processes, and `numbering` puts each one's in order.
//! 3. `chunk` inflates them, and `segment` turns what is inside into events.
//! 4. `verdict` says in a process's end what damage there was.
//! 5. `decoder` drives the last two, and a `worker` does so ahead of time on a thread of its own.
//! 6. `reader`, `batches` and `outline` drive all that, and `tail` does for a file that is still growing.

mod batches;
mod chunk;
mod decoder;
mod error;
mod framing;
mod json;
mod numbering;
mod outline;
mod packet;
mod processes;
mod reader;
mod segment;
mod segments;
mod tail;
mod verdict;
mod worker;

pub use self::batches::BatchReader;
pub use self::error::ReadError;
pub use self::outline::{Outline, Section};
pub use self::reader::Reader;
pub use self::tail::{Continuation, Tail};
