//! CPU time and the GPUs' idle time by call stack, as a profile for `pprof` and speedscope.

use std::io::{self, Read, Write};

use flate2::{Compression, GzBuilder};
use prost::Message;
use rustc_hash::FxHashMap;
use tracer_analysis::host::ProfiledStack;
use tracer_events::Frame;

/// In the gzip header, so that no other tool's profile is replaced.
const COMMENT: &[u8] = b"tracer";

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    sample: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
    #[prost(uint64, repeated, tag = "13")]
    comment: Vec<u64>,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    r#type: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    /// Innermost first.
    #[prost(uint64, repeated, tag = "1")]
    location_id: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    value: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    label: Vec<Label>,
}

#[derive(Message)]
struct Label {
    #[prost(uint64, tag = "1")]
    key: u64,
    #[prost(uint64, tag = "2")]
    text: u64,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, repeated, tag = "4")]
    line: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
    #[prost(uint32, tag = "2")]
    line: u32,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    filename: u64,
}

#[derive(Default)]
pub struct Pprof {
    profile: Profile,
    strings: FxHashMap<String, u64>,
    functions: FxHashMap<(u64, u64), u64>,
    locations: FxHashMap<(u64, u32), u64>,
}

impl Pprof {
    /// The last kind of value is the one that `pprof` shows first.
    pub fn new() -> Self {
        let mut pprof = Self::default();
        pprof.string("");
        for name in ["cpu", "gpu_idle"] {
            let value = ValueType { r#type: pprof.string(name), unit: pprof.string("nanoseconds") };
            pprof.profile.sample_type.push(value);
        }
        pprof
    }

    pub fn is_ours(file: impl Read) -> bool {
        flate2::read::GzDecoder::new(file)
            .header()
            .is_some_and(|header| header.comment() == Some(COMMENT))
    }

    fn string(&mut self, text: &str) -> u64 {
        *self.strings.entry(text.into()).or_insert_with(|| {
            self.profile.string_table.push(text.into());
            self.profile.string_table.len() as u64 - 1
        })
    }

    fn location(&mut self, frame: &Frame) -> u64 {
        let name = self.string(&frame.function);
        let filename =
            self.string(frame.file.as_ref().or(frame.library.as_ref()).map_or("", |file| file));
        let Profile { function, location, .. } = &mut self.profile;
        let function_id = *self.functions.entry((name, filename)).or_insert_with(|| {
            function.push(Function { id: function.len() as u64 + 1, name, filename });
            function.len() as u64
        });
        let line = frame.line.unwrap_or(0);
        *self.locations.entry((function_id, line)).or_insert_with(|| {
            location.push(Location {
                id: location.len() as u64 + 1,
                line: vec![Line { function_id, line }],
            });
            location.len() as u64
        })
    }

    pub fn add(&mut self, process: &str, stack: &ProfiledStack) {
        let location_id = stack.frames.iter().map(|frame| self.location(frame)).collect();
        let label = [("state", stack.state.name()), ("process", process)]
            .map(|(key, text)| Label { key: self.string(key), text: self.string(text) });
        let value = [stack.cpu_ns, stack.idle_ns].map(|time| time.try_into().unwrap_or(i64::MAX));
        self.profile.sample.push(Sample { location_id, value: value.into(), label: label.into() });
    }

    /// `pprof` prints it above its tables.
    pub fn comment(&mut self, text: &str) {
        let text = self.string(text);
        self.profile.comment.push(text);
    }

    pub fn write(&self, output: impl Write) -> io::Result<()> {
        let mut packed = GzBuilder::new().comment(COMMENT).write(output, Compression::default());
        packed.write_all(&self.profile.encode_to_vec())?;
        packed.try_finish()
    }
}
