//! `tracer export --format`: the formats that are a folder of files.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tracer_events::{Event, Timestamp};
use tracer_formats::chrome;
use tracer_formats::otf2::ENTRIES;
use tracer_formats::parquet::Tables;

use crate::interrupt::uninterrupted;
use crate::output::{Kind, OutputFolder, starts_with};
use crate::terminal::{counted, quoted, say};
use crate::traces::excerpt::Excerpt;
use crate::traces::steps;

/// What `excerpts` calls for each process.
type Each<'a> = &'a mut dyn FnMut(&Excerpt) -> Result<()>;

const TABLE: Kind = Kind { name: "a Parquet file", recognises: &|file| starts_with(file, b"PAR1") };
const CHROME_FILE: Kind = Kind {
    name: "an export of this kind",
    recognises: &|file| starts_with(file, chrome::FIRST_BYTES),
};
/// Two archives must never mix.
const ARCHIVE: Kind = Kind { name: "to be replaced", recognises: &|_| false };

pub fn parquet(folder: &Path, excerpts: impl FnOnce(Each) -> Result<()>) -> Result<()> {
    let output = OutputFolder::new(folder)?;
    let mut processes = 0;
    excerpts(&mut |excerpt| {
        let (key, rank) = (excerpt.input.section.key, excerpt.input.process.rank);
        // Creating and finishing make folders, and would bring back a draft that a signal has removed.
        let mut tables = uninterrupted(|| Tables::create(output.draft(), key, rank))?;
        excerpt.read(|event| tables.add(event))?;
        processes += 1;
        uninterrupted(|| tables.finish())
    })?;
    output.publish(TABLE)?;
    let processes = counted(processes, "process", "processes");
    say(&format!("wrote the tables of {processes} into {}", quoted(folder)));
    Ok(())
}

pub fn chrome(
    folder: &Path,
    origin: Timestamp,
    excerpts: impl FnOnce(Each) -> Result<()>,
) -> Result<()> {
    let (output, mut ranks) = (OutputFolder::new(folder)?, BTreeSet::new());
    let mut has_paused = false;
    excerpts(&mut |excerpt| {
        let input = excerpt.input;
        let steps = steps::of_one(input, |steps| Some(steps.iter().collect()))?;
        let rank = input.process.rank.unwrap_or(0);
        let draft = output.draft().join("next");
        let mut write = || -> Result<_> {
            let file = uninterrupted(|| File::create(&draft))?;
            let mut json = chrome::Writer::new(file, &input.process, origin)?;
            excerpt.read(|event| {
                has_paused |= matches!(event, Event::Pause(_));
                json.add(event)
            })?;
            json.finish(&steps)
        };
        // A launcher has no work, and often the rank of one that has.
        if write().with_context(|| format!("cannot write into {folder:?}"))? {
            ensure!(
                ranks.insert(rank),
                "several processes with GPU work have rank {rank}, and the format has one file for each rank; export one run at a time"
            );
            let name = output.draft().join(format!("rank-{rank}.json.gz"));
            fs::rename(draft, name)?;
        } else {
            fs::remove_file(draft)?;
        }
        Ok(())
    })?;
    ensure!(!ranks.is_empty(), "no process has GPU work to export");
    output.publish(CHROME_FILE)?;
    let files = counted(ranks.len() as u64, "file", "files");
    say(&format!("wrote {files}, one for each rank, into {}", quoted(folder)));
    if has_paused {
        say(
            "the GPU's work is that in the capture windows, and this format cannot say so; other tools will count the time outside them as idle",
        );
    }
    Ok(())
}

pub fn otf2(
    library: Option<&Path>,
    folder: &Path,
    excerpts: impl FnOnce(Each) -> Result<()>,
) -> Result<()> {
    for taken in ENTRIES.map(|entry| folder.join(entry)) {
        ensure!(
            taken.symlink_metadata().is_err(),
            "{taken:?} exists, and an archive replaces nothing; choose another folder with -o"
        );
    }
    let output = OutputFolder::new(folder)?;
    let anchor = tracer_formats::otf2::write(library, output.draft(), |writer| {
        excerpts(&mut |excerpt| excerpt.read(|event| writer.add(event)))
    })?;
    let anchor = folder.join(anchor.strip_prefix(output.draft())?);
    output.publish(ARCHIVE)?;
    say(&format!("wrote {}; open it in Vampir, or with otf2-print", quoted(&anchor)));
    Ok(())
}
