//! The kubelet's probes. An operation of a probe's task is one probe, and runs that task's steps as its handler.

use super::{Life, Origin, RoleRecords, Start, Workloads};
use crate::engine::Nanos;
use crate::kube::{Probe, ProbeKind};
use crate::measure::Failure;
use crate::sim::context::Context;
use crate::sim::event::Event;
use crate::sim::ids::{ProberId, ReplicaId, ReplicaTaskId};
use crate::sim::protocol::Server;

/// The kubelet's record of one probe of one container.
pub(super) struct Prober {
    spec: Probe,
    replica_task: ReplicaTaskId,
    /// Whether the container counts as live, ready or started.
    passes: bool,
    /// The latest result, and how many in a row have had it.
    streak: (bool, u32),
    /// The kubelet sends one probe at a time. A turn that comes during one is made up for when that has ended.
    is_waiting: bool,
    is_due: bool,
}

impl Prober {
    pub(super) fn new(spec: Probe, replica_task: ReplicaTaskId) -> Self {
        Self { spec, replica_task, passes: false, streak: (true, 0), is_waiting: false, is_due: false }
    }

    fn has_failed(&self) -> bool {
        !self.streak.0 && self.streak.1 >= self.spec.failure_threshold
    }
}

impl<'a> Workloads<'a> {
    /// A new container is live until it fails, and neither started nor ready until it succeeds.
    pub(super) fn start_prober(&mut self, id: ProberId, start: Start, cx: &mut Context) {
        let prober = &mut self.roles.probers[id];
        let (Probe { kind, period, initial_delay, .. }, task) = (prober.spec, prober.replica_task);
        let is_cold = start == Start::Cold;
        (prober.passes, prober.streak) = (!is_cold || kind == ProbeKind::Liveness, (true, 0));
        (prober.is_waiting, prober.is_due) = (false, false);
        let phase = self.replica_tasks[task].next_key().between(Nanos::ZERO, period);
        self.schedule_arrival(task, cx.now() + initial_delay * is_cold.into() + phase, cx);
    }

    fn probes_pass(&self, replica: ReplicaId, kind: ProbeKind) -> bool {
        self.tasks_on(replica).all(|task| match self.replica_tasks[task].role {
            RoleRecords::Probe(id) => self.roles.probers[id].passes || self.roles.probers[id].spec.kind != kind,
            _ => true,
        })
    }

    /// Whether the kubelet reports the replica as ready.
    pub(in crate::sim::workloads) fn is_reported_ready(&self, replica: ReplicaId) -> bool {
        self.probes_pass(replica, ProbeKind::Startup) && self.probes_pass(replica, ProbeKind::Readiness)
    }

    pub(super) fn begin_probe(&mut self, id: ProberId, cx: &mut Context) {
        let Prober { spec, replica_task, .. } = self.roles.probers[id];
        self.schedule_arrival(replica_task, cx.now() + spec.period, cx);
        self.roles.probers[id].is_due = true;
        self.probe_if_due(id, cx);
    }

    /// A startup probe runs until it has succeeded, and the others only from then on.
    fn probe_if_due(&mut self, id: ProberId, cx: &mut Context) {
        let Prober { spec, replica_task, is_waiting, .. } = self.roles.probers[id];
        if !is_waiting
            && std::mem::take(&mut self.roles.probers[id].is_due)
            && self.probes_pass(self.replica_tasks[replica_task].replica, ProbeKind::Startup)
                != (spec.kind == ProbeKind::Startup)
        {
            self.roles.probers[id].is_waiting = true;
            let key = self.replica_tasks[replica_task].next_key();
            let mut operation = self.replica_tasks[replica_task].new_operation(replica_task, key, cx);
            operation.origin = Origin::Prober(id);
            self.submit_own(operation, cx);
        }
    }

    pub(in crate::sim::workloads) fn end_probe(&mut self, id: ProberId, result: Result<(), Failure>, cx: &mut Context) {
        let prober = &mut self.roles.probers[id];
        let (task, spec) = (&self.replica_tasks[prober.replica_task], prober.spec);
        if self.replicas[task.replica].life == Life::Down {
            return;
        }
        prober.is_waiting = false;
        prober.streak = (result.is_ok(), if prober.streak.0 == result.is_ok() { prober.streak.1 + 1 } else { 1 });
        if prober.has_failed() && spec.kind != ProbeKind::Readiness {
            // A container is killed between events, since it may be in the middle of anything.
            cx.agenda.schedule(cx.now(), Event::Unhealthy(id));
            prober.is_due = false;
        } else if prober.has_failed() && prober.passes {
            prober.passes = false;
            cx.meters.probe_tripped(task.task.id, cx.now());
        } else if result.is_ok() && prober.streak.1 >= spec.success_threshold {
            prober.passes = true;
        }
        self.update_serving(task.replica);
        self.probe_if_due(id, cx);
    }

    /// A liveness or startup probe has failed too often in a row.
    #[cold]
    pub(crate) fn on_unhealthy(&mut self, id: ProberId, server: &mut impl Server<'a>, cx: &mut Context) {
        let prober = &self.roles.probers[id];
        let task = &self.replica_tasks[prober.replica_task];
        if prober.has_failed() && self.replicas[task.replica].life != Life::Down {
            cx.meters.probe_tripped(task.task.id, cx.now());
            let down = cx.containers.back_off(task.container, cx.agenda.now());
            self.restart(task.replica, down, server, cx);
        }
    }
}
