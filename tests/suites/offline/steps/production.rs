//! Steps at the level `production`, which has no kernels. The real traces are read as if they had been made at it.

use std::collections::HashMap;

use tracer_analysis::model::{BETWEEN_WINDOWS, Reading};
use tracer_analysis::summary::{StepReport, Summariser};
use tracer_analysis::{Filter, ProcessAnalysis};
use tracer_events::{Event, Timestamp};
use tracer_tests::reports::{Traced, assert_near};
use tracer_tests::script::Script;

/// At that level, the stack of a copy is on its call, and not only on its work.
fn steps_of_host(events: Vec<Event>) -> Option<StepReport> {
    let site = |event: &Event| match event {
        Event::OpDetails(details) => {
            Some((details.correlation, details.site.as_ref()?.stack.clone()))
        }
        _ => None,
    };
    let (stacks, mut open) =
        (events.iter().filter_map(site).collect::<HashMap<_, _>>(), HashMap::new());
    let mut analysis = ProcessAnalysis::new(Filter::default()).with_reading(Reading::WholeRun);
    for mut event in events {
        match &mut event {
            Event::Process(process) => process.recorded.push(BETWEEN_WINDOWS.into()),
            Event::CallBegin(call) => {
                let stack = call.launches.and_then(|launch| stacks.get(&launch.correlation));
                open.extend(stack.map(|stack| (call.thread, stack)));
            }
            Event::CallEnd(call) => {
                if let Some(stack) = open.remove(&call.thread) {
                    call.args.get_or_insert_default().stack = Some(stack.to_string().into());
                }
            }
            _ => {}
        }
        analysis.add(event);
    }
    let mut summariser = Summariser::new(Timestamp(0), None);
    summariser.add(0, &analysis.finish());
    summariser.finish_full().steps
}

fn of_stored(name: &str) -> Option<StepReport> {
    steps_of_host(
        tracer_tests::events(&Traced::stored(name).path).map(|(_, event)| event).collect(),
    )
}

#[test]
fn a_loop_that_copies_or_waits_in_each_turn_has_its_steps() {
    // The counts are the scripts'. One step lacks an end.
    for (name, count) in [
        ("finetune", 20),
        ("jax-recompile", 60),
        ("loop-kmeans", 30),
        ("loop-triton", 40),
        ("loop-input-inline", 60),
        ("loop-input-fork", 60),
    ] {
        let steps = of_stored(name).unwrap();
        assert_eq!((steps.count, steps.has_gpu_work), (count - 1, false), "{name}");
        let on_gpu = &Traced::stored(name).json("summary")["steps"]["median_ns"];
        assert_near(on_gpu, steps.median_ns as i64, 2);
    }
}

#[test]
fn no_other_pace_is_taken_for_the_step() {
    // Two only launch kernels, after a set-up that repeats. The others have no stacks to tell their copies apart.
    for name in ["loop-flax", "lines-transformer", "finetune-slow", "loop-resnet", "lora", "torch"]
    {
        assert_eq!(of_stored(name).map(|steps| steps.median_ns), None, "{name}");
    }
}

const UNEVEN_MS: [u64; 10] = [30, 400, 90, 250, 100, 330, 150, 120, 420, 160];

/// Each loop has its thread, its call, and some phases of so many turns of so many milliseconds. Thread 7 is the main one.
type Loop<'a> = (u32, &'a str, &'a [(u64, u64)]);

#[test]
fn the_step_is_the_main_threads_innermost_loop_that_fills_most_time() {
    const WAIT: &str = "cudaStreamSynchronize";
    const OTHER: &str = "cudaEventSynchronize";
    let serving =
        Vec::from_iter(UNEVEN_MS.repeat(4).into_iter().flat_map(|wait| [(1, wait), (19, 4)]));
    let cases: [(&str, &[Loop], u64, u64); 7] = [
        ("serves requests", &[(7, WAIT, &serving)], 799, 4),
        ("logs every tenth", &[(7, WAIT, &[(100, 20)]), (7, OTHER, &[(10, 200)])], 99, 20),
        (
            "evaluates at the end",
            &[(7, WAIT, &[(80, 20)]), (7, OTHER, &[(1, 1600), (400, 3)])],
            79,
            20,
        ),
        ("slows down", &[(7, WAIT, &[(150, 10), (60, 40)])], 209, 10),
        ("has a monitor", &[(7, WAIT, &[(50, 50)]), (8, WAIT, &[(500, 5)])], 49, 50),
        (
            "has workers that take turns",
            &[(8, WAIT, &[(25, 60)]), (9, WAIT, &[(1, 30), (24, 60)])],
            49,
            30,
        ),
        ("waits in bursts", &[(7, WAIT, &[(1, 95), (5, 1)].repeat(30))], 29, 100),
    ];
    for (name, loops, count, milliseconds) in cases {
        let mut script = Script::default();
        for &(thread, call, phases) in loops {
            let turns =
                phases.iter().flat_map(|&(turns, length)| (0..turns).map(move |_| length * 1000));
            turns.fold(0, |now, length| {
                script.on(thread).call(
                    call,
                    now + length - 10 - call.len() as u64 * 10,
                    now + length - call.len() as u64 * 10,
                );
                now + length
            });
        }
        script.events.sort_by_key(|event| event.span().map(|span| span.start));
        let steps = steps_of_host(script.whole().collect()).expect(name);
        assert_eq!(
            (steps.count, (steps.median_ns + 500_000) / 1_000_000),
            (count, milliseconds),
            "{name}"
        );
    }
}

#[test]
fn quick_waits_in_uneven_bursts_are_no_steps() {
    let (mut script, mut now) = (Script::default(), 0);
    for pause in UNEVEN_MS.repeat(4) {
        now += pause * 1000;
        for _ in 0..20 {
            script.call("cudaStreamSynchronize", now, now + 50);
            now += 100;
        }
    }
    assert!(steps_of_host(script.whole().collect()).is_none());
}
