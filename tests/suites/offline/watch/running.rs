//! Jobs that run on the simulator under the real library. A busy machine can slow any step, so only
//! what is planted is looked for.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::json;
use tempfile::TempDir;
use tracer_tests::hazards::machine::Machine;
use tracer_tests::hazards::report;
use tracer_tests::reports::number;
use tracer_tests::{Run, built};

use super::{Lines, Started, Watch, diagnosis, text};

const NO_SLOW_STEPS: &str = "--slow-margin 1h";

/// `tests/programs/hazards/job.c`, which has started CUDA.
struct Job {
    process: Started,
    done: Lines,
    folder: TempDir,
    _machine: Machine,
}

impl Job {
    fn start(script: &str) -> Self {
        let (machine, folder) = (Machine::new(true), tempfile::tempdir().unwrap());
        let mut shell = machine.shell("job", script);
        shell.current_dir(&folder).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = shell.stderr(Stdio::null()).spawn().unwrap();
        let done = Lines::of(child.stdout.take().unwrap());
        let mut job = Self { process: Started(child), done, folder, _machine: machine };
        job.run("allocate 3");
        job
    }

    fn traced(flags: &str) -> Self {
        Self::start(&format!("exec $tracer run -o t.pftrace {flags} -- $program"))
    }

    fn preloaded(variables: &str) -> Self {
        let preload = "TRACER_OUTPUT=t.pftrace LD_PRELOAD=$($tracer lib-path)";
        Self::start(&format!("{variables} {preload} exec $program"))
    }

    fn trace(&self) -> PathBuf {
        self.folder.path().join("t.pftrace")
    }

    fn watch(&self, flags: &str) -> Watch {
        let mut watch = Watch::start(self.folder.path(), &format!("t.pftrace {flags}"));
        watch.until(|watch| !watch.first().is_null());
        watch
    }

    fn begin(&mut self, command: &str) {
        writeln!(self.process.0.stdin.as_ref().unwrap(), "{command}").unwrap();
    }

    fn run(&mut self, commands: &str) {
        self.begin(commands);
        assert!(commands.lines().all(|command| self.done.next().as_deref() == Some(command)));
    }

    fn end(&mut self) -> &Path {
        assert!(self.process.0.wait().unwrap().success());
        self.folder.path()
    }
}

fn has(kind: &'static str) -> impl Fn(&Watch) -> bool {
    move |watch| watch.kinds().contains(&kind)
}

fn has_steps(count: i64) -> impl Fn(&Watch) -> bool {
    move |watch| number(&watch.first()["steps"]) >= count
}

#[test]
fn it_follows_tracer_run_to_its_end_and_catches_a_stall() {
    let mut job = Job::traced("");
    let mut watch = job.watch("--slow-margin 1s");
    job.run("steps 60\nsleep 1500\nsteps 40");
    watch.until(has_steps(90));
    assert_eq!(watch.first()["memory_bytes"], 3 << 20);
    let (folder, watch) = (job.end(), watch.finish());
    assert_eq!((&watch.first()["state"], &watch.first()["steps"]), (&json!("ended"), &json!(100)));
    let stall = watch.incidents.iter().find(|one| text(&one["message"]).contains("sleep"));
    let stall = stall.unwrap_or_else(|| panic!("{:#?}", watch.incidents));
    assert!(number(&stall["duration_ns"]) >= 1_500_000_000 && stall["kind"] == "slow-step");
    assert!(diagnosis(folder, stall).contains("gpu.h:"));
}

#[test]
fn no_step_is_lost_or_doubled_at_the_size_limit() {
    let mut job = Job::preloaded("TRACER_MAX_SIZE=1MB");
    let mut watch = job.watch(NO_SLOW_STEPS);
    let (mut inode, mut rotations, mut steps) = (job.trace().metadata().unwrap().ino(), 0, 0);
    while rotations < 2 {
        job.run("bulky 200");
        steps += 200;
        watch.until(has_steps(steps - 2));
        let now = job.trace().metadata().unwrap().ino();
        rotations += u32::from(std::mem::replace(&mut inode, now) != now);
        assert!(steps < 10_000, "the file was never replaced");
    }
    job.end();
    let watch = watch.finish();
    assert_eq!((&watch.first()["steps"], &watch.first()["notes"]), (&json!(steps), &json!([])));
}

#[test]
fn a_hang_is_told_while_it_lasts_and_then_the_kill() {
    let mut job = Job::preloaded("");
    job.run("steps 20");
    job.begin("kernel 600000");
    let mut watch = job.watch(&format!("--hang-after 2s {NO_SLOW_STEPS}"));
    let is_about_kernel = |watch: &Watch| {
        let message = watch.incidents.last().map(|last| text(&last["message"]));
        message.is_some_and(|message| message.contains("in cuCtxSynchronize"))
    };
    watch.until(is_about_kernel).until(|watch| watch.first()["state"] == "hung");
    let hang = watch.incidents.last().unwrap().clone();
    assert!(hang["kind"] == "hang" && number(&hang["duration_ns"]) >= 2_000_000_000);
    assert!(diagnosis(job.folder.path(), &hang).contains("cuCtxSynchronize"));
    job.process.0.kill().unwrap();
    job.process.0.wait().unwrap();
    let watch = watch.finish();
    assert!(watch.kinds().ends_with(&["hang", "killed"]), "{:#?}", watch.incidents);

    for (flags, kinds) in [("", &[][..]), ("--from-start", &["killed"])] {
        let later = job.watch(&format!("{flags} {NO_SLOW_STEPS}")).finish();
        assert_eq!(later.kinds(), kinds, "{:#?}", later.incidents);
    }
}

#[test]
fn running_out_of_memory_is_told_while_the_job_goes_on() {
    let mut job = Job::traced("");
    let mut watch = job.watch(NO_SLOW_STEPS);
    job.run(&format!("steps 20\nallocate {}\nsteps 20", 1u64 << 30));
    watch.until(has("out-of-memory"));
    let (folder, watch) = (job.end(), watch.finish());
    let [incident] = &watch.incidents[..] else { panic!("{:#?}", watch.incidents) };
    assert!(text(&incident["message"]).contains("cuMemAlloc"), "{incident}");
    assert!(diagnosis(folder, incident).contains("job.c:"));
}

#[test]
fn killing_it_does_nothing_to_the_job() {
    let mut job = Job::traced("");
    let mut watch = job.watch("");
    job.run("steps 30");
    watch.until(has_steps(20));
    drop(watch);
    job.run("steps 30");
    job.end();
    let summary = report("summary", &job.trace());
    assert_eq!((&summary["complete"], &summary["totals"]["kernels"]), (&json!(true), &json!(120)));
}

#[test]
fn it_opens_only_windows_that_close_by_themselves() {
    let mut job = Job::traced("--start manual --duration 300ms");
    let mut watch = job.watch(&format!("--window-every 1s {NO_SLOW_STEPS}"));
    while number(&watch.first()["steps"]) == 0 {
        job.run("steps 50");
        assert!(watch.read());
    }
    watch.until(|watch| watch.first()["state"] == "not-recording");

    let mut job = Job::traced("--start manual");
    let mut watch = job.watch("--window-every 1s");
    assert!(watch.stderr.any(|line| line.contains("nothing would close it")));
    job.run("steps 20");
    job.end();
    assert_eq!(watch.finish().first()["steps"], 0);
}

#[test]
fn in_production_it_catches_a_stall_opens_a_window_and_tells_a_hang() {
    let mut job = Job::preloaded("TRACER_RECORD=production TRACER_DURATION=1s");
    let mut watch = job.watch("--slow-margin 1s --hang-after 4s --window-on-incident");
    job.run("steps 60");
    watch.until(has_steps(50));
    assert_eq!(json!([watch.first()["state"], watch.first()["busy"]]), json!(["running", null]));
    job.run("sleep 1500\nsteps 10");
    watch.until(has("slow-step"));
    assert!(text(&watch.incidents[0]["message"]).contains("sleep_ms"), "{:#?}", watch.incidents);
    let has_kernels = |job: &Job| {
        let run =
            Run::new(Command::new(built("tracer")).args(["summary", "--windows"]).arg(job.trace()));
        run.stdout.contains("\nwork ")
    };
    while !has_kernels(&job) {
        job.run("steps 20");
        assert!(watch.read());
    }
    job.begin("kernel 600000");
    watch.until(has("hang"));
    let hang = watch.incidents.last().unwrap();
    assert!(text(&hang["message"]).contains("in cuCtxSynchronize"), "{hang}");
    job.process.0.kill().unwrap();
}

#[test]
fn in_production_a_loop_that_only_launches_is_not_taken_for_hung() {
    let mut job = Job::preloaded("TRACER_RECORD=production");
    let mut watch = job.watch("--hang-after 2s");
    job.begin("kernel 1\nlaunch 5000\nkernel 600000");
    watch.until(|watch| number(&watch.first()["quiet_ns"]) > 3_000_000_000);
    assert_eq!(json!([watch.first()["state"], watch.kinds()]), json!(["quiet", []]));
    assert!(text(&watch.first()["notes"][0]).contains("may be launching"), "{}", watch.first());
    watch.until(has("hang"));
    assert!(text(&watch.incidents[0]["message"]).contains("in cuCtxSynchronize"));
    job.process.0.kill().unwrap();
}
