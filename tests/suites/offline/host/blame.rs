//! Made-up programs, whose every sample is known.

use serde_json::{Value, json};
use tracer_events::ThreadState::*;
use tracer_events::*;
use tracer_tests::Facts;
use tracer_tests::program::Program;
use tracer_tests::reports::{Traced, assert_near, list};
use tracer_tests::script::{at, stack};

const MAIN: u32 = 7;
const OTHER: u32 = 8;
/// In microseconds, as all times here.
const INTERVAL: u64 = 1000;
const STEPS: u64 = 20;

/// A thread's state and its stack.
pub type Doing<'a> = (u32, ThreadState, &'a str);

/// The host spends so long, with a round in the middle of each interval.
pub fn spend(program: &mut Program, length: u64, threads: &[Doing]) {
    for time in (program.now + INTERVAL / 2..program.now + length).step_by(INTERVAL as usize) {
        for &(thread, state, frames) in threads {
            let mut sample = HostSample::new(ThreadId(thread), at(time), state, stack(frames));
            (sample.interval_ns, sample.is_on_core) = (INTERVAL * 1000, state == Running);
            sample.gil_holder = (state == WaitingForGil).then_some(ThreadId(OTHER));
            program.script.add(Event::HostSample(sample));
        }
    }
    program.work(length);
}

pub struct Made {
    pub traced: Traced,
    _folder: tempfile::TempDir,
}

/// Each step is `host`, and then 10 ms on the GPU.
pub fn made(throttled_ns: u64, host: impl Fn(&mut Program, u64)) -> Made {
    let mut program = Program::python();
    program.script.process.recorded.push("host-samples".into());
    let mut sampling = HostSampling::default();
    (sampling.at, sampling.cores, sampling.throttled_ns) = (at(0), 4, throttled_ns);
    sampling.millicores = (throttled_ns > 0).then_some(500);
    program.script.add(Event::HostSampling(sampling.into()));
    program.script.add(Event::Thread { id: ThreadId(OTHER), name: "pt_autograd_0".into() });
    program.repeat(STEPS + 1, |program, step| {
        if step > 0 {
            host(program, step);
        }
        program.launch_all(&["first(int)", "second(int)"], 5000).script.on(MAIN);
        program.wait();
    });
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("made.pftrace");
    program.script.write(&path);
    Made { traced: Traced { path, facts: Facts::parse("") }, _folder: folder }
}

/// The same in every step.
pub fn stalling(stalls: &[(u64, &[Doing])]) -> Made {
    made(0, |program, _| {
        stalls.iter().for_each(|(length, threads)| spend(program, *length, threads))
    })
}

impl Made {
    /// With the milliseconds of a step.
    fn causes(&self) -> Value {
        let row = |cause: &Value| {
            json!([
                cause["place"],
                cause["state"],
                (cause["idle_ns"].as_f64().unwrap() / STEPS as f64 / 1e6).round() as u64
            ])
        };
        list(&self.traced.json("summary")["host_causes"]).iter().map(row).collect()
    }

    fn rules(&self) -> Value {
        list(&self.traced.json("audit")["findings"])
            .iter()
            .map(|finding| finding["rule"].clone())
            .collect()
    }
}

#[test]
fn only_the_thread_that_launches_next_is_blamed() {
    let idler = (9, Sleeping, "poll@monitor.py:3");
    let made = stalling(&[
        (
            6000,
            &[
                (MAIN, Running, "sub@/lib/python3/re.py:9 encode@data.py:14 <module>@train.py:2"),
                idler,
            ],
        ),
        (3000, &[(MAIN, WaitingForIo, "read@libc.so.6 load@data.py:5"), idler]),
    ]);
    assert_eq!(
        made.causes(),
        json!([["encode (data.py:14)", "running", 6], ["load (data.py:5)", "waiting-for-io", 3]])
    );
    let text = made.traced.run("summary").stdout;
    assert!(text.contains("6.00 ms in encode (data.py:14), running, in sub (re.py)"), "{text}");
}

#[test]
fn what_the_host_does_while_the_gpu_works_is_no_cause() {
    let made = made(0, |program, _| {
        program.launch("long(int)", 8000);
        spend(program, 8000, &[(MAIN, Sleeping, "hidden@a.py:1")]);
        spend(program, 4000, &[(MAIN, Running, "late@a.py:2")]);
    });
    assert_eq!(made.causes(), json!([["late (a.py:2)", "running", 4]]));
}

#[test]
fn gaps_shorter_than_the_interval_share_their_samples() {
    // Of ten gaps of 0.6 ms, three have a sample.
    let made = made(0, |program, _| {
        for gap in 0..10 {
            let sampled: &[Doing] = match gap {
                0 | 1 => &[(MAIN, Running, "often@a.py:1")],
                2 => &[(MAIN, InTracer, "often@a.py:1")],
                _ => &[],
            };
            spend(program, 595, sampled);
            program.launch("small(int)", 1).wait();
        }
    });
    assert_eq!(
        made.causes(),
        json!([["often (a.py:1)", "running", 4], ["often (a.py:1)", "in-tracer", 2]])
    );
    let own_ns = &made.traced.json("summary")["host_samples"]["tracer_ns"];
    assert_near(own_ns, STEPS as i64 * 2_000_000, 1);
}

#[test]
fn an_autograd_thread_and_its_caller_answer_for_each_other() {
    let in_backward =
        (MAIN, WaitingForLock, "backward@/site-packages/torch/_tensor.py:6 step@train.py:9");
    let made = made(0, |program, _| {
        spend(
            program,
            5000,
            &[(MAIN, Sleeping, "log@train.py:8"), (OTHER, WaitingForLock, "pop@libtorch_cpu.so")],
        );
        spend(program, 3000, &[in_backward, (OTHER, Running, "apply@libtorch_cpu.so")]);
        program.script.on(OTHER);
    });
    assert_eq!(
        made.causes(),
        json!([["log (train.py:8)", "sleeping", 5], ["step (train.py:9)", "running", 3]])
    );
}

#[test]
fn each_rule_has_a_hit_and_a_near_miss() {
    let fetching =
        "get@data.py:1 fetch@/site-packages/torch/utils/data/_utils/fetch.py:5 main@a.py:1";
    for (rule, threads) in [
        ("starved-input", &[(MAIN, Running, fetching)][..]),
        ("collector-pauses", &[(MAIN, CollectingGarbage, "main@a.py:1")]),
        (
            "collector-pauses",
            &[(MAIN, WaitingForGil, "main@a.py:1"), (OTHER, CollectingGarbage, "log@a.py:2")],
        ),
        ("gil-contention", &[(MAIN, WaitingForGil, "main@a.py:1"), (OTHER, Running, "log@a.py:2")]),
        ("too-few-cores", &[(MAIN, WaitingForCore, "main@a.py:1")]),
    ] {
        assert_eq!(stalling(&[(3000, threads)]).rules(), json!([rule]));
        let slight = made(0, |program, _| {
            spend(program, 2000, threads);
            spend(program, 40_000, &[(MAIN, Running, "main@a.py:3")]);
        });
        assert_eq!(slight.rules(), json!([]), "{rule}");
    }
}

#[test]
fn pauses_count_if_they_keep_coming() {
    let every = |steps: u64| {
        made(0, |program, step| {
            let length = if step % steps == 0 { 50_000 } else { 0 };
            spend(program, length, &[(MAIN, CollectingGarbage, "main@a.py:1")]);
        })
    };
    assert_eq!([every(6).rules(), every(15).rules()], [json!(["collector-pauses"]), json!([])]);
    let text = every(15).traced.run("summary --wide").stdout;
    assert!(
        text.contains(
            "Step 16 took 60.0 ms: a gap of 50.0 ms with host work in main (a.py:1), collecting"
        ),
        "{text}"
    );
}

#[test]
fn a_throttled_cgroup_has_its_own_remedy() {
    let made = made(60_000_000, |program, _| {
        spend(program, 3000, &[(MAIN, WaitingForCore, "main@a.py:1")])
    });
    let text = made.traced.run("audit --wide").stdout;
    assert!(
        text.contains("a quota of 0.5 cores, and was throttled for 60.0 ms")
            && text.contains("CPU limit"),
        "{text}"
    );
}

#[test]
fn diff_shows_the_cause_that_grew_and_not_the_one_that_moved() {
    let before = stalling(&[
        (4000, &[(MAIN, Running, "load@a.py:5")]),
        (2000, &[(MAIN, Running, "encode@a.py:9")]),
    ]);
    let after = stalling(&[
        (4000, &[(MAIN, Running, "load@a.py:7")]),
        (9000, &[(MAIN, Running, "encode@a.py:11")]),
    ]);
    let diff = format!("diff {}", before.traced.path.display());
    let [cause] = &list(&after.traced.json(&diff)["host_causes"]).to_vec()[..] else { panic!() };
    assert_eq!(cause["place"], "encode (a.py:11)");
    assert!(
        after
            .traced
            .run(&diff)
            .stdout
            .lines()
            .any(|line| line.starts_with("encode") && line.contains("+7.00 ms"))
    );
}

#[test]
fn a_thread_of_the_tracers_is_not_among_the_programs() {
    let mut program = Program::python();
    program.script.add(Event::Thread { id: ThreadId(OTHER), name: "tracer-cupti".into() });
    program.script.process.recorded.push("host-samples".into());
    spend(
        &mut program,
        5000,
        &[(MAIN, Sleeping, "nap@app.py:1"), (OTHER, WaitingForLock, "?@libc.so.6")],
    );
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("killed.pftrace");
    let mut writer =
        viewer_export::Writer::new(std::fs::File::create(&path).unwrap(), ProcessKey(1));
    program
        .script
        .cut_short()
        .try_for_each(|event| writer.write(&event))
        .and_then(|()| writer.flush())
        .unwrap();
    let audit = Traced { path, facts: Facts::parse("") }.json("audit");
    let details = list(&audit["findings"][0]["details"]);
    assert!(
        details.len() == 1 && details[0].as_str().unwrap().contains("nap (app.py:1)"),
        "{audit:#}"
    );
}

#[test]
fn the_summary_of_a_killed_program_says_if_it_stood_still() {
    for (asleep, another_works, may_have_hung) in
        [(3_000_000, false, true), (500_000, false, false), (3_000_000, true, false)]
    {
        let mut program = Program::python();
        program.script.process.recorded.push("host-samples".into());
        program.repeat(20, |program, _| _ = program.train(4).wait());
        spend(&mut program, asleep, &[(MAIN, Sleeping, "nap@app.py:1")]);
        if another_works {
            program.script.on(OTHER);
            program.train(4).wait();
        }
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("killed.pftrace");
        tracer_tests::simulated::write(&path, 0, program.script.cut_short());
        let traced = Traced { path, facts: Facts::parse("") };
        let notes = traced.json("summary")["notes"].to_string();
        assert_eq!(notes.contains("it stayed in nap (app.py:1)"), may_have_hung, "{notes}");
        let message = traced.json("audit")["findings"][0]["message"].to_string();
        assert_eq!(message.contains("sleeping, for 3.00 s"), asleep > 1_000_000, "{message}");
    }
}

#[test]
fn a_stay_does_not_reach_back_into_an_earlier_window() {
    let mut program = Program::python();
    program.script.process.recorded.push("host-samples".into());
    for _ in 0..2 {
        let (closed, opened) = (at(program.now), at(program.work(60_000_000).now));
        program.script.add(Event::Pause(closed)).add(Event::Resume(opened));
        spend(&mut program, 100_000, &[(MAIN, Sleeping, "nap@app.py:1")]);
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("killed.pftrace");
    tracer_tests::simulated::write(&path, 0, program.script.cut_short());
    let audit = Traced { path, facts: Facts::parse("") }.json("audit");
    let finding = audit["findings"][0].to_string();
    assert!(finding.contains("sleeping, for 99.5 ms"), "{finding}");
}
