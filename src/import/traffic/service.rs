//! Service times, from latencies that include an unknown wait in a queue.
//!
//! A task that hardly queued is served in its logged latencies. The others share what is left of a *budget*: the
//! execution time in the scrapes or, without them, the time for which the level's seats were busy. Fair queuing keeps a
//! light flow's latency near its service time, so each gets the lesser of its own bound and one common figure.

use std::collections::BTreeMap;

use super::streams::Stream;
use super::waits::without_waits;
use crate::engine::Nanos;
use crate::import::audit::{Fate, Record};
use crate::import::draft::{Known, Spread};
use crate::import::metrics::{Metrics, Total};
use crate::kube::RequestInfo;

/// A task hardly queued if requests that may have queued took at most this share of its time.
const CALM_SHARE: f64 = 0.1;
/// This many requests that found free seats show the mean, and the shape, of the service time.
const ENOUGH_FOR_MEAN: usize = 100;
const ENOUGH_FOR_SHAPE: usize = 50;
const SLICE: Nanos = Nanos::secs(5);

#[derive(Clone, Copy, Debug)]
pub(super) struct Service {
    pub time: Spread,
    /// Whether each request's own time is known.
    pub is_logged: bool,
}

impl Service {
    /// A time for each of a task's records, if the log shows enough of them.
    ///
    /// A request that may have queued, or was never served, borrows the time of one that found free seats.
    pub(super) fn times(self, records: &[Record]) -> Option<Vec<Nanos>> {
        let is_known = |record: &&Record| if self.is_logged { record.is_served() } else { found_free_seats(record) };
        let pool: Vec<_> = records.iter().filter(is_known).map(Record::unexplained).collect();
        if pool.iter().filter(|&&time| time > Nanos::ZERO).count() < if self.is_logged { 1 } else { ENOUGH_FOR_SHAPE } {
            return None;
        }
        let mut spare = pool.iter().copied().cycle();
        let own_or_spare = |record: &Record| if is_known(&record) { Some(record.unexplained()) } else { spare.next() };
        let mut times: Vec<_> = records.iter().map(own_or_spare).collect::<Option<_>>()?;
        let queued = times.iter_mut().zip(records).filter(|(_, record)| record.is_served() && !is_known(record));
        let (queued, latencies): (Vec<_>, Vec<_>) = queued.map(|(time, record)| (time, record.unexplained())).unzip();
        for (time, likely) in queued.into_iter().zip(without_waits(&latencies, &pool, self.time.mean)) {
            *time = likely;
        }
        if !self.is_logged {
            let sum = |times: &[Nanos]| times.iter().map(|time| time.as_secs()).sum::<f64>();
            let (wanted, all, known) = (self.time.mean * records.len() as f64, sum(&times), sum(&pool));
            // Chance may make all times a little short. Much more than that was spent in the crowd, by the borrowers.
            let factors = match wanted / all {
                factor if factor > 1.5 && all > 1.1 * known => [(wanted - known) / (all - known), 1.0],
                factor => [factor; 2],
            };
            let rows = times.iter_mut().zip(records);
            rows.for_each(|(time, record)| *time = time.scaled(factors[usize::from(is_known(&record))]));
        }
        Some(times)
    }
}

/// Waits are logged only for slow requests, so those with one are no fair sample.
fn found_free_seats(record: &Record) -> bool {
    record.fate == Fate::Served { queued: false } && record.waited() == Nanos::ZERO
}

/// What the log says of one task's service time.
pub(super) struct Profile<'a> {
    stream: &'a Stream<'a>,
    served: f64,
    /// Its streaming lists, whose time in their seats the log does not show.
    streamed: f64,
    /// Of the latencies, less any wait that the log gives. The true mean is no higher.
    logged: Spread,
    is_calm: bool,
    /// A closer bound on the mean.
    bound: Option<f64>,
    variation: f64,
}

impl<'a> Profile<'a> {
    pub(super) fn new(
        stream: &'a Stream,
        request: &RequestInfo,
        records: &[Record],
        metrics: Option<&Metrics>,
    ) -> Self {
        let served = || records.iter().filter(|record| record.is_served());
        let (logged, count) = Spread::of(served().map(Record::unexplained));
        let queued: f64 =
            served().filter(|r| r.fate == Fate::Served { queued: true }).map(|r| r.unexplained().as_secs()).sum();
        let free = served().filter(|record| found_free_seats(record));
        let (sample, samples) = Spread::of(free.map(Record::latency));
        // The SLI leaves out webhooks, which a write may spend most of its time in.
        let own_time = metrics
            .filter(|metrics| !request.is_mutation() || !metrics.calls_webhooks())
            .and_then(|m| m.own_time(request));
        Self {
            stream,
            served: count as f64,
            streamed: streamed(request, records) as f64,
            logged,
            is_calm: queued <= CALM_SHARE * logged.mean * count as f64,
            bound: own_time
                .or((samples >= ENOUGH_FOR_MEAN).then_some(sample.mean))
                .or_else(|| typical_latency(records)),
            variation: if samples >= ENOUGH_FOR_SHAPE { sample.variation } else { 1.0 },
        }
    }
}

pub(super) fn streamed(request: &RequestInfo, records: &[Record]) -> usize {
    if request.lists() { records.iter().filter(|record| record.fate == Fate::WatchOpened).count() } else { 0 }
}

/// The median, over slices of time, of the mean latency. A passing backlog does not move it.
fn typical_latency(records: &[Record]) -> Option<f64> {
    let mut slices = BTreeMap::<i64, Total>::new();
    for record in records.iter().filter(|record| record.is_served()) {
        slices.entry((record.at - records[0].at).0 / SLICE.0).or_default().observe(record.unexplained().as_secs());
    }
    let mut means: Vec<f64> = slices.values().filter_map(|slice| slice.mean()).collect();
    means.sort_by(f64::total_cmp);
    means.get(means.len() / 2).copied()
}

/// One for each profile. `None` where nothing is known.
pub(super) fn infer(
    profiles: &[Profile],
    seat_seconds: &[f64],
    metrics: Option<&Metrics>,
) -> Vec<Known<Option<Service>>> {
    let mut services: Vec<_> = profiles.iter().map(alone).collect();
    let (mut levels, mut schemas) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for (task, profile) in profiles.iter().enumerate().filter(|(_, profile)| profile.served > 0.0) {
        levels.entry(profile.stream.level).or_default().push(task);
        schemas.entry(&profile.stream.schema.name).or_default().push(task);
    }
    let mut share = |tasks: &[usize], budget: f64, by_seats: bool, all_queued: bool, how: &str| {
        let weight =
            |task: usize| profiles[task].served * if by_seats { profiles[task].stream.width.into() } else { 1.0 };
        let (calm, queued): (Vec<usize>, Vec<usize>) =
            tasks.iter().partition(|&&task| profiles[task].is_calm && !all_queued);
        let spent: f64 = calm.iter().map(|&task| weight(task) * profiles[task].logged.mean).sum();
        // The log's clock runs a little longer than the handler's, so the calm tasks may seem to have spent it all.
        let [queued_weight, all_weight] =
            [&queued[..], tasks].map(|tasks| tasks.iter().map(|&task| weight(task)).sum::<f64>());
        let left = (budget - spent).max(0.1 * budget * queued_weight / all_weight);
        let bound = |profile: &Profile| profile.bound.unwrap_or(f64::INFINITY).min(profile.logged.mean);
        let claims: Vec<_> = queued.iter().map(|&task| (weight(task), bound(&profiles[task]))).collect();
        for (task, mean) in queued.into_iter().zip(fill(&claims, left)) {
            let time = Spread { mean: mean.min(profiles[task].logged.mean), variation: profiles[task].variation };
            services[task] = Known::inferred(Some(Service { time, is_logged: false }), how);
        }
    };
    for (level, tasks) in levels {
        share(
            &tasks,
            seat_seconds[level],
            true,
            false,
            "its latency includes queuing, so this is from the time for which the seats were busy",
        );
    }
    for (schema, tasks) in schemas {
        let Some(load) = metrics.and_then(|metrics| metrics.schemas.get(schema)) else { continue };
        let Some(execution) = load.execution.mean() else { continue };
        // The scrapes can show queues that the log's replay missed.
        let missed = load.wait.sum > CALM_SHARE * load.execution.sum
            && load.wait.mean() > Some(Nanos::millis(1).as_secs())
            && tasks.iter().all(|&task| profiles[task].is_calm && profiles[task].logged.mean > 0.0);
        let served: f64 = tasks.iter().map(|&task| profiles[task].served).sum();
        share(
            &tasks,
            execution * served,
            false,
            missed,
            "its latency includes queuing, so this is from its FlowSchema's execution time",
        );
    }
    for (service, profile) in services.iter_mut().zip(profiles).filter(|(_, profile)| profile.streamed > 0.0) {
        if let Some(mean) = metrics.and_then(|metrics| streaming_time(&profile.stream.schema.name, profiles, metrics)) {
            let known = Service { time: Spread { mean, variation: 0.0 }, is_logged: false };
            *service = Known::inferred(Some(known), "from the execution time of its FlowSchema's watches");
        }
    }
    services
}

/// Other watches take next to no time, so the streaming lists of a schema took all of it.
fn streaming_time(schema: &str, profiles: &[Profile], metrics: &Metrics) -> Option<f64> {
    let watches = metrics.schemas.get(schema)?.watch_execution;
    let alike = profiles.iter().filter(|profile| profile.stream.schema.name == schema);
    Total { count: watches.count.min(alike.map(|profile| profile.streamed).sum()), ..watches }.mean()
}

fn alone(profile: &Profile) -> Known<Option<Service>> {
    match profile.bound {
        _ if profile.served > 0.0 => {
            Known::observed(Some(Service { time: profile.logged, is_logged: true }), "its latency")
        }
        Some(mean) => Known::inferred(
            Some(Service { time: Spread::exponential(mean), is_logged: false }),
            "from the SLI of such calls",
        ),
        None => Known::default(None, "built in, since the log does not show it"),
    }
}

/// For claims of a weight and a bound: the means, equal but for their bounds, whose weighted sum is `budget`.
///
/// If the bounds fall short of the budget, they are scaled up.
fn fill(claims: &[(f64, f64)], budget: f64) -> Vec<f64> {
    let mut sorted = claims.to_vec();
    sorted.sort_by(|a, b| a.1.total_cmp(&b.1));
    let (mut left, mut weight) = (budget, claims.iter().map(|claim| claim.0).sum::<f64>());
    for (own, bound) in sorted {
        if bound * weight >= left {
            return claims.iter().map(|claim| claim.1.min(left / weight)).collect();
        }
        (left, weight) = (left - own * bound, weight - own);
    }
    claims.iter().map(|claim| claim.1 * budget / (budget - left).max(f64::MIN_POSITIVE)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn light_flows_keep_their_bounds_and_backlogged_ones_get_the_rest() {
        assert_eq!(fill(&[(10.0, 8.0), (100.0, 0.25), (10.0, 6.0)], 45.0), [1.0, 0.25, 1.0]);
        assert_eq!(fill(&[(1.0, 1.0), (1.0, 3.0)], 8.0), [2.0, 6.0]);
    }
}
