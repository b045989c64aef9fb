//! The one reconstruction of a process: its threads, nested calls, ranges, launches and live memory.
//!
//! A [`Model`] takes a process's events as its file has them, and puts them in time order. It pairs
//! each end with its beginning, joins GPU work to the call that launched it, and keeps the result in
//! a [`ProcessState`]. Each report and export is an [`Observer`], and pairs nothing itself.
//!
//! ```
//! use tracer_analysis::model::{Model, Observation, Observer, ProcessState};
//! use tracer_events::{Annotation, Event, ThreadId, Timestamp};
//!
//! struct RangeTime(u64);
//!
//! impl Observer for RangeTime {
//!     fn observe(&mut self, _: &ProcessState, observation: &Observation) {
//!         if let Observation::RangeEnded(range, end) = observation {
//!             self.0 += end.since(range.annotation.at);
//!         }
//!     }
//! }
//!
//! let (thread, name) = (ThreadId(1), "step".into());
//! let (domain, category, payload) = (None, None, None);
//! let step = Annotation { thread, at: Timestamp(10), name, domain, category, payload };
//! let (mut model, mut time) = (Model::default(), RangeTime(0));
//! model.add(Event::Push(step), &mut time);
//! model.add(Event::Pop { thread, at: Timestamp(40), domain: None }, &mut time);
//! model.finish(&mut time);
//! assert_eq!(time.0, 30);
//! ```

mod backward;
mod batch;
mod call_kind;
mod communication;
mod contexts;
mod framework;
mod gpu_waits;
mod host_clock;
mod launch_sites;
mod launches;
mod memory;
mod memory_usage;
mod names;
mod observation;
mod observer;
mod open_ranges;
mod order;
mod pushed_ranges;
mod range;
mod range_groups;
mod reading;
mod selection;
mod spill;
mod state;
mod step_filter;
mod threads;
mod update;
mod waiting;
mod xla_names;

use tracer_events::Event;

pub(crate) use self::batch::SortedEvents;
pub use self::call_kind::CallKind;
pub use self::communication::{COLLECTIVES, Communication, CommunicationCall};
pub use self::contexts::{ContextLife, Contexts};
pub use self::framework::Framework;
pub use self::gpu_waits::Gap;
pub use self::host_clock::{HostClock, HostState, HostTimes};
pub use self::launch_sites::{KnownSite, LaunchSiteId, LaunchSites, Source};
pub use self::launches::Launch;
pub use self::memory::{AllocationSite, Allocator, Block, LiveMemory, is_on_gpu, kind_name};
pub use self::memory_usage::{Amount, MemoryUsage, SiteId};
pub use self::names::{NameId, NameInfo, Names};
pub use self::observation::{Call, DECOMPRESSION, Observation, Operation};
pub use self::observer::Observer;
pub use self::open_ranges::OpenRanges;
use self::order::EventOrder;
pub use self::range::Range;
pub use self::range_groups::{GroupId, RangeGroup, RangeGroups, Scope, ScopeId};
pub use self::reading::{BETWEEN_WINDOWS, Reading};
pub use self::state::{LAUNCH_ATTRIBUTES, ProcessState};
pub use self::step_filter::{StepFilter, StepSpan};
pub use self::threads::{OpenCall, Threads};
use crate::filter::Filter;

#[derive(Default)]
pub struct Model {
    order: EventOrder,
    state: ProcessState,
    has_events: bool,
}

impl Model {
    /// Observers are shown everything. The filter only marks what it selects.
    pub fn new(filter: Filter) -> Self {
        Self { order: EventOrder::default(), state: ProcessState::new(filter), has_events: false }
    }

    /// Before the first event.
    pub fn select_steps(&mut self, steps: StepFilter) {
        self.state.step_filter = steps;
        if let Some(only) = steps.only {
            self.state.filter.time = only.gpu;
        }
    }

    /// Before the first event.
    pub fn select_reading(&mut self, reading: Reading) {
        self.state.choice.reading = reading;
    }

    /// Takes the events of one process, in the order of its file. They reach the observer later.
    #[inline]
    pub fn add(&mut self, event: Event, observer: &mut impl Observer) {
        self.has_events = true;
        self.order.add(event, &mut |sorted| self.state.follow(&sorted, observer));
    }

    /// What never ended is still open in the state that it returns.
    pub fn finish(mut self, observer: &mut impl Observer) -> ProcessState {
        self.order.finish(&mut |sorted| self.state.follow(&sorted, observer));
        self.state.finish(observer);
        self.state
    }

    /// As [`Self::add`] for each, but the events are not moved. Returns some that it is done with.
    pub(crate) fn add_batch(
        &mut self,
        events: Vec<Event>,
        observer: &mut impl Observer,
    ) -> Vec<Event> {
        self.has_events = true;
        self.order.add_batch(events, &mut |sorted| self.state.follow(&sorted, observer))
    }

    pub(crate) fn make_room_for(&mut self, events: usize) {
        self.order.make_room_for(events);
    }

    pub(crate) fn is_blank(&self) -> bool {
        !self.has_events
    }

    /// For threads of their own.
    pub(crate) fn into_parts(self) -> (EventOrder, ProcessState) {
        (self.order, self.state)
    }
}
