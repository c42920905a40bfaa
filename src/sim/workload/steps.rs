//! Runs a fiber's instructions.

use super::{Blocked, Draw, FiberId, Origin, Pause, Polled};
use crate::cpu::Job;
use crate::engine::{Dist, Nanos};
use crate::measure::{Cause, Failure};
use crate::scenario::{Balance, TaskId};
use crate::sim::plan::Instruction;
use crate::sim::timeouts::LineId;
use crate::sim::world::World;

impl<'a> World<'a> {
    #[inline(always)]
    pub fn instruction(&self, id: FiberId) -> &'a Instruction<'a> {
        let fiber = &self.fibers[id];
        &self.plan.tasks[fiber.task as usize].program[fiber.pc as usize]
    }

    /// Runs a fiber until it is blocked, has ended, or has CPU work to do.
    #[inline(always)]
    pub fn advance(&mut self, id: FiberId) -> Pause {
        self.fibers[id].blocked = Blocked::No;
        loop {
            let done = match self.instruction(id) {
                &Instruction::Api(site) => match self.call(id, site) {
                    Ok(Ok(())) => Ok(self.step_on(id)),
                    Ok(Err(answer)) => Err(self.end(id, Err(answer.failure()))),
                    Err(pause) => Err(pause),
                },
                Instruction::End => Err(self.end(id, Ok(()))),
                other => self.execute(id, other),
            };
            if let Err(pause) = done {
                return pause;
            }
        }
    }

    #[inline(never)]
    fn execute(&mut self, id: FiberId, instruction: &'a Instruction<'a>) -> Polled<()> {
        let fiber = &mut self.fibers[id];
        match *instruction {
            Instruction::Api(_) | Instruction::End => unreachable!("handled inline"),
            Instruction::Cpu { work, per_item, alloc } => {
                return Err(Pause::Compute(self.take_job(id, work, per_item, alloc)));
            }
            Instruction::Wait(delay) => {
                let time = delay.draw(fiber.key_at(fiber.pc), fiber.row);
                self.step_on(id);
                return if time > Nanos::ZERO { Err(self.sleep(id, time, Cause::Wait)) } else { Ok(()) };
            }
            Instruction::Call { task, timeout, balance, waits } => self.call_task(id, task, timeout, balance, waits)?,
            Instruction::Enqueue { task, keys } => self.enqueue(id, task, keys),
            Instruction::Fork(ref fork) => return self.fork(id, fork),
            Instruction::Chance { of_running, otherwise } => {
                if fiber.key_at(fiber.pc).unit() >= of_running {
                    fiber.pc = otherwise;
                    return Ok(());
                }
            }
            Instruction::LookUp { cache, on_hit } => {
                if self.look_up(id, cache) {
                    self.fibers[id].pc = on_hit;
                    return Ok(());
                }
            }
            Instruction::Store { cache, look_up } => self.store(id, cache, look_up),
            Instruction::Loop { times } => fiber.iteration *= u64::from(times),
            Instruction::Repeat { times, body } => {
                fiber.iteration += 1;
                if !fiber.iteration.is_multiple_of(times.into()) {
                    fiber.pc = body;
                    return Ok(());
                }
                fiber.iteration = fiber.iteration / u64::from(times) - 1;
            }
            Instruction::Reflect(informer, ref sites) => self.reflect(id, informer, sites)?,
            Instruction::Elect(election, sites, _) => self.elect(id, election, sites)?,
            Instruction::Heartbeat(lease, sites) => self.heartbeat(id, lease, sites)?,
        }
        self.step_on(id);
        Ok(())
    }

    #[inline(always)]
    fn step_on(&mut self, id: FiberId) {
        self.fibers[id].pc += 1;
    }

    /// Draws the work of the CPU step that a fiber is at, and moves past that step.
    #[inline(always)]
    pub fn take_job(&mut self, id: FiberId, work: &Dist, per_item: Nanos, alloc: u64) -> Job {
        let fiber = &mut self.fibers[id];
        let work = work.draw(fiber.key_at(fiber.pc), fiber.row) + per_item.scaled(fiber.items.into());
        fiber.pc += 1;
        Job { work, alloc }
    }

    /// Ends a branch or an operation.
    #[inline(always)]
    pub fn end(&mut self, id: FiberId, result: Result<(), Failure>) -> Pause {
        match (self.fibers[id].origin, result) {
            (Origin::Parent(parent), _) => self.join(parent, id, result),
            (_, Err(_)) if self.requeues(id) => self.requeue(id),
            _ => self.close(id, result),
        }
        Pause::Yield
    }

    fn call_task(
        &mut self,
        id: FiberId,
        task: TaskId,
        timeout: Option<LineId>,
        balance: Balance,
        waits: bool,
    ) -> Polled<()> {
        let caller = self.fibers[id];
        let result = match self.fibers[id].returned.take() {
            Some(result) => result,
            None => {
                let key = caller.key_at(caller.pc);
                let sticky = (balance == Balance::Sticky).then(|| self.replicas[caller.replica as usize].index);
                let origin = if waits { Origin::Caller(id) } else { Origin::Nobody };
                match self.submit_remote(task, sticky, Draw::Step.of(key), origin, caller.items, timeout) {
                    _ if !waits => Ok(()),
                    Ok(callee) => {
                        self.fibers[id].blocked = Blocked::Callee(callee);
                        return Err(Pause::Yield);
                    }
                    Err(refusal) => Err(refusal),
                }
            }
        };
        result.map_err(|failure| self.end(id, Err(failure)))
    }

    fn enqueue(&mut self, id: FiberId, task: TaskId, keys: Option<u32>) {
        let cause = self.fibers[id];
        let desk = self.desk_of(task, self.replicas[cause.replica as usize].index);
        for key in 0..keys.unwrap_or(1) {
            if !self.running {
                return;
            }
            let operation = self.create(desk, cause.key_at(cause.pc).child(key.into()));
            let fiber = &mut self.fibers[operation];
            (fiber.arrived, fiber.counted, fiber.spent) = (cause.arrived, cause.counted, cause.spent);
            if keys.is_some() {
                fiber.queue_key = key;
            }
            self.submit_own(operation);
        }
    }
}
