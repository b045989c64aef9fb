//! What `tracer summary` and `tracer audit` must say about real programs. On a GPU each program is
//! traced anew; in CI its stored trace in `tests/data/traces` is read.

pub mod collectives;
pub mod counters;
pub mod kernel_lines;
pub mod lines;
pub mod rules;
pub mod summaries;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::{Facts, Run, built, repository};

/// A trace, and what its program and nsys printed.
pub struct Traced {
    pub path: PathBuf,
    pub facts: Facts,
}

/// Gives the trace of a case by its name, such as `idle` or `double-free.hit`.
pub type Source<'a> = &'a dyn Fn(&str) -> Traced;

impl Traced {
    pub fn in_folder(folder: &Path, name: &str) -> Self {
        let printed =
            std::fs::read_to_string(folder.join(format!("{name}.txt"))).unwrap_or_default();
        Self { path: folder.join(format!("{name}.pftrace")), facts: Facts::parse(&printed) }
    }

    pub fn stored(name: &str) -> Self {
        Self::in_folder(&repository("tests/data/traces"), name)
    }

    /// `arguments` are split at spaces.
    pub fn run(&self, arguments: &str) -> Run {
        Run::new(
            Command::new(built("tracer"))
                .args(arguments.split_whitespace())
                .arg(&self.path)
                .env("COLUMNS", "80"),
        )
    }

    pub fn json(&self, arguments: &str) -> Value {
        let run = self.run(&format!("{arguments} --format json"));
        serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{arguments}: {}", run.stderr))
    }
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

pub fn number(value: &Value) -> i64 {
    value.as_i64().unwrap_or_else(|| panic!("{value} is no number"))
}

pub fn named<'a>(rows: &'a Value, name: &str) -> &'a Value {
    let row = list(rows).iter().find(|row| row["name"] == name || row["short_name"] == name);
    row.unwrap_or_else(|| panic!("no {name} in {rows:#}"))
}

#[track_caller]
pub fn assert_near(value: &Value, expected: i64, percent: i64) {
    assert!(
        (number(value) - expected).abs() * 100 <= expected * percent,
        "wanted {expected} ± {percent} %, got {value}"
    );
}

/// Makes a test of each check, which calls `$run` with it.
#[macro_export]
macro_rules! test_each_report {
    (#[$attribute:meta] $run:ident) => {
        $crate::test_each_report!(#[$attribute] $run:
            rules::context_rules
            rules::memory_rules
            rules::speed_rules
            rules::failure_rules
            rules::paging_rule
            counters::sampled_counters_measure_known_traffic
            counters::exact_counters_agree_with_ncu
            counters::telemetry_gives_the_energy_and_accounts_for_memory
            kernel_lines::cuda_kernels_that_overlap_and_run_in_a_graph
            kernel_lines::triton_kernels
            collectives::ddp
            collectives::fsdp
            collectives::pipeline
            rules::healthy_samples_have_no_finding
            rules::healthy_frameworks_have_no_finding
            summaries::each_cause_of_idle_time_is_what_the_program_measured
            summaries::pytorch_gets_ranges_stacks_and_its_reserved_peak
            summaries::pytest_gets_a_range_for_each_test
        );
    };
    (#[$attribute:meta] $run:ident: $($module:ident::$name:ident)*) => {$(
        #[test]
        #[$attribute]
        fn $name() {
            $run($crate::reports::$module::$name);
        }
    )*};
}
