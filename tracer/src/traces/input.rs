//! One process of a trace, or of another tool's capture, that a command was given.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Take};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use indicatif::ProgressBar;
use tracer_analysis::{AddBatch, ProcessIdentity};
use tracer_events::{End, Event, Process, ProcessKey, Timestamp};
use tracer_formats::import::{Imported, Tool};
use viewer_export::{BatchReader, Outline, ReadError, Reader, Section};

/// Of the events of another tool, which come one by one.
const BATCH_EVENTS: usize = 1024;

/// One process of one file.
pub struct Input {
    pub path: PathBuf,
    pub process: Process,
    /// `None` if it was cut short.
    pub end: Option<End>,
    pub section: Section,
    /// A flight recorder puts another file under the same name.
    inode: u64,
    imported: Option<Imported>,
    /// The trace itself, if it is in no file.
    held: Option<Vec<u8>>,
}

impl Input {
    /// The processes of a file.
    pub fn outline(path: &Path) -> Result<Vec<Self>, ReadError> {
        Self::outline_of(&File::open(path)?, path)
    }

    /// The same for a file that is open already.
    pub fn outline_of(mut file: &File, path: &Path) -> Result<Vec<Self>, ReadError> {
        file.rewind()?;
        let Outline { processes, sections, .. } = Outline::read(BufReader::new(file))?;
        let inode = file.metadata()?.ino();
        let input = |((process, end), section)| Self {
            path: path.into(),
            process,
            end,
            section,
            inode,
            imported: None,
            held: None,
        };
        Ok(processes.into_iter().zip(sections).map(input).collect())
    }

    /// The one process of a trace in memory, which can only be [read](Self::read). Errors name `path`.
    pub fn held(path: &Path, trace: Vec<u8>) -> Result<Self> {
        let Outline { mut processes, mut sections, .. } = Outline::read(&trace[..])?;
        let ((process, end), section) =
            processes.pop().zip(sections.pop()).ok_or(ReadError::Empty)?;
        let (path, held) = (path.into(), Some(trace));
        Ok(Self { path, process, end, section, inode: 0, imported: None, held })
    }

    /// The processes of another tool's file. Each counts as an equal share of its bytes.
    pub fn import(tool: Tool, path: &Path) -> Result<Vec<Self>> {
        let (metadata, found) = (path.metadata()?, Imported::open(tool, path)?);
        let share = metadata.len() / found.len() as u64;
        let input = |imported: Imported| Self {
            path: path.into(),
            process: imported.process.clone(),
            end: Some(imported.end.clone()),
            section: Section { key: imported.key, bytes: 0..share },
            inode: metadata.ino(),
            imported: Some(imported),
            held: None,
        };
        Ok(found.into_iter().map(input).collect())
    }

    /// `None` for a trace of ours.
    pub fn tool(&self) -> Option<Tool> {
        self.imported.as_ref().map(|imported| imported.tool)
    }

    pub fn imported(&self) -> Option<&Imported> {
        self.imported.as_ref()
    }

    /// False only for another tool's capture.
    pub fn used_cuda(&self) -> bool {
        self.imported.as_ref().is_none_or(|imported| imported.used_cuda)
    }

    pub fn bytes(&self) -> io::Result<Take<File>> {
        let (mut file, bytes) = (File::open(&self.path)?, &self.section.bytes);
        if file.metadata().is_ok_and(|now| now.ino() != self.inode || now.len() < bytes.end) {
            return Err(io::Error::other(
                "it was replaced while it was read; try again, or copy it first",
            ));
        }
        file.seek(SeekFrom::Start(bytes.start))?;
        Ok(file.take(bytes.end - bytes.start))
    }

    /// From now on it reads as if it had been cut after this share of its bytes.
    pub fn keep_beginning(&mut self, share: f64) {
        self.section.bytes.end = self.section.bytes.start + (self.size() as f64 * share) as u64;
    }

    pub fn size(&self) -> u64 {
        self.section.bytes.end - self.section.bytes.start
    }

    pub fn read(&self, mut each: impl FnMut(Event) -> Result<()>) -> Result<()> {
        if let Some(imported) = &self.imported {
            return imported.read(&mut each).with_context(|| format!("{:?}", self.path));
        }
        for read in Reader::from_offset(BufReader::new(self.trace()?), self.section.bytes.start) {
            let (key, event) = read.map_err(|error| self.named(error))?;
            self.check_key(key)?;
            each(event)?;
        }
        Ok(())
    }

    /// The same events in batches, which so many threads beside this one decode.
    pub fn read_batches(
        &self,
        threads: usize,
        progress: &ProgressBar,
        add: &mut AddBatch,
    ) -> Result<()> {
        if self.imported.is_some() {
            let mut batch = Vec::new();
            self.read(|event| {
                batch.push(event);
                if batch.len() == BATCH_EVENTS {
                    batch = add(std::mem::take(&mut batch));
                    batch.clear();
                }
                Ok(())
            })?;
            add(batch);
            progress.inc(self.size());
            return Ok(());
        }
        let bytes = BufReader::new(progress.wrap_read(self.trace()?));
        BatchReader::from_offset(bytes, self.section.bytes.start)
            .read(threads, |key, events| self.check_key(key).map(|()| add(events)))?
            .map_err(|error| self.named(error))
    }

    fn trace(&self) -> Result<Box<dyn Read + '_>> {
        Ok(match &self.held {
            Some(trace) => Box::new(&trace[..]),
            None => Box::new(self.bytes().map_err(|error| self.named(error.into()))?),
        })
    }

    fn named(&self, error: ReadError) -> anyhow::Error {
        anyhow!("{:?}: {error}", self.path)
    }

    fn check_key(&self, key: ProcessKey) -> Result<()> {
        ensure!(
            key == self.section.key,
            "{:?} was replaced while it was read; try again",
            self.path
        );
        Ok(())
    }

    pub fn title(&self) -> ProcessIdentity {
        (&self.process).into()
    }
}

pub fn sort(inputs: &mut [Input]) {
    inputs.sort_by_key(|input| (input.process.rank, input.process.started));
}

/// Joins the files that torch.profiler wrote of one process. `inputs` must be [sorted](sort).
pub fn join_cycles(inputs: Vec<Input>) -> Vec<Input> {
    let mut joined: Vec<Input> = Vec::new();
    for mut input in inputs {
        let earlier = input.imported().and_then(|next| {
            joined
                .iter_mut()
                .find(|one| one.imported().is_some_and(|one| one.is_continued_by(next)))
        });
        if let Some(Input { imported: Some(first), end, section, .. }) = earlier
            && let Some(next) = input.imported.take()
        {
            first.add_cycle(next);
            *end = Some(first.end.clone());
            section.bytes.end += input.size();
        } else {
            joined.push(input);
        }
    }
    joined
}

/// Where Perfetto's timeline begins.
pub fn origin(inputs: &[Input]) -> Timestamp {
    inputs.iter().map(|input| input.process.origin()).min().unwrap_or_default()
}
