//! Turns the tallies of a finished run into its result.

mod cpu_timelines;
mod snapshots;

use std::cmp::Reverse;
use std::collections::BTreeMap;

pub(super) use self::cpu_timelines::record_cpu_timelines;
pub(super) use self::snapshots::snapshot;
use super::apiserver::Apiserver;
use super::context::Context;
use super::meters::{CpuReading, InstanceTally, Tallies};
use super::plan::{Instruction, Plan, RolePlan, TaskPlan};
use crate::cpu::CpuStats;
use crate::engine::Time;
use crate::judge::{self, Evidence};
use crate::measure::sli::last_scrape;
use crate::measure::{
    ApiserverOutcome, CallTimes, CpuOutcome, Detail, EtcdOutcome, FORMAT, InformerOutcome, InstanceOutcome,
    MemoryOutcome, Outcome, SliRow, TaskOutcome, VERSION, WorkloadOutcome, share,
};
use crate::model::{Workload, WorkloadId};

/// The owners must have closed their books.
pub(super) fn outcome(plan: &Plan, seed: u64, apiserver: &Apiserver, mut cx: Context) -> Outcome {
    let (model, now, stop) = (plan.model, cx.now(), cx.stopped());
    let (mut tallies, timelines) = cx.meters.finish();
    add_call_times(plan, &mut tallies);
    let level_names = apiserver.level_names();
    let task_names = || model.tasks.iter().map(|task| task.name.clone());
    let (sli, slow_calls) = sli(plan, &tallies, now);
    let observed = observed_nanos(&tallies);
    let mut outcome = Outcome {
        format: FORMAT,
        throttlesim_version: Some(VERSION.into()),
        title: model.title.clone(),
        seed,
        duration_s: model.duration.as_secs(),
        tasks: task_names().zip(plan.tasks.iter().map(|planned| task(planned, &mut tallies, &level_names))).collect(),
        workloads: model
            .workloads
            .iter()
            .enumerate()
            .map(|(id, it)| (it.name.clone(), workload(id, it, &tallies)))
            .collect(),
        apiserver: server(&tallies),
        etcd: etcd(&tallies),
        levels: level_names
            .iter()
            .cloned()
            .zip(tallies.levels.iter_mut().map(|level| level.outcome(observed)))
            .collect(),
        sli,
        ..Outcome::default()
    };
    if let Some(timelines) = timelines {
        outcome.detail = Detail {
            timelines: timelines.finish(task_names(), level_names.into_iter()),
            distributions: task_names().zip(tallies.tasks.iter_mut().map(|task| task.distribution())).collect(),
            cpu_timelines: cpu_timelines::cpu_timelines(model, &mut cx.containers),
            flows: apiserver.flows(),
        };
    }
    let evidence = Evidence {
        stop: stop.map(|stop| (stop, now)),
        tasks: tallies.tasks,
        slow_calls,
        written_bytes: tallies.written_bytes,
        cpu: tallies.workloads.iter().map(|workload| workload.cpu.stats).collect(),
        routes: apiserver.schemas_and_levels(),
        uses_built_in_costs: plan.uses_built_in_costs(),
    };
    judge::conclude(model, evidence, &mut outcome);
    outcome
}

/// The window's length times the number of instances.
fn observed_nanos(tallies: &Tallies) -> f64 {
    (tallies.window_end - Time::ZERO).0 as f64 * tallies.instances.len() as f64
}

/// Sums the sites' tallies for each task and kind of call.
fn add_call_times(plan: &Plan, tallies: &mut Tallies) {
    let mut calls = BTreeMap::new();
    for (site, tally) in plan.sites.iter().zip(tallies.sites.iter()) {
        let Some(key) = site.sli else { continue };
        let times = calls.entry((site.task, key)).or_insert_with(|| CallTimes {
            call: plan.sli_keys[key].to_string(),
            threshold: site.threshold,
            calls: 0,
            slow: 0,
        });
        times.calls += tally.calls;
        times.slow += tally.slow;
    }
    calls.into_iter().for_each(|((task, _), times)| tallies.tasks[task].calls.push(times));
}

fn task(task: &TaskPlan, tallies: &mut Tallies, level_names: &[String]) -> TaskOutcome {
    let observed = observed_nanos(tallies);
    let (tally, informer) = (&mut tallies.tasks[task.id], &tallies.informers[task.id]);
    let mut levels: Vec<_> = tally.attempts_by_level.clone().into_iter().collect();
    levels.sort_by_key(|&(_, attempts)| Reverse(attempts));
    let has_cache = task.program.iter().any(|step| matches!(step, Instruction::LookUp { .. }));
    TaskOutcome {
        levels: levels.into_iter().map(|(level, _)| level_names[level.index()].clone()).collect(),
        seats_in_use: share(tally.seat_time, observed),
        informer: matches!(task.role, RolePlan::Informer(_)).then(|| InformerOutcome {
            syncs: informer.syncs.into(),
            all_synced_after_s: (informer.stale == 0).then(|| informer.longest.as_secs()),
            unsynced: informer.stale.into(),
        }),
        lease: matches!(task.role, RolePlan::Election(_) | RolePlan::NodeLease(_)).then_some(tallies.leases[task.id]),
        probe: task.probe().map(|_| tallies.probes[task.id]),
        cache: has_cache.then_some(tallies.caches[task.id]),
        ..tally.outcome()
    }
}

/// The rows of the SLI. With each goes the call's name, and its share of slow calls in the worst five minutes.
fn sli(plan: &Plan, tallies: &Tallies, now: Time) -> (Vec<SliRow>, Vec<(String, f64)>) {
    let end = last_scrape(now);
    let sorted: BTreeMap<_, _> = plan.sli_keys.iter().zip(&tallies.sli).collect();
    let called = sorted.into_iter().filter(|(_, series)| series.calls() > 0);
    called.map(|(key, series)| (series.row(key, end), (key.to_string(), series.worst_slow_share(end)))).unzip()
}

fn cpu(reading: CpuReading, tallies: &Tallies) -> CpuOutcome {
    CpuOutcome {
        gomaxprocs: reading.procs.map(|procs| u64::from(procs).into()),
        limit_cores: reading.millicores.map(|millicores| f64::from(millicores) / 1e3),
        cpu_cores_used: share(reading.stats.used.as_secs(), tallies.window_end.as_secs()),
        nr_periods: reading.stats.nr_periods.into(),
        nr_throttled: reading.stats.nr_throttled.into(),
        throttled_s: reading.stats.throttled_time.as_secs(),
    }
}

fn workload(id: WorkloadId, workload: &Workload, tallies: &Tallies) -> WorkloadOutcome {
    let tally = &tallies.workloads[id];
    let mut cpu = cpu(tally.cpu, tallies);
    cpu.cpu_cores_used += share(tally.plain_cpu_s, tallies.window_end.as_secs());
    WorkloadOutcome {
        replicas: u64::from(tally.replicas).into(),
        restarts: tally.restarts.into(),
        cpu,
        gc_cycles: workload.cpu.and_then(|cpu| cpu.gc).map(|_| tally.cpu.stats.gc_cycles.into()),
        memory: tally.memory,
    }
}

fn server(tallies: &Tallies) -> ApiserverOutcome {
    let instances = &*tallies.instances;
    let stats = instances.iter().fold(CpuStats::default(), |sum, tally| sum + tally.cpu.stats);
    let instance = |tally: &InstanceTally| InstanceOutcome {
        cpu: cpu(tally.cpu, tallies),
        memory: tally.memory,
        attempts: tally.attempts.into(),
        rejected: tally.rejected.into(),
        peak_list_bytes: tally.peak_list_bytes.into(),
    };
    ApiserverOutcome {
        cpu: cpu(CpuReading { stats, ..instances[0].cpu }, tallies),
        memory: instances.iter().fold(MemoryOutcome::default(), |all, tally| all.with(tally.memory)),
        peak_list_bytes: instances.iter().map(|tally| tally.peak_list_bytes).max().unwrap_or(0).into(),
        instances: instances.iter().map(instance).collect(),
    }
}

/// The judge adds the size of the database.
fn etcd(Tallies { etcd, .. }: &Tallies) -> EtcdOutcome {
    EtcdOutcome {
        calls: (etcd.calls - etcd.timed_out).into(),
        timed_out: etcd.timed_out.into(),
        mean_ms: (etcd.calls > 0).then(|| etcd.total_ms / etcd.calls as f64),
        longest_ms: (etcd.calls > 0).then(|| etcd.longest.as_millis()),
        ..EtcdOutcome::default()
    }
}
