//! An operation or one of its branches: where it is in its program, what it waits for, and where its time has gone.

use std::ops::ControlFlow;

use super::call::Call;
use super::fiber_list::{FiberList, Links};
use crate::cpu::{Goroutine, Job};
use crate::engine::{Alarm, Deadline, Nanos, StreamKey, Time};
use crate::measure::{Cause, Failure};
use crate::sim::draw::Draw;
use crate::sim::ids::{
    CandidateId, FiberId, HeartbeatId, LoopClientId, ProberId, QueueKey, ReflectorId, ReplicaId, ReplicaTaskId,
    RequestId,
};
use crate::sim::meters::{Account, Stretch};
use crate::sim::plan::{Instruction, TaskPlan};

#[derive(Clone, Copy)]
pub(super) struct Fiber<'a> {
    pub task: &'a TaskPlan<'a>,
    pub replica_task: ReplicaTaskId,
    pub replica: ReplicaId,
    pub origin: Origin,
    pub blocked: Blocked,
    /// The next instruction.
    pub pc: usize,
    /// The counters of the loops that the fiber is in, as the digits of one number.
    pub iteration: u64,
    /// The root of its random streams.
    pub key: StreamKey,
    /// The trace row that started the operation.
    pub row: u32,
    /// Its key in a work queue.
    pub queue_key: Option<QueueKey>,
    /// The items of its batch, or of its last list.
    pub items: u32,
    pub has_worker: bool,
    /// Shedding, a batch or a back-off holds the operation back until then.
    pub may_start: Time,
    /// When the operation times out.
    pub deadline: Deadline,
    /// Ends a sleep or a back-off.
    pub timer: Alarm,
    pub call: Call,
    /// What the task that the fiber called, or its branches, came to.
    pub returned: Option<Result<(), Failure>>,
    pub branches: FiberList,
    pub branches_started: u32,
    pub links: Links,
    pub account: Account,
}

const _: () = assert!(size_of::<Fiber>() <= 304, "`scenario::memory` counts on this size");

/// Who started a fiber, and is told when it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    Nobody,
    LoopClient(LoopClientId),
    Parent(FiberId),
    Caller(FiberId),
    Webhook(RequestId),
    Reflector(ReflectorId),
    Candidate(CandidateId),
    Heartbeat(HeartbeatId),
    Prober(ProberId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Blocked {
    /// The fiber is running, or has ended.
    No,
    /// It is on the ready list.
    Ready,
    /// It waits for a worker.
    Waiting,
    /// It is behind the operation that is working on its key, or is backing off with that key.
    Parked(Cause),
    Timer(Cause),
    Cpu(Goroutine),
    Request(RequestId),
    Callee(FiberId),
    Branches,
}

/// Why a fiber stops running instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pause {
    /// The fiber is blocked, or has ended.
    Yield,
    /// It is at a CPU step.
    Compute,
}

/// A value to go on with, or the pause that must pass before the same instruction is tried again.
pub(super) type Step<T = ()> = ControlFlow<Pause, T>;

impl<'a> Fiber<'a> {
    #[inline(always)]
    pub(super) fn new(
        task: &'a TaskPlan<'a>,
        replica_task: ReplicaTaskId,
        replica: ReplicaId,
        key: StreamKey,
        account: Account,
    ) -> Self {
        Self {
            task,
            replica_task,
            replica,
            origin: Origin::Nobody,
            blocked: Blocked::No,
            pc: 0,
            iteration: 0,
            key,
            row: 0,
            queue_key: None,
            items: 1,
            has_worker: false,
            may_start: account.booked_to,
            deadline: Deadline::NONE,
            timer: Alarm::OFF,
            call: Call::none(account.booked_to),
            returned: None,
            branches: FiberList::default(),
            branches_started: 0,
            links: Links::default(),
            account,
        }
    }

    #[inline(always)]
    pub(super) fn instruction(&self) -> &'a Instruction<'a> {
        &self.task.program[self.pc]
    }

    /// Moves past the CPU step that the fiber is at, if it is at one, and returns the work.
    #[inline(always)]
    pub(super) fn take_job(&mut self) -> Job {
        let &Instruction::Cpu { work, per_item, alloc } = self.instruction() else { return Job::default() };
        let work = work.draw(self.step_key(), self.row);
        self.pc += 1;
        Job { work: if per_item > Nanos::ZERO { work + per_item.scaled(self.items.into()) } else { work }, alloc }
    }

    /// Calls off the fiber's alarms, which could otherwise hit the next fiber in its slot.
    #[inline(always)]
    pub(super) fn retire(&mut self) {
        self.blocked = Blocked::No;
        self.deadline.alarm = Alarm::OFF;
        self.timer = Alarm::OFF;
    }

    /// Books the time since the last booking to one cause.
    #[inline(always)]
    pub(super) fn book(&mut self, cause: Cause, now: Time) {
        self.account.book(Stretch::of(cause), now);
    }

    /// The random stream of this pass through the present instruction.
    #[inline(always)]
    pub(super) fn step_key(&self) -> StreamKey {
        self.key_at(self.pc)
    }

    #[inline(always)]
    pub(super) fn key_at(&self, pc: usize) -> StreamKey {
        self.key.child((self.iteration << 24) + pc as u64 + Draw::FIRST_INSTRUCTION)
    }
}
