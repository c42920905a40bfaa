//! Whether a FlowSchema matches a request.

use crate::kube::{ANY, FlowSchema, NonResourceRule, RequestInfo, ResourceRule, Rule, Subject, User};

/// A field of a rule's `resourceRules` or `nonResourceRules` entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Verbs,
    ApiGroups,
    Resources,
    Namespaces,
    ClusterScope,
    NonResourceUrls,
}

/// The index of the schema's first rule that matches.
pub fn matching_rule(schema: &FlowSchema, user: &User, request: &RequestInfo) -> Option<usize> {
    let matches = |rule: &Rule| {
        rule.subjects.iter().any(|subject| subject_matches(subject, user))
            && if request.is_resource {
                rule.resource_rules.iter().any(|entry| resource_misses(entry, request).next().is_none())
            } else {
                rule.non_resource_rules.iter().any(|entry| non_resource_misses(entry, request).next().is_none())
            }
    };
    schema.rules.iter().position(matches)
}

pub fn subject_matches(subject: &Subject, user: &User) -> bool {
    match subject {
        Subject::User(name) => name == ANY || *name == user.name,
        Subject::Group(name) => name == ANY || user.is_in(name),
        Subject::ServiceAccount { namespace, name } => {
            let qualified = user.name.strip_prefix(User::SERVICE_ACCOUNT_PREFIX);
            let account = qualified.and_then(|rest| rest.strip_prefix(namespace.as_str())?.strip_prefix(':'));
            account.is_some_and(|account| name == ANY || name == account)
        }
    }
}

/// The fields that keep this entry from matching a resource request.
pub fn resource_misses(entry: &ResourceRule, request: &RequestInfo) -> impl Iterator<Item = Field> + use<> {
    // `pods` misses `pods/status`, and neither half can be a wildcard.
    let names_resource = |name: &str| match name.strip_prefix(request.resource.as_str()) {
        Some(rest) if request.subresource.is_empty() => rest.is_empty(),
        Some(rest) => rest.strip_prefix('/') == Some(&request.subresource),
        None => false,
    };
    missed([
        (Field::Verbs, allows(&entry.verbs, |verb| verb == request.verb)),
        (Field::ApiGroups, allows(&entry.api_groups, |group| group == request.api_group)),
        (Field::Resources, allows(&entry.resources, names_resource)),
        match request.namespace.as_str() {
            "" => (Field::ClusterScope, entry.cluster_scope),
            namespace => (Field::Namespaces, allows(&entry.namespaces, |name| name == namespace)),
        },
    ])
}

/// The fields that keep this entry from matching a non-resource request.
pub fn non_resource_misses(entry: &NonResourceRule, request: &RequestInfo) -> impl Iterator<Item = Field> + use<> {
    // A URL also covers everything below it, with or without a final `*`.
    let covers = |url: &String| {
        let stem = url.strip_suffix('*').unwrap_or(url);
        let below = request.path.strip_prefix(stem).is_some_and(|rest| stem.ends_with('/') || rest.starts_with('/'));
        url == ANY || *url == request.path || below
    };
    missed([
        (Field::Verbs, allows(&entry.verbs, |verb| verb == request.verb)),
        (Field::NonResourceUrls, entry.urls.iter().any(covers)),
    ])
}

fn allows(list: &[String], is_it: impl Fn(&str) -> bool) -> bool {
    list == [ANY] || list.iter().any(|word| is_it(word))
}

fn missed<const N: usize>(fields: [(Field, bool); N]) -> impl Iterator<Item = Field> {
    fields.into_iter().filter(|(_, matches)| !matches).map(|(field, _)| field)
}
