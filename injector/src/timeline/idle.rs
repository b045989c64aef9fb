//! When a context ran nothing. A gap is idle only once the watermark has passed it, and only if
//! nothing that could have filled it was lost or left unrecorded.

use std::collections::BTreeMap;

use tracer_events::{ContextId, Event, Span, Timestamp};

/// Shorter gaps would add a slice to every kernel of a launch-bound program.
const SHORTEST_NS: u64 = 100_000;
/// While a long kernel holds the watermark back, gaps beyond this many get no slice.
const MAX_AHEAD: usize = 500_000;

#[derive(Default)]
pub struct Idle {
    contexts: BTreeMap<ContextId, Busy>,
    /// In order and disjoint.
    unknown: Vec<Span>,
    paused: Option<Timestamp>,
}

struct Busy {
    /// The end of the work behind the watermark.
    until: Timestamp,
    ahead: Vec<Span>,
    ended: Option<Timestamp>,
}

impl Idle {
    pub fn open(&mut self, context: ContextId, at: Timestamp) {
        self.contexts.insert(context, Busy { until: at, ahead: Vec::new(), ended: None });
    }

    pub fn close(&mut self, context: ContextId, at: Timestamp) {
        if let Some(busy) = self.contexts.get_mut(&context) {
            busy.ended = Some(at);
            busy.ahead.push(Span::new(at, at));
        }
    }

    pub fn busy(&mut self, context: ContextId, span: Span) {
        let Some(busy) = self.contexts.get_mut(&context) else { return };
        let crowded = busy.ahead.len() >= MAX_AHEAD;
        match busy.ahead.last_mut() {
            Some(last) if crowded => {
                *last = Span::new(last.start.min(span.start), last.end.max(span.end))
            }
            Some(last) if last.start <= span.start && span.start.since(last.end) < SHORTEST_NS => {
                last.end = last.end.max(span.end);
            }
            _ => busy.ahead.push(span),
        }
    }

    /// `to` must be no earlier than in any call before.
    pub fn unknown(&mut self, mut from: Timestamp, to: Timestamp) {
        while let Some(last) = self.unknown.pop_if(|last| last.end >= from) {
            from = from.min(last.start);
        }
        self.unknown.push(Span::new(from, to));
    }

    pub fn set_recording(&mut self, recording: bool, at: Timestamp) {
        match self.paused.take() {
            Some(since) if recording => self.unknown(since, at),
            since if !recording => self.paused = since.or(Some(at)),
            _ => {}
        }
    }

    pub fn advance(&mut self, watermark: Timestamp) -> Vec<Event> {
        let Self { contexts, unknown, paused } = self;
        let is_known = |gap: Span| {
            let next = unknown.get(unknown.partition_point(|span| span.end < gap.start));
            next.is_none_or(|span| span.start >= gap.end)
                && paused.is_none_or(|since| since >= gap.end)
        };
        let mut events = Vec::new();
        contexts.retain(|&context, busy| {
            busy.ahead.sort_unstable();
            let settled = busy.ahead.partition_point(|span| span.start < watermark);
            for span in busy.ahead.drain(..settled) {
                let gap = Span::new(busy.until, span.start);
                if gap.nanoseconds() >= SHORTEST_NS && is_known(gap) {
                    events.push(Event::Idle { context, span: gap });
                }
                busy.until = busy.until.max(span.end);
            }
            busy.ended.is_none_or(|ended| ended >= watermark)
        });
        let needed_from = contexts.values().map(|busy| busy.until).fold(watermark, Timestamp::min);
        unknown.retain(|span| span.end >= needed_from);
        events
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONTEXT: ContextId = ContextId(1);

    fn ms(time: u64) -> Timestamp {
        Timestamp(time * 1_000_000)
    }

    fn gaps(idle: &mut Idle, watermark: u64) -> Vec<(u64, u64)> {
        let gap = |event| match event {
            Event::Idle { span, .. } => (span.start.0 / 1_000_000, span.end.0 / 1_000_000),
            other => panic!("{other:?}"),
        };
        idle.advance(ms(watermark)).into_iter().map(gap).collect()
    }

    #[test]
    fn work_that_arrives_late_still_fills_its_gap() {
        let mut idle = Idle::default();
        idle.open(CONTEXT, ms(0));
        idle.busy(CONTEXT, Span::new(ms(1), ms(2)));
        idle.busy(CONTEXT, Span::new(ms(8), ms(9)));
        assert_eq!(gaps(&mut idle, 3), [(0, 1)]);
        idle.busy(CONTEXT, Span::new(ms(4), ms(10)));
        idle.close(CONTEXT, ms(12));
        assert_eq!(gaps(&mut idle, 20), [(2, 4), (10, 12)]);
    }

    #[test]
    fn a_gap_that_touches_a_loss_or_a_pause_is_not_idle() {
        let mut idle = Idle::default();
        idle.open(CONTEXT, ms(0));
        for start in [10, 20, 30, 40] {
            idle.busy(CONTEXT, Span::new(ms(start), ms(start + 1)));
        }
        idle.unknown(ms(12), ms(13));
        idle.set_recording(false, ms(35));
        assert_eq!(gaps(&mut idle, 50), [(0, 10), (21, 30)]);
    }
}
