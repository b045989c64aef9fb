//! Sums by name, and the rows that they become.

use std::collections::{BTreeMap, HashMap};

use tracer_events::Name;

use super::report::{Counts, Group, Row, Spread, Tables};
use crate::distribution::Distribution;
use crate::model::DECOMPRESSION;
use crate::{kernel_names, units};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Section {
    Kernel,
    Graph,
    Copy,
    Memset,
    Call,
}

#[derive(Default)]
pub struct Stat {
    pub durations: Distribution,
    pub delays: Distribution,
    pub bytes: u64,
    pub failed: u64,
    /// The copies in batches beyond the first of each, which have no duration of their own.
    pub batched: u64,
}

impl Stat {
    /// All but the delays.
    pub fn merge(&mut self, other: &Self) {
        self.durations.merge(&other.durations);
        self.batched = self.batched.saturating_add(other.batched);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.failed += other.failed;
    }

    fn count(&self) -> u64 {
        self.durations.count.saturating_add(self.batched)
    }
}

#[derive(Default)]
pub struct Sums {
    pub counts: Counts,
    pub delays: Distribution,
    /// Empty unless the tables are wanted.
    by_name: BTreeMap<(Section, Name), Stat>,
}

pub fn spread(distribution: &Distribution) -> Spread {
    let [median_ns, p95_ns] = distribution.quantiles([50, 95]);
    Spread {
        count: distribution.count,
        total_ns: distribution.total,
        median_ns,
        p95_ns,
        max_ns: distribution.max,
    }
}

impl Sums {
    pub fn add(&mut self, section: Section, name: &Name, stat: &Stat, by_name: bool) {
        let counts = &mut self.counts;
        let (count, time) = match section {
            Section::Kernel => (&mut counts.kernels, &mut counts.kernel_ns),
            Section::Graph => (&mut counts.graphs, &mut counts.graph_ns),
            Section::Memset => (&mut counts.memsets, &mut counts.memset_ns),
            Section::Call => (&mut counts.calls, &mut counts.call_ns),
            Section::Copy => {
                counts.memcpy_bytes = counts.memcpy_bytes.saturating_add(stat.bytes);
                (&mut counts.memcpys, &mut counts.memcpy_ns)
            }
        };
        (*count, *time) =
            (count.saturating_add(stat.count()), time.saturating_add(stat.durations.total));
        self.delays.merge(&stat.delays);
        if by_name {
            self.by_name.entry((section, name.clone())).or_default().merge(stat);
        }
    }

    pub fn group(&self, name: String, with_tables: bool) -> Group {
        Group {
            name,
            process: None,
            totals: self.counts.clone(),
            launch_delay: self.launch_delay(),
            gpu_time: None,
            device_peak_bytes: None,
            host_time: None,
            tables: with_tables.then(|| self.tables()),
        }
    }

    fn launch_delay(&self) -> Option<Spread> {
        (self.delays.count > 0).then(|| spread(&self.delays))
    }

    pub fn tables(&self) -> Tables {
        Tables {
            kernels: self.rows(&[Section::Kernel, Section::Graph]),
            copies: self.rows(&[Section::Copy, Section::Memset]),
            calls: self.rows(&[Section::Call]),
            launch_delay: self.launch_delay(),
        }
    }

    fn rows(&self, sections: &[Section]) -> Vec<Row> {
        let mut stats: Vec<_> =
            self.by_name.iter().filter(|((section, _), _)| sections.contains(section)).collect();
        stats.sort_by_key(|(_, stat)| std::cmp::Reverse(stat.durations.total));
        let total = stats.iter().map(|(_, stat)| stat.durations.total).fold(0, u64::saturating_add);
        let mut uses: HashMap<String, u32> = HashMap::new();
        let row = |((section, name), stat): (&(Section, Name), &Stat)| {
            let short = if *section == Section::Kernel {
                kernel_names::short(name)
            } else {
                name.to_string()
            };
            let number = uses.entry(short.clone()).and_modify(|uses| *uses += 1).or_insert(1);
            let bytes = matches!(section, Section::Copy | Section::Memset).then_some(stat.bytes);
            Row {
                name: name.clone(),
                short_name: if *number == 1 { short } else { format!("{short} ({number})") },
                spread: Spread { count: stat.count(), ..spread(&stat.durations) },
                share: units::share(stat.durations.total, total),
                bytes,
                // A decompression's bytes are those that it read, and not those that it wrote.
                bytes_per_second: bytes
                    .filter(|_| &**name != DECOMPRESSION)
                    .map(|bytes| (units::share(bytes, stat.durations.total) * 1e9) as u64),
                failed: (*section == Section::Call).then_some(stat.failed),
                communication: (*section == Section::Kernel)
                    .then(|| kernel_names::is_communication(name)),
                occupancy: None,
                counters: None,
            }
        };
        stats.into_iter().map(row).collect()
    }
}
