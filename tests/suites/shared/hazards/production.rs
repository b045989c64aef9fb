//! The level `production`.

use serde_json::{Value, json};

use super::machine::Machine;
use super::mpi::{errors, ranks};
use super::{findings, report, whole};
use crate::reports::lines::place;
use crate::reports::{Traced, assert_near, list, named, number};
use crate::{Facts, Run, Trace};

const MS: i64 = 1_000_000;
const PRODUCTION: (&str, &str) = ("TRACER_RECORD", "production");
const LAUNCHES: &str = "select count(*), min(cast(@grid as int)), max(cast(@grid as int)) from timeline where category = 'kernel'";

fn traced(trace: &Trace) -> Traced {
    Traced { path: trace.path.clone(), facts: Facts::parse("") }
}

/// The whole run of `loop.c`. Its slowest step has this number.
fn has_its_steps(trace: &Trace, count: i64, slow: i64) {
    let summary = report("summary", &trace.path);
    let (steps, at) = (&summary["steps"], |function| place(function, "hazards/loop.c", function));
    let slowest = &steps["slow"]["longest"][0];
    assert_eq!(
        json!([steps["count"], steps["has_gpu_work"], slowest["step"], slowest["cause"]["place"]]),
        json!([count, false, slow, at("save")]),
        "{steps:#}"
    );
    assert!(number(&steps["median_ns"]) >= 20 * MS && number(&slowest["duration_ns"]) >= 620 * MS);
    assert_eq!(steps["steady"]["host_times"][0]["place"], at("fetch"));
    // Nothing may be said of a GPU that was not watched.
    assert_eq!(
        json!([
            summary["gpu_time"]["idle_ns"],
            summary["host_causes"],
            summary["totals"]["launch_calls"]
        ]),
        json!([0, [], 0])
    );
    assert_eq!(named(&summary["calls"], "cuCtxSynchronize")["count"], 60);
    assert_eq!(findings(trace), [""; 0]);
}

pub fn production_has_steps_and_their_causes_but_follows_no_launch(machine: &Machine) {
    let run = machine.preloaded("loop", &[PRODUCTION]).quiet();
    let trace = whole(&run);
    trace.expect(
        "select count(*) from slice where name = 'cuLaunchKernel' or category = 'kernel'",
        0,
    );
    // The first step has no wait before it.
    has_its_steps(&trace, 59, 19);
    let refusal = report("explain", &trace.path)["refusal"].to_string();
    assert!(refusal.contains("has no capture window"), "{refusal}");

    let script = "$tracer run --record production -- $program";
    let said = Run::new(&mut machine.shell("early_ranges", script)).stderr;
    assert!(said.contains("next: tracer summary") && !said.contains("tracer explain"), "{said}");
}

pub fn a_window_in_production_reads_as_one_at_the_default_level(machine: &Machine) {
    let start = ("TRACER_START", "profiler");
    let runs =
        [&[start][..], &[start, PRODUCTION]].map(|set| machine.preloaded("loop marked", set));
    let [default, production] = runs.each_ref().map(whole);
    has_its_steps(&production, 60, 20);
    production.expect("select count(*) from slice where name = 'step'", 60);
    // This range begins in one pause and ends in the next, 30 steps after the window has opened.
    default.expect("select name, count(*), min(dur) >= 600000000 from slice where category = 'nvtx' group by 1", "step|15|0\ntraining|1|1");

    for trace in [default, production] {
        trace.expect(LAUNCHES, "75|31|45");
        let summary = traced(&trace).json("summary --windows");
        let counts =
            |row: &Value| json!([row["name"], row["host_time"]["count"], row["totals"]["kernels"]]);
        assert_eq!(
            json!([
                summary["steps"]["count"],
                Value::from_iter(list(&summary["ranges"]).iter().map(counts))
            ]),
            json!([15, [["training", 1, 75], ["step", 15, 75]]])
        );
        assert_eq!(named(&summary["calls"], "cuCtxSynchronize")["count"], 15);
        let fetch = place("fetch", "hazards/loop.c", "fetch");
        assert_eq!(summary["steps"]["steady"]["host_causes"][0]["place"], fetch);
    }
}

pub fn windows_around_single_steps_are_explained_together(machine: &Machine) {
    let settings = [PRODUCTION, ("TRACER_RANGE", "step"), ("TRACER_OCCURRENCES", "5-15,40-50")];
    let run = machine.preloaded("loop marked", &settings);
    let trace = whole(&run);
    let explained = report("explain", &trace.path);
    assert!(number(&explained["steps"]["modelled"]) > 1, "{explained:#}");
    // Its kernels take half a millisecond.
    let late = trace.rows("select 1 from slice where name = 'cuCtxSynchronize' and dur > 2000000");
    if machine.is_simulated && !late.is_empty() && !explained["refusal"].is_null() {
        return eprintln!("skipped in part: the simulated GPU has waited for a core");
    }
    let first = &explained["advice"][0];
    assert_eq!(first["place"], place("fetch", "hazards/loop.c", "fetch"), "{explained:#}");
    assert!(
        number(&first["saves_ns"]) < number(&explained["step"]["measured_ns"]),
        "{explained:#}"
    );
}

pub fn production_says_nothing_of_what_it_did_not_see(machine: &Machine) {
    let run = machine.preloaded("early_ranges", &[PRODUCTION, ("TRACER_RANGE", "step")]);
    let trace = whole(&run);
    trace.expect("select dur >= 300000000 from slice where name = 'load'", 1);
    // Without its launches, the context looks unused and the waits look needless.
    assert_eq!(findings(&trace), [""; 0]);
    let csv = traced(&trace).run("summary --format csv").stdout;
    assert!(csv.contains("cuCtxSynchronize") && !csv.contains("gpu_time"), "{csv}");
}

pub fn windows_are_compared_exported_and_cut_out(machine: &Machine) {
    let record = |steps| {
        let settings = [PRODUCTION, ("TRACER_RANGE", "step"), ("TRACER_OCCURRENCES", steps)];
        machine.preloaded("loop marked", &settings)
    };
    let runs = ["30-40", "30-55"].map(record);
    let [short, long] = runs.each_ref().map(|run| traced(&whole(run)));
    let diff = long.json(&format!("diff --windows {}", short.path.display()));
    assert_eq!(
        json!([diff["steps"]["before"], diff["steps"]["after"]]),
        json!([11, 26]),
        "{diff:#}"
    );
    let text = long.run(&format!("diff --windows {}", short.path.display())).stdout;
    assert!(text.contains("step for step") && !text.contains("launches of work:"), "{text}");

    for graph in ["gpu", "idle"] {
        let run = long.run(&format!("export --flame-graph {graph} -o flames.folded"));
        let flames = std::fs::read_to_string(run.path("flames.folded")).expect(&run.stderr);
        assert!(flames.contains("main (loop.c:"), "{flames}");
    }
    let run = machine.preloaded("loop marked", &[PRODUCTION, ("TRACER_START", "profiler")]);
    let run = traced(&whole(&run)).run("export --steps 33-43 -o piece.pftrace");
    let notes = report("summary", &run.path("piece.pftrace"))["notes"].to_string();
    assert!(notes.contains("add --windows"), "{notes}");
}

pub fn windows_that_come_by_the_clock_time_a_sample_of_the_replays(machine: &Machine) {
    for level in ["default", "production"] {
        let settings =
            [("TRACER_RECORD", level), ("TRACER_EVERY", "200ms"), ("TRACER_DURATION", "40ms")];
        let run = machine.preloaded("replays", &settings).quiet();
        let trace = whole(&run);
        let summary = traced(&trace).json("summary --windows");
        let (replays, last) =
            (Facts::parse(&run.stdout).number("replays"), named(&summary["kernels"], "last"));
        // A fifth of the time is recorded.
        assert!((replays / 12..replays / 3).contains(&number(&last["count"])), "{replays}: {last}");
        assert_near(&named(&summary["kernels"], "work")["count"], 4 * number(&last["count"]), 5);
        assert!((MS / 10..MS / 9).contains(&number(&last["median_ns"])), "{last}");
        assert!(number(&last["max_ns"]) < 10 * MS, "{last}");
        assert!(
            number(&summary["steps"]["slow"]["extra_ns"]) < 160 * MS,
            "a pause is in a step: {summary:#}"
        );
        // Ten windows have room for forty.
        assert!(number(&summary["host_samples"]["samples"]) >= 20, "{summary:#}");
        let diff = format!("diff --windows {}", trace.path.display());
        for report in [summary, traced(&trace).json("audit --windows"), traced(&trace).json(&diff)]
        {
            assert!(report["notes"].to_string().contains("a sample of the run"), "{report:#}");
        }
        for (flags, remedy) in [("--windows", "level production would"), ("", "was not recorded")] {
            let notes = traced(&trace).json(&format!("audit {flags}"))["notes"].to_string();
            assert!(level == "default" || !notes.contains(remedy), "{notes}");
        }
        let said = traced(&trace).run("export --flame-graph gpu -o gpu.svg").stderr;
        assert!(said.contains("a sample of the run"), "{said}");
    }
}

pub fn production_has_its_slow_rank_named_with_its_line(machine: &Machine) {
    let run = ranks(machine, "production", "halo", "slow");
    let summary = report("summary", &run.path("job.pftrace"));
    let found = &summary["straggler"];
    assert_eq!(
        json!([found["process"]["rank"], found["cause"], summary["steps"]["process"]["rank"]]),
        json!([1, place("fetch", "hazards/halo.c", "fetch"), 1]),
        "{found:#}"
    );
}

pub fn production_has_its_absent_rank_named(machine: &Machine) {
    let run = ranks(machine, "production", "halo", "skip");
    assert_eq!(errors(&run.path("job.pftrace")), json!([["collective-not-joined", 1]]));
}
