//! Traces of ranks that never ran, written straight from events.

use std::path::Path;

use tracer_events::*;
use viewer_export::Writer;

pub const EPOCH: Timestamp = Timestamp(1_800_000_000_000_000_000);
pub const STEP_NS: u64 = 1_000_000;

/// Step `n` is the range `step n`, in the `n`th millisecond. Its one kernel is launched in it, and
/// runs for 100 µs in the middle of the next. Each rank has a host of its own, and pid 7.
pub fn rank(rank: u32, steps: u64) -> impl Iterator<Item = Event> {
    let (thread, context) = (ThreadId(7), ContextId(1));
    let place = Place { device: DeviceId(0), context, stream: StreamId(7) };
    let process = Process {
        pid: 7,
        name: "app".into(),
        host: format!("node{rank}"),
        rank: Some(rank),
        started: EPOCH,
        recorded: vec!["gpu".into(), "nvtx".into()],
        clock_error_ns: Some(1000 * u64::from(rank)),
        ..Process::default()
    };
    let creation = Span::new(EPOCH, EPOCH);
    let beginning = [
        Event::Process(Box::new(process)),
        Event::Thread { id: thread, name: "app".into() },
        Event::Context(Context {
            id: context,
            device: place.device,
            kind: ContextKind::Primary,
            creator: Some(thread),
            creation,
            mps: false,
            stack: None,
        }),
    ];
    let shape = Shape {
        grid: [rank + 1, 1, 1],
        block: [1; 3],
        registers: 8,
        static_shared_bytes: 0,
        dynamic_shared_bytes: 0,
        local_bytes: 0,
    };
    let (call, kernel): (Name, Name) = ("cuLaunchKernel".into(), "work".into());
    let step = move |step: u64| {
        let at = |microseconds: u64| EPOCH.plus(step * STEP_NS + microseconds * 1000);
        let correlation = CorrelationId(step + 1);
        let name = format!("step {step}").into();
        [
            Event::Push(Annotation {
                thread,
                at: at(100),
                name,
                domain: None,
                category: None,
                payload: None,
            }),
            Event::CallBegin(CallBegin {
                thread,
                at: at(200),
                name: call.clone(),
                launches: Some(Launches { correlation, arrows: 1 }),
            }),
            Event::CallEnd(CallEnd { thread, at: at(210), args: None }),
            Event::Pop { thread, at: at(300), domain: None },
            Event::Gpu(GpuOp {
                place,
                span: Span::new(at(1500), at(1600)),
                shifted_ns: 0,
                correlation,
                arrow: 0,
                thread: Some(thread),
                node: None,
                work: Work::Kernel(Kernel { name: kernel.clone(), shape, occupancy: None }),
            }),
            Event::Watermark(at(1000)),
        ]
    };
    let at = EPOCH.plus((steps + 1) * STEP_NS);
    let totals = Totals { contexts: 1, kernels: steps, ..Totals::default() };
    let ending = [
        Event::ContextEnd { context, at, thread: None, how: ContextEnding::Exit },
        Event::End(End { at, totals, ..End::default() }),
    ];
    beginning.into_iter().chain((0..steps).flat_map(step)).chain(ending)
}

pub fn write(path: &Path, key: u32, events: impl IntoIterator<Item = Event>) {
    let key = ProcessKey((u64::from(key) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let mut writer = Writer::new(std::fs::File::create(path).unwrap(), key);
    events.into_iter().for_each(|event| writer.write(&event).unwrap());
    writer.flush().unwrap();
}

/// Writes `rankN.pftrace` for each.
pub fn job(folder: &Path, ranks: u32, steps: u64) {
    for number in 0..ranks {
        write(&folder.join(format!("rank{number}.pftrace")), number, rank(number, steps));
    }
}
