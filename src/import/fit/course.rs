//! When requests were answered, in a log or in a simulation.

use std::collections::BTreeMap;

use crate::engine::Nanos;

const SLICE: Nanos = Nanos::millis(500);

/// By slice of time: the requests that were served.
#[derive(Debug, Default)]
pub(in crate::import) struct Course(BTreeMap<i64, f64>);

impl Course {
    pub(in crate::import) fn observe(&mut self, end: Nanos, weight: f64) {
        *self.0.entry(end.0 / SLICE.0).or_default() += weight;
    }

    /// How far a simulation is from this log, slice by slice and in its total. Chance moves each by less than 1.
    pub(super) fn distances(&self, other: &Self) -> [f64; 2] {
        // Chance moves the root of a count by about as much, whatever its size.
        let root = |count: Option<&f64>| count.copied().unwrap_or(0.0).sqrt();
        let slices: f64 = self.0.iter().map(|(slice, own)| (own.sqrt() - root(other.0.get(slice))).powi(2)).sum();
        let [own, others] = [self, other].map(|course| course.0.values().sum::<f64>().max(1.0));
        [slices / (0.8 * (self.0.len() as f64).sqrt()), (others - own).abs() / own.sqrt()]
    }
}
