//! What the trace says about the process that it comes from.

use std::ffi::OsStr;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tracer_events::{Process, ProcessKey, Timestamp};
use tracer_settings::{Identity, Parts};

use crate::clock;
use crate::cupti::{Cupti, Driver};

const MAX_COMMAND_BYTES: usize = 16 << 10;

/// The command line, as the kernel has it.
pub fn command() -> Vec<PathBuf> {
    let mut line = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    line.truncate(MAX_COMMAND_BYTES);
    let words = line.strip_suffix(b"\0").unwrap_or(&line).split(|&byte| byte == 0);
    words.map(|word| OsStr::from_bytes(word).into()).collect()
}

pub fn identity() -> Identity {
    Identity::here(command().first().map_or(Path::new(""), PathBuf::as_path))
}

pub fn key(who: &Identity) -> ProcessKey {
    ProcessKey(RandomState::new().hash_one((&who.host, who.pid, who.started)))
}

/// The version in `NVRM version: NVIDIA UNIX x86_64 Kernel Module  580.178.04  Release Build`.
fn kernel_module_version() -> Option<String> {
    let text = std::fs::read_to_string("/proc/driver/nvidia/version").ok()?;
    let is_version =
        |word: &&str| word.contains('.') && word.split('.').all(|n| n.parse::<u32>().is_ok());
    text.lines().next()?.split_whitespace().find(is_version).map(String::from)
}

pub fn describe(
    who: Identity,
    started: Timestamp,
    cupti: &Cupti,
    driver: &Driver,
    parts: Parts,
) -> Process {
    Process {
        pid: who.pid,
        name: who.program,
        command: command().iter().map(|word| word.to_string_lossy().into()).collect(),
        host: who.host,
        rank: who.rank,
        started,
        tracer_version: env!("CARGO_PKG_VERSION").into(),
        driver_version: kernel_module_version(),
        cuda_version: driver.cuda_version().map(|(major, minor)| format!("{major}.{minor}")),
        cupti_version: cupti.version,
        cupti_path: cupti.path.to_string_lossy().into(),
        clock_error_ns: clock::error_ns(),
        shown_pid: None,
        kept_from: None,
        recorded: parts.names().map(String::from).collect(),
    }
}
