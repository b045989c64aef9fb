//! Writes events as a Perfetto trace, and reads them back. `docs/format.md` describes the file.
//!
//! - A **segment** is one process's part of a file. It opens with a plain header packet that
//!   resets interning, clocks and tracks, so reading can start there, and files can be concatenated.
//! - A **chunk** is a `compressed_packets` packet. No event spans two, so a file that is cut
//!   anywhere holds whole events.
//! - Frequent events are **slices** and counters, and are read back from those. The rest are
//!   **facts**: JSON in a packet field that Perfetto passes over. What is drawn for a fact is
//!   never read.
//! - An **aside** stands by itself, on a sequence of its own, so it can be **voided** in place once
//!   it no longer holds.
//!
//! ```
//! use tracer_events::{End, Event, Process, ProcessKey};
//! use viewer_export::{Reader, Writer};
//!
//! let events = [Event::Process(Box::new(Process::default())), Event::End(End::default())];
//! let mut file = Vec::new();
//! let mut writer = Writer::new(&mut file, ProcessKey(7));
//! for event in &events {
//!     writer.write(event)?;
//! }
//! writer.flush()?;
//!
//! let read: Vec<_> = Reader::new(&file[..]).collect::<Result<_, _>>()?;
//! assert_eq!(read, events.map(|event| (ProcessKey(7), event)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

mod flow;
mod proto;
#[cfg(feature = "read")]
mod read;
mod track;
mod vocabulary;
mod write;

#[cfg(feature = "read")]
pub use read::{Outline, ReadError, Reader, Section};
pub use write::{Deflate, Packed, Packer, Piece, Sink, Writer};

/// Raised when an older reader would misread a newer file.
pub const FORMAT_VERSION: u32 = 3;
