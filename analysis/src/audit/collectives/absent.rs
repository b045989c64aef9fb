//! The ranks that the others wait for where the traces end.

use std::collections::{BTreeMap, BTreeSet};

use super::wording::{Report, Subject, sentence};
use crate::audit::rules::{COLLECTIVE_ORDER, NOT_JOINED, RANK_DIED};
use crate::collectives::hangs::{self, LEAST_STUCK_NS, Stuck};
use crate::collectives::{OperationId, PartId};
use crate::units::{counted, time};

const LISTED: usize = 5;

type AllStuck = BTreeMap<u32, Vec<Stuck>>;

/// Those that wait in one operation, together. The operation that began first comes first.
fn by_operation<'a>(
    report: &Report,
    stuck: impl Iterator<Item = &'a Stuck>,
) -> Vec<Vec<&'a Stuck>> {
    let mut operations = BTreeMap::<Result<OperationId, PartId>, Vec<_>>::new();
    for one in stuck {
        operations
            .entry(report.matching.operation(one.part).ok_or(one.part))
            .or_default()
            .push(one);
    }
    let mut operations: Vec<_> = operations.into_values().collect();
    operations.sort_by_cached_key(|inside| {
        inside.iter().map(|one| report.matching.part(one.part).called).min()
    });
    operations
}

fn waiting_in(report: &Report, inside: &[&Stuck]) -> String {
    let waited_ns = inside.iter().map(|one| one.waited_ns).max().unwrap_or(0);
    format!(
        "{} waited {} in {}{}",
        report.who(inside.iter().map(|one| one.part.process), ["has", "have"]),
        time(waited_ns),
        report.operation(inside[0].part),
        report.called_at(inside[0].part)
    )
}

/// Its trace stops without an end, well before that of a rank which waits for it. The time counts from
/// the last operation that they shared, so the two hosts' clocks need not agree.
fn silent_ns(report: &Report, process: u32, waiter: &Stuck) -> Option<u64> {
    let (matching, other) = (report.matching, waiter.part.process);
    let (own, theirs) = (matching.process(process), matching.process(other));
    let shared =
        matching.parts_of(process).filter(|(_, part)| part.is_over()).filter_map(|(id, part)| {
            let members = matching.members(matching.operation(id)?).iter();
            let mut ended = members.filter(|id| id.process == other).map(|id| matching.part(*id));
            Some((part.span.end, ended.find(|part| part.is_over())?.span.end))
        });
    let same_clock = (own.process.host == theirs.process.host).then(Default::default);
    let (own_since, their_since) = same_clock.or_else(|| shared.max())?;
    let silent_ns =
        theirs.last_seen.since(their_since).saturating_sub(own.last_seen.since(own_since));
    // A process that only waits says that it lives ever less often.
    (!own.has_exited && silent_ns > LEAST_STUCK_NS + waiter.waited_ns / 10).then_some(silent_ns)
}

/// The first collective that it called from another line than the waiting rank, after one that they
/// called from the same.
fn parting(report: &Report, process: u32, waiter: PartId) -> Option<String> {
    let (matching, communicator) = (report.matching, report.matching.part(waiter).communicator);
    let place = |id: PartId| matching.process(id.process).site(matching.part(id)).place.as_ref();
    let own = matching.parts_of(process);
    let own = own.filter(|(_, part)| part.communicator == communicator && !part.kind.is_message());
    let mut pairs = own.filter_map(|(id, _)| {
        let other = matching
            .members(matching.operation(id)?)
            .iter()
            .find(|one| one.process == waiter.process)?;
        Some((id, place(id)?, place(*other)?))
    });
    pairs.next().filter(|(_, own, theirs)| own == theirs)?;
    let (id, own, theirs) = pairs.find(|(_, own, theirs)| own != theirs)?;
    let other = matching.process(waiter.process).name();
    Some(format!(
        "It called {} at {own}, where {other} called it at {theirs}.",
        report.position(id)
    ))
}

/// All who wait for it, also through others.
fn held_up(process: u32, waiters: &BTreeMap<u32, Vec<&Stuck>>) -> BTreeSet<u32> {
    let (mut all, mut next) = (BTreeSet::new(), vec![process]);
    while let Some(awaited) = next.pop() {
        let direct = waiters.get(&awaited).into_iter().flatten().map(|one| one.part.process);
        next.extend(direct.filter(|waiter| *waiter != process && all.insert(*waiter)));
    }
    all
}

fn report_absent(report: &mut Report, process: u32, waiters: &BTreeMap<u32, Vec<&Stuck>>) {
    let (own, direct) = (report.matching.process(process), &waiters[&process]);
    let operations = by_operation(report, direct.iter().copied());
    let (first, name) = (operations[0][0], own.name());
    let mut details: Vec<_> =
        operations.iter().take(LISTED).map(|inside| sentence(waiting_in(report, inside))).collect();
    let held_up = held_up(process, waiters);
    let direct: BTreeSet<_> = direct.iter().map(|one| one.part.process).collect();
    if held_up.len() > direct.len() {
        let who = report.who(held_up.difference(&direct).copied(), ["waits", "wait"]);
        details.push(sentence(format!("{who} for those in turn")));
    }
    if first.unknown > 0 {
        let unknown = counted(first.unknown.into(), "more rank has", "more ranks have");
        details.push(format!("Whether {unknown} joined is unknown, for lack of a whole trace."));
    }
    details.extend(parting(report, process, first.part));
    let (seen, mut operation) = (own.whereabouts.as_ref(), report.operation(first.part));
    if report.matching.part(first.part).kind.is_message() {
        operation = format!("{}'s {operation}", report.matching.process(first.part.process).name());
    }
    let place = seen.map(|seen| format!("{}{}", seen.text, seen.age));
    let (rule, message) = match (silent_ns(report, process, first), place) {
        (Some(silent_ns), place) => {
            details.insert(
                0,
                format!("Its trace stops without an end, {} before theirs.", time(silent_ns)),
            );
            let last = place.map(|place| format!("; it was last {place}")).unwrap_or_default();
            (RANK_DIED, format!("{name} died before it joined {operation}{last}"))
        }
        _ if own.has_exited => (NOT_JOINED, format!("{name} ended without joining {operation}")),
        (_, Some(place)) => {
            (NOT_JOINED, format!("{name} has not joined {operation}; it is {place}"))
        }
        _ => (NOT_JOINED, format!("{name} has not joined {operation}")),
    };
    let seen = seen.filter(|_| !own.has_exited);
    let (thread, stack) = (seen.map(|seen| seen.thread), seen.and_then(|seen| seen.stack.as_ref()));
    report.waiting.extend(held_up.into_iter().map(|waiter| (waiter, rule.id)));
    report.add(rule, Subject { process, at: own.last_seen, thread, stack }, message, details);
}

/// Follows who waits for whom from `start`, until a rank comes again.
fn circle<'a>(start: u32, stuck: &'a AllStuck) -> Option<Vec<(&'a Stuck, u32)>> {
    let (mut path, mut places, mut process) = (Vec::new(), BTreeMap::new(), start);
    while !places.contains_key(&process) {
        places.insert(process, path.len());
        let next = |one: &'a Stuck| {
            Some((one, *one.absent.iter().find(|other| stuck.contains_key(other))?))
        };
        let step = stuck.get(&process)?.iter().find_map(next)?;
        path.push(step);
        process = step.1;
    }
    Some(path.split_off(places[&process]))
}

fn report_circle(
    report: &mut Report,
    circle: &[(&Stuck, u32)],
    waiters: &BTreeMap<u32, Vec<&Stuck>>,
) {
    let line = |(one, awaited): &(&Stuck, u32)| {
        let awaited = report.matching.process(*awaited).name();
        sentence(format!("{}, which {awaited} has not joined", waiting_in(report, &[one])))
    };
    let details = circle.iter().take(2 * LISTED).map(line).collect();
    let who = report.who(
        circle.iter().map(|(one, _)| one.part.process),
        ["waits for itself", "wait for each other"],
    );
    let first = circle[0].0.part;
    let all = held_up(first.process, waiters).into_iter().chain([first.process]);
    report.waiting.extend(all.map(|waiter| (waiter, COLLECTIVE_ORDER.id)));
    report.add(COLLECTIVE_ORDER, report.subject(first), who, details);
}

pub fn report(report: &mut Report) {
    let stuck = hangs::stuck(report.matching);
    let mut waiters = BTreeMap::<u32, Vec<&Stuck>>::new();
    for one in stuck.values().flatten() {
        one.absent.iter().for_each(|absent| waiters.entry(*absent).or_default().push(one));
    }
    // One that is itself waiting only passes the wait on.
    let origins = waiters.keys().filter(|process| !stuck.contains_key(process));
    for &process in origins {
        report_absent(report, process, &waiters);
    }
    let mut unexplained = stuck.keys().filter(|process| !report.waiting.contains_key(process));
    if let Some(circle) = unexplained.find_map(|process| circle(*process, &stuck)) {
        report_circle(report, &circle, &waiters);
    }
    let unexplained = stuck.iter().filter(|(process, _)| !report.waiting.contains_key(process));
    let unknown = unexplained.flat_map(|(_, own)| own).filter(|one| one.absent.is_empty());
    if let Some(inside) = by_operation(report, unknown).first() {
        let note = format!(
            "{}, and the traces do not say for whom: not every rank that could join it was traced throughout",
            waiting_in(report, inside)
        );
        report.notes.push(note);
    }
}
