//! A change to one container as a strategic merge patch.

use serde_json::{Value, json};

use super::{CpuChange, quantity};

/// One container of a Deployment, StatefulSet or DaemonSet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PatchTarget {
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub container: String,
    /// Whether it is among the `initContainers`.
    pub is_sidecar: bool,
}

impl PatchTarget {
    /// The container that has its Deployment's name.
    pub fn deployment(namespace: Option<String>, name: &str) -> Self {
        Self { kind: "Deployment".into(), namespace, name: name.into(), container: name.into(), is_sidecar: false }
    }

    pub fn can_scale(&self) -> bool {
        self.kind != "DaemonSet"
    }

    /// The patch finds the container by its name. Under a wrong name it would add a container without an image, which
    /// the server refuses. (`kubectl set env -c` only warns, and succeeds.)
    pub fn patch(&self, change: CpuChange, replicas: Option<u32>) -> Value {
        let mut container = json!({ "name": self.container });
        if change.request.is_some() {
            container["resources"]["requests"]["cpu"] = quantity(change.request).into();
        }
        if let Some(limit) = change.limit {
            container["resources"]["limits"]["cpu"] = json!(limit.map(|_| quantity(limit)));
        }
        if let Some(procs) = change.gomaxprocs {
            // Merging would keep an old entry's `valueFrom`, and leave a repeated entry in force.
            let variable = json!({ "name": "GOMAXPROCS", "value": procs.to_string() });
            container["env"] = json!([{ "name": "GOMAXPROCS", "$patch": "delete" }, variable]);
        }
        let list = if self.is_sidecar { "initContainers" } else { "containers" };
        let mut patch = json!({ "spec": { "template": { "spec": { list: [container] } } } });
        if let Some(replicas) = replicas {
            patch["spec"]["replicas"] = replicas.into();
        }
        patch
    }
}
