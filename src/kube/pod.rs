//! What a pod template says about identity, CPU and memory.

use super::{Origin, User};
use crate::engine::Nanos;

/// A Pod, or the pods of a Deployment, StatefulSet, DaemonSet, ReplicaSet, Job or CronJob.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodTemplate {
    pub kind: String,
    pub name: String,
    /// `None` where the manifest leaves it to `kubectl -n`.
    pub namespace: Option<String>,
    /// `None` for a DaemonSet that has no status yet.
    pub replicas: Option<u32>,
    pub service_account: String,
    /// The kind and name of the object that made this one, as a ReplicaSet makes Pods.
    pub owner: Option<(String, String)>,
    /// Those that keep running: the main ones, then sidecars.
    pub containers: Vec<Container>,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Container {
    pub name: String,
    pub image: String,
    /// `command`, then `args`.
    pub command: Vec<String>,
    /// Its own limit, or else the pod's.
    pub limit_millicores: Option<u64>,
    /// Its own limit, or else the pod's.
    pub memory_limit_bytes: Option<u64>,
    /// Whether it sets a variable that only the Go runtime reads.
    pub sets_go_variable: bool,
    pub gomaxprocs: Option<GomaxprocsVariable>,
    /// Where the variable is set.
    pub gomaxprocs_origin: Origin,
    /// The text of `GOMEMLIMIT` as the program sees it, if the manifests decide it.
    pub gomemlimit: Option<String>,
    /// Where the variable is set.
    pub gomemlimit_origin: Origin,
    pub probes: Vec<Probe>,
    pub origin: Origin,
}

/// How the `GOMAXPROCS` environment variable gets its value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GomaxprocsVariable {
    /// Written in the template, or in a ConfigMap that was read with it.
    Number(u32),
    /// Not a positive integer, so Go ignores it.
    Ignored(String),
    /// From the downward API: `millicores` over `divisor_millicores`, rounded up. A limit that is not set stands for
    /// the node's cores, and a request that is not set for 0.
    Downward { field: CpuField, millicores: Option<u64>, divisor_millicores: u64 },
    /// From something that was not read, which this names.
    Unknown(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CpuField {
    Limit,
    Request,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probe {
    /// `livenessProbe`, `readinessProbe` or `startupProbe`.
    pub field: &'static str,
    pub timeout: Nanos,
}

impl PodTemplate {
    /// Whether its pods do one job and end: a Job's, or a hook or test of Helm or Argo CD.
    pub fn is_short_lived(&self) -> bool {
        let is_hook =
            ["helm.sh/hook", "argocd.argoproj.io/hook"].iter().any(|key| self.origin.annotation(key).is_some());
        is_hook || ["Job", "CronJob"].contains(&self.kind.as_str())
    }

    pub fn user(&self) -> User {
        User::service_account(self.namespace.as_deref().unwrap_or("default"), &self.service_account)
    }
}

impl GomaxprocsVariable {
    /// The number that the program sees, if the manifests decide it.
    pub fn value(&self) -> Option<u64> {
        match *self {
            Self::Number(procs) => Some(procs.into()),
            Self::Downward { millicores, divisor_millicores, .. } => Some(millicores?.div_ceil(divisor_millicores)),
            Self::Ignored(_) | Self::Unknown(_) => None,
        }
    }
}
