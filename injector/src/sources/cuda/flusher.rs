//! The thread that flushes CUPTI.
//!
//! The writer must not. While a kernel hangs, a flush blocks behind any thread in `cudaFree`, and
//! that is when the trace matters most.

use std::time::Duration;

use cupti_sys::CUPTI_ACTIVITY_FLAG_FLUSH_FORCED;

use super::buffers::MAX_WITHHELD_MIB;
use super::client::Client;
use crate::os::clock;
use crate::os::panics::{catch, lock};
use crate::record::{self, Effect, inbox, state};
use crate::sources::source::Request;

const FLUSH_EVERY: Duration = Duration::from_millis(100);
const SOONEST_FLUSH: Duration = Duration::from_millis(1);
/// How long `exec` waits for running work.
const PATIENCE_BEFORE_EXEC: Duration = Duration::from_millis(200);

pub fn start(client: &'static Client) -> Result<(), String> {
    client.flusher.start("tracer-cupti", move || {
        catch(|| run(client));
        client.disconnect();
    })
}

fn run(client: &'static Client) {
    loop {
        // Until a window's work is delivered, the program pays for records that nobody wants.
        let awaited =
            client.finish_closing().map(|closed| Duration::from_nanos(clock::now().since(closed)));
        std::thread::park_timeout(
            awaited.map_or(FLUSH_EVERY, |long| (long / 4).clamp(SOONEST_FLUSH, FLUSH_EVERY)),
        );
        let [_flush, before_exec, stop] =
            Request::ALL.map(|request| client.flusher.take_request(request as usize));
        if client.subscription.is_closed() || !state::is_on() {
            // Ahead of the answers, after which the process may end.
            return client.disconnect();
        }
        if stop.is_some() {
            flush(client, true);
            let _switching = lock(&client.switching);
            client.subscription.close();
            return client.decode_returned();
        }
        if before_exec.is_some() {
            client.buffers.wait_for_running_work(PATIENCE_BEFORE_EXEC, || flush(client, false));
        } else {
            flush(client, false);
        }
        if client.buffers.withholds_too_much() {
            record::announce(Effect::Warning(format!(
                "CUPTI held back {MAX_WITHHELD_MIB} MiB of records behind work that was still \
                 running, so they were taken from it, and that work has no times"
            )));
            flush(client, true);
        }
    }
}

/// Asks for the buffers whose work has all finished. If `forced`, it asks for every buffer, and
/// unfinished work loses its times.
fn flush(client: &'static Client, forced: bool) {
    if client.subscription.is_closed() {
        return;
    }
    // First, since the flush can block.
    client.decode_returned();
    let began = clock::now();
    if !client.is_wrapped() {
        client.subscription.flush(if forced { CUPTI_ACTIVITY_FLAG_FLUSH_FORCED } else { 0 });
        let dropped = client.subscription.take_dropped();
        inbox::count_lost(dropped);
        client.other.count_dropped(dropped);
    }
    client.decode_returned();
    client.buffers.note_flush(began, forced);
}
