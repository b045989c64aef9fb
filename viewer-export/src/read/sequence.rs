//! Undoes Perfetto's incremental state, as `write/sequence.rs` builds it.

use rustc_hash::FxHashMap;
use tracer_events::{Event, Name, ProcessKey, Timestamp};

use super::slices::{self, Slice};
use crate::proto::{self, InternedData, TracePacket};
use crate::track::Track;
use crate::vocabulary::{Arg, Category, Word};

/// The writer begins a new segment at a fraction of this.
const MAX_TABLE_BYTES: usize = 128 << 20;
const BYTES_PER_ENTRY: usize = 64;

#[derive(Default)]
pub struct Interned {
    pub categories: FxHashMap<u64, Category>,
    pub args: FxHashMap<u64, Arg>,
    pub names: FxHashMap<u64, Name>,
    pub strings: FxHashMap<u64, Name>,
}

impl Interned {
    fn add(&mut self, data: InternedData) {
        fn known<T: Word>(entry: proto::InternedString) -> Option<(u64, T)> {
            Some((entry.iid, T::from_word(&entry.text)?))
        }
        let text = |entry: proto::InternedString| (entry.iid, entry.text.into());
        self.categories.extend(data.event_categories.into_iter().filter_map(known));
        self.args.extend(data.debug_annotation_names.into_iter().filter_map(known));
        self.names.extend(data.event_names.into_iter().map(text));
        self.strings.extend(data.debug_annotation_string_values.into_iter().map(text));
    }
}

/// The state of one segment.
pub struct Sequence {
    pub process: ProcessKey,
    interned: Interned,
    tracks: FxHashMap<u64, Track>,
    /// What the names and tracks take up.
    table_bytes: usize,
    default_track: u64,
    clock: Timestamp,
    /// A GPU operation or idle time, waiting for its end in the next track event.
    begun: Option<Event>,
}

impl Sequence {
    pub fn new(process: ProcessKey) -> Self {
        Self {
            process,
            interned: Interned::default(),
            tracks: FxHashMap::default(),
            table_bytes: 0,
            default_track: 0,
            clock: Timestamp(0),
            begun: None,
        }
    }

    pub fn read(&mut self, packet: TracePacket) -> Result<Option<Event>, String> {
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
        let Some(event) = packet.track_event else { return Ok(None) };
        let timestamp = packet.timestamp.ok_or("a slice has no time")?;
        let at = if packet.timestamp_clock_id.is_some() {
            Timestamp(timestamp)
        } else {
            self.clock = self.clock.plus(timestamp);
            self.clock
        };
        let uuid = event.track_uuid.unwrap_or(self.default_track);
        let track = self.tracks.get(&uuid).ok_or("a slice is on an undeclared track")?;
        let slice = Slice { process: self.process, at, event: &event, interned: &self.interned };
        slices::read(track, &slice, &mut self.begun)
    }
}
