//! Objects as manifests that `kubectl apply` takes.

use serde_json::{Value, json};

use super::V1;
use crate::kube::{CATCH_ALL, EXEMPT, FlowSchema, LevelKind, Objects, PriorityLevel, Rule, Subject, Version};

/// Unless this is `"false"` on a default object, the server undoes changes to its spec.
pub const AUTOUPDATE_ANNOTATION: &str = "apf.kubernetes.io/autoupdate-spec";

impl Objects {
    /// One YAML document for each object, levels first.
    pub fn to_yaml(&self) -> String {
        // The oldest release has every default object that a later one has.
        let defaults = Self::defaults(Version::OLDEST);
        let levels = self.levels().map(|level| (level.to_manifest(), is_edited(level, defaults.level(&level.name))));
        let schemas =
            self.schemas().map(|schema| (schema.to_manifest(), is_edited(schema, defaults.schema(&schema.name))));
        let documents = levels.chain(schemas).map(|(mut manifest, edited)| {
            let metadata = &mut manifest["metadata"];
            if edited && metadata["name"] != EXEMPT && metadata["name"] != CATCH_ALL {
                metadata["annotations"] = json!({ AUTOUPDATE_ANNOTATION: "false" });
            }
            serde_saphyr::to_string(&manifest).expect("JSON can be written as YAML")
        });
        documents.collect::<Vec<_>>().join("---\n")
    }
}

fn is_edited<T: PartialEq>(object: &T, default: Option<&T>) -> bool {
    default.is_some_and(|default| default != object)
}

impl PriorityLevel {
    pub fn to_manifest(&self) -> Value {
        let response = match self.kind {
            LevelKind::Exempt => Value::Null,
            LevelKind::Reject => json!({ "type": "Reject" }),
            LevelKind::Queue(queuing) => json!({
                "type": "Queue",
                "queuing": { "queues": queuing.queues, "handSize": queuing.hand_size, "queueLengthLimit": queuing.queue_length_limit },
            }),
        };
        let settings = json!({
            "nominalConcurrencyShares": self.shares,
            "lendablePercent": self.lendable_percent,
            "borrowingLimitPercent": self.borrowing_limit_percent,
            "limitResponse": response,
        });
        let (kind, key) = if self.is_exempt() { ("Exempt", "exempt") } else { ("Limited", "limited") };
        manifest(Self::KIND, &self.name, json!({ "type": kind, key: settings }))
    }
}

impl FlowSchema {
    pub fn to_manifest(&self) -> Value {
        let spec = json!({
            "priorityLevelConfiguration": { "name": self.level },
            "matchingPrecedence": self.precedence,
            "distinguisherMethod": self.distinguisher.map(|method| json!({ "type": method })),
            "rules": self.rules.iter().map(rule).collect::<Value>(),
        });
        manifest(Self::KIND, &self.name, spec)
    }
}

fn rule(rule: &Rule) -> Value {
    let subjects = rule.subjects.iter().map(|subject| match subject {
        Subject::User(name) => json!({ "kind": "User", "user": { "name": name } }),
        Subject::Group(name) => json!({ "kind": "Group", "group": { "name": name } }),
        Subject::ServiceAccount { namespace, name } => {
            json!({ "kind": "ServiceAccount", "serviceAccount": { "namespace": namespace, "name": name } })
        }
    });
    let resources = rule.resource_rules.iter().map(|entry| {
        json!({
            "verbs": entry.verbs,
            "apiGroups": entry.api_groups,
            "resources": entry.resources,
            "namespaces": entry.namespaces,
            "clusterScope": entry.cluster_scope.then_some(true),
        })
    });
    let urls =
        rule.non_resource_rules.iter().map(|entry| json!({ "verbs": entry.verbs, "nonResourceURLs": entry.urls }));
    json!({
        "subjects": subjects.collect::<Value>(),
        "resourceRules": resources.collect::<Value>(),
        "nonResourceRules": urls.collect::<Value>(),
    })
}

fn manifest(kind: &str, name: &str, mut spec: Value) -> Value {
    drop_unset(&mut spec);
    json!({ "apiVersion": V1, "kind": kind, "metadata": { "name": name }, "spec": spec })
}

fn drop_unset(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_unset),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null() && !field.as_array().is_some_and(Vec::is_empty));
            fields.values_mut().for_each(drop_unset);
        }
        _ => {}
    }
}
