//! A process at one instant, for pictures of it.

use super::{Place, Process, Task};
use crate::engine::{Nanos, Time};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Glance {
    pub gomaxprocs: u32,
    /// The quota that is not spent yet, and when more comes. None without a limit.
    pub quota: Option<(Nanos, Time)>,
    /// The threads that are awake.
    pub threads: Vec<ThreadGlance>,
    /// The CPUs on which another container runs.
    pub neighbours: Vec<u32>,
    /// The owners of the goroutines that wait for a thread.
    pub runnable: Vec<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadGlance {
    pub number: u32,
    pub cpu: u32,
    pub activity: Activity,
    /// The owner of its goroutine. None while it works for the runtime.
    pub owner: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Running,
    Throttled,
    /// Another thread has its CPU.
    Waiting,
}

impl Process {
    /// It looks at a copy, so that the run is not disturbed.
    pub fn glance(&self, now: Time) -> Glance {
        let mut copy = self.clone();
        copy.stats(now);
        let Self { kernel, ps, goroutines, .. } = &copy;
        let awake = (0..).zip(ps).filter(|(_, p)| !matches!(p.task, Task::Idle { .. }));
        let threads = awake.map(|(number, p)| {
            let (cpu, activity) = kernel.whereabouts(number);
            let owner = if let Task::Run(goroutine) = p.task { Some(goroutines[goroutine].owner) } else { None };
            ThreadGlance { number, cpu, activity, owner }
        });
        let queued = goroutines.slots().map(|id| &goroutines[id]);
        let runnable = queued.filter(|record| matches!(record.place, Place::Woken | Place::Preempted));
        Glance {
            gomaxprocs: self.procs,
            quota: kernel.quota_left(),
            threads: threads.collect(),
            neighbours: kernel.cpus_of_neighbours(),
            runnable: runnable.map(|record| record.owner).collect(),
        }
    }
}
