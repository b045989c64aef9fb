//! CPU time and the GPUs' idle time by call stack, from the host's samples.

use std::fs::File;
use std::path::Path;

use anyhow::{Result, ensure};
use tracer_analysis::ProcessIdentity;
use tracer_analysis::host::ProfiledStack;
use tracer_analysis::model::{BETWEEN_WINDOWS, Reading};
use tracer_formats::pprof::Pprof;

use crate::output::{Kind, OutputFile};
use crate::terminal::{quoted, say};
use crate::traces::filters::Filters;
use crate::traces::input::Input;
use crate::traces::parallel;

#[derive(Default)]
pub struct HostProfile {
    /// In the order of the inputs.
    pub stacks: Vec<Vec<ProfiledStack>>,
    /// Which part of the run has its CPU time there, unless all.
    pub cpu_coverage: Option<&'static str>,
    pub idle_coverage: Option<&'static str>,
}

pub fn read(inputs: &[Input], filters: &Filters) -> Result<HostProfile> {
    ensure!(
        inputs.iter().any(|input| input.process.recorded.iter().any(|part| part == "host-samples")),
        "the trace has no samples of the host; record it again with --record default"
    );
    let (selection, mut all) = (filters.select(inputs)?, HostProfile::default());
    all.stacks.resize_with(inputs.len(), Vec::new);
    let begin =
        |input: &Input| selection.analysis(input).with_reading(Reading::All).with_host_stacks();
    parallel::run(inputs, begin, |index, process| {
        let (state, coverage) = (process.state(), process.state().coverage());
        all.stacks[index] = process.host_profile();
        all.idle_coverage = all.idle_coverage.or(coverage);
        if !state.records(BETWEEN_WINDOWS) {
            all.cpu_coverage = all.cpu_coverage.or(coverage);
        }
    })?;
    Ok(all)
}

pub fn write_pprof(inputs: &[Input], filters: &Filters, output: &Path) -> Result<()> {
    let kind = Kind { name: "a profile of ours", recognises: &|file: &File| Pprof::is_ours(file) };
    let (file, mut pprof) = (OutputFile::new(output, kind)?, Pprof::new());
    let HostProfile { stacks, cpu_coverage, idle_coverage } = read(inputs, filters)?;
    for (input, stacks) in inputs.iter().zip(stacks) {
        let process = ProcessIdentity::from(&input.process).to_string();
        stacks.iter().for_each(|stack| pprof.add(&process, stack));
    }
    let times =
        if cpu_coverage.is_some() { "the times are those" } else { "the idle time is that" };
    if let Some(note) = idle_coverage.map(|coverage| format!("{times} {coverage}")) {
        pprof.comment(&note);
        say(&note);
    }
    let path = quoted(&file.write(|file| Ok(pprof.write(file)?))?.path);
    say(&format!(
        "wrote {path}; next: pprof -top {path}, or for CPU time pprof -sample_index=cpu -top {path}"
    ));
    Ok(())
}
