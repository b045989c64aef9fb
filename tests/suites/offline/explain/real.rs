//! Stored traces of real programs. `docs/testing.md` says what each does.

use serde_json::{Value, json};
use tracer_tests::reports::{Traced, assert_near, list, number};
use tracer_tests::repository;

fn explain(name: &str, flags: &str) -> Value {
    Traced::stored(name).json(&format!("explain {flags}"))
}

fn column(report: &Value, field: &str) -> Value {
    list(&report["advice"]).iter().map(|advice| advice[field].clone()).collect()
}

#[test]
fn the_three_faults_of_finetune_are_named_with_their_lines() {
    let report = explain("finetune", "");
    assert_eq!(column(&report, "rule"), json!(["fp32-matmul", "starved-input", "frequent-syncs"]));
    assert_eq!(
        column(&report, "place"),
        json!([
            "<module> (finetune.py:48)",
            "__getitem__ (finetune.py:27)",
            "grad_norms (finetune.py:39)"
        ])
    );
    // The dataset spins for 3 ms in each of 8 rows, and all of that is on the path.
    let step = &explain("finetune", "--scale finetune.py:27=0")["step"];
    assert_near(
        &json!(number(&step["untraced_ns"]) - number(&step["predicted_ns"])),
        24_000_000,
        3,
    );
}

#[test]
fn the_mended_finetune_takes_what_the_advice_leaves() {
    // The mended script printed 42 ms a step.
    let report = explain("finetune-slow", "--as-traced");
    let left =
        |end: &str| number(&report["step"]["replayed_ns"]) - number(&report["together"][end]);
    assert!(
        (left("saves_most_ns")..left("saves_least_ns")).contains(&42_000_000),
        "{}",
        report["together"]
    );
}

#[test]
fn a_run_that_had_the_gpu_to_itself_is_replayed_within_one_percent() {
    for name in [
        "finetune-fast",
        "lora",
        "jax-recompile",
        "loop-decode",
        "loop-unpinned",
        "streams",
        "graph",
    ] {
        let report = explain(name, "");
        assert_near(&report["replayed_ns"], number(&report["measured_ns"]), 1);
    }
    // Other tests ran on the GPU beside this one.
    assert!(
        explain("memory-growth.miss", "")["refusal"].as_str().unwrap().contains("another process")
    );
}

#[test]
fn well_written_loops_get_no_advice() {
    for name in ["loop-resnet", "loop-flax", "loop-kmeans", "loop-decode"] {
        assert_eq!(explain(name, "")["advice"], json!([]), "{name}");
    }
}

#[test]
fn the_planted_fault_comes_first() {
    for (name, rule) in [
        ("loop-unpinned", "pageable-input"),
        ("loop-channels-first", "layout-conversions"),
        ("loop-input-inline", "starved-input"),
        ("loop-input-fork", "starved-input"),
        ("loop-inductor", "late-jit"),
        ("lora", "late-jit"),
        ("jax-recompile", "late-jit"),
        ("needless-sync.hit", "needless-sync"),
        ("launch-bound.hit", "launch-bound"),
        ("pageable-async-copy.hit", "pageable-async-copy"),
    ] {
        assert_eq!(explain(name, "")["advice"][0]["rule"], rule, "{name}");
    }
}

#[test]
fn jax_waits_for_its_loss_without_a_call() {
    // The script reads the loss in each step, so each microsecond of a kernel is one of the step.
    let step = &explain("jax-recompile", "--scale *gemm*=0.5")["step"];
    let summary = Traced::stored("jax-recompile").json("summary --name *gemm*");
    let steady = &summary["steps"]["steady"];
    let all_ns: i64 = list(&steady["kernels"]).iter().map(|row| number(&row["total_ns"])).sum();
    let saved = json!(number(&step["untraced_ns"]) - number(&step["predicted_ns"]));
    assert_near(&saved, all_ns / number(&steady["count"]) / 2, 5);
}

#[test]
fn a_prediction_is_near_what_the_change_really_gained() {
    let folder = repository("tests/data/traces/pairs");
    let untraced: Value =
        serde_json::from_slice(&std::fs::read(folder.join("untraced.json")).unwrap()).unwrap();
    for (name, question, percent) in [
        ("kernel", "--scale solve=0.5", 2),
        ("side-stream", "--scale monitor=0.5", 2),
        ("host", "--scale prepare=0.5", 3),
        ("hidden-host", "--scale prepare=0.5", 2),
        ("copy", "--overlap-copy *", 3),
        ("dataset", "--hide-input", 5),
        ("eager", "--graph *", 5),
        ("module", "--scale module:head=0.5", 3),
        ("one-read", "--drop-sync *", 2),
        ("jax-read", "--drop-sync *", 15),
        ("ddp", "--keep-pace 1", 20),
    ] {
        let mut rounds = Vec::from_iter(list(&untraced[name]["after"]).iter().map(number));
        rounds.sort();
        let report = Traced::in_folder(&folder, name).json(&format!("explain {question}"));
        assert_near(&report["step"]["predicted_ns"], rounds[1], percent);
    }
}

#[test]
fn a_read_that_jax_makes_on_its_own_thread_has_the_line_that_asked_for_it() {
    assert_eq!(column(&explain("jax-sampled", ""), "place")[0], "<module> (jax_recompile.py:46)");
}

#[test]
fn a_collective_can_be_scaled_by_the_name_that_the_summary_gives_it() {
    for (name, own_name) in
        [("pairs/halo", "MPI_Allreduce"), ("nccl-ddp-none", "ncclDevKernel_AllReduce_*")]
    {
        let [short, own] =
            ["AllReduce", own_name].map(|what| explain(name, &format!("--scale {what}=0.5")));
        assert_eq!(short["step"], own["step"]);
        assert!(
            number(&own["step"]["predicted_ns"]) < number(&own["step"]["untraced_ns"]),
            "{name}"
        );
    }
}
