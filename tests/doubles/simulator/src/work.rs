//! Kernels and copies on their streams. A kernel runs for the nanoseconds in its one argument, but
//! for three names: `fault` faults, `gate` runs until the word that it points to is set, and
//! `relaunch` launches the graph that it is given.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};
use std::sync::Mutex;
use std::time::Duration;

use cupti_sys::*;

use crate::callbacks::api;
use crate::{activity, counters, driver, exported, graphs, lock, modules, now, zeroed};

const LAUNCH_FAILED: u32 = 719;
/// Of work that does nothing.
const SHORTEST_NS: u64 = 500;
/// The end of a gate that is still closed.
pub const OPEN_END: u64 = u64::MAX;

/// When the work on each stream of each context ends.
static BUSY: Mutex<BTreeMap<(usize, u32), u64>> = Mutex::new(BTreeMap::new());
/// The address of the word that the running gate waits for.
static GATE: Mutex<Option<usize>> = Mutex::new(None);

#[derive(Clone, Copy)]
pub enum Work {
    Kernel { function: usize, grid: u32, argument: u64, cluster: [u32; 3] },
    Copies { bytes: u64, count: u64 },
    Decompression { bytes: u64, count: u32 },
    Host(extern "C" fn(usize), usize),
}

/// What a record says about where its work came from.
#[derive(Clone, Copy, Default)]
pub struct Label {
    pub correlation: u32,
    pub stream: u32,
    pub graph: u32,
    pub node: u64,
    pub is_unreported: bool,
    /// Its record is made once it has run.
    pub is_late: bool,
}

/// Returns the start and the end.
fn occupy(stream: u32, nanoseconds: u64) -> (u64, u64) {
    let mut busy = lock(&BUSY);
    let until = busy.entry((driver::current().addr(), stream)).or_default();
    let start = now().max(*until);
    *until = start.saturating_add(nanoseconds.max(SHORTEST_NS));
    (start, *until)
}

pub fn poll_gate() {
    // SAFETY: the program keeps the word until the gate has ended.
    let is_open = |word: &mut usize| unsafe { (*word as *const u32).read_volatile() } != 0;
    if lock(&GATE).take_if(is_open).is_some() {
        let at = now();
        activity::end_open_kernels(at);
        lock(&BUSY).values_mut().filter(|end| **end == OPEN_END).for_each(|end| *end = at);
    }
}

/// For one stream, or for the current context.
pub fn wait(stream: Option<u32>) -> u32 {
    let is_awaited = |(context, id): &(usize, u32)| {
        *context == driver::current().addr() && stream.is_none_or(|stream| stream == *id)
    };
    loop {
        poll_gate();
        let until =
            lock(&BUSY).iter().filter(|(key, _)| is_awaited(key)).map(|(_, until)| *until).max();
        if until != Some(OPEN_END) {
            std::thread::sleep(Duration::from_nanos(until.unwrap_or(0).saturating_sub(now())));
            return if driver::has_faulted() { LAUNCH_FAILED } else { 0 };
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Runs it behind the other work on `stream`, and returns its start and its end.
pub fn run(work: Work, stream: u32, label: Label) -> (u64, u64) {
    let context = driver::current().addr() as u32;
    macro_rules! record {
        ($record:ident: $type:ty = $kind:expr, $span:expr) => {
            let mut $record: $type = zeroed();
            ($record.kind, ($record.start, $record.end)) = ($kind, $span);
            ($record.contextId, $record.streamId) = (context, label.stream);
            $record.correlationId = label.correlation;
        };
    }
    match work {
        Work::Kernel { function, grid, argument, cluster } => {
            // SAFETY: a function's handle is its name.
            let name = unsafe { CStr::from_ptr(function as *const c_char) }.to_bytes();
            // The kernels that this one launches take the lock themselves.
            let _launching = (name != b"relaunch").then(|| activity::LAUNCHING.read());
            let span = match name {
                b"gate" => {
                    let span = occupy(stream, OPEN_END);
                    *lock(&GATE) = Some(argument as usize);
                    span
                }
                b"relaunch" => occupy(stream, 0),
                _ => occupy(stream, argument),
            };
            if name == b"fault" {
                driver::fault();
            } else if name == b"relaunch" {
                graphs::run_unreported(argument as usize, stream);
            }
            record!(kernel: CUpti_ActivityKernel8 = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, span);
            (kernel.name, kernel.graphId, kernel.graphNodeId) =
                (modules::reported_name(function), label.graph, label.node);
            [kernel.gridX, kernel.gridY, kernel.gridZ] = [grid as i32, 1, 1];
            [kernel.blockX, kernel.blockY, kernel.blockZ] = [1; 3];
            [kernel.clusterX, kernel.clusterY, kernel.clusterZ] = cluster;
            counters::ran(&mut kernel);
            match label {
                Label { is_unreported: true, .. } => {}
                Label { is_late: true, .. } => activity::late_kernel(kernel),
                _ => activity::kernel(kernel),
            }
            span
        }
        Work::Copies { bytes, count } => {
            record!(copy: CUpti_ActivityMemcpy6 = CUPTI_ACTIVITY_KIND_MEMCPY, occupy(stream, bytes / 50));
            (copy.bytes, copy.copyCount, copy.copyKind) =
                (bytes, count, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD as u8);
            (copy.srcKind, copy.dstKind) =
                (CUPTI_ACTIVITY_MEMORY_KIND_PINNED as u8, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE as u8);
            activity::add(copy.kind, copy, None);
            (copy.start, copy.end)
        }
        Work::Decompression { bytes, count } => {
            record!(batch: CUpti_ActivityMemDecompress = CUPTI_ACTIVITY_KIND_MEM_DECOMPRESS, occupy(stream, 0));
            (batch.sourceBytes, batch.numberOfOperations) = (bytes, count);
            activity::add(batch.kind, batch, None);
            (batch.start, batch.end)
        }
        Work::Host(function, argument) => {
            function(argument);
            occupy(stream, 0)
        }
    }
}

/// Runs it, or adds it to the graph that `stream` is being captured into.
fn submit(work: Work, stream: CUstream, correlation: u32) -> u32 {
    let stream = driver::stream_id(stream);
    if !graphs::capture(stream, work) {
        run(work, stream, Label { correlation, stream, ..Label::default() });
    }
    0
}

exported! {
    fn cuLaunchKernel(function: *mut c_char, grid: u32, _: u32, _: u32, _: u32, _: u32, _: u32, _: u32, stream: CUstream, arguments: &&u64, _: usize) {
        let launch = cuLaunchKernel_params { f: function.cast(), hStream: stream, ..zeroed() };
        let kernel = Work::Kernel { function: function as usize, grid, argument: **arguments, cluster: [0; 3] };
        api(c"cuLaunchKernel", launch, function, |correlation| submit(kernel, stream, correlation))
    }
    fn cuLaunchKernelEx(config: &CUlaunchConfig, function: *mut c_char, arguments: &&u64, _: usize) {
        let mut cluster = [0; 3];
        for index in 0..config.numAttrs as usize {
            // SAFETY: there are that many, and the id says which member is set.
            unsafe {
                let CUlaunchAttribute { id, value, .. } = *config.attrs.add(index);
                if id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION {
                    cluster = [value.clusterDim.x, value.clusterDim.y, value.clusterDim.z];
                }
            }
        }
        let launch = cuLaunchKernelEx_params { config, f: function.cast(), ..zeroed() };
        let kernel = Work::Kernel { function: function as usize, grid: config.gridDimX, argument: **arguments, cluster };
        api(c"cuLaunchKernelEx", launch, function, |correlation| submit(kernel, config.hStream, correlation))
    }
    fn cuLaunchHostFunc(stream: CUstream, function: extern "C" fn(usize), argument: usize) {
        api(c"cuLaunchHostFunc", stream, std::ptr::null(), |correlation| submit(Work::Host(function, argument), stream, correlation))
    }
    fn cuMemcpyBatchAsync_v2(_: usize, _: usize, sizes: *const usize, count: usize, _: usize, _: usize, _: usize, stream: CUstream) {
        // SAFETY: there is a size for each copy.
        let bytes = unsafe { std::slice::from_raw_parts(sizes, count) }.iter().sum::<usize>() as u64;
        let arguments = cuMemcpyBatchAsync_v2_params { hStream: stream, ..zeroed() };
        let copies = Work::Copies { bytes, count: count as u64 };
        api(c"cuMemcpyBatchAsync_v2", arguments, std::ptr::null(), |correlation| submit(copies, stream, correlation))
    }
    // Each block has 1,000 bytes.
    fn cuMemBatchDecompressAsync(_: *const c_void, count: u32, _: u32, _: usize, stream: CUstream) {
        let batch = Work::Decompression { bytes: 1000 * u64::from(count), count };
        api(c"cuMemBatchDecompressAsync", (), std::ptr::null(), |correlation| submit(batch, stream, correlation))
    }
}
