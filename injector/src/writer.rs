//! The background thread: it collects records, turns them into events and writes them.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use tracer_events::{Event, Process, ProcessKey, Span, Timestamp};
use tracer_settings::cupti_search::REMEDY;
use viewer_export::Writer;

use crate::clock::{self, StepDetector};
use crate::cupti::Client;
use crate::disk::Disk;
use crate::host::{self, Collector, Effect};
use crate::output::Output;
use crate::status;
use crate::timeline::Timeline;

/// Queues are emptied this often, which keeps them small at the highest launch rates.
const COLLECT_EVERY: Duration = Duration::from_millis(20);
/// How far the file lags behind the program.
const FLUSH_EVERY: Duration = Duration::from_millis(100);
/// Records that become events at a time. Events are larger, and should stay in the CPU's cache.
const BATCH: usize = 4096;
/// The longest that the program waits for this thread.
const DEADLINE: Duration = Duration::from_secs(5);
/// The demangler recurses.
const STACK_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Request {
    Flush,
    /// The program is exiting: take all that CUPTI has, and never call it again.
    LastGpuFlush,
    Finish,
}

pub struct WriterThread {
    requests: Sender<(Request, Sender<()>)>,
    given_up: AtomicBool,
}

impl WriterThread {
    pub fn spawn(
        client: &'static Client,
        output: Output,
        key: ProcessKey,
        process: Process,
        recording: bool,
    ) -> Result<Self, String> {
        let (requests, inbox) = mpsc::channel();
        let (disk, write_file) = Disk::new(output);
        let run = move || {
            host::ignore_this_thread();
            let mut work = Work {
                client,
                timeline: Timeline::new(&client.apis, client.parts, process.started, recording),
                writer: Writer::with_sink(disk.clone(), key),
                disk,
                collector: Collector::default(),
                steps: StepDetector::default(),
                busy: false,
            };
            if let Some(Err(error)) = status::catch(|| work.run(process, &inbox)) {
                status::fail(&error.to_string());
            }
            status::turn_off();
            client.disconnect();
        };
        spawn("tracer-disk", write_file)?;
        spawn("tracer", run)?;
        Ok(Self { requests, given_up: AtomicBool::new(false) })
    }

    /// Waits until `request` is done, and says whether it was.
    pub fn ask(&self, request: Request) -> bool {
        let began = clock::now();
        let (reply, replied) = mpsc::channel();
        if self.requests.send((request, reply)).is_err() || self.given_up.load(Relaxed) {
            return false;
        }
        let outcome = replied.recv_timeout(DEADLINE);
        if outcome == Err(mpsc::RecvTimeoutError::Timeout) && request != Request::Flush {
            self.given_up.store(true, Relaxed);
            status::say("the trace is cut short: the disk or CUPTI did not answer within 5 s");
        }
        host::note(Effect::Overhead("Tracer flush", Span::new(began, clock::now())));
        outcome.is_ok()
    }
}

/// A thread inherits the signal mask, and ours must never take a signal meant for the program.
fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<(), String> {
    let thread = std::thread::Builder::new().name(name.into()).stack_size(STACK_BYTES);
    // SAFETY: zero is a valid `sigset_t`, and both sets outlive the calls.
    let spawned = unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let spawned = thread.spawn(body);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        spawned
    };
    spawned.map(drop).map_err(|error| format!("cannot start a thread: {error}; raise `ulimit -u`"))
}

struct Work {
    client: &'static Client,
    timeline: Timeline,
    writer: Writer<Disk>,
    disk: Disk,
    collector: Collector,
    steps: StepDetector,
    /// Records come so fast that waiting [`FLUSH_EVERY`] would pile up tens of megabytes.
    busy: bool,
}

impl Work {
    fn run(&mut self, process: Process, inbox: &Receiver<(Request, Sender<()>)>) -> io::Result<()> {
        let driver = process.driver_version.clone().or(process.cuda_version.clone());
        self.writer.write(&Event::Process(Box::new(process)))?;
        let (mut last_round, mut last_flush) = (Instant::now(), Instant::now());
        loop {
            // The reply is sent when the work is done; an error drops it, which also ends the wait.
            let (request, reply) =
                inbox.recv_timeout(COLLECT_EVERY.saturating_sub(last_round.elapsed())).ok().unzip();
            last_round = Instant::now();
            if request == Some(Request::Finish) || !status::is_on() {
                self.finish(driver.as_deref())?;
                return self.answer(reply);
            }
            if request.is_some() || self.busy || last_flush.elapsed() >= FLUSH_EVERY {
                last_flush = Instant::now();
                self.flush(request == Some(Request::LastGpuFlush))?;
            } else {
                self.collect(false)?;
            }
            self.answer(reply)?;
        }
    }

    fn answer(&self, reply: Option<Sender<()>>) -> io::Result<()> {
        if let Some(reply) = reply {
            self.disk.sync()?;
            let _ = reply.send(());
        }
        Ok(())
    }

    /// Returns when the oldest buffer that CUPTI still holds was handed to it.
    fn collect(&mut self, everything: bool) -> io::Result<Option<Timestamp>> {
        let Self { timeline, writer, .. } = self;
        // GPU records are taken first, so that the calls that launched them are among the host's.
        let delivery = self.client.take_delivery();
        let (mut records, lost) = self.collector.collect(everything);
        timeline.count_lost(lost, delivery.lost, clock::now());
        self.busy = records.len() > 2 * BATCH;
        while records.len() > 0 {
            timeline.host(records.by_ref().take(BATCH));
            timeline.drain(|event| writer.write(event))?;
        }
        let mut activities = delivery.activities.into_iter().flatten().peekable();
        while activities.peek().is_some() {
            timeline.activities(activities.by_ref().take(BATCH), clock::now());
            timeline.drain(|event| writer.write(event))?;
        }
        Ok(delivery.oldest_outstanding)
    }

    fn flush(&mut self, last: bool) -> io::Result<()> {
        let began = clock::now();
        let gpu_is_followed = !self.client.is_closed();
        if gpu_is_followed {
            self.client.flush(last);
            if last {
                self.client.close();
            }
        }
        let outstanding = self.collect(false)?;
        if gpu_is_followed {
            self.timeline
                .advance(outstanding.map_or(began, |oldest| oldest.min(began)), clock::now());
        }
        if let Some(step) = self.steps.check() {
            let message = format!("The wall clock was set by {} ms", step / 1_000_000);
            self.timeline.warn(clock::now(), message);
        }
        self.timeline.refresh_thread_names(false);
        self.write()?;
        self.writer.flush()
    }

    fn finish(&mut self, driver: Option<&str>) -> io::Result<()> {
        status::turn_off();
        self.collect(true)?;
        self.timeline.refresh_thread_names(true);
        let failure = status::failure().map(String::from);
        let cpu_ns = self.disk.sync()? + clock::thread_cpu_ns();
        let end = self.timeline.finish(clock::now(), failure, cpu_ns);
        if self.timeline.cupti_was_silent() && end.failure.is_none() {
            let cupti = &self.client.cupti;
            status::say(&format!(
                "{:?} (version {}, driver {}) reported no GPU work ({}); it may be older than \
                 the GPU, or in use by another profiler; {REMEDY}",
                cupti.path,
                cupti.version,
                driver.unwrap_or("unknown"),
                end.lost,
            ));
        }
        self.write()?;
        self.writer.write(&Event::End(end))
    }

    fn write(&mut self) -> io::Result<()> {
        self.timeline.drain(|event| self.writer.write(event))
    }
}
