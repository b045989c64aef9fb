//! The functions of CUPTI through which another profiler would take it from us, or disturb us.
//! A [`Proxy`] serves them; all others go to CUPTI itself.

use std::ffi::{CStr, c_void};
use std::sync::{Once, OnceLock};

use cupti_sys::*;

use super::load;
use crate::nvidia::{Cupti, Driver, cupti};
use crate::os::libraries::{self, symbol};
use crate::os::panics::catch;
use crate::os::stderr;
use crate::record::state;
use crate::session;
use crate::sources::cuda::{self, BufferCallbacks, our_cupti};

/// A profiler may start before CUDA does, and we must be first.
fn attach_ahead_of(function: &CStr) {
    let starts = ["cuptiSubscribe", "cuptiActivityRegister", "cuptiActivityEnable"]
        .iter()
        .any(|prefix| function.to_bytes().starts_with(prefix.as_bytes()));
    if starts && !session::has_attached() && load::is_the_injection() {
        Driver::load();
        state::guard(session::attach);
    }
}

fn say_once_that_we_hold_cupti(ours: &Cupti, theirs: &str) {
    static SAID: Once = Once::new();
    SAID.call_once(|| {
        stderr::say(&format!(
            "tracer holds CUPTI ({:?}), and another profiler uses {theirs}, so it gets no GPU events; \
             to serve both, set TRACER_CUPTI to that",
            ours.path
        ));
    });
}

/// The libcupti that a linked caller would have reached without us, as a handle.
fn linked_library() -> Option<*mut c_void> {
    static FOUND: OnceLock<usize> = OnceLock::new();
    if FOUND.get().is_none() {
        let ours = our_cupti().map(Cupti::handle);
        // It is not in the global scope when a plug-in links it. A copy that we loaded is the last guess.
        let others = || cupti::mapped_copies().into_iter().find(|&copy| Some(copy) != ours);
        let found = libraries::holding(symbol(libc::RTLD_NEXT, c"cuptiGetVersion"))
            .or_else(others)
            .or(ours)?;
        FOUND.get_or_init(|| found.expose_provenance());
    }
    FOUND.get().map(|&address| std::ptr::with_exposed_provenance_mut(address))
}

fn serves_linked_callers(function: &CStr) -> bool {
    attach_ahead_of(function);
    our_cupti().is_some_and(|ours| {
        let is_ours = linked_library() == Some(ours.handle());
        if !is_ours {
            say_once_that_we_hold_cupti(ours, "another copy");
        }
        is_ours
    })
}

macro_rules! served {
    ($($name:ident($($argument:ident: $type:ty),*) = |$proxy:ident| $body:expr;)*) => {
        /// For callers that use our CUPTI.
        #[allow(non_snake_case, unused_variables, unused_unsafe)]
        mod serve {
            use super::*;
            $(pub unsafe extern "C" fn $name($($argument: $type),*) -> CUptiResult {
                // SAFETY: the caller's arguments are valid for CUPTI's function of this name.
                let served = catch(|| cuda::proxy().map(|$proxy| unsafe { $body }));
                served.flatten().unwrap_or(CUPTI_ERROR_NOT_INITIALIZED)
            })*
        }

        /// The function that serves `name`, and the one that first decides whether to.
        fn served(name: &CStr) -> Option<(*mut c_void, *mut c_void)> {
            match name.to_str().ok()? {
                $(stringify!($name) => Some((serve::$name as *mut c_void, $name as *mut c_void)),)*
                _ => None,
            }
        }

        $(
            #[cfg_attr(not(test), unsafe(no_mangle))]
            #[allow(non_snake_case)]
            unsafe extern "C" fn $name($($argument: $type),*) -> CUptiResult {
                let name = CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()).unwrap_or_default();
                let chosen = catch(|| if serves_linked_callers(name) {
                    Some(serve::$name as *mut c_void)
                } else {
                    linked_library().map(|library| symbol(library, name))
                });
                // A library without the function is older than its caller.
                let missing = if chosen.flatten().is_some() { CUPTI_ERROR_NOT_SUPPORTED } else { CUPTI_ERROR_NOT_INITIALIZED };
                // SAFETY: it is null or has this signature, and gets the caller's arguments.
                unsafe {
                    let chosen: Option<unsafe extern "C" fn($($type),*) -> CUptiResult> = std::mem::transmute(chosen.flatten().unwrap_or_default());
                    chosen.map_or(missing, |chosen| chosen($($argument),*))
                }
            }
        )*
    };
}

type Subscriber = CUpti_SubscriberHandle;

served! {
    cuptiSubscribe(handle: *mut Subscriber, callback: CUpti_CallbackFunc, argument: *mut c_void) = |proxy| proxy.subscribe(handle.as_mut(), callback, argument);
    cuptiSubscribe_v2(handle: *mut Subscriber, callback: CUpti_CallbackFunc, argument: *mut c_void, about: *mut c_void) = |proxy| proxy.subscribe(handle.as_mut(), callback, argument);
    cuptiUnsubscribe(handle: Subscriber) = |proxy| proxy.unsubscribe();
    cuptiEnableCallback(on: u32, handle: Subscriber, domain: u32, id: u32) = |proxy| proxy.switch_callback(on != 0, domain, id);
    cuptiEnableDomain(on: u32, handle: Subscriber, domain: u32) = |proxy| proxy.switch_domain(on != 0, domain);
    cuptiEnableAllDomains(on: u32, handle: Subscriber) = |proxy| proxy.switch_all_domains(on != 0);
    cuptiActivityRegisterCallbacks(request: CUpti_BuffersCallbackRequestFunc, complete: CUpti_BuffersCallbackCompleteFunc) = |proxy| proxy.take_buffers(BufferCallbacks::First(request, complete));
    cuptiActivityRegisterTimestampCallback(clock: CUpti_TimestampCallbackFunc) = |proxy| proxy.set_clock(clock);
    cuptiGetTimestamp(time: *mut u64) = |proxy| proxy.time(time.as_mut());
    cuptiActivityEnable(kind: u32) = |proxy| proxy.switch_kind(true, kind);
    cuptiActivityDisable(kind: u32) = |proxy| proxy.switch_kind(false, kind);
    cuptiActivityEnableContext(context: CUcontext, kind: u32) = |proxy| proxy.switch_kind(true, kind);
    cuptiActivityDisableContext(context: CUcontext, kind: u32) = |proxy| proxy.switch_kind(false, kind);
    cuptiActivityFlushAll(flags: u32) = |proxy| proxy.flush(flags);
    cuptiActivityGetNumDroppedRecords(context: CUcontext, stream: u32, dropped: *mut usize) = |proxy| proxy.dropped(dropped.as_mut());
    cuptiFinalize() = |proxy| proxy.finalize();

    // From CUPTI 13.3. They would act on our subscription, and cannot be mixed with the calls above.
    cuptiActivityRegisterCallbacks_v2(handle: Subscriber, request: BufferRequestV2, complete: BufferCompleteV2) = |proxy| proxy.take_buffers(BufferCallbacks::Second(request, complete));
    cuptiActivityEnable_v2(handle: Subscriber, kind: u32, options: *mut c_void) = |proxy| proxy.switch_kind(true, kind);
    cuptiActivityEnableAndDump_v2(handle: Subscriber, kind: u32, options: *mut c_void) = |proxy| proxy.switch_kind(true, kind);
    cuptiActivityDisable_v2(handle: Subscriber, kind: u32, options: *mut c_void) = |proxy| proxy.switch_kind(false, kind);
    cuptiActivityGetNumDroppedRecords_v2(handle: Subscriber, context: CUcontext, stream: u32, dropped: *mut usize) = |proxy| proxy.dropped(dropped.as_mut());
    cuptiActivitySetAttribute_v2(handle: Subscriber, attribute: u32, size: *mut usize, value: *mut c_void) = |proxy| proxy.set_attribute(attribute, size, value);
    cuptiActivityGetAttribute_v2(handle: Subscriber, attribute: u32, size: *mut usize, value: *mut c_void) = |proxy| proxy.attribute(attribute, size, value);
    cuptiGetTimestamp_v2(handle: Subscriber, time: *mut u64) = |proxy| proxy.time(time.as_mut());
    cuptiActivityGetNextRecord_v2(handle: Subscriber, buffer: *mut u8, valid: usize, record: *mut *mut CUpti_Activity) = |proxy| (proxy.cupti().functions.cuptiActivityGetNextRecord)(buffer, valid, record);
    cuptiActivityPushExternalCorrelationId_v2(handle: Subscriber, kind: u32, id: u64) = |proxy| older(proxy.cupti().push_correlation, kind, id);
    cuptiActivityPopExternalCorrelationId_v2(handle: Subscriber, kind: u32, id: *mut u64) = |proxy| older(proxy.cupti().pop_correlation, kind, id);
    cuptiActivityEnableDriverApi_v2(handle: Subscriber, id: u32, on: u8) = |proxy| older(proxy.cupti().optional(c"cuptiActivityEnableDriverApi"), id, on);
    cuptiActivityEnableRuntimeApi_v2(handle: Subscriber, id: u32, on: u8) = |proxy| older(proxy.cupti().optional(c"cuptiActivityEnableRuntimeApi"), id, on);
}

/// Calls the form of a function that takes no subscriber.
///
/// # Safety
/// The arguments must be valid for it.
unsafe fn older<A, B>(
    function: Option<unsafe extern "C" fn(A, B) -> CUptiResult>,
    first: A,
    second: B,
) -> CUptiResult {
    // SAFETY: as the caller vouches.
    function.map_or(CUPTI_ERROR_NOT_SUPPORTED, |function| unsafe { function(first, second) })
}

/// What `dlsym` should return for one of CUPTI's functions, if not what it would.
///
/// A profiler that opens a copy of its own, as Proton does, gets ours for every function, unless
/// its own is newer: an older client can read the records of a newer CUPTI, but not the reverse.
pub fn redirect(library: *mut c_void, name: &CStr) -> Option<*mut c_void> {
    if library == libc::RTLD_NEXT || library == libc::RTLD_DEFAULT {
        return None;
    }
    // A profiler learns from what is missing which calls its CUPTI has.
    let (served, deciding) = served(name).filter(|_| !symbol(library, name).is_null()).unzip();
    let Some(ours) = our_cupti() else {
        return deciding.filter(|_| {
            !session::has_attached()
                && load::is_the_injection()
                && cupti::version(library).is_some()
        });
    };
    if cupti::version(library)? > ours.version {
        if served.is_some() {
            say_once_that_we_hold_cupti(ours, "a newer one");
        }
        return None;
    }
    served.or_else(|| Some(symbol(ours.handle(), name)).filter(|found| !found.is_null()))
}
