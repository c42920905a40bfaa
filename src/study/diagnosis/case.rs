//! Follows a miss to its bottleneck. Each method names one only if the figures bear it out.

use super::evidence::{NOTABLE, is_work, ms, server_time, share_of};
use super::holders::Holdings;
use super::spans::{Activity, Span};
use super::{Bottleneck, Evidence, Holder, Operations, Stall, Usage};
use crate::measure::sli::SliKey;
use crate::measure::{Cause, Outcome, TaskOutcome, main_cause, share};
use crate::model::{ChangeAction, ContainerRef, Job, Model, Request, Role, Shed, TaskId, Webhook};
use crate::scenario::dotted_key;

/// A task is a suspect for the apiserver's lack of CPU once it uses this share of the CPU that requests use.
const LEAST_CPU_SHARE: f64 = 0.1;

pub(super) struct Case<'a> {
    model: &'a Model,
    outcome: &'a Outcome,
    /// By task.
    activity: Vec<Activity>,
    /// By task: the apiserver's CPU time for its requests.
    server_cpu_ms: Vec<f64>,
}

impl<'a> Case<'a> {
    pub(super) fn new(model: &'a Model, outcome: &'a Outcome) -> Self {
        let activity = (0..model.tasks.len()).map(|id| Activity::of(model, outcome, id)).collect();
        let server_cpu_ms = outcome.tasks.values().map(|task| ms(&server_time(task), Cause::ServerCpu)).collect();
        Self { model, outcome, activity, server_cpu_ms }
    }

    /// Why these operations of a task failed, or were slow.
    pub(super) fn of_task(&self, id: TaskId, operations: Operations) -> (Option<Evidence>, Bottleneck) {
        let task = &self.outcome.tasks[id];
        if operations == Operations::Failed && lease_ran_out_between_renewals(task) {
            return (None, self.restarts(id).or_else(|| self.outage(id)).unwrap_or(Bottleneck::Unclear));
        }
        let operations = operations.or_others_of(task);
        let failed_mostly = |count: f64| operations == Operations::Failed && 2.0 * count > task.failed();
        if failed_mostly(task.rejected.0) {
            // Each operation that APF made fail has had a 429. If there were too few of those, a task shed the rest.
            let shed = self.shedder(id, |_| true).filter(|_| 2.0 * self.refusals(id) < task.rejected.0);
            return shed.map_or_else(|| self.of_refusals(id), |shed| (None, shed));
        }
        if let Some(loss) = failed_mostly(task.errored.0).then(|| self.loss(id)).flatten() {
            return (None, loss);
        }
        let evidence = Evidence::of(task, operations);
        if let Some(bottleneck) = evidence.and_then(|evidence| self.behind(id, evidence)) {
            return (evidence, bottleneck);
        }
        let cut_short = failed_mostly(task.unfinished.0);
        // An informer or a lease has no `wait` steps: it pauses only because a call has failed.
        let only_worked = |cause| is_work(cause) && (cause != Cause::Wait || self.job(id).is_some());
        match evidence {
            _ if self.outcome.is_stopped() && (cut_short || task.ok.0 == 0.0) => (None, Bottleneck::Stopped),
            Some(Evidence { cause, .. }) if !only_worked(cause) || failed_mostly(task.errored.0) => {
                (evidence, Bottleneck::Unclear)
            }
            _ if cut_short => (evidence, Bottleneck::Unfinished),
            Some(_) => (evidence, Bottleneck::Work),
            None => (None, Bottleneck::Unclear),
        }
    }

    /// Why a task's requests were answered 429.
    pub(super) fn of_refusals(&self, id: TaskId) -> (Option<Evidence>, Bottleneck) {
        let task = &self.outcome.tasks[id];
        let evidence = Evidence::of(task, Operations::Failed.or_others_of(task));
        let evidence = evidence.filter(|evidence| matches!(evidence.cause, Cause::ApfQueue | Cause::RetryBackoff));
        (evidence, self.full_level(id).unwrap_or(Bottleneck::Unclear))
    }

    /// Why the apiserver took too long over a kind of call. The SLI counts only the time in its handlers.
    pub(super) fn of_slo(&self, call: &str) -> Bottleneck {
        let is_call = |request: &Request| SliKey::of(&request.info_at(0)).is_some_and(|key| key.to_string() == call);
        let makes_call = |&id: &TaskId| self.model.tasks[id].requests().into_iter().any(is_call);
        let callers: Vec<_> = (0..self.model.tasks.len()).filter(makes_call).collect();
        let total = |cause| callers.iter().map(|&id| tail_ms(&self.outcome.tasks[id], cause)).sum::<f64>();
        let delayed = total(Cause::ServerRunQueue) + total(Cause::ServerCfsThrottled);
        let working = total(Cause::ServerCpu) + total(Cause::ServerWait) + total(Cause::Transfer);
        if delayed > NOTABLE * (delayed + working) || self.busiest_instance().is_some_and(Usage::is_saturated) {
            self.server_cpu(&callers)
        } else if let Some(etcd) =
            callers.iter().find_map(|&id| self.slow_etcd(id)).filter(|_| 2.0 * total(Cause::ServerWait) > working)
        {
            etcd
        } else if working > 0.0 {
            Bottleneck::Work
        } else {
            Bottleneck::Unclear
        }
    }

    pub(super) fn of_list_bytes(&self) -> Bottleneck {
        Bottleneck::ListBytes { holders: self.listers() }
    }

    /// Why the apiserver or a workload of this name was killed.
    pub(super) fn of_memory(&self, name: &str) -> Bottleneck {
        self.killed_workload(name).or_else(|| self.killed_server()).unwrap_or(Bottleneck::Unclear)
    }

    fn killed_workload(&self, name: &str) -> Option<Bottleneck> {
        let memory = self.outcome.workloads.get(name)?.memory.filter(|memory| memory.oom_kills.0 > 0.0)?;
        Some(Bottleneck::Memory { workload: Some(name.into()), memory, holders: Vec::new() })
    }

    fn killed_server(&self) -> Option<Bottleneck> {
        let memory = Some(self.outcome.apiserver.memory).filter(|memory| memory.oom_kills.0 > 0.0)?;
        let fits_at_rest = Some(memory.rest_memory_bytes) <= memory.memory_limit_bytes;
        Some(Bottleneck::Memory {
            workload: None,
            memory,
            holders: if fits_at_rest { self.listers() } else { Vec::new() },
        })
    }

    fn listers(&self) -> Vec<Holder> {
        let lists = |id: TaskId| self.model.tasks[id].requests().into_iter().any(|request| request.info_at(0).lists());
        Holdings::of_server(self.outcome).largest(lists)
    }

    /// etcd, if it was slow and the task has calls that wait for it.
    fn slow_etcd(&self, id: TaskId) -> Option<Bottleneck> {
        let callers = self.model.call_tree(id).into_iter().filter(|&task| self.outcome.tasks[task].attempts.0 > 0.0);
        let mut requests = callers.flat_map(|task| self.model.tasks[task].requests());
        let waits = requests.any(|request| request.cost.given.is_none() && request.resource.is_some());
        (waits && self.outcome.etcd.was_slow()).then_some(Bottleneck::Etcd { etcd: self.outcome.etcd })
    }

    /// What makes a task spend its time as the evidence shows.
    fn behind(&self, id: TaskId, evidence: Evidence) -> Option<Bottleneck> {
        let tree = self.model.call_tree(id);
        match evidence.cause {
            Cause::RetryBackoff | Cause::Refusal if self.refusals(id) == 0.0 => self.loss(id),
            Cause::ApfQueue | Cause::RetryBackoff | Cause::Refusal => self.full_level(id),
            Cause::ServerRunQueue | Cause::ServerCfsThrottled => Some(self.server_cpu(&[id])),
            Cause::ServerWebhook => Some(self.starved_webhook(id).unwrap_or(Bottleneck::Webhook)),
            cause @ (Cause::CfsThrottled | Cause::RunQueue) => self.container(self.sufferer(tree, cause)?, cause),
            Cause::ClientLimiter => self.limiter(self.sufferer(tree, Cause::ClientLimiter)?),
            Cause::WorkerQueue => self
                .sufferer(tree, Cause::WorkerQueue)
                .and_then(|task| self.batching(task, evidence.operations).or_else(|| self.workers(task)))
                .or_else(|| self.shedder(id, |shed| matches!(shed, Shed::Rate { max_wait, .. } if max_wait.0 > 0)))
                .or_else(|| self.restarts(id)),
            Cause::Wait if self.job(id).is_none() => self.loss(id),
            Cause::ServerWait => self.slow_etcd(id),
            Cause::Cpu | Cause::Wait | Cause::ServerCpu | Cause::Transfer => None,
        }
    }

    /// What can have made a task's calls end in an error.
    fn loss(&self, id: TaskId) -> Option<Bottleneck> {
        let denying_webhook = || {
            let has_failures = |hook: &&Webhook| !hook.fail_open && self.outcome.tasks[hook.task].failed() > 0.0;
            self.webhooks(id).iter().copied().find(has_failures)?;
            Some(self.starved_webhook(id).unwrap_or(Bottleneck::Webhook))
        };
        let failing_etcd = || self.slow_etcd(id).filter(|_| self.outcome.etcd.timed_out.0 > 0.0);
        self.outage(id).or_else(|| self.restarts(id)).or_else(denying_webhook).or_else(failing_etcd)
    }

    /// The 429s that a task and the tasks that it calls have had.
    fn refusals(&self, id: TaskId) -> f64 {
        self.model.call_tree(id).into_iter().map(|task| self.outcome.tasks[task].throttled.0).sum()
    }

    fn job(&self, id: TaskId) -> Option<&Job> {
        if let Role::Steps(job) = &self.model.tasks[id].role { Some(job) } else { None }
    }

    /// The task that loses most to a cause. A caller's time includes its callees', so on a tie the deeper one counts.
    fn sufferer(&self, tasks: impl IntoIterator<Item = TaskId>, cause: Cause) -> Option<TaskId> {
        let can_suffer = |&id: &TaskId| {
            let task = &self.model.tasks[id];
            let workload = &self.model.workloads[task.workload];
            match cause {
                Cause::ClientLimiter => workload.clients[task.client].limiter.is_some() && !task.requests().is_empty(),
                Cause::CfsThrottled => self.outcome.workloads[task.workload].cpu.nr_throttled.0 > 0.0,
                Cause::RunQueue => workload.cpu.is_some(),
                _ => self.job(id).is_some_and(|job| job.workers.is_some() || job.batch.is_some()),
            }
        };
        let lost = |id: TaskId| tail_ms(&self.outcome.tasks[id], cause) + ms(&self.outcome.tasks[id].causes(), cause);
        let sufferers = tasks.into_iter().filter(can_suffer).filter(|&id| lost(id) > 0.0);
        sufferers.max_by(|&a, &b| lost(a).total_cmp(&lost(b)))
    }

    /// Of the limited levels that a task uses, the one that refuses most if the task had 429s, or else queues longest.
    fn full_level(&self, id: TaskId) -> Option<Bottleneck> {
        let was_refused = self.refusals(id) > 0.0;
        let pressure = |name: &String| {
            let level = &self.outcome.levels[name];
            (if was_refused { level.rejected.total() } else { 0.0 }, level.wait_ms.mean.unwrap_or_default())
        };
        let used = self.model.call_tree(id).into_iter().flat_map(|task| &self.outcome.tasks[task].levels);
        let limited = used.filter(|&name| self.outcome.levels[name].limit_seats.is_some());
        let level = limited.max_by(|a, b| pressure(a).partial_cmp(&pressure(b)).expect("figures are numbers"))?;
        if was_refused && self.outcome.levels[level].rejected.total() == 0.0 {
            // The 429s came from a server that was still filling its caches.
            return self.outage(id);
        }
        let holders =
            Holdings::of_level(self.outcome, level).among(|task| self.could_delay(task, id)).largest(|_| true);
        let main_holder = holders.first().and_then(|holder| self.outcome.tasks.get_index_of(&holder.task));
        Some(Bottleneck::Level {
            level: level.clone(),
            rejected: self.outcome.levels[level].rejected.total(),
            stall: main_holder.and_then(|holder| self.stall(holder)),
            holders,
        })
    }

    fn could_delay(&self, task: TaskId, victim: TaskId) -> bool {
        task == victim || self.activity[task].could_delay(self.activity[victim])
    }

    /// The wait, if there is one, on which a task's requests spend most of the time for which they hold seats.
    fn stall(&self, id: TaskId) -> Option<Stall> {
        let (cause, share) = main_cause(&server_time(&self.outcome.tasks[id]))?;
        let container = self.starved_webhook(id).filter(|_| cause == Cause::ServerWebhook).map(Box::new);
        let is_stall =
            !is_work(cause) || cause == Cause::Transfer || cause == Cause::ServerWait && self.slow_etcd(id).is_some();
        (is_stall && share > 0.5).then_some(Stall { cause, share, container })
    }

    fn server_cpu(&self, victims: &[TaskId]) -> Bottleneck {
        let server = &self.outcome.apiserver;
        let all_cpu_ms = self.server_cpu_ms.iter().sum();
        let holders = Holdings::of_server(self.outcome)
            .among(|task| victims.iter().any(|&victim| self.could_delay(task, victim)))
            .largest(|task| share(self.server_cpu_ms[task], all_cpu_ms) >= LEAST_CPU_SHARE);
        let (busiest, has_neighbours) = (self.busiest_instance(), !self.model.apiserver.neighbours.is_empty());
        Bottleneck::ServerCpu { cpu: server.cpu, instances: server.instances.len(), busiest, has_neighbours, holders }
    }

    fn busiest_instance(&self) -> Option<Usage> {
        let mut actions = self.model.changes.iter().map(|change| &change.action);
        if actions.any(|action| matches!(action, ChangeAction::CpuLimit { of: ContainerRef::Apiserver, .. })) {
            return None;
        }
        let spec = self.model.apiserver.cpu;
        let parallelism = f64::from(spec.procs().min(spec.node_cores));
        let cores = self.outcome.apiserver.cpu.limit_cores.map_or(parallelism, |limit| limit.min(parallelism));
        let used = self.outcome.apiserver.instances.iter().map(|instance| instance.cpu.cpu_cores_used);
        // A container can overdraw its quota by a little.
        Some(Usage { cores, share: share(used.fold(0.0, f64::max), cores).min(1.0) })
    }

    fn container(&self, task: TaskId, cause: Cause) -> Option<Bottleneck> {
        let id = self.model.tasks[task].workload;
        let (workload, outcome) = self.outcome.workloads.get_index(id)?;
        Some(Bottleneck::Container {
            workload: workload.clone(),
            // Each stall leaves a backlog, and the wait behind that backlog counts as time in the run queue.
            throttled: cause == Cause::CfsThrottled || outcome.cpu.throttled_share() >= 0.5,
            cpu: outcome.cpu,
            parallelism: outcome.cpu.gomaxprocs?.0.min(self.model.workloads[id].cpu?.node_cores.into()),
            has_neighbours: !self.model.workloads[id].neighbours.is_empty(),
        })
    }

    /// The webhooks that admit a write of a task, or of a task that it calls.
    fn webhooks(&self, id: TaskId) -> Vec<&'a Webhook> {
        let model = self.model;
        let requests = model.call_tree(id).into_iter().flat_map(|task| model.tasks[task].requests());
        requests.flat_map(|request| model.webhooks_for(request)).map(|(_, hook)| hook).collect()
    }

    /// The container of one of a task's webhooks, if that container is short of CPU.
    fn starved_webhook(&self, id: TaskId) -> Option<Bottleneck> {
        let short_of = |cause| {
            let server = self.sufferer(self.webhooks(id).iter().map(|hook| hook.task), cause)?;
            let outcome = &self.outcome.tasks[server];
            let is_notable = [&outcome.slowest_ms, &outcome.failed_ms].iter().any(|it| share_of(it, cause) >= NOTABLE);
            self.container(server, cause).filter(|_| is_notable)
        };
        short_of(Cause::CfsThrottled).or_else(|| short_of(Cause::RunQueue))
    }

    fn limiter(&self, id: TaskId) -> Option<Bottleneck> {
        let task = &self.model.tasks[id];
        let workload = &self.model.workloads[task.workload];
        let is_shared = task.client == 0 || workload.clients[task.client].shares_buckets;
        let owner = if is_shared { dotted_key(["workload", &workload.name]) } else { self.task_key(id)? };
        let qps = workload.clients[task.client].limiter?.qps;
        Some(Bottleneck::Limiter { key: format!("{owner}.client.qps"), qps })
    }

    /// Whether the wait to start is no longer than a batch takes to close, and so is not a wait for a worker.
    fn batching(&self, id: TaskId, operations: Operations) -> Option<Bottleneck> {
        let job = self.job(id)?;
        let batch = job.batch?;
        let filled = batch.quiet.zip(batch.max_items).map(|(quiet, items)| quiet.as_millis() * f64::from(items));
        let closes_within = batch.max_age.map(|age| age.as_millis()).or(filled).unwrap_or(f64::INFINITY);
        let causes = operations.causes(&self.outcome.tasks[id]);
        let queued = ms(&causes, Cause::WorkerQueue);
        let working = causes.values().sum::<f64>() - queued;
        let is_batching = job.workers.is_none() || (working < queued && queued <= closes_within + working);
        is_batching.then(|| Bottleneck::Batching { task: self.model.tasks[id].name.clone() })
    }

    fn workers(&self, id: TaskId) -> Option<Bottleneck> {
        Some(Bottleneck::Workers {
            task: self.model.tasks[id].name.clone(),
            key: format!("{}.workers", self.task_key(id)?),
            workers: self.job(id)?.workers?,
        })
    }

    /// Of a task and those that it calls, the one whose `shed` is `suspect` and refused the most.
    fn shedder(&self, id: TaskId, suspect: impl Fn(Shed) -> bool) -> Option<Bottleneck> {
        let sheds = |&task: &TaskId| self.job(task).and_then(|job| job.shed).is_some_and(&suspect);
        let refused = |task: TaskId| self.outcome.tasks[task].rejected.0;
        let task =
            self.model.call_tree(id).into_iter().filter(sheds).max_by(|&a, &b| refused(a).total_cmp(&refused(b)))?;
        Some(Bottleneck::Shedding { task: self.model.tasks[task].name.clone() })
    }

    /// The scenario's key for a task with steps.
    fn task_key(&self, id: TaskId) -> Option<String> {
        let task = &self.model.tasks[id];
        let workload = &self.model.workloads[task.workload].name;
        let name = self.job(id).and(task.name.get(workload.len() + 1..))?;
        Some(dotted_key(["workload", workload, "task", name]))
    }

    /// An apiserver that was down while a task that calls it was active.
    fn outage(&self, id: TaskId) -> Option<Bottleneck> {
        let instances = self.model.apiserver.weights.len();
        // While the only instance is down, a call fails without an attempt that any server could count.
        let has_called = |task: TaskId| {
            self.outcome.tasks[task].attempts.0 > 0.0
                || (instances == 1 && !self.model.tasks[task].requests().is_empty())
        };
        let calls_server = self.model.call_tree(id).into_iter().any(has_called);
        let mut outages = self.model.changes.iter().filter_map(|change| match change.action {
            ChangeAction::StopApiserver { down, .. } => {
                let from = change.at.as_secs();
                // The clients of a lost instance move to another at once.
                Some(Span { from, until: from + down.map_or(0.0, |down| down.as_secs()) })
            }
            _ => None,
        });
        let met_one = calls_server && outages.any(|outage| outage.overlaps(self.activity[id].busy()));
        self.killed_server().filter(|_| calls_server).or(met_one.then_some(Bottleneck::Outage { instances }))
    }

    fn restarts(&self, id: TaskId) -> Option<Bottleneck> {
        let strict_webhooks = self.webhooks(id).into_iter().filter(|hook| !hook.fail_open).map(|hook| hook.task);
        let needed = self.model.call_tree(id).into_iter().chain(strict_webhooks);
        let mut workloads = needed.filter_map(|task| self.outcome.workloads.get_index(self.model.tasks[task].workload));
        let (workload, outcome) = workloads.find(|(_, outcome)| outcome.restarts.0 > 0.0)?;
        self.killed_workload(workload)
            .or(Some(Bottleneck::Restarts { workload: workload.clone(), restarts: outcome.restarts.0 }))
    }
}

/// Whether a lease was lost although no renewal failed, and even the slowest was a small part of the gap between two.
fn lease_ran_out_between_renewals(task: &TaskOutcome) -> bool {
    let slowest_s = task.latency_ms.max.unwrap_or_default() / 1e3;
    task.failed() == 0.0
        && task.lease.is_some_and(|lease| lease.lost.0 > 0.0 && slowest_s < NOTABLE * lease.longest_gap_s)
}

/// The time that a cause took in a slow operation and in a failed one.
fn tail_ms(task: &TaskOutcome, cause: Cause) -> f64 {
    ms(&task.slowest_ms, cause) + ms(&task.failed_ms, cause)
}
