//! CPU requests.

use super::containers::once;
use crate::lint::{Context, Rule, finding};
use crate::scenario::dotted_key;
use crate::source::{Diagnostic, Severity};
use crate::units::Millicores;

pub(super) const NO_CPU_REQUEST: Rule = Rule {
    code: "no-cpu-request",
    severity: Severity::Advice,
    summary: "A container has neither a CPU request nor a CPU limit",
    why: "A request is the container's weight on a busy node. With none, it gets 2 shares where a core is 1,024, so it runs \
          only in what its neighbours leave. No throttling counter shows that. A limit alone is enough, because \
          Kubernetes copies it to the request.",
    fix: "Set a request of at least the mean use. `throttlesim cpu` finds the one that a latency target needs.",
    check: no_cpu_request,
};

fn no_cpu_request(context: &Context) -> Vec<Diagnostic> {
    let message = |name: &str| format!("container {name} requests no CPU, so on a busy node it gets almost none");
    let of_pods = context.containers().filter_map(|(name, pods, container)| {
        let found =
            finding(container.origin.at("resources.requests.cpu"), message(&name), "set `resources.requests.cpu`");
        let has_none = container.request_millicores.or(container.limit_millicores).is_none();
        (has_none && container.sets_go_variable && !pods.is_short_lived()).then_some((name, found))
    });
    let workloads = context.input.scenario.into_iter().flat_map(|(_, model)| &model.workloads);
    let of_scenario = workloads.filter(|workload| !workload.neighbours.is_empty()).filter_map(|workload| {
        let position = context.scenario_key(&dotted_key(["workload", &workload.name, "cpu", "neighbours"]));
        let cpu = workload.cpu.filter(|cpu| cpu.request_millicores.or(cpu.limit_millicores).is_none());
        cpu.map(|_| finding(position, message(&format!("`{}`", workload.name)), "set `cpu.request`"))
    });
    once(of_pods).into_iter().chain(of_scenario).collect()
}

pub(super) const REQUEST_ABOVE_LIMIT: Rule = Rule {
    code: "request-above-limit",
    severity: Severity::Error,
    summary: "A CPU request is above the CPU limit",
    why: "The apiserver refuses such a pod template. A missing `m`, as in a request of `500` beside a limit of `1`, is \
          the usual cause.",
    fix: "Lower the request, or raise the limit.",
    check: request_above_limit,
};

fn request_above_limit(context: &Context) -> Vec<Diagnostic> {
    let findings = context.containers().filter_map(|(name, _, container)| {
        let amounts = container.request_millicores.zip(container.limit_millicores);
        let (request, limit) =
            amounts.filter(|(request, limit)| request > limit && container.origin.has("resources.requests.cpu"))?;
        let [request, limit] = [request, limit].map(|millicores| Millicores(millicores).canonical());
        let message = format!("container {name} has a CPU request of {request}, which is above its limit of {limit}");
        Some(finding(container.origin.at("resources.requests.cpu"), message, "lower the request, or raise the limit"))
    });
    findings.collect()
}
