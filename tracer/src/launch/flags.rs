//! The settings as flags. Each overrides its variable.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, anyhow};
use tracer_settings::{
    CUPTI, DELAY, DURATION, EVERY, EXACT_COUNT, EXACT_KERNELS, HOST_RATE, KEEP, MAX_SIZE, METRICS,
    OCCURRENCES, OUTPUT, Period, RANGE, RANKS, RECORD, SAMPLE_INTERVAL, START, Settings,
    all_variables,
};

const WINDOWS: &str = "When to record";
const COUNTERS: &str = "Hardware counters";
const SIZE: &str = "Size";

#[derive(clap::Args, Default)]
pub struct Flags {
    /// The trace file: %n program, %p pid, %h host, %r rank, %t start time [TRACER_OUTPUT;
    /// default: %n.%p.pftrace]
    #[arg(short, long, value_name = "FILE")]
    output: Option<OsString>,
    /// A level (light, production, default, full), then +PART or -PART: gpu, graph-nodes, idle, memory, nvtx,
    /// overhead, queries, nested, stacks, launch-stacks, occupancy, counters, exact-counters,
    /// unified-memory, telemetry, driver-launches, launch-attributes, host-samples, lines, tensors, operators,
    /// collectives, kernel-lines, between-windows [TRACER_RECORD]
    #[arg(long, value_name = "WHAT", allow_hyphen_values = true)]
    record: Option<OsString>,
    /// How often a second to sample the host's threads, from 1 to 1000 [TRACER_HOST_RATE; default: 100]
    #[arg(long, value_name = "N")]
    host_rate: Option<OsString>,
    /// The libcupti to load, where the search picks wrongly [TRACER_CUPTI]
    #[arg(long, value_name = "FILE")]
    cupti: Option<OsString>,
    /// The ranks that record, as in 0,4-7 [TRACER_RANKS]
    #[arg(long, value_name = "LIST")]
    ranks: Option<OsString>,
    /// now; or wait for: api (tracer_start), profiler (cudaProfilerStart), manual (`tracer start`)
    /// [TRACER_START]
    #[arg(long, value_name = "WHEN", help_heading = WINDOWS)]
    start: Option<OsString>,
    /// Begin this long after CUDA starts, as in 30s [TRACER_DELAY]
    #[arg(long, value_name = "TIME", help_heading = WINDOWS)]
    delay: Option<OsString>,
    /// End each window after this long [TRACER_DURATION]
    #[arg(long, value_name = "TIME", help_heading = WINDOWS)]
    duration: Option<OsString>,
    /// Open a window this often, to record a sample of the run; needs --duration [TRACER_EVERY]
    #[arg(long, value_name = "TIME", help_heading = WINDOWS)]
    every: Option<OsString>,
    /// Record only inside this NVTX range; * and ? are wildcards [TRACER_RANGE]
    #[arg(long, value_name = "NAME", help_heading = WINDOWS)]
    range: Option<OsString>,
    /// Only these occurrences of the range, as in 10-12 [TRACER_OCCURRENCES]
    #[arg(long, value_name = "LIST", help_heading = WINDOWS)]
    occurrences: Option<OsString>,
    /// Presets (default, compute, memory, pcie) and names from `tracer metrics` [TRACER_METRICS]
    #[arg(long, value_name = "LIST", help_heading = COUNTERS)]
    metrics: Option<OsString>,
    /// Sample them this often, from 100us to 100ms [TRACER_SAMPLE_INTERVAL; default: 1ms]
    #[arg(long, value_name = "TIME", help_heading = COUNTERS)]
    sample_interval: Option<OsString>,
    /// Instead, count exactly for kernels with this in their name. It spoils timing
    /// [TRACER_EXACT_KERNELS]
    #[arg(long, value_name = "NAME", help_heading = COUNTERS)]
    exact_kernels: Option<OsString>,
    /// How many launches of each such kernel [TRACER_EXACT_COUNT; default: 1]
    #[arg(long, value_name = "N", help_heading = COUNTERS)]
    exact_count: Option<OsString>,
    /// The limit for each process, as in 500MB or none [TRACER_MAX_SIZE; default: 2GB]
    #[arg(long, value_name = "SIZE", help_heading = SIZE)]
    max_size: Option<OsString>,
    /// What to keep at the limit: newest or oldest [TRACER_KEEP; default: newest]
    #[arg(long, value_name = "WHICH", help_heading = SIZE)]
    keep: Option<OsString>,
    /// The trace is one of the gate's runs: no other rank shares it, and no closing lines are said.
    #[arg(skip)]
    pub is_for_gate: bool,
}

impl Flags {
    /// Records all of a sample, whatever window or ranks the environment asks for.
    pub fn for_sample(output: OsString) -> Self {
        let unset = || Some(OsString::new());
        Self {
            output: Some(output),
            start: Some("now".into()),
            ranks: unset(),
            delay: unset(),
            duration: unset(),
            every: unset(),
            range: unset(),
            occurrences: unset(),
            ..Self::default()
        }
    }

    pub fn without_stacks(self) -> Self {
        let mut record = std::env::var_os(RECORD).unwrap_or_default();
        record.push(if record.is_empty() { "" } else { "," });
        record.push("-stacks,-host-samples,-lines");
        Self { record: Some(record), ..self }
    }

    pub fn for_gate(output: &Path) -> Self {
        let output = output.to_string_lossy().replace('%', "%%");
        Self { output: Some(output.into()), is_for_gate: true, ..Self::default() }
    }

    pub fn variables(&self) -> impl Iterator<Item = (OsString, OsString)> {
        let flags = [
            (OUTPUT, &self.output),
            (RECORD, &self.record),
            (HOST_RATE, &self.host_rate),
            (CUPTI, &self.cupti),
            (RANKS, &self.ranks),
            (START, &self.start),
            (DELAY, &self.delay),
            (DURATION, &self.duration),
            (EVERY, &self.every),
            (RANGE, &self.range),
            (OCCURRENCES, &self.occurrences),
            (MAX_SIZE, &self.max_size),
            (KEEP, &self.keep),
            (METRICS, &self.metrics),
            (SAMPLE_INTERVAL, &self.sample_interval),
            (EXACT_KERNELS, &self.exact_kernels),
            (EXACT_COUNT, &self.exact_count),
        ];
        flags.into_iter().filter_map(|(name, value)| Some((name.into(), value.clone()?)))
    }

    /// `message` with each setting called by its flag, unless it came from the environment.
    pub fn spelled(&self, message: &str) -> String {
        let mut message = message.to_owned();
        for name in all_variables() {
            if std::env::var_os(name).is_none() || self.variables().any(|(given, _)| given == name)
            {
                let flag = name.replace("TRACER_", "--").replace('_', "-").to_lowercase();
                message = message.replace(name, &flag);
            }
        }
        message
    }

    pub fn period(&self) -> Option<Period> {
        match &self.every {
            Some(text) => text.to_str()?.parse().ok(),
            None => Period::from_environment(),
        }
    }

    pub fn settings(&self) -> Result<Settings> {
        let variables: BTreeMap<_, _> = std::env::vars_os().chain(self.variables()).collect();
        Settings::from_variables(variables).map_err(|error| {
            if all_variables().contains(&&*error.variable) {
                anyhow!(self.spelled(&error.to_string()))
            } else {
                error.into()
            }
        })
    }
}
