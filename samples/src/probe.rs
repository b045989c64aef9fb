//! Says which GPUs there are, for `tracer demo` and `tracer doctor`.

use std::ffi::CStr;

use anyhow::{Result, ensure};

use crate::cuda::{call, create};

pub fn run() -> Result<()> {
    let version: i32 = create!(cuDriverGetVersion(_))?;
    let count: i32 = create!(cuDeviceGetCount(_))?;
    ensure!(count > 0, "no GPU is visible");
    let mut name = [0u8; 256];
    call!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, 0))?;
    let name = CStr::from_bytes_until_nul(&name)?.to_string_lossy();
    let others = if count > 1 { format!(" and {} more", count - 1) } else { String::new() };
    let (major, minor) = (version / 1000, version % 1000 / 10);
    println!("cuda_major={major}\ngpus={name}{others}, with a driver for CUDA {major}.{minor}");
    Ok(())
}
