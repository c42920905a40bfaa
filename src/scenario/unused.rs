//! Names what a scenario says that cannot change its result.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::dotted_key;
use super::tree::{Node, Value};
use crate::cpu::{CpuSpec, Neighbour};
use crate::engine::Time;
use crate::kube::{ListOptions, Resource};
use crate::model::{Action, Arrival, ChangeAction, ContainerRef, Model, Request, Role, Task};
use crate::source::{did_you_mean, listed};

/// One sentence for each kind of input that has no effect. `written` is the scenario as the user wrote it.
pub(super) fn find(written: &Node, model: &Model) -> Vec<String> {
    let mut by_reason = IndexMap::<_, Vec<_>>::new();
    let uses = Uses::of(model, written);
    visit(written, &mut Vec::new(), &mut |path, node| {
        let reason = uses.why_unread(path, node);
        reason
            .map(|reason| by_reason.entry(reason).or_default().push(format!("`{}`", dotted_key(path.iter().copied()))))
            .is_none()
    });
    let keys = by_reason
        .into_iter()
        .filter_map(|(reason, keys)| Some(format!("{} had no effect, because {reason}.", listed(keys)?)));
    keys.chain(late(model)).chain(unknown_parameters(model)).collect()
}

/// Shows `enter` every key below a node, and goes on below that key if it returns true.
fn visit(node: &Node, path: &mut Vec<String>, enter: &mut impl FnMut(&[&str], &Node) -> bool) {
    let children: Vec<_> = match &node.value {
        Value::Table(table) => table.iter().map(|(name, child)| (name.clone(), child)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, child)| (index.to_string(), child)).collect(),
        Value::Text(_) | Value::Number(_) | Value::Flag(_) => Vec::new(),
    };
    for (name, child) in children {
        path.push(name);
        if enter(&Vec::from_iter(path.iter().map(String::as_str)), child) {
            visit(child, path, enter);
        }
        path.pop();
    }
}

/// What the tasks of a model make use of.
struct Uses<'a> {
    model: &'a Model,
    written: &'a Node,
    server: Use,
    /// By name.
    workloads: IndexMap<&'a str, Use>,
    /// By id: the verbs with which each resource is called.
    verbs: Vec<BTreeSet<String>>,
    webhooks: BTreeSet<&'a str>,
}

/// What happens in one container.
#[derive(Clone, Copy, Default)]
struct Use {
    calls: bool,
    has_built_in_costs: bool,
    computes: bool,
    allocates: bool,
    collects: bool,
    is_limited: bool,
    has_neighbours: bool,
    has_limiter: bool,
    reads_slowly: bool,
    restarts: bool,
    has_informer: bool,
}

impl Use {
    fn in_container(cpu: Option<CpuSpec>, neighbours: &[Neighbour]) -> Self {
        let (collects, is_limited) = cpu.map_or((false, false), |cpu| (cpu.gc.is_some(), cpu.quota().is_some()));
        Self { collects, is_limited, has_neighbours: !neighbours.is_empty(), ..Self::default() }
    }

    fn why_unread_in_cpu_table(self, key: &str) -> Option<&'static str> {
        match key {
            "period" | "period_phase" | "burst" | "surplus_thread_cpu" if !self.is_limited => {
                Some("the container has no CPU limit")
            }
            "request" if !self.has_neighbours => Some("a request counts only beside `neighbours`"),
            "gc" if !self.allocates => Some("no step has an `alloc` to feed the collector"),
            _ => None,
        }
    }
}

impl<'a> Uses<'a> {
    fn of(model: &'a Model, written: &'a Node) -> Self {
        let mut uses = Self {
            model,
            written,
            server: Use::in_container(Some(model.apiserver.cpu), &model.apiserver.neighbours),
            workloads: model
                .workloads
                .iter()
                .map(|it| (it.name.as_str(), Use::in_container(it.cpu, &it.neighbours)))
                .collect(),
            verbs: vec![BTreeSet::new(); model.resources.len()],
            webhooks: BTreeSet::new(),
        };
        for task in &model.tasks {
            let workload = &mut uses.workloads[task.workload];
            workload.restarts |= matches!(task.role, Role::LeaderElection(_));
            workload.has_informer |= matches!(task.role, Role::Informer(_));
            let clients = &model.workloads[task.workload].clients;
            workload.has_limiter = clients[0].limiter.is_some();
            workload.reads_slowly |= clients[task.client].read_rate.is_some();
            workload.allocates |=
                task.actions().into_iter().any(|action| matches!(action, Action::Cpu { alloc: 1.., .. }));
            for request in task.requests() {
                // An informer's `cost` does not cover its watches.
                let is_built_in = request.cost.given.is_none() || matches!(task.role, Role::Informer(_));
                uses.add_request(task.workload, request, is_built_in);
            }
        }
        for change in &model.changes {
            match change.action {
                ChangeAction::Restart { workload, .. } => uses.workloads[workload].restarts = true,
                ChangeAction::CpuLimit { of: ContainerRef::Workload(id), .. } => uses.workloads[id].is_limited = true,
                ChangeAction::CpuLimit { of: ContainerRef::Apiserver, .. } => uses.server.is_limited = true,
                _ => {}
            }
        }
        uses
    }

    fn add_request(&mut self, workload: usize, request: &Request, is_built_in: bool) {
        for container in [&mut self.server, &mut self.workloads[workload]] {
            container.calls = true;
            container.has_built_in_costs |= is_built_in;
        }
        self.server.allocates |= request.cost.alloc > 0;
        self.server.computes |= is_built_in || request.cost.given.as_ref().is_some_and(|given| !given.cpu.is_zero());
        self.webhooks.extend(self.model.webhooks_for(request).map(|(_, hook)| hook.name.as_str()));
        if let Some(resource) = request.resource {
            self.verbs[resource].insert(request.info().verb);
        }
    }

    /// Why nothing reads the key at this path, if nothing does.
    fn why_unread(&self, path: &[&str], node: &Node) -> Option<&'static str> {
        const ALL_GIVEN: &str = "it bears only on the built-in costs, and every request has a `cost` of its own";
        const ONLY_REFUSALS: &str = "every request has a `cost` without CPU, so that only a 429 would use any";
        const NO_COLLECTOR: &str = "the container has no `gc` table";
        if matches!(&node.value, Value::Text(text) if text == "none") {
            return None;
        }
        let (server, is_alone) = (self.server, self.model.apiserver.weights.len() == 1);
        match *path {
            ["apiserver" | "etcd" | "level" | "slo" | "resource" | "webhook"] if !server.calls => {
                Some("no task calls the apiserver")
            }
            ["apiserver", "speed" | "cost_error"]
            | ["etcd", "members" | "sync" | "round_trip" | "bandwidth"]
            | ["change", _, "etcd_sync"]
                if !server.has_built_in_costs =>
            {
                Some(ALL_GIVEN)
            }
            ["apiserver", "recent_demand", level] if self.model.apiserver.objects.level(level).is_none() => {
                Some("there is no such level")
            }
            ["cluster", key] if key != "standard" => self.why_unread_in_cluster(key),
            ["load"] => self.why_load_is_unread(|_| true),
            ["workload", name, "load"] => {
                self.why_load_is_unread(|task| self.model.workloads[task.workload].name == name)
            }
            ["workload", name, "task", own, "load"] => {
                self.why_load_is_unread(|task| task.name == format!("{name}.{own}"))
            }
            ["apiserver", "cpu"] if !server.computes && !server.allocates => Some(ONLY_REFUSALS),
            ["apiserver", "cpu", key] => server.why_unread_in_cpu_table(key),
            ["apiserver", "weights" | "goaway_chance"] if is_alone => Some("there is only one apiserver"),
            ["apiserver", "max_list_bytes"] if !self.verbs.iter().any(|verbs| verbs.contains("list")) => {
                Some("no task lists")
            }
            ["resource", name, ref key @ ..] => self.why_unread_in_resource(name, key),
            ["webhook", name] if !self.webhooks.contains(name) => Some("no task makes a write that it admits"),
            ["workload", name, ref rest @ ..] => {
                let workload = *self.workloads.get(name)?;
                match *rest {
                    ["client"] | ["task", _, "client"] if !workload.calls => {
                        Some("the workload never calls the apiserver")
                    }
                    ["client", key] | ["task", _, "client", key] if matches!(key, "encoding" | "compression") => {
                        (!workload.has_built_in_costs && !workload.reads_slowly).then_some(ALL_GIVEN)
                    }
                    ["leader_election", "shares_limiter"] if !workload.has_limiter => {
                        Some("the workload's client has no rate limiter")
                    }
                    ["cpu", key] => workload.why_unread_in_cpu_table(key),
                    ["task", task, "ignores_cancel"] if !self.is_awaited(&format!("{name}.{task}")) => {
                        Some("no step or webhook calls the task")
                    }
                    ["restart_delay"] if !workload.restarts => Some("nothing restarts the workload"),
                    ["task" | "informer", task, "objective", "max_lost"]
                        if !self.is_probe(&format!("{name}.{task}")) =>
                    {
                        Some("only a lease or a probe can be lost")
                    }
                    ["task", _, "probe", "needs_sync"] if !workload.has_informer => {
                        Some("the workload has no informer")
                    }
                    [_, _, .., "cost", "alloc"] => (!server.collects).then_some(NO_COLLECTOR),
                    ["task", _, "steps", .., "alloc"] => (!workload.collects).then_some(NO_COLLECTOR),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    fn why_unread_in_cluster(&self, key: &str) -> Option<&'static str> {
        let standard = self.written.get("cluster")?.get("standard")?;
        let workloads = self.written.get("workload").and_then(Node::entries).into_iter().flatten();
        let mut replicas = workloads.filter_map(|(_, workload)| workload.get("replicas"));
        let follows_nodes = replicas.any(|replicas| matches!(&replicas.value, Value::Text(text) if text == "nodes"));
        match standard.value {
            Value::Flag(false) if key != "nodes" => Some("`cluster.standard` is false"),
            Value::Flag(false) if !follows_nodes => Some("no workload has `replicas = \"nodes\"`"),
            _ => None,
        }
    }

    fn why_load_is_unread(&self, is_meant: impl Fn(&Task) -> bool) -> Option<&'static str> {
        let mut arrivals =
            self.model.tasks.iter().filter(|task| is_meant(task) && task.probe().is_none()).filter_map(Task::arrival);
        let only_follow = arrivals.all(|arrival| matches!(arrival, Arrival::Watch { .. }));
        only_follow.then_some(
            "informers, leases, probes and tasks that others set off have no traffic of their own to multiply",
        )
    }

    fn is_probe(&self, name: &str) -> bool {
        self.model.tasks.iter().any(|task| task.name == name && task.probe().is_some())
    }

    fn is_awaited(&self, name: &str) -> bool {
        let called = self.model.tasks.iter().flat_map(Task::actions).filter_map(|action| match *action {
            Action::Call { task, .. } | Action::Send { task, .. } => Some(task),
            _ => None,
        });
        called.chain(self.model.webhooks.iter().map(|hook| hook.task)).any(|task| self.model.tasks[task].name == name)
    }

    fn why_unread_in_resource(&self, word: &str, key: &[&str]) -> Option<&'static str> {
        let (group, name) = Resource::resolve(word).ok()?;
        let verbs = &self.verbs[self.model.resources.iter().position(|it| it.group == group && it.name == name)?];
        let has_none_of = |wanted: &[&str]| !wanted.iter().any(|&verb| verbs.contains(verb));
        match key {
            // An object takes memory whether or not anybody asks for it.
            ["namespaces"] if has_none_of(&["list", "watch", "deletecollection"]) => {
                Some("no task lists that resource")
            }
            ["watchers" | "namespace_watchers"] if has_none_of(&["create", "update", "patch", "delete"]) => {
                Some("no task writes that resource")
            }
            _ => None,
        }
    }
}

/// The changes and the starts that come after the window.
fn late(model: &Model) -> impl Iterator<Item = String> {
    let changes = model.changes.iter().map(|change| ("A change".to_owned(), change.at));
    let workloads = model.workloads.iter().filter_map(|it| Some((format!("The start of `{}`", it.name), it.start?)));
    let tasks = model.tasks.iter().filter_map(|task| match &task.role {
        Role::Steps(job) => Some((format!("The start of `{}`", task.name), job.start?)),
        _ => None,
    });
    let duration = model.duration;
    changes.chain(workloads).chain(tasks).filter(move |&(_, at)| at >= Time::ZERO + duration).map(move |(what, at)| {
        format!(
            "{what} at {} is never measured, because the window ends at {duration}. Lengthen `duration`.",
            at - Time::ZERO
        )
    })
}

/// The apiserver ignores a query parameter that it does not know, so a misspelt one would pass in silence.
fn unknown_parameters(model: &Model) -> impl Iterator<Item = String> {
    let mut tasks_by_parameter = IndexMap::<_, Vec<_>>::new();
    for task in &model.tasks {
        let queries =
            task.requests().into_iter().filter(|request| !request.query.is_empty() && request.resource.is_some());
        // Logs, exec and proxies have parameters of their own.
        for request in queries.filter(|request| !request.info().bypasses_apf()) {
            let names = form_urlencoded::parse(request.query.as_bytes()).map(|(name, _)| name.into_owned());
            for name in names.filter(|name| !ListOptions::PARAMETERS.contains(&name.as_str())) {
                tasks_by_parameter.entry(name).or_default().push(format!("`{}`", task.name));
            }
        }
    }
    tasks_by_parameter.into_iter().filter_map(|(name, tasks)| {
        let hint = did_you_mean(&name, ListOptions::PARAMETERS).map_or(".".into(), |hint| format!(": {hint}"));
        Some(format!("The apiserver ignores the query parameter `{name}` of {}{hint}", listed(tasks)?))
    })
}
