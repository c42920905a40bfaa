//! Leader election. An operation of its task is one round of calls on the Lease.

use std::ops::ControlFlow::{Break, Continue};

use super::{Life, Origin, Start, Step, Workloads};
use crate::engine::{Id, Time};
use crate::measure::{Cause, Failure};
use crate::model::{LeaderElection, TaskId};
use crate::sim::context::Context;
use crate::sim::draw::Draw;
use crate::sim::event::Event;
use crate::sim::ids::{CandidateId, FiberId, ReplicaTaskId};
use crate::sim::meters::Meters;
use crate::sim::plan::{CallSite, ElectionPlan};
use crate::sim::protocol::{Answer, Server};
use crate::sim::workloads::ReplicaTask;

/// The Lease that a workload's replicas compete for, as the server has it.
#[derive(Clone, Copy, Default)]
pub(super) struct Lease {
    /// How often it has been written.
    version: u64,
    holder: Option<CandidateId>,
    /// The task and the time of a loss in the warm-up that has not been made good.
    lost_early: Option<(TaskId, Time)>,
}

/// One replica's side of a Lease.
pub(super) struct Candidate<'a> {
    plan: &'a ElectionPlan<'a>,
    replica_task: ReplicaTaskId,
    next: Next,
    /// Its last good renewal, while it leads.
    renewed: Option<Time>,
    /// The version of the Lease that it last saw, and when it first saw that one.
    seen: Option<(u64, Time)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Next {
    /// An update without reading the Lease first.
    QuickUpdate,
    Get,
    Update,
}

/// What a candidate does after an answer.
enum Then {
    Call,
    /// A leader tries again after a pause, until its deadline.
    PauseAndCall,
    Fail(Failure),
    /// Another replica holds the Lease.
    StandBy,
    Hold,
}

impl<'a> Candidate<'a> {
    pub(super) fn new(plan: &'a ElectionPlan<'a>, replica_task: ReplicaTaskId) -> Self {
        Self { plan, replica_task, next: Next::Get, renewed: None, seen: None }
    }

    fn begin_round(&mut self, life: Life) {
        self.next =
            if life == Life::Active && self.plan.renews_without_reading { Next::QuickUpdate } else { Next::Get };
    }

    fn next_call(&self) -> &'a CallSite {
        if self.next == Next::Get { &self.plan.sites.get } else { &self.plan.sites.update }
    }

    /// A standby looks once, and takes a Lease that has not changed for too long. `id` is this candidate's own.
    fn answered(&mut self, id: CandidateId, life: Life, answer: Answer, lease: &mut Lease, now: Time) -> Then {
        let leads = life == Life::Active;
        let unchanged_since = self.seen.filter(|&(version, _)| version == lease.version).map(|(_, since)| since);
        // A leader that was too slow finds another's name in the Lease.
        let answer = if leads && lease.holder != Some(id) { Answer::Error } else { answer };
        match (self.next, answer) {
            (Next::Get, Answer::Ok) => {
                let since = unchanged_since.unwrap_or(now);
                self.seen = Some((lease.version, since));
                self.next = Next::Update;
                let is_held = lease.holder.is_some() && now - since < self.plan.spec.lease_duration;
                if is_held && !leads { Then::StandBy } else { Then::Call }
            }
            // Another standby wrote first.
            (_, Answer::Ok) if !leads && unchanged_since.is_none() => Then::StandBy,
            (_, Answer::Ok) => {
                lease.write(id);
                Then::Hold
            }
            (Next::QuickUpdate, _) => {
                self.next = Next::Get;
                Then::Call
            }
            _ if leads => {
                self.begin_round(life);
                Then::PauseAndCall
            }
            _ => Then::Fail(answer.failure()),
        }
    }

    /// Closes the gap since the last renewal.
    fn note_renewal(&mut self, renewed: Option<Time>, cx: &mut Context) {
        if let Some(last) = std::mem::replace(&mut self.renewed, renewed) {
            cx.meters.lease_gap(self.plan.sites.update.task, last, cx.now(), None);
        }
    }
}

impl Lease {
    fn write(&mut self, holder: CandidateId) {
        *self = Self { version: self.version + 1, holder: Some(holder), lost_early: None };
    }
}

impl<'a> Workloads<'a> {
    /// Of the replicas that were already running, the first is the leader.
    pub(super) fn start_candidate(&mut self, id: CandidateId, start: Start, cx: &mut Context) -> Life {
        let Candidate { plan, replica_task, .. } = self.roles.candidates[id];
        let first = self.plan_first_round(replica_task, plan.spec.retry_period, start, cx);
        let (candidate, replica) =
            (&mut self.roles.candidates[id], &self.replicas[self.replica_tasks[replica_task].replica]);
        *candidate = Candidate::new(plan, replica_task);
        if start == Start::Cold || replica.index.number() > 0 {
            return Life::Standby;
        }
        candidate.renewed = Some(first - plan.spec.retry_period);
        self.roles.leases[replica.workload].write(id);
        Life::Active
    }

    pub(super) fn begin_election_round(&mut self, id: CandidateId, cx: &mut Context) {
        let candidate = &mut self.roles.candidates[id];
        let task = &mut self.replica_tasks[candidate.replica_task];
        let (key, life) = (task.next_key(), self.replicas[task.replica].life);
        candidate.begin_round(life);
        let mut operation = task.new_operation(candidate.replica_task, key, cx);
        operation.origin = Origin::Candidate(id);
        let timeout = (life == Life::Active).then_some(candidate.plan.renew_deadline);
        self.submit(operation, timeout, cx).ok();
    }

    pub(super) fn elect(
        &mut self,
        id: CandidateId,
        fiber: FiberId,
        server: &mut impl Server<'a>,
        cx: &mut Context,
    ) -> Step {
        loop {
            let answer = self.call(fiber, self.roles.candidates[id].next_call(), server, cx)?;
            let replica_id = self.fibers[fiber].replica;
            let (candidate, replica) = (&mut self.roles.candidates[id], &self.replicas[replica_id]);
            match candidate.answered(id, replica.life, answer, &mut self.roles.leases[replica.workload], cx.now()) {
                Then::Call => {}
                Then::PauseAndCall => {
                    let pause = candidate.plan.spec.retry_period;
                    return Break(self.sleep(fiber, pause, Cause::RetryBackoff, cx));
                }
                Then::Fail(failure) => return Break(self.fail(fiber, failure, server, cx)),
                Then::StandBy => return Continue(()),
                Then::Hold => {
                    candidate.note_renewal(Some(cx.now()), cx);
                    if replica.life != Life::Active {
                        self.activate(replica_id, Start::Cold, server, cx);
                    }
                    return Continue(());
                }
            }
        }
    }

    /// Plans the next round. A leader whose round has failed has lost its Lease, and exits.
    pub(in crate::sim::workloads) fn end_election_round(
        &mut self,
        id: CandidateId,
        result: Result<(), Failure>,
        cx: &mut Context,
    ) {
        let (now, candidate) = (cx.now(), &mut self.roles.candidates[id]);
        let (task_id, period) = (candidate.replica_task, candidate.plan.spec.retry_period);
        let jitter = Draw::Gap.of(self.replica_tasks[task_id].next_key()).unit();
        let ReplicaTask { task, replica, .. } = self.replica_tasks[task_id];
        match self.replicas[replica].life {
            Life::Down => {}
            Life::Standby => {
                self.schedule_arrival(task_id, now + period.scaled(1.0 + LeaderElection::JITTER * jitter), cx)
            }
            Life::Active if result.is_ok() => self.schedule_arrival(task_id, now + period, cx),
            Life::Active => {
                if cx.meters.in_window() {
                    cx.meters.lease_lost(task.id, now);
                } else if now < Time::ZERO {
                    self.roles.leases[task.workload].lost_early = Some((task.id, now));
                }
                candidate.note_renewal(None, cx);
                cx.agenda.schedule(now, Event::Restart(replica));
            }
        }
    }

    /// A lease that was lost in the warm-up counts if nobody holds it as the window opens.
    pub(crate) fn on_window_open(&self, meters: &mut Meters) {
        let losses = self.roles.leases.iter().filter_map(|lease| lease.lost_early);
        losses.for_each(|(task, at)| meters.lease_lost(task, at));
    }
}
