//! Capture windows.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use super::GRIDS;
use super::machine::Machine;
use crate::{Run, Trace, built, complete, consistent};

const RANGES: &str =
    "select name from slice where category = 'nvtx' and name like 'step%' order by ts";

fn check(trace: &Trace) {
    consistent(trace);
    complete(trace);
    trace.expect("select count(*) from slice where name = 'Alloc'", 1);
}

fn steps(machine: &Machine, line: &str, variables: &[(&str, &str)], expect: impl FnOnce(&Trace)) {
    let run = machine.preloaded(line, variables).quiet();
    let trace = run.trace();
    check(&trace);
    expect(&trace);
}

pub fn a_range_and_its_occurrences(machine: &Machine) {
    steps(
        machine,
        "steps 7 150",
        &[("TRACER_RANGE", "step *"), ("TRACER_OCCURRENCES", "2,4-5,7-")],
        |trace| {
            trace.expect(GRIDS, "2|10\n4|10\n5|10\n7|10");
            trace.expect(RANGES, "step 2\nstep 4\nstep 5\nstep 7");
            trace.expect("select count(*) from slice where name = 'Not recording'", 5);
            trace.expect("select ts from slice where category = 'idle' and dur > 100000000", "");
        },
    );
    steps(
        machine,
        "steps 3 0",
        &[("TRACER_RANGE", "step 2"), ("TRACER_RECORD", "-nvtx")],
        |trace| {
            trace.expect(GRIDS, "2|10");
            trace.expect(RANGES, "");
        },
    );
}

pub fn a_range_that_begins_before_cuda(machine: &Machine) {
    steps(machine, "steps 2 0", &[("TRACER_RANGE", "main")], |trace| {
        trace.expect(GRIDS, "1|10\n2|10")
    });
}

pub fn a_forked_child_counts_its_own_ranges(machine: &Machine) {
    steps(
        machine,
        "steps 3 0 forked",
        &[("TRACER_RANGE", "step *"), ("TRACER_OCCURRENCES", "1,3")],
        |trace| trace.expect(GRIDS, "1|10\n3|10"),
    );
}

pub fn a_window_that_never_opens_is_explained(machine: &Machine) {
    machine
        .preloaded("steps 1 0", &[("TRACER_RANGE", "stop *")])
        .said_once(&["no NVTX range matched \"stop *\""]);
    machine.preloaded("steps 1 0", &[("TRACER_DELAY", "1h")]).said_once(&["within the delay"]);
}

pub fn the_profiler_api(machine: &Machine) {
    steps(machine, "steps 5 0", &[("TRACER_START", "profiler")], |trace| {
        trace.expect(GRIDS, "2|10\n4|10")
    });
    // Unless asked to, it must not stop a recording.
    steps(machine, "steps 3 0", &[], |trace| trace.expect(GRIDS, "1|10\n2|10\n3|10"));
}

pub fn a_delay_and_a_duration(machine: &Machine) {
    let run = machine
        .preloaded("steps 60 50", &[("TRACER_DELAY", "1.5s"), ("TRACER_DURATION", "500ms")])
        .quiet();
    // What is launched just as a timer opens the window can lack its call, so not all work has an arrow.
    let trace = run.trace();
    complete(&trace);
    trace.expect("select count(*) from slice where name = 'Alloc'", 1);
    // A timer is never early. How late it is depends on the machine.
    trace.expect(
        "select count(*), min(te) - trace_start() >= 1500000000, max(ts) - min(te) >= 499000000 from timeline where name = 'Not recording'",
        "2|1|1",
    );
    let launches = trace.number("select count(*) from slice where name = 'cuLaunchKernel'");
    trace.check(launches > 0, || "nothing was recorded".into());
}

pub fn from_the_command_line(machine: &Machine) {
    let folder = tempfile::tempdir().unwrap();
    let mut shell =
        machine.shell("server", "exec $tracer run --start manual -o t.pftrace -- $program");
    let mut tracer =
        shell.current_dir(&folder).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut requests, mut replies) =
        (tracer.stdin.take().unwrap(), BufReader::new(tracer.stdout.take().unwrap()));
    for (grid, then) in (1..).zip(["start", "stop", "start", "start", "stop", "stop"]) {
        writeln!(requests, "{grid}").unwrap();
        replies.read_line(&mut String::new()).unwrap();
        let run = Run::new(Command::new(built("tracer")).args([then, &tracer.id().to_string()]));
        run.said_once(&[
            "server (",
            if then == "start" { ") is recording" } else { ") is not recording" },
        ]);
        assert!(run.status.success());
    }

    // While it is still being written.
    let live = Run::new(
        Command::new(built("tracer")).arg("merge").arg(folder.path().join("t.pftrace.parts")),
    );
    assert!(live.status.success() && live.stderr.contains("is cut short"), "{}", live.stderr);

    drop(requests);
    assert!(tracer.wait().unwrap().success());
    let trace = Trace::load(&folder.path().join("t.pftrace"));
    consistent(&trace);
    complete(&trace);
    trace.expect(GRIDS, "2|1\n4|1\n5|1");
}

pub fn they_may_open_and_close_while_threads_launch(machine: &Machine) {
    let run = machine.preloaded("flicker", &[("TRACER_RANGE", "window")]).quiet();
    let trace = run.trace();
    complete(&trace);
    trace.expect("select count(*) from slice where name = 'Alloc'", 200);
    trace.expect("select count(*) from slice where category = 'kernel' and name = 'last'", 200);
    // A thread that missed the end of a call would show none after it.
    trace.expect(
        "select count(distinct tid) from timeline where name = 'cuStreamSynchronize' and depth = 0",
        3,
    );
}

pub fn they_show_the_ranges_that_are_open_on_every_thread(machine: &Machine) {
    let run = machine.preloaded("hidden_ranges", &[("TRACER_START", "api")]).quiet();
    let trace = run.trace();
    complete(&trace);
    trace.expect(
        "select name from slice where category = 'nvtx' and (name = 'over' or dur < 0)",
        "",
    );
    trace.expect(
        "select count(*), sum(cast(substr(name, 8) as int) = depth), min(dur) >= 99000000 from slice where name like 'asleep%'",
        "40|40|1",
    );
    trace.expect(
        "select distinct name, depth from slice where name in ('outer', 'odd', 'even') order by 1",
        "even|1\nodd|1\nouter|0",
    );
    // What is launched just as a window opens can lack its innermost ranges, but never has a wrong one.
    trace.expect(
        "select count(*) > 20, sum(around.name is iif(cast(op.@grid as int) = 1, 'even', 'odd')),
           avg(ifnull(around.name, 'outer') = 'outer') < 0.02
         from flow cross join timeline op on op.id = slice_in cross join slice call on call.id = slice_out
         left join slice around on around.id = call.parent_id where op.category = 'kernel'",
        "1|0|1",
    );
}
