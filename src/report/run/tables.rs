//! The tables of a run. One that has nothing to say has no rows.

use std::collections::BTreeSet;

use super::brevity::{Brevity, USUAL};
use super::ranking;
use crate::measure::{Causes, Outcome, Rejections, main_cause, share};
use crate::report::format::{cause_name, relative_margin, server_name, throttled_periods};
use crate::report::{Table, Tone};
use crate::study::Summary;
use crate::units::{ABSENT, bytes, millis, number, percent, seconds, whole_percent};

pub(super) const CLIENTS: &str = "Clients: latency of the operations that succeeded, waits and retries included";
pub(super) const LEVELS: &str = "Priority levels with traffic: nominal, limit and in use are seats on one apiserver";
pub(super) const SLI: &str = "API latency SLI: it leaves out queue waits, webhooks and 429s, so clients may see worse";

/// Each with its heading.
pub(super) fn all(summary: &Summary, brevity: Brevity) -> [(&'static str, Table); 12] {
    let outcome = &summary.mean;
    let tasks = ranking::tasks(outcome, brevity.clients.min(USUAL.clients));
    let missed: BTreeSet<_> = outcome.misses.iter().map(|miss| miss.subject.as_str()).collect();
    [
        (CLIENTS, clients(summary, &tasks, &missed)),
        ("Failures", failures(outcome, &tasks)),
        ("Informers", informers(outcome)),
        ("Leases", leases(outcome)),
        ("Caches", caches(outcome)),
        (LEVELS, levels(outcome, brevity.rows.min(USUAL.rows))),
        ("CPU: limit and GOMAXPROCS are per replica, and cores used is the sum of all replicas", cpu(outcome)),
        ("Memory: the peak of the fullest container, and what it was made of", memory(outcome)),
        ("etcd was slow", etcd(outcome)),
        ("Restarts", restarts(outcome)),
        ("Apiserver instances", instances(outcome)),
        (SLI, sli(outcome)),
    ]
}

/// Bad news outranks a doubt.
fn tone(bad: bool, doubtful: bool) -> Tone {
    match (bad, doubtful) {
        (true, _) => Tone::Bad,
        (_, true) => Tone::Doubtful,
        _ => Tone::Plain,
    }
}

fn clients(summary: &Summary, tasks: &[&str], missed: &BTreeSet<&str>) -> Table {
    let mut table = Table::new(["task", "count", "failed", "429s", "p50", "p99", "main cause", "objective"]);
    for &name in tasks {
        let task = &summary.mean.tasks[name];
        let latency = |percentile: &str, ms: Option<f64>| {
            millis(ms) + &relative_margin(summary.margin(&["tasks", name, "latency_ms", percentile]), ms)
        };
        let is_missed = missed.contains(name);
        let objective = match task.has_objective {
            false => "none".into(),
            true if task.started.0 == 0.0 && !is_missed => "idle".into(),
            true => judgement(!is_missed),
        };
        let cells = [
            name.into(),
            number(task.started.0),
            percent((task.started.0 > 0.0).then(|| task.failed_share())),
            percent((task.attempts.0 > 0.0).then(|| task.throttled_share())),
            latency("p50", task.latency_ms.p50),
            latency("p99", task.latency_ms.p99),
            cause(&task.causes()),
            objective,
        ];
        table.toned_row(tone(is_missed, task.failed() + task.throttled.0 > 0.0), cells);
    }
    table
}

fn judgement(met: bool) -> String {
    if met { "met" } else { "MISSED" }.into()
}

fn cause(causes: &Causes) -> String {
    main_cause(causes).map_or(ABSENT.into(), |(cause, share)| format!("{} {}", cause_name(cause), whole_percent(share)))
}

fn failures(outcome: &Outcome, tasks: &[&str]) -> Table {
    let mut table = Table::new(["task", "rejected", "timed out", "errored", "unfinished", "mean time", "main cause"]);
    let tasks = tasks.iter().map(|&name| (name, &outcome.tasks[name]));
    for (name, task) in tasks.filter(|(_, task)| task.failed() > 0.0) {
        let counts = [task.rejected, task.timed_out, task.errored, task.unfinished].map(|count| number(count.0));
        let time = [millis(task.failed_ms.values().copied().reduce(|a, b| a + b)), cause(&task.failed_ms)];
        table.row([name.into()].into_iter().chain(counts).chain(time));
    }
    table
}

fn informers(outcome: &Outcome) -> Table {
    let mut table = Table::new(["informer", "syncs", "longest without a cache", "unsynced at the end"]);
    let informers = outcome.tasks.iter().filter_map(|(name, task)| Some((name, task.informer?)));
    for (name, informer) in informers.filter(|(_, informer)| informer.syncs.0 + informer.unsynced.0 > 0.0) {
        let longest = seconds(informer.all_synced_after_s.unwrap_or(f64::INFINITY));
        let cells = [name.clone(), number(informer.syncs.0), longest, number(informer.unsynced.0)];
        table.toned_row(tone(informer.unsynced.0 > 0.0, false), cells);
    }
    table
}

fn leases(outcome: &Outcome) -> Table {
    let mut table = Table::new(["lease", "lost", "first lost at", "longest between renewals"]);
    for (name, lease) in outcome.tasks.iter().filter_map(|(name, task)| Some((name, task.lease?))) {
        let cells = [name.clone(), number(lease.lost.0), seconds(lease.first_lost_at_s), seconds(lease.longest_gap_s)];
        table.toned_row(tone(lease.lost.0 > 0.0, false), cells);
    }
    table
}

fn caches(outcome: &Outcome) -> Table {
    let mut table = Table::new(["task", "lookups", "hits"]);
    for (name, cache) in outcome.tasks.iter().filter_map(|(name, task)| Some((name, task.cache?))) {
        let lookups = cache.hits.0 + cache.misses.0;
        table.row([name.clone(), number(lookups), percent(share(cache.hits.0, lookups))]);
    }
    table
}

fn levels(outcome: &Outcome, room: usize) -> Table {
    let mut table = Table::new(["level", "nominal", "limit", "in use", "dispatched", "mean wait", "p99 wait", "429s"]);
    for name in ranking::levels(outcome, room) {
        let level = &outcome.levels[name];
        let limit = match level.limit_seats.map(|range| [range.min, range.max].map(|seats| number(seats.0.round()))) {
            None => "∞".into(),
            Some([min, max]) if min == max => min,
            Some([min, max]) => format!("{min}-{max}"),
        };
        let cells = [
            name.into(),
            number(level.nominal_seats.0),
            limit,
            number((level.seats_in_use * 100.0).round() / 100.0),
            number(level.dispatched.0),
            millis(level.wait_ms.mean),
            millis(level.wait_ms.p99),
            rejections(&level.rejected),
        ];
        table.toned_row(tone(false, level.rejected.total() > 0.0), cells);
    }
    table
}

/// The count, and its reason.
fn rejections(rejected: &Rejections) -> String {
    let mut reasons: Vec<_> = super::by_reason(rejected).into_iter().filter(|(_, count)| *count > 0.0).collect();
    reasons.sort_by(|a, b| b.1.total_cmp(&a.1));
    match reasons[..] {
        [] => "0".into(),
        [(only, count)] => format!("{} {only}", number(count)),
        [(main, _), ..] => format!("{} mostly {main}", number(rejected.total())),
    }
}

/// The share of throttled periods at which the usual alert, CPUThrottlingHigh, fires.
const THROTTLING_ALERT: f64 = 0.25;

fn cpu(outcome: &Outcome) -> Table {
    let mut table = Table::new(["container", "replicas", "limit", "GOMAXPROCS", "cores used", "throttled periods"]);
    let server = (server_name(outcome), outcome.apiserver.instances.len() as f64, outcome.apiserver.cpu);
    let workloads = outcome.workloads.iter().map(|(name, workload)| (name.as_str(), workload.replicas.0, workload.cpu));
    let called = outcome.tasks.values().any(|task| task.attempts.0 > 0.0);
    for (name, replicas, cpu) in called.then_some(server).into_iter().chain(workloads) {
        let Some(gomaxprocs) = cpu.gomaxprocs else { continue };
        let limit = number(cpu.limit_cores.unwrap_or(f64::INFINITY));
        let used = number(cpu.cpu_cores_used);
        let cells = [name.into(), number(replicas), limit, number(gomaxprocs.0), used, throttled_periods(&cpu)];
        table.toned_row(tone(false, cpu.throttled_share() > THROTTLING_ALERT), cells);
    }
    table
}

fn memory(outcome: &Outcome) -> Table {
    let header = ["container", "limit", "at rest", "peak", "objects", "watches", "lists", "garbage", "kills"];
    let mut table = Table::new(header);
    let called = outcome.tasks.values().any(|task| task.attempts.0 > 0.0);
    let workloads = outcome.workloads.iter().filter_map(|(name, workload)| Some((name.as_str(), workload.memory?)));
    for (name, memory) in
        called.then_some((server_name(outcome), outcome.apiserver.memory)).into_iter().chain(workloads)
    {
        let (parts, limit) =
            (memory.peak_memory_parts, memory.memory_limit_bytes.map_or(f64::INFINITY, |limit| limit.0));
        let totals = [limit, memory.rest_memory_bytes.0, memory.peak_memory_bytes.0];
        let sizes =
            totals.into_iter().chain([parts.objects, parts.watches + parts.history, parts.lists, parts.garbage]);
        let cells = [name.into()].into_iter().chain(sizes.map(bytes)).chain([number(memory.oom_kills.0)]);
        table.toned_row(tone(memory.oom_kills.0 > 0.0, memory.has_unbounded_peak()), cells);
    }
    table
}

fn etcd(Outcome { etcd, .. }: &Outcome) -> Table {
    let mut table = Table::new(["calls", "mean time", "longest", "timed out", "database"]);
    if etcd.was_slow() {
        let times = [etcd.mean_ms, etcd.longest_ms].map(millis);
        let cells = [number(etcd.calls.0)]
            .into_iter()
            .chain(times)
            .chain([number(etcd.timed_out.0), bytes(etcd.database_bytes.0)]);
        table.toned_row(tone(etcd.timed_out.0 > 0.0, true), cells);
    }
    table
}

fn restarts(outcome: &Outcome) -> Table {
    let mut table = Table::new(["workload", "restarts"]);
    for (name, workload) in outcome.workloads.iter().filter(|(_, workload)| workload.restarts.0 > 0.0) {
        table.row([name.clone(), number(workload.restarts.0)]);
    }
    table
}

fn instances(outcome: &Outcome) -> Table {
    let mut table = Table::new(["instance", "attempts", "429s", "cores used", "throttled periods", "peak memory"]);
    let instances = &outcome.apiserver.instances;
    for (index, instance) in instances.iter().enumerate().filter(|_| instances.len() > 1) {
        table.row([
            index.to_string(),
            number(instance.attempts.0),
            number(instance.rejected.0),
            number(instance.cpu.cpu_cores_used),
            throttled_periods(&instance.cpu),
            bytes(instance.memory.peak_memory_bytes.0),
        ]);
    }
    table
}

fn sli(outcome: &Outcome) -> Table {
    let mut table = Table::new(["call", "count", "SLI p99", "windowed", "server p99", "threshold", "SLO"]);
    for row in &outcome.sli {
        let [simple, windowed, server] = [row.p99_s, row.windowed_p99_s, row.server_p99_s].map(seconds);
        let cells =
            [row.call(), number(row.count.0), simple, windowed, server, seconds(row.threshold_s), judgement(row.met)];
        table.toned_row(tone(!row.met, row.server_p99_s > Some(row.threshold_s)), cells);
    }
    table
}
