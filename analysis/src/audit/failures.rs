//! Failed calls, each under the rule that explains it best, and launches whose outcome is unknown.

use std::collections::BTreeMap;

use tracer_events::{CallArgs, Event, Name, Severity, Stack, StreamId, ThreadId, Timestamp};

use super::memory::Memory;
use super::rules::*;
use super::{Evidence, Findings};
use crate::scene::{Call, CallKind, Happening, Scene};
use crate::summary::memory::{holder, kind_name, largest_holders};
use crate::units::{bytes, count, counted, time};
use crate::{kernel_names, stacks};

/// Answers to a question, not failures.
const ANSWERS: [&str; 6] = [
    "NOTREADY",
    "PEERACCESSALREADYENABLED",
    "PEERACCESSNOTENABLED",
    "HOSTMEMORYALREADYREGISTERED",
    "NOTFOUND",
    "PRIMARYCONTEXTACTIVE",
];
/// After one of these, every call in the context fails in the same way.
const FAULTS: [&str; 10] = [
    "ILLEGALADDRESS",
    "LAUNCHFAILED",
    "LAUNCHFAILURE",
    "ASSERT",
    "ILLEGALINSTRUCTION",
    "MISALIGNEDADDRESS",
    "HARDWARESTACKERROR",
    "INVALIDPC",
    "LAUNCHTIMEOUT",
    "ECCUNCORRECTABLE",
];
const MAX_KINDS: usize = 1000;
const LISTED: usize = 10;

struct Failure {
    rule: &'static Rule,
    severity: Severity,
    message: String,
    evidence: Evidence,
}

#[derive(Default)]
pub struct Failures {
    /// By error, call and stack. A fault has neither of the last two.
    failures: BTreeMap<(&'static str, Name, Name, Option<Stack>), Failure>,
    has_fault: bool,
    /// The first launch whose outcome is unknown, and how many of each name there are on each stream.
    unknown: Option<Evidence>,
    launches: Vec<(Option<StreamId>, Name, u64)>,
}

/// `CUDA_ERROR_NOT_READY` and `cudaErrorNotReady` are both `NOTREADY`.
fn meaning(error: &str) -> String {
    error.to_uppercase().replace('_', "").replace("CUDAERROR", "")
}

fn bad_free(
    scene: &Scene,
    memory: &Memory,
    name: &str,
    address: u64,
    evidence: &mut Evidence,
) -> Option<(&'static Rule, String)> {
    let allocated =
        |site| format!("It was allocated at {}.", holder(scene, site, Default::default()).place);
    if let Some((block, freed)) = memory.last_free(address) {
        evidence.bytes = Some(block.bytes);
        evidence.details.push(allocated(block.site));
        return Some((
            DOUBLE_FREE,
            format!(
                "{name} was given {address:#x}, which had been freed {} before",
                time(evidence.at.since(freed))
            ),
        ));
    }
    let around =
        scene.ledger.blocks.iter().find(|((_, start), block)| {
            (*start..start.saturating_add(block.bytes)).contains(&address)
        });
    let what = match around {
        Some(((kind, start), _)) if *start == address => format!("is {} memory", kind_name(*kind)),
        Some(((_, start), block)) => {
            format!("is {} into a block of {}", bytes(address - start), bytes(block.bytes))
        }
        None if scene.saw_everything() => "no recorded allocation returned".into(),
        None => return None,
    };
    evidence.details.extend(around.map(|(_, block)| allocated(block.site)));
    Some((FOREIGN_FREE, format!("{name} was given {address:#x}, which {what}")))
}

fn out_of_memory(scene: &Scene, name: &str, args: &CallArgs, evidence: &mut Evidence) -> String {
    let (asked, account) = (args.bytes.map_or("memory".into(), bytes), scene.ledger.on_gpu());
    let holders =
        account.map(|account| largest_holders(scene, account, false, 5)).unwrap_or_default();
    evidence.bytes = args.bytes;
    evidence.details.extend(holders.iter().map(|holder| {
        format!(
            "{} in {} from {}",
            bytes(holder.bytes),
            counted(holder.blocks, "block", "blocks"),
            holder.place
        )
    }));
    format!(
        "{name} could not get {asked}, while this process held {} on its GPUs",
        bytes(account.map_or(0, |account| account.live))
    )
}

impl Failures {
    pub fn see(&mut self, scene: &Scene, happening: &Happening, memory: &Memory) {
        match happening {
            Happening::Call(call) => {
                if let Some((args, error)) = call.args.zip(call.error()) {
                    self.failed(scene, memory, call, args, error);
                }
            }
            Happening::Other(Event::Untimed(launch)) if !launch.finished => {
                let evidence = Evidence {
                    at: launch.at,
                    thread: launch.thread,
                    context: Some(launch.place.context),
                    ..Evidence::default()
                };
                self.unknown(evidence, Some(launch.place.stream), launch.work.name());
            }
            Happening::Other(Event::Unreported(launch)) if !launch.finished => {
                let evidence = Evidence {
                    at: launch.at,
                    thread: Some(launch.thread),
                    context: launch.context,
                    ..Evidence::default()
                };
                self.unknown(evidence, launch.stream, &launch.name);
            }
            _ => {}
        }
    }

    fn unknown(&mut self, evidence: Evidence, stream: Option<StreamId>, name: &str) {
        self.unknown.get_or_insert(evidence).count += 1;
        let has_room = self.launches.len() < MAX_KINDS;
        match self.launches.iter_mut().find(|known| known.0 == stream && *known.1 == *name) {
            Some(known) => known.2 += 1,
            None if has_room => self.launches.push((stream, name.into(), 1)),
            None => {}
        }
    }

    fn failed(
        &mut self,
        scene: &Scene,
        memory: &Memory,
        call: &Call,
        args: &CallArgs,
        error: &Name,
    ) {
        let (name, meaning) = (scene.names.text(call.name.id), meaning(error));
        let is_fault = FAULTS.contains(&&*meaning);
        let acts =
            ["SetAttribute", "IpcGet", "GetSymbol", "GetDevicePointer", "MemGetInfo", "ModuleGet"]
                .iter()
                .any(|word| name.contains(word));
        let is_probe = !acts
            && ["Get", "Query", "Attribute", "CanAccess", "Occupancy", "IsCapturing"]
                .iter()
                .any(|word| name.contains(word));
        let is_answer = ANSWERS.contains(&&*meaning)
            && (meaning != "NOTFOUND" || args.stack.as_deref().is_some_and(stacks::is_library));
        if is_answer || (is_probe && !is_fault && args.stale.is_none()) {
            return;
        }
        self.has_fault |= is_fault;
        let mut evidence = Evidence::of_call(call);
        let plain = || format!("{name} failed with {error}");
        let (rule, message) = match (&*meaning, args.stale, args.address) {
            _ if is_fault => (
                FAILED_CALL,
                format!("the GPU faulted with {error}, which {name} was the first to report"),
            ),
            ("DEINITIALIZED" | "CUDARTUNLOADING", ..) => {
                (AFTER_SHUTDOWN, format!("{name} was called after CUDA had shut down"))
            }
            (_, Some(resource), _) => {
                evidence.context = args.context;
                let (what, owner) =
                    (format!("{resource:?}").to_lowercase(), args.context.unwrap_or_default());
                (
                    STALE,
                    format!(
                        "{name} was given {} {what} of context {owner}, which had ended",
                        if what == "event" { "an" } else { "a" }
                    ),
                )
            }
            ("CONTEXTISDESTROYED", ..) => (STALE, plain()),
            ("INVALIDCONTEXT" | "DEVICEUNINITIALIZED", ..) if call.context.is_none() => {
                (NO_CONTEXT, format!("{name} was called with no current context"))
            }
            ("OUTOFMEMORY" | "MEMORYALLOCATION", ..) => {
                (ALLOCATION_FAILED, out_of_memory(scene, name, args, &mut evidence))
            }
            (_, _, Some(address)) if call.name.kind == CallKind::Frees => {
                bad_free(scene, memory, name, address, &mut evidence)
                    .unwrap_or((FAILED_CALL, plain()))
            }
            _ => (FAILED_CALL, plain()),
        };
        let releases = call.name.kind == CallKind::Frees
            || ["Destroy", "Unload", "Release"].iter().any(|word| name.contains(word));
        let by_library = args.stack.as_deref().is_some_and(stacks::is_library);
        let severity = match rule.id {
            // The process is about to give it all back anyway.
            id if id == AFTER_SHUTDOWN.id && (releases || by_library) => Severity::Note,
            // It empties its cache and tries again.
            id if id == ALLOCATION_FAILED.id && by_library => Severity::Warning,
            // Libraries try what may not work.
            id if id == FAILED_CALL.id && by_library && !is_fault && !call.launches => {
                Severity::Note
            }
            _ => rule.severity,
        };
        let (name, stack) = if is_fault || self.failures.len() >= MAX_KINDS {
            (Name::default(), None)
        } else {
            (name.clone(), args.stack.clone())
        };
        self.failures
            .entry((rule.id, error.clone(), name, stack))
            .or_insert(Failure { rule, severity, message, evidence })
            .evidence
            .count += 1;
    }

    pub fn report(&self, findings: &mut Findings) {
        for Failure { rule, severity, message, evidence } in self.failures.values() {
            let again = if evidence.count > 1 {
                format!(" ({} times)", count(evidence.count))
            } else {
                String::new()
            };
            findings.add(rule, evidence, format!("{message}{again}")).severity = *severity;
        }
        let (scene, Some(mut evidence)) = (findings.scene, self.unknown.clone()) else { return };
        for (stream, name, launches) in self.launches.iter().take(LISTED) {
            let stream = stream.map_or(String::new(), |stream| format!(" on stream {stream}"));
            evidence.details.push(format!(
                "{} × {}{stream}",
                count(*launches),
                kernel_names::short(name)
            ));
        }
        evidence.details.extend(
            (self.launches.len() > LISTED)
                .then(|| format!("and {} more kinds", self.launches.len() - LISTED)),
        );
        evidence.details.extend(waiting(scene).take(LISTED));
        let when = match &scene.end {
            _ if self.has_fault => "after the GPU faulted",
            None => "where the trace is cut short",
            Some(end) if end.failure.is_some() => "where the trace ends",
            Some(_) => "when the program ended",
        };
        let message = format!(
            "the outcome of {} is unknown {when}",
            counted(evidence.count, "launch", "launches")
        );
        let finding = findings.add(OUTCOME_UNKNOWN, &evidence, message);
        if !self.has_fault && scene.saw_the_exit() {
            finding.severity = Severity::Warning;
        }
    }
}

/// A line for each thread that is still in a call.
fn waiting(scene: &Scene) -> impl Iterator<Item = String> {
    let open =
        scene.threads.all.iter().filter_map(|(id, thread)| Some((*id, thread.calls.first()?)));
    let mut open: Vec<(Timestamp, ThreadId, _)> =
        open.map(|(id, call)| (call.began, id, scene.names.text(call.name.id))).collect();
    open.sort();
    open.into_iter().map(|(began, id, name)| {
        format!(
            "{} {id} had been in {name} for at least {}",
            scene.threads.name(id),
            time(scene.clock.now().since(began))
        )
    })
}
