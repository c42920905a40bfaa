//! The ids by which the simulator's parts name each other's records. Holding an id gives no access to its record.

use crate::engine::ids;

ids! {
    /// A place in a task that calls the apiserver.
    SiteId;
    /// An entry of the model's `changes`.
    ChangeId;
    /// The container of one apiserver instance or of one replica.
    ContainerId;

    /// One apiserver instance.
    InstanceId;
    /// An attempt, for as long as a server has it.
    RequestId;

    /// One replica, among those of all workloads.
    ReplicaId;
    /// A replica's number within its own workload: the `{i}` of a scenario.
    ReplicaIndex;
    /// One task on one replica.
    ReplicaTaskId;
    /// An operation, or one of its parallel branches.
    FiberId;
    /// A key of a work queue.
    QueueKey;
    /// One client of a closed loop.
    LoopClientId;
    /// A task whose arrivals come from a trace.
    TraceId;
    /// One informer in one replica.
    ReflectorId;
    /// One replica's side of a leader election.
    CandidateId;
    /// One node's side of its Lease.
    HeartbeatId;
    /// One probe of one replica.
    ProberId;
}
