//! Gathers packets and writes them compressed, one whole chunk at a time.

use std::io::{self, Write};

use libdeflater::{CompressionLvl, Compressor};

use crate::proto::{PACKET_FIELD, TracePacket};

/// With one more event on top, a chunk stays under Perfetto's 512 KB for a packet.
const CHUNK_BYTES: usize = 256 << 10;
const LEVEL: i32 = 1;

pub struct Chunks<W> {
    output: W,
    packets: Vec<u8>,
    compressor: Compressor,
}

fn append(packet: &TracePacket, bytes: &mut Vec<u8>) {
    prost::encoding::message::encode(PACKET_FIELD, packet, bytes);
}

impl<W: Write> Chunks<W> {
    pub fn new(output: W) -> Self {
        let level = CompressionLvl::new(LEVEL).unwrap_or_default();
        Self { output, packets: Vec::new(), compressor: Compressor::new(level) }
    }

    pub fn push(&mut self, packet: &TracePacket) {
        append(packet, &mut self.packets);
    }

    /// For appending a packet that is encoded already.
    pub fn packets(&mut self) -> &mut Vec<u8> {
        &mut self.packets
    }

    pub fn is_full(&self) -> bool {
        self.packets.len() >= CHUNK_BYTES
    }

    /// Writes the gathered packets, and returns their size before compression.
    pub fn flush(&mut self) -> io::Result<usize> {
        let size = self.packets.len();
        if size > 0 {
            let mut compressed = vec![0; self.compressor.zlib_compress_bound(size)];
            let used = self.compressor.zlib_compress(&self.packets, &mut compressed);
            compressed.truncate(used.map_err(io::Error::other)?);
            self.packets.clear();
            self.write_plain(&TracePacket {
                compressed_packets: Some(compressed),
                ..Default::default()
            })?;
        }
        Ok(size)
    }

    /// Writes one packet at once, ahead of any that are gathered.
    pub fn write_plain(&mut self, packet: &TracePacket) -> io::Result<()> {
        let mut bytes = Vec::new();
        append(packet, &mut bytes);
        self.output.write_all(&bytes)?;
        self.output.flush()
    }
}
