//! An operation or one of its branches: where it is in its program, what it waits for, and where its time has gone.

use super::{DeskId, ReplicaId};
use crate::cpu::{Goroutine, Job, Wake};
use crate::engine::{Nanos, Slab, StreamKey, Time};
use crate::measure::{Cause, Failure, Spent};
use crate::sim::client::Call;
use crate::sim::plan::{Instruction, TaskPlan};
use crate::sim::server::RequestId;
use crate::sim::world::{Event, NONE, World};

pub type FiberId = u32;

#[derive(Clone, Copy)]
pub struct Fiber<'a> {
    pub task: &'a TaskPlan<'a>,
    pub desk: DeskId,
    pub replica: ReplicaId,
    pub origin: Origin,
    pub blocked: Blocked,
    /// The next instruction.
    pub pc: u32,
    /// The counters of the loops that it is in, as the digits of one number.
    pub iteration: u64,
    pub key: StreamKey,
    /// The trace row that started it, or its key in a work queue.
    pub row: u32,
    pub queue_key: u32,
    /// Of its batch, or of its last list.
    pub items: u32,
    /// Whether it arrived in the window.
    pub counted: bool,
    pub has_worker: bool,
    pub arrived: Time,
    pub deadline: Time,
    /// When its timer fires, or the earliest time at which it may start.
    pub due: Time,
    pub call: Call,
    /// What the task that it called, or its branches, came to.
    pub returned: Option<Result<(), Failure>>,
    pub branches: Chain,
    pub branches_started: u32,
    previous: FiberId,
    next: FiberId,
    /// `spent` covers the time from `arrived` to `accounted`.
    pub spent: Spent,
    pub accounted: Time,
}

/// Who is told when a fiber ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Nobody,
    LoopClient(u32),
    Parent(FiberId),
    Caller(FiberId),
    Webhook(RequestId),
    Reflector(u32),
    LeaseHolder(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Blocked {
    /// It is running, or it has ended.
    No,
    /// It is on the world's ready list.
    Ready,
    /// In its desk's line.
    Waiting,
    /// Behind the operation that is working on its key, or backing off with that key.
    Parked(Cause),
    Timer(Cause),
    Cpu(Goroutine),
    Request(RequestId),
    Callee(FiberId),
    Branches,
}

/// Why a fiber stops running instructions.
#[derive(Clone, Copy)]
pub enum Pause {
    /// It is blocked, or it has ended.
    Yield,
    /// It is at a CPU step.
    Compute,
}

/// A value, or the pause that must pass before the same instruction is tried again.
pub type Polled<T> = Result<T, Pause>;

/// What a random draw is for.
#[derive(Clone, Copy)]
pub enum Draw {
    Step,
    Cpu,
    Webhook,
    HandOff,
    Connection,
    Follower,
    /// Of the operation as a whole: the time until the next one, that one's key, and its own key in a work queue.
    Gap,
    Successor,
    QueueKey,
}

impl Draw {
    #[inline(always)]
    pub fn of(self, key: StreamKey) -> StreamKey {
        key.child(self as u64)
    }
}

impl<'a> Fiber<'a> {
    #[inline(always)]
    pub fn new(
        task: &'a TaskPlan<'a>,
        desk: DeskId,
        replica: ReplicaId,
        key: StreamKey,
        now: Time,
        counted: bool,
    ) -> Self {
        Self {
            task,
            desk,
            replica,
            origin: Origin::Nobody,
            blocked: Blocked::No,
            pc: 0,
            iteration: 0,
            key,
            row: 0,
            queue_key: NONE,
            items: 1,
            counted,
            has_worker: false,
            arrived: now,
            deadline: Time::NEVER,
            due: now,
            call: Call::none(),
            returned: None,
            branches: Chain::EMPTY,
            branches_started: 0,
            previous: NONE,
            next: NONE,
            spent: Spent::default(),
            accounted: now,
        }
    }

    #[inline(always)]
    pub fn instruction(&self) -> &'a Instruction<'a> {
        &self.task.program[self.pc as usize]
    }

    /// Moves past the CPU step that it is at, if it is at one, and returns the work.
    #[inline(always)]
    pub fn take_job(&mut self) -> Job {
        let &Instruction::Cpu { work, per_item, alloc } = self.instruction() else { return Job::default() };
        let work = work.draw(self.key_at(self.pc), self.row);
        self.pc += 1;
        Job { work: if per_item > Nanos::ZERO { work + per_item.scaled(self.items.into()) } else { work }, alloc }
    }

    /// Tells its timer from one that an earlier fiber in its place set for the same instant.
    pub fn tag(&self) -> u16 {
        self.key.below(1 << 16) as u16
    }

    /// Calls off its time-outs, which may otherwise hit the next fiber in its place.
    #[inline(always)]
    pub fn retire(&mut self) {
        (self.blocked, self.deadline) = (Blocked::No, Time::NEVER);
    }

    /// Books the time since the last booking. Since nothing else adds time, the causes add up to the latency.
    #[inline(always)]
    pub fn charge(&mut self, cause: Cause, now: Time) {
        self.spent.add(cause, now - self.accounted);
        self.accounted = now;
    }

    /// Books the time since the last booking: these parts of it, and the rest.
    #[inline(always)]
    pub fn charge_parts(&mut self, parts: [(Cause, Nanos); 2], rest: Cause, now: Time) {
        parts.into_iter().for_each(|(cause, time)| self.charge(cause, self.accounted + time));
        self.charge(rest, now);
    }

    /// The random stream of one pass through the instruction at `pc`.
    #[inline(always)]
    pub fn key_at(&self, pc: u32) -> StreamKey {
        const FIRST: u64 = Draw::QueueKey as u64 + 1;
        self.key.child((self.iteration << 24) + u64::from(pc) + FIRST)
    }
}

/// A list of fibers, oldest first, from which any can be taken at once. A fiber is in at most one.
#[derive(Clone, Copy)]
pub struct Chain {
    first: FiberId,
    last: FiberId,
}

impl Chain {
    pub const EMPTY: Self = Self { first: NONE, last: NONE };

    #[inline(always)]
    pub fn first(self) -> Option<FiberId> {
        (self.first != NONE).then_some(self.first)
    }

    pub fn last(self) -> Option<FiberId> {
        (self.last != NONE).then_some(self.last)
    }

    #[inline(always)]
    pub fn push(&mut self, id: FiberId, fibers: &mut Slab<Fiber>) {
        let fiber = &mut fibers[id];
        (fiber.previous, fiber.next) = (self.last, NONE);
        *(if self.last == NONE { &mut self.first } else { &mut fibers[self.last].next }) = id;
        self.last = id;
    }

    #[inline(always)]
    pub fn remove(&mut self, id: FiberId, fibers: &mut Slab<Fiber>) {
        let Fiber { previous, next, .. } = fibers[id];
        *(if previous == NONE { &mut self.first } else { &mut fibers[previous].next }) = next;
        *(if next == NONE { &mut self.last } else { &mut fibers[next].previous }) = previous;
    }
}

impl<'a> World<'a> {
    #[inline(always)]
    pub fn add_fiber(&mut self, fiber: Fiber<'a>) -> FiberId {
        let (id, _) = self.fibers.insert(fiber);
        if id >= self.max_in_progress {
            self.stop_overwhelmed(fiber.task.id);
        }
        id
    }

    #[cold]
    fn stop_overwhelmed(&mut self, task: usize) {
        let (name, limit) = (&self.plan.model.tasks[task].name, f64::from(self.max_in_progress) / 1e6);
        self.stop(format!(
            "over {limit} million operations were in progress when another of {name} arrived; lower the load, or \
             give the task a `timeout`"
        ));
    }

    #[inline(always)]
    pub fn free_fiber(&mut self, id: FiberId) {
        self.fibers[id].retire();
        self.fibers.free(id);
    }

    pub fn sleep(&mut self, id: FiberId, time: Nanos, cause: Cause) -> Pause {
        let fiber = &mut self.fibers[id];
        (fiber.blocked, fiber.due) = (Blocked::Timer(cause), self.agenda.now() + time);
        self.agenda.schedule(fiber.due, Event::Wake(fiber.tag(), id));
        Pause::Yield
    }

    pub fn on_wake(&mut self, id: FiberId, tag: u16) {
        let now = self.now();
        let fiber = &mut self.fibers[id];
        match fiber.blocked {
            _ if fiber.due != now || fiber.tag() != tag => {}
            Blocked::Timer(cause) => {
                fiber.charge(cause, now);
                self.resume(id, Wake::Timer);
            }
            Blocked::Parked(Cause::RetryBackoff) => self.unpark(id),
            _ => {}
        }
    }

    /// A blocked fiber's time up to now. The wait for branches goes to the oldest of them.
    pub fn spent_so_far(&mut self, id: FiberId) -> Spent {
        let fiber = self.fibers[id];
        let mut spent = fiber.spent;
        let cause = match fiber.blocked {
            Blocked::Branches => return fiber.branches.first().map_or(spent, |branch| self.spent_so_far(branch)),
            Blocked::Callee(callee) => {
                spent += &self.spent_so_far(callee);
                return spent;
            }
            Blocked::No | Blocked::Ready | Blocked::Waiting => Cause::WorkerQueue,
            Blocked::Parked(cause) | Blocked::Timer(cause) => cause,
            Blocked::Cpu(_) => Cause::RunQueue,
            Blocked::Request(request) => self.requests[request].cause(),
        };
        let mut rest = self.now() - fiber.accounted;
        for (cause, time) in self.on_cpu_so_far(&fiber).into_iter().flatten() {
            spent.add(cause, time.min(rest));
            rest -= time.min(rest);
        }
        spent.add(cause, rest);
        spent
    }

    /// The running and the throttled time of the unfinished CPU work that a fiber waits for.
    fn on_cpu_so_far(&mut self, fiber: &Fiber) -> Option<[(Cause, Nanos); 2]> {
        let now = self.now();
        match fiber.blocked {
            Blocked::Cpu(goroutine) => {
                let spent = self.replicas[fiber.replica as usize].process.as_mut()?.so_far(now, goroutine);
                Some([(Cause::Cpu, spent.cpu), (Cause::CfsThrottled, spent.throttled)])
            }
            Blocked::Request(request) => self.request_on_cpu_so_far(request),
            _ => None,
        }
    }

    /// Books a fiber's time, and calls off whatever it waits for, as a cancelled context does.
    pub fn interrupt(&mut self, id: FiberId, why: Failure) {
        (self.fibers[id].spent, self.fibers[id].accounted) = (self.spent_so_far(id), self.now());
        match self.fibers[id].blocked {
            Blocked::Cpu(goroutine) => self.cancel_goroutine(self.fibers[id].replica, goroutine),
            Blocked::Request(request) => self.cancel_request(request),
            Blocked::Callee(callee) => {
                self.fibers[callee].origin = Origin::Nobody;
                self.abandon(callee, why);
            }
            Blocked::Branches => {
                while let Some(branch) = self.fibers[id].branches.first() {
                    self.interrupt(branch, why);
                    self.end_call(branch);
                    self.drop_branch(id, branch);
                }
            }
            Blocked::Ready => self.ready.remove(id),
            Blocked::No | Blocked::Waiting | Blocked::Parked(_) | Blocked::Timer(_) => {}
        }
    }
}
