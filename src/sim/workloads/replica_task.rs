//! One task on one replica.

use super::cache::Cached;
use super::fiber_list::FiberList;
use super::inbox::Inbox;
use super::roles::RoleRecords;
use super::{Fiber, Workloads};
use crate::engine::{Alarm, Slab, StreamKey};
use crate::sim::context::Context;
use crate::sim::ids::{ContainerId, FiberId, ReplicaId, ReplicaTaskId};
use crate::sim::meters::Account;
use crate::sim::plan::TaskPlan;
use crate::sim::protocol::Server;

pub(super) struct ReplicaTask<'a> {
    pub task: &'a TaskPlan<'a>,
    pub replica: ReplicaId,
    /// The replica's container, so that prefetching need not wait for the replica.
    pub container: ContainerId,
    /// The root of its random streams, and how many keys it has handed out from there.
    pub key: StreamKey,
    pub keys_drawn: u64,
    pub next_arrival: Alarm,
    pub role: RoleRecords,
    /// Whether operations must wait for an informer.
    pub is_held: bool,
    pub busy_workers: u32,
    /// The operations that wait for a worker.
    pub waiting: FiberList,
    /// Every other operation in progress, if the replica may stop and will then need to find them.
    pub active: FiberList,
    pub queue_and_cache: Option<Box<QueueAndCache>>,
}

/// Few tasks need these. They are lost when the replica's process ends.
#[derive(Default)]
pub(super) struct QueueAndCache {
    pub inbox: Inbox,
    pub cached: Cached,
}

impl<'a> ReplicaTask<'a> {
    #[inline(always)]
    pub(super) fn next_key(&mut self) -> StreamKey {
        self.keys_drawn += 1;
        self.key.child(self.keys_drawn)
    }

    /// An operation that arrives now. `id` is this record's own.
    #[inline(always)]
    pub(super) fn new_operation(&self, id: ReplicaTaskId, key: StreamKey, cx: &Context) -> Fiber<'a> {
        Fiber::new(self.task, id, self.replica, key, Account::new(cx.now(), cx.meters.in_window()))
    }

    #[inline(always)]
    pub(super) fn has_free_worker(&self) -> bool {
        !self.is_held && self.busy_workers < self.task.workers
    }

    /// Notes an operation that is in progress and does not wait for a worker.
    #[inline(always)]
    pub(super) fn add_active(&mut self, id: FiberId, fibers: &mut Slab<Fiber, FiberId>) {
        if self.task.may_stop {
            self.active.push(id, fibers);
        }
    }

    pub(super) fn inbox(&mut self) -> &mut Inbox {
        &mut self.queue_and_cache.get_or_insert_default().inbox
    }

    pub(super) fn cached(&mut self) -> &mut Cached {
        &mut self.queue_and_cache.get_or_insert_default().cached
    }
}

impl<'a> Workloads<'a> {
    /// Puts a task on every replica that its workload will ever have.
    pub(super) fn add_replica_tasks(&mut self, task: &'a TaskPlan<'a>, server: &mut impl Server<'a>, cx: &Context) {
        let root = cx.key.named("task").named(&self.plan.model.tasks[task.id].name);
        for (replica, index) in self.plan.workloads[task.workload].replicas.iter().zip(0..) {
            let key = root.child(index);
            let role = self.add_role(task, self.replicas[replica].index, key, server);
            self.replica_tasks.push(ReplicaTask {
                task,
                replica,
                container: self.replicas[replica].container,
                key,
                keys_drawn: 0,
                next_arrival: Alarm::OFF,
                role,
                is_held: false,
                busy_workers: 0,
                waiting: FiberList::default(),
                active: FiberList::default(),
                queue_and_cache: None,
            });
        }
    }

    /// The tasks of one replica. The iterator does not borrow the workloads.
    pub(super) fn tasks_on(&self, id: ReplicaId) -> impl Iterator<Item = ReplicaTaskId> + use<'a> {
        let (plan, replica) = (self.plan, &self.replicas[id]);
        let index = replica.index;
        plan.workloads[replica.workload].tasks.iter().map(move |&task| plan.tasks[task].on_replicas.at(index))
    }
}
