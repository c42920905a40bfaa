//! Replicas: how they start, stop and scale.

use std::ops::Range;

use super::bucket::TokenBucket;
use super::{Fleet, ReplicaTask, Workloads};
use crate::engine::{Alarm, Id, Nanos, Time};
use crate::measure::Failure;
use crate::model::{Arrival, ContainerRef, WorkloadId, footprint};
use crate::sim::context::Context;
use crate::sim::event::Event;
use crate::sim::ids::{ContainerId, InstanceId, ReplicaId, ReplicaIndex, ReplicaTaskId};
use crate::sim::protocol::Server;

pub(super) struct Replica {
    pub workload: WorkloadId,
    pub index: ReplicaIndex,
    pub container: ContainerId,
    pub life: Life,
    /// The apiserver that the replica is connected to.
    pub instance: Option<InstanceId>,
    pub buckets: Box<[TokenBucket]>,
    /// How many of its informers have not synced since it started.
    pub syncing: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Life {
    Down,
    /// The replica is running, but waits to be elected.
    Standby,
    Active,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Start {
    Cold,
    /// The replica was running before the simulation began: its informers are synced, and its lease is held.
    AlreadyRunning,
}

/// When the `index`th of `count` things happens, if they are spread evenly over a time.
fn stagger(over: Nanos, index: u32, count: u32) -> Nanos {
    over.scaled(f64::from(index) / f64::from(count))
}

impl<'a> Workloads<'a> {
    /// Makes room for as many replicas as the workload will ever have. All are down.
    pub(super) fn add_replicas(&mut self, id: WorkloadId, server: &impl Server<'a>, cx: &Context) {
        let (workload, of) = (&self.plan.model.workloads[id], ContainerRef::Workload(id));
        let (containers, offset) = (cx.containers.members(of).iter(), cx.containers.key(of).unit());
        self.fleets.push(Fleet::new(workload.replicas, containers.len()));
        let weights = &self.plan.model.apiserver.weights;
        let chosen = workload
            .apiserver
            .map(|index| index as usize % weights.len())
            .map(|index| (weights[..index].iter().sum::<f64>() + weights[index] / 2.0) / weights.iter().sum::<f64>());
        self.replicas.push_all(containers.zip(0..).map(|(container, number)| {
            // Even steps from a drawn offset spread a small workload over the instances as evenly as a large one.
            let position = (f64::from(number) + offset) / f64::from(workload.replicas.max(1));
            Replica {
                workload: id,
                index: ReplicaIndex::from_number(number),
                container,
                life: Life::Down,
                instance: server.connect(chosen.unwrap_or(position.fract()), cx.now()),
                buckets: vec![TokenBucket::default(); self.plan.workloads[id].buckets.len()].into(),
                syncing: 0,
            }
        }));
    }

    fn replica_id(&self, workload: WorkloadId, number: u32) -> ReplicaId {
        self.plan.workloads[workload].replicas.at(number)
    }

    /// How many replicas of the workload are wanted now.
    pub(crate) fn size(&self, workload: WorkloadId) -> u32 {
        self.fleets[workload].size
    }

    pub(super) fn start_workload(&mut self, id: WorkloadId, server: &mut impl Server<'a>, cx: &mut Context) {
        let workload = &self.plan.model.workloads[id];
        if let Some(start) = workload.start {
            return self.plan_starts(id, 0..workload.replicas, start, workload.spread, cx);
        }
        for number in 0..workload.replicas {
            self.boot(self.replica_id(id, number), Start::AlreadyRunning, server, cx);
        }
    }

    fn plan_starts(&mut self, workload: WorkloadId, numbers: Range<u32>, from: Time, over: Nanos, cx: &mut Context) {
        for number in numbers.clone() {
            let id = self.replica_id(workload, number);
            if self.replicas[id].life == Life::Down {
                self.expect_roles(id, from, cx);
                let at = from + stagger(over, number - numbers.start, numbers.end - numbers.start);
                cx.containers.start_at(self.replicas[id].container, at, &mut cx.agenda);
            }
        }
    }

    /// The replica's container has started.
    pub(crate) fn on_start(&mut self, id: ReplicaId, server: &mut impl Server<'a>, cx: &mut Context) {
        self.boot(id, Start::Cold, server, cx);
    }

    fn boot(&mut self, id: ReplicaId, start: Start, server: &mut impl Server<'a>, cx: &mut Context) {
        let replica = &mut self.replicas[id];
        replica.life = Life::Standby;
        let gc = self.plan.model.workloads[replica.workload].cpu.and_then(|cpu| cpu.gc);
        cx.change_heap(replica.container, |heap| heap.set_rest(footprint::client_at_rest(gc.map(|gc| gc.live_heap))));
        if self.boot_roles(id, start, cx) == Life::Active {
            self.activate(id, start, server, cx);
        } else {
            self.deactivate(id, server, cx);
        }
    }

    /// Starts a replica's informers and arrivals.
    pub(super) fn activate(&mut self, id: ReplicaId, start: Start, server: &mut impl Server<'a>, cx: &mut Context) {
        self.replicas[id].life = Life::Active;
        self.activate_roles(id, start, server, cx);
        self.update_readiness(id, cx);
    }

    fn deactivate(&mut self, id: ReplicaId, server: &mut impl Server<'a>, cx: &mut Context) {
        self.replicas[id].syncing = 0;
        self.deactivate_roles(id, server, cx);
        self.update_readiness(id, cx);
    }

    /// A replica takes calls while its informers have synced and its probes pass.
    pub(super) fn update_serving(&mut self, id: ReplicaId) {
        let replica = &self.replicas[id];
        if replica.life != Life::Down && replica.syncing == 0 && self.is_reported_ready(id) {
            self.fleets[replica.workload].start_serving(replica.index);
        } else {
            self.fleets[replica.workload].stop_serving(replica.index);
        }
    }

    /// Until its informers have synced, a replica takes no calls and holds its operations back.
    pub(super) fn update_readiness(&mut self, id: ReplicaId, cx: &mut Context) {
        self.update_serving(id);
        for task in self.tasks_on(id) {
            if self.replica_tasks[task].task.job().is_some() {
                self.update_hold(task, cx);
            }
        }
    }

    /// Operations wait for their replica's first sync. Those that come from a watch also wait while it is closed.
    pub(super) fn update_hold(&mut self, id: ReplicaTaskId, cx: &mut Context) {
        let ReplicaTask { task, replica, .. } = self.replica_tasks[id];
        let replica = &self.replicas[replica];
        let is_blind = match task.arrival {
            Some(&Arrival::Watch { informer, .. }) => {
                !self.is_watching(self.plan.tasks[informer].on_replicas.at(replica.index))
            }
            _ => false,
        };
        let needs_sync = task.probe().is_none_or(|probe| probe.needs_sync);
        self.replica_tasks[id].is_held = is_blind || (needs_sync && replica.syncing > 0);
        self.start_waiting(id, cx);
    }

    /// Ends a replica's process, with all that it was doing.
    fn stop(&mut self, id: ReplicaId, server: &mut impl Server<'a>, cx: &mut Context) {
        let replica = &mut self.replicas[id];
        replica.life = Life::Down;
        replica.instance = None;
        replica.buckets.fill(TokenBucket::default());
        self.deactivate(id, server, cx);
        for task in self.tasks_on(id) {
            let in_progress = |task: &ReplicaTask| task.waiting.first().or(task.active.first());
            while let Some(operation) = in_progress(&self.replica_tasks[task]) {
                let fiber = &mut self.fibers[operation];
                // An informer, a lease or a probe has not failed just because its process was told to stop.
                if fiber.task.job().is_none_or(|job| job.probe.is_some()) {
                    cx.meters.withdraw(fiber.task.id, &mut fiber.account);
                }
                self.abandon(operation, Failure::Errored, server, cx);
            }
            self.replica_tasks[task].next_arrival = Alarm::OFF;
            self.replica_tasks[task].queue_and_cache = None;
            self.stop_loop_clients(task);
        }
        cx.containers.stop(self.replicas[id].container, cx.agenda.now());
    }

    /// Restarts all of a workload's replicas, evenly over a time.
    pub(crate) fn roll(&mut self, workload: WorkloadId, over: Nanos, cx: &mut Context) {
        let size = self.size(workload);
        for number in 0..size {
            cx.agenda
                .schedule(cx.now() + stagger(over, number, size), Event::Restart(self.replica_id(workload, number)));
        }
    }

    pub(crate) fn on_restart(&mut self, id: ReplicaId, server: &mut impl Server<'a>, cx: &mut Context) {
        self.restart(id, self.plan.model.workloads[self.replicas[id].workload].restart_delay, server, cx);
    }

    /// The replica has passed its memory limit, and the kubelet keeps it down for this long.
    pub(crate) fn on_kill(&mut self, id: ReplicaId, down: Nanos, server: &mut impl Server<'a>, cx: &mut Context) {
        cx.meters.client_killed(self.replicas[id].workload);
        self.restart(id, down, server, cx);
    }

    pub(super) fn restart(&mut self, id: ReplicaId, down: Nanos, server: &mut impl Server<'a>, cx: &mut Context) {
        let Replica { workload, container, life, .. } = self.replicas[id];
        if life != Life::Down {
            self.stop(id, server, cx);
            cx.meters.restarted(workload);
            cx.containers.start_at(container, cx.now() + down, &mut cx.agenda);
        }
    }

    /// Adds or removes replicas, evenly over a time. The last ones are removed first.
    pub(crate) fn scale(&mut self, workload: WorkloadId, size: u32, over: Nanos, cx: &mut Context) {
        let before = std::mem::replace(&mut self.fleets[workload].size, size);
        for number in size..before {
            let at = cx.now() + stagger(over, before - 1 - number, before - size);
            cx.agenda.schedule(at, Event::Remove(self.replica_id(workload, number)));
        }
        self.plan_starts(workload, before..size, cx.now(), over, cx);
    }

    /// Removes a replica, unless its workload has grown again meanwhile.
    pub(crate) fn on_remove(&mut self, id: ReplicaId, server: &mut impl Server<'a>, cx: &mut Context) {
        let Replica { workload, index, .. } = self.replicas[id];
        if index.number() >= self.size(workload) {
            self.stop(id, server, cx);
            self.retire_roles(id, cx);
        }
    }
}
