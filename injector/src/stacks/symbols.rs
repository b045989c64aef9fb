//! The thread that reads symbols and debug information. A large library can take it seconds, and
//! the file must not fall that far behind.

use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use addr2line::Loader;
use rustc_hash::FxHashMap;
use tracer_events::demangle;

use crate::{background, status};

const DEADLINE: Duration = Duration::from_millis(500);
const MAX_NAME_CHARACTERS: usize = 300;

/// An address as its file has it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Location {
    pub file: PathBuf,
    pub address: u64,
}

/// For each location its frames, of which there are several where calls were inlined.
pub type Answer = Vec<(Location, Vec<String>)>;

impl Location {
    pub fn module(&self) -> std::borrow::Cow<'_, str> {
        self.file.file_name().unwrap_or_default().to_string_lossy()
    }

    pub fn unnamed(&self) -> String {
        format!("{:#x} ({})", self.address, self.module())
    }

    fn frames(&self, loader: &Loader) -> Option<Vec<String>> {
        let line = |name: &str, place: &str| {
            let name = demangle(name).unwrap_or_else(|| name.into());
            format!("{} ({place})", name.chars().take(MAX_NAME_CHARACTERS).collect::<String>())
                .replace(char::is_control, "?")
        };
        let mut lines = Vec::new();
        let mut frames = loader.find_frames(self.address).ok()?;
        while let Ok(Some(frame)) = frames.next() {
            let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
            let source = frame
                .location
                .and_then(|source| Some(format!("{}:{}", source.file?, source.line?)));
            let name = name.as_deref().or_else(|| loader.find_symbol(self.address));
            lines.extend(
                name.map(|name| line(name, &source.unwrap_or_else(|| self.module().into()))),
            );
        }
        if lines.is_empty() {
            lines.push(line(loader.find_symbol(self.address)?, &self.module()));
        }
        Some(lines)
    }
}

fn serve(questions: Receiver<Vec<Location>>, answers: Sender<Answer>) {
    let mut loaders: FxHashMap<PathBuf, Option<Loader>> = FxHashMap::default();
    for locations in questions {
        let look_up = |location: Location| {
            let loader = loaders
                .entry(location.file.clone())
                .or_insert_with(|| Loader::new(&location.file).ok());
            let frames = loader.as_ref().and_then(|loader| location.frames(loader));
            let frames = frames.unwrap_or_else(|| vec![location.unnamed()]);
            (location, frames)
        };
        let _ = answers.send(locations.into_iter().map(look_up).collect());
    }
}

pub struct Symbols {
    questions: Sender<Vec<Location>>,
    answers: Receiver<Answer>,
    is_behind: bool,
}

impl Symbols {
    /// If its thread cannot start, it has no answers.
    pub fn start() -> Self {
        let ((questions, inbox), (outbox, answers)) = (mpsc::channel(), mpsc::channel());
        let _ = background::spawn("tracer-symbols", || _ = status::catch(|| serve(inbox, outbox)));
        Self { questions, answers, is_behind: false }
    }

    /// What it has found in time, which may include the answer to an earlier question.
    pub fn ask(&mut self, locations: Vec<Location>) -> Answer {
        let mut found = Vec::new();
        if self.is_behind {
            let Ok(late) = self.answers.try_recv() else { return found };
            found = late;
        }
        let answer = self
            .questions
            .send(locations)
            .ok()
            .and_then(|()| self.answers.recv_timeout(DEADLINE).ok());
        self.is_behind = answer.is_none();
        found.extend(answer.into_iter().flatten());
        found
    }
}
