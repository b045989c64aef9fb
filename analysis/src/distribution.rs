//! Durations, in bounded memory.

use rustc_hash::FxHashMap;

/// Quantiles are exact up to this many different values, and within 0.4 % beyond.
const EXACT_VALUES: usize = 2048;
const KEPT_BITS: u32 = 8;

#[derive(Clone, Default)]
pub struct Distribution {
    pub count: u64,
    pub total: u64,
    pub max: u64,
    counts: FxHashMap<u64, u64>,
    /// How many of a value's highest bits are kept. `None` for all.
    bits: Option<u32>,
}

/// The middle of the values that share its highest bits.
fn rounded(value: u64, bits: u32) -> u64 {
    let dropped = (u64::BITS - value.leading_zeros()).saturating_sub(bits);
    value >> dropped << dropped | 1 << dropped >> 1
}

impl Distribution {
    #[inline]
    pub fn add(&mut self, value: u64) {
        (self.count, self.total, self.max) =
            (self.count + 1, self.total.saturating_add(value), self.max.max(value));
        self.insert(value, 1);
    }

    #[inline]
    fn insert(&mut self, value: u64, count: u64) {
        let value = self.bits.map_or(value, |bits| rounded(value, bits));
        match self.counts.get_mut(&value) {
            Some(known) => *known += count,
            None => self.insert_new(value, count),
        }
    }

    #[inline(never)]
    fn insert_new(&mut self, value: u64, count: u64) {
        self.counts.insert(value, count);
        if self.bits.is_none() && self.counts.len() > EXACT_VALUES {
            self.round(KEPT_BITS);
        }
    }

    /// How many different values it holds.
    pub fn size(&self) -> usize {
        self.counts.len()
    }

    #[cold]
    pub fn round(&mut self, bits: u32) {
        if self.bits.is_none_or(|kept| kept > bits) {
            self.bits = Some(bits);
            for (value, count) in std::mem::take(&mut self.counts) {
                self.insert(value, count);
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.total = self.total.saturating_add(other.total);
        self.max = self.max.max(other.max);
        if let Some(bits) = other.bits {
            self.round(bits);
        }
        for (&value, &count) in &other.counts {
            self.insert(value, count);
        }
    }

    /// The mean without the lowest and the highest fifth, which holds stalls and cold starts.
    pub fn trimmed_mean(&self) -> f64 {
        let mut counts: Vec<_> = self.counts.iter().collect();
        counts.sort_unstable();
        let (kept, mut seen, mut sum) = (self.count / 5..self.count - self.count / 5, 0, 0.0);
        for (&value, &count) in counts {
            sum += value as f64
                * (seen + count).min(kept.end).saturating_sub(seen.max(kept.start)) as f64;
            seen += count;
        }
        sum / (kept.end - kept.start).max(1) as f64
    }

    /// For each percentage, the least value that so many of all are no greater than.
    pub fn quantiles<const N: usize>(&self, percentages: [u64; N]) -> [u64; N] {
        let mut counts: Vec<_> = self.counts.iter().collect();
        counts.sort_unstable();
        percentages.map(|percent| {
            let mut seen = 0;
            let reaches = counts.iter().find(|(_, count)| {
                seen += **count;
                seen * 100 >= self.count * percent
            });
            reaches.map_or(0, |(value, _)| self.max.min(**value))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: impl Iterator<Item = u64>) -> Distribution {
        let mut distribution = Distribution::default();
        values.for_each(|value| distribution.add(value));
        distribution
    }

    #[test]
    fn few_values_are_exact_and_many_are_close() {
        assert_eq!(of((1..=100).map(|n| n * 1001)).quantiles([50, 95]), [50_050, 95_095]);
        let mut many = of(1..=500);
        many.merge(&of(501..=1_000_000));
        let [median, p95] = many.quantiles([50, 95]);
        assert!(
            median.abs_diff(500_000) <= 2000 && p95.abs_diff(950_000) <= 3800,
            "{median} {p95}"
        );
        assert!(many.counts.len() < 2000);
        assert_eq!((many.count, many.total, many.max), (1_000_000, 500_000_500_000, 1_000_000));
    }
}
