//! Where one operation's time has gone.

use crate::cpu::SoFar;
use crate::engine::{Nanos, Time};
use crate::measure::{Cause, Spent};

/// An operation's time, booked stretch by stretch. Since nothing else adds time, the causes add up to the latency.
#[derive(Clone, Copy, Debug)]
pub(in crate::sim) struct Account {
    /// Whether the operation arrived in the window, and so counts for the result.
    pub in_window: bool,
    pub arrived: Time,
    /// The time from `arrived` to `booked_to`, by cause.
    pub spent: Spent,
    pub booked_to: Time,
}

/// What a stretch of an operation's time went on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::sim) struct Stretch {
    /// The running and the throttled time of a job on a CPU.
    parts: Option<[(Cause, Nanos); 2]>,
    rest: Cause,
}

impl Stretch {
    #[inline(always)]
    pub(crate) fn of(cause: Cause) -> Self {
        Self { parts: None, rest: cause }
    }

    #[inline(always)]
    pub(crate) fn on_client_cpu(job: SoFar) -> Self {
        Self { parts: Some([(Cause::Cpu, job.cpu), (Cause::CfsThrottled, job.throttled)]), rest: Cause::RunQueue }
    }

    #[inline(always)]
    pub(crate) fn on_server_cpu(job: SoFar) -> Self {
        let parts = [(Cause::ServerCpu, job.cpu), (Cause::ServerCfsThrottled, job.throttled)];
        Self { parts: Some(parts), rest: Cause::ServerRunQueue }
    }

    /// The stretch with its parts cut to fit in `length`. An unfinished job's parts are rounded, and may not.
    pub(crate) fn within(mut self, mut length: Nanos) -> Self {
        for (_, time) in self.parts.iter_mut().flatten() {
            *time = length.min(*time);
            length -= *time;
        }
        self
    }
}

impl Account {
    #[inline(always)]
    pub(crate) fn new(now: Time, in_window: bool) -> Self {
        Self { in_window, arrived: now, spent: Spent::default(), booked_to: now }
    }

    /// Books the time since the last booking.
    #[inline(always)]
    pub(crate) fn book(&mut self, stretch: Stretch, now: Time) {
        let mut rest = now - self.booked_to;
        if let Some(parts) = stretch.parts {
            for (cause, time) in parts {
                self.spent.add(cause, time);
                rest -= time;
            }
        }
        self.spent.add(stretch.rest, rest);
        self.booked_to = now;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn booked(stretch: Stretch, ms: i64) -> Vec<(Cause, f64)> {
        let mut account = Account::new(Time::ZERO, true);
        account.book(stretch, Time::ZERO + Nanos::millis(ms));
        account.spent.means(1.0).into_iter().collect()
    }

    const JOB: SoFar = SoFar { cpu: Nanos::millis(2), throttled: Nanos::millis(5) };

    #[test]
    fn what_a_job_neither_ran_nor_was_throttled_is_its_run_queue() {
        let expected = [(Cause::Cpu, 2.0), (Cause::RunQueue, 3.0), (Cause::CfsThrottled, 5.0)];
        assert_eq!(booked(Stretch::on_client_cpu(JOB), 10), expected);
    }

    #[test]
    fn parts_that_are_cut_to_fit_leave_no_negative_rest() {
        let stretch = Stretch::on_server_cpu(JOB).within(Nanos::millis(6));
        assert_eq!(booked(stretch, 6), [(Cause::ServerCpu, 2.0), (Cause::ServerCfsThrottled, 4.0)]);
    }
}
