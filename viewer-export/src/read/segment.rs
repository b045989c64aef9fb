//! Turns the packets of one segment into events, by following Perfetto's incremental state.

use std::cell::Cell;

use rustc_hash::FxHashMap;
use tracer_events::{Event, ProcessKey, Timestamp};

use super::json::known;
use crate::decode::wire::Envelope;
use crate::decode::{Damage, Fault, Interned, Notes, Read, Slice, TrackEvent};
use crate::kinds::{self, VOCABULARY};
use crate::proto::{BYTES_PER_ENTRY, Extension, SLICE_END, TracePacket};
use crate::track::Track;
use crate::vocabulary::Category;

/// The writer begins a new segment at a fraction of this.
const MAX_TABLE_BYTES: usize = 128 << 20;

pub struct Segment {
    /// Perfetto's id for its state.
    pub sequence: u32,
    process: ProcessKey,
    interned: Interned,
    /// `None` for a kind of track that we do not know.
    tracks: FxHashMap<u64, Option<Track>>,
    default_track: u64,
    /// `None` while it is not known.
    pub clock: Option<Timestamp>,
    /// An event that waits for its slice's end, which is the next track event.
    pub begun: Option<Event>,
    event: TrackEvent,
}

impl Segment {
    pub fn new(sequence: u32, process: ProcessKey) -> Self {
        Self {
            sequence,
            process,
            interned: Interned::default(),
            tracks: FxHashMap::default(),
            default_track: 0,
            clock: Some(Timestamp(0)),
            begun: None,
            event: TrackEvent::new(),
        }
    }

    /// After a gap, a slice has no time and no track until a packet sets them again.
    pub fn lose_position(&mut self) {
        (self.clock, self.default_track, self.begun) = (None, 0, None);
    }

    pub fn learn(
        &mut self,
        packet: TracePacket,
        own: &Extension,
        notes: &mut Notes,
    ) -> Result<(), String> {
        if packet.clock_snapshot.is_some() {
            self.clock = Some(Timestamp(0));
        }
        if let Some(defaults) = packet.trace_packet_defaults {
            self.default_track = defaults.track_event_defaults.map_or(0, |own| own.track_uuid);
        }
        if self.interned.bytes > MAX_TABLE_BYTES {
            return Err("a segment's names are over the limit of 128 MiB".into());
        }
        if let Some(data) = packet.interned_data {
            self.interned.add_text(*data, &VOCABULARY);
        }
        if let Some(stack) = &own.stack {
            self.interned.add_stack(&own.frames, stack);
        }
        if let (Some(role), Some(descriptor)) = (&own.track, packet.track_descriptor)
            && self.tracks.insert(descriptor.uuid, known(role, "track", notes)?).is_none()
        {
            self.interned.bytes += role.len() + BYTES_PER_ENTRY;
        }
        Ok(())
    }

    /// Passes over a slice that it cannot read, having noted why.
    #[inline(always)]
    pub fn read(
        &mut self,
        envelope: &Envelope,
        bytes: &[u8],
        notes: &mut Notes,
    ) -> Result<Option<Event>, &'static str> {
        let Self { event, interned, .. } = self;
        event.decode(bytes, &interned.arguments)?;
        let timestamp = envelope.timestamp.ok_or("a slice has no time")?;
        let at = if envelope.has_own_clock {
            Some(Timestamp(timestamp))
        } else {
            self.clock = self.clock.map(|clock| clock.plus(timestamp));
            self.clock
        };
        let track = self.tracks.get(&event.track_uuid.unwrap_or(self.default_track));
        let (Some(at), Some(track)) = (at, track) else {
            self.begun = None;
            notes.undefined();
            return Ok(None);
        };
        let Some(track) = track else { return Ok(None) };
        let category = interned.categories.place(event.category_iid).map(Category);
        if category.is_none() && event.category_iid != 0 {
            notes.unknown_word("category", &interned.categories, event.category_iid);
            return Ok(None);
        }
        if event.other_argument != 0 {
            notes.unknown_word("argument", &interned.arguments, event.other_argument);
            if !interned.arguments.unknown.contains_key(&event.other_argument) {
                return Ok(None);
            }
        }
        let fault = Cell::new(None);
        let slice = Slice { process: self.process, at, category, event, interned, fault };
        match kinds::read(track, &slice, &mut self.begun) {
            Read::Event(event) if slice.fault.get().is_none() => Ok(Some(event)),
            Read::Nothing if slice.fault.get().is_none() => Ok(None),
            read => Ok(explain(read, &slice, &mut self.begun, notes)),
        }
    }
}

/// Notes what kept a slice from being read wholly, and returns what can be kept of it.
#[cold]
fn explain(
    read: Read,
    slice: &Slice,
    begun: &mut Option<Event>,
    notes: &mut Notes,
) -> Option<Event> {
    match (slice.fault.get(), &read) {
        (Some(Fault::Undefined), _) => {
            notes.undefined();
            *begun = None;
            return None;
        }
        (Some(Fault::UnknownWord(word)), _) => notes.unknown("value", word),
        (None, Read::Unknown) => notes.unknown("slice", &slice.name().unwrap_or_default()),
        // Its beginning was passed over.
        (None, _) if slice.event.r#type == SLICE_END && notes.has_unknown() => {}
        (None, _) => notes.damaged(Damage::Unreadable(notes.offset)),
    }
    match read {
        Read::Event(event) => Some(event),
        _ => None,
    }
}
