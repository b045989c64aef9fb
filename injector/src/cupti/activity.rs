//! Activity records, decoded by the prefix that all versions of CUPTI from 11.8 share.

use std::ffi::{CStr, c_char};

use cupti_sys::*;
use rustc_hash::FxHashMap;
use tracer_events::{
    ContextId, Device, DeviceId, Direction, GraphId, GraphNode, Memcpy, ModuleWork, ModuleWorkKind,
    Multiprocessor, Overhead, Paging, Place, Residence, Sample, Shape, Span, StreamId, ThreadId,
    Timestamp, Work,
};

/// CUPTI 12.4, whose JIT records name their thread.
const JIT_THREADS_FROM: u32 = 22;
/// Values of `CUfunc_cache`.
const PREFERS_CACHE: u32 = 2;
const PREFERS_EQUAL: u32 = 3;
const MAX_NAME_BYTES: usize = 32 << 10;

pub enum Activity {
    Gpu(RawOp),
    Device(Box<Device>, Multiprocessor),
    Paging(Paging),
    Samples(Vec<Sample>),
    Module(ModuleWork),
    Overhead(Overhead),
    Pool { at: Timestamp, device: DeviceId, address: u64, news: PoolNews },
}

impl Activity {
    /// How many records it counts as.
    pub fn weight(&self) -> usize {
        if let Self::Samples(samples) = self { samples.len() } else { 1 }
    }
}

/// A GPU operation as CUPTI reports it: no thread, a mangled name and perhaps no times.
pub struct RawOp {
    pub place: Place,
    pub start: Timestamp,
    pub end: Timestamp,
    pub correlation: u32,
    pub node: Option<GraphNode>,
    pub work: RawWork,
}

pub enum RawWork {
    Kernel(RawKernel),
    Other(Work),
}

pub struct RawKernel {
    /// Equal names have equal addresses.
    pub mangled: &'static str,
    pub shape: Shape,
    /// The percentage of a multiprocessor's shared memory that it prefers.
    pub carve_out: u8,
}

#[derive(Clone, Copy)]
pub enum PoolNews {
    /// The program took (positive) or gave back bytes, and the pool now has `size`.
    Used {
        change: i64,
        size: u64,
    },
    Resized(u64),
    Destroyed,
    /// The driver's memory for graphs grew or shrank.
    GraphMemory(i64),
}

#[derive(Default)]
pub struct Decoder {
    /// By content: CUPTI may reuse a name's address once its module is unloaded. The copies are
    /// leaked, as CUPTI leaks its own, so that no count of references bounces between threads.
    names: FxHashMap<Box<[u8]>, &'static str>,
}

/// The fields that kernel, copy and memset records all have.
macro_rules! raw_op {
    ($record:ident, $work:expr) => {
        Activity::Gpu(RawOp {
            place: place($record.deviceId, $record.contextId, $record.streamId),
            start: Timestamp($record.start),
            end: Timestamp($record.end),
            correlation: $record.correlationId,
            node: ($record.graphNodeId != 0).then(|| GraphNode {
                graph: GraphId($record.graphId),
                index: $record.graphNodeId as u32,
            }),
            work: $work,
        })
    };
}

macro_rules! memcpy {
    ($record:ident, $peers:expr) => {
        raw_op!(
            $record,
            RawWork::Other(Work::Memcpy(Memcpy {
                direction: direction($record.copyKind),
                bytes: $record.bytes,
                source: residence($record.srcKind),
                target: residence($record.dstKind),
                peers: $peers,
            }))
        )
    };
}

impl Decoder {
    /// # Safety
    /// `record` must be a record of CUPTI `version`, whose names are still valid.
    pub unsafe fn decode(
        &mut self,
        record: *const CUpti_Activity,
        version: u32,
    ) -> Option<Activity> {
        // SAFETY: `kind` says which struct it is, and each is read in its oldest, shortest version.
        unsafe {
            match (*record).kind {
                CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => Some(self.kernel(&*record.cast())),
                CUPTI_ACTIVITY_KIND_MEMCPY => {
                    let copy: &CUpti_ActivityMemcpy5 = &*record.cast();
                    Some(memcpy!(copy, None))
                }
                CUPTI_ACTIVITY_KIND_MEMCPY2 => {
                    let copy: &CUpti_ActivityMemcpyPtoP4 = &*record.cast();
                    Some(memcpy!(
                        copy,
                        Some((DeviceId(copy.srcDeviceId), DeviceId(copy.dstDeviceId)))
                    ))
                }
                CUPTI_ACTIVITY_KIND_MEMSET => {
                    let set: &CUpti_ActivityMemset4 = &*record.cast();
                    Some(raw_op!(
                        set,
                        RawWork::Other(Work::Memset { bytes: set.bytes, value: set.value })
                    ))
                }
                CUPTI_ACTIVITY_KIND_GRAPH_TRACE => Some(graph(&*record.cast())),
                CUPTI_ACTIVITY_KIND_DEVICE => self.device(&*record.cast()),
                CUPTI_ACTIVITY_KIND_MEMORY2 => memory(&*record.cast()),
                CUPTI_ACTIVITY_KIND_MEMORY_POOL => pool(&*record.cast()),
                CUPTI_ACTIVITY_KIND_OVERHEAD => overhead(&*record.cast()),
                CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER => {
                    super::paging::decode(&*record.cast()).map(Activity::Paging)
                }
                CUPTI_ACTIVITY_KIND_JIT => jit(record.cast(), version),
                _ => None,
            }
        }
    }

    /// # Safety
    /// `name` must be null or a C string.
    unsafe fn name(&mut self, name: *const c_char) -> &'static str {
        if name.is_null() {
            return "(unnamed)";
        }
        // SAFETY: as the caller vouches.
        let bytes = unsafe { CStr::from_ptr(name) }.to_bytes();
        if let Some(known) = self.names.get(bytes) {
            return known;
        }
        let name: &'static str = bounded(bytes).into_owned().leak();
        self.names.insert(bytes.into(), name);
        name
    }

    unsafe fn kernel(&mut self, record: &CUpti_ActivityKernel8) -> Activity {
        // SAFETY: the record's names are valid.
        let mangled = unsafe { self.name(record.name) };
        let shape = Shape {
            grid: [record.gridX, record.gridY, record.gridZ].map(|size| size as u32),
            block: [record.blockX, record.blockY, record.blockZ].map(|size| size as u32),
            registers: record.registersPerThread.into(),
            static_shared_bytes: record.staticSharedMemory as u32,
            dynamic_shared_bytes: record.dynamicSharedMemory as u32,
            local_bytes: record.localMemoryPerThread,
        };
        // SAFETY: the byte holds the requested cache configuration in its low four bits.
        let carve_out = match u32::from(unsafe { record.cacheConfig.both } & 0xf) {
            _ if record.isSharedMemoryCarveoutRequested != 0 => {
                record.sharedMemoryCarveoutRequested
            }
            PREFERS_CACHE => 0,
            PREFERS_EQUAL => 50,
            _ => 100,
        };
        raw_op!(record, RawWork::Kernel(RawKernel { mangled, shape, carve_out }))
    }

    unsafe fn device(&mut self, record: &CUpti_ActivityDevice4) -> Option<Activity> {
        let (prefix, uuid) = match record.isMigEnabled {
            0 => ("GPU", record.uuid),
            _ => ("MIG", record.migUuid),
        };
        let mut text = prefix.to_owned();
        for (index, byte) in uuid.bytes.into_iter().enumerate() {
            let dash = if [0, 4, 6, 8, 10].contains(&index) { "-" } else { "" };
            text += &format!("{dash}{byte:02x}");
        }
        let device = Device {
            id: DeviceId(record.id),
            uuid: text,
            // SAFETY: the record's names are valid.
            name: unsafe { self.name(record.name) }.to_string(),
            compute_capability: (record.computeCapabilityMajor, record.computeCapabilityMinor),
            multiprocessors: record.numMultiprocessors,
            memory_bytes: record.globalMemorySize,
        };
        let multiprocessor = Multiprocessor {
            capability_major: record.computeCapabilityMajor,
            warps: record.maxWarpsPerMultiprocessor,
            blocks: record.maxBlocksPerMultiprocessor,
            registers: record.maxRegistersPerMultiprocessor,
            shared_bytes: record.maxSharedMemoryPerMultiprocessor,
        };
        (record.isCudaVisible != 0).then(|| Activity::Device(Box::new(device), multiprocessor))
    }
}

pub fn bounded(name: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(&name[..name.len().min(MAX_NAME_BYTES)])
}

fn place(device: u32, context: u32, stream: u32) -> Place {
    Place { device: DeviceId(device), context: ContextId(context), stream: StreamId(stream) }
}

fn direction(kind: u8) -> Direction {
    match kind.into() {
        CUPTI_ACTIVITY_MEMCPY_KIND_HTOD | CUPTI_ACTIVITY_MEMCPY_KIND_HTOA => {
            Direction::HostToDevice
        }
        CUPTI_ACTIVITY_MEMCPY_KIND_DTOH | CUPTI_ACTIVITY_MEMCPY_KIND_ATOH => {
            Direction::DeviceToHost
        }
        CUPTI_ACTIVITY_MEMCPY_KIND_DTOD
        | CUPTI_ACTIVITY_MEMCPY_KIND_DTOA
        | CUPTI_ACTIVITY_MEMCPY_KIND_ATOD
        | CUPTI_ACTIVITY_MEMCPY_KIND_ATOA => Direction::DeviceToDevice,
        CUPTI_ACTIVITY_MEMCPY_KIND_HTOH => Direction::HostToHost,
        CUPTI_ACTIVITY_MEMCPY_KIND_PTOP => Direction::PeerToPeer,
        _ => Direction::Unknown,
    }
}

fn residence(kind: u8) -> Residence {
    match kind.into() {
        CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE => Residence::Pageable,
        CUPTI_ACTIVITY_MEMORY_KIND_PINNED => Residence::Pinned,
        CUPTI_ACTIVITY_MEMORY_KIND_DEVICE | CUPTI_ACTIVITY_MEMORY_KIND_DEVICE_STATIC => {
            Residence::Device
        }
        CUPTI_ACTIVITY_MEMORY_KIND_ARRAY => Residence::Array,
        CUPTI_ACTIVITY_MEMORY_KIND_MANAGED | CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC => {
            Residence::Managed
        }
        _ => Residence::Unknown,
    }
}

fn graph(record: &CUpti_ActivityGraphTrace) -> Activity {
    Activity::Gpu(RawOp {
        place: place(record.deviceId, record.contextId, record.streamId),
        start: Timestamp(record.start),
        end: Timestamp(record.end),
        correlation: record.correlationId,
        node: None,
        work: RawWork::Other(Work::Graph(GraphId(record.graphId))),
    })
}

/// Only pools and graphs are taken from these records. Allocations come from callbacks, since
/// the records miss virtual memory and repeat a block for each context that can see it.
fn memory(record: &CUpti_ActivityMemory3) -> Option<Activity> {
    let frees = record.memoryOperationType == CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE;
    let change = if frees { -(record.bytes as i64) } else { record.bytes as i64 };
    let pool = record.memoryPoolConfig;
    let news = if pool.memoryPoolType == CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL {
        // SAFETY: a local pool has a size.
        PoolNews::Used { change, size: unsafe { pool.pool.size } }
    } else if record.address == 0 && record.memoryKind == CUPTI_ACTIVITY_MEMORY_KIND_DEVICE {
        PoolNews::GraphMemory(change)
    } else {
        return None;
    };
    let (at, device) = (Timestamp(record.timestamp), DeviceId(record.deviceId));
    Some(Activity::Pool { at, device, address: pool.address, news })
}

fn pool(record: &CUpti_ActivityMemoryPool2) -> Option<Activity> {
    let news = match record.memoryPoolOperationType {
        CUPTI_ACTIVITY_MEMORY_POOL_OPERATION_TYPE_TRIMMED => PoolNews::Resized(record.size),
        CUPTI_ACTIVITY_MEMORY_POOL_OPERATION_TYPE_DESTROYED => PoolNews::Destroyed,
        // A new pool's record gives a size although the pool holds nothing yet.
        _ => return None,
    };
    let (at, device) = (Timestamp(record.timestamp), DeviceId(record.deviceId));
    Some(Activity::Pool { at, device, address: record.address, news })
}

fn span(start: u64, end: u64) -> Option<Span> {
    (start != 0 && start <= end).then(|| Span::new(Timestamp(start), Timestamp(end)))
}

fn module_work(kind: ModuleWorkKind, span: Span, thread: Option<ThreadId>) -> Option<Activity> {
    Some(Activity::Module(ModuleWork { kind, span, thread, context: None, bytes: None }))
}

fn overhead(record: &CUpti_ActivityOverhead) -> Option<Activity> {
    if record.objectKind != CUPTI_ACTIVITY_OBJECT_THREAD {
        return None;
    }
    // SAFETY: the object is a thread.
    let thread = ThreadId(unsafe { record.objectId.pt.threadId });
    let span = span(record.start, record.end)?;
    let name = match record.overheadKind {
        CUPTI_ACTIVITY_OVERHEAD_CUPTI_BUFFER_FLUSH => "CUPTI flush",
        CUPTI_ACTIVITY_OVERHEAD_CUPTI_INSTRUMENTATION => "CUPTI instrumentation",
        CUPTI_ACTIVITY_OVERHEAD_CUPTI_RESOURCE => "CUPTI resources",
        CUPTI_ACTIVITY_OVERHEAD_ACTIVITY_BUFFER_REQUEST => "CUPTI buffer request",
        CUPTI_ACTIVITY_OVERHEAD_RUNTIME_TRIGGERED_MODULE_LOADING => {
            return module_work(ModuleWorkKind::LazyModuleLoad, span, Some(thread));
        }
        CUPTI_ACTIVITY_OVERHEAD_LAZY_FUNCTION_LOADING => {
            return module_work(ModuleWorkKind::LazyFunctionLoad, span, Some(thread));
        }
        _ => return None,
    };
    Some(Activity::Overhead(Overhead { name: name.into(), thread, span }))
}

/// # Safety
/// `record` must be a JIT record of CUPTI `version`. No reference is made: it may be shorter.
unsafe fn jit(record: *const CUpti_ActivityJit2, version: u32) -> Option<Activity> {
    // SAFETY: only the thread is missing from older versions.
    unsafe {
        let kind = match (*record).jitOperationType {
            CUPTI_ACTIVITY_JIT_OPERATION_COMPILE => ModuleWorkKind::JitCompile,
            CUPTI_ACTIVITY_JIT_OPERATION_CACHE_LOAD => ModuleWorkKind::JitCacheLoad,
            CUPTI_ACTIVITY_JIT_OPERATION_CACHE_STORE => ModuleWorkKind::JitCacheStore,
            _ => return None,
        };
        let thread = (version >= JIT_THREADS_FROM).then(|| ThreadId((*record).threadId));
        module_work(kind, span((*record).start, (*record).end)?, thread)
    }
}
