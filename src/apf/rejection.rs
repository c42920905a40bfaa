//! Why APF answers 429, and when it tells the client to come back.

use std::collections::VecDeque;

use crate::engine::{Nanos, Time};

const MAX_SECONDS: i64 = 32;

/// Why a request was answered 429.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    QueueFull,
    TimeOut,
    ConcurrencyLimit,
}

impl Reason {
    /// As in the `reason` label of `apiserver_flowcontrol_rejected_requests_total`.
    pub fn name(self) -> &'static str {
        match self {
            Self::QueueFull => "queue-full",
            Self::TimeOut => "time-out",
            Self::ConcurrencyLimit => "concurrency-limit",
        }
    }
}

/// How long a request may wait in a queue, given the time that the server allows for all of it.
#[inline]
pub fn wait_limit(deadline: Nanos) -> Nanos {
    (deadline / 4).min(Nanos::secs(60))
}

/// One level's `Retry-After`. It doubles while rejections keep coming, and falls slowly when they are rare.
///
/// Time 0 is taken to be a whole second of the wall clock.
#[derive(Clone, Debug)]
pub struct RetryAfter {
    seconds: i64,
    last_doubling: i64,
    /// Each recent second that had rejections, and how many.
    drops: VecDeque<(i64, i64)>,
}

impl Default for RetryAfter {
    fn default() -> Self {
        Self { seconds: 1, last_doubling: i64::MIN, drops: VecDeque::new() }
    }
}

impl RetryAfter {
    /// Records a rejection, and returns the header that it carries.
    #[inline]
    pub fn reject(&mut self, now: Time) -> Nanos {
        let second = now.0.div_euclid(Nanos::secs(1).0);
        match self.drops.back_mut() {
            Some((latest, count)) if *latest == second => *count += 1,
            _ => self.start(second),
        }
        Nanos::secs(self.seconds)
    }

    fn start(&mut self, second: i64) {
        while self.drops.pop_front_if(|(at, _)| *at < second - MAX_SECONDS).is_some() {}
        let since = second - self.seconds;
        let recent: i64 = self.drops.iter().filter(|(at, _)| *at >= since).map(|(_, count)| count).sum();
        if recent >= 3 * self.seconds && self.last_doubling <= since {
            self.seconds = (2 * self.seconds).min(MAX_SECONDS);
            self.last_doubling = second;
        } else if recent < self.seconds && self.seconds > 1 {
            self.seconds -= 1;
        }
        self.drops.push_back((second, 1));
    }
}
