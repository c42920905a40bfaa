//! What a task is for: running the user's steps, or being an informer, a leader election, a node's lease or a probe.
//!
//! Each method here is one moment in a replica's life, and matches on the role without a wildcard. So the compiler
//! names every moment that a new role must think of.

mod election;
mod informer;
mod node_lease;
mod probe;
mod reflector;

use foldhash::HashMap;

use self::election::{Candidate, Lease};
use self::node_lease::Heartbeat;
use self::probe::Prober;
use self::reflector::Reflector;
use super::fiber::Step;
use super::replicas::{Life, Start};
use super::{Origin, Workloads};
use crate::engine::{IdRange, IdVec, Nanos, StreamKey, Time, prefetch};
use crate::model::{Job, TaskId};
use crate::sim::context::Context;
use crate::sim::ids::{
    CandidateId, FiberId, HeartbeatId, LoopClientId, ProberId, ReflectorId, ReplicaId, ReplicaIndex, ReplicaTaskId,
};
use crate::sim::plan::{Plan, RolePlan, TaskPlan};
use crate::sim::protocol::Server;

/// The state of every informer, lease and probe.
pub(super) struct Roles<'a> {
    reflectors: IdVec<ReflectorId, Reflector<'a>>,
    /// When an informer that reads slowly will have read the events so far. Its replicas are all alike.
    events_read_by: HashMap<TaskId, Time>,
    candidates: IdVec<CandidateId, Candidate<'a>>,
    /// By workload: the Lease that its replicas compete for.
    leases: Vec<Lease>,
    heartbeats: IdVec<HeartbeatId, Heartbeat<'a>>,
    probers: IdVec<ProberId, Prober>,
}

/// The records that one task has on one replica.
#[derive(Clone, Copy)]
pub(super) enum RoleRecords {
    Steps(IdRange<LoopClientId>),
    Informer { reflectors: IdRange<ReflectorId>, open_watches: u32 },
    Election(CandidateId),
    NodeLease(HeartbeatId),
    Probe(ProberId),
}

impl Roles<'_> {
    pub(super) fn new(plan: &Plan) -> Self {
        Self {
            reflectors: IdVec::default(),
            events_read_by: HashMap::default(),
            candidates: IdVec::default(),
            leases: vec![Lease::default(); plan.workloads.len()],
            heartbeats: IdVec::default(),
            probers: IdVec::default(),
        }
    }

    #[inline(always)]
    pub(super) fn task_of(&self, reflector: ReflectorId) -> ReplicaTaskId {
        self.reflectors[reflector].replica_task
    }

    #[inline(always)]
    pub(super) fn prefetch_reflector(&self, reflector: ReflectorId) {
        prefetch(self.reflectors.get(reflector));
    }

    /// Fetches into the processor's cache the record that takes the task's next turn.
    #[inline(always)]
    pub(super) fn prefetch(&self, records: RoleRecords) {
        match records {
            RoleRecords::Election(id) => prefetch(self.candidates.get(id)),
            RoleRecords::NodeLease(id) => prefetch(self.heartbeats.get(id)),
            RoleRecords::Steps(_) | RoleRecords::Probe(_) | RoleRecords::Informer { .. } => {}
        }
    }
}

impl<'a> Workloads<'a> {
    /// Makes a task's records for one replica. `key` is the root of their random streams.
    pub(super) fn add_role(
        &mut self,
        task: &'a TaskPlan<'a>,
        replica: ReplicaIndex,
        key: StreamKey,
        server: &mut impl Server<'a>,
    ) -> RoleRecords {
        let id = task.on_replicas.at(replica);
        match &task.role {
            RolePlan::Steps(Job { probe: Some(probe), .. }) => {
                RoleRecords::Probe(self.roles.probers.push(Prober::new(probe.spec, id)))
            }
            RolePlan::Steps(_) => RoleRecords::Steps(self.add_loop_clients(task, id, key)),
            RolePlan::Informer(plan) => RoleRecords::Informer {
                reflectors: self.add_reflectors(plan, id, replica, key, server),
                open_watches: 0,
            },
            RolePlan::Election(plan) => RoleRecords::Election(self.roles.candidates.push(Candidate::new(plan, id))),
            RolePlan::NodeLease(plan) => RoleRecords::NodeLease(self.roles.heartbeats.push(Heartbeat::new(plan, id))),
        }
    }

    /// The replica is to start, as one of several whose starts begin `from` then.
    pub(super) fn expect_roles(&mut self, replica: ReplicaId, from: Time, cx: &mut Context) {
        for task in self.tasks_on(replica) {
            match self.replica_tasks[task].role {
                RoleRecords::Informer { reflectors, .. } => {
                    reflectors.iter().for_each(|id| self.fall_behind(id, from, cx))
                }
                RoleRecords::Steps(_)
                | RoleRecords::Election(_)
                | RoleRecords::NodeLease(_)
                | RoleRecords::Probe(_) => {}
            }
        }
    }

    /// The replica's process has started. Returns whether it may get on with its work, or is on standby.
    pub(super) fn boot_roles(&mut self, replica: ReplicaId, start: Start, cx: &mut Context) -> Life {
        let mut life = Life::Active;
        for task in self.tasks_on(replica) {
            match self.replica_tasks[task].role {
                RoleRecords::Election(id) => life = self.start_candidate(id, start, cx),
                RoleRecords::NodeLease(id) => self.start_heartbeat(id, start, cx),
                RoleRecords::Probe(id) => self.start_prober(id, start, cx),
                RoleRecords::Steps(_) | RoleRecords::Informer { .. } => {}
            }
        }
        life
    }

    /// The replica gets on with its work: it has no election, or has won it.
    pub(super) fn activate_roles(
        &mut self,
        replica: ReplicaId,
        start: Start,
        server: &mut impl Server<'a>,
        cx: &mut Context,
    ) {
        for task in self.tasks_on(replica) {
            match self.replica_tasks[task].role {
                RoleRecords::Steps(_) => self.start_arrivals(task, start, cx),
                RoleRecords::Informer { reflectors, .. } => {
                    reflectors.iter().for_each(|id| self.start_informer(id, start, server, cx));
                }
                RoleRecords::Election(_) | RoleRecords::NodeLease(_) | RoleRecords::Probe(_) => {}
            }
        }
    }

    /// The replica stops, or goes on standby.
    pub(super) fn deactivate_roles(&mut self, replica: ReplicaId, server: &mut impl Server<'a>, cx: &mut Context) {
        for task in self.tasks_on(replica) {
            match self.replica_tasks[task].role {
                RoleRecords::Informer { reflectors, .. } => {
                    reflectors.iter().for_each(|id| self.stop_informer(id, server, cx))
                }
                RoleRecords::Steps(_)
                | RoleRecords::Election(_)
                | RoleRecords::NodeLease(_)
                | RoleRecords::Probe(_) => {}
            }
        }
    }

    /// The replica is removed for good, or the run ends.
    pub(super) fn retire_roles(&mut self, replica: ReplicaId, cx: &mut Context) {
        for task in self.tasks_on(replica) {
            match self.replica_tasks[task].role {
                RoleRecords::NodeLease(id) => self.note_heartbeat(id, None, cx),
                RoleRecords::Steps(_)
                | RoleRecords::Informer { .. }
                | RoleRecords::Election(_)
                | RoleRecords::Probe(_) => {}
            }
        }
    }

    /// The time has come that the role set with `schedule_arrival`.
    pub(super) fn take_turn(&mut self, task: ReplicaTaskId, cx: &mut Context) {
        match self.replica_tasks[task].role {
            RoleRecords::Election(id) => self.begin_election_round(id, cx),
            RoleRecords::NodeLease(id) => self.begin_heartbeat(id, cx),
            RoleRecords::Probe(id) => self.begin_probe(id, cx),
            RoleRecords::Steps(_) | RoleRecords::Informer { .. } => {}
        }
    }

    /// Lets the role that started an operation make its calls. It continues as an instruction does.
    #[inline(never)]
    pub(super) fn run_role(
        &mut self,
        fiber: FiberId,
        server: &mut impl Server<'a>,
        cx: &mut Context,
    ) -> Step<Option<usize>> {
        match self.fibers[fiber].origin {
            Origin::Reflector(id) => self.reflect(id, fiber, server, cx),
            Origin::Candidate(id) => self.elect(id, fiber, server, cx).map_continue(|()| None),
            Origin::Heartbeat(id) => self.renew_node_lease(id, fiber, server, cx).map_continue(|()| None),
            Origin::Nobody
            | Origin::LoopClient(_)
            | Origin::Parent(_)
            | Origin::Caller(_)
            | Origin::Webhook(_)
            | Origin::Prober(_) => {
                unreachable!("only a role starts an operation of its task")
            }
        }
    }

    /// Plans a lease's first round, and returns its time. A replica that was already running is part of the way through
    /// its period.
    fn plan_first_round(&mut self, task: ReplicaTaskId, period: Nanos, start: Start, cx: &mut Context) -> Time {
        let first = match start {
            Start::Cold => cx.now(),
            Start::AlreadyRunning => cx.now() + self.replica_tasks[task].next_key().between(Nanos::ZERO, period),
        };
        self.schedule_arrival(task, first, cx);
        first
    }
}
