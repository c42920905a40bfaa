//! A token bucket whose balance may go negative, so that callers take their turns in order.

use crate::engine::{Nanos, Time};
use crate::model::Bucket;

/// It starts full.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct TokenBucket {
    /// When it will be full again if nobody takes another token.
    full_at: Option<Time>,
}

impl TokenBucket {
    /// Takes a token, and says when it may be used.
    pub(super) fn take(&mut self, bucket: Bucket, now: Time) -> Time {
        self.take_by(bucket, now, Time::NEVER).unwrap_or(Time::NEVER)
    }

    /// Takes a token only if it may be used by `latest`.
    pub(super) fn take_by(&mut self, bucket: Bucket, now: Time, latest: Time) -> Option<Time> {
        let interval = Nanos::from_secs(1.0 / bucket.qps);
        let refilled = self.full_at.map_or(now, |at| at.max(now));
        let turn = now.max(refilled - interval.scaled(f64::from(bucket.burst - 1)));
        (turn <= latest).then(|| {
            self.full_at = Some(Time::NEVER.min(refilled + interval));
            turn
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONTROLLER: Bucket = Bucket { qps: 20.0, burst: 30 };

    #[test]
    fn a_burst_leaves_at_once_and_the_rest_at_the_rate() {
        let mut bucket = TokenBucket::default();
        let turns: Vec<_> = (0..200).map(|_| bucket.take(CONTROLLER, Time::ZERO).as_secs()).collect();
        assert_eq!([turns[29], turns[30], turns[199]], [0.0, 0.05, 8.5]);
    }

    #[test]
    fn a_caller_who_cannot_wait_takes_no_token() {
        let mut bucket = TokenBucket::default();
        let taken = (0..100).filter_map(|_| bucket.take_by(CONTROLLER, Time::ZERO, Time::ZERO)).count();
        assert_eq!((taken, bucket.take(CONTROLLER, Time::ZERO).as_secs()), (30, 0.05));
    }
}
