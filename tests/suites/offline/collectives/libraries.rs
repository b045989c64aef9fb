//! The wrappers of MPI among other libraries, and NCCL's ranges. `scripts/test-collectives` installs what the
//! ignored tests need.

use std::process::Command;

use serde_json::json;
use tracer_tests::hazards::machine::Machine;
use tracer_tests::hazards::mpi::{errors, launch, matched_messages, ranks, rows};
use tracer_tests::hazards::report;
use tracer_tests::reports::lines::place;
use tracer_tests::reports::{list, named};
use tracer_tests::{Run, built, complete, consistent, repository};

#[test]
fn each_plug_in_keeps_its_own_mpi() {
    let machine = Machine::new(true);
    let plug_ins = ["11", "22"].map(|answer| {
        machine.build_as(
            "mpi_scopes",
            &format!("{answer}.so"),
            &["-shared", "-fPIC", &format!("-DANSWER={answer}")],
        )
    });
    let mut command = machine.command("mpi_scopes");
    let untraced = Run::new(command.args(&plug_ins).args(&plug_ins)).stdout;
    assert_eq!(untraced, "11 11 22 22 ".repeat(2));
    // The second time, a real MPI is in the process too.
    for first in [None, Some("libmpi.so.40")] {
        let mut command = machine.command("mpi_scopes");
        command.args(first).args(&plug_ins).args(&plug_ins);
        assert_eq!(Run::preloaded(&mut command).quiet().stdout, untraced);
    }
}

#[test]
fn a_program_without_mpi_finds_none() {
    let look = "import ctypes; print(hasattr(ctypes.CDLL(None), 'MPI_Allreduce'))";
    let words = ["run", "--", "python3", "-c", look];
    assert_eq!(Run::new(Command::new(built("tracer")).args(words)).stdout, "False\n");
}

/// Runs `mpi_tour.c`, built with `flags`, after these words.
fn tour(machine: &Machine, name: &str, flags: &str, before: &[&str]) -> Run {
    let cupti = format!("TRACER_CUPTI={}", built("libsimulator.so").display());
    let flags = Vec::from_iter(flags.split(' ').chain(["-l:libmpi.so.40"]));
    let program = machine.build_as("mpi_tour", name, &flags);
    let run = launch("default", &[&["env", &cupti], before, &[program.to_str().unwrap()]].concat());
    assert!(run.status.success(), "{name}: {}", run.stderr);
    run
}

#[test]
fn calls_are_found_however_the_program_is_linked() {
    let machine = Machine::new(true);
    let python = ["python3", "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1]).PyInit_tour()"];
    for (name, flags, before) in [
        ("lazy", "-Wl,-z,lazy", &[][..]),
        ("read-only", "-Wl,-z,now,-z,relro -fno-plt", &[]),
        ("fixed", "-no-pie -fno-pie", &[]),
        ("extension.so", "-shared -fPIC -Dmain=PyInit_tour", &python),
    ] {
        let run = tour(&machine, name, flags, before);
        assert_eq!(matched_messages(&run.path("job.pftrace")).len(), 33, "{name}");
        assert!(!report("summary", &run.path("job.pftrace")).to_string().contains("not recorded"));
    }
}

#[test]
fn the_reports_say_when_calls_go_past_us() {
    let machine = Machine::new(true);
    let host = machine.build("mpi_scopes", &[]);
    for run in [
        tour(&machine, "plain", "-O1", &["env", "-u", "LD_PRELOAD"]),
        tour(
            &machine,
            "plug-in.so",
            "-shared -fPIC -Dmain=call",
            &["ENTRY=call", host.to_str().unwrap()],
        ),
    ] {
        let summary = report("summary", &run.path("job.pftrace"));
        assert!(summary.to_string().contains("MPI calls are not recorded"), "{summary:#}");
        assert_eq!(summary["collectives"], json!([]));
    }
}

#[test]
fn a_handle_that_was_freed_unseen_is_not_taken_for_its_old_communicator() {
    let run = ranks(&Machine::new(true), "default", "mpi_stale", "");
    assert_eq!(run.stdout, "same handle\n".repeat(3), "{}", run.stderr);
    assert_eq!(errors(&run.path("job.pftrace")), json!([]));
}

#[test]
fn nccls_kernels_are_tied_to_their_calls_also_in_groups_and_graphs() {
    let machine = Machine::new(true);
    let traced = |record: &str| {
        let script = format!(
            "$tracer run --record {record} -- bash -c 'for rank in 0 1; do RANK=$rank $program $rank & done; wait'"
        );
        Run::new(&mut machine.shell("nccl_calls", &script))
    };
    for record in ["default", "default,-nvtx,-lines"] {
        let run = traced(record);
        let trace = run.trace();
        consistent(&trace);
        complete(&trace);
        assert_eq!(matched_messages(&trace.path), [100, 100, 101, 101, 102, 102]);
        assert_eq!(errors(&trace.path), json!([]));
        let summary = report("summary", &trace.path);
        let expected = [
            "AllGather NCCL bb000000 2 4 2048",
            "AllReduce NCCL aa000000 2 3 12288",
            "Recv NCCL aa000000 2 3 303",
            "Send NCCL aa000000 2 3 303",
        ];
        assert_eq!(rows(&summary), expected);
        let row = named(&summary["collectives"], "AllReduce");
        assert_eq!(row["datatype"], "f32");
        let child = &named(&summary["communicators"], "NCCL bb000000")["members"];
        assert_eq!(
            json!([child[0]["process"]["rank"], child[1]["process"]["rank"]]),
            json!([1, 0])
        );
        trace.expect(
            "select cast(@grid as int), @transfer_kind, count(*) from timeline where category = 'kernel' group by 1, 2",
            "1||14\n1|Send|6\n4|AllGather|8\n5|AllReduce|6",
        );
    }
    traced("-collectives")
        .trace()
        .expect("select count(@transfer), sum(name = 'ncclAllReduce') from timeline", "0|6");
}

#[test]
#[ignore = "needs NCCL: run scripts/test-collectives"]
fn each_real_nccl_gives_kinds_sizes_and_peers() {
    let machine = Machine::new(true);
    for library in std::env::var("NCCL_LIBRARIES").unwrap().split_whitespace() {
        let mut command = machine.python("python3", "collectives/refused.py");
        let run = Run::preloaded(command.arg(machine.step_library()).arg(library));
        run.trace().expect(
            "select name, @transfer_bytes, @peer, @group from timeline where category = 'communication' order by ts",
            "ncclAllReduce|20||
             ncclAllGather|20||
             ncclReduceScatter|20||
             ncclBroadcast|20|3|
             ncclReduce|20|3|
             ncclSend|20|3|
             ncclRecv|20|3|6
             ncclGroupEnd|||",
        );
    }
}

#[test]
#[ignore = "needs mpi4py: run scripts/test-collectives"]
fn mpi4py_is_recorded_with_its_lines() {
    let (machine, script) = (Machine::new(true), repository("tests/programs/collectives/ring.py"));
    let (python, library) =
        (std::env::var("MPI_HOME").unwrap() + "/bin/python", machine.step_library());
    let cupti = format!("TRACER_CUPTI={}", built("libsimulator.so").display());
    for record in ["-collectives", "default"] {
        let run = launch(
            record,
            &["env", &cupti, &python, script.to_str().unwrap(), library.to_str().unwrap()],
        );
        assert!(run.status.success(), "{}", run.stderr);
        let summary = report("summary", &run.path("job.pftrace"));
        if record == "-collectives" {
            assert!(list(&summary["collectives"]).is_empty());
            continue;
        }
        assert_eq!(matched_messages(&run.path("job.pftrace")).len(), 15);
        let row = named(&summary["collectives"], "AllReduce");
        let line = place("<module>", "collectives/ring.py", "reduce");
        assert_eq!(json!([row["count"], row["bytes"], row["place"]]), json!([5, 640, line]));
    }
}

#[test]
#[ignore = "needs a Fortran compiler: run scripts/test-collectives"]
fn fortran_runs_as_it_would() {
    let (folder, home) = (tempfile::tempdir().unwrap(), std::env::var("MPI_HOME").unwrap());
    let (program, mut compiler) = (folder.path().join("ring"), Command::new(home + "/bin/mpifort"));
    compiler.arg(repository("tests/programs/collectives/ring.f90")).arg("-o").arg(&program);
    assert!(compiler.status().unwrap().success());
    for record in ["-collectives", "default"] {
        let run = launch(record, &[program.to_str().unwrap()]);
        assert_eq!(run.stdout, "3 2\n", "{}", run.stderr);
    }
}
