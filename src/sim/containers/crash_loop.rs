//! How long the kubelet keeps a container down after it has been killed, for whatever reason.

use super::Containers;
use crate::engine::{Backoff, Nanos, Time};
use crate::sim::ids::ContainerId;

const BACKOFF: Backoff = Backoff { first: Nanos::secs(10), longest: Nanos::secs(300) };
/// The back-off starts afresh once a container has gone this long without a kill.
const RESETS_AFTER: Nanos = Nanos::secs(600);

/// The kills in a row, and when the container started after the last.
#[derive(Clone, Copy, Default)]
pub(super) struct CrashLoop {
    kills: u32,
    restarted: Time,
}

impl Containers {
    /// Counts a kill, and returns the time until the next start.
    pub(crate) fn back_off(&mut self, id: ContainerId, now: Time) -> Nanos {
        let record = self.crash_loops.entry(id).or_default();
        let earlier = if now - record.restarted > RESETS_AFTER { 0 } else { record.kills };
        let down = BACKOFF.after(earlier);
        *record = CrashLoop { kills: earlier + 1, restarted: now + down };
        down
    }
}
