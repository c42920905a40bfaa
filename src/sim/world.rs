//! The event loop: it hands each event to the owner that it concerns, and opens and closes the measured window.

use super::apiserver::Apiserver;
use super::containers::Owner;
use super::context::Context;
use super::event::Event;
use super::ids::{ChangeId, ContainerId, InstanceId};
use super::meters::CpuReading;
use super::plan::Plan;
use super::readout;
use super::workloads::Workloads;
use crate::cpu::CpuStats;
use crate::engine::{Id, Nanos, Time};
use crate::measure::{Backlog, Observer, Outcome, Recording, Stop};
use crate::model::{ChangeAction, ContainerRef};

/// A run stops when this many events pass without time passing.
const MAX_EVENTS_AT_ONE_TIME: u64 = 30_000_000;
const EVENTS_BETWEEN_CHECKS: u64 = 1 << 16;
/// A snapshot is the first event this long after its time, so it sees all that happened at that time and no more.
const SNAPSHOT_LAG: Nanos = Nanos(1);

pub(super) struct World<'a> {
    plan: &'a Plan<'a>,
    cx: Context<'a>,
    apiserver: Apiserver<'a>,
    workloads: Workloads<'a>,
}

impl<'a> World<'a> {
    /// The order of this set-up decides ties. At one instant a snapshot is taken, then the window opens or closes, then
    /// a change applies, and then load arrives.
    pub(super) fn new(
        plan: &'a Plan<'a>,
        seed: u64,
        recording: Recording,
        observer: Option<&'a mut dyn Observer>,
    ) -> Self {
        let (model, mut cx) = (plan.model, Context::new(plan, seed, recording, observer));
        for at in cx.observer.iter().flat_map(|observer| observer.snapshot_times()) {
            cx.agenda.schedule(at + SNAPSHOT_LAG, Event::Snapshot);
        }
        let (steps, end) = (Backlog::STEPS as i64, Time::ZERO + model.duration);
        cx.agenda.schedule(Time::ZERO, Event::WindowOpens);
        for step in 1..steps {
            cx.agenda.schedule(Time::ZERO + model.duration * step / steps, Event::Reading);
        }
        cx.agenda.schedule(end, Event::WindowCloses);
        cx.agenda.schedule(end + model.drain, Event::DrainEnds);
        for (index, change) in model.changes.iter().enumerate() {
            cx.agenda.schedule(change.at.max(cx.now()), Event::Change(ChangeId::new(index)));
        }
        let mut apiserver = Apiserver::new(plan, &mut cx);
        let workloads = Workloads::new(plan, &mut apiserver, &mut cx);
        Self { plan, cx, apiserver, workloads }
    }

    pub(super) fn run(&mut self, max_events: u64) {
        let model = self.plan.model;
        let (mut events, mut last_time, mut events_by_then) = (0, self.cx.now(), 0);
        while self.cx.is_running() {
            self.run_some();
            events += EVENTS_BETWEEN_CHECKS;
            let now = self.cx.now();
            if now > last_time {
                last_time = now;
                events_by_then = events;
            }
            if events - events_by_then > MAX_EVENTS_AT_ONE_TIME {
                self.cx.stop(Stop::TimeStoodStill);
            } else if events > max_events {
                self.cx.stop(Stop::TooManyEvents { limit: max_events });
            }
            if let Some(observer) = &mut self.cx.observer {
                let done = (now - Time::ZERO + model.warmup).as_secs() / (model.warmup + model.duration).as_secs();
                observer.progress(done.min(1.0));
                if observer.is_interrupted() {
                    self.cx.stop(Stop::Interrupted);
                }
            }
        }
    }

    /// Fibers that are ready run before the next event.
    fn run_some(&mut self) {
        for _ in 0..EVENTS_BETWEEN_CHECKS {
            if !self.workloads.has_ready_fiber() {
                if !self.cx.is_running() {
                    return;
                }
                let event = self.cx.agenda.pop();
                self.handle(event);
            }
            self.workloads.run_ready_fiber(&mut self.apiserver, &mut self.cx);
        }
    }

    #[inline(always)]
    fn handle(&mut self, event: Event) {
        let Self { cx, apiserver, workloads, .. } = self;
        match event {
            Event::Arrival(task) => workloads.on_arrival(task, apiserver, cx),
            Event::TraceRow(trace) => workloads.on_trace_row(trace, apiserver, cx),
            Event::ThinkEnds(client) => workloads.on_think_end(client, cx),
            Event::MayStart(task) => workloads.on_may_start(task, cx),
            Event::Wake(fiber) => workloads.on_wake(fiber, cx),
            Event::OperationTimeouts(length) => workloads.on_operation_timeouts(length, apiserver, cx),
            Event::CallTimeouts(length) => workloads.on_call_timeouts(length, apiserver, cx),
            Event::WatchEnds(reflector) => workloads.on_watch_end(reflector, apiserver, cx),
            Event::Unhealthy(prober) => workloads.on_unhealthy(prober, apiserver, cx),
            Event::Restart(replica) => workloads.on_restart(replica, apiserver, cx),
            Event::Remove(replica) => workloads.on_remove(replica, apiserver, cx),

            Event::Request(request) => apiserver.on_request_timer(request, workloads, cx),
            Event::WaitLimits(length) => apiserver.on_wait_limits(length, workloads, cx),
            Event::Overdue(request) => apiserver.on_overdue(request, workloads, cx),
            Event::Etcd(errand) => apiserver.on_etcd(errand, workloads, cx),
            Event::Adjust(instance) => apiserver.on_adjust(instance, workloads, cx),

            Event::Cpu(container) => {
                if let Some(owner) = cx.containers.begin_poll(container, &cx.agenda) {
                    self.poll_cpu(container, owner);
                }
            }
            Event::Start(container) => self.on_start(container),
            Event::OutOfMemory(container) => self.on_out_of_memory(container),

            Event::Change(change) => self.apply_change(change),
            Event::WindowOpens => self.open_window(),
            Event::Reading => self.take_reading(),
            Event::WindowCloses => {
                self.take_reading();
                self.close_window();
            }
            Event::Sample => self.take_sample(),
            Event::Snapshot => self.show_snapshot(self.cx.now() - SNAPSHOT_LAG, false),
            Event::DrainEnds => cx.end(),
        }
    }

    #[inline(never)]
    fn poll_cpu(&mut self, container: ContainerId, owner: Owner) {
        let Self { cx, apiserver, workloads, .. } = self;
        match owner {
            Owner::Instance(instance) => apiserver.on_cpu(instance, workloads, cx),
            Owner::Replica(_) => workloads.on_cpu(container, apiserver, cx),
        }
        cx.containers.end_poll(container, &mut cx.agenda);
    }

    #[cold]
    fn on_start(&mut self, container: ContainerId) {
        let Self { cx, apiserver, workloads, .. } = self;
        match cx.containers.on_start(container, &cx.agenda) {
            Some(Owner::Instance(instance)) => apiserver.on_start(instance, workloads, cx),
            Some(Owner::Replica(replica)) => workloads.on_start(replica, apiserver, cx),
            None => {}
        }
    }

    #[cold]
    fn on_out_of_memory(&mut self, container: ContainerId) {
        let Self { cx, apiserver, workloads, .. } = self;
        match cx.containers.on_out_of_memory(container, &cx.agenda) {
            Some((Owner::Instance(instance), down)) => apiserver.on_kill(instance, down, workloads, cx),
            Some((Owner::Replica(replica), down)) => workloads.on_kill(replica, down, apiserver, cx),
            None => {}
        }
    }

    #[cold]
    fn apply_change(&mut self, id: ChangeId) {
        let Self { plan, cx, apiserver, workloads } = self;
        match plan.model.changes[id.index()].action {
            ChangeAction::Reload(_) => apiserver.reload(workloads, cx),
            ChangeAction::CloseApiserver { instance } => apiserver.close_instance(InstanceId::new(instance), workloads),
            ChangeAction::StopApiserver { instance, down } => {
                apiserver.stop_instance(InstanceId::new(instance), down, workloads, cx);
            }
            ChangeAction::Restart { workload, over } => workloads.roll(workload, over, cx),
            ChangeAction::Scale { workload, replicas, over } => workloads.scale(workload, replicas, over, cx),
            ChangeAction::CpuLimit { of, millicores } => cx.containers.set_limit(of, millicores, &mut cx.agenda),
            // These are known from the start, so that no draw depends on when an event learns of them.
            ChangeAction::Ramp { .. } | ChangeAction::EtcdSync(_) => {}
        }
    }

    #[cold]
    fn open_window(&mut self) {
        self.take_reading();
        self.cx.meters.open_window();
        self.read_cpus();
        self.apiserver.on_window_open(&mut self.cx);
        self.workloads.on_window_open(&mut self.cx.meters);
        if self.cx.meters.timelines().is_some() {
            self.schedule_sample();
            readout::record_cpu_timelines(self.plan.model, &mut self.cx.containers);
        }
    }

    /// Debug builds also check the invariants at each reading, so every test does.
    #[cold]
    fn take_reading(&mut self) {
        if cfg!(debug_assertions) {
            self.apiserver.check_invariants();
            self.workloads.check_invariants(&self.cx);
        }
        self.cx.meters.read_backlogs();
    }

    #[cold]
    fn close_window(&mut self) {
        self.read_cpus();
        self.cx.meters.close_window(self.cx.agenda.now());
    }

    fn read_cpus(&mut self) {
        let Context { containers, agenda, meters, .. } = &mut self.cx;
        for workload in 0..self.plan.workloads.len() {
            let of = ContainerRef::Workload(workload);
            let members = containers.members(of).iter();
            let reading = CpuReading {
                procs: members.clone().next().and_then(|first| containers.procs(first)),
                millicores: containers.limit(of),
                stats: members.fold(CpuStats::default(), |sum, container| sum + containers.read(container, agenda)),
            };
            meters.read_workload(workload, self.workloads.size(workload), reading);
        }
        for (instance, container) in containers.members(ContainerRef::Apiserver).iter().enumerate() {
            let reading = CpuReading {
                stats: containers.read(container, agenda),
                procs: containers.procs(container),
                millicores: containers.limit(ContainerRef::Apiserver),
            };
            meters.read_instance(InstanceId::new(instance), reading);
        }
    }

    fn schedule_sample(&mut self) {
        if let Some(at) = self.cx.meters.timelines().and_then(|timelines| timelines.next_sample()) {
            self.cx.agenda.schedule(at, Event::Sample);
        }
    }

    #[cold]
    fn take_sample(&mut self) {
        if let Some(timelines) = self.cx.meters.timelines() {
            timelines.sample(self.apiserver.controllers().flatten().map(|apf| apf.levels()));
        }
        self.schedule_sample();
    }

    #[cold]
    fn show_snapshot(&mut self, at: Time, is_last: bool) {
        let Some(observer) = self.cx.observer.take() else { return };
        let snapshot = readout::snapshot(self.plan.model, &self.apiserver, &self.workloads, &self.cx, at, is_last);
        let next = observer.snapshot(&snapshot);
        self.cx.observer = Some(observer);
        if next.is_break() {
            self.cx.stop(Stop::ByObserver);
        }
    }

    /// Counts whatever is still going on, and returns the result.
    pub(super) fn finish(mut self, seed: u64) -> Outcome {
        if !self.cx.meters.has_window_closed() {
            // A run that stopped in the warm-up has an empty window.
            if !self.cx.meters.in_window() {
                self.read_cpus();
            }
            self.close_window();
        }
        self.apiserver.close_books(&mut self.cx);
        if self.cx.shows_exchanges {
            self.show_snapshot(self.cx.now(), true);
        }
        self.workloads.close_books(&self.apiserver, &mut self.cx);
        readout::outcome(self.plan, seed, &self.apiserver, self.cx)
    }
}
