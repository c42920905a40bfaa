//! Refuses a model that would never finish or not fit in memory: cycles, loops that take no time, and sheer size.

use crate::cpu::CpuSpec;
use crate::engine::{Nanos, Time};
use crate::kube::Objects;
use crate::model::Workload;
use crate::model::cost::CostTable;
use crate::scenario::limits::{MAX_DEPTH, MAX_MEMORY_BYTES, MAX_STEPS, MAX_STEPS_PER_OPERATION};
use crate::scenario::memory::{BACKLOG_BYTES, MemoryBudget, bytes};
use crate::scenario::tree::{Result, Span};
use crate::scenario::{Action, Arrival, Cache, ChangeAction, Job, Model, Request, Role, Step, Task, TaskId};
use crate::units::gigabytes;

/// No request is cheaper under the built-in costs, in seconds.
const CHEAPEST_REQUEST: f64 = CostTable::BUILT_IN.any_request_us / 1e6;
/// A loop that is faster than this, in seconds, takes no time.
const SHORTEST_LOOP: f64 = 1e-6;

/// What one operation amounts to, with all that it starts.
#[derive(Clone, Copy, Default)]
struct Extent {
    most_steps: f64,
    mean_steps: f64,
    /// A low estimate of its mean latency, in seconds.
    seconds: f64,
    /// The longest chain of tasks below it.
    depth: usize,
}

impl Extent {
    fn step(seconds: f64) -> Self {
        Self { most_steps: 1.0, mean_steps: 1.0, seconds, depth: 0 }
    }

    fn then(self, next: Self) -> Self {
        Self {
            most_steps: self.most_steps + next.most_steps,
            mean_steps: self.mean_steps + next.mean_steps,
            seconds: self.seconds + next.seconds,
            depth: self.depth.max(next.depth),
        }
    }

    fn beside(self, other: Self) -> Self {
        Self { seconds: self.seconds.max(other.seconds), ..self.then(other) }
    }

    /// `times` times, with a mean of `share` of that.
    fn repeated(self, times: f64, share: f64) -> Self {
        let (most_steps, mean_steps) = (self.most_steps * times.max(1.0), self.mean_steps * times * share);
        Self { most_steps, mean_steps, seconds: self.seconds * times * share, ..self }
    }
}

struct Walk<'a> {
    model: &'a Model,
    spans: &'a [Span],
    extents: Vec<Option<Extent>>,
    /// The tasks that led to the present one.
    chain: Vec<TaskId>,
    /// Cache keys in one replica, by task.
    cached: Vec<f64>,
    /// Whether another task or a webhook starts it, by task.
    is_started: Vec<bool>,
}

/// What a model that passed amounts to.
pub(super) struct Load {
    /// The tasks that nothing starts.
    pub idle: Vec<TaskId>,
    pub memory_bytes: f64,
    /// By task: a low estimate of an operation's latency.
    pub unloaded: Vec<Nanos>,
}

/// `spans` has the place of each task.
pub(super) fn check(model: &Model, spans: &[Span], budget: MemoryBudget) -> Result<Load> {
    let count = model.tasks.len();
    let (extents, cached, is_started) = (vec![None; count], vec![0.0; count], vec![false; count]);
    let mut walk = Walk { model, spans, extents, chain: Vec::new(), cached, is_started };
    let (replicas, mut ramps) = (model.max_replicas(), vec![0f64; count]);
    for change in &model.changes {
        if let ChangeAction::Ramp { task, per_second, .. } = change.action {
            ramps[task] = ramps[task].max(per_second);
        }
    }
    let replica_bytes = |workload: &Workload| {
        let threads: u32 = workload.neighbours.iter().map(|neighbour| neighbour.threads).sum();
        let node = |cpu: CpuSpec| if threads > 0 { 2 * threads + 4 * cpu.node_cores } else { 0 };
        bytes::REPLICA
            + workload.cpu.map_or(0.0, |cpu| bytes::CONTAINER + bytes::KEY * f64::from(cpu.procs() + node(cpu)))
    };
    // A workload's own memory is put down to its first task.
    let mut uncounted: Vec<_> = model.workloads.iter().map(replica_bytes).collect();
    let (mut memory, mut steps) = (Vec::new(), Vec::new());
    for (id, task) in model.tasks.iter().enumerate() {
        let (extent, replicas) = (walk.task(id)?, f64::from(replicas[task.workload]));
        steps.push(walk.operations(id, extent, ramps[id], replicas)? * extent.mean_steps.max(1.0));
        let shared = std::mem::take(&mut uncounted[task.workload]) + bytes::KEY * walk.cached[id];
        memory.push(replicas * shared + task_bytes(task, replicas));
    }
    let blame = |needs: &[f64], message: &dyn Fn(&str) -> String| {
        let most = (0..count).max_by(|&a, &b| needs[a].total_cmp(&needs[b])).expect("a scenario has a task");
        spans[most].error(message(&model.tasks[most].name))
    };
    let total: f64 = steps.iter().sum();
    if total > MAX_STEPS {
        let message = |name: &str| {
            format!("there are {total:.1e} steps to simulate, and `{name}` has the most; the limit is {MAX_STEPS:.0e}")
        };
        return Err(blame(&steps, &message).help("rates are per replica: lower one, or shorten `duration`"));
    }
    let (of_tasks, of_queues) = (memory.iter().sum::<f64>(), queue_bytes(model));
    let memory_bytes = of_tasks + of_queues;
    if let Some(bound) = memory_bound(memory_bytes, budget) {
        let needs = format!("a run would need about {}", gigabytes(memory_bytes));
        return Err(if of_queues > of_tasks {
            let message = format!("{needs}, mainly for the levels' queues; {bound}");
            spans[0].error(message).help("use fewer `queues` or apiserver `replicas`")
        } else {
            let message = |name: &str| format!("{needs}, with the largest part for `{name}`; {bound}");
            blame(&memory, &message).help("use fewer tasks, replicas, clients or keys")
        });
    }
    let has_no_arrival = |id: TaskId| matches!(model.tasks[id].role, Role::Steps(Job { arrival: None, .. }));
    Ok(Load {
        idle: (0..count).filter(|&id| has_no_arrival(id) && !walk.is_started[id]).collect(),
        memory_bytes,
        unloaded: walk.extents.iter().map(|extent| Nanos::from_secs(extent.unwrap_or_default().seconds)).collect(),
    })
}

/// What this much memory is past, if anything.
fn memory_bound(bytes: f64, budget: MemoryBudget) -> Option<String> {
    if bytes > MAX_MEMORY_BYTES {
        return Some(format!("the limit is {} GB", MAX_MEMORY_BYTES / 1e9));
    }
    (!budget.holds(bytes)).then(|| "this process cannot have that much memory".into())
}

/// A task in all replicas, with the operations that it starts at one instant.
fn task_bytes(task: &Task, replicas: f64) -> f64 {
    let (more, at_once) = match &task.role {
        Role::Informer(informer) => (bytes::TASK * f64::from(informer.copies.saturating_sub(1)), 0),
        Role::LeaderElection(_) | Role::NodeLease(_) => (bytes::TASK, 0),
        Role::Steps(job) => {
            let keys = bytes::KEY * job.queue.map_or(0.0, |queue| queue.keys.into());
            match job.arrival {
                Some(Arrival::Closed { clients, .. }) => (keys + bytes::LOOP_CLIENT * f64::from(clients), clients),
                Some(Arrival::Once { count } | Arrival::Every { batch: count @ 2.., .. }) => (keys, count),
                _ => (keys, 0),
            }
        }
    };
    let in_progress = (replicas * f64::from(at_once) * bytes::OPERATION).min(BACKLOG_BYTES);
    let calls = task.requests().len() as f64;
    bytes::TASK_METERS
        + bytes::CALL_METERS * calls
        + replicas * (bytes::TASK + bytes::CALL * calls + more)
        + in_progress
}

/// The queues of all instances, under the config that has the most.
fn queue_bytes(model: &Model) -> f64 {
    let queues = |objects: &Objects| -> u64 {
        objects
            .levels()
            .filter_map(|level| level.queuing())
            .map(|queuing| u64::from(queuing.queues).next_power_of_two())
            .sum()
    };
    let most = model.configs().map(queues).max().unwrap_or_default();
    bytes::QUEUE * most as f64 * model.apiserver.weights.len() as f64
}

impl Walk<'_> {
    fn task(&mut self, id: TaskId) -> Result<Extent> {
        let Role::Steps(job) = &self.model.tasks[id].role else { return Ok(Extent::step(CHEAPEST_REQUEST)) };
        if let Some(first) = self.chain.iter().position(|&earlier| earlier == id) {
            let names: Vec<_> =
                self.chain[first..].iter().chain([&id]).map(|&id| &*self.model.tasks[id].name).collect();
            let message = format!("these tasks start each other for ever: {}", names.join(" → "));
            return Err(self.spans[id].error(message).help("remove one `call`, `send`, `enqueue` or webhook"));
        }
        if self.chain.len() + self.extents[id].map_or(0, |extent| extent.depth) > MAX_DEPTH {
            let message = format!("more than {MAX_DEPTH} tasks start each other in a chain");
            return Err(self.spans[self.chain[0]].error(message).help("merge some of them"));
        }
        if let Some(extent) = self.extents[id] {
            return Ok(extent);
        }
        self.chain.push(id);
        let mut extent = self.steps(&job.steps, Extent::then)?;
        self.chain.pop();
        if extent.most_steps > MAX_STEPS_PER_OPERATION {
            let message = format!("one operation of this task has more than {MAX_STEPS_PER_OPERATION} steps");
            return Err(self.spans[id]
                .error(message)
                .help("lower `times` or `keys`: the counts of nested steps multiply"));
        }
        extent.seconds = if job.shed.is_some() { 0.0 } else { within(extent.seconds, job.timeout) };
        self.extents[id] = Some(extent);
        Ok(extent)
    }

    fn steps(&mut self, steps: &[Step], join: fn(Extent, Extent) -> Extent) -> Result<Extent> {
        steps.iter().try_fold(Extent::default(), |so_far, step| Ok(join(so_far, self.step(step)?)))
    }

    fn step(&mut self, step: &Step) -> Result<Extent> {
        let misses = match (step.cache, self.chain.last()) {
            (Some(Cache::HitRatio(hits)), _) => 1.0 - hits,
            (Some(Cache::Keyed { keys, .. }), Some(&task)) => {
                self.cached[task] += f64::from(keys);
                0.0
            }
            _ => 1.0,
        };
        let once = match &step.action {
            Action::Cpu { work: time, .. } | Action::Wait(time) => Extent::step(time.mean().as_secs()),
            Action::Api(request) => self.request(request)?,
            Action::Call { task, timeout, .. } => {
                self.started(*task).map(|callee| Extent { seconds: within(callee.seconds, *timeout), ..callee })?
            }
            Action::Send { task, .. } | Action::Enqueue { task, keys: None } => {
                Extent { seconds: 0.0, ..self.started(*task)? }
            }
            Action::Enqueue { task, keys: Some(keys) } => {
                Extent { seconds: 0.0, ..self.started(*task)?.repeated((*keys).into(), 1.0) }
            }
            Action::Sequence(steps) => self.steps(steps, Extent::then)?.then(Extent::step(0.0)),
            Action::Parallel { branches, .. } => self.steps(branches, Extent::beside)?.then(Extent::step(0.0)),
        };
        Ok(once.repeated(step.times.into(), step.chance * misses))
    }

    fn started(&mut self, task: TaskId) -> Result<Extent> {
        let callee = self.task(task)?;
        self.is_started[task] = true;
        Ok(Extent { depth: callee.depth + 1, ..callee }.then(Extent::step(0.0)))
    }

    fn request(&mut self, request: &Request) -> Result<Extent> {
        let given = request.cost.given.as_ref().map(|given| (given.cpu.mean() + given.wait.mean()).as_secs());
        let mut extent = Extent::step(
            given.unwrap_or(CHEAPEST_REQUEST) + (request.cost.extra.mean() + request.cost.webhook.mean()).as_secs(),
        );
        for (_, webhook) in self.model.webhooks_for(request) {
            extent = extent.then(self.started(webhook.task)?);
        }
        Ok(extent)
    }

    /// The operations that all replicas start in the run.
    fn operations(&self, id: TaskId, extent: Extent, ramp: f64, replicas: f64) -> Result<f64> {
        let (begin, end) = (Time::ZERO - self.model.warmup, Time::ZERO + self.model.duration);
        let repeating = |interval: f64| replicas * (end - begin).as_secs() / interval;
        let job = match &self.model.tasks[id].role {
            Role::Steps(job) => job,
            Role::Informer(informer) => {
                return Ok(f64::from(informer.copies) * repeating(1.5 * informer.min_watch_timeout.as_secs()));
            }
            Role::LeaderElection(election) => return Ok(repeating(election.retry_period.as_secs())),
            Role::NodeLease(lease) => return Ok(repeating(lease.interval.as_secs())),
        };
        let seconds = (job.stop.unwrap_or(end).min(end) - job.start.unwrap_or(begin)).as_secs().max(0.0);
        Ok(match &job.arrival {
            None | Some(Arrival::Watch { .. }) => 0.0,
            Some(Arrival::Poisson { per_second }) => replicas * seconds * per_second.max(ramp),
            Some(Arrival::Every { interval, batch }) => replicas * f64::from(*batch) * seconds / interval.as_secs(),
            Some(Arrival::Once { count }) => replicas * f64::from(*count),
            Some(Arrival::Trace(rows)) => rows.len() as f64,
            Some(Arrival::Closed { think, .. }) => {
                let cycle = think.mean().as_secs() + extent.seconds;
                if cycle < SHORTEST_LOOP {
                    let message = "this closed loop can go round without any simulated time passing";
                    return Err(self.spans[id]
                        .error(message)
                        .help("give it a `think` time, or a step that always takes time"));
                }
                // How much the clients slow each other down is what the run will find out, so one of them counts.
                seconds / cycle
            }
        })
    }
}

fn within(seconds: f64, timeout: Option<Nanos>) -> f64 {
    timeout.map_or(seconds, |timeout| seconds.min(timeout.as_secs()))
}
