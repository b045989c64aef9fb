//! Samples in Perfetto, flame graphs, pprof and Parquet.

use std::io::Read;

use tracer_events::Event;
use tracer_events::ThreadState::{Running, Sleeping};
use tracer_tests::Trace;
use tracer_tests::reports::Traced;
use tracer_tests::script::at;

use super::blame::{Made, spend, stalling};

/// In each of 20 steps, it runs for 6 ms and sleeps for 3.
fn made() -> Made {
    stalling(&[
        (6000, &[(7, Running, "en;code@/w/data.py:14 main@/w/a.py:2")]),
        (3000, &[(7, Sleeping, "main@/w/a.py:3")]),
    ])
}

#[test]
fn perfetto_has_each_sample_with_its_stack() {
    Trace::load(&made().traced.path).expect(
        "select leaf.name, caller.name, count(*) from perf_sample join thread using (utid)
         join stack_profile_callsite site on site.id = callsite_id join stack_profile_frame leaf on leaf.id = site.frame_id
         join stack_profile_callsite up on up.id = site.parent_id join stack_profile_frame caller on caller.id = up.frame_id
         where tid = 7 group by 1, 2",
        "[running]|en;code (data.py:14)|120\n[sleeping]|main (a.py:3)|60",
    );
}

#[test]
fn flame_graphs_weigh_by_cpu_time_or_by_idle_time() {
    let made = made();
    let milliseconds = |flags: &str| {
        let run = made.traced.run(&format!("export {flags} -o time.folded"));
        let text = std::fs::read_to_string(run.path("time.folded")).expect(&run.stderr);
        let line = |line: &str| {
            line.rsplit_once(' ').map(|(stack, time)| {
                format!("{stack} {}", time.parse::<u64>().unwrap() / 1_000_000)
            })
        };
        text.lines().flat_map(line).collect::<Vec<_>>()
    };
    let running = "main (a.py:2);en,code (data.py:14);[running]";
    assert_eq!(milliseconds("--flame-graph cpu"), [format!("{running} 120")]);
    assert_eq!(
        milliseconds("--flame-graph idle --steps 3-4"),
        [format!("{running} 12"), "main (a.py:3);[sleeping] 6".into()]
    );

    let refused = Traced::stored("streams").run("export --flame-graph cpu -o time.svg");
    assert!(refused.status.code() == Some(2) && refused.stderr.contains("no samples of the host"));
}

/// The values of one field, from a decoder that knows no schema.
fn fields(message: &[u8], number: u32) -> Vec<Vec<u8>> {
    use protobuf::Message;
    let decoded = protobuf::well_known_types::empty::Empty::parse_from_bytes(message).unwrap();
    let values = decoded.special_fields.unknown_fields().iter().filter(|(own, _)| *own == number);
    values
        .map(|(_, value)| match value {
            protobuf::UnknownValueRef::LengthDelimited(bytes) => bytes.to_vec(),
            other => panic!("{other:?}"),
        })
        .collect()
}

fn pprof(made: &Made) -> Vec<u8> {
    let (run, mut profile) = (made.traced.run("export --format pprof -o host.pb.gz"), Vec::new());
    flate2::read::GzDecoder::new(std::fs::File::open(run.path("host.pb.gz")).unwrap())
        .read_to_end(&mut profile)
        .unwrap();
    profile
}

#[test]
fn a_pprof_profile_has_both_times() {
    let profile = pprof(&made());
    assert_eq!(fields(&profile, 6)[..4], ["", "cpu", "nanoseconds", "gpu_idle"].map(Vec::from));
    let mut sums = [0; 2];
    for sample in fields(&profile, 2) {
        let packed = fields(&sample, 2).concat();
        let mut values = protobuf::CodedInputStream::from_bytes(&packed);
        sums = sums.map(|sum| sum + values.read_int64().unwrap());
    }
    assert_eq!(sums.map(|sum| sum / 1_000_000), [120, 180]);
}

/// A second goes unrecorded before every fifth step.
fn in_windows(parts: &[&str]) -> Made {
    super::blame::made(0, |program, step| {
        if step == 1 {
            program.script.process.recorded.extend(parts.iter().map(|part| part.to_string()));
        } else if step % 5 == 0 {
            let (from, to) = (at(program.now), at(program.now + 1_000_000));
            program.script.add(Event::Pause(from)).add(Event::Resume(to));
            program.work(1_000_000);
        }
        spend(program, 6000, &[(7, Running, "main@/w/a.py:2")]);
    })
}

#[test]
fn times_from_a_sample_of_the_run_say_so() {
    const SAMPLE: &str = "a sample of the run";
    let (whole, sampled, production) = (made(), in_windows(&[]), in_windows(&["between-windows"]));
    let is_marked = |made: &Made, subject: &str| {
        let run = made.traced.run(&format!("export --flame-graph {subject} -o time.svg"));
        std::fs::read_to_string(run.path("time.svg")).expect(&run.stderr).contains(SAMPLE)
    };
    let all = [&whole, &sampled, &production];
    assert_eq!(all.map(|made| is_marked(made, "idle")), [false, true, true]);
    // That level samples the host between the windows too.
    assert_eq!(all.map(|made| is_marked(made, "cpu")), [false, true, false]);

    let has_comment = |made: &Made| {
        let strings = fields(&pprof(made), 6);
        strings.iter().any(|text| text.ends_with(SAMPLE.as_bytes()))
    };
    assert_eq!(all.map(has_comment), [false, true, true]);
    let warns = |made: &Made| {
        made.traced.run("export --format chrome -o json").stderr.contains("capture windows")
    };
    assert_eq!(all.map(warns), [false, true, true]);
}
