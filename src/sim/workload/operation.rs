//! An operation's life: it arrives at a desk, waits for a worker, starts, and ends.

use foldhash::HashMap;

use super::cache::Entry;
use super::fiber::Chain;
use super::inbox::Inbox;
use super::{Blocked, Draw, Fiber, FiberId, Life, Origin, ReplicaId};
use crate::cpu::Wake;
use crate::engine::{Slab, StreamKey, Time};
use crate::measure::{Cause, Failure};
use crate::model::TaskId;
use crate::sim::plan::TaskPlan;
use crate::sim::timeouts::LineId;
use crate::sim::world::{Event, World};

pub type DeskId = u32;

/// One task on one replica.
pub struct Desk<'a> {
    pub task: &'a TaskPlan<'a>,
    pub replica: ReplicaId,
    pub key: StreamKey,
    /// How many operations it has drawn keys for, and when the next one arrives.
    pub arrivals: u64,
    pub next_arrival: Time,
    /// Whether operations must wait for an informer.
    pub held: bool,
    pub busy_workers: u32,
    /// Of an informer's copies.
    pub open_watches: u32,
    pub waiting: Chain,
    /// Every other operation in progress, if the replica may stop and will then need to find them.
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

impl<'a> Desk<'a> {
    pub fn new(task: &'a TaskPlan<'a>, replica: ReplicaId, key: StreamKey) -> Self {
        Self {
            task,
            replica,
            key,
            arrivals: 0,
            next_arrival: Time::NEVER,
            held: false,
            busy_workers: 0,
            open_watches: 0,
            waiting: Chain::EMPTY,
            active: Chain::EMPTY,
            extras: None,
        }
    }

    #[inline(always)]
    pub fn next_key(&mut self) -> StreamKey {
        self.arrivals += 1;
        self.key.child(self.arrivals)
    }

    #[inline(always)]
    pub fn has_free_worker(&self) -> bool {
        !self.held && self.busy_workers < self.task.workers
    }

    /// Notes an operation that is not in the line.
    #[inline(always)]
    pub fn keep(&mut self, id: FiberId, fibers: &mut Slab<Fiber>) {
        if self.task.may_halt {
            self.active.push(id, fibers);
        }
    }

    pub fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }
}

impl<'a> World<'a> {
    /// An operation that arrives now.
    #[inline(always)]
    pub fn create(&self, desk: DeskId, key: StreamKey) -> Fiber<'a> {
        let Desk { task, replica, .. } = self.desks[desk as usize];
        Fiber::new(task, desk, replica, key, self.now(), self.meters.in_window)
    }

    /// Submits an operation that nobody waits for.
    #[inline(never)]
    pub fn submit_own(&mut self, operation: Fiber<'a>) {
        self.submit(operation, operation.task.timeout).ok();
    }

    /// Submits an operation to a replica that is serving: the one that suits a `sticky` caller's index, or any.
    pub fn submit_remote(
        &mut self,
        task: TaskId,
        sticky: Option<u32>,
        key: StreamKey,
        origin: Origin,
        items: u32,
        timeout: Option<LineId>,
    ) -> Result<FiberId, Failure> {
        let Some(index) = self.pick_replica(self.plan.model.tasks[task].workload, sticky, Draw::Connection.of(key))
        else {
            self.meters.refuse(task, self.now(), Failure::Errored);
            return Err(Failure::Errored);
        };
        let mut operation = self.create(self.desk_of(task, index), key);
        (operation.origin, operation.items) = (origin, items);
        self.submit(operation, timeout)
    }

    /// If the operation is shed, it is gone, and its origin is not told.
    #[inline(always)]
    pub fn submit(&mut self, mut operation: Fiber<'a>, timeout: Option<LineId>) -> Result<FiberId, Failure> {
        let task = operation.task;
        self.meters.begin(task.id, operation.counted);
        let is_ready = !task.is_tracked && !task.has_process;
        operation.blocked = if is_ready { Blocked::Ready } else { Blocked::No };
        let id = self.add_fiber(operation);
        if let Some(line) = timeout {
            self.fibers[id].deadline = self.set_timeout(line, id);
        }
        if is_ready {
            self.ready.push(id);
        } else if task.is_tracked {
            self.join_desk(id)?;
        } else {
            self.wake_goroutine(id, Wake::Request);
        }
        Ok(id)
    }

    #[inline(never)]
    fn join_desk(&mut self, id: FiberId) -> Result<(), Failure> {
        let Fiber { task, desk, .. } = self.fibers[id];
        if task.has_inbox {
            self.submit_to_inbox(id)?;
        } else if self.desks[desk as usize].has_free_worker() {
            self.start(id, desk);
        } else {
            self.line_up(id);
        }
        Ok(())
    }

    fn start(&mut self, id: FiberId, desk: DeskId) {
        let desk = &mut self.desks[desk as usize];
        desk.keep(id, &mut self.fibers);
        desk.busy_workers += 1;
        self.fibers[id].has_worker = true;
        self.resume(id, Wake::Request);
    }

    #[inline(never)]
    pub fn line_up(&mut self, id: FiberId) {
        self.fibers[id].blocked = Blocked::Waiting;
        self.desks[self.fibers[id].desk as usize].waiting.push(id, &mut self.fibers);
    }

    /// Starts waiting operations, in order, while there are workers for them.
    #[inline(never)]
    pub fn start_waiting(&mut self, desk_id: DeskId) {
        let now = self.now();
        loop {
            let desk = &mut self.desks[desk_id as usize];
            let Some(id) = desk.waiting.first() else { return };
            let stopping = self.replicas[desk.replica as usize].life == Life::Down;
            if stopping || !desk.has_free_worker() {
                return;
            }
            let due = self.fibers[id].due;
            if due > now {
                if desk.extras().inbox.needs_alarm(now, due) {
                    self.agenda.schedule(due, Event::Ripe(desk_id));
                }
                return;
            }
            desk.waiting.remove(id, &mut self.fibers);
            self.fibers[id].charge(Cause::WorkerQueue, now);
            self.take_key(id);
            self.start(id, desk_id);
        }
    }

    /// Between events, the operations in progress.
    pub fn operations(&self) -> impl Iterator<Item = FiberId> {
        let is_operation = |fiber: &Fiber| fiber.blocked != Blocked::No && !matches!(fiber.origin, Origin::Parent(_));
        self.fibers.slots().filter(move |&id| is_operation(&self.fibers[id]))
    }

    pub fn abandon(&mut self, id: FiberId, why: Failure) {
        self.interrupt(id, why);
        self.end_call(id);
        self.close(id, Err(why));
    }

    /// Takes an operation out of its desk's lists, and frees its worker.
    pub fn leave_desk(&mut self, id: FiberId) {
        let fiber = &mut self.fibers[id];
        let desk = &mut self.desks[fiber.desk as usize];
        desk.busy_workers -= u32::from(std::mem::take(&mut fiber.has_worker));
        if fiber.blocked == Blocked::Waiting {
            desk.waiting.remove(id, &mut self.fibers);
        } else if desk.task.may_halt {
            desk.active.remove(id, &mut self.fibers);
        }
    }

    /// Records an operation whose time is all booked, and tells whoever waits for it.
    #[inline(always)]
    pub fn close(&mut self, id: FiberId, result: Result<(), Failure>) {
        let mut fiber = &mut self.fibers[id];
        let is_tracked = fiber.task.is_tracked;
        if is_tracked {
            self.leave_inbox(id, result);
            self.leave_desk(id);
            fiber = &mut self.fibers[id];
        }
        if !self.meters.end(fiber, self.agenda.now(), result) {
            self.running = false;
        }
        // The record stays readable until the next fiber is made.
        fiber.retire();
        let is_awaited = !matches!(fiber.origin, Origin::Nobody);
        self.fibers.free(id);
        if is_tracked || is_awaited {
            self.follow_up(id, result);
        }
    }

    /// Tells an operation's origin that it has ended, and passes its worker on.
    #[inline(never)]
    fn follow_up(&mut self, id: FiberId, result: Result<(), Failure>) {
        let Fiber { origin, desk, task, .. } = self.fibers[id];
        match origin {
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
        if task.is_tracked {
            self.start_waiting(desk);
        }
        if let Origin::LoopClient(client) = origin {
            self.think(client, id, result);
        }
    }
}
