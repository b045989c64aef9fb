//! Ranks that meet in a collective.

use serde_json::json;
use tracer_events::CommunicationLibrary::{self, Mpi, Nccl};
use tracer_events::ThreadState::Sleeping;
use tracer_tests::Facts;
use tracer_tests::job::{Job, WORLD};
use tracer_tests::reports::{Traced, assert_near, list};

use super::model::{Ran, Setup, all_reduce};

/// Rank 1 sleeps for `late`, and rank 2 has `more` to compute.
fn job(late: u64, more: u64, transfer: u64) -> Ran {
    Setup { ranks: 3, ..Setup::default() }.run(|ranks, _| {
        ranks[1].at("fetch@io.py:88").spend(Sleeping, late);
        for (rank, length) in ranks.iter_mut().zip([0, 0, more]) {
            rank.at("train@app.py:7")
                .launch("backward(int)", 10_000)
                .launch("extra(int)", 100 + length);
        }
        all_reduce(ranks, transfer);
        for rank in ranks {
            rank.launch("update(int)", 1000).wait_for_all();
        }
    })
}

#[test]
fn a_straggler_gains_until_the_next_rank_is_last() {
    let before = job(9000, 2000, 3000);
    before.predicts("--keep-pace 1", &job(0, 2000, 3000));
    before.predicts("--scale fetch=0.5", &job(4500, 2000, 3000));
    before.predicts("--keep-pace 2", &before);
    // The wait is no part of the transfer.
    before.predicts("--scale nccl*=0.5", &job(9000, 2000, 1500));

    let report = before.explain("");
    let advice = &report["advice"][0];
    assert_eq!(
        json!([list(&report["advice"]).len(), advice["place"]]),
        json!([1, "fetch (io.py:88)"])
    );
    assert!(
        advice["message"].as_str().unwrap().contains("for rank 1, which spends 9."),
        "{advice}"
    );
    assert_near(&advice["saves_ns"], 7_000_000, 1);
    assert_eq!(report["critical_path"]["processes"][0]["process"]["rank"], 1);
}

#[test]
fn more_work_is_told_from_a_slow_host_and_equal_ranks_get_no_advice() {
    let advice = &job(0, 4000, 3000).explain("")["advice"][0];
    assert!(
        advice["message"]
            .as_str()
            .unwrap()
            .ends_with("rank 2, which has 4.00 ms more GPU time a step"),
        "{advice}"
    );
    assert_eq!(job(0, 0, 3000).explain("")["advice"], json!([]));
}

#[test]
fn one_rank_alone_says_that_the_others_are_missing() {
    let mut alone = job(9000, 0, 3000);
    alone.traced.path.push("0.pftrace");
    let report = alone.explain("");
    assert!(
        report["notes"].to_string().contains("the other ranks' traces are missing"),
        "{report}"
    );
    assert_eq!(alone.traced.run("explain --keep-pace 1").status.code(), Some(2));
}

/// Each rank gets a host, with a clock of its own.
fn spread(job: &mut Job) {
    job.each(|number, rank| {
        rank.program.script.process.host = format!("node{number}");
        rank.clock_ahead = 3000 * number as u64;
    });
}

/// With its operations recorded.
fn recorded(
    library: CommunicationLibrary,
    prepare: impl Fn(&mut Job),
    step: impl Fn(&mut Job),
) -> Ran {
    let (mut job, mut ends) = (Job::new(library, 4), Vec::new());
    prepare(&mut job);
    for _ in 0..16 {
        ends.extend(
            job.steps(1, |job, _| step(job)).ranks.iter().map(|rank| rank.program.now).max(),
        );
    }
    let folder = tempfile::tempdir().unwrap();
    job.write(folder.path());
    let traced = Traced { path: folder.path().into(), facts: Facts::parse("") };
    Ran { traced, step_ns: (ends[15] - ends[5]) as i64 * 100, _folder: folder }
}

#[test]
fn a_wait_is_followed_through_two_communicators_to_its_origin() {
    for library in [Nccl, Mpi] {
        let job = |late: u64| {
            let pairs = |job: &mut Job| {
                _ = [[0, 1], [2, 3], [1, 2]].map(|pair| job.communicator(pair));
                spread(job)
            };
            recorded(library, pairs, |job| {
                job.ranks[3].sleep("fetch@io.py:88", late);
                job.each(|_, rank| _ = rank.program.launch("work(int)", 5000).wait());
                for communicator in [2, 3, 1, WORLD] {
                    job.all_reduce(communicator, 1 << 20, 500);
                }
                job.each(|_, rank| _ = rank.program.launch("update(int)", 1000));
            })
        };
        let before = job(20_000);
        before.predicts("--keep-pace 3", &job(0));
        before.predicts("--scale fetch=0.25", &job(5000));
        let advice = &before.explain("")["advice"][0];
        let message = advice["message"].as_str().unwrap();
        assert!(
            message.contains("in AllReduce for rank 3,") && advice["place"] == "fetch (io.py:88)",
            "{advice}"
        );
    }
}

#[test]
fn a_pipeline_is_as_fast_as_its_slowest_stage() {
    for library in [Nccl, Mpi] {
        let on = |prepare: fn(&mut Job), lengths: [u64; 4]| {
            recorded(library, prepare, |job| {
                for (stage, length) in lengths.into_iter().enumerate() {
                    job.ranks[stage].program.launch(&format!("stage{stage}(int)"), length).wait();
                    if stage < 3 {
                        job.message([stage, stage + 1], 1 << 20, 100);
                    }
                }
            })
        };
        let job = |lengths| on(|_| (), lengths);
        let refusal = &on(spread, [4000; 4]).explain("")["refusal"];
        assert!(refusal.to_string().contains("only one way between node0 and node1"), "{refusal}");
        let before = job([4000, 9000, 6000, 3000]);
        before.predicts("--steps 7- --scale stage2=0.5", &job([4000, 9000, 3000, 3000]));
        before.predicts("--steps 7- --scale stage1=0.8", &job([4000, 7200, 6000, 3000]));
    }
}

#[test]
fn what_a_straggler_does_beside_the_gpu_is_not_blamed() {
    let ran = Setup { ranks: 2, ..Setup::default() }.run(|ranks, _| {
        ranks[0].launch("backward(int)", 10_000);
        ranks[1].launch("backward(int)", 13_000).at("log@app.py:9").spend(Sleeping, 8000);
        all_reduce(ranks, 1000);
        for rank in ranks {
            rank.launch("update(int)", 1000).wait_for_all();
        }
    });
    let message = &ran.explain("")["advice"][0]["message"];
    assert!(message.to_string().contains("rank 1, which has 3.00 ms more GPU time"), "{message}");
}

#[test]
fn a_line_that_two_ranks_are_late_in_saves_all_of_its_time() {
    let two = |late: [u64; 3]| {
        Setup { ranks: 3, ..Setup::default() }.run(|ranks, _| {
            for (rank, late) in ranks.iter_mut().zip(late) {
                rank.at("fetch@io.py:88")
                    .spend(Sleeping, late)
                    .at("train@app.py:7")
                    .launch("backward(int)", 10_000);
            }
            all_reduce(ranks, 100);
            ranks.iter_mut().for_each(|rank| _ = rank.wait_for_all());
        })
    };
    let report = two([0, 20_000, 30_000]).explain("");
    assert_eq!(list(&report["advice"]).len(), 1);
    assert_near(&report["advice"][0]["saves_ns"], 30_000_000, 1);
}

#[test]
fn ranks_that_wait_in_unrecorded_mpi_get_no_figures() {
    let ran = Setup { ranks: 2, ..Setup::default() }.run(|ranks, _| {
        ranks[0].at("fetch@io.py:88").spend(Sleeping, 5000);
        ranks[1].at("MPI_Barrier@libmpi.so.40").work(5000);
        ranks.iter_mut().for_each(|rank| {
            _ = rank.at("train@app.py:7").launch("solve(int)", 1000).wait_for_all()
        });
    });
    assert!(ran.explain("")["refusal"].as_str().unwrap().contains("part collectives"));
}

#[test]
fn a_job_that_lacks_a_rank_says_so() {
    let says_so = |ran: &Ran| ran.explain("")["notes"].to_string().contains("some ranks' traces");
    let by_order = job(9000, 0, 3000);
    assert!(!says_so(&by_order));
    std::fs::remove_file(by_order.traced.path.join("1.pftrace")).unwrap();
    assert!(says_so(&by_order));

    for library in [Nccl, Mpi] {
        let by_matching = recorded(
            library,
            |_| {},
            |job| {
                job.each(|_, rank| _ = rank.program.launch("work(int)", 5000).wait());
                job.all_reduce(WORLD, 1024, 100);
            },
        );
        assert!(!says_so(&by_matching));
        std::fs::remove_file(by_matching.traced.path.join("rank3.pftrace")).unwrap();
        assert!(says_so(&by_matching));
    }
}
