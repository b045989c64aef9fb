//! The hazard programs, on the real driver.

use std::process::Command;

use tracer_tests::hazards::machine::Machine;
use tracer_tests::{Run, consistent, nvcc};

use crate::shared;

fn real(hazard: fn(&Machine)) {
    shared(|| hazard(&Machine::new(false)));
}

tracer_tests::test_each_hazard!(
    #[ignore = "needs a GPU: run scripts/test-gpu"]
    real
);

#[test]
#[ignore = "needs a GPU: run scripts/test-gpu"]
fn threads_may_launch_through_the_runtime_during_exit() {
    let folder = tempfile::tempdir().unwrap();
    let program = nvcc("launching_at_exit.cu", &[], folder.path());
    let rounds = |(level, arguments): (&str, &[&str])| {
        for round in 0..25 {
            let mut command = Command::new(&program);
            let run =
                shared(|| Run::preloaded(command.args(arguments).env("TRACER_RECORD", level)));
            assert_eq!(
                (run.status.code(), &*run.stderr),
                (Some(7), ""),
                "{level} {arguments:?}, round {round}"
            );
            // What is launched as a window opens can lack its call.
            if round == 0 && arguments.is_empty() {
                consistent(&run.trace());
            }
        }
    };
    let cases =
        [("default", &[][..]), ("default", &[]), ("production", &[]), ("production", &["window"])];
    std::thread::scope(|scope| cases.map(|case| _ = scope.spawn(move || rounds(case))));
}

#[test]
#[ignore = "needs a GPU: run scripts/test-gpu"]
fn a_destructor_may_wait_for_a_thread_that_launches_through_the_runtime() {
    let folder = tempfile::tempdir().unwrap();
    let program = nvcc("joining_at_exit.cu", &[], folder.path());
    for level in ["default", "production"].repeat(3) {
        let run = shared(|| Run::preloaded(Command::new(&program).env("TRACER_RECORD", level)));
        assert_eq!((run.status.code(), &*run.stdout, &*run.stderr), (Some(7), "joined=1\n", ""));
    }
}

mod alone {
    use super::*;

    fn by_itself(hazard: fn(&Machine)) {
        crate::alone(|| hazard(&Machine::new(false)));
    }

    tracer_tests::test_each_hazard!(alone #[ignore = "needs a GPU: run scripts/test-gpu"] by_itself);
    tracer_tests::test_each_hazard!(slow #[ignore = "needs a GPU: run scripts/test-gpu"] by_itself);
}
