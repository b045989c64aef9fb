//! On any number of threads, a `BatchReader` gives what a `Reader` does, whatever is wrong with the file.

use proptest::prelude::*;
use tracer_events::{Event, ProcessKey};
use viewer_export::{BatchReader, FORMAT_VERSION, Reader};

use crate::arbitrary::{config, example};
use crate::fuzz::{apply, mutation};
use crate::packets::{change_chunks, respell, split};
use crate::recorder::{program, record};
use crate::schema::inflated;
use crate::{stored, write};

/// As text, since a changed byte can make a number that does not equal itself.
fn outcome(events: Vec<(ProcessKey, Event)>, error: Option<impl ToString>) -> String {
    format!("{events:?} {:?}", error.map(|error| error.to_string()))
}

fn assert_reads_alike(file: &[u8]) {
    let mut events = Vec::new();
    let read = Reader::new(file).try_for_each(|read| read.map(|event| events.push(event)));
    let expected = outcome(events, read.err());
    for threads in [0, 1, 3] {
        let mut events = Vec::new();
        let Ok(read) = BatchReader::from_offset(file, 0).read(threads, |key, batch| {
            events.extend(batch.iter().map(|event| (key, event.clone())));
            Ok::<_, std::convert::Infallible>(batch)
        });
        assert!(outcome(events, read.err()) == expected, "on {threads} threads");
    }
}

#[test]
fn whole_files() {
    let (first, second) = (record(7, &example(), 10), write(ProcessKey(8), &program(500), 3000));
    let versions = Vec::from_iter((1..=FORMAT_VERSION).map(stored::file));
    let newer = respell(&first, "registers", "registerz");
    for file in [inflated(&first), newer, [first, second, versions.concat()].concat(), Vec::new()] {
        assert_reads_alike(&file);
    }
}

#[test]
fn packets_that_are_missing_doubled_swapped_or_cut() {
    let file = record(7, &program(6), 10);
    let whole = split(&file);
    for index in 0..whole.len() {
        let [mut missing, mut doubled, mut swapped] = [(); 3].map(|()| whole.clone());
        missing.remove(index);
        doubled.insert(index / 2, whole[index]);
        swapped.swap(index / 2, index);
        let cut = [&whole[..index], &[&whole[index][..9]]].concat();
        for packets in [missing, doubled, swapped, cut] {
            assert_reads_alike(&packets.concat());
        }
    }
}

/// With the right checksums, so that the threads get to see them.
#[test]
fn chunks_that_hold_anything() {
    let cases = std::env::var("FUZZ_CASES").map_or(150, |cases| cases.parse().unwrap());
    let file = write(ProcessKey(7), &example(), 25);
    let mutations = prop::collection::vec((0..12usize, any::<usize>(), mutation()), 1..4);
    proptest!(config(cases), |(mutations in mutations)| {
        let mut numbers = 0..;
        assert_reads_alike(&change_chunks(&file, |chunk| {
            let (number, has_room) = (numbers.next(), chunk.len() > 256);
            for (_, at, mutation) in mutations.iter().filter(|one| has_room && Some(one.0) == number) {
                apply(chunk, *at, mutation.clone());
            }
        }));
    });
}

/// The writer makes no such file, but the format allows it.
#[test]
fn chunks_that_begin_amid_a_slice_or_without_a_clock() {
    let file = write(ProcessKey(7), &program(6), 10);
    for moved in 1..8 {
        let mut carried = Vec::new();
        assert_reads_alike(&change_chunks(&file, |chunk| {
            let whole = [&carried[..], chunk].concat();
            let packets = split(&whole);
            let (kept, rest) = packets.split_at(packets.len().saturating_sub(moved));
            (*chunk, carried) = (kept.concat(), rest.concat());
        }));
    }
}

#[test]
fn the_callers_error_stops_it() {
    let (file, mut calls) = (write(ProcessKey(7), &program(50), 10), 0);
    let read = BatchReader::from_offset(&file[..], 0).read(3, |_, batch| {
        calls += 1;
        if calls < 5 { Ok(batch) } else { Err("enough") }
    });
    assert_eq!((read.err(), calls), (Some("enough"), 5));
}
