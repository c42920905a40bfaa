//! Says what a file is, when it is not what its flag asked for.

use crate::source::Diagnostic;

const SCRAPES: &str =
    "take two scrapes some minutes apart with `kubectl get --raw /metrics`, and pass them with --metrics";

/// `text` is the start of a file in which no event was found. `fault_of` says why a line is not one.
pub(super) fn not_an_audit_log(name: &str, text: &str, fault_of: fn(&str) -> Option<String>) -> Diagnostic {
    if text.lines().any(|line| line.trim_start().starts_with("\"auditID\":")) {
        return Diagnostic::error(format!("{name} has audit events that are printed over several lines"))
            .help("put each on one line: `jq -c .`, or `jq -c '.[]'` for an array");
    }
    recognise(name, text).unwrap_or_else(|| {
        let fault = text.lines().find(|line| line.contains("\"auditID\"")).and_then(fault_of);
        Diagnostic::error(format!("{name} is not a Kubernetes audit log: no whole event was found in it"))
            .help("an audit log has a JSON event on each line, plain or as EKS and AKS export it")
            .maybe_help(fault.map(|fault| format!("the first line that looks like one has this fault: {fault}")))
    })
}

/// An error for a file of a kind that is known, and is no scrape.
pub(super) fn not_a_scrape(name: &str, text: &str) -> Option<Diagnostic> {
    if text.contains("auditID") {
        return Some(Diagnostic::error(format!("{name} is an audit log, not a scrape")).help("pass it with --audit"));
    }
    recognise(name, text).filter(|_| !is_scrape(text))
}

/// An error for a file of a kind that is known, and is no answer of Prometheus.
pub(super) fn not_an_answer(name: &str, text: &str) -> Option<Diagnostic> {
    let (kind, help) = if text.contains("auditID") {
        ("an audit log", "pass it with --audit")
    } else if is_scrape(text) {
        ("a scrape of /metrics", "pass it with --metrics")
    } else {
        return recognise(name, text).filter(|_| !is_answer(text));
    };
    Some(Diagnostic::error(format!("{name} is {kind}, not an answer of Prometheus")).help(help))
}

fn is_answer(text: &str) -> bool {
    text.contains("\"resultType\"")
}

fn is_scrape(text: &str) -> bool {
    text.lines().any(|line| line.starts_with("# TYPE ") || line.starts_with("apiserver_"))
}

fn recognise(name: &str, text: &str) -> Option<Diagnostic> {
    let (kind, help) = if text.contains("protoPayload") {
        ("a GKE audit log, which has neither the users' groups nor the requests' timings", SCRAPES)
    } else if is_scrape(text) {
        ("a scrape of /metrics, not an audit log", "pass two of them with --metrics")
    } else if is_answer(text) {
        ("an answer of Prometheus", "pass it with --prometheus")
    } else if text.contains("httplog.go") {
        ("the apiserver's own log, which names no users", SCRAPES)
    } else if text.contains("apiVersion") && !text.contains("auditID") {
        ("a Kubernetes manifest", "pass it with -f")
    } else {
        return None;
    };
    Some(Diagnostic::error(format!("{name} is {kind}")).help(help))
}
