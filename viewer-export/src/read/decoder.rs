//! Turns the steps of a file into events. It holds all that one packet leaves to the next.

use std::collections::VecDeque;

use tracer_events::{Event, ProcessKey};

use super::chunk::Chunk;
use super::error::ReadError;
use super::json::known;
use super::packet::{Content, Packet};
use super::processes::Step;
use super::segments::Segments;
use super::verdict::Verdict;
use crate::decode::Damage;

pub struct Decoder {
    pub chunk: Chunk,
    pub segments: Segments,
    pub key: ProcessKey,
    /// The number of the segment that is being read.
    segment: u32,
    pub verdict: Verdict,
    pub ready: VecDeque<Event>,
    /// Chunks that their labels vouch for are not inflated.
    pub skims: bool,
}

impl Decoder {
    pub fn new() -> Self {
        Self {
            chunk: Chunk::new(),
            segments: Segments::default(),
            key: ProcessKey(0),
            segment: 0,
            verdict: Verdict::default(),
            ready: VecDeque::new(),
            skims: false,
        }
    }

    /// The step's events are then ready, or in the chunk.
    pub fn take(&mut self, step: &Step) -> Result<(), ReadError> {
        match step {
            &Step::Begin { key, has_labels } => {
                (self.key, self.verdict) = (key, Verdict::new(has_labels));
            }
            Step::Packet(packet) => self.open(packet).map_err(|problem| self.damaged(problem))?,
            Step::Damage(damage) => self.note(*damage),
            Step::Finish(_) => self.verdict.finish(&mut self.ready),
        }
        Ok(())
    }

    /// The next event of the chunk that can be given out at once. Others become ready.
    #[inline(always)]
    pub fn read_chunk(&mut self) -> Result<Option<Event>, String> {
        while !self.chunk.is_empty() {
            if let Some(event) = self.segments.read(self.chunk.next()?, &mut self.verdict.notes)? {
                if self.verdict.lets_pass(&event) {
                    return Ok(Some(event));
                }
                self.verdict.add(event, &mut self.ready);
                break;
            }
        }
        Ok(None)
    }

    /// Gives `each` all the events of the last step.
    pub fn drain(&mut self, each: &mut impl FnMut(Event)) -> Result<(), ReadError> {
        loop {
            self.ready.drain(..).for_each(&mut *each);
            if self.chunk.is_empty() {
                return Ok(());
            }
            while let Some(event) = self.read_chunk().map_err(|problem| self.damaged(problem))? {
                each(event);
            }
        }
    }

    fn note(&mut self, damage: Damage) {
        self.verdict.notes.damaged(damage);
        if damage.is_gap() {
            self.segments.lose_position();
        }
    }

    /// Comes ahead of anything that is read from `packet`.
    pub fn move_to(&mut self, packet: &Packet) {
        self.verdict.notes.offset = packet.bytes.start;
        if let Some(label) = packet.label.filter(|label| label.group == 0)
            && label.segment != std::mem::replace(&mut self.segment, label.segment)
        {
            // Its header may be missing, and its ids must not stand for the last segment's names.
            self.segments.lose_segment();
        }
    }

    fn open(&mut self, packet: &Packet) -> Result<(), String> {
        self.move_to(packet);
        let notes = &mut self.verdict.notes;
        let event = match &packet.content {
            Content::Chunk(_) if self.skims && packet.label.is_some() => None,
            Content::Chunk(range) => return Ok(self.chunk.load(&packet.body[range.clone()])?),
            Content::Header { .. } | Content::Inflated => {
                self.segments.read(&packet.body, notes)?
            }
            Content::Fact { json, sequence } => {
                if packet.label.is_none() && !self.segments.has(*sequence) {
                    notes.undefined();
                }
                known(json, "event", notes)?
            }
            Content::Unknown(field) if packet.label.is_some() => {
                notes.unknown("field", &field.to_string());
                None
            }
            Content::Unknown(_) => {
                self.note(Damage::Unreadable(packet.bytes.start));
                None
            }
            Content::Void => None,
        };
        match event {
            Some(event) if self.verdict.lets_pass(&event) => self.ready.push_back(event),
            Some(event) => self.verdict.add(event, &mut self.ready),
            None => {}
        }
        Ok(())
    }

    pub fn damaged(&self, problem: String) -> ReadError {
        ReadError::Damaged { offset: self.verdict.notes.offset, problem }
    }
}
