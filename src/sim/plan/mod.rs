//! All that can be worked out before a run, so that no request pays for it.

pub mod cost;
mod program;
mod rate;
mod site;

use std::iter;
use std::ops::Range;
use std::rc::Rc;

use indexmap::IndexSet;

pub use self::program::{DECODE, Fork, InformerSites, Instruction, LeaseSites};
pub use self::rate::Rate;
pub use self::site::{Site, SiteId, Stage, WRITE_LIMIT, Write};
use super::timeouts::{Limited, LineId, Timeout};
use crate::apf::Config;
use crate::engine::{Nanos, Time};
use crate::measure::sli::SliKey;
use crate::model::{Arrival, ChangeAction, Client, Job, Model, Role, TaskId};

const MANY_TASKS: usize = 200;

pub struct Plan<'a> {
    pub model: &'a Model,
    pub tasks: Vec<TaskPlan<'a>>,
    /// Every place where a task calls the apiserver.
    pub sites: Vec<Rc<Site<'a>>>,
    /// The APF config at the start, and after each reload.
    pub configs: Vec<Config>,
    pub timeouts: IndexSet<Timeout>,
    pub sli_keys: IndexSet<SliKey>,
    /// By workload: its tasks.
    pub tasks_of: Vec<Vec<TaskId>>,
    /// By workload: whether it elects a leader, has an informer, and may stop a replica during the run.
    elects: Vec<bool>,
    informed: Vec<bool>,
    may_halt: Vec<bool>,
    /// By resource: the tasks that its writes may start.
    pub followers: Vec<Vec<TaskId>>,
    /// By webhook: the time-out of a call to it.
    pub webhook_timeouts: Vec<Option<LineId>>,
    /// What an instance uses with no requests.
    pub idle_cores: f64,
}

pub struct TaskPlan<'a> {
    pub id: TaskId,
    pub program: Vec<Instruction<'a>>,
    /// Where its operations most often call first.
    pub usual_site: Option<Rc<Site<'a>>>,
    /// None for informers and leases.
    pub job: Option<&'a Job>,
    pub arrival: Option<&'a Arrival>,
    /// When its own arrivals may come.
    pub open: Range<Time>,
    /// Whether its workload has a CPU table.
    pub has_process: bool,
    /// Whether a replica of its workload may stop during the run.
    pub may_halt: bool,
    pub workers: u32,
    pub timeout: Option<LineId>,
    /// Whether arrivals may be merged, delayed or shed before they start.
    pub has_inbox: bool,
    /// Whether its desks keep track of its operations, because these may have to wait or to be found.
    pub is_tracked: bool,
    /// Whether there are more tasks than the cache holds.
    pub is_one_of_many: bool,
    pub rate: Rate,
    /// When its Poisson arrivals end. The beginning of time if it has none.
    pub poisson_until: Time,
    /// For an informer: the tasks whose arrivals come from its watch.
    pub followers: Vec<TaskId>,
}

impl<'a> Plan<'a> {
    pub fn new(model: &'a Model) -> Self {
        let reloads = model.changes.iter().filter_map(|change| match &change.action {
            ChangeAction::Reload(objects) => Some(objects),
            _ => None,
        });
        let mut plan = Self {
            model,
            tasks: Vec::new(),
            sites: Vec::new(),
            configs: iter::once(&model.apiserver.objects).chain(reloads).map(|objects| Config::new(objects)).collect(),
            timeouts: IndexSet::new(),
            sli_keys: IndexSet::new(),
            tasks_of: vec![Vec::new(); model.workloads.len()],
            elects: vec![false; model.workloads.len()],
            informed: vec![false; model.workloads.len()],
            may_halt: Vec::new(),
            followers: vec![Vec::new(); model.resources.len()],
            webhook_timeouts: Vec::new(),
            idle_cores: 0.0,
        };
        let mut watchers = Vec::new();
        for (id, task) in model.tasks.iter().enumerate() {
            plan.tasks_of[task.workload].push(id);
            plan.elects[task.workload] |= matches!(task.role, Role::LeaderElection(_));
            plan.informed[task.workload] |= matches!(task.role, Role::Informer(_));
            if let Some(&Arrival::Watch { informer, .. }) = plan.job(id).and_then(|job| job.arrival.as_ref())
                && let Role::Informer(source) = &model.tasks[informer].role
                && let Some(resource) = source.list.resource
            {
                plan.followers[resource].push(id);
                watchers.push((informer, id));
            }
        }
        plan.may_halt = plan.elects.clone();
        for change in &model.changes {
            if let ChangeAction::Restart { workload, .. } | ChangeAction::Scale { workload, .. } = change.action {
                plan.may_halt[workload] = true;
            }
        }
        plan.webhook_timeouts =
            model.webhooks.iter().map(|hook| plan.deadline(hook.task, Some(hook.timeout))).collect();
        plan.tasks = (0..model.tasks.len()).map(|task| plan.plan_task(task)).collect();
        watchers.into_iter().for_each(|(informer, task)| plan.tasks[informer].followers.push(task));
        if plan.uses_built_in_costs() {
            plan.idle_cores = cost::IDLE_CORES / model.apiserver.speed;
        }
        plan
    }

    fn plan_task(&mut self, task: TaskId) -> TaskPlan<'a> {
        let (job, workload) = (self.job(task), self.model.tasks[task].workload);
        let has_inbox = job.is_some_and(|job| job.queue.is_some() || job.batch.is_some() || job.shed.is_some());
        let may_wait = has_inbox || job.is_some_and(|job| job.workers.is_some() || self.informed[workload]);
        let arrival = job.and_then(|job| job.arrival.as_ref());
        let stop = job.and_then(|job| job.stop).unwrap_or(Time::NEVER);
        let program = self.compile(task);
        let usual_site = program.iter().find_map(Instruction::usual_site).map(|id| self.sites[id as usize].clone());
        TaskPlan {
            id: task,
            program,
            usual_site,
            job,
            arrival,
            open: job.and_then(|job| job.start).unwrap_or(Time(i64::MIN))..stop,
            poisson_until: if let Some(Arrival::Poisson { .. }) = arrival { stop } else { Time(i64::MIN) },
            has_process: self.model.workloads[workload].cpu.is_some(),
            may_halt: self.may_halt[workload],
            workers: job.and_then(|job| job.workers).unwrap_or(u32::MAX),
            timeout: self.deadline(task, None),
            has_inbox,
            is_tracked: may_wait || self.may_halt[workload],
            is_one_of_many: self.model.tasks.len() > MANY_TASKS,
            rate: Rate::of(self.model, task),
            followers: Vec::new(),
        }
    }

    pub fn uses_built_in_costs(&self) -> bool {
        self.sites.iter().any(|site| site.request.cost.given.is_none())
    }

    pub fn job(&self, task: TaskId) -> Option<&'a Job> {
        match &self.model.tasks[task].role {
            Role::Steps(job) => Some(job),
            _ => None,
        }
    }

    fn client(&self, task: TaskId) -> Client {
        let task = &self.model.tasks[task];
        self.model.workloads[task.workload].clients[task.client]
    }

    /// The time-out of a task's operations: its own, or its caller's if that is shorter.
    fn deadline(&mut self, task: TaskId, callers: Option<Nanos>) -> Option<LineId> {
        let own = self.job(task).and_then(|job| job.timeout);
        own.into_iter().chain(callers).min().map(|after| self.line(Limited::Operation, after))
    }

    fn line(&mut self, of: Limited, after: Nanos) -> LineId {
        self.timeouts.insert_full(Timeout { of, after }).0 as LineId
    }
}
