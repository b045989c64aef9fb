//! Kernels that stall while the driver serves their page faults.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use tracer_events::{DeviceId, Event, MigrationCause, Paging, PagingKind, Timestamp, Work};

use super::rules::PAGE_FAULTS;
use super::{Evidence, Findings};
use crate::kernel_names;
use crate::scene::{Happening, NameId, Scene, SiteId};
use crate::summary::paging::{place, site};
use crate::units::{bytes, counted, percent, share, time};

const LEAST_STALL_NS: u64 = 1_000_000;
/// Of the time of all the kernel's launches.
const LEAST_SHARE: f64 = 0.1;
const PLACES: usize = 3;

#[derive(Default)]
struct Kernel {
    total_ns: u64,
    /// Counts the launches that faulted.
    evidence: Option<Evidence>,
    /// The stall and the thrashing bytes that each place's memory caused.
    sites: BTreeMap<Option<SiteId>, (u64, u64)>,
}

struct Running {
    name: NameId,
    end: Timestamp,
    /// Taken at its first fault.
    launch: Option<Evidence>,
}

#[derive(Default)]
struct Gpu {
    running: Vec<Running>,
    /// Faults can overlap, and each instant counts once.
    stalled_until: Timestamp,
}

#[derive(Default)]
pub struct Faults {
    is_recorded: bool,
    kernels: FxHashMap<NameId, Kernel>,
    gpus: FxHashMap<DeviceId, Gpu>,
}

impl Faults {
    pub fn see(&mut self, scene: &Scene, happening: &Happening) {
        match happening {
            Happening::Other(Event::Process(_)) => {
                self.is_recorded = scene.records("unified-memory")
            }
            Happening::Operation { operation, name, .. }
                if self.is_recorded && matches!(operation.work, Work::Kernel(_)) =>
            {
                let kernel = self.kernels.entry(name.id).or_default();
                kernel.total_ns = kernel.total_ns.saturating_add(operation.span.nanoseconds());
                let running = &mut self.gpus.entry(operation.place.device).or_default().running;
                running.retain(|other| other.end > operation.span.start);
                let launch = Some(Evidence::of_operation(operation));
                running.push(Running { name: name.id, end: operation.span.end, launch });
            }
            Happening::Other(Event::Paging(paging)) => _ = self.paging(scene, paging),
            _ => {}
        }
    }

    /// The driver does not say whose fault it serves, so that is the last kernel to have started.
    fn paging(&mut self, scene: &Scene, paging: &Paging) -> Option<()> {
        let gpu = self.gpus.get_mut(&paging.device?)?;
        let running = gpu.running.iter_mut().rfind(|running| running.end > paging.span.start)?;
        let (mut stall, mut moved, mut thrashed) = (0, 0, 0);
        match paging.kind {
            PagingKind::GpuFault | PagingKind::Throttling => {
                let end = paging.span.end.min(running.end);
                stall = end.since(paging.span.start.max(gpu.stalled_until));
                gpu.stalled_until = gpu.stalled_until.max(end);
            }
            PagingKind::ToDevice | PagingKind::BetweenDevices
                if paging.cause != Some(MigrationCause::Prefetch) =>
            {
                moved = paging.bytes
            }
            PagingKind::Thrashing => thrashed = paging.bytes,
            _ => return None,
        }
        let (kernel, launch) = (self.kernels.get_mut(&running.name)?, running.launch.take());
        let launches = launch.is_some().into();
        kernel.evidence = kernel.evidence.take().or(launch);
        kernel.evidence.as_mut()?.add(launches, Some(moved), Some(stall));
        let caused = kernel.sites.entry(site(scene, paging)).or_default();
        *caused = (caused.0.saturating_add(stall), caused.1.saturating_add(thrashed));
        None
    }

    pub fn report(&self, findings: &mut Findings) {
        let scene = findings.scene;
        for (name, Kernel { total_ns, evidence, sites }) in &self.kernels {
            let Some(mut evidence) = evidence.clone() else { continue };
            let stall = evidence.wasted_ns.unwrap_or(0);
            if stall < LEAST_STALL_NS || share(stall, *total_ns) < LEAST_SHARE {
                continue;
            }
            let mut sites: Vec<_> = sites.iter().collect();
            sites.sort_by_key(|(_, caused)| std::cmp::Reverse(**caused));
            evidence.stack =
                sites.first().and_then(|(site, _)| scene.ledger.sites[(**site)?].stack.clone());
            evidence.details.extend(sites.iter().take(PLACES).map(
                |&(site, &(stall, thrashed))| {
                    let thrashing =
                        (thrashed > 0).then(|| format!(", of which {} thrashed", bytes(thrashed)));
                    format!(
                        "{} on memory from {}{}",
                        time(stall),
                        place(scene, *site),
                        thrashing.unwrap_or_default()
                    )
                },
            ));
            let message = format!(
                "{} spent {} of its time ({}) on page faults, which moved {} in {}",
                kernel_names::short(scene.names.text(*name)),
                percent(share(stall, *total_ns)),
                time(stall),
                bytes(evidence.bytes.unwrap_or(0)),
                counted(evidence.count, "launch", "launches"),
            );
            findings.add(PAGE_FAULTS, &evidence, message);
        }
    }
}
