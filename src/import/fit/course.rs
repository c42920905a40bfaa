//! How the latency of all requests went over time, in a log or in a simulation.

use std::collections::BTreeMap;

use crate::engine::Nanos;
use crate::import::metrics::Total;

/// Latencies well below this many seconds are all alike.
const SLACK: f64 = 0.02;

/// By the second in which requests arrived: the logarithms of their latencies.
#[derive(Debug, Default)]
pub(in crate::import) struct Course(BTreeMap<i64, Total>);

impl Course {
    pub(in crate::import) fn observe(&mut self, arrival: Nanos, latency: Nanos) {
        self.0.entry(arrival.0 / Nanos::secs(1).0).or_default().observe((latency.as_secs() + SLACK).ln());
    }

    /// The sum of squared differences, over this one's requests.
    pub(super) fn distance(&self, other: &Self) -> f64 {
        let of_second =
            |(second, own): (&i64, &Total)| Some(own.count * (own.mean()? - other.0.get(second)?.mean()?).powi(2));
        self.0.iter().filter_map(of_second).sum()
    }
}
