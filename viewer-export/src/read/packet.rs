//! What one top-level packet holds.

use std::ops::Range;

use prost::Message;
use tracer_events::ProcessKey;

use super::chunk::Chunk;
use super::error::ReadError;
use crate::decode::wire::{Field, Fields, varint};
use crate::label::Label;
use crate::proto::{Extension, FORMAT_VERSION, LABEL_FIELD, VOID_FIELD};

const CHUNK_FIELD: u32 = 50;
const EXTENSION_FIELD: u32 = 2033;
const CLOCK_FIELD: u64 = 6;
const SEQUENCE_FIELD: u64 = 10;
/// Of an extension.
const FACT_FIELD: u64 = 3;
/// Before version 4.
const OLD_EXTENSION_FIELD: u32 = 1777;
const OLD_VOID_FIELD: u32 = 1778;
/// Perfetto's fields that hold a number, and those that hold a message, as far as we write them.
const NUMBER_FIELDS: [u32; 4] = [8, 10, 13, 58];
const MESSAGE_FIELDS: [u32; 6] = [6, 11, 12, 59, 60, 66];
/// A packet has one of these at most, as its last field.
const LAST_FIELDS: [u32; 5] =
    [CHUNK_FIELD, EXTENSION_FIELD, VOID_FIELD, OLD_EXTENSION_FIELD, OLD_VOID_FIELD];

pub struct Packet {
    /// Where it is in the file.
    pub bytes: Range<u64>,
    pub body: Vec<u8>,
    pub label: Option<Label>,
    pub content: Content,
}

pub enum Content {
    /// Begins a segment.
    Header {
        key: ProcessKey,
        version: u32,
    },
    /// Where the compressed packets are in the body.
    Chunk(Range<usize>),
    Fact {
        json: String,
        sequence: u32,
    },
    /// What is otherwise inside a chunk, as in a file that another tool has decompressed.
    Inflated,
    Void,
    /// A field that we never wrote.
    Unknown(u32),
}

impl Packet {
    pub fn decode(bytes: Range<u64>, body: Vec<u8>) -> Result<Self, ReadError> {
        let offset = bytes.start;
        let (mut fields, mut label, mut sequence) = (Fields(&body), None, 0);
        let (mut content, mut is_first_field) = (Content::Inflated, true);
        while let Some(field) = fields.next().map_err(|why| ReadError::at(offset, why))? {
            let (Field { number, value, bytes }, end) = (field, body.len() - fields.0.len());
            match u32::try_from(number).unwrap_or(u32::MAX) {
                LABEL_FIELD if is_first_field => label = Some(Label::check(bytes, fields.0)),
                LABEL_FIELD => {}
                CHUNK_FIELD => content = Content::Chunk(end - bytes.len()..end),
                // Voiding changes a byte, so the checksum no longer holds.
                VOID_FIELD | OLD_VOID_FIELD if fields.0.is_empty() => {
                    (content, label) = (Content::Void, None)
                }
                EXTENSION_FIELD | OLD_EXTENSION_FIELD if !matches!(label, Some(None)) => {
                    let own = Extension::decode(bytes).map_err(|why| ReadError::at(offset, why))?;
                    content = Content::of_extension(own, sequence)?;
                }
                10 => sequence = value as u32,
                known if NUMBER_FIELDS.contains(&known) || MESSAGE_FIELDS.contains(&known) => {}
                unknown if matches!(content, Content::Inflated) => {
                    content = Content::Unknown(unknown)
                }
                _ => {}
            }
            is_first_field = false;
        }
        if matches!(label, Some(None)) {
            let problem = "a packet has changed since it was written".into();
            return Err(ReadError::Damaged { offset, problem });
        }
        Ok(Self { bytes, body, label: label.flatten(), content })
    }

    /// Whether zeros have not taken the place of its end. Only a label says so without this work.
    pub fn is_whole(&self) -> bool {
        match &self.content {
            _ if self.label.is_some() => true,
            Content::Chunk(range) => Chunk::new().load(&self.body[range.clone()]).is_ok(),
            Content::Header { .. } | Content::Void => true,
            Content::Fact { .. } | Content::Unknown(_) => false,
            Content::Inflated => !self.body.is_empty(),
        }
    }
}

impl Content {
    fn of_extension(own: Extension, sequence: u32) -> Result<Self, ReadError> {
        Ok(match (own.format_version, own.fact) {
            (Some(version), _) if version > FORMAT_VERSION => {
                return Err(ReadError::Newer { version });
            }
            (Some(version), _) => Self::Header { key: ProcessKey(own.process_key), version },
            (None, Some(json)) => Self::Fact { json, sequence },
            (None, None) => Self::Inflated,
        })
    }
}

/// Whether a packet inside a chunk only holds a fact, or sets the clock.
pub fn defines_nothing(packet: &[u8]) -> bool {
    fn only_has(message: &[u8], allows: impl Fn(Field) -> bool) -> bool {
        let mut fields = Fields(message);
        std::iter::from_fn(|| fields.next().transpose()).all(|field| field.is_ok_and(&allows))
    }
    let is_fact = |field: &Field| {
        field.number == u64::from(EXTENSION_FIELD)
            && only_has(field.bytes, |own| own.number == FACT_FIELD)
    };
    only_has(packet, |field| {
        matches!(field.number, CLOCK_FIELD | SEQUENCE_FIELD) || is_fact(&field)
    })
}

/// Whether a packet of ours of `length` bytes can begin with `start`. If a wrong length passed for
/// a cut, all the processes after it would vanish without a word.
pub fn can_begin(start: &[u8], length: u64) -> bool {
    let mut rest = start;
    loop {
        let Ok(tag) = varint(&mut rest) else { return rest.is_empty() };
        let number = u32::try_from(tag >> 3).unwrap_or(u32::MAX);
        let has_bytes = match tag & 7 {
            0 if NUMBER_FIELDS.contains(&number) => false,
            2 if number == LABEL_FIELD || MESSAGE_FIELDS.contains(&number) => true,
            2 if LAST_FIELDS.contains(&number) => true,
            _ => return false,
        };
        let Ok(value) = varint(&mut rest) else { return rest.is_empty() };
        if has_bytes {
            let end = value.saturating_add((start.len() - rest.len()) as u64);
            if end > length || LAST_FIELDS.contains(&number) {
                return end == length;
            }
            rest = rest.get(value as usize..).unwrap_or_default();
        }
    }
}
