//! Why objectives were missed, in words, and the command to try next.

use std::iter::once;

use serde::Serialize;

use super::Report;
use super::format::shell_word;
use crate::measure::{Cause, CpuOutcome, EtcdOutcome, MemoryOutcome};
use crate::source::listed;
use crate::study::{Bottleneck, Diagnosis, Evidence, Holder, Operations, Stall, Usage};
use crate::units::{bytes, counted, millis, number, percent, whole_percent};

/// A terminal shows this many bottlenecks. The JSON has all.
const MOST_SHOWN: usize = 4;

#[derive(Clone, Debug, Serialize)]
pub struct Explained {
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    pub explanation: String,
    /// A shell command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

/// A result's JSON, with the field `diagnosis` added.
#[derive(Serialize)]
pub struct Diagnosed<'a, T> {
    #[serde(flatten)]
    pub result: &'a T,
    pub diagnosis: &'a [Explained],
}

/// `arguments` names the scenario and its overrides, as a shell takes them. Without it no command is suggested.
pub fn explain(diagnoses: &[Diagnosis], arguments: Option<&str>) -> Vec<Explained> {
    let one = |(index, diagnosis): (usize, &Diagnosis)| Explained {
        explanation: explanation(diagnosis),
        next: arguments.and_then(|arguments| {
            let look = || (index == 0).then(|| format!("throttlesim run {arguments} --report report.html"));
            next(&diagnosis.bottleneck, arguments).or_else(look)
        }),
        diagnosis: diagnosis.clone(),
    };
    diagnoses.iter().enumerate().map(one).collect()
}

/// Adds nothing if nothing was missed.
pub fn add(report: &mut Report, heading: &str, explained: &[Explained]) {
    let shown = &explained[..explained.len().min(MOST_SHOWN)];
    report.titled_list(heading, &Vec::from_iter(shown.iter().map(|one| one.explanation.clone())));
    let commands: indexmap::IndexSet<_> = shown.iter().filter_map(|one| one.next.as_deref()).collect();
    if !commands.is_empty() {
        report.paragraph("Try next:").code(Vec::from_iter(commands).join("\n"));
    }
}

/// The bottleneck, the evidence for it, and then what is known of its causes.
fn explanation(Diagnosis { subjects, evidence, bottleneck }: &Diagnosis) -> String {
    let evidence = evidence.map(|evidence| where_time_went(&subjects[0], evidence));
    let mut sentences = describe(bottleneck);
    sentences.splice(1..1, evidence);
    format!("{}: {}", listed(subjects).unwrap_or_default(), sentences.join(" "))
}

fn where_time_went(task: &str, Evidence { operations, cause, share, once_started }: Evidence) -> String {
    let which = match operations {
        Operations::Failed => "failed",
        Operations::Slowest => "slowest",
        Operations::All => "successful",
    };
    let (share, activity) = (whole_percent(share), activity(cause));
    if once_started {
        format!("The {which} operations of `{task}` started late, and then spent {share} of their time {activity}.")
    } else {
        format!("The {which} operations of `{task}` spent {share} of their time {activity}.")
    }
}

/// Completes "they spent their time…".
fn activity(cause: Cause) -> &'static str {
    match cause {
        Cause::WorkerQueue => "waiting to start",
        Cause::Cpu => "running on the CPU",
        Cause::RunQueue => "waiting for their turn on the CPU",
        Cause::CfsThrottled => "stopped by CPU throttling",
        Cause::Wait => "pausing",
        Cause::ClientLimiter => "waiting for the client's rate limiter",
        Cause::ApfQueue => "waiting in APF's queues",
        Cause::RetryBackoff => "waiting to try again",
        Cause::ServerCpu => "running on the apiserver's CPU",
        Cause::ServerRunQueue => "waiting for the apiserver's CPU",
        Cause::ServerCfsThrottled => "stopped by CPU throttling of the apiserver",
        Cause::ServerWait => "in the apiserver, waiting for etcd",
        Cause::ServerWebhook => "waiting for admission webhooks",
        Cause::Refusal => "being turned away",
        Cause::Transfer => "waiting for the client to read the answer",
    }
}

/// Whole sentences, of which the first names the bottleneck.
fn describe(bottleneck: &Bottleneck) -> Vec<String> {
    let sentence = match bottleneck {
        Bottleneck::Level { level, rejected, holders, stall } => {
            // A mean over several runs can be less than one request.
            let refused = (*rejected > 0.0).then(|| format!(" and refused {}", counted(rejected.ceil(), "request")));
            let full = format!("Priority level `{level}` ran out of seats{}.", refused.unwrap_or_default());
            let stalled = stall.iter().zip(holders).flat_map(|(stall, holder)| stalled(holder, stall));
            return once(full).chain(holding(holders)).chain(stalled).collect();
        }
        Bottleneck::ServerCpu { cpu, instances, busiest, has_neighbours, holders } => {
            let throttled = (cpu.throttled_share() >= 0.01).then(|| {
                format!("The apiserver was throttled in {} of its CFS periods.", percent(cpu.throttled_share()))
            });
            let shortage =
                if *has_neighbours { shares_node("The apiserver") } else { server_cpu(*busiest, *instances) };
            return once(shortage).chain(throttled).chain(holding(holders)).collect();
        }
        Bottleneck::ListBytes { holders } => {
            let large = "The LISTs that APF let run at the same time added up to too many bytes.".into();
            return once(large).chain(holding(holders)).collect();
        }
        Bottleneck::Memory { workload, memory, holders } => {
            return out_of_memory(workload.as_deref(), memory).into_iter().chain(holding(holders)).collect();
        }
        Bottleneck::Etcd { etcd } => return slow_etcd(etcd),
        Bottleneck::Container { workload, throttled: true, cpu, parallelism, .. } => {
            return throttled(workload, cpu, *parallelism);
        }
        Bottleneck::Container { workload, has_neighbours: true, .. } => shares_node(&format!("`{workload}`")),
        Bottleneck::Container { workload, cpu, parallelism, .. } => {
            let bound = match cpu.gomaxprocs {
                Some(procs) if procs.0 > *parallelism => format!("its node has {}", counted(*parallelism, "core")),
                _ => format!("its GOMAXPROCS is {}", number(*parallelism)),
            };
            format!("`{workload}` had more goroutines ready than it could run at once: {bound}.")
        }
        Bottleneck::Limiter { qps, .. } => {
            format!(
                "The client's own rate limit of {} a second held its calls back, before they reached APF.",
                counted(*qps, "request")
            )
        }
        Bottleneck::Workers { task, workers, .. } => {
            let workers = counted((*workers).into(), "worker");
            format!("Operations queued for a free worker of `{task}`, which has {workers} in each replica.")
        }
        Bottleneck::Batching { task } => format!("Arrivals waited for the `batch` of `{task}` to close."),
        Bottleneck::Webhook => {
            "Admission webhooks delayed or denied the requests. The SLI leaves out the time in webhooks.".into()
        }
        Bottleneck::Shedding { task } => {
            format!("The `shed` setting of `{task}` refused or delayed the work.")
        }
        Bottleneck::Outage { .. } => "An apiserver went down, and calls failed until it was ready again.".into(),
        Bottleneck::Restarts { workload, restarts } => {
            let times = if *restarts <= 1.0 { String::new() } else { format!(" {}", counted(*restarts, "time")) };
            format!("`{workload}` restarted{times}, and work that needed it was lost or had to wait.")
        }
        Bottleneck::Stopped => "The run stopped early, and operations still in progress count as failed.".into(),
        Bottleneck::Unfinished => {
            "Operations were still in progress when the run ended, and count as failed. Lengthen `drain`.".into()
        }
        Bottleneck::Work => "No queue or limit stands out: the work itself takes this long.".into(),
        Bottleneck::Unclear => "The figures point at no single cause.".into(),
    };
    vec![sentence]
}

fn out_of_memory(workload: Option<&str>, memory: &MemoryOutcome) -> [String; 2] {
    let who = workload.map_or("The apiserver".into(), |name| format!("`{name}`"));
    let (rest, limit) = (memory.rest_memory_bytes, memory.memory_limit_bytes);
    let why = if Some(rest) > limit {
        format!("It needs {} even at rest, so only a higher limit or fewer objects can help.", bytes(rest.0))
    } else {
        format!("It needs {} at rest, and lists took the remainder.", bytes(rest.0))
    };
    [format!("{who} ran out of memory, and was killed at its limit of {}.", bytes(limit.map(|limit| limit.0))), why]
}

fn slow_etcd(etcd: &EtcdOutcome) -> Vec<String> {
    let slow = format!(
        "etcd was slow: its calls took {} on average, and up to {}.",
        millis(etcd.mean_ms),
        millis(etcd.longest_ms)
    );
    let lost =
        (etcd.timed_out.0 > 0.0).then(|| format!("It gave up on {}.", counted(etcd.timed_out.0.ceil(), "write")));
    let remedy = "No priority level can help, because every write waits for the same disks.".into();
    once(slow).chain(lost).chain([remedy]).collect()
}

fn holding(holders: &[Holder]) -> Option<String> {
    let (first, others) = holders.split_first()?;
    let others = listed(others.iter().map(|holder| format!("`{}` held {}", holder.task, percent(holder.share))));
    let others = others.map_or(String::new(), |others| format!(", while {others}"));
    Some(format!("`{}` held {} of the occupied seats{others}.", first.task, percent(first.share)))
}

fn stalled(holder: &Holder, Stall { cause, share, container }: &Stall) -> Vec<String> {
    let (task, share, activity) = (&holder.task, whole_percent(*share), activity(*cause));
    let waits = format!("Once they had seats, the requests of `{task}` spent {share} of their time {activity}.");
    once(waits).chain(container.iter().flat_map(|container| describe(container))).collect()
}

fn shares_node(container: &str) -> String {
    format!("{container} was short of CPU on a node that it shares, where its CPU request sets its part of the cores.")
}

fn server_cpu(busiest: Option<Usage>, instances: usize) -> String {
    let Some(usage) = busiest else { return "Requests that had seats waited for the apiserver's CPU.".into() };
    let who = if instances > 1 { "the busiest instance" } else { "it" };
    let used = format!("{} of its {}", whole_percent(usage.share.max(0.01)), counted(usage.cores, "core"));
    if usage.is_saturated() {
        format!("APF let in more work than the apiserver has CPU for: on average, {who} used {used}.")
    } else {
        format!("The apiserver was short of CPU at times, although on average {who} used only {used}.")
    }
}

fn throttled(workload: &str, cpu: &CpuOutcome, parallelism: f64) -> Vec<String> {
    let limit = cpu.limit_cores.map_or(String::new(), |limit| format!(" of {}", counted(limit, "core")));
    let share = percent(cpu.throttled_share());
    let reached = format!("`{workload}` reached its CPU limit{limit} and was throttled in {share} of its CFS periods.");
    let outruns = cpu.limit_cores.is_some_and(|limit| parallelism > limit.ceil());
    let early = outruns.then(|| {
        format!(
            "`{workload}` runs up to {} threads at once, which can use up a period's quota early.",
            number(parallelism)
        )
    });
    once(reached).chain(early).collect()
}

/// The command that looks for a remedy, if there is one.
fn next(bottleneck: &Bottleneck, arguments: &str) -> Option<String> {
    let sweep = |key: &str, now: f64| {
        let values = [1.0, 2.0, 4.0, 8.0].map(|factor| (now * factor).to_string()).join(",");
        format!("throttlesim sweep {arguments} --vary {}", shell_word(&format!("{key}={values}")))
    };
    Some(match bottleneck {
        Bottleneck::Level { .. }
        | Bottleneck::ServerCpu { .. }
        | Bottleneck::ListBytes { .. }
        | Bottleneck::Container { .. } => format!("throttlesim tune {arguments}"),
        Bottleneck::Memory { workload: None, holders, .. } if !holders.is_empty() => {
            format!("throttlesim tune {arguments}")
        }
        Bottleneck::Memory { workload: None, .. } => format!("throttlesim size {arguments}"),
        Bottleneck::Limiter { key, qps } => sweep(key, *qps),
        Bottleneck::Workers { key, workers, .. } => sweep(key, (*workers).into()),
        Bottleneck::Outage { instances: 1 } => sweep("apiserver.replicas", 1.0),
        _ => return None,
    })
}
