//! Defaulting and validating a FlowSchema.

use super::field::Field;
use super::names;
use crate::kube::{
    ANY, CATCH_ALL, Distinguisher, EXEMPT, FlowSchema, NonResourceRule, Objects, ResourceRule, Rule, Subject, VERBS,
    Version,
};

const MAX_PRECEDENCE: u32 = 10_000;

pub(super) fn read(object: Field, version: Version) -> FlowSchema {
    let (name, spec) = names::name_and_spec(object);
    let [level, precedence, method, rules] =
        spec.fields(["priorityLevelConfiguration", "matchingPrecedence", "distinguisherMethod", "rules"]);
    if !level.is_set() {
        level
            .refuse_with("`priorityLevelConfiguration` is required", "add `priorityLevelConfiguration: {name: LEVEL}`");
    }
    let schema = FlowSchema {
        name: name.into(),
        level: names::subdomain(level.fields(["name"])[0]).into(),
        precedence: precedence.positive(MAX_PRECEDENCE).unwrap_or(FlowSchema::DEFAULT_PRECEDENCE),
        distinguisher: method.is_set().then(|| match method.fields(["type"])[0].one_of(&["ByUser", "ByNamespace"]) {
            "ByUser" => Distinguisher::ByUser,
            _ => Distinguisher::ByNamespace,
        }),
        rules: rules.items().map(read_rule).collect(),
        origin: object.origin(),
    };
    if schema.precedence == 1 && name != EXEMPT {
        precedence.refuse_with("only the schema named `exempt` may have precedence 1", "use 2 or more");
    }
    if [EXEMPT, CATCH_ALL].contains(&name)
        && object.all_valid()
        && Objects::defaults(version).schema(name) != Some(&schema)
    {
        spec.refuse_with("this mandatory schema cannot be changed", "make a schema of your own");
    }
    schema
}

fn read_rule(field: Field) -> Rule {
    let [subjects, resources, urls] = field.fields(["subjects", "resourceRules", "nonResourceRules"]);
    let rule = Rule {
        subjects: at_least_one(subjects, read_subject),
        resource_rules: resources.items().map(read_resource_rule).collect(),
        non_resource_rules: urls.items().map(read_non_resource_rule).collect(),
    };
    if rule.resource_rules.is_empty() && rule.non_resource_rules.is_empty() {
        field.refuse("a rule needs `resourceRules` or `nonResourceRules`");
    }
    rule
}

fn read_subject(field: Field) -> Subject {
    const KINDS: [&str; 3] = ["User", "Group", "ServiceAccount"];
    if field.get("name").is_set() {
        field.get("name").refuse_with(
            "unknown field `name`",
            "unlike in RBAC, it goes under `user`, `group` or `serviceAccount`: `{kind: User, user: {name: alice}}`",
        );
    }
    let [kind, details @ ..] = field.fields(["kind", "user", "group", "serviceAccount"]);
    let written = kind.one_of(&KINDS);
    let Some(chosen) = KINDS.iter().position(|&known| known == written) else { return Subject::User(String::new()) };
    let detail = details[chosen];
    for other in details.iter().filter(|other| other.key != detail.key) {
        other.forbid(format_args!("in a subject of kind `{written}`"));
    }
    if !detail.is_set() {
        kind.refuse(format_args!("a subject of kind `{written}` needs `{}`", detail.key));
        return Subject::User(String::new());
    }
    match written {
        "User" => Subject::User(detail.fields(["name"])[0].required_text().into()),
        "Group" => Subject::Group(detail.fields(["name"])[0].required_text().into()),
        _ => {
            let [namespace, name] = detail.fields(["namespace", "name"]);
            if namespace.text() == ANY {
                namespace.refuse_with(
                    "a service account's namespace cannot be `*`",
                    "for all of them, use the group `system:serviceaccounts`",
                );
            }
            Subject::service_account(
                names::namespace(namespace),
                if name.text() == ANY { ANY } else { names::subdomain(name) },
            )
        }
    }
}

fn read_resource_rule(field: Field) -> ResourceRule {
    let [verbs, groups, resources, cluster_scope, namespaces] =
        field.fields(["verbs", "apiGroups", "resources", "clusterScope", "namespaces"]);
    let cluster_scope = cluster_scope.flag();
    let no_namespaces = namespaces.items().next().is_none();
    if no_namespaces && !cluster_scope {
        namespaces.refuse_with(
            "a resource rule needs `namespaces` or `clusterScope: true`",
            "add both to match everywhere, with `namespaces: [\"*\"]`",
        );
    }
    ResourceRule {
        verbs: any_or(verbs, verb),
        api_groups: any_or(groups, Field::text),
        resources: any_or(resources, Field::text),
        cluster_scope,
        namespaces: if no_namespaces { Vec::new() } else { any_or(namespaces, names::namespace) },
    }
}

fn read_non_resource_rule(field: Field) -> NonResourceRule {
    let [verbs, urls] = field.fields(["verbs", "nonResourceURLs"]);
    NonResourceRule { verbs: any_or(verbs, verb), urls: any_or(urls, url) }
}

fn verb<'a>(field: Field<'a>) -> &'a str {
    field.one_of(&VERBS)
}

fn url<'a>(field: Field<'a>) -> &'a str {
    let url = field.text();
    let fault = if !url.starts_with('/') {
        "start with `/`"
    } else if url.contains(' ') || url.contains("//") {
        "have no space and no `//`"
    } else if url.strip_suffix("/*").unwrap_or(url).contains('*') {
        "have `*` only as a final `/*`"
    } else {
        return url;
    };
    field.refuse(format_args!("the URL `{url}` must {fault}"));
    url
}

/// A lone wildcard, or one or more values.
fn any_or<'a>(list: Field<'a>, read: fn(Field<'a>) -> &'a str) -> Vec<String> {
    let values = at_least_one(list, |item| String::from(if item.text() == ANY { ANY } else { read(item) }));
    if values.len() > 1 && values.iter().any(|value| value == ANY) {
        list.refuse_with(format_args!("`*` must stand alone in `{}`", list.key), "remove the other entries");
    }
    values
}

fn at_least_one<'a, T>(list: Field<'a>, read: impl Fn(Field<'a>) -> T) -> Vec<T> {
    let values: Vec<T> = list.items().map(read).collect();
    if values.is_empty() {
        list.refuse(format_args!("`{}` needs at least one entry", list.key));
    }
    values
}
