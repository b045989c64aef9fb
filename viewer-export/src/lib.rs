//! Writes events as a Perfetto trace, and reads them back. `docs/format.md` describes the file.
//!
//! - A **chunk** is a packet that holds many others, compressed. No event spans two, so a file that
//!   is cut anywhere holds whole events.
//! - A **segment** is a run of one process's chunks. It opens with a header that resets interning,
//!   clocks and tracks, so reading can start there, and files can be concatenated.
//! - Frequent events are **slices** and counters, and are read back from those. The rest are
//!   **facts**: JSON in a packet field that Perfetto passes over. What is drawn for a fact is
//!   never read.
//! - A **provisional** packet stands by itself, so it can be **voided** in place once it no longer
//!   holds.
//! - Each packet's **label** has its number and a checksum, so that damage shows.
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

#[cfg(feature = "read")]
mod decode;
mod deprecated;
mod encode;
mod flow;
mod kinds;
mod label;
mod proto;
#[cfg(feature = "read")]
mod read;
mod track;
mod vocabulary;
mod write;

#[allow(deprecated)]
pub use deprecated::{Deflate, Piece};
pub use proto::FORMAT_VERSION;
#[cfg(feature = "read")]
pub use read::{BatchReader, Continuation, Outline, ReadError, Reader, Section, Tail};
pub use write::{FileSink, Packed, Packer, RawPacket, Sink, Writer, append_steps};
