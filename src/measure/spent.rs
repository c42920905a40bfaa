//! Time split by cause, for one operation and for many.

use std::ops::AddAssign;

use super::samples::log_index;
use super::{Cause, Causes};
use crate::engine::{Nanos, prefetch};

/// Nanoseconds by [`Cause`]. Floats hold one operation's exactly, and a billion operations' without overflow.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Spent([f64; Cause::ALL.len()]);

impl Spent {
    #[inline(always)]
    pub(crate) fn add(&mut self, cause: Cause, time: Nanos) {
        self.0[cause as usize] += time.0 as f64;
    }

    /// The same proportions, adding up to `nanos`.
    pub(crate) fn scaled_to(self, nanos: f64) -> Self {
        let factor = super::share(nanos, self.0.iter().sum());
        Self(self.0.map(|time| time * factor))
    }

    pub(crate) fn total(&self) -> Nanos {
        Nanos::from_f64(self.0.iter().sum())
    }

    /// The time for which the operation was kept waiting for its turn.
    pub(crate) fn held_up(&self) -> Nanos {
        Nanos::from_f64(
            Cause::ALL.into_iter().filter(|cause| cause.holds_up()).map(|cause| self.0[cause as usize]).sum(),
        )
    }

    /// The mean over `count` operations, in milliseconds.
    pub(crate) fn mean_ms(&self, cause: Cause, count: f64) -> Option<f64> {
        (count > 0.0).then(|| self.0[cause as usize] / count / 1e6)
    }

    pub(crate) fn means(&self, count: f64) -> Causes {
        let mean = |cause| Some((cause, self.mean_ms(cause, count).filter(|&ms| ms > 0.0)?));
        Cause::ALL.into_iter().filter_map(mean).collect()
    }
}

impl AddAssign<&Self> for Spent {
    #[inline(always)]
    fn add_assign(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, time)| *sum += time);
    }
}

/// Sums of [`Spent`] in classes of latency, two to a doubling, so that the tail can be told from the whole.
#[derive(Clone, Debug, Default)]
pub(super) struct SpentByLatency {
    /// From the class of this number on.
    first: usize,
    classes: Vec<(Spent, u64)>,
}

impl SpentByLatency {
    #[inline(always)]
    pub(super) fn record(&mut self, latency: Nanos, spent: &Spent) {
        let class = log_index(latency.0 as f64, 1);
        let (sum, members) = match self.classes.get_mut(class.wrapping_sub(self.first)) {
            Some(class) => class,
            None => self.add_class(class),
        };
        *sum += spent;
        *members += 1;
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, latency: Nanos) {
        prefetch(self.classes.get(log_index(latency.0 as f64, 1).wrapping_sub(self.first)));
    }

    #[cold]
    fn add_class(&mut self, class: usize) -> &mut (Spent, u64) {
        if self.classes.is_empty() {
            self.first = class;
        }
        self.classes.splice(..0, (class..self.first).map(|_| Default::default()));
        self.first = self.first.min(class);
        self.classes.resize(self.classes.len().max(class - self.first + 1), Default::default());
        &mut self.classes[class - self.first]
    }

    /// The sum over the `count` slowest operations. Those within one class count as alike.
    pub(super) fn slowest(&self, count: u64) -> Spent {
        let (mut sum, mut wanted) = (Spent::default(), count);
        for (spent, members) in self.classes.iter().rev().filter(|(_, members)| *members > 0) {
            let taken = wanted.min(*members);
            sum += &Spent(spent.0.map(|time| time * (taken as f64 / *members as f64)));
            wanted -= taken;
        }
        sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tail_has_its_own_causes() {
        let mut all = SpentByLatency::default();
        for (cause, ms, times) in [(Cause::Cpu, 2, 99), (Cause::CfsThrottled, 50, 1)] {
            let mut spent = Spent::default();
            spent.add(cause, Nanos::millis(ms));
            (0..times).for_each(|_| all.record(Nanos::millis(ms), &spent));
        }
        assert_eq!(all.slowest(1).means(1.0), [(Cause::CfsThrottled, 50.0)].into());
        assert_eq!(all.slowest(100).means(100.0), [(Cause::Cpu, 1.98), (Cause::CfsThrottled, 0.5)].into());
    }
}
