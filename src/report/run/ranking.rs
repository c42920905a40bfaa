//! Which tasks and levels to show, where there is no room for all.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::engine::Nanos;
use crate::measure::Outcome;

/// The tasks. If there are more than `room`, the worst come first: those that missed an objective, those that failed
/// most, the slowest. Otherwise they keep the scenario's order, so that two runs can be read side by side.
pub(super) fn tasks(outcome: &Outcome, room: usize) -> Vec<&str> {
    let missed: BTreeSet<_> = outcome.misses.iter().map(|miss| &miss.subject).collect();
    let mut tasks: Vec<_> = outcome.tasks.iter().collect();
    if tasks.len() > room {
        tasks.sort_by_key(|(name, task)| {
            let failed_percent = (task.failed_share() * 100.0).ceil() as u8;
            Reverse((missed.contains(name), failed_percent, task.latency_ms.p99.map(Nanos::from_millis)))
        });
    }
    tasks.into_iter().map(|(name, _)| name.as_str()).collect()
}

/// The levels that had traffic. If there are more than `room`, the worst come first: those that rejected most, those
/// that kept it waiting longest, the busiest.
pub(super) fn levels(outcome: &Outcome, room: usize) -> Vec<&str> {
    let mut levels: Vec<_> = outcome.levels.iter().filter(|(_, level)| level.had_traffic()).collect();
    if levels.len() > room {
        levels.sort_by_key(|(_, level)| {
            let wait = level.wait_ms.p99.map(Nanos::from_millis);
            Reverse((level.rejected.total().ceil() as u64, wait, level.dispatched.0 as u64))
        });
    }
    levels.into_iter().map(|(name, _)| name.as_str()).collect()
}
