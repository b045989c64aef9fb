//! `tracer export --flame-graph`: device memory or time, by call stack.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use rustix::fs::{XattrFlags, fgetxattr, fsetxattr};
use tracer_analysis::host::ProfiledStack;
use tracer_analysis::model::Reading;
use tracer_analysis::{Filter, ProcessAnalysis, ProcessResult, stacks, units};

use super::host_profile::{self, HostProfile};
use crate::output::{Kind, OutputFile, starts_with};
use crate::render::flame_graph::{Flames, SVG_START};
use crate::terminal::say;
use crate::traces::filters::Filters;
use crate::traces::input::Input;
use crate::traces::parallel;

/// The folded format has no place for its author, so this extended attribute holds the checksum of a
/// file that we wrote. Another tool that writes over the file makes it wrong.
const CHECKSUM: &str = "user.tracer.crc32";
const MOST_FOLDED_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Subject {
    /// Device memory, when each process held most
    Peak,
    /// Device memory, where each trace ends
    Exit,
    /// The time that the host's threads ran
    Cpu,
    /// The time that the GPUs waited for the host
    Idle,
    /// The time that the GPUs worked, by the line that launched the work
    Gpu,
    /// PyTorch's tensors, when each GPU held most
    Tensors,
    /// PyTorch's tensors, where each trace ends
    TensorsAtExit,
}

impl Subject {
    pub fn is_memory(self) -> bool {
        matches!(self, Self::Peak | Self::Exit | Self::Tensors | Self::TensorsAtExit)
    }
}

fn memory(inputs: &[Input], at_peak: bool) -> Result<Flames> {
    let (mut flames, mut has_cache) = (Flames::new(units::bytes), false);
    parallel::run(
        inputs,
        |_| ProcessAnalysis::new(Filter::default()),
        |_, process| {
            for holder in process.device_memory(at_peak) {
                has_cache |= stacks::is_caching_allocator(&holder.stack.join("\n"));
                let mut frames: Vec<_> =
                    holder.stack.iter().rev().map(|frame| stacks::brief(frame)).collect();
                if frames.is_empty() {
                    frames.push(holder.place);
                }
                flames.add(frames, holder.bytes);
            }
        },
    )?;
    ensure!(flames.total() > 0, "no device memory was live then");
    if has_cache {
        say(
            "this shows the blocks that a caching allocator reserved, under the lines that happened to make it grow; for who uses them under PyTorch, see --flame-graph tensors",
        );
    }
    Ok(flames)
}

fn tensors(inputs: &[Input], at_peak: bool) -> Result<Flames> {
    let mut flames = Flames::new(units::bytes);
    let add = |_, process: ProcessResult| {
        for holder in process.tensors(at_peak) {
            let mut frames: Vec<_> = holder.stack.lines().rev().map(stacks::brief).collect();
            frames.extend(holder.is_backward.then(|| "[backward]".into()));
            frames.extend(holder.module.iter().flat_map(|path| path.split('.')).map(String::from));
            flames.add(frames, holder.bytes);
        }
    };
    parallel::run(inputs, |_| ProcessAnalysis::new(Filter::default()), add)?;
    ensure!(
        flames.total() > 0,
        "the trace has no tensors that were live then; --record +tensors records PyTorch's"
    );
    Ok(flames)
}

/// With what it shows.
fn gpu_time(inputs: &[Input], filters: &Filters) -> Result<(Flames, String)> {
    let (mut flames, selection) = (Flames::new(units::time), filters.select(inputs)?);
    let mut coverage = None;
    let add = |_, process: ProcessResult| {
        coverage = coverage.or(process.state().coverage());
        for (frames, nanoseconds) in process.gpu_stacks() {
            flames.add(frames, nanoseconds);
        }
    };
    parallel::run(inputs, |input| selection.analysis(input).with_reading(Reading::All), add)?;
    ensure!(
        flames.total() > 0,
        "no GPU work in that time has a line; --record default records them"
    );
    Ok((flames, covering("GPU time", coverage)))
}

fn covering(what: &str, coverage: Option<&str>) -> String {
    coverage.map_or(what.into(), |coverage| format!("{what} {coverage}"))
}

/// The state is the innermost frame.
fn time(profile: &HostProfile, of: fn(&ProfiledStack) -> u64) -> Result<Flames> {
    let mut flames = Flames::new(units::time);
    for stack in profile.stacks.iter().flatten().filter(|stack| of(stack) > 0) {
        let frames = stack.frames.iter().rev().map(|frame| stacks::brief(&frame.to_string()));
        flames.add(frames.chain([format!("[{}]", stack.state.name())]).collect(), of(stack));
    }
    ensure!(flames.total() > 0, "no sample falls in that time; a higher --host-rate takes more");
    Ok(flames)
}

fn checksum(content: &[u8]) -> [u8; 4] {
    crc32fast::hash(content).to_le_bytes()
}

/// Without the attribute, which copies and some file systems lose, only the same text is ours.
fn is_our_folded(file: &File, new: &str) -> bool {
    let (mut old, mut stored) = (Vec::new(), [0; 4]);
    if file.take(MOST_FOLDED_BYTES).read_to_end(&mut old).is_err() {
        return false;
    }
    old == new.as_bytes()
        || (fgetxattr(file, CHECKSUM, &mut stored).is_ok() && stored == checksum(&old))
}

pub fn write(inputs: &[Input], subject: Subject, filters: &Filters, output: &Path) -> Result<()> {
    let is_svg = match output.extension().and_then(|extension| extension.to_str()) {
        Some(extension @ ("svg" | "folded")) => extension == "svg",
        _ => bail!("a flame graph goes into a .svg or .folded file, and not into {output:?}"),
    };
    let (flames, what) = match subject {
        Subject::Peak => (memory(inputs, true)?, "device memory at the peak".into()),
        Subject::Exit => (memory(inputs, false)?, "device memory at the end".into()),
        Subject::Cpu => {
            let host = host_profile::read(inputs, filters)?;
            (time(&host, |stack| stack.cpu_ns)?, covering("CPU time", host.cpu_coverage))
        }
        Subject::Idle => {
            let host = host_profile::read(inputs, filters)?;
            let what = covering("waiting for the host", host.idle_coverage);
            (time(&host, |stack| stack.idle_ns)?, what)
        }
        Subject::Gpu => gpu_time(inputs, filters)?,
        Subject::Tensors => (tensors(inputs, true)?, "tensors at the peak".into()),
        Subject::TensorsAtExit => (tensors(inputs, false)?, "tensors at the end".into()),
    };
    let title = format!("{} of {what}", (flames.unit)(flames.total()));
    let text = if is_svg { flames.svg(&title) } else { flames.folded() };
    let is_ours = |file: &File| {
        if is_svg { starts_with(file, SVG_START.as_bytes()) } else { is_our_folded(file, &text) }
    };
    let kind = Kind { name: "a flame graph of ours", recognises: &is_ours };
    let written = OutputFile::new(output, kind)?.write(|file| {
        if !is_svg {
            let _ = fsetxattr(&*file, CHECKSUM, &checksum(text.as_bytes()), XattrFlags::empty());
        }
        Ok(file.write_all(text.as_bytes())?)
    })?;
    say(&format!("wrote {} ({title})", written.path.display()));
    Ok(())
}
