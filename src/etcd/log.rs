//! A member's log. It works in turns, one at a time, and each turn takes everything that is waiting.

use super::disk::Disk;
use crate::engine::Time;

/// Numbers everything that joins any log, in order.
pub(super) type Ticket = u64;

#[derive(Clone, Copy)]
pub(super) struct Turn {
    pub start: Time,
    pub end: Time,
    first: Ticket,
    /// Whether the log was busy when the first ticket joined.
    has_waited: bool,
    /// A turn without a write takes no time.
    has_sync: bool,
}

const LONG_AGO: Turn =
    Turn { start: Time(i64::MIN / 2), end: Time(i64::MIN / 2), first: 0, has_waited: false, has_sync: false };

/// The last three turns, of which only the last may have yet to start.
pub(super) struct Log([Turn; 3]);

impl Default for Log {
    fn default() -> Self {
        Self([LONG_AGO; 3])
    }
}

impl Log {
    /// Waits for the next turn, which syncs these bytes if there are any. An idle log begins with the first message
    /// of a batch, so the others wait even though they were sent with it.
    pub(super) fn join(&mut self, now: Time, ticket: Ticket, bytes: Option<u64>, disk: &mut Disk) {
        let [_, previous, last] = self.0;
        if last.start < now || !last.has_waited {
            let start = last.end.max(now);
            self.0 =
                [previous, last, Turn { start, end: start, first: ticket, has_waited: start > now, has_sync: false }];
        }
        if let (Some(bytes), [.., turn]) = (bytes, &mut self.0) {
            let synced = if std::mem::replace(&mut turn.has_sync, true) { turn.end } else { disk.sync(turn.start) };
            turn.end = Time::NEVER.min(synced + disk.time_to_write(bytes));
        }
    }

    /// The turn that took this ticket. One that the log has forgotten is over.
    pub(super) fn turn_of(&self, ticket: Ticket) -> &Turn {
        self.0.iter().rfind(|turn| turn.first <= ticket).unwrap_or(&LONG_AGO)
    }
}
