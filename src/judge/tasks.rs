//! Judges a task against its objective.

use super::demand::{Demand, FULL};
use super::{Findings, above, at_most, check};
use crate::engine::Nanos;
use crate::kube::{Probe, ProbeKind};
use crate::measure::sli::ALLOWED_SLOW_SHARE;
use crate::measure::{Check, MissKind, TaskOutcome, TaskTally, share};
use crate::model::{Arrival, Objective, Role, Task};
use crate::units::{millis, number, percent};

/// One task that has an objective, with all that is known of it.
pub(super) struct Case<'a> {
    pub task: &'a Task,
    pub wanted: Objective,
    pub figures: &'a TaskOutcome,
    pub tally: &'a mut TaskTally,
    pub demand: Option<Demand>,
    /// Whether its workload was there to work throughout the window.
    pub is_due: bool,
    pub window: Nanos,
}

impl Case<'_> {
    pub(super) fn judge(&mut self, findings: &mut Findings) {
        // A probe may fail now and then, and a startup probe is meant to.
        if let Some(probe) = self.task.probe() {
            self.judge_probe(probe.spec, findings);
            return self.judge_latency(findings);
        }
        self.judge_failures(findings);
        self.judge_load(findings);
        self.judge_latency(findings);
        self.judge_waits(findings);
    }

    fn ended(&self) -> u64 {
        (self.figures.ok.0 + self.figures.failed()) as u64
    }

    fn judge_probe(&self, probe: Probe, findings: &mut Findings) {
        let outcome = self.figures.probe.unwrap_or_default();
        let (tripped, first) = (outcome.tripped.0, outcome.first_tripped_at_s.unwrap_or_default());
        findings.add(at_most(MissKind::Probe, &self.task.name, tripped, self.wanted.max_lost.into()), || {
            let effect =
                if probe.kind == ProbeKind::Readiness { "made a replica unready" } else { "restarted a container" };
            let times = if tripped == 1.0 { "once,".into() } else { format!("{tripped} times, the first time") };
            format!("its failures as a {} probe {effect} {times} {first:.0}s into the run", probe.kind.name())
        });
    }

    fn judge_failures(&self, findings: &mut Findings) {
        let (name, wanted, figures) = (&self.task.name, self.wanted, self.figures);
        if let Some(lease) = figures.lease {
            let (lost, first) = (lease.lost.0, lease.first_lost_at_s.unwrap_or_default());
            findings.add(at_most(MissKind::Lease, name, lost, wanted.max_lost.into()), || {
                let times = if lost == 1.0 { "once,".into() } else { format!("{lost} times, the first time") };
                format!("its lease ran out {times} {first:.0}s into the run")
            });
        }
        let is_starved = figures.ok.0 == 0.0 && figures.failed() > 0.0 || self.tally.backlog.is_stuck();
        findings.add(check(MissKind::Starved, name, None, None, !is_starved), || {
            "it had work to do, and none of its operations succeeded".into()
        });
        for (objective, observed, limit, what) in [
            (MissKind::MaxFailed, figures.failed_share(), wanted.max_failed, "of its operations failed"),
            (
                MissKind::MaxThrottled,
                figures.throttled_share(),
                wanted.max_throttled,
                "of its requests were answered 429",
            ),
        ] {
            let message = || format!("{} {what} (allowed: {})", above(observed, limit, percent), percent(limit));
            findings.add(at_most(objective, name, observed, limit), message);
        }
    }

    fn judge_load(&self, findings: &mut Findings) {
        let (name, growing) = (&self.task.name, self.tally.growing_backlog(self.window));
        let backlog = growing.unwrap_or(0) as f64;
        findings.add(check(MissKind::Backlog, name, Some(backlog), None, growing.is_none()), || {
            format!("its backlog had reached {} operations, and was still growing", number(backlog))
        });
        if let Some(Demand { share, of }) = &self.demand {
            findings.add(at_most(MissKind::Demand, name, *share, FULL), || {
                format!("the load needs {} of {of} (allowed: {})", above(*share, FULL, percent), percent(FULL))
            });
        }
    }

    fn judge_latency(&mut self, findings: &mut Findings) {
        let (name, wanted, ended) = (&self.task.name, self.wanted, self.ended());
        // The SLO's thresholds stand in for a p99 that the scenario does not give.
        for times in self.tally.calls.iter().filter(|_| wanted.p99.is_none()) {
            let slow = share(times.slow as f64, times.calls as f64);
            let check = at_most(MissKind::CallLatency, name, slow, ALLOWED_SLOW_SHARE);
            findings.add(Check { call: Some(times.call.clone()), ..check }, || {
                let slow = above(slow, ALLOWED_SLOW_SHARE, percent);
                format!("{slow} of its calls of {} took over {} (allowed: 1%)", times.call, times.threshold)
            });
        }
        let is_scheduled = matches!(
            self.task.arrival(),
            Some(
                Arrival::Every { .. }
                    | Arrival::Trace(_)
                    | Arrival::Once { count: 1.. }
                    | Arrival::Closed { clients: 1.., .. }
            )
        );
        if self.figures.started.0 == 0.0
            && wanted.bounds_latency()
            && is_scheduled
            && self.is_due
            && !self.tally.backlog.is_stuck()
        {
            findings.add(check(MissKind::Idle, name, None, None, false), || {
                "none of its operations ran in the measured window, so its latency is unknown".into()
            });
        }
        for (objective, label, quantile, limit) in [
            (MissKind::P50, "p50", 0.5, wanted.p50),
            (MissKind::P90, "p90", 0.9, wanted.p90),
            (MissKind::P99, "p99", 0.99, wanted.p99),
            (MissKind::P999, "p99.9", 0.999, wanted.p999),
        ] {
            let Some(limit) = limit.filter(|_| ended > 0) else { continue };
            // A failed operation counts as infinitely slow.
            let observed = self.tally.latency.quantile_among(quantile, ended).map(Nanos::as_millis);
            let met = observed.is_some_and(|observed| observed <= limit.as_millis());
            findings.add(check(objective, name, observed, Some(limit.as_millis()), met), || match observed {
                Some(ms) => format!("its {label} was {} (allowed: {limit})", above(ms, limit.as_millis(), millis)),
                None => format!("so many of its operations failed that it has no {label} (allowed: {limit})"),
            });
        }
    }

    fn judge_waits(&mut self, findings: &mut Findings) {
        let Some(limit) = self.wanted.max_wait else { return };
        let (waited, what) = match self.task.role {
            Role::Informer(_) => (self.tally.longest_unsynced, "one of its informers had no current cache for"),
            _ => (self.tally.p99_wait(self.ended()), "1% of its operations were kept waiting for at least"),
        };
        let (waited, allowed) = (waited.as_millis(), limit.as_millis());
        findings.add(at_most(MissKind::MaxWait, &self.task.name, waited, allowed), || {
            format!("{what} {} (allowed: {limit})", above(waited, allowed, millis))
        });
    }
}
