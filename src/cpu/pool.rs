//! CFS bandwidth control's pool of CPU time, the period timer that refills it, and the tick that enforces it.

use super::CpuSpec;
use crate::engine::{Nanos, Time};

/// The first period boundary and the first scheduler tick at or after time 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Phases {
    pub period: Nanos,
    pub tick: Nanos,
}

/// A timer that fires on a fixed grid, and can be stopped.
#[derive(Clone, Copy, Debug)]
pub(super) struct Metronome {
    next: Time,
    phase: Nanos,
    interval: Nanos,
}

impl Metronome {
    fn new(phase: Nanos, interval: Nanos) -> Self {
        Self { next: Time::NEVER, phase, interval }
    }

    /// Ticks fall 1 ns late, so that work which ends exactly on one is not throttled first.
    pub(super) fn ticks(spec: &CpuSpec, phases: Phases) -> Self {
        Self::new(phases.tick + Nanos(1), spec.tick)
    }

    #[inline]
    pub(super) fn next(&self) -> Time {
        self.next
    }

    #[inline]
    pub(super) fn ensure_started(&mut self, now: Time) {
        if self.next == Time::NEVER {
            self.next = now + self.interval - Nanos((now - self.phase).0.rem_euclid(self.interval.0));
        }
    }

    /// Moves past the instant that is due.
    #[inline]
    pub(super) fn fire(&mut self, again: bool) {
        self.next = if again { self.next + self.interval } else { Time::NEVER };
    }
}

#[derive(Clone, Debug)]
pub(super) struct Pool {
    quota: Option<Nanos>,
    /// The quota and the burst.
    capacity: Nanos,
    left: Nanos,
    timer: Metronome,
    /// Whether this period has seen a draw. After a whole one without, the timer stops.
    active: bool,
    pub nr_periods: u64,
    pub nr_throttled: u64,
}

impl Pool {
    /// A full pool.
    pub(super) fn new(spec: &CpuSpec, phases: Phases) -> Self {
        let timer = Metronome::new(phases.period, spec.period);
        let (capacity, left) = (Nanos::ZERO, Nanos::ZERO);
        let mut pool = Self { quota: None, capacity, left, timer, active: false, nr_periods: 0, nr_throttled: 0 };
        pool.reset(spec);
        pool
    }

    /// Takes on the limit of `spec` and fills up. The counters go on.
    pub(super) fn reset(&mut self, spec: &CpuSpec) {
        self.quota = spec.quota();
        self.capacity = self.quota.map_or(Nanos::ZERO, |quota| quota + spec.burst.min(quota));
        self.left = self.capacity;
        self.timer.fire(false);
    }

    #[inline]
    pub(super) fn is_limited(&self) -> bool {
        self.quota.is_some()
    }

    #[inline]
    pub(super) fn left(&self) -> Nanos {
        self.left
    }

    #[inline]
    pub(super) fn next_boundary(&self) -> Time {
        self.timer.next()
    }

    /// Takes `amount`, even if that leaves a debt.
    #[inline]
    pub(super) fn overdraw(&mut self, now: Time, amount: Nanos) {
        self.timer.ensure_started(now);
        self.active = true;
        self.left -= amount;
    }

    /// Takes `wanted`, or what is left.
    #[inline]
    pub(super) fn draw(&mut self, now: Time, wanted: Nanos) -> Nanos {
        let granted = wanted.min(self.left);
        self.overdraw(now, granted);
        granted
    }

    #[inline]
    pub(super) fn give_back(&mut self, amount: Nanos) {
        self.left += amount;
    }

    /// Passes the boundary that is due.
    pub(super) fn refill(&mut self, throttled: bool) {
        self.nr_periods += 1;
        self.nr_throttled += u64::from(throttled);
        self.left = self.capacity.min(self.left + self.quota.unwrap_or_default());
        self.timer.fire(self.active || throttled);
        self.active = throttled;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pool(burst: Nanos) -> Pool {
        let spec = CpuSpec { limit_millicores: Some(500), burst, ..CpuSpec::default() };
        Pool::new(&spec, Phases { period: Nanos::millis(30), tick: Nanos::ZERO })
    }

    #[test]
    fn the_timer_keeps_to_its_grid_and_stops_after_an_idle_period() {
        let mut pool = pool(Nanos::ZERO);
        pool.draw(Time::ZERO - Nanos::millis(250), Nanos::millis(5));
        assert_eq!(pool.next_boundary(), Time::ZERO - Nanos::millis(170));
        pool.refill(false);
        pool.refill(false);
        assert_eq!((pool.next_boundary(), pool.nr_periods), (Time::NEVER, 2));
    }

    #[test]
    fn unused_quota_is_saved_only_up_to_the_burst() {
        for (burst, saved) in [(0, 50), (20, 70), (500, 100)] {
            let mut pool = pool(Nanos::millis(burst));
            pool.draw(Time::ZERO, Nanos::secs(1));
            pool.refill(false);
            pool.refill(false);
            assert_eq!(pool.left(), Nanos::millis(saved));
        }
    }
}
