//! One process that is watched: its recent events, its figures, and what looks wrong in it.

use std::time::Duration;

use anyhow::Result;
use tracer_analysis::live::{self, Outlier, Progress, SlowLimit, StepHistory};
use tracer_analysis::model::{BETWEEN_WINDOWS, Reading};
use tracer_analysis::summary::{FullSummary, Summariser};
use tracer_analysis::{Filter, ProcessAnalysis, ProcessResult};
use tracer_events::{Process, ProcessKey, Span, Timestamp};

use super::alert::{Alert, Kind};
use super::follower::{Ending, Follower, Read};
use super::recent::Recent;
use super::status::{Figures, ProcessStatus, State};
use crate::render::steps::with_cause;
use crate::traces::input::Input;

const SECOND: u64 = 1_000_000_000;
/// The figures are of this long, or of so many steps if those take longer.
const FIGURES_NS: u64 = 10 * SECOND;
const FIGURES_STEPS: u64 = 16;
/// How much is kept if that is cheap, so that outer loops show. Until steps are found, it is more.
const WANTED_NS: u64 = 30 * SECOND;
const SEARCH_NS: u64 = 900 * SECOND;
/// A process is quiet after this long without advancing, or after three steps if those take longer.
const QUIET_NS: u64 = 5 * SECOND;
/// An allocator that frees its cache and tries again can fail in every step.
const REFUSALS_APART_NS: u64 = 60 * SECOND;
/// A round reads no more than this, so that nothing is dropped before it has been analysed.
const ROUND_EVENTS: u64 = 500_000;
/// Of a file that is long already, only this much at its end is analysed.
const BACKLOG_BYTES: u64 = 8 << 20;

#[derive(Clone, Copy)]
pub struct Limits {
    pub slow: SlowLimit,
    pub hang_ns: u64,
    /// All of a long file is analysed.
    pub reads_all: bool,
}

pub struct WatchedProcess {
    pub process: Process,
    pub key: ProcessKey,
    pub follower: Follower,
    pub progress: Progress,
    pub history: StepHistory,
    /// The last round left some of the file unread.
    pub is_behind: bool,
    /// It was asked to open a capture window.
    pub was_asked: bool,
    limits: Limits,
    recent: Recent,
    /// The offset up to which the file is only skimmed.
    skips_until: u64,
    has_gap: bool,
    /// [`Progress::changes`] at the last analysis, and the state then.
    analysed: Option<(u64, State)>,
    figures: Figures,
    memory_bytes: Option<u64>,
    whereabouts: Option<String>,
    /// What the last alerts were about: a failed call, a tensor, and the time since which it hung.
    alerted: [Option<Timestamp>; 3],
    /// It has been seen running, or past incidents are wanted too.
    tells_death: bool,
}

fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

fn summary_of(result: &ProcessResult) -> FullSummary {
    let mut summariser = Summariser::new(result.state().process.origin(), None);
    summariser.add(0, result);
    summariser.finish_full()
}

impl WatchedProcess {
    pub fn new(follower: Follower, input: &Input, limits: Limits) -> Self {
        let mut progress = Progress::default();
        progress.latest = input.process.origin();
        progress.records_between_windows =
            input.process.recorded.iter().any(|part| part == BETWEEN_WINDOWS);
        let backlog = if limits.reads_all { u64::MAX } else { BACKLOG_BYTES };
        Self {
            process: input.process.clone(),
            key: input.section.key,
            tells_death: limits.reads_all || follower.writer().is_some(),
            follower,
            progress,
            history: StepHistory::new(limits.slow),
            is_behind: true,
            was_asked: false,
            limits,
            recent: Recent::new(input.section.key),
            skips_until: if input.size() > backlog { input.section.bytes.end - backlog } else { 0 },
            has_gap: false,
            analysed: None,
            figures: Figures::default(),
            memory_bytes: None,
            whereabouts: None,
            alerted: [None; 3],
        }
    }

    pub fn is_over(&self) -> bool {
        self.follower.ending.is_some()
    }

    /// Reads what is new, about up to that time.
    fn read(&mut self, until: Timestamp) -> Result<()> {
        let Self { follower, progress, recent, .. } = self;
        if follower.offset() < self.skips_until {
            while follower.offset() < self.skips_until
                && follower.read(|event| {
                    progress.add(&event);
                    recent.skip(&event);
                }) == Read::Packet
            {}
            (self.skips_until, self.has_gap) = (0, true);
            self.alerted = [progress.call_refused, progress.tensor_refused, None];
            // The other processes may have skipped less.
            return Ok(recent.end_skipping(progress.host_time)?);
        }
        let mut events = 0;
        self.is_behind = true;
        while self.is_behind && events < ROUND_EVENTS && progress.latest <= until {
            let read = follower.read(|event| {
                events += 1;
                progress.add(&event);
                recent.add(&event);
            });
            match read {
                Read::Packet => recent.cut_if_due(progress.host_time)?,
                Read::Gap => (*recent, self.has_gap) = (Recent::new(self.key), true),
                Read::Nothing => self.is_behind = false,
            }
        }
        if !self.is_behind {
            follower.look_for_ending();
            let last = follower.provisional.iter().filter_map(|event| event.span()).max();
            progress.latest = progress.latest.max(last.map_or(Timestamp(0), |span| span.end));
        }
        Ok(())
    }

    /// The recent events.
    pub fn input(&mut self) -> Result<Input> {
        let provisional = if self.is_behind { &[][..] } else { &self.follower.provisional };
        Input::held(&self.follower.path, self.recent.trace(provisional)?)
    }

    /// Of the recent events, with the reports' figures over `time`.
    pub fn analyse(
        &mut self,
        time: Span,
        prepare: fn(ProcessAnalysis) -> ProcessAnalysis,
    ) -> Result<ProcessResult> {
        let analysis = ProcessAnalysis::new(Filter { time, ..Filter::default() });
        let mut analysis = prepare(analysis.with_reading(Reading::WholeRun));
        self.input()?.read(|event| {
            analysis.add(event);
            Ok(())
        })?;
        Ok(analysis.finish())
    }

    /// The last seconds in which it advanced, as far as all their work has been read.
    pub fn time_of_figures(&self) -> Span {
        let mut end = self.progress.advanced.unwrap_or(self.progress.latest);
        if !self.is_over() {
            end = end.min(self.progress.settled());
        }
        let steps_ns = self.history.usual_ns().unwrap_or(0).saturating_mul(FIGURES_STEPS);
        let warm = self.history.judged.map_or(Timestamp(0), |judged| judged.start);
        Span::new(end.minus(FIGURES_NS.max(steps_ns)).max(self.recent.start()).max(warm), end)
    }

    /// Reads up to about `until`, and returns what is newly wrong.
    pub fn update(&mut self, until: Timestamp) -> Result<Vec<Alert>> {
        if self.is_over() {
            return Ok(Vec::new());
        }
        let (was_behind, offset) = (self.is_behind, self.follower.offset());
        self.read(until)?;
        self.tells_death |= !was_behind && self.follower.offset() != offset;
        let now = Some((self.progress.changes, self.state()));
        let mut alerts = Vec::new();
        if std::mem::replace(&mut self.analysed, now) != now {
            alerts = self.analyse_steps()?;
        }
        alerts.extend(self.refusal());
        if self.state() == State::Killed && self.tells_death {
            alerts.push(self.alert(Kind::Killed, self.progress.latest));
        }
        Ok(alerts)
    }

    fn analyse_steps(&mut self) -> Result<Vec<Alert>> {
        let result = self.analyse(self.time_of_figures(), |analysis| analysis)?;
        let state = result.state();
        self.figures = Figures::of(&summary_of(&result));
        self.memory_bytes = state.records("memory").then(|| state.memory.bytes_on_gpu());
        self.whereabouts = live::whereabouts(&result, self.progress.launcher, self.is_over());
        let outliers = self.history.add(&result, self.progress.settled());
        if outliers.is_empty() {
            return Ok(Vec::new());
        }
        // They can be older than the figures.
        let steps = summary_of(&self.analyse(Filter::default().time, |analysis| analysis)?).steps;
        let listed = steps.map(|steps| steps.slow.longest).unwrap_or_default();
        let alert = |Outlier { number, span, usual_ns, .. }| {
            let step = listed.iter().find(|step| step.step == number);
            Alert {
                span,
                usual_ns: Some(usual_ns),
                cause: step.map(|step| with_cause(&step.held, &step.cause)),
                was_idle: step.is_some_and(|step| step.next.is_some() || step.cause.is_some()),
                ..self.alert(Kind::SlowStep, span.start)
            }
        };
        Ok(outliers.into_iter().map(alert).collect())
    }

    fn alert(&self, kind: Kind, at: Timestamp) -> Alert {
        let (key, span, usual_ns) = (self.key, Span::new(at, at), self.history.usual_ns());
        Alert { kind, key, span, usual_ns, cause: None, was_idle: false }
    }

    /// The last failure for lack of memory, if that is news. One that the process may have died of is.
    fn refusal(&mut self) -> Option<Alert> {
        let (is_over, mut first) = (self.is_over(), None);
        let refused = [self.progress.call_refused, self.progress.tensor_refused];
        for (refused, alerted) in refused.into_iter().zip(&mut self.alerted) {
            let Some(at) = refused.filter(|_| refused > *alerted) else { continue };
            let was_last = is_over && self.progress.advanced < Some(at.plus(QUIET_NS));
            if was_last || alerted.is_none_or(|last| at.since(last) >= REFUSALS_APART_NS) {
                *alerted = refused;
                first = first.or(refused);
            }
        }
        first.map(|at| self.alert(Kind::OutOfMemory, at))
    }

    /// Once for each hang.
    pub fn hang(&mut self) -> Option<Alert> {
        let since = self.progress.advanced.unwrap_or(self.recent.start());
        let is_new = self.state() == State::Hung && self.alerted[2].replace(since) != Some(since);
        let span = Span::new(since, self.progress.latest);
        is_new.then(|| Alert { span, ..self.alert(Kind::Hang, since) })
    }

    /// Drops the events that no analysis needs, but none from `pinned` on.
    pub fn forget_old_events(&mut self, pinned: Timestamp) {
        let end = self.progress.advanced.unwrap_or(self.progress.latest);
        let searched = end.minus(SEARCH_NS);
        let needed = match self.history.needed_from {
            // Its loop may have ended long ago.
            Some(steps) if self.history.judged.is_some_and(|judged| judged.end > searched) => steps,
            _ if self.process.recorded.iter().any(|part| part == "gpu") => searched,
            _ => end,
        };
        self.recent.keep_from(end.minus(WANTED_NS), needed.min(pinned));
    }

    fn quiet_ns(&self) -> u64 {
        if self.follower.ending.is_some() {
            return 0;
        }
        let unheard_ns = nanoseconds(self.follower.silence());
        self.progress.quiet_ns(unheard_ns).max(self.progress.empty_windows_ns())
    }

    /// Without steps, nothing says that it would have made a recorded call by now.
    fn may_only_launch(&self) -> bool {
        let unheard_ns = nanoseconds(self.follower.silence());
        self.history.count() == 0
            && self.progress.may_have_launched(self.limits.hang_ns, unheard_ns)
    }

    pub fn state(&self) -> State {
        let steps_ns = self.history.usual_ns().unwrap_or(0).saturating_mul(3);
        let quiet_ns = QUIET_NS.max(steps_ns).min(self.limits.hang_ns / 2);
        match self.follower.ending {
            Some(Ending::Ended(_)) => State::Ended,
            Some(Ending::Killed) => State::Killed,
            Some(Ending::Unreadable(_)) => State::Unreadable,
            None if self.quiet_ns() >= self.limits.hang_ns && !self.may_only_launch() => {
                State::Hung
            }
            None if self.quiet_ns() >= quiet_ns => State::Quiet,
            None if !self.progress.is_recorded() => State::NotRecording,
            None if self.progress.advanced.is_none() => State::Starting,
            None => State::Running,
        }
    }

    fn notes(&self) -> Vec<String> {
        let (mut notes, lost) = (Vec::new(), self.progress.lost);
        match &self.follower.ending {
            Some(Ending::Ended(end)) => notes
                .extend(end.failure.iter().map(|why| format!("the trace is incomplete: {why}"))),
            Some(Ending::Unreadable(why)) => notes.push(why.clone()),
            _ => {}
        }
        if !self.process.recorded.iter().any(|part| part == "gpu") {
            notes.push(
                "GPU work is not recorded, so there are no steps; use --record production".into(),
            );
        }
        if self.state() == State::Quiet && self.may_only_launch() {
            notes.push(
                "it may be launching kernels, which this level does not record; to have a hang told, put a range named \"step\" around each step".into(),
            );
        }
        if self.progress.is_sample() {
            notes.push(
                "only capture windows are recorded, so the figures are a sample of the run".into(),
            );
        }
        if lost.any() {
            notes.push(format!("{lost}; work that was lost may count as idle time"));
        }
        if self.has_gap {
            notes.push("some of the run was passed over, and is in no count".into());
        }
        notes
    }

    pub fn status(&self) -> ProcessStatus {
        let state = self.state();
        let has_stopped = state.is_stalled() || state == State::Killed;
        ProcessStatus {
            process: (&self.process).into(),
            state,
            quiet_ns: self.quiet_ns(),
            whereabouts: self.whereabouts.clone().filter(|_| has_stopped),
            steps: self.history.count(),
            slow_steps: self.history.slow,
            // They would be of the time before.
            figures: if state.is_stalled() { Figures::default() } else { self.figures.clone() },
            memory_bytes: self.memory_bytes,
            is_sample: self.progress.is_sample(),
            notes: self.notes(),
        }
    }
}
