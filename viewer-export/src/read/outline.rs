//! What a trace says about itself, read without inflating it.

use std::io::BufRead;
use std::ops::Range;

use tracer_events::{End, Event, Process, ProcessKey};

use super::ReadError;
use super::frames::Frames;

#[derive(Debug, Default)]
pub struct Outline {
    /// Each process, with its end unless it was cut short.
    pub processes: Vec<(Process, Option<End>)>,
    /// Where each of those is in the file.
    pub sections: Vec<Section>,
    /// The length without any cut packet at the end. Perfetto refuses a file in which something
    /// follows a cut packet, so only this much may be concatenated.
    pub whole_bytes: u64,
}

/// The bytes of one process, which are a trace by themselves.
#[derive(Clone, Debug)]
pub struct Section {
    pub key: ProcessKey,
    pub bytes: Range<u64>,
}

impl Outline {
    pub fn read(input: impl BufRead) -> Result<Self, ReadError> {
        let mut frames = Frames::new(input);
        let mut outline = Self::default();
        let mut segment = (ProcessKey(0), 0);
        while let Some(packet) = frames.next()? {
            let own = packet.tracer.unwrap_or_default();
            if own.format_version.is_some() {
                segment = (ProcessKey(own.process_key), outline.whole_bytes);
            }
            outline.whole_bytes = frames.offset;
            let fact = own.fact.map(|fact| serde_json::from_str(&fact));
            let fact = fact.transpose().map_err(|why| frames.damaged(why))?;
            let (key, began) = segment;
            if let Some(Event::Process(process)) = &fact {
                outline.processes.push(((**process).clone(), None));
                outline.sections.push(Section { key, bytes: began..began });
            }
            let last = outline.sections.last_mut().zip(outline.processes.last_mut());
            if let Some((section, (_, ending))) = last.filter(|(section, _)| section.key == key) {
                section.bytes.end = frames.offset;
                if let Some(Event::End(end)) = fact {
                    *ending = Some(end);
                }
            }
        }
        Ok(outline)
    }
}
