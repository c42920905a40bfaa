//! Workloads, and what all of their tasks have: an identity and a client. Informers and leases too.

use indexmap::IndexMap;

use super::requests::{Words, text};
use super::steps::Columns;
use super::{Declared, Resolver, Written, client, container};
use crate::cpu::CpuSpec;
use crate::engine::Nanos;
use crate::kube::{User, Version};
use crate::scenario::format::{self, Scenario};
use crate::scenario::tree::{At, Result, Span};
use crate::scenario::{Client, Informer, LeaderElection, LeaseCalls, NodeLease, Role, Task, TaskId, Workload};

/// Numbers the tasks of all workloads, so that they can name each other.
pub(super) fn declare(scenario: &Scenario) -> Result<IndexMap<String, Declared<'_>>> {
    if scenario.workload.is_empty() {
        let help = "add a [workload.NAME.task.NAME] or a [cluster]; `throttlesim examples NAME` prints a scenario";
        return Err(Span::default().error("the scenario has no workload").help(help));
    }
    let mut all = IndexMap::new();
    for (workload, (owner, table)) in scenario.workload.iter().enumerate() {
        check_name(owner, table.span)?;
        let tasks = table.task.iter().map(|(name, at)| (name.as_str(), at.span, Written::Task(at)));
        let informers = table.informer.iter().map(|(name, at)| (name.as_str(), at.span, Written::Informer(at)));
        let election =
            table.leader_election.0.iter().map(|at| ("leader_election", at.span, Written::LeaderElection(at)));
        let lease = table.node_lease.0.iter().map(|at| ("node_lease", at.span, Written::NodeLease(at)));
        let before = all.len();
        for (name, span, role) in tasks.chain(informers).chain(election).chain(lease) {
            check_name(name, span)?;
            if all.insert(format!("{owner}.{name}"), Declared { workload, name, span, role }).is_some() {
                return Err(span
                    .error(format!("two tasks or informers are named `{owner}.{name}`"))
                    .help("rename one"));
            }
        }
        if all.len() == before {
            return Err(table
                .error(format!("the workload `{owner}` does nothing"))
                .help(format!("add [workload.{owner}.task.NAME], or check its name"))
                .suggest(owner, scenario.workload.keys().filter(|other| *other != owner)));
        }
    }
    Ok(all)
}

fn check_name(name: &str, span: Span) -> Result<()> {
    const LONGEST: usize = 253;
    if (1..=LONGEST).contains(&name.len()) && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c)) {
        return Ok(());
    }
    Err(span
        .error(format!("`{name}` cannot be a name"))
        .help(format!("use up to {LONGEST} letters, digits, `-`, `_` and `.`")))
}

pub(super) fn resolve(name: &str, table: &format::Workload, server: Version) -> Result<Workload> {
    if table.start.0.is_none() && table.spread.0 > Nanos::ZERO {
        return Err(table
            .spread
            .error("`spread` needs `start`: without `start`, the workload is already running")
            .help("add start = \"0s\""));
    }
    let cpu = table.cpu.0.as_deref();
    let memory = container::memory(table.memory.0.unwrap_or_default(), cpu.and_then(|cpu| cpu.gc.0))?;
    Ok(Workload {
        name: name.into(),
        replicas: table.replicas.0,
        apiserver: table.apiserver.0.map(|index| index.0),
        cpu: cpu.map(|cpu| container::cpu(cpu, CpuSpec::default().gomaxprocs, memory)).transpose()?,
        neighbours: cpu.map_or(Ok(Vec::new()), container::neighbours)?,
        memory: table.memory.0.and(Some(memory)),
        start: table.start.0.map(format::Duration::instant),
        spread: table.spread.0,
        restart_delay: table.restart_delay.0,
        clients: vec![client::resolve(&table.client, server)],
    })
}

/// The name that `service_account` or `user` gives, if either does.
fn user_name(service_account: &Option<At<String>>, user: &Option<At<String>>) -> Result<Option<String>> {
    match (service_account, user) {
        (Some(_), Some(user)) => {
            Err(user.error("`user` and `service_account` cannot both be given").help("give one of the two"))
        }
        (Some(account), None) => {
            User::parse_service_account(account).map(|user| Some(user.name)).map_err(|e| account.span.blame(e))
        }
        (None, Some(user)) if user.is_empty() => Err(user.error("the user has no name").help("give one, or remove it")),
        (None, user) => Ok(user.as_ref().map(|user| user.value.clone())),
    }
}

fn identity(name: &str, workload: &format::Workload, role: Written) -> Result<User> {
    let shared = user_name(&workload.service_account, &workload.user)?;
    let shared = shared.unwrap_or_else(|| User::service_account("default", name).name);
    let (name, groups) = match role {
        Written::Task(task) => match user_name(&task.service_account, &task.user)? {
            Some(own) => (own, task.groups.as_ref()),
            None => (shared, task.groups.as_ref().or(workload.groups.as_ref())),
        },
        _ => (shared, workload.groups.as_ref()),
    };
    Ok(User::authenticated(name, groups.into_iter().flatten()))
}

impl Resolver<'_> {
    /// A task with a client of its own adds it to its workload.
    pub(super) fn task(&mut self, id: TaskId, workloads: &mut [Workload]) -> Result<Task> {
        let declared = self.tasks[id];
        let (owner, table) = self.workload_of(declared);
        let user = identity(owner, table, declared.role)?;
        let clients = &mut workloads[declared.workload].clients;
        let shared = clients[0];
        let for_leases =
            |timeout| Client { protobuf: shared.protobuf, timeout: Some(timeout), ..Client::plain(shared.version) };
        let (role, own_client, goal) = match declared.role {
            Written::Task(keys) => {
                let own = keys.client.map(|own| client::resolve(&client::inherit(own, &table.client), shared.version));
                (Role::Steps(self.job(declared, keys)?), own, keys.objective)
            }
            Written::Informer(keys) => {
                (Role::Informer(self.informer(declared, keys, shared.version)?), None, keys.objective)
            }
            Written::LeaderElection(keys) => {
                let mut own = for_leases((keys.renew_deadline.0 / 2).max(Nanos::secs(1)));
                if keys.shares_limiter {
                    own = Client { limiter: shared.limiter, scope: shared.scope, shares_buckets: true, ..own };
                }
                (Role::LeaderElection(self.leader_election(owner, &user, keys)?), Some(own), keys.objective)
            }
            Written::NodeLease(keys) => (
                Role::NodeLease(self.node_lease(declared.span, keys)?),
                Some(for_leases(Nanos::secs(10))),
                keys.objective,
            ),
        };
        let client = if own_client.is_some() { clients.len() } else { 0 };
        clients.extend(own_client);
        let name = format!("{owner}.{}", declared.name);
        let objective = super::objective::resolve(goal, table.objective, &role);
        Ok(Task { name, workload: declared.workload, user, client, objective, role })
    }

    fn informer(&mut self, declared: Declared, keys: &format::Informer, client: Version) -> Result<Informer> {
        let (resource, span) = keys.resource.as_ref().map_or((declared.name, declared.span), |at| (at, at.span));
        let api = &format!("list {resource}");
        let words = Words { api, namespace: text(&keys.namespace), name: text(&keys.name), query: text(&keys.query) };
        let list = self.resources.request(words, span, keys.returns, Columns::NONE.cost(&keys.cost)?)?;
        let info = list.info();
        if info.verb != "list" {
            return Err(span
                .error("this is not a resource that an informer can list")
                .help("name one such as `pods`; `query` takes selectors"));
        }
        Ok(Informer {
            list,
            copies: keys.copies.0,
            watch_list: keys.watch_list.unwrap_or(client.client_watch_list()),
            paged: keys.paged.unwrap_or(info.resource == "events"),
            per_item: keys.per_item.0,
            min_watch_timeout: keys.min_watch_timeout.0,
        })
    }

    fn leader_election(
        &mut self,
        owner: &str,
        user: &User,
        keys: &At<format::LeaderElection>,
    ) -> Result<LeaderElection> {
        let (lease_duration, renew_deadline, retry_period) =
            (keys.lease_duration.0, keys.renew_deadline.0, keys.retry_period.0);
        if lease_duration <= renew_deadline || renew_deadline <= retry_period.scaled(LeaderElection::JITTER) {
            let help = format!("it needs lease_duration > renew_deadline > {} × retry_period", LeaderElection::JITTER);
            return Err(keys.error("client-go refuses these times").help(help));
        }
        let home = user.as_service_account().map_or("kube-system", |(namespace, _)| namespace);
        let namespace = keys.namespace.as_ref().map_or(home, |at| at);
        let calls = self.lease_calls(namespace, keys.name.as_ref().map_or(owner, |at| at), &keys.cost, keys.span)?;
        Ok(LeaderElection { calls, lease_duration, renew_deadline, retry_period })
    }

    fn node_lease(&mut self, span: Span, keys: &format::NodeLease) -> Result<NodeLease> {
        let name = keys.name.as_ref().map_or("node-{i}", |at| at);
        Ok(NodeLease {
            calls: self.lease_calls("kube-node-lease", name, &keys.cost, span)?,
            interval: keys.interval.0,
            grace: keys.grace.map_or(self.scenario.apiserver.version.0.node_grace_period(), |grace| grace.0),
        })
    }

    fn lease_calls(
        &mut self,
        namespace: &str,
        name: &str,
        cost: &Option<At<format::Cost>>,
        span: Span,
    ) -> Result<LeaseCalls> {
        let mut call = |api| {
            self.resources.request(Words { api, namespace, name, query: "" }, span, None, Columns::NONE.cost(cost)?)
        };
        Ok(LeaseCalls { get: call("get leases")?, update: call("update leases")? })
    }
}
