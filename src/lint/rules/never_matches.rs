//! Parts of a schema that no request can match, whatever the other schemas say.

use std::collections::BTreeSet;

use crate::kube::{ANY, RequestInfo, Resource, ResourceRule, Subject, User, WELL_KNOWN};
use crate::lint::{Context, Rule, advice_unless, finding};
use crate::source::{Diagnostic, Severity, did_you_mean};

/// Searching more levels than this for a misspelt name takes longer than it is worth.
const MAX_CANDIDATES: usize = 100;

pub(super) const MISSING_LEVEL: Rule = Rule {
    code: "missing-level",
    severity: Severity::Warning,
    summary: "A FlowSchema names a priority level that does not exist",
    why: "The apiserver accepts the FlowSchema, marks it `Dangling`, and skips it, so its requests go to later FlowSchemas. \
          Without `--base` or a scenario, the level may be defined in a file that was not given. The finding is then \
          only advice, unless the name looks like a slip for another level's.",
    fix: "Create the level or correct the name. If the cluster already has it, give the cluster's objects with `--base`.",
    check: missing_level,
};

fn missing_level(context: &Context) -> Vec<Diagnostic> {
    let input = context.input;
    let knows_cluster = input.scenario.is_some() || input.base.levels().any(|level| level.origin.is_known());
    let has_unused_level =
        context.levels().any(|(level, seats)| seats.flow_schemas.is_empty() && input.base.level(&level.name).is_none());
    let dangling = context.own.schemas().filter(|schema| {
        context.objects.level(&schema.level).is_none() && !input.manifests.refused_levels.contains(&schema.level)
    });
    let findings = dangling.map(|schema| {
        let (name, level) = (&schema.name, &schema.level);
        let message = if knows_cluster {
            format!("level `{level}` does not exist, so the apiserver skips FlowSchema `{name}`")
        } else {
            format!("these manifests do not define level `{level}`; unless the cluster has it, the apiserver skips FlowSchema `{name}`")
        };
        let similar = did_you_mean(level, context.objects.levels().take(MAX_CANDIDATES).map(|level| &level.name));
        let is_mistake = knows_cluster || has_unused_level || similar.is_some();
        let fix = if knows_cluster { "create the level" } else { "create the level, or give the cluster's objects with `--base`" };
        let position = schema.origin.at("spec.priorityLevelConfiguration.name");
        advice_unless(is_mistake, finding(position, message, fix).maybe_help(similar))
    });
    findings.collect()
}

pub(super) const NO_RULES: Rule = Rule {
    code: "no-rules",
    severity: Severity::Warning,
    summary: "A FlowSchema has no rules, so it matches nothing",
    why: "A FlowSchema matches a request if one of its rules does. With no rules it matches nothing, not everything.",
    fix: "Add a rule with subjects, and `resourceRules` or `nonResourceRules`.",
    check: |context| {
        let empty = context.own.schemas().filter(|schema| schema.rules.is_empty());
        let message = |name| format!("FlowSchema `{name}` has no rules, so it matches nothing");
        empty.map(|schema| finding(schema.origin.at("spec.rules"), message(&schema.name), "add a rule")).collect()
    },
};

pub(super) const UNMATCHABLE_RESOURCE: Rule = Rule {
    code: "unmatchable-resource",
    severity: Severity::Error,
    summary: "A rule names a resource, API group or URL that no request has",
    why: "Rules are compared with a request's URL as plain text. The server accepts `pod`, `Pods`, `pods/*`, `*/status`, \
          the group `apps/v1`, `deployments` in the core group, or `nodes` without `clusterScope`, and none of them \
          ever matches. The traffic falls through to later schemas.",
    fix: "Write the plural in lower case, each subresource in full, and the API group with no version, as \
          `kubectl api-resources` shows them.",
    check: unmatchable_resource,
};

fn unmatchable_resource(context: &Context) -> Vec<Diagnostic> {
    let mut findings = Vec::new();
    for entry in context.entries() {
        let mut report = |field: &str, index: usize, word: &str, (cause, fix): Fault| {
            findings.push(finding(
                entry.at(&format!("{field}.{index}")),
                format!("`{word}` never matches: {cause}"),
                fix,
            ));
        };
        let groups: BTreeSet<_> = entry.entry.api_groups.iter().map(|group| meant_group(group)).collect();
        for (index, group) in
            entry.entry.api_groups.iter().enumerate().filter(|(_, group)| meant_group(group) != *group)
        {
            report(
                "apiGroups",
                index,
                group,
                ("no API group has that name".into(), format!("write \"{}\"", meant_group(group))),
            );
        }
        for (index, resource) in entry.entry.resources.iter().enumerate() {
            resource_fault(resource, &groups, entry.entry)
                .into_iter()
                .for_each(|fault| report("resources", index, resource, fault));
        }
    }
    for schema in context.own.schemas() {
        for (rule_index, rule) in schema.rules.iter().enumerate() {
            for (index, entry) in rule.non_resource_rules.iter().enumerate() {
                let position =
                    || schema.origin.at(&format!("spec.rules.{rule_index}.nonResourceRules.{index}.nonResourceURLs"));
                let of_resources =
                    entry.urls.iter().filter(|url| RequestInfo::parse("GET", url.trim_end_matches('*')).is_resource);
                let message =
                    |url| format!("`{url}` never matches: `nonResourceURLs` does not apply to the paths of resources");
                findings.extend(
                    of_resources
                        .map(|url| finding(position(), message(url), "match the resource under `resourceRules`")),
                );
            }
        }
    }
    findings
}

/// A cause and its fix.
type Fault = (String, String);

fn meant_group(group: &str) -> &str {
    let name = group.split('/').next().unwrap_or(group);
    if ["v1", "core"].contains(&name) { "" } else { name }
}

fn resource_fault(written: &str, groups: &BTreeSet<&str>, entry: &ResourceRule) -> Option<Fault> {
    if written != ANY && written.contains('*') {
        return Some((
            "only a lone `*` is a wildcard".into(),
            "list each resource and subresource, such as `pods/status`".into(),
        ));
    }
    // Any other group may hold a custom resource of any name.
    if !groups.iter().all(|&group| group == ANY || WELL_KNOWN.iter().any(|known| known.group == group)) {
        return None;
    }
    let name = written.split('/').next().unwrap_or(written);
    let in_groups = groups.iter().find_map(|group| Resource::get(group, name));
    let known = in_groups.or(Resource::find(name))?;
    if known.plural != name {
        Some((
            "a rule takes a resource's plural, in lower case".into(),
            format!("write `{}`", written.replacen(name, known.plural, 1)),
        ))
    } else if groups.contains(ANY) {
        None
    } else if in_groups.is_none() {
        Some((
            format!("the resource is in the API group \"{}\"", known.group),
            format!("add \"{}\" to `apiGroups`", known.group),
        ))
    } else {
        // A request on one namespace counts as inside it.
        let is_outside_scope = !known.namespaced && !entry.cluster_scope && name != "namespaces";
        is_outside_scope.then(|| ("the resource has no namespace".into(), "set `clusterScope: true`".into()))
    }
}

pub(super) const UNMATCHABLE_SUBJECT: Rule = Rule {
    code: "unmatchable-subject",
    severity: Severity::Warning,
    summary: "A subject matches nobody, because it holds a pattern or is of the wrong kind",
    why: "Only a lone `*` is a wildcard in a user's or group's name. `system:serviceaccount:NS:NAME` is a user, and \
          `system:serviceaccounts:NS` is a group: under the other kind they match nobody.",
    fix: "Give the whole name under the right kind. For all accounts of a namespace, use kind `ServiceAccount` with name `*`.",
    check: unmatchable_subject,
};

fn unmatchable_subject(context: &Context) -> Vec<Diagnostic> {
    let mut findings = Vec::new();
    for schema in context.own.schemas() {
        for (rule_index, rule) in schema.rules.iter().enumerate() {
            findings.extend(rule.subjects.iter().enumerate().filter_map(|(index, subject)| {
                let (cause, fix) = subject_fault(subject)?;
                let position = schema.origin.at(&format!("spec.rules.{rule_index}.subjects.{index}.kind"));
                Some(finding(position, format!("{subject} matches nobody: {cause}"), fix))
            }));
        }
    }
    findings
}

fn subject_fault(subject: &Subject) -> Option<(&'static str, &'static str)> {
    let is_group = |name: &str| {
        name.starts_with(User::SERVICE_ACCOUNTS)
            || [User::AUTHENTICATED, User::UNAUTHENTICATED, User::NODES].contains(&name)
    };
    match subject {
        Subject::User(name) | Subject::Group(name) if name != ANY && name.contains('*') => {
            Some(("only a lone `*` is a wildcard", "name a group, or use kind `ServiceAccount` with name `*`"))
        }
        Subject::User(name) if is_group(name) => Some(("that is the name of a group", "use kind `Group`")),
        Subject::Group(name) if name.starts_with(User::SERVICE_ACCOUNT_PREFIX) => Some((
            "that is how the name of a user starts, not of a group",
            "use kind `ServiceAccount`, or the group `system:serviceaccounts:NAMESPACE`",
        )),
        _ => None,
    }
}
