//! Kernels that are built to stall on one line each. The facts are the hottest lines by Nsight Compute.

use serde_json::Value;

use super::lines::place;
use super::{Source, Traced, list, named};

pub const IN_CUDA: &str = "stalls/stalls.cu";
pub const IN_TRITON: &str = "stalls/triton_stalls.py";
const ARITHMETIC: &[&str] = &["math_pipe_throttle", "wait", "short_scoreboard"];

/// The kernel, its hottest place, and the stalls of which that may have most.
type Case<'a> = (&'a str, String, &'a [&'a str]);

fn check(traced: Traced, cases: &[Case]) {
    let summary = traced.json("summary");
    for (kernel, place, stalls) in cases {
        let row = named(&summary["kernels"], kernel);
        assert_eq!(row["count"], 100, "{kernel}");
        let is_own = |line: &&Value| line["kernel"] == row["name"];
        let first = list(&summary["kernel_lines"]).iter().find(is_own).expect(kernel);
        assert!(
            first["place"].as_str().unwrap().contains(place)
                && stalls.iter().any(|stall| first["stall"] == *stall),
            "{first:#}"
        );
        assert_eq!(
            first["line"],
            traced.facts.number(kernel.split('<').next().unwrap()),
            "{first:#}"
        );
    }
}

pub fn cuda_kernels_that_overlap_and_run_in_a_graph(source: Source) {
    check(
        source("stalls-cuda"),
        &[
            ("scattered", place("follow", IN_CUDA, "scattered"), &["long_scoreboard"]),
            (
                "conflicting",
                place("conflicting", IN_CUDA, "conflicting"),
                &["short_scoreboard", "mio_throttle"],
            ),
            ("waiting", place("waiting", IN_CUDA, "waiting"), &["barrier"]),
            ("dividing<double>", place("dividing<double>", IN_CUDA, "dividing"), ARITHMETIC),
        ],
    );
}

pub fn triton_kernels(source: Source) {
    check(
        source("stalls-triton"),
        &[
            ("scattered", place("scattered", IN_TRITON, "scattered"), &["long_scoreboard"]),
            // Triton 3.6 does not say where it has inlined `tl.sum`.
            ("waiting", "standard.py".into(), &["barrier", "short_scoreboard"]),
            ("dividing", place("dividing", IN_TRITON, "dividing"), ARITHMETIC),
        ],
    );
}
