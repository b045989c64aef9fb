//! The thread that opens and closes windows for timers and for `tracer start` and `tracer stop`.
//! The writer must not: that calls CUPTI, which can block while a kernel hangs.

use std::time::{Duration, Instant};

use tracer_settings::Period;

use super::remote::Socket;
use super::shared::SESSION;
use super::window;
use crate::record::state;

const POLL_EVERY: Duration = Duration::from_millis(100);

pub fn start() -> Result<(), String> {
    let (mut socket, period) = (Socket::bind(), Period::from_environment());
    SESSION.control.start("tracer-control", move || {
        let started = Instant::now();
        while state::is_on() {
            let next_switch = window::keep_time(started, period);
            std::thread::park_timeout(next_switch.unwrap_or(POLL_EVERY).min(POLL_EVERY));
            if socket.as_mut().is_some_and(|socket| !socket.serve()) {
                socket = None;
            }
        }
    })
}
