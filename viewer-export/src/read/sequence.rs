//! Undoes Perfetto's incremental state, as `write/sequence.rs` builds it.

use prost::Message;
use rustc_hash::FxHashMap;
use tracer_events::{Dim3, Event, Name, ProcessKey, Timestamp};

use super::slices::{self, Slice};
use super::wire::{Envelope, TrackEvent};
use crate::proto::{self, InternedData, THREADS_SEQUENCE, TracePacket};
use crate::track::Track;
use crate::vocabulary::{Arg, Category, Word};

/// The writer begins a new segment at a fraction of this.
const MAX_TABLE_BYTES: usize = 128 << 20;
const BYTES_PER_ENTRY: usize = 64;

#[derive(Default)]
pub struct Interned {
    pub categories: FxHashMap<u64, Category>,
    /// The iid of each [`Arg`], or 0.
    pub args: Vec<u64>,
    pub names: FxHashMap<u64, Name>,
    pub strings: FxHashMap<u64, Name>,
    /// Those of the strings that are `x,y,z`.
    pub dims: FxHashMap<u64, Dim3>,
}

impl Interned {
    fn add(&mut self, data: InternedData) {
        fn known<T: Word>(entry: proto::InternedString) -> Option<(u64, T)> {
            Some((entry.iid, T::from_word(&entry.text)?))
        }
        let text = |entry: proto::InternedString| (entry.iid, entry.text.into());
        self.categories.extend(data.event_categories.into_iter().filter_map(known));
        self.args.resize(Arg::ALL.len(), 0);
        for (iid, arg) in data.debug_annotation_names.into_iter().filter_map(known::<Arg>) {
            self.args[arg as usize] = iid;
        }
        let dims = |entry: &proto::InternedString| {
            let mut sizes = entry.text.split(',').map(|size| size.parse().ok());
            Some((entry.iid, [sizes.next()??, sizes.next()??, sizes.next()??]))
        };
        self.dims.extend(data.debug_annotation_string_values.iter().filter_map(dims));
        self.names.extend(data.event_names.into_iter().map(text));
        self.strings.extend(data.debug_annotation_string_values.into_iter().map(text));
    }
}

/// The current segment and the current aside, with their ids. A file's processes follow one another.
#[derive(Default)]
pub struct Sequences([Option<(u32, Sequence)>; 2]);

impl Sequences {
    #[inline]
    pub fn read(&mut self, packet: &[u8]) -> Result<Option<(ProcessKey, Event)>, String> {
        let envelope = Envelope::decode(packet)?;
        let id = envelope.sequence & !THREADS_SEQUENCE;
        let rest = envelope.has_more.then(|| self.decode_rest(id, packet)).transpose()?;
        let Some((_, sequence)) = self.0.iter_mut().flatten().find(|(known, _)| *known == id)
        else {
            let is_void =
                envelope.track_event.is_none() && rest.is_none_or(|rest| rest.tracer.is_none());
            return if is_void {
                Ok(None)
            } else {
                Err("a packet comes before its segment's header".into())
            };
        };
        if let Some(fact) = rest.map(|rest| sequence.learn(*rest)).transpose()?.flatten() {
            return Ok(Some((sequence.process, *fact)));
        }
        let Some(bytes) = envelope.track_event else { return Ok(None) };
        let process = sequence.process;
        sequence.read(&envelope, bytes).map(|event| event.map(|event| (process, event)))
    }

    #[cold]
    fn decode_rest(&mut self, id: u32, packet: &[u8]) -> Result<Box<TracePacket>, String> {
        let packet = TracePacket::decode(packet).map_err(|error| error.to_string())?;
        if packet.compressed_packets.is_some() {
            return Err("a chunk holds another chunk".into());
        }
        if let Some(header) = packet.tracer.as_ref().filter(|own| own.format_version.is_some()) {
            self.0[usize::from(header.is_aside)] =
                Some((id, Sequence::new(ProcessKey(header.process_key))));
            // An earlier process may have had the same id.
            self.0[usize::from(!header.is_aside)].take_if(|(other, _)| *other == id);
        }
        Ok(Box::new(packet))
    }
}

/// The state of one segment.
struct Sequence {
    process: ProcessKey,
    interned: Interned,
    tracks: FxHashMap<u64, Track>,
    /// What the names and tracks take up.
    table_bytes: usize,
    default_track: u64,
    clock: Timestamp,
    /// A GPU operation or idle time, waiting for its end in the next track event.
    begun: Option<Event>,
    event: TrackEvent,
}

impl Sequence {
    fn new(process: ProcessKey) -> Self {
        Self {
            process,
            interned: Interned::default(),
            tracks: FxHashMap::default(),
            table_bytes: 0,
            default_track: 0,
            clock: Timestamp(0),
            begun: None,
            event: TrackEvent::default(),
        }
    }

    /// Returns its fact, if it has one.
    #[cold]
    fn learn(&mut self, packet: TracePacket) -> Result<Option<Box<Event>>, String> {
        if packet.clock_snapshot.is_some() {
            self.clock = Timestamp(0);
        }
        if let Some(defaults) = packet.trace_packet_defaults {
            self.default_track = defaults.track_event_defaults.map_or(0, |own| own.track_uuid);
        }
        if self.table_bytes > MAX_TABLE_BYTES {
            return Err("a segment's names are over the limit of 128 MiB".into());
        }
        if let Some(data) = packet.interned_data {
            let tables = [
                &data.event_categories,
                &data.debug_annotation_names,
                &data.event_names,
                &data.debug_annotation_string_values,
            ];
            self.table_bytes += tables
                .into_iter()
                .flatten()
                .map(|entry| entry.text.len() + BYTES_PER_ENTRY)
                .sum::<usize>();
            self.interned.add(*data);
        }
        if let Some(own) = packet.tracer {
            if let Some((track, descriptor)) = own.track.zip(packet.track_descriptor) {
                let role = serde_json::from_str(&track).map_err(|error| error.to_string())?;
                if self.tracks.insert(descriptor.uuid, role).is_none() {
                    self.table_bytes += track.len() + BYTES_PER_ENTRY;
                }
            }
            let fact = own.fact.map(|fact| serde_json::from_str(&fact));
            return fact.transpose().map_err(|error| error.to_string());
        }
        Ok(None)
    }

    #[inline]
    fn read(&mut self, envelope: &Envelope, bytes: &[u8]) -> Result<Option<Event>, String> {
        let event = &mut self.event;
        event.decode(bytes)?;
        let timestamp = envelope.timestamp.ok_or("a slice has no time")?;
        let at = if envelope.has_own_clock {
            Timestamp(timestamp)
        } else {
            self.clock = self.clock.plus(timestamp);
            self.clock
        };
        let uuid = event.track_uuid.unwrap_or(self.default_track);
        let track = self.tracks.get(&uuid).ok_or("a slice is on an undeclared track")?;
        let slice = Slice { process: self.process, at, event, interned: &self.interned };
        slices::read(track, &slice, &mut self.begun)
    }
}
