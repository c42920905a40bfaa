//! A place in a task that calls the apiserver, and what the server does for it.

use std::borrow::Cow;
use std::rc::Rc;

use super::Plan;
use crate::apf::{self, Demand, Estimator, ResourceStats};
use crate::engine::{Dist, Id, Nanos, TimeoutId};
use crate::kube::RequestInfo;
use crate::measure::sli::SliKey;
use crate::model::cost::RequestCost;
use crate::model::{Arrival, Client, GivenCost, Informer, REPLICA, Request, ResourceId, Role, TaskId};
use crate::sim::ids::{ReplicaIndex, SiteId};

/// The handler of a write gives up after this long, whatever the request's deadline.
pub(in crate::sim) const WRITE_LIMIT: Nanos = Nanos::secs(34);

/// All that is the same for every replica's requests from one step.
pub(in crate::sim) struct CallSite {
    pub id: SiteId,
    pub task: TaskId,
    pub request: Box<Request>,
    /// May hold [`REPLICA`].
    pub url: String,
    /// The request as replica 0 sends it.
    pub info: Box<RequestInfo>,
    /// Whether replicas differ in identity or URL.
    pub varies: bool,
    /// How many objects the request returns, if it is a list.
    pub listed: Option<u32>,
    /// An index into the plan's `sli_keys`.
    pub sli: Option<usize>,
    /// The SLO's threshold. It is endless for a request that the SLI does not count.
    pub threshold: Nanos,

    // For the client.
    pub client: Client,
    pub client_timeout: Option<TimeoutId>,
    /// Whether a call goes out as it begins, with no limiter, time-out or GOAWAY to think of.
    pub sends_at_once: bool,
    pub is_watch: bool,

    // For the server.
    pub stages: Vec<Stage>,
    pub demand: Demand,
    /// The stored bytes of a list's answer.
    pub list_bytes: u64,
    /// After this long the server answers 504.
    pub deadline: Nanos,
    /// How long the request may wait in a queue, cut at [`WRITE_LIMIT`], and what that cut leaves over.
    pub wait_limit: TimeoutId,
    pub rest_of_wait: Option<TimeoutId>,
    /// A request whose only work is a wait shorter than this is answered before any limit applies. It sets no time-out.
    pub safe_wait: Nanos,
    /// None unless the request changes a stored object.
    pub write: Option<Write>,
}

pub(in crate::sim) struct Write {
    pub resource: ResourceId,
    pub cpu_per_watcher: Nanos,
    pub triggered_tasks: Vec<(TaskId, Audience)>,
}

/// Which replicas of a workload hear of a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::sim) enum Audience {
    All,
    /// Each replica watches only its own objects, such as the pods of its node.
    One,
}

/// One stretch of a request's way through the server. The request is answered after its last stage.
#[derive(Clone, Debug)]
#[repr(u8)]
pub(in crate::sim) enum Stage {
    /// The server's goroutine must be noticed and scheduled after input from the network.
    HandOff,
    /// The request asks APF for seats.
    Admit,
    WebhookDelay(Dist),
    /// An index into the model's webhooks.
    Webhook(usize),
    Wait(Dist),
    /// Bytes for the server's collector.
    Allocate(u64),
    Cpu(Dist),
}

impl CallSite {
    pub(crate) fn info_for(&self, replica: ReplicaIndex) -> Cow<'_, RequestInfo> {
        if self.url.contains(REPLICA) {
            Cow::Owned(self.request.info_at(replica.number()))
        } else {
            Cow::Borrowed(&self.info)
        }
    }
}

impl Plan<'_> {
    pub(super) fn add_site(&mut self, task: TaskId, request: Request) -> Rc<CallSite> {
        let (model, caller) = (self.model, &self.model.tasks[task]);
        let (server, client) = (&model.apiserver, model.workloads[caller.workload].clients[caller.client]);
        let (url, info) = (request.url(), request.info_at(0));
        let resource = request.resource.map(|id| &model.resources[id]);
        let stats = resource.map(|of| ResourceStats { count: of.count, mean_bytes: of.size, stale: false });
        let built_in = self.costs.cost(server, &client, &info, resource, request.returns);
        // An informer's `cost` is that of its lists. Renewing its watch stays cheap.
        let renews_watch = matches!(caller.role, Role::Informer(_)) && !built_in.lists;
        let given = request.cost.given.as_ref().filter(|_| !renews_watch);
        let cost = given.cloned().unwrap_or_else(|| self.spread_out(built_in));
        let asked = info.options.timeout.into_iter().chain(client.timeout).filter(|_| !info.is_watch());
        let deadline = asked.fold(server.request_timeout, Nanos::min);
        let wait_limit = apf::wait_limit(deadline);
        let sli = SliKey::of(&info);
        let stored_bytes = built_in.listed.saturating_mul(resource.map_or(0, |of| of.size));
        let varies = [&url, &caller.user.name].into_iter().chain(&caller.user.groups).any(|it| it.contains(REPLICA));
        let site = Rc::new(CallSite {
            id: self.sites.next_id(),
            task,
            varies,
            listed: built_in.lists.then_some(built_in.listed.try_into().unwrap_or(u32::MAX)),
            threshold: sli.as_ref().map_or(Nanos::MAX, |key| key.threshold(&model.slo)),
            sli: sli.map(|key| self.sli_keys.insert_full(key).0),
            client,
            client_timeout: client.timeout.map(|length| self.timeout(length)),
            sends_at_once: client.limiter.is_none() && client.timeout.is_none() && server.goaway_chance == 0.0,
            is_watch: info.is_watch(),
            safe_wait: if cost.cpu.is_zero() { deadline.min(WRITE_LIMIT) } else { Nanos::ZERO },
            stages: self.stages(&request, cost),
            demand: Estimator::new(server.version, server.consistent_list_from_cache).demand(&info, stats),
            list_bytes: if info.is_watch() { 0 } else { stored_bytes },
            deadline: if info.is_watch() || info.bypasses_apf() { Nanos::MAX } else { deadline },
            wait_limit: self.timeout(wait_limit.min(WRITE_LIMIT)),
            rest_of_wait: (wait_limit > WRITE_LIMIT).then(|| self.timeout(wait_limit - WRITE_LIMIT)),
            write: request.resource.filter(|_| info.is_mutation() && !info.options.dry_run).map(|resource| Write {
                resource,
                cpu_per_watcher: if given.is_some() { Nanos::ZERO } else { built_in.cpu_per_watcher },
                triggered_tasks: self.triggered_by(task, resource, &info),
            }),
            url,
            info: info.into(),
            request: request.into(),
        });
        self.sites.push(site.clone());
        site
    }

    /// The distributions that have these means.
    fn spread_out(&self, mean: RequestCost) -> GivenCost {
        let cpu = Dist::lognormal_with_mean(mean.cpu, self.costs.cpu_p99_over_p50);
        GivenCost { cpu, wait: Dist::Constant(mean.wait) }
    }

    /// A request with no CPU cost never enters the server's scheduler, so it has no hand-offs either.
    fn stages(&self, request: &Request, GivenCost { cpu, wait }: GivenCost) -> Vec<Stage> {
        let mut stages = vec![Stage::HandOff, Stage::Admit];
        let admission = stages.len();
        if !request.cost.webhook.is_zero() {
            stages.push(Stage::WebhookDelay(request.cost.webhook.clone()));
        }
        stages.extend(self.model.webhooks_for(request).map(|(hook, _)| Stage::Webhook(hook)));
        if stages.len() > admission {
            stages.push(Stage::HandOff);
        }
        if !wait.is_zero() {
            stages.extend([Stage::Wait(wait), Stage::HandOff, Stage::HandOff]);
        }
        if request.cost.alloc > 0 {
            stages.push(Stage::Allocate(request.cost.alloc));
        }
        if cpu.is_zero() {
            stages.retain(|stage| !matches!(stage, Stage::HandOff));
        } else {
            stages.push(Stage::Cpu(cpu));
        }
        stages
    }

    /// The tasks of other workloads whose informers see this write.
    fn triggered_by(&self, writer: TaskId, resource: ResourceId, write: &RequestInfo) -> Vec<(TaskId, Audience)> {
        let tasks = &self.model.tasks;
        let triggered = |&task: &TaskId| {
            let Some(Arrival::Watch { informer, writes }) = tasks[task].arrival() else { return None };
            let Role::Informer(Informer { list, .. }) = &tasks[*informer].role else { return None };
            let watched = list.info();
            let own_namespace = watched.namespace.contains(REPLICA);
            let in_view = own_namespace || watched.namespace.is_empty() || watched.namespace == write.namespace;
            let narrow = own_namespace || watched.selects_one_node() || !watched.name.is_empty();
            // In an election only the leader listens, and that may be any replica.
            let elects = self.workloads[tasks[task].workload].elects_leader;
            let audience = if narrow && !elects { Audience::One } else { Audience::All };
            let wanted = writes.is_empty() || writes.iter().any(|filter| filter.matches(write));
            (in_view && wanted && tasks[task].workload != tasks[writer].workload).then_some((task, audience))
        };
        self.triggered_by_resource[resource].iter().filter_map(triggered).collect()
    }
}
