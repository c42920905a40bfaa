//! Misuse of the levels that keep the control plane alive.

use crate::kube::{ANY, EXEMPT, LEADER_ELECTION, RequestInfo, ResourceRule, Subject, User};
use crate::lint::context::Entry;
use crate::lint::{Context, Rule, advice_unless, finding};
use crate::source::{Diagnostic, Severity, listed};

/// The resources that leader election has used as locks.
const LOCKS: [&str; 3] = ["leases", "configmaps", "endpoints"];

pub(super) const EXEMPT_WORKLOAD: Rule = Rule {
    code: "exempt-workload",
    severity: Severity::Warning,
    summary: "A FlowSchema exempts a client's requests from every limit",
    why: "Exempt requests never wait and are never rejected, so nothing stands between a fault in that workload and \
          the server's memory. From 1.31, heavy exempt demand also stops all borrowing by the other levels. If \
          neither lists nor watches are exempt, the finding is only advice.",
    fix: "Send the workload to a limited level of its own, with enough shares.",
    check: exempt_workload,
};

fn exempt_workload(context: &Context) -> Vec<Diagnostic> {
    let is_server = |subject: &Subject| matches!(subject, Subject::User(name) if name == "system:apiserver");
    let is_shadowed = |entry: &Entry, subject: &Subject| {
        context
            .index
            .rule(entry.schema, entry.rule_index())
            .is_some_and(|rule| context.index.shadowing(rule, subject).is_some())
    };
    context.one_for_each_schema(|entry| {
        if entry.schema.level != EXEMPT {
            return None;
        }
        let subject =
            entry.rule.subjects.iter().find(|subject| !is_server(subject) && !is_shadowed(&entry, subject))?;
        let message = format!(
            "FlowSchema `{}` exempts {} from {subject}, so no limit applies to them",
            entry.schema.name,
            requests(entry.entry)
        );
        let position = entry.schema.origin.at("spec.priorityLevelConfiguration.name");
        let exempts_lists =
            entry.verb_among(&["list", "watch"]).is_some() && !entry.entry.resources.iter().all(|name| is_cheap(name));
        Some(advice_unless(
            exempts_lists,
            finding(position, message, "send these requests to a limited level of their own"),
        ))
    })
}

/// Reviews cannot be listed, and leases are tiny.
fn is_cheap(resource: &str) -> bool {
    resource.ends_with("reviews") || resource == "leases"
}

/// What an entry matches, such as "`create` requests on `tokenreviews`".
fn requests(entry: &ResourceRule) -> String {
    let named = |words: &[String]| listed(words.iter().filter(|word| *word != ANY).map(|word| format!("`{word}`")));
    let verbs = named(&entry.verbs).unwrap_or("all".into());
    let groups = named(&entry.api_groups).map(|groups| format!("API group {}", groups.replace("``", "`\"\"`")));
    let targets = named(&entry.resources).or(groups).map(|targets| format!(" on {targets}"));
    let namespaces = named(&entry.namespaces).map(|namespaces| format!(" in namespace {namespaces}"));
    format!("{verbs} requests{}{}", targets.unwrap_or_default(), namespaces.unwrap_or_default())
}

pub(super) const PROBES_NOT_EXEMPT: Rule = Rule {
    code: "probes-not-exempt",
    severity: Severity::Warning,
    summary: "The apiserver's health checks can be queued or rejected",
    why: "If `/livez` waits behind other requests, an overloaded apiserver fails its probes and is restarted, and its \
          load moves on to the next one. The default schema `probes` exempts the three health paths.",
    fix: "Restore the schema `probes`, and let no schema with a limited level match those paths before it.",
    check: probes_not_exempt,
};

fn probes_not_exempt(context: &Context) -> Vec<Diagnostic> {
    let users = [User::ANONYMOUS, "prober"].map(|name| User::authenticated(name, [""; 0]));
    let mut probes =
        ["/livez", "/readyz", "/healthz"].into_iter().flat_map(|path| users.iter().map(move |user| (user, path)));
    let limited = probes.find_map(|(user, path)| {
        let flow = context.flow(user, &RequestInfo::parse("GET", path)).filter(|flow| flow.level != EXEMPT)?;
        let blamed = context.own.schema(&flow.schema).or(context.own.schema("probes"))?;
        let message = format!(
            "`GET {path}` goes to {}, so an overloaded apiserver can fail its own health check",
            context.describe(&flow.level)
        );
        Some(finding(
            blamed.origin.at("metadata.name"),
            message,
            "send `/livez`, `/readyz` and `/healthz` to `exempt`, for everyone",
        ))
    });
    Vec::from_iter(limited)
}

pub(super) const BULK_IN_LEADER_ELECTION: Rule = Rule {
    code: "bulk-in-leader-election",
    severity: Severity::Warning,
    summary: "Requests other than lease renewals go to `leader-election`",
    why: "The level is small, and the scheduler and controller manager exit if they cannot renew their leases there for \
          10s. Their renewals wait only 1.25s for a seat.",
    fix: "Send only `get`, `create` and `update` of `leases` to it, and the rest to another level.",
    check: bulk_in_leader_election,
};

fn bulk_in_leader_election(context: &Context) -> Vec<Diagnostic> {
    context.one_for_each_schema(|entry| {
        let is_bulk = |resource: &&String| {
            let lists_them = *resource != "leases" && entry.verb_among(&["list", "watch"]).is_some();
            let is_lease_group = *resource == ANY && entry.entry.api_groups == ["coordination.k8s.io"];
            !is_lease_group && (lists_them || !LOCKS.contains(&resource.as_str()))
        };
        let resource = entry.entry.resources.iter().find(is_bulk).filter(|_| entry.schema.level == LEADER_ELECTION)?;
        let message = format!(
            "FlowSchema `{}` sends requests on `{resource}` to {}, where they can delay the control plane's lease renewals",
            entry.schema.name,
            context.describe(LEADER_ELECTION)
        );
        Some(finding(entry.at("resources"), message, "match only `get`, `create` and `update` of `leases` here"))
    })
}
