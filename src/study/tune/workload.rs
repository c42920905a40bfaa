//! A user's Deployment, StatefulSet or DaemonSet: whether it is what the scenario describes, and how a new CPU request,
//! limit or GOMAXPROCS is written into it.

use serde_json::{Value, json};

use super::{Change, Container, Edit, PatchTarget, quantity};
use crate::cpu::{CpuSpec, Gomaxprocs};
use crate::kube::{self, CpuField, GomaxprocsVariable, Manifests, PodTemplate, Version, parse_millicores};
use crate::source::yaml::{self, Node};
use crate::source::{Diagnostic, Result, Source, did_you_mean};
use crate::units::{Millicores, limit_text};

const KINDS: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];
const POD: &str = "/spec/template/spec";
/// What the server adds to an object, and `kubectl get` prints.
const SERVER_METADATA: [&str; 5] = ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"];
/// The annotations that kubectl and the controllers keep for themselves.
pub const KEPT_BY_KUBERNETES: [&str; 2] =
    ["kubectl.kubernetes.io/last-applied-configuration", "deployment.kubernetes.io/revision"];

/// What a change does to one workload's container.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuChange {
    /// In millicores.
    pub request: Option<u32>,
    /// In millicores. `Some(None)` removes the limit.
    pub limit: Option<Option<u32>>,
    pub gomaxprocs: Option<u32>,
}

impl CpuChange {
    /// None if the change leaves the workload's container alone.
    pub fn of(change: &Change, workload: &str) -> Option<Self> {
        let own = Container::Workload(workload.into());
        let mut found = Self::default();
        for edit in change.edits() {
            match edit {
                Edit::Limit { container, to, .. } if *container == own => found.limit = Some(*to),
                Edit::Request { container, to, .. } if *container == own => found.request = Some(*to),
                Edit::Gomaxprocs { container, to, .. } if *container == own => found.gomaxprocs = Some(*to),
                _ => {}
            }
        }
        (found != Self::default()).then_some(found)
    }
}

/// A setting on which a manifest and the scenario differ.
pub struct Disagreement {
    pub problem: Diagnostic,
    /// The key in the workload's `cpu` table, and the value with which the scenario would agree.
    pub remedy: (&'static str, String),
}

#[derive(Clone, Debug)]
pub struct WorkloadManifest {
    object: Value,
    template: PodTemplate,
    /// The container that the scenario describes.
    container: kube::Container,
    /// The container's JSON pointer in `object`.
    pointer: String,
}

impl WorkloadManifest {
    /// The source must hold one such object. A container need be named only if `containers` has several.
    pub fn parse(source: &Source, name: Option<&str>, version: Version) -> Result<Self> {
        let templates = Manifests::parse(source, version)?.workloads;
        let documents = yaml::documents(source)?;
        let items = documents.iter().flat_map(|one| one.get("items").map_or(std::slice::from_ref(one), Node::items));
        let nodes: Vec<_> =
            items.filter(|item| KINDS.map(Some).contains(&item.get("kind").and_then(Node::text))).collect();
        let editable: Vec<_> = templates.iter().filter(|template| KINDS.contains(&template.kind.as_str())).collect();
        let (&[node], &[template]) = (&nodes[..], &editable[..]) else {
            let message = format!("{} holds {} Deployments, StatefulSets and DaemonSets", source.name(), nodes.len());
            return Err(Diagnostic::error(message)
                .at(templates.last().and_then(|template| template.origin.at("kind")))
                .help("give a file with exactly one; for another kind, leave out `--workload` and edit it by hand"));
        };
        let mut object = to_json(node);
        remove(&mut object, "", &["status"]);
        remove(&mut object, "/metadata", &SERVER_METADATA);
        remove(&mut object, "/metadata/annotations", &KEPT_BY_KUBERNETES);
        let (container, pointer) = choose_container(&object, template, name)?;
        let manifest = Self { object, template: template.clone(), container, pointer };
        manifest.check_one_variable().map(|()| manifest)
    }

    /// Of a repeated variable the last counts, but `kubectl apply` changes the first.
    fn check_one_variable(&self) -> Result<()> {
        if self.gomaxprocs_entries().count() < 2 {
            return Ok(());
        }
        Err(Diagnostic::error("GOMAXPROCS is set twice, and `kubectl apply` cannot change such a variable")
            .at(self.container.gomaxprocs_origin.at("name"))
            .help("keep only the last entry, in this file and, with `kubectl edit`, in the cluster"))
    }

    /// Fails if the two cannot both be written: they are one container, or two versions of one object.
    pub fn check_beside(&self, other: &Self) -> Result<()> {
        let identity = |it: &Self| (it.template.kind.clone(), it.template.namespace.clone(), it.template.name.clone());
        let label = format!("{} `{}`", self.template.kind, self.template.name);
        if identity(self) != identity(other) {
            Ok(())
        } else if self.object != other.object {
            Err(Diagnostic::error(format!("two different manifests of {label} are given"))
                .at(self.template.origin.at("metadata.name"))
                .help("give the same file for each of its containers"))
        } else if self.pointer == other.pointer {
            Err(Diagnostic::error(format!("container `{}` of {label} is given for two workloads", self.container.name))
                .at(self.container.origin.at("name"))
                .help("give each workload a container of its own"))
        } else {
            Ok(())
        }
    }

    /// Where the container is not the one that is simulated, so that a change could not be trusted to repair it.
    pub fn disagreements(&self, cpu: &CpuSpec) -> Vec<Disagreement> {
        let disagreement = |what: &str, key, stated: String, simulated: String, position| {
            let name = &self.container.name;
            let message = format!("{what} of container `{name}` is {stated} here, but {simulated} in the scenario");
            Disagreement { problem: Diagnostic::error(message).at(position), remedy: (key, stated) }
        };
        let mut found = Vec::new();
        let (limit, simulated) = (self.container.limit_millicores, cpu.limit_millicores.filter(|&limit| limit > 0));
        if limit != simulated.map(u64::from) {
            let position = self.container.origin.at("resources.limits.cpu");
            let stated = limit_text(limit, Millicores::canonical);
            found.push(disagreement("the CPU limit", "limit", stated, quantity(simulated), position));
        }
        let request = self.container.request_millicores;
        if cpu.request_millicores.is_some_and(|simulated| Some(simulated.into()) != request) {
            let (stated, position) =
                (limit_text(request, Millicores::canonical), self.container.origin.at("resources.requests.cpu"));
            found.push(disagreement("the CPU request", "request", stated, quantity(cpu.request_millicores), position));
        }
        // Two rules that give one number today may part when the limit changes.
        let constant = |rule| match rule {
            Gomaxprocs::Fixed(_) | Gomaxprocs::Node => Some(rule.resolve(cpu.node_cores, None)),
            _ => limit.is_none().then_some(cpu.node_cores),
        };
        let agrees =
            |rule| rule == cpu.gomaxprocs || constant(rule).is_some_and(|it| Some(it) == constant(cpu.gomaxprocs));
        if let Some(rule) = self.gomaxprocs().filter(|&rule| !agrees(rule)) {
            let position = self.container.gomaxprocs_origin.at("value");
            found.push(disagreement(
                "GOMAXPROCS",
                "gomaxprocs",
                rule.to_string(),
                cpu.gomaxprocs.to_string(),
                position,
            ));
        }
        found
    }

    /// Fails if the server would refuse the new limit, or if the pod's own limit would still hold.
    pub fn check_takes(&self, change: CpuChange) -> Result<()> {
        let Some(limit) = change.limit else { return Ok(()) };
        let sets =
            format!("the change sets the CPU limit of container `{}` to {}", self.container.name, quantity(limit));
        let millicores = limit.map_or(u64::MAX, u64::from);
        if change.request.map(u64::from).or(self.request()).is_some_and(|request| millicores < request) {
            return Err(Diagnostic::error(format!("{sets}, which is below its CPU request"))
                .at(self.container.origin.at("resources.requests.cpu"))
                .help("lower the request, since the apiserver refuses a limit below it"));
        }
        if self.millicores(&format!("{POD}/resources/limits/cpu")).is_some_and(|pod| pod > 0 && pod < millicores) {
            return Err(Diagnostic::error(format!("{sets}, but the whole pod has a lower limit"))
                .at(self.template.origin.at("spec.template.spec.resources.limits.cpu"))
                .help(
                    "move the pod's limit to its containers, or leave out `--workload` and edit both limits by hand",
                ));
        }
        Ok(())
    }

    pub fn container(&self) -> &kube::Container {
        &self.container
    }

    /// None for a DaemonSet that has no status.
    pub fn replicas(&self) -> Option<u32> {
        self.template.replicas
    }

    pub fn target(&self) -> PatchTarget {
        let PodTemplate { kind, namespace, name, .. } = self.template.clone();
        PatchTarget {
            kind,
            namespace,
            name,
            container: self.container.name.clone(),
            is_sidecar: self.pointer.contains("/initContainers/"),
        }
    }

    /// The whole object, without what the server added to it.
    pub fn object(&self) -> &Value {
        &self.object
    }

    /// Writes the change into a copy of [`Self::object`]. A null makes `kubectl apply` remove a field, whoever set it.
    pub fn write(&self, change: CpuChange, object: &mut Value) {
        let container = object.pointer_mut(&self.pointer).expect("it was found when the object was read");
        if let Some(limit) = change.limit {
            let resources = table(container, "resources");
            table(resources, "limits")["cpu"] = json!(limit.map(|_| quantity(limit)));
        }
        if let Some(request) = change.request.map(|request| quantity(Some(request))).or(self.request_to_keep(change)) {
            table(table(container, "resources"), "requests")["cpu"] = request.into();
        }
        if let Some(procs) = change.gomaxprocs {
            let mut variables = container["env"].as_array().cloned().unwrap_or_default();
            let mut variable = json!({ "name": "GOMAXPROCS", "value": procs.to_string() });
            match variables.iter_mut().find(|old| old["name"] == "GOMAXPROCS") {
                Some(old) => {
                    if old.get("valueFrom").is_some() {
                        variable["valueFrom"] = Value::Null;
                    }
                    *old = variable;
                }
                None => variables.push(variable),
            }
            container["env"] = variables.into();
        }
    }

    /// What a reader of the edited object cannot see in it. `tuned` is the container that was simulated.
    pub fn notes(&self, change: CpuChange, tuned: &CpuSpec) -> Vec<String> {
        let name = &self.container.name;
        let mut notes = Vec::new();
        if let Some(request) = self.request_to_keep(change) {
            notes.push(format!(
                "Container `{name}` took its CPU request from its limit. The request stays at {request}."
            ));
        } else if change.limit.is_some() && change.request.is_none() && self.request().is_none() {
            notes.push(format!("Container `{name}` takes its CPU request from its limit, so the request changes too."));
        }
        if change.gomaxprocs.is_none() && self.gomaxprocs().is_none() {
            let procs = tuned.procs();
            notes.push(format!(
                "The manifest does not show GOMAXPROCS. Check that container `{name}` will run with {procs}."
            ));
        }
        notes
    }

    /// A request that is not written defaults to the limit. It must neither go with the limit, which would leave the
    /// container the least CPU on a busy node, nor move a GOMAXPROCS that is read from it.
    fn request_to_keep(&self, change: CpuChange) -> Option<String> {
        let sets_gomaxprocs =
            matches!(self.container.gomaxprocs, Some(GomaxprocsVariable::Downward { field: CpuField::Request, .. }));
        let must_stay = change.request.is_none() && (change.limit?.is_none() || sets_gomaxprocs);
        let limit = self.container.limit_millicores.filter(|_| must_stay && self.request().is_none())?;
        Some(Millicores(limit).canonical())
    }

    /// The scenario's rule for the container's variable, if the manifest decides it.
    pub fn gomaxprocs(&self) -> Option<Gomaxprocs> {
        let variable = self.container.gomaxprocs.as_ref()?;
        let reads_own_limit = self.gomaxprocs_entries().all(|entry| {
            let measured = entry["valueFrom"]["resourceFieldRef"]["containerName"].as_str();
            measured.is_none_or(|name| name.is_empty() || name == self.container.name)
        });
        match *variable {
            GomaxprocsVariable::Downward { field: CpuField::Limit, divisor_millicores: 1000, .. }
                if reads_own_limit =>
            {
                Some(Gomaxprocs::DownwardApi)
            }
            GomaxprocsVariable::Downward { field: CpuField::Limit, millicores: None, .. } => Some(Gomaxprocs::Node),
            _ => {
                let procs = variable.value().filter(|&procs| procs > 0)?;
                Some(Gomaxprocs::Fixed(procs.min(Gomaxprocs::MAX.into()) as u32))
            }
        }
    }

    fn gomaxprocs_entries(&self) -> impl Iterator<Item = &Value> {
        list(&self.object, &format!("{}/env", self.pointer)).iter().filter(|entry| entry["name"] == "GOMAXPROCS")
    }

    /// The container's CPU request, if it is written.
    fn request(&self) -> Option<u64> {
        self.millicores(&format!("{}/resources/requests/cpu", self.pointer))
    }

    fn millicores(&self, pointer: &str) -> Option<u64> {
        let quantity = self.object.pointer(pointer)?;
        parse_millicores(&quantity.as_str().map_or_else(|| quantity.to_string(), Into::into)).ok()
    }
}

/// The container or native sidecar of this name, or else the only container, and its JSON pointer.
fn choose_container(object: &Value, template: &PodTemplate, name: Option<&str>) -> Result<(kube::Container, String)> {
    let names: Vec<_> = template.containers.iter().map(|container| container.name.as_str()).collect();
    let is_alone = list(object, &format!("{POD}/containers")).len() == 1;
    let wanted = name.or(names.first().copied().filter(|_| is_alone));
    let container = template.containers.iter().find(|container| Some(container.name.as_str()) == wanted);
    let pointer = ["containers", "initContainers"].iter().find_map(|key| {
        let index = list(object, &format!("{POD}/{key}")).iter().position(|it| it["name"].as_str() == wanted)?;
        Some(format!("{POD}/{key}/{index}"))
    });
    container.cloned().zip(pointer).ok_or_else(|| {
        Diagnostic::error(format!("which container is it? This has: {}", names.join(", ")))
            .at(template.origin.at("spec.template.spec.containers"))
            .help("name it, as in --workload WORKLOAD/CONTAINER=FILE")
            .maybe_help(name.and_then(|name| did_you_mean(name, &names)))
    })
}

fn list<'a>(object: &'a Value, pointer: &str) -> &'a [Value] {
    object.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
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
