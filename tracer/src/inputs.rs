//! The traces that a command is given: files, folders of parts, or other tools' captures.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Take};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use indicatif::ProgressBar;
use tracer_analysis::Who;
use tracer_events::{End, Event, Process, Timestamp};
use tracer_formats::import::{Imported, Tool, is_gzipped_sqlite};
use viewer_export::{Outline, ReadError, Reader, Section};

use crate::terminal::{quoted, say};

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
}

impl Input {
    /// The processes of a file.
    pub fn outline(path: &Path) -> Result<Vec<Self>, ReadError> {
        let file = File::open(path)?;
        let Outline { processes, sections, .. } = Outline::read(BufReader::new(&file))?;
        let inode = file.metadata()?.ino();
        let input = |((process, end), section)| Self {
            path: path.into(),
            process,
            end,
            section,
            inode,
            imported: None,
        };
        Ok(processes.into_iter().zip(sections).map(input).collect())
    }

    /// The processes of another tool's file. Each counts as an equal share of its bytes.
    fn import(tool: Tool, path: &Path) -> Result<Vec<Self>> {
        let (metadata, found) = (path.metadata()?, Imported::open(tool, path)?);
        let share = metadata.len() / found.len() as u64;
        let input = |imported: Imported| Self {
            path: path.into(),
            process: imported.process.clone(),
            end: Some(imported.end.clone()),
            section: Section { key: imported.key, bytes: 0..share },
            inode: metadata.ino(),
            imported: Some(imported),
        };
        Ok(found.into_iter().map(input).collect())
    }

    /// `None` for a trace of ours.
    pub fn tool(&self) -> Option<Tool> {
        self.imported.as_ref().map(|imported| imported.tool)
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

    pub fn size(&self) -> u64 {
        self.section.bytes.end - self.section.bytes.start
    }

    pub fn read(&self, each: impl FnMut(Event) -> Result<()>) -> Result<()> {
        self.read_showing(&ProgressBar::hidden(), each)
    }

    pub fn read_showing(
        &self,
        progress: &ProgressBar,
        mut each: impl FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        if let Some(imported) = &self.imported {
            imported.read(&mut each).with_context(|| format!("{:?}", self.path))?;
            progress.inc(self.size());
            return Ok(());
        }
        let named = |error| anyhow!("{:?}: {error}", self.path);
        let bytes =
            BufReader::new(progress.wrap_read(self.bytes().map_err(ReadError::Io).map_err(named)?));
        for read in Reader::from_offset(bytes, self.section.bytes.start) {
            match read.map_err(named)? {
                (key, event) if key == self.section.key => each(event)?,
                _ => bail!("{:?} was replaced while it was read; try again", self.path),
            }
        }
        Ok(())
    }

    pub fn title(&self) -> Who {
        (&self.process).into()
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

/// `path` itself, or the traces in it, or without any the captures of other tools.
pub fn trace_files(path: &Path) -> Result<Vec<PathBuf>> {
    if path.is_dir() {
        let all = files_in(path).with_context(|| format!("{path:?}"))?;
        let (mut files, others): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|file| file.extension() == Some("pftrace".as_ref()));
        if files.is_empty() {
            files.extend(others.into_iter().filter(|file| Tool::of(file).is_some()));
        }
        ensure!(!files.is_empty(), "{path:?} holds no .pftrace file");
        return Ok(files);
    }
    if path.metadata().is_ok_and(|file| !file.is_file()) {
        bail!("{path:?} is not a regular file; save the trace to one first");
    }
    ensure!(
        path.extension() != Some("nsys-rep".as_ref()),
        "{path:?} can be read only by nsys; give what `nsys export --type sqlite` makes of it"
    );
    ensure!(
        !is_gzipped_sqlite(path),
        "{path:?} is a gzipped SQLite database; first run: gunzip {}",
        quoted(path)
    );
    Ok(vec![path.into()])
}

pub fn sort(inputs: &mut [Input]) {
    inputs.sort_by_key(|input| (input.process.rank, input.process.started));
}

/// Other tools' captures lack much of what these commands would take for fact.
pub fn refuse_other_tools(paths: &[PathBuf]) -> Result<()> {
    for path in paths {
        for file in trace_files(path)? {
            if let Some(tool) = Tool::of(&file).map(Tool::name) {
                bail!("{file:?} is taken to be from {tool}; only `summary` and `diff` read those");
            }
        }
    }
    Ok(())
}

/// Every process in `paths` once, by rank and start. There is at least one.
pub fn open(paths: &[PathBuf]) -> Result<Vec<Input>> {
    refuse_other_tools(paths)?;
    open_of_any_tool(paths)
}

pub fn open_of_any_tool(paths: &[PathBuf]) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    for path in paths {
        let is_folder = path.is_dir();
        for file in trace_files(path)? {
            if let Some(tool) = Tool::of(&file) {
                inputs.extend(Input::import(tool, &file).with_context(|| format!("{file:?}"))?);
                continue;
            }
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
    // Of two copies that begin alike, the longer holds the shorter.
    inputs.sort_by_key(|input| std::cmp::Reverse(input.size()));
    let (mut seen, mut repeated) = (HashMap::new(), false);
    for input in std::mem::take(&mut inputs) {
        match seen.get(&input.section.key).map(|&index| -> &Input { &inputs[index] }) {
            Some(first) if first.process.kept_from == input.process.kept_from => repeated = true,
            Some(first) => bail!(
                "{:?} and {:?} are different pieces of {}; give only one",
                first.path,
                input.path,
                input.title()
            ),
            None => {
                seen.insert(input.section.key, inputs.len());
                inputs.push(input);
            }
        }
    }
    if repeated {
        say("a process that is given more than once is read once");
    }
    ensure!(!inputs.is_empty(), "there is no process to read");
    sort(&mut inputs);
    Ok(inputs)
}

/// Where Perfetto's timeline begins.
pub fn origin(inputs: &[Input]) -> Timestamp {
    inputs.iter().map(|input| input.process.origin()).min().unwrap_or_default()
}
