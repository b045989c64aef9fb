//! The program's threads: their names, and what is open on each.

use std::rc::Rc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use tracer_events::{ContextId, Event, Name, ThreadId, Timestamp, Transfer};

use super::calls::OpenCall;
use super::ranges::{Pushed, Reported};
use super::sites::OpenOperator;
use crate::os::threads;
use crate::record::Handle;

const REFRESH_NAMES_EVERY: Duration = Duration::from_secs(1);
/// Records of a thread's overhead arrive after it has ended.
const KEEP_ENDED: Duration = Duration::from_secs(10);

/// The call of NCCL or MPI that a thread is in.
#[derive(Default)]
pub struct OpenCommunication {
    /// What its kernels carry out.
    pub carried: Option<Rc<Transfer>>,
}

#[derive(Default)]
pub struct Thread {
    /// Not yet written.
    pub events: Vec<Event>,
    pub calls: Vec<OpenCall>,
    pub pushed: Vec<Pushed>,
    pub reported: Option<Reported>,
    pub operators: Vec<OpenOperator>,
    pub communication: Option<OpenCommunication>,
    /// The driver's stack of contexts. Handles stay in it after their context is gone.
    pub context_stack: Vec<Handle>,
    /// How many of those it pushed itself.
    pub pushes: u32,
    pub current: Option<ContextId>,
    pub last_created: Option<(Handle, ContextId)>,
    pub ended: Option<Instant>,
    latest: Timestamp,
    name: Name,
    named_by_nvtx: bool,
}

impl Thread {
    /// Slices nest only if a thread's time never runs backwards, as the wall clock can.
    pub fn advance(&mut self, at: Timestamp) -> Timestamp {
        self.latest = self.latest.max(at);
        self.latest
    }

    /// A name from NVTX outranks the kernel's.
    pub fn rename(&mut self, id: ThreadId, name: Name, by_nvtx: bool, facts: &mut Vec<Event>) {
        if by_nvtx || !self.named_by_nvtx {
            self.named_by_nvtx = by_nvtx;
            if std::mem::replace(&mut self.name, name.clone()) != name {
                facts.push(Event::Thread { id, name });
            }
        }
    }
}

#[derive(Default)]
pub struct Threads {
    threads: FxHashMap<ThreadId, Thread>,
    names_refreshed: Option<Instant>,
}

impl Threads {
    pub fn get(&mut self, id: ThreadId) -> &mut Thread {
        self.threads.entry(id).or_default()
    }

    pub fn knows(&self, id: ThreadId) -> bool {
        self.threads.contains_key(&id)
    }

    pub fn alive(&mut self) -> impl Iterator<Item = (ThreadId, &mut Thread)> {
        let alive = self.threads.iter_mut().filter(|(_, thread)| thread.ended.is_none());
        alive.map(|(id, thread)| (*id, thread))
    }

    pub fn refresh_names(&mut self, now: bool, facts: &mut Vec<Event>) {
        if !now && self.names_refreshed.is_some_and(|last| last.elapsed() < REFRESH_NAMES_EVERY) {
            return;
        }
        self.names_refreshed = Some(Instant::now());
        for (id, thread) in self.alive() {
            if let Some(name) = threads::name_of(id) {
                thread.rename(id, name, false, facts);
            }
        }
    }

    pub fn drain<E>(
        &mut self,
        write: &mut impl FnMut(&mut Vec<Event>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.threads.values_mut().try_for_each(|thread| write(&mut thread.events))?;
        self.threads.retain(|_, thread| match thread.ended {
            Some(ended) => {
                thread.events = Vec::new();
                ended.elapsed() < KEEP_ENDED
            }
            None => true,
        });
        Ok(())
    }
}
