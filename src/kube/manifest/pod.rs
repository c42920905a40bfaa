//! Reading pod templates. Only the fields that are used are checked.

use std::collections::HashMap;

use super::field::{Field, INT32_MAX};
use crate::engine::Nanos;
use crate::kube::{Container, CpuField, GomaxprocsVariable, Origin, PodTemplate, Probe, parse_millicores};
use crate::source::yaml::Node;

/// Each kind that holds a pod template: its API version, and the paths of the pod's spec and of the number of pods.
pub(super) const KINDS: [(&str, &str, &str, &str); 7] = [
    ("Pod", "v1", "spec", ""),
    ("Deployment", "apps/v1", "spec.template.spec", "spec.replicas"),
    ("StatefulSet", "apps/v1", "spec.template.spec", "spec.replicas"),
    ("ReplicaSet", "apps/v1", "spec.template.spec", "spec.replicas"),
    ("DaemonSet", "apps/v1", "spec.template.spec", "status.desiredNumberScheduled"),
    ("Job", "batch/v1", "spec.template.spec", "spec.parallelism"),
    ("CronJob", "batch/v1", "spec.jobTemplate.spec.template.spec", "spec.jobTemplate.spec.parallelism"),
];
const VARIABLE: &str = "GOMAXPROCS";

/// The `data` of ConfigMaps, by namespace and name.
pub(super) type ConfigMaps<'a> = HashMap<(&'a str, &'a str), &'a Node>;

pub(super) fn read(object: Field, kind: &str, config_maps: &ConfigMaps) -> PodTemplate {
    let &(_, _, spec, replicas) = KINDS.iter().find(|known| known.0 == kind).expect("the caller checked the kind");
    let (metadata, spec) = (object.get("metadata"), object.path(spec));
    let first_of =
        |fields: [Field; 2]| fields.map(|field| field.text().to_string()).into_iter().find(|text| !text.is_empty());
    let namespace = metadata.get("namespace").text();
    let sidecars = spec.get("initContainers").items().filter(|init| init.get("restartPolicy").text() == "Always");
    let containers: Vec<_> = spec.get("containers").items().chain(sidecars).collect();
    if containers.is_empty() {
        spec.refuse("its pods have no `containers`");
    }
    let by_name = containers.iter().map(|&container| (container.get("name").text(), container)).collect();
    let pod = Pod { spec, namespace, containers: by_name, config_maps };
    let owner = metadata.get("ownerReferences").items().find(|owner| owner.get("controller").flag());
    PodTemplate {
        kind: kind.into(),
        name: first_of([metadata.get("name"), metadata.get("generateName")]).unwrap_or_default(),
        namespace: (!namespace.is_empty()).then(|| namespace.into()),
        replicas: object.path(replicas).integer(0..=INT32_MAX).or((kind != "DaemonSet").then_some(1)),
        service_account: first_of([spec.get("serviceAccountName"), spec.get("serviceAccount")])
            .unwrap_or("default".into()),
        owner: owner.map(|owner| (owner.get("kind").text().into(), owner.get("name").text().into())),
        containers: containers.into_iter().map(|container| pod.container(container)).collect(),
        origin: object.origin(),
    }
}

struct Pod<'a> {
    spec: Field<'a>,
    namespace: &'a str,
    containers: HashMap<&'a str, Field<'a>>,
    config_maps: &'a ConfigMaps<'a>,
}

impl<'a> Pod<'a> {
    fn container(&self, container: Field<'a>) -> Container {
        let probes = ["livenessProbe", "readinessProbe", "startupProbe"]
            .into_iter()
            .filter(|&field| container.get(field).is_set());
        let timeout = |field| container.get(field).get("timeoutSeconds").positive(INT32_MAX).unwrap_or(1);
        let (gomaxprocs, gomaxprocs_origin) = self.gomaxprocs(container).unzip();
        Container {
            name: container.get("name").required_text().into(),
            limit_millicores: self.cpu(container, CpuField::Limit),
            gomaxprocs,
            gomaxprocs_origin: gomaxprocs_origin.unwrap_or_default(),
            probes: probes.map(|field| Probe { field, timeout: Nanos::secs(timeout(field).into()) }).collect(),
            origin: container.origin(),
        }
    }

    /// A limit of 0 is none. A request defaults to the container's limit.
    fn cpu(&self, container: Field, field: CpuField) -> Option<u64> {
        let read = |holder: Field, path| holder.path(path).parsed(parse_millicores);
        let limit = |holder| read(holder, "resources.limits.cpu").filter(|&limit| limit > 0);
        match field {
            CpuField::Limit => limit(container).or_else(|| limit(self.spec)),
            CpuField::Request => read(container, "resources.requests.cpu").or_else(|| limit(container)),
        }
    }

    /// The last entry of `env` wins, then the last of `envFrom`.
    fn gomaxprocs(&self, container: Field<'a>) -> Option<(GomaxprocsVariable, Origin)> {
        let (mut wanted, mut origin) = (VARIABLE, None);
        for entry in container.get("env").items().collect::<Vec<_>>().into_iter().rev() {
            if entry.get("name").text() == wanted {
                let origin = origin.get_or_insert(entry.origin());
                // `$(NAME)` stands for an earlier variable.
                match entry.get("value").text().strip_prefix("$(").and_then(|rest| rest.strip_suffix(')')) {
                    Some(earlier) => wanted = earlier,
                    None => return Some((self.variable(entry, container), origin.clone())),
                }
            }
        }
        let imported = container.get("envFrom").items().filter_map(|from| {
            let key = wanted.strip_prefix(from.get("prefix").text())?;
            Some((literal(self.config_value(from.path("configMapRef.name").text(), key)?), from.origin()))
        });
        imported.last().or_else(|| Some((GomaxprocsVariable::Unknown(format!("the variable {wanted}")), origin?)))
    }

    fn variable(&self, entry: Field<'a>, container: Field<'a>) -> GomaxprocsVariable {
        let Some(from) = entry.get("valueFrom").entries().find(|from| from.is_set()) else {
            return literal(entry.get("value").text());
        };
        let name = from.get("name").text();
        let field = match (from.key, from.get("resource").text()) {
            ("resourceFieldRef", "limits.cpu") => CpuField::Limit,
            ("resourceFieldRef", "requests.cpu") => CpuField::Request,
            ("resourceFieldRef", other) => return GomaxprocsVariable::Unknown(other.into()),
            ("configMapKeyRef", _) => {
                let value = self.config_value(name, from.get("key").text());
                return value.map_or_else(|| GomaxprocsVariable::Unknown(format!("ConfigMap `{name}`")), literal);
            }
            (other, _) => return GomaxprocsVariable::Unknown(format!("a {other}")),
        };
        // The server prints an unset divisor as "0".
        let divisor_millicores =
            from.get("divisor").parsed(parse_millicores).filter(|&divisor| divisor > 0).unwrap_or(1000);
        if ![1, 1000].contains(&divisor_millicores) {
            from.get("divisor").refuse("the divisor of a CPU resource must be `1` or `1m`");
        }
        let measured = self.containers.get(from.get("containerName").text()).copied().unwrap_or(container);
        GomaxprocsVariable::Downward { field, millicores: self.cpu(measured, field), divisor_millicores }
    }

    fn config_value(&self, name: &'a str, key: &str) -> Option<&'a str> {
        self.config_maps.get(&(self.namespace, name))?.get(key)?.text()
    }
}

fn literal(text: &str) -> GomaxprocsVariable {
    let procs = text.parse().ok().filter(|procs| (1..=INT32_MAX).contains(procs));
    procs.map_or_else(|| GomaxprocsVariable::Ignored(text.into()), GomaxprocsVariable::Number)
}
