//! The names of the environment variables.

pub const OUTPUT: &str = "TRACER_OUTPUT";
pub const RECORD: &str = "TRACER_RECORD";
pub const CUPTI: &str = "TRACER_CUPTI";
pub const START: &str = "TRACER_START";
pub const DELAY: &str = "TRACER_DELAY";
pub const DURATION: &str = "TRACER_DURATION";
pub const EVERY: &str = "TRACER_EVERY";
pub const RANGE: &str = "TRACER_RANGE";
pub const OCCURRENCES: &str = "TRACER_OCCURRENCES";
pub const RANKS: &str = "TRACER_RANKS";
pub const MAX_SIZE: &str = "TRACER_MAX_SIZE";
pub const KEEP: &str = "TRACER_KEEP";
pub const METRICS: &str = "TRACER_METRICS";
pub const SAMPLE_INTERVAL: &str = "TRACER_SAMPLE_INTERVAL";
pub const EXACT_KERNELS: &str = "TRACER_EXACT_KERNELS";
pub const EXACT_COUNT: &str = "TRACER_EXACT_COUNT";
pub const HOST_RATE: &str = "TRACER_HOST_RATE";
/// The reports read it too, so it has no flag.
pub const COMMUNICATION_KERNELS: &str = "TRACER_COMMUNICATION_KERNELS";
/// Those that choose hardware counters.
pub const COUNTING: [&str; 4] = [METRICS, SAMPLE_INTERVAL, EXACT_KERNELS, EXACT_COUNT];
/// Those that can keep a process from recording all that it does.
pub const NARROWING: [&str; 6] = [START, DELAY, DURATION, RANGE, OCCURRENCES, RANKS];
/// Those of the first release. [`all_variables`] has the later ones too.
pub const VARIABLES: [&str; 15] = [
    OUTPUT,
    RECORD,
    CUPTI,
    START,
    DELAY,
    DURATION,
    RANGE,
    OCCURRENCES,
    RANKS,
    MAX_SIZE,
    KEEP,
    METRICS,
    SAMPLE_INTERVAL,
    EXACT_KERNELS,
    EXACT_COUNT,
];

pub fn all_variables() -> Vec<&'static str> {
    [&VARIABLES[..], &[HOST_RATE, EVERY]].concat()
}
