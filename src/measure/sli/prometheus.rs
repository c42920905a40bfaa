//! Prometheus' arithmetic for one histogram, as of version 2.40, which clusterloader2 runs.
//!
//! It is reproduced with its quirks (extrapolation, lost first calls, NaN windows), so that a simulated p99 can be
//! compared with a dashboard's.

use crate::engine::{Nanos, Time};

/// How often clusterloader2's rules record a quantile.
pub const RULE_INTERVAL: Nanos = Nanos::secs(30);

/// One scrape of a histogram.
#[derive(Clone, Debug)]
pub struct Sample {
    pub at: Time,
    /// Cumulative, one for each finite bound and then `+Inf`.
    pub buckets: Vec<f64>,
}

/// What a range selector returns, reduced to what `increase` needs.
#[derive(Clone, Debug)]
pub struct Selection {
    pub first: Sample,
    pub last: Sample,
    /// At least 2.
    pub samples: usize,
}

/// A histogram that Prometheus has scraped, and the queries on it. They give `None` where Prometheus returns nothing,
/// and NaN where it saw no calls.
pub trait Scraped {
    /// The finite upper bounds of the buckets.
    fn bounds(&self) -> &[Nanos];

    /// The samples in `from..=to`, if there are two or more.
    fn select(&self, from: Time, to: Time) -> Option<Selection>;

    /// `increase(bucket[range])` of every bucket.
    fn increase(&self, at: Time, range: Nanos) -> Option<Vec<f64>> {
        let Selection { first, last, samples } = self.select(at - range, at)?;
        let span = (last.at - first.at).as_secs();
        let gap = span / (samples - 1) as f64;
        // A series that stops well short of an edge is taken to have begun or ended half a scrape away.
        let reach = |to_edge: f64| if to_edge < gap * 1.1 { to_edge } else { gap / 2.0 };
        let (head, tail) = ((first.at - (at - range)).as_secs(), reach((at - last.at).as_secs()));
        let extrapolate = |(from, to): (&f64, &f64)| {
            let rise = to - from;
            // A counter is not extrapolated below zero.
            let head = if rise > 0.0 { head.min(span * (from / rise)) } else { head };
            rise * ((span + reach(head) + tail) / span)
        };
        Some(first.buckets.iter().zip(&last.buckets).map(extrapolate).collect())
    }

    /// `histogram_quantile(q, rate(bucket[range]))`, in seconds.
    fn quantile(&self, q: f64, at: Time, range: Nanos) -> Option<f64> {
        let mut rates = self.increase(at, range)?;
        rates.iter_mut().for_each(|increase| *increase /= range.as_secs());
        Some(bucket_quantile(q, self.bounds(), &rates))
    }

    /// clusterloader2's simple query: one quantile over the whole test.
    fn simple(&self, q: f64, start: Time, end: Time) -> Option<f64> {
        self.quantile(q, end, whole_seconds(end - start))
    }

    /// clusterloader2's windowed query: a rule records the quantile over `range`, and the result is the 0.99 quantile
    /// of its records after the first five minutes.
    fn windowed(&self, q: f64, range: Nanos, start: Time, end: Time) -> Option<f64> {
        let window = (whole_seconds(end - start) - Nanos::secs(300)).max(Nanos::secs(60));
        let rules = ticks_between(end - window, end, RULE_INTERVAL);
        let records = rules.filter_map(|rule| self.quantile(q, Time::ZERO + RULE_INTERVAL * rule, range));
        quantile_over_time(0.99, records.collect())
    }
}

/// The numbers `k` for which `k × interval` lies in `from..=to`.
pub fn ticks_between(from: Time, to: Time, interval: Nanos) -> std::ops::RangeInclusive<i64> {
    (from.0 + interval.0 - 1).div_euclid(interval.0)..=to.0.div_euclid(interval.0)
}

fn whole_seconds(duration: Nanos) -> Nanos {
    Nanos::secs(duration.0 / Nanos::secs(1).0)
}

/// `histogram_quantile` of cumulative `buckets`, in seconds. Past the last finite bound, it is that bound.
pub fn bucket_quantile(q: f64, bounds: &[Nanos], buckets: &[f64]) -> f64 {
    // Extrapolation scales each bucket separately, so a bucket may be smaller than the one before it.
    let total = buckets.iter().copied().fold(0.0, f64::max);
    if total == 0.0 {
        return f64::NAN;
    }
    let rank = q * total;
    let (mut low, mut below) = (0.0, 0.0);
    for (bound, &count) in bounds.iter().zip(buckets) {
        if count >= rank {
            return low + (bound.as_secs() - low) * ((rank - below) / (count - below));
        }
        (low, below) = (bound.as_secs(), count.max(below));
    }
    low
}

/// NaN records count, and sort first.
fn quantile_over_time(q: f64, mut records: Vec<f64>) -> Option<f64> {
    let last = records.len().checked_sub(1)?;
    records.sort_by(|a, b| b.is_nan().cmp(&a.is_nan()).then(a.total_cmp(b)));
    let rank = q * last as f64;
    let (index, weight) = (rank as usize, rank.fract());
    Some(records[index] * (1.0 - weight) + records[last.min(index + 1)] * weight)
}
