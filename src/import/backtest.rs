//! Sets what the imported scenario predicts beside what was recorded, level by level.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use super::metrics::{Metrics, Total};
use crate::measure::{LevelOutcome, Outcome, Recording, share};
use crate::scenario::Document;
use crate::source::Result;
use crate::study::{self, Summary};

/// A small scenario is run with several seeds, and their mean is taken.
const REQUESTS_TO_SIMULATE: f64 = 500_000.0;
const MAX_RUNS: f64 = 5.0;
/// A level with fewer requests says little.
const LEAST_REQUESTS: f64 = 30.0;
/// The errors within which a prediction counts as close.
const REJECTED_POINTS: f64 = 0.05;
const LATENCY_SHARE: f64 = 0.3;
const LATENCY_SLACK_MS: f64 = 2.0;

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
#[derive(Clone, Debug, Serialize)]
pub struct Backtest {
    /// Its path.
    pub scenario: String,
    pub workloads: usize,
    pub tasks: usize,
    pub levels: BTreeMap<String, LevelCheck>,
    /// The log's user names, groups and paths that were replaced or left out.
    pub names_replaced: usize,
    pub findings: Vec<String>,
    pub warnings: Vec<String>,
}

/// An imported scenario on disk, and what was recorded.
#[derive(Debug)]
pub struct Saved {
    pub scenario: PathBuf,
    pub(super) observed: Observed,
    pub(super) names_replaced: usize,
    pub(super) findings: Vec<String>,
    pub(super) warnings: Vec<String>,
}

impl Saved {
    /// Runs the scenario from its files, as a user will.
    pub fn backtest(self) -> Result<Backtest> {
        let model = Document::load(&self.scenario)?.resolve()?;
        let requests: f64 = self.observed.values().map(|level| level.requests).sum();
        let runs = (REQUESTS_TO_SIMULATE / requests).clamp(1.0, MAX_RUNS) as u32;
        let outcomes = study::replicate(&model, &study::seeds(model.seed, runs), Recording::default(), &|_| {});
        Ok(Backtest {
            scenario: self.scenario.display().to_string(),
            workloads: model.workloads.len(),
            tasks: model.tasks.len(),
            levels: compare(&self.observed, &Summary::of(&outcomes).mean),
            names_replaced: self.names_replaced,
            findings: self.findings,
            warnings: self.warnings,
        })
    }
}

fn compare(observed: &Observed, outcome: &Outcome) -> BTreeMap<String, LevelCheck> {
    let is_missed = |one: LevelFigures, other: LevelFigures| {
        one.rejected_share >= 0.01 && other.rejected_share < one.rejected_share / 3.0
    };
    let check = |(name, &observed): (&String, &LevelFigures)| {
        let predicted = outcome.levels.get(name).map(|level| predicted(name, level, outcome)).unwrap_or_default();
        let [real, simulated] = [observed, predicted].map(|level| level.latency_ms.unwrap_or(0.0));
        let close = (predicted.rejected_share - observed.rejected_share).abs() <= REJECTED_POINTS
            && !is_missed(observed, predicted)
            && !is_missed(predicted, observed)
            && (simulated - real).abs() <= LATENCY_SHARE * real + LATENCY_SLACK_MS
            && (0.5..2.0).contains(&(predicted.requests / observed.requests));
        (
            name.clone(),
            LevelCheck { observed, predicted, close: (observed.requests >= LEAST_REQUESTS).then_some(close) },
        )
    };
    observed.iter().map(check).collect()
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
