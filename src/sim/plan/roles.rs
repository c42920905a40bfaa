//! The calls that informers and leases make, worked out once.

use std::rc::Rc;

use super::{CallSite, Instruction, Plan};
use crate::engine::{Dist, TimeoutId};
use crate::model::{Informer, Job, LeaderElection, LeaseCalls, NodeLease, Role, TaskId};

/// How many objects client-go's pager asks for at a time.
const PAGE: u32 = 500;

pub(in crate::sim) enum RolePlan<'a> {
    Steps(&'a Job),
    Informer(Box<InformerPlan<'a>>),
    Election(Box<ElectionPlan<'a>>),
    NodeLease(Box<NodeLeasePlan<'a>>),
}

pub(in crate::sim) struct InformerPlan<'a> {
    pub spec: &'a Informer,
    /// A streaming list, if client and server both know of them.
    pub stream: Option<Rc<CallSite>>,
    pub first_list: Rc<CallSite>,
    pub relist: Rc<CallSite>,
    pub next_page: Rc<CallSite>,
    pub watch: Rc<CallSite>,
    /// The pages and the objects of a whole list.
    pub pages: u32,
    pub objects: u32,
    /// The instruction that decodes a list, and then goes back to the start.
    pub decode: usize,
    /// The tasks whose arrivals come from this informer's watch.
    pub triggered_tasks: Vec<TaskId>,
}

pub(in crate::sim) struct ElectionPlan<'a> {
    pub spec: &'a LeaderElection,
    pub sites: LeaseSites,
    pub renew_deadline: TimeoutId,
    /// Whether a leader first tries to update its Lease without reading it.
    pub renews_without_reading: bool,
}

pub(in crate::sim) struct NodeLeasePlan<'a> {
    pub spec: &'a NodeLease,
    pub sites: LeaseSites,
}

pub(in crate::sim) struct LeaseSites {
    pub get: Rc<CallSite>,
    pub update: Rc<CallSite>,
}

impl RolePlan<'_> {
    pub(super) fn usual_site(&self, program: &[Instruction]) -> Option<Rc<CallSite>> {
        match self {
            Self::Steps(_) => program.iter().find_map(|instruction| match instruction {
                Instruction::Api(site) => Some(site.clone()),
                _ => None,
            }),
            Self::Informer(informer) => Some(informer.watch.clone()),
            Self::Election(election) => Some(election.sites.update.clone()),
            Self::NodeLease(lease) => Some(lease.sites.update.clone()),
        }
    }
}

impl<'a> Plan<'a> {
    /// A task's role, and the program that its operations run.
    pub(super) fn plan_role(&mut self, task: TaskId, triggered: Vec<TaskId>) -> (RolePlan<'a>, Vec<Instruction<'a>>) {
        let mut program = vec![Instruction::Role, Instruction::End];
        let role = match &self.model.tasks[task].role {
            Role::Steps(job) => return (RolePlan::Steps(job), self.compile(task, &job.steps)),
            Role::Informer(informer) => {
                let plan = self.plan_informer(task, informer, program.len(), triggered);
                program.extend(self.after_answer(plan.stream.as_ref().unwrap_or(&plan.first_list)));
                program.push(Instruction::Cpu { work: &Dist::ZERO, per_item: informer.per_item, alloc: 0 });
                program.push(Instruction::Jump(0));
                RolePlan::Informer(plan.into())
            }
            Role::LeaderElection(spec) => RolePlan::Election(Box::new(ElectionPlan {
                spec,
                sites: self.lease_sites(task, &spec.calls),
                renew_deadline: self.timeout(spec.renew_deadline),
                renews_without_reading: self.model.client_of(task).version.leader_renews_without_reading(),
            })),
            Role::NodeLease(spec) => {
                RolePlan::NodeLease(Box::new(NodeLeasePlan { spec, sites: self.lease_sites(task, &spec.calls) }))
            }
        };
        (role, program)
    }

    fn plan_informer(
        &mut self,
        task: TaskId,
        spec: &'a Informer,
        decode: usize,
        triggered_tasks: Vec<TaskId>,
    ) -> InformerPlan<'a> {
        let server = &self.model.apiserver;
        let streams = spec.watch_list && server.version.server_watch_list() && server.consistent_list_from_cache;
        let mut site = |options: &str| self.add_site(task, spec.list.with_options(options));
        let stream = (streams && !spec.paged)
            .then(|| site("watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan"));
        let whole = site("resourceVersion=0&limit=500");
        let watch = site("watch=true&resourceVersion=1");
        let objects = whole.listed.unwrap_or(0);
        let (first_list, relist, next_page) = if spec.paged {
            let first_page = site(&format!("limit={PAGE}"));
            (first_page.clone(), first_page, site(&format!("limit={PAGE}&continue=next")))
        } else {
            let relist = site("resourceVersion=1");
            (whole, relist.clone(), relist)
        };
        let pages = if spec.paged { objects.div_ceil(PAGE).max(1) } else { 1 };
        InformerPlan { spec, stream, first_list, relist, next_page, watch, pages, objects, decode, triggered_tasks }
    }

    fn lease_sites(&mut self, task: TaskId, calls: &LeaseCalls) -> LeaseSites {
        LeaseSites { get: self.add_site(task, calls.get.clone()), update: self.add_site(task, calls.update.clone()) }
    }
}
