//! The ways in which a client may sleep after a 429.

use crate::engine::{Nanos, Time};
use crate::import::audit::{Fate, Record};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Backoff {
    /// Seconds, whatever the server says.
    Fixed(u8),
    RetryAfter {
        at_most: u8,
    },
}

impl Backoff {
    pub(super) const NONE: Self = Self::Fixed(0);

    /// Those that are tried on a client, the most usual first.
    pub(super) fn candidates() -> impl Iterator<Item = Self> {
        const SECONDS: [u8; 10] = [32, 30, 16, 10, 8, 5, 4, 3, 2, 1];
        SECONDS.map(|at_most| Self::RetryAfter { at_most }).into_iter().chain(SECONDS.map(Self::Fixed))
    }

    /// The sleep after this request's answer.
    pub(super) fn after(self, request: &Record) -> Nanos {
        Nanos::secs(i64::from(match (self, request.fate) {
            (Self::RetryAfter { at_most }, Fate::Rejected { retry_after }) => retry_after.min(at_most),
            (Self::Fixed(seconds), Fate::Rejected { .. }) => seconds,
            _ => 0,
        }))
    }

    /// When the sender of this request is ready to send again.
    pub(super) fn ready(self, request: &Record) -> Time {
        request.end() + self.after(request)
    }
}
