//! A node's heartbeats. An operation of their task is one try at renewing the node's Lease.

use std::ops::ControlFlow::{Break, Continue};

use super::{Life, Origin, Start, Step, Workloads};
use crate::engine::{Backoff, Nanos, Time};
use crate::measure::Cause;
use crate::sim::context::Context;
use crate::sim::draw::Draw;
use crate::sim::ids::{FiberId, HeartbeatId, ReplicaTaskId};
use crate::sim::plan::NodeLeasePlan;
use crate::sim::protocol::{Answer, Server};

/// The pause between two heartbeats is up to this share longer than their interval.
const JITTER: f64 = 0.04;
const UPDATES_IN_A_ROW: u32 = 5;
const BACKOFF: Backoff = Backoff { first: Nanos::millis(200), longest: Nanos::secs(7) };

/// One node's side of its Lease.
pub(super) struct Heartbeat<'a> {
    plan: &'a NodeLeasePlan<'a>,
    replica_task: ReplicaTaskId,
    next: Next,
    /// Its last good renewal, while the node is in service.
    renewed: Option<Time>,
}

/// The next call, and how many of its kind have failed in this heartbeat.
#[derive(Clone, Copy)]
enum Next {
    Update { failures: u32 },
    Get { failures: u32 },
}

impl<'a> Heartbeat<'a> {
    pub(super) fn new(plan: &'a NodeLeasePlan<'a>, replica_task: ReplicaTaskId) -> Self {
        Self { plan, replica_task, next: Next::Update { failures: 0 }, renewed: None }
    }
}

impl<'a> Workloads<'a> {
    pub(super) fn start_heartbeat(&mut self, id: HeartbeatId, start: Start, cx: &mut Context) {
        let Heartbeat { plan, replica_task, .. } = self.roles.heartbeats[id];
        let first = self.plan_first_round(replica_task, plan.spec.interval, start, cx);
        // A node's clock keeps running while its kubelet restarts.
        self.roles.heartbeats[id].renewed.get_or_insert(match start {
            Start::Cold => cx.now(),
            Start::AlreadyRunning => first - plan.spec.interval,
        });
    }

    pub(super) fn begin_heartbeat(&mut self, id: HeartbeatId, cx: &mut Context) {
        let heartbeat = &mut self.roles.heartbeats[id];
        heartbeat.next = Next::Update { failures: 0 };
        let task = &mut self.replica_tasks[heartbeat.replica_task];
        let key = task.next_key();
        let mut operation = task.new_operation(heartbeat.replica_task, key, cx);
        operation.origin = Origin::Heartbeat(id);
        self.submit_own(operation, cx);
    }

    /// A few updates in a row, then reads with a back-off until one succeeds, and then as many updates again.
    pub(super) fn renew_node_lease(
        &mut self,
        id: HeartbeatId,
        fiber: FiberId,
        server: &mut impl Server<'a>,
        cx: &mut Context,
    ) -> Step {
        loop {
            let Heartbeat { plan, next, .. } = self.roles.heartbeats[id];
            let site = if let Next::Get { .. } = next { &plan.sites.get } else { &plan.sites.update };
            let answer = self.call(fiber, site, server, cx)?;
            self.roles.heartbeats[id].next = match (next, answer) {
                (Next::Update { .. }, Answer::Ok) => {
                    self.note_heartbeat(id, Some(cx.now()), cx);
                    return Continue(());
                }
                (Next::Update { failures }, _) if failures + 1 == UPDATES_IN_A_ROW => Next::Get { failures: 0 },
                (Next::Update { failures }, _) if failures + 1 == 2 * UPDATES_IN_A_ROW => {
                    return Break(self.fail(fiber, answer.failure(), server, cx));
                }
                (Next::Update { failures }, _) => Next::Update { failures: failures + 1 },
                (Next::Get { .. }, Answer::Ok) => Next::Update { failures: UPDATES_IN_A_ROW },
                (Next::Get { failures }, _) => {
                    self.roles.heartbeats[id].next = Next::Get { failures: failures + 1 };
                    return Break(self.sleep(fiber, BACKOFF.after(failures), Cause::RetryBackoff, cx));
                }
            };
        }
    }

    pub(in crate::sim::workloads) fn end_heartbeat(&mut self, id: HeartbeatId, cx: &mut Context) {
        let Heartbeat { plan, replica_task, .. } = self.roles.heartbeats[id];
        let task = &mut self.replica_tasks[replica_task];
        let jitter = Draw::Gap.of(task.next_key()).unit();
        if self.replicas[task.replica].life != Life::Down {
            self.schedule_arrival(replica_task, cx.now() + plan.spec.interval.scaled(1.0 + JITTER * jitter), cx);
        }
    }

    /// Closes the gap since the node's last renewal. Without a new one, the node leaves the cluster.
    pub(super) fn note_heartbeat(&mut self, id: HeartbeatId, renewed: Option<Time>, cx: &mut Context) {
        let heartbeat = &mut self.roles.heartbeats[id];
        if let Some(last) = std::mem::replace(&mut heartbeat.renewed, renewed) {
            cx.meters.lease_gap(heartbeat.plan.sites.update.task, last, cx.now(), Some(heartbeat.plan.spec.grace));
        }
    }
}
