//! Activity records, decoded by the prefix that all versions of CUPTI from 11.8 share.

use std::ffi::{CStr, c_char};

use cupti_sys::*;
use rustc_hash::FxHashMap;
use tracer_events::{
    ClusterScheduling, ContextId, Device, DeviceId, Direction, GraphId, GraphNode,
    LaunchAttributes, Memcpy, ModuleWork, ModuleWorkKind, Multiprocessor, Overhead, Residence,
    Shape, Span, StreamId, ThreadId, Timestamp, Work,
};

use super::kinds::BATCHES_FROM;
use super::paging;
use crate::nvidia::inventory::uuid_text;
use crate::os::libraries::owned;
use crate::record::names::Mangled;
use crate::record::{Activity, PoolChange, RawKernel, RawOp, RawWork};

/// CUPTI 12.4, whose JIT records name their thread.
const JIT_THREADS_FROM: u32 = 22;
/// Values of `CUfunc_cache`.
const PREFERS_CACHE: u32 = 2;
const PREFERS_EQUAL: u32 = 3;
/// Stands for the host, in place of a context or a device.
const HOST: u32 = i32::MAX as u32;

#[derive(Default)]
pub struct Decoder {
    /// By content: CUPTI may reuse a name's address once its module is unloaded.
    names: FxHashMap<Box<[u8]>, Mangled>,
}

/// The fields that all records of GPU work have.
macro_rules! raw_op {
    ($record:ident, $node:expr, $work:expr) => {
        Activity::Gpu(RawOp {
            context: context($record.deviceId, $record.contextId),
            stream: StreamId($record.streamId),
            start: Timestamp($record.start),
            end: Timestamp($record.end),
            correlation: $record.correlationId,
            node: $node,
            work: $work,
        })
    };
    // Those that can be a graph's nodes.
    ($record:ident, $work:expr) => {
        raw_op!($record, node($record.graphId, $record.graphNodeId), $work)
    };
}

macro_rules! memcpy {
    ($record:ident, $peers:expr) => {
        Work::Memcpy(Memcpy {
            direction: direction($record.copyKind),
            bytes: $record.bytes,
            source: residence($record.srcKind),
            target: residence($record.dstKind),
            peers: $peers,
        })
    };
}

impl Decoder {
    /// # Safety
    /// Each must be a record of CUPTI `version`, in a buffer that we still hold.
    pub unsafe fn decode_all(
        &mut self,
        records: &[*mut CUpti_Activity],
        version: u32,
    ) -> Vec<Activity> {
        let mut activities = Vec::with_capacity(records.len());
        for &record in records {
            // SAFETY: as the caller vouches.
            activities.extend(unsafe { self.decode(record, version) });
        }
        activities
    }

    /// # Safety
    /// `record` must be a record of CUPTI `version`, whose names are still valid.
    unsafe fn decode(&mut self, record: *const CUpti_Activity, version: u32) -> Option<Activity> {
        // SAFETY: `kind` says which struct it is, and each is read in its oldest, shortest version.
        unsafe {
            match (*record).kind {
                CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => Some(self.kernel(&*record.cast())),
                CUPTI_ACTIVITY_KIND_MEMCPY => {
                    let copy: &CUpti_ActivityMemcpy5 = &*record.cast();
                    let copies = if version >= BATCHES_FROM {
                        (*record.cast::<CUpti_ActivityMemcpy6>()).copyCount
                    } else {
                        1
                    };
                    Some(raw_op!(copy, RawWork::Copies(memcpy!(copy, None), copies)))
                }
                CUPTI_ACTIVITY_KIND_MEMCPY2 => {
                    let copy: &CUpti_ActivityMemcpyPtoP4 = &*record.cast();
                    let peers = (DeviceId(copy.srcDeviceId), DeviceId(copy.dstDeviceId));
                    Some(raw_op!(copy, RawWork::Other(memcpy!(copy, Some(peers)))))
                }
                CUPTI_ACTIVITY_KIND_MEMSET => {
                    let set: &CUpti_ActivityMemset4 = &*record.cast();
                    Some(raw_op!(
                        set,
                        RawWork::Other(Work::Memset { bytes: set.bytes, value: set.value })
                    ))
                }
                CUPTI_ACTIVITY_KIND_GRAPH_TRACE => Some(graph(&*record.cast())),
                CUPTI_ACTIVITY_KIND_MEM_DECOMPRESS => Some(decompression(&*record.cast())),
                CUPTI_ACTIVITY_KIND_DEVICE => device(&*record.cast()),
                CUPTI_ACTIVITY_KIND_MEMORY2 => memory(&*record.cast()),
                CUPTI_ACTIVITY_KIND_MEMORY_POOL => pool(&*record.cast()),
                CUPTI_ACTIVITY_KIND_OVERHEAD => overhead(&*record.cast()),
                CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER => {
                    paging::decode(&*record.cast()).map(Activity::Paging)
                }
                CUPTI_ACTIVITY_KIND_JIT => jit(record.cast(), version),
                _ => None,
            }
        }
    }

    /// # Safety
    /// `name` must be null or a C string.
    unsafe fn name(&mut self, name: *const c_char) -> Mangled {
        // SAFETY: as the caller vouches.
        let name = if name.is_null() { c"(unnamed)" } else { unsafe { CStr::from_ptr(name) } };
        if let Some(known) = self.names.get(name.to_bytes()) {
            return *known;
        }
        *self.names.entry(name.to_bytes().into()).or_insert(Mangled::new(name.to_bytes()))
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
        let attributes = attributes(record);
        raw_op!(record, RawWork::Kernel(RawKernel { mangled, shape, carve_out, attributes }))
    }
}

fn attributes(record: &CUpti_ActivityKernel8) -> Option<Box<LaunchAttributes>> {
    let mut attributes = LaunchAttributes::default();
    if record.clusterX != 0 {
        attributes.cluster = Some([record.clusterX, record.clusterY, record.clusterZ]);
        // The record says "spread" for the default too.
        if record.clusterSchedulingPolicy == CU_CLUSTER_SCHEDULING_POLICY_LOAD_BALANCING {
            attributes.cluster_scheduling = Some(ClusterScheduling::LoadBalancing);
        }
    }
    if record.isSharedMemoryCarveoutRequested != 0 {
        attributes.carve_out = Some(record.sharedMemoryCarveoutRequested);
    }
    (attributes != LaunchAttributes::default()).then(|| Box::new(attributes))
}

/// # Safety
/// The record's names must be valid.
unsafe fn device(record: &CUpti_ActivityDevice4) -> Option<Activity> {
    let is_mig = record.isMigEnabled != 0;
    let uuid = if is_mig { record.migUuid } else { record.uuid };
    let device = Device {
        id: DeviceId(record.id),
        uuid: uuid_text(uuid.bytes.map(|byte| byte as u8), is_mig),
        // SAFETY: the record's names are valid.
        name: unsafe { owned(record.name) },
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

/// "None" is all ones up to CUPTI 13.1, and 0 from 13.2.
fn context(device: u32, context: u32) -> Option<(DeviceId, ContextId)> {
    let is_real = device < HOST && (1..HOST).contains(&context);
    is_real.then_some((DeviceId(device), ContextId(context)))
}

fn node(graph: u32, node: u64) -> Option<GraphNode> {
    (node != 0).then_some(GraphNode { graph: GraphId(graph), index: node as u32 })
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
    raw_op!(record, None, RawWork::Other(Work::Graph(GraphId(record.graphId))))
}

fn decompression(record: &CUpti_ActivityMemDecompress) -> Activity {
    let copy = Work::Memcpy(Memcpy {
        direction: Direction::Unknown,
        bytes: record.sourceBytes,
        source: Residence::Unknown,
        target: Residence::Unknown,
        peers: None,
    });
    raw_op!(record, None, RawWork::Decompression(copy, record.numberOfOperations.into()))
}

/// Only pools and graphs are taken from these records. Allocations come from callbacks, since
/// the records miss virtual memory and repeat a block for each context that can see it.
fn memory(record: &CUpti_ActivityMemory3) -> Option<Activity> {
    let frees = record.memoryOperationType == CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE;
    let change = if frees { -(record.bytes as i64) } else { record.bytes as i64 };
    let pool = record.memoryPoolConfig;
    let is_on_gpu = record.memoryKind == CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
    let is_from_pool = pool.memoryPoolType == CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL;
    let change = if is_from_pool && !is_on_gpu {
        PoolChange::NotOnGpu
    } else if is_from_pool {
        // SAFETY: a local pool has a size.
        PoolChange::Used { change, size: unsafe { pool.pool.size } }
    } else if record.address == 0 && is_on_gpu && record.deviceId < HOST {
        PoolChange::GraphMemory(change)
    } else {
        return None;
    };
    let (at, device) = (Timestamp(record.timestamp), DeviceId(record.deviceId));
    Some(Activity::Pool { at, device, address: pool.address, change })
}

fn pool(record: &CUpti_ActivityMemoryPool2) -> Option<Activity> {
    let change = match record.memoryPoolOperationType {
        CUPTI_ACTIVITY_MEMORY_POOL_OPERATION_TYPE_TRIMMED => PoolChange::Resized(record.size),
        CUPTI_ACTIVITY_MEMORY_POOL_OPERATION_TYPE_DESTROYED => PoolChange::Destroyed,
        // A new pool's record gives a size although the pool holds nothing yet.
        _ => return None,
    };
    let (at, device) = (Timestamp(record.timestamp), DeviceId(record.deviceId));
    Some(Activity::Pool { at, device, address: record.address, change })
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
