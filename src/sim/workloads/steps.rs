//! Runs a fiber's instructions.

use std::ops::ControlFlow::{Break, Continue};

use super::fiber::{Pause, Step};
use super::{Blocked, Origin, Workloads};
use crate::engine::{Dist, Id, Nanos};
use crate::measure::{Cause, Failure};
use crate::model::{Balance, TaskId};
use crate::sim::context::Context;
use crate::sim::draw::Draw;
use crate::sim::ids::{FiberId, QueueKey};
use crate::sim::plan::{Callee, Instruction};
use crate::sim::protocol::Server;

impl<'a> Workloads<'a> {
    /// Runs a fiber until it is blocked, has ended, or has CPU work to do.
    #[inline(always)]
    pub(super) fn advance(&mut self, id: FiberId, server: &mut impl Server<'a>, cx: &mut Context) -> Pause {
        let fiber = &mut self.fibers[id];
        fiber.blocked = Blocked::No;
        let mut instruction = fiber.instruction();
        // Most fibers have been woken by a good answer, which completes the step that they are at.
        if fiber.call.has_succeeded()
            && let Instruction::Api(site) = instruction
        {
            fiber.complete_call(site, cx);
            fiber.pc += 1;
            instruction = fiber.instruction();
        }
        loop {
            match self.execute(id, instruction, server, cx) {
                Break(pause) => return pause,
                Continue(next) => {
                    let fiber = &mut self.fibers[id];
                    fiber.pc = next.unwrap_or(fiber.pc + 1);
                    instruction = fiber.instruction();
                }
            }
        }
    }

    /// Runs the instruction that the fiber is at. It continues with the place of the next one, if it jumps.
    #[inline(always)]
    fn execute(
        &mut self,
        id: FiberId,
        instruction: &'a Instruction<'a>,
        server: &mut impl Server<'a>,
        cx: &mut Context,
    ) -> Step<Option<usize>> {
        match *instruction {
            Instruction::Api(ref site) => {
                let last = self.attempt(id, site, server, cx)?;
                return Break(self.fail(id, last.failure(), server, cx));
            }
            Instruction::End => {
                self.finish(id, Ok(()), server, cx);
                return Break(Pause::Yield);
            }
            Instruction::Cpu { .. } => return Break(Pause::Compute),
            Instruction::Wait(delay) => self.wait(id, delay, cx)?,
            Instruction::Read(time) => {
                self.fibers[id].pc += 1;
                return Break(self.sleep(id, time, Cause::Transfer, cx));
            }
            Instruction::Decode(list) => {
                let container = self.replicas[self.fibers[id].replica].container;
                cx.change_heap(container, |heap| heap.take(list));
                cx.change_heap(container, |heap| heap.give_back(list));
            }
            Instruction::Call(ref callee) => self.call_task(id, callee, server, cx)?,
            Instruction::Send(ref callee) => drop(self.submit_to(callee, id, Origin::Nobody, cx)),
            Instruction::Enqueue { task, keys } => self.enqueue(id, task, keys, cx),
            Instruction::Fork(ref fork) => return self.fork(id, fork, server, cx).map_continue(|()| Some(fork.join)),
            Instruction::Join => return Break(self.join(id, Ok(()), cx)),
            Instruction::Chance { of_running, otherwise } => {
                return Continue((self.fibers[id].step_key().unit() >= of_running).then_some(otherwise));
            }
            Instruction::LookUp { ref cache, on_hit } => {
                return Continue(self.is_cached(id, cache, cx).then_some(on_hit));
            }
            Instruction::Store { ref cache, look_up } => self.add_to_cache(id, cache, look_up, cx),
            Instruction::Jump(to) => return Continue(Some(to)),
            Instruction::Loop { times } => self.fibers[id].iteration *= u64::from(times),
            Instruction::Repeat { times, body } => {
                let iteration = &mut self.fibers[id].iteration;
                *iteration += 1;
                if !iteration.is_multiple_of(times.into()) {
                    return Continue(Some(body));
                }
                *iteration = *iteration / u64::from(times) - 1;
            }
            Instruction::Role => return self.run_role(id, server, cx),
        }
        Continue(None)
    }

    #[inline(never)]
    fn wait(&mut self, id: FiberId, delay: &Dist, cx: &mut Context) -> Step {
        let fiber = &mut self.fibers[id];
        let time = delay.draw(fiber.step_key(), fiber.row);
        if time == Nanos::ZERO {
            return Continue(());
        }
        fiber.pc += 1;
        Break(self.sleep(id, time, Cause::Wait, cx))
    }

    /// Ends a branch or an operation with a failure.
    #[inline(never)]
    pub(super) fn fail(
        &mut self,
        id: FiberId,
        failure: Failure,
        server: &mut impl Server<'a>,
        cx: &mut Context,
    ) -> Pause {
        match self.fibers[id].origin {
            Origin::Parent(_) => return self.join(id, Err(failure), cx),
            _ if self.requeues(id) => self.requeue(id, cx),
            _ => self.finish(id, Err(failure), server, cx),
        }
        Pause::Yield
    }

    /// Starts an operation of another workload, or takes its result once it has ended.
    #[inline(never)]
    fn call_task(&mut self, id: FiberId, callee: &Callee, server: &mut impl Server<'a>, cx: &mut Context) -> Step {
        let failure = match self.fibers[id].returned.take() {
            Some(Ok(())) => return Continue(()),
            Some(Err(failure)) => failure,
            None => match self.submit_to(callee, id, Origin::Caller(id), cx) {
                Ok(operation) => {
                    self.fibers[id].blocked = Blocked::Callee(operation);
                    return Break(Pause::Yield);
                }
                Err(refusal) => refusal,
            },
        };
        Break(self.fail(id, failure, server, cx))
    }

    #[inline(never)]
    fn submit_to(
        &mut self,
        callee: &Callee,
        caller: FiberId,
        origin: Origin,
        cx: &mut Context,
    ) -> Result<FiberId, Failure> {
        let (caller, fleet) = (&self.fibers[caller], &self.fleets[self.plan.tasks[callee.task].workload]);
        let key = Draw::Step.of(caller.step_key());
        let replica = match callee.balance {
            Balance::Random => fleet.pick_at_random(Draw::Connection.of(key)),
            Balance::Sticky => fleet.pick_for(self.replicas[caller.replica].index),
        };
        let mut operation = self.new_remote_operation(callee.task, replica, key, cx)?;
        operation.origin = origin;
        operation.items = caller.items;
        self.submit(operation, callee.timeout, cx)
    }

    /// The new operations carry on this one's account, so their latency counts from what caused them.
    #[inline(never)]
    fn enqueue(&mut self, id: FiberId, task: TaskId, keys: Option<u32>, cx: &mut Context) {
        let cause = self.fibers[id];
        let target = self.plan.tasks[task].on_replicas.at(self.replicas[cause.replica].index);
        for key in 0..keys.unwrap_or(1) {
            if !cx.is_running() {
                return;
            }
            let mut operation =
                self.replica_tasks[target].new_operation(target, cause.step_key().child(key.into()), cx);
            operation.account = cause.account;
            operation.queue_key = keys.map(|_| QueueKey::from_number(key));
            self.submit_own(operation, cx);
        }
    }
}
