//! A user's Deployment, StatefulSet or DaemonSet, with a new CPU limit or GOMAXPROCS written into it.

use serde_json::{Value, json};

use super::{Edit, quantity};
use crate::source::yaml::{self, Node};
use crate::source::{Diagnostic, Result, Source, did_you_mean};

const KINDS: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];
const CONTAINERS: &str = "/spec/template/spec/containers";
/// What the server adds to an object, and `kubectl get` prints.
const SERVER_METADATA: [&str; 5] = ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"];
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Clone, Debug)]
pub struct WorkloadManifest {
    object: Value,
    /// The JSON pointer of the container that the scenario describes.
    container: String,
}

impl WorkloadManifest {
    /// The source must hold one such object. A container need be named only if it has several.
    pub fn parse(source: &Source, container: Option<&str>) -> Result<Self> {
        let documents = yaml::documents(source)?;
        let items = documents.iter().flat_map(|one| one.get("items").map_or(std::slice::from_ref(one), Node::items));
        let found: Vec<_> =
            items.filter(|item| KINDS.map(Some).contains(&item.get("kind").and_then(Node::text))).collect();
        let [node] = found[..] else {
            let message = format!("{} holds {} Deployments, StatefulSets and DaemonSets", source.name(), found.len());
            return Err(Diagnostic::error(message).help("give a file with exactly one"));
        };
        let mut object = to_json(node);
        let containers = object.pointer(CONTAINERS).and_then(Value::as_array).into_iter().flatten();
        let names: Vec<_> = containers.map_while(|container| container["name"].as_str()).collect();
        let index = container.map_or((names.len() == 1).then_some(0), |name| names.iter().position(|&it| it == name));
        let index = index.ok_or_else(|| {
            Diagnostic::error(format!("which container is it? This has: {}", names.join(", ")))
                .at(source.at(node.span()))
                .help("name it, as in --workload WORKLOAD/CONTAINER=FILE")
                .maybe_help(container.and_then(|name| did_you_mean(name, &names)))
        })?;
        remove(&mut object, "", &["status"]);
        remove(&mut object, "/metadata", &SERVER_METADATA);
        remove(&mut object, "/metadata/annotations", &[LAST_APPLIED]);
        Ok(Self { object, container: format!("{CONTAINERS}/{index}") })
    }

    /// The whole object after these edits to its container.
    pub fn edited<'a>(&self, edits: impl IntoIterator<Item = &'a Edit>) -> Value {
        let mut object = self.object.clone();
        let container = object.pointer_mut(&self.container).expect("it was found when the object was read");
        for edit in edits {
            match *edit {
                Edit::Limit { to: None, .. } => remove(container, "/resources/limits", &["cpu"]),
                Edit::Limit { to, .. } => table(table(container, "resources"), "limits")["cpu"] = quantity(to).into(),
                Edit::Gomaxprocs { to, .. } => {
                    let mut variables = container["env"].as_array().cloned().unwrap_or_default();
                    // An explicit null makes `kubectl apply` drop a source that the live object has.
                    let variable = json!({ "name": "GOMAXPROCS", "value": to.to_string() });
                    match variables.iter_mut().find(|old| old["name"] == "GOMAXPROCS") {
                        Some(old) if old.get("valueFrom").is_some() => {
                            *old = variable;
                            old["valueFrom"] = Value::Null;
                        }
                        Some(old) => *old = variable,
                        None => variables.push(variable),
                    }
                    container["env"] = variables.into();
                }
                Edit::Schema { .. } | Edit::Level { .. } | Edit::Seats { .. } => {}
            }
        }
        object
    }
}

/// The map under a key, which is made if it is not there.
fn table<'a>(parent: &'a mut Value, key: &str) -> &'a mut Value {
    if !parent[key].is_object() {
        parent[key] = json!({});
    }
    &mut parent[key]
}

fn remove(object: &mut Value, pointer: &str, keys: &[&str]) {
    if let Some(fields) = object.pointer_mut(pointer).and_then(Value::as_object_mut) {
        fields.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

fn to_json(node: &Node) -> Value {
    match &node.value {
        yaml::Value::Null => Value::Null,
        yaml::Value::Bool(flag) => json!(flag),
        yaml::Value::Number(text) => node.integer().map_or_else(|| json!(text.parse::<f64>().ok()), Value::from),
        yaml::Value::Text(text) => json!(**text),
        yaml::Value::List(items) => items.iter().map(to_json).collect(),
        yaml::Value::Map(entries) => {
            let key = |key: &Node| key.text().map_or_else(|| to_json(key).to_string(), Into::into);
            entries.iter().map(|(name, value)| (key(name), to_json(value))).collect()
        }
    }
}
