//! A task's steps as a flat list of instructions.

use std::rc::Rc;

use super::{CallSite, Plan};
use crate::cpu::Footprint;
use crate::engine::{Dist, Nanos, TimeoutId};
use crate::model::{Action, Balance, Cache, Step, TaskId, footprint};

/// Jump targets are indexes into the same program.
#[repr(u8)]
pub(in crate::sim) enum Instruction<'a> {
    Api(Rc<CallSite>),
    Cpu {
        work: &'a Dist,
        per_item: Nanos,
        alloc: u64,
    },
    Wait(&'a Dist),
    /// Reads what is left of an answer.
    Read(Nanos),
    /// Decodes a list into the heap, and drops it again.
    Decode(Footprint),
    /// Starts an operation of another workload, and waits for it.
    Call(Callee),
    /// Starts one, and goes on.
    Send(Callee),
    Enqueue {
        task: TaskId,
        keys: Option<u32>,
    },
    Fork(Fork),
    Chance {
        of_running: f64,
        otherwise: usize,
    },
    LookUp {
        cache: Cache,
        on_hit: usize,
    },
    /// Makes the entry that the instruction at `look_up` missed.
    Store {
        cache: Cache,
        look_up: usize,
    },
    Loop {
        times: u32,
    },
    Repeat {
        times: u32,
        body: usize,
    },
    /// Lets the informer or the lease that started the operation make its calls.
    Role,
    Jump(usize),
    /// Ends a branch.
    Join,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(in crate::sim) struct Callee {
    pub task: TaskId,
    pub timeout: Option<TimeoutId>,
    pub balance: Balance,
}

/// The branches follow this instruction, each with its own `Join`.
#[derive(Clone, Debug)]
pub(in crate::sim) struct Fork {
    pub branches: Vec<usize>,
    /// Branches times copies.
    pub total: u32,
    pub max_concurrent: u32,
    pub join: usize,
}

impl<'a> Plan<'a> {
    pub(super) fn compile(&mut self, task: TaskId, steps: &'a [Step]) -> Vec<Instruction<'a>> {
        let mut program = Vec::new();
        steps.iter().for_each(|step| self.compile_step(task, step, &mut program));
        program.push(Instruction::End);
        program
    }

    /// What a client does with an answer that the server has finished sending.
    pub(super) fn after_answer(&self, site: &CallSite) -> impl Iterator<Item = Instruction<'a>> + use<'a> {
        let has_heap = self.model.workloads[self.model.tasks[site.task].workload].memory.is_some();
        let listed = site.request.resource.zip(site.listed).filter(|_| has_heap);
        let decoded = listed.map(|(resource, objects)| {
            footprint::of_answer(&site.client, &site.info, &self.model.resources[resource], objects.into())
        });
        let read = (site.rest_of_reading > Nanos::ZERO).then_some(Instruction::Read(site.rest_of_reading));
        read.into_iter().chain(decoded.map(Instruction::Decode))
    }

    fn compile_step(&mut self, task: TaskId, step: &'a Step, program: &mut Vec<Instruction<'a>>) {
        if step.times == 0 {
            return;
        }
        let chance = (step.chance < 1.0).then(|| reserve(program));
        let cache = step.cache.map(|cache| (cache, reserve(program)));
        if step.times == 1 || matches!(step.action, Action::Parallel { .. }) {
            self.compile_action(task, step, program);
        } else {
            program.push(Instruction::Loop { times: step.times });
            let body = program.len();
            self.compile_action(task, step, program);
            program.push(Instruction::Repeat { times: step.times, body });
        }
        if let Some((cache, look_up)) = cache {
            program.push(Instruction::Store { cache, look_up });
            program[look_up] = Instruction::LookUp { cache, on_hit: program.len() };
        }
        if let Some(at) = chance {
            program[at] = Instruction::Chance { of_running: step.chance, otherwise: program.len() };
        }
    }

    fn compile_action(&mut self, task: TaskId, step: &'a Step, program: &mut Vec<Instruction<'a>>) {
        match &step.action {
            Action::Cpu { work, per_item, alloc } => {
                program.push(Instruction::Cpu { work, per_item: *per_item, alloc: *alloc });
            }
            Action::Wait(delay) => program.push(Instruction::Wait(delay)),
            Action::Api(request) => {
                let site = self.add_site(task, request.clone());
                let rest = self.after_answer(&site);
                program.extend([Instruction::Api(site)].into_iter().chain(rest));
            }
            &Action::Call { task, timeout, balance } => {
                program.push(Instruction::Call(Callee {
                    task,
                    timeout: self.operation_timeout(task, timeout),
                    balance,
                }));
            }
            &Action::Send { task, timeout, balance } => {
                program.push(Instruction::Send(Callee {
                    task,
                    timeout: self.operation_timeout(task, timeout),
                    balance,
                }));
            }
            &Action::Enqueue { task, keys } => program.push(Instruction::Enqueue { task, keys }),
            Action::Sequence(steps) => steps.iter().for_each(|step| self.compile_step(task, step, program)),
            Action::Parallel { branches, .. } if branches.is_empty() => {}
            Action::Parallel { branches, max_concurrent } => {
                let fork = reserve(program);
                let mut starts = Vec::new();
                for branch in branches {
                    starts.push(program.len());
                    self.compile_step(task, branch, program);
                    program.push(Instruction::Join);
                }
                program[fork] = Instruction::Fork(Fork {
                    total: step.times.saturating_mul(starts.len() as u32),
                    branches: starts,
                    max_concurrent: max_concurrent.unwrap_or(u32::MAX).max(1),
                    join: program.len(),
                });
            }
        }
    }
}

/// Keeps a place for an instruction whose jump target is not known yet.
fn reserve(program: &mut Vec<Instruction>) -> usize {
    program.push(Instruction::End);
    program.len() - 1
}
