//! Puts a process's events in time order. GPU work comes late, so events wait for the watermark.

use tracer_events::{Counter, Event, Timestamp};

/// While one kernel holds the watermark back, other streams can run without end.
const MAX_WAITING: usize = 400_000;

#[derive(Default)]
pub struct Order {
    waiting: Vec<(Timestamp, Event)>,
    end: Option<Event>,
}

/// `None` for what holds whenever it comes.
pub fn time(event: &Event) -> Option<Timestamp> {
    match event {
        Event::End(_) | Event::Watermark(_) => None,
        _ => event.span().map(|span| span.start),
    }
}

impl Order {
    pub fn add(&mut self, event: Event, mut release: impl FnMut(Event)) {
        match (time(&event), event) {
            (_, Event::Watermark(at)) => {
                self.release(|waiting| waiting.partition_point(|(time, _)| *time < at), release)
            }
            (_, end @ Event::End(_)) => self.end = Some(end),
            (
                _,
                Event::Idle { .. }
                | Event::Counter { counter: Counter::Live { .. }, .. }
                | Event::Overhead(_),
            ) => {}
            (None, event) => release(event),
            (Some(at), event) => {
                self.waiting.push((at, event));
                if self.waiting.len() >= MAX_WAITING {
                    self.release(|_| MAX_WAITING / 2, release);
                }
            }
        }
    }

    pub fn finish(&mut self, mut release: impl FnMut(Event)) {
        self.release(<[_]>::len, &mut release);
        self.end.take().map(release);
    }

    /// The sort is stable, so a call stays ahead of its work, and a range around its calls.
    fn release(
        &mut self,
        count: impl FnOnce(&[(Timestamp, Event)]) -> usize,
        release: impl FnMut(Event),
    ) {
        self.waiting.sort_by_key(|(at, _)| *at);
        let count = count(&self.waiting);
        self.waiting.drain(..count).map(|(_, event)| event).for_each(release);
    }
}
