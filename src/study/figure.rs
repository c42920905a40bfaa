//! The figures by which a client's lot is told.

use serde::{Deserialize, Serialize};

use crate::measure::{Outcome, TaskOutcome};
use crate::scenario::{Model, Role, Task};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Figure {
    P50Ms,
    P99Ms,
    FailedShare,
    /// Of the attempts, those answered 429.
    ThrottledShare,
    OkPerSecond,
    LeasesLost,
    /// An informer's longest stretch without a cache.
    UnsyncedS,
}

impl Figure {
    pub const ALL: [Self; 7] = [
        Self::P50Ms,
        Self::P99Ms,
        Self::FailedShare,
        Self::ThrottledShare,
        Self::OkPerSecond,
        Self::LeasesLost,
        Self::UnsyncedS,
    ];

    /// None where the run has no such task, or the task no such figure.
    pub fn of(self, run: &Outcome, task: &str) -> Option<f64> {
        let task: &TaskOutcome = run.tasks.get(task)?;
        match self {
            Self::P50Ms => task.latency_ms.p50,
            Self::P99Ms => task.latency_ms.p99,
            Self::FailedShare => (task.started.0 > 0.0).then(|| task.failed_share()),
            Self::ThrottledShare => (task.attempts.0 > 0.0).then(|| task.throttled_share()),
            // More renewals, probes and relists are no gain.
            Self::OkPerSecond => (task.lease.is_none() && task.informer.is_none() && task.probe.is_none())
                .then(|| task.ok.0 / run.duration_s),
            Self::LeasesLost => task.lease.map(|lease| lease.lost.0),
            // One that never synced counts as the whole window.
            Self::UnsyncedS => task.informer.map(|informer| informer.all_synced_after_s.unwrap_or(run.duration_s)),
        }
    }

    /// Whether a task of this kind can have the figure at all.
    pub fn suits(self, task: &Task) -> bool {
        match self {
            Self::P50Ms | Self::P99Ms | Self::FailedShare | Self::ThrottledShare => true,
            Self::OkPerSecond => matches!(task.role, Role::Steps(_)) && task.probe().is_none(),
            Self::LeasesLost => matches!(task.role, Role::LeaderElection(_) | Role::NodeLease(_)),
            Self::UnsyncedS => matches!(task.role, Role::Informer(_)),
        }
    }

    pub fn is_latency(self) -> bool {
        matches!(self, Self::P50Ms | Self::P99Ms)
    }

    pub fn more_is_better(self) -> bool {
        self == Self::OkPerSecond
    }

    /// Whether a difference is too small to act on, however certain it is.
    pub fn is_slight(self, before: f64, difference: f64) -> bool {
        let least = if matches!(self, Self::FailedShare | Self::ThrottledShare) { 0.001 } else { 0.0 };
        difference.abs() < (0.02 * before).max(least)
    }
}

/// The tasks that a reader looks at first: those with a latency objective, then leases, then the rest.
pub fn foremost_tasks(model: &Model) -> Vec<&Task> {
    let rank = |task: &&Task| match (&task.objective, &task.role) {
        (Some(wanted), _) if wanted.bounds_latency() => 0,
        (Some(_), Role::LeaderElection(_) | Role::NodeLease(_)) => 1,
        (Some(_), Role::Steps(_)) => 2,
        (None, _) => 3,
        (Some(_), Role::Informer(_)) => 4,
    };
    let mut tasks: Vec<_> = model.tasks.iter().collect();
    tasks.sort_by_key(rank);
    tasks
}

/// 0 if every objective is met. Each miss adds at least 1, and more the farther off it is, so that a search can tell
/// that it is getting closer.
pub(super) fn shortfall(run: &Outcome) -> f64 {
    run.misses.iter().fold(0.0, |sum, miss| sum + 1.0 + miss.objective.excess(miss.observed, miss.limit))
}
