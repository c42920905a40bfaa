//! What is counted during a run. The meters take plain values and only count: they change nothing in the model.

mod account;
mod capacity;
mod operations;
mod requests;
mod tallies;
mod timelines;

pub(super) use self::account::{Account, Stretch};
pub(super) use self::requests::RouteTally;
pub(super) use self::tallies::{CpuReading, InstanceTally, Tallies};
pub(super) use self::timelines::TimelineMeter;
use super::ids::InstanceId;
use super::plan::Plan;
use crate::engine::{Nanos, Time};
use crate::measure::{Recording, Spent};
use crate::model::{TaskId, WorkloadId};

pub(super) struct Meters {
    window: Window,
    /// When the scenario says that the window closes.
    planned_end: Time,
    /// The window's operations that have yet to end, and the requests of those that ended without them.
    unsettled: u64,
    is_done: bool,
    tallies: Tallies,
    /// Successes that are still to be added to their tasks. None where each is added at once.
    batch: Option<Vec<(TaskId, Nanos, Spent)>>,
    timelines: Option<Box<TimelineMeter>>,
}

/// The stretch of the run that is measured.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Window {
    Ahead,
    Open,
    Closed,
}

impl Meters {
    pub(super) fn new(plan: &Plan, recording: Recording) -> Self {
        Self {
            window: Window::Ahead,
            planned_end: Time::ZERO + plan.model.duration,
            unsettled: 0,
            is_done: false,
            tallies: Tallies::new(plan),
            batch: plan.has_many_tasks().then(Vec::new),
            timelines: recording.plots.then(|| Box::new(TimelineMeter::new(plan.model))),
        }
    }

    #[inline(always)]
    pub(super) fn in_window(&self) -> bool {
        self.window == Window::Open
    }

    pub(super) fn has_window_closed(&self) -> bool {
        self.window == Window::Closed
    }

    /// Whether the window has closed and all its work has ended, so that the run has nothing more to wait for.
    #[inline(always)]
    pub(super) fn is_done(&self) -> bool {
        self.is_done
    }

    pub(super) fn open_window(&mut self) {
        self.window = Window::Open;
    }

    pub(super) fn close_window(&mut self, now: Time) {
        self.window = Window::Closed;
        self.tallies.window_end = now.max(Time::ZERO);
        self.is_done = self.unsettled == 0;
    }

    /// An operation has ended, or a request that outlived its operation.
    #[inline(always)]
    pub(super) fn settle(&mut self, in_window: bool) {
        self.unsettled -= u64::from(in_window);
        if self.window == Window::Closed && self.unsettled == 0 {
            self.is_done = true;
        }
    }

    /// Takes a reading of every task's backlog.
    pub(super) fn read_backlogs(&mut self) {
        self.tallies.tasks.iter_mut().for_each(|task| task.backlog.read(task.started));
    }

    /// Call this as the window opens and as it closes.
    pub(super) fn read_workload(&mut self, workload: WorkloadId, replicas: u32, cpu: CpuReading) {
        let tally = &mut self.tallies.workloads[workload];
        tally.replicas = replicas;
        tally.cpu.update(cpu);
    }

    /// Call this as the window opens and as it closes.
    pub(super) fn read_instance(&mut self, instance: InstanceId, cpu: CpuReading) {
        self.tallies.instances[instance].cpu.update(cpu);
    }

    /// None unless plots were asked for.
    pub(super) fn timelines(&mut self) -> Option<&mut TimelineMeter> {
        self.timelines.as_deref_mut()
    }

    pub(super) fn finish(mut self) -> (Tallies, Option<Box<TimelineMeter>>) {
        self.book_batch();
        (self.tallies, self.timelines)
    }
}

#[cfg(test)]
mod tests;
