//! The traces that a command is given: files, or folders of parts.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Take};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use tracer_events::{End, Event, Process, Timestamp};
use viewer_export::{Outline, ReadError, Reader, Section};

use crate::terminal::say;

/// One process of one file.
pub struct Input {
    pub path: PathBuf,
    pub process: Process,
    /// `None` if it was cut short.
    pub end: Option<End>,
    pub section: Section,
}

impl Input {
    /// The processes of a file.
    pub fn outline(path: &Path) -> Result<Vec<Self>, ReadError> {
        let Outline { processes, sections, .. } = Outline::read(BufReader::new(File::open(path)?))?;
        let input = |((process, end), section)| Self { path: path.into(), process, end, section };
        Ok(processes.into_iter().zip(sections).map(input).collect())
    }

    pub fn bytes(&self) -> io::Result<Take<File>> {
        let (mut file, bytes) = (File::open(&self.path)?, &self.section.bytes);
        file.seek(SeekFrom::Start(bytes.start))?;
        Ok(file.take(bytes.end - bytes.start))
    }

    pub fn read(&self, mut each: impl FnMut(Event) -> Result<()>) -> Result<()> {
        let named = |error| anyhow!("{:?}: {error}", self.path);
        let bytes = BufReader::new(self.bytes().map_err(ReadError::Io).map_err(named)?);
        for read in Reader::from_offset(bytes, self.section.bytes.start) {
            match read.map_err(named)? {
                (key, event) if key == self.section.key => each(event)?,
                _ => bail!("{:?} was replaced while it was read; try again", self.path),
            }
        }
        Ok(())
    }

    /// `rank 3`, or else the program and its pid.
    pub fn title(&self) -> String {
        let Process { name, pid, rank, .. } = &self.process;
        rank.map_or_else(
            || format!("{name} ({pid})"),
            |rank| format!("rank {rank}, {name} ({pid})"),
        )
    }
}

/// The files in `folder` and in the folders directly inside it.
pub fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let list = |folder: &Path| {
        std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()
    };
    let mut files = Vec::new();
    for path in list(folder)? {
        files.extend(if path.is_dir() { list(&path)? } else { vec![path] });
    }
    files.retain(|path| path.is_file());
    files.sort();
    Ok(files)
}

pub fn sort(inputs: &mut [Input]) {
    inputs.sort_by_key(|input| (input.process.rank, input.process.started));
}

/// Every process in `paths` once, by rank and start. There is at least one.
pub fn open(paths: &[PathBuf]) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    for path in paths {
        let is_folder = path.is_dir();
        let mut files = vec![path.clone()];
        if is_folder {
            files = files_in(path).with_context(|| format!("{path:?}"))?;
            files.retain(|file| file.extension() == Some("pftrace".as_ref()));
            anyhow::ensure!(!files.is_empty(), "{path:?} holds no .pftrace file");
        } else if path.metadata().is_ok_and(|file| !file.is_file()) {
            bail!("{path:?} is not a regular file; save the trace to one first");
        }
        for file in files {
            match Input::outline(&file) {
                Ok(found) if !found.is_empty() => inputs.extend(found),
                // A process of a run can be killed before its first write.
                Err(ReadError::Empty) if !is_folder => bail!("{file:?}: {}", ReadError::Empty),
                Ok(_) | Err(ReadError::Empty) => {
                    say(&format!("{file:?} was cut before it held anything"))
                }
                Err(error) => bail!("{file:?}: {error}"),
            }
        }
    }
    // Of two copies, the longer was taken later.
    inputs.sort_by_key(|input| {
        std::cmp::Reverse(input.section.bytes.end - input.section.bytes.start)
    });
    let (given, mut seen) = (inputs.len(), HashSet::new());
    inputs.retain(|input| seen.insert(input.section.key));
    if inputs.len() < given {
        say("a process that is given more than once is read once");
    }
    anyhow::ensure!(!inputs.is_empty(), "there is no process to read");
    sort(&mut inputs);
    Ok(inputs)
}

/// Where Perfetto's timeline begins.
pub fn origin(inputs: &[Input]) -> Timestamp {
    inputs.iter().map(|input| input.process.origin()).min().unwrap_or_default()
}
