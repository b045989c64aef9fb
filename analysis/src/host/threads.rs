//! Where each sampled thread was last seen.

use std::collections::BTreeMap;
use std::sync::Arc;

use tracer_events::{CommunicationLibrary, HostSample, Name, ThreadId, ThreadState, Timestamp};

use super::site::{Site, Sites};
use crate::model::ProcessState;
use crate::units::time;

/// The sampler can see one of the tracer's threads once, just as that starts.
const OWN_THREADS: [&str; 5] =
    ["tracer-cupti", "tracer-disk", "tracer-control", "tracer-symbols", "tracer-probe"];

/// An older sample does not pass for where its thread is.
const FRESH_NS: u64 = 250_000_000;

pub struct Seen {
    pub sample: HostSample,
    pub site: Arc<Site>,
    /// Since when it has been at this place, in this state.
    pub since: Timestamp,
    /// When it last launched anything.
    pub launched: Option<Timestamp>,
    /// The MPI call that it was in, and its place. It may have left that when the sample is counted.
    pub mpi_call: Option<(Name, Option<Name>)>,
}

impl Seen {
    /// It waits for another thread, as far as can be told.
    pub fn is_blocked(&self) -> bool {
        matches!(self.sample.state, ThreadState::WaitingForLock | ThreadState::Waiting)
    }
}

#[derive(Default)]
pub struct Threads {
    pub seen: BTreeMap<ThreadId, Seen>,
    sites: Sites,
}

impl Threads {
    /// When the last sample was taken.
    pub fn last(&self) -> Option<Timestamp> {
        self.seen.values().map(|seen| seen.sample.at).max()
    }

    /// What to add to a thread's last place, if the trace goes on well beyond the samples.
    pub fn age(&self, state: &ProcessState) -> String {
        match self.last().map(|last| state.clock.now().since(last)) {
            Some(age_ns) if age_ns >= FRESH_NS => {
                format!(", as sampled {} before the trace stops", time(age_ns))
            }
            _ => String::new(),
        }
    }

    pub fn add(&mut self, state: &ProcessState, sample: &HostSample) {
        if state
            .threads
            .given_name(sample.thread)
            .is_some_and(|name| OWN_THREADS.contains(&&**name))
        {
            return;
        }
        let site = self.sites.get(&sample.stack, &state.process.name);
        let last = self.seen.get(&sample.thread);
        let same =
            last.filter(|last| last.sample.state == sample.state && last.site.place == site.place);
        let (since, launched) =
            (same.map_or(sample.at, |last| last.since), last.and_then(|last| last.launched));
        let call = state.communication.call_of(sample.thread);
        let mpi_call = call
            .filter(|call| call.library == CommunicationLibrary::Mpi)
            .map(|call| (call.name.clone(), call.place(&state.process.name)));
        self.seen.insert(
            sample.thread,
            Seen { sample: sample.clone(), site, since, launched, mpi_call },
        );
    }
}
