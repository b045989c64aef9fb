//! Perfetto packets in, events out.

mod frames;
mod outline;
mod sequence;
mod slices;

use std::io::{self, BufRead};

use rustc_hash::FxHashMap;
use tracer_events::{Event, ProcessKey};

use self::frames::{Chunk, Frames};
pub use self::outline::Outline;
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
    sequences: FxHashMap<u32, Sequence>,
    finished: bool,
}

impl<R: BufRead> Reader<R> {
    pub fn new(input: R) -> Self {
        let (frames, chunk) = (Frames::new(input), Chunk::new());
        Self { frames, chunk, sequences: FxHashMap::default(), finished: false }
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
                self.sequences.insert(id, Sequence::new(ProcessKey(header.process_key)));
            }
            let Some(sequence) = self.sequences.get_mut(&id) else {
                return Err(self.frames.damaged("a packet comes before its segment's header"));
            };
            if let Some(event) = sequence.read(packet).map_err(|why| self.frames.damaged(why))? {
                let process = sequence.process;
                if matches!(event, Event::End(_)) {
                    self.sequences.remove(&id);
                }
                return Ok(Some((process, event)));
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
