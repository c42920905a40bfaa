//! Replicas: how they start, stop and scale.

use std::ops::Range;

use super::{Desk, DeskId, LoopClient, draw_phases};
use crate::cpu::Process;
use crate::engine::{Nanos, StreamKey, Time};
use crate::measure::Failure;
use crate::model::{Arrival, ChangeAction, Role, TaskId, WorkloadId};
use crate::sim::changes::stagger;
use crate::sim::client::TokenBucket;
use crate::sim::world::{Event, NONE, World};

pub type ReplicaId = u32;

/// The replicas of one workload. Room is made for as many as it will ever have.
pub struct Fleet {
    pub first_replica: ReplicaId,
    pub room: u32,
    /// How many are wanted now.
    pub size: u32,
    pub millicores: Option<u32>,
    /// The indexes of those that take calls.
    serving: Vec<u32>,
}

impl Fleet {
    pub fn replicas(&self) -> Range<ReplicaId> {
        self.first_replica..self.first_replica + self.room
    }
}

/// Where a task's records begin in the world's lists.
#[derive(Clone, Default)]
pub struct Post {
    first_desk: DeskId,
    /// Of its loop clients, reflectors or lease holders.
    first_record: u32,
    pub next_row: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    Down,
    /// It is running, but waits to be elected.
    Standby,
    Active,
}

pub struct Replica {
    pub workload: u32,
    pub index: u32,
    pub life: Life,
    pub process: Option<Box<Process>>,
    /// When the process next needs attention.
    pub alarm: Time,
    /// The apiserver that it is connected to.
    pub instance: u32,
    /// By client.
    pub buckets: Box<[TokenBucket]>,
    /// Informers that have not synced since it started.
    pub syncing: u32,
    boots_at: Time,
    /// Its place in its fleet's `serving`.
    place: u32,
}

impl World<'_> {
    pub fn start_workloads(&mut self) {
        let model = self.plan.model;
        (0..model.workloads.len()).for_each(|workload| self.add_fleet(workload));
        (0..model.tasks.len()).for_each(|task| self.add_desks(task));
        for (id, workload) in model.workloads.iter().enumerate() {
            match workload.start {
                Some(start) => self.schedule_boots(id, 0..workload.replicas, start, workload.spread),
                None => (0..workload.replicas).for_each(|index| self.boot(self.fleets[id].first_replica + index, true)),
            }
        }
        (0..model.tasks.len()).for_each(|task| self.schedule_trace_row(task));
    }

    fn add_fleet(&mut self, id: WorkloadId) {
        let (model, now) = (self.plan.model, self.now());
        let workload = &model.workloads[id];
        let sizes = model.changes.iter().filter_map(|change| match change.action {
            ChangeAction::Scale { workload, replicas, .. } if workload == id => Some(replicas),
            _ => None,
        });
        let (key, room) = (self.key("workload").named(&workload.name), sizes.fold(workload.replicas, u32::max));
        let (first_replica, millicores) =
            (self.replicas.len() as u32, workload.cpu.and_then(|cpu| cpu.limit_millicores));
        self.fleets.push(Fleet { first_replica, room, size: workload.replicas, millicores, serving: Vec::new() });
        for index in 0..room {
            let phases = |spec| draw_phases(spec, self.replica_key(id, index));
            // Even steps from a drawn offset spread a small workload over the instances as evenly as a large one.
            let position = (f64::from(index) + key.unit()) / f64::from(workload.replicas.max(1));
            self.replicas.push(Replica {
                workload: id as u32,
                index,
                life: Life::Down,
                process: workload.cpu.as_ref().map(|spec| Box::new(Process::new(spec, phases(spec), now))),
                alarm: Time::NEVER,
                instance: self.pick_instance(position.fract()),
                buckets: vec![TokenBucket::default(); workload.clients.len()].into(),
                syncing: 0,
                boots_at: Time::NEVER,
                place: NONE,
            });
        }
    }

    pub fn replica_key(&self, workload: WorkloadId, index: u32) -> StreamKey {
        self.key("workload").named(&self.plan.model.workloads[workload].name).child(index.into())
    }

    fn add_desks(&mut self, id: TaskId) {
        let task = &self.plan.model.tasks[id];
        let (key, first_desk) = (self.key("task").named(&task.name), self.desks.len() as DeskId);
        let first_record = match task.role {
            Role::Steps(_) => self.loop_clients.len(),
            Role::Informer(_) => self.reflectors.len(),
            Role::LeaderElection(_) | Role::NodeLease(_) => self.lease_holders.len(),
        };
        self.posts[id] = Post { first_desk, first_record: first_record as u32, next_row: 0 };
        for (index, replica) in self.fleets[task.workload].replicas().enumerate() {
            let (desk, key) = (self.desks.len() as DeskId, key.child(index as u64));
            self.desks.push(Desk::new(&self.plan.tasks[id], replica, key));
            match &task.role {
                Role::Steps(job) => {
                    let clients = if let Some(Arrival::Closed { clients, .. }) = job.arrival { clients } else { 0 };
                    let client = |number: u32| LoopClient {
                        desk,
                        key: key.named("client").child(number.into()),
                        due: Time::NEVER,
                    };
                    self.loop_clients.extend((0..clients).map(client));
                }
                Role::Informer(informer) => self.add_reflectors(desk, informer.copies),
                Role::LeaderElection(_) | Role::NodeLease(_) => self.add_lease_holder(desk),
            }
        }
    }

    #[inline]
    pub fn desk_of(&self, task: TaskId, index: u32) -> DeskId {
        self.posts[task].first_desk + index
    }

    /// A desk's loop clients, reflectors or lease holders, of which each desk of its task has `each`.
    pub fn own_records(&self, desk: DeskId, each: u32) -> Range<u32> {
        let post = &self.posts[self.desks[desk as usize].task.id];
        let first = post.first_record + (desk - post.first_desk) * each;
        first..first + each
    }

    /// A replica's desks, each with its task's role.
    pub fn desks_of(&self, id: ReplicaId) -> Vec<(DeskId, TaskId)> {
        let replica = &self.replicas[id as usize];
        self.plan.tasks_of[replica.workload as usize]
            .iter()
            .map(|&task| (self.desk_of(task, replica.index), task))
            .collect()
    }

    fn schedule_boots(&mut self, workload: WorkloadId, indexes: Range<u32>, from: Time, over: Nanos) {
        for index in indexes.clone() {
            let replica = self.fleets[workload].first_replica + index;
            if self.replicas[replica as usize].life == Life::Down {
                self.expect_sync(replica, from);
                self.schedule_boot(replica, from + stagger(over, index - indexes.start, indexes.len() as u32));
            }
        }
    }

    fn schedule_boot(&mut self, id: ReplicaId, at: Time) {
        let at = at.max(self.now());
        self.replicas[id as usize].boots_at = at;
        self.agenda.schedule(at, Event::Boot(id));
    }

    pub fn on_boot(&mut self, id: ReplicaId) {
        if self.replicas[id as usize].boots_at == self.now() {
            self.boot(id, false);
        }
    }

    /// A `warm` replica was already running when the simulation began: its informers are synced, its lease held.
    fn boot(&mut self, id: ReplicaId, warm: bool) {
        let replica = &mut self.replicas[id as usize];
        (replica.life, replica.boots_at) = (Life::Standby, Time::NEVER);
        let mut leads = true;
        for (desk, task) in self.desks_of(id) {
            if matches!(self.plan.model.tasks[task].role, Role::LeaderElection(_) | Role::NodeLease(_)) {
                leads &= self.start_lease(desk, warm);
            }
        }
        if leads {
            self.activate(id, warm);
        } else {
            self.stop_informers(id);
            self.update_readiness(id);
        }
    }

    /// Starts a replica's informers and arrivals.
    pub fn activate(&mut self, id: ReplicaId, warm: bool) {
        self.replicas[id as usize].life = Life::Active;
        for (desk, task) in self.desks_of(id) {
            match &self.plan.model.tasks[task].role {
                Role::Informer(informer) => self.start_informer(desk, informer.copies, warm),
                _ => self.start_arrivals(desk, warm),
            }
        }
        self.update_readiness(id);
    }

    /// Until its informers have synced, a replica takes no calls and holds its operations back.
    pub fn update_readiness(&mut self, id: ReplicaId) {
        let replica = &mut self.replicas[id as usize];
        let fleet = &mut self.fleets[replica.workload as usize];
        let ready = replica.life != Life::Down && replica.syncing == 0;
        if ready && replica.place == NONE {
            replica.place = fleet.serving.len() as u32;
            fleet.serving.push(replica.index);
        } else if !ready && replica.place != NONE {
            let place = std::mem::replace(&mut replica.place, NONE);
            fleet.serving.swap_remove(place as usize);
            if let Some(&moved) = fleet.serving.get(place as usize) {
                self.replicas[(fleet.first_replica + moved) as usize].place = place;
            }
        }
        for (desk, task) in self.desks_of(id) {
            if self.plan.tasks[task].job.is_some() {
                self.update_hold(desk);
            }
        }
    }

    /// The index of a replica that takes calls.
    pub fn pick_replica(&self, workload: WorkloadId, sticky: Option<u32>, key: StreamKey) -> Option<u32> {
        let fleet = &self.fleets[workload];
        let serving = u32::try_from(fleet.serving.len()).ok().filter(|&count| count > 0)?;
        let usual = sticky.map(|caller| caller % fleet.size.max(1));
        let usual = usual.filter(|&index| self.replicas[(fleet.first_replica + index) as usize].place != NONE);
        usual.or(Some(fleet.serving[sticky.map_or(key.below(serving), |caller| caller % serving) as usize]))
    }

    /// Ends a replica's process, with all that it was doing.
    fn halt(&mut self, id: ReplicaId) {
        let replica = &mut self.replicas[id as usize];
        (replica.life, replica.boots_at, replica.instance) = (Life::Down, Time::NEVER, NONE);
        replica.buckets.fill(TokenBucket::default());
        self.stop_informers(id);
        self.update_readiness(id);
        for (desk_id, task) in self.desks_of(id) {
            let in_progress = |desk: &Desk| desk.waiting.first().or(desk.active.first());
            while let Some(operation) = in_progress(&self.desks[desk_id as usize]) {
                // An informer or a lease has not failed because its process was told to stop.
                if self.plan.tasks[task].job.is_none() {
                    self.meters.withdraw(&mut self.fibers[operation]);
                }
                self.abandon(operation, Failure::Errored);
            }
            let desk = &mut self.desks[desk_id as usize];
            (desk.next_arrival, desk.extras) = (Time::NEVER, None);
            if let Some(Arrival::Closed { clients, .. }) = self.plan.tasks[task].arrival {
                self.own_records(desk_id, *clients)
                    .for_each(|client| self.loop_clients[client as usize].due = Time::NEVER);
            }
        }
        if let Some(process) = &mut self.replicas[id as usize].process {
            process.restart(self.agenda.now());
        }
    }

    pub fn restart(&mut self, id: ReplicaId) {
        let Replica { workload, life, .. } = self.replicas[id as usize];
        if life != Life::Down {
            self.halt(id);
            self.meters.restarts[workload as usize] += u64::from(self.meters.in_window);
            self.schedule_boot(id, self.now() + self.plan.model.workloads[workload as usize].restart_delay);
        }
    }

    pub fn scale(&mut self, workload: WorkloadId, size: u32, over: Nanos) {
        let before = std::mem::replace(&mut self.fleets[workload].size, size);
        for index in size..before {
            let at = self.now() + stagger(over, before - 1 - index, before - size);
            self.agenda.schedule(at, Event::Remove(self.fleets[workload].first_replica + index));
        }
        self.schedule_boots(workload, before..size, self.now(), over);
    }

    /// Unless the workload has grown again meanwhile.
    pub fn on_remove(&mut self, id: ReplicaId) {
        let Replica { workload, index, .. } = self.replicas[id as usize];
        if index >= self.fleets[workload as usize].size {
            self.halt(id);
            self.retire_node(id);
        }
    }
}
