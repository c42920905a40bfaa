//! When Go's monitor thread looks at the Ps.
//!
//! It sleeps while the process is idle. Once woken it polls fast for about 4 ms, then backs off to 10 ms. It acts only
//! on what it has seen for 10 ms, so of the fast visits only the last matters.

use crate::engine::{Nanos, Time};

const FIRST_VISIT: Nanos = Nanos::micros(4_400);
const PAUSE: Nanos = Nanos::micros(10_060);
/// Sysmon polls the network if nobody has for this long.
pub(super) const POLL_AFTER: Nanos = Nanos::millis(10);

#[derive(Clone, Debug)]
pub(super) struct Sysmon {
    next_visit: Time,
    last_visit: Option<Time>,
}

impl Sysmon {
    pub(super) const ASLEEP: Self = Self { next_visit: Time::NEVER, last_visit: None };

    #[inline]
    pub(super) fn woken(now: Time) -> Self {
        Self { next_visit: now + FIRST_VISIT, last_visit: None }
    }

    #[inline]
    pub(super) fn next_visit(&self) -> Time {
        self.next_visit
    }

    /// Sysmon is in the container, so it is throttled with the rest.
    pub(super) fn postpone(&mut self, until: Time) {
        self.next_visit = until;
    }

    /// Makes the visit that is due, and returns the time of the one before.
    pub(super) fn visit(&mut self) -> Option<Time> {
        let now = self.next_visit;
        self.next_visit = now + PAUSE;
        self.last_visit.replace(now)
    }
}
