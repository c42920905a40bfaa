//! A Poisson rate that ramps move in straight lines.

use crate::engine::{Nanos, Time};
use crate::model::{Arrival, ChangeAction, Model, Role, TaskId};

/// Arrivals per second over time.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rate {
    /// The corners of the line, in order of time. It is level before the first and after the last.
    corners: Vec<(Time, f64)>,
    /// The time of the last corner, unless the rate ends at zero, and the nanoseconds between arrivals from then on.
    steady_from: Time,
    final_gap: f64,
}

impl Rate {
    pub(crate) fn of(model: &Model, task: TaskId) -> Self {
        let Role::Steps(job) = &model.tasks[task].role else { return Self::default() };
        let Some(Arrival::Poisson { per_second }) = job.arrival else { return Self::default() };
        let ramps = model.changes.iter().filter_map(|change| match change.action {
            ChangeAction::Ramp { task: ramped, per_second, over } if ramped == task => {
                Some((change.at, per_second, over))
            }
            _ => None,
        });
        Self::new(per_second, ramps)
    }

    /// A ramp that begins during another cuts that one short.
    fn new(first: f64, ramps: impl Iterator<Item = (Time, f64, Nanos)>) -> Self {
        let mut corners: Vec<(Time, f64)> = Vec::new();
        for (at, to, over) in ramps {
            let from = match corners[..] {
                [] => first,
                [.., start, end] if end.0 > at => between(start, end, at),
                [.., (_, last)] => last,
            };
            corners.retain(|&(time, _)| time <= at);
            corners.extend([(at, from), (at + over, to)]);
        }
        let (last, rate) = corners.last().copied().unwrap_or((Time(i64::MIN), first));
        Self { corners, steady_from: if rate > 0.0 { last } else { Time::NEVER }, final_gap: 1e9 / rate }
    }

    /// When `expected` more arrivals are due, counting from `now`.
    #[inline(always)]
    pub(crate) fn after(&self, now: Time, expected: f64) -> Time {
        if now < self.steady_from {
            return self.after_ramping(now, expected);
        }
        now + Nanos::from_f64(expected * self.final_gap)
    }

    #[cold]
    fn after_ramping(&self, mut now: Time, mut expected: f64) -> Time {
        let next = self.corners.partition_point(|&(time, _)| time <= now);
        let Some(&ahead) = self.corners.get(next) else { return Time::NEVER };
        let mut rate = if next == 0 { ahead.1 } else { between(self.corners[next - 1], ahead, now) };
        for &(until, then) in &self.corners[next..] {
            let seconds = (until - now).as_secs();
            let due = (rate + then) / 2.0 * seconds;
            if due > expected {
                // Solves rate × t + slope × t² / 2 = expected, in the form that is stable at a slope of zero.
                let slope = (then - rate) / seconds;
                return now + Nanos::from_secs(2.0 * expected / (rate + (rate * rate + 2.0 * slope * expected).sqrt()));
            }
            now = until;
            rate = then;
            expected -= due;
        }
        self.after(now, expected)
    }
}

fn between((start, from): (Time, f64), (end, to): (Time, f64), at: Time) -> f64 {
    from + (to - from) * (at - start).as_secs() / (end - start).as_secs()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(secs: i64) -> Time {
        Time::ZERO + Nanos::secs(secs)
    }

    #[test]
    fn arrivals_follow_the_area_under_the_line() {
        let rate = Rate::new(1.0, [(at(10), 3.0, Nanos::secs(10))].into_iter());
        assert_eq!([5.0, 17.5, 30.0, 36.0].map(|expected| rate.after(at(0), expected)), [5, 15, 20, 22].map(at));
    }

    #[test]
    fn a_ramp_starts_where_the_last_one_had_got_to() {
        let rate = Rate::new(0.0, [(at(0), 10.0, Nanos::secs(10)), (at(4), 0.0, Nanos::secs(2))].into_iter());
        assert_eq!([8.0, 11.0, 12.5].map(|expected| rate.after(at(-5), expected)), [at(4), at(5), Time::NEVER]);
    }
}
