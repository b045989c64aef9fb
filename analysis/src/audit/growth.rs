//! Device memory that grows from step to step.

use rustc_hash::FxHashMap;
use tracer_events::{Event, Severity, Timestamp};

use super::evidence::{Evidence, Findings};
use super::rules::GROWTH;
use super::tensors::UNSEEN;
use crate::journal::Journal;
use crate::model::Framework;
use crate::model::{GroupId, Observation, Observer, ProcessState, Scope, SiteId, is_on_gpu};
use crate::stacks;
use crate::steps::Steps;
use crate::tensors::{TensorObserver, main_caller};
use crate::units::{bytes, counted, time};

const MAX_SAMPLES: usize = 256;
/// A trend needs this many steps, or without steps this many launches.
const LEAST_STEPS: u64 = 8;
const LEAST_LAUNCHES: u64 = 200;
/// Memory must be higher at the end of each of this many parts of the run. The first is warm-up.
const PARTS: usize = 6;

#[derive(Clone, Copy)]
struct Sample {
    at: Timestamp,
    /// From 1.
    step: u64,
    live: u64,
}

/// Evenly spaced samples, however long the run.
#[derive(Default)]
struct Series {
    samples: Vec<Sample>,
    steps: u64,
    /// Every 2 to the power of this is kept.
    thinned: u32,
}

impl Series {
    fn add_now(&mut self, state: &ProcessState) {
        if state.selects_moment(state.clock.now(), Scope::default()) {
            self.add(state.clock.now(), state.memory.bytes_on_gpu());
        }
    }

    fn add(&mut self, at: Timestamp, live: u64) {
        self.steps += 1;
        if self.steps.trailing_zeros() >= self.thinned {
            self.samples.push(Sample { at, step: self.steps, live });
        }
        if self.samples.len() > MAX_SAMPLES {
            self.thinned += 1;
            self.samples.retain(|sample| sample.step.trailing_zeros() >= self.thinned);
        }
    }

    /// From the end of the warm-up to the last sample, if memory rose all the way.
    fn rise(&self) -> Option<(Sample, Sample)> {
        let end_of = |part: usize| {
            self.samples.get((self.samples.len() * part / PARTS).checked_sub(1)?).copied()
        };
        let ends = (1..=PARTS).map(end_of).collect::<Option<Vec<_>>>()?;
        ends.is_sorted_by(|a, b| a.live < b.live).then(|| (ends[0], ends[PARTS - 1]))
    }
}

#[derive(Default)]
pub struct Growth {
    by_range: FxHashMap<GroupId, Series>,
    by_launch: Series,
    /// The bytes on the GPU after each change.
    live: Journal<u64>,
    /// By site: when it held most, and how much.
    allocated: FxHashMap<SiteId, (Timestamp, u64)>,
    /// When a capture window last opened.
    resumed: Timestamp,
}

impl Observer for Growth {
    fn observe(&mut self, state: &ProcessState, observation: &Observation) {
        match observation {
            Observation::RangeEnded(range, _) if state.groups.get(range.group).is_step => {
                self.by_range.entry(range.group).or_default().add_now(state);
            }
            Observation::Call(call)
                if call.launches() && !call.is_captured() && !call.name.kind.copies() =>
            {
                self.by_launch.add_now(state);
            }
            Observation::Freed { block, at, .. } if is_on_gpu(block.kind) => {
                self.live.add(*at, state.memory.bytes_on_gpu())
            }
            Observation::Allocated { block, .. } if is_on_gpu(block.kind) => {
                self.live.add(block.at, state.memory.bytes_on_gpu());
                let held = state.memory.site(block.site).live.bytes;
                let most = self.allocated.entry(block.site).or_insert((block.at, held));
                if held > most.1 {
                    *most = (block.at, held);
                }
            }
            Observation::Other(Event::Resume(at)) => self.resumed = *at,
            _ => {}
        }
    }
}

impl Growth {
    /// At the end of each step that was found by repetition.
    fn by_step(&self, findings: &Findings) -> Series {
        let (mut series, mut changes, mut live) =
            (Series::default(), self.live.iter().peekable(), 0);
        for step in findings
            .workload
            .steps
            .filter(|steps| steps.are_whole)
            .into_iter()
            .flat_map(Steps::iter)
        {
            let end = step.span.host.end;
            while let Some((_, bytes)) = changes.next_if(|(at, _)| *at < end) {
                live = bytes;
            }
            if findings.state.selects_moment(step.span.host.start, Scope::default()) {
                series.add(end, live);
            }
        }
        series
    }

    pub fn report(&self, findings: &mut Findings, tensors: &TensorObserver) {
        let state = findings.state;
        let steps = self
            .by_range
            .iter()
            .filter(|(_, series)| series.steps >= LEAST_STEPS)
            .max_by_key(|(group, series)| (series.steps, **group));
        let by_step = self.by_step(findings);
        let (series, step) = match steps {
            Some((group, series)) => {
                (series, Some(format!("\"{}\"", state.groups.get(*group).name)))
            }
            None if by_step.steps >= LEAST_STEPS => (&by_step, Some("step".into())),
            None if self.by_launch.steps >= LEAST_LAUNCHES => (&self.by_launch, None),
            None => return,
        };
        let Some((first, last)) = series.rise() else { return };

        // The site that holds most among those that were still growing in the second half.
        let middle = first.at.plus(last.at.since(first.at) / 2);
        let growing = self.allocated.iter().filter(|(_, (at, _))| *at >= middle);
        let site = growing.max_by_key(|(site, (_, most))| (*most, **site)).map(|(site, _)| *site);
        let grown = last.live - first.live;
        let mut evidence = Evidence {
            at: first.at,
            count: last.step - first.step,
            bytes: Some(grown),
            ..Evidence::default()
        };
        if let Some(id) = site {
            let site = state.memory.site(id);
            (evidence.thread, evidence.context, evidence.stack) =
                (Some(site.thread), site.context, site.stack.clone());
            evidence.details.push(format!(
                "The largest holder that still grew late in the run is {}.",
                state.holder_of(id)
            ));
            if site.stack.as_deref().is_some_and(stacks::is_caching_allocator) {
                evidence.stack = None;
                // A function that returns or raises frees its tensors before the end.
                let gpu = tensors.gpus.values().max_by_key(|gpu| gpu.peak.live_bytes);
                if let Some(caller) = gpu.and_then(|gpu| main_caller(&gpu.peak.holders)) {
                    let size = bytes(caller.bytes);
                    evidence.details.push(format!(
                        "At their peak, {size} of tensors came from {}.",
                        caller.place
                    ));
                    evidence.stack = Some(caller.stack.join("\n").into());
                } else if gpu.is_none() && findings.framework == Some(Framework::PyTorch) {
                    evidence.details.push(UNSEEN.into());
                }
            }
        }
        let rise = format!(
            "device memory grew steadily from {} to {}",
            bytes(first.live),
            bytes(last.live)
        );
        let message = match &step {
            // Memory is followed between capture windows, and steps and launches are not counted there.
            _ if self.resumed > first.at => {
                evidence.count = 1;
                format!("{rise} in {}", time(last.at.since(first.at)))
            }
            Some(step) => {
                format!("{rise}, by {} for each {step}", bytes(grown / evidence.count.max(1)))
            }
            None => format!("{rise} over {}", counted(evidence.count, "launch", "launches")),
        };
        let finding = findings.add(GROWTH, &evidence, message);
        // One long forward pass looks the same.
        if step.is_none() {
            finding.severity = Severity::Note;
        }
    }
}
