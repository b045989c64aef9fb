//! The status and the incidents for the user: as a screen that is drawn again, or as lines.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use chrono::DateTime;
use tracer_analysis::units::{bytes, count, counted, percent, time};
use tracer_events::Timestamp;

use super::incidents::Incident;
use super::status::{ProcessStatus, State, Status};
use crate::render::{self, Block, Table, collectives, optional};
use crate::terminal::{self, plain, quoted};

/// Of the incidents, and of the notes, so many are on the screen.
const LISTED: usize = 3;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// A screen on a terminal, and lines elsewhere
    #[default]
    Text,
    /// A line for each refresh and each incident
    Lines,
    /// The same, each as a JSON object
    Json,
}

pub struct Display {
    format: Format,
    title: String,
    /// The latest.
    incidents: VecDeque<String>,
    remarks: VecDeque<String>,
    /// The notes of the last status.
    notes: Vec<String>,
    has_drawn: bool,
}

fn clock(at: Timestamp) -> String {
    DateTime::from_timestamp_nanos(at.0 as i64).format("%TZ").to_string()
}

fn state(one: &ProcessStatus) -> String {
    match one.state {
        state if state.is_stalled() => format!("{} for {}", state.name(), time(one.quiet_ns)),
        state => state.name().replace('-', " "),
    }
}

/// Such as `8 processes: 1 hung, 7 running`.
fn tally(Status { processes, .. }: &Status) -> String {
    let of = |state: State| {
        let many = processes.iter().filter(|one| one.state == state).count() as u64;
        (many > 0).then(|| format!("{} {}", count(many), state.name().replace('-', " ")))
    };
    let states = Vec::from_iter(State::ALL.into_iter().filter_map(of)).join(", ");
    format!("{}: {states}", counted(processes.len() as u64, "process", "processes"))
}

/// The one that most needs a look comes first.
fn by_urgency(status: &Status) -> Vec<&ProcessStatus> {
    let mut processes = Vec::from_iter(&status.processes);
    // In a hang, most stand where they wait for the few others.
    let mut alike = BTreeMap::new();
    processes.iter().for_each(|one| *alike.entry(&one.whereabouts).or_insert(0) += 1);
    let company = |one: &ProcessStatus| one.whereabouts.is_some().then(|| alike[&one.whereabouts]);
    processes
        .sort_by_key(|one| (one.state, company(one), !status.is_straggler(one), one.steps == 0));
    processes
}

/// Each once, with whom it is about unless that is all.
fn notes(Status { processes, .. }: &Status) -> Vec<String> {
    let names: Vec<_> = processes.iter().map(|one| one.process.to_string()).collect();
    let notes = names.iter().zip(processes).map(|(name, one)| (&**name, &*one.notes));
    tracer_analysis::summary::gather_notes(notes)
}

fn line(status: &Status) -> Option<String> {
    let one = *by_urgency(status).first()?;
    let (figures, has_others) = (&one.figures, status.processes.len() > 1);
    let idle = figures.idle_cause.as_ref().map(|cause| format!(" (idle: {cause})"));
    let parts = [
        has_others.then(|| tally(status)),
        Some(format!("{}: {}", one.process, state(one))),
        status.is_straggler(one).then(|| "the straggler".into()),
        one.whereabouts.clone(),
        (one.steps > 0).then(|| counted(one.steps, "step", "steps")),
        figures.step_ns.map(|step_ns| format!("{} a step", time(step_ns))),
        figures.busy.map(|busy| format!("GPU busy {}{}", percent(busy), optional(idle))),
        one.memory_bytes.map(|held| format!("holds {}", bytes(held))),
        status.is_behind.then(|| "catching up".into()),
    ];
    Some(format!(
        "{} {}",
        clock(status.time_ns),
        Vec::from_iter(parts.into_iter().flatten()).join("; ")
    ))
}

fn table(status: &Status, most: usize) -> Block {
    let processes = if status.processes.len() > most {
        by_urgency(status)
    } else {
        Vec::from_iter(&status.processes)
    };
    let headings = ["Process", "State", "Steps", "Step", "GPU busy", "Memory", ""];
    Table::of(&headings, &processes, most, |one| {
        let idle = one.figures.idle_cause.as_ref().map(|cause| format!("idle: {cause}"));
        vec![
            one.process.to_string(),
            state(one),
            optional((one.steps > 0).then(|| count(one.steps))),
            optional(one.figures.step_ns.map(time)),
            optional(one.figures.busy.map(percent)),
            optional(one.memory_bytes.map(bytes)),
            optional(one.whereabouts.clone().or(idle)),
        ]
    })
}

fn remember(latest: &mut VecDeque<String>, line: String) {
    latest.push_front(line);
    latest.truncate(LISTED);
}

fn print(line: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{line}")
}

impl Display {
    pub fn new(mut format: Format, name: &Path) -> Self {
        let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        if format == Format::Text && (!io::stdout().is_terminal() || is_dumb) {
            format = Format::Lines;
        }
        let (incidents, remarks, notes, has_drawn) = Default::default();
        Self { format, title: name.display().to_string(), incidents, remarks, notes, has_drawn }
    }

    /// On a screen, stderr would be drawn over.
    pub fn remark(&mut self, remark: String) {
        match self.format {
            Format::Text => remember(&mut self.remarks, remark),
            _ => terminal::say(&remark),
        }
    }

    pub fn incident(&mut self, incident: &Incident) -> io::Result<()> {
        let Incident { kind, process, message, evidence, .. } = incident;
        let evidence = evidence.as_deref().map(|folder| format!(". See {}", quoted(folder)));
        let (began, kind) = (clock(incident.time_ns), kind.name());
        let line = format!("{began} {kind}: {process}: {message}{}", optional(evidence));
        match self.format {
            Format::Text => remember(&mut self.incidents, line),
            Format::Lines => print(&plain(&line))?,
            Format::Json => print(&terminal::json_line(incident)?)?,
        }
        Ok(())
    }

    pub fn status(&mut self, status: &Status) -> io::Result<()> {
        let known = std::mem::replace(&mut self.notes, notes(status));
        match self.format {
            Format::Text => self.draw(status),
            Format::Json => print(&terminal::json_line(status)?),
            Format::Lines => {
                // Only its figures tell one note on losses from the last.
                let wording = |note: &String| note.replace(char::is_numeric, "");
                let is_new =
                    |note: &&String| !known.iter().any(|old| wording(old) == wording(note));
                self.notes.iter().filter(is_new).for_each(|note| terminal::say(note));
                line(status).map_or(Ok(()), |line| print(&plain(&line)))
            }
        }
    }

    fn blocks(&self, status: &Status, rows: usize) -> Vec<Block> {
        let mut blocks = Vec::new();
        if status.processes.is_empty() {
            blocks.push(Block::Heading(format!("{}: no process has started CUDA yet", self.title)));
        } else {
            let behind = if status.is_behind { ", catching up" } else { "" };
            let (title, now) = (&self.title, clock(status.time_ns));
            blocks.push(Block::Heading(format!("{title} at {now}{behind}; {}", tally(status))));
            blocks.push(table(status, rows));
        }
        blocks
            .extend(status.straggler.as_deref().map(collectives::straggler).map(Block::Paragraph));
        if !self.incidents.is_empty() {
            let all = counted(status.incidents.values().sum(), "incident", "incidents");
            blocks.push(Block::Heading(format!("{all}, the latest first")));
            blocks.push(Block::List(self.incidents.clone().into()));
        }
        let notes = self.remarks.iter().chain(self.notes.iter().take(LISTED));
        blocks.extend(notes.map(|note| Block::Paragraph(format!("Note: {note}."))));
        blocks
    }

    /// It hides no cursor and changes no mode, so however it ends, the terminal is as it was.
    fn draw(&mut self, status: &Status) -> io::Result<()> {
        let height = usize::from(console::Term::stdout().size().0).saturating_sub(1);
        let page = |rows| render::text::render(&self.blocks(status, rows), Some(terminal::width()));
        let text = page(height.saturating_sub(page(0).lines().count()).max(1));
        let mut screen = String::from(if self.has_drawn { "\x1b[H" } else { "\x1b[2J\x1b[H" });
        for line in text.lines().take(height) {
            screen.extend(["\x1b[2K", line, "\n"]);
        }
        self.has_drawn = true;
        let mut stdout = io::stdout().lock();
        stdout.write_all((screen + "\x1b[J").as_bytes())?;
        stdout.flush()
    }
}
