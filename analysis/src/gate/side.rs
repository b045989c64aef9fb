//! One side of a comparison: every figure of every run. A baseline stores one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Profile;
use super::sequence::Sequence;
use crate::summary::Throttling;
use crate::units;

macro_rules! metrics {
    ($($variant:ident = $word:literal, $phrase:literal;)*) => {
        /// In the order in which they explain a change: a leak is also an allocation, and slower
        /// kernels also make a range slower.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Metric { $(#[serde(rename = $word)] $variant,)* }

        impl Metric {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn word(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
            }

            fn phrase(self) -> &'static str {
                match self { $(Self::$variant => $phrase,)* }
            }
        }
    };
}

metrics! {
    Processes = "processes", "processes with GPU work";
    Contexts = "contexts", "{} contexts";
    LeakedBytes = "leaked-bytes", "{} memory never freed";
    FailedCalls = "failed-calls", "failed calls of {}";
    Launches = "launches", "launches of {}";
    Copies = "copies", "{} copies";
    Syncs = "syncs", "calls of {}";
    Allocations = "allocations", "allocations of {} memory";
    Memsets = "memsets", "memsets";
    CopiedBytes = "copied-bytes", "bytes copied {}";
    PeakBytes = "peak-bytes", "peak of {} memory";
    Shapes = "shapes", "launches of {}";
    ModuleLoads = "module-loads", "module loads";
    Findings = "findings", "audit findings of {}";
    Ranges = "ranges", "occurrences of the range {}";
    KernelTime = "kernel-time", "time of {}";
    CopyTime = "copy-time", "time of a {} copy";
    CommonShift = "common-shift", "all kernels together";
    RangeGpuTime = "range-gpu-time", "GPU time of the range {}";
    GpuTime = "gpu-time", "total GPU time";
    RangeTime = "range-time", "host time of the range {}";
    IdleTime = "idle-time", "idle time";
}

impl Metric {
    pub fn is_time(self) -> bool {
        self >= Self::KernelTime
    }

    pub fn is_bytes(self) -> bool {
        matches!(self, Self::LeakedBytes | Self::CopiedBytes | Self::PeakBytes)
    }

    pub(super) fn precedence(self) -> Self {
        if self == Self::CopyTime { Self::KernelTime } else { self }
    }

    pub fn show(self, value: u64) -> String {
        match self {
            _ if self.is_bytes() && value >= 1024 => {
                format!("{} ({})", units::bytes(value), units::count(value))
            }
            _ if self.is_bytes() => units::bytes(value),
            _ if self.is_time() => units::time(value),
            _ => units::count(value),
        }
    }
}

/// What a figure is of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Subject {
    pub metric: Metric,
    /// `all` where the metric needs none.
    pub name: String,
    /// `None` for the whole run.
    pub range: Option<String>,
}

impl Subject {
    pub fn new(metric: Metric, name: impl Into<String>) -> Self {
        Self { metric, name: name.into(), range: None }
    }

    pub(super) fn overall(&self) -> Self {
        Self::new(self.metric, &self.name)
    }

    /// The kernel that it is about. A shape's name is its kernel's, then ` <<<grid, block>>>`.
    pub fn kernel(&self) -> Option<&str> {
        match self.metric {
            Metric::Launches | Metric::KernelTime => Some(&self.name),
            Metric::Shapes => self.name.rsplit_once(" <<<").map(|(kernel, _)| kernel),
            _ => None,
        }
    }

    pub(super) fn describe(&self) -> String {
        self.metric.phrase().replace("{}", &self.name)
    }
}

/// As patterns see it.
impl std::fmt::Display for Subject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.metric.word(), self.name)?;
        self.range.as_ref().map_or(Ok(()), |range| write!(f, " in {range}"))
    }
}

/// One for each run. A run without the figure has 0.
#[derive(Clone, Debug, PartialEq)]
pub struct Values(pub Vec<u64>);

impl Values {
    /// The upper of two.
    pub fn median(&self) -> u64 {
        let mut sorted = self.0.clone();
        sorted.sort_unstable();
        sorted.get(sorted.len() / 2).copied().unwrap_or(0)
    }

    pub fn least(&self) -> u64 {
        self.0.iter().copied().min().unwrap_or(0)
    }

    pub fn most(&self) -> u64 {
        self.0.iter().copied().max().unwrap_or(0)
    }

    pub fn stable(&self) -> Option<u64> {
        self.0.first().copied().filter(|first| self.0.iter().all(|value| value == first))
    }
}

/// What decides which kernels libraries choose, and what the trace holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Environment {
    pub gpu: String,
    /// The driver's.
    pub cuda: String,
    /// It stands for the toolkit or the wheels, which bring it with cuBLAS and the rest.
    pub cupti: u32,
    pub record: String,
}

impl Environment {
    pub fn is_same_machine(&self, other: &Self) -> bool {
        (&self.gpu, &self.cuda, self.cupti) == (&other.gpu, &other.cuda, other.cupti)
    }

    /// Such as `the GPU is H200 and not H100`.
    pub fn differences(&self, expected: &Self) -> String {
        let fields = |of: &Self| {
            [of.gpu.clone(), of.cuda.clone(), of.cupti.to_string(), format!("\"{}\"", of.record)]
        };
        let pairs = ["the GPU", "the driver's CUDA", "CUPTI", "what was recorded"]
            .into_iter()
            .zip(fields(self).into_iter().zip(fields(expected)));
        pairs
            .filter(|(_, (own, other))| own != other)
            .map(|(what, (own, other))| format!("{what} is {own} and not {other}"))
            .collect::<Vec<_>>()
            .join(", ")
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Side {
    pub environment: Environment,
    pub runs: usize,
    /// How many of each kernel, copy and range the times leave out.
    pub warm_up: u64,
    pub figures: BTreeMap<Subject, Values>,
    /// Of the first run.
    pub sequences: Vec<Sequence>,
    /// The worst of any run and GPU. A baseline does not store it.
    pub throttled: Option<Throttling>,
}

impl Side {
    /// Fails with how the run differs from the first, if it does.
    pub fn add(&mut self, run: &Profile) -> Result<(), String> {
        if self.runs == 0 {
            (self.environment, self.warm_up, self.sequences) =
                (run.environment(), run.warm_up, run.sequences());
        } else if self.environment != run.environment() {
            return Err(run.environment().differences(&self.environment));
        }
        for (subject, value) in run.figures() {
            self.figures.entry(subject).or_insert_with(|| Values(vec![0; self.runs])).0.push(value);
        }
        self.throttled = self
            .throttled
            .iter()
            .chain(&run.throttled)
            .max_by(|a, b| a.share.total_cmp(&b.share))
            .cloned();
        self.runs += 1;
        self.figures.values_mut().for_each(|values| values.0.resize(self.runs, 0));
        Ok(())
    }

    /// As if only these runs had been made.
    pub fn subset(&self, runs: &[usize]) -> Self {
        let chosen = |(subject, values): (&Subject, &Values)| {
            (subject.clone(), Values(runs.iter().map(|&run| values.0[run]).collect()))
        };
        let figures = self
            .figures
            .iter()
            .map(chosen)
            .filter(|(_, values)| values.stable() != Some(0))
            .collect();
        Self {
            environment: self.environment.clone(),
            runs: runs.len(),
            warm_up: self.warm_up,
            figures,
            sequences: self.sequences.clone(),
            throttled: self.throttled.clone(),
        }
    }

    /// Such as `a GPU was throttled by heat for 40.0 % of a run`.
    pub fn throttling(&self) -> Option<String> {
        let Throttling { reason, share } = self.throttled.as_ref()?;
        Some(format!("a GPU was throttled by {reason} for {} of a run", units::percent(*share)))
    }

    /// The fewest that any run has.
    pub fn processes(&self) -> u64 {
        self.figures.get(&Subject::new(Metric::Processes, "all")).map_or(0, Values::least)
    }

    pub(super) fn median(&self, subject: &Subject) -> u64 {
        self.figures.get(subject).map_or(0, Values::median)
    }
}
