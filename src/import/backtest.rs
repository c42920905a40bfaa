//! Sets what the imported scenario predicts beside what was recorded, client by client and level by level.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Serialize;

use super::fit::Trial;
use super::metrics::{Metrics, Total};
use super::twin::Twin;
use crate::engine::Nanos;
use crate::measure::{LevelOutcome, Outcome, share};
use crate::source::Result;

/// Fewer requests say little, and fewer than the second number say nothing of a p99.
const LEAST_REQUESTS: f64 = 30.0;
const LEAST_FOR_P99: usize = 100;
/// The errors within which a prediction counts as close.
const REJECTED_POINTS: f64 = 0.05;
const LATENCY_SHARE: f64 = 0.3;
const LATENCY_SLACK_MS: f64 = 2.0;
/// The same for a client: the factors on its requests, p50 and p99, each with a slack that is added to both sides.
const CLIENT_TOLERANCES: [(f64, f64); 3] = [(1.25, 10.0), (1.5, 10.0), (2.0, 20.0)];

/// What one task's requests met in the server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct ClientFigures {
    /// Attempts, with the rejected ones.
    pub requests: f64,
    pub rejected_share: f64,
    /// Of those that were served, with their wait in a queue. `None` if they were too few.
    pub p50_ms: Option<f64>,
    pub p99_ms: Option<f64>,
}

impl ClientFigures {
    pub(super) fn new(requests: f64, rejected: f64, mut latencies: Vec<Nanos>) -> Self {
        latencies.sort_unstable();
        let count = latencies.len();
        let at = |quantile: f64| latencies[(quantile * count as f64).ceil() as usize - 1].as_secs() * 1e3;
        let (p50_ms, p99_ms) = ((count > 0).then(|| at(0.5)), (count >= LEAST_FOR_P99).then(|| at(0.99)));
        Self { requests, rejected_share: share(rejected, requests), p50_ms, p99_ms }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct ClientCheck {
    pub observed: ClientFigures,
    pub predicted: ClientFigures,
    /// `None` if the client made too few requests to tell.
    pub close: Option<bool>,
}

impl ClientCheck {
    pub(super) fn new(observed: ClientFigures, predicted: ClientFigures) -> Self {
        let mut check = Self { observed, predicted, close: None };
        let close = check.errors().all(|error| error <= 1.0)
            && agree_on_429s(observed.rejected_share, predicted.rejected_share);
        check.close = (observed.requests >= LEAST_REQUESTS).then_some(close);
        check
    }

    pub(super) fn misfit(&self) -> f64 {
        let rejected = (self.observed.rejected_share - self.predicted.rejected_share).abs() / REJECTED_POINTS;
        rejected + self.errors().sum::<f64>()
    }

    /// For each figure that both sides have, where 1 is as far off as is still close.
    fn errors(&self) -> impl Iterator<Item = f64> {
        let [real, simulated] = [self.observed, self.predicted].map(|it| [Some(it.requests), it.p50_ms, it.p99_ms]);
        real.into_iter().zip(simulated).zip(CLIENT_TOLERANCES).filter_map(|((real, simulated), (factor, slack))| {
            Some(((real? + slack) / (simulated? + slack)).log(factor).abs())
        })
    }
}

fn agree_on_429s(one: f64, other: f64) -> bool {
    let (low, high) = (one.min(other), one.max(other));
    high - low <= REJECTED_POINTS && (high < 0.01 || low >= high / 3.0)
}

/// What one level did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct LevelFigures {
    /// Attempts, with the rejected ones.
    pub requests: f64,
    pub rejected_share: f64,
    /// The mean time in a queue. Only scrapes of the same time show it.
    pub wait_ms: Option<f64>,
    /// The mean time in the server of the requests that it served, without watches.
    pub latency_ms: Option<f64>,
}

impl LevelFigures {
    pub fn new(requests: f64, rejected: f64, wait: Option<f64>, latency: Option<f64>) -> Self {
        let [wait_ms, latency_ms] = [wait, latency].map(|seconds| seconds.map(|seconds| seconds * 1e3));
        Self { requests, rejected_share: share(rejected, requests), wait_ms, latency_ms }
    }
}

/// By level.
pub(super) type Observed = BTreeMap<String, LevelFigures>;

/// What the scrapes show, on `apiservers` that are all like the scraped ones.
pub(super) fn scraped(metrics: &Metrics, apiservers: u32) -> Observed {
    let mut levels = BTreeMap::<&str, (f64, f64, Total, Total)>::new();
    for load in metrics.schemas.values() {
        let (dispatched, rejected, wait, execution) = levels.entry(&load.level).or_default();
        (*dispatched, *rejected) = (*dispatched + load.dispatched, *rejected + load.rejected);
        wait.add(load.wait);
        execution.add(load.execution);
    }
    let scale = f64::from(apiservers) / f64::from(metrics.apiservers);
    let figures = |(dispatched, rejected, wait, execution): (f64, f64, Total, Total)| {
        let latency = execution.mean().map(|execution| execution + wait.mean().unwrap_or(0.0));
        LevelFigures::new((dispatched + rejected) * scale, rejected * scale, wait.mean(), latency)
    };
    levels.into_iter().map(|(name, totals)| (name.into(), figures(totals))).collect()
}

/// Adds the queue waits of the levels for which the scrapes seem to cover the same requests as the log.
///
/// A wait is part of a latency, so a mean wait above the log's mean latency must be that of other requests.
pub(super) fn add_waits(logged: &mut Observed, scraped: &Observed) {
    for (name, level) in logged {
        let is_alike = |other: &&LevelFigures| (0.8..1.25).contains(&(other.requests / level.requests));
        let wait_ms = scraped.get(name).filter(is_alike).and_then(|other| other.wait_ms);
        level.wait_ms = wait_ms.filter(|&wait| level.latency_ms.is_none_or(|latency| wait <= latency));
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct LevelCheck {
    pub observed: LevelFigures,
    pub predicted: LevelFigures,
    /// `None` if the level had too few requests to tell.
    pub close: Option<bool>,
}

/// The result of an import.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Backtest {
    /// Its path, once it is saved.
    pub scenario: String,
    pub workloads: usize,
    pub tasks: usize,
    /// By task. Only a log shows them.
    pub clients: IndexMap<String, ClientCheck>,
    pub levels: BTreeMap<String, LevelCheck>,
    /// What the recording could not test, as sentences.
    pub untested: Vec<String>,
    /// Whether both an audit log and metrics were read.
    #[serde(skip)]
    pub has_both_sources: bool,
    /// The log's user names, groups and paths that were replaced or left out.
    pub names_replaced: usize,
    /// What was recognised in the traffic.
    pub findings: Vec<String>,
    /// What was skipped or is in doubt, each with its remedy.
    pub warnings: Vec<String>,
}

impl Backtest {
    pub(super) fn of(twin: &Twin, observed: &Observed) -> Result<Self> {
        let trial = Trial::of(twin)?;
        let check = |(name, &observed): (&String, &LevelFigures)| {
            let level = trial.outcome.levels.get(name);
            let predicted = level.map(|level| predicted(name, level, &trial.outcome)).unwrap_or_default();
            (name.clone(), LevelCheck::new(observed, predicted))
        };
        Ok(Self {
            workloads: trial.model.workloads.len(),
            tasks: trial.model.tasks.len(),
            clients: twin.tasks().filter_map(|(name, task)| trial.check(&name, task).map(|it| (name, it))).collect(),
            levels: observed.iter().map(check).collect(),
            untested: untested(twin, observed, &trial.outcome),
            has_both_sources: twin.is_logged && twin.server.metrics.is_some(),
            ..Self::default()
        })
    }
}

impl LevelCheck {
    fn new(observed: LevelFigures, predicted: LevelFigures) -> Self {
        let [real, simulated] = [observed, predicted].map(|level| level.latency_ms.unwrap_or(0.0));
        let close = agree_on_429s(observed.rejected_share, predicted.rejected_share)
            && (simulated - real).abs() <= LATENCY_SHARE * real + LATENCY_SLACK_MS
            && (0.5..2.0).contains(&(predicted.requests / observed.requests));
        Self { observed, predicted, close: (observed.requests >= LEAST_REQUESTS).then_some(close) }
    }
}

/// A close fit says nothing of a limit that the recording never met.
fn untested(twin: &Twin, observed: &Observed, outcome: &Outcome) -> Vec<String> {
    if observed.is_empty() {
        return Vec::new();
    }
    let (server, factors) = (twin.server, &twin.factors);
    let has_queued =
        outcome.levels.values().any(|level| level.wait_ms.mean > Some(1.0) || level.rejected.total() > 0.0);
    let cores = factors.cores.as_ref().filter(|cores| !cores.is_default());
    let was_busy = cores.is_some_and(|cores| outcome.apiserver.cpu.cpu_cores_used > 0.3 * f64::from(cores.value));
    let limits = [
        (server.flags.is_default(), "the number of seats, which is assumed"),
        (!server.flags.is_default() && !has_queued, "a level that is short of seats"),
        (factors.speed.is_none(), "the server's CPU, which was not measured"),
        (factors.speed.is_some() && !was_busy, "a server that is short of CPU"),
        (!twin.is_logged, "any one client, or any percentile"),
    ];
    let limits = limits.into_iter().filter(|(is_untested, _)| *is_untested);
    limits.map(|(_, what)| format!("The recording did not test {what}.")).collect()
}

fn predicted(name: &str, level: &LevelOutcome, outcome: &Outcome) -> LevelFigures {
    let mut service = Total::default();
    for (task_name, task) in &outcome.tasks {
        if task.levels.first().is_some_and(|first| first == name) && !task_name.contains(".watch") {
            service.add(Total { count: task.ok.0, sum: task.ok.0 * task.breakdown_ms.server.unwrap_or(0.0) / 1e3 });
        }
    }
    let (rejected, wait) = (level.rejected.total(), level.wait_ms.mean.map(|ms| ms / 1e3));
    LevelFigures::new(
        level.dispatched.0 + rejected,
        rejected,
        wait,
        service.mean().map(|mean| mean + wait.unwrap_or(0.0)),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scraped_wait_is_never_shown_beside_a_shorter_logged_latency() {
        let level = |wait, latency| Observed::from([("a".into(), LevelFigures::new(100.0, 0.0, wait, latency))]);
        let shown = [3.0, 5.0].map(|wait| {
            let mut logged = level(None, Some(4.0));
            add_waits(&mut logged, &level(Some(wait), Some(wait + 1.0)));
            logged["a"].wait_ms
        });
        assert_eq!(shown, [Some(3_000.0), None]);
    }
}
