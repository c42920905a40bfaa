//! When operations arrive.

use super::{Desk, DeskId, Draw, Fiber, FiberId, Life, Origin};
use crate::engine::{Nanos, StreamKey, Time};
use crate::measure::Failure;
use crate::model::{Arrival, TaskId};
use crate::sim::plan::TaskPlan;
use crate::sim::server::REFUSAL;
use crate::sim::world::{Event, World};

/// One client of a closed loop.
pub struct LoopClient {
    pub desk: DeskId,
    /// Of its next operation.
    pub key: StreamKey,
    pub due: Time,
}

impl World<'_> {
    /// Begins a desk's own arrivals. A `warm` replica was already running when the simulation began.
    pub fn start_arrivals(&mut self, desk_id: DeskId, warm: bool) {
        let (now, desk) = (self.now(), &mut self.desks[desk_id as usize]);
        let task = desk.task;
        let Some((job, arrival)) = task.job.zip(task.arrival) else { return };
        let from = job.start.map_or(now, |start| start.max(now));
        let draws_phase = warm && job.start.is_none();
        let phase = Draw::Gap.of(desk.next_key());
        let first = match *arrival {
            Arrival::Poisson { .. } => task.rate.after(from, phase.exponential()),
            Arrival::Every { interval, .. } if draws_phase => now + phase.between(Nanos::ZERO, interval),
            Arrival::Every { interval, .. } => from + Nanos((job.start.unwrap_or(now) - from).0.rem_euclid(interval.0)),
            Arrival::Once { .. } if draws_phase => Time::ZERO,
            Arrival::Once { .. } => from,
            Arrival::Closed { clients, ref think } => {
                for id in self.own_records(desk_id, clients) {
                    let client = &mut self.loop_clients[id as usize];
                    let delay = if draws_phase { think.mean() } else { Nanos::ZERO };
                    client.due = from + Draw::Gap.of(client.key).between(Nanos::ZERO, delay);
                    self.agenda.schedule(client.due, Event::ThinkEnds(id));
                }
                return;
            }
            Arrival::Trace(_) | Arrival::Watch { .. } => return,
        };
        self.schedule_arrival(desk_id, first);
    }

    pub fn schedule_arrival(&mut self, desk: DeskId, at: Time) {
        self.desks[desk as usize].next_arrival = at;
        if at < Time::NEVER {
            self.agenda.schedule(at, Event::Arrival(desk));
        }
    }

    #[inline(always)]
    pub fn on_arrival(&mut self, desk_id: DeskId) {
        let (now, mut desk) = (self.now(), &mut self.desks[desk_id as usize]);
        if desk.next_arrival != now {
            return;
        }
        let task = desk.task;
        if task.is_one_of_many {
            self.prefetch_task(desk_id);
            desk = &mut self.desks[desk_id as usize];
        }
        if now >= task.poisson_until {
            return self.on_timetable(desk_id);
        }
        // The gap has its own stream, so that it can be drawn while the operation is being set up.
        let next = task.rate.after(now, desk.key.child(!desk.arrivals).exponential());
        let operation = Fiber::new(task, desk_id, desk.replica, desk.next_key(), now, self.meters.in_window);
        desk.next_arrival = next;
        self.agenda.schedule_soon(next, Event::Arrival(desk_id));
        self.submit(operation, task.timeout).ok();
    }

    /// An arrival at a fixed time, or the turn of a lease.
    #[inline(never)]
    fn on_timetable(&mut self, desk: DeskId) {
        self.prefetch_replicas();
        let (now, task) = (self.now(), self.desks[desk as usize].task);
        let (count, next) = match task.arrival {
            Some(_) if now >= task.open.end => (0, Time::NEVER),
            Some(&Arrival::Every { interval, batch }) => (batch, now + interval),
            Some(&Arrival::Once { count }) => (count, Time::NEVER),
            _ => return self.start_round(desk),
        };
        self.schedule_arrival(desk, next);
        for _ in 0..count {
            let key = self.desks[desk as usize].next_key();
            self.submit_own(self.create(desk, key));
            if !self.running {
                return;
            }
        }
    }

    pub fn on_think_end(&mut self, client: u32) {
        let (now, state) = (self.now(), &mut self.loop_clients[client as usize]);
        if state.due == now {
            state.due = Time::NEVER;
            self.send_next(client);
        }
    }

    #[inline(always)]
    fn send_next(&mut self, client: u32) {
        let state = &mut self.loop_clients[client as usize];
        let (desk, key) = (state.desk, state.key);
        let Desk { task, replica, .. } = self.desks[desk as usize];
        if self.replicas[replica as usize].life != Life::Active || self.agenda.now() >= task.open.end {
            return;
        }
        state.key = Draw::Successor.of(key);
        let mut operation = self.create(desk, key);
        operation.origin = Origin::LoopClient(client);
        if self.submit(operation, task.timeout).is_err() {
            self.pause_loop(client, think_time(task, key).max(REFUSAL));
        }
    }

    /// A loop's operation has just been closed.
    #[inline(always)]
    pub fn think(&mut self, client: u32, ended: FiberId, result: Result<(), Failure>) {
        let Fiber { task, key, arrived, .. } = self.fibers[ended];
        // Even a failure that needs no round trip takes some time, or the loop would never let time pass.
        let least = if result.is_err() && arrived == self.now() { REFUSAL } else { Nanos::ZERO };
        let think = think_time(task, key).max(least);
        // A goroutine gives up its P before the next request can come.
        if think == Nanos::ZERO && !task.has_process { self.send_next(client) } else { self.pause_loop(client, think) }
    }

    fn pause_loop(&mut self, client: u32, time: Nanos) {
        let due = self.now() + time;
        self.loop_clients[client as usize].due = due;
        self.agenda.schedule(due, Event::ThinkEnds(client));
    }

    pub fn schedule_trace_row(&mut self, task: TaskId) {
        if let Some(Arrival::Trace(rows)) = self.plan.tasks[task].arrival {
            let (now, next) = (self.now(), &mut self.posts[task].next_row);
            *next += rows[*next..].iter().take_while(|row| row.at < now).count();
            if let Some(row) = rows.get(*next) {
                self.agenda.schedule(row.at, Event::TraceRow(task as u32));
            }
        }
    }

    pub fn on_trace_row(&mut self, task: u32) {
        let task = task as usize;
        let Some(Arrival::Trace(rows)) = self.plan.tasks[task].arrival else { return };
        let next = &mut self.posts[task].next_row;
        let row = std::mem::replace(next, *next + 1);
        self.arrive_from_outside(task, rows[row].replica, row as u32);
        self.schedule_trace_row(task);
    }

    /// A trace row or a watch event. A replica that is down or on standby never learns of it.
    pub fn arrive_from_outside(&mut self, task: TaskId, index: u32, row: u32) {
        let desk_id = self.desk_of(task, index);
        let desk = &mut self.desks[desk_id as usize];
        let key = desk.next_key();
        let listening = self.replicas[desk.replica as usize].life == Life::Active;
        if listening && self.running && self.plan.tasks[task].open.contains(&self.now()) {
            let mut operation = self.create(desk_id, key);
            operation.row = row;
            self.submit_own(operation);
        }
    }
}

#[inline(always)]
fn think_time(task: &TaskPlan, key: StreamKey) -> Nanos {
    match task.arrival {
        Some(Arrival::Closed { think, .. }) if !think.is_zero() => think.draw(Draw::Gap.of(key), 0),
        _ => Nanos::ZERO,
    }
}
