//! Walks the journals of one process, and adds up what lies in its steady steps.

use rustc_hash::FxHashMap;
use tracer_events::Span;

use super::activity::{Times, is_work};
use super::observer::SummaryObserver;
use super::tables::{Section, Stat};
use crate::distribution::Distribution;
use crate::lines::SiteTimes;
use crate::model::NameId;
use crate::pieces::Piece;
use crate::steps::SteadySteps;
use crate::steps::operations::{BEGINS_LAUNCH, Kind, Operations};

/// Those of the pieces of the journals merge to those of the whole, however they were cut.
#[derive(Default)]
pub struct SteadySums {
    pub stats: FxHashMap<(Section, NameId), Stat>,
    pub delays: Distribution,
    pub sites: SiteTimes,
    /// Of all GPUs.
    pub times: Times,
    /// For each GPU, how much of those is its own.
    pub counted_ns: Vec<u64>,
    /// The GPUs' work before and after the steps that follow the warm-up.
    pub before_ns: u64,
    pub after_ns: u64,
}

impl SteadySums {
    pub fn add_operations(
        &mut self,
        steady: &SteadySteps,
        all: &Operations,
        has_sites: bool,
        piece: Piece,
    ) {
        for (_, record) in steady.operations_among(all, piece.of(all.journal.len())) {
            if has_sites {
                self.sites.add(&record);
            }
            let section = match record.kind {
                Kind::Kernel => Section::Kernel,
                Kind::Graph => Section::Graph,
                Kind::Copy => Section::Copy,
                Kind::Memset => Section::Memset,
            };
            let stat = self.stats.entry((section, record.name)).or_default();
            stat.durations.add(record.duration_ns);
            if let Some((bytes, copies)) = record.size {
                stat.bytes = stat.bytes.saturating_add(bytes);
                stat.batched = stat.batched.saturating_add(copies.saturating_sub(1));
            }
            if record.has(BEGINS_LAUNCH) {
                self.delays.add(record.delay_ns);
            }
        }
    }

    pub fn add_calls(&mut self, steady: &SteadySteps, observed: &SummaryObserver, piece: Piece) {
        for (began, (name, nanoseconds, has_failed)) in observed.calls.piece(piece) {
            if steady.has_call(began) {
                let stat = self.stats.entry((Section::Call, name)).or_default();
                stat.durations.add(nanoseconds);
                stat.failed += u64::from(has_failed);
            }
        }
    }

    /// `warm` is the time of the steps that follow the warm-up.
    pub fn add_gpu_time(
        &mut self,
        steady: &SteadySteps,
        observed: &SummaryObserver,
        warm: Span,
        piece: Piece,
    ) {
        for gpu in observed.clocks.gpus.values() {
            let (mut counted, mut overlap) = (0, steady.overlaps());
            for (start, (nanoseconds, activity)) in gpu.journal.piece(piece) {
                let span = Span::new(start, start.plus(nanoseconds));
                let own = overlap(span);
                self.times.add(activity, own);
                counted += own;
                if is_work(activity) {
                    self.add_work(
                        span.end.min(warm.start).since(span.start),
                        span.end.since(span.start.max(warm.end)),
                    );
                }
            }
            self.counted_ns.push(counted);
        }
    }

    fn add_work(&mut self, before_ns: u64, after_ns: u64) {
        self.before_ns = self.before_ns.saturating_add(before_ns);
        self.after_ns = self.after_ns.saturating_add(after_ns);
    }

    pub fn merged(mut self, other: Self) -> Self {
        for (key, stat) in &other.stats {
            self.stats.entry(*key).or_default().merge(stat);
        }
        self.delays.merge(&other.delays);
        self.times.merge(&other.times);
        self.add_work(other.before_ns, other.after_ns);
        for (counted, more) in self.counted_ns.iter_mut().zip(other.counted_ns) {
            *counted += more;
        }
        self.sites.merge(other.sites);
        self
    }
}
