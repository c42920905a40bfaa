//! The memory that a run will need, and how much of it this process can have.

use std::hint::black_box;
use std::sync::LazyLock;

use super::Model;
use crate::source::{Diagnostic, Result};
use crate::units::gigabytes;

/// Bytes for each part of a model: what was measured, and half as much again, since lists grow by doubling.
pub(super) mod bytes {
    pub const REPLICA: f64 = 150.0;
    pub const CONTAINER: f64 = 1_400.0;
    /// A task, a lease or one copy of an informer, in one replica.
    pub const TASK: f64 = 150.0;
    /// An API call of one replica, with its flow.
    pub const CALL: f64 = 100.0;
    pub const LOOP_CLIENT: f64 = 70.0;
    /// A key of a cache or of a work queue, or a P.
    pub const KEY: f64 = 24.0;
    /// One of a level's queues on one instance, their number rounded up to a power of two.
    pub const QUEUE: f64 = 36.0;
    pub const OPERATION: f64 = 500.0;
    /// A task's program and meters, and those of each API call in it, whatever the number of replicas.
    pub const TASK_METERS: f64 = 12_000.0;
    pub const CALL_METERS: f64 = 4_000.0;
    /// A task's figures in one run's result; and their means and intervals over several, also as text.
    pub const FIGURES: f64 = 1_600.0;
    pub const INTERVALS: f64 = 36_000.0;
}

/// The most operations that a run keeps in progress. Past it, the run stops. It is a little under a power of two,
/// so that the last few do not double their list.
pub const MAX_IN_PROGRESS: u32 = 1_000_000;
/// What they then take.
pub const BACKLOG_BYTES: f64 = MAX_IN_PROGRESS as f64 * bytes::OPERATION;

impl Model {
    /// Fails unless there is room for one run beside the results of so many, and so many summaries with intervals.
    pub fn check_room_for(&self, results: usize, summaries: usize) -> Result<()> {
        let (tasks, kept) = (self.tasks.len(), results as f64 * bytes::FIGURES + summaries as f64 * bytes::INTERVALS);
        let needed = self.memory_bytes + tasks as f64 * kept;
        fits(needed).then_some(()).ok_or_else(|| {
            let needs = format!("{results} runs of {tasks} tasks would need about {}", gigabytes(needed));
            Diagnostic::error(format!("{needs}; the system grants this process less"))
                .help("make fewer runs, or write workloads that are alike as `replicas` of one")
        })
    }
}

/// Whether the system would grant this much more at this moment. No page is touched.
pub fn is_granted(bytes: f64) -> bool {
    black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes as usize).is_ok()
}

/// Whether the process can have this much in all. A failed allocation aborts, so it is better to ask first.
pub fn fits(bytes: f64) -> bool {
    const SURELY: f64 = 50e6;
    // Asked once, so that the answer does not change while runs hold memory.
    static ROOM: LazyLock<f64> = LazyLock::new(|| {
        let falling = std::iter::successors(Some(256e9), |size| Some(size * 0.95));
        falling.take_while(|&size| size > SURELY).find(|&size| is_granted(size)).unwrap_or(SURELY)
    });
    bytes <= SURELY || bytes <= *ROOM
}
