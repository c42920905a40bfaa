//! Requests that a schema seems meant for, but that go to another level.

use crate::kube::{ANY, Call, RequestInfo, Resource, Subject, User, WELL_KNOWN};
use crate::lint::context::Entry;
use crate::lint::overlap::Shape;
use crate::lint::{Context, Rule, finding};
use crate::source::{Diagnostic, Severity};

/// The built-in resources whose status is written more often than their spec.
const WITH_STATUS: [&str; 10] = [
    "pods",
    "nodes",
    "deployments",
    "replicasets",
    "statefulsets",
    "daemonsets",
    "jobs",
    "cronjobs",
    "persistentvolumeclaims",
    "horizontalpodautoscalers",
];

pub(super) const NO_CLUSTER_SCOPE: Rule = Rule {
    code: "no-cluster-scope",
    severity: Severity::Warning,
    summary: "Lists across all namespaces escape a rule on lists",
    why: "A list across all namespaces has no namespace, so `namespaces: [\"*\"]` does not match it. Those are the \
          largest lists, and the ones that informers send.",
    fix: "Set `clusterScope: true` on the entry.",
    check: no_cluster_scope,
};

fn no_cluster_scope(context: &Context) -> Vec<Diagnostic> {
    let findings = context.entries().filter(|entry| !entry.entry.cluster_scope).filter_map(|entry| {
        // A rule on every verb of some namespaces, or of leases, is not about lists.
        let is_incidental =
            entry.entry.verbs == [ANY] && (entry.entry.namespaces != [ANY] || entry.entry.resources == ["leases"]);
        let verb = entry.verb_among(&["list", "watch"]).filter(|_| !is_incidental)?;
        let resource = entry.entry.resources.iter().find_map(|name| example_resource(&entry, name))?;
        let level = escape(context, &entry, &format!("{verb} {resource}"), "")?;
        let message = format!(
            "`{verb} {resource}` across all namespaces escapes schema `{}`, and goes to {level}",
            entry.schema.name
        );
        Some(finding(entry.at("namespaces"), message, "add `clusterScope: true`"))
    });
    findings.collect()
}

pub(super) const OMITTED_SUBRESOURCE: Rule = Rule {
    code: "omitted-subresource",
    severity: Severity::Warning,
    summary: "Status updates escape a rule on writes",
    why: "`pods` does not match `pods/status`, and status updates are most of what a controller or a kubelet writes.",
    fix: "List the subresource beside the resource.",
    check: omitted_subresource,
};

fn omitted_subresource(context: &Context) -> Vec<Diagnostic> {
    let findings = context.entries().filter_map(|entry| {
        let verb = entry.verb_among(&["patch", "update"])?;
        let resources = &entry.entry.resources;
        let omits =
            |name: &&str| resources.iter().any(|own| own == name) && !resources.contains(&format!("{name}/status"));
        let name = WITH_STATUS.into_iter().find(omits)?;
        let level = escape(context, &entry, &format!("{verb} {name}/status"), entry.namespace())?;
        let message = format!("`{verb} {name}/status` escapes schema `{}`, and goes to {level}", entry.schema.name);
        Some(finding(entry.at("resources"), message, format!("add `{name}/status` to `resources`")))
    });
    findings.collect()
}

/// A word for a namespaced resource that the entry matches by this name.
fn example_resource(entry: &Entry, name: &str) -> Option<String> {
    let group = entry.entry.api_groups[0].as_str();
    let of_group = || WELL_KNOWN.iter().find(|known| known.namespaced && known.group == group);
    match (name, group) {
        (ANY, ANY | "") => Some("pods".into()),
        (ANY, _) => Some(Resource::word(group, of_group().map_or("examples", |known| known.plural))),
        _ if name.contains(['/', '*']) => None,
        _ => match Resource::find(name) {
            Some(known) => (known.namespaced && known.plural == name).then(|| name.into()),
            None => (group != ANY).then(|| Resource::word(group, name)),
        },
    }
}

/// The level of a request that falls through to a later schema, unless that is the entry's own level anyway.
fn escape(context: &Context, entry: &Entry, words: &str, namespace: &str) -> Option<String> {
    context.objects.level(&entry.schema.level)?;
    let call = Call::from_words(words, namespace, "", "").ok()?;
    let request = RequestInfo::parse(call.method, &call.url);
    let subject = match &entry.rule.subjects[0] {
        Subject::User(name) | Subject::Group(name) if name == ANY => &Subject::Group(User::AUTHENTICATED.into()),
        named => named,
    };
    let taker = context.index.first_covering(subject, &Shape::of_request(&request, &request.resource_path()))?.schema;
    (taker.level != entry.schema.level && taker.precedence >= entry.schema.precedence)
        .then(|| context.describe(&taker.level))
}
