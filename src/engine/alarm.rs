//! A timer that can be moved or called off, although the agenda never takes an event back.

use super::{Agenda, Time};

/// Notes which event its owner is waiting for. Any other event for that owner is stale, and is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alarm {
    at: Time,
}

impl Alarm {
    pub const OFF: Self = Self { at: Time::NEVER };

    /// [`Time::NEVER`] while the alarm is off.
    #[inline(always)]
    pub fn at(self) -> Time {
        self.at
    }

    /// Schedules `event`, and makes any earlier event of this alarm stale.
    #[inline(always)]
    pub fn set<E: Copy + Default>(&mut self, at: Time, event: E, agenda: &mut Agenda<E>) {
        self.at = at;
        agenda.schedule(at, event);
    }

    /// As [`Self::set`], but faster for an event that few others will come before.
    #[inline(always)]
    pub fn set_soon<E: Copy + Default>(&mut self, at: Time, event: E, agenda: &mut Agenda<E>) {
        self.at = at;
        agenda.schedule_soon(at, event);
    }

    /// Sets the alarm unless it will ring by then anyway.
    #[inline(always)]
    pub fn bring_forward<E: Copy + Default>(&mut self, at: Time, event: E, agenda: &mut Agenda<E>) {
        if at < self.at {
            self.set(at, event, agenda);
        }
    }

    /// Whether the event that the agenda has just handed out is the one that this alarm waits for.
    #[inline(always)]
    pub fn is_ringing<E: Copy + Default>(self, agenda: &Agenda<E>) -> bool {
        self.at == agenda.now()
    }
}
