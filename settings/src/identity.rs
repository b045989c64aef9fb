//! Who a process is: the facts that go into a trace's name.

use std::path::Path;
use std::time::SystemTime;

/// Most specific first: `torchrun` under `srun` sets `RANK` and inherits `SLURM_PROCID`.
const RANK_VARIABLES: [&str; 7] = [
    "RANK",
    "OMPI_COMM_WORLD_RANK",
    "MV2_COMM_WORLD_RANK",
    "PMI_RANK",
    "PMIX_RANK",
    "PALS_RANKID",
    "SLURM_PROCID",
];

/// For each launcher: its rank, its number of ranks, and the variables that together name one launch.
const JOB_VARIABLES: [(&str, &str, &[&str]); 2] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", &["PMIX_NAMESPACE"]),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", &["SLURM_JOB_ID", "SLURM_STEP_ID"]),
];

/// One launch of many ranks.
pub struct Job {
    /// Safe in a file name.
    pub id: String,
    pub ranks: u32,
}

impl Job {
    /// The launch that gave this process its rank, if the launcher names its launches.
    pub fn here() -> Option<Self> {
        let value = |name: &str| std::env::var(name).ok();
        let source = RANK_VARIABLES.into_iter().find(|name| value(name).is_some())?;
        // Slurm's MPI plugins repeat its rank in PMI's variables. Another launcher inside one of its
        // steps does not.
        let gave_rank = |rank: &str| {
            rank == source
                || (source.starts_with("PMI")
                    && value(rank) == value(source)
                    && value("PMI_SIZE")
                        .is_none_or(|size| Some(size) == value("SLURM_STEP_NUM_TASKS")))
        };
        let (_, size, names) = JOB_VARIABLES.into_iter().find(|(rank, ..)| gave_rank(rank))?;
        let id = names.iter().map(|name| value(name)).collect::<Option<Vec<_>>>()?.join("-");
        Some(Self {
            id: id.replace(|c: char| !c.is_ascii_alphanumeric(), "-"),
            ranks: value(size)?.parse().ok()?,
        })
    }
}

#[derive(Clone, Debug)]
pub struct Identity {
    pub program: String,
    pub pid: u32,
    pub host: String,
    pub rank: Option<u32>,
    pub started: SystemTime,
}

impl Identity {
    /// This process, under the name of `program`.
    pub fn here(program: &Path) -> Self {
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname");
        Self {
            program: program.file_name().map_or("trace".into(), |n| n.to_string_lossy().into()),
            pid: std::process::id(),
            host: host.map_or("unknown".into(), |host| host.trim().to_owned()),
            rank: RANK_VARIABLES.iter().find_map(|name| std::env::var(name).ok()?.parse().ok()),
            started: SystemTime::now(),
        }
    }
}
