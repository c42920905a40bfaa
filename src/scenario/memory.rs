//! The memory that a run will need, and how much of it this process can have.

use std::hint::black_box;
use std::sync::LazyLock;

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
    /// One of a level's queues, on one instance.
    pub const QUEUE: f64 = 16.0;
    pub const OPERATION: f64 = 500.0;
}

/// The most operations that a run keeps in progress. Past it, the run stops.
pub const MAX_IN_PROGRESS: usize = 1 << 20;
/// What they then take.
pub const BACKLOG_BYTES: f64 = MAX_IN_PROGRESS as f64 * bytes::OPERATION;

/// Whether the system would grant this much. A failed allocation aborts, so it is better to ask first.
pub fn fits(bytes: f64) -> bool {
    const SURELY: f64 = 50e6;
    // Asked once, so that the answer does not change while runs hold memory. No page is touched.
    static ROOM: LazyLock<f64> = LazyLock::new(|| {
        let is_granted = |&size: &f64| black_box(&mut Vec::<u8>::new()).try_reserve_exact(size as usize).is_ok();
        let falling = std::iter::successors(Some(256e9), |size| Some(size * 0.95));
        falling.take_while(|&size| size > SURELY).find(is_granted).unwrap_or(SURELY)
    });
    bytes <= SURELY || bytes <= *ROOM
}
