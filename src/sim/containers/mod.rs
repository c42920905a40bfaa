//! The container of every apiserver instance and every replica: its CPU, its memory, and when it starts again.
//!
//! A CPU catches up with the time inside each call, and needs an event only when a job may end. Every method that can
//! move that moment sets the container's alarm itself.

mod cpu;
mod crash_loop;
mod memory;

use foldhash::HashMap;

use self::cpu::Cpu;
use self::crash_loop::CrashLoop;
use self::memory::Memory;
use super::event::{Agenda, Event};
use super::ids::{ContainerId, InstanceId, ReplicaId};
use super::plan::Plan;
use crate::cpu::{
    CpuSpan, CpuSpec, CpuStats, Goroutine, MemorySpec, Phases, Process, SharedCpu, SoFar, SpanRecorder, Ticket,
};
use crate::engine::{Alarm, Deadline, Id, IdRange, IdVec, Nanos, StreamKey, Time, prefetch};
use crate::model::{ContainerRef, WorkloadId};

pub(super) struct Containers {
    all: IdVec<ContainerId, Container>,
    apiserver: Group,
    workloads: Vec<Group>,
    idle_cores: f64,
    /// Of the containers that have been killed.
    crash_loops: HashMap<ContainerId, CrashLoop>,
}

/// The containers of the apiserver, or of one workload.
struct Group {
    members: IdRange<ContainerId>,
    /// With the limit that is in force now.
    spec: Option<CpuSpec>,
    /// The root of the members' random streams.
    key: StreamKey,
}

struct Container {
    owner: Owner,
    cpu: Cpu,
    memory: Option<Box<Memory>>,
    /// Rings when a job on the CPU may end.
    poll: Deadline,
    start: Alarm,
}

impl Container {
    #[inline(always)]
    fn set_alarm(&mut self, id: ContainerId, agenda: &mut Agenda) {
        self.poll.bring_forward(self.cpu.next_deadline(), Event::Cpu(id), agenda);
    }
}

/// What runs in a container.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Owner {
    Instance(InstanceId),
    Replica(ReplicaId),
}

impl Containers {
    pub(super) fn new(plan: &Plan, root: StreamKey, now: Time) -> Self {
        let (model, mut all) = (plan.model, IdVec::default());
        let container = |owner, cpu, memory: Option<MemorySpec>| Container {
            owner,
            cpu,
            memory: memory.map(Memory::new),
            poll: Deadline::NONE,
            start: Alarm::OFF,
        };

        let (spec, key) = (model.apiserver.cpu, root.named("apiserver"));
        let members = all.push_all((0..model.apiserver.weights.len()).map(InstanceId::new).map(|instance| {
            let key = key.child(instance.number().into());
            let alone = SharedCpu::new(&spec, draw_phases(&spec, key), now);
            let mut cpu = alone.beside(&model.apiserver.neighbours, key.named("node"));
            cpu.set_idle_cores(now, plan.idle_cores);
            container(Owner::Instance(instance), Cpu::Server(cpu.into()), Some(model.apiserver.memory))
        }));
        let apiserver = Group { members, spec: Some(spec), key };

        let workloads = model.workloads.iter().zip(&plan.workloads).map(|(workload, planned)| {
            let key = root.named("workload").named(&workload.name);
            let members = all.push_all(planned.replicas.iter().zip(0..).map(|(replica, index)| {
                let process = |spec| {
                    let alone = Process::new(&spec, draw_phases(&spec, key.child(index)), now);
                    Cpu::Process(alone.beside(&workload.neighbours, key.child(index).named("node")).into())
                };
                container(Owner::Replica(replica), workload.cpu.map_or(Cpu::Unmodelled, process), workload.memory)
            }));
            Group { members, spec: workload.cpu, key }
        });
        let workloads = workloads.collect();
        Self { all, apiserver, workloads, idle_cores: plan.idle_cores, crash_loops: HashMap::default() }
    }

    fn group(&self, of: ContainerRef) -> &Group {
        match of {
            ContainerRef::Apiserver => &self.apiserver,
            ContainerRef::Workload(workload) => &self.workloads[workload],
        }
    }

    /// The containers of the apiserver or of a workload, in the order of its instances or replicas.
    pub(super) fn members(&self, of: ContainerRef) -> IdRange<ContainerId> {
        self.group(of).members
    }

    /// The workload that a replica's container belongs to.
    pub(super) fn workload_of(&self, id: ContainerId) -> WorkloadId {
        self.workloads.partition_point(|group| group.members.followed_by(1).at(0u32).number() <= id.number())
    }

    /// The root of the random streams that belong to the apiserver or to a workload as a whole.
    pub(super) fn key(&self, of: ContainerRef) -> StreamKey {
        self.group(of).key
    }

    /// The CPU table, with the limit that is in force now.
    pub(super) fn spec(&self, of: ContainerRef) -> Option<CpuSpec> {
        self.group(of).spec
    }

    /// The CPU limit that is in force now, in millicores.
    pub(super) fn limit(&self, of: ContainerRef) -> Option<u32> {
        self.spec(of)?.limit_millicores
    }

    /// Calls a replica's Go process.
    #[inline(always)]
    pub(super) fn process<T>(
        &mut self,
        id: ContainerId,
        agenda: &mut Agenda,
        call: impl FnOnce(&mut Process, Time) -> T,
    ) -> T {
        let Container { cpu, poll, .. } = &mut self.all[id];
        let process = cpu.process();
        let result = call(process, agenda.now());
        poll.bring_forward(process.next_deadline(), Event::Cpu(id), agenda);
        result
    }

    /// Calls an apiserver's CPU.
    #[inline(always)]
    pub(super) fn server<T>(
        &mut self,
        id: ContainerId,
        agenda: &mut Agenda,
        call: impl FnOnce(&mut SharedCpu, Time) -> T,
    ) -> T {
        let Container { cpu, poll, .. } = &mut self.all[id];
        let server = cpu.server();
        let result = call(server, agenda.now());
        poll.bring_forward(server.next_deadline(), Event::Cpu(id), agenda);
        result
    }

    /// Handles [`Event::Cpu`]. Unless the event is stale, it returns the owner, who must poll the CPU for the jobs that
    /// have ended. [`Self::end_poll`] must then follow. Until then the alarm stands at the present, so no call moves it.
    #[inline(always)]
    pub(super) fn begin_poll(&self, id: ContainerId, agenda: &Agenda) -> Option<Owner> {
        let container = &self.all[id];
        container.poll.alarm.is_ringing(agenda).then_some(container.owner)
    }

    /// The process that is being polled.
    #[inline(always)]
    pub(super) fn polled_process(&mut self, id: ContainerId) -> &mut Process {
        self.all[id].cpu.process()
    }

    /// The apiserver's CPU that is being polled.
    #[inline(always)]
    pub(super) fn polled_server(&mut self, id: ContainerId) -> &mut SharedCpu {
        self.all[id].cpu.server()
    }

    #[inline(always)]
    pub(super) fn end_poll(&mut self, id: ContainerId, agenda: &mut Agenda) {
        let container = &mut self.all[id];
        container.poll = Deadline::NONE;
        container.set_alarm(id, agenda);
    }

    /// What a goroutine's unfinished job has spent.
    pub(super) fn goroutine_so_far(&mut self, id: ContainerId, goroutine: Goroutine, now: Time) -> SoFar {
        self.all[id].cpu.process().so_far(now, goroutine)
    }

    /// What a request's unfinished work or hand-off has spent.
    pub(super) fn request_so_far(&mut self, id: ContainerId, ticket: Ticket, now: Time) -> SoFar {
        self.all[id].cpu.server().so_far(now, ticket)
    }

    /// Resizes all containers of the apiserver or of a workload in place.
    pub(super) fn set_limit(&mut self, of: ContainerRef, millicores: Option<u32>, agenda: &mut Agenda) {
        let group = match of {
            ContainerRef::Apiserver => &mut self.apiserver,
            ContainerRef::Workload(workload) => &mut self.workloads[workload],
        };
        group.spec.iter_mut().for_each(|spec| spec.limit_millicores = millicores);
        for id in group.members.iter() {
            self.all[id].cpu.set_limit(agenda.now(), millicores);
            self.all[id].set_alarm(id, agenda);
        }
    }

    /// Ends the container's process with all its jobs, and calls off any start that was planned.
    pub(super) fn stop(&mut self, id: ContainerId, now: Time) {
        let container = &mut self.all[id];
        container.start = Alarm::OFF;
        container.cpu.set_idle_cores(now, 0.0);
        container.cpu.restart(now);
        container.memory.iter_mut().for_each(|memory| memory.clear());
    }

    /// Plans a stopped container's start, in place of any earlier plan.
    pub(super) fn start_at(&mut self, id: ContainerId, at: Time, agenda: &mut Agenda) {
        self.all[id].start = agenda.schedule(at.max(agenda.now()), Event::Start(id));
    }

    /// Handles [`Event::Start`]. Unless the event is stale, it returns the owner, who must then start too.
    pub(super) fn on_start(&mut self, id: ContainerId, agenda: &Agenda) -> Option<Owner> {
        let container = &mut self.all[id];
        container.start.is_ringing(agenda).then(|| {
            container.cpu.set_idle_cores(agenda.now(), self.idle_cores);
            container.owner
        })
    }

    /// The counters since the run began. Reading them moves the CPU's clock and so its rounding, which makes a reading
    /// a step of the model: every run takes the same ones.
    pub(super) fn read(&mut self, id: ContainerId, agenda: &mut Agenda) -> CpuStats {
        let stats = self.all[id].cpu.stats(agenda.now());
        self.all[id].set_alarm(id, agenda);
        stats
    }

    /// As [`Self::read`], but from a copy, so that the run is not disturbed.
    pub(super) fn peek(&self, id: ContainerId, now: Time) -> CpuStats {
        self.all[id].cpu.clone().stats(now)
    }

    pub(super) fn peek_process(&self, id: ContainerId) -> Option<&Process> {
        if let Cpu::Process(process) = &self.all[id].cpu { Some(process) } else { None }
    }

    /// GOMAXPROCS. None without a CPU table.
    pub(super) fn procs(&self, id: ContainerId) -> Option<u32> {
        self.all[id].cpu.procs()
    }

    /// Records what the CPUs of the first container do.
    pub(super) fn record_spans(&mut self, of: ContainerRef, recorder: Box<SpanRecorder>) {
        if let Some(first) = self.members(of).iter().next() {
            self.all[first].cpu.record_spans(recorder);
        }
    }

    /// Ends that recording. Returns the spans, and a time at which one of the container's CFS periods begins.
    pub(super) fn take_spans(&mut self, of: ContainerRef) -> Option<(Vec<CpuSpan>, Time)> {
        let (first, spec) = self.members(of).iter().next().zip(self.spec(of))?;
        let boundary = Time::ZERO + draw_phases(&spec, self.key(of).child(0)).period;
        Some((self.all[first].cpu.take_spans(), boundary))
    }

    /// Fetches a container into the processor's cache. The record of each `depth` leads to that of the next.
    #[inline(always)]
    pub(super) fn prefetch(&self, id: ContainerId, depth: u8) {
        let container = self.all.get(id);
        match (depth, container.map(|container| &container.cpu)) {
            (0, _) => prefetch(container),
            (1, Some(Cpu::Process(process))) => prefetch(Some(&**process)),
            (_, Some(Cpu::Process(process))) => process.prefetch(),
            _ => {}
        }
    }
}

/// The phases that a CPU table leaves open.
fn draw_phases(spec: &CpuSpec, key: StreamKey) -> Phases {
    let phase =
        |given: Option<Nanos>, name, length| given.unwrap_or_else(|| key.named(name).between(Nanos::ZERO, length));
    Phases { period: phase(spec.period_phase, "period", spec.period), tick: phase(spec.tick_phase, "tick", spec.tick) }
}

#[cfg(test)]
mod tests;
