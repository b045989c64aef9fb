//! Real ranks of MPI: the system's Open MPI, or the one that is installed in `MPI_HOME`.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tracer_analysis::collectives::{Matcher, Matching, Progress};
use tracer_analysis::{Filter, ProcessAnalysis};
use tracer_events::TransferKind;

use super::machine::Machine;
use super::{report, whole};
use crate::reports::lines::place;
use crate::reports::{list, named, number};
use crate::{Run, built};

/// Runs `words` on three ranks, which write `job.pftrace`.
pub fn launch(record: &str, words: &[&str]) -> Run {
    let home = std::env::var("MPI_HOME").map(|home| format!("{home}/bin/"));
    let mut tracer = Command::new(built("tracer"));
    tracer.args(["run", "--record", record, "-o", "job.pftrace", "--"]);
    tracer.arg(home.unwrap_or_default() + "mpirun").args(["-n", "3"]).args(words);
    let allowed = ["OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"];
    tracer.envs(allowed.map(|name| (name, "1"))).env("OMPI_MCA_rmaps_base_oversubscribe", "1");
    Run::new(tracer.env("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"))
}

/// `program` is one of the hazards.
pub fn ranks(machine: &Machine, record: &str, program: &str, argument: &str) -> Run {
    let flags = match std::env::var("MPI_HOME") {
        Ok(home) => {
            format!("-DHAS_MPI_H -I{home}/include -L{home}/lib -Wl,-rpath,{home}/lib -lmpi")
        }
        Err(_) => "-l:libmpi.so.40".into(),
    };
    let program = machine.build(program, &Vec::from_iter(flags.split(' ')));
    launch(record, &[program.to_str().unwrap(), argument])
}

/// The rule and the rank of each of the audit's errors.
pub fn errors(trace: &Path) -> Value {
    let audit = report("audit", trace);
    let errors = list(&audit["findings"]).iter().filter(|one| one["severity"] == "error");
    errors.map(|one| json!([one["rule"], one["process"]["rank"]])).collect()
}

fn matching(trace: &Path) -> Matching {
    let (mut processes, mut matcher) = (std::collections::BTreeMap::new(), Matcher::default());
    for (key, event) in crate::events(trace) {
        processes.entry(key).or_insert_with(|| ProcessAnalysis::new(Filter::default())).add(event);
    }
    for (index, process) in processes.into_values().enumerate() {
        matcher.add(index, process.finish().collectives());
    }
    matcher.finish()
}

/// Checks that each transfer has all its partners, and that a message's ends agree. Returns the messages' bytes.
#[track_caller]
pub fn matched_messages(trace: &Path) -> Vec<u64> {
    let (matching, mut sizes) = (matching(trace), Vec::new());
    for id in matching.part_ids() {
        let (part, own) = (matching.part(id), matching.process(id.process));
        let what = format!("{} of {} bytes on {}", own.site(part).call, part.bytes, own.name());
        let operation = matching.operation(id).expect(&what);
        assert!(matching.is_whole(operation) || part.progress == Progress::Captured, "{what}");
        if part.kind == TransferKind::Send {
            assert!(
                matching.members(operation).iter().all(|id| matching.part(*id).bytes == part.bytes),
                "{what}"
            );
            sizes.push(part.bytes);
        }
    }
    sizes.sort_unstable();
    sizes
}

/// Of each kind and communicator: its ranks, and one rank's count and bytes.
pub fn rows(summary: &Value) -> Vec<String> {
    let row = |row: &Value| {
        let fields = ["name", "communicator", "ranks", "count", "bytes"];
        fields.map(|field| row[field].to_string().replace('"', "")).join(" ")
    };
    let mut rows: Vec<_> = list(&summary["collectives"]).iter().map(row).collect();
    rows.sort();
    rows
}

pub fn mpi_is_matched_however_it_sends_and_completes(machine: &Machine) {
    let run = ranks(machine, "default", "mpi_tour", "");
    let trace = whole(&run);
    let counts = [10, 20, 21, 30, 31, 40, 40, 50, 51, 60, 61];
    let sizes: Vec<_> = counts.iter().flat_map(|count| [4 * count; 3]).collect();
    assert_eq!(matched_messages(&trace.path), sizes);
    let (summary, sent) = (report("summary", &trace.path), 4 * counts.iter().sum::<u64>());
    assert_eq!(
        rows(&summary),
        [
            "AllGather MPI_COMM_WORLD 3 1 12",
            "AllReduce MPI_COMM_WORLD 3 1 32",
            "AllReduce first 3 1 32",
            "AllReduce second 3 1 36",
            "AllToAll MPI_COMM_WORLD 3 1 36",
            "Barrier MPI_COMM_WORLD 3 1 0",
            "Broadcast MPI_COMM_WORLD 3 1 20",
            "Gather MPI_COMM_WORLD 3 1 24",
            &format!("Recv MPI_COMM_WORLD 3 11 {sent}"),
            "Reduce alone 1 1 44",
            "Reduce pair 2 1 44",
            "Scatter MPI_COMM_WORLD 3 1 28",
            &format!("Send MPI_COMM_WORLD 3 11 {sent}"),
        ]
    );
    let pair = list(&named(&summary["communicators"], "pair")["members"]);
    assert_eq!(json!([pair[0]["process"]["rank"], pair[1]["process"]["rank"]]), json!([2, 0]));
    let is_reduction = |row: &&Value| row["datatype"] == "MPI_DOUBLE";
    let reduction = list(&summary["collectives"]).iter().find(is_reduction).unwrap();
    assert_eq!(reduction["place"], place("collectives", "hazards/mpi_tour.c", "reduce"));
    // Only the polls that found something.
    trace.expect("select count(*) from timeline where name in ('MPI_Testall', 'MPI_Improbe')", 9);
    assert_eq!(errors(&trace.path), json!([]));
}

pub fn mpi_can_be_left_out(machine: &Machine) {
    let run = ranks(machine, "-collectives", "mpi_tour", "");
    whole(&run).expect(
        "select sum(category = 'kernel'), sum(category = 'communication') from timeline",
        "3|0",
    );
}

pub fn mpi_has_its_slow_rank_named_with_its_line(machine: &Machine) {
    for fault in ["none", "slow"] {
        let run = ranks(machine, "default", "halo", fault);
        assert!(run.status.success(), "{}", run.stderr);
        let (trace, world) = (run.path("job.pftrace"), "MPI_COMM_WORLD 3");
        let summary = report("summary", &trace);
        let expected = [("AllReduce", 12, 8), ("Recv", 24, 8000), ("Send", 24, 8000)];
        assert_eq!(
            rows(&summary),
            expected.map(|(name, count, each)| format!("{name} {world} {count} {}", count * each))
        );
        assert_eq!(errors(&trace), json!([]));
        if fault == "slow" {
            let found = &summary["straggler"];
            assert_eq!(
                json!([found["process"]["rank"], found["reason"], found["cause"]]),
                json!([1, "slow-host", place("fetch", "hazards/halo.c", "fetch")]),
                "{found:#}"
            );
            let sentence = "tracer: The straggler: rank 1 is last in";
            assert!(run.stderr.contains(sentence), "{}", run.stderr);
            let in_mpi =
                list(&summary["host_causes"]).iter().filter(|cause| cause["state"] == "in-mpi");
            assert!(in_mpi.map(|cause| number(&cause["idle_ns"])).sum::<i64>() > 0, "{summary:#}");
        }
    }
}

fn hang(machine: &Machine, fault: &str, rule: &str) {
    let run = ranks(machine, "default", "halo", fault);
    let trace = run.path("job.pftrace");
    assert_eq!(errors(&trace), json!([[rule, 1]]), "{}", run.stderr);
    let finding = report("audit", &trace)["findings"][0].to_string();
    for (function, mark) in [("fetch", "fetch"), ("main", "reduce")] {
        assert!(finding.contains(&place(function, "hazards/halo.c", mark)), "{finding}");
    }
    assert!(finding.contains("AllReduce of 8 B (collective 12 on MPI_COMM_WORLD)"), "{finding}");
}

pub fn mpi_has_its_absent_rank_named(machine: &Machine) {
    hang(machine, "skip", "collective-not-joined");
}

pub fn mpi_has_its_dead_rank_named(machine: &Machine) {
    hang(machine, "die", "rank-died");
}
