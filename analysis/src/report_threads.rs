//! Runs the reports of one process on several threads.
//!
//! The calling thread puts the events in order. Each of the others reads all of them into a state of
//! its own, and runs some of the reports. The states agree, since they follow from the events
//! alone. So the threads share nothing that changes, and an observer need not know of them.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use tracer_events::Event;

use crate::model::{Model, ProcessState, SortedEvents};
use crate::pieces;
use crate::reports::Reports;

/// Waking a thread is worth so many events.
const LEAST_EVENTS: usize = 8192;
/// So many parcels can wait for each thread. They last while the events up to the next watermark come in.
const MOST_PARCELS: usize = 20;
/// Each keeps a list of all batches.
const MOST_IN_PARCEL: usize = 32;

type Parcel = Arc<[SortedEvents]>;

/// Takes the next events of the file, and returns some that it is done with, or none.
pub type AddBatch<'a> = dyn FnMut(Vec<Event>) -> Vec<Event> + 'a;

fn deal_out(reports: &mut Reports, threads: usize) -> Vec<Reports> {
    let groups = reports.groups();
    let mut shares = Vec::from_iter((0..threads.min(groups.len())).map(|_| Reports::none()));
    for (number, &group) in (1..).zip(&groups) {
        let share = (number * shares.len() - 1) / groups.len();
        reports.hand_over(group, &mut shares[share]);
    }
    shares
}

fn follow(
    parcels: Receiver<Parcel>,
    mut state: ProcessState,
    mut reports: Reports,
) -> (ProcessState, Reports) {
    if !reports.need_waits() {
        state.skip_waits();
    }
    for parcel in parcels {
        parcel.iter().for_each(|sorted| state.follow(sorted, &mut reports));
    }
    state.finish(&mut reports);
    (state, reports)
}

/// `model` has had no event, and `threads` is at least 1. Returns the state at the end.
pub fn run<E>(
    model: Model,
    reports: &mut Reports,
    threads: usize,
    read: impl FnOnce(&mut AddBatch) -> Result<(), E>,
) -> Result<ProcessState, E> {
    let (mut order, blank) = model.into_parts();
    thread::scope(|scope| {
        let start = |share| {
            let (sender, parcels) = mpsc::sync_channel(MOST_PARCELS);
            let (state, thread) = (blank.blank(), thread::Builder::new().name("report".into()));
            let thread = thread.spawn_scoped(scope, move || follow(parcels, state, share));
            (sender, thread.expect("cannot start a thread"))
        };
        let (senders, threads): (Vec<_>, Vec<_>) =
            deal_out(reports, threads).into_iter().map(start).unzip();
        let send = move |sorted: Vec<SortedEvents>| {
            let parcel = Parcel::from(sorted);
            // A thread that has panicked is noticed below.
            senders.iter().for_each(|sender| _ = sender.send(parcel.clone()));
        };

        let mut parcel = Vec::new();
        let mut release = |sorted| {
            parcel.push(sorted);
            if parcel.len() == MOST_IN_PARCEL
                || parcel.iter().map(SortedEvents::count).sum::<usize>() >= LEAST_EVENTS
            {
                send(std::mem::take(&mut parcel));
            }
        };
        read(&mut |events| order.add_batch(events, &mut release))?;
        let spent = order.finish(&mut release);
        send(parcel);
        drop(send);
        spent.into_iter().for_each(drop);

        let mut last = blank;
        for thread in threads {
            let (state, mut share) = pieces::join(thread);
            share.groups().into_iter().for_each(|group| share.hand_over(group, reports));
            last = state;
        }
        Ok(last)
    })
}
