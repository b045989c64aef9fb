//! All that the CUDA source keeps, and the changes that involve several of its pieces.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, Once, OnceLock};

use cupti_sys::*;
use tracer_events::{DeviceId, Span, Timestamp};
use tracer_settings::{Part, Parts};

use super::apis::Apis;
use super::buffers::Buffers;
use super::cupti_start::CuptiStart;
use super::enabled_callbacks::{EnabledCallbacks, Reasons};
use super::functions::FunctionNames;
use super::other_profiler::{OtherProfiler, Proxy};
use super::subscription::Subscription;
use super::teardown::Teardown;
use super::{kinds, paging};
use crate::os::panics::lock;
use crate::os::{clock, threads};
use crate::record::{Effect, Thread, announce, go_without, unrecorded};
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

/// So many buffers that wait to be decoded.
const WORTH_WAKING: usize = 8;
/// A launch that began in a window has its records by this long after the window.
const LONGEST_LAUNCH_NS: u64 = 1_000_000;

/// CUPTI's buffer callbacks take no argument of ours.
pub static CLIENT: OnceLock<Client> = OnceLock::new();

/// The functions that CUPTI calls.
pub struct Entries {
    pub callback: CUpti_CallbackFunc,
    pub request: CUpti_BuffersCallbackRequestFunc,
    pub complete: CUpti_BuffersCallbackCompleteFunc,
}

pub struct Client {
    pub setup: &'static Setup,
    pub parts: Parts,
    /// Only once CUPTI has started, since asking it for their names can start it.
    pub apis: OnceLock<Apis>,
    entries: Entries,
    pub start: CuptiStart,
    is_wrapped: AtomicBool,
    pub subscription: Subscription,
    pub enabled: EnabledCallbacks,
    pub buffers: Buffers,
    pub other: OtherProfiler,
    pub names: FunctionNames,
    pub teardown: Teardown,
    pub flusher: SourceThread,
    /// Those that have had a context.
    gpus: Mutex<Vec<DeviceId>>,
    /// Held while GPU work is switched on or off, so that the last flush can wait for that. It holds
    /// when the last window closed, as long as CUPTI's records are still on after that.
    pub switching: Mutex<Option<Timestamp>>,
    pub has_recorded_a_graph: AtomicBool,
    pub pools_decided: Once,
    pub has_given_up_pools: AtomicBool,
}

impl Client {
    pub fn new(setup: &'static Setup, entries: Entries, is_wrapped: bool) -> Self {
        let parts = setup.settings.record;
        Self {
            setup,
            parts,
            apis: OnceLock::new(),
            entries,
            start: CuptiStart::default(),
            is_wrapped: AtomicBool::new(is_wrapped),
            subscription: Subscription::new(&setup.cupti),
            enabled: EnabledCallbacks::new(parts),
            buffers: Buffers::default(),
            other: OtherProfiler::default(),
            names: FunctionNames::default(),
            teardown: Teardown::default(),
            flusher: SourceThread::new(),
            gpus: Mutex::default(),
            switching: Mutex::default(),
            has_recorded_a_graph: AtomicBool::new(false),
            pools_decided: Once::new(),
            has_given_up_pools: AtomicBool::new(false),
        }
    }

    /// Calls are followed by our wrappers, and CUPTI has not started.
    #[inline]
    pub fn is_wrapped(&self) -> bool {
        self.is_wrapped.load(Acquire)
    }

    /// Also while it starts, when it looks up the driver's functions itself.
    pub fn has_cupti(&self) -> bool {
        !self.is_wrapped() || self.start.is_on_this_thread()
    }

    /// Subscribes, and follows all but GPU work. It takes the place of the wrappers.
    pub fn start_cupti(&self) -> Result<(), String> {
        self.start.once(|| {
            // The last flush waits for this, or CUDA could end meanwhile.
            let (_switching, began) = (lock(&self.switching), clock::now());
            if !self.subscription.is_closed() {
                unrecorded(|| self.subscribe())?;
                if self.is_wrapped.swap(false, Release) {
                    self.setup.listener.cupti_started_late();
                    announce(Effect::Overhead("CUPTI start", Span::new(began, clock::now())));
                }
            }
            Ok(())
        })
    }

    fn subscribe(&self) -> Result<(), String> {
        let (subscription, cupti) = (&self.subscription, &self.setup.cupti);
        subscription
            .subscribe(self.entries.callback, std::ptr::from_ref(self).cast_mut().cast())?;
        subscription.register_buffers(self.entries.request, self.entries.complete)?;
        self.apis
            .get_or_init(|| Apis::new(|domain, id| cupti.callback_name(domain, id), self.parts));
        for id in RESOURCE_CALLBACKS {
            let result = subscription.switch_callback(true, CUPTI_CB_DOMAIN_RESOURCE, id);
            cupti.check("report contexts", result)?;
        }
        // These may fail: CUPTI names some calls that it has retired, and older ones lack a domain.
        self.follow_launches(|reasons| reasons.is_subscribed = true);
        subscription.switch_callback(true, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
        if self.parts.has(Part::Memory) && !self.has_given_up_pools.load(Relaxed) {
            self.want(&[CUPTI_ACTIVITY_KIND_MEMORY_POOL], true)?;
        }
        self.want(&kinds::OF_STATE, true)
    }

    pub fn want(&self, kinds: &[CUpti_ActivityKind], on: bool) -> Result<(), String> {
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
        if on {
            self.start_cupti()?;
        }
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
        if self.subscription.is_alive() && !self.other.has_come() {
            self.subscription.unsubscribe();
        }
    }

    /// `None` unless we have subscribed.
    pub fn proxy(&'static self) -> Option<Proxy> {
        Some(Proxy {
            other: &self.other,
            subscription: &self.subscription,
            apis: self.apis.get().filter(|_| self.subscription.is_alive())?,
            buffers: &self.buffers,
            our_kinds: kinds::ours(self.parts, self.setup.cupti.version),
        })
    }

    pub fn lend_buffer(&self) -> Option<(*mut u8, usize)> {
        self.buffers.lend(self.other.kinds())
    }

    /// # Safety
    /// CUPTI must be done with `buffer`, whose first `valid` bytes hold records.
    pub unsafe fn take_back_buffer(&'static self, buffer: *mut u8, valid: usize) {
        // Another profiler expects its records when its flush returns.
        let can_wait =
            !threads::is_ours() && !self.other.has_come() && !self.subscription.is_closed();
        match can_wait.then(|| self.buffers.put_aside(buffer, valid)).flatten() {
            Some(WORTH_WAKING) => self.flusher.wake(),
            Some(_) => {}
            // SAFETY: as the caller vouches.
            None => unsafe { self.decode(buffer, valid) },
        }
    }

    pub fn decode_returned(&'static self) {
        for (buffer, valid) in self.buffers.take_returned() {
            // SAFETY: `take_back_buffer` was given these.
            unsafe { self.decode(buffer, valid) };
        }
    }

    unsafe fn decode(&'static self, buffer: *mut u8, valid: usize) {
        // SAFETY: as the caller vouches, and the records are those of that buffer.
        unsafe {
            self.buffers.take_back(&self.setup.cupti, buffer, valid, |records, theirs| {
                if let Some(proxy) = self.proxy().filter(|_| self.other.has_come()) {
                    proxy.share(records, buffer.add(valid), theirs);
                }
            });
        }
    }
}
