//! Contexts that are never destroyed, never used, made again and again, or left pushed.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use tracer_events::{ContextEnding, ContextId, ContextKind, DeviceId, Event};

use super::rules::{LEFT_PUSHED, NEVER_DESTROYED, RECREATED, UNUSED};
use super::{Evidence, Findings};
use crate::scene::{Happening, KnownContext};
use crate::units::{bytes, counted, time};

/// Contexts that each replace an earlier one on their GPU.
const MANY_REPLACEMENTS: u64 = 3;

#[derive(Default)]
pub struct Contexts {
    used: FxHashSet<ContextId>,
    left_pushed: BTreeMap<ContextId, Evidence>,
}

pub fn creation(known: &KnownContext) -> Evidence {
    let context = &known.created;
    let (at, stack) = (context.creation.start, context.stack.clone());
    Evidence {
        at,
        thread: context.creator,
        context: Some(context.id),
        stack,
        ..Evidence::default()
    }
}

impl Contexts {
    pub fn see(&mut self, happening: &Happening) {
        match happening {
            Happening::Call(call) if call.launches => self.used.extend(call.context),
            Happening::Operation { operation, .. } => _ = self.used.insert(operation.place.context),
            Happening::Allocated(block, ..) => self.used.extend(block.context),
            &Happening::Other(&Event::LeftPushed { thread, at, context }) => {
                let first = || Evidence {
                    at,
                    thread: Some(thread),
                    context: Some(context),
                    ..Evidence::default()
                };
                self.left_pushed.entry(context).or_insert_with(first).count += 1;
            }
            _ => {}
        }
    }

    pub fn report(&self, findings: &mut Findings) {
        let scene = findings.scene;
        let mut by_gpu: BTreeMap<DeviceId, Vec<&KnownContext>> = BTreeMap::new();
        scene
            .contexts
            .values()
            .for_each(|known| by_gpu.entry(known.created.device).or_default().push(known));
        for (gpu, contexts) in by_gpu {
            let (green, whole): (Vec<&KnownContext>, Vec<_>) =
                contexts.iter().partition(|known| known.created.kind == ContextKind::Green);
            for known in contexts {
                let (id, kind, evidence) = (
                    known.created.id,
                    known.created.kind,
                    Evidence { bytes: known.cost, ..creation(known) },
                );
                let is_own = matches!(kind, ContextKind::Explicit | ContextKind::Green);
                if is_own
                    && scene.saw_the_exit()
                    && matches!(known.ended, Some((_, ContextEnding::Exit)))
                {
                    findings.add(
                        NEVER_DESTROYED,
                        &evidence,
                        format!("context {id} on GPU {gpu} was never destroyed"),
                    );
                }
                // A green context lives in the primary one.
                let is_used =
                    self.used.contains(&id) || (kind == ContextKind::Primary && !green.is_empty());
                if !is_used
                    && scene.saw_everything()
                    && scene.records("memory")
                    && known.ended.is_some()
                {
                    let took = known.created.creation.nanoseconds();
                    let cost = known.cost.map_or(time(took), |cost| {
                        format!("{} of device memory and {}", bytes(cost), time(took))
                    });
                    findings.add(
                        UNUSED,
                        &Evidence { wasted_ns: Some(took), ..evidence },
                        format!(
                            "context {id} on GPU {gpu} was created and never used; it took {cost}"
                        ),
                    );
                }
            }
            replacements(gpu, &whole, findings);
        }
        for (context, evidence) in &self.left_pushed {
            let threads = counted(evidence.count, "thread", "threads");
            findings.add(
                LEFT_PUSHED,
                evidence,
                format!("{threads} ended with context {context} still pushed"),
            );
        }
    }
}

/// `contexts` are in order of creation.
fn replacements(gpu: DeviceId, contexts: &[&KnownContext], findings: &mut Findings) {
    let mut endings: Vec<_> = contexts.iter().filter_map(|known| Some(known.ended?.0)).collect();
    endings.sort_unstable();
    let mut endings = endings.into_iter().peekable();
    let mut evidence = None;
    for known in contexts
        .iter()
        .filter(|known| endings.next_if(|&ended| ended <= known.created.creation.start).is_some())
    {
        evidence.get_or_insert_with(|| creation(known)).add(
            1,
            None,
            Some(known.created.creation.nanoseconds()),
        );
    }
    if let Some(evidence) = evidence.filter(|evidence| evidence.count >= MANY_REPLACEMENTS) {
        let (times, took) = (evidence.count, time(evidence.wasted_ns.unwrap_or(0)));
        findings.add(RECREATED, &evidence, format!("a context on GPU {gpu} was ended and created again {times} times, which took {took}"));
    }
}
