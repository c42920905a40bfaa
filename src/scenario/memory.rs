//! The memory that a run will need, and the budget that it must fit in.

use super::Model;

/// Bytes for each part of a model: what was measured, and half as much again, since lists grow by doubling.
pub(super) mod bytes {
    pub(crate) const REPLICA: f64 = 150.0;
    pub(crate) const CONTAINER: f64 = 1_400.0;
    /// A task, a lease or one copy of an informer, in one replica.
    pub(crate) const TASK: f64 = 150.0;
    /// An API call of one replica, with its flow.
    pub(crate) const CALL: f64 = 100.0;
    pub(crate) const LOOP_CLIENT: f64 = 70.0;
    /// A key of a cache or of a work queue, or a P.
    pub(crate) const KEY: f64 = 24.0;
    /// One of a level's queues on one instance, their number rounded up to a power of two.
    pub(crate) const QUEUE: f64 = 36.0;
    pub(crate) const OPERATION: f64 = 500.0;
    /// A task's program and meters, and those of each API call in it, whatever the number of replicas.
    pub(crate) const TASK_METERS: f64 = 12_000.0;
    pub(crate) const CALL_METERS: f64 = 4_000.0;
    /// A task's figures in one run's result; and their means and intervals over several, also as text.
    pub(crate) const FIGURES: f64 = 1_600.0;
    pub(crate) const INTERVALS: f64 = 36_000.0;
}

/// The most operations that a run keeps in progress. Past it, the run stops. It is a little under a power of two,
/// so that the last few do not double their list.
pub(crate) const MAX_IN_PROGRESS: u32 = 1_000_000;
/// What they then take.
pub(crate) const BACKLOG_BYTES: f64 = MAX_IN_PROGRESS as f64 * bytes::OPERATION;

/// The memory that runs may use. A failed allocation aborts the process, so it is better to refuse a scenario first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MemoryBudget {
    bytes: f64,
}

impl MemoryBudget {
    pub const UNLIMITED: Self = Self::of_bytes(f64::INFINITY);

    pub const fn of_bytes(bytes: f64) -> Self {
        Self { bytes }
    }

    pub fn holds(self, bytes: f64) -> bool {
        bytes <= self.bytes
    }
}

/// The bytes that one run needs, beside the results of so many runs and so many summaries with intervals.
pub(crate) fn bytes_with_results(model: &Model, results: usize, summaries: usize) -> f64 {
    let per_task = results as f64 * bytes::FIGURES + summaries as f64 * bytes::INTERVALS;
    model.memory_bytes + model.tasks.len() as f64 * per_task
}
