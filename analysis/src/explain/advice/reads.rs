//! Lines that read a value back, and so empty the GPU's queue. Other synchronisations get no advice here,
//! since only the user knows what they protect.

use std::collections::{BTreeMap, BTreeSet};

use tracer_events::{Direction, Name, Span};

use super::candidates::{Candidate, largest};
use crate::explain::model::effects::Effects;
use crate::explain::model::process::Process;
use crate::explain::what_if::edits::{is_sync, read_back};
use crate::model::Framework;
use crate::units::counted;

/// The copy to the host that this call waits for. JAX waits without a call, both before the copy and after it.
fn copy_of(process: &Process, call: usize) -> Option<usize> {
    let window = &process.window;
    let copy = read_back(process, call).filter(|_| is_sync(process, call));
    let signal = process.host.pauses[call].woken_by;
    let around = signal.into_iter().chain(signal.and_then(|_| window.next_launched(call)));
    let mut copies = copy.map(|copy| window.calls[copy].operations[0]).into_iter().chain(around);
    copies.find(|index| window.operations[*index].copies(Direction::DeviceToHost))
}

/// A synchronisation's own line, or that of the copy that it reads.
pub fn sync_place(process: &Process, call: usize) -> Option<&Name> {
    let window = &process.window;
    let of_copy = || window.line(window.operations[copy_of(process, call)?].origin);
    window.line(window.calls[call].origin).or_else(of_copy)
}

/// Each call that waits for a value, with its copy.
fn reads(process: &Process) -> impl Iterator<Item = (usize, usize)> {
    (0..process.window.calls.len()).filter_map(|call| Some((call, copy_of(process, call)?)))
}

/// JAX copies on a thread of its own. The line is where the main thread stood between the last launch and the copy.
fn sampled_place<'a>(process: &'a Process, copies: &BTreeSet<usize>) -> Option<&'a Name> {
    let window = &process.window;
    let (main, mut counts) =
        (window.threads.values().find(|thread| thread.is_main)?, BTreeMap::new());
    for &copy in copies {
        let kernel = window.operations[..copy].iter().rfind(|operation| operation.copy.is_none());
        let Some(launch) = kernel.and_then(|kernel| kernel.call) else { continue };
        let span = Span::new(window.calls[launch].span.end, window.operations[copy].span.end);
        for activity in
            main.samples_in(span).iter().map(|sample| &window.activities[sample.activity])
        {
            *counts.entry(&activity.place).or_insert(0.0) += 1.0;
        }
    }
    let all: f64 = counts.values().sum();
    largest(counts)
        .next()
        .filter(|(_, count)| *count >= 2.0 && *count > all / 2.0)
        .map(|(place, _)| place)
}

pub fn candidates<'a>(process: &'a Process) -> Vec<Candidate<'a>> {
    let window = &process.window;
    let (mut copies, mut waits) = (BTreeMap::<_, BTreeSet<_>>::new(), BTreeMap::new());
    for (call, copy) in reads(process).filter(|_| window.has_steps()) {
        let place = sync_place(process, call);
        copies.entry(place).or_default().insert(copy);
        *waits.entry(place).or_insert(0.0) += window.calls[call].span.nanoseconds() as f64;
    }
    let how = match window.framework {
        Some(Framework::PyTorch) => {
            "keep it on the GPU with .detach(), and call .item() every 50 steps"
        }
        Some(Framework::Jax) => "keep the array, and call float() on it every 50 steps",
        _ => "keep it on the GPU, and read it every 50 steps",
    };
    let remedy = format!(
        "If the next step does not need the value on the host, as when it is only logged, {how}."
    );
    let candidate = |(place, _): (Option<&'a Name>, f64)| {
        let often = match (copies[&place].len() as f64 / window.steps.len() as f64).round() as u64 {
            0 => "every few steps".into(),
            1 => "in each step".into(),
            times => format!("{} a step", counted(times, "time", "times")),
        };
        let edit = move |effects: &mut Effects, process: &Process, _| {
            let own = reads(process).filter(|(call, _)| sync_place(process, *call) == place);
            own.map(|(call, _)| effects.drop_sync(process, call)).count() > 0
        };
        let place = place.or_else(|| sampled_place(process, &copies[&None]));
        let line = place.map(|place| format!(" at {place}")).unwrap_or_default();
        let message = format!("reading a value back{line} empties the GPU's queue {often}");
        Candidate {
            is_about_syncs: true,
            ..Candidate::new(message, place.cloned(), &remedy, Box::new(edit))
        }
    };
    largest(waits).map(candidate).collect()
}
