//! A task that is a probe's handler.

use crate::engine::{Dist, Nanos};
use crate::kube::{Probe, ProbeKind};
use crate::model::{Action, Arrival, Job, JobProbe, Step};
use crate::scenario::format;
use crate::scenario::tree::{At, Result};

/// A handler that only answers.
pub(super) fn plain_handler() -> Vec<Step> {
    let action = Action::Cpu { work: Dist::Constant(Nanos::micros(100)), per_item: Nanos::ZERO, alloc: 0 };
    vec![Step { action, times: 1, chance: 1.0, cache: None }]
}

/// Makes a job the probe that its table says it is, if any. The period and the time-out are the task's own.
pub(super) fn apply(job: Job, task: &At<format::Task>) -> Result<Job> {
    let Some(keys) = &task.probe.0 else { return Ok(job) };
    let usual = Probe::new(match keys.kind {
        format::ProbeKind::Liveness => ProbeKind::Liveness,
        format::ProbeKind::Readiness => ProbeKind::Readiness,
        format::ProbeKind::Startup => ProbeKind::Startup,
    });
    let period = match job.arrival {
        None => usual.period,
        Some(Arrival::Every { interval, batch: 1 }) => interval,
        Some(_) => {
            let help = "write arrival = { every = \"10s\" }, or leave it out";
            return Err(keys.error("the kubelet sends one probe at a time, at a fixed interval").help(help));
        }
    };
    let is_plain =
        job.start.or(job.stop).is_none() && job.queue.is_none() && job.batch.is_none() && !job.ignores_cancel;
    if !is_plain {
        let message = "a probe cannot have `start`, `stop`, `queue`, `batch` or `ignores_cancel`";
        return Err(keys.error(message).help("remove it; `probe.initial_delay` delays the first probe"));
    }
    let spec = Probe {
        period,
        timeout: job.timeout.unwrap_or(usual.timeout),
        initial_delay: keys.initial_delay.map_or(usual.initial_delay, |delay| delay.0),
        failure_threshold: keys.failure_threshold.map_or(usual.failure_threshold, |count| count.0),
        success_threshold: keys.success_threshold.map_or(usual.success_threshold, |count| count.0),
        ..usual
    };
    if spec.success_threshold > 1 && spec.kind != ProbeKind::Readiness {
        let message = "Kubernetes allows a `success_threshold` above 1 only for a readiness probe";
        return Err(keys.error(message).help("remove it"));
    }
    Ok(Job {
        arrival: Some(Arrival::Every { interval: period, batch: 1 }),
        timeout: Some(spec.timeout),
        probe: Some(JobProbe { spec, needs_sync: keys.needs_sync.unwrap_or(spec.kind != ProbeKind::Liveness) }),
        ..job
    })
}
