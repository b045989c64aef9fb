//! Perfetto packets in, events out.

mod frames;
mod outline;
mod sequence;
mod slices;

use std::io::{self, BufRead};

use tracer_events::{Event, ProcessKey};

use self::frames::{Chunk, Frames};
pub use self::outline::{Outline, Section};
use self::sequence::Sequence;
use crate::FORMAT_VERSION;
use crate::proto::{THREADS_SEQUENCE, TracePacket};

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
    /// The current segment and the current aside. The processes of a file follow one another.
    sequences: [Option<(u32, Sequence)>; 2],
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
        Self { frames, chunk, sequences: [None, None], finished: false }
    }

    fn packet(&mut self) -> Result<Option<TracePacket>, ReadError> {
        loop {
            if let Some(packet) = self.chunk.next().map_err(|why| self.frames.damaged(why))? {
                return Ok(Some(packet));
            }
            match self.frames.next()? {
                Some(TracePacket { compressed_packets: Some(compressed), .. }) => {
                    self.chunk.load(&compressed).map_err(|why| self.frames.damaged(why))?;
                }
                other => return Ok(other),
            }
        }
    }

    fn event(&mut self) -> Result<Option<(ProcessKey, Event)>, ReadError> {
        while let Some(packet) = self.packet()? {
            let id = packet.trusted_packet_sequence_id & !THREADS_SEQUENCE;
            if let Some(header) = packet.tracer.as_ref().filter(|own| own.format_version.is_some())
            {
                self.sequences[usize::from(header.is_aside)] =
                    Some((id, Sequence::new(ProcessKey(header.process_key))));
                // An earlier process may have had the same id.
                self.sequences[usize::from(!header.is_aside)].take_if(|(other, _)| *other == id);
            }
            let mut sequences = self.sequences.iter_mut().flatten();
            let Some((_, sequence)) = sequences.find(|(known, _)| *known == id) else {
                if packet.tracer.is_none() && packet.track_event.is_none() {
                    continue; // It is void.
                }
                return Err(self.frames.damaged("a packet comes before its segment's header"));
            };
            if let Some(event) = sequence.read(packet).map_err(|why| self.frames.damaged(why))? {
                return Ok(Some((sequence.process, event)));
            }
        }
        Ok(None)
    }
}

impl<R: BufRead> Iterator for Reader<R> {
    type Item = Result<(ProcessKey, Event), ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = if self.finished { None } else { self.event().transpose() };
        self.finished = !matches!(next, Some(Ok(_)));
        next
    }
}
