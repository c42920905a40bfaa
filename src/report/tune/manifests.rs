//! A change as objects for `kubectl apply`, and commands for what no object can say.
//!
//! A scenario does not name the Deployment behind a workload, and applying part of one would erase the rest. So unless
//! the user gives its manifest, the new settings go into a ConfigMap, with the commands that hand them to the pods.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::report::format::shell_word;
use crate::scenario::{Model, REPLICA};
use crate::source::printable;
use crate::study::tune::{Change, Container, Edit, WorkloadManifest, object_name, quantity};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Manifests {
    pub yaml: String,
    /// To be run after it has been applied.
    pub commands: Vec<String>,
}

impl Manifests {
    pub const THEN: &str = "No pod changes until you also run this, with your own workload's kind and name (or give its \
                            manifest to `--workload`):";

    /// `known` holds the manifests of workloads, by their names in the scenario.
    pub fn new(change: &Change, model: &Model, known: &BTreeMap<String, WorkloadManifest>) -> Self {
        let objects = change.objects();
        let (mut documents, mut commands) =
            (Vec::from_iter((!objects.is_empty()).then(|| objects.to_yaml())), Vec::new());
        for (id, workload) in model.workloads.iter().enumerate() {
            let is_own = |edit: &&Edit| {
                matches!(edit, Edit::Limit { container: Container::Workload(name), .. }
                    | Edit::Gomaxprocs { container: Container::Workload(name), .. } if *name == workload.name)
            };
            let edits: Vec<_> = change.edits().iter().filter(is_own).collect();
            let object = match known.get(&workload.name) {
                _ if edits.is_empty() => continue,
                Some(manifest) => manifest.edited(edits),
                None => config_map(&object_name(&workload.name), &namespace(model, id), &edits, &mut commands),
            };
            documents.push(serde_saphyr::to_string(&object).expect("JSON can be written as YAML"));
        }
        Self { yaml: documents.join("---\n"), commands }
    }

    /// The commands come first, as comments.
    pub(super) fn with_commands(&self) -> String {
        let then = (!self.commands.is_empty()).then(|| Self::THEN.to_string());
        let lines = then.into_iter().chain(self.commands.iter().map(|command| format!("  {command}")));
        lines.map(|line| comment(&line)).collect::<String>() + &self.yaml
    }
}

/// One line of YAML, whatever the text holds.
pub(super) fn comment(text: &str) -> String {
    format!("# {}\n", printable(text).replace(['\n', '\u{85}', '\u{2028}', '\u{2029}'], " "))
}

/// That of its service account.
fn namespace(model: &Model, workload: usize) -> String {
    let accounts =
        model.tasks.iter().filter(|task| task.workload == workload).filter_map(|task| task.user.as_service_account());
    accounts.map(|(namespace, _)| namespace).find(|name| !name.contains(REPLICA)).unwrap_or("default").into()
}

fn config_map(workload: &str, namespace: &str, edits: &[&Edit], commands: &mut Vec<String>) -> Value {
    let (name, mut data) = (format!("{workload}-cpu"), Map::new());
    let mut kubectl = |verb: &str, flags: String| {
        commands.push(format!("kubectl -n {} {verb} deployment/{workload} {flags}", shell_word(namespace)));
    };
    for edit in edits {
        match **edit {
            Edit::Gomaxprocs { to, .. } => {
                data.insert("GOMAXPROCS".into(), to.to_string().into());
                kubectl("set env", format!("--from=configmap/{name} --keys=GOMAXPROCS"));
            }
            Edit::Limit { to, .. } => {
                data.insert("CPU_LIMIT".into(), quantity(to).into());
                let remove =
                    json!([{ "op": "remove", "path": "/spec/template/spec/containers/0/resources/limits/cpu" }]);
                match to {
                    Some(_) => kubectl("set resources", format!("--limits=cpu={}", quantity(to))),
                    None => kubectl("patch", format!("--type=json -p {}", shell_word(&remove.to_string()))),
                }
            }
            Edit::Schema { .. } | Edit::Level { .. } | Edit::Seats { .. } => {}
        }
    }
    json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": name, "namespace": namespace }, "data": data })
}
