//! Runs a fiber's instructions.

use super::{Blocked, Draw, FiberId, Origin, Pause, Polled};
use crate::engine::Nanos;
use crate::measure::{Cause, Failure};
use crate::model::{Balance, TaskId};
use crate::sim::plan::Instruction;
use crate::sim::timeouts::LineId;
use crate::sim::world::World;

impl<'a> World<'a> {
    /// Runs a fiber until it is blocked, has ended, or has CPU work to do.
    #[inline(always)]
    pub fn advance(&mut self, id: FiberId) -> Pause {
        let mut fiber = &mut self.fibers[id];
        fiber.blocked = Blocked::No;
        let mut instruction = fiber.instruction();
        if let Instruction::Api(site) = instruction
            && fiber.take_success(site, self.agenda.now(), &mut self.meters)
        {
            fiber.pc += 1;
            instruction = fiber.instruction();
        }
        loop {
            match instruction {
                Instruction::Api(site) => {
                    let sends_at_once = fiber.begin_call(site, self.agenda.now());
                    return match self.attempt(id, site, sends_at_once) {
                        Ok(answer) => self.fail(id, answer.failure()),
                        Err(pause) => pause,
                    };
                }
                Instruction::End => {
                    self.close(id, Ok(()));
                    return Pause::Yield;
                }
                other => match self.execute(id, other) {
                    Ok(()) => {
                        fiber = &mut self.fibers[id];
                        instruction = fiber.instruction();
                    }
                    Err(pause) => return pause,
                },
            }
        }
    }

    #[inline(never)]
    fn execute(&mut self, id: FiberId, instruction: &'a Instruction<'a>) -> Polled<()> {
        let fiber = &mut self.fibers[id];
        match *instruction {
            Instruction::Api(_) | Instruction::End => unreachable!("handled inline"),
            Instruction::Cpu { .. } => return Err(Pause::Compute),
            Instruction::Wait(delay) => {
                let time = delay.draw(fiber.key_at(fiber.pc), fiber.row);
                self.step_on(id);
                return if time > Nanos::ZERO { Err(self.sleep(id, time, Cause::Wait)) } else { Ok(()) };
            }
            Instruction::Call { task, timeout, balance, waits } => self.call_task(id, task, timeout, balance, waits)?,
            Instruction::Enqueue { task, keys } => self.enqueue(id, task, keys),
            Instruction::Fork(ref fork) => return self.fork(id, fork),
            Instruction::Join => {
                let Origin::Parent(parent) = fiber.origin else { unreachable!("only a branch gets here") };
                self.join(parent, id, Ok(()));
                return Err(Pause::Yield);
            }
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
            Instruction::Jump(to) => {
                fiber.pc = to;
                return Ok(());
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

    /// Ends a branch or an operation with a failure.
    #[inline(never)]
    pub fn fail(&mut self, id: FiberId, failure: Failure) -> Pause {
        match self.fibers[id].origin {
            Origin::Parent(parent) => self.join(parent, id, Err(failure)),
            _ if self.requeues(id) => self.requeue(id),
            _ => self.close(id, Err(failure)),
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
        result.map_err(|failure| self.fail(id, failure))
    }

    fn enqueue(&mut self, id: FiberId, task: TaskId, keys: Option<u32>) {
        let cause = self.fibers[id];
        let desk = self.desk_of(task, self.replicas[cause.replica as usize].index);
        for key in 0..keys.unwrap_or(1) {
            if !self.running {
                return;
            }
            let mut operation = self.create(desk, cause.key_at(cause.pc).child(key.into()));
            (operation.arrived, operation.counted, operation.spent) = (cause.arrived, cause.counted, cause.spent);
            if keys.is_some() {
                operation.queue_key = key;
            }
            self.submit_own(operation);
        }
    }
}
