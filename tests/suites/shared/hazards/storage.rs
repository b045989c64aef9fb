//! The disk, and the size limit.

use super::machine::Machine;
use super::{KERNELS, STATUS};
use crate::{Facts, Run, Trace, complete, consistent, loads_cleanly};

const LIMIT: [(&str, &str); 1] = [("TRACER_MAX_SIZE", "1MB")];
const KEPT_AND_COUNTED: &str = "select (select count(*) from slice where category = 'kernel') + @unwritten from timeline where name = 'Run'";
const LAST: &str = "select count(*) from slice where name = 'last'";

fn size(trace: &Trace) -> u64 {
    trace.path.metadata().unwrap().len()
}

pub fn a_full_disk_ends_the_trace_and_counts_the_rest(machine: &Machine) {
    // The write that crosses this limit is partial and the next fails, as on a full disk.
    let run = Run::preloaded(&mut machine.shell("storm", "ulimit -f 200; exec $program 50000"));
    run.said_once(&["could not be written: File too large", "the program runs on"]);
    assert!(run.status.success());
    let trace = run.trace();
    consistent(&trace);
    trace.expect("select track like 'Trace incomplete: the file could not be written%not kept' from timeline where name = 'Run'", 1);
    trace.expect(KEPT_AND_COUNTED, 50_001);

    let run = machine.preloaded("storm 1000", &[("TRACER_OUTPUT", "/dev/full")]);
    run.said_once(&["No space left on device"]);
    assert!(run.status.success());
}

pub fn a_stalled_disk_costs_bounded_memory_and_counted_records(machine: &Machine) {
    let run = machine.preloaded("stalled_disk 2000000", &[]);
    assert_eq!((run.status.code(), &*run.stderr), (Some(7), ""));
    let facts = Facts::parse(&run.stdout);
    assert!(facts.number("peak_kib_1") - facts.number("peak_kib_0") < 16 << 10, "{}", run.stdout);

    // Too many slices for the trace processor to load quickly.
    let (mut kernels, mut lost) = (0, None);
    for (_, event) in crate::events(&run.path(&run.files()[0])) {
        match event {
            tracer_events::Event::Gpu(_) => kernels += 1,
            tracer_events::Event::End(end) => lost = Some(end.lost),
            _ => {}
        }
    }
    let lost = lost.unwrap();
    assert!(lost.host_records > 0 && lost.gpu_records > 0, "{lost}");
    assert_eq!(kernels + lost.gpu_records, 2_001_000);
}

pub fn a_disk_that_never_answers_lets_the_program_end(machine: &Machine) {
    let run = machine.preloaded("stalled_disk 2000 forever", &[]);
    run.said_once(&["cut short", "within 5 s"]);
    assert_eq!(run.status.code(), Some(7));
    let trace = run.trace();
    trace.expect(STATUS, "Trace cut short");
    trace.expect(KERNELS, "work|1000");
}

pub fn closed_descriptors_lose_nothing(machine: &Machine) {
    let run = machine.preloaded("closed_descriptors", &[("TRACER_OUTPUT", "t.pftrace")]).quiet();
    assert_eq!((&*run.stdout, std::fs::read(run.path("own.txt")).unwrap()), ("taken=2\n", vec![]));
    let trace = Trace::load(&run.path("t.pftrace"));
    complete(&trace);
    trace.expect(KERNELS, "last|1\nwork|10");
}

pub fn the_limit_can_keep_the_oldest(machine: &Machine) {
    for line in ["storm 150000", "storm 150000 killed"] {
        let run = machine.preloaded(line, &[LIMIT[0], ("TRACER_KEEP", "oldest")]);
        run.said_once(&["reached its size limit", "TRACER_MAX_SIZE"]);
        let trace = run.trace();
        loads_cleanly(&trace);
        assert!((850_000..=1_000_000).contains(&size(&trace)), "{}", size(&trace));
        trace.expect("select track like 'Trace incomplete: the file reached its size limit%' from timeline where name = 'Run'", 1);
        trace.expect("select sum(name = 'Alloc'), sum(name = 'last') from slice", "2|0");
        assert_eq!(run.status.success(), !line.ends_with("killed"), "{}", run.status);
        if run.status.success() {
            trace.expect(KEPT_AND_COUNTED, 150_001);
        }
    }
}

pub fn the_limit_keeps_the_newest_and_what_is_alive(machine: &Machine) {
    for line in ["storm 300000", "storm 300000 killed"] {
        let run = machine.preloaded(line, &[LIMIT[0], ("TRACER_OUTPUT", "t.pftrace")]);
        run.said_once(&["keeps the newest part"]);
        let trace = Trace::load(&run.path("t.pftrace"));
        loads_cleanly(&trace);
        assert!((250_000..=1_000_000).contains(&size(&trace)), "{}", size(&trace));
        trace.expect(LAST, 1);
        trace.expect("select name, @bytes from timeline where category = 'alloc'", "Alloc|1048576");
        trace.expect("select distinct cast(value as int) from counter where value > 0", 1 << 20);
        trace.expect(
            "select distinct track like 'Stream % (default)', parent_track like 'Context 1 (primary, by storm %' from timeline where category = 'kernel'",
            "1|1",
        );
        trace.expect("select name, dur > 0 from timeline where category = 'nvtx'", "storm|1");
        // What is left out is most of the run, and takes no room on the timeline.
        trace.expect("select ts - trace_start() < trace_dur() / 2 from slice where name = 'What came before is left out'", 1);
        assert_eq!(run.status.success(), !line.ends_with("killed"), "{}", run.status);
        if run.status.success() {
            assert_eq!(run.files(), ["t.pftrace"]);
            trace.expect(KEPT_AND_COUNTED, 300_001);
            trace.expect("select name from slice where dur < 0", "");
        }
    }
}

pub fn our_lines_stay_out_of_a_file_that_took_stderrs_place(machine: &Machine) {
    let run =
        machine.preloaded("closed_stderr", &[LIMIT[0], ("TRACER_OUTPUT", "t.pftrace")]).quiet();
    assert!(
        crate::events(&run.path("t.pftrace"))
            .any(|(_, event)| matches!(event, tracer_events::Event::Cut(_)))
    );
    assert_eq!(std::fs::read(run.path("data")).unwrap(), b"");
}
