//! Memory limits, and the GOMEMLIMIT that goes with them.

use crate::kube::Container;
use crate::lint::{Context, Rule, finding};
use crate::source::{Diagnostic, Position, Severity};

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

/// The bytes that Go reads from the variable. `None` if Go refuses the text.
fn bytes(text: &str) -> Option<u64> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let power =
        ["B", "KiB", "MiB", "GiB", "TiB"].iter().position(|known| *known == unit).or(unit.is_empty().then_some(0))?;
    digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power))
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
        let malformed = settings(context).filter(|(_, _, text)| bytes(text).is_none());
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
          and takes up to half of the program's CPU time.",
    fix: "Add the unit, as in `512MiB`, or remove the divisor.",
    check: |context| {
        let findings = settings(context).filter_map(|(name, container, text)| {
            let bytes = bytes(text).filter(|&bytes| bytes < SMALLEST_HEAP)?;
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
        (bytes(text)? > limit).then(|| finding(at(container), message, suggestion(container)))
    });
    findings.collect()
}
