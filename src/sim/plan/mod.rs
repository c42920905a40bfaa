//! All that can be worked out before a run, so that no request pays for it. A plan never changes.

mod call_site;
mod program;
mod rate;
mod roles;
mod stages;
mod task;

use std::rc::Rc;

use indexmap::IndexSet;

pub(super) use self::call_site::{Audience, CallSite, WRITE_LIMIT, Write};
pub(super) use self::program::{Callee, Fork, Instruction};
pub(super) use self::roles::{ElectionPlan, InformerPlan, NodeLeasePlan, RolePlan};
pub(super) use self::stages::{ListLoad, Stage, Work};
pub(super) use self::task::TaskPlan;
use super::ids::{ReplicaId, SiteId};
use crate::apf::Config;
use crate::engine::{Id, IdRange, IdVec, Nanos, TimeoutId};
use crate::measure::sli::SliKey;
use crate::model::cost::CostTable;
use crate::model::{Arrival, ChangeAction, Job, Model, Role, TaskId};

pub(super) struct Plan<'a> {
    pub model: &'a Model,
    pub costs: CostTable,
    pub workloads: Vec<WorkloadPlan>,
    pub tasks: Vec<TaskPlan<'a>>,
    pub sites: IdVec<SiteId, Rc<CallSite>>,
    /// The APF config at the start, and after each reload.
    pub configs: Vec<Config>,
    /// The lengths of all time-outs, by [`TimeoutId`].
    pub timeouts: IndexSet<Nanos>,
    pub sli_keys: IndexSet<SliKey>,
    /// By webhook: the time-out of a call to it.
    pub webhook_timeouts: Vec<Option<TimeoutId>>,
    /// The cores that an instance uses with no requests.
    pub idle_cores: f64,
    /// By resource: the tasks that its writes may trigger.
    triggered_by_resource: Vec<Vec<TaskId>>,
    /// By resource: the informers whose clients have a `read_rate`.
    slow_by_resource: Vec<Vec<TaskId>>,
    /// Whether an apiserver may start during the run.
    server_may_restart: bool,
}

#[derive(Clone, Default)]
pub(super) struct WorkloadPlan {
    /// As many as the workload will ever have.
    pub replicas: IdRange<ReplicaId>,
    pub tasks: Vec<TaskId>,
    /// The token buckets of each replica.
    pub buckets: IndexSet<(usize, String)>,
    elects_leader: bool,
    has_informer: bool,
    /// Whether one of its replicas may stop during the run.
    may_stop: bool,
}

impl<'a> Plan<'a> {
    pub(super) fn new(model: &'a Model) -> Self {
        let mut plan = Self {
            model,
            costs: CostTable::BUILT_IN,
            workloads: plan_workloads(model),
            tasks: Vec::new(),
            sites: IdVec::default(),
            configs: model.configs().map(Config::new).collect(),
            timeouts: IndexSet::new(),
            sli_keys: IndexSet::new(),
            webhook_timeouts: Vec::new(),
            idle_cores: 0.0,
            triggered_by_resource: vec![Vec::new(); model.resources.len()],
            slow_by_resource: slow_informers(model),
            server_may_restart: model.apiserver.memory.limit.is_some()
                || model.changes.iter().any(|it| matches!(it.action, ChangeAction::StopApiserver { .. })),
        };
        let mut triggered_by_informer = vec![Vec::new(); model.tasks.len()];
        for task in 0..model.tasks.len() {
            if let Some(&Arrival::Watch { informer, .. }) = model.tasks[task].arrival()
                && let Role::Informer(source) = &model.tasks[informer].role
                && let Some(resource) = source.list.resource
            {
                plan.triggered_by_resource[resource].push(task);
                triggered_by_informer[informer].push(task);
            }
        }
        plan.webhook_timeouts =
            model.webhooks.iter().map(|hook| plan.operation_timeout(hook.task, Some(hook.timeout))).collect();
        for (task, triggered_tasks) in triggered_by_informer.into_iter().enumerate() {
            let planned = plan.plan_task(task, triggered_tasks);
            plan.tasks.push(planned);
        }
        if plan.uses_built_in_costs() {
            plan.idle_cores = plan.costs.idle_cores / model.apiserver.speed;
        }
        plan
    }

    pub(super) fn uses_built_in_costs(&self) -> bool {
        self.sites.iter().any(|site| site.request.cost.given.is_none())
    }

    /// How many replicas call the apiserver as the run begins.
    pub(super) fn connections(&self) -> f64 {
        let calls = self.workloads.iter().map(|workload| !workload.buckets.is_empty());
        self.model.workloads.iter().zip(calls).filter(|(_, calls)| *calls).map(|(it, _)| f64::from(it.replicas)).sum()
    }

    /// Whether the records of all tasks together are too large for the processor's cache.
    #[inline(always)]
    pub(super) fn has_many_tasks(&self) -> bool {
        self.tasks.len() > 200
    }

    fn job(&self, task: TaskId) -> Option<&'a Job> {
        match &self.model.tasks[task].role {
            Role::Steps(job) => Some(job),
            _ => None,
        }
    }

    /// The time-out of a task's operations: the task's own, or its caller's if that is shorter.
    fn operation_timeout(&mut self, task: TaskId, of_caller: Option<Nanos>) -> Option<TimeoutId> {
        let own = self.job(task).and_then(|job| job.timeout);
        own.into_iter().chain(of_caller).min().map(|length| self.timeout(length))
    }

    fn timeout(&mut self, length: Nanos) -> TimeoutId {
        TimeoutId::new(self.timeouts.insert_full(length).0)
    }
}

fn slow_informers(model: &Model) -> Vec<Vec<TaskId>> {
    let mut by_resource = vec![Vec::new(); model.resources.len()];
    for (id, task) in model.tasks.iter().enumerate() {
        if let Role::Informer(informer) = &task.role
            && let Some(resource) = informer.list.resource.filter(|_| model.client_of(id).read_rate.is_some())
        {
            by_resource[resource].push(id);
        }
    }
    by_resource
}

fn plan_workloads(model: &Model) -> Vec<WorkloadPlan> {
    let mut replicas = IdRange::default();
    let with_replicas = |count| {
        replicas = replicas.followed_by(count);
        WorkloadPlan { replicas, ..WorkloadPlan::default() }
    };
    let mut workloads: Vec<_> = model.max_replicas().into_iter().map(with_replicas).collect();
    for (id, task) in model.tasks.iter().enumerate() {
        let workload = &mut workloads[task.workload];
        workload.tasks.push(id);
        // No wildcard: a role that can restart its replica must say so here, or operations would outlive the restart.
        match task.role {
            Role::Informer(_) => workload.has_informer = true,
            Role::LeaderElection(_) => {
                workload.elects_leader = true;
                workload.may_stop = true;
            }
            Role::Steps(ref job) => workload.may_stop |= job.probe.is_some(),
            Role::NodeLease(_) => {}
        }
    }
    for (planned, workload) in workloads.iter_mut().zip(&model.workloads) {
        planned.may_stop |= workload.memory.is_some_and(|memory| memory.limit.is_some());
    }
    for change in &model.changes {
        if let ChangeAction::Restart { workload, .. } | ChangeAction::Scale { workload, .. } = change.action {
            workloads[workload].may_stop = true;
        }
    }
    workloads
}
