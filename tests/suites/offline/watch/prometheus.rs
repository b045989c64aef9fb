//! The figures as a real Prometheus stores them. All of it is on loopback.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tracer_events::Event;
use tracer_tests::program::Program;
use tracer_tests::reports::list;
use tracer_tests::script::at;
use tracer_tests::{repository, simulated};

use super::finished::ranks;
use super::{DEADLINE, Lines, Started, Watch, text};

fn get(address: &str, path: &str) -> String {
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
    stream.read_to_string(&mut answer).unwrap();
    answer.split_once("\r\n\r\n").unwrap().1.into()
}

fn loopback_in(line: &str) -> String {
    let port = line.split_once("127.0.0.1:").unwrap().1.split(|c: char| !c.is_ascii_digit()).next();
    format!("127.0.0.1:{}", port.unwrap())
}

/// With its address, once it has read so many processes to their end.
fn serving(folder: &Path, processes: usize) -> (Watch, String) {
    let mut watch = Watch::start(folder, ". --keep-running --prometheus 0");
    let address = loopback_in(&watch.stderr.next().unwrap());
    watch.until(|watch| {
        let all = watch.status["processes"].as_array().into_iter().flatten();
        all.filter(|one| one["state"] == "ended").count() == processes
    });
    (watch, address)
}

fn start_prometheus(folder: &Path, target: &str) -> (Started, String) {
    assert!(Command::new(repository("tests/tools/prometheus/setup")).status().unwrap().success());
    let job =
        format!("job_name: tracer, scrape_interval: 1s, static_configs: [targets: ['{target}']]");
    std::fs::write(folder.join("prometheus.yml"), format!("scrape_configs: [{{{job}}}]")).unwrap();
    let mut command = Command::new(repository("target/tools/prometheus/prometheus"));
    command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]).current_dir(folder);
    command.arg("--web.listen-address=127.0.0.1:0").env_clear().stderr(Stdio::piped());
    let mut server = Started(command.spawn().unwrap());
    let mut log = Lines::of(server.0.stderr.take().unwrap());
    let address = loopback_in(&log.find(|line| line.contains("\"Listening on\"")).unwrap());
    // It would die of a closed pipe.
    std::thread::spawn(move || log.0.iter().count());
    (server, address)
}

#[test]
fn a_real_prometheus_stores_the_figures() {
    const NAME: &str = "a\"} 1\\n{b";
    let (folder, storage) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    ranks(folder.path(), 900_000);
    let mut other = Program::default();
    other.script.process.name = NAME.into();
    other.allocate(512).script.write(&folder.path().join("other.pftrace"));
    let (_watch, target) = serving(folder.path(), 4);
    let (_server, address) = start_prometheus(storage.path(), &target);
    let stored = |metric: &str, label: &str| {
        let answer = get(&address, &format!("/api/v1/query?query={metric}"));
        let answer: Value = serde_json::from_str(&answer).unwrap_or_default();
        let series = answer["data"]["result"].as_array().into_iter().flatten();
        let rounded = |value| (text(value).parse::<f64>().unwrap() * 100.0).round() / 100.0;
        let mut rows: Vec<_> = series
            .map(|one| format!("{}={}", text(&one["metric"][label]), rounded(&one["value"][1])))
            .collect();
        rows.sort();
        rows.join(", ")
    };
    let began = Instant::now();
    while stored("up", "job") != "tracer=1" {
        assert!(began.elapsed() < DEADLINE, "{}", get(&address, "/api/v1/targets"));
        std::thread::sleep(Duration::from_millis(200));
    }
    let of_each = |metric| stored(metric, "process");
    assert_eq!(of_each("tracer_step_seconds"), "rank 0=0.1, rank 1=0.1, rank 2=0.1");
    assert_eq!(of_each("tracer_gpu_busy_ratio"), "rank 0=0.9, rank 1=0.6, rank 2=0.9");
    assert_eq!(
        of_each("tracer_gpu_memory_bytes"),
        format!("{NAME}=512, rank 0=1048576, rank 1=2097152, rank 2=3145728")
    );
    assert_eq!(of_each("tracer_sampled"), format!("{NAME}=0, rank 0=0, rank 1=0, rank 2=0"));
    assert_eq!(stored("tracer_straggler_rank", "job"), "tracer=1");
    assert_eq!(
        stored("tracer_incidents_total", "kind"),
        "hang=0, killed=0, out-of-memory=0, slow-step=1"
    );
}

#[test]
fn a_sample_of_the_run_is_marked() {
    let (folder, mut program) = (tempfile::tempdir().unwrap(), Program::python());
    program.script.process.rank = Some(0);
    program.script.add(Event::Pause(at(0)));
    program.repeat(3, |program, _| {
        let opened = program.work(1_000_000).now;
        program.script.add(Event::Resume(at(opened)));
        program.repeat(20, |program, _| _ = program.launch("work(int)", 1000).read_back());
        program.script.add(Event::Pause(at(program.now)));
    });
    program.script.write(&folder.path().join("t.pftrace"));
    let (watch, address) = serving(folder.path(), 1);
    let page = get(&address, "/metrics");
    assert!(page.contains("\ntracer_sampled{process=\"rank 0\"} 1\n"), "{page}");
    assert_eq!(watch.first()["is_sample"], true);
}

#[test]
fn the_number_of_series_is_bounded() {
    let folder = tempfile::tempdir().unwrap();
    simulated::job(folder.path(), 260, 1);
    let (watch, address) = serving(folder.path(), 260);
    let page = get(&address, "/metrics");
    assert_eq!(list(&watch.status["processes"]).len(), 260);
    assert_eq!(page.lines().filter(|line| line.starts_with("tracer_steps_total")).count(), 256);
    assert!(page.contains("\ntracer_unlisted_processes 4\n"), "{page}");
    assert!(get(&address, "/other").contains("/metrics"));
}
