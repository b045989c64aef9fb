//! Transfers in Perfetto, Parquet and OTF2, as those tools read them.

use serde_json::json;
use tracer_events::CommunicationLibrary::{Mpi, Nccl};
use tracer_tests::hazards::machine::Machine;
use tracer_tests::hazards::mpi::ranks;
use tracer_tests::job::cluster;
use tracer_tests::{Trace, repository};

use super::*;
use crate::formats::engines::{DUCKDB, Engine, SPARK, blocks};
use crate::formats::{otf2, tracer};

/// Of the arrows between processes: from which pid, to which, and how many.
const ARROWS: &str = "select a.pid, b.pid, count(*) from flow join timeline a on a.id = slice_out
    join timeline b on b.id = slice_in where a.pid != b.pid group by 1, 2";

fn expect_arrows(job: &Job, expected: &str) {
    let folder = Folder::of_job(job);
    folder.text("merge . -o all.pftrace", 0);
    Trace::load(&folder.path().join("all.pftrace")).expect(ARROWS, expected);
}

#[test]
fn arrows_lead_to_the_last_rank_of_a_small_communicator() {
    for library in [Nccl, Mpi] {
        let mut job = Job::new(library, 64);
        let few = job.communicator(0..3);
        job.steps(2, |job, _| {
            job.each(|number, rank| _ = rank.program.work([20, 10, 30][number % 3]));
            job.all_reduce(few, MIB, 100).all_reduce(WORLD, MIB, 100);
        });
        expect_arrows(&job, "1000|1002|2\n1001|1000|2");
    }
}

#[test]
fn an_arrow_leads_from_a_send_to_a_receive_that_began_first() {
    let mut job = Job::new(Mpi, 64);
    job.ranks[63].program.work(100);
    expect_arrows(job.message([63, 5], 8, 10), "1063|1005|1");
}

fn find_the_straggler(engine: Engine) {
    let folder = Folder::of_job(&cluster(32, 5, 21));
    folder.text("export . --format parquet -o tables", 0);
    let page = std::fs::read_to_string(repository("docs/collectives.md")).unwrap();
    let totals = "select count(*) as count, sum(bytes) as bytes from transfers where rank = 3";
    let noted = "select count(notes) as count from processes";
    let ranks = "select ranks from communicators where rank = 21 and own_rank = 5";
    let answers = engine.query(folder.path(), &[blocks(&page, "sql")[0], totals, noted, ranks]);
    // It is 950 to 1,000 µs late on its host, and then its whole host is.
    let first = &answers[0][0];
    assert_eq!(json!([first["rank"], first["last_in"]]), json!([21, 10]), "{:?}", answers[0]);
    assert_eq!(
        json!(answers[1..]),
        json!([[{"count": 10, "bytes": 25 * MIB}], [{"count": 0}], [{"ranks": 8}]])
    );
}

#[test]
fn the_manuals_query_finds_the_straggler_in_duckdb() {
    find_the_straggler(DUCKDB);
}

#[test]
#[ignore = "scripts/test-spark runs it"]
fn the_manuals_query_finds_the_straggler_in_spark() {
    find_the_straggler(SPARK);
}

fn count(events: &str, kind: &str, words: &[&str]) -> usize {
    let of_kind = events.lines().filter(|line| line.split_whitespace().next() == Some(kind));
    of_kind.filter(|line| words.iter().all(|word| line.contains(word))).count()
}

/// As `mpi_tour.c` has it, for each of three ranks.
#[test]
fn otf2_has_the_messages_and_collectives_of_mpi() {
    let run = ranks(&Machine::new(true), "default", "mpi_tour", "");
    assert_eq!(tracer(run.folder.path(), "export job.pftrace --format otf2 -o archive").0, 0);
    let events = otf2::read(run.folder.path()).events;
    for (kind, words, each) in [
        ("MPI_SEND", &[][..], 5),
        ("MPI_ISEND", &[], 6),
        ("MPI_ISEND_COMPLETE", &[], 6),
        ("MPI_RECV", &[], 5),
        ("MPI_RECV", &["MPI_COMM_WORLD", "Tag: 1, Length: 40"], 1),
        ("MPI_IRECV_REQUEST", &[], 7),
        ("MPI_IRECV", &[], 6),
        ("MPI_REQUEST_CANCELLED", &[], 1),
        ("MPI_COLLECTIVE_BEGIN", &[], 8),
        ("MPI_COLLECTIVE_END", &[], 8),
        ("MPI_COLLECTIVE_END", &["ALLREDUCE", "Sent: 32, Received: 32"], 1),
        ("NON_BLOCKING_COLLECTIVE_COMPLETE", &["\"second\"", "Sent: 36"], 1),
    ] {
        assert_eq!(count(&events, kind, words), 3 * each, "{kind} {words:?}");
    }
    assert_eq!(
        count(&events, "MPI_COLLECTIVE_END", &[" GATHER,", "Root: 2", "Sent: 24, Received: 72"]),
        1
    );
}

#[test]
fn otf2_has_nccls_in_its_kernels_and_a_place_for_ranks_without_a_trace() {
    let mut job = Job::new(Nccl, 3);
    job.all_reduce(WORLD, 64, 10).message([0, 1], 8, 10).message([0, 2], 16, 10).ranks[2]
        .is_traced = false;
    let folder = Folder::of_job(&job);
    folder.text("export . --format otf2 -o archive", 0);
    let events = otf2::read(folder.path()).events;
    assert_eq!(
        count(&events, "MPI_COLLECTIVE_END", &["ALLREDUCE", "NCCL 00000001", "Sent: 64"]),
        2
    );
    assert_eq!(count(&events, "MPI_SEND", &["Receiver: 1 (\"Thread 1001", "Length: 8"]), 1);
    assert_eq!(count(&events, "MPI_RECV", &["Sender: 0 (\"Thread 1000", "Length: 8"]), 1);
    assert_eq!(count(&events, "MPI_SEND", &["Receiver: 2 (\"Ranks without a trace"]), 1);
}
