//! What a trace says about itself, read without inflating it.

use std::io::BufRead;

use tracer_events::{End, Event, Process};

use super::ReadError;
use super::frames::Frames;

#[derive(Debug, Default)]
pub struct Outline {
    /// Each process, with its end unless it was cut short.
    pub processes: Vec<(Process, Option<End>)>,
    /// The length without any cut packet at the end. Perfetto refuses a file in which something
    /// follows a cut packet, so only this much may be concatenated.
    pub whole_bytes: u64,
}

impl Outline {
    pub fn read(input: impl BufRead) -> Result<Self, ReadError> {
        let mut frames = Frames::new(input);
        let mut processes = Vec::new();
        while let Some(packet) = frames.next()? {
            let Some(fact) = packet.tracer.and_then(|own| own.fact) else { continue };
            match (
                serde_json::from_str(&fact).map_err(|why| frames.damaged(why))?,
                processes.last_mut(),
            ) {
                (Event::Process(process), _) => processes.push((*process, None)),
                (Event::End(end), Some((_, ending))) => *ending = Some(end),
                _ => {}
            }
        }
        Ok(Self { processes, whole_bytes: frames.offset })
    }
}
