//! `tracer lib-path`: where `libtracer.so` is.

use std::process::ExitCode;

use anyhow::Result;

use crate::{install, terminal};

pub const EXAMPLES: &str = "Examples:
  LD_PRELOAD=$(tracer lib-path) ./app
  TRACER_OUTPUT=traces/ LD_PRELOAD=$(tracer lib-path) python train.py";

pub fn run() -> Result<ExitCode> {
    let library = install::library()?;
    if !install::can_preload(&library) {
        terminal::say("LD_PRELOAD cannot hold a path with a space or colon; use `tracer run`");
    }
    terminal::report(&library.to_string_lossy())?;
    Ok(ExitCode::SUCCESS)
}
