//! Gives each packet inside a chunk to the segment that it belongs to.

use prost::Message;
use tracer_events::{Event, ProcessKey, Timestamp};

use super::json::known;
use super::segment::Segment;
use crate::decode::Notes;
use crate::decode::wire::Envelope;
use crate::proto::{THREADS_SEQUENCE, TracePacket};

/// The current segment and the current provisional one. A file's processes follow one another.
#[derive(Default)]
pub struct Segments([Option<Segment>; 2]);

/// Those of the two segments, as far as they are known.
pub type Clocks = [Option<Timestamp>; 2];

impl Segments {
    #[inline(always)]
    pub fn read(&mut self, packet: &[u8], notes: &mut Notes) -> Result<Option<Event>, String> {
        let envelope = Envelope::decode(packet)?;
        let id = envelope.sequence & !THREADS_SEQUENCE;
        if envelope.has_more
            && let Some(json) = self.learn(id, packet, notes)?
        {
            return known(&json, "event", notes);
        }
        let Some(bytes) = envelope.track_event else { return Ok(None) };
        match self.find(id) {
            Some(segment) => Ok(segment.read(&envelope, bytes, notes)?),
            None => {
                notes.undefined();
                Ok(None)
            }
        }
    }

    #[inline]
    fn find(&mut self, sequence: u32) -> Option<&mut Segment> {
        self.0.iter_mut().flatten().find(|segment| segment.sequence == sequence)
    }

    pub fn has(&mut self, sequence: u32) -> bool {
        self.find(sequence).is_some()
    }

    pub fn lose_position(&mut self) {
        self.0.iter_mut().flatten().for_each(Segment::lose_position);
    }

    pub fn lose_segment(&mut self) {
        self.0[0] = None;
    }

    /// Whether no slice waits for its end.
    pub fn are_between_events(&self) -> bool {
        self.0.iter().flatten().all(|segment| segment.begun.is_none())
    }

    /// Forgets all that the track events so far have left behind, and returns the clocks.
    pub fn take_clocks(&mut self) -> Clocks {
        self.0.each_mut().map(|segment| {
            let segment = segment.as_mut()?;
            segment.begun = None;
            segment.clock.take()
        })
    }

    /// One that is not known stays as it is.
    pub fn set_clocks(&mut self, clocks: Clocks) {
        for (segment, clock) in self.0.iter_mut().zip(clocks) {
            if let Some(segment) = segment {
                segment.clock = clock.or(segment.clock);
            }
        }
    }

    /// Takes note of what a packet defines, and passes over its event.
    pub fn skim(&mut self, packet: &[u8], notes: &mut Notes) -> Result<(), String> {
        let id = Envelope::decode(packet)?.sequence & !THREADS_SEQUENCE;
        self.learn(id, packet, notes).map(drop)
    }

    /// Takes note of all but a packet's track event, and returns its fact.
    #[cold]
    fn learn(
        &mut self,
        id: u32,
        packet: &[u8],
        notes: &mut Notes,
    ) -> Result<Option<String>, String> {
        let mut packet = TracePacket::decode(packet).map_err(|error| error.to_string())?;
        if packet.compressed_packets.is_some() {
            return Err("a chunk holds another chunk".into());
        }
        let own = packet.tracer.take().or(packet.old_tracer.take());
        let own = own.map(|boxed| *boxed).unwrap_or_default();
        if own.format_version.is_some() {
            let slot = usize::from(own.is_provisional);
            self.0[slot] = Some(Segment::new(id, ProcessKey(own.process_key)));
            // An earlier process may have had the same id.
            self.0[1 - slot].take_if(|other| other.sequence == id);
        }
        match self.find(id) {
            Some(segment) => segment.learn(packet, &own, notes)?,
            None if own.fact.is_some() || own.track.is_some() => notes.undefined(),
            None => {}
        }
        Ok(own.fact)
    }
}
