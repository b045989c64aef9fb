//! The things that tracing needs. Each gives what it found, or the problem and its remedy.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tracer_settings::cupti_search::{REMEDY, Search};
use tracer_settings::{EVERY, Identity, NARROWING, OUTPUT, OutputPattern, RECORD, Settings};
use viewer_export::Outline;

use crate::install;
use crate::interrupt::Scratch;

const TRIAL_KERNELS: u64 = 10;

pub fn library() -> Result<String> {
    let library = install::library()?;
    if let Some(other) = install::other_injected_tool(&library) {
        bail!("CUDA_INJECTION64_PATH names another tool, {other:?}; unset it");
    }
    Ok(library.display().to_string())
}

pub fn output(settings: &Settings) -> Result<String> {
    let path = OutputPattern::resolve(settings.output.as_ref(), &Identity::here(Path::new("app")));
    let path = std::path::absolute(path)?;
    let mut folder = path.parent().unwrap_or(&path);
    if settings.output.as_ref().is_some_and(OutputPattern::creates_folder) {
        folder = folder.ancestors().find(|folder| folder.exists()).unwrap_or(folder);
    }
    tempfile::tempfile_in(folder).map_err(|error| {
        anyhow!("cannot write to {folder:?}: {error}; set {OUTPUT} to a file in a writable folder")
    })?;
    Ok(format!("{} is writable", folder.display()))
}

pub fn cupti(settings: &Settings, driver_major: Option<u32>) -> Result<String> {
    let search = Search {
        mapped: &Vec::from_iter(install::library()),
        python: None,
        driver_major,
        variable: &|name| std::env::var_os(name),
    };
    let found = settings
        .cupti
        .clone()
        .or_else(|| search.candidates().into_iter().find(|path| path.is_file()));
    Ok(found.with_context(|| format!("no libcupti was found; {REMEDY}"))?.display().to_string())
}

/// The CUPTI that the library loaded, and what came of tracing with it.
pub fn trial() -> Result<(String, Result<String>)> {
    let folder =
        Scratch::temporary_folder().context("cannot make a temporary folder; set TMPDIR")?;
    let mut sample = Command::new(install::samples()?);
    sample.args(["storm", "--warm-up", "0", "--launches", &TRIAL_KERNELS.to_string()]);
    sample.current_dir(folder.path()).env(OUTPUT, "trial.pftrace").env_remove(RECORD);
    sample.envs(NARROWING.map(|name| (name, ""))).env(EVERY, "");
    sample.envs(
        Settings::from_variables(std::env::vars_os())?
            .cupti
            .map(|path| (tracer_settings::CUPTI, path)),
    );
    install::inject(&mut sample, &install::library()?);
    let ran = sample.output().context("cannot start tracer-samples")?;
    let said =
        String::from_utf8_lossy(&ran.stderr).trim().trim_start_matches("tracer: ").to_owned();

    let file = File::open(folder.path().join("trial.pftrace"));
    let file = file.map_err(|_| anyhow!("the sample left no trace ({}): {said}", ran.status))?;
    let (process, end) =
        Outline::read(BufReader::new(file))?.processes.pop().context("the trace is empty")?;
    let traced = || {
        let end =
            end.with_context(|| format!("the trace was cut short ({}): {said}", ran.status))?;
        let kernels = end.totals.kernels;
        ensure!(
            kernels == TRIAL_KERNELS,
            "{kernels} of {TRIAL_KERNELS} kernels were recorded: {said}"
        );
        Ok(format!("{kernels} kernels were launched and recorded"))
    };
    Ok((format!("{} (version {})", process.cupti_path, process.cupti_version), traced()))
}
