//! Time-outs. Nearly all are set and never fire, so they are kept out of the agenda: equal delays expire in the order
//! in which they were set, and a plain queue for each delay does.

use std::collections::VecDeque;

use super::world::{Event, World};
use crate::engine::{Nanos, StreamKey, Time};
use crate::measure::Failure;

/// An index into the plan's `timeouts`.
pub type LineId = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Timeout {
    pub of: Limited,
    pub after: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Limited {
    Operation,
    /// One client-go call, with its retries.
    Call,
    /// A request's time in an APF queue.
    QueueWait,
}

/// The pending time-outs of one kind and delay.
pub struct Line {
    timeout: Timeout,
    pending: VecDeque<Pending>,
    scheduled: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Pending {
    at: Time,
    subject: u32,
    /// Tells the subject from a later one in its place with the same deadline, which must wait its own turn.
    key: StreamKey,
}

impl Line {
    pub fn new(timeout: Timeout) -> Self {
        Self { timeout, pending: VecDeque::new(), scheduled: false }
    }
}

impl World<'_> {
    /// Returns when it expires. The subject must note that time, and forget it to call the time-out off.
    #[inline(never)]
    pub fn set_timeout(&mut self, id: LineId, subject: u32) -> Time {
        let line = &mut self.lines[id as usize];
        let at = self.agenda.now() + line.timeout.after;
        if !line.scheduled {
            line.scheduled = true;
            self.agenda.schedule(at, Event::Timeouts(id));
        } else if line.pending.len() == line.pending.capacity() {
            self.drop_called_off(id);
        }
        let pending = Pending { at, ..self.expiry(self.lines[id as usize].timeout.of, subject) };
        self.lines[id as usize].pending.push_back(pending);
        at
    }

    /// Runs only when the line is full, and leaves it at most half full, so it costs a constant for each time-out.
    #[inline(never)]
    fn drop_called_off(&mut self, id: LineId) {
        let line = &mut self.lines[id as usize];
        let (of, mut pending) = (line.timeout.of, std::mem::take(&mut line.pending));
        pending.retain(|&it| self.expiry(of, it.subject) == it);
        pending.reserve(3 * pending.len() + 32);
        self.lines[id as usize].pending = pending;
    }

    /// The time-out that a subject has noted.
    #[inline(always)]
    fn expiry(&self, of: Limited, subject: u32) -> Pending {
        let (at, key) = match of {
            Limited::Operation => (self.fibers[subject].deadline, self.fibers[subject].key),
            Limited::Call => (self.fibers[subject].call.deadline, self.fibers[subject].key),
            Limited::QueueWait => (self.requests[subject].deadline, self.requests[subject].key),
        };
        Pending { at, subject, key }
    }

    pub fn on_timeouts(&mut self, id: LineId) {
        let of = self.lines[id as usize].timeout.of;
        while let Some(pending @ Pending { at, subject, .. }) = self.lines[id as usize].pending.front().copied() {
            let stands = self.expiry(of, subject) == pending;
            if stands && at > self.now() {
                return self.agenda.schedule(at, Event::Timeouts(id));
            }
            self.lines[id as usize].pending.pop_front();
            match of {
                _ if !stands => {}
                Limited::Operation => self.abandon(subject, Failure::TimedOut),
                Limited::Call => self.on_call_timeout(subject),
                Limited::QueueWait => self.on_wait_limit(subject),
            }
        }
        self.lines[id as usize].scheduled = false;
    }
}
