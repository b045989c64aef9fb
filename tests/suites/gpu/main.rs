//! The tests that need a real GPU. `scripts/test-gpu` runs them.

mod frameworks;
mod gate;
mod hazards;
mod lines;
mod loops;
mod production;
mod profilers;
mod reports;
mod unreported;

use std::ffi::OsString;
use std::process::Command;
use std::sync::RwLock;

use tracer_tests::{
    Facts, Run, Scenario, built, complete, consistent, nsys_counts, nvcc, repository,
};

/// Kernels take longer when another process shares the GPU, so a timed run has it alone.
static GPU: RwLock<()> = RwLock::new(());

fn alone<T>(body: impl FnOnce() -> T) -> T {
    let _held = GPU.write().unwrap_or_else(|poisoned| poisoned.into_inner());
    body()
}

fn shared<T>(body: impl FnOnce() -> T) -> T {
    let _held = GPU.read().unwrap_or_else(|poisoned| poisoned.into_inner());
    body()
}

fn command(words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

fn check_with(scenario: &Scenario, words: &[OsString], run: impl FnOnce(&mut Command) -> Run) {
    let counts = shared(|| nsys_counts(words));
    let run = alone(|| run(command(words).env("TRACER_RECORD", scenario.record))).quiet();
    scenario.check(&run.trace(), &(run.stdout.clone() + &counts));
}

fn on_the_gpu(scenario: &Scenario) {
    let folder = tempfile::tempdir().unwrap();
    check_with(scenario, &scenario.prepare(folder.path()), Run::preloaded);
}

tracer_tests::test_each_scenario!(
    #[ignore = "needs a GPU: run scripts/test-gpu"]
    on_the_gpu
);

#[test]
#[ignore = "needs a GPU: run scripts/test-gpu"]
fn a_shared_runtime_with_per_thread_default_streams() {
    let folder = tempfile::tempdir().unwrap();
    let program =
        nvcc("runtime_tour.cu", &["-cudart=shared", "--default-stream=per-thread"], folder.path());
    let run = shared(|| Run::preloaded(&mut Command::new(program))).quiet();
    let trace = run.trace();
    consistent(&trace);
    complete(&trace);
    trace.expect(
        "select category, count(*) from timeline where track like 'Stream%' group by 1",
        "kernel|12\nmemcpy|3\nmemset|1",
    );
    trace.expect("select count(*) from timeline where name = 'Alloc'", 7);
}

#[test]
#[ignore = "needs a GPU: run scripts/test-gpu"]
fn injection_without_preloading() {
    let scenario = Scenario::named("driver_tour");
    let folder = tempfile::tempdir().unwrap();
    let inject = |command: &mut Command| {
        Run::new(command.env("CUDA_INJECTION64_PATH", built("libtracer.so")))
    };
    check_with(scenario, &scenario.prepare(folder.path()), inject);
}

#[test]
#[ignore = "needs a GPU: run scripts/test-gpu"]
fn the_full_and_light_levels() {
    let folder = tempfile::tempdir().unwrap();
    let program = nvcc("runtime_tour.cu", &[], folder.path());
    for (level, counts) in [
        ("full", "12|9|50|7"),
        ("light", "0|0|0|7"),
        ("light,+driver-launches", "0|9|0|7"),
        ("+driver-launches", "12|9|0|7"),
    ] {
        let run =
            shared(|| Run::preloaded(Command::new(&program).env("TRACER_RECORD", level))).quiet();
        let trace = run.trace();
        consistent(&trace);
        complete(&trace);
        // Besides graphs the program makes 9 launches, of which 2 are captured and 1 fails.
        trace.expect(
            "select sum(category = 'kernel'), sum(name = 'cuLaunchKernel'), sum(name = 'cudaEventQuery'), sum(name = 'Alloc') from timeline",
            counts,
        );
    }
}

#[test]
#[ignore = "needs a GPU: run scripts/test-gpu"]
fn a_linked_program_records_its_windows() {
    let (folder, library) = (tempfile::tempdir().unwrap(), built(""));
    let include = format!("-I{}", repository("injector/include").display());
    let (link, find) =
        (format!("-L{}", library.display()), format!("-Xlinker=-rpath={}", library.display()));
    let program = nvcc("windows.cu", &[&include, &link, &find, "-ltracer"], folder.path());
    let run = shared(|| Run::new(&mut Command::new(program))).quiet();
    let trace = run.trace();
    consistent(&trace);
    complete(&trace);
    trace.expect(
        "select name, @grid, count(*) from timeline where category = 'kernel' group by 1, 2",
        "direct()|2,1,1|10\ndirect()|4,1,1|10\nfrom_graph()|1,1,1|2",
    );
    trace.expect("select sum(name = 'Not recording'), sum(name = 'Alloc') from timeline", "3|1");
    trace.expect("select ts from timeline where category = 'idle' and dur > 100000000", "");
}

#[test]
#[ignore = "needs a GPU: run scripts/test-gpu"]
fn a_long_storm_loses_nothing() {
    let mut storm = Command::new(built("tracer-samples"));
    storm.args(["storm", "--threads", "8", "--launches", "20000"]);
    let run = alone(|| Run::preloaded(&mut storm)).quiet();
    let trace = run.trace();
    complete(&trace);
    trace.expect(
        "select sum(op.category = 'kernel' and op.depth = 0 and call.tid = op.@thread) from flow
         cross join timeline op on op.id = slice_in cross join timeline call on call.id = slice_out",
        Facts::parse(&run.stdout).number("kernels"),
    );
}

#[test]
#[ignore = "needs a GPU: run scripts/test-gpu"]
fn the_commands() {
    let tracer =
        |arguments: &[&str]| shared(|| Run::new(Command::new(built("tracer")).args(arguments)));
    let doctor = tracer(&["doctor"]);
    assert!(doctor.status.success() && doctor.stdout.contains("10 kernels"), "{}", doctor.stdout);

    let demo = tracer(&["demo"]);
    assert!(demo.status.success() && demo.stderr.contains("tracing a sample"), "{}", demo.stderr);
    demo.trace().expect("select count(*) from timeline where category = 'kernel'", 5);

    let samples = built("tracer-samples");
    let run = tracer(&[
        "run",
        "--",
        "sh",
        "-c",
        "$0 memory & $0 streams; wait; exit 7",
        samples.to_str().unwrap(),
    ]);
    assert_eq!(run.status.code(), Some(7));
    let trace = run.trace();
    consistent(&trace);
    complete(&trace);
    trace.expect(
        "select count(*) as n from timeline where category = 'kernel' group by pid order by n",
        "1\n4",
    );
}
