//! The examples in `--help`, for the commands that do not give their own.

pub const TRACER: &str = "Examples:
  tracer demo
  tracer run -o train.pftrace -- python train.py
  tracer summary train.pftrace
  LD_PRELOAD=$(tracer lib-path) ./app";

pub const METRICS: &str = "Examples:
  tracer metrics
  tracer metrics dram bytes
  tracer metrics --chip gh100 --all --format json";

pub const DEMO: &str = "Examples:
  tracer demo
  tracer demo -o first.pftrace && tracer summary first.pftrace";

pub const DOCTOR: &str = "Exit status: 0 if tracing works, 1 if a check failed.

Examples:
  tracer doctor
  tracer doctor --format json";

pub const LIB_PATH: &str = "Examples:
  LD_PRELOAD=$(tracer lib-path) ./app
  TRACER_OUTPUT=traces/ LD_PRELOAD=$(tracer lib-path) python train.py";

pub const INCLUDE_PATH: &str = r#"Example:
  cc app.c -I "$(tracer include-path)" "$(tracer lib-path)" -Wl,-rpath,"$(dirname "$(tracer lib-path)")""#;

pub const COMPLETIONS: &str = "Examples:
  source <(tracer completions bash)
  tracer completions zsh >_tracer";
