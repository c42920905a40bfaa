//! What a request is charged, and the arithmetic of seats times time.

use crate::engine::Nanos;

/// Every request is expected to run for this long, until it has finished.
pub(super) const GUESSED_DURATION: Nanos = Nanos::millis(3);

/// Work and virtual time are counted in units of ten seat-nanoseconds.
pub const UNITS_PER_SEAT_SECOND: f64 = 1e8;

/// A request's work estimate, fixed on arrival.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Work {
    /// Seats for the handler.
    pub initial: u32,
    /// Seats for telling watchers about a write: Kubernetes' *final seats*.
    pub last: u32,
    /// How long the seats stay taken after the handler has returned.
    pub extra: Nanos,
}

impl Work {
    pub const ONE_SEAT: Self = Self { initial: 1, last: 0, extra: Nanos::ZERO };

    /// The seats that the request holds, from start to end.
    #[inline(always)]
    pub fn width(self) -> u32 {
        self.initial.max(self.last)
    }

    /// The work that fair queuing expects.
    #[inline(always)]
    pub fn cost(self) -> u64 {
        let last = if self.last == 0 { 0 } else { units(self.last, self.extra) as u64 };
        u64::from(self.initial) * units(1, GUESSED_DURATION) as u64 + last
    }

    /// The same final work on `seats` seats.
    pub fn spread_over(self, seats: u32) -> Self {
        let nanos = units(self.last, self.extra) as f64 / f64::from(seats) * 10.0;
        Self { initial: self.initial, last: seats, extra: Nanos(nanos as i64) }
    }
}

/// Seats times time, rounded half away from zero.
#[inline(always)]
pub(super) fn units(seats: u32, time: Nanos) -> i64 {
    let product = i64::from(seats).wrapping_mul(time.0);
    product.wrapping_add(if product < 0 { -5 } else { 5 }) / 10
}

/// [`units`] for a fraction of seats, and a time that is not negative.
#[inline(always)]
pub(super) fn fractional_units(seats: f64, nanos: f64) -> u64 {
    // Equal to `f64::round`, which is a library call on baseline x86-64.
    (seats * nanos / 10.0 + 0.5f64.next_down()) as i64 as u64
}
