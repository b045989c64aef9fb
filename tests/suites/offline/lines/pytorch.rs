//! What needs no GPU, on each PyTorch of `TORCH_PYTHONS`. `scripts/test-pytorch` installs some.

use serde_json::json;
use tracer_tests::hazards::machine::Machine;
use tracer_tests::hazards::report;
use tracer_tests::reports::lines::place;
use tracer_tests::reports::{list, named, number};
use tracer_tests::{Facts, Run};

#[test]
#[ignore = "needs PyTorch: run scripts/test-pytorch"]
fn each_version_gives_modules_operators_and_inputs() {
    let machine = Machine::new(true);
    for python in std::env::var("TORCH_PYTHONS").unwrap().split_whitespace() {
        for (record, option) in
            [("default", ""), ("default", "profiled"), ("+operators", "profiled")]
        {
            let mut command = machine.python(python, "lines/on_cpu.py");
            command.arg(machine.step_library()).arg(option).env("TRACER_RECORD", record);
            let run = Run::preloaded(&mut command);
            let (case, trace) = (format!("{python} {record} {option}"), run.trace());
            assert!(
                run.status.success() && !run.stderr.contains("not recorded"),
                "{case}: {}",
                run.stderr
            );
            let summary = report("summary", &trace.path);
            let line = place("forward", "lines/on_cpu.py", "apply");
            let backward = format!(
                "select count(*) from timeline where @backward and @line glob '*{}'",
                &line["forward (".len()..]
            );
            trace.expect(&backward, 60);
            for (table, name, kernels) in [
                ("operators", "test::work", 120),
                ("modules", "layers", 120),
                ("modules", "layers.2", 60),
            ] {
                let row = named(&summary[table], name);
                assert!(
                    row["kernels"] == kernels && number(&row["backward_ns"]) > 0,
                    "{case}: {row}"
                );
            }
            if !option.is_empty() {
                assert_eq!(Facts::parse(&run.stdout).number("profiled"), 40, "{case}");
            }
            if record == "+operators" {
                let mut shapes: Vec<_> = list(&summary["operator_shapes"])
                    .iter()
                    .map(|row| json!([row["inputs"], row["calls"]]))
                    .collect();
                shapes.sort_by_key(ToString::to_string);
                assert_eq!(
                    json!(shapes),
                    json!([["f32[2,3]; [4,5]; true", 20], ["f32[2,3]; [6]; false", 20]]),
                    "{case}"
                );
            }
        }
    }
}

#[test]
#[ignore = "needs PyTorch: run scripts/test-pytorch"]
fn a_window_that_opens_while_pytorch_ends_does_not_call_it() {
    let machine = Machine::new(true);
    for python in std::env::var("TORCH_PYTHONS").unwrap().split_whitespace() {
        let mut command = machine.python(python, "lines/callbacks.py");
        command
            .arg(machine.step_library())
            .envs([("TRACER_EVERY", "2ms"), ("TRACER_DURATION", "1ms")]);
        Run::preloaded(&mut command).quiet();
    }
}

#[test]
#[ignore = "needs PyTorch: run scripts/test-pytorch"]
fn operators_are_not_followed_outside_a_window() {
    let machine = Machine::new(true);
    for python in std::env::var("TORCH_PYTHONS").unwrap().split_whitespace() {
        for (record, callbacks) in [("default", 1), ("production", 0)] {
            let mut command = machine.python(python, "lines/callbacks.py");
            let run =
                Run::preloaded(command.arg(machine.step_library()).env("TRACER_RECORD", record));
            assert_eq!(
                Facts::parse(&run.stdout).number("callbacks"),
                callbacks,
                "{python} {record}"
            );
        }
    }
}
