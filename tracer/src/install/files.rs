//! The files that come with the command. `cargo build` puts them in its folder, the wheel in
//! `../libexec/cuda-tracer`, and `cargo install` inside it.

use std::path::PathBuf;

use anyhow::{Context, Result};
use tracer_settings::cupti_search::INSTALLED;

use super::cache;

fn on_disk(name: &str) -> Result<PathBuf> {
    let command = std::env::current_exe().context("cannot find this command's own path")?;
    let beside = command.with_file_name(name);
    let in_wheel = command.ancestors().nth(2).map(|up| up.join(INSTALLED).join(name));
    let mut places = [Some(beside.clone()), in_wheel].into_iter().flatten();
    places.find(|path| path.is_file()).with_context(|| {
        format!(
            "{beside:?} is missing; `cargo build --release` puts it beside this command, and \
             `cargo install --path tracer` needs `--features embed`"
        )
    })
}

#[cfg(not(embedded))]
macro_rules! bundled {
    ($name:literal) => {
        on_disk($name)
    };
}

#[cfg(embedded)]
macro_rules! bundled {
    ($name:literal) => {
        cache::unpack($name, include_bytes!(concat!(env!("OUT_DIR"), "/", $name)))
    };
}

pub fn library() -> Result<PathBuf> {
    bundled!("libtracer.so")
}

/// The folder that holds `tracer.h`.
pub fn include_folder() -> Result<PathBuf> {
    let held = include_bytes!("../../../injector/include/tracer.h");
    let mut header = on_disk("tracer.h").or_else(|_| cache::unpack("tracer.h", held))?;
    header.pop();
    Ok(header)
}

pub fn samples() -> Result<PathBuf> {
    bundled!("tracer-samples")
}

pub fn replay() -> Result<PathBuf> {
    bundled!("tracer-replay")
}
