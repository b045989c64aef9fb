//! The level `production` until its first window, when wrappers of the driver stand in for CUPTI.

use tracer_events::{Event, Omitted};

use super::machine::Machine;
use super::{omitted, report, whole};
use crate::reports::lines::place;
use crate::{Facts, Run, Trace, built, complete};

const PRODUCTION: (&str, &str) = ("TRACER_RECORD", "production");
/// Only CUPTI sees the runtime's calls.
const GRAPH_LAUNCHES: &str =
    "select sum(name = 'cuGraphLaunch'), sum(name = 'cudaGraphLaunch') from slice";
const SMALL_BLOCKS: &str = "select cast(@bytes as int) as bytes, @context, @kind from timeline
    where name = 'Alloc' and cast(@bytes as int) < 100 order by ts";

fn on_request(machine: &Machine, extra: &str, variables: &[(&str, &str)]) -> Run {
    let plugin = machine.build_as("plugins", "late.so", &["-shared", "-fPIC", "-DNAME=late"]);
    let line = format!("on_request {} {extra}", plugin.display());
    machine.preloaded(&line, &[&[PRODUCTION], variables].concat())
}

/// The GPU, and each context with how it began and ended.
pub fn inventory(trace: &Trace) -> Vec<String> {
    let describe = |(_, event)| match event {
        Event::Device(device) => Some(format!("{device:?}")),
        Event::Context(context) => {
            Some(format!("{:?}", (context.id, context.device, context.kind)))
        }
        Event::ContextEnd { context, how, .. } => Some(format!("{:?}", (context, how))),
        _ => None,
    };
    let mut facts: Vec<_> = trace.events().into_iter().filter_map(describe).collect();
    facts.sort();
    facts
}

pub fn wrappers_see_what_cupti_would_and_hand_over_to_it(machine: &Machine) {
    let runs =
        [&[][..], &[("TRACER_START", "api")]].map(|set| on_request(machine, "", set).quiet());
    let [wrapped, planned] = runs.each_ref().map(whole);
    wrapped.expect(GRAPH_LAUNCHES, "10|12");
    planned.expect(GRAPH_LAUNCHES, "0|22");
    assert_eq!([omitted(&wrapped), omitted(&planned)], [vec![Omitted::GraphLines], vec![]]);
    assert_eq!(inventory(&wrapped), inventory(&planned));

    wrapped.expect(&format!("select group_concat(bytes, '') from ({SMALL_BLOCKS})"), "123456");
    let streams = "select distinct @context, @stream from timeline where name like '%StreamSynchronize' or category = 'kernel'";
    let occupancy = "select count(*), min(@occupancy), min(@occupancy_limit) from timeline where category = 'kernel'";
    for query in [SMALL_BLOCKS, streams, occupancy] {
        wrapped.expect(query, planned.rows(query).join("\n"));
    }
    let churned = Facts::parse(&runs[0].stdout).number("churned");
    wrapped.expect(
        "select sum(name = 'Alloc'), sum(name = 'Free') from timeline where cast(@bytes as int) = 4096",
        format!("{churned}|{churned}"),
    );
    wrapped.expect(
        "select count(distinct slice_out), count(*) from flow join slice op on op.id = slice_in where op.category = 'kernel'",
        "7|35",
    );
    let linked = place("allocate_in_every_way", "hazards/on_request.c", "linked");
    assert!(report("summary", &wrapped.path)["memory"].to_string().contains(&linked), "{linked}");
}

pub fn what_wrappers_cannot_follow_starts_cupti_or_is_said(machine: &Machine) {
    for extra in ["old"].into_iter().chain(machine.is_simulated.then_some("new")) {
        let run = on_request(machine, extra, &[]);
        run.said_once(&["CUPTI runs between windows too", "a version of cuMemAlloc"]);
        whole(&run).expect(GRAPH_LAUNCHES, "0|22");
    }

    let runs =
        [&[][..], &[("TRACER_START", "api")]].map(|set| on_request(machine, "reset", set).quiet());
    let [wrapped, planned] = runs.each_ref().map(whole);
    wrapped.expect(GRAPH_LAUNCHES, "10|0");
    assert_eq!(inventory(&wrapped), inventory(&planned));

    let run = on_request(machine, "pool", &[]).quiet();
    let trace = run.trace();
    complete(&trace);
    trace.expect(GRAPH_LAUNCHES, "10|12");
    trace.expect(
        "select @kind from timeline where name = 'Alloc' and cast(@bytes as int) = 7",
        "pool",
    );
    assert_eq!(omitted(&trace), [Omitted::PoolSizes, Omitted::GraphLines]);
}

pub fn cupti_may_start_while_a_graph_is_captured(machine: &Machine) {
    let run = on_request(machine, "capturing", &[]).quiet();
    whole(&run).expect("select count(*) from slice where category = 'kernel'", 17 * 5);
}

pub fn threads_that_launch_make_way_for_cupti(machine: &Machine) {
    let run =
        machine.preloaded("launching_at_exit window", &[PRODUCTION, ("SIMULATED_FULL_QUEUE", "1")]);
    assert_eq!((run.status.code(), &*run.stderr), (Some(7), ""));
    run.trace().expect("select count(*) from slice where name = 'CUPTI start'", 1);
}

pub fn a_library_in_front_of_the_driver_is_left_alone(machine: &Machine) {
    let front = machine.build("in_front", &["-shared", "-fPIC"]);
    let plugin = machine.build_as("plugins", "late.so", &["-shared", "-fPIC", "-DNAME=late"]);
    let mut command = machine.command(&format!("on_request {}", plugin.display()));
    let preloads = format!("{} {}", built("libtracer.so").display(), front.display());
    let run = Run::new(command.env("LD_PRELOAD", preloads).envs([PRODUCTION]));
    run.said_once(&["CUPTI runs between windows too", "in front of cuCtxDestroy_v2"]);
    assert!(run.stdout.contains("in front\n"), "{}", run.stdout);
    whole(&run).expect(GRAPH_LAUNCHES, "0|22");
}
