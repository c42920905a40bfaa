//! A place in a task that calls the apiserver, and what the server does for it.

use std::borrow::Cow;
use std::rc::Rc;

use super::{Plan, Stage};
use crate::apf::{self, Demand, Estimator, ResourceStats};
use crate::engine::{Id, IdRange, Nanos, TimeoutId};
use crate::kube::RequestInfo;
use crate::measure::sli::SliKey;
use crate::model::cost::EventCost;
use crate::model::{Arrival, Client, Informer, REPLICA, Request, ResourceId, Role, TaskId};
use crate::sim::ids::{ReplicaId, ReplicaIndex, SiteId};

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
    /// An index into the `buckets` of the workload's plan.
    pub bucket: usize,
    pub client_timeout: Option<TimeoutId>,
    /// Whether that time-out covers all attempts, or each by itself.
    pub timeout_covers_retries: bool,
    /// How long the client goes on reading once the server has sent all of the answer.
    pub rest_of_reading: Nanos,
    /// Whether a call goes out as it begins, with no limiter, time-out or GOAWAY to think of.
    pub sends_at_once: bool,
    pub is_watch: bool,

    // For the server.
    pub stages: Vec<Stage>,
    /// The replicas that may call from here. Each has one connection.
    pub callers: IdRange<ReplicaId>,
    pub demand: Demand,
    /// The index of its [`Stage::Hold`]. Without one, that is past all stages.
    pub holds_from: usize,
    /// How long after its dispatch a streaming list gives back its seats, at the earliest.
    pub streams_for: Nanos,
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
    pub event_cost: EventCost,
    pub triggered_tasks: Vec<(TaskId, Audience)>,
    /// The informers that read slowly, each with the time that it needs for the event.
    pub slow_watchers: Vec<(TaskId, Nanos)>,
}

/// Which replicas of a workload hear of a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::sim) enum Audience {
    All,
    /// Each replica watches only its own objects, such as the pods of its node.
    One,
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
        let built_in = self.costs.cost(server.serving(), &client, &info, resource, request.returns);
        // An informer's `cost` is that of its lists. Renewing its watch stays cheap.
        let renews_watch = matches!(caller.role, Role::Informer(_)) && !built_in.lists;
        let given = request.cost.given.as_ref().filter(|_| !renews_watch);
        let stages = self.stages(&request, &info, &client, given, &built_in);
        let only_waits = stages.iter().all(|stage| {
            matches!(
                stage,
                Stage::Admit | Stage::Hold(_) | Stage::WebhookDelay(_) | Stage::Webhooks(_) | Stage::Wait(_)
            )
        });
        let (reading, awaited) =
            (client.time_to_read(built_in.answer_bytes), client.share_awaited(built_in.answer_bytes));
        let sent_timeout = client.timeout.filter(|_| client.sends_timeout(&info));
        let asked = info.options.timeout.into_iter().chain(sent_timeout).filter(|_| !info.is_watch());
        let deadline = asked.fold(server.request_timeout, Nanos::min);
        let wait_limit = apf::wait_limit(deadline);
        let sli = SliKey::of(&info);
        let varies = [&url, &caller.user.name].into_iter().chain(&caller.user.groups).any(|it| it.contains(REPLICA));
        let site = Rc::new(CallSite {
            id: self.sites.next_id(),
            task,
            varies,
            listed: built_in.lists.then_some(built_in.listed.try_into().unwrap_or(u32::MAX)),
            threshold: sli.as_ref().map_or(Nanos::MAX, |key| key.threshold(&model.slo)),
            sli: sli.map(|key| self.sli_keys.insert_full(key).0),
            client,
            bucket: self.workloads[caller.workload].buckets.insert_full(client.bucket_for(caller.client, &info)).0,
            timeout_covers_retries: sent_timeout.is_some(),
            rest_of_reading: reading.scaled(1.0 - awaited),
            client_timeout: client.timeout.map(|length| self.timeout(length)),
            sends_at_once: client.limiter.is_none() && client.timeout.is_none() && server.goaway_chance == 0.0,
            is_watch: info.is_watch(),
            safe_wait: if only_waits { deadline.min(WRITE_LIMIT) } else { Nanos::ZERO },
            holds_from: stages.iter().position(|stage| matches!(stage, Stage::Hold(_))).unwrap_or(usize::MAX),
            stages,
            callers: self.workloads[caller.workload].replicas,
            demand: Estimator::new(server.version, server.consistent_list_from_cache).demand(&info, stats),
            streams_for: if info.is_watch() {
                reading.scaled(awaited) + self.streaming_time(task, built_in.listed, awaited)
            } else {
                Nanos::ZERO
            },
            deadline: if info.is_watch() || info.bypasses_apf() { Nanos::MAX } else { deadline },
            wait_limit: self.timeout(wait_limit.min(WRITE_LIMIT)),
            rest_of_wait: (wait_limit > WRITE_LIMIT).then(|| self.timeout(wait_limit - WRITE_LIMIT)),
            write: request.resource.filter(|_| info.is_mutation() && info.is_stored()).map(|resource| Write {
                resource,
                event_cost: if given.is_some() {
                    EventCost::default()
                } else {
                    self.costs.event(server.serving(), &model.resources[resource])
                },
                triggered_tasks: self.triggered_by(task, resource, &info),
                slow_watchers: self.slow_watchers(task, resource, &info),
            }),
            url,
            info: info.into(),
            request: request.into(),
        });
        self.sites.push(site.clone());
        site
    }

    /// A streaming list keeps its seats until its informer has decoded all but the last of it.
    fn streaming_time(&self, task: TaskId, listed: u64, awaited: f64) -> Nanos {
        let task = &self.model.tasks[task];
        let Role::Informer(informer) = &task.role else { return Nanos::ZERO };
        let limit = self.model.workloads[task.workload].cpu.and_then(|cpu| cpu.limit_millicores);
        let cores = limit.map_or(1.0, |millicores| (f64::from(millicores) / 1e3).min(1.0));
        informer.per_item.scaled(listed as f64 * awaited / cores)
    }

    /// Which replicas of another workload's informer see this write, if any do.
    fn audience(&self, informer: TaskId, writer: TaskId, write: &RequestInfo) -> Option<Audience> {
        let tasks = &self.model.tasks;
        let Role::Informer(Informer { list, .. }) = &tasks[informer].role else { return None };
        let watched = list.info();
        let own_namespace = watched.namespace.contains(REPLICA);
        let in_view = own_namespace || watched.namespace.is_empty() || watched.namespace == write.namespace;
        let narrow = own_namespace || watched.selects_one_node() || !watched.name.is_empty();
        // In an election only the leader listens, and that may be any replica.
        let elects = self.workloads[tasks[informer].workload].elects_leader;
        let audience = if narrow && !elects { Audience::One } else { Audience::All };
        (in_view && tasks[informer].workload != tasks[writer].workload).then_some(audience)
    }

    fn triggered_by(&self, writer: TaskId, resource: ResourceId, write: &RequestInfo) -> Vec<(TaskId, Audience)> {
        let triggered = |&task: &TaskId| {
            let Some(Arrival::Watch { informer, writes }) = self.model.tasks[task].arrival() else { return None };
            let wanted = writes.is_empty() || writes.iter().any(|filter| filter.matches(write));
            Some((task, self.audience(*informer, writer, write).filter(|_| wanted)?))
        };
        self.triggered_by_resource[resource].iter().filter_map(triggered).collect()
    }

    fn slow_watchers(&self, writer: TaskId, resource: ResourceId, write: &RequestInfo) -> Vec<(TaskId, Nanos)> {
        let informers = self.slow_by_resource[resource].iter().copied();
        let sees_all = informers.filter(|&informer| self.audience(informer, writer, write) == Some(Audience::All));
        let bytes = self.model.resources[resource].size as f64;
        sees_all.map(|informer| (informer, self.model.client_of(informer).time_to_read(bytes))).collect()
    }
}
