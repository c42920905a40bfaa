//! Recognises closed loops: a fixed number of workers, each of which waits for its answer before it asks again.
//!
//! With N workers, arrival k + N follows answer k by the workers' pause, however the latency varies. An open loop's
//! arrivals ignore the answers, so that lag varies at least as much as the time from arrival k to arrival k + N.

use std::ops::Range;

use crate::engine::{Nanos, Time};
use crate::import::audit::Record;
use crate::import::draft::Spread;

/// The lag's range may be at most this share of the cycle's.
const MAX_LOOSENESS: f64 = 0.3;
/// Anything briefer is a batch of work, which a faster server would finish sooner, not repeat.
const LEAST_TIME: Nanos = Nanos::secs(5);
const LEAST_OPERATIONS: usize = 30;
const LEAST_CYCLES: usize = 5;
/// An open loop against a full queue also has a fixed number in flight, but only because the rest is turned away.
const MAX_GIVEN_UP: f64 = 0.01;
/// A task with more is better replayed.
const MAX_LOOPS: usize = 8;
const SAMPLES: usize = 10_000;

#[derive(Clone, Debug)]
pub struct Loop {
    /// Its operations.
    pub range: Range<usize>,
    pub workers: u32,
    pub think: Spread,
}

/// The stretches of one task's operations that are closed loops.
///
/// A rejection within `backoff` of a stretch's end does not count as given up.
pub fn find(operations: &[Record], backoff: Nanos) -> Vec<Loop> {
    let closed = |range: Range<usize>| {
        let (workers, think) = test(&operations[range.clone()], backoff)?;
        Some(Loop { range, workers, think })
    };
    let loops: Vec<Loop> = stretches(operations).into_iter().filter_map(closed).collect();
    if loops.len() <= MAX_LOOPS { loops } else { Vec::new() }
}

/// Splits where nothing was in flight for much longer than is usual between arrivals.
fn stretches(operations: &[Record]) -> Vec<Range<usize>> {
    let [usual] = quantiles(operations.len().saturating_sub(1), |i| operations[i + 1].at - operations[i].at, [0.5]);
    let (mut stretches, mut start, mut busy_until) = (Vec::new(), 0, Time::NEVER);
    for (index, operation) in operations.iter().enumerate() {
        if operation.at > busy_until + Nanos::secs(1) + usual * 10 {
            stretches.push(std::mem::replace(&mut start, index)..index);
        }
        busy_until = if index == 0 { operation.end() } else { busy_until.max(operation.end()) };
    }
    stretches.push(start..operations.len());
    stretches
}

fn test(operations: &[Record], backoff: Nanos) -> Option<(u32, Spread)> {
    let (count, last) = (operations.len(), operations.last()?.at);
    let given_up =
        operations.iter().filter(|operation| operation.is_rejected() && operation.end() + backoff <= last).count();
    if count < LEAST_OPERATIONS || last - operations[0].at < LEAST_TIME || given_up as f64 > MAX_GIVEN_UP * count as f64
    {
        return None;
    }
    let mut ends: Vec<Time> = operations.iter().map(Record::end).collect();
    ends.sort_unstable();
    let (mut ended, mut workers) = (0, 1);
    for (index, operation) in operations.iter().enumerate() {
        while ended < index && ends[ended] <= operation.at {
            ended += 1;
        }
        workers = workers.max(index + 1 - ended);
    }
    if count < LEAST_CYCLES * workers {
        return None;
    }
    let lag = |k: usize| operations[k + workers].at - ends[k];
    let cycle = |k: usize| operations[k + workers].at - operations[k].at;
    let [short_lag, long_lag] = quantiles(count - workers, lag, [0.1, 0.9]);
    let [short_cycle, long_cycle] = quantiles(count - workers, cycle, [0.1, 0.9]);
    // An answer that was never repeated frees its worker for good, so the last lags are too long.
    let typical = (0..count - workers).map(lag).map(|lag| lag.min(long_lag + (long_lag - short_lag) * 3));
    ((long_lag - short_lag) < (long_cycle - short_cycle).scaled(MAX_LOOSENESS))
        .then(|| (workers as u32, Spread::of(typical).0))
}

/// Of `value` over `0..count`.
fn quantiles<const N: usize>(count: usize, value: impl Fn(usize) -> Nanos, at: [f64; N]) -> [Nanos; N] {
    let mut values: Vec<Nanos> = (0..count).step_by(count.div_ceil(SAMPLES).max(1)).map(value).collect();
    values.sort_unstable();
    at.map(|quantile| values.get((quantile * values.len() as f64) as usize).copied().unwrap_or_default())
}
