//! Why objectives were missed, in words, and the command to try next.

use serde::Serialize;

use super::Report;
use super::format::{cause_name, shell_word};
use crate::measure::CpuOutcome;
use crate::source::listed;
use crate::study::{Bottleneck, Diagnosis, Evidence, Holder, Operations};
use crate::units::{counted, number, percent, whole_percent};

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

fn explanation(Diagnosis { subjects, evidence, bottleneck }: &Diagnosis) -> String {
    let evidence = evidence.map_or(String::new(), |Evidence { operations, cause, share, once_started }| {
        let whose = if subjects.len() > 1 { "the first one's" } else { "its" };
        let which = match operations {
            Operations::Failed => "failed operations",
            Operations::Slowest => "slowest operations",
            Operations::All => "operations",
        };
        let rest = if once_started { " once they have a worker, so others wait for one" } else { "" };
        format!("{} takes {} of the time of {whose} {which}{rest}. ", cause_name(cause), whole_percent(share))
    });
    format!("{}: {evidence}{}", listed(subjects).unwrap_or_default(), describe(bottleneck))
}

fn describe(bottleneck: &Bottleneck) -> String {
    match bottleneck {
        Bottleneck::Level { level, rejected, holders } => {
            let refused = if *rejected > 0.0 {
                format!(" and refused {}", counted(rejected.round(), "request"))
            } else {
                String::new()
            };
            format!("Level `{level}` ran out of seats{refused}{}.", holding(holders, "its seats in use"))
        }
        Bottleneck::ServerCpu { cpu, instances, holders } => format!(
            "APF let in more work than the apiserver has CPU for: it {}{}.",
            usage(cpu, *instances as f64),
            holding(holders, "the seats in use")
        ),
        Bottleneck::ListBytes { holders } => {
            format!("APF let too many LISTs run at once{}.", holding(holders, "the seats in use"))
        }
        Bottleneck::Container { workload, throttled: true, cpu } => {
            let threads = cpu.gomaxprocs.map_or(0.0, |procs| procs.0);
            let outruns = cpu.limit_cores.is_some_and(|limit| threads > limit.ceil());
            format!(
                "`{workload}` ran out of quota in {} of its periods, under a CPU limit of {}{}.",
                percent(cpu.throttled_share()),
                number(cpu.limit_cores),
                if outruns { format!(" that its GOMAXPROCS of {threads} can use up early") } else { String::new() }
            )
        }
        Bottleneck::Container { workload, throttled: false, cpu } => format!(
            "Goroutines of `{workload}` waited for a thread, at a GOMAXPROCS of {}.",
            number(cpu.gomaxprocs.map(|procs| procs.0))
        ),
        Bottleneck::Limiter { qps, .. } => {
            format!("It is the client's own rate limit of {} a second, and not APF.", number(*qps))
        }
        Bottleneck::Workers { workers, .. } => {
            format!("Work arrives faster than {} can take it.", counted((*workers).into(), "worker"))
        }
        Bottleneck::Webhook => "Admission webhooks are slow. They hold seats, and the SLI leaves them out.".into(),
        Bottleneck::Shedding => "Its operations were refused by `shed`, and not by APF.".into(),
        Bottleneck::Outage { .. } => "Its calls failed while an apiserver was down.".into(),
        Bottleneck::Restarts { workload, restarts } => {
            format!("`{workload}` restarted {}, and its work was lost or had to wait.", counted(*restarts, "time"))
        }
        Bottleneck::Stopped => "The run stopped early, and operations still in progress count as failed.".into(),
        Bottleneck::Work => "No queue or limit stands out: the work itself takes this long.".into(),
    }
}

fn holding(holders: &[Holder], what: &str) -> String {
    let Some((first, others)) = holders.split_first() else { return String::new() };
    let others = others.iter().map(|holder| format!(", `{}` {}", holder.task, percent(holder.share)));
    format!("; `{}` held {} of {what}{}", first.task, percent(first.share), others.collect::<String>())
}

fn usage(cpu: &CpuOutcome, replicas: f64) -> String {
    let threads = cpu.gomaxprocs.map_or(f64::INFINITY, |procs| procs.0);
    let cores = cpu.limit_cores.map_or(threads, |limit| limit.min(threads));
    format!("used {} of its {} on average", number(cpu.cpu_cores_used / replicas), counted(cores, "core"))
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
        Bottleneck::Limiter { key, qps } => sweep(key, *qps),
        Bottleneck::Workers { key, workers } => sweep(key, (*workers).into()),
        Bottleneck::Outage { instances: 1 } => sweep("apiserver.replicas", 1.0),
        _ => return None,
    })
}
