//! The status in Prometheus's text format, served at `/metrics`.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::io::Write as _;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Result, anyhow};
use tracer_analysis::units::share;

use super::status::{ProcessStatus, State, Status};
use crate::http;
use crate::render::gpu_time::causes;
use crate::terminal::plain;

/// So many values of the label `process` are ever given out.
const MOST_PROCESSES: usize = 256;
const LONGEST_LABEL: usize = 64;
const MOST_CONNECTIONS: usize = 32;
const STALL: Duration = Duration::from_secs(10);

/// A port alone is on loopback.
pub fn address(text: &str) -> Result<SocketAddr, String> {
    let on_loopback = text.parse().map(|port| SocketAddr::new(Ipv4Addr::LOCALHOST.into(), port));
    on_loopback.or_else(|_| text.parse()).map_err(|_| {
        "write a port, as in 9464, or an IP address and a port, as in 0.0.0.0:9464".into()
    })
}

pub struct Endpoint {
    pub address: SocketAddr,
    page: Arc<Mutex<String>>,
    /// The values of `process` so far. A pid is in none, or each restart would make new series.
    labels: HashSet<String>,
}

fn answer(mut stream: TcpStream, page: &Mutex<String>) {
    let Ok(Some(request)) = http::read_request(&mut stream, STALL) else { return };
    let (status, body) = match (&*request.method, request.path.split('?').next()) {
        ("GET", Some("/metrics")) => {
            ("200 OK", page.lock().unwrap_or_else(PoisonError::into_inner).clone())
        }
        _ => ("404 Not Found", "The figures are at /metrics.\n".into()),
    };
    let answer = format!(
        "HTTP/1.0 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Content-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let _ = stream.write_all(answer.as_bytes());
}

fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
}

/// Each series has its labels and its value.
fn metric(
    page: &mut String,
    name: &str,
    help: &str,
    series: impl IntoIterator<Item = (String, f64)>,
) {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    let _ = writeln!(page, "# HELP tracer_{name} {help}\n# TYPE tracer_{name} {kind}");
    for (labels, value) in series {
        let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
        let _ = writeln!(page, "tracer_{name}{labels} {value}");
    }
}

fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

impl Endpoint {
    pub fn start(address: SocketAddr) -> Result<Self> {
        let listener = TcpListener::bind(address).map_err(|error| {
            anyhow!("cannot listen on {address}: {error}; choose another port with --prometheus")
        })?;
        let (address, page) = (listener.local_addr()?, Arc::<Mutex<String>>::default());
        let served = page.clone();
        http::serve(listener, MOST_CONNECTIONS, move |stream| answer(stream, &served));
        Ok(Self { address, page, labels: HashSet::new() })
    }

    /// Those that have series of their own, each with its label.
    fn labelled<'a>(&mut self, status: &'a Status) -> Vec<(String, &'a ProcessStatus)> {
        let (mut processes, mut taken) = (Vec::from_iter(&status.processes), HashSet::new());
        // One that takes the place of another takes its series.
        processes.sort_by_key(|one| matches!(one.state, State::Ended | State::Killed));
        let mut labelled = Vec::new();
        for one in processes {
            let name = match one.process.rank {
                Some(rank) => format!("rank {rank}"),
                None => plain(&one.process.name).chars().take(LONGEST_LABEL).collect(),
            };
            let numbered = (2..=MOST_PROCESSES).map(|number| format!("{name} ({number})"));
            let mut names = [name.clone()].into_iter().chain(numbered);
            let Some(name) = names.find(|name| !taken.contains(name)) else { continue };
            if self.labels.len() < MOST_PROCESSES || self.labels.contains(&name) {
                labelled.push((label("process", &name), one));
                taken.insert(name.clone());
                self.labels.insert(name);
            }
        }
        labelled
    }

    pub fn show(&mut self, status: &Status) {
        let (processes, mut text) = (self.labelled(status), String::new());
        let page = &mut text;
        let of_job = |value: f64| [(String::new(), value)];
        let in_state = |state: State| {
            let count = status.processes.iter().filter(|one| one.state == state).count();
            (label("state", state.name()), count as f64)
        };
        let incidents = status.incidents.iter();
        let incidents = incidents.map(|(kind, count)| (label("kind", kind.name()), *count as f64));
        let straggler = status.straggler.as_ref().and_then(|found| found.straggler.process.rank);
        let straggler = straggler.map(|rank| (String::new(), rank.into()));
        let unlisted = of_job((status.processes.len() - processes.len()) as f64);
        let latest = of_job(seconds(status.time_ns.0));
        metric(page, "processes", "Processes in each state.", State::ALL.map(in_state));
        metric(page, "unlisted_processes", "Processes without series of their own.", unlisted);
        metric(page, "incidents_total", "Incidents of each kind.", incidents);
        metric(page, "straggler_rank", "The rank that the others wait for.", straggler);
        metric(page, "last_event_timestamp_seconds", "The time of the last event read.", latest);

        let mut of_each = |name: &str, help: &str, value: fn(&ProcessStatus) -> Option<f64>| {
            let series =
                processes.iter().filter_map(|(label, one)| Some((label.clone(), value(one)?)));
            metric(page, name, help, series);
        };
        of_each("step_seconds", "The median step.", |one| one.figures.step_ns.map(seconds));
        of_each("steps_total", "Steps seen.", |one| Some(one.steps as f64));
        of_each("slow_steps_total", "Steps much slower than usual.", |one| {
            Some(one.slow_steps as f64)
        });
        of_each("gpu_busy_ratio", "The share of time in which the GPU works.", |one| {
            one.figures.busy
        });
        of_each("gpu_memory_bytes", "Memory held on GPUs.", |one| Some(one.memory_bytes? as f64));
        of_each("quiet_seconds", "Time since it last advanced.", |one| Some(seconds(one.quiet_ns)));
        of_each("sampled", "1 if its figures are from capture windows only.", |one| {
            Some(one.is_sample.into())
        });
        let idle = processes.iter().flat_map(|(process, ProcessStatus { figures, .. })| {
            figures.gpu_time.iter().flat_map(causes).map(move |(idle_ns, cause, ..)| {
                (format!("{process},{}", label("cause", cause)), share(idle_ns, figures.whole_ns))
            })
        });
        metric(page, "gpu_idle_ratio", "The share of time in which the GPU idles, by cause.", idle);
        *self.page.lock().unwrap_or_else(PoisonError::into_inner) = text;
    }
}
