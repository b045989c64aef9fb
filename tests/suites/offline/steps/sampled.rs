//! Runs that were recorded only in capture windows, which the clock or the program closes.

use serde_json::json;
use tracer_events::Event;
use tracer_tests::program::{EMBEDDING, Program, elementwise, training_step};
use tracer_tests::reports::{list, number};
use tracer_tests::script::at;

use super::{folder, looping};

const PAUSE: u64 = 5_000_000;

/// The window closes `earlier` than now, and the next opens later.
fn pause(program: &mut Program, earlier: u64) -> &mut Program {
    program.script.add(Event::Pause(at(program.now - earlier)));
    program.work(PAUSE);
    program.script.add(Event::Resume(at(program.now)));
    program
}

/// It takes 4 ms on the GPU, with kernels of `length` 1000.
fn step(program: &mut Program, length: u64) -> &mut Program {
    program.launch("first(int)", length).launch("second(int)", 2 * length);
    program.launch("third(int)", length).wait()
}

/// Four windows with so many steps each. They close `earlier` than the end of their last.
fn sampled(steps: u64, length: u64, earlier: u64) -> Program {
    looping(4, |program, _| {
        program.repeat(steps, |program, _| _ = step(program.work(2000), length));
        pause(program, earlier)
    })
}

#[test]
fn windows_that_are_shorter_than_a_step_give_no_steps() {
    let in_a_wait = sampled(1, 1000, 2000);
    let in_a_range = looping(4, |program, _| {
        pause(program.range("step", |program| step(program, 1000).work(6000)), 5000)
    });
    for program in [in_a_wait, in_a_range] {
        let folder = folder(&[&program]);
        let summary = folder.json("summary .");
        assert!(summary["steps"].is_null(), "{:#}", summary["steps"]);
        for said in [&summary["notes"], &folder.json("explain .")["refusal"]] {
            assert!(said.to_string().contains("only pieces of steps"), "{said}");
        }
    }
    let beside_a_loader = looping(4, |program, _| {
        let now = step(program.work(2000), 1000).work(100).now;
        program.script.on(8);
        program.upload().script.call("cudaStreamSynchronize", now + 10, now + 500).on(7);
        pause(program.work(100), 0)
    });
    for around_steps in [sampled(1, 1000, 0), beside_a_loader] {
        let summary = folder(&[&around_steps]).json("summary .");
        assert!(number(&summary["steps"]["count"]) >= 3, "{summary:#}");
        assert!(!summary["notes"].to_string().contains("pieces"));
    }
}

#[test]
fn counts_gate_only_if_the_program_closes_the_windows() {
    // Its host never waits, so only the places at which the windows end show the clock.
    let never_waiting = |steps| {
        looping(4, |program, window| {
            program.repeat(steps, |program, _| _ = program.train(4).work(training_step(4)));
            let begun = [EMBEDDING, &elementwise("Position"), "layer_norm(int)"];
            pause(program.upload().launch_all(&begun[..window as usize], 10).work(1000), 0)
        })
    };
    for (fewer, more, status) in [
        (sampled(9, 1000, 0), sampled(10, 1000, 0), 1),
        (sampled(9, 1000, 2000), sampled(10, 1000, 2000), 0),
        (never_waiting(9), never_waiting(10), 0),
    ] {
        let folder = folder(&[&fewer, &more]);
        folder.text("baseline a.pftrace -o base.toml", 0);
        let said = folder.text("check -b base.toml b.pftrace --wide", status);
        assert_eq!(said.contains("windows that the clock closed"), status == 0, "{said}");
    }
}

#[test]
fn times_gate_though_the_clock_closes_the_windows() {
    let mut runs = [(9, 1000), (10, 1000), (9, 1000), (8, 1500), (7, 1500), (7, 1500)]
        .map(|(steps, length)| sampled(steps, length, 2000));
    (1..).zip(&mut runs).for_each(|(pid, run)| run.script.process.pid = pid);
    let folder = folder(&runs.each_ref());
    folder.text("baseline a.pftrace b.pftrace c.pftrace -o base.toml", 0);
    let check = "check -b base.toml d.pftrace e.pftrace f.pftrace";
    let verdicts = folder.json(check);
    let changes =
        list(&verdicts["changes"]).iter().map(|one| json!([one["verdict"], one["metric"]]));
    assert_eq!(Vec::from_iter(changes), vec![json!(["regression", "kernel-time"]); 3]);
    assert!(folder.text(&format!("{check} --judge time"), 1).contains("time of a step"));
}

#[test]
fn growth_is_not_divided_among_the_recorded_steps_alone() {
    let leaking = |windows| {
        let program = looping(windows, |program, _| {
            program.repeat(40 / windows, |program, _| {
                program
                    .launch("first(int)", 3000)
                    .allocate(1 << 20)
                    .launch("second(int)", 1000)
                    .wait();
            });
            if windows > 1 { pause(program, 0).allocate(30 << 20) } else { program }
        });
        let audit = folder(&[&program]).json("audit .");
        let mut findings = list(&audit["findings"]).iter();
        findings.find(|one| one["rule"] == "memory-growth").unwrap()["message"].to_string()
    };
    let (whole, sampled) = (leaking(1), leaking(4));
    assert!(whole.contains("by 1.00 MiB for each step"), "{whole}");
    // Three pauses lie between its steps.
    assert!(sampled.contains("MiB in 15.1 s") && !sampled.contains("each"), "{sampled}");
}

#[test]
fn explain_says_when_its_window_is_unlike_the_others() {
    for (last_length, is_unlike) in [(1000, false), (1400, true)] {
        let program = looping(4, |program, window| {
            let length = if window < 2 { 1000 } else { last_length };
            pause(program.repeat(20, |program, _| _ = step(program, length)), 2000)
        });
        let explanation = folder(&[&program]).json("explain .");
        let notes = explanation["notes"].to_string();
        assert_eq!(notes.contains("longer than the mean"), is_unlike, "{explanation:#}");
        assert!(notes.contains("one capture window"), "{notes}");
    }
}
