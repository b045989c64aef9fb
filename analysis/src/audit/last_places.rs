//! Where each thread last was, in a trace that is cut short.

use std::cmp::Reverse;

use tracer_events::Timestamp;

use super::evidence::{Evidence, Findings};
use super::rules::CUT_SHORT;
use crate::host::{HostObserver, Seen, Waiting};
use crate::model::ProcessState;
use crate::units::{counted, time};

const LISTED: usize = 30;
/// From this on, the headline says how long the first thread was at its place.
const LONG_STAY_NS: u64 = 1_000_000_000;

/// `alike` are at one place, in one state.
fn line(state: &ProcessState, alike: &[&Seen], end: Timestamp) -> String {
    let Seen { sample, site, since, .. } = alike[0];
    let mut line = format!("{} {}", state.threads.name(sample.thread), sample.thread);
    if alike.len() > 1 {
        line += &format!(" and {}", counted(alike.len() as u64 - 1, "other", "others"));
    }
    line += &format!(": in {}, {}", site.place, Waiting::Thread(sample.state).words());
    if let Some(holder) = sample.gil_holder {
        line += &format!(", which {} {holder} has", state.threads.name(holder));
    } else if let Some(call) = state.threads.calls(sample.thread).first() {
        line += &format!(", in {}", state.names.text(call.name.id));
    } else if let Some(function) = site.function.as_ref().filter(|_| site.is_users) {
        line += &format!(", in {function}");
    }
    if end > *since {
        line += &format!(", for {}", time(end.since(*since)));
    }
    line
}

pub fn report(findings: &mut Findings, host: &HostObserver) {
    let (state, mut threads) = (findings.state, Vec::from_iter(host.threads.seen.values()));
    let last = host.threads.last();
    let Some(end) = last.filter(|end| state.end.is_none() && state.selects_time(*end)) else {
        return;
    };
    let is_main = |seen: &Seen| seen.sample.thread.0 == state.process.pid;
    threads.sort_by_key(|seen| {
        (Reverse((is_main(seen), seen.site.is_users)), seen.site.place.clone(), seen.sample.state)
    });
    let are_alike = |a: &&Seen, b: &&Seen| {
        !is_main(a) && (&a.site.place, a.sample.state) == (&b.site.place, b.sample.state)
    };
    let mut details: Vec<_> =
        threads.chunk_by(are_alike).map(|alike| line(state, alike, end)).collect();
    if details.len() > LISTED {
        let more = details.split_off(LISTED).len();
        details.push(format!("and {more} more places"));
    }
    let Seen { sample, site, since, .. } = threads[0];
    let evidence = Evidence {
        at: *since,
        thread: Some(sample.thread),
        stack: Some(sample.stack.to_string().into()),
        details,
        ..Evidence::default()
    };
    let stay = match end.since(*since) {
        stay_ns @ LONG_STAY_NS.. => format!(", for {}", time(stay_ns)),
        _ => String::new(),
    };
    let message = format!(
        "the process was killed, or is still running; it was last in {}, {}{stay}{}",
        site.place,
        Waiting::Thread(sample.state).words(),
        host.threads.age(state)
    );
    findings.add(CUT_SHORT, &evidence, message);
}
