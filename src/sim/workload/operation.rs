//! An operation's life: it arrives at a desk, waits for a worker, starts, and ends.

use std::collections::HashMap;

use super::cache::Entry;
use super::fiber::Chain;
use super::inbox::Inbox;
use super::{Blocked, Draw, Fiber, FiberId, Life, Origin, ReplicaId};
use crate::cpu::Wake;
use crate::engine::{Key, Time};
use crate::measure::{Cause, Failure};
use crate::scenario::TaskId;
use crate::sim::timeouts::LineId;
use crate::sim::world::{Event, World};

pub type DeskId = u32;

/// One task on one replica.
pub struct Desk {
    pub task: u32,
    pub replica: ReplicaId,
    pub key: Key,
    /// How many operations it has drawn keys for, and when the next one arrives.
    pub arrivals: u64,
    pub next_arrival: Time,
    /// Whether operations must wait for an informer.
    pub held: bool,
    pub busy_workers: u32,
    pub waiting: Chain,
    /// Every other operation in progress.
    pub active: Chain,
    pub extras: Option<Box<Extras>>,
}

/// What few desks need. It is lost when their process ends.
#[derive(Default)]
pub struct Extras {
    pub inbox: Inbox,
    /// By instruction and key.
    pub cached: HashMap<(u32, u32), Entry>,
}

impl Desk {
    pub fn new(task: TaskId, replica: ReplicaId, key: Key) -> Self {
        Self {
            task: task as u32,
            replica,
            key,
            arrivals: 0,
            next_arrival: Time::NEVER,
            held: false,
            busy_workers: 0,
            waiting: Chain::EMPTY,
            active: Chain::EMPTY,
            extras: None,
        }
    }

    #[inline(always)]
    pub fn next_key(&mut self) -> Key {
        self.arrivals += 1;
        self.key.child(self.arrivals)
    }

    pub fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }
}

impl World<'_> {
    /// An operation that arrives now. It must then be submitted.
    #[inline(always)]
    pub fn create(&mut self, desk: DeskId, key: Key) -> FiberId {
        let Desk { task, replica, .. } = self.desks[desk as usize];
        self.add_fiber(Fiber::new(task, desk, replica, key, self.now(), self.meters.in_window))
    }

    /// Submits an operation that nobody waits for.
    #[inline(always)]
    pub fn submit_own(&mut self, id: FiberId) {
        let timeout = self.plan.tasks[self.fibers[id].task as usize].timeout;
        self.submit(id, timeout).ok();
    }

    /// Submits an operation to a replica that is serving: the one that suits a `sticky` caller's index, or any.
    pub fn submit_remote(
        &mut self,
        task: TaskId,
        sticky: Option<u32>,
        key: Key,
        origin: Origin,
        items: u32,
        timeout: Option<LineId>,
    ) -> Result<FiberId, Failure> {
        let Some(index) = self.pick_replica(self.plan.model.tasks[task].workload, sticky, Draw::Connection.of(key))
        else {
            self.meters.refuse(task, self.now(), Failure::Errored);
            return Err(Failure::Errored);
        };
        let id = self.create(self.desk_of(task, index), key);
        (self.fibers[id].origin, self.fibers[id].items) = (origin, items);
        self.submit(id, timeout).map(|()| id)
    }

    /// If the operation is shed, it is gone, and its origin is not told.
    #[inline(always)]
    pub fn submit(&mut self, id: FiberId, timeout: Option<LineId>) -> Result<(), Failure> {
        let Fiber { task, desk, counted, .. } = self.fibers[id];
        self.meters.begin(task, counted);
        if let Some(line) = timeout {
            self.fibers[id].deadline = self.set_timeout(line, id);
        }
        let (task, at) = (&self.plan.tasks[task as usize], &self.desks[desk as usize]);
        if task.has_inbox {
            return self.submit_to_inbox(id);
        }
        if at.held || at.busy_workers >= task.workers {
            self.line_up(id);
        } else {
            self.start(id);
        }
        Ok(())
    }

    pub fn line_up(&mut self, id: FiberId) {
        self.fibers[id].blocked = Blocked::Waiting;
        let desk = &mut self.desks[self.fibers[id].desk as usize];
        desk.waiting = desk.waiting.with(id, &mut self.fibers);
    }

    #[inline(always)]
    fn start(&mut self, id: FiberId) {
        let desk = &mut self.desks[self.fibers[id].desk as usize];
        desk.busy_workers += 1;
        desk.active = desk.active.with(id, &mut self.fibers);
        self.fibers[id].has_worker = true;
        self.resume(id, Wake::Request);
    }

    /// Starts waiting operations, in order, while there are workers for them.
    pub fn start_waiting(&mut self, desk_id: DeskId) {
        let now = self.now();
        loop {
            let desk = &mut self.desks[desk_id as usize];
            let Some(id) = desk.waiting.first() else { return };
            let stopping = self.replicas[desk.replica as usize].life == Life::Down;
            if stopping || desk.held || desk.busy_workers >= self.plan.tasks[desk.task as usize].workers {
                return;
            }
            let due = self.fibers[id].due;
            if due > now {
                if desk.extras().inbox.needs_alarm(now, due) {
                    self.agenda.schedule(due, Event::Ripe(desk_id));
                }
                return;
            }
            desk.waiting = desk.waiting.without(id, &mut self.fibers);
            self.fibers[id].charge(Cause::WorkerQueue, now);
            self.take_key(id);
            self.start(id);
        }
    }

    pub fn on_operation_timeout(&mut self, id: FiberId) {
        // A branch shares its operation's deadline, and may have been given the place of one that ended.
        if !matches!(self.fibers[id].origin, Origin::Parent(_)) {
            self.abandon(id, Failure::TimedOut);
        }
    }

    pub fn abandon(&mut self, id: FiberId, why: Failure) {
        self.interrupt(id, why);
        self.end_call(id);
        self.close(id, Err(why));
    }

    /// Takes an operation out of its desk's lists, and frees its worker.
    #[inline(always)]
    pub fn leave_desk(&mut self, id: FiberId) {
        let fiber = &mut self.fibers[id];
        let desk = &mut self.desks[fiber.desk as usize];
        desk.busy_workers -= u32::from(std::mem::take(&mut fiber.has_worker));
        let chain = if fiber.blocked == Blocked::Waiting { &mut desk.waiting } else { &mut desk.active };
        *chain = chain.without(id, &mut self.fibers);
    }

    /// Records an operation whose time is all booked, and tells whoever waits for it.
    #[inline(always)]
    pub fn close(&mut self, id: FiberId, result: Result<(), Failure>) {
        let now = self.now();
        let Fiber { task, desk, origin, .. } = self.fibers[id];
        if self.plan.tasks[task as usize].has_inbox {
            self.leave_inbox(id, result);
        }
        self.leave_desk(id);
        self.running &= self.meters.end(&self.fibers[id], now, result);
        self.free_fiber(id);
        // The record stays readable until the next fiber is made.
        match origin {
            Origin::Nobody => {}
            Origin::LoopClient(client) => return self.think(client, id, result),
            _ => self.tell_origin(id, result),
        }
        if self.desks[desk as usize].waiting.first().is_some() {
            self.start_waiting(desk);
        }
    }

    #[inline(never)]
    fn tell_origin(&mut self, id: FiberId, result: Result<(), Failure>) {
        match self.fibers[id].origin {
            Origin::Caller(caller) => {
                let spent = self.fibers[id].spent;
                let fiber = &mut self.fibers[caller];
                fiber.spent += &spent;
                (fiber.accounted, fiber.returned) = (self.agenda.now(), Some(result));
                self.resume(caller, Wake::Network);
            }
            Origin::Webhook(request) => self.on_webhook_answer(request, result.is_ok()),
            Origin::LeaseHolder(holder) => self.on_round_end(holder, result),
            Origin::Nobody | Origin::LoopClient(_) | Origin::Parent(_) | Origin::Reflector(_) => {}
        }
    }
}
