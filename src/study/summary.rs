//! Several runs as one result.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Estimate, Uncertainty};
use crate::measure::{Cause, Miss, Outcome, SliRow, TaskOutcome, Verdict};

/// Runs of one scenario that differ only in their seed.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary {
    /// Each figure is its mean over the runs that have it. An objective is missed if any run missed it. The seed and
    /// the detail are the first run's.
    #[serde(flatten)]
    pub mean: Outcome,
    pub runs: usize,
    pub runs_missed: usize,
    /// Laid out like `mean`, with a 95% confidence interval `[low, high]` for each figure. Null for one run.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub intervals: Value,
    /// What the scenario's doubts could change, if they were weighed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<Uncertainty>,
}

impl Summary {
    /// Panics if there are no runs.
    pub fn of(runs: &[Outcome]) -> Self {
        Self::new(runs, true)
    }

    /// For those who keep many summaries: the intervals take ten times the memory of the rest.
    pub fn without_intervals(runs: &[Outcome]) -> Self {
        Self::new(runs, false)
    }

    fn new(runs: &[Outcome], with_intervals: bool) -> Self {
        let runs_missed = runs.iter().filter(|run| run.verdict == Verdict::Missed).count();
        let [first, _, ..] = runs else {
            return Self { mean: runs[0].clone(), runs: 1, runs_missed, intervals: Value::Null, range: None };
        };
        let merger = Merger { runs, with_intervals };
        let (tasks, of_tasks) = merger.tasks();
        let (workloads, of_workloads) = merger.by_name(first.workloads.keys(), |run, name| run.workloads.get(name));
        let (apiserver, of_apiserver) = merger.merge(runs.iter().map(|run| &run.apiserver));
        let (etcd, of_etcd) = merger.merge(runs.iter().map(|run| &run.etcd));
        let (levels, of_levels) = merger.by_name(levels_of_any(runs), |run, name| run.levels.get(name));
        let (sli, of_sli) = merger.sli();
        let mean = Outcome {
            format: first.format,
            throttlesim_version: first.throttlesim_version.clone(),
            title: first.title.clone(),
            seed: first.seed,
            duration_s: first.duration_s,
            verdict: if runs_missed > 0 { Verdict::Missed } else { Verdict::Met },
            misses: misses_of_any(runs),
            checks: Vec::new(),
            tasks,
            workloads,
            apiserver,
            etcd,
            levels: levels.into_iter().collect(),
            sli,
            unused_input: unused_by_all(runs),
            assumptions: notes_of_any(runs.iter().map(|run| &run.assumptions)),
            warnings: notes_of_any(runs.iter().map(|run| &run.warnings)),
            detail: first.detail.clone(),
        };
        let parts = ["tasks", "workloads", "apiserver", "etcd", "levels", "sli"].into_iter();
        let parts = parts.zip([of_tasks, of_workloads, of_apiserver, of_etcd, of_levels, of_sli]);
        Self {
            mean,
            runs: runs.len(),
            runs_missed,
            intervals: if with_intervals { parts.collect() } else { Value::Null },
            range: None,
        }
    }

    /// Half the width of the interval of the figure at this path of the JSON, such as `["tasks", NAME, "latency_ms", "p99"]`.
    pub fn margin(&self, path: &[&str]) -> Option<f64> {
        let interval = path.iter().fold(&self.intervals, |value, key| &value[key]);
        Some((interval[1].as_f64()? - interval[0].as_f64()?) / 2.0)
    }
}

/// Gives the mean of each part of the runs, and its intervals. It takes one task or row at a time, since a whole run as
/// JSON would be many times its size.
struct Merger<'a> {
    runs: &'a [Outcome],
    with_intervals: bool,
}

impl<'a> Merger<'a> {
    fn merge<T: DeserializeOwned>(&self, parts: impl IntoIterator<Item = impl Serialize>) -> (T, Value) {
        let mut tally = Tally::default();
        parts.into_iter().for_each(|part| tally.add(json!(part)));
        let mean = serde_json::from_value(tally.mean()).expect("a mean has the shape of its runs");
        (mean, if self.with_intervals { tally.intervals() } else { Value::Null })
    }

    fn by_name<T: DeserializeOwned, Part: Serialize>(
        &self,
        names: impl IntoIterator<Item = &'a String>,
        of_run: impl Fn(&'a Outcome, &str) -> Option<Part>,
    ) -> (IndexMap<String, T>, Value) {
        let merged = |name: &String| {
            let (mean, intervals) = self.merge(self.runs.iter().filter_map(|run| of_run(run, name)));
            ((name.clone(), mean), (name.clone(), intervals))
        };
        let (means, intervals) = names.into_iter().map(merged).unzip();
        (means, Value::Object(intervals))
    }

    fn tasks(&self) -> (IndexMap<String, TaskOutcome>, Value) {
        let (mut means, intervals) =
            self.by_name(self.runs[0].tasks.keys(), |run, name| run.tasks.get(name).map(with_every_cause));
        for (name, mean) in &mut means {
            finish_task(mean, self.runs.iter().filter_map(|run| run.tasks.get(name)));
        }
        (means, intervals)
    }

    /// A run that did not make a call counts as a row without calls.
    fn sli(&self) -> (Vec<SliRow>, Value) {
        let mut calls = IndexMap::<_, Vec<_>>::new();
        for (index, run) in self.runs.iter().enumerate() {
            for row in &run.sli {
                calls.entry(row.call()).or_insert_with(|| vec![without_calls(row); self.runs.len()])[index] =
                    row.clone();
            }
        }
        let (means, intervals) = calls.into_values().map(|rows| self.merge::<SliRow>(rows)).unzip();
        (means, Value::Array(intervals))
    }
}

/// The input that had no effect in any of these runs.
pub fn unused_by_all<'a>(runs: impl IntoIterator<Item = &'a Outcome>) -> Vec<String> {
    common_notes(runs.into_iter().map(|run| &run.unused_input))
}

/// The notes that are in every list.
pub fn common_notes<'a>(lists: impl IntoIterator<Item = &'a Vec<String>>) -> Vec<String> {
    let mut lists = lists.into_iter();
    let mut common = lists.next().cloned().unwrap_or_default();
    lists.for_each(|list| common.retain(|note| list.contains(note)));
    common
}

/// A run that stopped early lacks those that a later change adds.
fn levels_of_any(runs: &[Outcome]) -> BTreeSet<&String> {
    runs.iter().flat_map(|run| run.levels.keys()).collect()
}

fn without_calls(row: &SliRow) -> SliRow {
    SliRow {
        count: 0.into(),
        p99_s: None,
        windowed_p99_s: None,
        five_minute_p99_s: None,
        server_p99_s: None,
        met: true,
        ..row.clone()
    }
}

/// With a zero for each cause that it left out.
fn with_every_cause(task: &TaskOutcome) -> TaskOutcome {
    let mut task = task.clone();
    for causes in [&mut task.slowest_ms, &mut task.failed_ms].into_iter().filter(|causes| !causes.is_empty()) {
        *causes = Cause::ALL.into_iter().map(|cause| (cause, causes.get(&cause).copied().unwrap_or(0.0))).collect();
    }
    task
}

/// Sets what is not a plain mean.
fn finish_task<'a>(mean: &mut TaskOutcome, runs: impl Iterator<Item = &'a TaskOutcome> + Clone) {
    mean.slowest_ms.retain(|_, ms| *ms > 0.0);
    mean.failed_ms.retain(|_, ms| *ms > 0.0);
    mean.levels = runs
        .clone()
        .flat_map(|run| run.levels.iter().cloned())
        .collect::<indexmap::IndexSet<_>>()
        .into_iter()
        .collect();
    // Here null means never, so the other runs' mean would flatter.
    let never_synced = runs.filter_map(|run| run.informer).any(|informer| informer.all_synced_after_s.is_none());
    if let Some(informer) = mean.informer.as_mut().filter(|_| never_synced) {
        informer.all_synced_after_s = None;
    }
}

/// Each objective that some run missed, as the first such run put it.
fn misses_of_any(runs: &[Outcome]) -> Vec<Miss> {
    let mut found = BTreeMap::new();
    for (order, (run, miss)) in runs.iter().flat_map(|run| run.misses.iter().map(move |miss| (run, miss))).enumerate() {
        let (.., seeds) = found.entry((miss.objective, &miss.subject)).or_insert((order, miss, Vec::new()));
        seeds.push(run.seed);
        seeds.dedup();
    }
    let mut found: Vec<_> = found.into_values().collect();
    found.sort_by_key(|&(order, miss, _)| (miss.objective, order));
    let described = |(_, miss, seeds): (usize, &Miss, Vec<u64>)| {
        let message =
            format!("{} [on seed {}; missed in {} of {} runs]", miss.message, seeds[0], seeds.len(), runs.len());
        Miss { message, ..miss.clone() }
    };
    found.into_iter().map(described).collect()
}

/// A later run's note is left out if an earlier run has one that differs only in its figures.
fn notes_of_any<'a>(runs: impl Iterator<Item = &'a Vec<String>>) -> Vec<String> {
    let wording = |note: &str| -> String {
        note.split(' ').filter(|word| !word.trim_start_matches('(').starts_with(|c: char| c.is_ascii_digit())).collect()
    };
    let (mut notes, mut seen) = (Vec::new(), BTreeSet::new());
    for run in runs {
        notes.extend(run.iter().filter(|note| !seen.contains(&wording(note))).cloned());
        seen.extend(run.iter().map(|note| wording(note)));
    }
    notes
}

/// The same place in the JSON of several runs.
#[derive(Default)]
enum Tally {
    #[default]
    Null,
    Figure(Estimate),
    /// True if it was in every run.
    Flag(bool),
    Text(String),
    List(Vec<Tally>),
    Map(IndexMap<String, Tally>),
}

impl Tally {
    fn add(&mut self, value: Value) {
        if let Self::Null = self {
            *self = match &value {
                Value::Null => Self::Null,
                Value::Number(_) => Self::Figure(Estimate::default()),
                Value::Bool(_) => Self::Flag(true),
                Value::String(text) => Self::Text(text.clone()),
                Value::Array(_) => Self::List(Vec::new()),
                Value::Object(_) => Self::Map(IndexMap::new()),
            };
        }
        match (self, value) {
            (Self::Figure(estimate), Value::Number(number)) => {
                number.as_f64().into_iter().for_each(|n| estimate.add(n))
            }
            (Self::Flag(always), Value::Bool(flag)) => *always &= flag,
            (Self::List(tallies), Value::Array(values)) => {
                tallies.resize_with(tallies.len().max(values.len()), Self::default);
                tallies.iter_mut().zip(values).for_each(|(tally, value)| tally.add(value));
            }
            (Self::Map(tallies), Value::Object(values)) => {
                values.into_iter().for_each(|(key, value)| tallies.entry(key).or_default().add(value));
            }
            _ => {}
        }
    }

    fn mean(&self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Figure(estimate) => json!(estimate.mean().map(crate::measure::Count)),
            Self::Flag(always) => json!(always),
            Self::Text(text) => json!(text),
            Self::List(tallies) => tallies.iter().map(Self::mean).collect(),
            Self::Map(tallies) => tallies.iter().map(|(key, tally)| (key, tally.mean())).collect(),
        }
    }

    /// Text stays, since it names the rows of a list.
    fn intervals(&self) -> Value {
        match self {
            Self::Null | Self::Flag(_) => Value::Null,
            Self::Figure(estimate) => json!(estimate.interval()),
            Self::Text(text) => json!(text),
            Self::List(tallies) => tallies.iter().map(Self::intervals).collect(),
            Self::Map(tallies) => {
                let figures = tallies.iter().filter(|(_, tally)| !matches!(tally, Self::Flag(_)));
                figures.map(|(key, tally)| (key, tally.intervals())).collect()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::{Latency, MissKind};

    fn run(seed: u64, p99: Option<f64>, cause: Cause, resource: &str) -> Outcome {
        let task = TaskOutcome {
            ok: seed.into(),
            latency_ms: Latency { p99, ..Latency::default() },
            slowest_ms: [(cause, 6.0)].into(),
            ..TaskOutcome::default()
        };
        let row = SliRow { resource: resource.into(), count: 3.into(), met: p99.is_some(), ..SliRow::default() };
        let warnings = vec![format!("app-1 has only {seed} samples"), format!("{resource} is guessed")];
        Outcome { seed, tasks: [("app".into(), task)].into(), sli: vec![row], warnings, ..Outcome::default() }
    }

    fn three_runs() -> Summary {
        let miss = Miss {
            objective: MissKind::Starved,
            subject: "app".into(),
            observed: None,
            limit: None,
            message: "starved".into(),
        };
        let starved = Outcome { verdict: Verdict::Missed, misses: vec![miss], ..run(7, None, Cause::Cpu, "nodes") };
        Summary::of(&[run(4, Some(10.0), Cause::Cpu, "pods"), run(4, Some(12.0), Cause::Wait, "pods"), starved])
    }

    #[test]
    fn figures_are_means_over_the_runs_that_have_them() {
        let summary = three_runs();
        let task = &summary.mean.tasks["app"];
        assert_eq!((task.ok.0, task.latency_ms.p99, task.latency_ms.p50), (5.0, Some(11.0), None));
        assert_eq!(task.slowest_ms, [(Cause::Cpu, 4.0), (Cause::Wait, 2.0)].into());
        assert!((summary.margin(&["tasks", "app", "latency_ms", "p99"]).unwrap() - 12.706).abs() < 1e-3);
    }

    #[test]
    fn a_call_that_only_some_runs_made_keeps_its_own_row() {
        let rows: Vec<_> = three_runs().mean.sli.into_iter().map(|row| (row.resource, row.count.0, row.met)).collect();
        assert_eq!(rows, [("pods".into(), 2.0, true), ("nodes".into(), 1.0, false)]);
    }

    #[test]
    fn one_missed_run_misses_the_verdict_and_notes_are_not_repeated() {
        let Summary { mean, runs, runs_missed, .. } = three_runs();
        assert_eq!((mean.verdict, mean.seed, runs, runs_missed), (Verdict::Missed, 4, 3, 1));
        assert_eq!(mean.misses[0].message, "starved [on seed 7; missed in 1 of 3 runs]");
        assert_eq!(mean.warnings, ["app-1 has only 4 samples", "pods is guessed", "nodes is guessed"]);
    }
}
