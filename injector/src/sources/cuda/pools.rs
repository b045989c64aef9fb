//! When CUPTI's records of memory pools are on. They double the time of every `cudaMalloc`, and only pools
//! need them.

use std::sync::atomic::Ordering::Relaxed;

use tracer_events::Omitted;
use tracer_settings::Part;

use super::client::Client;
use super::kinds;
use crate::record::{Effect, Thread};

/// The program allocates from a pool.
pub fn note_use(client: &Client, thread: &mut Thread) {
    if client.is_wrapped() {
        let why = "at the level production, unless --start plans its windows";
        return give_up(client, why, thread);
    }
    client.pools_decided.call_once(|| {
        if client.parts.has(Part::Memory) && !client.subscription.is_closed() {
            let _ = client.want(&kinds::OF_POOLS, true);
        }
    });
}

/// With memory records on, CUPTI 13.0 and 13.5 crash the program when it gives a pointer from
/// another process's pool to `cudaFreeAsync`.
pub fn note_import(client: &Client, thread: &mut Thread) {
    let why =
        "once the process has imported another's pool, since CUPTI would then crash the program";
    give_up(client, why, thread);
}

/// For good, since the records only tell of changes.
fn give_up(client: &Client, why: &str, thread: &mut Thread) {
    client.pools_decided.call_once(|| {});
    if client.parts.has(Part::Memory) && !client.has_given_up_pools.swap(true, Relaxed) {
        let _ = client.want(&kinds::OF_POOLS, false);
        let message = format!("The size and use of memory pools are not recorded {why}");
        thread.note(Effect::NotRecorded(Omitted::PoolSizes, message));
    }
}
