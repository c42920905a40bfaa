//! How a run stands against its objectives.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Whether every objective was met.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verdict {
    #[default]
    Met,
    Missed,
}

/// How one objective fared, met or not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Check {
    pub objective: MissKind,
    /// As in [`Miss`].
    pub subject: String,
    /// For `call_latency`, which of the task's calls is meant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
    /// In the objective's unit, where more is always worse. Null where it is infinite or has no size.
    pub observed: Option<f64>,
    pub limit: Option<f64>,
    pub met: bool,
}

impl Check {
    /// The share of its limit that the figure has reached, where there is such a share.
    pub(crate) fn pressure(&self) -> Option<f64> {
        Some(self.observed? / self.limit.filter(|&limit| limit > 0.0)?)
    }

    /// The same check among those of another run.
    pub(crate) fn among<'a>(&self, checks: &'a [Self]) -> Option<&'a Self> {
        checks.iter().find(|it| (it.objective, &it.subject, &it.call) == (self.objective, &self.subject, &self.call))
    }
}

/// An objective that was not met.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Miss {
    pub objective: MissKind,
    /// A task's name; for `slo`, the call, such as `LIST pods (cluster)`; or a workload, a resource, `apiserver` or `etcd`.
    pub subject: String,
    /// In the objective's unit. Null where it is infinite or has no size.
    pub observed: Option<f64>,
    pub limit: Option<f64>,
    /// What happened, as a sentence without the subject.
    pub message: String,
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.subject, self.message)
    }
}

/// The kinds of objective, the gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MissKind {
    /// The run hit a limit of the simulator and stopped early.
    Stopped,
    /// Nothing ran by which the objective could be judged.
    Idle,
    /// The times that containers were killed at their memory limit.
    Memory,
    /// The bytes of etcd's database.
    EtcdQuota,
    /// The bytes of one object of a resource.
    ObjectSize,
    /// Leases lost by leaders, or nodes that turned NotReady.
    Lease,
    /// The times that a probe reached its failure threshold.
    Probe,
    /// The task had work and finished none.
    Starved,
    /// The share of operations that failed.
    MaxFailed,
    /// The share of attempts answered 429.
    MaxThrottled,
    /// Operations still in progress at the end of the window, and rising.
    Backlog,
    /// The steady load, as a share of what the busiest resource that the task waits for can serve.
    Demand,
    /// The share of one API call's uses that the client saw exceed the SLO's threshold.
    CallLatency,
    /// A percentile of the task's latency, in ms.
    P50,
    P90,
    P99,
    P999,
    /// The p99 of the time that operations were kept waiting, or an informer's longest time without a cache, in ms.
    MaxWait,
    /// The share of calls over the threshold in the worst five minutes.
    Slo,
    /// Bytes of LIST answers in flight on one instance.
    MaxListBytes,
}

impl MissKind {
    /// How far a miss is off: the logarithm of observed ÷ limit, or something of like size where there is no such ratio.
    pub(crate) fn excess(self, observed: Option<f64>, limit: Option<f64>) -> f64 {
        /// Misses by more than this many powers of e are all equally far off.
        const FARTHEST: f64 = 8.0;
        match (self, observed, limit) {
            (Self::Stopped, ..) => 100.0 * FARTHEST,
            (Self::Backlog, Some(operations), _) => operations.ln_1p().min(FARTHEST) / 2.0,
            (_, Some(observed), Some(limit)) => (observed / limit.max(1e-3)).ln().clamp(0.0, FARTHEST),
            _ => FARTHEST,
        }
    }
}
