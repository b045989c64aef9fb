//! Leaves out of two sides what they do not know alike, so that a stored baseline keeps giving
//! verdicts when a release adds a rule or a default part, or corrects a figure.

use super::caveat::Caveat;
use super::metric::{Metric, Subject};
use super::run_set::{RunSet, Values};
use super::{first_release, shapes};
use crate::model::{COLLECTIVES, LAUNCH_ATTRIBUTES};

/// The release that began to record launch attributes also made the corrections.
fn may_be_uncorrected(side: &RunSet, caveat: Caveat) -> bool {
    !side.environment.records(LAUNCH_ATTRIBUTES) && !side.has(caveat)
}

/// A later rule has a figure, if only 0, wherever it was looked for.
fn knows_rule(side: &RunSet, subject: &Subject) -> bool {
    first_release::has_rule(&subject.name) || side.figures.contains_key(subject)
}

fn forget_attributes(side: &mut RunSet) {
    for (mut subject, values) in std::mem::take(&mut side.figures) {
        if subject.metric == Metric::Shapes
            && let Some(plain) = shapes::without_attributes(&subject.name)
        {
            subject.name = plain;
        }
        let sums = side.figures.entry(subject).or_insert_with(|| Values(vec![0; values.0.len()]));
        for (sum, value) in sums.0.iter_mut().zip(values.0) {
            *sum = sum.saturating_add(value);
        }
    }
}

/// The note on it, if either side has the caveat.
pub fn note_on(caveat: Caveat, sides: [&RunSet; 2]) -> Option<String> {
    let (name, figures) = caveat.words();
    sides
        .iter()
        .any(|side| side.has(caveat))
        .then(|| format!("a run has {name}; not compared: {figures}"))
}

/// Returns both sides, and notes on what is not compared.
pub fn reduce(before: &RunSet, after: &RunSet) -> ([RunSet; 2], Vec<String>) {
    let (sides, mut caveats, mut notes) = ([before, after], Vec::new(), Vec::new());
    let any = |holds: &dyn Fn(&RunSet) -> bool| sides.into_iter().any(holds);
    for caveat in Caveat::CORRECTED {
        if any(&|side| side.has(caveat)) && any(&|side| may_be_uncorrected(side, caveat)) {
            let (name, figures) = caveat.words();
            notes.push(format!(
                "one side has {name}, which the other may not have recorded; not compared: {figures}"
            ));
            caveats.push(caveat);
        }
    }
    for caveat in Caveat::OMITTED {
        if let Some(note) = note_on(caveat, sides) {
            notes.push(note);
            caveats.push(caveat);
        }
    }
    let both_have_transfers = !any(&|side| !side.environment.records(COLLECTIVES));
    if !both_have_transfers && any(&|side| side.figures.keys().any(Subject::is_of_transfers)) {
        notes.push(
            "only one side recorded collectives; not compared: their counts and bytes".into(),
        );
    }
    let is_comparable = |subject: &Subject| {
        !Caveat::is_any(subject)
            && (both_have_transfers || !subject.is_of_transfers())
            && !caveats.iter().any(|caveat| caveat.spoils(subject))
            && (subject.metric != Metric::Findings || !any(&|side| !knows_rule(side, subject)))
    };
    let lacks_attributes = any(&|side| !side.environment.records(LAUNCH_ATTRIBUTES));
    let reduced = sides.map(|side| {
        let mut side = side.clone();
        side.figures.retain(|subject, _| is_comparable(subject));
        if lacks_attributes {
            forget_attributes(&mut side);
        }
        side
    });
    (reduced, notes)
}
