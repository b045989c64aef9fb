//! Inflates a chunk, within a stated limit, and splits it into packets.

use libdeflater::{DecompressionError, Decompressor};

use crate::decode::wire;
use crate::proto::PACKET_TAG;

/// The writer stays under 512 KB.
const MAX_INFLATED_BYTES: usize = 4 << 20;

/// The packets inside one chunk.
pub struct Chunk {
    decompressor: Decompressor,
    bytes: Vec<u8>,
    unread: std::ops::Range<usize>,
}

impl Chunk {
    pub fn new() -> Self {
        Self { decompressor: Decompressor::new(), bytes: Vec::new(), unread: 0..0 }
    }

    pub fn load(&mut self, compressed: &[u8]) -> Result<(), &'static str> {
        if self.bytes.is_empty() {
            self.bytes = vec![0; MAX_INFLATED_BYTES];
        }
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

    /// The packets that are still to come, for [`split_packet`].
    pub fn unread(&self) -> &[u8] {
        &self.bytes[self.unread.clone()]
    }

    #[inline]
    pub fn next(&mut self) -> Result<&[u8], &'static str> {
        let mut rest = &self.bytes[self.unread.clone()];
        let packet = split_packet(&mut rest)?;
        self.unread.start = self.unread.end - rest.len();
        Ok(packet)
    }
}

/// Takes the first packet off `packets`.
#[inline(always)]
pub fn split_packet<'a>(packets: &mut &'a [u8]) -> Result<&'a [u8], &'static str> {
    match packets.split_off_first() {
        Some(&PACKET_TAG) => wire::delimited(packets),
        _ => Err("a chunk holds something other than packets"),
    }
}
