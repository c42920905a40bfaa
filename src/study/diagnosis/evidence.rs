//! Where the time of a task's operations went, and which cause stands out.

use serde::Serialize;

use crate::measure::{Cause, Causes, TaskOutcome, main_cause, share};

/// A delay is named ahead of the work itself once it is this share of the time.
pub(super) const NOTABLE: f64 = 0.2;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Evidence {
    pub operations: Operations,
    pub cause: Cause,
    /// The cause's share of those operations' time.
    pub share: f64,
    /// Whether they also waited long to start. `share` then covers only the time after their start.
    pub once_started: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Operations {
    Failed,
    Slowest,
    /// All that succeeded.
    All,
}

impl Operations {
    /// These operations, unless the task has none of them and has others.
    pub(super) fn or_others_of(self, task: &TaskOutcome) -> Self {
        match self {
            Self::Failed if task.failed() == 0.0 => Self::Slowest,
            _ if task.ok.0 == 0.0 && task.failed() > 0.0 => Self::Failed,
            _ => self,
        }
    }

    /// The mean time of these operations, by cause.
    pub(super) fn causes(self, task: &TaskOutcome) -> Causes {
        match self {
            Self::Failed => task.failed_ms.clone(),
            Self::Slowest => task.slowest_ms.clone(),
            Self::All => task.causes(),
        }
    }
}

impl Evidence {
    /// What delayed these operations most, or else what they mostly worked on. None if they took no time.
    pub(super) fn of(task: &TaskOutcome, operations: Operations) -> Option<Self> {
        let all = operations.causes(task);
        let started = only(&all, |cause| cause != Cause::WorkerQueue);
        let queued = share_of(&all, Cause::WorkerQueue) >= NOTABLE;
        let delay = largest(&only(&started, |cause| !is_work(cause)));
        // Operations queue because the workers are slow, so what slows the workers comes first.
        let cause = delay
            .filter(|&cause| share_of(&started, cause) >= NOTABLE)
            .or(queued.then_some(Cause::WorkerQueue))
            .or(largest(&all))?;
        let once_started = queued && cause != Cause::WorkerQueue;
        let share = share_of(if once_started { &started } else { &all }, cause);
        Some(Self { operations, cause, share, once_started })
    }
}

/// Whether an operation would spend this time even if it had every queue and CPU to itself.
pub(super) fn is_work(cause: Cause) -> bool {
    matches!(cause, Cause::Cpu | Cause::Wait | Cause::ServerCpu | Cause::ServerWait | Cause::Transfer)
}

/// The time of all of a task's operations that went to the apiserver's handlers, by cause.
pub(super) fn server_time(task: &TaskOutcome) -> Causes {
    use Cause::{ServerCfsThrottled, ServerCpu, ServerRunQueue, ServerWait, ServerWebhook, Transfer};
    let succeeded = task.causes();
    let total = |cause| task.ok.0 * ms(&succeeded, cause) + task.failed() * ms(&task.failed_ms, cause);
    [ServerCpu, ServerRunQueue, ServerCfsThrottled, ServerWait, ServerWebhook, Transfer]
        .map(|cause| (cause, total(cause)))
        .into()
}

pub(super) fn ms(causes: &Causes, cause: Cause) -> f64 {
    causes.get(&cause).copied().unwrap_or_default()
}

pub(super) fn share_of(causes: &Causes, cause: Cause) -> f64 {
    share(ms(causes, cause), causes.values().sum())
}

fn largest(causes: &Causes) -> Option<Cause> {
    main_cause(causes).map(|(cause, _)| cause)
}

fn only(causes: &Causes, keep: impl Fn(Cause) -> bool) -> Causes {
    causes.iter().map(|(&cause, &ms)| (cause, ms)).filter(|&(cause, _)| keep(cause)).collect()
}
