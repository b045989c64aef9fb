//! `tracer view` and `tracer completions`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tracer_events::{CallStack, Event, LaunchSite, StackId, ThreadState};
use tracer_tests::program::Program;
use tracer_tests::reports::Traced;
use tracer_tests::{Run, Trace, built, simulated, tool};

use crate::host::blame::stalling;
use crate::scripted::Folder;

const UI: &str = "https://ui.perfetto.dev";

struct Viewer {
    child: Child,
    port: u16,
    link: String,
}

impl Viewer {
    fn start(trace: &str) -> Self {
        Self::of_file(&Traced::stored(trace).path)
    }

    fn of_file(trace: &Path) -> Self {
        Self::with_flags(trace, &[])
    }

    fn with_flags(trace: &Path, flags: &[&str]) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut view = Command::new(built("tracer"));
        view.arg("view").arg(trace).args(flags).args(["--port", &port.to_string()]);
        let (mut child, mut link) =
            (view.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap(), String::new());
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut link).unwrap();
        Self { child, port, link: link.trim().into() }
    }

    fn get(&self, path: &str, origin: &str) -> Vec<u8> {
        let (mut stream, mut answer) =
            (TcpStream::connect(("127.0.0.1", self.port)).unwrap(), Vec::new());
        stream.set_read_timeout(Some(std::time::Duration::from_secs(30))).unwrap();
        write!(stream, "GET {path} HTTP/1.0\r\nOrigin: {origin}\r\n\r\n").unwrap();
        stream.read_to_end(&mut answer).unwrap();
        answer
    }

    /// What the real UI shows once it has opened the link.
    fn screen(&self) -> Value {
        let mut node = tool("open-link.js");
        serde_json::from_str(
            &Run::new(node.arg(&self.link).arg(self.port.to_string())).quiet().stdout,
        )
        .unwrap()
    }

    fn served(&self) -> Trace {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, self.trace()).unwrap();
        let trace = Trace::load(file.path());
        tracer_tests::loads_cleanly(&trace);
        trace
    }

    fn said(mut self) -> String {
        self.trace();
        std::io::read_to_string(self.child.stderr.take().unwrap()).unwrap()
    }

    /// What the UI gets.
    fn trace(&self) -> Vec<u8> {
        let mut answer = self.get(self.link.split_once(":9001").unwrap().1, UI);
        let body = answer.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap() + 4;
        answer.split_off(body)
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[test]
fn it_serves_one_file_to_one_origin_once() {
    let mut viewer = Viewer::with_flags(&Traced::stored("streams").path, &["--as-is"]);
    let path = viewer.link.split_once(":9001").unwrap().1.to_owned();
    for (path, origin) in [
        (&*path, "https://example.invalid"),
        ("/streams.pftrace", UI),
        (&format!("{path}/../graph.pftrace"), UI),
    ] {
        assert!(viewer.get(path, origin).starts_with(b"HTTP/1.0 404"), "{path} {origin}");
    }
    assert!(
        viewer.get(&path, UI).ends_with(&std::fs::read(Traced::stored("streams").path).unwrap())
    );
    assert!(viewer.child.wait().unwrap().success());
    let said = std::io::read_to_string(viewer.child.stderr.take().unwrap()).unwrap();
    assert!(said.contains(&format!("ssh -N -L 9001:127.0.0.1:{}", viewer.port)), "{said}");
}

#[test]
fn connections_that_stall_hold_up_no_other() {
    // Names that do not compress make it larger than a socket's buffers.
    let (file, mut random) = (tempfile::NamedTempFile::new().unwrap(), fastrand::Rng::with_seed(1));
    let events = simulated::rank(0, 2500).map(|mut event| {
        if let Event::Push(range) = &mut event {
            range.name = (0..4000).map(|_| random.alphanumeric()).collect::<String>().into();
        }
        event
    });
    simulated::write(file.path(), 0, events);
    let mut viewer = Viewer::with_flags(file.path(), &["--as-is"]);
    let path = viewer.link.split_once(":9001").unwrap().1.to_owned();
    let unread = format!("GET {path} HTTP/1.1\r\nOrigin: {UI}\r\n\r\n");
    let unsent_body = "POST / HTTP/1.1\r\nContent-Length: 100000\r\n\r\n";
    let stalled = ["", "GET /", unsent_body, &unread].repeat(4).into_iter().map(|request| {
        let mut stream = TcpStream::connect(("127.0.0.1", viewer.port)).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream
    });
    let _stalled: Vec<_> = stalled.collect();
    assert!(viewer.get(&path, UI).ends_with(&std::fs::read(file.path()).unwrap()));
    assert!(viewer.child.wait().unwrap().success());
}

#[test]
fn it_serves_no_trailing_zeros() {
    let whole = std::fs::read(Traced::stored("streams").path).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, [&whole[..], &[0; 4096]].concat()).unwrap();
    assert!(Viewer::with_flags(file.path(), &["--as-is"]).trace() == whole);
}

#[test]
fn long_kernel_names_are_shown_short_and_kept_whole() {
    let served = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&served, Viewer::start("torch").trace()).unwrap();
    let (shown, stored) = (Trace::load(served.path()), Trace::load(&Traced::stored("torch").path));
    let kernels = "from slice where category = 'kernel' order by ts";
    assert_eq!(
        shown.rows(&format!("select ts, dur, @full_name {kernels}")),
        stored.rows(&format!("select ts, dur, name {kernels}"))
    );
    shown.expect(
        "select count(*) from slice where coalesce(category, '') not in ('step', 'gpu_range')",
        stored.number("select count(*) from slice"),
    );
    shown.expect("select count(*) from slice where category = 'step'", 12);
    shown.expect(
        "select name from slice where category = 'kernel' and name like '%at::native%'",
        "",
    );
}

#[test]
fn a_damaged_trace_is_not_shown_as_complete() {
    let mut bytes = std::fs::read(Traced::stored("torch").path).unwrap();
    bytes[1588] ^= 1 << 3;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let mut viewer = Viewer::of_file(file.path());
    std::fs::write(&file, viewer.trace()).unwrap();
    let printed = std::io::read_to_string(viewer.child.stderr.take().unwrap()).unwrap();
    assert!(printed.contains("incomplete: the file is damaged"), "{printed}");
    let said =
        "select count(*) from track where name like 'Trace incomplete: the file is damaged%'";
    Trace::load(file.path()).expect(said, 1);
}

#[test]
fn its_link_opens_in_a_browser() {
    let stored = Traced::stored("streams").path;
    let screen = Viewer::with_flags(&stored, &["--as-is"]).screen();
    Trace::load(&stored).expect("select count(*) from slice", screen["slices"].as_str().unwrap());
}

#[test]
fn the_first_screen_has_three_steps_their_work_and_the_thread_that_feeds_them() {
    let screen = Viewer::start("jax-recompile").screen();
    // 1055 and 1056 upload the batches. The compiler's threads launch much too, but only early.
    let rows = json!([
        "Steps",
        "Stream 14: ranges",
        "Stream 14 (Compute)",
        "Stream 15 (Host-to-device)",
        "NVTX TSL (938)",
        "python (938)",
        "python (1055)",
        "python (1056)",
        "System",
        "python 938"
    ]);
    assert_eq!(screen["rows"], rows);
    let time = |end: usize| screen["time"][end].as_str().unwrap().parse::<u64>().unwrap();
    assert!((44..55).contains(&((time(1) - time(0)) / 1_000_000)), "a step takes 15 ms: {screen}");
}

#[test]
fn ranks_are_in_order_whichever_has_most_slices() {
    let folder = tempfile::tempdir().unwrap();
    for (rank, steps) in [(0, 20), (1, 40), (2, 30)] {
        simulated::write(
            &folder.path().join(format!("{rank}.pftrace")),
            rank,
            simulated::rank(rank, steps),
        );
    }
    assert_eq!(
        crate::formats::tracer(folder.path(), "merge 2.pftrace 0.pftrace 1.pftrace -o job.pftrace")
            .0,
        0
    );
    let screen = Viewer::of_file(&folder.path().join("job.pftrace")).screen();
    let rows = screen["rows"].as_array().unwrap().iter().map(|row| row.as_str().unwrap());
    let rows: Vec<_> = rows
        .filter(|row| row.starts_with("Rank") || *row == "Steps")
        .map(|row| row.split(':').next().unwrap())
        .collect();
    assert_eq!(
        rows.join(", "),
        "Rank 0, Steps, Rank 1, Steps, Rank 2, Steps, Rank 0, Rank 1, Rank 2"
    );
}

#[test]
fn a_real_job_begins_with_its_first_rank_and_not_with_its_launcher() {
    let screen = Viewer::start("nccl-ddp-slow").screen();
    assert!(screen["rows"][0].as_str().unwrap().starts_with("Rank 0: "), "{screen:#}");
}

#[test]
fn a_range_lies_over_the_work_that_it_launched() {
    let mut program = Program::python();
    program.repeat(5, |program, _| {
        program.range("outer", |program| {
            program
                .launch("a(int)", 1000)
                .range("inner", |program| program.launch_all(&["b(int)", "c(int)"], 200))
                .range("no work", |program| program.work(10))
        });
        program.launch("outside(int)", 100).wait();
    });
    let folder = Folder::of(&[&program.script]);
    let shown = Viewer::of_file(&folder.path().join("a.pftrace")).served();
    shown.expect(
        "select r.name || ' ' || count(*) || ' ' || a.name || ' ' || b.name from slice r
         join slice a on a.category = 'kernel' and a.ts = r.ts
         join slice b on b.category = 'kernel' and b.ts + b.dur = r.ts + r.dur
         where r.category = 'gpu_range' group by r.name, a.name, b.name order by 1",
        "inner 5 b c\nouter 5 a c",
    );
    shown.expect("select count(*) from slice where category = 'gpu_range'", 10);
    // Calls are still found by their thread.
    let calls = "select name, count(*) from (select thread.name from slice join thread_track t on t.id = track_id join thread using (utid) where category = 'api') group by 1";
    assert_eq!(shown.rows(calls), Trace::load(&folder.path().join("a.pftrace")).rows(calls));
}

#[test]
fn a_module_lies_over_its_work_in_each_step_and_each_direction() {
    let mut program = Program::python();
    program.repeat(5, |program, _| {
        program.range("step", |program| {
            for (kernel, module, is_backward) in [
                ("a", Some("body.layers.0.up"), false),
                ("b", Some("body.layers.0.down"), false),
                ("c", Some("body.layers.1"), false),
                ("d", Some("body.layers.1"), true),
                ("gradient", None, true),
                ("e", Some("body"), true),
                ("loss", None, false),
                ("f", Some("body"), false),
            ] {
                let events = &mut program.launch(kernel, 100).script.events;
                let Some(Event::Gpu(op)) = events.pop() else { unreachable!() };
                let mut site = LaunchSite::new(CallStack::new(StackId(1), []));
                (site.module, site.is_backward) = (module.map(Into::into), is_backward);
                program.script.with_details(op, |details| details.site = Some(site));
            }
            program.wait()
        });
    });
    let folder = Folder::of(&[&program.script]);
    Viewer::of_file(&folder.path().join("a.pftrace")).served().expect(
        "select m.name || ' ' || count(*) || ' ' || a.name || b.name from slice m
         join slice a on a.category = 'kernel' and a.ts = m.ts
         join slice b on b.category = 'kernel' and b.ts + b.dur = m.ts + m.dur
         where m.category = 'gpu_module' group by m.name, a.name, b.name order by 1",
        "body (backward) 5 de\nbody 5 ac\nbody 5 ff\ndown 5 bb\nlayers.0 5 ab\nlayers.1 5 cc\nlayers.1 5 dd\nup 5 aa",
    );
}

#[test]
fn samples_are_slices_of_lines_and_states_and_bring_no_flame_graph() {
    let (load, wait) = ("load@a.py:3 main@a.py:9", "wait@a.py:5 main@a.py:9");
    let made = stalling(&[
        (4000, &[(7, ThreadState::Running, load)]),
        (2000, &[(7, ThreadState::Sleeping, load)]),
        (3000, &[(7, ThreadState::Sleeping, wait), (8, ThreadState::Running, "pool@libc.so")]),
    ]);
    let shown = Viewer::of_file(&made.traced.path).served();
    shown.expect(
        "select name, dur / 1000, count(*) from slice where category = 'sampled' group by 1, 2",
        "load (a.py:3)|6000|20\nrunning|4000|20\nsleeping|2000|20\nsleeping|3000|20\nwait (a.py:5)|3000|20",
    );
    shown.expect("select count(*) from perf_sample", 0);
    shown.expect("select name from track where name in ('Host samples', 'cpu-clock')", "");
}

#[test]
fn it_opens_at_the_slowest_step_at_any_other_and_at_a_finding() {
    let stored = Traced::stored("jax-recompile").path;
    let at = |place| Viewer::with_flags(&stored, &["--at", place]);
    // The script's 31st batch is shorter, and is compiled anew.
    assert!(at("slowest").said().contains("the slowest after the warm-up, step 31,"));
    for (place, slice) in
        [("7", "name = 'Step 7'"), ("late-jit", "category = 'audit' and name = 'late-jit'")]
    {
        let viewer = at(place);
        let time = |key: &str| {
            viewer.link.split(['&', '=']).skip_while(|word| *word != key).nth(1).unwrap()
        };
        let (start, end) = (time("visStart"), time("visEnd"));
        let on_screen = format!(
            "select count(*) from slice where {slice} and ts >= {start} and ts + dur <= {end} and {end} - {start} < 5e7"
        );
        viewer.served().expect(&on_screen, 1);
    }
    for (place, why) in [("61", "they go from 1 to 60"), ("slowst", "finds here (late-jit")] {
        let (status, _, said) = crate::formats::tracer(
            stored.parent().unwrap(),
            &format!("view jax-recompile.pftrace --at {place}"),
        );
        assert!(status == 2 && said.contains(why), "{said}");
    }
}

#[test]
fn an_excerpts_steps_keep_their_numbers() {
    let (folder, stored) = (tempfile::tempdir().unwrap(), Traced::stored("jax-recompile").path);
    let export = format!("export {} --steps 40-49 -o piece.pftrace", stored.display());
    assert_eq!(crate::formats::tracer(folder.path(), &export).0, 0);
    let shown = Viewer::with_flags(&folder.path().join("piece.pftrace"), &["--at", "45"]).served();
    shown.expect(
        "select min(@step) || '-' || max(@step) from slice where category = 'step'",
        "40-49",
    );
}

#[test]
#[ignore = "slow: run scripts/test-slow"]
fn a_trace_too_large_for_a_browser_opens_at_a_few_steps() {
    let file = tempfile::NamedTempFile::new().unwrap();
    simulated::write(file.path(), 0, simulated::unmarked(0, 1600, 1000));
    let mut viewer = Viewer::with_flags(file.path(), &["--at", "900"]);
    let shown = viewer.served();
    shown.expect(
        "select min(@step) || '-' || max(@step) from slice where category = 'step' and dur > 0",
        "897-903",
    );
    shown.expect_near("select count(*) from slice where category = 'kernel'", 7000, 15);
    let said = std::io::read_to_string(viewer.child.stderr.take().unwrap()).unwrap();
    assert!(said.contains("too many for a browser") && said.contains("around step 900"), "{said}");
}

#[test]
fn bash_completes_a_command() {
    let script = r#"source <("$0" completions bash); COMP_WORDS=(tracer summ); COMP_CWORD=1; _tracer tracer summ tracer; echo "${COMPREPLY[@]}""#;
    assert_eq!(
        Run::new(Command::new("bash").args(["-c", script]).arg(built("tracer"))).stdout,
        "summary\n"
    );
}
