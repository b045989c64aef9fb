//! Traces that are whole already, so that no figure depends on the machine's speed.

use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;
use tracer_events::{Event, HostSample, Span, ThreadState};
use tracer_tests::long_job::LongJob;
use tracer_tests::program::Program;
use tracer_tests::reports::{Traced, assert_near, list, number};
use tracer_tests::script::{at, stack};
use tracer_tests::{Facts, Trace, built, loads_cleanly, repository, simulated};

use super::{Lines, Started, Watch, diagnosis, text};
use crate::formats::tracer;

/// Writes `job.pftrace`, with one slow step in each `period`.
fn long_job(folder: &Path, steps: u64, period: u64) -> Vec<Span> {
    let mut job = LongJob::new(period);
    let events: Vec<_> = (0..steps).flat_map(|_| job.step()).collect();
    simulated::write(&folder.join("job.pftrace"), 0, events.into_iter().chain([job.end()]));
    job.planted
}

/// Writes `0.pftrace` to `2.pftrace`: 60 steps of 100 ms, in which ranks 0 and 2 wait 30 ms for
/// rank 1's host. In the 41st they wait `stall_us` more.
pub fn ranks(folder: &Path, stall_us: u64) {
    for rank in 0..3 {
        let mut program = Program::python();
        let process = &mut program.script.process;
        (process.rank, process.host) = (Some(rank), format!("node{rank}"));
        program.allocate(u64::from(rank + 1) << 20).repeat(60, |program, step| {
            let late_us = 30_000 + if step == 40 { stall_us } else { 0 };
            let (host_us, wait_us) = if rank == 1 { (late_us, 0) } else { (0, late_us) };
            program.work(10_000 + host_us).upload();
            program.launch_all(&["forward(int)", "backward(int)"], 25_000);
            program.launch("ncclDevKernel_AllReduce", 10_000 + wait_us).read_back();
            program.script.add(Event::Watermark(at(program.now)));
        });
        simulated::write(&folder.join(format!("{rank}.pftrace")), rank, program.script.whole());
    }
}

fn saved(folder: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder.join("tracer-incidents")).unwrap();
    let name =
        |entry: std::fs::DirEntry| format!("tracer-incidents/{}", entry.file_name().display());
    let mut names: Vec<_> = entries.flatten().map(name).collect();
    names.sort();
    names
}

#[test]
fn each_planted_step_is_caught_with_its_evidence_and_nothing_else_is() {
    let folder = tempfile::tempdir().unwrap();
    let planted = long_job(folder.path(), 1150, 300);
    let watch = Watch::start(folder.path(), "job.pftrace").finish();
    assert_eq!(watch.kinds(), ["slow-step"; 4], "{:#?}", watch.incidents);
    for (index, (incident, step)) in watch.incidents.iter().zip(planted).enumerate() {
        assert_near(&incident["duration_ns"], step.nanoseconds() as i64, 5);
        assert_near(&incident["usual_ns"], 200_000_000, 2);
        assert!(number(&incident["time_ns"]).abs_diff(step.start.0 as i64) < 200_000_000);
        let blamed = ["host work", "more GPU work"][index % 2];
        assert!(text(&incident["message"]).contains(blamed), "{incident}");
        let diagnosis = diagnosis(folder.path(), incident);
        assert!(diagnosis.contains("Slowest steps"), "{diagnosis}");
        // The job's set-up was long before.
        assert!(!diagnosis.to_lowercase().contains("set-up took"), "{diagnosis}");
        assert!(!diagnosis.contains("Warm-up:"), "{diagnosis}");
        let path = folder.path().join(text(&incident["evidence"])).join("trace.pftrace");
        let summary = Traced { path: path.clone(), facts: Facts::parse("") }.json("summary");
        let longest = &summary["steps"]["slow"]["longest"][0];
        assert_near(&longest["duration_ns"], step.nanoseconds() as i64, 5);
        if index == 0 {
            loads_cleanly(&Trace::load(&path));
        }
    }
    let process = watch.first();
    assert_near(&process["step_ns"], 200_000_000, 2);
    assert!((process["busy"].as_f64().unwrap() - 0.8).abs() < 0.02, "{process}");
    assert!(text(&process["idle_cause"]).contains("late"), "{process}");
    assert_eq!((&process["memory_bytes"], &process["slow_steps"]), (&json!(1 << 30), &json!(4)));
}

#[test]
fn the_evidence_is_bounded_and_spares_other_files() {
    let folder = tempfile::tempdir().unwrap();
    long_job(folder.path(), 390, 100);
    std::fs::create_dir_all(folder.path().join("tracer-incidents/mine")).unwrap();
    let arguments = "job.pftrace --evidence-count 2 --evidence-size 4kB";
    let watch = Watch::start(folder.path(), arguments).finish();
    let [_, _, third, fourth] = &watch.incidents[..] else { panic!("{:#?}", watch.incidents) };
    let kept = [text(&third["evidence"]), text(&fourth["evidence"]), "tracer-incidents/mine"];
    assert_eq!(saved(folder.path()), kept);
    let trace = folder.path().join(kept[1]).join("trace.pftrace");
    assert!(trace.metadata().unwrap().len() <= 4000);
    assert!(diagnosis(folder.path(), fourth).contains("to fit --evidence-size"));

    let watch = Watch::start(folder.path(), "job.pftrace --evidence-count 0 --evidence x").finish();
    assert!(watch.incidents.len() == 4 && !folder.path().join("x").exists());
}

#[test]
fn a_stall_of_one_rank_is_one_incident_that_names_it() {
    let folder = tempfile::tempdir().unwrap();
    ranks(folder.path(), 900_000);
    let watch = Watch::start(folder.path(), ".").finish();
    let [incident] = &watch.incidents[..] else { panic!("{:#?}", watch.incidents) };
    assert_eq!((&incident["process"]["rank"], &incident["processes"]), (&json!(1), &json!(3)));
    assert_near(&incident["duration_ns"], 1_000_000_000, 1);
    assert_eq!(watch.status["straggler"]["process"]["rank"], 1);
    for (process, busy) in list(&watch.status["processes"]).iter().zip([0.9, 0.6, 0.9]) {
        assert_eq!(process["steps"], 60);
        assert!((process["busy"].as_f64().unwrap() - busy).abs() < 0.01, "{process}");
    }
}

#[test]
fn empty_windows_add_up_to_a_hang_with_the_time_between_them() {
    // The last 15 windows are empty. Before them, it works in all, or as a server does in every third.
    for (busy_every, state) in [(1, "hung"), (3, "not-recording")] {
        let (folder, mut program) = (tempfile::tempdir().unwrap(), Program::python());
        program.script.process.host = "elsewhere".into();
        program.script.add(Event::Pause(at(0)));
        program.repeat(46, |program, window| {
            let opened = program.work(5_000_000).now;
            program.script.add(Event::Resume(at(opened)));
            let steps = if window <= 30 && window % busy_every == 0 { 8 } else { 0 };
            program.repeat(steps, |program, _| _ = program.launch("work(int)", 1000).read_back());
            let closed = at(opened + 10_000);
            program.script.add(Event::Pause(closed)).add(Event::Watermark(closed));
        });
        simulated::write(&folder.path().join("t.pftrace"), 0, program.script.cut_short());
        let mut watch = Watch::start(folder.path(), "t.pftrace --from-start");
        let process = watch.until(|watch| watch.status["is_behind"] == false).first();
        assert_eq!(process["state"], state, "{process}");
        assert!(process["notes"].to_string().contains("a sample of the run"), "{process}");
    }
}

#[test]
fn the_line_of_a_hung_job_is_about_the_rank_that_is_elsewhere() {
    let folder = tempfile::tempdir().unwrap();
    for (rank, place) in (0..).zip(["reduce@a.py:3", "reduce@a.py:3", "fetch@a.py:9"]) {
        let mut program = Program::python();
        let process = &mut program.script.process;
        (process.rank, process.host) = (Some(rank), "elsewhere".into());
        process.recorded.push("host-samples".into());
        program.repeat(40, |program, _| _ = program.launch("work(int)", 1000).read_back());
        let sample = HostSample::new(
            program.script.thread,
            at(90_000_000),
            ThreadState::Sleeping,
            stack(place),
        );
        program.script.add(Event::HostSample(sample)).add(Event::Watermark(at(90_000_000)));
        let path = folder.path().join(format!("{rank}.pftrace"));
        simulated::write(&path, rank, program.script.cut_short());
    }
    let mut watch = Command::new(built("tracer"));
    watch.args(["watch", ".", "--from-start", "--interval=100ms"]).current_dir(&folder);
    let mut watch = Started(watch.stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = Lines::of(watch.0.stdout.take().unwrap());
    let line = lines.find(|line| line.contains("3 hung")).unwrap();
    assert!(line.contains("rank 2") && line.contains("fetch (a.py:9)"), "{line}");
}

#[test]
fn real_runs_have_the_incidents_that_their_programs_plant() {
    for (name, kinds, words) in [
        ("jax-recompile", &["slow-step"][..], "compiling (XLA)"),
        ("lines-fatal", &["out-of-memory"], "out_of_memory.py"),
        ("loop-resnet", &[], ""),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let stored = repository(&format!("tests/data/traces/{name}.pftrace"));
        std::os::unix::fs::symlink(stored, folder.path().join("t.pftrace")).unwrap();
        let watch = Watch::start(folder.path(), "t.pftrace").finish();
        assert_eq!(watch.kinds(), kinds, "{name}: {:#?}", watch.incidents);
        for incident in &watch.incidents {
            assert!(diagnosis(folder.path(), incident).contains(words), "{incident}");
        }
    }
}

#[test]
fn names_stay_text_in_lines_and_on_a_terminal() {
    let folder = tempfile::tempdir().unwrap();
    let mut program = Program::default();
    program.script.process.name = "a\x1b]0;title\x07pp".into();
    program.repeat(20, |program, _| _ = program.train(2).read_back());
    program.script.write(&folder.path().join("t.pftrace"));
    let (status, lines, _) = tracer(folder.path(), "watch t.pftrace --interval 10ms");
    assert!(status == 0 && lines.contains("20 steps") && !lines.contains('\x1b'), "{lines:?}");

    let on_terminal = "import pty, sys; pty.spawn(sys.argv[1:])";
    let mut python = std::process::Command::new("python3");
    python.args(["-c", on_terminal]).arg(tracer_tests::built("tracer")).env("TERM", "xterm");
    let screen = tracer_tests::Run::within(folder, python.args(["watch", "t.pftrace"])).stdout;
    assert!(screen.contains("GPU busy") && screen.contains("title"), "{screen:?}");
    assert!(screen.contains("\x1b[H") && !screen.contains("\x1b]"), "{screen:?}");
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let folder = tempfile::tempdir().unwrap();
    long_job(folder.path(), 3, 100);
    std::fs::write(folder.path().join("notes.txt"), "not a trace at all").unwrap();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = format!("job.pftrace --prometheus {}", taken.local_addr().unwrap().port());
    for (arguments, words) in [
        ("none.pftrace", "does not exist"),
        ("notes.txt", "notes.txt"),
        ("job.pftrace --evidence notes.txt", "is not a folder"),
        ("job.pftrace --slow-factor 1", "from 1.5 on"),
        ("job.pftrace --evidence-size 50", "write a unit"),
        ("job.pftrace --interval 0", "more than 0"),
        ("job.pftrace --prometheus here", "write a port"),
        (&port, "cannot listen on 127.0.0.1"),
    ] {
        let (status, _, stderr) = tracer(folder.path(), &format!("watch {arguments}"));
        assert!(status == 2 && stderr.contains(words), "{arguments}: {status}, {stderr}");
    }
}
