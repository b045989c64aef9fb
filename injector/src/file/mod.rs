//! From events to the disk. The writer's thread encodes (`journal`), and another (`disk`)
//! compresses, keeps to the size limit (`store`) and writes (`output`).

mod disk;
mod effort;
mod journal;
mod output;
mod store;

pub use journal::Journal;
pub use output::Output;
