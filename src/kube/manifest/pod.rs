//! Reading pod templates. Only the fields that are used are checked.

use std::collections::HashMap;

use super::field::{Field, INT32_MAX};
use crate::engine::Nanos;
use crate::kube::{Container, CpuField, GomaxprocsVariable, Origin, PodTemplate, Probe, ProbeKind, parse_millicores};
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
const GO_VARIABLES: [&str; 5] = ["GOMAXPROCS", "GOMEMLIMIT", "GOGC", "GODEBUG", "GOTRACEBACK"];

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

/// Where an environment variable gets its value.
enum Value<'a> {
    Text(&'a str),
    /// The downward API's `resourceFieldRef`.
    Resource(Field<'a>),
    /// Something that was not read, which this names.
    Unknown(String),
}

impl<'a> Pod<'a> {
    fn container(&self, container: Field<'a>) -> Container {
        let (gomaxprocs, gomaxprocs_origin) = self.variable(container, "GOMAXPROCS").unzip();
        let (gomemlimit, gomemlimit_origin) = self.variable(container, "GOMEMLIMIT").unzip();
        let gogc = match self.variable(container, "GOGC") {
            Some((Value::Text(text), origin)) => Some((text.into(), origin)),
            _ => None,
        };
        let of_pod = || self.spec.path("resources.requests.cpu").parsed(parse_millicores);
        let words = container.get("command").items().chain(container.get("args").items());
        Container {
            name: container.get("name").required_text().into(),
            image: container.get("image").scalar().unwrap_or_default().into(),
            command: words.filter_map(Field::scalar).map(Into::into).collect(),
            request_millicores: self.cpu(container, CpuField::Request).or_else(of_pod).filter(|&request| request > 0),
            limit_millicores: self.cpu(container, CpuField::Limit),
            memory_limit_bytes: self.memory_limit(container),
            sets_go_variable: container
                .get("env")
                .items()
                .any(|entry| GO_VARIABLES.contains(&entry.get("name").text())),
            may_set_gomemlimit: gomemlimit.is_some() || container.get("envFrom").items().next().is_some(),
            gogc,
            gomemlimit: gomemlimit.and_then(|value| self.gomemlimit(value, container)),
            gomemlimit_origin: gomemlimit_origin.unwrap_or_default(),
            gomaxprocs: gomaxprocs.map(|value| self.gomaxprocs(value, container)),
            gomaxprocs_origin: gomaxprocs_origin.unwrap_or_default(),
            probes: ProbeKind::ALL.into_iter().filter_map(|kind| probe(container, kind)).collect(),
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

    fn memory_limit(&self, container: Field) -> Option<u64> {
        [container, self.spec].into_iter().find_map(|holder| bytes(holder.path("resources.limits.memory")))
    }

    /// The last entry of `env` wins, then the last of `envFrom`.
    fn variable(&self, container: Field<'a>, name: &'a str) -> Option<(Value<'a>, Origin)> {
        let mut wanted = name;
        let mut origin = None;
        for entry in container.get("env").items().collect::<Vec<_>>().into_iter().rev() {
            if entry.get("name").text() == wanted {
                let origin = origin.get_or_insert(entry.origin());
                // `$(NAME)` stands for an earlier variable.
                match entry.get("value").text().strip_prefix("$(").and_then(|rest| rest.strip_suffix(')')) {
                    Some(earlier) => wanted = earlier,
                    None => return Some((self.value(entry), origin.clone())),
                }
            }
        }
        let imported = container.get("envFrom").items().filter_map(|from| {
            let key = wanted.strip_prefix(from.get("prefix").text())?;
            Some((Value::Text(self.config_value(from.path("configMapRef.name").text(), key)?), from.origin()))
        });
        imported.last().or_else(|| Some((Value::Unknown(format!("the variable {wanted}")), origin?)))
    }

    fn value(&self, entry: Field<'a>) -> Value<'a> {
        let Some(from) = entry.get("valueFrom").entries().find(|from| from.is_set()) else {
            // The kubelet, or a tool such as envsubst, has yet to fill in a placeholder.
            let text = entry.get("value").text();
            return if text.contains('$') { Value::Unknown("a placeholder".into()) } else { Value::Text(text) };
        };
        match from.key {
            "resourceFieldRef" => Value::Resource(from),
            "configMapKeyRef" => {
                let name = from.get("name").text();
                let text = self.config_value(name, from.get("key").text());
                text.map_or_else(|| Value::Unknown(format!("ConfigMap `{name}`")), Value::Text)
            }
            other => Value::Unknown(format!("a {other}")),
        }
    }

    fn gomaxprocs(&self, value: Value<'a>, container: Field<'a>) -> GomaxprocsVariable {
        let from = match value {
            Value::Text(text) => return literal(text),
            Value::Unknown(source) => return GomaxprocsVariable::Unknown(source),
            Value::Resource(from) => from,
        };
        let field = match from.get("resource").text() {
            "limits.cpu" => CpuField::Limit,
            "requests.cpu" => CpuField::Request,
            other => return GomaxprocsVariable::Unknown(other.into()),
        };
        // The server prints an unset divisor as "0".
        let divisor_millicores =
            from.get("divisor").parsed(parse_millicores).filter(|&divisor| divisor > 0).unwrap_or(1000);
        if ![1, 1000].contains(&divisor_millicores) {
            from.get("divisor").refuse("the divisor of a CPU resource must be `1` or `1m`");
        }
        let millicores = self.cpu(self.measured(from, container), field);
        GomaxprocsVariable::Downward { field, millicores, divisor_millicores }
    }

    /// With no limit, the downward API gives the node's memory, which is unknown. With no request it gives 0.
    fn gomemlimit(&self, value: Value<'a>, container: Field<'a>) -> Option<String> {
        let from = match value {
            Value::Text(text) => return Some(text.into()),
            Value::Unknown(_) => return None,
            Value::Resource(from) => from,
        };
        let measured = self.measured(from, container);
        let limit = self.memory_limit(measured);
        let amount = match from.get("resource").text() {
            "limits.memory" => limit?,
            "requests.memory" => bytes(measured.path("resources.requests.memory")).or(limit).unwrap_or(0),
            _ => return None,
        };
        Some(amount.div_ceil(bytes(from.get("divisor")).unwrap_or(1)).to_string())
    }

    /// The container whose resources a `resourceFieldRef` reads.
    fn measured(&self, from: Field<'a>, own: Field<'a>) -> Field<'a> {
        self.containers.get(from.get("containerName").text()).copied().unwrap_or(own)
    }

    fn config_value(&self, name: &'a str, key: &str) -> Option<&'a str> {
        self.config_maps.get(&(self.namespace, name))?.get(key)?.text()
    }
}

/// A field that is missing or 0 has its default.
fn probe(container: Field, kind: ProbeKind) -> Option<Probe> {
    let name = match kind {
        ProbeKind::Liveness => "livenessProbe",
        ProbeKind::Readiness => "readinessProbe",
        ProbeKind::Startup => "startupProbe",
    };
    let (fields, usual) = (container.get(name), Probe::new(kind));
    let count = |key| fields.get(key).positive(INT32_MAX);
    let time = |key| count(key).map(|seconds| Nanos::secs(seconds.into()));
    fields.is_set().then(|| Probe {
        kind,
        period: time("periodSeconds").unwrap_or(usual.period),
        timeout: time("timeoutSeconds").unwrap_or(usual.timeout),
        initial_delay: time("initialDelaySeconds").unwrap_or(usual.initial_delay),
        failure_threshold: count("failureThreshold").unwrap_or(usual.failure_threshold),
        success_threshold: count("successThreshold").unwrap_or(usual.success_threshold),
    })
}

/// A quantity of memory other than 0. It is read in thousandths, since the server prints `1.2Gi` as `1288490188800m`.
fn bytes(quantity: Field) -> Option<u64> {
    let thousandths = parse_millicores(quantity.scalar()?).ok()?;
    (thousandths > 0).then(|| thousandths.div_ceil(1000))
}

fn literal(text: &str) -> GomaxprocsVariable {
    let procs = text.parse().ok().filter(|procs| (1..=INT32_MAX).contains(procs));
    procs.map_or_else(|| GomaxprocsVariable::Ignored(text.into()), GomaxprocsVariable::Number)
}
