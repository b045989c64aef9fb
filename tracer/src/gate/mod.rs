//! `tracer baseline`, `check` and `diff`.

mod aligned;
pub mod baseline;
pub mod check;
pub mod diff;
pub mod policy;
mod recording;
mod runs;
mod stored;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use tracer_analysis::gate::{Comparison, Side, compare};

use crate::config::Config;
use crate::report::{self, comparison::View};
use crate::{other_tools, terminal};

const STATUS: &str =
    "Exit status: 0 if it passes, 1 for a regression, 2 if the evidence is unusable.";

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    #[value(alias = "md")]
    Markdown,
    Junit,
    Csv,
}

/// What `check` and `diff` share.
#[derive(clap::Args)]
struct Judging {
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// The config file [default: tracer.toml, here or above it in the repository]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Rows of each list, in text and Markdown; 0 for all
    #[arg(long, value_name = "N", default_value_t = 8)]
    top: usize,
    /// Cut no name, and wrap no line
    #[arg(long)]
    wide: bool,
}

fn judge(before: &Side, after: &Side, config: &Config) -> Result<Comparison> {
    let common = other_tools::common(before, after)?;
    let (before, after) = common.as_ref().map_or((before, after), |(a, b, _)| (a, b));
    let (was, is) = (&before.environment, &after.environment);
    ensure!(
        was.record == is.record,
        "the two sides were recorded with different settings: {}",
        is.differences(was)
    );
    ensure!(
        before.warm_up == after.warm_up,
        "the two sides leave out different warm-ups, {} and {}",
        before.warm_up,
        after.warm_up
    );
    let mut comparison = compare(before, after, &config.check.policy());
    comparison.notes.extend(
        (was != is)
            .then(|| format!("libraries may have chosen other kernels: {}", is.differences(was))),
    );
    comparison.notes.extend(common.map(|(.., note)| note));
    Ok(comparison)
}

impl Judging {
    fn print(&self, comparison: &Comparison) -> Result<ExitCode> {
        let view = View { comparison, top: report::most_rows(self.top) };
        let print = |format| report::print(&view, format, self.wide);
        match self.format {
            Format::Text => print(report::Format::Text)?,
            Format::Json => print(report::Format::Json)?,
            Format::Markdown => print(report::Format::Markdown)?,
            Format::Csv => {
                comparison.notes.iter().for_each(|note| terminal::say(note));
                print(report::Format::Csv)?
            }
            Format::Junit => terminal::report(report::junit::render(comparison)?.trim_end())?,
        }
        Ok(ExitCode::from(u8::from(!comparison.passed)))
    }
}
