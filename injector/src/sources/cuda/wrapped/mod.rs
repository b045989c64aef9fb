//! The driver's calls as our own wrappers see them, which stand in for CUPTI's callbacks until it has started.
//!
//! Once CUPTI has started, the driver takes a fifth of a microsecond longer for each node of each graph that it
//! launches, whatever is asked for, and for good. A run that may never open a window should not pay that.

mod resources;

use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed, Ordering::SeqCst};

use cupti_sys::*;
use tracer_settings::{LaterPart, Part, Period, Settings, Start};

use self::resources::{Change, Contexts};
use super::apis::Api;
pub use super::apis::base_name;
use super::call_state::CallState;
use super::callbacks;
use super::client::{CLIENT, Client};
use crate::nvidia::Inventory;
use crate::os::stderr;
use crate::record::{Launch, Thread, state, with_thread_and};

/// They need CUPTI outside windows too.
const NEED_CUPTI: [Part; 5] =
    [Part::Queries, Part::Nested, Part::Counters, Part::ExactCounters, Part::UnifiedMemory];

/// What the wrappers share.
struct Installed {
    inventory: Inventory,
    contexts: Contexts,
}

static INSTALLED: OnceLock<Installed> = OnceLock::new();
static WAY_PAST: OnceLock<String> = OnceLock::new();
static HAS_GIVEN_UP: AtomicBool = AtomicBool::new(false);

/// A run that plans a window has CUPTI from the start, which then sees how its graphs are made.
pub fn suits(settings: &Settings) -> bool {
    let parts = settings.record;
    parts.has_later(LaterPart::BetweenWindows)
        && !parts.has_later(LaterPart::KernelLines)
        && !NEED_CUPTI.into_iter().any(|part| parts.has(part))
        && settings.start == Start::Now
        && settings.window.delay.is_none()
        && settings.window.range.is_none()
        && Period::from_environment().is_none()
}

pub fn note_installed(inventory: Inventory) {
    INSTALLED.get_or_init(|| Installed { inventory, contexts: Contexts::default() });
}

pub fn see_all_calls() -> bool {
    INSTALLED.get().is_some() && !HAS_GIVEN_UP.load(SeqCst)
}

/// The program has a way past the wrappers.
pub fn give_up_since(why: String) {
    if !CLIENT.get().is_some_and(Client::has_cupti) {
        WAY_PAST.get_or_init(|| why);
        give_up();
    }
}

/// For the user, once it is certain that CUDA is used.
pub(super) fn explain_way_past() {
    static IS_EXPLAINED: AtomicBool = AtomicBool::new(false);
    if let Some(why) = WAY_PAST.get().filter(|_| !IS_EXPLAINED.swap(true, Relaxed)) {
        stderr::say(&format!(
            "CUPTI runs between windows too, which slows launches of graphs: {why}"
        ));
    }
}

/// CUPTI is needed from here on.
pub(super) fn give_up() {
    HAS_GIVEN_UP.store(true, SeqCst);
    let waiting = CLIENT.get().filter(|client| !client.has_cupti() && state::is_on());
    match waiting.map(Client::start_cupti) {
        Some(Ok(())) => explain_way_past(),
        Some(Err(why)) => state::fail(&why),
        None => {}
    }
}

/// What stands between the program and one of the driver's functions.
pub struct Wrapper {
    pub name: &'static str,
    entry: AtomicPtr<c_void>,
    pub real: AtomicPtr<c_void>,
    meaning: OnceLock<Option<(Api, Change)>>,
}

impl Wrapper {
    pub const fn new(name: &'static str, entry: *mut c_void) -> Self {
        let real = AtomicPtr::new(std::ptr::null_mut());
        Self { name, entry: AtomicPtr::new(entry), real, meaning: OnceLock::new() }
    }

    pub fn entry(&self) -> *mut c_void {
        self.entry.load(Relaxed)
    }

    /// # Safety
    /// `arguments` must be what the program gave to this function, laid out as a C struct. `real` must call it with them.
    #[inline(never)]
    pub unsafe fn call(&'static self, arguments: *const c_void, real: &dyn Fn() -> u32) -> u32 {
        let Some(client) = CLIENT.get().filter(|client| client.is_wrapped()) else { return real() };
        client.teardown.hold_if_exiting();
        client.start.make_way();
        // SAFETY: as the caller vouches.
        let call = state::guard(|| unsafe { self.enter(client, arguments) }).flatten();
        let status = real();
        if let Some(call) = call {
            // SAFETY: the call has returned that.
            let exit = |thread: &mut _, calls: &mut _| unsafe { call.exit(thread, calls, status) };
            state::guard(|| with_thread_and(exit));
        }
        // A launch that waited for room in the queue would return into a runtime that is gone.
        client.teardown.hold_if_exiting();
        status
    }

    #[inline]
    unsafe fn enter(
        &'static self,
        client: &'static Client,
        arguments: *const c_void,
    ) -> Option<WrappedCall> {
        // It may just have made way.
        if !client.is_wrapped() {
            return None;
        }
        let describe =
            || Some((Api::of_wrapper(self.name, client.parts)?, Change::of(base_name(self.name))));
        let (api, change) = self.meaning.get_or_init(describe).as_ref()?;
        // A kernel's launch is wrapped only so that its thread can be held at the exit.
        if api.info.launch == Some(Launch::Kernel) {
            return None;
        }
        if *change == Change::NeedsCupti {
            give_up();
            return None;
        }
        let call =
            WrappedCall { client, installed: INSTALLED.get()?, api, change: *change, arguments };
        with_thread_and(|thread, calls: &mut CallState| {
            calls.wrappers += 1;
            // SAFETY: as the caller of `call` vouches.
            unsafe {
                callbacks::handle(client, api, &call.data(CUPTI_API_ENTER), thread, calls);
                resources::before(&call, thread, calls);
            }
        })?;
        Some(call)
    }
}

/// One that has been entered.
struct WrappedCall {
    client: &'static Client,
    installed: &'static Installed,
    api: &'static Api,
    change: Change,
    arguments: *const c_void,
}

impl WrappedCall {
    /// What CUPTI would pass to a callback, without the context and the result.
    #[inline]
    fn data(&self, site: CUpti_ApiCallbackSite) -> CUpti_CallbackData {
        // SAFETY: zero is valid for every field.
        CUpti_CallbackData {
            callbackSite: site,
            functionParams: self.arguments,
            ..unsafe { std::mem::zeroed() }
        }
    }

    /// # Safety
    /// The call must have returned `status`.
    #[inline]
    unsafe fn exit(&self, thread: &mut Thread, calls: &mut CallState, mut status: u32) {
        let mut data = self.data(CUPTI_API_EXIT);
        data.functionReturnValue = (&raw mut status).cast();
        if self.api.params.is_some_and(|params| params.is_memory()) {
            data.contextUid = self.installed.inventory.current_context().map_or(0, |id| id.0);
        }
        // SAFETY: as the caller vouches.
        unsafe {
            if status == 0 && self.change != Change::None {
                resources::after(self, thread, calls);
            }
            callbacks::handle(self.client, self.api, &data, thread, calls);
        }
        calls.wrappers = calls.wrappers.saturating_sub(1);
    }
}
