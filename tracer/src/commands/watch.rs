//! `tracer watch`: follows a running job from its files.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracer_analysis::live::SlowLimit;

use crate::config::Config;
use crate::watch::display::{Display, Format};
use crate::watch::evidence::Evidence;
use crate::watch::files::Files;
use crate::watch::incidents::Incidents;
use crate::watch::job::Job;
use crate::watch::process::Limits;
use crate::watch::prometheus::{self, Endpoint};
use crate::watch::windows::Windows;

#[derive(clap::Args)]
#[command(after_help = "It ends when the job does. Ending it sooner does nothing to the job.

Examples:
  tracer watch train.pftrace
  tracer watch traces/ --hang-after 5m --evidence incidents --format json")]
pub struct Options {
    /// What `tracer run -o` was given, or a trace or a folder that the library writes to
    trace: PathBuf,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// The time between two refreshes
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = positive_time)]
    interval: Duration,
    /// Serve the figures at /metrics: on this port of loopback, or on IP:PORT
    #[arg(long, value_name = "PORT", value_parser = prometheus::address)]
    prometheus: Option<SocketAddr>,
    /// Open a capture window this often, in a job that runs with --duration, and with --start manual or --record production
    #[arg(long, value_name = "TIME", value_parser = positive_time)]
    window_every: Option<Duration>,
    /// Open a capture window after each incident, in a job that runs with --record production and --duration
    #[arg(long)]
    window_on_incident: bool,
    /// Also look for incidents in all that a long trace holds already
    #[arg(long)]
    from_start: bool,
    /// Go on when the job has ended, and wait for more processes
    #[arg(long)]
    keep_running: bool,
    /// A slow step takes so many times what nine steps in ten stay within
    #[arg(long, value_name = "N", default_value = "2", value_parser = factor, help_heading = "Incidents")]
    slow_factor: f64,
    /// A slow step also takes this much longer than the median
    #[arg(long, value_name = "TIME", default_value = "50ms", value_parser = tracer_settings::duration, help_heading = "Incidents")]
    slow_margin: Duration,
    /// A process hangs when it has neither launched nor finished anything for this long
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = positive_time, help_heading = "Incidents")]
    hang_after: Duration,
    /// Where each incident gets a folder, with a trace and a diagnosis
    #[arg(
        long,
        value_name = "FOLDER",
        default_value = "tracer-incidents",
        help_heading = "Incidents"
    )]
    evidence: PathBuf,
    /// How many of those are kept; 0 saves none
    #[arg(long, value_name = "N", default_value_t = 20, help_heading = "Incidents")]
    evidence_count: usize,
    /// The most that one incident's trace takes
    #[arg(long, value_name = "SIZE", default_value = "50MB", value_parser = size, help_heading = "Incidents")]
    evidence_size: u64,
}

fn positive_time(text: &str) -> Result<Duration, String> {
    Some(tracer_settings::duration(text)?)
        .filter(|time| !time.is_zero())
        .ok_or("it must be more than 0".into())
}

/// The step finder calls nothing slow that takes less.
fn factor(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|factor| *factor >= 1.5).ok_or("write a number from 1.5 on".into())
}

fn size(text: &str) -> Result<u64, String> {
    match parse_size::parse_size(text) {
        Ok(bytes @ 1000..) => Ok(bytes),
        Ok(_) => Err("the least is 1kB; write a unit, as in 50MB".into()),
        Err(_) => Err("write a size, such as 500kB or 50MB".into()),
    }
}

struct Watch {
    job: Job,
    incidents: Incidents,
    evidence: Evidence,
    windows: Option<Windows>,
    endpoint: Option<Endpoint>,
    display: Display,
}

impl Watch {
    fn new(options: &Options) -> Result<Self> {
        let nanoseconds = |time: Duration| time.as_nanos().try_into().unwrap_or(u64::MAX);
        let limits = Limits {
            slow: SlowLimit::new(options.slow_factor, nanoseconds(options.slow_margin)),
            hang_ns: nanoseconds(options.hang_after),
            reads_all: options.from_start,
        };
        let (folder, allowed) = (options.evidence.clone(), Config::load(None)?.audit.allow);
        let mut watch = Self {
            evidence: Evidence::new(
                folder,
                options.evidence_count,
                options.evidence_size,
                allowed,
            )?,
            job: Job::new(Files::new(&options.trace)?, limits),
            incidents: Incidents::default(),
            windows: (options.window_on_incident || options.window_every.is_some())
                .then(|| Windows::new(options.window_every)),
            endpoint: options.prometheus.map(Endpoint::start).transpose()?,
            display: Display::new(options.format, &options.trace),
        };
        if let Some(Endpoint { address, .. }) = &watch.endpoint {
            watch.display.remark(format!("the figures are at http://{address}/metrics"));
        }
        Ok(watch)
    }

    fn find_processes(&mut self) -> Result<()> {
        for problem in self.job.find_processes() {
            if self.job.processes.is_empty() && self.job.files.is_one_file() {
                return Err(problem);
            }
            self.display.remark(format!("left out: {problem}"));
        }
        Ok(())
    }

    /// Reads on, and deals with the incidents that are due.
    fn round(&mut self) -> Result<()> {
        let Self { job, incidents, display, .. } = self;
        job.update()?.into_iter().for_each(|alert| incidents.add(alert));
        let due = incidents.take_due(&mut job.processes)?;
        if let Some(windows) = self.windows.as_mut().filter(|_| !job.is_behind()) {
            for problem in windows.open_if_due(&mut job.processes, !due.is_empty()) {
                display.remark(problem);
            }
        }
        for mut incident in due {
            match self.evidence.save(&incident, &mut job.processes) {
                Ok(folder) => incident.evidence = folder,
                Err(error) => display.remark(format!("an incident is not saved: {error:#}")),
            }
            display.incident(&incident)?;
        }
        job.forget_old(incidents.pinned());
        Ok(())
    }

    fn show(&mut self) -> io::Result<()> {
        let status = self.job.status(self.incidents.counts());
        if let Some(endpoint) = &mut self.endpoint {
            endpoint.show(&status);
        }
        self.display.status(&status)
    }

    fn follow(&mut self, Options { interval, keep_running, trace, .. }: &Options) -> Result<()> {
        loop {
            let began = Instant::now();
            // Asked first, so that a process which ends in between has its file looked into.
            let is_last = !keep_running && !self.job.files.may_get_more();
            let are_gone = self.job.files.are_gone();
            self.find_processes()?;
            self.round()?;
            while self.job.is_behind() && began.elapsed() < *interval {
                self.round()?;
            }
            self.show()?;
            if is_last && self.job.is_over() {
                return Ok(());
            } else if is_last && are_gone && self.job.processes.is_empty() {
                bail!("the job has ended, and no process wrote a trace for {trace:?}");
            } else if !self.job.is_behind() {
                // Longer rounds are cheaper, since each also reads the seconds before it.
                let took = began.elapsed();
                std::thread::sleep(interval.saturating_sub(took).max(took));
            }
        }
    }
}

pub fn run(options: Options) -> Result<ExitCode> {
    // Each process's file stays open.
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    let has_no_reader = |error: &anyhow::Error| {
        error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    };
    match Watch::new(&options)?.follow(&options) {
        Err(error) if !has_no_reader(&error) => Err(error),
        _ => Ok(ExitCode::SUCCESS),
    }
}
