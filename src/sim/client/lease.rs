//! Leader election and node heartbeats. An operation of either task is one round of calls on its Lease.

use crate::engine::{Nanos, Time};
use crate::measure::{Cause, Failure};
use crate::model::{LeaderElection, NodeLease, Role};
use crate::sim::plan::{Instruction, LeaseSites, SiteId};
use crate::sim::workload::{Desk, DeskId, Draw, FiberId, Life, Origin, Polled, ReplicaId};
use crate::sim::world::{Event, World};

/// A standby's and a node's pause is up to this much longer than its period.
const STANDBY_JITTER: f64 = 1.2;
const NODE_JITTER: f64 = 0.04;
const NODE_TRIES: u32 = 5;
const NODE_FIRST_BACK_OFF: Nanos = Nanos::millis(200);
const NODE_LONGEST_BACK_OFF: Nanos = Nanos::secs(7);

/// The Lease that a workload's replicas compete for, as the server has it.
#[derive(Clone, Copy, Default)]
pub struct Lease {
    /// How often it has been written. Zero if it has never had a holder.
    version: u64,
    /// The holder that wrote it last.
    writer: usize,
    /// The task and the time of a loss in the warm-up that has not been made good.
    lost_early: Option<(usize, Time)>,
}

/// One replica's side of a Lease.
pub struct LeaseHolder {
    desk: DeskId,
    next: Next,
    failures: u32,
    /// Its last good renewal, while it leads or its node is in service.
    renewed: Option<Time>,
    /// The version of the Lease that it last saw, and when it first saw that one.
    seen: Option<(u64, Time)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Next {
    /// Without reading it first.
    QuickUpdate,
    Get,
    Update,
}

impl<'a> World<'a> {
    fn protocol(&self, desk: DeskId) -> &'a Instruction<'a> {
        &self.desks[desk as usize].task.program[0]
    }

    pub fn add_lease_holder(&mut self, desk: DeskId) {
        self.lease_holders.push(LeaseHolder { desk, next: Next::Get, failures: 0, renewed: None, seen: None });
    }

    /// Returns whether the replica may get on with its work. Of warm replicas, the first is the leader.
    pub fn start_lease(&mut self, desk: DeskId, warm: bool) -> bool {
        let (now, id) = (self.now(), self.own_records(desk, 1).start);
        let replica = &self.replicas[self.desks[desk as usize].replica as usize];
        let (period, works) = match self.protocol(desk) {
            Instruction::Elect(election, ..) => (election.retry_period, warm && replica.index == 0),
            Instruction::Heartbeat(lease, _) => (lease.interval, true),
            _ => unreachable!("only a lease's task has holders"),
        };
        let (holder, lease) = (&mut self.lease_holders[id as usize], &mut self.leases[replica.workload as usize]);
        let first = if warm { now + self.desks[desk as usize].next_key().between(Nanos::ZERO, period) } else { now };
        holder.seen = None;
        if matches!(self.plan.model.tasks[self.desks[desk as usize].task.id].role, Role::NodeLease(_)) {
            // A node's clock keeps running while its kubelet restarts.
            holder.renewed.get_or_insert(if warm { first - period } else { now });
        } else {
            holder.renewed = works.then_some(first - period);
            if works {
                (lease.version, lease.writer) = (lease.version + 1, id as usize);
            }
        }
        self.schedule_arrival(desk, first);
        works
    }

    pub fn start_round(&mut self, desk: DeskId) {
        self.desks[desk as usize].next_arrival = Time::NEVER;
        let (id, key) = (self.own_records(desk, 1).start, self.desks[desk as usize].next_key());
        let leads = self.replicas[self.desks[desk as usize].replica as usize].life == Life::Active;
        let (next, timeout) = match *self.protocol(desk) {
            Instruction::Elect(.., renew_deadline) if leads => (self.leaders_first_call(), Some(renew_deadline)),
            Instruction::Elect(..) => (Next::Get, None),
            _ => (Next::QuickUpdate, None),
        };
        let holder = &mut self.lease_holders[id as usize];
        (holder.next, holder.failures) = (next, 0);
        let mut operation = self.create(desk, key);
        operation.origin = Origin::LeaseHolder(id);
        self.submit(operation, timeout).ok();
    }

    fn leaders_first_call(&self) -> Next {
        if self.plan.model.apiserver.version.leader_renews_without_reading() { Next::QuickUpdate } else { Next::Get }
    }

    /// Makes the holder's next call. Returns the holder, the kind of call, and whether it succeeded.
    fn lease_call(&mut self, fiber: FiberId, sites: LeaseSites) -> Polled<(usize, Next, Result<(), Failure>)> {
        let Origin::LeaseHolder(id) = self.fibers[fiber].origin else { unreachable!("only a holder starts this task") };
        let next = self.lease_holders[id as usize].next;
        let site: SiteId = if next == Next::Get { sites.get } else { sites.update };
        let result = self.call(fiber, site)?.map_err(|answer| answer.failure());
        self.fibers[fiber].iteration += 1;
        Ok((id as usize, next, result))
    }

    /// A leader tries until its deadline. A standby looks once, and takes a Lease that has not changed for too long.
    pub fn elect(&mut self, fiber: FiberId, election: &LeaderElection, sites: LeaseSites) -> Polled<()> {
        loop {
            let (id, made, result) = self.lease_call(fiber, sites)?;
            let (now, first_call, replica_id) = (self.now(), self.leaders_first_call(), self.fibers[fiber].replica);
            let replica = &self.replicas[replica_id as usize];
            let (holder, lease) = (&mut self.lease_holders[id], &mut self.leases[replica.workload as usize]);
            let leads = replica.life == Life::Active;
            let unchanged_since = holder.seen.filter(|&(version, _)| version == lease.version).map(|(_, since)| since);
            // A leader that was too slow finds another's name in the Lease.
            let result = if leads && lease.writer != id { Err(Failure::Errored) } else { result };
            match (made, result) {
                (Next::QuickUpdate, Err(_)) => holder.next = Next::Get,
                (_, Err(_)) if leads => {
                    holder.next = first_call;
                    return Err(self.sleep(fiber, election.retry_period, Cause::RetryBackoff));
                }
                (_, Err(failure)) => return Err(self.fail(fiber, failure)),
                (Next::Get, Ok(())) => {
                    let since = unchanged_since.unwrap_or(now);
                    (holder.seen, holder.next) = (Some((lease.version, since)), Next::Update);
                    if !leads && lease.version > 0 && now - since < election.lease_duration {
                        return Ok(());
                    }
                }
                // Another standby wrote first.
                (_, Ok(())) if !leads && unchanged_since.is_none() => return Ok(()),
                (_, Ok(())) => {
                    *lease = Lease { version: lease.version + 1, writer: id, lost_early: None };
                    self.note_renewal(id, Some(now), Nanos::MAX);
                    if !leads {
                        self.activate(replica_id, false);
                    }
                    return Ok(());
                }
            }
        }
    }

    /// A few updates in a row, then reads with a back-off until one succeeds, and so on until the Lease is renewed.
    pub fn heartbeat(&mut self, fiber: FiberId, lease: &NodeLease, sites: LeaseSites) -> Polled<()> {
        loop {
            let (id, made, result) = self.lease_call(fiber, sites)?;
            let holder = &mut self.lease_holders[id];
            holder.failures += 1;
            match (made, result) {
                (Next::Get, Ok(())) => (holder.next, holder.failures) = (Next::Update, 0),
                (Next::Get, Err(_)) => {
                    let back_off =
                        (NODE_FIRST_BACK_OFF * (1 << (holder.failures - 1).min(8))).min(NODE_LONGEST_BACK_OFF);
                    return Err(self.sleep(fiber, back_off, Cause::RetryBackoff));
                }
                (_, Ok(())) => {
                    self.note_renewal(id, Some(self.now()), lease.grace);
                    return Ok(());
                }
                (_, Err(_)) if holder.failures >= NODE_TRIES => (holder.next, holder.failures) = (Next::Get, 0),
                (_, Err(_)) => {}
            }
        }
    }

    /// Closes the gap since the holder's last renewal. If that exceeds `grace`, its node turned NotReady meanwhile.
    fn note_renewal(&mut self, id: usize, renewed: Option<Time>, grace: Nanos) {
        let (now, holder) = (self.now(), &mut self.lease_holders[id]);
        let end = Time::ZERO + self.plan.model.duration;
        if let Some(last) =
            std::mem::replace(&mut holder.renewed, renewed).filter(|&last| last < end && now >= Time::ZERO)
        {
            let tally = &mut self.meters.leases[self.desks[holder.desk as usize].task.id];
            tally.longest_gap_s = tally.longest_gap_s.max((now - last).as_secs());
            if last + grace < now.min(end) {
                tally.lose(last + grace);
            }
        }
    }

    pub fn on_round_end(&mut self, id: u32, result: Result<(), Failure>) {
        let (now, desk) = (self.now(), self.lease_holders[id as usize].desk);
        let Desk { task, replica, .. } = self.desks[desk as usize];
        let jitter = Draw::Gap.of(self.desks[desk as usize].next_key()).unit();
        let pause = match (self.protocol(desk), self.replicas[replica as usize].life) {
            (_, Life::Down) => return,
            (Instruction::Heartbeat(lease, _), _) => lease.interval.scaled(1.0 + NODE_JITTER * jitter),
            (Instruction::Elect(election, ..), Life::Standby) => {
                election.retry_period.scaled(1.0 + STANDBY_JITTER * jitter)
            }
            (Instruction::Elect(election, ..), _) if result.is_ok() => election.retry_period,
            _ => {
                if self.meters.in_window {
                    self.meters.leases[task.id].lose(now);
                } else if now < Time::ZERO {
                    self.leases[self.replicas[replica as usize].workload as usize].lost_early = Some((task.id, now));
                }
                self.note_renewal(id as usize, None, Nanos::MAX);
                return self.agenda.schedule(now, Event::Restart(replica));
            }
        };
        self.schedule_arrival(desk, now + pause);
    }

    /// A lease that was lost in the warm-up counts if nobody holds it as the window opens.
    pub fn count_standing_losses(&mut self) {
        self.leases
            .iter()
            .filter_map(|lease| lease.lost_early)
            .for_each(|(task, at)| self.meters.leases[task].lose(at));
    }

    /// A node leaves the cluster, or the run ends: a gap that is still open counts as far as it has come.
    pub fn retire_node(&mut self, replica: ReplicaId) {
        for (desk, task) in self.desks_of(replica) {
            if let Role::NodeLease(lease) = &self.plan.model.tasks[task].role {
                self.note_renewal(self.own_records(desk, 1).start as usize, None, lease.grace);
            }
        }
    }
}
