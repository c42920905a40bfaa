//! When requests were under way and when they were answered, in a log or in a simulation.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::engine::Nanos;

const SLICE: Nanos = Nanos::millis(500);

/// The requests that were served, by slice of time.
#[derive(Debug, Default)]
pub(in crate::import) struct Course {
    answered: BTreeMap<i64, f64>,
    /// At the slice's end. A backlog shows here even if the answers that end it come a little early or late.
    under_way: BTreeMap<i64, f64>,
}

impl Course {
    pub(in crate::import) fn observe(&mut self, life: Range<Nanos>, weight: f64) {
        let [first, last] = [life.start, life.end].map(|time| time.0 / SLICE.0);
        *self.answered.entry(last).or_default() += weight;
        (first..last).for_each(|slice| *self.under_way.entry(slice).or_default() += weight);
    }

    /// How far a simulation is from this log, slice by slice and in its total. Chance moves it by less than 1.
    pub(super) fn distance(&self, other: &Self) -> f64 {
        let [own, others] = [self, other].map(|course| course.answered.values().sum::<f64>().max(1.0));
        // A request that is under way in many slices is still only one piece of evidence.
        let repeats = (self.under_way.values().sum::<f64>() / own).max(1.0);
        let slices = apart(&self.answered, &other.answered) + apart(&self.under_way, &other.under_way) / repeats;
        slices / (0.8 * (self.answered.len() as f64).sqrt()) + (others - own).abs() / own.sqrt()
    }
}

/// Chance moves the root of a count by about as much, whatever its size.
fn apart(logged: &BTreeMap<i64, f64>, simulated: &BTreeMap<i64, f64>) -> f64 {
    logged.iter().map(|(slice, own)| (own.sqrt() - simulated.get(slice).map_or(0.0, |it| it.sqrt())).powi(2)).sum()
}
