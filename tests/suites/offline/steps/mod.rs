//! Steps, and what the reports say by them. The made-up programs' right figures follow from how
//! they are written, and the real ones' from their scripts and from Perfetto's trace processor.

mod comparing;
mod filters;
mod finding;
mod production;
pub mod real;
mod reporting;
mod rules;
mod sampled;

use serde_json::Value;
use tracer_tests::program::Program;

use crate::scripted::Folder;

const US: u64 = 1000;

fn folder(programs: &[&Program]) -> Folder {
    Folder::of(&programs.iter().map(|program| &program.script).collect::<Vec<_>>())
}

fn steps(program: &Program) -> Value {
    folder(&[program]).json("summary .")["steps"].take()
}

/// Loads a model, and runs `step` so many times.
fn looping(count: u64, mut step: impl FnMut(&mut Program, u64) -> &mut Program) -> Program {
    let mut program = Program::python();
    program.load_model().repeat(count, |program, index| _ = step(program, index));
    program
}
