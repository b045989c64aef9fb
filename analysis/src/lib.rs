//! Where the time and memory went, and what is wrong. Events in, plain serde structs out.
//!
//! A [`Study`] reads one process in one pass. It puts the events in time order (`order`), follows
//! what each thread is in and which call launched what (`scene`), and shows that to the summary, the
//! audit and the gate. Its memory grows with the number of names, threads and live blocks, not of events.
//!
//! ```
//! use tracer_analysis::summary::Summariser;
//! use tracer_analysis::{Filter, Study};
//! use tracer_events::{End, Event, Process, Timestamp};
//!
//! let mut study = Study::new(Filter::default());
//! study.add(Event::Process(Box::new(Process::default())));
//! study.add(Event::End(End::default()));
//! let mut summariser = Summariser::new(Timestamp(0), None);
//! summariser.add(0, &study.finish());
//! assert!(summariser.finish().complete);
//! ```
#![forbid(unsafe_code)]

pub mod audit;
mod distribution;
mod filter;
pub mod gate;
pub mod kernel_names;
mod order;
mod scene;
pub mod stacks;
pub mod summary;
pub mod units;

use serde::Serialize;
use tracer_events::{Event, Process};

pub use self::filter::{Filter, Matcher};
use self::order::Order;
use self::scene::{Happening, Scene};

/// Of the reports' JSON. It is raised when a field is removed or changes its meaning.
pub const SCHEMA: u32 = 1;

/// Which process a row or a finding is about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Who {
    pub name: String,
    pub pid: u32,
    pub host: String,
    pub rank: Option<u32>,
}

impl From<&Process> for Who {
    fn from(Process { name, pid, host, rank, .. }: &Process) -> Self {
        Self { name: name.clone(), pid: *pid, host: host.clone(), rank: *rank }
    }
}

impl std::fmt::Display for Who {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.rank.map_or(Ok(()), |rank| write!(f, "rank {rank}, "))?;
        write!(f, "{} ({})", self.name, self.pid)
    }
}

pub struct Study {
    order: Order,
    studied: Studied,
}

/// All that one pass has learnt of a process.
pub struct Studied {
    scene: Scene,
    tally: summary::Tally,
    auditor: Option<audit::Auditor>,
    profiler: Option<gate::Profiler>,
}

impl Study {
    pub fn new(filter: Filter) -> Self {
        let studied = Studied {
            scene: Scene::new(filter),
            tally: summary::Tally::default(),
            auditor: None,
            profiler: None,
        };
        Self { order: Order::default(), studied }
    }

    #[must_use]
    pub fn with_audit(mut self) -> Self {
        self.studied.auditor = Some(audit::Auditor::default());
        self
    }

    /// For [`gate::Profile`]. Its times leave out the first `warm_up` of each kernel, copy and range.
    #[must_use]
    pub fn with_profile(mut self, warm_up: u64) -> Self {
        self.studied.profiler = Some(gate::Profiler::new(warm_up));
        self
    }

    /// For [`summary::Summariser::share`]. This takes a few bytes for each GPU operation.
    #[must_use]
    pub fn with_timelines(mut self) -> Self {
        self.studied.tally.keep_timelines();
        self
    }

    /// Takes the events of one process, in the order of its file.
    pub fn add(&mut self, event: Event) {
        self.order.add(event, |event| self.studied.see(event));
    }

    pub fn finish(mut self) -> Studied {
        self.order.finish(|event| self.studied.see(event));
        self.studied.tally.finish(&self.studied.scene);
        self.studied
    }
}

impl Studied {
    fn see(&mut self, event: Event) {
        let Self { scene, tally, auditor, profiler } = self;
        if let Some(at) = order::time(&event).filter(|&at| at > scene.clock.now()) {
            tally.advance(at, scene);
            scene.advance(at);
        }
        scene.apply(event, |scene, happening: &Happening| {
            tally.see(scene, happening);
            if let Some(auditor) = auditor {
                auditor.see(scene, happening);
            }
            if let Some(profiler) = profiler {
                profiler.see(scene, happening);
            }
        });
    }
}
