//! Perfetto packets in, events out.

mod frames;
mod outline;
mod sequence;
mod slices;
mod wire;

use std::io::{self, BufRead};

use tracer_events::{Event, ProcessKey};

use self::frames::{Chunk, Frames};
pub use self::outline::{Outline, Section};
use self::sequence::Sequences;
use crate::FORMAT_VERSION;
use crate::proto::TracePacket;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the file is empty")]
    Empty,
    #[error("this is not a trace that tracer wrote")]
    Foreign,
    #[error(
        "the trace has format {version} and this tracer reads up to {FORMAT_VERSION}; upgrade it"
    )]
    Newer { version: u32 },
    #[error("the trace is damaged near byte {offset}: {problem}")]
    Damaged { offset: u64, problem: String },
}

/// The events of a trace in file order, each with its process. A file that was cut yields the
/// events before the cut; its process then lacks an [`Event::End`]. Reading stops at an error.
pub struct Reader<R> {
    frames: Frames<R>,
    chunk: Chunk,
    sequences: Sequences,
    finished: bool,
}

impl<R: BufRead> Reader<R> {
    /// For `input` that begins `offset` bytes into its file, as a [`Section`] does.
    pub fn from_offset(input: R, offset: u64) -> Self {
        let mut reader = Self::new(input);
        reader.frames.offset = offset;
        reader
    }

    /// How far into the file it has read.
    pub fn offset(&self) -> u64 {
        self.frames.offset
    }

    pub fn new(input: R) -> Self {
        let (frames, chunk) = (Frames::new(input), Chunk::new());
        Self { frames, chunk, sequences: Sequences::default(), finished: false }
    }

    #[inline]
    fn event(&mut self) -> Result<Option<(ProcessKey, Event)>, ReadError> {
        loop {
            let packet = if self.chunk.is_empty() {
                match self.frames.next()? {
                    None => return Ok(None),
                    Some(TracePacket { compressed_packets: Some(compressed), .. }) => {
                        self.chunk.load(&compressed).map_err(|why| self.frames.damaged(why))?;
                        continue;
                    }
                    Some(_) => &self.frames.body,
                }
            } else {
                self.chunk.next().map_err(|why| self.frames.damaged(why))?
            };
            match self.sequences.read(packet) {
                Ok(None) => {}
                read => return read.map_err(|why| self.frames.damaged(why)),
            }
        }
    }
}

impl<R: BufRead> Iterator for Reader<R> {
    type Item = Result<(ProcessKey, Event), ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.finished {
            return None;
        }
        let next = self.event().transpose();
        self.finished = !matches!(next, Some(Ok(_)));
        next
    }
}
