//! Timers that can be moved or called off, although the agenda never takes an event back.

use super::{Agenda, Time};

/// Notes which event its owner is waiting for. Any other event for that owner is stale, and is ignored.
///
/// The agenda gives every event a stamp of its own, and an alarm is the stamp of one event. So a stale event is told
/// apart even if it comes at the same instant, or if its owner's slot has gone to a newer record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Alarm(pub(super) u32);

impl Alarm {
    pub const OFF: Self = Self(0);

    /// Whether this alarm waits for the event that the agenda has just handed out.
    #[inline(always)]
    pub fn is_ringing<E>(self, agenda: &Agenda<E>) -> bool {
        self == agenda.ringing()
    }
}

/// An alarm whose owner also needs to know when it will ring.
#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    pub at: Time,
    pub alarm: Alarm,
}

impl Deadline {
    pub const NONE: Self = Self { at: Time::NEVER, alarm: Alarm::OFF };

    /// Schedules `event`, unless the alarm will ring by then anyway.
    #[inline(always)]
    pub fn bring_forward<E: Copy + Default>(&mut self, at: Time, event: E, agenda: &mut Agenda<E>) {
        if at < self.at {
            *self = Self { at, alarm: agenda.schedule(at, event) };
        }
    }
}

impl Default for Deadline {
    fn default() -> Self {
        Self::NONE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alarm_tells_its_own_event_from_a_stale_one_of_the_same_instant() {
        let mut agenda = Agenda::new(Time(0));
        agenda.schedule(Time(5), "stale");
        let alarm = agenda.schedule(Time(5), "own");
        let heard = [(); 2].map(|()| (agenda.pop(), alarm.is_ringing(&agenda), Alarm::OFF.is_ringing(&agenda)));
        assert_eq!(heard, [("stale", false, false), ("own", true, false)]);
    }

    #[test]
    fn a_deadline_moves_only_forward() {
        let (mut agenda, mut deadline) = (Agenda::new(Time(0)), Deadline::NONE);
        [7, 9, 3].into_iter().for_each(|at| deadline.bring_forward(Time(at), at, &mut agenda));
        assert_eq!([(); 2].map(|()| (agenda.pop(), deadline.alarm.is_ringing(&agenda))), [(3, true), (7, false)]);
    }
}
