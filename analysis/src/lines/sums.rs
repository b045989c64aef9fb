//! Adds up GPU work by its site, and the sites by line, module and operator.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use tracer_events::Name;

use super::arithmetic::{self, Cost};
use super::peaks;
use super::report::{KernelShare, LineTables, ShapeRow, SourceRow};
use crate::kernel_families::Precision;
use crate::kernel_names;
use crate::model::{LaunchSiteId, NameId, ProcessState};
use crate::steps::operations::{BEGINS_OPERATOR, Kind, Record};

const TOP_KERNELS: usize = 10;

#[derive(Clone, Copy, Default)]
struct Amount {
    operations: u64,
    kernels: u64,
    /// Of its operator.
    calls: u64,
    nanoseconds: u64,
}

/// Of one process.
#[derive(Default)]
pub struct SiteTimes(FxHashMap<(LaunchSiteId, NameId), Amount>);

impl SiteTimes {
    #[inline]
    pub fn add(&mut self, record: &Record) {
        let amount = self.0.entry((record.site, record.name)).or_default();
        amount.operations += 1;
        amount.kernels += u64::from(record.kind == Kind::Kernel);
        amount.calls += u64::from(record.has(BEGINS_OPERATOR));
        amount.nanoseconds = amount.nanoseconds.saturating_add(record.duration_ns);
    }

    pub fn merge(&mut self, other: Self) {
        for (key, more) in other.0 {
            let amount = self.0.entry(key).or_default();
            amount.operations += more.operations;
            amount.kernels += more.kernels;
            amount.calls += more.calls;
            grow(&mut amount.nanoseconds, more.nanoseconds);
        }
    }

    /// Each stack from the outside in: the lines, the module, the operator and the kernel.
    pub fn stacks(&self, state: &ProcessState) -> Vec<(Vec<String>, u64)> {
        let stack = |(&(id, kernel), amount): (&(_, _), &Amount)| {
            let lines = state.sites.source(id).into_iter().flat_map(|source| source.lines.iter());
            let mut frames: Vec<_> = lines.rev().map(ToString::to_string).collect();
            if let Some(site) = state.sites.get(id) {
                frames.extend(site.is_backward.then(|| "[backward]".into()));
                frames
                    .extend(site.module.iter().flat_map(|path| path.split('.')).map(String::from));
                frames.extend(site.operator.as_deref().map(String::from));
            }
            frames.push(kernel_names::short(state.names.text(kernel)));
            (frames, amount.nanoseconds)
        };
        self.0.iter().map(stack).collect()
    }
}

#[derive(Clone, Default)]
struct Sum {
    row: SourceRow,
    kernels: BTreeMap<Name, (u64, u64)>,
}

#[derive(Clone, Default)]
struct ShapeSum {
    calls: u64,
    nanoseconds: u64,
    uses_tf32: bool,
}

/// Of any number of processes.
#[derive(Clone, Default)]
pub struct LineSums {
    /// Lines, modules and operators.
    tables: [BTreeMap<Name, Sum>; 3],
    /// By operator, inputs and the GPU's name.
    shapes: BTreeMap<(Name, Name, Name), ShapeSum>,
    without_line_ns: u64,
}

fn grow(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

impl Sum {
    fn count(&mut self, amount: &Amount, is_backward: bool) {
        grow(&mut self.row.kernels, amount.kernels);
        grow(&mut self.row.gpu_ns, amount.nanoseconds);
        grow(&mut self.row.backward_ns, if is_backward { amount.nanoseconds } else { 0 });
    }

    fn add_own(&mut self, kernel: &Name, amount: &Amount) {
        grow(&mut self.row.self_ns, amount.nanoseconds);
        let (count, nanoseconds) = self.kernels.entry(kernel.clone()).or_default();
        grow(count, amount.operations);
        grow(nanoseconds, amount.nanoseconds);
    }

    fn into_row((name, Self { row, kernels }): (Name, Self)) -> SourceRow {
        let share = |(name, (count, gpu_ns))| KernelShare { name, count, gpu_ns };
        let mut top_kernels: Vec<_> = kernels.into_iter().map(share).collect();
        top_kernels.sort_by_key(|kernel| Reverse(kernel.gpu_ns));
        top_kernels.truncate(TOP_KERNELS);
        SourceRow { name, top_kernels, ..row }
    }
}

fn shape_row(((name, inputs, gpu), sum): ((Name, Name, Name), ShapeSum)) -> ShapeRow {
    let ShapeSum { calls, nanoseconds: gpu_ns, uses_tf32 } = sum;
    let rate = |each: f64| {
        (calls > 0 && gpu_ns > 0).then(|| (each * calls as f64 * 1e9 / gpu_ns as f64) as u64)
    };
    let (cost, row) = (
        arithmetic::cost(&name, &inputs),
        ShapeRow { name, inputs, calls, gpu_ns, ..ShapeRow::default() },
    );
    match cost {
        Some(Cost::Flops(flops, precision)) => {
            let precision = if uses_tf32 && precision == "f32" { "tf32" } else { precision };
            ShapeRow {
                flops_per_second: rate(flops),
                precision: Some(precision),
                peak_flops_per_second: peaks::flops(&gpu, precision),
                ..row
            }
        }
        Some(Cost::Bytes(bytes)) => ShapeRow { input_bytes_per_second: rate(bytes), ..row },
        None => row,
    }
}

impl LineSums {
    pub fn add(&mut self, state: &ProcessState, times: &SiteTimes) {
        let names: BTreeSet<_> = state.devices.values().map(|device| &*device.name).collect();
        let gpu =
            Name::from(names.first().copied().filter(|_| names.len() == 1).unwrap_or_default());
        let [lines, modules, operators] = &mut self.tables;
        for (&(id, kernel), amount) in &times.0 {
            let (kernel, source) = (state.names.text(kernel), state.sites.source(id));
            grow(&mut self.without_line_ns, if source.is_none() { amount.nanoseconds } else { 0 });
            let Some(site) = state.sites.get(id) else { continue };
            let callers = source.map_or(&[][..], |source| &source.lines);
            for line in BTreeSet::from_iter(callers) {
                grow(&mut lines.entry(line.clone()).or_default().row.total_ns, amount.nanoseconds);
            }
            for (table, name) in
                [(&mut *lines, callers.first()), (&mut *operators, site.operator.as_ref())]
            {
                if let Some(sum) = name.map(|name| table.entry(name.clone()).or_default()) {
                    sum.count(amount, site.is_backward);
                    sum.add_own(kernel, amount);
                }
            }
            if let Some(path) = &site.module {
                for end in path.match_indices('.').map(|(end, _)| end).chain([path.len()]) {
                    modules.entry(path[..end].into()).or_default().count(amount, site.is_backward);
                }
                modules.entry(path.clone()).or_default().add_own(kernel, amount);
            }
            if let Some((operator, inputs)) = site.operator.clone().zip(site.inputs.clone()) {
                let sum = self.shapes.entry((operator, inputs, gpu.clone())).or_default();
                grow(&mut sum.calls, amount.calls);
                grow(&mut sum.nanoseconds, amount.nanoseconds);
                sum.uses_tf32 |= kernel.contains("tf32")
                    || Precision::of_product(kernel) == Some(Precision::Tf32);
            }
        }
    }

    pub fn tables(self) -> LineTables {
        let [lines, mut modules, mut operators] = self.tables.map(|table| {
            let mut rows: Vec<_> = table.into_iter().map(Sum::into_row).collect();
            rows.sort_by_key(|row| Reverse((row.gpu_ns, row.total_ns)));
            rows
        });
        modules.iter_mut().chain(&mut operators).for_each(|row| row.total_ns = row.gpu_ns);
        let mut operator_shapes: Vec<_> = self.shapes.into_iter().map(shape_row).collect();
        operator_shapes.sort_by_key(|row| Reverse(row.gpu_ns));
        // One without a known peak leaves the sum unknown.
        let at_peak = operator_shapes.iter().filter_map(|row| {
            let flops = row.flops_per_second? as f64 * row.gpu_ns as f64;
            Some(row.peak_flops_per_second.map(|peak| flops / peak as f64))
        });
        let at_peak_ns = at_peak.sum::<Option<f64>>().map(|ns| ns as u64).filter(|ns| *ns > 0);
        let without_line_ns = self.without_line_ns;
        LineTables { lines, modules, operators, operator_shapes, without_line_ns, at_peak_ns }
    }
}
