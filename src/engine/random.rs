//! All sampling. A draw is a pure function of a key that says what it is for, so it does not depend on the order of
//! events, and two configurations meet the same load.

use std::convert::Infallible;
use std::sync::Arc;

use rand::TryRng;
use rand_distr::{Distribution, Exp1, StandardNormal};

use super::Nanos;

/// The 99th percentile of the standard normal distribution.
pub(crate) const Z99: f64 = 2.326_347_874_040_841;
const GOLDEN_GAMMA: u64 = 0x9E37_79B9_7F4A_7C15;

/// A place in the tree of random streams: seed, workload, task, replica, operation, purpose.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StreamKey(u64);

impl StreamKey {
    pub fn seed(seed: u64) -> Self {
        Self(mix(seed))
    }

    pub fn named(self, name: &str) -> Self {
        name.bytes().fold(self.child(name.len() as u64), |key, byte| key.child(byte.into()))
    }

    #[inline]
    pub fn child(self, index: u64) -> Self {
        Self(mix(self.0 ^ index.wrapping_add(1).wrapping_mul(GOLDEN_GAMMA)))
    }

    /// Uniform in [0, 1).
    #[inline]
    pub fn unit(self) -> f64 {
        (self.0 >> 11) as i64 as f64 / (1u64 << 53) as f64
    }

    /// Uniform in `0..bound`.
    #[inline]
    pub fn below(self, bound: u32) -> u32 {
        ((u128::from(self.0) * u128::from(bound)) >> 64) as u32
    }

    /// Uniform in [`low`, `high`).
    pub fn between(self, low: Nanos, high: Nanos) -> Nanos {
        low + Nanos(((high - low).0 as f64 * self.unit()) as i64)
    }

    /// Exponential with mean 1.
    #[inline]
    pub fn exponential(self) -> f64 {
        Exp1.sample(&mut Stream(self))
    }

    #[inline]
    pub fn normal(self) -> f64 {
        StandardNormal.sample(&mut Stream(self))
    }
}

/// SplitMix64's finaliser.
#[inline]
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    bits ^ (bits >> 31)
}

/// The bits of one draw. Most draws need only the key itself.
struct Stream(StreamKey);

impl TryRng for Stream {
    type Error = Infallible;

    #[inline]
    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        let bits = self.0.0;
        self.0 = self.0.child(u64::MAX / 2);
        Ok(bits)
    }

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        self.try_next_u64().map(|bits| (bits >> 32) as u32)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        rand::rand_core::utils::fill_bytes_via_next_word(bytes, || self.try_next_u64())
    }
}

/// A distribution of durations.
#[derive(Clone, Debug, PartialEq)]
pub enum Dist {
    Constant(Nanos),
    Exponential {
        mean: Nanos,
    },
    Uniform {
        low: Nanos,
        high: Nanos,
    },
    LogNormal {
        median: Nanos,
        sigma: f64,
    },
    /// Not empty.
    Empirical(Arc<[Nanos]>),
    /// A column of a trace: one value for each row.
    Column(Arc<[Nanos]>),
}

impl Dist {
    pub const ZERO: Self = Self::Constant(Nanos::ZERO);

    /// Needs 0 < `p50` ≤ `p99`.
    pub fn lognormal(p50: Nanos, p99: Nanos) -> Self {
        Self::LogNormal { median: p50, sigma: (p99.0 as f64 / p50.0 as f64).ln() / Z99 }
    }

    /// The lognormal distribution with this mean and this ratio of p99 to p50.
    pub fn lognormal_with_mean(mean: Nanos, p99_over_p50: f64) -> Self {
        Self::LogNormal { median: Self::lognormal_median(mean, p99_over_p50), sigma: p99_over_p50.ln() / Z99 }
    }

    /// The median of that distribution.
    pub fn lognormal_median(mean: Nanos, p99_over_p50: f64) -> Nanos {
        let sigma = p99_over_p50.ln() / Z99;
        mean.scaled((-sigma * sigma / 2.0).exp())
    }

    /// `row` is the trace row that started the operation, if any.
    #[inline(always)]
    pub fn draw(&self, key: StreamKey, row: u32) -> Nanos {
        match self {
            Self::Constant(value) => *value,
            Self::Exponential { mean } => mean.scaled(key.exponential()),
            _ => self.draw_uncommon(key, row),
        }
    }

    fn draw_uncommon(&self, key: StreamKey, row: u32) -> Nanos {
        match self {
            Self::Uniform { low, high } => key.between(*low, *high),
            Self::LogNormal { median, sigma } => median.scaled((sigma * key.normal()).exp()),
            Self::Empirical(samples) => samples[key.below(samples.len() as u32) as usize],
            Self::Column(values) => values[row as usize],
            Self::Constant(_) | Self::Exponential { .. } => self.draw(key, row),
        }
    }

    /// What is left of a duration that is met at a random moment. A long one is met more often, in proportion.
    pub fn draw_rest(&self, key: StreamKey) -> Nanos {
        let met = match self {
            Self::Exponential { .. } => return self.draw(key, 0),
            Self::Constant(value) => *value,
            Self::Uniform { low, high } => {
                let [low, high] = [low, high].map(|end| (end.0 as f64).powi(2));
                Nanos::from_f64((low + key.unit() * (high - low)).sqrt())
            }
            Self::LogNormal { median, sigma } => median.scaled((sigma * (key.normal() + sigma)).exp()),
            Self::Empirical(values) | Self::Column(values) => {
                let mut left = key.unit() * values.iter().map(|value| value.0 as f64).sum::<f64>();
                let is_reached = |value: &&Nanos| {
                    left -= value.0 as f64;
                    left < 0.0
                };
                values.iter().find(is_reached).copied().unwrap_or_default()
            }
        };
        key.child(0).between(Nanos::ZERO, met)
    }

    pub fn mean(&self) -> Nanos {
        match self {
            Self::Constant(mean) | Self::Exponential { mean } => *mean,
            Self::Uniform { low, high } => (*low + *high) / 2,
            Self::LogNormal { median, sigma } => median.scaled((sigma * sigma / 2.0).exp()),
            Self::Empirical(values) | Self::Column(values) => {
                Nanos::from_f64(values.iter().map(|value| value.0 as f64).sum::<f64>() / values.len() as f64)
            }
        }
    }

    #[inline]
    pub fn is_zero(&self) -> bool {
        matches!(self, Self::Constant(Nanos::ZERO))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mean_rest_is_the_second_moment_over_twice_the_mean() {
        let [short, long] = [1, 9].map(Nanos::secs);
        for dist in [
            Dist::Constant(long),
            Dist::Exponential { mean: long },
            Dist::Uniform { low: short, high: long },
            Dist::lognormal(short, Nanos::secs(4)),
            Dist::Empirical([short, short, long].into()),
        ] {
            let mean =
                |of: &dyn Fn(StreamKey) -> f64| (0..50_000).map(|n| of(StreamKey::seed(1).child(n))).sum::<f64>() / 5e4;
            let expected = mean(&|key| dist.draw(key, 0).as_secs().powi(2)) / (2.0 * dist.mean().as_secs());
            assert!((mean(&|key| dist.draw_rest(key).as_secs()) / expected - 1.0).abs() < 0.04, "{dist:?}");
        }
    }

    fn sorted_draws(dist: &Dist) -> Vec<Nanos> {
        let mut draws: Vec<_> = (0..200_000).map(|index| dist.draw(StreamKey::seed(1).child(index), 0)).collect();
        draws.sort();
        draws
    }

    fn assert_near(got: Nanos, want: Nanos) {
        assert!((got.as_secs() / want.as_secs() - 1.0).abs() < 0.02, "{got} is not near {want}");
    }

    #[test]
    fn every_distribution_has_its_mean() {
        let (low, high) = (Nanos::millis(2), Nanos::millis(20));
        for dist in [
            Dist::Exponential { mean: high },
            Dist::Uniform { low, high },
            Dist::lognormal(low, high),
            Dist::lognormal_with_mean(high, 3.0),
            Dist::Empirical([low, low, high].into()),
        ] {
            let draws = sorted_draws(&dist);
            assert_near(draws.iter().copied().sum::<Nanos>() / draws.len() as i64, dist.mean());
        }
    }

    #[test]
    fn a_lognormal_has_the_percentiles_that_name_it() {
        let draws = sorted_draws(&Dist::lognormal(Nanos::millis(2), Nanos::millis(20)));
        assert_near(draws[100_000], Nanos::millis(2));
        assert_near(draws[198_000], Nanos::millis(20));
    }

    #[test]
    fn sibling_streams_are_uncorrelated() {
        let draw = |operation, purpose| StreamKey::seed(1).child(operation).child(purpose).unit() - 0.5;
        let covariance = (0..100_000).map(|n| draw(n, 0) * draw(n, 1)).sum::<f64>() / 100_000.0;
        assert!((12.0 * covariance).abs() < 0.01);
    }

    /// A change here, by an upgrade of rand_distr for one, changes every result of every seed.
    #[test]
    fn draws_are_pinned() {
        let key = StreamKey::seed(1).named("workload");
        let draws = [key.unit(), key.exponential(), key.normal()].map(|draw| (draw * 1e9) as i64);
        assert_eq!(draws, [604_043_842, 1_031_824_493, 323_729_082]);
    }
}
