//! Percentiles of durations in bounded memory.

use crate::engine::{Nanos, prefetch};

/// Buckets in each doubling are 2^8, so each is at most 0.4% wide.
const PRECISION_BITS: u32 = 8;

/// Keeps every value, and gives exact percentiles, up to `EXACT` values. From then on it is a histogram.
#[derive(Clone, Debug, Default)]
pub(crate) struct Samples<const EXACT: usize = 32_768> {
    count: u64,
    sum: f64,
    max: Nanos,
    values: Vec<Nanos>,
    buckets: Vec<u32>,
}

/// A scale with 2^`bits` steps in each doubling. A float's bit pattern is such a logarithmic scale.
#[inline]
pub(super) fn log_index(value: f64, bits: u32) -> usize {
    (value.to_bits().saturating_sub(1f64.to_bits()) >> (52 - bits)) as usize
}

fn bucket_start(index: usize) -> f64 {
    f64::from_bits(1f64.to_bits() + ((index as u64) << (52 - PRECISION_BITS)))
}

impl<const EXACT: usize> Samples<EXACT> {
    #[inline(always)]
    pub(crate) fn record(&mut self, value: Nanos) {
        self.count += 1;
        self.sum += value.0 as f64;
        self.max = self.max.max(value);
        match self.buckets.get_mut(log_index(value.0 as f64, PRECISION_BITS)) {
            Some(bucket) => *bucket += 1,
            None => self.keep(value),
        }
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self) {
        prefetch(self.values.last());
    }

    pub(crate) fn record_zeros(&mut self, count: u32) {
        for left in (1..=count).rev() {
            if let Some(zeros) = self.buckets.first_mut() {
                *zeros += left;
                self.count += u64::from(left);
                return;
            }
            self.record(Nanos::ZERO);
        }
    }

    #[inline(never)]
    fn keep(&mut self, value: Nanos) {
        self.values.push(value);
        if self.count > EXACT as u64 {
            self.buckets.resize(log_index(self.max.0 as f64, PRECISION_BITS) + 1, 0);
            for value in std::mem::take(&mut self.values) {
                self.buckets[log_index(value.0 as f64, PRECISION_BITS)] += 1;
            }
        }
    }

    pub(crate) fn count(&self) -> u64 {
        self.count
    }

    pub(crate) fn mean_ms(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / self.count as f64 / 1e6)
    }

    /// The sum of the `count` largest values, in nanoseconds.
    pub(crate) fn sum_of_largest(&mut self, count: u64) -> f64 {
        self.values.sort_unstable();
        let middle = |index| ((bucket_start(index) + bucket_start(index + 1)) / 2.0).min(self.max.0 as f64);
        let bucketed = self.buckets.iter().enumerate().map(|(index, &members)| (middle(index), u64::from(members)));
        let mut wanted = count;
        let take = |(value, members): (f64, u64)| {
            let taken = wanted.min(members);
            wanted -= taken;
            value * taken as f64
        };
        self.values.iter().map(|value| (value.0 as f64, 1)).chain(bucketed).rev().map(take).sum()
    }

    /// The nearest-rank quantile.
    pub(crate) fn quantile_ms(&mut self, quantile: f64) -> Option<f64> {
        self.quantile_among(quantile, self.count).map(Nanos::as_millis)
    }

    /// The quantile of `total` values, of which those not recorded are infinite. None if it is one of those.
    pub(crate) fn quantile_among(&mut self, quantile: f64, total: u64) -> Option<Nanos> {
        // Without the margin, 0.99 × 100 could round up to rank 100.
        let rank = ((quantile * total as f64 - 1e-6).ceil() as u64).max(1);
        if rank >= self.count {
            return (rank == self.count).then_some(self.max);
        }
        if self.buckets.is_empty() {
            self.values.sort_unstable();
            return Some(self.values[rank as usize - 1]);
        }
        let mut through = 0;
        let index = self.buckets.iter().position(|&count| {
            through += u64::from(count);
            through >= rank
        })?;
        let above = ((through - rank) as f64 + 0.5) / f64::from(self.buckets[index]);
        let (low, high) = (bucket_start(index), bucket_start(index + 1));
        let value = if index == 0 { 0.0 } else { high - above * (high - low) };
        Some(Nanos::from_f64(value).min(self.max))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn millis_up_to<const EXACT: usize>(last: i64) -> Samples<EXACT> {
        let mut samples = Samples::default();
        (1..=last).rev().for_each(|ms| samples.record(Nanos::millis(ms)));
        samples
    }

    #[test]
    fn few_values_give_the_nearest_rank() {
        let mut samples = millis_up_to::<100>(100);
        assert_eq!([0.5, 0.99, 1.0].map(|q| samples.quantile_ms(q)), [Some(50.0), Some(99.0), Some(100.0)]);
    }

    #[test]
    fn many_values_stay_within_a_bucket_of_it() {
        let mut samples = millis_up_to::<100>(10_000);
        for (quantile, exact) in [(0.01, 100.0), (0.5, 5_000.0), (0.999, 9_990.0)] {
            assert!((samples.quantile_ms(quantile).unwrap() / exact - 1.0).abs() < 0.004);
        }
        assert_eq!(samples.mean_ms(), Some(5_000.5));
        assert!((samples.sum_of_largest(100) / 100e6 / 9_950.5 - 1.0).abs() < 0.004);
    }

    #[test]
    fn zeros_stay_zero() {
        let mut samples = Samples::<10>::default();
        (0..1_000).for_each(|n| samples.record(Nanos(i64::from(n == 500) * 1_000)));
        assert_eq!(samples.quantile_ms(0.99), Some(0.0));
    }

    #[test]
    fn missing_values_are_infinitely_slow() {
        let mut samples = millis_up_to::<100>(98);
        assert_eq!(samples.quantile_among(0.98, 100), Some(Nanos::millis(98)));
        assert_eq!(samples.quantile_among(0.99, 100), None);
    }
}
