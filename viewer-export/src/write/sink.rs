//! Where packets go: compressed, and one whole chunk at a time.

use std::io::{self, Write};

use libdeflater::{CompressionLvl, Compressor};

use crate::proto::{PACKET_FIELD, TracePacket};

const LEVEL: i32 = 1;

/// Whole packets on their way to a [`Deflate`].
pub struct Piece {
    pub(super) packets: Vec<u8>,
    pub(super) compress: bool,
}

/// Lets a caller move compression and I/O to another thread, by passing each piece on in order.
pub trait Sink {
    fn put(&mut self, piece: Piece) -> io::Result<()>;
}

/// The sink that makes the file.
pub struct Deflate<W> {
    output: W,
    compressor: Compressor,
}

pub(super) fn append(packet: &TracePacket, bytes: &mut Vec<u8>) {
    prost::encoding::message::encode(PACKET_FIELD, packet, bytes);
}

impl<W> Deflate<W> {
    pub fn new(output: W) -> Self {
        Self { output, compressor: Compressor::new(CompressionLvl::new(LEVEL).unwrap_or_default()) }
    }
}

impl<W: Write> Sink for Deflate<W> {
    fn put(&mut self, Piece { mut packets, compress }: Piece) -> io::Result<()> {
        if compress {
            let mut chunk = vec![0; self.compressor.zlib_compress_bound(packets.len())];
            let used = self.compressor.zlib_compress(&packets, &mut chunk);
            chunk.truncate(used.map_err(io::Error::other)?);
            packets.clear();
            append(
                &TracePacket { compressed_packets: Some(chunk), ..Default::default() },
                &mut packets,
            );
        }
        self.output.write_all(&packets)?;
        self.output.flush()
    }
}
