//! Random counters, paging and occupancy.

use proptest::option::of;
use proptest::prelude::*;
use proptest::sample::select;
use tracer_events::*;

use crate::arbitrary::{correlation, id, name, span, time};

pub fn occupancy() -> impl Strategy<Value = Occupancy> {
    use OccupancyLimit::*;
    (any::<[u8; 2]>(), select(vec![Warps, Blocks, Registers, SharedMemory]))
        .prop_map(|([blocks, percent], limit)| Occupancy { blocks, percent, limit })
}

fn paging() -> impl Strategy<Value = Event> {
    use {MigrationCause::*, PagingKind::*};
    let kind = select(vec![
        ToDevice,
        ToHost,
        BetweenDevices,
        GpuFault,
        CpuFault,
        Thrashing,
        Throttling,
        RemoteMap,
    ]);
    let cause = select(vec![Prefetch, Fault, Speculation, Eviction, AccessCounter]);
    (kind, of(id()), span(), any::<[u64; 3]>(), of(cause), any::<Option<u64>>()).prop_map(
        |(kind, device, span, [address, bytes, faults], cause, allocation)| {
            let device = device.map(DeviceId);
            Event::Paging(Paging { kind, device, span, address, bytes, faults, cause, allocation })
        },
    )
}

pub fn measured() -> impl Strategy<Value = Event> {
    let measure = || (name(), name()).prop_map(|(name, unit)| Measure::new(&name, &unit));
    let value =
        || prop_oneof![Just(0.0), any::<i32>().prop_map(|eighths| f64::from(eighths) / 8.0)];
    prop_oneof![
        (id(), measure(), time(), of(value())).prop_map(|(device, measure, at, value)| {
            Event::Sample(Sample { device: DeviceId(device), measure, at, value })
        }),
        (time(), correlation(), prop::collection::vec((measure(), value()), 0..3)).prop_map(
            |(at, correlation, values)| Event::Counted(Counted { at, correlation, values })
        ),
        paging(),
    ]
}
