//! A change as objects for `kubectl apply`, and commands for what no object can say.
//!
//! A scenario does not name the Deployment behind a workload, and applying part of one would erase the rest. So unless
//! the user gives its manifest, a ConfigMap records the new settings, and a command hands them to the pods.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use crate::kube::PriorityLevel;
use crate::report::format::patch_command;
use crate::scenario::{Model, REPLICA};
use crate::source::printable;
use crate::source::yaml::Node;
use crate::study::tune::{
    Change, CpuChange, Edit, KEPT_BY_KUBERNETES, PatchTarget, WorkloadManifest, object_name, quantity,
};

/// The fields that a change may remove. Other nulls, such as `creationTimestamp`, come from the user's manifest.
const REMOVABLE: [&str; 4] = ["cpu", "valueFrom", "queuing", "borrowingLimitPercent"];
const NULL_NOTE: &str = "A `null` removes a field, but only under plain `kubectl apply`, without `--server-side`.";

#[derive(Clone, Debug, Default, Serialize)]
pub struct Manifests {
    pub yaml: String,
    /// To be run after it has been applied.
    pub commands: Vec<String>,
    /// What to know before applying it. The YAML starts with these, as comments.
    #[serde(skip)]
    pub notes: Vec<String>,
}

impl Manifests {
    pub const THEN: &str = "No pod changes until you also run this. It fails unless the Deployment and its container have \
                            these names, so put in your own (or give the manifest to `--workload`):";

    /// `known` holds the manifests of workloads, by their names in the scenario.
    pub fn new(change: &Change, model: &Model, known: &BTreeMap<String, WorkloadManifest>) -> Self {
        let mut objects = apf_objects(change);
        let mut commands = Vec::new();
        let mut notes = Vec::new();
        // Two workloads may be containers of one pod, and its object must be written once, with the edits of both.
        let mut places = indexmap::IndexMap::new();
        for (id, workload) in model.workloads.iter().enumerate() {
            let (Some(cpu), Some(tuned)) = (CpuChange::of(change, &workload.name), &workload.cpu) else { continue };
            if let Some(manifest) = known.get(&workload.name) {
                let place = *places.entry(manifest.object()).or_insert_with(|| {
                    objects.push(manifest.object().clone());
                    objects.len() - 1
                });
                manifest.write(cpu, &mut objects[place]);
                notes.extend(manifest.notes(cpu, tuned));
                continue;
            }
            let (name, namespace) = (object_name(&workload.name), namespace(model, id));
            objects.push(config_map(&name, &namespace, cpu));
            let target = PatchTarget::deployment(Some(namespace), &name);
            commands.push(patch_command(&target, &target.patch(cpu, None)));
            if cpu.limit == Some(None) && cpu.request.is_none() {
                notes.push(format!("If `{name}` has no CPU request, set one first, or it will request no CPU at all."));
            }
        }
        let documents = objects.iter().map(|it| serde_saphyr::to_string(it).expect("JSON can be written as YAML"));
        let documents = documents.collect::<Vec<_>>().join("---\n");
        if REMOVABLE.iter().any(|key| documents.contains(&format!(" {key}: null\n"))) {
            notes.push(NULL_NOTE.into());
        }
        let yaml = notes.iter().map(|note| comment(note)).collect::<String>() + &documents;
        Self { yaml, commands, notes }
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

fn apf_objects(change: &Change) -> Vec<Value> {
    let mut objects: Vec<Value> =
        serde_saphyr::from_str_multiple(&change.objects().to_yaml()).expect("it was just written as YAML");
    for edit in change.edits() {
        if let Edit::Level { from: Some(from), to } = edit {
            let is_level = |it: &&mut Value| it["kind"] == PriorityLevel::KIND && it["metadata"]["name"] == to.name;
            let level = objects.iter_mut().find(is_level).expect("each edited level is among the objects");
            null_what_is_gone(&from.to_manifest(), level);
            keep_metadata(from, &mut level["metadata"]);
        }
    }
    objects
}

/// `kubectl apply` leaves a field that a manifest omits, unless an earlier `kubectl apply` set it. A null removes it.
fn null_what_is_gone(before: &Value, after: &mut Value) {
    if let (Some(before), Some(after)) = (before.as_object(), after.as_object_mut()) {
        for (key, field) in before {
            null_what_is_gone(field, after.entry(key).or_insert(Value::Null));
        }
    }
}

/// `kubectl apply` would remove the labels and annotations that an earlier one set.
fn keep_metadata(level: &PriorityLevel, metadata: &mut Value) {
    for field in ["labels", "annotations"] {
        let entries = level.origin.metadata(field).into_iter().flat_map(Node::entries);
        for (key, value) in entries.filter_map(|(key, value)| key.text().zip(value.text())) {
            if !KEPT_BY_KUBERNETES.contains(&key) && metadata[field][key].is_null() {
                metadata[field][key] = value.into();
            }
        }
    }
}

fn config_map(workload: &str, namespace: &str, cpu: CpuChange) -> Value {
    let request = ("CPU_REQUEST", cpu.request.map(|request| quantity(Some(request))));
    let settings =
        [request, ("CPU_LIMIT", cpu.limit.map(quantity)), ("GOMAXPROCS", cpu.gomaxprocs.map(|it| it.to_string()))];
    let data: Value = settings.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
    let metadata = json!({ "name": format!("{workload}-cpu"), "namespace": namespace });
    json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data })
}
