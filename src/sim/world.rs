//! Everything that changes during a run, and the loop that hands each event to the part that it concerns.

use super::client::{Lease, LeaseHolder, Reflector};
use super::meters::Meters;
use super::plan::Plan;
use super::server::{Instance, Request, RequestId, Routes};
use super::timeouts::{Line, LineId};
use super::workload::{Desk, DeskId, Fiber, FiberId, Fleet, LoopClient, Post, Ready, Replica, ReplicaId};
use crate::engine::{Agenda, Slab, StreamKey, Time};
use crate::measure::{Observer, Recording};

/// A run stops after this many events: some minutes of work.
pub const MAX_EVENTS: u64 = 4_000_000_000;
/// A run stops when this many events pass without time passing.
const MAX_EVENTS_AT_ONE_TIME: u64 = 30_000_000;
const EVENTS_BETWEEN_CHECKS: u64 = 1 << 16;

/// No record, where an index is expected.
pub const NONE: u32 = u32::MAX;

/// An event is never taken back. Its subject notes when it is due, and ignores an event at any other time.
#[derive(Clone, Copy, Debug, Default)]
#[repr(u16)]
pub enum Event {
    Arrival(DeskId),
    TraceRow(u32),
    ThinkEnds(u32),
    /// The first waiting operation may have become ready to start.
    Ripe(DeskId),
    /// With the fiber's tag.
    Wake(u16, FiberId),
    Process(ReplicaId),
    Boot(ReplicaId),
    Restart(ReplicaId),
    Remove(ReplicaId),
    WatchEnds(u32),
    Timeouts(LineId),
    Request(RequestId),
    Overdue(RequestId),
    ServerCpu(u32),
    Adjust(u32),
    StartInstance(u32),
    Change(u32),
    Reading(u32),
    Sample(u32),
    Snapshot,
    #[default]
    DrainEnds,
}

pub struct World<'a> {
    pub plan: &'a Plan<'a>,
    pub seed: u64,
    pub agenda: Agenda<Event>,
    pub lines: Vec<Line>,

    pub fleets: Vec<Fleet>,
    pub replicas: Vec<Replica>,
    /// By task.
    pub posts: Vec<Post>,
    pub desks: Vec<Desk<'a>>,
    pub loop_clients: Vec<LoopClient>,
    pub fibers: Slab<Fiber<'a>>,
    pub max_in_progress: u32,
    pub ready: Ready,

    pub reflectors: Vec<Reflector>,
    pub lease_holders: Vec<LeaseHolder>,
    /// By workload.
    pub leases: Vec<Lease>,

    pub instances: Vec<Instance>,
    pub routes: Routes<'a>,
    pub requests: Slab<Request<'a>>,
    /// By resource.
    pub last_writes: Vec<Time>,

    pub meters: Meters,
    pub observer: Option<&'a mut dyn Observer>,
    pub running: bool,
    /// Why the run was cut short.
    pub stopped: Option<String>,
}

impl<'a> World<'a> {
    pub fn new(plan: &'a Plan<'a>, seed: u64, recording: Recording, observer: Option<&'a mut dyn Observer>) -> Self {
        let model = plan.model;
        let start = Time::ZERO - model.warmup;
        let mut world = Self {
            plan,
            seed,
            agenda: Agenda::new(start),
            lines: plan.timeouts.iter().map(|&timeout| Line::new(timeout)).collect(),
            fleets: Vec::new(),
            replicas: Vec::new(),
            posts: vec![Post::default(); model.tasks.len()],
            desks: Vec::new(),
            loop_clients: Vec::new(),
            fibers: Slab::default(),
            max_in_progress: model.max_in_progress,
            ready: Ready::EMPTY,
            reflectors: Vec::new(),
            lease_holders: Vec::new(),
            leases: vec![Lease::default(); model.workloads.len()],
            instances: Vec::new(),
            routes: Routes::new(plan),
            requests: Slab::default(),
            last_writes: vec![start; model.resources.len()],
            meters: Meters::new(plan, recording, observer.as_ref().is_some_and(|observer| observer.wants_exchanges())),
            observer,
            running: true,
            stopped: None,
        };
        world.schedule_snapshots();
        // At one instant, by the tie rule: the window opens or closes, then a change applies, then load arrives.
        world.schedule_readings();
        world.schedule_changes();
        world.start_instances();
        world.start_workloads();
        world
    }

    #[inline(always)]
    pub fn now(&self) -> Time {
        self.agenda.now()
    }

    /// The root of the random streams of one part of the scenario.
    pub fn key(&self, part: &str) -> StreamKey {
        StreamKey::seed(self.seed).named(part)
    }

    pub fn run(&mut self, max_events: u64) {
        let (mut events, mut last_moved) = (0, (self.now(), 0));
        while self.running {
            self.run_some();
            events += EVENTS_BETWEEN_CHECKS;
            if self.now() > last_moved.0 {
                last_moved = (self.now(), events);
            }
            if events - last_moved.1 > MAX_EVENTS_AT_ONE_TIME {
                self.stop("operations follow each other without taking any time; give a loop a `think` time".into());
            } else if events > max_events {
                self.stop(format!("it passed {max_events} events; shorten `duration`, or lower the load"));
            }
            let model = self.plan.model;
            let done = (self.now() - Time::ZERO + model.warmup).as_secs() / (model.warmup + model.duration).as_secs();
            if let Some(observer) = &mut self.observer {
                observer.progress(done.min(1.0));
            }
        }
    }

    fn run_some(&mut self) {
        for _ in 0..EVENTS_BETWEEN_CHECKS {
            if self.ready.is_empty() {
                if !self.running {
                    return;
                }
                let event = self.agenda.pop();
                self.handle(event);
            }
            if let Some(fiber) = self.ready.pop() {
                self.run_without_process(fiber);
            }
        }
    }

    #[inline(always)]
    fn handle(&mut self, event: Event) {
        match event {
            Event::Arrival(desk) => self.on_arrival(desk),
            Event::Request(request) => self.on_request_timer(request),
            _ => {
                std::hint::cold_path();
                self.handle_uncommon(event);
            }
        }
    }

    #[inline(never)]
    fn handle_uncommon(&mut self, event: Event) {
        match event {
            Event::Arrival(_) | Event::Request(_) => unreachable!("handled inline"),
            Event::Process(replica) => self.on_process(replica),
            Event::TraceRow(task) => self.on_trace_row(task),
            Event::ThinkEnds(client) => self.on_think_end(client),
            Event::Ripe(desk) => self.start_waiting(desk),
            Event::Wake(tag, fiber) => self.on_wake(fiber, tag),
            Event::Boot(replica) => self.on_boot(replica),
            Event::Restart(replica) => self.restart(replica),
            Event::Remove(replica) => self.on_remove(replica),
            Event::WatchEnds(reflector) => self.on_watch_end(reflector),
            Event::Timeouts(line) => self.on_timeouts(line),
            Event::Overdue(request) => self.on_overdue(request),
            Event::ServerCpu(instance) => self.on_server_cpu(instance),
            Event::Adjust(instance) => self.on_adjust(instance),
            Event::StartInstance(instance) => self.on_instance_start(instance),
            Event::Change(change) => self.apply_change(change),
            Event::Reading(step) => self.on_reading(step),
            Event::Sample(sample) => self.on_sample(sample),
            Event::Snapshot => self.on_snapshot(),
            Event::DrainEnds => self.running = false,
        }
    }

    /// Ends the run early, with what it has.
    #[cold]
    pub fn stop(&mut self, why: String) {
        if std::mem::take(&mut self.running) {
            self.stopped = Some(why);
        }
    }
}
