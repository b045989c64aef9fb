//! Timed records that are written during the one pass over a trace, and read again once the steps
//! are known. The first megabytes stay in memory, and the rest go to a temporary file.
//!
//! A block is packed field by field, which reads back several times as fast as record by record.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use bitcode::{DecodeOwned, Encode};
use tracer_events::Timestamp;

use crate::pieces::Piece;

const BLOCK_RECORDS: u64 = 2048;
const MOST_BYTES_IN_MEMORY: usize = 2 << 20;

enum Block {
    InMemory(Vec<u8>),
    InFile { offset: u64, length: usize },
}

pub struct Journal<T> {
    blocks: Vec<Block>,
    /// The block that is being written.
    current: Vec<(Timestamp, T)>,
    records: u64,
    bytes_in_memory: usize,
    file: Option<File>,
    file_length: u64,
    failure: OnceLock<String>,
}

impl<T> Default for Journal<T> {
    fn default() -> Self {
        let (blocks, current, file, failure) = Default::default();
        Self { blocks, current, records: 0, bytes_in_memory: 0, file, file_length: 0, failure }
    }
}

impl<T: Copy + Encode + DecodeOwned> Journal<T> {
    pub fn len(&self) -> u64 {
        self.records
    }

    /// The first trouble with the temporary file. Records are then missing.
    pub fn failure(&self) -> Option<&str> {
        self.failure.get().map(String::as_str)
    }

    fn or_fail<V>(&self, result: Result<V, impl ToString>) -> Option<V> {
        result.map_err(|error| self.failure.get_or_init(|| error.to_string())).ok()
    }

    #[inline]
    pub fn add(&mut self, at: Timestamp, record: T) {
        self.current.push((at, record));
        self.records += 1;
        if self.records.is_multiple_of(BLOCK_RECORDS) {
            self.close_block();
        }
    }

    #[inline(never)]
    fn close_block(&mut self) {
        let bytes = bitcode::encode(&self.current);
        self.current.clear();
        if self.bytes_in_memory < MOST_BYTES_IN_MEMORY {
            self.bytes_in_memory += bytes.capacity();
            self.blocks.push(Block::InMemory(bytes));
        } else if self.failure().is_none() {
            let block = self.write_to_file(&bytes);
            self.blocks.extend(self.or_fail(block));
        }
    }

    fn write_to_file(&mut self, bytes: &[u8]) -> io::Result<Block> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        let (offset, length) = (self.file_length, bytes.len());
        file.write_all_at(bytes, offset)?;
        self.file_length += length as u64;
        Ok(Block::InFile { offset, length })
    }

    /// In the order in which they were added.
    pub fn iter(&self) -> Records<'_, T> {
        self.iter_from(0)
    }

    /// Leaves out the first `index` records.
    pub fn iter_from(&self, index: u64) -> Records<'_, T> {
        let (block, place) = ((index / BLOCK_RECORDS) as usize, (index % BLOCK_RECORDS) as usize);
        Records { journal: self, next_block: block, records: Cow::Borrowed(&[]), place }
    }

    pub fn piece(&self, piece: Piece) -> impl Iterator<Item = (Timestamp, T)> {
        let indexes = piece.of(self.records);
        self.iter_from(indexes.start).take((indexes.end - indexes.start) as usize)
    }

    fn records_of(&self, number: usize) -> Option<Cow<'_, [(Timestamp, T)]>> {
        let bytes: Cow<[u8]> = match self.blocks.get(number) {
            Some(Block::InMemory(bytes)) => bytes.into(),
            Some(&Block::InFile { offset, length }) => {
                let mut bytes = vec![0; length];
                self.or_fail(self.file.as_ref()?.read_exact_at(&mut bytes, offset))?;
                bytes.into()
            }
            None => {
                let is_current = number as u64 == self.records / BLOCK_RECORDS;
                return is_current.then_some(Cow::Borrowed(&self.current));
            }
        };
        self.or_fail(bitcode::decode(&bytes)).map(Cow::Owned)
    }
}

pub struct Records<'a, T: Copy> {
    journal: &'a Journal<T>,
    next_block: usize,
    records: Cow<'a, [(Timestamp, T)]>,
    /// Of the next record, counted from the start of `records`.
    place: usize,
}

impl<T: Copy + Encode + DecodeOwned> Records<'_, T> {
    #[inline(never)]
    fn read_block(&mut self) -> Option<()> {
        let records = self.journal.records_of(self.next_block)?;
        self.place -= std::mem::replace(&mut self.records, records).len();
        self.next_block += 1;
        Some(())
    }
}

impl<T: Copy + Encode + DecodeOwned> Iterator for Records<'_, T> {
    type Item = (Timestamp, T);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        while self.place >= self.records.len() {
            self.read_block()?;
        }
        self.place += 1;
        Some(self.records[self.place - 1])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_come_back_from_memory_and_from_the_file() {
        let mut random = fastrand::Rng::with_seed(1);
        let records: Vec<_> = (0..80 * BLOCK_RECORDS + 5)
            .map(|_| (Timestamp(random.u64(..)), random.u64(..)))
            .collect();
        let mut journal = Journal::default();
        for &(at, record) in &records {
            journal.add(at, record);
        }
        assert!(journal.file_length > 0 && journal.failure().is_none());
        for first in [0, 3, BLOCK_RECORDS, 79 * BLOCK_RECORDS + 1, journal.len()] {
            assert!(journal.iter_from(first).eq(records[first as usize..].iter().copied()));
        }
    }
}
