//! Runs that were recorded only in capture windows, which the clock or the program closes.

use serde_json::json;
use tracer_events::Event;
use tracer_tests::program::{EMBEDDING, Program, elementwise, training_step};
use tracer_tests::reports::{list, number};
use tracer_tests::script::at;
use tracer_tests::simulated;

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

/// The program closes each window, while another thread waits for a kernel of its own.
fn beside_a_loader(steps: u64) -> Program {
    looping(4, |program, _| {
        program.repeat(steps, |program, _| _ = step(program.work(2000), 1000));
        let now = program.work(100).now;
        program.script.on(8);
        program.upload().launch("convert(int)", 10);
        program.script.call("cudaStreamSynchronize", now + 20, now + 500).on(7);
        pause(program.work(100), 0)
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
    for around_steps in [sampled(1, 1000, 0), beside_a_loader(1)] {
        let summary = folder(&[&around_steps]).json("summary .");
        assert!(number(&summary["steps"]["count"]) >= 3, "{summary:#}");
        assert!(!summary["notes"].to_string().contains("pieces"));
    }
}

#[test]
fn counts_gate_only_if_the_program_closes_the_windows() {
    // Its host never waits. A window ends with a different number of launches after its last step.
    let with_rests = |steps: u64, more_in_each: u64| {
        looping(4, |program, window| {
            let steps = steps + more_in_each * window;
            program.repeat(steps, |program, _| _ = program.train(4).work(training_step(4)));
            let begun = [EMBEDDING, &elementwise("Position"), "layer_norm(int)"];
            pause(program.upload().launch_all(&begun[..window as usize], 10).work(1000), 0)
        })
    };
    // The last marked step of each window is smaller than the others, and by a different amount.
    let with_small_steps = |steps: u64| {
        looping(4, |program, window| {
            program.repeat(steps, |program, index| {
                let kernels = if index + 1 == steps { 1 + window } else { 6 };
                program.range("step", |program| {
                    program
                        .repeat(kernels, |program, _| _ = program.launch("work(int)", 100))
                        .wait()
                });
            });
            pause(program, 0)
        })
    };
    for (fewer, more, status) in [
        (sampled(9, 1000, 0), sampled(10, 1000, 0), 1),
        (beside_a_loader(9), beside_a_loader(10), 1),
        (with_small_steps(9), with_small_steps(10), 1),
        // Windows that differ in length are not the clock's.
        (with_rests(9, 5), with_rests(10, 5), 1),
        (with_rests(9, 0), with_rests(10, 0), 0),
        (sampled(9, 1000, 2000), sampled(10, 1000, 2000), 0),
    ] {
        let folder = folder(&[&fewer, &more]);
        folder.text("baseline a.pftrace -o base.toml", 0);
        let said = folder.text("check -b base.toml b.pftrace --wide", status);
        assert_eq!(said.contains("windows that the clock closed"), status == 0, "{said}");
    }
}

#[test]
fn times_gate_though_the_clock_closes_the_windows() {
    let runs = [(9, 1000), (10, 1000), (9, 1000), (8, 1500), (7, 1500), (7, 1500)];
    let folder = folder(&[]);
    for (name, (steps, length)) in ('a'..).zip(runs) {
        let path = folder.path().join(format!("{name}.pftrace"));
        simulated::write(&path, name.into(), sampled(steps, length, 2000).script.whole());
    }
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

#[test]
fn pieces_of_steps_are_not_judged_by_time() {
    let folder = folder(&[&sampled(1, 1000, 2000), &sampled(1, 1500, 2000)]);
    let diff = "diff a.pftrace b.pftrace";
    assert!(folder.text(diff, 0).contains("include the time between them"));
    assert!(folder.text(&format!("{diff} --judge time"), 2).contains("several steps long"));
}

#[test]
fn a_new_failure_gates_though_the_clock_closes_the_windows() {
    let mut failing = sampled(9, 1000, 2000);
    failing
        .script
        .begin("cudaMemset", failing.now, None)
        .end(failing.now + 10, Some("cudaErrorInvalidValue"));
    let said = folder(&[&sampled(10, 1000, 2000), &failing]).text("diff a.pftrace b.pftrace", 1);
    assert!(said.contains("failed calls of cudaMemset: 0 → 1"), "{said}");
}
