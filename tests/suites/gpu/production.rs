//! Frameworks at the level `production`. What the driver's wrappers see must be what CUPTI sees.

use std::process::Command;

use tracer_tests::hazards::wrappers::inventory;
use tracer_tests::{Run, Trace, built, complete, consistent, nvcc, repository};

use crate::shared;

const MEMORY: &str = "select name, @kind, count(*), sum(cast(@bytes as int)) from timeline
    where name = 'Alloc' group by 1, 2 order by 1, 2";
const WAITS_COPIES_AND_GRAPHS: &str =
    "select sum(name glob 'cu*Synchronize'), sum(name glob 'cu*Memcpy*'),
    sum(name glob 'cu*GraphLaunch') from slice";

fn compare(command: impl Fn() -> Command) -> Trace {
    let record = |start| {
        let variables = [("TRACER_RECORD", "production"), ("TRACER_START", start)];
        let run = shared(|| Run::preloaded(command().envs(variables)));
        assert!(run.status.success(), "{}", run.stderr);
        run
    };
    let runs = ["now", "manual"].map(record);
    let [wrapped, planned] = runs.each_ref().map(Run::trace);
    consistent(&wrapped);
    complete(&wrapped);
    assert_eq!(inventory(&wrapped), inventory(&planned));
    for query in [MEMORY, WAITS_COPIES_AND_GRAPHS] {
        wrapped.expect(query, planned.rows(query).join("\n"));
    }
    wrapped
}

fn stays_without_cupti(job: &str) {
    let python = || {
        let mut python = Command::new("python3");
        python.arg(repository("tests/programs/frameworks.py")).arg(job);
        python
    };
    compare(python).expect("select distinct name from slice where name glob 'cuda[A-Z]*'", "");
}

macro_rules! jobs {
    ($($name:ident)*) => {$(
        #[test]
        #[ignore = "needs a GPU: run scripts/test-gpu"]
        fn $name() {
            stays_without_cupti(stringify!($name));
        }
    )*};
}

jobs!(graphs expandable jax cupy triton numba);

#[test]
#[ignore = "needs a GPU: run scripts/test-gpu"]
fn per_thread_default_streams() {
    let folder = tempfile::tempdir().unwrap();
    let program = nvcc("runtime_tour.cu", &["--default-stream=per-thread"], folder.path());
    compare(|| Command::new(&program));
}

#[test]
#[ignore = "needs a GPU: run scripts/test-gpu"]
fn contexts_that_pass_between_threads() {
    compare(|| {
        let mut sample = Command::new(built("tracer-samples"));
        sample.args(["migration", "--hand-over"]);
        sample
    });
}
