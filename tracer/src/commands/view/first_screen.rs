//! What the link of `tracer view` tells the UI, so that the first screen needs no hunting.
//!
//! The UI orders processes by their number of slices, and a process's tracks by their kind. Only pinned
//! tracks and a workspace, which is a choice of tracks, can have another order.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tracer_events::{Event, GpuOp, Span, StreamId, ThreadId};

/// More would make the link too long.
const MOST_ARRANGED_PROCESSES: usize = 16;
const MOST_OPEN_PROCESSES: usize = 4;
/// A stream or a thread is a main one if it has at least one in so many of the operations or of their time.
const MAIN_SHARE: u64 = 50;
const MOST_MAIN_TRACKS: usize = 6;
const MAIN_WORKSPACE: &str = "Main tracks";
const ORDERED_WORKSPACE: &str = "All tracks by rank";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

#[derive(Clone, Copy, Default)]
struct Load {
    operations: u64,
    nanoseconds: u64,
}

/// Finds the streams that do a process's work, and the threads that feed them.
#[derive(Default)]
pub struct MainTracks {
    /// As the UI shows it.
    pid: u32,
    rank: Option<u32>,
    is_named_by_rank: bool,
    screen: Option<Span>,
    /// Once there is work on screen, only that counts. An autotuner's threads launch much, and only early.
    has_work_on_screen: bool,
    streams: BTreeMap<StreamId, Load>,
    threads: BTreeMap<ThreadId, Load>,
    /// All that the UI can be told to show lies in this.
    time: Option<Span>,
}

fn main_ones<T: Copy>(loads: &BTreeMap<T, Load>) -> Vec<T> {
    let share = |load: &Load, of: fn(&Load) -> u64| {
        of(load) as f64 / loads.values().map(of).sum::<u64>().max(1) as f64
    };
    let mut shares: Vec<_> = loads
        .iter()
        .map(|(id, load)| {
            (*id, share(load, |one| one.operations).max(share(load, |one| one.nanoseconds)))
        })
        .collect();
    shares.sort_by(|a, b| b.1.total_cmp(&a.1));
    let is_main =
        |(place, (_, share)): &(usize, (T, f64))| *place == 0 || share * MAIN_SHARE as f64 >= 1.0;
    shares
        .into_iter()
        .enumerate()
        .take(MOST_MAIN_TRACKS)
        .filter(is_main)
        .map(|(_, (id, _))| id)
        .collect()
}

impl MainTracks {
    pub fn new(screen: Option<Span>) -> Self {
        Self { screen, ..Self::default() }
    }

    fn add_work(&mut self, operation: &GpuOp) {
        let is_on_screen = self
            .screen
            .is_some_and(|screen| (screen.start..=screen.end).contains(&operation.span.start));
        if is_on_screen && !self.has_work_on_screen {
            (self.has_work_on_screen, self.streams, self.threads) =
                (true, BTreeMap::new(), BTreeMap::new());
        }
        if is_on_screen == self.has_work_on_screen {
            let stream = self.streams.entry(operation.place.stream).or_default();
            let thread = operation.thread.map(|id| self.threads.entry(id).or_default());
            for load in [stream].into_iter().chain(thread) {
                load.operations += 1;
                load.nanoseconds = load.nanoseconds.saturating_add(operation.span.nanoseconds());
            }
        }
    }

    /// For the name of its group. Without a rank, its main thread can have the same.
    fn pattern(&self) -> String {
        let rank =
            self.rank.filter(|_| self.is_named_by_rank).map(|rank| format!("^Rank {rank}: .*"));
        format!("{} {}$", rank.unwrap_or_default(), self.pid)
    }

    pub fn add(&mut self, event: &Event) {
        match event {
            Event::Process(process) => {
                (self.pid, self.rank) = (process.shown_pid.unwrap_or(process.pid), process.rank);
                self.is_named_by_rank = process.name.starts_with("Rank ");
            }
            Event::Gpu(operation) => self.add_work(operation),
            _ => {}
        }
        if let Event::Gpu(_) | Event::CallBegin(_) | Event::Step(_) | Event::Finding(_) = event
            && let Some(span) = event.span()
        {
            let known = self.time.unwrap_or(span);
            self.time = Some(Span::new(known.start.min(span.start), known.end.max(span.end)));
        }
    }
}

fn command(name: &str, args: &[&str]) -> Value {
    json!({"id": format!("dev.perfetto.{name}"), "args": args})
}

fn alternatives(numbers: impl Iterator<Item = u32>) -> String {
    let numbers: BTreeSet<_> = numbers.collect();
    numbers.iter().map(u32::to_string).collect::<Vec<_>>().join("|")
}

/// Patterns for the names of the main tracks, from the top down.
fn main_tracks(processes: &[&MainTracks]) -> [String; 3] {
    let streams = processes.iter().flat_map(|process| main_ones(&process.streams));
    let threads = processes.iter().flat_map(|process| main_ones(&process.threads));
    let (streams, threads) =
        (alternatives(streams.map(|id| id.0)), alternatives(threads.map(|id| id.0)));
    [
        "^(Steps|Critical path|Audit findings|Changes|Trace (?!complete$).*)( \\(\\d+\\))?$".into(),
        format!("^Stream ({streams})\\b"),
        format!("^(?!Current context|Audit findings).* \\(({threads})\\)$"),
    ]
}

fn pin(process: &MainTracks) -> Vec<Value> {
    let pins = main_tracks(&[process]).map(|names| command("PinTracksByRegex", &[&names]));
    let rest = [
        command("ExpandTracksByRegex", &["^(GPU|Context) "]),
        command("CollapseTracksByRegex", &[&process.pattern()]),
    ];
    pins.into_iter().chain(rest).collect()
}

/// A pinned track does not say whose it is, so several processes get a workspace.
fn arrange(all: &[MainTracks], working: &[&MainTracks]) -> Vec<Value> {
    let mut ordered: Vec<_> = all.iter().collect();
    ordered.sort_by_key(|process| (process.streams.is_empty(), process.rank));
    let copy = |process: &MainTracks, workspace| {
        command("CopyTracksToWorkspaceByRegex", &[&process.pattern(), workspace])
    };
    let switch = |workspace| command("SwitchWorkspace", &[workspace]);
    let mut commands: Vec<_> =
        ordered.iter().map(|process| copy(process, ORDERED_WORKSPACE)).collect();
    commands.extend([
        switch(ORDERED_WORKSPACE),
        command(
            "CopyTracksToWorkspaceByRegexWithAncestors",
            &[&main_tracks(working).join("|"), MAIN_WORKSPACE],
        ),
        switch(MAIN_WORKSPACE),
        command("ExpandTracksByRegex", &["."]),
        switch(ORDERED_WORKSPACE),
    ]);
    // A launcher's pattern also matches its main thread, whose samples would go above the ranks.
    let ranks = ordered.iter().filter(|process| process.rank.is_some());
    commands.extend(ranks.map(|process| copy(process, MAIN_WORKSPACE)));
    commands.push(switch(MAIN_WORKSPACE));
    commands
}

fn query_of(commands: Vec<Value>) -> String {
    format!("startupCommands={}", utf8_percent_encode(&Value::from(commands).to_string(), ESCAPED))
}

/// The link's query for a trace as it is: it opens the groups down to the streams.
pub fn plain_query(processes: usize) -> String {
    let groups = if processes <= MOST_OPEN_PROCESSES { "^(?!System)" } else { "^(GPU|Context) " };
    query_of(vec![command("ExpandTracksByRegex", &[groups])])
}

/// The link's query that puts the main tracks on top, folds the rest, and shows the time of `screen`.
pub fn query(processes: &[MainTracks], screen: Option<Span>) -> String {
    let working: Vec<_> = processes.iter().filter(|process| !process.streams.is_empty()).collect();
    let has_ranks = working.iter().all(|process| process.rank.is_some());
    let tracks = match working[..] {
        [only] => query_of(pin(only)),
        [_, ..] if has_ranks && processes.len() <= MOST_ARRANGED_PROCESSES => {
            query_of(arrange(processes, &working))
        }
        _ => plain_query(processes.len()),
    };
    // The UI ignores a time that reaches beyond the trace.
    let times = || processes.iter().filter_map(|process| process.time);
    let (first, last) = (times().map(|time| time.start).min(), times().map(|time| time.end).max());
    match (screen, first, last) {
        (Some(Span { start, end }), Some(first), Some(last)) => {
            let margin = end.since(start) / 20;
            let (start, end) = (start.minus(margin).max(first), end.plus(margin).min(last));
            format!("{tracks}&visStart={}&visEnd={}", start.0, end.0)
        }
        _ => tracks,
    }
}
