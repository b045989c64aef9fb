//! Device memory that grows from step to step.

use rustc_hash::FxHashMap;
use tracer_events::{Severity, Timestamp};

use super::rules::GROWTH;
use super::{Evidence, Findings};
use crate::scene::{Block, CallKind, GroupId, Happening, Scene, SiteId, is_on_gpu};
use crate::summary::memory::holder;
use crate::units::{bytes, count};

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
    fn add(&mut self, scene: &Scene) {
        self.steps += 1;
        if self.steps.trailing_zeros() >= self.thinned {
            let live = scene.ledger.on_gpu().map_or(0, |account| account.live);
            self.samples.push(Sample { at: scene.clock.now(), step: self.steps, live });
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
    /// By site: when it held most, and how much.
    allocated: FxHashMap<SiteId, (Timestamp, u64)>,
}

impl Growth {
    pub fn see(&mut self, scene: &Scene, happening: &Happening) {
        match happening {
            Happening::RangeEnded(range) if scene.ranges.group(range.group).is_step => {
                self.by_range.entry(range.group).or_default().add(scene)
            }
            Happening::Call(call)
                if call.launches
                    && !call.is_captured()
                    && !matches!(call.name.kind, CallKind::BlockingCopy | CallKind::AsyncCopy) =>
            {
                self.by_launch.add(scene)
            }
            Happening::Allocated(event, Block { site, at, .. }, _) if is_on_gpu(event.kind) => {
                let most = scene.ledger.sites[*site].live.bytes;
                self.allocated
                    .entry(*site)
                    .and_modify(|known| *known = if most > known.1 { (*at, most) } else { *known })
                    .or_insert((*at, most));
            }
            _ => {}
        }
    }

    pub fn report(&self, findings: &mut Findings) {
        let scene = findings.scene;
        let steps = self
            .by_range
            .iter()
            .filter(|(_, series)| series.steps >= LEAST_STEPS)
            .max_by_key(|(group, series)| (series.steps, **group));
        let series = steps
            .map(|(_, series)| series)
            .or((self.by_launch.steps >= LEAST_LAUNCHES).then_some(&self.by_launch));
        let Some((first, last)) = series.and_then(Series::rise) else { return };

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
            let site = &scene.ledger.sites[id];
            (evidence.thread, evidence.context, evidence.stack) =
                (Some(site.thread), site.context, site.stack.clone());
            evidence.details.push(format!(
                "The largest holder that still grew late in the run is {}.",
                holder(scene, id, site.live).place
            ));
        }
        let rise = format!(
            "device memory grew steadily from {} to {}",
            bytes(first.live),
            bytes(last.live)
        );
        match steps {
            Some((group, _)) => {
                let (name, each) =
                    (&scene.ranges.group(*group).name, bytes(grown / evidence.count.max(1)));
                findings.add(GROWTH, &evidence, format!("{rise}, by {each} for each \"{name}\""));
            }
            // One long forward pass looks the same.
            None => {
                findings
                    .add(
                        GROWTH,
                        &evidence,
                        format!("{rise} over {} launches", count(evidence.count)),
                    )
                    .severity = Severity::Note
            }
        }
    }
}
