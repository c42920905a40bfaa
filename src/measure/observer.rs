//! Watching a run as it goes, for what is too much to keep.

use std::ops::ControlFlow;

use super::{Causes, Flow, Spent};
use crate::apf::{Controller, Reason, Work};
use crate::cpu::{CpuSpec, CpuStats, Glance, Process};
use crate::engine::{Nanos, Time};
use crate::kube::RequestInfo;
use crate::model::{REPLICA, Task, TaskId};

/// Is told of a run's progress, and if it asks, of every request and of the state at some times.
pub trait Observer {
    /// The share of the warm-up and the window that is done. Called every few milliseconds of work.
    fn progress(&mut self, _done: f64) {}

    /// Asked as often. True stops the run, with what it has.
    fn is_interrupted(&self) -> bool {
        false
    }

    fn wants_exchanges(&self) -> bool {
        false
    }

    /// Called as each ends, in order of time.
    fn exchange(&mut self, _exchange: &Exchange) {}

    /// Called as each ends, if the observer wants exchanges.
    fn operation(&mut self, _operation: &Operation) {}

    /// Called whenever the limits of an instance's levels may have changed. None while the instance is down.
    fn limits(&mut self, _at: Time, _instance: u32, _apf: Option<&Controller>) {}

    /// From the start of the warm-up on.
    fn snapshot_times(&self) -> Vec<Time> {
        Vec::new()
    }

    /// Called after all that happens at each of those times, and can stop the run. One that wants exchanges is also
    /// shown the state in which the run ends.
    fn snapshot(&mut self, _snapshot: &Snapshot) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}

/// One operation of a task, from its arrival to its end.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Operation<'a> {
    /// Its name in [`Exchange::sender`] and in a [`Glance`]. A later operation may have the same.
    pub name: u32,
    pub task: TaskId,
    pub arrived: Time,
    pub ended: Time,
    pub succeeded: bool,
    pub(crate) spent: &'a Spent,
}

impl Operation<'_> {
    /// Where its time went.
    pub fn causes(&self) -> Causes {
        self.spent.means(1.0)
    }
}

/// One HTTP exchange, as the server saw it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Exchange<'a> {
    /// Exchanges of one kind have the same task, request and flow.
    pub kind: (u32, u32),
    pub task: &'a Task,
    /// The name of the [`Operation`] that sent it, or of one of its parallel branches.
    pub sender: u32,
    pub replica: u32,
    pub instance: u32,
    pub method: &'static str,
    /// May hold [`REPLICA`].
    pub url: &'a str,
    /// As replica 0 sends it.
    pub request: &'a RequestInfo,
    /// None if it bypassed APF. Its `attempts` are not kept up.
    pub flow: Option<&'a Flow>,
    /// Whether its operation arrived in the window.
    pub in_window: bool,
    pub arrived: Time,
    /// None if it never ran.
    pub dispatched: Option<Time>,
    pub ended: Time,
    /// Its time less queue wait and webhooks, if the SLI counts it.
    pub sli: Option<Nanos>,
    /// 0 if it got none.
    pub seats: u32,
    /// When it gives them back. That is after its end for a write that has watchers, and for a streaming list.
    pub seats_freed: Time,
    /// The queue that it went through, if any.
    pub queue: Option<u32>,
    pub ending: Ending,
    /// False if the client had gone, or had already been sent a 504.
    pub answered: bool,
}

impl Exchange<'_> {
    /// Its URL or its user's name, as its own replica has it.
    pub fn own(&self, text: &str) -> String {
        text.replace(REPLICA, &self.replica.to_string())
    }

    /// The HTTP status that the server records, which is 504 once it has stopped waiting for the handler.
    pub fn status(&self) -> Option<u16> {
        Some(match self.ending {
            Ending::Lost | Ending::Unfinished => return None,
            Ending::Rejected(_) | Ending::CacheNotFull => 429,
            Ending::Served if self.answered && self.request.verb == "create" => 201,
            Ending::Served if self.answered => 200,
            Ending::Denied | Ending::NotStored if self.answered => 500,
            _ => 504,
        })
    }

    /// Its time in a queue.
    pub fn wait(&self) -> Nanos {
        self.dispatched.unwrap_or(self.ended) - self.arrived
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Ending {
    Served,
    Rejected(Reason),
    /// With a 429 from a server that has just started.
    CacheNotFull,
    /// By a webhook that failed.
    Denied,
    /// etcd did not apply the write in time.
    NotStored,
    /// Its deadline passed, or the handler of a write reached its own time limit.
    GaveUp,
    /// By its client, while it ran.
    Cancelled,
    /// With its apiserver.
    Lost,
    /// It is still in the server.
    Unfinished,
}

/// The state of the servers and containers at one time.
#[non_exhaustive]
pub struct Snapshot<'a> {
    pub at: Time,
    /// Whether the run ends here.
    pub is_last: bool,
    /// By instance. None while it is down.
    pub servers: Vec<Option<&'a Controller>>,
    /// The requests that wait for seats or hold some.
    pub occupants: Vec<Occupant<'a>>,
    /// The apiservers, and the replicas that have a CPU table.
    pub containers: Vec<Container<'a>>,
}

#[non_exhaustive]
pub struct Occupant<'a> {
    /// Its name in [`crate::apf::QueueState::waiting`].
    pub owner: u32,
    pub phase: Phase,
    /// None if its level has no queues.
    pub queue: Option<u32>,
    pub work: Work,
    pub flow: &'a Flow,
    pub so_far: Exchange<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    Waiting,
    Running,
    /// It has been answered, and still holds its seats.
    Lingering,
}

#[non_exhaustive]
pub struct Container<'a> {
    /// None for an apiserver.
    pub workload: Option<&'a str>,
    pub replica: u32,
    /// With the limit that it has now.
    pub cpu: CpuSpec,
    /// Since the start of the warm-up.
    pub stats: CpuStats,
    pub(crate) process: Option<&'a Process>,
}

impl Container<'_> {
    /// What a replica's threads are doing at the time of the snapshot. None for an apiserver.
    pub fn glance(&self, at: Time) -> Option<Glance> {
        Some(self.process?.glance(at))
    }
}
