//! Takes files apart as `docs/format.md` describes them, with none of the reader's code.

use std::io::{Read, Write};

use flate2::{Compression, Crc, read::ZlibDecoder, write::ZlibEncoder};
use prost::encoding::{bytes::encode, decode_key, decode_varint};

const LABEL: u32 = 2035;
const CHUNK: u32 = 50;

pub fn nested(field: u32, body: Vec<u8>) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(field, &body, &mut bytes);
    bytes
}

/// Takes a length-delimited field off the front, and returns its number and its bytes.
fn take<'a>(bytes: &mut &'a [u8]) -> (u32, &'a [u8]) {
    let (number, _) = decode_key(bytes).unwrap();
    let length = decode_varint(bytes).unwrap() as usize;
    (number, bytes.split_off(..length).unwrap())
}

/// The top-level packets, each with its tag and length.
pub fn split(mut file: &[u8]) -> Vec<&[u8]> {
    let mut packets = Vec::new();
    while !file.is_empty() {
        let before = file;
        take(&mut file);
        packets.push(&before[..before.len() - file.len()]);
    }
    packets
}

/// A packet's label without the checksum, and the fields after it.
fn open(mut packet: &[u8]) -> (&[u8], &[u8]) {
    let (_, mut fields) = take(&mut packet);
    let (number, label) = take(&mut fields);
    assert_eq!(number, LABEL);
    (&label[4..], fields)
}

pub fn is_chunk(packet: &[u8]) -> bool {
    decode_key(&mut open(packet).1).unwrap().0 == CHUNK
}

/// Replaces text inside the chunks with text of the same length, as if it had been written so.
pub fn respell(file: &[u8], old: &str, new: &str) -> Vec<u8> {
    let mut found = false;
    let respelt = change_chunks(file, |inflated| {
        while let Some(at) = inflated.windows(old.len()).position(|text| text == old.as_bytes()) {
            inflated[at..][..old.len()].copy_from_slice(new.as_bytes());
            found = true;
        }
    });
    assert!(found, "no chunk holds {old}");
    respelt
}

/// Changes what each chunk holds, and gives it the checksum of that.
pub fn change_chunks(file: &[u8], mut change: impl FnMut(&mut Vec<u8>)) -> Vec<u8> {
    let mut changed = Vec::new();
    for packet in split(file) {
        if !is_chunk(packet) {
            changed.extend(packet);
            continue;
        }
        let ((label, mut fields), mut inflated) = (open(packet), Vec::new());
        ZlibDecoder::new(take(&mut fields).1).read_to_end(&mut inflated).unwrap();
        change(&mut inflated);
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&inflated).unwrap();
        let (fields, mut crc) = (nested(CHUNK, encoder.finish().unwrap()), Crc::new());
        crc.update(&[label, &fields].concat());
        let label = nested(LABEL, [&crc.sum().to_le_bytes(), label].concat());
        changed.extend(nested(1, [label, fields].concat()));
    }
    changed
}
