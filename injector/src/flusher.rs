//! The thread that calls CUPTI: it flushes, and opens and closes windows for timers and commands.
//!
//! The writer must not. While a kernel hangs, a flush blocks behind any thread in `cudaFree`, and
//! that is when the trace matters most.

use std::time::{Duration, Instant};

use crate::background::Worker;
use crate::cupti::Client;
use crate::remote::Listener;
use crate::{status, window};

const FLUSH_EVERY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub enum Flush {
    /// The buffers whose work has all finished.
    Finished,
    /// Every buffer. Unfinished work loses its times.
    Forced,
    /// The same, and then CUPTI is never called again.
    Last,
}

static FLUSHER: Worker<3> = Worker::new();

/// Returns false if CUPTI did not answer in time.
pub fn ask(flush: Flush) -> bool {
    FLUSHER.ask(flush as usize)
}

/// Flushes soon, without waiting for it.
pub fn hurry() {
    FLUSHER.wake();
}

pub fn start(client: &'static Client) -> Result<(), String> {
    let listener = Listener::bind();
    FLUSHER.start("tracer-cupti", move || {
        status::catch(|| run(client, listener));
        client.disconnect();
    })
}

fn run(client: &Client, mut listener: Option<Listener>) {
    let started = Instant::now();
    while status::is_on() && !client.is_closed() {
        let next_switch = window::keep_time(started);
        std::thread::park_timeout(next_switch.map_or(FLUSH_EVERY, |wait| wait.min(FLUSH_EVERY)));
        let errands @ [_, forced, last] = &[Flush::Finished, Flush::Forced, Flush::Last]
            .map(|flush| FLUSHER.asked(flush as usize));
        client.flush(forced.is_some() || last.is_some());
        if last.is_some() {
            client.close();
        } else if errands.iter().all(Option::is_none) {
            listener.take_if(|listener| !listener.serve());
        }
    }
}
