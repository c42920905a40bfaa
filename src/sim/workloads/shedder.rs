//! Load shedding: which arrivals a task refuses at once.

use super::bucket::TokenBucket;
use crate::engine::{Nanos, Time};
use crate::model::Shed;

#[derive(Default)]
pub(super) struct Shedder {
    admissions: TokenBucket,
    /// A mean of latencies in which old ones fade, and which falls to zero when no new ones come.
    latency_sum: f64,
    weight: f64,
    last_latency_at: Option<Time>,
}

impl Shedder {
    /// When an arrival may start. None if it is shed.
    pub(super) fn admit(&mut self, shed: Shed, now: Time) -> Option<Time> {
        match shed {
            Shed::Rate { bucket, max_wait } => self.admissions.take_by(bucket, now, now + max_wait),
            Shed::Latency { above, half_life, always_admit } => {
                let reserved = always_admit.and_then(|bucket| self.admissions.take_by(bucket, now, now));
                let mean = Nanos::from_f64(self.latency_sum / self.weight * self.fading(half_life, now));
                reserved.or((mean < above).then_some(now))
            }
        }
    }

    pub(super) fn note_latency(&mut self, shed: Shed, latency: Nanos, now: Time) {
        let Shed::Latency { half_life, .. } = shed else { return };
        let fading = self.fading(half_life, now);
        self.latency_sum = self.latency_sum * fading + latency.0 as f64;
        self.weight = self.weight * fading + 1.0;
        self.last_latency_at = Some(now);
    }

    fn fading(&self, half_life: Nanos, now: Time) -> f64 {
        self.last_latency_at.map_or(0.0, |at| 0.5f64.powf((now - at).as_secs() / half_life.as_secs()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Bucket;

    fn at(ms: i64) -> Time {
        Time::ZERO + Nanos::millis(ms)
    }

    #[test]
    fn a_rate_delays_arrivals_up_to_the_longest_wait_and_sheds_the_rest() {
        let shed = Shed::Rate { bucket: Bucket { qps: 10.0, burst: 1 }, max_wait: Nanos::millis(200) };
        let mut shedder = Shedder::default();
        assert_eq!([(); 4].map(|()| shedder.admit(shed, at(0))), [Some(at(0)), Some(at(100)), Some(at(200)), None]);
    }

    #[test]
    fn a_high_latency_sheds_until_it_has_faded() {
        let shed = Shed::Latency { above: Nanos::millis(100), half_life: Nanos::secs(1), always_admit: None };
        let mut shedder = Shedder::default();
        shedder.note_latency(shed, Nanos::millis(400), at(0));
        assert_eq!([1_990, 2_010].map(|ms| shedder.admit(shed, at(ms))), [None, Some(at(2_010))]);
    }
}
