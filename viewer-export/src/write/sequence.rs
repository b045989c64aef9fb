//! Perfetto's incremental state: interned strings, a delta clock and a default track.
//! Slices are cheapest in runs on one track in time order, but any order is correct.

use std::io;

use rustc_hash::FxHashMap;
use tracer_events::{Dim3, ProcessKey, Span, Timestamp};

use super::sink::{Body, Piece, Sink, append};
use super::value::Value;
use super::wire::{Draft, Envelope};
use crate::FORMAT_VERSION;
use crate::proto::{self, AnnotationValue, InternedData, InternedString, TracePacket};
use crate::vocabulary::{Arg, Category, Word};

/// With one more event on top, a chunk stays under Perfetto's 512 KB for a packet.
const CHUNK_BYTES: usize = 256 << 10;
/// Uncompressed bytes after which a new segment begins.
const SEGMENT_BYTES: usize = 64 << 20;
/// Bounds the memory of writer and reader when names never repeat.
const INTERNED_BYTES: usize = 4 << 20;
const BYTES_PER_INTERNED_ENTRY: usize = 64;
/// How often the default track or the clock must be a bad fit in a row before it is moved.
const PATIENCE: u32 = 3;

pub struct Sequence<S> {
    pub sink: S,
    pub is_aside: bool,
    /// The next chunk.
    packets: Vec<u8>,
    /// How many GPU operations that holds.
    pub operations: u64,
    process: ProcessKey,
    /// `None` between segments.
    segment_bytes: Option<usize>,
    state: State,
    draft: Draft,
}

#[derive(Default)]
struct State {
    names: FxHashMap<Box<str>, u64>,
    strings: FxHashMap<Box<str>, u64>,
    dims: FxHashMap<Dim3, u64>,
    interned_bytes: usize,
    clock: Timestamp,
    times_behind_clock: u32,
    default_track: u64,
    last_track: u64,
    times_on_last_track: u32,
}

fn words<T: Word>() -> Vec<InternedString> {
    let entry = |(iid, value): (u64, &T)| InternedString { iid, text: value.word().to_owned() };
    (1..).zip(T::ALL).map(entry).collect()
}

fn defaults(track_uuid: Option<u64>) -> TracePacket {
    let defaults = proto::TracePacketDefaults {
        timestamp_clock_id: proto::DELTA_CLOCK,
        track_event_defaults: track_uuid.map(|track_uuid| proto::TrackEventDefaults { track_uuid }),
    };
    TracePacket { trace_packet_defaults: Some(defaults), ..Default::default() }
}

/// Sets the delta clock back to 0. Always 0, since Perfetto rejects snapshots that go backwards.
fn clock_reset() -> TracePacket {
    let clock = |clock_id, is_incremental| proto::Clock { clock_id, timestamp: 0, is_incremental };
    let snapshot = proto::ClockSnapshot {
        clocks: vec![clock(proto::REALTIME_CLOCK, false), clock(proto::DELTA_CLOCK, true)],
        primary_trace_clock: proto::REALTIME_CLOCK,
    };
    TracePacket { clock_snapshot: Some(Box::new(snapshot)), ..Default::default() }
}

impl<S: Sink> Sequence<S> {
    pub fn new(sink: S, process: ProcessKey) -> Self {
        Self {
            sink,
            is_aside: false,
            packets: Vec::new(),
            operations: 0,
            process,
            segment_bytes: None,
            state: State::default(),
            draft: Draft::default(),
        }
    }

    /// Even, and not 0, which Perfetto keeps for itself.
    fn id(&self) -> u32 {
        let id = ((self.process.0 >> 33) as u32 & !proto::THREADS_SEQUENCE).max(2);
        if self.is_aside { (id ^ proto::ASIDE_SEQUENCE).max(2) } else { id }
    }

    /// Begins a segment unless one is open, and says whether it did.
    pub fn ensure_segment(&mut self) -> io::Result<bool> {
        if self.segment_bytes.is_some() {
            return Ok(false);
        }
        self.segment_bytes = Some(0);
        self.state = State::default();
        let header = proto::Extension {
            format_version: Some(FORMAT_VERSION),
            process_key: self.process.0,
            is_aside: self.is_aside,
            ..Default::default()
        };
        let header = TracePacket {
            sequence_flags: proto::INCREMENTAL_STATE_CLEARED,
            tracer: Some(Box::new(header)),
            ..defaults(None)
        };
        match self.is_aside {
            true => self.push(header),
            false => self.write_plain(header)?,
        }
        let vocabulary = InternedData {
            event_categories: words::<Category>(),
            debug_annotation_names: words::<Arg>(),
            ..Default::default()
        };
        self.push(clock_reset());
        self.push(TracePacket { interned_data: Some(Box::new(vocabulary)), ..Default::default() });
        Ok(true)
    }

    pub fn push(&mut self, mut packet: TracePacket) {
        let is_thread =
            packet.track_descriptor.as_ref().is_some_and(|track| track.thread.is_some());
        packet.trusted_packet_sequence_id =
            self.id() | if is_thread { proto::THREADS_SEQUENCE } else { 0 };
        append(&packet, &mut self.packets);
    }

    /// Writes a packet outside the chunks, where it can be found without inflating them.
    pub fn write_plain(&mut self, mut packet: TracePacket) -> io::Result<()> {
        self.write_chunk()?;
        packet.trusted_packet_sequence_id = self.id();
        self.sink.put(Piece { body: Body::Plain(Box::new(packet)), operations: 0 })
    }

    fn write_chunk(&mut self) -> io::Result<()> {
        let size = self.packets.len();
        if size == 0 {
            return Ok(());
        }
        self.segment_bytes = self.segment_bytes.map(|bytes| bytes + size);
        let packets = std::mem::replace(&mut self.packets, Vec::with_capacity(size + size / 8));
        self.sink.put(Piece {
            body: Body::Chunk(packets),
            operations: std::mem::take(&mut self.operations),
        })
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.write_chunk()?;
        // An aside's chunks are voided one by one, so none may need another.
        if self.is_aside
            || self.segment_bytes >= Some(SEGMENT_BYTES)
            || self.state.interned_bytes >= INTERNED_BYTES
        {
            self.segment_bytes = None;
        }
        Ok(())
    }

    pub fn end_segment(&mut self) -> io::Result<()> {
        self.write_chunk()?;
        self.segment_bytes = None;
        Ok(())
    }

    pub fn flush_if_full(&mut self) -> io::Result<()> {
        if self.packets.len() >= CHUNK_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn category(&mut self, category: Category) -> &mut Self {
        self.draft.category(category as u64 + 1);
        self
    }

    /// Names the track event being built.
    pub fn title(&mut self, category: Category, name: &str) -> &mut Self {
        self.category(category);
        let State { names, interned_bytes, .. } = &mut self.state;
        let iid = intern(names, name, interned_bytes, |entry| {
            self.draft.interned.get_or_insert_default().event_names.push(entry);
        });
        self.draft.name(iid);
        self
    }

    pub fn args(&mut self, args: &[(Arg, Value)]) -> &mut Self {
        for &(arg, value) in args {
            let value = match value {
                Value::Absent => continue,
                Value::Bool(value) => AnnotationValue::Bool(value),
                Value::Uint(value) => AnnotationValue::Uint(value),
                Value::Int(value) => AnnotationValue::Int(value),
                Value::Float(value) => AnnotationValue::Double(value),
                Value::Address(value) => AnnotationValue::Pointer(value),
                Value::Text(text) => AnnotationValue::StringIid(self.string(text)),
                Value::Dims(dims) => AnnotationValue::StringIid(self.dims(dims)),
            };
            self.draft.annotation(arg as u64 + 1, value);
        }
        self
    }

    pub fn flows(&mut self, ids: impl IntoIterator<Item = u64>) -> &mut Self {
        ids.into_iter().for_each(|id| self.draft.flow(id));
        self
    }

    pub fn counter(&mut self, track: u64, at: Timestamp, value: u64) {
        self.draft.counter_value(value);
        self.emit(proto::COUNTER, track, at);
    }

    pub fn measurement(&mut self, track: u64, at: Timestamp, value: f64) {
        self.draft.double_counter_value(value);
        self.emit(proto::COUNTER, track, at);
    }

    /// An argument that is not in the vocabulary.
    pub fn named_arg(&mut self, name: &str, value: f64) {
        self.draft.named_annotation(name, value);
    }

    /// Finishes the track event being built as a whole slice.
    pub fn span(&mut self, track: u64, span: Span) {
        self.emit(proto::SLICE_BEGIN, track, span.start);
        self.emit(proto::SLICE_END, track, span.end);
    }

    /// Finishes the track event being built.
    pub fn emit(&mut self, r#type: u32, track: u64, at: Timestamp) {
        let track = self.unless_default(track);
        let (timestamp, clock) = self.stamp(at);
        let envelope = Envelope { timestamp, clock, sequence: self.id(), r#type, track };
        self.draft.finish(&envelope, &mut self.packets);
    }

    fn unless_default(&mut self, track: u64) -> Option<u64> {
        let state = &mut self.state;
        if track != std::mem::replace(&mut state.last_track, track) {
            state.times_on_last_track = 0;
        }
        if track == state.default_track {
            return None;
        }
        state.times_on_last_track += 1;
        if state.times_on_last_track <= PATIENCE {
            return Some(track);
        }
        state.default_track = track;
        self.push(defaults(Some(track)));
        None
    }

    /// A delta cannot be negative, so a time behind the clock is written whole.
    fn stamp(&mut self, at: Timestamp) -> (u64, Option<u32>) {
        if at < self.state.clock {
            self.state.times_behind_clock += 1;
            if self.state.times_behind_clock <= PATIENCE {
                return (at.0, Some(proto::REALTIME_CLOCK));
            }
            self.state.clock = Timestamp(0);
            self.push(clock_reset());
        }
        self.state.times_behind_clock = 0;
        (at.since(std::mem::replace(&mut self.state.clock, at)), None)
    }

    fn string(&mut self, text: &str) -> u64 {
        let State { strings, interned_bytes, .. } = &mut self.state;
        intern(strings, text, interned_bytes, |entry| {
            self.draft.interned.get_or_insert_default().debug_annotation_string_values.push(entry);
        })
    }

    fn dims(&mut self, dims @ [x, y, z]: Dim3) -> u64 {
        if let Some(&iid) = self.state.dims.get(&dims) {
            return iid;
        }
        let iid = self.string(&format!("{x},{y},{z}"));
        self.state.dims.insert(dims, iid);
        iid
    }
}

fn intern(
    table: &mut FxHashMap<Box<str>, u64>,
    text: &str,
    interned_bytes: &mut usize,
    announce: impl FnOnce(InternedString),
) -> u64 {
    if let Some(&iid) = table.get(text) {
        return iid;
    }
    let iid = table.len() as u64 + 1;
    table.insert(text.into(), iid);
    *interned_bytes += text.len() + BYTES_PER_INTERNED_ENTRY;
    announce(InternedString { iid, text: text.to_owned() });
    iid
}
