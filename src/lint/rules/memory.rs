//! Memory limits, and the GOMEMLIMIT that goes with them.

use super::containers::once;
use crate::cpu::GcSpec;
use crate::kube::Container;
use crate::lint::{Context, Rule, finding};
use crate::scenario::dotted_key;
use crate::source::{Diagnostic, Position, Severity};
use crate::units::bytes;

const MIB: u64 = 1 << 20;
/// The smallest heap that the Go runtime aims for. No program fits below it.
const SMALLEST_HEAP: u64 = 4 * MIB;

/// The containers whose GOMEMLIMIT is known and not turned off, each with its name and the variable's text.
fn settings<'a>(context: &'a Context) -> impl Iterator<Item = (String, &'a Container, &'a str)> {
    context.containers().filter_map(|(name, _, container)| {
        let text = container.gomemlimit.as_deref().filter(|text| !["", "off"].contains(text))?;
        Some((name, container, text))
    })
}

fn at(container: &Container) -> Option<Position> {
    let origin = &container.gomemlimit_origin;
    origin.at(if origin.has("value") { "value" } else { "valueFrom.resourceFieldRef.divisor" })
}

/// Leaves a tenth of the container's limit for memory that the Go runtime does not count.
fn suggestion(container: &Container) -> String {
    match container.memory_limit_bytes {
        Some(limit) => format!("set GOMEMLIMIT to `{}MiB`, which is 90% of the memory limit", limit / 10 * 9 / MIB),
        None => "set GOMEMLIMIT to a whole number with the unit `MiB` or `GiB`, such as `900MiB`".into(),
    }
}

pub(super) const GOMEMLIMIT_MALFORMED: Rule = Rule {
    code: "gomemlimit-malformed",
    severity: Severity::Error,
    summary: "GOMEMLIMIT is written in a form that makes a Go program crash at start",
    why: "Go takes a whole number, with no unit or with `B`, `KiB`, `MiB`, `GiB` or `TiB`. Kubernetes' own spellings, such \
          as `512Mi`, `1G` and `1.5GiB`, stop the program with \"malformed GOMEMLIMIT\".",
    fix: "Write a whole number of `MiB` or `GiB`, or take the value from `limits.memory` with no divisor.",
    check: |context| {
        let malformed = settings(context).filter(|(_, container, _)| container.gomemlimit_bytes().is_none());
        let findings = malformed.map(|(name, container, text)| {
            let message = format!("Go cannot read GOMEMLIMIT=\"{text}\", so container {name} crashes at start");
            finding(at(container), message, suggestion(container))
        });
        findings.collect()
    },
};

pub(super) const GOMEMLIMIT_TOO_LOW: Rule = Rule {
    code: "gomemlimit-too-low",
    severity: Severity::Warning,
    summary: "GOMEMLIMIT is below 4 MiB, usually because its unit is missing",
    why: "Go reads a bare number as bytes. So `512`, or `limits.memory` with the divisor `1Mi`, gives a limit that no \
          program fits in. A `requests.memory` that is not set gives 0. The garbage collector then runs without pause, \
          and can take most of the program's CPU time.",
    fix: "Add the unit, as in `512MiB`, or remove the divisor.",
    check: |context| {
        let findings = settings(context).filter_map(|(name, container, _)| {
            let bytes = container.gomemlimit_bytes().filter(|&bytes| bytes < SMALLEST_HEAP)?;
            let message = format!(
                "container {name} has a GOMEMLIMIT of only {bytes} bytes, so it collects garbage without pause"
            );
            Some(finding(at(container), message, suggestion(container)))
        });
        findings.collect()
    },
};

pub(super) const GOMEMLIMIT_ABOVE_LIMIT: Rule = Rule {
    code: "gomemlimit-above-limit",
    severity: Severity::Warning,
    summary: "GOMEMLIMIT is above the container's memory limit",
    why: "GOMEMLIMIT makes the garbage collector work harder as the program's memory nears it. If the container's limit \
          is lower, the kernel kills the program first. Note that `512MiB` is more than a limit of `512M`.",
    fix: "Set GOMEMLIMIT to about 90% of the memory limit.",
    check: gomemlimit_above_limit,
};

fn gomemlimit_above_limit(context: &Context) -> Vec<Diagnostic> {
    let findings = settings(context).filter_map(|(name, container, text)| {
        let limit = container.memory_limit_bytes?;
        let message = format!(
            "container {name} has GOMEMLIMIT={text} but a memory limit of {} MiB, so the kernel kills it before GOMEMLIMIT takes effect",
            limit / MIB
        );
        (container.gomemlimit_bytes()? > limit).then(|| finding(at(container), message, suggestion(container)))
    });
    findings.collect()
}

pub(super) const GOMEMLIMIT_UNSET: Rule = Rule {
    code: "gomemlimit-unset",
    severity: Severity::Advice,
    summary: "A Go container has a memory limit and no GOMEMLIMIT",
    why: "Go does not read the container's memory limit. It lets the heap grow to twice what is live, so the container can \
          be killed while half of its memory is garbage. Some programs set the value themselves.",
    fix: "Set GOMEMLIMIT to about 90% of the memory limit.",
    check: gomemlimit_unset,
};

fn gomemlimit_unset(context: &Context) -> Vec<Diagnostic> {
    let findings = context.containers().filter_map(|(name, pods, container)| {
        let is_unset = container.sets_go_variable && !container.may_set_gomemlimit && container.gogc() != Some(None);
        container.memory_limit_bytes.filter(|_| is_unset && !pods.is_short_lived())?;
        let message = format!("container {name} has a memory limit that Go does not know of");
        Some((name, finding(container.origin.at("resources.limits.memory"), message, suggestion(container))))
    });
    Vec::from_iter(once(findings))
}

pub(super) const GOGC_OFF_WITHOUT_LIMIT: Rule = Rule {
    code: "gogc-off-without-limit",
    severity: Severity::Warning,
    summary: "GOGC is off and GOMEMLIMIT is not set",
    why: "Nothing then starts a garbage collection, so the heap grows until the container is killed.",
    fix: "Set GOMEMLIMIT, or remove GOGC.",
    check: gogc_off_without_limit,
};

fn gogc_off_without_limit(context: &Context) -> Vec<Diagnostic> {
    let findings = context.containers().filter_map(|(name, pods, container)| {
        let is_unbounded = !container.may_set_gomemlimit || matches!(container.gomemlimit.as_deref(), Some("" | "off"));
        let is_off = container.gogc() == Some(None) && !pods.is_short_lived();
        let (_, origin) = container.gogc.as_ref().filter(|_| is_off && is_unbounded)?;
        Some(finding(origin.at("value"), format!("container {name} never collects its garbage"), suggestion(container)))
    });
    findings.collect()
}

pub(super) const NO_HEAP_HEADROOM: Rule = Rule {
    code: "no-heap-headroom",
    severity: Severity::Warning,
    summary: "GOMEMLIMIT leaves less than a quarter of the live heap for garbage",
    why: "The less room the heap has, the more often it is collected. With none, collections run back to back and can take \
          most of the container's CPU. This rule needs a scenario.",
    fix: "Raise GOMEMLIMIT, and the memory limit with it.",
    check: no_heap_headroom,
};

fn no_heap_headroom(context: &Context) -> Vec<Diagnostic> {
    let workloads = context.input.scenario.into_iter().flat_map(|(_, model)| &model.workloads);
    let findings = workloads.filter_map(|workload| {
        let gc = workload.cpu?.gc?;
        let (live, unlimited) = (gc.live_heap as f64, GcSpec { gomemlimit: None, ..gc });
        let limit = gc.gomemlimit.filter(|_| gc.bytes_per_cycle() < unlimited.bytes_per_cycle().min(live / 4.0))?;
        let (name, limit) = (&workload.name, bytes(limit as f64));
        let message =
            format!("GOMEMLIMIT of `{name}` is {limit}, which leaves its live heap of {} almost no room", bytes(live));
        let position = context.scenario_key(&dotted_key(["workload", name, "cpu", "gc", "live_heap"]));
        Some(finding(position, message, "raise `gomemlimit` to about twice the live heap"))
    });
    findings.collect()
}
