//! Sums up arrivals as a few stretches of steady rate, so that a burst stays a burst.

use std::ops::Range;

use crate::engine::{Nanos, Time};
use crate::import::audit::Record;

const MAX_STRETCHES: usize = 8;
/// A split must raise the log-likelihood by this much, and part rates that differ by this factor.
const LEAST_GAIN: f64 = 15.0;
const LEAST_RATIO: f64 = 1.3;
const SHORTEST: Nanos = Nanos::millis(100);
/// Splits are tried at about this many arrivals.
const CANDIDATES: usize = 2_000;

#[derive(Clone, Debug)]
pub(super) struct Stretch {
    pub time: Range<Time>,
    pub arrivals: Range<usize>,
}

impl Stretch {
    /// A second.
    pub(super) fn rate(&self) -> f64 {
        self.arrivals.len() as f64 / (self.time.end - self.time.start).max(Nanos::millis(1)).as_secs()
    }

    /// As a Poisson process, less what no split changes.
    fn likelihood(&self) -> f64 {
        if self.arrivals.is_empty() { 0.0 } else { self.arrivals.len() as f64 * self.rate().ln() }
    }

    /// The gain of the best split, and its halves.
    fn split(&self, records: &[Record]) -> Option<(f64, [Self; 2])> {
        let (time, all) = (&self.time, &self.arrivals);
        let indexes = all.clone().step_by(all.len().div_ceil(CANDIDATES).max(1)).chain(all.clone().last());
        // Just before an arrival, where a burst starts, or just after one, where it ends.
        let cuts = indexes.flat_map(|index| [(index, records[index].at), (index + 1, records[index].at)]);
        let halves =
            cuts.filter(|&(_, at)| at - time.start >= SHORTEST && time.end - at >= SHORTEST).map(|(index, at)| {
                [
                    Self { time: time.start..at, arrivals: all.start..index },
                    Self { time: at..time.end, arrivals: index..all.end },
                ]
            });
        let gains = halves.filter(|[a, b]| a.rate().max(b.rate()) >= LEAST_RATIO * a.rate().min(b.rate()));
        let gains = gains.map(|[a, b]| (a.likelihood() + b.likelihood() - self.likelihood(), [a, b]));
        gains.filter(|(gain, _)| *gain >= LEAST_GAIN).max_by(|a, b| a.0.total_cmp(&b.0))
    }
}

/// Those that have arrivals, in order.
pub(super) fn stretches(records: &[Record], window: Range<Time>) -> Vec<Stretch> {
    let mut stretches = vec![Stretch { time: window, arrivals: 0..records.len() }];
    while stretches.len() < MAX_STRETCHES {
        let splits = stretches.iter().enumerate().filter_map(|(index, stretch)| Some((index, stretch.split(records)?)));
        let Some((index, (_, halves))) = splits.max_by(|a, b| a.1.0.total_cmp(&b.1.0)) else { break };
        stretches.splice(index..=index, halves);
    }
    stretches.retain(|stretch| !stretch.arrivals.is_empty());
    stretches
}
