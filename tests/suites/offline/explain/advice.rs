//! What it says with no flag. A saving is true if the changed program's step is that much shorter.

use serde_json::{Value, json};
use tracer_events::ThreadState::*;
use tracer_tests::reports::{assert_near, list, number};

use super::model::{Ran, Rank, Setup, run};
use super::predictions::FETCHING;

fn places(report: &Value) -> Value {
    list(&report["advice"]).iter().map(|advice| advice["place"].clone()).collect()
}

fn train(rank: &mut Rank) -> &mut Rank {
    rank.at("train@app.py:7").launch("first(int)", 5000).launch("second(int)", 5000)
}

fn faulty([fetches, sleeps, reads]: [bool; 3]) -> Ran {
    run(|rank| {
        // A batch from a worker takes this long to hand over.
        rank.at(FETCHING).work(if fetches { 6000 } else { 800 });
        rank.at("throttle@app.py:5").spend(Sleeping, 3000 * u64::from(sleeps));
        train(rank).at("log@app.py:9");
        if reads { rank.read_back() } else { rank }
    })
}

#[test]
fn each_saving_is_what_its_change_gains_and_they_do_not_add() {
    let before = faulty([true; 3]);
    let report = before.explain("");
    assert_eq!(
        places(&report),
        json!(["log (app.py:9)", "get (data.py:1)", "throttle (app.py:5)"])
    );
    let changed = [[true, true, false], [false, true, true], [true, false, true]];
    for (advice, changed) in list(&report["advice"]).iter().zip(changed) {
        assert_near(&advice["saves_ns"], before.step_ns - faulty(changed).step_ns, 2);
    }
    assert_near(&report["together"]["saves_ns"], before.step_ns - faulty([false; 3]).step_ns, 1);
    assert_eq!(report["advice"][1]["rule"], "starved-input");
    assert_eq!(
        places(&before.explain("--allow starved-input")),
        json!(["log (app.py:9)", "throttle (app.py:5)"])
    );
}

#[test]
fn what_the_gpu_hides_gets_no_advice() {
    let hidden = faulty([true, true, false]);
    assert_eq!(hidden.explain("")["advice"], json!([]));
    let text = hidden.traced.run("explain --wide").stdout;
    assert!(text.contains("No change that the tracer knows of is worth 2 % of a step."), "{text}");
}

#[test]
fn a_change_must_be_worth_two_percent() {
    let advised = |length| {
        places(
            &run(|rank| {
                train(rank.at("prepare@app.py:2").work(length))
                    .launch("third(int)", 50_000)
                    .wait_for_all()
            })
            .explain(""),
        )
    };
    assert_eq!([advised(1100), advised(1400)], [json!([]), json!(["prepare (app.py:2)"])]);
}

#[test]
fn the_five_largest_are_given() {
    let report = run(|rank| {
        for line in 1..=7 {
            train(rank.at(&format!("prepare@app.py:1{line}")).work(3000 * line)).wait_for_all();
        }
        rank
    });
    let expected = (3..=7).rev().map(|line| format!("prepare (app.py:1{line})"));
    assert_eq!(places(&report.explain("")), Value::from_iter(expected));
}

#[test]
fn a_guess_gives_a_range_and_is_named() {
    const FP32: &str = "sm80_xmma_gemm_f32f32_f32f32_f32_nn_n_tilesize128x128x8_stage3_warpsize2x2x1_ffma_aligna4_alignc4_execute_kernel";
    let program =
        |length| run(|rank| train(rank.at("net@app.py:3").launch(FP32, length)).wait_for_all());
    let before = program(24_000);
    let advice = &before.explain("")["advice"][0];
    assert_eq!(json!([advice["rule"], advice["place"]]), json!(["fp32-matmul", "net (app.py:3)"]));
    assert_near(&advice["saves_least_ns"], before.step_ns - program(8000).step_ns, 1);
    assert_near(&advice["saves_most_ns"], before.step_ns - program(2000).step_ns, 1);
    let text = before.traced.run("explain --as-traced --wide").stdout;
    assert!(
        text.contains("Saves 16.0 ms to 22.0 ms a step") && text.contains("3 times (TF32) to 12"),
        "{text}"
    );
}

#[test]
fn pauses_in_a_few_steps_are_spread_over_all() {
    // Over a tenth of the steps are no longer the exception.
    for (every, is_in_slow_steps) in [(8, false), (16, true)] {
        let program = |pause: u64| {
            Setup { steps: 65, ..Setup::default() }.run(|ranks, step| {
                let pause = pause * u64::from(step % every == every - 1);
                train(ranks[0].at("log@app.py:9").spend(CollectingGarbage, pause)).wait_for_all();
            })
        };
        let advice = &program(80_000).explain("")["advice"][0];
        assert_eq!(
            json!([advice["rule"], advice["is_in_slow_steps"]]),
            json!(["collector-pauses", is_in_slow_steps])
        );
        assert_near(&advice["saves_ns"], 80_000_000 / every as i64, 3);
    }
}

#[test]
fn a_graph_is_advised_only_for_steps_that_it_could_hold() {
    // Too few launches for the audit's rule. `odd` is launched in every other step, and `reads` are on the way.
    let program = |length: u64, odd: &str, reads: bool| {
        Setup::default().run(|ranks, step| {
            let rank =
                ranks[0].at("net@app.py:3").launch(["a(int)", odd][step as usize % 2], length);
            for turn in 0..79 {
                rank.work(40).launch("b(int)", length);
                if reads && turn % 20 == 0 {
                    rank.read_back();
                }
            }
            rank.wait_for_all();
        })
    };
    let graphs = |ran: Ran, flags| {
        let report = ran.explain(flags);
        list(&report["advice"]).iter().find(|advice| advice["rule"] == "launch-bound").cloned()
    };
    let (eager, graphed) = (
        program(10, "a(int)", false),
        run(|rank| rank.graph(&[("b(int)", 10); 80]).wait_for_all()),
    );
    let saves_ns = eager.step_ns - graphed.step_ns;
    let advice = graphs(eager, "").unwrap();
    assert_eq!(advice["place"], "net (app.py:3)");
    assert_near(&advice["saves_ns"], saves_ns, 1);
    for (ran, flags) in [
        (program(43, "a(int)", false), ""),
        (program(10, "c(int)", false), ""),
        (program(10, "a(int)", true), ""),
        (program(10, "a(int)", false), "--allow launch-bound"),
    ] {
        assert_eq!(graphs(ran, flags), None);
    }
    let notes = program(10, "c(int)", false).explain("")["notes"].to_string();
    assert!(
        notes.contains("a CUDA graph could save") && notes.contains("launch different kernels"),
        "{notes}"
    );
}

#[test]
fn without_samples_a_pause_is_known_by_the_work_after_it() {
    let setup = Setup { is_sampled: false, ..Setup::default() };
    let report = setup.run(|ranks, _| _ = train(ranks[0].work(7000)).wait_for_all()).explain("");
    let advice = &report["advice"][0];
    assert_eq!(number(&advice["saves_ns"]), 7_000_000);
    assert!(
        advice["message"]
            .as_str()
            .unwrap()
            .ends_with("before it launches first at train (app.py:7)"),
        "{advice}"
    );
}

/// Every twelfth step ends with a stall.
fn saving_now_and_then(is_sampled: bool) -> Ran {
    Setup { steps: 65, is_sampled, ..Setup::default() }.run(|ranks, step| {
        let rank = train(&mut ranks[0]).wait_for_all().at("save@app.py:9");
        rank.spend(WaitingForIo, 200_000 * u64::from(step % 12 == 11));
    })
}

#[test]
fn a_stall_at_the_end_of_a_few_steps_is_advised_on_and_is_no_part_of_the_others() {
    let ran = saving_now_and_then(true);
    let report = ran.explain("");
    assert_eq!(
        json!([places(&report), report["advice"][0]["is_in_slow_steps"]]),
        json!([["save (app.py:9)"], true])
    );
    assert_near(
        &report["advice"][0]["saves_ns"],
        5 * 200_000_000 / number(&report["steps"]["count_with_slow"]),
        1,
    );
    assert_near(&ran.explain("--scale first=0.5")["step"]["predicted_ns"], 7_500_000, 1);
    assert!(
        ran.explain("--steps 12")["refusal"].as_str().unwrap().contains("a stall lies at the edge")
    );

    let notes = saving_now_and_then(false).explain("")["notes"].to_string();
    assert!(notes.contains("5 slow steps took 1.00 s more"), "{notes}");
}

#[test]
fn a_graph_does_not_take_away_a_function_that_makes_no_cuda_call() {
    let report = run(|rank| {
        for _ in 0..200 {
            rank.at("prepare@app.py:2").work(100).at("net@app.py:3").launch("a(int)", 2);
        }
        rank.launch("b(int)", 2).wait_for_all()
    })
    .explain("");
    assert_eq!(report["advice"][0]["place"], "prepare (app.py:2)");
    assert_near(&report["advice"][0]["saves_ns"], 20_000_000, 1);
    // The launches take 6 µs each.
    assert!(
        list(&report["advice"])[1..]
            .iter()
            .all(|graph| number(&graph["saves_most_ns"]) <= 1_210_000),
        "{report:#}"
    );
}
