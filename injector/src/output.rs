//! The trace file, in a process whose descriptors are not ours to keep.

use std::fs::File;
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::PathBuf;

use tracer_settings::{Identity, OUTPUT, OutputPattern, create_unused};

use crate::status;

pub struct Output {
    /// Never closed: by then the number may belong to one of the program's files.
    file: ManuallyDrop<File>,
    identity: (u64, u64),
    pub path: PathBuf,
}

fn identity(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

impl Output {
    pub fn create(pattern: Option<&OutputPattern>, who: &Identity) -> Result<Self, String> {
        let wanted = OutputPattern::resolve(pattern, who);
        let open = || {
            // Such as /dev/null, to measure the cost of tracing alone.
            let (file, path) = if wanted.metadata().is_ok_and(|m| m.file_type().is_char_device()) {
                (File::options().write(true).open(&wanted)?, wanted.clone())
            } else {
                create_unused(&wanted)?
            };
            // A clone's number is above 2, so a program with stdout closed cannot print into it.
            let file = file.try_clone()?;
            io::Result::Ok(Self { identity: identity(&file)?, file: ManuallyDrop::new(file), path })
        };
        let output = open().map_err(|error| {
            format!(
                "cannot create {wanted:?}: {error}; set {OUTPUT} to a file in a writable folder"
            )
        })?;
        if output.path != wanted {
            status::say(&format!("{wanted:?} exists, so this trace goes to {:?}", output.path));
        }
        Ok(output)
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A program that closes every descriptor and opens its own must not get our bytes in it.
        if identity(&self.file).ok() != Some(self.identity) {
            return Err(io::Error::other("the program closed our file descriptor"));
        }
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
