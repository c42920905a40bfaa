//! Judges a task against its objective.

use super::{Findings, above, at_most, check};
use crate::engine::Nanos;
use crate::measure::sli::ALLOWED_SLOW_SHARE;
use crate::measure::{Check, MissKind, TaskOutcome, TaskTally, share};
use crate::model::Task;
use crate::units::{millis, number, percent};

pub(super) fn judge(task: &Task, figures: &TaskOutcome, tally: &mut TaskTally, findings: &mut Findings) {
    let (name, Some(wanted)) = (&task.name, task.objective) else { return };
    if let Some(lease) = figures.lease {
        let (lost, first) = (lease.lost.0, lease.first_lost_at_s.unwrap_or_default());
        findings.add(at_most(MissKind::Lease, name, lost, wanted.max_lost.into()), || {
            let times = if lost == 1.0 { "once,".into() } else { format!("{lost} times, the first time") };
            format!("its lease ran out {times} {first:.0}s into the run")
        });
    }
    let is_starved = figures.ok.0 == 0.0 && figures.failed() > 0.0 || tally.backlog.is_stuck();
    findings.add(check(MissKind::Starved, name, None, None, !is_starved), || {
        "it had work to do, and none of its operations succeeded".into()
    });
    for (objective, observed, limit, what) in [
        (MissKind::MaxFailed, figures.failed_share(), wanted.max_failed, "of its operations failed"),
        (MissKind::MaxThrottled, figures.throttled_share(), wanted.max_throttled, "of its requests were answered 429"),
    ] {
        let message = || format!("{} {what} (allowed: {})", above(observed, limit, percent), percent(limit));
        findings.add(at_most(objective, name, observed, limit), message);
    }
    let growing = tally.backlog.growing();
    let backlog = growing.unwrap_or(0);
    findings.add(check(MissKind::Backlog, name, Some(backlog as f64), None, growing.is_none()), || {
        format!("its backlog had reached {} operations, and was still growing", number(backlog as f64))
    });
    // The SLO's thresholds stand in for a p99 that the scenario does not give.
    for times in tally.calls.iter().filter(|_| wanted.p99.is_none()) {
        let slow = share(times.slow as f64, times.calls as f64);
        let check = at_most(MissKind::CallLatency, name, slow, ALLOWED_SLOW_SHARE);
        findings.add(Check { call: Some(times.call.clone()), ..check }, || {
            format!(
                "{} of its calls of {} took over {} (allowed: 1%)",
                above(slow, ALLOWED_SLOW_SHARE, percent),
                times.call,
                times.threshold
            )
        });
    }
    let ended = (figures.ok.0 + figures.failed()) as u64;
    for (objective, label, quantile, limit) in [
        (MissKind::P50, "p50", 0.5, wanted.p50),
        (MissKind::P90, "p90", 0.9, wanted.p90),
        (MissKind::P99, "p99", 0.99, wanted.p99),
        (MissKind::P999, "p99.9", 0.999, wanted.p999),
    ] {
        let Some(limit) = limit.filter(|_| ended > 0) else { continue };
        // A failed operation counts as infinitely slow.
        let observed = tally.latency.quantile_among(quantile, ended);
        let met = observed.is_some_and(|observed| observed <= limit);
        findings.add(check(objective, name, observed.map(Nanos::as_millis), Some(limit.as_millis()), met), || {
            match observed.map(|observed| above(observed.as_millis(), limit.as_millis(), millis)) {
                Some(observed) => format!("its {label} was {observed} (allowed: {limit})"),
                None => format!("so many of its operations failed that it has no {label} (allowed: {limit})"),
            }
        });
    }
}
