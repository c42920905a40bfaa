//! The workloads: their replicas, the arrivals of their tasks, and the operations that run the steps.
//!
//! An arrival creates an operation at a [`ReplicaTask`], which is one task on one replica. The operation is a
//! [`Fiber`]: a place in the task's program. `parallel` adds child fibers. A fiber runs until it is blocked, and
//! whatever blocked it resumes it. Informers and leases are `roles`, whose operations choose their calls as they go.

mod arrivals;
mod bucket;
mod cache;
mod call;
mod cancel;
mod fiber;
mod fiber_list;
mod fleet;
mod fork;
mod inbox;
mod messages;
mod operations;
mod prefetch;
mod ready;
mod replica_task;
mod replicas;
mod roles;
mod scheduling;
mod shedder;
mod steps;

use self::arrivals::{LoopClient, Trace};
use self::fiber::{Blocked, Fiber, Origin};
use self::fleet::Fleet;
use self::ready::Ready;
use self::replica_task::ReplicaTask;
use self::replicas::Replica;
use self::roles::Roles;
use super::context::Context;
use super::event::Event;
use super::ids::{FiberId, LoopClientId, ReplicaId, ReplicaTaskId, TraceId};
use super::plan::Plan;
use super::protocol::Server;
use crate::engine::{Id, IdVec, Slab, Timeouts};
use crate::measure::Failure;

pub(super) struct Workloads<'a> {
    plan: &'a Plan<'a>,
    /// By workload.
    fleets: Vec<Fleet>,
    replicas: IdVec<ReplicaId, Replica>,
    replica_tasks: IdVec<ReplicaTaskId, ReplicaTask<'a>>,
    loop_clients: IdVec<LoopClientId, LoopClient>,
    traces: IdVec<TraceId, Trace<'a>>,
    roles: Roles<'a>,
    fibers: Slab<Fiber<'a>, FiberId>,
    max_fibers: u32,
    ready: Ready,
    operation_timeouts: Timeouts<FiberId, Event>,
    call_timeouts: Timeouts<FiberId, Event>,
}

impl<'a> Workloads<'a> {
    /// Starts the workloads that are already running, and plans the start of the others.
    pub(super) fn new(plan: &'a Plan<'a>, server: &mut impl Server<'a>, cx: &mut Context) -> Self {
        let mut workloads = Self {
            plan,
            fleets: Vec::new(),
            replicas: IdVec::default(),
            replica_tasks: IdVec::default(),
            loop_clients: IdVec::default(),
            traces: IdVec::default(),
            roles: Roles::new(plan),
            fibers: Slab::default(),
            max_fibers: plan.model.max_in_progress,
            ready: Ready::default(),
            operation_timeouts: Timeouts::new(plan.timeouts.iter().copied(), Event::OperationTimeouts),
            call_timeouts: Timeouts::new(plan.timeouts.iter().copied(), Event::CallTimeouts),
        };
        (0..plan.workloads.len()).for_each(|workload| workloads.add_replicas(workload, server, cx));
        plan.tasks.iter().for_each(|task| workloads.add_replica_tasks(task, server, cx));
        (0..plan.workloads.len()).for_each(|workload| workloads.start_workload(workload, server, cx));
        workloads.start_traces(cx);
        workloads
    }

    /// Between events, the operations in progress.
    fn operations(&self) -> impl Iterator<Item = FiberId> {
        let is_operation = |fiber: &Fiber| fiber.blocked != Blocked::No && !matches!(fiber.origin, Origin::Parent(_));
        self.fibers.slots().filter(move |&id| is_operation(&self.fibers[id]))
    }

    /// The run is over: counts the lease gaps, the operations and the calls that are still open.
    pub(super) fn close_books(&mut self, server: &impl Server<'a>, cx: &mut Context) {
        self.replicas.ids().for_each(|replica| self.retire_roles(replica, cx));
        self.close_informers(cx);
        for id in self.operations() {
            let account = self.account_so_far(id, server, cx);
            cx.operation_ended(id, self.fibers[id].task.id, &account, Err(Failure::Unfinished));
        }
        self.fibers.slots().for_each(|id| self.end_call(id, cx));
    }

    /// Panics unless every operation holds a worker or waits for a reason, and the meters count it as in progress.
    pub(super) fn check_invariants(&self, cx: &Context) {
        let mut in_progress = vec![0; self.plan.tasks.len()];
        let mut working = vec![0; self.replica_tasks.len()];
        for operation in self.operations().map(|id| &self.fibers[id]) {
            in_progress[operation.task.id] += 1;
            working[operation.replica_task.index()] += u32::from(operation.has_worker);
        }
        for (task, working) in self.replica_tasks.iter().zip(working) {
            assert_eq!(task.busy_workers, working);
            let is_overdue = task.waiting.first().is_some_and(|id| self.fibers[id].may_start < cx.now());
            assert!(!(is_overdue && task.has_free_worker()), "an operation waits beside a free worker");
        }
        assert!((0..).zip(in_progress).all(|(task, count)| cx.meters.in_progress(task) == count));
    }
}

#[cfg(test)]
mod tests;
