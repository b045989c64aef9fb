//! All that the CUDA source keeps, and the changes that involve several of its pieces.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, Once};

use cupti_sys::*;
use tracer_events::{DeviceId, Omitted, Timestamp};
use tracer_settings::{Part, Parts};

use super::apis::Apis;
use super::buffers::Buffers;
use super::enabled_callbacks::{EnabledCallbacks, Reasons};
use super::functions::FunctionNames;
use super::other_profiler::{OtherProfiler, Proxy};
use super::subscription::Subscription;
use super::teardown::Teardown;
use super::{kinds, paging};
use crate::os::clock;
use crate::os::panics::lock;
use crate::record::{Effect, Thread, go_without};
use crate::sources::source::{Setup, SourceThread};

const RESOURCE_CALLBACKS: [CUpti_CallbackIdResource; 8] = [
    CUPTI_CBID_RESOURCE_CONTEXT_CREATED,
    CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
    CUPTI_CBID_RESOURCE_STREAM_CREATED,
    CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING,
    CUPTI_CBID_RESOURCE_MODULE_LOADED,
    CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING,
    CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,
    CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED,
];

/// A launch that began in a window has its records by this long after the window.
const LONGEST_LAUNCH_NS: u64 = 1_000_000;

pub struct Client {
    pub setup: &'static Setup,
    pub parts: Parts,
    pub apis: Apis,
    pub subscription: Subscription,
    pub enabled: EnabledCallbacks,
    pub buffers: Buffers,
    pub other: OtherProfiler,
    pub names: FunctionNames,
    pub teardown: Teardown,
    pub flusher: SourceThread,
    /// Those that have had a context.
    gpus: Mutex<Vec<DeviceId>>,
    pools_followed: Once,
    /// Held while GPU work is switched on or off, so that the last flush can wait for that. It holds
    /// when the last window closed, as long as CUPTI's records are still on after that.
    pub switching: Mutex<Option<Timestamp>>,
    pub has_recorded_a_graph: AtomicBool,
}

impl Client {
    pub fn new(setup: &'static Setup) -> Self {
        let parts = setup.settings.record;
        Self {
            setup,
            parts,
            apis: Apis::new(|domain, id| setup.cupti.callback_name(domain, id), parts),
            subscription: Subscription::new(&setup.cupti),
            enabled: EnabledCallbacks::new(parts),
            buffers: Buffers::default(),
            other: OtherProfiler::default(),
            names: FunctionNames::default(),
            teardown: Teardown::default(),
            flusher: SourceThread::new(),
            gpus: Mutex::default(),
            pools_followed: Once::new(),
            switching: Mutex::default(),
            has_recorded_a_graph: AtomicBool::new(false),
        }
    }

    pub fn enable(
        &self,
        request: CUpti_BuffersCallbackRequestFunc,
        complete: CUpti_BuffersCallbackCompleteFunc,
    ) -> Result<(), String> {
        let subscription = &self.subscription;
        subscription.register_buffers(request, complete)?;
        for id in RESOURCE_CALLBACKS {
            let result = subscription.switch_callback(true, CUPTI_CB_DOMAIN_RESOURCE, id);
            self.setup.cupti.check("report contexts", result)?;
        }
        // These may fail: CUPTI names some calls that it has retired, and older ones lack a domain.
        for (domain, id, api) in self.apis.followed() {
            if self.enabled.wants(api, Reasons::default()) {
                subscription.switch_callback(true, domain, id);
            }
        }
        subscription.switch_callback(true, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
        self.want(&kinds::of_state(self.parts), true)
    }

    fn want(&self, kinds: &[CUpti_ActivityKind], on: bool) -> Result<(), String> {
        self.subscription.want(kinds, on, self.other.kinds())
    }

    /// CUPTI allows this inside a callback.
    pub fn follow_launches(&self, change: impl FnOnce(&mut Reasons)) {
        self.enabled.change(&self.apis, change, |on, domain, id| {
            // Another profiler's callbacks are the same ones.
            if !self.subscription.is_closed() && (on || !self.other.has_come()) {
                self.subscription.switch_callback(on, domain, id);
            }
        });
    }

    pub fn record_gpu_work(&self, on: bool) -> Result<(), String> {
        let mut closed = lock(&self.switching);
        self.follow_launches(|reasons| reasons.is_in_window = on);
        // CUPTI 13.0 ends a graph's nodes tens of milliseconds late if its records go off while the graph runs.
        *closed = (!on && self.has_recorded_a_graph.load(Relaxed)).then(clock::now);
        if closed.is_some() {
            self.flusher.wake();
            return Ok(());
        }
        self.switch_records(on)
    }

    /// Turns the records off once the last window's work has been delivered. Returns since when that is awaited.
    pub fn finish_closing(&self) -> Option<Timestamp> {
        let mut closed = lock(&self.switching);
        let is_delivered =
            |at: &mut Timestamp| self.buffers.whole_until() > at.plus(LONGEST_LAUNCH_NS);
        if closed.take_if(is_delivered).is_some() {
            let _ = self.switch_records(false);
        }
        *closed
    }

    fn switch_records(&self, on: bool) -> Result<(), String> {
        if self.subscription.is_closed() || !self.parts.has(Part::Gpu) {
            return Ok(());
        }
        // Only some GPUs can decompress, so CUPTI may refuse these.
        let _ = self.want(kinds::of_decompression(self.setup.cupti.version), on);
        self.want(&kinds::of_gpu_work(self.parts), on)
    }

    pub fn context_created(&self, device: DeviceId, thread: &mut Thread) {
        let mut gpus = lock(&self.gpus);
        if gpus.contains(&device) {
            return;
        }
        // CUPTI refuses this until there is a context.
        if gpus.is_empty() && self.parts.has(Part::UnifiedMemory) {
            let followed = paging::configure(&self.setup.cupti)
                .and_then(|()| self.want(&[CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER], true));
            if let Err(why) = followed {
                go_without("unified-memory records", &why);
            }
        }
        gpus.push(device);
        drop(gpus);
        self.setup.listener.gpu_opened(device, thread);
    }

    /// CUPTI's memory records double the time of every `cudaMalloc`, and only pools need them.
    pub fn follow_pools(&self) {
        self.pools_followed.call_once(|| {
            if self.subscription.wants_kind(CUPTI_ACTIVITY_KIND_MEMORY_POOL)
                && !self.subscription.is_closed()
            {
                let _ = self.want(&kinds::OF_POOLS, true);
            }
        });
    }

    /// With memory records on, CUPTI 13.0 and 13.5 crash the program when it gives a pointer from
    /// another process's pool to `cudaFreeAsync`.
    pub fn stop_following_pools(&self, thread: &mut Thread) {
        self.pools_followed.call_once(|| {});
        if self.subscription.wants_kind(CUPTI_ACTIVITY_KIND_MEMORY_POOL) {
            let _ = self.want(&kinds::OF_POOLS, false);
            let message = "The size and use of memory pools are not recorded once the process has \
                imported another's pool, since CUPTI would then crash the program";
            thread.note(Effect::NotRecorded(Omitted::PoolSizes, message.into()));
        }
    }

    /// Stops costing the program anything.
    pub fn disconnect(&self) {
        if !self.subscription.close() {
            return;
        }
        let all: Vec<_> = kinds::ours(self.parts, self.setup.cupti.version).iter().collect();
        for kind in all {
            let _ = self.want(&[kind], false);
        }
        // A profiler that has come needs our subscription. One that comes later gets CUPTI itself.
        if !self.other.has_come() {
            self.subscription.unsubscribe();
        }
    }

    pub fn proxy(&'static self) -> Proxy {
        Proxy {
            other: &self.other,
            subscription: &self.subscription,
            apis: &self.apis,
            buffers: &self.buffers,
            our_kinds: kinds::ours(self.parts, self.setup.cupti.version),
        }
    }

    pub fn lend_buffer(&self) -> Option<(*mut u8, usize)> {
        self.buffers.lend(self.other.kinds())
    }

    /// # Safety
    /// CUPTI must be done with `buffer`, whose first `valid` bytes hold records.
    pub unsafe fn take_back_buffer(&'static self, buffer: *mut u8, valid: usize) {
        // SAFETY: as the caller vouches, and the records are those of that buffer.
        unsafe {
            self.buffers.take_back(&self.setup.cupti, buffer, valid, |records, theirs| {
                if self.other.has_come() {
                    self.proxy().share(records, buffer.add(valid), theirs);
                }
            });
        }
    }
}
