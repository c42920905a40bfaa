//! CPU limits, and the GOMAXPROCS that goes with them.

use crate::cpu::{CpuSpec, Gomaxprocs};
use crate::engine::Nanos;
use crate::kube::{CpuField, GomaxprocsVariable, ProbeKind};
use crate::lint::{Context, Rule, finding};
use crate::scenario::{Action, Role, Step, dotted_key};
use crate::source::{Diagnostic, Position, Severity, listed};

/// At or below this limit, one second buys so little CPU that a probe can starve.
const TIGHT_MILLICORES: u32 = 250;

/// A container of a pod template or of a scenario.
struct Process {
    name: String,
    cpu: CpuSpec,
    /// A template that sets no variable leaves GOMAXPROCS to the program's Go version and libraries.
    is_rule_known: bool,
    /// A template does not say which language its containers run, unless it sets one of Go's variables.
    is_surely_go: bool,
    limit_at: Option<Position>,
    gomaxprocs_at: Option<Position>,
}

/// The lasting ones with a limit, but for any whose variable is unknown or is another rule's concern.
fn limited_processes(context: &Context) -> Vec<(Process, u32)> {
    let lasting = context.containers().filter(|(_, pods, _)| !pods.is_short_lived());
    let of_pods = lasting.filter_map(|(name, _, container)| {
        let gomaxprocs = match &container.gomaxprocs {
            None => None,
            Some(GomaxprocsVariable::Downward { divisor_millicores: 1, .. }) => return None,
            Some(GomaxprocsVariable::Downward { field: CpuField::Limit, millicores, .. })
                if *millicores == container.limit_millicores =>
            {
                Some(Gomaxprocs::DownwardApi)
            }
            Some(variable) => Some(Gomaxprocs::Fixed(variable.value()?.try_into().ok()?)),
        };
        let node_cores = context.input.node_cores;
        let limit_millicores = container.limit_millicores?.try_into().ok();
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
            is_surely_go: container.sets_go_variable,
            gomaxprocs_at: container.gomaxprocs_origin.at("name").or(limit_at.clone()),
            limit_at,
        })
    });
    let of_scenario = context.input.scenario.into_iter().flat_map(|(_, model)| {
        let workloads = model.workloads.iter().filter_map(|workload| {
            Some((workload.name.as_str(), dotted_key(["workload", &workload.name]), workload.cpu?))
        });
        workloads.chain([("apiserver", "apiserver".into(), model.apiserver.cpu)]).map(|(name, key, cpu)| Process {
            cpu,
            is_rule_known: true,
            is_surely_go: true,
            limit_at: context.scenario_key(&format!("{key}.cpu.limit")),
            gomaxprocs_at: context.scenario_key(&format!("{key}.cpu.gomaxprocs")),
            name: format!("`{name}`"),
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

/// Advice that rests on a guess about the containers is given once, for the first, and names the others.
pub(super) fn once(mut findings: impl Iterator<Item = (String, Diagnostic)>) -> Option<Diagnostic> {
    let (_, mut first) = findings.next()?;
    if let (Some(help), Some(others)) = (&mut first.help, listed(findings.map(|(name, _)| name))) {
        *help += &format!("\nthe same advice holds for {others}");
    }
    Some(first)
}

pub(super) const GOMAXPROCS_MILLICORES: Rule = Rule {
    code: "gomaxprocs-millicores",
    severity: Severity::Error,
    summary: "GOMAXPROCS is taken from a CPU resource with the divisor `1m`, which multiplies it by 1,000",
    why: "That divisor gives millicores, so a limit of 2 becomes `GOMAXPROCS=2000`. The runtime then keeps 2000 run \
          queues and caches, and starts hundreds of threads for each garbage collection.",
    fix: "Remove the divisor, or set it to `1`.",
    check: gomaxprocs_millicores,
};

fn gomaxprocs_millicores(context: &Context) -> Vec<Diagnostic> {
    let findings = context.containers().filter_map(|(name, _, container)| {
        let Some(GomaxprocsVariable::Downward { divisor_millicores: 1, millicores, .. }) = container.gomaxprocs else {
            return None;
        };
        let procs = millicores.unwrap_or(u64::from(context.input.node_cores) * 1000);
        let position = container.gomaxprocs_origin.at("valueFrom.resourceFieldRef.divisor");
        let message = format!("the divisor `1m` gives millicores, so container {name} runs with GOMAXPROCS={procs}");
        Some(finding(position, message, "remove the divisor"))
    });
    findings.collect()
}

pub(super) const GOMAXPROCS_WITHOUT_LIMIT: Rule = Rule {
    code: "gomaxprocs-without-limit",
    severity: Severity::Advice,
    summary: "GOMAXPROCS is taken from a CPU limit or request that is not set",
    why: "With no limit, the downward API gives the node's allocatable cores. With no request it gives 0, which Go \
          ignores. Either way GOMAXPROCS follows the node, as if the variable were not set. Many charts do this on \
          purpose, so that GOMAXPROCS follows a limit that you add later.",
    fix: "If the program should use fewer cores than the node has, set the limit or write a number.",
    check: gomaxprocs_without_limit,
};

fn gomaxprocs_without_limit(context: &Context) -> Vec<Diagnostic> {
    let findings = context.containers().filter_map(|(name, pods, container)| {
        let Some(GomaxprocsVariable::Downward { millicores: None, field, divisor_millicores: 1000 }) = container.gomaxprocs else {
            return None;
        };
        let field = if field == CpuField::Limit { "limits.cpu" } else { "requests.cpu" };
        let message = format!("container {name} takes GOMAXPROCS from `{field}`, which is not set, so GOMAXPROCS is the node's number of cores");
        let position = container.gomaxprocs_origin.at("valueFrom.resourceFieldRef.resource");
        let fix = format!("to use fewer cores, set `{field}` or write a number");
        (!pods.is_short_lived()).then(|| (name, finding(position, message, fix)))
    });
    Vec::from_iter(once(findings))
}

pub(super) const GOMAXPROCS_IGNORED: Rule = Rule {
    code: "gomaxprocs-ignored",
    severity: Severity::Warning,
    summary: "GOMAXPROCS is not a positive whole number, so Go ignores it",
    why: "Go silently ignores a value such as `500m`, `1.5` or `0`, and uses its default. Before Go 1.25, that default \
          is the node's number of cores.",
    fix: "Write a whole number, or take the value from `limits.cpu`, which Kubernetes rounds up.",
    check: gomaxprocs_ignored,
};

fn gomaxprocs_ignored(context: &Context) -> Vec<Diagnostic> {
    let findings = context.containers().filter_map(|(name, _, container)| {
        let Some(GomaxprocsVariable::Ignored(text)) = &container.gomaxprocs else { return None };
        let message =
            format!("Go ignores GOMAXPROCS=\"{text}\", so container {name} may use all the cores of its node");
        // An empty value is how a chart leaves the variable unset.
        (!text.is_empty()).then(|| finding(container.gomaxprocs_origin.at("value"), message, "write a whole number"))
    });
    findings.collect()
}

pub(super) const GOMAXPROCS_ABOVE_LIMIT: Rule = Rule {
    code: "gomaxprocs-above-limit",
    severity: Severity::Advice,
    summary: "GOMAXPROCS is at least twice the CPU limit",
    why: "Many busy threads spend a period's CPU quota early, and the whole container then stalls for the rest of the \
          period. Before Go 1.25, GOMAXPROCS defaults to the node's cores, whatever the limit. A high value is not \
          always a mistake: a burst that fits in the quota ends sooner on more threads.",
    fix: "Compare the settings under your load with `throttlesim cpu`.",
    check: gomaxprocs_above_limit,
};

fn gomaxprocs_above_limit(context: &Context) -> Vec<Diagnostic> {
    let mut findings = Vec::new();
    let mut guesses = Vec::new();
    for (Process { name, cpu, is_rule_known, is_surely_go, gomaxprocs_at, .. }, limit) in limited_processes(context) {
        let procs = cpu.procs();
        let threads = procs.min(cpu.node_cores);
        // Most of the smallest containers are idle sidecars, in any language.
        if !cpu.has_too_many_threads() || (!is_surely_go && limit < 1000) {
            continue;
        }
        let stall = Nanos::millis(cpu.period.scaled(1.0 - cores(limit) / f64::from(threads)).as_millis() as i64);
        let effect = format!(
            "under a CPU limit of {}, so when busy it stalls for {stall} of every {}",
            cores(limit),
            cpu.period
        );
        let fix =
            format!("try GOMAXPROCS={}; `throttlesim cpu` compares the two values under load", limit.div_ceil(1000));
        if is_rule_known {
            findings.push(finding(gomaxprocs_at, format!("container {name} has GOMAXPROCS={procs} {effect}"), fix));
        } else {
            let message = format!(
                "container {name} does not set GOMAXPROCS. If it runs Go 1.24 or older, it uses the node's {procs} cores {effect}"
            );
            guesses.push((name, finding(gomaxprocs_at, message, fix)));
        }
    }
    findings.extend(once(guesses.into_iter()));
    findings
}

pub(super) const FRACTIONAL_LIMIT: Rule = Rule {
    code: "fractional-limit",
    severity: Severity::Advice,
    summary: "The CPU limit is fractional and GOMAXPROCS is not set, so the program's own rounding decides it",
    why: "The library automaxprocs rounds the limit down, so `1999m` gives GOMAXPROCS=1 and half of the quota is never \
          used. Go 1.25 rounds up and gives at least 2, so `250m` gives 2 threads that can be throttled for most of a \
          period. Below one core, the rule speaks only of containers that are known to run Go.",
    fix: "Use a whole number of cores, or set GOMAXPROCS to the number that you mean.",
    check: fractional_limit,
};

fn fractional_limit(context: &Context) -> Vec<Diagnostic> {
    let is_left_to_rounding = |process: &Process| match process.cpu.gomaxprocs {
        Gomaxprocs::Fixed(_) | Gomaxprocs::DownwardApi => false,
        Gomaxprocs::Node => !process.is_rule_known,
        _ => true,
    };
    let fractional = limited_processes(context).into_iter().filter(|(process, limit)| {
        limit % 1000 != 0 && is_left_to_rounding(process) && (process.is_surely_go || *limit > 1000)
    });
    let findings = fractional.map(|(Process { name, cpu, limit_at, .. }, limit)| {
        let [down, up] = [Gomaxprocs::Limit, Gomaxprocs::Go125].map(|rule| rule.resolve(cpu.node_cores, Some(limit)));
        let message = format!(
            "container {name} has a CPU limit of {}, which automaxprocs turns into GOMAXPROCS={down} and Go 1.25 into GOMAXPROCS={up}",
            cores(limit)
        );
        (name, finding(limit_at, message, "use whole cores, or set GOMAXPROCS to the number that you mean"))
    });
    Vec::from_iter(once(findings))
}

pub(super) const QUOTA_BELOW_REQUEST: Rule = Rule {
    code: "quota-below-request",
    severity: Severity::Warning,
    summary: "One operation needs more CPU time than the container gets in one period",
    why: "The quota is handed out every 100ms and is not saved up. An operation that needs more is throttled even in a \
          container that is otherwise idle. This rule needs a scenario.",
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
            "an operation of task `{}` uses {need} of CPU at a stretch, but the container gets {quota} every {}, so even a lone operation spans {periods} periods",
            task.name, cpu.period
        );
        let fix = format!("raise the CPU limit to at least {}m", (1e3 * need.as_secs() / cpu.period.as_secs()).ceil());
        (need > quota + cpu.burst).then(|| finding(context.scenario_key(&dotted_key(["workload", &workload.name, "cpu", "limit"])), message, fix))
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
    severity: Severity::Advice,
    summary: "A container with a CPU limit of 250m or less has a liveness probe that times out after 1s",
    why: "A probe's handler waits for CPU quota like any other work. Under so low a limit, a short backlog or one garbage \
          collection can outlast the default time-out, and the kubelet then restarts the container just when it is \
          busiest. A container that is always nearly idle is safe.",
    fix: "Raise `timeoutSeconds`, or the CPU limit.",
    check: tight_probe,
};

fn tight_probe(context: &Context) -> Vec<Diagnostic> {
    let findings = context.containers().filter(|(_, pods, _)| !pods.is_short_lived()).filter_map(|(name, _, container)| {
        let limit = container.limit_millicores.filter(|&limit| limit <= TIGHT_MILLICORES.into())?;
        container.probes.iter().find(|probe| probe.kind == ProbeKind::Liveness && probe.timeout <= Nanos::secs(1))?;
        let message = format!(
            "container {name} gets only {limit}ms of CPU in the 1s that its liveness probe allows, so a burst of work can get it restarted"
        );
        let position = container.origin.at("livenessProbe.timeoutSeconds");
        Some((name, finding(position, message, "set `timeoutSeconds` to 5, or raise the CPU limit")))
    });
    Vec::from_iter(once(findings))
}
