//! The summary as a document.

use serde::Serialize;
use tracer_analysis::summary::{GpuTime, Group, Grouping, Peak, Row, Straggler, Summary, Tables};
use tracer_analysis::units::{bytes, count, counted, percent, rate, share, time};

use super::{Block, Report, Table, hardware, optional};

const BAR: usize = 20;

pub struct View<'a> {
    pub summary: &'a Summary,
    pub by: Option<Grouping>,
    /// Rows of each table.
    pub top: usize,
    pub full_names: bool,
    pub is_filtered: bool,
}

/// Each with its key in CSV, its label, and how a sentence names it as the main one.
fn causes(GpuTime { idle, .. }: &GpuTime) -> [(u64, &'static str, &'static str, &'static str); 7] {
    [
        (idle.host_late_ns, "host_late", "host late to launch", "the host was late to launch"),
        (
            idle.synchronisation_ns,
            "synchronisation",
            "host in a synchronisation",
            "the host was blocked in synchronisations",
        ),
        (
            idle.allocation_ns,
            "allocation",
            "host allocating or freeing",
            "the host was allocating or freeing",
        ),
        (
            idle.setup_ns,
            "setup",
            "creating a context, loading code",
            "the host was creating a context or loading code",
        ),
        (
            idle.stream_wait_ns,
            "stream_wait",
            "stream waiting on another",
            "a stream waited on another",
        ),
        (
            idle.launch_latency_ns,
            "launch_latency",
            "launch latency",
            "launched work took its time to start",
        ),
        (
            idle.unexplained_ns,
            "unexplained",
            "unexplained",
            "of causes that the trace does not show",
        ),
    ]
}

/// The answer to "is my GPU busy, and if not, why?".
pub fn verdict(summary: &Summary) -> Option<String> {
    let total = &summary.gpu_time;
    let known = total.span_ns - total.not_recorded_ns;
    let subject = match summary.gpus.len() {
        0 => return None,
        _ if known == 0 => return None,
        1 => format!(
            "The GPU was busy for {} of {}",
            percent(share(total.busy_ns, known)),
            time(known)
        ),
        many => format!(
            "The {many} GPUs were busy for {} of their time",
            percent(share(total.busy_ns, known))
        ),
    };
    let (most, .., because) = causes(total).into_iter().max_by_key(|(time, ..)| *time)?;
    Some(match total.idle_ns * 20 < known {
        true => format!("{subject}."),
        false => format!(
            "{subject}. For {} of the rest, {because}.",
            percent(share(most, total.idle_ns))
        ),
    })
}

pub fn straggler(Straggler { process, basis, own_ns, others_ns }: &Straggler) -> String {
    let (own, others) = (time(*own_ns), time(*others_ns));
    match *basis {
        "communication" => format!(
            "The straggler is {process}: the others wait for it. They spend {others} in collectives, and it {own}."
        ),
        _ => format!(
            "The likely straggler is {process}: it keeps its GPU busy for {own}, and the others for {others}."
        ),
    }
}

fn split(total: &GpuTime) -> Block {
    let mut causes: Vec<_> =
        causes(total).map(|(time, _, label, _)| (time, format!("  {label}"))).into();
    causes.sort_by_key(|(time, _)| std::cmp::Reverse(*time));
    if let Some(late) = causes.iter().position(|(_, label)| label.contains("late to launch")) {
        causes.insert(
            late + 1,
            (total.idle.host_late_after_sync_ns, "    right after a synchronisation".into()),
        );
    }
    let work = [
        (total.kernels_ns, "Kernels"),
        (total.communication_overlapped_ns, "  with communication beside them"),
        (total.communication_ns, "Communication alone"),
        (total.copies_ns, "Copies and memsets alone"),
        (total.idle_ns, "Idle"),
    ];
    let mut lines: Vec<_> =
        work.map(|(time, label)| (time, label.to_owned())).into_iter().chain(causes).collect();
    lines.retain(|(time, label)| *time > 0 || ["Kernels", "Idle"].contains(&&**label));
    let known = total.span_ns - total.not_recorded_ns;
    Table::of(&["GPU time", "Time", "Share", ""], &lines, usize::MAX, |(nanoseconds, label)| {
        let part = share(*nanoseconds, known);
        let bar = if label.starts_with(' ') { "░" } else { "█" }
            .repeat((part * BAR as f64).round() as usize);
        vec![label.clone(), time(*nanoseconds), percent(part), bar]
    })
}

impl View<'_> {
    fn name(&self, row: &Row) -> String {
        if self.full_names { row.name.to_string() } else { row.short_name.clone() }
    }

    fn timed(&self, heading: &'static str, rows: &[Row], most: usize) -> Option<Block> {
        let row = |row @ Row { spread, .. }: &Row| {
            let failed = row
                .failed
                .filter(|&failed| failed > 0)
                .map_or(String::new(), |failed| format!(" ({failed} failed)"));
            vec![
                self.name(row) + &failed,
                count(spread.count),
                time(spread.total_ns),
                percent(row.share),
                time(spread.median_ns),
                time(spread.p95_ns),
                time(spread.max_ns),
            ]
        };
        (!rows.is_empty()).then(|| {
            Table::of(
                &[heading, "Count", "Total", "Share", "Median", "p95", "Max"],
                rows,
                most,
                row,
            )
        })
    }

    fn tables(&self, Tables { kernels, copies, calls, launch_delay }: &Tables) -> Vec<Block> {
        let copy = |row: &Row| {
            vec![
                self.name(row),
                count(row.spread.count),
                optional(row.bytes.map(bytes)),
                time(row.spread.total_ns),
                optional(row.bytes_per_second.map(rate)),
            ]
        };
        let delay = launch_delay.as_ref().map(|delay| {
            format!(
                "From launch to start: median {}, p95 {}, max {}.",
                time(delay.median_ns),
                time(delay.p95_ns),
                time(delay.max_ns)
            )
        });
        let blocks = [
            (!copies.is_empty()).then(|| {
                Table::of(&["Copy", "Count", "Bytes", "Total", "Bandwidth"], copies, self.top, copy)
            }),
            self.timed("Host call", calls, self.top),
            delay.map(Block::Paragraph),
        ];
        let limits = hardware::limits(kernels, self.top, |row| self.name(row));
        self.timed("Kernel", kernels, self.top)
            .into_iter()
            .chain(limits)
            .chain(blocks.into_iter().flatten())
            .collect()
    }

    fn title(&self, group: &Group) -> String {
        match group
            .process
            .as_ref()
            .filter(|_| self.summary.processes.len() > 1 && group.gpu_time.is_none())
        {
            Some(process) => format!("{} of {process}", group.name),
            None => group.name.clone(),
        }
    }

    fn groups(&self, grouping: Grouping) -> (&'static str, Vec<&Group>) {
        let summary = self.summary;
        let (heading, groups) = match grouping {
            Grouping::Process => ("Process", &summary.processes),
            Grouping::Context => ("Context", &summary.contexts),
            Grouping::Thread => ("Thread", &summary.threads),
            Grouping::Stream => ("Stream", &summary.streams),
            Grouping::Range => ("Range", &summary.ranges),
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
            Grouping::Range => &["Count", "On host"],
            Grouping::Process => &["Busy", "In NCCL"],
            _ => &["In calls", "Delay"],
        };
        Table::of(
            &[&[heading, "GPU time", "Kernels", "Copies"], own].concat(),
            &groups,
            self.top,
            |group| {
                let totals = &group.totals;
                let own = match (&group.host_time, &group.gpu_time) {
                    (Some(host), _) => [count(host.count), time(host.total_ns)],
                    (_, Some(gpu)) => [
                        percent(share(gpu.busy_ns, gpu.span_ns - gpu.not_recorded_ns)),
                        time(gpu.communication_ns + gpu.communication_overlapped_ns),
                    ],
                    _ => [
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

    fn memory(&self) -> Vec<Block> {
        let Summary { memory, processes, .. } = self.summary;
        let title = |peak: &Peak| {
            let process = (processes.len() > 1).then(|| format!(" of {}", peak.process));
            format!(
                "{}{}{}",
                peak.kind,
                optional(peak.context.map(|id| format!(", context {id}"))),
                optional(process)
            )
        };
        let row = |peak: &Peak| {
            vec![
                title(peak),
                bytes(peak.peak_bytes),
                time(peak.peak_at_ns),
                bytes(peak.live_at_end_bytes),
            ]
        };
        let Some(largest) = memory.first() else { return Vec::new() };
        let holder = |holder: &tracer_analysis::summary::Holder| {
            format!(
                "{} in {} from {}",
                bytes(holder.bytes),
                counted(holder.blocks, "block", "blocks"),
                holder.place
            )
        };
        let mut blocks = vec![
            Table::of(&["Memory", "Peak", "At", "At the end"], memory, self.top, row),
            Block::Paragraph(format!("At the largest peak ({}):", title(largest))),
            Block::List(largest.holders.iter().take(self.top.div_ceil(2)).map(holder).collect()),
        ];
        let most = processes
            .iter()
            .max_by_key(|process| process.device_peak_bytes)
            .filter(|process| process.device_peak_bytes > Some(largest.peak_bytes));
        blocks.extend(most.map(|process| {
            Block::Paragraph(format!(
                "Over all contexts and kinds, {} held at most {} of device memory.",
                process.name,
                optional(process.device_peak_bytes.map(bytes))
            ))
        }));
        let reserved = "A caching allocator is in use, so this is the memory that it has reserved, not that of tensors.";
        blocks.extend(
            memory.iter().any(|peak| peak.reserved).then(|| Block::Paragraph(reserved.into())),
        );
        blocks
    }

    fn headline(&self) -> String {
        let Summary { totals, gpus, processes, .. } = self.summary;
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
        format!("{who}{on}: {} in {}", work.join(", "), time(totals.duration_ns))
    }
}

impl Report for View<'_> {
    fn data(&self) -> &impl Serialize {
        self.summary
    }

    fn document(&self) -> Vec<Block> {
        let summary = self.summary;
        let mut blocks = vec![Block::Heading(self.headline())];
        blocks.extend((!summary.notes.is_empty()).then(|| {
            Block::List(summary.notes.iter().map(|note| format!("Note: {note}.")).collect())
        }));
        if let Some(grouping) = self.by {
            blocks.push(self.overview(grouping));
            for group in self.groups(grouping).1.into_iter().take(self.top) {
                blocks.push(Block::Heading(self.title(group)));
                blocks.extend(group.gpu_time.as_ref().filter(|time| time.span_ns > 0).map(split));
                blocks.extend(group.tables.iter().flat_map(|tables| self.tables(tables)));
            }
            return blocks;
        }
        match verdict(summary) {
            Some(verdict) => blocks.extend([Block::Paragraph(verdict), split(&summary.gpu_time)]),
            None => blocks.push(Block::Paragraph("There is no GPU work here.".into())),
        }
        let has_start_up =
            !self.is_filtered && summary.gpu_time.idle.setup_ns > summary.gpu_time.span_ns / 10;
        blocks.extend(has_start_up.then(|| {
            Block::Paragraph(
                "This includes start-up. To leave it out, use --from or --range.".into(),
            )
        }));
        blocks.extend(summary.straggler.as_ref().map(|found| Block::Paragraph(straggler(found))));
        blocks.extend((summary.processes.len() > 1).then(|| self.overview(Grouping::Process)));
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
        blocks.extend(self.tables(&summary.tables));
        blocks.extend((!summary.ranges.is_empty()).then(|| self.overview(Grouping::Range)));
        blocks.extend(self.memory());
        blocks.extend(hardware::unified_memory(summary, self.top));
        blocks.extend(hardware::telemetry(summary, self.top));
        blocks
    }

    fn rows(&self) -> Vec<Vec<String>> {
        super::summary_rows::rows(
            self.summary,
            causes(&self.summary.gpu_time).map(|(time, key, ..)| (key, time)),
        )
    }
}
