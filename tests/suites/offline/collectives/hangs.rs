//! Jobs that end with ranks waiting for each other.

use serde_json::json;
use tracer_events::CommunicationLibrary::{Mpi, Nccl};
use tracer_events::Event;
use tracer_events::ThreadState::{Running, Sleeping};
use tracer_events::TransferKind::*;
use tracer_tests::job::{CALLER, Call};
use tracer_tests::script::at;

use super::*;

/// Long after the last step.
const KILLED: u64 = 30_000_000;

/// The rule and the rank of each error.
fn errors(job: &Job) -> Value {
    tracer_tests::hazards::mpi::errors(Folder::of_job(job).path())
}

fn all_reduce(communicator: usize) -> Call {
    Call::collective(communicator, AllReduce, 4 * MIB)
}

fn kill(job: &mut Job, ranks: &[usize], time: u64) {
    ranks.iter().for_each(|rank| job.ranks[*rank].kill(time, Running, CALLER));
}

/// All but rank 1 begin one more all-reduce, and are killed at `time`.
fn without_rank_1(library: CommunicationLibrary, time: u64) -> Job {
    let mut job = data_parallel(library, even);
    for rank in [0, 2, 3] {
        job.hang(rank, all_reduce(WORLD));
    }
    kill(&mut job, &[0, 2, 3], time);
    job
}

#[test]
fn the_absent_rank_is_named_with_where_it_is_and_the_others_are_not_blamed() {
    for (library, communicator) in [(Nccl, "NCCL 00000001"), (Mpi, "MPI_COMM_WORLD")] {
        let mut job = without_rank_1(library, KILLED);
        job.ranks[1].kill(KILLED, Sleeping, "fetch@io.py:88");
        assert_eq!(errors(&job), json!([["collective-not-joined", 1]]));
        let message = format!(
            "rank 1 has not joined AllReduce of 4.00 MiB (collective 21 on {communicator}); it is in fetch (io.py:88), sleeping"
        );
        says(
            &job,
            "audit",
            1,
            &[&message, "Ranks 0, 2, 3 have waited 29.8 s", "step (train.py:9)"],
        );
    }
}

#[test]
fn a_rank_that_died_is_told_from_one_that_ended() {
    let mut job = without_rank_1(Nccl, KILLED);
    says(&job, "audit", 1, &["rank 1 ended without joining AllReduce"]);
    job.ranks[1].kill(300_000, Running, "load@data.py:5");
    assert_eq!(errors(&job), json!([["rank-died", 1]]));
    // Its clock must not decide that.
    job.ranks[1].program.script.process.host = "node1".into();
    job.ranks[1].clock_ahead = 2 * KILLED;
    assert_eq!(errors(&job), json!([["rank-died", 1]]));
}

#[test]
fn a_rank_without_a_whole_trace_is_unknown_and_not_absent() {
    let (mut untraced, mut paused) = (without_rank_1(Mpi, KILLED), without_rank_1(Mpi, KILLED));
    untraced.ranks[1].is_traced = false;
    paused.ranks[1].program.script.add(Event::Pause(at(300_000)));
    for job in [untraced, paused] {
        assert_eq!(errors(&job), json!([]));
        says(&job, "audit", 0, &["the traces do not say for whom"]);
    }
}

#[test]
fn a_healthy_job_that_is_killed_has_no_absent_rank() {
    let mut job = without_rank_1(Mpi, 250_000);
    kill(&mut job, &[1], 250_000);
    assert_eq!(errors(&job), json!([]));
}

#[test]
fn a_hang_is_followed_through_communicators() {
    let mut job = data_parallel(Nccl, even);
    let [pair, others] = [job.communicator(2..4), job.communicator(0..3)];
    job.hang(0, all_reduce(others)).hang(1, all_reduce(others)).hang(2, all_reduce(pair));
    kill(&mut job, &[0, 1, 2, 3], KILLED);
    assert_eq!(errors(&job), json!([["collective-not-joined", 3]]));
    says(&job, "audit", 1, &["Ranks 0, 1 wait for those in turn."]);
}

#[test]
fn ranks_that_disagree_on_kind_size_or_root_are_named() {
    let rooted = |root| Call { peer: Some(root), ..Call::collective(WORLD, Broadcast, 8) };
    for (usual, odd, about) in [
        (all_reduce(WORLD), Call::collective(WORLD, AllGather, 4 * MIB), "kind"),
        (all_reduce(WORLD), Call::collective(WORLD, AllReduce, MIB), "size"),
        (rooted(0), rooted(3), "root"),
    ] {
        let mut job = data_parallel(Nccl, even);
        for rank in 0..4 {
            job.hang(rank, if rank == 3 { odd } else { usual });
        }
        kill(&mut job, &[0, 1, 2, 3], KILLED);
        assert_eq!(errors(&job), json!([["collective-mismatch", 3]]));
        says(&job, "audit", 1, &[&format!("disagree on the {about} of collective 21")]);
    }
}

#[test]
fn ranks_that_disagree_on_the_order_are_named() {
    let mut swapped = data_parallel(Nccl, even);
    let mut crossed = Job::new(Nccl, 2);
    let (gather, second) = (Call::collective(WORLD, AllGather, MIB), crossed.communicator(0..2));
    for rank in 0..3 {
        swapped.hang(rank, all_reduce(WORLD)).hang(rank, gather);
    }
    kill(swapped.hang(3, gather).hang(3, all_reduce(WORLD)), &[0, 1, 2, 3], KILLED);
    assert_eq!(errors(&swapped), json!([["collective-order", 3]]));

    crossed.hang(0, all_reduce(WORLD)).hang(0, all_reduce(second));
    kill(crossed.hang(1, all_reduce(second)).hang(1, all_reduce(WORLD)), &[0, 1], KILLED);
    assert_eq!(errors(&crossed), json!([["collective-order", 1]]));

    let mut both_receive = Job::new(Mpi, 2);
    both_receive.hang(0, Call::message(Recv, 1, 8)).hang(1, Call::message(Recv, 0, 8));
    kill(&mut both_receive, &[0, 1], KILLED);
    says(&both_receive, "audit", 1, &["collective-order", "ranks 0, 1 wait for each other"]);
}

/// Its later calls pair with the others' earlier ones, so the hang comes only at the end.
#[test]
fn a_skipped_call_is_found_by_its_line() {
    let mut job = data_parallel(Nccl, even);
    job.ranks[1].caller = "evaluate@train.py:30";
    job.all_reduce(WORLD, 4 * MIB, 1000);
    for rank in [0, 2, 3] {
        job.hang(rank, all_reduce(WORLD));
    }
    kill(&mut job, &[0, 1, 2, 3], KILLED);
    let sentence = "It called collective 21 on NCCL 00000001 at evaluate (train.py:30), where rank 0 called it at step (train.py:9).";
    says(&job, "audit", 1, &[sentence]);
}

#[test]
fn the_explanation_begins_with_the_hang() {
    let said = Folder::of_job(&without_rank_1(Mpi, KILLED)).text("explain . --wide", 0);
    assert!(
        said.starts_with(
            "See `tracer audit` first, which has 1 error: rank 1 ended without joining"
        ),
        "{said}"
    );
}

#[test]
fn an_old_sample_does_not_pass_for_the_last_place() {
    let mut job = without_rank_1(Mpi, KILLED);
    job.ranks[1].kill(300_000, Running, "load@data.py:5");
    let audit = |job: &Job| Folder::of_job(job).text("audit . --wide", 1);
    assert!(!audit(&job).contains("as sampled"));
    job.ranks[1].program.script.add(Event::Alive(at(2_800_000)));
    let (said, place) = (
        audit(&job),
        "it was last in load (data.py:5), running, as sampled 2.50 s before the trace stops",
    );
    for rule in ["rank-died", "cut-short"] {
        assert!(said.lines().any(|line| line.contains(rule) && line.contains(place)), "{said}");
    }
}
