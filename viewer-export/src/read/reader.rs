//! Perfetto packets in, events out.

use std::io::{self, BufRead};
use std::ops::Range;
use std::panic::{RefUnwindSafe, UnwindSafe};

use tracer_events::{End, Event, Process, ProcessKey};

use super::decoder::Decoder;
use super::error::ReadError;
use super::packet::Packet;
use super::processes::{Processes, Step};
use super::verdict::Verdict;

/// The events of a trace in the order in which they were written, each with its process.
///
/// - A file that was cut yields the events before the cut. Its process lacks an [`Event::End`].
/// - Where a chunk is missing, doubled or out of order, the rest is read, each event once. The
///   `failure` of the process's end says what is wrong, or without an end an [`Event::Warning`].
/// - What only a newer version knows is passed over, and one [`Event::NotRecorded`] says so.
/// - Reading stops at an error, as when bytes have changed.
pub struct Reader<R> {
    processes: Processes<R>,
    decoder: Decoder,
    /// It is given out after the events that are ready.
    error: Option<ReadError>,
    has_stopped: bool,
    /// The bytes of the last process that was read to its last packet.
    finished: Option<Range<u64>>,
}

// Only the `io::Error` in `error` is not, and that is never looked into.
impl<R: UnwindSafe> UnwindSafe for Reader<R> {}
impl<R: RefUnwindSafe> RefUnwindSafe for Reader<R> {}

/// What one process says about itself.
pub struct Skimmed {
    pub key: ProcessKey,
    pub bytes: Range<u64>,
    pub process: Option<Process>,
    pub end: Option<End>,
    pub is_damaged: bool,
}

impl<R: BufRead> Reader<R> {
    pub fn new(input: R) -> Self {
        Self::from_offset(input, 0)
    }

    /// For `input` that begins `offset` bytes into its file, as a [`crate::Section`] does.
    pub fn from_offset(input: R, offset: u64) -> Self {
        Self {
            processes: Processes::new(input, offset),
            decoder: Decoder::new(),
            error: None,
            has_stopped: false,
            finished: None,
        }
    }

    /// How far into the file it has read.
    pub fn offset(&self) -> u64 {
        self.processes.framing.whole_bytes
    }

    /// Reads the next process, without inflating more than it takes to know that it is whole.
    pub(super) fn skim_process(&mut self) -> Result<Option<Skimmed>, ReadError> {
        self.decoder.skims = true;
        let (mut process, mut end) = (None, None);
        while !self.has_stopped {
            if self.decoder.chunk.is_empty() {
                self.take_step()?;
            } else {
                self.decoder.read_chunk().map_err(|problem| self.decoder.damaged(problem))?;
            }
            for event in self.decoder.ready.drain(..) {
                match event {
                    Event::Process(began) if process.is_none() => process = Some(*began),
                    Event::End(ended) => end = Some(ended),
                    _ => {}
                }
            }
            if let Some(bytes) = self.finished.take() {
                let is_damaged = self.decoder.verdict.notes.damage.is_some();
                return Ok(Some(Skimmed {
                    key: self.decoder.key,
                    bytes,
                    process,
                    end,
                    is_damaged,
                }));
            }
        }
        Ok(None)
    }

    #[inline(never)]
    fn take_step(&mut self) -> Result<(), ReadError> {
        let Some(step) = self.processes.next()? else {
            self.has_stopped = true;
            return Ok(());
        };
        if let Step::Finish(bytes) = &step {
            self.finished = Some(bytes.clone());
        }
        self.decoder.take(&step)
    }

    #[cold]
    fn stop(&mut self, error: ReadError) {
        self.decoder.verdict.release_end(&mut self.decoder.ready);
        (self.error, self.has_stopped) = (Some(error), true);
    }
}

/// For packets that the caller has framed.
impl Reader<io::Empty> {
    /// Gives `each` the events that `packet` makes due, but for the process's end.
    pub(super) fn take_packet(
        &mut self,
        packet: Packet,
        mut each: impl FnMut(Event),
    ) -> Result<(), ReadError> {
        self.processes.add(packet)?;
        while self.processes.has_step() {
            self.take_step()?;
            self.decoder.drain(&mut each)?;
        }
        Ok(())
    }

    pub(super) fn held_end(&self) -> Option<&End> {
        self.decoder.verdict.held_end()
    }

    /// Of provisional packets, which need no others.
    pub(super) fn events_of(packets: Vec<Packet>) -> Result<Vec<Event>, ReadError> {
        let (mut decoder, mut events) = (Decoder::new(), Vec::new());
        decoder.verdict = Verdict::new(true);
        for packet in packets {
            decoder.take(&Step::Packet(packet))?;
            decoder.drain(&mut |event| events.push(event))?;
        }
        events.extend(decoder.verdict.held_end().cloned().map(Event::End));
        Ok(events)
    }
}

impl<R: BufRead> Iterator for Reader<R> {
    type Item = Result<(ProcessKey, Event), ReadError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if !self.decoder.ready.is_empty() {
                return self.decoder.ready.pop_front().map(|event| Ok((self.decoder.key, event)));
            } else if self.has_stopped {
                return self.error.take().map(Err);
            } else if self.decoder.chunk.is_empty() {
                self.take_step().unwrap_or_else(|error| self.stop(error));
                continue;
            }
            match self.decoder.read_chunk() {
                Ok(Some(event)) => return Some(Ok((self.decoder.key, event))),
                Ok(None) => {}
                Err(problem) => self.stop(self.decoder.damaged(problem)),
            }
        }
    }
}
