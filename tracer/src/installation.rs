//! The files that come with the command. They sit in its folder.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

fn beside_us(name: &str) -> Result<PathBuf> {
    let path = std::env::current_exe()
        .context("cannot find this command's own path")?
        .with_file_name(name);
    ensure!(
        path.is_file(),
        "{path:?} is missing; `cargo build --release` puts it beside this command"
    );
    Ok(path)
}

pub fn library() -> Result<PathBuf> {
    beside_us("libtracer.so")
}

/// `LD_PRELOAD` splits at spaces and colons, and has no way to escape them.
pub fn can_preload(library: &Path) -> bool {
    !library.to_string_lossy().contains([' ', ':'])
}

pub fn samples() -> Result<PathBuf> {
    beside_us("tracer-samples")
}

pub fn replay() -> Result<PathBuf> {
    beside_us("tracer-replay")
}

/// The driver's CUDA major version and a description of the GPUs, or why there is none to use.
pub fn probe_gpu() -> Result<Result<(u32, String), String>> {
    let mut probe = Command::new(samples()?);
    // The probe itself must leave no trace.
    probe.arg("probe").env_remove("LD_PRELOAD").env_remove("CUDA_INJECTION64_PATH");
    let output = probe.stdin(Stdio::null()).output().context("cannot start tracer-samples")?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    let fact = |key| stdout.lines().find_map(|line| line.strip_prefix(key));
    Ok(match (fact("cuda_major=").and_then(|major| major.parse().ok()), fact("gpus=")) {
        (Some(major), Some(gpus)) => Ok((major, gpus.to_owned())),
        _ => Err(String::from_utf8_lossy(&output.stderr).trim().to_owned()),
    })
}
