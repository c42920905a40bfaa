//! Whether a steady load asks more of something than that can give.
//!
//! A load that is 1% too high builds its backlog so slowly that chance hides it in a run of minutes. So this does not
//! look at the backlog. It takes how busy each resource was, and scales that from the operations that were served to
//! the operations that the scenario offers.

use indexmap::IndexMap;

use crate::engine::Time;
use crate::measure::{CpuOutcome, Outcome, TaskOutcome, TaskTally, share};
use crate::model::{Action, Arrival, ChangeAction, ContainerRef, Model, Request, Role, Task, TaskId};

/// From this share of a capacity on, a backlog that chance has built may never clear.
pub(super) const FULL: f64 = 0.99;
/// A task answers for a resource if it makes this share of the steady demand on it.
const LEAST_PART: f64 = 0.1;
/// With fewer operations, or with less waiting than this share of their time, a task shows no overload.
const FEWEST_SERVED: f64 = 30.0;
const LEAST_WAITING: f64 = 0.05;
/// A task that fails this share of its operations sheds its excess load, and is judged by its failures.
const SHEDS: f64 = 0.01;

/// The steady demand on a resource, as a share of the resource's capacity.
#[derive(Clone, Debug)]
pub(super) struct Demand {
    pub share: f64,
    /// The capacity in words, such as "what its workers can do".
    pub of: String,
}

/// Something that tasks queue for.
struct Resource {
    name: String,
    /// The share of its capacity that was used in the window.
    busy: f64,
    /// Each task's part in that, in any unit.
    users: Vec<(TaskId, f64)>,
}

/// By task: the highest demand on a resource that the task waits for. None for a task whose load is not steady.
pub(super) fn highest(model: &Model, outcome: &Outcome, tallies: &[TaskTally]) -> Vec<Option<Demand>> {
    let served: Vec<_> = tallies.iter().map(|tally| tally.backlog.ended() as f64).collect();
    let offered = offered(model, outcome);
    let mut highest = vec![None::<Demand>; model.tasks.len()];
    for Resource { name, busy, users } in resources(model, outcome, &served) {
        let used: f64 = users.iter().map(|(_, part)| part).sum();
        let wanted = |&(task, part): &(TaskId, f64)| {
            Some((task, busy * share(part, used) * share(offered[task]?, served[task])))
        };
        let demands: Vec<_> = users.iter().filter_map(wanted).collect();
        let total: f64 = demands.iter().map(|(_, demand)| demand).sum();
        for (task, demand) in demands {
            let answers = demand >= LEAST_PART * total && served[task] >= FEWEST_SERVED && waits(&outcome.tasks[task]);
            if answers && highest[task].as_ref().is_none_or(|known| known.share < total) {
                highest[task] = Some(Demand { share: total, of: name.clone() });
            }
        }
    }
    highest
}

fn waits(task: &TaskOutcome) -> bool {
    let held: f64 = task.causes().iter().filter(|(cause, _)| cause.holds_up()).map(|(_, ms)| ms).sum();
    held > LEAST_WAITING * task.latency_ms.mean.unwrap_or_default()
}

/// By task: the operations that arrive in an average window. None for a load that varies, or that gives way when it is
/// held up, as closed loops, work queues, batches and shedding do.
fn offered(model: &Model, outcome: &Outcome) -> Vec<Option<f64>> {
    let started: Vec<_> = (0..model.tasks.len()).map(|task| started_by(model, task)).collect();
    let mut offered: Vec<_> = (0..model.tasks.len()).map(|task| own_arrivals(model, outcome, task)).collect();
    for &task in started.iter().flatten() {
        offered[task] = offered[task].map(|_| outcome.tasks[task].started.0);
    }
    let mut unsteady: Vec<_> = (0..offered.len()).filter(|&task| offered[task].is_none()).collect();
    while let Some(task) = unsteady.pop() {
        unsteady.extend(started[task].iter().filter(|&&other| offered[other].take().is_some()));
    }
    offered
}

/// The tasks that this one calls, sends to or enqueues for, and those that serve its webhooks.
fn started_by(model: &Model, task: TaskId) -> Vec<TaskId> {
    let task = &model.tasks[task];
    let called = task.actions().into_iter().filter_map(|action| match *action {
        Action::Call { task, .. } | Action::Send { task, .. } | Action::Enqueue { task, .. } => Some(task),
        _ => None,
    });
    called
        .chain(task.requests().into_iter().flat_map(|request| model.webhooks_for(request)).map(|(_, hook)| hook.task))
        .collect()
}

fn own_arrivals(model: &Model, outcome: &Outcome, id: TaskId) -> Option<f64> {
    let (task, figures) = (&model.tasks[id], &outcome.tasks[id]);
    let Role::Steps(job) = &task.role else { return None };
    let per_second = match job.arrival {
        None => 0.0,
        Some(Arrival::Poisson { per_second }) => per_second,
        Some(Arrival::Every { interval, batch }) => f64::from(batch) / interval.as_secs(),
        Some(Arrival::Once { .. } | Arrival::Closed { .. } | Arrival::Trace(_) | Arrival::Watch { .. }) => return None,
    };
    let end = Time::ZERO + model.duration;
    let starts_late = [job.start, model.workloads[task.workload].start].into_iter().flatten().any(|at| at > Time::ZERO);
    let is_changed = model.changes.iter().any(|change| {
        change.at < end
            && match change.action {
                ChangeAction::Restart { workload, .. }
                | ChangeAction::Scale { workload, .. }
                | ChangeAction::CpuLimit { of: ContainerRef::Workload(workload), .. } => workload == task.workload,
                ChangeAction::Ramp { task, .. } => task == id,
                ChangeAction::Reload(_)
                | ChangeAction::EtcdSync(_)
                | ChangeAction::CloseApiserver { .. }
                | ChangeAction::StopApiserver { .. }
                | ChangeAction::CpuLimit { .. } => figures.attempts.0 > 0.0,
            }
    });
    let varies = starts_late
        || job.stop.is_some_and(|at| at < end)
        || is_changed
        || outcome.workloads[task.workload].restarts.0 > 0.0;
    let sheds = figures.failed() - figures.unfinished.0 > SHEDS * figures.started.0;
    let gives_way = sheds || job.queue.is_some() || job.batch.is_some() || job.shed.is_some();
    (!varies && !gives_way).then(|| per_second * outcome.duration_s * working_replicas(model, outcome, id))
}

/// In an election only the leader works.
fn working_replicas(model: &Model, outcome: &Outcome, task: TaskId) -> f64 {
    let name = format!("{}.leader_election", model.workloads[model.tasks[task].workload].name);
    let elects = outcome.tasks.get(&name).is_some_and(|task| task.lease.is_some());
    let replicas = outcome.workloads[model.tasks[task].workload].replicas.0;
    if elects && model.tasks[task].arrival().is_some() { replicas.min(1.0) } else { replicas }
}

/// Every task's workers, every client's limiter, every container's CPU, and every level's seats.
fn resources(model: &Model, outcome: &Outcome, served: &[f64]) -> Vec<Resource> {
    #[derive(PartialEq, Eq, Hash)]
    enum Key<'a> {
        Workers(TaskId),
        Limiter(usize, (usize, String)),
        Cpu(ContainerRef),
        Seats(&'a str),
    }
    let mut all = IndexMap::new();
    let mut add = |key, name: &dyn Fn() -> String, task, part: f64, busy: &dyn Fn(f64) -> f64| {
        let resource = all.entry(key).or_insert_with(|| Resource { name: name(), busy: 0.0, users: Vec::new() });
        resource.users.push((task, part));
        resource.busy = busy(resource.busy);
    };
    for (id, (task, figures)) in model.tasks.iter().zip(outcome.tasks.values()).enumerate() {
        let (workload, replicas) = (&model.workloads[task.workload], working_replicas(model, outcome, id));
        let per_second = |mean_ms: Option<f64>| served[id] * mean_ms.unwrap_or_default() / 1e3 / outcome.duration_s;
        if let Role::Steps(job) = &task.role
            && let Some(workers) = job.workers
        {
            let working = per_second(figures.latency_ms.mean) - per_second(figures.breakdown_ms.worker_queue);
            let name = || "what its `workers` can do".into();
            add(Key::Workers(id), &name, id, working, &|_| share(working, f64::from(workers) * replicas));
        }
        if let Some((limiter, bucket)) = workload.clients[task.client].limiter.zip(only_bucket(model, task)) {
            let qps = served[id] * share(figures.attempts.0, figures.ok.0 + figures.failed()) / outcome.duration_s;
            let name = || format!("the {} requests a second that its client's limiter allows", limiter.qps);
            add(Key::Limiter(task.workload, bucket), &name, id, qps, &|busy| busy + share(qps, limiter.qps * replicas));
        }
        if let Some(spec) = workload.cpu {
            let busy = |_| busy_share(&outcome.workloads[task.workload].cpu, spec.node_cores, replicas);
            let name = || "the CPU that its container can use".into();
            add(
                Key::Cpu(ContainerRef::Workload(task.workload)),
                &name,
                id,
                per_second(figures.breakdown_ms.cpu),
                &busy,
            );
        }
        let server = &outcome.apiserver;
        let busy = |_| busy_share(&server.cpu, model.apiserver.cpu.node_cores, server.instances.len() as f64);
        let name = || "the CPU that the apiserver can use".into();
        add(Key::Cpu(ContainerRef::Apiserver), &name, id, per_second(figures.server_ms.cpu), &busy);
        if let [level] = &figures.levels[..]
            && let Some(limit) = outcome.levels[level].limit_seats
        {
            let (name, seats) = (|| format!("the seats of level `{level}`"), figures.seats_in_use);
            add(Key::Seats(level), &name, id, seats, &|busy| busy + share(seats, limit.max.0));
        }
    }
    all.into_values().collect()
}

/// The bucket from which every call of a task takes a token, if there is such a one. A watch takes none.
fn only_bucket(model: &Model, task: &Task) -> Option<(usize, String)> {
    let client = &model.workloads[task.workload].clients[task.client];
    let requests = task.requests().into_iter().map(Request::info);
    let buckets = requests.map(|request| (!request.is_watch()).then(|| client.bucket_for(task.client, &request)));
    buckets.reduce(|first, next| first.filter(|first| Some(first) == next.as_ref()))?
}

fn busy_share(cpu: &CpuOutcome, node_cores: u32, containers: f64) -> f64 {
    let bounds = [cpu.limit_cores.filter(|&cores| cores > 0.0), cpu.gomaxprocs.map(|procs| procs.0)];
    share(cpu.cpu_cores_used, containers * bounds.into_iter().flatten().fold(node_cores.into(), f64::min))
}
