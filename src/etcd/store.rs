//! A member's store. It applies writes one at a time, and closes from time to time to commit them to its disk.

use super::disk::Disk;
use crate::engine::{Nanos, StreamKey, Time};

/// From the end of a commit, or from a look that found nothing to commit, until the next look.
const COMMIT_PERIOD: Nanos = Nanos::millis(100);
const APPLY: Nanos = Nanos::micros(23);

pub(super) struct Store {
    next_look: Time,
    closed_until: Time,
    busy_until: Time,
    /// The bytes that have been applied since the last commit. None without any write.
    uncommitted: Option<u64>,
}

impl Store {
    pub(super) fn new(now: Time, phase: StreamKey) -> Self {
        let next_look = now + phase.between(Nanos::ZERO, COMMIT_PERIOD);
        Self { next_look, closed_until: now, busy_until: now, uncommitted: None }
    }

    /// Now, unless a commit is in progress. Looks that have passed are caught up with here.
    pub(super) fn opens_at(&mut self, now: Time, disk: &mut Disk) -> Time {
        if let Some(bytes) = self.uncommitted.take_if(|_| self.next_look <= now) {
            let first_sync = disk.sync(self.next_look + disk.time_to_write(bytes));
            self.closed_until = disk.sync(first_sync);
            self.next_look = self.closed_until + COMMIT_PERIOD;
        }
        if self.next_look <= now {
            self.next_look += COMMIT_PERIOD * ((now - self.next_look).0 / COMMIT_PERIOD.0 + 1);
        }
        self.closed_until.max(now)
    }

    /// Returns when the write has been applied.
    pub(super) fn apply(&mut self, now: Time, bytes: u64, disk: &mut Disk) -> Time {
        self.busy_until = self.opens_at(now, disk).max(self.busy_until) + APPLY;
        self.uncommitted = Some(self.uncommitted.unwrap_or(0).saturating_add(bytes));
        self.busy_until
    }
}
