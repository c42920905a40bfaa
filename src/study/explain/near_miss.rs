//! The schemas that a user may have expected to match a request, and what kept each from it.

use serde::Serialize;

use super::{MatchedRule, Server};
use crate::apf::matching::{Field, matching_rule, non_resource_misses, resource_misses, subject_matches};
use crate::kube::{ANY, FlowSchema, Objects, RequestInfo, Rule, Subject, User};
use crate::source::nearest;

#[derive(Clone, Debug, Serialize)]
pub struct NearMiss {
    pub flow_schema: String,
    pub precedence: u32,
    /// The manifest's fields that are to blame.
    pub fields: Vec<&'static str>,
    pub reason: String,
    /// `FILE:LINE:COLUMN`, unless the schema is built in.
    pub position: Option<String>,
}

/// A field that keeps a schema from matching.
struct Miss {
    /// The path of the map that holds the field.
    within: String,
    field: &'static str,
    reason: String,
}

/// One `resourceRules` or `nonResourceRules` entry, held against a request.
struct Entry {
    yaml: String,
    path: String,
    misses: Vec<Miss>,
}

/// Earlier schemas that nearly match, and the user's later ones that would have.
pub(super) fn find(server: &Server, winner: &FlowSchema, user: &User, request: &RequestInfo) -> Vec<NearMiss> {
    let defaults = Objects::defaults(server.version);
    let order = |schema: &FlowSchema| (schema.precedence, schema.name.clone());
    let mut others: Vec<_> = server.objects.schemas().filter(|schema| schema.name != winner.name).collect();
    others.sort_by_cached_key(|schema| order(schema));
    let near_miss = |schema: &FlowSchema| {
        let spec = |field, reason| vec![Miss { within: "spec".into(), field, reason }];
        let misses = if matching_rule(schema, user, request).is_none() {
            nearest_rule(schema, user, request).filter(|_| order(schema) < order(winner))?
        } else if server.objects.level(&schema.level).is_none() {
            spec("priorityLevelConfiguration", format!("it matches, but its level `{}` does not exist", schema.level))
        } else if defaults.schema(&schema.name) == Some(schema) {
            return None;
        } else if schema.precedence == winner.precedence {
            spec(
                "matchingPrecedence",
                format!("it matches, but `{}` has the same precedence and comes first by name", winner.name),
            )
        } else {
            spec("matchingPrecedence", format!("it matches, but needs a precedence below {}", winner.precedence))
        };
        Some(NearMiss {
            flow_schema: schema.name.clone(),
            precedence: schema.precedence,
            fields: misses.iter().map(|miss| miss.field).collect(),
            reason: misses.iter().map(|miss| miss.reason.as_str()).collect::<Vec<_>>().join("; "),
            position: position(schema, &format!("{}.{}", misses[0].within, misses[0].field)),
        })
    };
    others.into_iter().filter_map(near_miss).collect()
}

pub(super) fn describe_match(
    schema: &FlowSchema,
    index: usize,
    user: &User,
    request: &RequestInfo,
) -> Option<MatchedRule> {
    let rule = &schema.rules[index];
    let subject = rule.subjects.iter().find(|subject| subject_matches(subject, user))?;
    let entry = closest_entry(rule, index, request)?;
    Some(MatchedRule {
        index,
        subject: subject.to_string(),
        position: position(schema, &entry.path),
        entry: entry.yaml,
    })
}

/// A rule is near if one field misses, or if it names this very user.
fn nearest_rule(schema: &FlowSchema, user: &User, request: &RequestInfo) -> Option<Vec<Miss>> {
    let near = schema.rules.iter().enumerate().filter_map(|(index, rule)| {
        let within = format!("spec.rules.{index}");
        let entry = closest_entry(rule, index, request);
        let mut matching = rule.subjects.iter().filter(|subject| subject_matches(subject, user)).peekable();
        if matching.peek().is_none() {
            let like = rule.subjects.iter().find(|subject| resembles(subject, user))?;
            let reason = format!("it names {like}, which is not this user");
            return entry?.misses.is_empty().then(|| vec![Miss { within, field: "subjects", reason }]);
        }
        let is_named = matching.any(|subject| match subject {
            Subject::User(name) | Subject::ServiceAccount { name, .. } => name != ANY,
            Subject::Group(_) => false,
        });
        let field = if request.is_resource { "resourceRules" } else { "nonResourceRules" };
        match entry {
            Some(entry) => (is_named || entry.misses.len() == 1).then_some(entry.misses),
            None => is_named.then(|| vec![Miss { within, field, reason: format!("it has no `{field}`") }]),
        }
    });
    near.min_by_key(Vec::len)
}

/// Whether a subject that does not match looks meant for this user.
fn resembles(subject: &Subject, user: &User) -> bool {
    // Names that start alike are no nearer for it.
    let close = |a: &str, b: &str| {
        let (a, b) = (a.rsplit_once(':').unwrap_or(("", a)), b.rsplit_once(':').unwrap_or(("", b)));
        (a.0 == b.0 && nearest(a.1, [b.1]).is_some()) || (a.1 == b.1 && nearest(a.0, [b.0]).is_some())
    };
    match (subject, user.as_service_account()) {
        (Subject::ServiceAccount { namespace, name }, Some((own_namespace, own_name))) => {
            name == own_name || (namespace == own_namespace && close(name, own_name))
        }
        (Subject::ServiceAccount { .. }, None) => false,
        (Subject::User(name), account) => {
            close(name, &user.name) || user.is_in(name) || account.is_some_and(|own| own.1 == name)
        }
        (Subject::Group(name), _) => {
            let is_built_in = [User::AUTHENTICATED, User::UNAUTHENTICATED].contains(&name.as_str());
            *name == user.name || (!is_built_in && user.groups.iter().any(|group| close(name, group)))
        }
    }
}

/// The rule's entry with the fewest fields that miss.
fn closest_entry(rule: &Rule, rule_index: usize, request: &RequestInfo) -> Option<Entry> {
    let entry = |list: &str, index: usize, yaml: String, fields: Vec<Field>| {
        let path = format!("spec.rules.{rule_index}.{list}.{index}");
        Entry { yaml, misses: fields.into_iter().map(|field| miss(&path, field, request)).collect(), path }
    };
    if request.is_resource {
        let (index, best) =
            rule.resource_rules.iter().enumerate().min_by_key(|(_, entry)| resource_misses(entry, request).count())?;
        let yaml = format!(
            "verbs: {:?}, apiGroups: {:?}, resources: {:?}, namespaces: {:?}, clusterScope: {}",
            best.verbs, best.api_groups, best.resources, best.namespaces, best.cluster_scope
        );
        Some(entry("resourceRules", index, yaml, resource_misses(best, request).collect()))
    } else {
        let (index, best) = rule
            .non_resource_rules
            .iter()
            .enumerate()
            .min_by_key(|(_, entry)| non_resource_misses(entry, request).count())?;
        let yaml = format!("verbs: {:?}, nonResourceURLs: {:?}", best.verbs, best.urls);
        Some(entry("nonResourceRules", index, yaml, non_resource_misses(best, request).collect()))
    }
}

fn miss(within: &str, field: Field, request: &RequestInfo) -> Miss {
    let lacks = |field, value: &str| (field, format!("`{field}` lacks \"{value}\""));
    let (field, reason) = match field {
        Field::Verbs => lacks("verbs", &request.verb),
        Field::ApiGroups => lacks("apiGroups", &request.api_group),
        Field::Resources => lacks("resources", &request.resource_path()),
        Field::Namespaces => lacks("namespaces", &request.namespace),
        Field::NonResourceUrls => lacks("nonResourceURLs", &request.path),
        Field::ClusterScope => {
            ("clusterScope", "the request has no namespace, so the rule needs `clusterScope: true`".into())
        }
    };
    Miss { within: within.into(), field, reason }
}

fn position(schema: &FlowSchema, path: &str) -> Option<String> {
    schema.origin.at(path).map(|position| position.to_string())
}
