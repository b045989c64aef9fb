//! The process's one CUPTI client: what it subscribes to, and the owner of CUPTI's buffers.

use std::ffi::c_void;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};

use cupti_sys::*;
use tracer_events::{Sample, Timestamp};
use tracer_settings::{Part, Parts};

use super::attention::{Attention, Reasons};
use super::buffers::{Buffers, Delivery};
use super::counters::Exact;
use super::kinds::Kinds;
use super::{Activity, Apis, Cupti, Driver, callbacks, guest};
use crate::clock;
use crate::status::{self, lock};

const RESOURCE_CALLBACKS: [CUpti_CallbackIdResource; 7] = [
    CUPTI_CBID_RESOURCE_CONTEXT_CREATED,
    CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
    CUPTI_CBID_RESOURCE_STREAM_CREATED,
    CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING,
    CUPTI_CBID_RESOURCE_MODULE_LOADED,
    CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING,
    CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,
];

pub struct Client {
    pub cupti: Cupti,
    pub driver: Driver,
    pub apis: Apis,
    pub parts: Parts,
    pub(super) exact: Option<Exact>,
    pub(super) attention: Attention,
    buffers: Buffers,
    subscriber: AtomicPtr<CUpti_Subscriber_st>,
    /// The kinds that are on for us.
    kinds: Mutex<Kinds>,
    flushed_at: AtomicU64,
    /// The last flush was forced, and has returned.
    drained: AtomicBool,
    /// We do not call CUPTI any more: we are disconnected, or its exit handlers may have run.
    closed: AtomicBool,
}

/// CUPTI's buffer callbacks take no argument of ours.
static CLIENT: OnceLock<Client> = OnceLock::new();

impl Client {
    /// `None` unless this process has subscribed.
    pub fn get() -> Option<&'static Self> {
        CLIENT.get().filter(|client| !client.subscriber().is_null())
    }

    /// Loads CUPTI and starts following all but GPU work.
    pub fn connect(chosen: Option<&Path>, parts: Parts) -> Result<&'static Self, String> {
        let driver = Driver::find();
        let cupti = Cupti::load(chosen, driver.cuda_version().map(|(major, _)| major))?;
        let apis = Apis::new(|domain, id| cupti.callback_name(domain, id), parts);
        let (buffers, subscriber, kinds, flushed_at, drained, closed) = Default::default();
        let client = CLIENT.get_or_init(|| Self {
            cupti,
            driver,
            apis,
            parts,
            exact: parts.has(Part::ExactCounters).then(Exact::default),
            attention: Attention::default(),
            buffers,
            subscriber,
            kinds,
            flushed_at,
            drained,
            closed,
        });

        let (mut subscriber, us) = (std::ptr::null_mut(), std::ptr::from_ref(client).cast_mut());
        // SAFETY: the callback and its argument live as long as the process.
        let subscribed = unsafe {
            (client.cupti.functions.cuptiSubscribe)(&mut subscriber, Some(callback), us.cast())
        };
        client.cupti.check("start", subscribed)?;
        client.subscriber.store(subscriber, SeqCst);
        client.enable().inspect_err(|_| client.disconnect())?;
        Ok(client)
    }

    fn enable(&self) -> Result<(), String> {
        let (cupti, functions) = (&self.cupti, &self.cupti.functions);
        let (mut size, mut zeroed) = (1, 1u8);
        // SAFETY: the attribute is one byte, and the callbacks live as long as the process.
        let registered = unsafe {
            (functions.cuptiSetThreadIdType)(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
            let attribute = CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER;
            (functions.cuptiActivitySetAttribute)(attribute, &mut size, (&raw mut zeroed).cast());
            (functions.cuptiActivityRegisterCallbacks)(
                Some(buffer_requested),
                Some(buffer_completed),
            )
        };
        cupti.check("take our buffers", registered)?;
        for (domain, id) in self.callbacks() {
            let result = self.switch_callback(true, domain, id);
            // CUPTI names some calls that it has retired, and older ones lack the state domain.
            if domain == CUPTI_CB_DOMAIN_RESOURCE {
                cupti.check("report contexts", result)?;
            }
        }
        self.switch(self.state_kinds(), true)
    }

    fn callbacks(&self) -> impl Iterator<Item = (CUpti_CallbackDomain, CUpti_CallbackId)> {
        let resources = RESOURCE_CALLBACKS.map(|id| (CUPTI_CB_DOMAIN_RESOURCE, id));
        resources
            .into_iter()
            .chain(
                self.apis
                    .followed()
                    .filter(|(.., api)| self.wants_callbacks(api, Reasons::default()))
                    .map(|(domain, id, _)| (domain, id)),
            )
            .chain([(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR)])
    }

    pub(super) fn subscriber(&self) -> CUpti_SubscriberHandle {
        self.subscriber.load(SeqCst)
    }

    pub(super) fn switch_callback(
        &self,
        on: bool,
        domain: CUpti_CallbackDomain,
        id: CUpti_CallbackId,
    ) -> CUptiResult {
        // SAFETY: the subscriber is ours and alive.
        unsafe {
            (self.cupti.functions.cuptiEnableCallback)(on.into(), self.subscriber(), domain, id)
        }
    }

    fn state_kinds(&self) -> Vec<CUpti_ActivityKind> {
        // Overhead records also time the driver's lazy loading, so they are always on.
        let mut kinds =
            vec![CUPTI_ACTIVITY_KIND_DEVICE, CUPTI_ACTIVITY_KIND_JIT, CUPTI_ACTIVITY_KIND_OVERHEAD];
        if self.parts.has(Part::Memory) {
            kinds.extend([CUPTI_ACTIVITY_KIND_MEMORY2, CUPTI_ACTIVITY_KIND_MEMORY_POOL]);
        }
        kinds
    }

    fn gpu_kinds(&self) -> Vec<CUpti_ActivityKind> {
        let mut kinds = vec![
            CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
            CUPTI_ACTIVITY_KIND_MEMCPY,
            CUPTI_ACTIVITY_KIND_MEMCPY2,
            CUPTI_ACTIVITY_KIND_MEMSET,
        ];
        if !self.parts.has(Part::GraphNodes) {
            kinds.push(CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
        }
        kinds
    }

    /// The kinds that we may ever turn on.
    pub(super) fn own_kinds(&self) -> Kinds {
        let paging = self
            .parts
            .has(Part::UnifiedMemory)
            .then_some(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
        self.state_kinds().into_iter().chain(self.gpu_kinds()).chain(paging).collect()
    }

    pub(super) fn wants_kind(&self, kind: CUpti_ActivityKind) -> bool {
        lock(&self.kinds).has(kind)
    }

    pub(super) fn switch_kind(&self, on: bool, kind: CUpti_ActivityKind) -> CUptiResult {
        let functions = &self.cupti.functions;
        let switch =
            if on { functions.cuptiActivityEnable } else { functions.cuptiActivityDisable };
        // SAFETY: the call takes no pointers.
        unsafe { switch(kind) }
    }

    pub(super) fn switch(&self, kinds: Vec<CUpti_ActivityKind>, on: bool) -> Result<(), String> {
        let changes = |&kind: &_| lock(&self.kinds).set(kind, on) != on;
        let mut changed =
            kinds.into_iter().filter(changes).filter(|&kind| on || !guest::kinds().has(kind));
        changed.try_for_each(|kind| {
            self.cupti.check(&format!("switch activity kind {kind}"), self.switch_kind(on, kind))
        })
    }

    pub fn set_gpu_recording(&self, on: bool) -> Result<(), String> {
        self.attend(|reasons| reasons.is_recording = on);
        if self.is_closed() || !self.parts.has(Part::Gpu) {
            Ok(())
        } else {
            self.switch(self.gpu_kinds(), on)
        }
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(SeqCst)
    }

    pub fn close(&self) {
        self.closed.store(true, SeqCst);
    }

    /// Stops costing the program anything. `cuptiFinalize` is not safe while it runs.
    pub fn disconnect(&self) {
        if self.closed.swap(true, SeqCst) {
            return;
        }
        let _ = self.switch(self.own_kinds().iter().collect(), false);
        // A guest that has come needs our subscription. One that comes later gets CUPTI itself.
        if !guest::has_come() {
            let subscriber = self.subscriber.swap(std::ptr::null_mut(), SeqCst);
            // SAFETY: the subscriber is ours, and is not used again.
            unsafe { (self.cupti.functions.cuptiUnsubscribe)(subscriber) };
        }
    }

    pub(super) fn flush_buffers(&self, flags: u32) -> CUptiResult {
        // SAFETY: we hold no lock that our callbacks take.
        unsafe { (self.cupti.functions.cuptiActivityFlushAll)(flags) }
    }

    /// Asks for the buffers whose work has all finished, or if `forced`, for every buffer.
    pub fn flush(&self, forced: bool) {
        if self.is_closed() {
            return;
        }
        let (began, mut dropped) = (clock::now(), 0);
        self.flush_buffers(if forced { CUPTI_ACTIVITY_FLAG_FLUSH_FORCED } else { 0 });
        // SAFETY: `dropped` is valid for writing.
        unsafe {
            (self.cupti.functions.cuptiActivityGetNumDroppedRecords)(
                std::ptr::null_mut(),
                0,
                &mut dropped,
            )
        };
        self.buffers.count_lost(dropped);
        guest::count_dropped(dropped * usize::from(guest::kinds() != Kinds::NONE));
        self.drained.store(forced, SeqCst);
        self.flushed_at.store(began.0, SeqCst);
    }

    /// When the last flush that has returned began.
    pub fn flushed_at(&self) -> Timestamp {
        Timestamp(self.flushed_at.load(SeqCst))
    }

    pub fn was_drained(&self) -> bool {
        self.drained.load(SeqCst)
    }

    /// Whether CUPTI still holds a buffer that it got before `time`.
    pub(super) fn withholds_from(&self, time: Timestamp) -> bool {
        self.buffers.oldest_outstanding().is_some_and(|oldest| oldest < time)
    }

    /// Why no kernel has exact counters, if they were asked for and nothing else has said so.
    pub fn uncounted(&self) -> Option<String> {
        self.exact.as_ref()?.unused()
    }

    /// Hands them to the writer, with CUPTI's records.
    pub fn deliver(&self, samples: Vec<Sample>) {
        self.buffers.deliver(vec![Activity::Samples(samples)]);
    }

    pub fn take_delivery(&self) -> Delivery {
        self.buffers.take(self.flushed_at())
    }
}

unsafe extern "C" fn callback(us: *mut c_void, domain: u32, id: u32, data: *const c_void) {
    if !data.is_null() {
        // SAFETY: `us` is what we subscribed with, and `data` is what CUPTI passes for this callback.
        status::guard(|| unsafe { callbacks::handle(&*us.cast(), domain, id, data) });
    }
    if guest::has_come() {
        // SAFETY: the arguments are CUPTI's.
        unsafe { guest::call_back(domain, id, data) };
    }
}

/// Answers even when tracing is off: CUPTI before 12.9 can crash if it gets no buffer.
unsafe extern "C" fn buffer_requested(buffer: *mut *mut u8, size: *mut usize, records: *mut usize) {
    let lent = status::catch(|| CLIENT.get().map(|client| client.buffers.lend())).flatten();
    // SAFETY: CUPTI passes three outputs. No limit on records is 0.
    unsafe { ((*buffer, *size), *records) = (lent.unwrap_or((std::ptr::null_mut(), 0)), 0) };
}

unsafe extern "C" fn buffer_completed(
    _: CUcontext,
    _: u32,
    buffer: *mut u8,
    _: usize,
    valid: usize,
) {
    if let Some(client) = CLIENT.get() {
        // SAFETY: CUPTI is done with the buffer, and `valid` bytes of it hold records.
        status::catch(|| unsafe { client.buffers.complete(client, buffer, valid) });
    }
}
