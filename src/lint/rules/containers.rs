//! CPU limits, and the GOMAXPROCS that goes with them.

use crate::cpu::{CpuSpec, Gomaxprocs};
use crate::engine::Nanos;
use crate::kube::{Container, CpuField, GomaxprocsVariable, PodTemplate};
use crate::lint::{Context, Rule, finding};
use crate::scenario::{Action, Role, Step};
use crate::source::{Diagnostic, Position, Severity};

/// At or below this limit, one second buys so little CPU that a probe can starve.
const TIGHT_MILLICORES: u32 = 250;

/// A container of a pod template or of a scenario.
struct Process {
    name: String,
    cpu: CpuSpec,
    /// A template that sets no variable leaves GOMAXPROCS to the program's Go version and libraries.
    is_rule_known: bool,
    limit_at: Option<Position>,
    gomaxprocs_at: Option<Position>,
}

fn containers<'a>(context: &'a Context) -> impl Iterator<Item = (String, &'a Container)> {
    let of = |pods: &'a PodTemplate| {
        pods.containers.iter().map(move |container| (format!("{}/{}", pods.name, container.name), container))
    };
    context.pods().flat_map(of)
}

/// Those with a limit, but for any whose variable is unknown or is another rule's concern.
fn limited_processes(context: &Context) -> Vec<(Process, u32)> {
    let of_pods = containers(context).filter_map(|(name, container)| {
        let gomaxprocs = match &container.gomaxprocs {
            None | Some(GomaxprocsVariable::Ignored(_)) => None,
            Some(GomaxprocsVariable::Downward { divisor_millicores: 1, .. }) => return None,
            Some(GomaxprocsVariable::Downward { field: CpuField::Limit, millicores, .. })
                if *millicores == container.limit_millicores =>
            {
                Some(Gomaxprocs::DownwardApi)
            }
            Some(variable) => Some(Gomaxprocs::Fixed(variable.value()?.try_into().ok()?)),
        };
        let (node_cores, limit_millicores) = (context.input.node_cores, container.limit_millicores?.try_into().ok());
        let limit_at = container.origin.at("resources.limits.cpu");
        Some(Process {
            name,
            cpu: CpuSpec {
                node_cores,
                limit_millicores,
                gomaxprocs: gomaxprocs.unwrap_or(Gomaxprocs::Node),
                ..CpuSpec::default()
            },
            is_rule_known: gomaxprocs.is_some(),
            gomaxprocs_at: container.gomaxprocs_origin.at("name").or(limit_at.clone()),
            limit_at,
        })
    });
    let of_scenario = context.input.scenario.into_iter().flat_map(|(_, model)| {
        let workloads =
            model.workloads.iter().filter_map(|workload| Some((format!("workload.{}", workload.name), workload.cpu?)));
        workloads.chain([("apiserver".into(), model.apiserver.cpu)]).map(|(key, cpu)| Process {
            cpu,
            is_rule_known: true,
            limit_at: context.scenario_key(&format!("{key}.cpu.limit")),
            gomaxprocs_at: context.scenario_key(&format!("{key}.cpu.gomaxprocs")),
            name: key.trim_start_matches("workload.").into(),
        })
    });
    of_pods
        .chain(of_scenario)
        .filter_map(|process| process.cpu.limit_millicores.map(|limit| (process, limit)))
        .collect()
}

fn cores(millicores: u32) -> f64 {
    f64::from(millicores) / 1e3
}

pub(super) const GOMAXPROCS_MILLICORES: Rule = Rule {
    code: "gomaxprocs-millicores",
    severity: Severity::Error,
    summary: "GOMAXPROCS is set from a CPU resource with the divisor `1m`",
    why: "That divisor gives millicores, so a limit of 2 becomes `GOMAXPROCS=2000`. The runtime then keeps 2000 run \
          queues and caches, and starts hundreds of threads for each garbage collection.",
    fix: "Remove the divisor, or set it to `1`.",
    check: |context| {
        let findings = containers(context).filter_map(|(name, container)| {
            let Some(GomaxprocsVariable::Downward { divisor_millicores: 1, millicores, .. }) = container.gomaxprocs
            else {
                return None;
            };
            let procs = millicores.unwrap_or(u64::from(context.input.node_cores) * 1000);
            let position = container.gomaxprocs_origin.at("valueFrom.resourceFieldRef.divisor");
            Some(finding(position, format!("`{name}` runs with GOMAXPROCS={procs}"), "remove the divisor"))
        });
        findings.collect()
    },
};

pub(super) const GOMAXPROCS_WITHOUT_LIMIT: Rule = Rule {
    code: "gomaxprocs-without-limit",
    severity: Severity::Warning,
    summary: "GOMAXPROCS is set from `limits.cpu`, but there is no limit",
    why: "With no limit, the downward API gives the node's allocatable cores, so the value changes from node to node. A \
          `requests.cpu` that is not set gives 0, which Go ignores.",
    fix: "Set the limit, take the value from `requests.cpu`, or write a number.",
    check: |context| {
        let findings = containers(context).filter_map(|(name, container)| {
            let Some(GomaxprocsVariable::Downward { millicores: None, field, .. }) = container.gomaxprocs else { return None };
            let (field, cores) = (if field == CpuField::Limit { "limits.cpu" } else { "requests.cpu" }, context.input.node_cores);
            let message = format!("`{name}` takes GOMAXPROCS from `{field}`, which is not set, so on a node of {cores} cores it is {cores}");
            let position = container.gomaxprocs_origin.at("valueFrom.resourceFieldRef.resource");
            Some(finding(position, message, format!("set `{field}`, or write a number")))
        });
        findings.collect()
    },
};

pub(super) const GOMAXPROCS_IGNORED: Rule = Rule {
    code: "gomaxprocs-ignored",
    severity: Severity::Warning,
    summary: "GOMAXPROCS is not a positive integer",
    why: "Go silently ignores a value such as `500m`, `1.5` or `0`, and uses its default: before Go 1.25, the node's cores.",
    fix: "Write a whole number, or take the value from `limits.cpu`, which is rounded up.",
    check: |context| {
        let findings = containers(context).filter_map(|(name, container)| {
            let Some(GomaxprocsVariable::Ignored(text)) = &container.gomaxprocs else { return None };
            let message = format!(
                "Go ignores GOMAXPROCS=\"{text}\", so `{name}` may use all {} cores of its node",
                context.input.node_cores
            );
            Some(finding(container.gomaxprocs_origin.at("value"), message, "write a whole number"))
        });
        findings.collect()
    },
};

pub(super) const GOMAXPROCS_ABOVE_LIMIT: Rule = Rule {
    code: "gomaxprocs-above-limit",
    severity: Severity::Advice,
    summary: "GOMAXPROCS is at least twice the CPU limit",
    why: "Busy threads spend a period's quota early, and the whole container then stalls for the rest of it. Before Go \
          1.25 the default is the node's cores, whatever the limit. It is not always a mistake: a burst that fits in \
          the quota ends sooner on more threads.",
    fix: "Compare the settings under your load with `throttlesim cpu`.",
    check: gomaxprocs_above_limit,
};

fn gomaxprocs_above_limit(context: &Context) -> Vec<Diagnostic> {
    let findings = limited_processes(context).into_iter().filter_map(|(Process { name, cpu, is_rule_known, gomaxprocs_at, .. }, limit)| {
        let (procs, threads) = (cpu.procs(), cpu.procs().min(cpu.node_cores));
        // Go 1.25 itself gives 2 to the smallest containers. With no known rule, one piece of advice is enough.
        if threads <= 2 || (!is_rule_known && limit % 1000 != 0) || cores(limit) * 2.0 > f64::from(threads) {
            return None;
        }
        let stall = Nanos::millis(cpu.period.scaled(1.0 - cores(limit) / f64::from(threads)).as_millis() as i64);
        let condition = if is_rule_known { String::new() } else { format!("if built with Go before 1.25, on a node of {procs} cores ") };
        let message = format!(
            "{condition}`{name}` has GOMAXPROCS={procs} under a limit of {}: when busy, it stalls for {stall} of every {}",
            cores(limit),
            cpu.period
        );
        Some(finding(gomaxprocs_at, message, format!("try GOMAXPROCS={}; `throttlesim cpu` compares the two under load", limit.div_ceil(1000))))
    });
    findings.collect()
}

pub(super) const FRACTIONAL_LIMIT: Rule = Rule {
    code: "fractional-limit",
    severity: Severity::Advice,
    summary: "A fractional CPU limit gives a different GOMAXPROCS under each rule",
    why: "automaxprocs rounds down, so `1999m` gives 1 and half of the quota is never used. The downward API rounds up. Go \
          1.25 rounds up and gives at least 2, so `250m` gives 2 threads that can be throttled for most of a period.",
    fix: "Use a whole number of cores, or set GOMAXPROCS to the number that you mean.",
    check: fractional_limit,
};

fn fractional_limit(context: &Context) -> Vec<Diagnostic> {
    let is_rounded = |process: &Process| match process.cpu.gomaxprocs {
        Gomaxprocs::Fixed(_) => false,
        Gomaxprocs::Node => !process.is_rule_known,
        _ => true,
    };
    let fractional =
        limited_processes(context).into_iter().filter(|(process, limit)| limit % 1000 != 0 && is_rounded(process));
    let findings = fractional.map(|(Process { name, cpu, is_rule_known, limit_at, .. }, limit)| {
        let [down, up, go] = [Gomaxprocs::Limit, Gomaxprocs::DownwardApi, Gomaxprocs::Go125].map(|rule| rule.resolve(cpu.node_cores, Some(limit)));
        let has = if is_rule_known { format!("it has {}", cpu.procs()) } else { format!("older Go takes all {} cores", cpu.node_cores) };
        let message = format!(
            "`{name}` has a limit of {}: automaxprocs makes GOMAXPROCS {down}, the downward API {up} and Go 1.25 {go}; {has}",
            cores(limit)
        );
        finding(limit_at, message, "use whole cores, or set GOMAXPROCS to a number")
    });
    findings.collect()
}

pub(super) const QUOTA_BELOW_REQUEST: Rule = Rule {
    code: "quota-below-request",
    severity: Severity::Warning,
    summary: "One operation needs more CPU than a period's quota",
    why: "The quota is handed out every 100ms and is not saved up. An operation that needs more is throttled even in a \
          container that is otherwise idle. Needs a scenario.",
    fix: "Raise the limit until one period covers an operation, or remove it.",
    check: quota_below_request,
};

fn quota_below_request(context: &Context) -> Vec<Diagnostic> {
    let Some((_, model)) = context.input.scenario else { return Vec::new() };
    let findings = model.tasks.iter().filter_map(|task| {
        let (Role::Steps(job), workload) = (&task.role, &model.workloads[task.workload]) else { return None };
        let cpu = workload.cpu?;
        let (quota, need) = (cpu.quota()?, longest_burst(&job.steps));
        let periods = (need.as_secs() / quota.as_secs()).ceil();
        let message = format!(
            "`{}` uses {need} of CPU at a stretch, but its quota is {quota} every {}, so it spans {periods} periods even when alone",
            task.name, cpu.period
        );
        let fix = format!("raise the limit to at least {}m", (1e3 * need.as_secs() / cpu.period.as_secs()).ceil());
        (need > quota + cpu.burst).then(|| finding(context.scenario_key(&format!("workload.{}.cpu.limit", workload.name)), message, fix))
    });
    findings.collect()
}

/// The most CPU, on average, that steps use with no wait between.
fn longest_burst(steps: &[Step]) -> Nanos {
    let (mut longest, mut current) = (Nanos::ZERO, Nanos::ZERO);
    for step in steps.iter().filter(|step| step.times > 0 && step.chance > 0.0) {
        let repeated = |once: Nanos| once.scaled(step.times.into());
        current = match &step.action {
            Action::Cpu { work, .. } => (current + repeated(work.mean())).min(Nanos::MAX),
            Action::Sequence(steps) => longest_burst(steps),
            Action::Parallel { branches, max_concurrent } => {
                let all = branches.iter().map(|branch| longest_burst(std::slice::from_ref(branch)));
                if max_concurrent.is_none() {
                    repeated(all.fold(Nanos::ZERO, |sum, one| (sum + one).min(Nanos::MAX)))
                } else {
                    all.max().unwrap_or_default()
                }
            }
            _ => Nanos::ZERO,
        };
        longest = longest.max(current);
    }
    longest
}

pub(super) const TIGHT_PROBE: Rule = Rule {
    code: "tight-probe",
    severity: Severity::Warning,
    summary: "A container with a tight CPU limit has a probe that times out after 1s",
    why: "A probe's handler waits for quota like any other work. Under a limit of 250m or less, a short backlog or one \
          garbage collection outlasts the default time-out, and the pod is restarted or taken out of service just \
          when it is busiest.",
    fix: "Raise `timeoutSeconds`, or the limit.",
    check: |context| {
        let findings = containers(context).filter_map(|(name, container)| {
            let limit = container.limit_millicores.filter(|&limit| limit <= TIGHT_MILLICORES.into())?;
            let probe = container.probes.iter().find(|probe| probe.timeout <= Nanos::secs(1))?.field;
            let message = format!(
                "`{name}` gets only {limit}ms of CPU in the 1s that its `{probe}` allows, so that much backlog fails it"
            );
            Some(finding(
                container.origin.at(&format!("{probe}.timeoutSeconds")),
                message,
                "set `timeoutSeconds` to 5, or raise the limit",
            ))
        });
        findings.collect()
    },
};
