//! What the summary, the timeline and `tracer run` say of the steps.

use std::process::Command;

use serde_json::json;
use tracer_tests::program::{LAUNCH, Program, training_step};
use tracer_tests::reports::{list, named};
use tracer_tests::{Run, Trace, built};

use super::{US, folder, looping, steps};

const STEP: u64 = LAUNCH + training_step(4) + 2 + 400;

/// The first step tunes for 50 ms, and the 13th waits for 30 ms more than the others' 0.4.
pub fn with_a_slow_step() -> Program {
    looping(30, |program, index| {
        program.work(400);
        if index == 12 {
            program.call("cudaHostAlloc", 30_000);
        }
        program.upload();
        if index == 0 {
            program.launch("tuning(int)", 50_000);
        }
        program.forward(4).backward(4).optimize().read_back()
    })
}

#[test]
fn the_first_screen_is_about_the_steady_step() {
    let folder = folder(&[&with_a_slow_step()]);
    let summary = folder.json("summary .");
    let (steps, steady) = (&summary["steps"], &summary["steps"]["steady"]);
    assert_eq!(
        json!([steps["count"], steps["warm_up"], steady["count"], steps["median_ns"]]),
        json!([30, 1, 28, STEP * US])
    );
    let gpu = &steady["gpu_time"];
    assert_eq!(
        json!([gpu["span_ns"], gpu["copies_ns"], gpu["idle_ns"]]),
        json!([28 * STEP * US, 28 * 12 * US, 28 * 405 * US])
    );
    assert_eq!(named(&steady["calls"], "cudaStreamSynchronize")["count"], 28);
    assert!(!steady["calls"].to_string().contains("cudaHostAlloc"));
    // The released fields are still about the whole run.
    assert_eq!(summary["kernels"][0]["short_name"], "tuning");

    let text = folder.text("summary .", 0);
    for words in [
        "A step takes 1.76 ms",
        "The GPU works for 76.9 % of it",
        "Warm-up: the set-up and 1 step took 1.05 s, with 51.8 ms of GPU work",
        "1 slow step took 30.0 ms more than usual",
        "Step 13 took 31.8 ms: a gap of 30.4 ms with cudaHostAlloc; then Memcpy HtoD",
        "and 27 like it: host work; then Memcpy HtoD",
    ] {
        assert!(text.contains(words), "{words}: {text}");
    }
    assert!(!text.contains("tuning") && folder.text("summary . --whole-run", 0).contains("tuning"));
}

#[test]
fn slow_steps_that_keep_coming_are_part_of_the_steady_state() {
    let program = looping(41, |program, index| {
        program.work(if index % 4 == 0 { 9000 } else { 0 }).train(4).wait()
    });
    let steps = steps(&program);
    assert!(steps["slow"]["are_steady"] == true && steps["slow"]["count"].as_u64() >= Some(9));
    let gpu = &steps["steady"]["gpu_time"];
    assert!(gpu["idle_ns"].as_u64() > gpu["busy_ns"].as_u64(), "{gpu}");
}

#[test]
fn a_step_with_slower_kernels_is_told_from_one_with_a_gap() {
    let program = looping(20, |program, index| {
        program.train(4).launch("solve(int)", if index == 9 { 8010 } else { 10 })
    });
    let slow = &steps(&program)["slow"]["longest"];
    assert_eq!(
        json!([slow[0]["step"], slow[0]["held"], list(slow).len()]),
        json!([10, "8.00 ms more GPU work", 1])
    );
}

#[test]
fn of_several_processes_the_report_is_about_the_one_that_computes_most() {
    let ranks = [(0, 4), (1, 8)].map(|(rank, layers)| {
        let mut program = looping(10, |program, _| program.train(layers));
        let process = &mut program.script.process;
        (process.rank, process.pid, process.host) = (Some(rank), rank + 1, format!("node{rank}"));
        program
    });
    let steps = &folder(&[&ranks[0], &ranks[1]]).json("summary .")["steps"];
    let medians: Vec<_> = list(&steps["processes"]).iter().map(|one| &one["median_ns"]).collect();
    assert_eq!(
        json!([steps["process"]["rank"], medians]),
        json!([1, [training_step(4) * US, training_step(8) * US]])
    );
}

#[test]
fn ranges_have_self_times_and_can_be_sorted_by_the_hosts() {
    let program = looping(5, |program, _| {
        program.range("outer", |program| {
            program.range("load", |program| program.work(7000));
            program.range("model", |program| program.launch("a(int)", 995).wait());
            program.launch("b(int)", 195).wait()
        })
    });
    let folder = folder(&[&program]);
    let own = &folder.json("summary .")["range_self_times"];
    for (name, host, gpu) in [("outer", 200, 195), ("load", 7000, 0), ("model", 1000, 995)] {
        assert_eq!(
            *named(own, name),
            json!({"name": name, "host_ns": 5 * host * US, "gpu_ns": 5 * gpu * US})
        );
    }
    for (order, first) in
        [("gpu", "outer"), ("self-gpu", "model"), ("host", "outer"), ("self-host", "load")]
    {
        let text = folder.text(&format!("summary . --sort {order}"), 0);
        assert!(text.contains(&format!("On host Self {first} ")), "{order}: {text}");
    }
    assert_eq!(folder.json("summary . --range model")["between_ranges_ns"], 4 * 7200 * US);
    assert!(folder.text("summary . --range model", 0).contains("--range leaves out the 28.8 ms"));
}

#[test]
fn run_ends_with_the_verdict_and_gives_the_trace_its_steps() {
    let folder = folder(&[&with_a_slow_step()]);
    let mut tracer = Command::new(built("tracer"));
    tracer.args(["run", "-o", "out.pftrace", "--", "sh", "-c", "cp $0 $TRACER_OUTPUT"]);
    let run = Run::new(tracer.arg(folder.path().join("a.pftrace")));
    assert!(
        run.stderr.contains("A step takes 1.76 ms") && run.stderr.contains("1 slow step"),
        "{}",
        run.stderr
    );

    folder.text("export a.pftrace -o exported.pftrace", 0);
    folder.text(&format!("export {} -o twice.pftrace", run.path("out.pftrace").display()), 0);
    let exported = ["exported.pftrace", "twice.pftrace"].map(|name| folder.path().join(name));
    for path in exported.iter().chain([&run.path("out.pftrace")]) {
        let trace = Trace::load(path);
        trace.expect(
            "select @phase, count(*), min(@step) from timeline where track = 'Steps' and pid = 7 group by 1",
            "slow|1|13\nsteady|28|2\nwarm-up|1|1",
        );
        trace.expect("select dur from slice where name = 'Step 20'", STEP * US);
        trace.expect("select name from stats where severity != 'info' and value > 0", "");
        let again = folder.json(&format!("summary {}", path.display()));
        assert_eq!(again, folder.json("summary a.pftrace"), "{path:?}");
    }
    folder.expect_in_parquet(&[
        ("select count(*) from steps", json!(30)),
        ("select step from steps where phase = 'slow'", json!(13)),
    ]);
}

#[test]
fn without_room_for_a_long_run_the_summary_says_why_it_has_no_steps() {
    let mut program = Program::default();
    program.repeat(400_000, |program, _| _ = program.launch("work(int)", 1_000));
    let folder = folder(&[&program]);
    let summary = |temporary: &str| {
        let mut tracer = Command::new(built("tracer"));
        tracer.args(["summary", "--format", "json"]).arg(folder.path()).env("TMPDIR", temporary);
        serde_json::from_str::<serde_json::Value>(&Run::new(&mut tracer).stdout).unwrap()
    };
    assert_eq!(summary(folder.path().to_str().unwrap())["steps"]["count"], 400_000);
    let without = summary("/no/such/folder");
    assert!(
        without["steps"].is_null()
            && without["notes"].to_string().contains("steps were not looked for")
    );
    assert_eq!(without["totals"]["kernels"], 400_000);
}

#[test]
fn many_waits_for_unrecorded_work_are_not_the_hosts_fault() {
    let program = looping(20, |program, index| {
        for _ in 0..10 {
            program.launch("solve(int)", 10).wait();
            program.call("cudaDeviceSynchronize", if index == 9 { 3000 } else { 2 });
        }
        program.train(4)
    });
    let slow = &steps(&program)["slow"]["longest"][0];
    assert!(slow["held"].as_str().unwrap().ends_with("ms of waits for unrecorded work"), "{slow}");
}
