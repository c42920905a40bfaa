//! An operation's life: it is submitted, waits for a worker, starts, and ends.

use super::replicas::Life;
use super::{Blocked, Fiber, Origin, Workloads};
use crate::cpu::Wake;
use crate::engine::{Deadline, Id, StreamKey, Time, TimeoutId};
use crate::measure::{Cause, Failure, Spent, Stop};
use crate::model::TaskId;
use crate::sim::context::Context;
use crate::sim::event::Event;
use crate::sim::ids::{FiberId, ReplicaIndex, ReplicaTaskId};
use crate::sim::protocol::Server;

impl<'a> Workloads<'a> {
    #[inline(always)]
    pub(super) fn add_fiber(&mut self, fiber: Fiber<'a>, cx: &mut Context) -> FiberId {
        let (id, _) = self.fibers.insert(fiber);
        if id.number() >= self.max_fibers {
            cx.stop(Stop::TooManyOperations { task: fiber.task.id });
        }
        id
    }

    #[inline(always)]
    pub(super) fn free_fiber(&mut self, id: FiberId) {
        self.fibers[id].retire();
        self.fibers.free(id);
    }

    /// Submits an operation that nobody waits for, with its task's time-out.
    #[inline(never)]
    pub(super) fn submit_own(&mut self, operation: Fiber<'a>, cx: &mut Context) {
        self.submit(operation, operation.task.timeout, cx).ok();
    }

    /// An operation for the replica that a caller from another workload has picked. It fails if there is none.
    pub(super) fn new_remote_operation(
        &self,
        task: TaskId,
        replica: Option<ReplicaIndex>,
        key: StreamKey,
        cx: &mut Context,
    ) -> Result<Fiber<'a>, Failure> {
        let Some(replica) = replica else {
            cx.meters.operation_refused(task, cx.now());
            return Err(Failure::Errored);
        };
        let id = self.plan.tasks[task].on_replicas.at(replica);
        Ok(self.replica_tasks[id].new_operation(id, key, cx))
    }

    /// An operation that is shed is gone at once, and its origin is not told.
    #[inline(always)]
    pub(super) fn submit(
        &mut self,
        mut operation: Fiber<'a>,
        timeout: Option<TimeoutId>,
        cx: &mut Context,
    ) -> Result<FiberId, Failure> {
        let task = operation.task;
        cx.meters.operation_began(task.id, operation.account.in_window);
        let is_ready = !task.fast.is_tracked && !task.has_process;
        operation.blocked = if is_ready { Blocked::Ready } else { Blocked::No };
        let id = self.add_fiber(operation, cx);
        if let Some(length) = timeout {
            self.set_deadline(id, length, cx);
        }
        if is_ready {
            self.ready.push(id);
        } else if task.fast.is_tracked {
            self.track(id, cx)?;
        } else {
            self.wake_goroutine(id, Wake::Request, cx);
        }
        Ok(id)
    }

    #[inline(never)]
    fn set_deadline(&mut self, id: FiberId, length: TimeoutId, cx: &mut Context) {
        self.fibers[id].deadline =
            self.operation_timeouts.set(length, id, &mut cx.agenda, |id| self.fibers[id].deadline.alarm);
        if self.fibers[id].task.ignores_cancel() {
            // Only its caller knows of the deadline.
            self.fibers[id].deadline.at = Time::NEVER;
        }
    }

    #[inline(never)]
    pub(crate) fn on_operation_timeouts(&mut self, length: TimeoutId, server: &mut impl Server<'a>, cx: &mut Context) {
        while let Some(id) = self.operation_timeouts.poll(length, &mut cx.agenda, |id| self.fibers[id].deadline.alarm) {
            if self.fibers[id].task.ignores_cancel() {
                self.go_on_alone(id, server, cx);
            } else {
                self.abandon(id, Failure::TimedOut, server, cx);
            }
        }
    }

    /// An operation's caller times out, and the operation goes on regardless.
    fn go_on_alone(&mut self, id: FiberId, server: &mut impl Server<'a>, cx: &mut Context) {
        let (spent, result) = (self.account_so_far(id, server, cx).spent, Err(Failure::TimedOut));
        match std::mem::replace(&mut self.fibers[id].origin, Origin::Nobody) {
            Origin::Caller(caller) => self.return_to(caller, spent, result, cx),
            Origin::Webhook(request) => server.webhook_answered(request, id, result, cx),
            _ => {}
        }
    }

    #[inline(never)]
    fn track(&mut self, id: FiberId, cx: &mut Context) -> Result<(), Failure> {
        let Fiber { task, replica_task, .. } = self.fibers[id];
        if task.has_inbox() {
            self.submit_to_inbox(id, cx)?;
        } else if self.replica_tasks[replica_task].has_free_worker() {
            self.give_worker(id, cx);
        } else {
            self.wait_for_worker(id);
        }
        Ok(())
    }

    fn give_worker(&mut self, id: FiberId, cx: &mut Context) {
        let fiber = &mut self.fibers[id];
        fiber.has_worker = true;
        let task = &mut self.replica_tasks[fiber.replica_task];
        task.add_active(id, &mut self.fibers);
        task.busy_workers += 1;
        self.resume(id, Wake::Request, cx);
    }

    #[inline(never)]
    pub(super) fn wait_for_worker(&mut self, id: FiberId) {
        self.fibers[id].blocked = Blocked::Waiting;
        self.replica_tasks[self.fibers[id].replica_task].waiting.push(id, &mut self.fibers);
    }

    #[inline(never)]
    pub(crate) fn on_may_start(&mut self, id: ReplicaTaskId, cx: &mut Context) {
        let next_start = &mut self.replica_tasks[id].inbox().next_start;
        if next_start.alarm.is_ringing(&cx.agenda) {
            *next_start = Deadline::NONE;
            self.start_waiting(id, cx);
        }
    }

    /// Starts waiting operations, in order, while there are workers for them.
    #[inline(never)]
    pub(super) fn start_waiting(&mut self, task_id: ReplicaTaskId, cx: &mut Context) {
        let now = cx.now();
        loop {
            let task = &mut self.replica_tasks[task_id];
            let Some(id) = task.waiting.first() else { return };
            if self.replicas[task.replica].life == Life::Down || !task.has_free_worker() {
                return;
            }
            let may_start = self.fibers[id].may_start;
            if may_start > now {
                return task.inbox().next_start.bring_forward(may_start, Event::MayStart(task_id), &mut cx.agenda);
            }
            task.waiting.remove(id, &mut self.fibers);
            self.fibers[id].book(Cause::WorkerQueue, now);
            self.take_key(id);
            self.give_worker(id, cx);
        }
    }

    /// Takes an operation out of its task's lists, and frees its worker.
    pub(super) fn untrack(&mut self, id: FiberId) {
        let fiber = &mut self.fibers[id];
        let task = &mut self.replica_tasks[fiber.replica_task];
        task.busy_workers -= u32::from(std::mem::take(&mut fiber.has_worker));
        if fiber.blocked == Blocked::Waiting {
            task.waiting.remove(id, &mut self.fibers);
        } else if task.task.may_stop {
            task.active.remove(id, &mut self.fibers);
        }
    }

    /// Ends an operation whose time is all booked.
    #[inline(always)]
    pub(super) fn finish(
        &mut self,
        id: FiberId,
        result: Result<(), Failure>,
        server: &mut impl Server<'a>,
        cx: &mut Context,
    ) {
        let fiber = &mut self.fibers[id];
        cx.operation_ended(id, fiber.task.id, &fiber.account, result);
        if fiber.task.fast.is_tracked || !matches!(fiber.origin, Origin::Nobody) {
            self.follow_up(id, result, server, cx);
        } else {
            fiber.retire();
            self.fibers.free(id);
        }
    }

    /// Frees an operation that has ended, tells its origin, and passes its worker on.
    #[inline(never)]
    fn follow_up(&mut self, id: FiberId, result: Result<(), Failure>, server: &mut impl Server<'a>, cx: &mut Context) {
        let Fiber { origin, replica_task, task, key, .. } = self.fibers[id];
        let arrived = self.fibers[id].account.arrived;
        if task.fast.is_tracked {
            self.leave_inbox(id, result, cx);
            self.untrack(id);
        }
        match origin {
            Origin::Caller(caller) => self.return_to(caller, self.fibers[id].account.spent, result, cx),
            Origin::Webhook(request) => server.webhook_answered(request, id, result, cx),
            Origin::Candidate(candidate) => self.end_election_round(candidate, result, cx),
            Origin::Heartbeat(heartbeat) => self.end_heartbeat(heartbeat, cx),
            Origin::Prober(prober) => self.end_probe(prober, result, cx),
            Origin::Nobody | Origin::LoopClient(_) | Origin::Parent(_) | Origin::Reflector(_) => {}
        }
        self.free_fiber(id);
        if task.fast.is_tracked {
            self.start_waiting(replica_task, cx);
        }
        // The loop's next operation comes after those that were waiting.
        if let Origin::LoopClient(client) = origin {
            self.think(client, task, (key, arrived), result, cx);
        }
    }

    /// The callee's time becomes its caller's.
    fn return_to(&mut self, caller: FiberId, spent: Spent, result: Result<(), Failure>, cx: &mut Context) {
        let fiber = &mut self.fibers[caller];
        fiber.account.spent += &spent;
        fiber.account.booked_to = cx.now();
        fiber.returned = Some(result);
        self.resume(caller, Wake::Network, cx);
    }
}
