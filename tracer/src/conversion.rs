//! `tracer export --format`: the folders that other formats go into.

use std::path::Path;

use anyhow::{Result, ensure};
use tracer_formats::parquet::Tables;

use crate::excerpt::Excerpt;
use crate::terminal::{counted, quoted, say};

/// What `excerpts` calls for each process.
type Each<'a> = &'a mut dyn FnMut(&Excerpt) -> Result<()>;

pub fn parquet(folder: &Path, excerpts: impl FnOnce(Each) -> Result<()>) -> Result<()> {
    ensure!(
        folder.metadata().ok().is_none_or(|found| found.is_dir()),
        "{folder:?} exists and is not a folder; choose another with -o"
    );
    let mut processes = 0;
    excerpts(&mut |excerpt| {
        let input = excerpt.input;
        let mut tables = Tables::create(folder, input.section.key, input.process.rank)?;
        excerpt.read(|event| tables.add(event))?;
        processes += 1;
        tables.finish()
    })?;
    let processes = counted(processes, "process", "processes");
    say(&format!(
        "wrote {processes} into {}/TABLE/rank=N/",
        quoted(&folder.components().collect::<std::path::PathBuf>())
    ));
    Ok(())
}
