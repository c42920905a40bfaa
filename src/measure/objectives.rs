//! Judges a task against its objective.

use super::sli::ALLOWED_SLOW_SHARE;
use super::{Miss, MissKind, TaskOutcome, TaskTally, share};
use crate::engine::Nanos;
use crate::model;

/// How one of a task's API calls fared against the SLO's threshold, as the client saw it.
#[derive(Clone, Debug)]
pub struct CallTimes {
    pub call: String,
    pub threshold: Nanos,
    pub calls: u64,
    pub slow: u64,
}

/// A share in words that never round a miss down to its limit.
pub fn percent(share: f64) -> String {
    let digits = if share < 0.095 { 100.0 } else { 1.0 };
    format!("{}%", (share * 100.0 * digits - 1e-9).ceil().abs() / digits)
}

/// The gravest first.
pub fn misses(
    name: &str,
    wanted: &model::Objective,
    task: &TaskOutcome,
    tally: &mut TaskTally,
    calls: &[CallTimes],
) -> Vec<Miss> {
    let mut misses = Vec::new();
    let mut miss = |objective, observed, limit, message| {
        misses.push(Miss { objective, subject: name.into(), observed, limit, message });
    };
    if let Some(lease) = task.lease.filter(|lease| lease.lost.0 > wanted.max_lost.into()) {
        let (lost, first) = (lease.lost.0, lease.first_lost_at_s.unwrap_or_default());
        let times = if lost == 1.0 { "once, at".into() } else { format!("{lost} times, first at") };
        miss(
            MissKind::Lease,
            Some(lost),
            Some(wanted.max_lost.into()),
            format!("its lease ran out {times} {first:.0} s"),
        );
    }
    if task.ok.0 == 0.0 && task.failed() > 0.0 || tally.backlog.is_stuck() {
        miss(MissKind::Starved, None, None, "it had work and finished none".into());
    }
    for (objective, observed, limit, what) in [
        (MissKind::MaxFailed, task.failed_share(), wanted.max_failed, "of its operations failed"),
        (MissKind::MaxThrottled, task.throttled_share(), wanted.max_throttled, "of its attempts were answered 429"),
    ] {
        if observed > limit {
            miss(
                objective,
                Some(observed),
                Some(limit),
                format!("{} {what} (allowed: {})", percent(observed), percent(limit)),
            );
        }
    }
    if let Some(backlog) = tally.backlog.growing() {
        miss(
            MissKind::Backlog,
            Some(backlog as f64),
            None,
            format!("its backlog was still growing, at {backlog} operations"),
        );
    }
    // The SLO's thresholds stand in for a p99 that the scenario does not give.
    for call in calls.iter().filter(|_| wanted.p99.is_none()) {
        let slow = share(call.slow as f64, call.calls as f64);
        if slow > ALLOWED_SLOW_SHARE {
            let message = format!("{} of its calls of {} took over {}", percent(slow), call.call, call.threshold);
            miss(MissKind::CallLatency, Some(slow), Some(ALLOWED_SLOW_SHARE), message);
        }
    }
    let ended = (task.ok.0 + task.failed()) as u64;
    for (objective, label, quantile, limit) in [
        (MissKind::P50, "p50", 0.5, wanted.p50),
        (MissKind::P90, "p90", 0.9, wanted.p90),
        (MissKind::P99, "p99", 0.99, wanted.p99),
        (MissKind::P999, "p99.9", 0.999, wanted.p999),
    ] {
        let Some(limit) = limit.filter(|_| ended > 0) else { continue };
        let observed = tally.latency.quantile_among(quantile, ended);
        if observed.is_none_or(|observed| observed > limit) {
            let what = observed.map_or("a failure".into(), |observed| three_digits(observed).to_string());
            let message = format!("its {label} was {what} (allowed: {limit})");
            miss(objective, observed.map(Nanos::as_millis), Some(limit.as_millis()), message);
        }
    }
    misses
}

fn three_digits(time: Nanos) -> Nanos {
    let unit = 10i64.pow(time.0.max(1).ilog10().saturating_sub(2));
    Nanos((time.0 + unit / 2) / unit * unit)
}
