//! Why a run ended early.

use crate::model::TaskId;

/// A limit of the simulator that a run has hit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// Events went on without any time passing.
    TimeStoodStill,
    TooManyEvents {
        limit: u64,
    },
    /// Too many operations were in progress when another of this task arrived.
    TooManyOperations {
        task: TaskId,
    },
    ByObserver,
    Interrupted,
}
