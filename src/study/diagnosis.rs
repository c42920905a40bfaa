//! Why objectives were missed: from where the time of the slowest and the failed operations went, to what held them up.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use serde::Serialize;

use crate::measure::{Cause, Causes, CpuOutcome, Miss, MissKind, Outcome, TaskOutcome, main_cause, share};
use crate::scenario::{ChangeAction, Model, Role, TaskId, dotted_key};

/// A delay is named ahead of the work itself once it is this share of the time.
const NOTABLE: f64 = 0.2;
/// Holders are named down to this share of the seats.
const LEAST_HOLDING: f64 = 0.1;
const MAX_HOLDERS: usize = 3;

/// One bottleneck, and the subjects of the misses that it explains.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Diagnosis {
    pub subjects: Vec<String>,
    /// Of the first subject, if it is a task.
    pub evidence: Option<Evidence>,
    pub bottleneck: Bottleneck,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Evidence {
    pub operations: Operations,
    pub cause: Cause,
    /// Of those operations' time.
    pub share: f64,
    /// They mostly waited for a worker, and `share` is of the time for which they had one.
    pub once_started: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Operations {
    Failed,
    Slowest,
    All,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Bottleneck {
    /// Requests waited for a level's seats, or were refused.
    Level { level: String, rejected: f64, holders: Vec<Holder> },
    /// The requests that had seats shared too little CPU.
    ServerCpu { cpu: CpuOutcome, instances: usize, holders: Vec<Holder> },
    /// Too many LIST answers were being built at once.
    ListBytes { holders: Vec<Holder> },
    /// A container's CPU limit, or its threads.
    Container { workload: String, throttled: bool, cpu: CpuOutcome },
    /// A client-side rate limiter. `key` sets it.
    Limiter { key: String, qps: f64 },
    /// Too few workers. `key` sets their number.
    Workers { key: String, workers: u32 },
    /// An admission webhook that the scenario gives only as a delay, or whose workload is not short of CPU.
    Webhook,
    /// A task refused arrivals itself.
    Shedding,
    /// An apiserver was down.
    Outage { instances: usize },
    /// Its own workload, or one that it calls, was down.
    Restarts { workload: String, restarts: f64 },
    /// The run stopped early, before anything else could stand out.
    Stopped,
    /// Nothing held it up: the work takes that long.
    Work,
}

/// A task, and its share of the seats in use.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Holder {
    pub task: String,
    pub share: f64,
}

/// The gravest first. Empty if every objective was met.
pub fn diagnose(model: &Model, outcome: &Outcome) -> Vec<Diagnosis> {
    let case = Case { model, outcome, holders: holders_by_level(outcome) };
    let (of_slo, is_stopped) = (case.of_slo(), outcome.is_stopped());
    let (mut diagnoses, mut seen) = (IndexMap::new(), BTreeSet::new());
    for miss in outcome.misses.iter().filter(|miss| miss.objective != MissKind::Stopped && seen.insert(&miss.subject)) {
        let (evidence, bottleneck) = match outcome.tasks.get_index_of(&miss.subject) {
            _ if miss.objective == MissKind::MaxListBytes => {
                (None, Bottleneck::ListBytes { holders: case.holders(None) })
            }
            Some(task) => case.of_task(task, miss),
            None => (None, of_slo.clone()),
        };
        // A latency was measured on what finished, so the stop did not cause it.
        let is_slow = miss.objective >= MissKind::CallLatency && miss.observed.is_some();
        let (evidence, bottleneck) = match bottleneck {
            Bottleneck::Work if is_stopped && !is_slow => (None, Bottleneck::Stopped),
            _ => (evidence, bottleneck),
        };
        // Each subject's work is its own.
        let identity = (format!("{bottleneck:?}"), (bottleneck == Bottleneck::Work).then_some(&miss.subject));
        let diagnosis = diagnoses.entry(identity).or_insert(Diagnosis { subjects: Vec::new(), evidence, bottleneck });
        diagnosis.subjects.push(miss.subject.clone());
    }
    diagnoses.into_values().collect()
}

/// Who holds the seats of each level, and under `None` those of the whole server. A task counts under the level that it
/// uses most.
fn holders_by_level(outcome: &Outcome) -> BTreeMap<Option<&String>, Vec<Holder>> {
    let mut users = BTreeMap::<_, Vec<_>>::new();
    for (name, task) in &outcome.tasks {
        for level in task.levels.first().map(Some).into_iter().chain([None]) {
            users.entry(level).or_default().push((name, task.seats_in_use));
        }
    }
    let largest = |tasks: Vec<(&String, f64)>| {
        let all = tasks.iter().map(|(_, seats)| seats).sum();
        let holders = tasks.into_iter().map(|(name, seats)| Holder { task: name.clone(), share: share(seats, all) });
        let mut holders: Vec<_> = holders.filter(|holder| holder.share >= LEAST_HOLDING).collect();
        holders.sort_by(|a, b| b.share.total_cmp(&a.share));
        holders.into_iter().take(MAX_HOLDERS).collect()
    };
    users.into_iter().map(|(level, tasks)| (level, largest(tasks))).collect()
}

struct Case<'a> {
    model: &'a Model,
    outcome: &'a Outcome,
    holders: BTreeMap<Option<&'a String>, Vec<Holder>>,
}

impl Case<'_> {
    fn of_task(&self, id: TaskId, miss: &Miss) -> (Option<Evidence>, Bottleneck) {
        let task = &self.outcome.tasks[id];
        let evidence = evidence(task, miss);
        let mostly =
            |count: f64| evidence.is_none_or(|it| it.operations == Operations::Failed) && 2.0 * count > task.failed();
        let refusing = self.busiest_level(id).filter(|_| self.any_in_tree(id, |task| task.throttled.0 > 0.0));
        let bottleneck = match refusing {
            Some(level) if miss.objective == MissKind::MaxThrottled || mostly(task.rejected.0) => level,
            None if mostly(task.rejected.0) => Bottleneck::Shedding,
            _ => {
                let delayed = evidence.and_then(|evidence| self.behind(id, evidence.cause));
                let lost = mostly(task.errored.0).then(|| self.outage().or_else(|| self.restarts(id))).flatten();
                return match lost {
                    Some(lost) => (None, lost),
                    None => (evidence, delayed.unwrap_or(Bottleneck::Work)),
                };
            }
        };
        (evidence.filter(|it| matches!(it.cause, Cause::ApfQueue | Cause::RetryBackoff)), bottleneck)
    }

    /// What makes a task spend time on this cause.
    fn behind(&self, id: TaskId, cause: Cause) -> Option<Bottleneck> {
        let tree = self.model.call_tree(id);
        match cause {
            Cause::RetryBackoff if !self.any_in_tree(id, |task| task.throttled.0 > 0.0) => self.outage(),
            Cause::ApfQueue | Cause::RetryBackoff => self.busiest_level(id),
            Cause::ServerRunQueue | Cause::ServerCfsThrottled => Some(self.server_cpu()),
            Cause::ServerWebhook => Some(self.webhook()),
            Cause::CfsThrottled | Cause::RunQueue => self.container(self.sufferer(tree, cause)?, cause),
            Cause::ClientLimiter => self.limiter(self.sufferer(tree, cause)?),
            Cause::WorkerQueue => {
                let limited = tree.into_iter().filter(|&task| self.workers(task).is_some());
                self.sufferer(limited, cause).and_then(|task| self.workers(task)).or_else(|| self.restarts(id))
            }
            Cause::Cpu | Cause::Wait | Cause::ServerCpu | Cause::ServerWait => None,
        }
    }

    /// The SLI counts only the time in the server's handler.
    fn of_slo(&self) -> Bottleneck {
        let total = |cause| self.outcome.tasks.values().filter_map(|task| task.slowest_ms.get(&cause)).sum::<f64>();
        let delayed = total(Cause::ServerRunQueue) + total(Cause::ServerCfsThrottled);
        let working = total(Cause::ServerCpu) + total(Cause::ServerWait);
        if working == 0.0 || delayed > NOTABLE * (delayed + working) { self.server_cpu() } else { Bottleneck::Work }
    }

    fn any_in_tree(&self, id: TaskId, test: impl Fn(&TaskOutcome) -> bool) -> bool {
        self.model.call_tree(id).into_iter().any(|task| test(&self.outcome.tasks[task]))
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
                _ => true,
            }
        };
        let lost = |id: TaskId| {
            let task = &self.outcome.tasks[id];
            [&task.slowest_ms, &task.failed_ms].into_iter().filter_map(|causes| causes.get(&cause)).sum::<f64>()
        };
        tasks.into_iter().filter(can_suffer).max_by(|&a, &b| lost(a).total_cmp(&lost(b)))
    }

    /// Of the levels that a task uses, the one that refuses most, or else queues longest.
    fn busiest_level(&self, id: TaskId) -> Option<Bottleneck> {
        let names = self.model.call_tree(id).into_iter().flat_map(|task| &self.outcome.tasks[task].levels);
        let pressure = |name: &&String| {
            let level = &self.outcome.levels[*name];
            (level.rejected.total(), level.wait_ms.p99.unwrap_or_default())
        };
        let level = names.max_by(|a, b| pressure(a).partial_cmp(&pressure(b)).expect("figures are numbers"))?;
        Some(Bottleneck::Level {
            level: level.clone(),
            rejected: pressure(&level).0,
            holders: self.holders(Some(level)),
        })
    }

    fn holders(&self, level: Option<&String>) -> Vec<Holder> {
        self.holders.get(&level).cloned().unwrap_or_default()
    }

    fn server_cpu(&self) -> Bottleneck {
        let server = &self.outcome.apiserver;
        Bottleneck::ServerCpu { cpu: server.cpu, instances: server.instances.len(), holders: self.holders(None) }
    }

    fn container(&self, task: TaskId, cause: Cause) -> Option<Bottleneck> {
        let (workload, outcome) = self.outcome.workloads.get_index(self.model.tasks[task].workload)?;
        Some(Bottleneck::Container {
            workload: workload.clone(),
            throttled: cause == Cause::CfsThrottled,
            cpu: outcome.cpu,
        })
    }

    fn webhook(&self) -> Bottleneck {
        let servers = || self.model.webhooks.iter().map(|webhook| webhook.task);
        let short_of = |cause| {
            let task = self.sufferer(servers(), cause)?;
            let causes = [&self.outcome.tasks[task].slowest_ms, &self.outcome.tasks[task].failed_ms];
            causes.iter().any(|causes| share_of(causes, cause) >= NOTABLE).then(|| self.container(task, cause))?
        };
        short_of(Cause::CfsThrottled).or_else(|| short_of(Cause::RunQueue)).unwrap_or(Bottleneck::Webhook)
    }

    fn limiter(&self, id: TaskId) -> Option<Bottleneck> {
        let task = &self.model.tasks[id];
        let workload = &self.model.workloads[task.workload];
        let owner = if task.client == 0 { dotted_key(["workload", &workload.name]) } else { self.task_key(id)? };
        Some(Bottleneck::Limiter {
            key: format!("{owner}.client.qps"),
            qps: workload.clients[task.client].limiter?.qps,
        })
    }

    fn workers(&self, id: TaskId) -> Option<Bottleneck> {
        let Role::Steps(job) = &self.model.tasks[id].role else { return None };
        Some(Bottleneck::Workers { key: format!("{}.workers", self.task_key(id)?), workers: job.workers? })
    }

    /// The scenario's key for a task with steps.
    fn task_key(&self, id: TaskId) -> Option<String> {
        let task = &self.model.tasks[id];
        let workload = &self.model.workloads[task.workload].name;
        let name = task.name.get(workload.len() + 1..).filter(|_| matches!(task.role, Role::Steps(_)))?;
        Some(dotted_key(["workload", workload, "task", name]))
    }

    fn outage(&self) -> Option<Bottleneck> {
        let stops = self.model.changes.iter().any(|change| matches!(change.action, ChangeAction::StopApiserver { .. }));
        stops.then_some(Bottleneck::Outage { instances: self.model.apiserver.weights.len() })
    }

    fn restarts(&self, id: TaskId) -> Option<Bottleneck> {
        let workloads = self.model.call_tree(id).into_iter().map(|task| self.model.tasks[task].workload);
        let mut outcomes = workloads.filter_map(|workload| self.outcome.workloads.get_index(workload));
        let (workload, outcome) = outcomes.find(|(_, outcome)| outcome.restarts.0 > 0.0)?;
        Some(Bottleneck::Restarts { workload: workload.clone(), restarts: outcome.restarts.0 })
    }
}

/// The operations that a miss is about, and what delayed them most.
fn evidence(task: &TaskOutcome, miss: &Miss) -> Option<Evidence> {
    let by_failure = match miss.objective {
        MissKind::Lease | MissKind::Starved | MissKind::MaxFailed => true,
        _ => miss.observed.is_none() || task.slowest_ms.is_empty(),
    };
    let (operations, mut causes) = match miss.objective {
        _ if by_failure && task.failed() > 0.0 => (Operations::Failed, task.failed_ms.clone()),
        MissKind::P50 | MissKind::P90 | MissKind::Backlog => (Operations::All, task.causes()),
        _ => (Operations::Slowest, task.slowest_ms.clone()),
    };
    let cause = main_delay(&causes).or(main_cause(&causes).map(|(cause, _)| cause))?;
    let once_started = cause != Cause::WorkerQueue && share_of(&causes, Cause::WorkerQueue) >= NOTABLE;
    causes.retain(|&cause, _| !once_started || cause != Cause::WorkerQueue);
    Some(Evidence { operations, cause, share: share_of(&causes, cause), once_started })
}

/// Work waits for a worker because the workers are slow, so what slows them comes first.
fn main_delay(causes: &Causes) -> Option<Cause> {
    let mut active = causes.clone();
    let queued = active.remove(&Cause::WorkerQueue).is_some() && share_of(causes, Cause::WorkerQueue) >= NOTABLE;
    let mut delays = active.clone();
    delays.retain(|cause, _| !matches!(cause, Cause::Cpu | Cause::Wait | Cause::ServerCpu | Cause::ServerWait));
    let delay = main_cause(&delays).map(|(cause, _)| cause).filter(|&cause| share_of(&active, cause) >= NOTABLE);
    delay.or(queued.then_some(Cause::WorkerQueue))
}

fn share_of(causes: &Causes, cause: Cause) -> f64 {
    share(causes.get(&cause).copied().unwrap_or_default(), causes.values().sum())
}
