//! Takes unknown waits out of latencies.
//!
//! Where waits are short, a request was served in nearly its whole latency. Bayes' rule says how nearly, if a wait is
//! taken to be exponential with the mean of those around it. In a backlog every wait is long, and a latency is only a bound.

use crate::engine::Nanos;

/// So many requests in a row are taken to have met the same queue.
const NEIGHBOURS: usize = 32;
/// The known service times are reduced to so many quantiles.
const QUANTILES: usize = 256;
/// A mean wait is at least this share of the mean service time, since chance can make it seem negative.
const LEAST_WAIT: f64 = 0.1;
/// In a backlog, so many known times are tried for one that fits within a latency.
const TRIES: usize = 8;
/// The multiples of this number spread over 0 to 1 more evenly than random draws do.
const GOLDEN: f64 = 0.618_033_988_749_895;

/// For each of a task's latencies, in order of time, one of the `known` service times that could lie behind it.
pub(super) fn without_waits(latencies: &[Nanos], known: &[Nanos], mean_s: f64) -> Vec<Nanos> {
    let mut sorted = known.to_vec();
    sorted.sort_unstable();
    let quantiles: Vec<_> = (0..QUANTILES).map(|at| sorted[(2 * at + 1) * sorted.len() / (2 * QUANTILES)]).collect();
    let (longest, mut draw, mut times) = (quantiles[QUANTILES - 1], 0.0_f64, Vec::new());
    let mut spare = known.iter().copied().cycle();
    for group in latencies.chunks(NEIGHBOURS) {
        let mean_latency = group.iter().map(|latency| latency.as_secs()).sum::<f64>() / group.len() as f64;
        let wait = (mean_latency - mean_s).max(LEAST_WAIT * mean_s);
        if wait > mean_s {
            let within = |&most: &Nanos| spare.by_ref().take(TRIES).find(|&time| time <= most).unwrap_or(most);
            times.extend(group.iter().map(within));
            continue;
        }
        let add_likelihood = |sum: &mut f64, &time: &Nanos| {
            *sum += ((time - longest).as_secs() / wait).exp();
            Some(*sum)
        };
        let sums: Vec<_> = quantiles.iter().scan(0.0, add_likelihood).collect();
        for &latency in group {
            draw = (draw + GOLDEN).fract();
            let possible = &sums[..quantiles.partition_point(|&time| time <= latency)];
            let pick = |all: &f64| quantiles[possible.partition_point(|&sum| sum < draw * all)];
            times.push(possible.last().filter(|&&all| all > 0.0).map_or(latency, pick));
        }
    }
    times
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::StreamKey;

    #[test]
    fn the_mean_service_time_comes_back_behind_short_waits_and_long_ones() {
        let draw = |name, index, mean: f64| mean * StreamKey::seed(1).named(name).child(index).exponential();
        let known: Vec<_> = (0..5_000).map(|index| Nanos::from_secs(draw("known", index, 0.1))).collect();
        for wait in [0.02, 0.05, 5.0] {
            let latency = |index| Nanos::from_secs(draw("service", index, 0.1) + draw("wait", index, wait));
            let latencies: Vec<_> = (0..5_000).map(latency).collect();
            let times = without_waits(&latencies, &known, 0.1);
            assert!(times.iter().zip(&latencies).all(|(time, latency)| time <= latency));
            let mean = times.iter().map(|time| time.as_secs()).sum::<f64>() / 5_000.0;
            assert!((0.09..0.11).contains(&mean), "{mean} behind waits of {wait}");
        }
    }
}
