//! The calls of one SLI key over a run, as Prometheus scrapes them and as exact counts.

use super::SliKey;
use super::prometheus::{Sample, Scraped, Selection, bucket_quantile, ticks_between};
use crate::engine::{Nanos, Time};
use crate::measure::{SliRow, share};

/// How often clusterloader2 scrapes the apiserver. One scrape falls on time 0.
pub const SCRAPE_INTERVAL: Nanos = Nanos::secs(5);

/// The share of calls that may exceed the threshold.
pub const ALLOWED_SLOW_SHARE: f64 = 0.01;

/// The finite bounds of `apiserver_request_duration_seconds`.
pub const DURATION_BOUNDS: [Nanos; 23] = {
    const fn ms(millis: i64) -> Nanos {
        Nanos::millis(millis)
    }
    const fn s(secs: i64) -> Nanos {
        Nanos::secs(secs)
    }
    #[rustfmt::skip]
    let bounds = [
        ms(5), ms(25), ms(50), ms(100), ms(200), ms(400), ms(600), ms(800), s(1), ms(1250), ms(1500),
        s(2), s(3), s(4), s(5), s(6), s(8), s(10), s(15), s(20), s(30), s(45), s(60),
    ];
    bounds
};

/// The finite bounds of `apiserver_request_sli_duration_seconds`, which lacks the two smallest.
pub const SLI_BOUNDS: &[Nanos] = DURATION_BOUNDS.split_at(2).1;

const MINUTE: Nanos = Nanos::secs(60);

/// When the scrape of this number is taken.
pub fn scrape_time(scrape: i64) -> Time {
    Time::ZERO + SCRAPE_INTERVAL * scrape
}

/// The first scrape at or after a time.
fn scrape_from(time: Time) -> Time {
    scrape_time(*ticks_between(time, time, SCRAPE_INTERVAL).start())
}

/// The test that Prometheus sees lasts from time 0 to the first scrape after the run.
pub fn last_scrape(run_ends: Time) -> Time {
    scrape_from(run_ends).max(scrape_time(1))
}

/// Exact counts of the window's calls.
#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    calls: u64,
    slow: u64,
}

/// Everything up to one scrape.
#[derive(Clone, Debug)]
struct Snapshot {
    at: Time,
    /// Calls in each bucket, up to the last that has any.
    buckets: Box<[u64]>,
    tally: Tally,
}

/// The history of one [`SliKey`]. Only scrapes that saw a change are kept, so idle time costs nothing.
#[derive(Clone, Debug)]
pub struct SliSeries {
    threshold: Nanos,
    /// The scrape that will first see the latest call.
    next_scrape: Time,
    /// Both by [`DURATION_BOUNDS`].
    buckets: [u64; DURATION_BOUNDS.len() + 1],
    server_buckets: [u64; DURATION_BOUNDS.len() + 1],
    tally: Tally,
    earlier: Vec<Snapshot>,
}

impl SliSeries {
    /// The `next_scrape` of a series that has had no call.
    const UNBORN: Time = Time(i64::MIN);

    pub fn new(threshold: Nanos) -> Self {
        Self {
            threshold,
            next_scrape: Self::UNBORN,
            buckets: Default::default(),
            server_buckets: Default::default(),
            tally: Tally::default(),
            earlier: Vec::new(),
        }
    }

    /// Counts a call whose handler returns at `now`, which must not decrease. `total` is its time in the server, and
    /// `sli` the same without queue wait and webhooks. Prometheus sees every call; the exact counts, those `in_window`.
    #[inline(always)]
    pub fn observe(&mut self, now: Time, sli: Nanos, total: Nanos, in_window: bool) {
        if now > self.next_scrape {
            self.scrape(now);
        }
        let bucket = bucket_of(sli);
        self.buckets[bucket] += 1;
        if in_window {
            self.server_buckets[if total == sli { bucket } else { bucket_of(total) }] += 1;
            self.tally.calls += 1;
            if sli > self.threshold {
                std::hint::cold_path();
                self.tally.slow += 1;
            }
        }
    }

    #[cold]
    fn scrape(&mut self, now: Time) {
        if let Some(highest) = self.buckets.iter().rposition(|&calls| calls > 0) {
            let buckets = self.buckets[..=highest].into();
            self.earlier.push(Snapshot { at: self.next_scrape, buckets, tally: self.tally });
        }
        self.next_scrape = scrape_from(now);
    }

    /// How many of the window's calls it has seen.
    pub fn calls(&self) -> u64 {
        self.tally.calls
    }

    /// The result of a test that ran from time 0 to `end`.
    pub fn row(&self, key: &SliKey, end: Time) -> SliRow {
        let known = |value: Option<f64>| value.filter(|value| !value.is_nan());
        let server = cumulative(&self.server_buckets, self.server_buckets.len());
        SliRow {
            resource: key.resource.clone(),
            subresource: key.subresource.clone(),
            verb: key.verb.into(),
            scope: key.scope.to_string(),
            count: self.tally.calls.into(),
            p99_s: known(self.simple(0.99, Time::ZERO, end)),
            windowed_p99_s: known(self.windowed(0.99, MINUTE, Time::ZERO, end)),
            five_minute_p99_s: known(self.windowed(0.99, MINUTE * 5, Time::ZERO, end)),
            server_p99_s: known(Some(bucket_quantile(0.99, &DURATION_BOUNDS, &server))),
            threshold_s: self.threshold.as_secs(),
            met: self.worst_slow_share(end) <= ALLOWED_SLOW_SHARE,
        }
    }

    /// The share of the window's calls over the threshold, in the worst five minutes up to `end`, stepped by the
    /// minute. Calls that return after `end` count in its last minute.
    pub fn worst_slow_share(&self, end: Time) -> f64 {
        if self.tally.slow == 0 {
            return 0.0;
        }
        let minutes = *ticks_between(end, end, MINUTE).start();
        let until = |minute: i64| match minute {
            0 => Tally::default(),
            _ if minute >= minutes => self.tally,
            _ => self.seen_at(Time::ZERO + MINUTE * minute).1,
        };
        let slow_share = |first: i64| {
            let (before, after) = (until(first), until(first + 5));
            share((after.slow - before.slow) as f64, (after.calls - before.calls) as f64)
        };
        (0..=(minutes - 5).max(0)).map(slow_share).fold(0.0, f64::max)
    }

    /// The calls in each bucket, and the tally, at a scrape.
    fn seen_at(&self, scrape: Time) -> (&[u64], Tally) {
        if scrape >= self.next_scrape {
            return (&self.buckets, self.tally);
        }
        let seen = &self.earlier[..self.earlier.partition_point(|snapshot| snapshot.at <= scrape)];
        seen.last().map_or((&[], Tally::default()), |snapshot| (&snapshot.buckets, snapshot.tally))
    }
}

impl Scraped for SliSeries {
    fn bounds(&self) -> &[Nanos] {
        SLI_BOUNDS
    }

    fn select(&self, from: Time, to: Time) -> Option<Selection> {
        // A series does not exist until its first call.
        let born = self.earlier.first().map_or(self.next_scrape, |snapshot| snapshot.at);
        let (first, last) = ticks_between(from.max(born), to, SCRAPE_INTERVAL).into_inner();
        let sample = |scrape: i64| {
            let at = scrape_time(scrape);
            let mut buckets = cumulative(self.seen_at(at).0, self.buckets.len());
            buckets.drain(..DURATION_BOUNDS.len() - SLI_BOUNDS.len());
            Sample { at, buckets }
        };
        (born != Self::UNBORN && first < last).then(|| Selection {
            first: sample(first),
            last: sample(last),
            samples: (last - first + 1) as usize,
        })
    }
}

/// Every bound is a multiple of this.
const GRAIN: i64 = DURATION_BOUNDS[0].0;
const GRAINS: usize = (DURATION_BOUNDS[DURATION_BOUNDS.len() - 1].0 / GRAIN) as usize + 2;

/// The bucket of [`DURATION_BOUNDS`] for each whole number of grains. A search would mispredict its branches for every call.
static BUCKETS: [u8; GRAINS] = {
    let (mut buckets, mut grain, mut bucket) = ([0; GRAINS], 0, 0);
    while grain < GRAINS {
        if grain as i64 * GRAIN > DURATION_BOUNDS[bucket].0 {
            bucket += 1;
        }
        (buckets[grain], grain) = (bucket as u8, grain + 1);
    }
    buckets
};

#[inline(always)]
fn bucket_of(value: Nanos) -> usize {
    BUCKETS[((value.0 + GRAIN - 1) as u64 / GRAIN as u64).min(GRAINS as u64 - 1) as usize].into()
}

/// Running totals, padded to `len` buckets.
fn cumulative(buckets: &[u64], len: usize) -> Vec<f64> {
    let mut total = 0;
    let running_total = |bucket: usize| {
        total += buckets.get(bucket).unwrap_or(&0);
        total as f64
    };
    (0..len).map(running_total).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::sli::Scope;

    const FAST: Nanos = Nanos::millis(3);
    const SLOW: Nanos = Nanos::secs(2);

    fn at(secs: i64) -> Time {
        Time::ZERO + Nanos::secs(secs)
    }

    fn row(series: &SliSeries, end: Time) -> SliRow {
        series
            .row(&SliKey { resource: "pods".into(), subresource: "".into(), verb: "GET", scope: Scope::Resource }, end)
    }

    /// One call a second for `secs`.
    fn steady(secs: i64, latency: impl Fn(i64) -> Nanos) -> SliSeries {
        let mut series = SliSeries::new(Nanos::secs(1));
        (1..=secs).for_each(|second| series.observe(at(second), latency(second), latency(second), true));
        series
    }

    #[test]
    fn a_storm_before_the_first_scrape_is_lost_to_prometheus_but_misses_the_objective() {
        let mut series = SliSeries::new(Nanos::secs(1));
        (0..100).for_each(|_| series.observe(at(2), SLOW, SLOW, true));
        let row = row(&series, at(600));
        assert_eq!((row.count.0, row.p99_s, row.met), (100.0, None, false));
    }

    #[test]
    fn the_worst_five_minutes_decide() {
        let spike =
            |calls: i64| steady(3600, |second| if (1000..1000 + calls).contains(&second) { SLOW } else { FAST });
        assert_eq!((spike(3).worst_slow_share(at(3600)), row(&spike(3), at(3600)).met), (0.01, true));
        let missed = row(&spike(4), at(3600));
        assert!(!missed.met && missed.p99_s.unwrap() < 0.05);
    }

    #[test]
    fn calls_that_return_after_the_end_count_in_the_last_minute() {
        let series = steady(700, |second| if second > 600 { SLOW } else { FAST });
        assert_eq!(series.worst_slow_share(at(600)), 0.25);
    }

    #[test]
    fn queue_wait_shows_in_the_server_p99_alone_and_the_warm_up_in_neither_count() {
        let mut series = SliSeries::new(Nanos::secs(1));
        series.observe(at(-10), SLOW, SLOW, false);
        (1..=100).for_each(|second| series.observe(at(second), FAST, Nanos::secs(7), true));
        let row = row(&series, at(100));
        assert_eq!((row.count.0, row.met), (100.0, true));
        assert!((row.p99_s.unwrap() - 0.0495).abs() < 1e-12 && (row.server_p99_s.unwrap() - 7.98).abs() < 1e-12);
    }

    #[test]
    fn a_series_without_calls_has_no_quantiles() {
        let row = row(&steady(0, |_| FAST), at(600));
        assert_eq!(([row.p99_s, row.windowed_p99_s, row.server_p99_s], row.met), ([None; 3], true));
    }
}
