//! Recognises closed loops: a fixed number of workers, each of which waits for its answer before it asks again.
//!
//! With N workers, arrival k + N lags answer k by the workers' pause, however the latency varies. An open loop's
//! arrivals ignore the answers, so its lag varies no less than if all answers had taken the same time.
//! A worker that sleeps after a 429 counts as waiting until it wakes, so each way of sleeping is tried.

use std::ops::Range;

use super::backoff::Backoff;
use crate::engine::{Nanos, Time};
use crate::import::audit::Record;
use crate::import::draft::Spread;

/// The lag's range may be at most this share of the range that an open loop would give it.
const MAX_LOOSENESS: f64 = 0.3;
/// Anything briefer is a batch of work, which a faster server would finish sooner, not repeat.
const LEAST_TIME: Nanos = Nanos::secs(5);
const LEAST_REQUESTS: usize = 30;
const LEAST_CYCLES: usize = 5;
/// A task with more is better replayed.
const MAX_LOOPS: usize = 8;
const SAMPLES: usize = 10_000;

#[derive(Clone, Debug)]
pub(super) struct Loop {
    /// Its requests.
    pub range: Range<usize>,
    pub workers: u32,
    pub think: Spread,
    /// Whether it was rejected, and slept before it asked again.
    pub retries: bool,
    /// Its requests, each less by how far its lag is from the usual one.
    explained: f64,
}

/// The stretches of one task's requests that are closed loops.
pub(super) fn find(requests: &[Record]) -> Vec<Loop> {
    let backoff = requests.iter().position(Record::is_rejected).map_or(Backoff::NONE, |first| {
        let sample = &requests[first.saturating_sub(SAMPLES)..requests.len().min(first + SAMPLES)];
        let misfit = |backoff| (-find_with(sample, backoff).map(|found| found.explained).sum::<f64>(), backoff);
        let all = [Backoff::NONE].into_iter().chain(Backoff::candidates()).map(misfit);
        all.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(Backoff::NONE, |(_, backoff)| backoff)
    });
    let loops: Vec<Loop> = find_with(requests, backoff).collect();
    if loops.len() <= MAX_LOOPS { loops } else { Vec::new() }
}

fn find_with(requests: &[Record], backoff: Backoff) -> impl Iterator<Item = Loop> {
    stretches(requests, backoff).into_iter().filter_map(move |range| test(requests, range, backoff))
}

/// Splits where nobody was waiting for much longer than is usual between arrivals.
fn stretches(requests: &[Record], backoff: Backoff) -> Vec<Range<usize>> {
    let [usual] = quantiles(requests.len().saturating_sub(1), |i| requests[i + 1].at - requests[i].at, [0.5]);
    let (mut stretches, mut start, mut busy_until) = (Vec::new(), 0, Time::ZERO);
    for (index, request) in requests.iter().enumerate() {
        if index > 0 && request.at > busy_until + Nanos::secs(1) + usual * 10 {
            stretches.push(std::mem::replace(&mut start, index)..index);
        }
        busy_until = busy_until.max(backoff.ready(request));
    }
    stretches.push(start..requests.len());
    stretches
}

fn test(requests: &[Record], range: Range<usize>, backoff: Backoff) -> Option<Loop> {
    let requests = &requests[range.clone()];
    let (count, time) = (requests.len(), requests.last()?.at - requests[0].at);
    if count < LEAST_REQUESTS || time < LEAST_TIME {
        return None;
    }
    let sorted = |time: &dyn Fn(&Record) -> Time| {
        let mut times: Vec<Time> = requests.iter().map(time).collect();
        times.sort_unstable();
        times
    };
    let ready = sorted(&|request| backoff.ready(request));
    // The same, had every request that was served taken the mean time.
    let mean = Nanos::from_secs(Spread::of(requests.iter().filter(|r| r.is_served()).map(Record::latency)).0.mean);
    let blind = sorted(&|request| if request.is_served() { request.at + mean } else { backoff.ready(request) });
    let rejected = requests.iter().filter(|request| request.is_rejected());
    let turned_away =
        rejected.map(|request| (backoff.ready(request) - request.at).as_secs() / time.as_secs()).reduce(|a, b| a + b);

    let fit = |workers: usize| {
        let spread = |steps: usize, from: &dyn Fn(usize) -> Time| {
            let [low, high] = quantiles(count - steps, |k| requests[k + steps].at - from(k), [0.1, 0.9]);
            (high - low).0 as f64
        };
        // A full queue also holds a fixed number of an open loop's requests, but the number that it turned away varies.
        let overflow = turned_away.map(|number| 2.0 * spread((number as usize).clamp(1, workers), &|k| requests[k].at));
        let open = spread(workers, &|k| blind[k]).min(overflow.unwrap_or(f64::INFINITY));
        (spread(workers, &|k| ready[k]) < MAX_LOOSENESS * open).then(|| {
            let lags = |k: usize| requests[k + workers].at - ready[k];
            let [median, longest] = quantiles(count - workers, lags, [0.5, 0.98]);
            let lags = || (0..count - workers).map(lags);
            let error = lags().map(|lag| ((lag - median).0.abs() as f64 / open).min(1.0)).sum::<f64>();
            // A worker that stops early leaves lags that are no pause.
            let (think, _) = Spread::of(lags().map(|lag| lag.min(longest).max(Nanos::ZERO)));
            let retries = backoff != Backoff::NONE && turned_away.is_some();
            Loop { range: range.clone(), workers: workers as u32, think, retries, explained: count as f64 - error }
        })
    };
    // The peak is exact, unless a sleep was misjudged.
    let waiting = |k: usize| k + 1 - ready.partition_point(|&time| time <= requests[k].at).min(k);
    // Those that were rejected are workers too.
    let rejections: Vec<usize> = (0..count).filter(|&k| requests[k].is_rejected()).collect();
    let [least] = quantiles(rejections.len(), |i| waiting(rejections[i]), [0.5]);
    let candidates = quantiles(count, waiting, [0.8, 1.0])
        .into_iter()
        .filter(|workers| (least..=count / LEAST_CYCLES).contains(workers));
    candidates.filter_map(fit).max_by(|a, b| a.explained.total_cmp(&b.explained))
}

/// Of `value` over `0..count`.
pub(super) fn quantiles<T: Copy + Default + Ord, const N: usize>(
    count: usize,
    value: impl Fn(usize) -> T,
    at: [f64; N],
) -> [T; N] {
    let mut values: Vec<T> = (0..count).step_by(count.div_ceil(SAMPLES).max(1)).map(value).collect();
    values.sort_unstable();
    at.map(|quantile| {
        values.get((quantile * values.len().saturating_sub(1) as f64).round() as usize).copied().unwrap_or_default()
    })
}
