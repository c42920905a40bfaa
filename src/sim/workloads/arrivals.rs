//! When operations arrive.

use super::replicas::{Life, Start};
use super::roles::RoleRecords;
use super::{Origin, Workloads};
use crate::engine::{Alarm, Dist, Id, IdRange, Nanos, StreamKey, Time};
use crate::measure::Failure;
use crate::model::{Arrival, TaskId, TraceRow};
use crate::sim::context::Context;
use crate::sim::draw::Draw;
use crate::sim::event::Event;
use crate::sim::ids::{LoopClientId, ReplicaIndex, ReplicaTaskId, TraceId};
use crate::sim::plan::{Audience, TaskPlan, Write};
use crate::sim::protocol::{REFUSAL, Server};

/// One client of a closed loop.
pub(super) struct LoopClient {
    replica_task: ReplicaTaskId,
    /// The key of its next operation.
    key: StreamKey,
    think: Alarm,
}

/// A task's trace, and how many of its rows have been used.
pub(super) struct Trace<'a> {
    task: TaskId,
    rows: &'a [TraceRow],
    used: usize,
}

impl<'a> Workloads<'a> {
    /// Begins a task's own arrivals on one replica.
    pub(super) fn start_arrivals(&mut self, id: ReplicaTaskId, start: Start, cx: &mut Context) {
        let (now, task) = (cx.now(), self.replica_tasks[id].task);
        let Some((job, arrival)) = task.job().zip(task.arrival) else { return };
        let from = job.start.map_or(now, |start| start.max(now));
        let draws_phase = start == Start::AlreadyRunning && job.start.is_none();
        let phase = Draw::Gap.of(self.replica_tasks[id].next_key());
        let first = match *arrival {
            Arrival::Poisson { .. } => task.rate.after(from, phase.exponential()),
            Arrival::Every { interval, .. } if draws_phase => now + phase.between(Nanos::ZERO, interval),
            Arrival::Every { interval, .. } => from + Nanos((job.start.unwrap_or(now) - from).0.rem_euclid(interval.0)),
            Arrival::Once { .. } if draws_phase => Time::ZERO,
            Arrival::Once { .. } => from,
            Arrival::Closed { ref think, .. } => {
                for client in self.loop_clients_of(id).iter() {
                    let key = Draw::Gap.of(self.loop_clients[client].key).named("phase");
                    let is_under_way = draws_phase && !think.is_zero();
                    let delay = if is_under_way { rest_of_cycle(job.unloaded, think, key) } else { Nanos::ZERO };
                    self.think_until(client, from + delay, cx);
                }
                return;
            }
            Arrival::Trace(_) | Arrival::Watch { .. } => return,
        };
        self.schedule_arrival(id, first, cx);
    }

    pub(super) fn schedule_arrival(&mut self, id: ReplicaTaskId, at: Time, cx: &mut Context) {
        self.replica_tasks[id].next_arrival =
            if at < Time::NEVER { cx.agenda.schedule(at, Event::Arrival(id)) } else { Alarm::OFF };
    }

    #[inline(always)]
    pub(crate) fn on_arrival(&mut self, id: ReplicaTaskId, server: &impl Server<'a>, cx: &mut Context) {
        if self.outgrows_cache() {
            self.prefetch_arrivals(id, server, cx);
        }
        let (now, replica_task) = (cx.now(), &mut self.replica_tasks[id]);
        if !replica_task.next_arrival.is_ringing(&cx.agenda) {
            return;
        }
        let task = replica_task.task;
        if now >= task.fast.poisson_until {
            return self.on_scheduled_arrival(id, cx);
        }
        // The gap has its own stream, so that it can be drawn while the operation is being set up.
        let next = task.rate.after(now, replica_task.key.child(!replica_task.keys_drawn).exponential());
        let key = replica_task.next_key();
        let operation = replica_task.new_operation(id, key, cx);
        replica_task.next_arrival = cx.agenda.schedule_soon(next, Event::Arrival(id));
        self.submit(operation, task.timeout, cx).ok();
    }

    /// An arrival at a fixed time, or a role's turn.
    #[inline(never)]
    fn on_scheduled_arrival(&mut self, id: ReplicaTaskId, cx: &mut Context) {
        let (now, task) = (cx.now(), self.replica_tasks[id].task);
        let (count, next) = match task.arrival {
            Some(&Arrival::Every { interval, batch }) if now < task.open.end => (batch, now + interval),
            Some(&Arrival::Once { count }) if now < task.open.end => (count, Time::NEVER),
            _ => (0, Time::NEVER),
        };
        self.schedule_arrival(id, next, cx);
        self.take_turn(id, cx);
        for _ in 0..count {
            let key = self.replica_tasks[id].next_key();
            self.submit_own(self.replica_tasks[id].new_operation(id, key, cx), cx);
            if !cx.is_running() {
                return;
            }
        }
    }

    /// The clients of a closed loop on one replica. Any other task gets none.
    pub(super) fn add_loop_clients(
        &mut self,
        task: &TaskPlan,
        id: ReplicaTaskId,
        key: StreamKey,
    ) -> IdRange<LoopClientId> {
        let count = if let Some(&Arrival::Closed { clients, .. }) = task.arrival { clients } else { 0 };
        let client =
            |number| LoopClient { replica_task: id, key: key.named("client").child(number), think: Alarm::OFF };
        self.loop_clients.push_all((0..count.into()).map(client))
    }

    fn loop_clients_of(&self, id: ReplicaTaskId) -> IdRange<LoopClientId> {
        if let RoleRecords::Steps(clients) = self.replica_tasks[id].role { clients } else { IdRange::default() }
    }

    pub(super) fn stop_loop_clients(&mut self, id: ReplicaTaskId) {
        self.loop_clients_of(id).iter().for_each(|client| self.loop_clients[client].think = Alarm::OFF);
    }

    fn think_until(&mut self, id: LoopClientId, at: Time, cx: &mut Context) {
        self.loop_clients[id].think = cx.agenda.schedule(at, Event::ThinkEnds(id));
    }

    #[inline(never)]
    pub(crate) fn on_think_end(&mut self, id: LoopClientId, cx: &mut Context) {
        if self.loop_clients[id].think.is_ringing(&cx.agenda) {
            self.send_next(id, cx);
        }
    }

    #[inline(always)]
    fn send_next(&mut self, id: LoopClientId, cx: &mut Context) {
        let client = &mut self.loop_clients[id];
        let (replica_task, key) = (&self.replica_tasks[client.replica_task], client.key);
        let task = replica_task.task;
        if self.replicas[replica_task.replica].life != Life::Active || cx.now() >= task.open.end {
            return;
        }
        client.key = Draw::Successor.of(key);
        let mut operation = replica_task.new_operation(client.replica_task, key, cx);
        operation.origin = Origin::LoopClient(id);
        if self.submit(operation, task.timeout, cx).is_err() {
            self.think_until(id, cx.now() + think_time(task, key).max(REFUSAL), cx);
        }
    }

    /// A loop client's operation, which had this key and arrival time, has ended.
    #[inline(always)]
    pub(super) fn think(
        &mut self,
        id: LoopClientId,
        task: &TaskPlan,
        (key, arrived): (StreamKey, Time),
        result: Result<(), Failure>,
        cx: &mut Context,
    ) {
        // Even a failure that needs no round trip takes some time, or the loop would never let time pass.
        let least = if result.is_err() && arrived == cx.now() { REFUSAL } else { Nanos::ZERO };
        let think = think_time(task, key).max(least);
        // A goroutine gives up its P before the next request can come, so that request needs an event.
        if think == Nanos::ZERO && !task.has_process {
            self.send_next(id, cx);
        } else {
            self.think_until(id, cx.now() + think, cx);
        }
    }

    pub(super) fn start_traces(&mut self, cx: &mut Context) {
        for task in &self.plan.tasks {
            if let Some(Arrival::Trace(rows)) = task.arrival {
                let used = rows.partition_point(|row| row.at < cx.now());
                let id = self.traces.push(Trace { task: task.id, rows, used });
                self.schedule_trace_row(id, cx);
            }
        }
    }

    fn schedule_trace_row(&self, id: TraceId, cx: &mut Context) {
        let trace = &self.traces[id];
        if let Some(row) = trace.rows.get(trace.used) {
            cx.agenda.schedule(row.at, Event::TraceRow(id));
        }
    }

    #[inline(never)]
    pub(crate) fn on_trace_row(&mut self, id: TraceId, server: &impl Server<'a>, cx: &mut Context) {
        let Trace { task, rows, used } = self.traces[id];
        if self.outgrows_cache() {
            self.prefetch_rows(task, &rows[used + 1..], server);
        }
        self.traces[id].used += 1;
        self.arrive_from_outside(task, ReplicaIndex::from_number(rows[used].replica), used as u32, cx);
        self.schedule_trace_row(id, cx);
    }

    /// Starts the tasks whose informers see a write.
    pub(super) fn trigger(&mut self, write: &Write, key: StreamKey, cx: &mut Context) {
        for &(task, audience) in &write.triggered_tasks {
            let size = self.size(self.plan.tasks[task].workload);
            let one = Draw::Listener.of(key).below(size);
            let numbers = match audience {
                Audience::All => 0..size,
                Audience::One => one..size.min(one + 1),
            };
            numbers.for_each(|number| self.arrive_from_outside(task, ReplicaIndex::from_number(number), 0, cx));
        }
    }

    /// A trace row or a watch event. A replica that is down or on standby never learns of it.
    fn arrive_from_outside(&mut self, task: TaskId, replica: ReplicaIndex, row: u32, cx: &mut Context) {
        let task = &self.plan.tasks[task];
        let id = task.on_replicas.at(replica);
        let replica_task = &mut self.replica_tasks[id];
        let key = replica_task.next_key();
        let is_listening = self.replicas[replica_task.replica].life == Life::Active;
        if is_listening && cx.is_running() && task.open.contains(&cx.now()) {
            let mut operation = replica_task.new_operation(id, key, cx);
            operation.row = row;
            self.submit_own(operation, cx);
        }
    }
}

/// The time until the next operation of a client that has been alternating `operation` and `think` for ever.
fn rest_of_cycle(operation: Nanos, think: &Dist, key: StreamKey) -> Nanos {
    let moment = key.child(0).between(Nanos::ZERO, operation + think.mean());
    if moment < operation { moment + think.draw(key.child(1), 0) } else { think.draw_rest(key.child(1)) }
}

#[inline(always)]
fn think_time(task: &TaskPlan, key: StreamKey) -> Nanos {
    match task.arrival {
        Some(Arrival::Closed { think, .. }) if !think.is_zero() => think.draw(Draw::Gap.of(key), 0),
        _ => Nanos::ZERO,
    }
}
