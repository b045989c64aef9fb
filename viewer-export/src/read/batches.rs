//! Reads a trace on several threads, and gives its events out in batches.

use std::io::BufRead;

use tracer_events::{Event, ProcessKey};

use super::decoder::Decoder;
use super::error::ReadError;
use super::processes::{Processes, Step};
use super::worker::{self, BATCH_EVENTS, Batches, Decoded, Worker};

/// So many steps are with each worker, so that none has to wait for its next.
const STEPS_AHEAD: usize = 2;

/// Gives the same events and errors as a [`Reader`](crate::Reader), in the same order, while other
/// threads decode the chunks that are still to come.
pub struct BatchReader<R> {
    processes: Processes<R>,
    decoder: Decoder,
    /// Events that are yet to be given out.
    batch: Vec<Event>,
}

/// Either stops the reading.
enum Stop<E> {
    Read(ReadError),
    Caller(E),
}

impl<R: BufRead> BatchReader<R> {
    /// For `input` that begins `offset` bytes into its file.
    pub fn from_offset(input: R, offset: u64) -> Self {
        Self {
            processes: Processes::new(input, offset),
            decoder: Decoder::new(),
            batch: Vec::new(),
        }
    }

    /// Starts so many threads beside this one. `each` takes the events of one process, and returns
    /// an empty vector, or better a batch that it is done with: a thread that decodes then drops
    /// those events, and uses their memory again.
    ///
    /// The outer error is the caller's own.
    pub fn read<E>(
        mut self,
        threads: usize,
        mut each: impl FnMut(ProcessKey, Vec<Event>) -> Result<Vec<Event>, E>,
    ) -> Result<Result<(), ReadError>, E> {
        let read = std::thread::scope(|scope| {
            let mut next = self.read_with(&worker::start(threads, scope), &mut each)?;
            while let Some(step) = next.map_err(Stop::Read)? {
                self.decode(&step, &mut each)?;
                next = self.processes.next();
            }
            Ok(())
        });
        let read = match read {
            Err(Stop::Caller(error)) => return Err(error),
            Err(Stop::Read(error)) => {
                self.decoder.verdict.release_end(&mut self.decoder.ready);
                self.batch.extend(self.decoder.ready.drain(..));
                Err(error)
            }
            Ok(()) => Ok(()),
        };
        self.flush(&mut each)?;
        Ok(read)
    }

    /// Goes on up to the first step that is not for workers, and returns that. Without labels, the
    /// verdict must count every event, and a packet may hold only one.
    fn read_with<E>(
        &mut self,
        workers: &[Worker],
        each: &mut impl FnMut(ProcessKey, Vec<Event>) -> Result<Vec<Event>, E>,
    ) -> Result<Result<Option<Step>, ReadError>, Stop<E>> {
        let is_for_workers = |step: &mut Step| match step {
            Step::Begin { has_labels, .. } => *has_labels && !workers.is_empty(),
            Step::Packet(packet) => packet.label.is_some(),
            Step::Damage(_) | Step::Finish(_) => true,
        };
        let (mut next, mut spare) = (self.processes.next(), Vec::new());
        let (mut given, mut taken) = (0, 0);
        loop {
            while given - taken < STEPS_AHEAD * workers.len()
                && let Some(step) = next.as_mut().ok().and_then(|one| one.take_if(is_for_workers))
            {
                // A worker that has panicked is noticed below.
                _ = workers[given % workers.len()].steps.send((step, std::mem::take(&mut spare)));
                (given, next) = (given + 1, self.processes.next());
            }
            if taken == given {
                return Ok(next);
            }
            let decoded = workers[taken % workers.len()].decoded.recv();
            spare = self.take(decoded.expect("a thread that decodes has panicked"), each)?;
            taken += 1;
        }
    }

    /// Returns batches that can be used again.
    fn take<E>(
        &mut self,
        Decoded { scanned, batches, clocks }: Decoded,
        each: &mut impl FnMut(ProcessKey, Vec<Event>) -> Result<Vec<Event>, E>,
    ) -> Result<Batches, Stop<E>> {
        let Decoder { segments, verdict, .. } = &self.decoder;
        match clocks {
            Some(clocks) if segments.are_between_events() && verdict.held_end().is_none() => {
                scanned.teach(&mut self.decoder);
                self.decoder.segments.set_clocks(clocks);
                self.flush(each).map_err(Stop::Caller)?;
                let given = batches.into_iter().filter(|batch| !batch.is_empty());
                given.map(|batch| each(self.decoder.key, batch).map_err(Stop::Caller)).collect()
            }
            _ => self.decode(&scanned.step, each).map(|()| batches),
        }
    }

    fn decode<E>(
        &mut self,
        step: &Step,
        each: &mut impl FnMut(ProcessKey, Vec<Event>) -> Result<Vec<Event>, E>,
    ) -> Result<(), Stop<E>> {
        if matches!(step, Step::Begin { .. }) {
            self.flush(each).map_err(Stop::Caller)?;
        }
        self.decoder.take(step).map_err(Stop::Read)?;
        loop {
            self.batch.extend(self.decoder.ready.drain(..));
            if self.decoder.chunk.is_empty() && self.batch.len() < BATCH_EVENTS {
                return Ok(());
            }
            while self.batch.len() < BATCH_EVENTS {
                match self.decoder.read_chunk() {
                    Ok(Some(event)) => self.batch.push(event),
                    Ok(None) => break,
                    Err(problem) => return Err(Stop::Read(self.decoder.damaged(problem))),
                }
            }
            if self.batch.len() >= BATCH_EVENTS {
                self.flush(each).map_err(Stop::Caller)?;
            }
        }
    }

    fn flush<E>(
        &mut self,
        each: &mut impl FnMut(ProcessKey, Vec<Event>) -> Result<Vec<Event>, E>,
    ) -> Result<(), E> {
        if !self.batch.is_empty() {
            self.batch = each(self.decoder.key, std::mem::take(&mut self.batch))?;
            self.batch.clear();
            self.batch.reserve_exact(BATCH_EVENTS);
        }
        Ok(())
    }
}
