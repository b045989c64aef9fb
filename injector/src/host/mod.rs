//! The program's side: what its threads record, and the queues that carry it to the writer.

mod nvtx;
mod nvtx_payload;
mod queue;
mod record;
mod thread;

pub use nvtx::{GetExportTable, domain_pop, domain_push, install as install_nvtx};
pub use nvtx_payload::install as install_nvtx_payload;
pub use queue::{Collector, first_use};
pub use record::{
    Annotated, ApiId, Counts, Effect, Exit, Handle, Named, Nvtx, Record, Space, Stamped, StreamRef,
};
pub use thread::{ThreadState, ignore_this_thread, with_thread};
use tracer_settings::{Part, Parts};

/// Called once the settings are known and a writer is about to empty the queues.
pub fn configure(parts: Parts) {
    queue::raise_budget();
    nvtx::set_wanted(parts.has(Part::Nvtx) || crate::window::follows_ranges());
}

/// Records `effect` on the calling thread, now.
pub fn note(effect: Effect) {
    if crate::status::is_on() {
        with_thread(|thread| thread.note(effect));
    }
}

/// The same, also on our own threads and inside a callback.
pub fn announce(effect: Effect) {
    let mut effect = Some(effect);
    with_thread(|thread| effect.take().map(|effect| thread.note(effect)));
    if let Some(effect) = effect {
        queue::push_for_no_thread(effect);
    }
}

/// In a child forked before CUDA started, drops what the parent's threads had queued.
pub fn forget_parent() {
    queue::forget_all();
    thread::forget();
}
