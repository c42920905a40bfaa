//! A task's steps as a flat list of instructions.

use std::rc::Rc;

use super::{Plan, Site, SiteId};
use crate::engine::{Dist, Nanos};
use crate::model::{
    Action, Balance, Cache, Informer, LeaderElection, LeaseCalls, NodeLease, Request, Role, Step, TaskId,
};
use crate::sim::timeouts::{Limited, LineId};

/// What client-go's pager asks for at a time.
const PAGE: u64 = 500;

/// Where an informer's program decodes a list, before it goes back to its start.
pub const DECODE: u32 = 2;

/// Jump targets are indexes into the same program.
#[repr(u8)]
pub enum Instruction<'a> {
    Api(Rc<Site<'a>>),
    Cpu {
        work: &'a Dist,
        per_item: Nanos,
        alloc: u64,
    },
    Wait(&'a Dist),
    Call {
        task: TaskId,
        timeout: Option<LineId>,
        balance: Balance,
        waits: bool,
    },
    Enqueue {
        task: TaskId,
        keys: Option<u32>,
    },
    Fork(Fork),
    Chance {
        of_running: f64,
        otherwise: u32,
    },
    LookUp {
        cache: Cache,
        on_hit: u32,
    },
    /// Makes the entry that the instruction at `look_up` missed.
    Store {
        cache: Cache,
        look_up: u32,
    },
    Loop {
        times: u32,
    },
    Repeat {
        times: u32,
        body: u32,
    },
    Reflect(&'a Informer, InformerSites),
    Elect(&'a LeaderElection, LeaseSites, LineId),
    Heartbeat(&'a NodeLease, LeaseSites),
    Jump(u32),
    /// Ends a branch.
    Join,
    End,
}

impl Instruction<'_> {
    pub(super) fn usual_site(&self) -> Option<SiteId> {
        match self {
            Self::Api(site) => Some(site.id),
            Self::Reflect(_, sites) => Some(sites.watch),
            Self::Elect(_, sites, _) | Self::Heartbeat(_, sites) => Some(sites.update),
            _ => None,
        }
    }
}

/// The branches follow this instruction, each with its own `Join`.
#[derive(Clone, Debug)]
pub struct Fork {
    pub branches: Vec<u32>,
    /// Branches times copies.
    pub total: u32,
    pub max_concurrent: u32,
    pub join: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct InformerSites {
    /// A streaming list, if client and server both know of them.
    pub stream: Option<SiteId>,
    pub first_list: SiteId,
    pub relist: SiteId,
    pub next_page: SiteId,
    pub pages: u32,
    pub watch: SiteId,
    /// In the whole list.
    pub objects: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct LeaseSites {
    pub get: SiteId,
    pub update: SiteId,
}

impl<'a> Plan<'a> {
    pub(super) fn compile(&mut self, task: TaskId) -> Vec<Instruction<'a>> {
        let mut program = Vec::new();
        match &self.model.tasks[task].role {
            Role::Steps(job) => job.steps.iter().for_each(|step| self.compile_step(task, step, &mut program)),
            Role::Informer(informer) => program.extend([
                Instruction::Reflect(informer, self.informer_sites(task, informer)),
                Instruction::End,
                Instruction::Cpu { work: &Dist::ZERO, per_item: informer.per_item, alloc: 0 },
                Instruction::Jump(0),
            ]),
            Role::LeaderElection(election) => {
                let deadline = self.line(Limited::Operation, election.renew_deadline);
                program.push(Instruction::Elect(election, self.lease_sites(task, &election.calls), deadline));
            }
            Role::NodeLease(lease) => program.push(Instruction::Heartbeat(lease, self.lease_sites(task, &lease.calls))),
        }
        program.push(Instruction::End);
        program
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
            let body = program.len() as u32;
            self.compile_action(task, step, program);
            program.push(Instruction::Repeat { times: step.times, body });
        }
        if let Some((cache, look_up)) = cache {
            program.push(Instruction::Store { cache, look_up: look_up as u32 });
            program[look_up] = Instruction::LookUp { cache, on_hit: program.len() as u32 };
        }
        if let Some(at) = chance {
            program[at] = Instruction::Chance { of_running: step.chance, otherwise: program.len() as u32 };
        }
    }

    fn compile_action(&mut self, task: TaskId, step: &'a Step, program: &mut Vec<Instruction<'a>>) {
        match &step.action {
            Action::Cpu { work, per_item, alloc } => {
                program.push(Instruction::Cpu { work, per_item: *per_item, alloc: *alloc });
            }
            Action::Wait(delay) => program.push(Instruction::Wait(delay)),
            Action::Api(request) => {
                let site = self.add_site(task, request, "");
                program.push(Instruction::Api(self.sites[site as usize].clone()));
            }
            &(Action::Call { task, timeout, balance } | Action::Send { task, timeout, balance }) => {
                let waits = matches!(step.action, Action::Call { .. });
                program.push(Instruction::Call { task, timeout: self.deadline(task, timeout), balance, waits });
            }
            &Action::Enqueue { task, keys } => program.push(Instruction::Enqueue { task, keys }),
            Action::Sequence(steps) => steps.iter().for_each(|step| self.compile_step(task, step, program)),
            Action::Parallel { branches, .. } if branches.is_empty() => {}
            Action::Parallel { branches, max_concurrent } => {
                let fork = reserve(program);
                let mut starts = Vec::new();
                for branch in branches {
                    starts.push(program.len() as u32);
                    self.compile_step(task, branch, program);
                    program.push(Instruction::Join);
                }
                program[fork] = Instruction::Fork(Fork {
                    total: step.times.saturating_mul(starts.len() as u32),
                    branches: starts,
                    max_concurrent: max_concurrent.unwrap_or(u32::MAX).max(1),
                    join: program.len() as u32,
                });
            }
        }
    }

    fn informer_sites(&mut self, task: TaskId, informer: &'a Informer) -> InformerSites {
        let server = &self.model.apiserver;
        let streams = informer.watch_list && server.version.server_watch_list() && server.consistent_list_from_cache;
        let mut site = |options: &str| self.add_site(task, &informer.list, options);
        let stream = (streams && !informer.paged)
            .then(|| site("watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan"));
        let (whole, watch) = (site("resourceVersion=0&limit=500"), site("watch=true&resourceVersion=1"));
        let (first_list, relist, next_page) = if informer.paged {
            let first_page = site(&format!("limit={PAGE}"));
            (first_page, first_page, site(&format!("limit={PAGE}&continue=next")))
        } else {
            let relist = site("resourceVersion=1");
            (whole, relist, relist)
        };
        let objects = self.sites[whole as usize].listed.unwrap_or(0);
        let pages = if informer.paged { objects.div_ceil(PAGE as u32).max(1) } else { 1 };
        InformerSites { stream, first_list, relist, next_page, pages, watch, objects }
    }

    fn lease_sites(&mut self, task: TaskId, calls: &'a LeaseCalls) -> LeaseSites {
        let mut site = |request: &'a Request| self.add_site(task, request, "");
        LeaseSites { get: site(&calls.get), update: site(&calls.update) }
    }
}

/// Keeps a place for an instruction whose jump target is not known yet.
fn reserve(program: &mut Vec<Instruction>) -> usize {
    program.push(Instruction::End);
    program.len() - 1
}
