//! Time-outs. Nearly all are set and never fire, so they are kept out of the agenda: time-outs of equal length expire
//! in the order in which they were set, and a plain queue for each length is enough.

use std::collections::VecDeque;

use super::{Agenda, Alarm, Deadline, IdVec, Nanos, Time, ids};

ids! {
    /// A length of time-out.
    TimeoutId;
}

/// The pending time-outs of one kind of subject `S`.
///
/// A subject keeps the alarm of its time-out, and calls the time-out off by dropping that alarm. The `alarm_of` argument
/// of each method looks up the alarm that a subject has now.
pub(crate) struct Timeouts<S, E> {
    queues: IdVec<TimeoutId, TimeoutQueue<S>>,
    /// The event on which the owner must call [`Self::poll`].
    event: fn(TimeoutId) -> E,
}

struct TimeoutQueue<S> {
    length: Nanos,
    pending: VecDeque<(Time, S, Alarm)>,
    is_scheduled: bool,
}

impl<S: Copy, E: Copy + Default> Timeouts<S, E> {
    pub(crate) fn new(lengths: impl IntoIterator<Item = Nanos>, event: fn(TimeoutId) -> E) -> Self {
        let queue = |length| TimeoutQueue { length, pending: VecDeque::new(), is_scheduled: false };
        Self { queues: lengths.into_iter().map(queue).collect(), event }
    }

    #[inline]
    pub(crate) fn set(
        &mut self,
        id: TimeoutId,
        subject: S,
        agenda: &mut Agenda<E>,
        alarm_of: impl Fn(S) -> Alarm,
    ) -> Deadline {
        let queue = &mut self.queues[id];
        let (at, alarm) = (agenda.now() + queue.length, agenda.new_alarm());
        if !queue.is_scheduled {
            queue.is_scheduled = true;
            agenda.schedule(at, (self.event)(id));
        } else if queue.pending.len() == queue.pending.capacity() {
            // This leaves the queue at most a quarter full, so it costs a constant for each time-out.
            queue.pending.retain(|&(_, subject, alarm)| alarm_of(subject) == alarm);
            queue.pending.reserve(3 * queue.pending.len() + 32);
        }
        queue.pending.push_back((at, subject, alarm));
        Deadline { at, alarm }
    }

    /// The next subject whose time-out has expired. Call it until it returns None.
    pub(crate) fn poll(&mut self, id: TimeoutId, agenda: &mut Agenda<E>, alarm_of: impl Fn(S) -> Alarm) -> Option<S> {
        let queue = &mut self.queues[id];
        while let Some(&(at, subject, alarm)) = queue.pending.front() {
            let stands = alarm_of(subject) == alarm;
            if stands && at > agenda.now() {
                agenda.schedule(at, (self.event)(id));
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Id;

    #[test]
    fn only_the_time_outs_that_still_stand_expire_and_they_do_so_in_order() {
        let (mut agenda, length) = (Agenda::new(Time(0)), TimeoutId::new(0));
        let (mut timeouts, mut alarms) = (Timeouts::new([Nanos(50)], |_| ()), [Alarm::OFF; 3]);
        for subject in [0, 1, 2, 0] {
            alarms[subject] = timeouts.set(length, subject, &mut agenda, |subject| alarms[subject]).alarm;
        }
        alarms[1] = Alarm::OFF;
        agenda.pop();
        let expired: Vec<_> =
            std::iter::from_fn(|| timeouts.poll(length, &mut agenda, |subject| alarms[subject])).collect();
        assert_eq!((agenda.now(), expired), (Time(50), vec![2, 0]));
    }
}
