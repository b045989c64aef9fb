//! A real trace of version 3, which has no checksums and no numbers, with its chunks harmed.

use tracer_events::{End, Event, Work};
use tracer_tests::Run;
use viewer_export::{Outline, Reader};

pub const TRACE: &[u8] = include_bytes!("../../data/traces/torch.pftrace");
/// As Perfetto counts them.
const KERNELS: usize = 296;

/// The top-level packets, each with its tag and length.
pub fn packets(file: &[u8]) -> Vec<&[u8]> {
    let (mut rest, mut packets) = (file, Vec::new());
    while !rest.is_empty() {
        let digits = 1 + rest[1..].iter().position(|byte| *byte < 0x80).unwrap();
        let length =
            rest[1..=digits].iter().rev().fold(0, |n, byte| n << 7 | usize::from(byte & 0x7f));
        packets.push(rest.split_off(..1 + digits + length).unwrap());
    }
    packets
}

fn is_chunk(packet: &[u8]) -> bool {
    packet[2..6].windows(2).any(|tag| tag == [0x92, 0x03])
}

/// The events, and whether the reader and the outline call the trace complete. `None` for an error.
fn read(file: &[u8]) -> Option<(Vec<Event>, bool)> {
    let events = Reader::new(file).map(|read| Some(read.ok()?.1)).collect::<Option<Vec<_>>>()?;
    let is_complete = matches!(events.last(), Some(Event::End(end)) if end.is_complete());
    let processes = Outline::read(file).unwrap_or_default().processes;
    let outlined =
        processes.last().is_some_and(|(_, end)| end.as_ref().is_some_and(End::is_complete));
    assert_eq!(outlined, is_complete);
    Some((events, is_complete))
}

fn kernels(events: &[Event]) -> usize {
    let is_kernel =
        |event: &&Event| matches!(event, Event::Gpu(op) if matches!(op.work, Work::Kernel(_)));
    events.iter().filter(is_kernel).count()
}

#[test]
fn a_doubled_chunk_is_counted_once_and_a_missing_one_shows_in_the_totals() {
    let (whole, mut missed) = (packets(TRACE), 0);
    for index in (0..whole.len()).filter(|&index| is_chunk(whole[index])) {
        let mut packets = whole.clone();
        packets.insert(index, whole[index]);
        let (events, is_complete) = read(&packets.concat()).unwrap();
        assert_eq!((kernels(&events), is_complete), (KERNELS, false), "chunk {index} twice");

        packets.drain(index..index + 2);
        let (events, is_complete) = read(&packets.concat()).unwrap();
        assert!(kernels(&events) == KERNELS || !is_complete, "without chunk {index}");
        missed += usize::from(kernels(&events) < KERNELS);
    }
    assert!(missed > 0);
}

#[test]
fn a_flipped_bit_in_or_around_a_chunk_gives_the_same_events_or_is_said() {
    let (written, mut random, mut start) = (read(TRACE).unwrap(), fastrand::Rng::with_seed(1), 0);
    assert_eq!((kernels(&written.0), written.1), (KERNELS, true));
    for packet in packets(TRACE) {
        // Every bit of its tags and lengths, and some of the others.
        let others = std::iter::repeat_with(|| random.usize(..packet.len() * 8)).take(8);
        for bit in (0..56).chain(others).filter(|_| is_chunk(packet)) {
            let mut file = TRACE.to_vec();
            file[start + bit / 8] ^= 1 << (bit % 8);
            if let Some(read @ (_, true)) = read(&file) {
                assert!(read == written, "bit {bit} after byte {start}");
            }
        }
        start += packet.len();
    }
}

#[test]
fn the_commands_say_why_a_trace_is_not_complete() {
    let tracer = |bytes: &[u8], command: &str| {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("in.pftrace"), bytes).unwrap();
        Run::tracer(folder, command)
    };
    let mut flipped = TRACE.to_vec();
    flipped[1588] ^= 1 << 3;
    for (command, status) in
        [("summary", 0), ("merge -o out.pftrace", 0), ("baseline -o b.json", 2)]
    {
        let run = tracer(&flipped, &format!("{command} in.pftrace"));
        let said = format!("{}{}", run.stdout, run.stderr)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        assert!(
            said.contains("incomplete: the file is damaged: the chunk at byte"),
            "{command}: {said}"
        );
        assert!(!said.contains("296 kernels"), "{command}: {said}");
        assert_eq!(run.status.code(), Some(status), "{command}");
    }
    let zeros = [TRACE, &[0; 4096]].concat();
    assert_eq!(
        tracer(&zeros, "summary in.pftrace").stdout,
        tracer(TRACE, "summary in.pftrace").stdout
    );
}

#[test]
fn no_stored_trace_is_called_damaged() {
    let mut folders = vec![std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("data")];
    let mut traces = 0;
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else if path.extension() == Some("pftrace".as_ref()) {
                let (events, _) = read(&std::fs::read(&path).unwrap()).unwrap();
                let last = format!("{:?}", events.last());
                assert!(!last.contains("damaged"), "{path:?}: {last}");
                traces += 1;
            }
        }
    }
    assert!(traces > 70);
}
