//! The file format: what is written reads back, in this version and from every earlier one.

mod arbitrary;
mod arbitrary_communication;
mod arbitrary_details;
mod arbitrary_measurements;
mod bad_input;
mod batches;
mod damage;
mod details;
mod fuzz;
mod newer;
mod packets;
mod recorder;
mod round_trip;
mod schema;
mod stacks;
mod stored;
mod zeros;

use tracer_events::{Event, ProcessKey};
use viewer_export::{ReadError, Reader, Writer};

/// Flushes after every `flush_every` events.
fn write(process: ProcessKey, events: &[Event], flush_every: usize) -> Vec<u8> {
    let mut file = Vec::new();
    let mut writer = Writer::new(&mut file, process);
    for some in events.chunks(flush_every) {
        some.iter().for_each(|event| writer.write(event).unwrap());
        writer.flush().unwrap();
    }
    file
}

fn read(file: &[u8]) -> Result<Vec<Event>, ReadError> {
    Reader::new(file).map(|read| read.map(|(_, event)| event)).collect()
}
