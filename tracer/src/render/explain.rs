//! The explanation as a document: the step, the advice or the prediction, and the critical path.

use serde::Serialize;
use tracer_analysis::explain::{Advice, CriticalPath, Explanation, LEAST_SHARE, Saving, Times};
use tracer_analysis::units::{count, counted, percent, share, time};

use super::{Block, Report, Table, kernel_lines, optional};

pub struct View<'a> {
    pub explanation: &'a Explanation,
    /// Rows of each table.
    pub top: usize,
    pub full_names: bool,
}

fn has_steps(explanation: &Explanation) -> bool {
    explanation.steps.as_ref().is_some_and(|steps| steps.numbers.is_some())
}

/// Such as `3 ms to 5 ms a step (10 % to 17 %)`.
fn saved(explanation: &Explanation, saving: &Saving, is_in_slow_steps: bool) -> String {
    if let Some(steps) = explanation.steps.as_ref().filter(|_| is_in_slow_steps) {
        let all = time(saving.saves_ns.saturating_mul(steps.count_with_slow));
        let part = percent(share(saving.saves_ns, steps.mean_with_slow_ns));
        return format!("{all} in {} steps ({part})", count(steps.count_with_slow));
    }
    let whole_ns = explanation.step.untraced_ns.unwrap_or(0);
    let ends = [saving.saves_least_ns, saving.saves_most_ns];
    let range = |[least, most]: [String; 2]| match least == most {
        true => least,
        false => format!("{least} to {most}"),
    };
    let each = if has_steps(explanation) { " a step" } else { "" };
    let shares = range(ends.map(|ns| percent(share(ns, whole_ns))));
    format!("{}{each} ({shares})", range(ends.map(time)))
}

fn placed(Advice { message, place, .. }: &Advice) -> Option<String> {
    place.as_ref().filter(|place| !message.contains(&***place)).map(|place| format!("At {place}."))
}

/// Each piece of advice in a few sentences.
pub fn in_brief(explanation: &Explanation) -> impl Iterator<Item = String> {
    explanation.advice.iter().map(|one| {
        let saves = saved(explanation, &one.saving, one.is_in_slow_steps);
        let first = format!("To save {saves}: {}.", one.message);
        Vec::from_iter([first].into_iter().chain(placed(one)).chain([one.remedy.clone()])).join(" ")
    })
}

impl View<'_> {
    fn subject(&self) -> &'static str {
        if has_steps(self.explanation) { "a step" } else { "the run" }
    }

    fn opening(&self, measured_ns: u64, untraced_ns: u64) -> Block {
        let took = time(measured_ns);
        let mut text = match self.explanation.steps.as_ref().filter(|steps| steps.numbers.is_some())
        {
            Some(steps) if steps.count == 1 => format!("The step takes {took}."),
            Some(steps) => {
                format!("A step takes {took} (the mean of {} steady steps).", count(steps.count))
            }
            None => format!("No steps were found. From the first launch on, the run takes {took}."),
        };
        if untraced_ns < measured_ns - measured_ns / 100 {
            let is_untraced = Some(untraced_ns) < self.explanation.step.replayed_ns;
            let how = if is_untraced { " without the tracer's cost" } else { "," };
            text += &format!(
                " Replayed{how} it takes {}, and the figures below start from that.",
                time(untraced_ns)
            );
        }
        Block::Paragraph(text)
    }

    fn advice(&self, untraced_ns: u64) -> Vec<Block> {
        let explanation @ Explanation { advice, together, .. } = self.explanation;
        let mut blocks = Vec::new();
        for (number, one) in (1..).zip(advice) {
            let saves = saved(explanation, &one.saving, one.is_in_slow_steps);
            blocks.push(Block::Heading(format!("{number}. Saves {saves}: {}", one.message)));
            let spread = "The saving is for all steps after the warm-up. Unlike the other figures, it includes the slow ones.";
            let lines = (placed(one).into_iter())
                .chain(one.evidence.iter().cloned())
                .chain(one.is_in_slow_steps.then(|| spread.into()))
                .chain(one.guess.map(|guess| format!("The saving rests on a guess: {guess}.")))
                .chain([format!("Fix: {}", one.remedy)]);
            blocks.push(Block::List(lines.collect()));
        }
        if let Some(together) = together {
            let left = [together.saves_most_ns, together.saves_least_ns];
            let [least, most] = left.map(|ns| time(untraced_ns.saturating_sub(ns)));
            let left = if least == most { least } else { format!("{least} to {most}") };
            blocks.push(Block::Paragraph(format!(
                "{} they save {}, which leaves {left}.",
                if advice.iter().any(|one| one.is_in_slow_steps) {
                    "Together, and in the steady steps alone,"
                } else {
                    "Together"
                },
                saved(explanation, together, false)
            )));
        }
        if advice.is_empty() {
            let is_host_bound =
                explanation.critical_path.as_ref().is_some_and(|path| path.host_ns > path.gpu_ns);
            let next = match is_host_bound {
                true => {
                    "The GPU mostly waits for the host, though. To see what CUDA graphs or faster code would gain, add --graph '*', or --scale NAME=FACTOR with a name from below."
                }
                false => {
                    "To see what faster code would gain, add --scale NAME=FACTOR with a name from below."
                }
            };
            let (least, subject) = (LEAST_SHARE * 100.0, self.subject());
            blocks.push(Block::Paragraph(match explanation.has_obstacle {
                true => format!("No change is sure to be worth {least} % of {subject}, but the first note below has one that may be."),
                false if explanation.has_few_samples => format!("The host holds up the GPU, but has too few samples to say where. {next}"),
                false => format!("No change that the tracer knows of is worth {least} % of {subject}. {next}"),
            }));
        }
        blocks
    }

    fn prediction(&self, before_ns: u64, after_ns: u64) -> Block {
        let (change_ns, subject) = (before_ns.abs_diff(after_ns), self.subject());
        let changes = self.explanation.changes.join(", and ");
        let part = percent(share(change_ns, before_ns));
        Block::Heading(match change_ns <= before_ns / 1000 {
            true => format!("If {changes}, {subject} still takes {}.", time(after_ns)),
            false => format!(
                "If {changes}, {subject} takes {}: {} ({part}) {}.",
                time(after_ns),
                time(change_ns),
                if after_ns < before_ns { "less" } else { "more" }
            ),
        })
    }

    fn critical_path(&self, path: &CriticalPath) -> Vec<Block> {
        let whole_ns = path.gpu_ns + path.host_ns + path.latency_ns;
        let part = |ns: u64| percent(share(ns, whole_ns));
        let mut blocks = vec![Block::Paragraph(format!(
            "The critical path is the chain of work that decides how long {} takes{}. It is {} GPU work, {} the host, and {} the delays between them.",
            self.subject(),
            if self.explanation.changes.is_empty() { "" } else { " today" },
            part(path.gpu_ns),
            part(path.host_ns),
            part(path.latency_ns)
        ))];
        if path.processes.len() > 1 {
            blocks.push(Table::of(
                &["Process", "On the path", "Share"],
                &path.processes,
                self.top,
                |row| vec![row.process.to_string(), time(row.critical_ns), part(row.critical_ns)],
            ));
        }
        if !path.lines.is_empty() {
            blocks.push(Table::of(
                &["Line", "On the path", "Share", "On the GPU"],
                &path.lines,
                self.top,
                |row| {
                    vec![
                        row.name.to_string(),
                        time(row.critical_ns),
                        part(row.critical_ns),
                        time(row.gpu_ns),
                    ]
                },
            ));
        }
        let is_known = path.host_causes.iter().any(|row| row.place.is_some());
        if is_known && path.host_ns >= whole_ns / 100 {
            blocks.push(Table::of(
                &["Host", "On the path", "Share", ""],
                &path.host_causes,
                self.top,
                |row| {
                    let place = row.place.as_deref().unwrap_or("(no known line)");
                    let state = row.state.map_or("between calls", |state| state.words());
                    vec![place.into(), time(row.critical_ns), part(row.critical_ns), state.into()]
                },
            ));
        }
        if !path.kernels.is_empty() {
            let headings = ["Kernel or copy", "On the path", "Share", "In all", "Slack"];
            blocks.push(Table::of(&headings, &path.kernels, self.top, |row| {
                vec![
                    if self.full_names { row.name.to_string() } else { row.short_name.clone() },
                    time(row.critical_ns),
                    part(row.critical_ns),
                    time(row.total_ns),
                    row.slack_ns.map_or("any".into(), time),
                ]
            }));
            let hottest =
                path.kernels.iter().filter(|row| row.critical_ns >= whole_ns / 20).filter_map(
                    |row| {
                        let line = row.lines.first().filter(|line| line.offset.is_none())?;
                        Some(format!("In {}, {}", row.short_name, kernel_lines::in_brief(line)))
                    },
                );
            blocks.extend(hottest.take(self.top.min(kernel_lines::KERNELS)).map(Block::Paragraph));
        }
        blocks
    }

    fn check(&self, measured_ns: u64, replayed_ns: u64) -> Block {
        let what = match self.explanation.steps.as_ref().and_then(|steps| steps.numbers) {
            Some((first, last)) if first < last => format!("steps {first} to {last}"),
            Some((only, _)) => format!("step {only}"),
            None => "the run".into(),
        };
        let off = percent(share(measured_ns.abs_diff(replayed_ns), measured_ns).max(0.001));
        Block::Paragraph(format!(
            "The figures come from a replay of {what}. Unchanged, it is within {off} of the measured time."
        ))
    }
}

impl Report for View<'_> {
    fn data(&self) -> &impl Serialize {
        self.explanation
    }

    fn document(&self) -> Vec<Block> {
        let Explanation { refusal, step, critical_path, notes, .. } = self.explanation;
        let Times { measured_ns, replayed_ns, untraced_ns, predicted_ns, .. } = *step;
        let mut blocks = Vec::new();
        if let errors @ [first, ..] = &self.explanation.audit_errors[..] {
            let errors = counted(errors.len() as u64, "error", "errors");
            blocks.push(Block::Heading(format!(
                "See `tracer audit` first, which has {errors}: {first}."
            )));
        }
        if let Some(reason) = refusal {
            blocks.push(Block::Paragraph(format!(
                "There are no figures: {reason}. `tracer summary` and `tracer audit` need no replay."
            )));
        }
        if let (Some(measured_ns), Some(replayed_ns), Some(untraced_ns)) =
            (measured_ns, replayed_ns, untraced_ns)
        {
            blocks.push(self.opening(measured_ns, untraced_ns));
            match predicted_ns {
                Some(predicted_ns) => blocks.push(self.prediction(untraced_ns, predicted_ns)),
                None => blocks.extend(self.advice(untraced_ns)),
            }
            blocks.extend(critical_path.iter().flat_map(|path| self.critical_path(path)));
            blocks.push(self.check(measured_ns, replayed_ns));
        }
        blocks.extend(super::notes(notes));
        blocks
    }

    /// The advice, or the prediction as one row of it. A change that costs time saves 0.
    fn rows(&self) -> Vec<Vec<String>> {
        let Explanation { advice, changes, step, .. } = self.explanation;
        let heading = [
            "message",
            "place",
            "saves_ns",
            "saves_least_ns",
            "saves_most_ns",
            "step_ns",
            "rule",
            "guess",
            "remedy",
        ];
        let mut rows = vec![heading.map(String::from).into()];
        let Some(before_ns) = step.untraced_ns else { return rows };
        for Advice { message, place, saving, remedy, guess, rule, is_in_slow_steps, .. } in advice {
            let after_ns =
                before_ns.saturating_sub(if *is_in_slow_steps { 0 } else { saving.saves_ns });
            let times = [saving.saves_ns, saving.saves_least_ns, saving.saves_most_ns, after_ns];
            let words = [optional(*rule), optional(*guess), remedy.clone()];
            rows.push(
                [
                    &[message.clone(), optional(place.as_ref())],
                    &times.map(|ns| ns.to_string())[..],
                    &words,
                ]
                .concat(),
            );
        }
        if let Some(after_ns) = step.predicted_ns {
            let saves_ns = before_ns.saturating_sub(after_ns);
            let mut row = vec![changes.join(", and "), String::new()];
            row.extend([saves_ns, saves_ns, saves_ns, after_ns].map(|ns| ns.to_string()));
            row.resize(heading.len(), String::new());
            rows.push(row);
        }
        rows
    }
}
