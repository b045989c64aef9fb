//! The process's one CUPTI client: what it subscribes to, and the owner of CUPTI's buffers.

use std::ffi::c_void;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};

use cupti_sys::*;
use tracer_settings::{Part, Parts};

use super::buffers::{Buffers, Delivery};
use super::{Apis, Cupti, Driver, callbacks};
use crate::status;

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
    buffers: Buffers,
    subscriber: AtomicPtr<CUpti_Subscriber_st>,
    /// CUPTI is not called any more: it is disconnected, or its exit handlers may have run.
    closed: AtomicBool,
}

/// CUPTI's buffer callbacks take no argument of ours.
static CLIENT: OnceLock<Client> = OnceLock::new();

impl Client {
    /// Loads CUPTI and starts following all but GPU work.
    pub fn connect(chosen: Option<&Path>, parts: Parts) -> Result<&'static Self, String> {
        let driver = Driver::find();
        let cupti = Cupti::load(chosen, driver.cuda_version().map(|(major, _)| major))?;
        let apis = Apis::new(|domain, id| cupti.callback_name(domain, id), parts);
        let (buffers, subscriber, closed) = Default::default();
        let client =
            CLIENT.get_or_init(|| Self { cupti, driver, apis, parts, buffers, subscriber, closed });

        let (mut subscriber, us) = (std::ptr::null_mut(), std::ptr::from_ref(client).cast_mut());
        // SAFETY: the callback and its argument live as long as the process.
        let subscribed = unsafe {
            (client.cupti.functions.cuptiSubscribe)(&mut subscriber, Some(callback), us.cast())
        };
        client.cupti.check("start", subscribed)?;
        client.subscriber.store(subscriber, Relaxed);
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
        for id in RESOURCE_CALLBACKS {
            cupti.check("report contexts", self.enable_callback(CUPTI_CB_DOMAIN_RESOURCE, id))?;
        }
        // CUPTI names some calls that it has retired, and older ones lack the state domain.
        for (domain, id) in self.apis.followed() {
            self.enable_callback(domain, id);
        }
        self.enable_callback(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
        self.switch(self.state_kinds(), true)
    }

    fn enable_callback(&self, domain: CUpti_CallbackDomain, id: CUpti_CallbackId) -> CUptiResult {
        // SAFETY: the subscriber is ours and alive.
        unsafe {
            (self.cupti.functions.cuptiEnableCallback)(1, self.subscriber.load(Relaxed), domain, id)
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
        if self.parts.has(Part::Gpu) { kinds } else { Vec::new() }
    }

    fn switch(&self, kinds: Vec<CUpti_ActivityKind>, on: bool) -> Result<(), String> {
        let functions = &self.cupti.functions;
        let switch =
            if on { functions.cuptiActivityEnable } else { functions.cuptiActivityDisable };
        kinds.into_iter().try_for_each(|kind| {
            // SAFETY: the call takes no pointers.
            self.cupti.check(&format!("switch activity kind {kind}"), unsafe { switch(kind) })
        })
    }

    pub fn set_gpu_recording(&self, on: bool) -> Result<(), String> {
        if self.is_closed() { Ok(()) } else { self.switch(self.gpu_kinds(), on) }
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    pub fn close(&self) {
        self.closed.store(true, Relaxed);
    }

    /// Stops costing the program anything. `cuptiFinalize` is not safe while it runs.
    pub fn disconnect(&self) {
        if self.closed.swap(true, Relaxed) {
            return;
        }
        let _ = self.switch([self.state_kinds(), self.gpu_kinds()].concat(), false);
        // SAFETY: the subscriber is ours, and is not used again.
        unsafe { (self.cupti.functions.cuptiUnsubscribe)(self.subscriber.load(Relaxed)) };
    }

    /// Asks for the buffers whose work has all finished, or if `forced`, for every buffer.
    pub fn flush(&self, forced: bool) {
        let flags = if forced { CUPTI_ACTIVITY_FLAG_FLUSH_FORCED } else { 0 };
        let mut dropped = 0;
        // SAFETY: `dropped` is valid for writing, and we hold no lock that our callbacks take.
        unsafe {
            (self.cupti.functions.cuptiActivityFlushAll)(flags);
            (self.cupti.functions.cuptiActivityGetNumDroppedRecords)(
                std::ptr::null_mut(),
                0,
                &mut dropped,
            );
        }
        self.buffers.count_lost(dropped);
    }

    pub fn take_delivery(&self) -> Delivery {
        self.buffers.take()
    }
}

unsafe extern "C" fn callback(us: *mut c_void, domain: u32, id: u32, data: *const c_void) {
    if !data.is_null() {
        // SAFETY: `us` is what we subscribed with, and `data` is what CUPTI passes for this callback.
        status::guard(|| unsafe { callbacks::handle(&*us.cast(), domain, id, data) });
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
        status::catch(|| unsafe { client.buffers.complete(&client.cupti, buffer, valid) });
    }
}
