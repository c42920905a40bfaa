//! Counts what the apiserver does.

use super::{Meters, Window};
use crate::apf::{Level, LevelId, Reason, Seats, Status};
use crate::engine::{Nanos, Time};
use crate::model::TaskId;
use crate::sim::ids::InstanceId;

/// What the requests of one task and flow add up to. The apiserver keeps it with their route, so that a request
/// touches one record for both, and hands it over when the run ends.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::sim) struct RouteTally {
    /// The attempts of the window's operations, and those among them that ran without queuing.
    pub attempts: u32,
    pub unqueued: u32,
    /// Seats times nanoseconds, within the window.
    pub seat_time: f64,
}

impl Meters {
    /// How many attempts an instance has read in all. Their routes count them for their tasks.
    pub(crate) fn add_attempts(&mut self, instance: InstanceId, attempts: u64) {
        self.tallies.instances[instance].attempts += attempts;
    }

    /// An attempt has ended before any server read it.
    pub(crate) fn attempt_unread(&mut self, task: TaskId, in_window: bool) {
        self.tallies.tasks[task].attempts += u64::from(in_window);
    }

    /// A request of one of the window's operations has left its queue.
    #[inline(always)]
    pub(crate) fn dispatched(&mut self, level: LevelId, waited: Nanos) {
        self.tallies.levels[level.index()].waits.record(waited);
    }

    pub(crate) fn rejected(
        &mut self,
        instance: InstanceId,
        level: LevelId,
        reason: Reason,
        in_window: bool,
        now: Time,
    ) {
        if in_window {
            self.tallies.levels[level.index()].rejected.add(reason);
            self.tallies.instances[instance].rejected += 1;
        }
        if let Some(timelines) = self.timelines.as_mut().filter(|_| self.window == Window::Open) {
            timelines.note_rejection(level, reason, now);
        }
    }

    /// A client was still there to be answered 429.
    pub(crate) fn throttled(&mut self, task: TaskId, in_window: bool) {
        self.tallies.tasks[task].throttled += u64::from(in_window);
    }

    /// A client has gone or has been answered 504, and its request goes on. The run waits until it is [settled](Self::settle).
    pub(crate) fn request_outlives_client(&mut self, in_window: bool) {
        self.unsettled += u64::from(in_window);
    }

    /// Adds a request to the SLI's series of this index. `handling` leaves out the queue and the webhooks.
    #[inline(always)]
    pub(crate) fn observe_sli(&mut self, series: usize, handling: Nanos, whole: Nanos, in_window: bool, now: Time) {
        self.tallies.sli[series].observe(now, handling, whole, in_window);
    }

    /// Seats times nanoseconds, from their dispatch until `now`, within the window.
    #[inline(always)]
    pub(crate) fn seat_time(&self, seats: Seats, now: Time) -> f64 {
        let (mut held, end) = (now - seats.since(), self.tallies.window_end);
        if now > end || seats.since() < Time::ZERO {
            std::hint::cold_path();
            held = (now.min(end) - seats.since().max(Time::ZERO)).max(Nanos::ZERO);
        }
        f64::from(seats.width()) * held.0 as f64
    }

    pub(crate) fn note_list_bytes(&mut self, instance: InstanceId, in_flight: u64) {
        if self.in_window() {
            let peak = &mut self.tallies.instances[instance].peak_list_bytes;
            *peak = in_flight.max(*peak);
        }
    }

    /// Notes the levels that an instance has, and their nominal seats.
    pub(crate) fn note_levels(&mut self, levels: &[Level]) {
        self.tallies.levels.resize_with(levels.len(), Default::default);
        for (level, tally) in levels.iter().zip(&mut self.tallies.levels) {
            let is_final = self.window == Window::Closed && tally.nominal_seats > 0;
            if level.status != Status::Removed && !is_final {
                tally.nominal_seats = level.limits.nominal;
            }
        }
    }

    /// Notes the limits that are in force on an instance that is up.
    pub(crate) fn note_limits(&mut self, levels: &[Level]) {
        for (level, tally) in levels.iter().zip(&mut self.tallies.levels) {
            if self.window == Window::Open && level.status != Status::Removed && !level.spec.is_exempt() {
                tally.note_limit(level.queues.limit());
            }
        }
    }

    /// `level` is None for requests that bypass APF.
    pub(crate) fn add_route(&mut self, task: TaskId, level: Option<LevelId>, route: RouteTally) {
        let task = &mut self.tallies.tasks[task];
        task.attempts += u64::from(route.attempts);
        let Some(level) = level else { return };
        let tally = &mut self.tallies.levels[level.index()];
        tally.waits.record_zeros(route.unqueued);
        tally.seat_time += route.seat_time;
        task.seat_time += route.seat_time;
        if route.attempts > 0 {
            *task.attempts_by_level.entry(level).or_default() += u64::from(route.attempts);
        }
    }
}
