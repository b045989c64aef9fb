//! Where `tracer run` puts its file, and what it may replace there.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, bail};
use tracer_settings::{Identity, create_unused};
use viewer_export::{ReadError, Reader};

pub struct Destination {
    pub path: PathBuf,
    /// When the file that may be replaced was last changed.
    replaceable: Option<SystemTime>,
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|metadata| metadata.modified()).ok()
}

impl Destination {
    /// Only the trace of an earlier run is ever replaced.
    pub fn new(path: PathBuf, who: &Identity) -> Result<Self> {
        if let Ok(metadata) = path.metadata() {
            let first_event =
                || File::open(&path).map(|file| Reader::new(BufReader::new(file)).next());
            if !metadata.is_file() || matches!(first_event(), Ok(Some(Err(ReadError::Foreign)))) {
                bail!("{path:?} exists and is not a trace; choose another file with -o");
            }
        }
        // Under a launcher, what is there may be the trace of a rank that finished sooner.
        let replaceable = modified(&path).filter(|_| who.rank.is_none());
        Ok(Self { path, replaceable })
    }

    /// Moves `finished` into place, or beside it if another run has written there meanwhile.
    pub fn fill(&self, finished: &Path) -> io::Result<PathBuf> {
        let unchanged = self.replaceable.is_some() && self.replaceable == modified(&self.path);
        let path = if unchanged { self.path.clone() } else { create_unused(&self.path)?.1 };
        std::fs::rename(finished, &path).map(|()| path)
    }
}
