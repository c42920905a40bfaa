//! Time-outs. Nearly all are set and never fire, so they are kept out of the agenda: time-outs of equal length expire
//! in the order in which they were set, and a plain queue for each length is enough.

use std::collections::VecDeque;

use super::{Agenda, IdVec, Nanos, StreamKey, Time, ids};

ids! {
    /// A length of time-out.
    TimeoutId;
}

/// The pending time-outs of one kind of subject `S`.
///
/// A subject notes when its time-out expires, and calls it off by forgetting that. The `noted` argument of each method
/// looks up what a subject has noted, with a key that tells the subject from a later one in its slot.
pub(crate) struct Timeouts<S, E> {
    queues: IdVec<TimeoutId, TimeoutQueue<S>>,
    /// The event on which the owner must call [`Self::poll`].
    event: fn(TimeoutId) -> E,
}

struct TimeoutQueue<S> {
    length: Nanos,
    pending: VecDeque<(S, (Time, StreamKey))>,
    is_scheduled: bool,
}

impl<S: Copy, E: Copy + Default> Timeouts<S, E> {
    pub(crate) fn new(lengths: impl IntoIterator<Item = Nanos>, event: fn(TimeoutId) -> E) -> Self {
        let queue = |length| TimeoutQueue { length, pending: VecDeque::new(), is_scheduled: false };
        Self { queues: lengths.into_iter().map(queue).collect(), event }
    }

    /// Returns what the subject must note.
    #[inline(never)]
    pub(crate) fn set(
        &mut self,
        id: TimeoutId,
        subject: S,
        agenda: &mut Agenda<E>,
        noted: impl Fn(S) -> (Time, StreamKey),
    ) -> Time {
        let queue = &mut self.queues[id];
        let at = agenda.now() + queue.length;
        if !queue.is_scheduled {
            queue.is_scheduled = true;
            agenda.schedule(at, (self.event)(id));
        } else if queue.pending.len() == queue.pending.capacity() {
            // This leaves the queue at most a quarter full, so it costs a constant for each time-out.
            queue.pending.retain(|&(subject, timeout)| noted(subject) == timeout);
            queue.pending.reserve(3 * queue.pending.len() + 32);
        }
        queue.pending.push_back((subject, (at, noted(subject).1)));
        at
    }

    /// The next subject whose time-out has expired. Call it until it returns None.
    pub(crate) fn poll(
        &mut self,
        id: TimeoutId,
        agenda: &mut Agenda<E>,
        noted: impl Fn(S) -> (Time, StreamKey),
    ) -> Option<S> {
        let queue = &mut self.queues[id];
        while let Some(&(subject, timeout)) = queue.pending.front() {
            let stands = noted(subject) == timeout;
            if stands && timeout.0 > agenda.now() {
                agenda.schedule(timeout.0, (self.event)(id));
                return None;
            }
            queue.pending.pop_front();
            if stands {
                return Some(subject);
            }
        }
        queue.is_scheduled = false;
        None
    }
}
