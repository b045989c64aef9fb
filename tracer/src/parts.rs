//! The folder in which each process writes its own trace, and joining those into one file.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tracer_events::{End, Process};
use tracer_settings::OUTPUT;
use viewer_export::{Outline, ReadError};

use crate::destination::Destination;
use crate::terminal::say;

/// How long processes that outlive the command get to finish.
const GRACE: Duration = Duration::from_secs(2);

type Part = (PathBuf, Outline);

pub struct Parts {
    pub folder: PathBuf,
}

pub struct Joined {
    pub path: PathBuf,
    pub processes: Vec<(Process, Option<End>)>,
}

/// Processes whose environment sends their trace into `folder`, started CUDA or not.
fn heirs(folder: &str) -> Vec<String> {
    let wanted = format!("{OUTPUT}={folder}");
    let is_heir = |process: &PathBuf| {
        let environment = fs::read(process.join("environ")).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|entry| entry == wanted.as_bytes())
    };
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.path());
    let describe = |process: PathBuf| {
        let name = fs::read_to_string(process.join("comm")).unwrap_or_default();
        format!("{} ({})", name.trim(), process.file_name().unwrap_or_default().display())
    };
    processes.filter(is_heir).map(describe).collect()
}

/// For a process that overwrote its environment, as those that set their title do.
fn is_writing((process, end): &(Process, Option<End>), host: &str) -> bool {
    let stat = || fs::read_to_string(format!("/proc/{}/stat", process.pid));
    let is_alive =
        |stat: String| stat.rsplit_once(") ").is_some_and(|(_, rest)| !rest.starts_with('Z'));
    end.is_none() && process.host == host && stat().is_ok_and(is_alive)
}

impl Parts {
    /// Makes a new folder beside `output`, so that a part can be renamed into place.
    pub fn create(output: &Path) -> io::Result<Self> {
        let mut folder = std::path::absolute(output)?.into_os_string();
        folder.to_str().ok_or_else(|| io::Error::other("the path is not UTF-8"))?;
        folder.push(".parts");
        for number in 1.. {
            match fs::create_dir(&folder) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    folder = std::path::absolute(output)?.into_os_string();
                    folder.push(format!(".{number}.parts"));
                }
                other => return other.map(|()| Self { folder: folder.into() }),
            }
        }
        Err(io::ErrorKind::AlreadyExists.into())
    }

    /// The value of `TRACER_OUTPUT` that sends each process's trace here.
    pub fn pattern(&self) -> String {
        self.folder.to_string_lossy().replace('%', "%%") + "/"
    }

    /// The parts by rank and start, and what is wrong with the other files.
    fn outlines(&self) -> io::Result<(Vec<Part>, Vec<String>)> {
        let (mut parts, mut problems) = (Vec::new(), Vec::new());
        for entry in fs::read_dir(&self.folder)? {
            let path = entry?.path();
            match File::open(&path)
                .map_err(Into::into)
                .and_then(|file| Outline::read(BufReader::new(file)))
            {
                Ok(outline) if !outline.processes.is_empty() => parts.push((path, outline)),
                Ok(_) | Err(ReadError::Empty) => {
                    problems.push(format!("{path:?} ended before it held anything"))
                }
                Err(error) => problems.push(format!("{path:?} is left out: {error}")),
            }
        }
        parts.sort_by_key(|(_, outline)| {
            (outline.processes[0].0.rank, outline.processes[0].0.started)
        });
        Ok((parts, problems))
    }

    /// `None` if no process wrote a trace. The folder stays if it holds anything that the file lacks.
    pub fn join(&self, destination: &Destination, host: &str) -> Result<Option<Joined>> {
        let began = Instant::now();
        let mut running = heirs(&self.pattern());
        while !running.is_empty() && began.elapsed() < GRACE {
            std::thread::sleep(Duration::from_millis(20));
            running = heirs(&self.pattern());
        }
        let (parts, mut problems) = self.outlines()?;
        let processes = parts.iter().flat_map(|(_, outline)| &outline.processes);
        let writing = processes.filter(|process| is_writing(process, host));
        running.extend(writing.map(|(Process { name, pid, .. }, _)| format!("{name} ({pid})")));
        if let Some(first) = running.first() {
            problems.push(format!(
                "{first} is still running; what it traces from now on stays in {:?}",
                self.folder
            ));
        }
        problems.iter().for_each(|problem| say(problem));

        let path = match &parts[..] {
            [] => None,
            [(only, outline)]
                if problems.is_empty() && only.metadata()?.len() == outline.whole_bytes =>
            {
                Some(destination.fill(only)?)
            }
            _ => Some(destination.fill(&self.concatenate(&parts)?)?),
        };
        if problems.is_empty() {
            fs::remove_dir_all(&self.folder)
                .with_context(|| format!("cannot remove {:?}", self.folder))?;
        }
        let processes = parts.into_iter().flat_map(|(_, outline)| outline.processes).collect();
        Ok(path.map(|path| Joined { path, processes }))
    }

    fn concatenate(&self, parts: &[Part]) -> io::Result<PathBuf> {
        let path = self.folder.join("joined.partial");
        let copy_all = || {
            let mut joined = File::create(&path)?;
            parts.iter().try_for_each(|(part, outline)| {
                io::copy(&mut File::open(part)?.take(outline.whole_bytes), &mut joined).map(drop)
            })
        };
        copy_all().inspect_err(|_| _ = fs::remove_file(&path))?;
        Ok(path)
    }
}
