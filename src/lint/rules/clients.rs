//! Workloads whose requests crowd each other.

use std::collections::BTreeMap;

use crate::kube::{Call, RequestInfo};
use crate::lint::context::Flow;
use crate::lint::{Context, Rule, advice_unless, finding};
use crate::scenario::{Arrival, Model, Request, Role, Task, dotted_key};
use crate::source::{Diagnostic, Position, Severity};

pub(super) const UNPROTECTED_LEASE: Rule = Rule {
    code: "unprotected-lease",
    severity: Severity::Warning,
    summary: "A controller's lease renewals wait in the same queues as its lists and writes",
    why: "By default only the scheduler, the controller manager and `kube-system` accounts reach `leader-election`. Any \
          other controller renews its lease in `workload-low`, in the same queues as the rest of its requests. A \
          renewal waits only 1.25s for a seat, and after 10s of failures the process exits. This rule needs a scenario.",
    fix: "Add a FlowSchema that sends the controller's `get`, `create` and `update` of `leases` to `leader-election`.",
    check: unprotected_lease,
};

fn unprotected_lease(context: &Context) -> Vec<Diagnostic> {
    let Some((_, model)) = context.input.scenario else { return Vec::new() };
    let findings = model.tasks.iter().filter_map(|task| {
        let renewal =
            task.requests().into_iter().find(|request| request.method == "PUT" && request.path.contains("/leases/"))?;
        let flow = flow_of(context, task, renewal, 0).filter(|_| !matches!(task.role, Role::NodeLease(_)))?;
        let queuing = context.seats.levels[&flow.level].queuing.as_ref()?;
        let list = Call::from_words("list pods", "", "", "").ok()?;
        let lists = context.flow(&task.user_at(0), &RequestInfo::parse(list.method, &list.url))?;
        let message = format!(
            "`{}` renews its lease in {}, where up to {} of the same client's other requests can wait ahead of a renewal",
            task.name,
            context.describe(&flow.level),
            queuing.max_waiting_per_flow
        );
        let fix = "add a FlowSchema that sends this client's `get`, `create` and `update` of `leases` to `leader-election`";
        (lists == flow).then(|| finding(workload_key(context, model, task, "leader_election"), message, fix))
    });
    findings.collect()
}

pub(super) const CROWDED_FLOW: Rule = Rule {
    code: "crowded-flow",
    severity: Severity::Warning,
    summary: "More clients share one flow than its queues can hold",
    why: "All pods of a workload share a service account, so they are one user and one flow, even a DaemonSet's. A flow \
          can keep only hand size times queue length requests waiting. When its clients call together, as after a \
          restart, those that find no seat and no room get 429 at once. If the level's borrowing is capped, it is \
          taken to be meant to turn such a crowd away, and the finding is only advice.",
    fix: "Give the workload a level with longer queues, or spread its clients' calls over time.",
    check: crowded_flow,
};

/// Clients that share a flow: how many, and the name and place of their largest workload.
#[derive(Default)]
struct Crowd {
    clients: u64,
    largest: (u64, String),
    position: Option<Position>,
}

fn crowded_flow(context: &Context) -> Vec<Diagnostic> {
    let mut crowds = BTreeMap::<Flow, Crowd>::new();
    let mut add = |flow: Flow, clients: u64, name: &str, position: Option<Position>| {
        let crowd = crowds.entry(flow).or_default();
        crowd.clients += clients;
        if clients > crowd.largest.0 {
            (crowd.largest, crowd.position) = ((clients, name.into()), position);
        }
    };
    if let Some((_, model)) = context.input.scenario {
        for ((flow, workload), (clients, task)) in scenario_clients(context, model) {
            add(flow, clients, &model.workloads[workload].name, workload_key(context, model, task, "replicas"));
        }
    } else {
        // Pods under the `default` account seldom call the apiserver at all.
        let list = RequestInfo::parse("GET", "/api/v1/pods");
        for pods in context.pods().filter(|pods| pods.service_account != "default" && pods.replicas > Some(1)) {
            if let Some(flow) = context.flow(&pods.user(), &list) {
                add(flow, pods.replicas.unwrap_or(0).into(), &pods.name, pods.origin.at("metadata.name"));
            }
        }
    }
    let findings = crowds.into_iter().filter_map(|(flow, Crowd { clients, largest: (_, name), position })| {
        let level = &context.seats.levels[&flow.level];
        let queuing = level.queuing.as_ref().filter(|queuing| clients > queuing.max_waiting_per_flow)?;
        let message = format!(
            "`{name}` is in a flow of {clients} clients, but level `{}` lets a flow queue only {} x {} = {} requests, so some get 429 when all call at once",
            flow.level, queuing.hand_size, queuing.queue_length_limit, queuing.max_waiting_per_flow
        );
        let fix = format!(
            "give these clients a level with a `queueLengthLimit` of at least {}",
            clients.div_ceil(queuing.hand_size.into())
        );
        let is_capped = context.objects.level(&flow.level)?.borrowing_limit_percent.is_some();
        Some(advice_unless(!is_capped, finding(position, message, fix)))
    });
    findings.collect()
}

/// For each flow and workload, the clients of its busiest task. Replicas with flows of their own count once.
fn scenario_clients<'a>(context: &Context, model: &'a Model) -> BTreeMap<(Flow, usize), (u64, &'a Task)> {
    let mut most = BTreeMap::new();
    for task in &model.tasks {
        let per_replica = match &task.role {
            Role::Steps(job) => match job.arrival {
                Some(Arrival::Closed { clients, .. }) => clients.min(job.workers.unwrap_or(u32::MAX)),
                _ => 1,
            },
            _ => 1,
        };
        for request in task.requests() {
            let [Some(flow), second] = [0, 1].map(|replica| flow_of(context, task, request, replica)) else { continue };
            let replicas = if second.as_ref() == Some(&flow) { model.workloads[task.workload].replicas } else { 1 };
            let (clients, _) = most.entry((flow, task.workload)).or_insert((0, task));
            *clients = (u64::from(replicas) * u64::from(per_replica)).max(*clients);
        }
    }
    most
}

fn flow_of(context: &Context, task: &Task, request: &Request, replica: u32) -> Option<Flow> {
    context.flow(&task.user_at(replica), &request.info_at(replica))
}

fn workload_key(context: &Context, model: &Model, task: &Task, key: &str) -> Option<Position> {
    let workload = &model.workloads[task.workload].name;
    context.scenario_key(&dotted_key(["workload", workload, key]))
}
