//! CUDA, through CUPTI: callbacks for what the host does, and activity records for what the GPU did.
//! CUPTI's structs become our records here, and go no further.

mod activity;
mod apis;
mod arrays;
mod buffers;
mod call_state;
mod callbacks;
mod client;
mod context_cost;
mod cupti_start;
mod device_launches;
mod enabled_callbacks;
mod flusher;
mod functions;
mod graph_kernels;
mod handles;
mod kinds;
mod launch_attributes;
mod notifications;
mod other_profiler;
mod paging;
mod params;
mod pools;
mod resources;
mod subscription;
mod targets;
mod teardown;
pub mod wrapped;

use std::ffi::c_void;

use cupti_sys::*;
use tracer_events::Omitted;
use tracer_settings::Part;

use self::call_state::CallState;
use self::client::{CLIENT, Client, Entries};
pub use self::other_profiler::{BufferCallbacks, Proxy};
use super::source::{Setup, Source, SourceThread};
use crate::nvidia::Cupti;
use crate::os::panics::catch;
use crate::os::{python, stderr};
use crate::record::{self, Effect, state, with_thread_and};

/// Follows all but GPU work.
pub fn start(setup: &'static Setup) -> Result<Option<&'static dyn Source>, String> {
    let entries = Entries {
        callback: Some(callback),
        request: Some(buffer_requested),
        complete: Some(buffer_completed),
    };
    let can_wait = || wrapped::see_all_calls() && wrapped::suits(setup.settings);
    let client = CLIENT.get_or_init(|| Client::new(setup, entries, can_wait()));
    // Another thread may just have found a way past the wrappers.
    let started = if can_wait() && client.is_wrapped() { Ok(()) } else { client.start_cupti() };
    let started = started.and_then(|()| flusher::start(client));
    if let Err(why) = started {
        client.disconnect();
        return Err(why);
    }
    wrapped::explain_way_past();
    if (client.parts.has(Part::Stacks) || client.parts.has(Part::LaunchStacks))
        && let Some(why) = python::why_unreadable()
    {
        let message = format!("Python's frames are not recorded in call stacks: {why}");
        record::announce(Effect::NotRecorded(Omitted::PythonFrames, message));
    }
    Ok(Some(client))
}

/// The CUPTI that we have subscribed to, or will.
pub fn our_cupti() -> Option<&'static Cupti> {
    let client = CLIENT.get()?;
    let will_subscribe = client.is_wrapped() && state::is_on() && !client.subscription.is_closed();
    (will_subscribe || client.subscription.is_alive()).then_some(&client.setup.cupti)
}

/// That CUPTI as another profiler sees it.
pub fn proxy() -> Option<Proxy> {
    wrapped::give_up();
    CLIENT.get()?.proxy()
}

impl Source for Client {
    fn set_recording(&self, recording: bool) -> Result<(), String> {
        self.record_gpu_work(recording)
    }

    fn threads(&self) -> &[SourceThread] {
        std::slice::from_ref(&self.flusher)
    }

    fn hurry(&self) {
        self.flusher.wake();
    }

    fn gave_up(&self) {
        // The flusher must not wake up inside CUPTI's teardown.
        self.subscription.close();
        stderr::write_line(
            "tracer: the last GPU work is missing: CUPTI did not answer within 5 s\n",
        );
    }

    fn exit_began(&self) {
        self.teardown.begin();
        self.follow_launches(|reasons| reasons.is_exiting = true);
    }

    fn exit_is_delayed(&self, delayed: bool) {
        self.teardown.set_delayed(delayed);
    }

    fn abandon(&self) {
        self.disconnect();
    }
}

unsafe extern "C" fn callback(client: *mut c_void, domain: u32, id: u32, data: *const c_void) {
    // SAFETY: it is what we subscribed with.
    let client: &'static Client = unsafe { &*client.cast() };
    if !data.is_null() {
        // SAFETY: `data` is what CUPTI passes for this callback.
        state::guard(|| unsafe { handle(client, domain, id, data) });
    }
    if client.other.has_come() {
        // SAFETY: the arguments are CUPTI's.
        unsafe { client.other.call_back(domain, id, data) };
    }
}

/// # Safety
/// `data` must be what CUPTI passes for this `domain` and `id`, and not null.
#[inline]
unsafe fn handle(client: &'static Client, domain: u32, id: u32, data: *const c_void) {
    // The wrappers still have these calls, or have begun this one.
    let is_theirs = |calls: &CallState| client.is_wrapped() || calls.wrappers > 0;
    // SAFETY: the domain says which struct `data` is.
    unsafe {
        match domain {
            CUPTI_CB_DOMAIN_DRIVER_API | CUPTI_CB_DOMAIN_RUNTIME_API => {
                let Some(api) = client.apis.get().and_then(|all| all.find(domain, id)) else {
                    return;
                };
                with_thread_and(|thread, calls| {
                    if !is_theirs(calls) {
                        callbacks::handle(client, api, &*data.cast(), thread, calls);
                    }
                });
            }
            CUPTI_CB_DOMAIN_RESOURCE => {
                with_thread_and(|thread, calls| {
                    if !is_theirs(calls) {
                        resources::handle(client, thread, calls, id, &*data.cast());
                    }
                });
            }
            CUPTI_CB_DOMAIN_STATE => notifications::handle(id, &*data.cast()),
            _ => {}
        }
    }
}

/// Answers even when tracing is off: CUPTI before 12.9 can crash if it gets no buffer.
unsafe extern "C" fn buffer_requested(buffer: *mut *mut u8, size: *mut usize, records: *mut usize) {
    let lent = catch(|| CLIENT.get()?.lend_buffer()).flatten();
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
        catch(|| unsafe { client.take_back_buffer(buffer, valid) });
    }
}
