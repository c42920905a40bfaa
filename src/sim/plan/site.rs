//! A place in a task that calls the apiserver, and what the server does for it.

use std::borrow::Cow;

use super::Plan;
use super::cost::{CPU_P99_OVER_P50, built_in_cost};
use crate::apf::{self, Demand, Estimator, ResourceStats};
use crate::engine::{Dist, Nanos};
use crate::kube::RequestInfo;
use crate::measure::sli::SliKey;
use crate::model::{Arrival, Client, Informer, REPLICA, Request, Role, TaskId, WriteFilter};
use crate::sim::timeouts::{Limited, LineId};

/// The handler of a write gives up after this long, whatever the request's deadline.
pub const WRITE_LIMIT: Nanos = Nanos::secs(34);

/// An index into the plan's `sites`.
pub type SiteId = u32;

/// All that is the same for every replica's requests from one step.
pub struct Site<'a> {
    pub id: SiteId,
    pub task: TaskId,
    pub request: &'a Request,
    pub client: Client,
    /// Whether a call goes out as it begins, with no limiter, time-out or GOAWAY to think of.
    pub sends_at_once: bool,
    /// May hold [`REPLICA`].
    pub url: String,
    /// Of replica 0.
    pub info: Box<RequestInfo>,
    /// Whether replicas differ in identity or URL.
    pub varies: bool,
    pub path: Vec<Stage>,
    pub demand: Demand,
    pub is_watch: bool,
    /// How many objects it returns, if it is a list.
    pub listed: Option<u32>,
    pub list_bytes: u64,
    /// The server's deadline, and the time-outs of the queue wait and of the client.
    pub deadline: Nanos,
    pub wait_limit: LineId,
    /// What is left of a wait limit that had to be cut at [`WRITE_LIMIT`].
    pub rest_of_wait: Option<LineId>,
    pub client_timeout: Option<LineId>,
    /// A request that starts its wait at once, and draws less than this, is answered before any limit applies.
    pub safe_wait: Nanos,
    /// An index into the plan's `sli_keys`.
    pub sli: Option<usize>,
    /// The SLO's threshold, or an endless one.
    pub threshold: Nanos,
    /// None unless it changes a stored object.
    pub write: Option<Write>,
}

pub struct Write {
    pub resource: usize,
    pub cpu_per_watcher: Nanos,
    /// The tasks that it starts, and whether on every replica or on one.
    pub followers: Vec<(TaskId, bool)>,
}

/// One stretch of a request's way through the server.
#[derive(Clone, Debug)]
#[repr(u8)]
pub enum Stage {
    /// The server's goroutine must be noticed and scheduled after input from the network.
    HandOff,
    /// APF.
    Admit,
    WebhookDelay(Dist),
    /// An index into the model's webhooks.
    Webhook(usize),
    Wait(Dist),
    /// Bytes for the server's collector.
    Allocate(u64),
    Cpu(Dist),
    Respond,
    /// The last stage of every path, to which a request skips when a webhook fails.
    Deny,
}

impl Site<'_> {
    pub fn info_for(&self, replica: u32) -> Cow<'_, RequestInfo> {
        if !self.url.contains(REPLICA) {
            return Cow::Borrowed(&self.info);
        }
        Cow::Owned(RequestInfo::parse(self.request.method, &self.url.replace(REPLICA, &replica.to_string())))
    }
}

impl<'a> Plan<'a> {
    /// `options` are added to the request's query.
    pub(super) fn add_site(&mut self, task: TaskId, request: &'a Request, options: &str) -> SiteId {
        let (model, client) = (self.model, self.client(task));
        let server = &model.apiserver;
        let query: Vec<_> = [request.query.as_str(), options].into_iter().filter(|part| !part.is_empty()).collect();
        let url = if query.is_empty() { request.path.clone() } else { format!("{}?{}", request.path, query.join("&")) };
        let info = RequestInfo::parse(request.method, &url.replace(REPLICA, "0"));
        let resource = request.resource.map(|id| &model.resources[id]);
        let stats = resource.map(|of| ResourceStats { count: of.count, mean_bytes: of.size, stale: false });
        let built_in = built_in_cost(server, &client, &info, resource, request.returns);
        // An informer's `cost` is that of its lists. Renewing its watch stays cheap.
        let given = request.cost.given.as_ref().filter(|_| built_in.lists || options.is_empty());
        let (cpu, wait) = match given {
            Some(given) => (given.cpu.clone(), given.wait.clone()),
            None if built_in.wait == Nanos::ZERO => {
                (Dist::lognormal_with_mean(built_in.cpu, CPU_P99_OVER_P50), Dist::ZERO)
            }
            None => (Dist::lognormal_with_mean(built_in.cpu, CPU_P99_OVER_P50), Dist::Constant(built_in.wait)),
        };
        let asked = info.options.timeout.into_iter().chain(client.timeout).filter(|_| !info.is_watch());
        let deadline = asked.fold(server.request_timeout, Nanos::min);
        let wait_limit = apf::wait_limit(deadline);
        let sli = SliKey::of(&info);
        let user = &model.tasks[task].user;
        let varies = [&url, &user.name].into_iter().chain(&user.groups).any(|text| text.contains(REPLICA));
        let safe_wait = if cpu.is_zero() { deadline.min(WRITE_LIMIT) } else { Nanos::ZERO };
        let site = Site {
            id: self.sites.len() as SiteId,
            task,
            request,
            client,
            sends_at_once: client.limiter.is_none() && client.timeout.is_none() && server.goaway_chance == 0.0,
            varies,
            path: self.path(request, &info, cpu, wait),
            demand: Estimator::new(server.version, server.consistent_list_from_cache).demand(&info, stats),
            is_watch: info.is_watch(),
            listed: built_in.lists.then_some(built_in.listed.min(u32::MAX.into()) as u32),
            list_bytes: if info.is_watch() {
                0
            } else {
                built_in.listed.saturating_mul(resource.map_or(0, |of| of.size))
            },
            deadline: if info.is_watch() || info.bypasses_apf() { Nanos::MAX } else { deadline },
            safe_wait,
            wait_limit: self.line(Limited::QueueWait, wait_limit.min(WRITE_LIMIT)),
            rest_of_wait: (wait_limit > WRITE_LIMIT).then(|| self.line(Limited::QueueWait, wait_limit - WRITE_LIMIT)),
            client_timeout: client.timeout.map(|after| self.line(Limited::Call, after)),
            threshold: sli.as_ref().map_or(Nanos::MAX, |key| key.threshold(&model.slo)),
            sli: sli.map(|key| self.sli_keys.insert_full(key).0),
            write: request.resource.filter(|_| info.is_mutation() && !info.options.dry_run).map(|resource| Write {
                resource,
                cpu_per_watcher: if given.is_some() { Nanos::ZERO } else { built_in.cpu_per_watcher },
                followers: self.followers_of(task, resource, &info),
            }),
            url,
            info: info.into(),
        };
        self.sites.push(site.into());
        self.sites.len() as SiteId - 1
    }

    /// A request with no CPU cost never enters the server's scheduler, so it has no hand-offs either.
    fn path(&self, request: &Request, info: &RequestInfo, cpu: Dist, wait: Dist) -> Vec<Stage> {
        let mut path = vec![Stage::HandOff, Stage::Admit];
        let admission = path.len();
        if !request.cost.webhook.is_zero() {
            path.push(Stage::WebhookDelay(request.cost.webhook.clone()));
        }
        for (id, hook) in self.model.webhooks.iter().enumerate() {
            if request.resource == Some(hook.resource) && passes(&hook.writes, info) {
                path.push(Stage::Webhook(id));
            }
        }
        if path.len() > admission {
            path.push(Stage::HandOff);
        }
        if !wait.is_zero() {
            path.extend([Stage::Wait(wait), Stage::HandOff, Stage::HandOff]);
        }
        if request.cost.alloc > 0 {
            path.push(Stage::Allocate(request.cost.alloc));
        }
        if cpu.is_zero() {
            path.retain(|stage| !matches!(stage, Stage::HandOff));
        } else {
            path.push(Stage::Cpu(cpu));
        }
        path.extend([Stage::Respond, Stage::Deny]);
        path
    }

    fn followers_of(&self, writer: TaskId, resource: usize, write: &RequestInfo) -> Vec<(TaskId, bool)> {
        let tasks = &self.model.tasks;
        let follows = |&task: &TaskId| {
            let Some(Arrival::Watch { informer, writes }) = &self.job(task)?.arrival else { return None };
            let Role::Informer(Informer { list, .. }) = &tasks[*informer].role else { return None };
            let watched = RequestInfo::parse(list.method, &format!("{}?{}", list.path, list.query));
            let own_namespace = watched.namespace.contains(REPLICA);
            let in_view = own_namespace || watched.namespace.is_empty() || watched.namespace == write.namespace;
            let narrow = own_namespace || watched.selects_one_node() || !watched.name.is_empty();
            // Only a leader listens, whichever replica that is.
            let on_all = !narrow || self.elects[tasks[task].workload];
            let wanted = writes.is_empty() || passes(writes, write);
            (in_view && wanted && tasks[task].workload != tasks[writer].workload).then_some((task, on_all))
        };
        self.followers[resource].iter().filter_map(follows).collect()
    }
}

fn passes(filters: &[WriteFilter], request: &RequestInfo) -> bool {
    filters.iter().any(|filter| filter.verb == request.verb && filter.subresource == request.subresource)
}
