//! The run: what was traced, where and with what.

use serde::{Deserialize, Serialize};

use crate::{DeviceId, Timestamp};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    /// The program's file name.
    pub name: String,
    pub command: Vec<String>,
    pub host: String,
    /// The rank that a cluster launcher gave this process.
    pub rank: Option<u32>,
    /// When the tracer first saw the program use CUDA or NVTX.
    pub started: Timestamp,
    pub tracer_version: String,
    /// The kernel module's version, such as `580.178.04`.
    pub driver_version: Option<String>,
    /// The newest CUDA that the driver supports, such as `13.0`.
    pub cuda_version: Option<String>,
    /// What `cuptiGetVersion` returns.
    pub cupti_version: u32,
    pub cupti_path: String,
    /// The parts that were recorded, by their names in `TRACER_RECORD`.
    pub recorded: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Device {
    pub id: DeviceId,
    /// As `nvidia-smi -L` prints it.
    pub uuid: String,
    pub name: String,
    pub compute_capability: (u32, u32),
    pub multiprocessors: u32,
    pub memory_bytes: u64,
}
