//! Decodes one of every few chunks of a file, on a thread of its own.
//!
//! A chunk needs the names, stacks and tracks that earlier ones defined. So each worker first picks
//! the definitions out of its chunk, which is quick, and passes them on to the others. Each keeps
//! tables of its own, so no two count references to the same name.
//!
//! The writer sets the clock anew in each chunk, and lets no event span two. A worker relies on
//! neither. It starts each chunk without a clock, and leaves to the file's own decoder any chunk
//! that does not read cleanly like that.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Scope};

use tracer_events::Event;

use super::chunk::split_packet;
use super::decoder::Decoder;
use super::packet::{Content, Packet, defines_nothing};
use super::processes::Step;
use super::segments::Clocks;
use crate::decode::Notes;
use crate::decode::wire::Envelope;

/// A few events that wait for their turn keep their whole batch in memory, so batches are small.
pub const BATCH_EVENTS: usize = 1024;
/// Of one chunk. The writer's have under half as many.
const MOST_BATCHES: usize = 64;
/// A worker that is given more than it fills would pile them up.
const MOST_SPARE: usize = 16;

pub type Batches = Vec<Vec<Event>>;

/// A step, with what it takes to follow it without decoding its events.
pub struct Scanned {
    pub step: Step,
    /// The packets of its chunk that later ones may depend on.
    definitions: Vec<u8>,
}

pub struct Decoded {
    pub scanned: Arc<Scanned>,
    pub batches: Batches,
    /// After its last event. `None` unless it is a chunk that read cleanly, and `batches` hold all of it.
    pub clocks: Option<Clocks>,
}

pub struct Worker {
    /// Each step comes with batches to clear and fill.
    pub steps: Sender<(Step, Batches)>,
    pub decoded: Receiver<Decoded>,
}

fn chunk_of(step: &Step) -> Option<(&Packet, &[u8])> {
    let Step::Packet(packet) = step else { return None };
    let Content::Chunk(range) = &packet.content else { return None };
    Some((packet, &packet.body[range.clone()]))
}

/// It stops where decoding would.
fn definitions(mut packets: &[u8]) -> Vec<u8> {
    let mut found = Vec::new();
    while let from = packets
        && let Ok(packet) = split_packet(&mut packets)
        && let Ok(envelope) = Envelope::decode(packet)
    {
        if envelope.has_more && !defines_nothing(packet) {
            found.extend(&from[..from.len() - packets.len()]);
        }
    }
    found
}

impl Scanned {
    /// Leaves `decoder` with the tables that it would have after this step. Errors are left out,
    /// since the file's own decoder meets them in the step itself, and reading stops there.
    pub fn teach(&self, decoder: &mut Decoder) {
        let Some((packet, _)) = chunk_of(&self.step) else {
            _ = decoder.take(&self.step);
            return decoder.ready.clear();
        };
        decoder.move_to(packet);
        let mut packets = &self.definitions[..];
        while let Ok(packet) = split_packet(&mut packets)
            && decoder.segments.skim(packet, &mut decoder.verdict.notes).is_ok()
        {}
    }
}

/// Reads the chunk that is loaded, and returns the clocks if nothing is unusual about it.
fn decode(
    decoder: &mut Decoder,
    packet: &Packet,
    spare: &mut Batches,
    batches: &mut Batches,
) -> Option<Clocks> {
    decoder.move_to(packet);
    decoder.segments.take_clocks();
    let (mut notes, mut is_usual) = (Notes::new(true), true);
    while !decoder.chunk.is_empty() {
        let mut batch = spare.pop().unwrap_or_default();
        batch.clear();
        batch.reserve_exact(BATCH_EVENTS);
        while batch.len() < BATCH_EVENTS && !decoder.chunk.is_empty() {
            match decoder.segments.read(decoder.chunk.next().ok()?, &mut notes).ok()? {
                // These are for the verdict.
                Some(Event::Process(_) | Event::End(_)) => is_usual = false,
                Some(event) => batch.push(event),
                None => {}
            }
        }
        is_usual &= batches.len() < MOST_BATCHES;
        if is_usual { batches.push(batch) } else { spare.push(batch) }
    }
    let is_clean = notes.damage.is_none() && !notes.has_unknown();
    (is_usual && is_clean && decoder.segments.are_between_events())
        .then(|| decoder.segments.take_clocks())
}

/// The steps that the other workers have had since one's last, in their order.
type Missed = VecDeque<Arc<Scanned>>;

struct Ring {
    workers: usize,
    previous: Receiver<Missed>,
    next: Sender<Missed>,
}

impl Ring {
    /// `None` if another worker has stopped.
    fn exchange(&self, own: &Arc<Scanned>) -> Option<Missed> {
        let missed = self.previous.recv().ok()?;
        let mut onward = missed.clone();
        onward.push_back(own.clone());
        if onward.len() == self.workers {
            onward.pop_front();
        }
        // The next may have had its last step.
        _ = self.next.send(onward);
        Some(missed)
    }
}

fn work(ring: &Ring, steps: Receiver<(Step, Batches)>, decoded: &Sender<Decoded>) -> Option<()> {
    let (mut decoder, mut spare) = (Decoder::new(), Batches::new());
    for (step, spent) in steps {
        let is_loaded = chunk_of(&step).is_some_and(|(_, bytes)| decoder.chunk.load(bytes).is_ok());
        let definitions = if is_loaded { definitions(decoder.chunk.unread()) } else { Vec::new() };
        let scanned = Arc::new(Scanned { step, definitions });
        for missed in ring.exchange(&scanned)? {
            missed.teach(&mut decoder);
        }
        spare.extend(spent);
        spare.truncate(MOST_SPARE);
        let mut batches = Batches::new();
        let clocks = match chunk_of(&scanned.step) {
            Some((packet, _)) if is_loaded => {
                decode(&mut decoder, packet, &mut spare, &mut batches)
            }
            _ => {
                scanned.teach(&mut decoder);
                None
            }
        };
        decoded.send(Decoded { scanned, batches, clocks }).ok()?;
    }
    Some(())
}

/// They must be given the steps of a file in turns, from the first on. They stop once they are dropped.
pub fn start<'scope>(count: usize, scope: &'scope Scope<'scope, '_>) -> Vec<Worker> {
    let (mut senders, receivers): (Vec<_>, Vec<_>) = (0..count).map(|_| mpsc::channel()).unzip();
    if let Some(first) = senders.first() {
        _ = first.send(Missed::new());
        senders.rotate_left(1);
    }
    let start = |(next, previous)| {
        let ring = Ring { workers: count, previous, next };
        let ((steps, given), (done, decoded)) = (mpsc::channel(), mpsc::channel());
        let thread = thread::Builder::new().name("decode".into());
        thread.spawn_scoped(scope, move || work(&ring, given, &done)).ok()?;
        Some(Worker { steps, decoded })
    };
    // Where threads are scarce, the file's own decoder does all.
    senders.into_iter().zip(receivers).map(start).collect::<Option<_>>().unwrap_or_default()
}
