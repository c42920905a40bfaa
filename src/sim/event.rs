//! What can be put on the agenda.

use super::ids::{
    ChangeId, ContainerId, FiberId, InstanceId, LoopClientId, ProberId, ReflectorId, ReplicaId, ReplicaTaskId,
    RequestId, TraceId,
};
use crate::engine::{self, TimeoutId};

pub(super) type Agenda = engine::Agenda<Event>;

/// An event is never taken back. A subject that may change its mind keeps an [`engine::Alarm`], which tells the event
/// that it waits for from stale ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Event {
    // For the workloads.
    Arrival(ReplicaTaskId),
    TraceRow(TraceId),
    ThinkEnds(LoopClientId),
    /// The first waiting operation may have become ready to start.
    MayStart(ReplicaTaskId),
    /// A fiber's sleep ends.
    Wake(FiberId),
    OperationTimeouts(TimeoutId),
    CallTimeouts(TimeoutId),
    WatchEnds(ReflectorId),
    /// A probe has failed so often that its container is killed.
    Unhealthy(ProberId),
    Restart(ReplicaId),
    Remove(ReplicaId),

    // For the apiserver.
    /// A request's wait ends.
    Request(RequestId),
    WaitLimits(TimeoutId),
    Overdue(RequestId),
    /// One of etcd's errands can go on.
    Etcd(u32),
    /// APF lends and borrows seats anew.
    Adjust(InstanceId),

    // For the containers, which pass them on to their owners.
    /// A job on a container's CPU may have ended.
    Cpu(ContainerId),
    Start(ContainerId),
    OutOfMemory(ContainerId),

    // For the world.
    Change(ChangeId),
    WindowOpens,
    /// The meters read the backlogs, part of the way through the window.
    Reading,
    WindowCloses,
    /// The timelines take a sample of the levels.
    Sample,
    Snapshot,
    #[default]
    DrainEnds,
}

const _: () = assert!(size_of::<Event>() == 8, "an event fits in one register");
