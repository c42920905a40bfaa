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
    /// Its own request, or else its own limit, or else the pod's request.
    pub request_millicores: Option<u64>,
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
    /// Whether it sets `GOMEMLIMIT`, or takes variables from something that may.
    pub may_set_gomemlimit: bool,
    /// The text of `GOGC`, if the manifests decide it, and where it is set.
    pub gogc: Option<(String, Origin)>,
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

/// How the kubelet checks on a container.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe {
    pub kind: ProbeKind,
    pub period: Nanos,
    pub timeout: Nanos,
    pub initial_delay: Nanos,
    /// The failures, and the successes, that it takes in a row.
    pub failure_threshold: u32,
    pub success_threshold: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProbeKind {
    Liveness,
    Readiness,
    Startup,
}

impl Probe {
    /// With the defaults of Kubernetes.
    pub fn new(kind: ProbeKind) -> Self {
        let (period, timeout) = (Nanos::secs(10), Nanos::secs(1));
        Self { kind, period, timeout, initial_delay: Nanos::ZERO, failure_threshold: 3, success_threshold: 1 }
    }
}

impl ProbeKind {
    pub const ALL: [Self; 3] = [Self::Liveness, Self::Readiness, Self::Startup];

    pub fn name(self) -> &'static str {
        match self {
            Self::Liveness => "liveness",
            Self::Readiness => "readiness",
            Self::Startup => "startup",
        }
    }
}

impl Container {
    /// The bytes that Go reads from `GOMEMLIMIT`. None if it is unknown or off, or if Go refuses the text.
    pub fn gomemlimit_bytes(&self) -> Option<u64> {
        let text = self.gomemlimit.as_deref()?;
        let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let power = ["B", "KiB", "MiB", "GiB", "TiB"]
            .iter()
            .position(|known| *known == unit)
            .or(unit.is_empty().then_some(0))?;
        digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power))
    }

    /// The percentage that Go reads from `GOGC`, if it reads one. Within that, None is off.
    pub fn gogc(&self) -> Option<Option<u32>> {
        let (text, _) = self.gogc.as_ref()?;
        let percent: i32 = if text == "off" { -1 } else { text.parse().ok()? };
        Some(u32::try_from(percent).ok().map(|percent| percent.clamp(1, 100_000)))
    }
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
