//! `tracer export --format chrome`, as Holistic Trace Analysis and Perfetto read it.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tracer_tests::reports::Traced;
use tracer_tests::{Trace, at_low_priority, repository, simulated};

use super::engines::blocks;
use super::{fails_to_write, refuses, succeeds};

/// What the manual's code finds in `folder/json`.
fn holistic_analysis(folder: &Path) -> Value {
    let installed = Command::new(repository("tests/tools/tables/setup")).arg("hta").status();
    assert!(installed.unwrap().success());
    let page = std::fs::read_to_string(repository("docs/chrome-json.md")).unwrap();
    let mut python = at_low_priority(&repository("target/tools/hta/bin/python"));
    python.arg(repository("tests/tools/oracles/hta_figures.py")).arg(blocks(&page, "python")[0]);
    let output = python.current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn holistic_trace_analysis_finds_the_steps_and_the_kernels_of_a_script_without_ranges() {
    let (folder, stored) = (tempfile::tempdir().unwrap(), Traced::stored("finetune-slow").path);
    succeeds(folder.path(), &format!("export {} --format chrome -o json", stored.display()));
    let (figures, trace) = (holistic_analysis(folder.path()), Trace::load(&stored));
    assert_eq!(figures["steps"], 20);
    // It takes up to 2 µs off each of 20,000 kernels.
    let compute_us = figures["compute_us"][0].as_f64().unwrap() as i64;
    trace.expect_near("select sum(dur) / 1000 from slice where category = 'kernel'", compute_us, 2);
    let launches = "select count(*) from flow join slice call on call.id = slice_out
        where call.name in ('cudaLaunchKernel', 'cudaLaunchKernelExC', 'cudaMemcpyAsync', 'cudaMemsetAsync')";
    trace.expect(launches, &figures["launches"]);
}

#[test]
fn each_rank_gets_a_file_with_the_chosen_steps() {
    let folder = tempfile::tempdir().unwrap();
    let here = folder.path();
    std::fs::create_dir(here.join("job")).unwrap();
    simulated::job(&here.join("job"), 3, 20);
    succeeds(here, "export job --format chrome -o json");
    let figures = holistic_analysis(here);
    assert_eq!(figures["ranks"], json!([0, 1, 2]));
    assert_eq!(figures["compute_us"], json!([2000.0, 2000.0, 2000.0]));

    succeeds(here, "export job --format chrome --ranks 1 --steps 5-7 -o json");
    let trace = Trace::load(&here.join("json/rank-1.json.gz"));
    trace.expect("select count(*) from slice where name in ('ProfilerStep#5', 'ProfilerStep#7', 'ProfilerStep#12')", 2);
    trace.expect("select distinct dur from slice join flow on slice.id = slice_in", 100_000);
}

#[test]
fn it_replaces_no_other_file_and_leaves_no_part() {
    let (folder, stored) = (tempfile::tempdir().unwrap(), Traced::stored("torch").path);
    let (here, export) = (folder.path(), format!("export {} --format chrome", stored.display()));
    fails_to_write(here, &format!("{export} -o json"));
    simulated::write(&here.join("other.pftrace"), 0, simulated::rank(0, 5));
    refuses(here, &format!("{export} other.pftrace -o json"), "have rank 0");
    assert!(!here.join("json").exists());

    let theirs = b"\x1f\x8b\x08\0 of torch.profiler";
    std::fs::write(here.join("rank-0.json.gz"), theirs).unwrap();
    refuses(here, &format!("{export} -o ."), "rank-0.json.gz");
    assert_eq!(std::fs::read(here.join("rank-0.json.gz")).unwrap(), theirs);
}
