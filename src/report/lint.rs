//! Lint findings and rules, in each of their forms.

use serde::Serialize;

use super::{Report, Table, Tone};
use crate::kube::Manifests;
use crate::lint::{Input, RULES, Rule};
use crate::source::{Diagnostic, Severity, printable};
use crate::units;

/// A finding in JSON.
#[derive(Serialize)]
struct Finding<'a> {
    code: Option<&'static str>,
    severity: Severity,
    message: &'a str,
    fix: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<usize>,
    column: Option<usize>,
}

#[derive(Serialize)]
struct Findings<'a> {
    errors: usize,
    warnings: usize,
    advice: usize,
    findings: Vec<Finding<'a>>,
}

fn counts(findings: &[Diagnostic]) -> [usize; 3] {
    [Severity::Error, Severity::Warning, Severity::Advice]
        .map(|severity| findings.iter().filter(|one| one.severity == severity).count())
}

/// With colour codes. `checked` says what was looked at.
pub fn text(findings: &[Diagnostic], checked: &str) -> String {
    let found = counts(findings).into_iter().zip(["error", "warning", "suggestion"]).filter(|&(count, _)| count > 0);
    let found: Vec<_> = found.map(|(count, noun)| units::counted(count as f64, noun)).collect();
    let summary = match findings.first().and_then(|first| first.code) {
        None => format!("Checked {checked}: no findings."),
        Some(code) => {
            format!("Checked {checked}: {}.\nFor more on a rule: throttlesim lint --explain {code}", found.join(", "))
        }
    };
    findings.iter().map(|finding| finding.render(true) + "\n\n").chain([summary + "\n"]).collect()
}

/// So that a clean result shows what it covers.
pub fn checked(input: &Input) -> String {
    let Manifests { objects, workloads, .. } = input.manifests;
    let counts = [
        (objects.schemas().len(), "FlowSchema"),
        (objects.levels().len(), "priority level"),
        (workloads.len(), "pod template"),
    ];
    let counted =
        counts.iter().filter(|(count, _)| *count > 0).map(|&(count, noun)| units::counted(count as f64, noun));
    let mut parts: Vec<_> = counted.chain(input.scenario.map(|_| "the scenario".into())).collect();
    if parts.is_empty() {
        parts.push(if input.manifests.refused.is_empty() { "the default objects" } else { "the manifests" }.into());
    }
    format!("{} for Kubernetes {}", parts.join(", "), input.version)
}

pub fn json(findings: &[Diagnostic]) -> impl Serialize {
    let [errors, warnings, advice] = counts(findings);
    let findings = findings.iter().map(|finding| {
        let position = finding.position.as_ref();
        Finding {
            code: finding.code,
            severity: finding.severity,
            message: &finding.message,
            fix: finding.help.as_deref(),
            file: position.map(|at| at.source().name()),
            line: position.map(|at| at.line()),
            column: position.map(|at| at.column()),
        }
    });
    Findings { errors, warnings, advice, findings: findings.collect() }
}

/// Workflow commands, which GitHub Actions shows beside the lines of a pull request.
pub fn github(findings: &[Diagnostic]) -> String {
    let escape =
        |text: &str| printable(&text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")).into_owned();
    let command = |finding: &Diagnostic| {
        let level = match finding.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
            Severity::Advice => "notice",
        };
        let place = finding.position.as_ref().map(|at| {
            let file = escape(at.source().name()).replace(':', "%3A").replace(',', "%2C");
            format!("file={file},line={},col={},", at.line(), at.column())
        });
        let fix = finding.help.as_ref().map(|fix| format!("\nFix: {fix}"));
        let message = escape(&format!("{}{}", finding.message, fix.unwrap_or_default()));
        format!("::{level} {}title={}::{message}\n", place.unwrap_or_default(), finding.code.unwrap_or_default())
    };
    findings.iter().map(command).collect()
}

/// The long form of one rule.
pub fn explanation(rule: &Rule) -> Report {
    let mut report = Report::new(rule.code);
    report.verdict(Tone::Plain, format!("{} ({}): {}", rule.code, rule.severity, rule.summary));
    report.heading("Why").paragraph(rule.why).heading("Fix").paragraph(rule.fix);
    report
}

pub fn rules() -> Report {
    let mut table = Table::new(["code", "severity", "finds"]);
    for rule in RULES {
        table.row([rule.code, &rule.severity.to_string(), rule.summary]);
    }
    let mut report = Report::new("Lint rules");
    report.table(table);
    report
}
