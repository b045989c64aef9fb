//! Mutated traces, through all that reads them. `FUZZ_CASES` sets how many.

use proptest::prelude::*;
use tracer_events::{LiveState, ProcessKey, Timestamp};
use viewer_export::{Outline, Reader, Writer};

use crate::arbitrary::{config, example};
use crate::schema::inflated;
use crate::write;

#[derive(Clone, Debug)]
pub enum Mutation {
    Set(u8),
    Flip(u8),
    Remove(usize),
    /// Overwrites with bytes from elsewhere, which makes plausible fields in the wrong place.
    Copy(usize, usize),
}

pub fn mutation() -> impl Strategy<Value = Mutation> {
    prop_oneof![
        4 => prop_oneof![any::<u8>(), b'0'..=b'9', Just(0x7f)].prop_map(Mutation::Set),
        4 => (0..7u8).prop_map(Mutation::Flip),
        1 => (1..64usize).prop_map(Mutation::Remove),
        2 => (any::<usize>(), 1..32usize).prop_map(|(from, count)| Mutation::Copy(from, count)),
    ]
}

pub fn apply(bytes: &mut Vec<u8>, at: usize, mutation: Mutation) {
    let at = at % (bytes.len() - 64);
    match mutation {
        Mutation::Set(byte) => bytes[at] = byte,
        Mutation::Flip(bit) => bytes[at] ^= 1 << bit,
        Mutation::Remove(count) => _ = bytes.drain(at..at + count),
        Mutation::Copy(from, count) => {
            let from = from % (bytes.len() - count);
            bytes.copy_within(from..from + count, at);
        }
    }
}

#[test]
fn what_reads_can_be_written_again() {
    let cases = std::env::var("FUZZ_CASES").map_or(1500, |cases| cases.parse().unwrap());
    let compressed = write(ProcessKey(7), &example(), 100);
    // Inflated too, since the checksum stops nearly every change to a chunk.
    let files = [inflated(&compressed), compressed];
    let mutations = prop::collection::vec((any::<usize>(), mutation()), 1..5);
    proptest!(config(cases), |(which in prop_oneof![9 => Just(0), 1 => Just(1)], mutations in mutations)| {
        let mut file = files[which].clone();
        mutations.into_iter().for_each(|(at, mutation)| apply(&mut file, at, mutation));
        if let Ok(outline) = Outline::read(&file[..]) {
            prop_assert!(outline.sections.iter().all(|section| section.bytes.end <= file.len() as u64));
        }
        let (mut again, mut live) = (Vec::new(), LiveState::default());
        let mut writer = Writer::new(&mut again, ProcessKey(7));
        for (_, event) in Reader::new(&file[..]).map_while(Result::ok) {
            live.add(&event);
            writer.write(&event).unwrap();
        }
        writer.begin_at(&live, Timestamp(1)).unwrap();
        writer.flush().unwrap();
        prop_assert!(Reader::new(&again[..]).all(|read| read.is_ok()));
    });
}
