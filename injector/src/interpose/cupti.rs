//! The functions of CUPTI through which another profiler would take it from us, or disturb us.
//! [`crate::cupti::guest`] serves them; all others go to CUPTI itself.

use std::ffi::{CStr, c_void};
use std::sync::{Once, OnceLock};

use cupti_sys::*;

use super::symbol;
use crate::cupti::guest::{self, Host};
use crate::cupti::{Client, Driver, library};
use crate::{load, session, status};

/// A profiler may start before CUDA does, and we must be first.
fn attach_ahead_of(function: &CStr) {
    let starts = ["cuptiSubscribe", "cuptiActivityRegister", "cuptiActivityEnable"]
        .iter()
        .any(|prefix| function.to_bytes().starts_with(prefix.as_bytes()));
    if starts && !session::has_attached() && load::is_the_injection() {
        Driver::load();
        status::guard(session::attach);
    }
}

fn say_once_that_we_hold_cupti(client: &Client, theirs: &str) {
    static SAID: Once = Once::new();
    SAID.call_once(|| {
        status::say(&format!(
            "tracer holds CUPTI ({:?}), and another profiler uses {theirs}, so it gets no GPU events; \
             to serve both, set TRACER_CUPTI to that",
            client.cupti.path
        ));
    });
}

/// The libcupti that a linked caller would have reached without us, as a handle.
fn linked_library() -> Option<*mut c_void> {
    static FOUND: OnceLock<usize> = OnceLock::new();
    if FOUND.get().is_none() {
        let ours = Client::get().map(|client| client.cupti.handle());
        // It is not in the global scope when a plug-in links it. A copy that we loaded is the last guess.
        let others = || library::mapped_copies().into_iter().find(|&copy| Some(copy) != ours);
        let found = library::holding(symbol(libc::RTLD_NEXT, c"cuptiGetVersion"))
            .or_else(others)
            .or(ours)?;
        FOUND.get_or_init(|| found.expose_provenance());
    }
    FOUND.get().map(|&address| std::ptr::with_exposed_provenance_mut(address))
}

fn serves_linked_callers(function: &CStr) -> bool {
    attach_ahead_of(function);
    Client::get().is_some_and(|client| {
        let is_ours = linked_library() == Some(client.cupti.handle());
        if !is_ours {
            say_once_that_we_hold_cupti(client, "another copy");
        }
        is_ours
    })
}

macro_rules! served {
    ($($name:ident($($argument:ident: $type:ty),*) = |$host:ident| $body:expr;)*) => {
        /// For callers that use our CUPTI.
        #[allow(non_snake_case, unused_variables, unused_unsafe)]
        mod serve {
            use super::*;
            $(pub unsafe extern "C" fn $name($($argument: $type),*) -> CUptiResult {
                // SAFETY: the caller's arguments are valid for CUPTI's function of this name.
                let served = status::catch(|| Client::get().map(Host).map(|$host| unsafe { $body }));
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
                let chosen = status::catch(|| match serves_linked_callers(name) {
                    true => Some(serve::$name as *mut c_void),
                    false => linked_library().map(|library| symbol(library, name)),
                });
                // SAFETY: it is null or has this signature, and gets the caller's arguments.
                unsafe {
                    let chosen: Option<unsafe extern "C" fn($($type),*) -> CUptiResult> = std::mem::transmute(chosen.flatten().unwrap_or_default());
                    chosen.map_or(CUPTI_ERROR_NOT_INITIALIZED, |chosen| chosen($($argument),*))
                }
            }
        )*
    };
}

type Subscriber = CUpti_SubscriberHandle;

served! {
    cuptiSubscribe(handle: *mut Subscriber, callback: CUpti_CallbackFunc, argument: *mut c_void) = |host| host.subscribe(handle.as_mut(), callback, argument);
    cuptiSubscribe_v2(handle: *mut Subscriber, callback: CUpti_CallbackFunc, argument: *mut c_void, about: *mut c_void) = |host| host.subscribe(handle.as_mut(), callback, argument);
    cuptiUnsubscribe(handle: Subscriber) = |host| host.unsubscribe();
    cuptiEnableCallback(on: u32, handle: Subscriber, domain: u32, id: u32) = |host| host.switch_callback(on != 0, domain, id);
    cuptiEnableDomain(on: u32, handle: Subscriber, domain: u32) = |host| host.switch_domain(on != 0, domain);
    cuptiEnableAllDomains(on: u32, handle: Subscriber) = |host| host.switch_all_domains(on != 0);
    cuptiActivityRegisterCallbacks(request: CUpti_BuffersCallbackRequestFunc, complete: CUpti_BuffersCallbackCompleteFunc) = |host| host.take_buffers(request, complete);
    cuptiActivityRegisterTimestampCallback(clock: CUpti_TimestampCallbackFunc) = |host| host.set_clock(clock);
    cuptiGetTimestamp(time: *mut u64) = |host| host.time(time);
    cuptiActivityEnable(kind: u32) = |host| host.switch_kind(true, kind);
    cuptiActivityDisable(kind: u32) = |host| host.switch_kind(false, kind);
    cuptiActivityEnableContext(context: CUcontext, kind: u32) = |host| host.switch_kind(true, kind);
    cuptiActivityDisableContext(context: CUcontext, kind: u32) = |host| host.switch_kind(false, kind);
    cuptiActivityFlushAll(flags: u32) = |host| host.flush(flags);
    cuptiActivityGetNumDroppedRecords(context: CUcontext, stream: u32, dropped: *mut usize) = |host| guest::dropped(dropped.as_mut());
    cuptiFinalize() = |host| host.finalize();
}

/// What `dlsym` should return for one of CUPTI's functions, if not what it would.
///
/// A profiler that opens a copy of its own, as Proton does, gets ours for every function, unless
/// its own is newer: an older client can read the records of a newer CUPTI, but not the reverse.
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub fn redirect(library: *mut c_void, name: &CStr) -> Option<*mut c_void> {
    if library == libc::RTLD_NEXT || library == libc::RTLD_DEFAULT {
        return None;
    }
    let (served, deciding) = served(name).unzip();
    let Some(client) = Client::get() else {
        return deciding.filter(|_| {
            !session::has_attached()
                && load::is_the_injection()
                && library::version(library).is_some()
        });
    };
    if library::version(library)? > client.cupti.version {
        served.inspect(|_| say_once_that_we_hold_cupti(client, "a newer one"));
        return None;
    }
    served.or_else(|| Some(symbol(client.cupti.handle(), name)).filter(|found| !found.is_null()))
}
