//! The trace's clock as one thread reads it. A call of NVTX or CUDA would spend half of its cost in
//! `clock_gettime`, so for a moment after each reading the processor's own counter carries the time on.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tracer_events::Timestamp;

use super::{clock, libraries};

/// So long after a reading. At NTP's fastest slew, the time is then off by 50 ns.
const REACH_NS: u64 = 100_000;
/// A reading that took more ticks was interrupted, and cannot be tied to one of them.
const MOST_TICKS_OF_READING: u64 = 2_000;
/// The rate is measured over this long, and used while each agrees with the one before.
const MEASURE_NS: u64 = 10_000_000;
const AGREEMENT: f64 = 1e-3;
const FRACTION_BITS: u32 = 32;

static MAY_COUNT: AtomicBool = AtomicBool::new(false);

/// The kernel must trust the counter to be the same on all cores, and no library may have replaced the clock.
pub fn allow_counter() {
    let source = std::fs::read("/sys/devices/system/clocksource/clocksource0/current_clocksource");
    let is_libc = libraries::path_of(libc::clock_gettime as *const _)
        == libraries::path_of(libc::gnu_get_libc_version as *const _);
    MAY_COUNT.store(is_libc && source.is_ok_and(|name| name == b"tsc\n"), Relaxed);
}

#[inline]
fn ticks() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the kernel's own clock reads it in this process.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    0
}

#[derive(Clone, Copy, Default)]
struct Reading {
    ticks: u64,
    at: Timestamp,
}

#[derive(Default)]
pub struct ThreadClock {
    last: Reading,
    /// For how many ticks after that the counter is used.
    reach: u64,
    /// Nanoseconds for each tick, with [`FRACTION_BITS`].
    rate: u64,
    measured_from: Reading,
}

impl ThreadClock {
    #[inline]
    pub fn now(&mut self) -> Timestamp {
        if self.reach > 0
            && let Some(at) = self.carried_to(ticks())
        {
            return at;
        }
        self.read()
    }

    #[inline]
    fn carried_to(&self, ticks: u64) -> Option<Timestamp> {
        let passed = ticks.wrapping_sub(self.last.ticks);
        (passed < self.reach)
            .then(|| Timestamp(self.last.at.0 + ((passed * self.rate) >> FRACTION_BITS)))
    }

    #[inline(never)]
    fn read(&mut self) -> Timestamp {
        if !MAY_COUNT.load(Relaxed) {
            return clock::now();
        }
        let (before, at, after) = (ticks(), clock::now(), ticks());
        if after.wrapping_sub(before) < MOST_TICKS_OF_READING {
            self.note(Reading { ticks: after, at });
        }
        at
    }

    fn note(&mut self, reading: Reading) {
        self.last = reading;
        let passed_ns = reading.at.0.abs_diff(self.measured_from.at.0);
        if passed_ns >= MEASURE_NS {
            let ticks = reading
                .ticks
                .wrapping_sub(std::mem::replace(&mut self.measured_from, reading).ticks);
            let rate = passed_ns as f64 / ticks as f64 * (1u64 << FRACTION_BITS) as f64;
            let before = std::mem::replace(&mut self.rate, rate as u64);
            let agrees = (rate / before as f64 - 1.0).abs() < AGREEMENT;
            self.reach = if agrees { (REACH_NS << FRACTION_BITS) / before } else { 0 };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of a counter of 2.5 GHz.
    fn after(milliseconds: u64, clock_set_by_ns: u64) -> Reading {
        let at = Timestamp(1_700_000_000_000_000_000 + milliseconds * 1_000_000 + clock_set_by_ns);
        Reading { ticks: 77 + milliseconds * 2_500_000, at }
    }

    fn carried_ns(clock: &ThreadClock, ticks: i64) -> Option<u64> {
        Some(clock.carried_to(clock.last.ticks.wrapping_add_signed(ticks))?.since(clock.last.at))
    }

    #[test]
    fn the_counter_is_used_for_a_moment_and_only_while_its_rate_holds() {
        let mut clock = ThreadClock::default();
        for milliseconds in [0, 10] {
            clock.note(after(milliseconds, 0));
            assert_eq!(carried_ns(&clock, 1), None);
        }
        clock.note(after(20, 0));
        assert!(carried_ns(&clock, 200_000).is_some_and(|ns| ns.abs_diff(80_000) <= 1));
        assert_eq!([carried_ns(&clock, 251_000), carried_ns(&clock, -1)], [None, None]);

        for milliseconds in [30, 40] {
            clock.note(after(milliseconds, 50_000));
            assert_eq!(carried_ns(&clock, 1), None);
        }
        clock.note(after(50, 50_000));
        assert!(carried_ns(&clock, 2_500).is_some_and(|ns| ns.abs_diff(1_000) <= 1));
    }

    #[test]
    fn it_stays_within_a_microsecond_of_the_clock() {
        allow_counter();
        let (mut own, end) = (ThreadClock::default(), clock::now().plus(5 * MEASURE_NS));
        while clock::now() < end {
            let (before, at, after) = (clock::now(), own.now(), clock::now());
            assert!(
                before.minus(1_000) <= at && at <= after.plus(1_000),
                "{before:?} {at:?} {after:?}"
            );
        }
    }
}
