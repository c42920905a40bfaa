//! Requests that a schema seems meant for, but that go to another level.

use crate::kube::{ANY, Call, RequestInfo, Resource, Subject, User, WELL_KNOWN};
use crate::lint::context::Entry;
use crate::lint::overlap::Shape;
use crate::lint::{Context, Rule, advice_unless, finding};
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
    summary: "A rule on lists lacks `clusterScope`, so lists across all namespaces escape it",
    why: "A list across all namespaces has no namespace, so `namespaces: [\"*\"]` does not match it. Those are the \
          largest lists, and the ones that informers send. If the entry names its namespaces, the finding is only advice.",
    fix: "Set `clusterScope: true` on each entry that matches lists.",
    check: |context| context.one_for_each_schema(|entry| no_cluster_scope(context, entry)),
};

fn no_cluster_scope(context: &Context, entry: Entry) -> Option<Diagnostic> {
    let written = entry.entry;
    let means_all_namespaces = written.namespaces == [ANY];
    // An entry on all that a client does in its own namespace, or on its leases, is not about lists.
    let is_about_lists = if means_all_namespaces {
        written.resources != ["leases"]
    } else {
        written.verbs.iter().all(|verb| verb == "list" || verb == "watch")
    };
    let verb = entry.verb_among(&["list", "watch"]).filter(|_| is_about_lists && !written.cluster_scope)?;
    let (resource, level) = examples(&entry).find_map(|resource| {
        let level = escape(context, &entry, &format!("{verb} {resource}"), "")?;
        Some((resource, level))
    })?;
    let message = format!(
        "`{verb} {resource}` across all namespaces does not match FlowSchema `{}`, and goes to {level}",
        entry.schema.name
    );
    let fix = "add `clusterScope: true` to each entry of this FlowSchema that should match such lists";
    Some(advice_unless(means_all_namespaces, finding(entry.at("namespaces"), message, fix)))
}

pub(super) const LIST_WITHOUT_WATCH: Rule = Rule {
    code: "list-without-watch",
    severity: Severity::Warning,
    summary: "A rule matches `list` but not `watch`, so informers escape it from Kubernetes 1.35",
    why: "From client-go 0.35, an informer fetches its first copy of the objects with a WATCH request, and sends no LIST. \
          That watch costs the apiserver as much as a list, but `verbs: [list]` does not match it. For a cluster \
          older than 1.35, the finding is only advice.",
    fix: "Add `watch` beside `list`. A watch holds its seats only until it has sent the existing objects.",
    check: |context| context.one_for_each_schema(|entry| list_without_watch(context, entry)),
};

fn list_without_watch(context: &Context, entry: Entry) -> Option<Diagnostic> {
    entry.verb_among(&["list"]).filter(|_| entry.verb_among(&["watch"]).is_none())?;
    let namespace = if entry.entry.cluster_scope { "" } else { entry.namespace() };
    let (resource, level) = examples(&entry).chain(cluster_scoped(&entry)).find_map(|resource| {
        let level = escape(context, &entry, &format!("watch {resource}"), namespace)?;
        Some((resource, level))
    })?;
    let message = format!(
        "from Kubernetes 1.35 informers list with `watch {resource}`, which does not match FlowSchema `{}` and goes to {level}",
        entry.schema.name
    );
    let fix = "add `watch` beside each `list` in this FlowSchema";
    Some(advice_unless(context.input.version.client_watch_list(), finding(entry.at("verbs"), message, fix)))
}

pub(super) const OMITTED_SUBRESOURCE: Rule = Rule {
    code: "omitted-subresource",
    severity: Severity::Advice,
    summary: "A rule on writes names a resource but not its `status`, so status updates escape it",
    why: "`pods` does not match `pods/status`, and status updates are most of what a kubelet or a resource's own \
          controller writes. Other clients never write the status, and need no change.",
    fix: "If the client writes the status, list the subresource beside the resource.",
    check: |context| context.one_for_each_schema(|entry| omitted_subresource(context, entry)),
};

fn omitted_subresource(context: &Context, entry: Entry) -> Option<Diagnostic> {
    let verb = entry.verb_among(&["patch", "update"])?;
    let name = WITH_STATUS.into_iter().find(|name| entry.entry.resources.iter().any(|own| own == name))?;
    // An author who lists the status of one resource has left out the others' on purpose.
    let mut resources = Entry::all_of(entry.schema).flat_map(|other| &other.entry.resources);
    if resources.any(|resource| resource.ends_with("/status")) {
        return None;
    }
    let level = escape(context, &entry, &format!("{verb} {name}/status"), entry.namespace())?;
    let message =
        format!("`{verb} {name}/status` does not match FlowSchema `{}`, and goes to {level}", entry.schema.name);
    Some(finding(
        entry.at("resources"),
        message,
        format!("if the client writes the status, add `{name}/status` to `resources`"),
    ))
}

/// Words for namespaced resources that the entry matches.
fn examples<'a>(entry: &'a Entry) -> impl Iterator<Item = String> + 'a {
    entry.entry.resources.iter().filter_map(|name| example_resource(entry, name))
}

/// The built-in resources without a namespace that the entry matches.
fn cluster_scoped<'a>(entry: &'a Entry) -> impl Iterator<Item = String> + 'a {
    let matches = |name: &&String| {
        entry.entry.cluster_scope
            && Resource::find(name).is_some_and(|known| !known.namespaced && known.plural == *name)
    };
    entry.entry.resources.iter().filter(matches).cloned()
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
    let target = request.resource_path();
    let shape = Shape::of_request(&request, &target);
    entry.rule.subjects.iter().find_map(|subject| {
        let subject = match subject {
            Subject::User(name) | Subject::Group(name) if name == ANY => &Subject::Group(User::AUTHENTICATED.into()),
            named => named,
        };
        let taker = context.index.first_covering(subject, &shape)?.schema;
        (taker.level != entry.schema.level && taker.precedence >= entry.schema.precedence)
            .then(|| context.describe(&taker.level))
    })
}
