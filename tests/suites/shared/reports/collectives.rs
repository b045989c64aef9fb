//! Three ranks of the real NCCL on one GPU, as `tests/programs/collectives/ranks.py` has them. A case is
//! named like `nccl-ddp-slow`.

use serde_json::json;

use super::lines::place;
use super::{Source, assert_near, list, named, number};
use crate::hazards::mpi::errors;

pub const SCRIPT: &str = "collectives/ranks.py";
const STEPS: i64 = 20;
const WEIGHT_BYTES: i64 = 768 * 768 * 4;
const BATCH_BYTES: i64 = 64 * 768 * 4;
const SLEEP_NS: i64 = 100_000_000;

/// Each of `expected` is an operation, with one rank's count and the bytes of one.
fn check(source: Source, kind: &str, expected: &[(&str, i64, i64)]) {
    let [healthy, slow, hung] =
        ["none", "slow", "hang"].map(|fault| source(&format!("nccl-{kind}-{fault}")));
    let summary = healthy.json("summary");
    assert_eq!(json!([errors(&healthy.path), summary["straggler"]]), json!([[], null]));
    for &(name, count, bytes) in expected {
        let row = named(&summary["collectives"], name);
        assert_eq!([number(&row["count"]), number(&row["bytes"])], [count, count * bytes], "{row}");
        assert!(number(&row["transfer_ns"]) > 0 && row["ranks"] == 3, "{row}");
    }

    let (straggler, fetch) = (&slow.json("summary")["straggler"], place("fetch", SCRIPT, "fetch"));
    assert_eq!(json!([straggler["process"]["rank"], straggler["cause"]]), json!([1, fetch]));
    assert_near(&straggler["late_ns"], SLEEP_NS, 10);
    let explained = slow.json("explain");
    let first = list(&explained["advice"]).first().unwrap_or_else(|| panic!("{explained:#}"));
    assert_eq!(first["place"], fetch);
    assert_near(&first["saves_ns"], SLEEP_NS, 10);

    assert_eq!(errors(&hung.path), json!([["collective-not-joined", 1]]));
}

pub fn ddp(source: Source) {
    check(source, "ddp", &[("AllReduce", STEPS, WEIGHT_BYTES)]);
}

pub fn fsdp(source: Source) {
    let piece = WEIGHT_BYTES / 3;
    check(source, "fsdp", &[("AllGather", STEPS, piece), ("ReduceScatter", STEPS, piece)]);
}

pub fn pipeline(source: Source) {
    check(
        source,
        "pipeline",
        &[("Send", 4 * STEPS, BATCH_BYTES), ("Recv", 4 * STEPS, BATCH_BYTES)],
    );
}
