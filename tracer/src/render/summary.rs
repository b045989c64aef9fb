//! The summary as a document.

use serde::Serialize;
use tracer_analysis::summary::{FullSummary, Group, Grouping, StepReport, Summary};
use tracer_analysis::units::{count, counted, percent, share, time};

use super::gpu_time::{causes, split, verdict};
use super::lines::{Lines, Source};
use super::ranges::{self, RangeOrder};
use super::summary_tables::TablesView;
use super::{
    Block, NOT_RECORDED, Report, Table, collectives, hardware, host, kernel_lines, memory, notes,
    optional, steps, tensors,
};

pub const DEFAULT_TOP: usize = 10;

pub struct View<'a> {
    pub full: &'a FullSummary,
    pub by: Option<Grouping>,
    pub by_source: Option<Source>,
    /// Rows of each table.
    pub top: usize,
    pub full_names: bool,
    pub range_order: RangeOrder,
    pub is_filtered: bool,
    pub leaves_out_start: bool,
    pub wants_whole_run: bool,
}

impl View<'_> {
    fn summary(&self) -> &Summary {
        &self.full.summary
    }

    /// What the report is about, if that is the steady step.
    fn steady(&self) -> Option<&StepReport> {
        let is_about_steps =
            !self.is_filtered && !self.wants_whole_run && !self.summary().has_replays;
        self.full.steps.as_ref().filter(|_| is_about_steps)
    }

    fn tables(&self, steps: Option<u64>) -> TablesView {
        TablesView { top: self.top, full_names: self.full_names, steps }
    }

    /// Causes, slow steps and gaps take a line each, so fewer are shown than a table has rows.
    fn listed(&self, usually: usize) -> usize {
        if self.top > DEFAULT_TOP { self.top } else { self.top.min(usually) }
    }

    fn steady_step(&self, steady: &StepReport) -> Vec<Block> {
        let mut blocks =
            vec![Block::Paragraph(steps::verdict(steady)), steps::surroundings(steady)];
        let most = self.listed(host::LISTED);
        if steady.has_gpu_work {
            blocks.push(split(&steady.steady.gpu_time, false, Some(steady.steady.count)));
            blocks.extend(host::Causes::of(self.full, Some(steady)).blocks(most));
        } else {
            blocks.extend(host::times(self.full, Some(steady), most));
        }
        blocks.extend(steps::slow_steps(steady, self.listed(steps::LISTED)));
        blocks
    }

    fn whole_run(&self) -> Vec<Block> {
        let summary = self.summary();
        let Some(verdict) = verdict(self.full) else {
            let text = match &self.full.steps {
                _ if self.full.has_gpu_work => "There is no GPU work here.".into(),
                Some(found) => steps::in_brief(found),
                None if self.is_filtered => "The filters keep no steady step.".into(),
                None => "No steps were found. To have them, put an NVTX range named \"step\" around each.".into(),
            };
            let times = host::times(self.full, None, self.listed(host::LISTED));
            return [Block::Paragraph(text)].into_iter().chain(times).collect();
        };
        let mut lines: Vec<_> = ranges::left_out(self.full).into_iter().collect();
        match &self.full.steps {
            Some(found) => lines.push(steps::in_brief(found)),
            None if !self.is_filtered => {
                lines.push("No steps were found, so this is about the whole run.".into())
            }
            None => {}
        }
        let mut blocks = vec![Block::Paragraph(verdict)];
        blocks.extend((!lines.is_empty()).then_some(Block::List(lines)));
        blocks.push(split(&summary.gpu_time, summary.has_replays, None));
        let has_long_setup = summary.gpu_time.idle.setup_ns > summary.gpu_time.span_ns / 10;
        if !self.leaves_out_start && (has_long_setup || summary.has_late_first_kernel) {
            let hint = "This includes start-up. To leave it out, use --from or --range.";
            blocks.push(Block::Paragraph(hint.into()));
        }
        blocks.extend(host::Causes::of(self.full, None).blocks(self.listed(host::LISTED)));
        blocks
    }

    fn title(&self, group: &Group) -> String {
        match &group.process {
            Some(process) if self.summary().processes.len() > 1 && group.gpu_time.is_none() => {
                format!("{} of {process}", group.name)
            }
            _ => group.name.clone(),
        }
    }

    fn groups(&self, grouping: Grouping) -> (&'static str, Vec<&Group>) {
        let summary = self.summary();
        let (heading, groups) = match grouping {
            Grouping::Process => ("Process", &summary.processes),
            Grouping::Context => ("Context", &summary.contexts),
            Grouping::Thread => ("Thread", &summary.threads),
            Grouping::Stream => ("Stream", &summary.streams),
            Grouping::Range => {
                let sorted = ranges::sorted(self.full, self.range_order);
                return ("Range", sorted.into_iter().map(|(range, _)| range).collect());
            }
        };
        let mut groups: Vec<_> = groups.iter().collect();
        if groups.len() > self.top {
            groups.sort_by_key(|group| std::cmp::Reverse(group.totals.gpu_ns()));
        }
        (heading, groups)
    }

    fn overview(&self, grouping: Grouping) -> Block {
        let (heading, groups) = self.groups(grouping);
        let own: &[_] = match grouping {
            Grouping::Range => return ranges::table(self.full, self.range_order, self.top),
            Grouping::Process => &["Busy", "Communicating"],
            _ => &["In calls", "Delay"],
        };
        Table::of(
            &[&[heading, "GPU time", "Kernels", "Copies"], own].concat(),
            &groups,
            self.top,
            |group| {
                let totals = &group.totals;
                if group
                    .process
                    .as_ref()
                    .is_some_and(|own| self.full.without_gpu_work.contains(own))
                {
                    let in_calls = group.gpu_time.is_none().then(|| time(totals.call_ns));
                    let [title, work] = [self.title(group), NOT_RECORDED.into()];
                    return vec![title, work, "".into(), "".into(), optional(in_calls), "".into()];
                }
                let own = match &group.gpu_time {
                    Some(gpu) => [
                        percent(share(gpu.busy_ns, gpu.span_ns - gpu.not_recorded_ns)),
                        time(gpu.communication_ns + gpu.communication_overlapped_ns),
                    ],
                    None => [
                        time(totals.call_ns),
                        optional(group.launch_delay.as_ref().map(|delay| time(delay.median_ns))),
                    ],
                };
                [
                    self.title(group),
                    time(totals.gpu_ns()),
                    count(totals.kernels),
                    count(totals.memcpys),
                ]
                .into_iter()
                .chain(own)
                .collect()
            },
        )
    }

    fn headline(&self) -> String {
        let Summary { totals, gpus, processes, .. } = self.summary();
        let who = match &processes[..] {
            [only] => only.name.clone(),
            all => format!("{} processes", count(all.len() as u64)),
        };
        let on = match &gpus[..] {
            [] => String::new(),
            [only] => format!(" on {}", only.name),
            all => format!(" on {} GPUs", count(all.len() as u64)),
        };
        let has_only_calls = gpus.is_empty() && totals.launch_calls + totals.copy_calls > 0;
        let work = [
            if has_only_calls {
                counted(totals.launch_calls, "launch", "launches")
            } else {
                counted(totals.work.kernels, "kernel", "kernels")
            },
            counted(
                if has_only_calls { totals.copy_calls } else { totals.work.memcpys },
                "copy",
                "copies",
            ),
            counted(totals.contexts, "context", "contexts"),
        ];
        let known = if self.full.has_gpu_work { &work[..] } else { &work[2..] };
        format!("{who}{on}: {} in {}", known.join(", "), time(totals.duration_ns))
    }
}

impl Report for View<'_> {
    fn data(&self) -> &impl Serialize {
        self.full
    }

    fn document(&self) -> Vec<Block> {
        let summary = self.summary();
        let mut blocks = vec![Block::Heading(self.headline())];
        blocks.extend(notes(&summary.notes));
        let steady = self.steady();
        let lines =
            Lines::of(self.full, steady, self.tables(steady.map(|steps| steps.steady.count)));
        if !self.full.has_gpu_work
            && (self.by_source.is_some() || self.by == Some(Grouping::Stream))
        {
            blocks.push(Block::Paragraph("That table is of GPU work.".into()));
            return blocks;
        }
        if let Some(source) = self.by_source {
            blocks.extend(lines.by(source));
            return blocks;
        }
        if let Some(grouping) = self.by {
            blocks.extend(ranges::left_out(self.full).map(Block::Paragraph));
            blocks.push(self.overview(grouping));
            for group in self.groups(grouping).1.into_iter().take(self.top) {
                blocks.push(Block::Heading(self.title(group)));
                if let Some(time) = &group.gpu_time
                    && time.span_ns > 0
                {
                    blocks.push(split(time, summary.has_replays, None));
                }
                blocks.extend(
                    group
                        .tables
                        .iter()
                        .flat_map(|tables| self.tables(None).blocks(tables, &tables.kernels)),
                );
            }
            return blocks;
        }
        blocks.extend(steady.map_or_else(|| self.whole_run(), |steady| self.steady_step(steady)));
        blocks.extend(steps::gaps(
            &self.full.gaps,
            summary.processes.len() > 1,
            self.listed(steps::LISTED),
        ));
        blocks.extend(self.full.straggler.iter().map(collectives::straggler).map(Block::Paragraph));
        blocks.extend(steady.and_then(|steady| steps::of_processes(self.full, steady, self.top)));
        if summary.processes.len() > 1 && self.full.has_gpu_work {
            blocks.push(self.overview(Grouping::Process));
        }
        if summary.gpus.len() > 1 {
            blocks.push(Table::of(
                &["GPU", "Busy", "Kernels", "Idle", "Processes"],
                &summary.gpus,
                self.top,
                |gpu| {
                    let busy = percent(share(
                        gpu.time.busy_ns,
                        gpu.time.span_ns - gpu.time.not_recorded_ns,
                    ));
                    vec![
                        format!("{} GPU {} ({})", gpu.host, gpu.ordinal, gpu.name),
                        busy,
                        time(gpu.time.kernels_ns),
                        time(gpu.time.idle_ns),
                        count(gpu.processes),
                    ]
                },
            ));
        }
        blocks.extend(lines.blocks());
        match steady {
            Some(StepReport { steady, .. }) => blocks.extend(
                self.tables(Some(steady.count)).blocks(&steady.tables, &summary.tables.kernels),
            ),
            None => {
                blocks.extend(self.tables(None).blocks(&summary.tables, &summary.tables.kernels))
            }
        }
        let [kernels, most] =
            [kernel_lines::KERNELS, kernel_lines::LINES].map(|usually| self.listed(usually));
        blocks.extend(kernel_lines::blocks(self.full, kernels, most, self.full_names));
        if steady.is_some() && !(summary.ranges.is_empty() && summary.memory.is_empty()) {
            blocks.push(Block::Heading("Over the whole run".into()));
        }
        if !summary.ranges.is_empty() {
            blocks.push(self.overview(Grouping::Range));
        }
        blocks.extend(collectives::blocks(self.full, self.top, self.listed(collectives::LISTED)));
        blocks.extend(memory::blocks(summary, !self.full.tensors.is_empty(), self.top));
        blocks.extend(tensors::blocks(self.full, self.top));
        blocks.extend(hardware::unified_memory(summary, self.top));
        blocks.extend(hardware::telemetry(summary, self.top));
        blocks
    }

    fn rows(&self) -> Vec<Vec<String>> {
        super::summary_rows::rows(
            self.full,
            causes(&self.summary().gpu_time).map(|(time, key, ..)| (key, time)),
        )
    }
}
