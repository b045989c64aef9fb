//! The background thread that collects records, turns them into events and has them written.

use std::io;
use std::time::{Duration, Instant};

use tracer_events::{Event, Process, Timestamp};
use tracer_settings::cupti_search::REMEDY;

use crate::background::Worker;
use crate::clock::{self, StepDetector};
use crate::cupti::Client;
use crate::file::Journal;
use crate::host::Collector;
use crate::timeline::Timeline;
use crate::{flusher, status, window};

/// Queues are emptied this often, which keeps them small at the highest launch rates.
const COLLECT_EVERY: Duration = Duration::from_millis(20);
/// The file follows each of CUPTI's flushes, and does not wait longer than this for one.
const WRITE_EVERY: Duration = Duration::from_millis(150);
/// Records that become events at a time. Events are larger, and should stay in the CPU's cache.
const BATCH: usize = 4096;
/// A launch that has waited this long for its record is named in the file, in case none comes.
const OVERDUE_NS: u64 = 500_000_000;

#[derive(Clone, Copy)]
pub enum Request {
    Flush,
    Finish,
    /// Write an ending, and nothing more unless told to stay.
    Leave,
    /// Take that ending back.
    Stay,
}

static WRITER: Worker<4> = Worker::new();

/// Returns false if the writer did not answer in time.
pub fn ask(request: Request) -> bool {
    WRITER.ask(request as usize)
}

pub fn give_up() {
    WRITER.retire();
}

pub fn start(
    client: &'static Client,
    journal: Journal,
    process: Process,
    recording: bool,
) -> Result<(), String> {
    WRITER.start("tracer", move || {
        let mut work = Work {
            client,
            timeline: Timeline::new(&client.apis, client.parts, process.started, recording),
            journal,
            collector: Collector::default(),
            steps: StepDetector::default(),
            driver: process.driver_version.clone().or(process.cuda_version.clone()),
        };
        match status::catch(|| work.run(process)) {
            Some(Ok(())) => {}
            Some(Err(error)) => status::fail(&error.to_string()),
            None => _ = status::catch(|| work.abandon()),
        }
        status::turn_off();
    })
}

struct Work {
    client: &'static Client,
    timeline: Timeline,
    journal: Journal,
    collector: Collector,
    steps: StepDetector,
    driver: Option<String>,
}

impl Work {
    fn run(&mut self, process: Process) -> io::Result<()> {
        self.journal.write(&Event::Process(Box::new(process)))?;
        let (mut last_round, mut last_write, mut flushed) =
            (Instant::now(), Instant::now(), Timestamp(0));
        let mut has_left = false;
        loop {
            std::thread::park_timeout(COLLECT_EVERY.saturating_sub(last_round.elapsed()));
            last_round = Instant::now();
            let [flush, finish, leave, stay] =
                [Request::Flush, Request::Finish, Request::Leave, Request::Stay]
                    .map(|request| WRITER.asked(request as usize));
            let finishes = finish.is_some() || !status::is_on();
            if has_left && (stay.is_some() || finishes) {
                has_left = false;
                self.journal.take_back_ending()?;
            }
            if finishes {
                return self.finish();
            } else if has_left {
                continue;
            } else if leave.is_some() && stay.is_none() {
                has_left = true;
                self.leave()?;
                continue;
            }
            let is_news = std::mem::replace(&mut flushed, self.client.flushed_at()) != flushed;
            self.collect(false)?;
            if is_news || flush.is_some() || last_write.elapsed() >= WRITE_EVERY {
                last_write = Instant::now();
                self.catch_up(clock::now().minus(OVERDUE_NS))?;
            }
            if flush.is_some() {
                self.journal.sync()?;
            }
        }
    }

    fn collect(&mut self, everything: bool) -> io::Result<()> {
        let Self { timeline, journal, .. } = self;
        // GPU records are taken first, so that the calls that launched them are among the host's.
        let delivery = self.client.take_delivery();
        let (mut records, lost) = self.collector.collect(everything);
        timeline.count_lost(lost, delivery.lost, clock::now());
        timeline.note_delivery(delivery.whole_until, delivery.shared);
        // At such a rate, launches that wait for the next flush would pile up tens of megabytes.
        if records.len() > 2 * BATCH {
            flusher::hurry();
        }
        let mut drain = |timeline: &mut Timeline| {
            timeline.drain(|event| journal.write(event))?;
            journal.branch_if_due(timeline.latest())
        };
        while records.len() > 0 {
            timeline.host(records.by_ref().take(BATCH));
            drain(timeline)?;
        }
        let mut activities = delivery.activities.into_iter().flatten().peekable();
        while activities.peek().is_some() {
            timeline.activities(activities.by_ref().take(BATCH), clock::now());
            drain(timeline)?;
        }
        Ok(())
    }

    /// Brings the file up to what was collected. Launches before `overdue` are named.
    fn catch_up(&mut self, overdue: Timestamp) -> io::Result<()> {
        self.timeline.advance(clock::now());
        if let Some(step) = self.steps.check() {
            let message = format!("The wall clock was set by {} ms", step / 1_000_000);
            self.timeline.warn(clock::now(), message);
        }
        self.timeline.refresh_thread_names(false);
        self.write()?;
        self.journal.show_unreported(self.timeline.unreported(overdue))?;
        self.journal.beat(self.timeline.latest(), clock::now())?;
        self.journal.seal_if_halted(|| self.timeline.end(clock::now(), None))
    }

    fn catch_up_wholly(&mut self) -> io::Result<()> {
        self.collect(true)?;
        self.timeline.refresh_thread_names(true);
        self.catch_up(Timestamp(u64::MAX))
    }

    fn leave(&mut self) -> io::Result<()> {
        self.catch_up_wholly()?;
        let now = clock::now();
        self.journal.end(self.timeline.closing(now), self.timeline.end(now, None))
    }

    fn finish(&mut self) -> io::Result<()> {
        status::turn_off();
        self.catch_up_wholly()?;
        let (now, failure) = (clock::now(), status::failure().map(String::from));
        if failure.is_none() {
            self.timeline.finish(now);
        }
        let end = self.timeline.end(now, failure);
        if self.timeline.cupti_was_silent() && end.failure.is_none() && self.client.was_drained() {
            let cupti = &self.client.cupti;
            status::say(&format!(
                "{:?} (version {}, driver {}) reported no GPU work ({}); it may be older than \
                 the GPU, or in use by another profiler; {REMEDY}",
                cupti.path,
                cupti.version,
                self.driver.as_deref().unwrap_or("unknown"),
                end.lost,
            ));
        }
        if let Some(why) = window::never_opened().filter(|_| !self.timeline.has_recorded()) {
            status::say(&format!("no GPU work was recorded: {why}"));
        }
        if let Some(why) = self.client.uncounted() {
            status::say(&why);
        }
        self.write()?;
        self.journal.drop_branch()?;
        self.journal.end(Vec::new(), end)
    }

    /// After a panic on this thread, half an event may be encoded. What is in the file is whole.
    fn abandon(&mut self) -> io::Result<()> {
        self.journal.abandon(self.timeline.end(clock::now(), status::failure().map(String::from)))
    }

    fn write(&mut self) -> io::Result<()> {
        self.timeline.drain(|event| self.journal.write(event))?;
        self.journal.flush()
    }
}
