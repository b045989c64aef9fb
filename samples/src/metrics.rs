//! Has libtracer.so print the hardware counters that there are, for `tracer metrics`.

use std::ffi::{CString, c_char, c_int};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use crate::cuda::{self, create};

#[derive(clap::Args)]
pub struct Options {
    /// The path of libtracer.so
    library: PathBuf,
    #[arg(long)]
    gpu: u32,
    #[arg(long)]
    chip: Option<CString>,
}

/// The library says why it fails.
pub fn run(Options { library, gpu, chip }: &Options) -> Result<ExitCode> {
    // SAFETY: the library is ours. It asks for injection as it loads, so the driver starts first.
    let load = || unsafe { libloading::Library::new(library) };
    if chip.is_none() {
        cuda::init().context("without a GPU, name a chip, as in --chip gh100")?;
        let count: i32 = create!(cuDeviceGetCount(_))?;
        ensure!(
            i64::from(*gpu) < count.into(),
            "there is no GPU {gpu}; CUDA sees {count}, numbered from 0"
        );
    }
    let library = load()?;
    // SAFETY: the function has this type, and takes null or a C string.
    let status = unsafe {
        let list = library
            .get::<unsafe extern "C" fn(*const c_char, u32) -> c_int>(b"TracerListMetrics")?;
        list(chip.as_ref().map_or(std::ptr::null(), |chip| chip.as_ptr()), *gpu)
    };
    Ok(if status == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
