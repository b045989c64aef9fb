//! Contexts that take turns on one GPU, in one process or in several.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use tracer_events::{ContextId, ContextKind, Span};

use super::rules::TAKE_TURNS;
use super::{Finding, Findings, contexts};
use crate::scene::Happening;
use crate::units::{count, time};

/// Of each context. Beyond it, the shorter gaps between bursts are closed.
const MAX_BURSTS: usize = 2048;
const MANY_TURNS: u64 = 10;
const LONG_OVERLAP_NS: u64 = 10_000_000;
const NAMED: usize = 8;

/// When a context had work on the GPU.
#[derive(Clone, Default)]
struct Bursts {
    spans: Vec<Span>,
    closes_gaps_of: u64,
}

impl Bursts {
    fn add(&mut self, span: Span) {
        match self.spans.last_mut() {
            Some(last) if span.start.since(last.end) <= self.closes_gaps_of => {
                last.end = last.end.max(span.end)
            }
            _ => self.spans.push(span),
        }
        if self.spans.len() > MAX_BURSTS {
            let mut gaps: Vec<_> =
                self.spans.windows(2).map(|pair| pair[1].start.since(pair[0].end)).collect();
            self.closes_gaps_of = *gaps.select_nth_unstable(MAX_BURSTS / 2).1;
            std::mem::take(&mut self.spans).into_iter().for_each(|span| self.add(span));
        }
    }
}

#[derive(Default)]
pub struct Activity(FxHashMap<ContextId, Bursts>);

impl Activity {
    pub fn see(&mut self, happening: &Happening) {
        if let Happening::Operation { operation, .. } = happening {
            self.0.entry(operation.place.context).or_default().add(operation.span);
        }
    }
}

/// By host and GPU: each context's bursts, and the finding as it would be about that context.
#[derive(Default)]
pub struct Turns(BTreeMap<(String, String), Vec<Taker>>);

/// A context, and when it was busy.
type Taker = (Finding, Vec<Span>);

impl Turns {
    pub fn add(&mut self, activity: &Activity, findings: &mut Findings) {
        let scene = findings.scene;
        let sharing = scene
            .contexts
            .values()
            .filter(|known| known.created.kind != ContextKind::Green && !known.created.mps);
        for (known, bursts) in
            sharing.filter_map(|known| Some((known, activity.0.get(&known.created.id)?)))
        {
            let device = known.created.device;
            findings.add(TAKE_TURNS, &contexts::creation(known), format!("GPU {device}"));
            let gpu = scene.devices.get(&device).map_or(device.to_string(), |gpu| gpu.uuid.clone());
            let since_origin = |span: &Span| {
                Span::new(span.start.minus(findings.origin.0), span.end.minus(findings.origin.0))
            };
            let spans = bursts.spans.iter().map(since_origin).collect();
            self.0
                .entry((scene.process.host.clone(), gpu))
                .or_default()
                .extend(findings.list.pop().map(|draft| (draft, spans)));
        }
    }

    pub fn findings(self) -> impl Iterator<Item = Finding> {
        self.0.into_values().flat_map(contemporaries).filter_map(on_one_gpu)
    }
}

/// Splits them where none has work both before and after.
fn contemporaries(mut contexts: Vec<(Finding, Vec<Span>)>) -> Vec<Vec<(Finding, Vec<Span>)>> {
    contexts.sort_by_key(|(_, spans)| spans.first().copied());
    let (mut sets, mut until) = (Vec::<Vec<_>>::new(), None);
    for (draft, spans) in contexts {
        let (start, end) =
            (spans.first().map(|span| span.start), spans.last().map(|span| span.end));
        match sets.last_mut().filter(|_| start < until) {
            Some(set) => set.push((draft, spans)),
            None => sets.push(vec![(draft, spans)]),
        }
        until = until.max(end);
    }
    sets
}

fn on_one_gpu(mut contexts: Vec<(Finding, Vec<Span>)>) -> Option<Finding> {
    contexts.sort_by_key(|(draft, _)| (draft.index, draft.context));
    let mut bursts: Vec<_> = contexts
        .iter()
        .enumerate()
        .flat_map(|(owner, (_, spans))| spans.iter().map(move |span| (*span, owner)))
        .collect();
    bursts.sort_unstable();
    let (mut returns, mut overlap, mut first) = (0, 0, None);
    let (mut has_run, mut takes_turns) = (vec![false; contexts.len()], vec![false; contexts.len()]);
    let mut latest: Option<(Span, usize)> = None;
    for (span, owner) in bursts {
        // A context that only follows another has not taken turns with it.
        if let Some((before, other)) = latest.filter(|(before, other)| {
            *other != owner && (has_run[owner] || span.start < before.end)
        }) {
            returns += 1;
            overlap += before.end.min(span.end).since(span.start);
            (takes_turns[owner], takes_turns[other]) = (true, true);
            first.get_or_insert((span.start, owner));
        }
        has_run[owner] = true;
        latest = latest.filter(|(before, _)| before.end > span.end).or(Some((span, owner)));
    }
    let (at, owner) = first.filter(|_| returns >= MANY_TURNS || overlap >= LONG_OVERLAP_NS)?;
    let drafts: Vec<_> = contexts
        .iter()
        .zip(takes_turns)
        .filter(|(_, takes)| *takes)
        .map(|((draft, _), _)| draft)
        .collect();
    let name =
        |draft: &&Finding| format!("context {} of {}", draft.context.unwrap_or(0), draft.process);
    let draft = &contexts[owner].0;
    let together = if overlap > 0 {
        format!(", and had work at the same time for {}", time(overlap))
    } else {
        String::new()
    };
    Some(Finding {
        message: format!(
            "{} contexts took at least {} turns on {} without MPS{together}",
            drafts.len(),
            count(returns + 1),
            draft.message
        ),
        details: drafts.iter().take(NAMED).map(name).collect(),
        at_ns: at.0,
        count: returns + 1,
        ..draft.clone()
    })
}
