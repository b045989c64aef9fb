//! Splits bytes into packets, and inflates chunks, within stated limits.

use std::io::{self, Read};

use libdeflater::{DecompressionError, Decompressor};
use prost::Message;

use super::{ReadError, wire};
use crate::FORMAT_VERSION;
use crate::proto::TracePacket;

/// Field 1, length-delimited.
const PACKET_TAG: u8 = 0x0a;
/// The writer stays under 512 KB for a packet and for an inflated chunk.
const MAX_PACKET_BYTES: u64 = 4 << 20;
const MAX_INFLATED_BYTES: usize = 4 << 20;

/// The top-level packets of a file.
pub struct Frames<R> {
    input: R,
    /// The end of the last whole packet.
    pub offset: u64,
    /// Of the last packet.
    pub body: Vec<u8>,
}

impl<R: Read> Frames<R> {
    pub fn new(input: R) -> Self {
        Self { input, offset: 0, body: Vec::new() }
    }

    pub fn damaged(&self, problem: impl ToString) -> ReadError {
        match self.offset {
            0 => ReadError::Foreign,
            offset => ReadError::Damaged { offset, problem: problem.to_string() },
        }
    }

    fn byte(&mut self) -> io::Result<Option<u8>> {
        let mut byte = [0];
        match self.input.read_exact(&mut byte) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
            other => other.map(|()| Some(byte[0])),
        }
    }

    /// `None` at the end of the input, whole or cut.
    pub fn next(&mut self) -> Result<Option<TracePacket>, ReadError> {
        match self.byte()? {
            None if self.offset == 0 => return Err(ReadError::Empty),
            None => return Ok(None),
            Some(PACKET_TAG) => {}
            Some(_) => return Err(self.damaged("no packet starts here")),
        }
        let (mut length, mut length_bytes) = (0, 0);
        loop {
            let Some(byte) = self.byte()? else { return Ok(None) };
            length |= u64::from(byte & 0x7f) << (7 * length_bytes);
            length_bytes += 1;
            if length > MAX_PACKET_BYTES || length_bytes > 5 {
                return Err(self.damaged("a packet is over the limit of 4 MiB"));
            }
            if byte < 0x80 {
                break;
            }
        }
        self.body.clear();
        if (self.input.by_ref().take(length).read_to_end(&mut self.body)? as u64) < length {
            return Ok(None);
        }
        let packet = TracePacket::decode(&self.body[..]).map_err(|error| self.damaged(error))?;
        match packet.tracer.as_ref().and_then(|own| own.format_version) {
            Some(version) if version > FORMAT_VERSION => return Err(ReadError::Newer { version }),
            None if self.offset == 0 => return Err(ReadError::Foreign),
            _ => {}
        }
        self.offset += 1 + length_bytes + length;
        Ok(Some(packet))
    }
}

/// The packets inside one chunk.
pub struct Chunk {
    decompressor: Decompressor,
    bytes: Vec<u8>,
    unread: std::ops::Range<usize>,
}

impl Chunk {
    pub fn new() -> Self {
        Self { decompressor: Decompressor::new(), bytes: vec![0; MAX_INFLATED_BYTES], unread: 0..0 }
    }

    pub fn load(&mut self, compressed: &[u8]) -> Result<(), &'static str> {
        self.unread = match self.decompressor.zlib_decompress(compressed, &mut self.bytes) {
            Ok(size) => 0..size,
            Err(DecompressionError::BadData) => return Err("a chunk does not inflate"),
            Err(DecompressionError::InsufficientSpace) => {
                return Err("a chunk inflates past the limit of 4 MiB");
            }
        };
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.unread.is_empty()
    }

    #[inline]
    pub fn next(&mut self) -> Result<&[u8], &'static str> {
        let Some((&PACKET_TAG, mut rest)) = self.bytes[self.unread.clone()].split_first() else {
            return Err("a chunk holds something other than packets");
        };
        let packet = wire::delimited(&mut rest)?;
        self.unread.start = self.unread.end - rest.len();
        Ok(packet)
    }
}
