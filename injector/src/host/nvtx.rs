//! Our own NVTX implementation. CUPTI's would load CUPTI before CUDA starts, and crashes in 13.0.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use cupti_sys::*;
use tracer_events::{Name, Payload, RangeId, ThreadId};

use super::record::{Annotated, Handle, Named, Nvtx, Record, Text};
use super::thread::{ThreadState, with_thread};
use crate::{clock, status, window};

pub type GetExportTable = Option<unsafe extern "C" fn(NvtxExportTableID) -> *const c_void>;
/// A `nvtxDomainHandle_t` or `nvtxStringHandle_t` that we gave out, or null.
pub type Given = Option<&'static Name>;

const MAX_TEXT: usize = 4096;
/// What push and pop return when nobody counts.
const NO_TRACKING: c_int = -2;

// `nvtxResourceAttributes_t::identifierType`: a class in the high half, an index in the low.
const RESOURCE_THREAD: i32 = 1 << 16 | 3;
const RESOURCE_CONTEXT: i32 = 4 << 16 | 2;
const RESOURCE_STREAM: i32 = 4 << 16 | 3;
const RESOURCE_RUNTIME_STREAM: i32 = 5 << 16 | 1;

static WANTED: AtomicBool = AtomicBool::new(true);
static NEXT_RANGE: AtomicU64 = AtomicU64::new(1);

pub fn set_wanted(wanted: bool) {
    WANTED.store(wanted, Relaxed);
}

/// The three forms in which NVTX passes a message: `A`, `W` and `Ex`.
pub trait Message: Copy {
    /// # Safety
    /// The pointer must be null or valid, as NVTX requires of its callers.
    unsafe fn copy(self, domain: Given) -> Annotated;
}

fn plain(text: Text, domain: Given) -> Annotated {
    Annotated { text, domain, category: 0, payload: None }
}

impl Message for *const c_char {
    unsafe fn copy(self, domain: Given) -> Annotated {
        // SAFETY: it is a C string unless null.
        let bytes = if self.is_null() { &[] } else { unsafe { CStr::from_ptr(self) }.to_bytes() };
        plain(Text::copy(&String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_TEXT)])), domain)
    }
}

impl Message for *const wchar_t {
    unsafe fn copy(self, domain: Given) -> Annotated {
        let limit = if self.is_null() { 0 } else { MAX_TEXT };
        // SAFETY: reading stops at the terminator.
        let units =
            (0..limit).map(|index| unsafe { *self.add(index) }).take_while(|&unit| unit != 0);
        let text: String =
            units.map(|unit| char::from_u32(unit as u32).unwrap_or('\u{fffd}')).collect();
        plain(Text::copy(&text), domain)
    }
}

/// # Safety
/// `kind` must say which member of `value` is set, and that must be null or valid.
unsafe fn tagged_text(kind: i32, value: nvtxMessageValue_t) -> Text {
    // SAFETY: as the caller vouches; a registered string is a handle from `register`.
    unsafe {
        match kind as u32 {
            NVTX_MESSAGE_TYPE_ASCII => value.ascii.copy(None).text,
            NVTX_MESSAGE_TYPE_UNICODE => value.unicode.copy(None).text,
            NVTX_MESSAGE_TYPE_REGISTERED if !value.registered.is_null() => {
                Text::Registered(&*value.registered.cast())
            }
            _ => Text::copy(""),
        }
    }
}

impl Message for *const nvtxEventAttributes_v2 {
    unsafe fn copy(self, domain: Given) -> Annotated {
        // SAFETY: it is valid unless null, and `payloadType` says which member is set.
        unsafe {
            let Some(event) = self.as_ref() else { return std::ptr::null::<c_char>().copy(domain) };
            let payload = match event.payloadType as u32 {
                NVTX_PAYLOAD_TYPE_UNSIGNED_INT64 => Some(Payload::Unsigned(event.payload.ullValue)),
                NVTX_PAYLOAD_TYPE_UNSIGNED_INT32 => {
                    Some(Payload::Unsigned(event.payload.uiValue.into()))
                }
                NVTX_PAYLOAD_TYPE_INT64 => Some(Payload::Signed(event.payload.llValue)),
                NVTX_PAYLOAD_TYPE_INT32 => Some(Payload::Signed(event.payload.iValue.into())),
                NVTX_PAYLOAD_TYPE_DOUBLE => Some(Payload::Float(event.payload.dValue)),
                NVTX_PAYLOAD_TYPE_FLOAT => Some(Payload::Float(event.payload.fValue.into())),
                _ => None,
            };
            let text = tagged_text(event.messageType, event.message);
            Annotated { text, domain, category: event.category, payload }
        }
    }
}

/// Queues what `make` returns, if anything, and passes on its result.
fn record<T>(make: impl FnOnce(&mut ThreadState) -> (Option<Nvtx>, T)) -> Option<T> {
    let queue = |thread: &mut ThreadState| {
        let (nvtx, result) = make(thread);
        if let Some(nvtx) = nvtx {
            let id = thread.id;
            let record = |nvtx| thread.record(clock::now(), Record::from(nvtx));
            window::around_range(id, nvtx, record);
        }
        result
    };
    if WANTED.load(Relaxed) { status::guard(|| with_thread(queue)).flatten() } else { None }
}

fn depth(thread: &mut ThreadState, domain: Given) -> &mut u32 {
    let depths = &mut thread.range_depths;
    let index = depths.iter().position(|(known, _)| *known == domain).unwrap_or_else(|| {
        depths.push((domain, 0));
        depths.len() - 1
    });
    &mut depths[index].1
}

// SAFETY, for the functions below: NVTX passes on the program's arguments, which must be valid.

pub unsafe extern "C" fn domain_mark<M: Message>(domain: Given, message: M) {
    // SAFETY: see above.
    record(|_| (Some(Nvtx::Mark(unsafe { message.copy(domain) })), ()));
}

pub unsafe extern "C" fn domain_start<M: Message>(domain: Given, message: M) -> u64 {
    let id = NEXT_RANGE.fetch_add(1, Relaxed);
    // SAFETY: see above.
    record(|_| (Some(Nvtx::Start(unsafe { message.copy(domain) }, RangeId(id))), ()));
    id
}

pub extern "C" fn domain_end(_: Given, id: u64) {
    record(|_| (Some(Nvtx::End(RangeId(id))), ()));
}

pub unsafe extern "C" fn domain_push<M: Message>(domain: Given, message: M) -> c_int {
    let pushed = record(|thread| {
        let depth = depth(thread, domain);
        let level = std::mem::replace(depth, depth.saturating_add(1));
        // SAFETY: see above.
        (Some(Nvtx::Push(unsafe { message.copy(domain) }, level)), level as c_int)
    });
    pushed.unwrap_or(NO_TRACKING)
}

pub extern "C" fn domain_pop(domain: Given) -> c_int {
    let popped = record(|thread| {
        let depth = depth(thread, domain);
        let level = depth.checked_sub(1).inspect(|&level| *depth = level);
        (level.map(|level| Nvtx::Pop(domain, level)), level.map_or(-1, |level| level as c_int))
    });
    popped.unwrap_or(NO_TRACKING)
}

unsafe fn name<M: Message>(named: Named, text: M) {
    // SAFETY: see above.
    record(|_| (Some(Nvtx::Name(named, unsafe { text.copy(None) }.text.into_name())), ()));
}

unsafe extern "C" fn create_domain<M: Message>(text: M) -> Given {
    // SAFETY: see above.
    status::guard(|| handle(unsafe { text.copy(None) }.text.into_name()))
}

/// A name is leaked, since records may refer to it at any later time, but only once.
fn handle(name: Name) -> &'static Name {
    static GIVEN: Mutex<BTreeSet<&'static Name>> = Mutex::new(BTreeSet::new());
    // Never waits: in a forked child, the lock's holder may not exist.
    let Ok(mut given) = GIVEN.try_lock() else { return Box::leak(Box::new(name)) };
    given.get(&name).copied().unwrap_or_else(|| {
        let leaked = &*Box::leak(Box::new(name));
        given.insert(leaked);
        leaked
    })
}

unsafe extern "C" fn name_resource(_: Given, resource: *const nvtxResourceAttributes_v0) -> usize {
    record(|_| {
        // SAFETY: see above. Every identifier fits `ullValue`.
        let nvtx = unsafe { resource.as_ref() }.and_then(|resource| unsafe {
            let id = resource.identifier.ullValue;
            let named = match resource.identifierType {
                RESOURCE_THREAD => Named::Thread(ThreadId(id as u32)),
                RESOURCE_CONTEXT => Named::Context(Handle(id as usize)),
                RESOURCE_STREAM | RESOURCE_RUNTIME_STREAM => Named::Stream(Handle(id as usize)),
                _ => return None,
            };
            Some(Nvtx::Name(named, tagged_text(resource.messageType, resource.message).into_name()))
        });
        (nvtx, ())
    });
    // A handle that only has to be non-null: destroying it does nothing.
    1
}

macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? = $body:expr;)*) => {$(
        unsafe extern "C" fn $name<M: Message>($($argument: $type),*) $(-> $result)? {
            // SAFETY: see above.
            unsafe { $body }
        }
    )*};
}

forward! {
    mark(message: M) = domain_mark(None, message);
    start(message: M) -> u64 = domain_start(None, message);
    push(message: M) -> c_int = domain_push(None, message);
    register(_domain: Given, text: M) -> Given = create_domain(text);
    name_thread(id: u32, text: M) = name(Named::Thread(ThreadId(id)), text);
    name_context(handle: usize, text: M) = name(Named::Context(Handle(handle)), text);
    name_stream(handle: usize, text: M) = name(Named::Stream(Handle(handle)), text);
    name_category(id: u32, text: M) = name(Named::Category(None, id), text);
    name_domain_category(domain: Given, id: u32, text: M) = name(Named::Category(domain, id), text);
}

extern "C" fn end(id: u64) {
    domain_end(None, id);
}

extern "C" fn pop() -> c_int {
    domain_pop(None)
}

/// Our function for each slot of each of NVTX's tables.
fn implementations() -> [(NvtxCallbackModule, Vec<(c_uint, *const ())>); 4] {
    type A = *const c_char;
    type W = *const wchar_t;
    type Ex = *const nvtxEventAttributes_v2;
    macro_rules! table {
        ($($slot:ident = $function:expr,)*) => { vec![$(($slot, $function as *const ())),*] };
    }
    let core = table![
        NVTX_CBID_CORE_MarkEx = mark::<Ex>,
        NVTX_CBID_CORE_MarkA = mark::<A>,
        NVTX_CBID_CORE_MarkW = mark::<W>,
        NVTX_CBID_CORE_RangeStartEx = start::<Ex>,
        NVTX_CBID_CORE_RangeStartA = start::<A>,
        NVTX_CBID_CORE_RangeStartW = start::<W>,
        NVTX_CBID_CORE_RangeEnd = end,
        NVTX_CBID_CORE_RangePushEx = push::<Ex>,
        NVTX_CBID_CORE_RangePushA = push::<A>,
        NVTX_CBID_CORE_RangePushW = push::<W>,
        NVTX_CBID_CORE_RangePop = pop,
        NVTX_CBID_CORE_NameCategoryA = name_category::<A>,
        NVTX_CBID_CORE_NameCategoryW = name_category::<W>,
        NVTX_CBID_CORE_NameOsThreadA = name_thread::<A>,
        NVTX_CBID_CORE_NameOsThreadW = name_thread::<W>,
    ];
    let domains = table![
        NVTX_CBID_CORE2_DomainMarkEx = domain_mark::<Ex>,
        NVTX_CBID_CORE2_DomainRangeStartEx = domain_start::<Ex>,
        NVTX_CBID_CORE2_DomainRangeEnd = domain_end,
        NVTX_CBID_CORE2_DomainRangePushEx = domain_push::<Ex>,
        NVTX_CBID_CORE2_DomainRangePop = domain_pop,
        NVTX_CBID_CORE2_DomainResourceCreate = name_resource,
        NVTX_CBID_CORE2_DomainNameCategoryA = name_domain_category::<A>,
        NVTX_CBID_CORE2_DomainNameCategoryW = name_domain_category::<W>,
        NVTX_CBID_CORE2_DomainRegisterStringA = register::<A>,
        NVTX_CBID_CORE2_DomainRegisterStringW = register::<W>,
        NVTX_CBID_CORE2_DomainCreateA = create_domain::<A>,
        NVTX_CBID_CORE2_DomainCreateW = create_domain::<W>,
    ];
    let driver = table![
        NVTX_CBID_CUDA_NameCuContextA = name_context::<A>,
        NVTX_CBID_CUDA_NameCuContextW = name_context::<W>,
        NVTX_CBID_CUDA_NameCuStreamA = name_stream::<A>,
        NVTX_CBID_CUDA_NameCuStreamW = name_stream::<W>,
    ];
    let runtime = table![
        NVTX_CBID_CUDART_NameCudaStreamA = name_stream::<A>,
        NVTX_CBID_CUDART_NameCudaStreamW = name_stream::<W>,
    ];
    [
        (NVTX_CB_MODULE_CORE, core),
        (NVTX_CB_MODULE_CORE2, domains),
        (NVTX_CB_MODULE_CUDA, driver),
        (NVTX_CB_MODULE_CUDART, runtime),
    ]
}

/// Fills one copy of NVTX's function tables. It turns the slots that we leave into no-ops.
///
/// # Safety
/// `get_export_table` must be NVTX's function of that name.
pub unsafe fn install(get_export_table: GetExportTable) -> bool {
    // SAFETY: NVTX returns null or its table of callbacks.
    let callbacks = get_export_table.and_then(|get| unsafe {
        get(NVTX_ETID_CALLBACKS).cast::<NvtxExportTableCallbacks>().as_ref()
    });
    let Some(get_table) = callbacks.and_then(|table| table.GetModuleFunctionTable) else {
        return false;
    };
    for (module, functions) in implementations() {
        let (mut table, mut size) = (std::ptr::null_mut(), 0);
        // SAFETY: on success the table has `size` entries, each null or the address of a slot, and
        // each of our functions has the signature of its slot.
        unsafe {
            if get_table(module, &mut table, &mut size) != 0 && !table.is_null() {
                for (index, function) in functions.into_iter().filter(|(index, _)| *index < size) {
                    if let Some(slot) = (*table.add(index as usize)).cast::<*const ()>().as_mut() {
                        *slot = function;
                    }
                }
            }
        }
    }
    true
}
