//! What a random draw is for.

use crate::engine::StreamKey;

/// Each purpose has its own stream below the key of an operation or a request.
///
/// Changing a number changes every result. The numbers from [`Draw::FIRST_INSTRUCTION`] upwards belong to a program's
/// instructions, so a new purpose takes the next number downwards from `u64::MAX`.
#[derive(Clone, Copy)]
#[repr(u64)]
pub(super) enum Draw {
    Step = 0,
    Cpu = 1,
    Webhook = 2,
    HandOff = 3,
    Connection = 4,
    /// Which replica hears of a write.
    Listener = 5,
    /// The time until the next operation.
    Gap = 6,
    /// The key of the next operation.
    Successor = 7,
    /// The operation's key in a work queue.
    QueueKey = 8,
    EtcdMember = u64::MAX,
}

impl Draw {
    pub(super) const FIRST_INSTRUCTION: u64 = 9;

    #[inline(always)]
    pub(super) fn of(self, key: StreamKey) -> StreamKey {
        key.child(self as u64)
    }
}
