//! What limits each kernel: its occupancy, and what the hardware counters read while it ran.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tracer_events::measures::*;
use tracer_events::{
    Counted, DeviceId, GpuOp, Measure, Name, Occupancy, Sample, Span, Timestamp, Work,
};

use super::hardware::{KernelCounters, KernelOccupancy};
use crate::model::{NameId, ProcessState};

const COMPUTING: [&str; 4] = [COMPUTE, ISSUE, TENSOR, WIDE_PIPE];
const MOVING: [&str; 3] = [MEMORY, DRAM, L2];
/// These grow with the time that a kernel runs, so a sample that it fills in part can be scaled.
const ALSO_SCALED: [&str; 6] = [SM_ACTIVE, OCCUPANCY, DRAM_READ, DRAM_WRITE, PCIE_IN, PCIE_OUT];
/// Below this share of both peaks, a kernel mostly waits. Nsight Compute draws the line here too.
const SATURATED_PERCENT: f64 = 60.0;
const ON_CHIP_MARGIN: f64 = 10.0;
/// A sample counts for a kernel that has this share of the work in it,
const DOMINANT: f64 = 0.9;
/// and runs for this share of it.
const NOTICEABLE: f64 = 0.05;
/// Samples speak for a kernel if they cover this share of its time.
const REPRESENTATIVE: f64 = 0.1;

/// Of all launches of one kernel.
#[derive(Clone, Default)]
pub struct Limits {
    /// How long it ran with each, and the sum of that time times its waves.
    occupancies: Vec<(Occupancy, u64, f64)>,
    /// The sum of each value times its weight, and of the weights: nanoseconds, or launches.
    sampled: BTreeMap<Arc<Measure>, (f64, f64)>,
    exact: BTreeMap<Arc<Measure>, (f64, f64)>,
}

fn add(sums: &mut BTreeMap<Arc<Measure>, (f64, f64)>, measure: &Arc<Measure>, more: (f64, f64)) {
    let sum = sums.entry(measure.clone()).or_default();
    *sum = (sum.0 + more.0, sum.1 + more.1);
}

impl Limits {
    fn ran(&mut self, occupancy: Occupancy, nanoseconds: u64, waves: f64) {
        match self.occupancies.iter_mut().find(|(known, ..)| *known == occupancy) {
            Some((_, time, sum)) => {
                (*time, *sum) = (time.saturating_add(nanoseconds), *sum + waves)
            }
            None => self.occupancies.push((occupancy, nanoseconds, waves)),
        }
    }

    fn merge(&mut self, other: &Self) {
        for &(fit, time, waves) in &other.occupancies {
            self.ran(fit, time, waves);
        }
        for (measure, sum) in &other.sampled {
            add(&mut self.sampled, measure, *sum);
        }
        for (measure, sum) in &other.exact {
            add(&mut self.exact, measure, *sum);
        }
    }

    /// The one with which it ran longest.
    pub fn occupancy(&self) -> Option<KernelOccupancy> {
        let &(fit, time, waves) = self
            .occupancies
            .iter()
            .max_by_key(|(fit, time, _)| (*time, fit.blocks, fit.percent))?;
        Some(KernelOccupancy {
            percent: fit.percent,
            blocks_per_sm: fit.blocks,
            limit: fit.limit.name(),
            waves: waves / time.max(1) as f64,
        })
    }

    /// `total_ns` is the time of all its launches.
    pub fn counters(&self, total_ns: u64) -> Option<KernelCounters> {
        let is_exact = !self.exact.is_empty();
        let least = if is_exact { 0.0 } else { total_ns as f64 * REPRESENTATIVE };
        let sums = if is_exact { &self.exact } else { &self.sampled };
        let means = || {
            sums.iter()
                .filter(|(_, sum)| sum.1 > least)
                .map(|(measure, sum)| (measure, sum.0 / sum.1))
        };
        let highest = |names: &[&str]| {
            let among = means().filter(|(measure, _)| names.contains(&&*measure.name));
            among.map(|(_, mean)| mean.min(100.0)).reduce(f64::max)
        };
        let (compute_percent, memory_percent) = (highest(&COMPUTING), highest(&MOVING));
        // A matrix product at the peak of its arithmetic also keeps shared memory near its own.
        let rival =
            highest(&[DRAM, L2]).unwrap_or(0.0).max(memory_percent.unwrap_or(0.0) - ON_CHIP_MARGIN);
        let bound = match (compute_percent, memory_percent) {
            (Some(compute), _) if compute >= SATURATED_PERCENT && compute > rival => {
                Some("compute")
            }
            (_, Some(memory)) if memory >= SATURATED_PERCENT => Some("memory"),
            (Some(_), Some(_)) => Some("latency"),
            _ => None,
        };
        means().next().map(|_| KernelCounters {
            source: if is_exact { "exact" } else { "sampled" },
            bound,
            compute_percent,
            memory_percent,
            values: means().map(|(measure, mean)| (measure.to_string(), mean)).collect(),
        })
    }
}

/// Of all processes. The last digit of a sum depends on its order, so they are added in theirs, and not
/// in that in which they happen to be read.
#[derive(Default)]
pub struct JobLimits {
    kernels: BTreeMap<Name, Limits>,
    /// The index of the process that is due, and those that came ahead of it.
    due: usize,
    early: BTreeMap<usize, Vec<(Name, Limits)>>,
}

impl JobLimits {
    pub fn add(&mut self, index: usize, state: &ProcessState, process: &KernelLimits) {
        let own =
            process.kernels.iter().map(|(id, one)| (state.names.text(*id).clone(), one.clone()));
        self.early.entry(index).or_default().extend(own);
        while let Some(kernels) = self.early.remove(&self.due) {
            self.merge(kernels);
            self.due += 1;
        }
    }

    fn merge(&mut self, kernels: Vec<(Name, Limits)>) {
        for (name, limits) in kernels {
            self.kernels.entry(name).or_default().merge(&limits);
        }
    }

    pub fn finish(mut self) -> BTreeMap<Name, Limits> {
        std::mem::take(&mut self.early).into_values().for_each(|kernels| self.merge(kernels));
        self.kernels
    }
}

/// The sample that is under way on one GPU.
#[derive(Default)]
struct Interval {
    start: Timestamp,
    values: Vec<(Arc<Measure>, f64)>,
    /// The work that may overlap it. Only chosen kernels have a name.
    work: Vec<(Span, Option<NameId>)>,
}

/// Follows one process.
#[derive(Default)]
pub struct KernelLimits {
    pub kernels: FxHashMap<NameId, Limits>,
    pub has_samples: bool,
    intervals: FxHashMap<DeviceId, Interval>,
    is_sampled: bool,
    counted: Option<Counted>,
}

impl KernelLimits {
    pub fn begin(&mut self, state: &ProcessState) {
        self.is_sampled = state.records("counters");
    }

    pub fn counted(&mut self, counted: &Counted) {
        self.counted = Some(counted.clone());
    }

    /// `name` is `None` if the filter leaves the operation out.
    #[inline]
    pub fn operation(&mut self, state: &ProcessState, operation: &GpuOp, name: Option<NameId>) {
        let &GpuOp { place, span, correlation, ref work, .. } = operation;
        let kernel = if let Work::Kernel(kernel) = work { name.zip(Some(kernel)) } else { None };
        if self.is_sampled {
            let interval = self.intervals.entry(place.device).or_default();
            if interval.values.is_empty() {
                interval.work.retain(|(other, _)| other.end > span.start);
            }
            interval.work.push((span, kernel.map(|(name, _)| name)));
        }
        let Some((name, kernel)) = kernel else { return };
        let limits = self.kernels.entry(name).or_default();
        if let Some((fit, device)) = kernel.occupancy.zip(state.devices.get(&place.device)) {
            let blocks: f64 = kernel.shape.grid.into_iter().map(f64::from).product();
            let waves =
                blocks / (f64::from(fit.blocks) * f64::from(device.multiprocessors)).max(1.0);
            limits.ran(fit, span.nanoseconds(), waves * span.nanoseconds() as f64);
        }
        if let Some(counted) = self.counted.take_if(|counted| counted.correlation == correlation) {
            for (measure, value) in &counted.values {
                add(&mut limits.exact, measure, (*value, 1.0));
            }
        }
    }

    pub fn sample(&mut self, Sample { device, measure, at, value }: &Sample) {
        if ![&COMPUTING[..], &MOVING, &ALSO_SCALED]
            .iter()
            .any(|names| names.contains(&&*measure.name))
        {
            return;
        }
        self.has_samples = true;
        let interval = self.intervals.entry(*device).or_default();
        if *at > interval.start {
            let span = Span::new(std::mem::replace(&mut interval.start, *at), *at);
            if let Some((name, ran)) = owner(&interval.work, span) {
                let sampled = &mut self.kernels.entry(name).or_default().sampled;
                for (measure, value) in &interval.values {
                    add(sampled, measure, (value * span.nanoseconds() as f64, ran));
                }
            }
            interval.work.retain(|(work, _)| work.end > *at);
        }
        interval.values.retain(|(known, _)| known != measure);
        interval.values.extend(value.map(|value| (measure.clone(), value)));
    }
}

/// The kernel that a sample speaks of, and for how long it ran in that.
fn owner(work: &[(Span, Option<NameId>)], sample: Span) -> Option<(NameId, f64)> {
    let mut times: FxHashMap<Option<NameId>, f64> = FxHashMap::default();
    for (span, name) in work {
        *times.entry(*name).or_default() +=
            span.end.min(sample.end).since(span.start.max(sample.start)) as f64;
    }
    let (all, length) = (times.values().sum::<f64>(), sample.nanoseconds() as f64);
    let (name, ran) =
        times.into_iter().find(|(_, ran)| *ran >= (DOMINANT * all).max(NOTICEABLE * length))?;
    Some((name?, ran.min(length)))
}
