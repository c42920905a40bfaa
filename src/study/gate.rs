//! How a variant stands against the baseline on each objective that it misses, and whether that may pass unattended.
//!
//! An objective is compared by its own observed value, seed by seed. What cannot be shown to be no worse does not pass.

use indexmap::IndexMap;
use serde::Serialize;

use super::{Estimate, Figure, Trial};
use crate::measure::{Check, MissKind, Outcome, Verdict};
use crate::model::{Arrival, Model, TaskId};

/// A closed loop that has an objective must keep this share of each client's throughput.
pub const LEAST_THROUGHPUT: f64 = 0.8;
/// A miss that grows by less than this share is no worse.
const SLIGHT: f64 = 0.02;
/// A miss is no worse if its growth is within noise, and noise cannot hide a growth of this share.
const HIDDEN: f64 = 0.25;

/// An objective that the variant missed in some run.
#[derive(Clone, Debug, Serialize)]
pub struct Standing {
    pub objective: MissKind,
    pub subject: String,
    pub trend: Trend,
    /// Whether most of the variant's runs met it.
    pub is_rare: bool,
}

/// From the least to the gravest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Trend {
    NoWorse,
    /// The runs are too few, or too noisy, to show that it is no worse.
    CannotTell,
    Worse,
    /// The baseline met it in every run.
    New,
}

/// A closed loop with an objective that the variant holds back. Such a loop neither fails nor builds a backlog.
#[derive(Clone, Debug, Serialize)]
pub struct LostThroughput {
    pub task: String,
    /// The share of each client's operations per second that is left.
    pub kept: f64,
}

/// How far each objective is missed in each run, by objective, subject and call.
type Excesses<'a> = IndexMap<(MissKind, &'a str, Option<&'a str>), Vec<Option<f64>>>;

fn excesses(runs: &[Outcome]) -> Excesses<'_> {
    let mut all = Excesses::new();
    for (index, run) in runs.iter().enumerate().filter(|(_, run)| run.verdict == Verdict::Missed) {
        for check in run.checks.iter().filter(|check| !check.met) {
            let key = (check.objective, check.subject.as_str(), check.call.as_deref());
            all.entry(key).or_insert_with(|| vec![None; runs.len()])[index] = Some(excess(run, check));
        }
    }
    all
}

/// The share of calls that break the SLO stops at all of them, so their p99 counts too.
fn excess(run: &Outcome, check: &Check) -> f64 {
    let row = run.sli.iter().find(|row| check.objective == MissKind::Slo && row.call() == check.subject);
    let slowness = row.and_then(|row| Some((row.p99_s? / row.threshold_s).ln().max(0.0)));
    check.objective.excess(check.observed, check.limit) + slowness.unwrap_or(0.0)
}

/// `pays` lists the tasks that are worse off by some figure, which a task that keeps missing may not be.
pub(super) fn standings(before: &Trial, after: &Trial, pays: &[String]) -> Vec<Standing> {
    let baseline = excesses(&before.runs);
    let is_cut_short = before.runs.iter().chain(&after.runs).any(Outcome::is_stopped);
    let mut standings = IndexMap::<_, Standing>::new();
    for (key @ (objective, subject, _), now) in excesses(&after.runs) {
        let is_rare = 2 * now.iter().flatten().count() < now.len();
        let trend = match baseline.get(&key) {
            None => Trend::New,
            Some(_) if is_cut_short => Trend::CannotTell,
            Some(_) if !is_rare && pays.iter().any(|task| task == subject) => Trend::Worse,
            Some(then) => trend(then, &now),
        };
        let known = standings.entry((objective, subject));
        let known = known.or_insert(Standing { objective, subject: subject.into(), trend, is_rare });
        known.trend = known.trend.max(trend);
        known.is_rare &= is_rare;
    }
    standings.into_values().collect()
}

/// An excess is the logarithm of observed ÷ limit, and None where the objective was met.
fn trend(before: &[Option<f64>], after: &[Option<f64>]) -> Trend {
    let growths = || before.iter().zip(after).map(|(before, after)| after.unwrap_or(0.0) - before.unwrap_or(0.0));
    if growths().all(|growth| growth <= SLIGHT.ln_1p()) {
        return Trend::NoWorse;
    }
    match growths().collect::<Estimate>().interval() {
        Some((low, high)) if low > 0.0 && low.midpoint(high) > SLIGHT.ln_1p() => Trend::Worse,
        Some((_, high)) if high < HIDDEN.ln_1p() => Trend::NoWorse,
        _ => Trend::CannotTell,
    }
}

/// The operations per second that each client of a closed loop completes. None for any other task.
pub(super) fn throughput_per_client(model: &Model, run: &Outcome, id: TaskId) -> Option<f64> {
    let task = &model.tasks[id];
    let &Arrival::Closed { clients, .. } = task.arrival()? else { return None };
    let clients = f64::from(clients) * f64::from(model.workloads[task.workload].replicas.max(1));
    Figure::OkPerSecond.of(run, &task.name).filter(|_| clients > 0.0).map(|per_second| per_second / clients)
}

pub(super) fn lost_throughput(before: &Trial, after: &Trial) -> Vec<LostThroughput> {
    let mean = |trial: &Trial, name: &String| {
        let id = trial.runs[0].tasks.get_index_of(name)?;
        trial.runs.iter().filter_map(|run| throughput_per_client(trial.model, run, id)).collect::<Estimate>().mean()
    };
    let judged = after.model.tasks.iter().filter(|task| task.objective.is_some() && task.is_closed_loop());
    let lost = judged.filter_map(|task| {
        let kept = mean(after, &task.name)? / mean(before, &task.name)?;
        (kept < LEAST_THROUGHPUT).then(|| LostThroughput { task: task.name.clone(), kept })
    });
    lost.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_miss_is_no_worse_only_if_the_runs_can_show_it() {
        let of = |before: &[f64], after: &[f64]| {
            let missed = |runs: &[f64]| Vec::from_iter(runs.iter().map(|&excess| (excess > 0.0).then_some(excess)));
            trend(&missed(before), &missed(after))
        };
        assert_eq!(of(&[0.5], &[0.5]), Trend::NoWorse);
        assert_eq!(of(&[0.5], &[0.6]), Trend::CannotTell);
        assert_eq!(of(&[0.5, 0.7, 0.6], &[0.6, 0.81, 0.7]), Trend::Worse);
        assert_eq!(of(&[0.5, 2.0, 0.6], &[2.0, 0.4, 1.0]), Trend::CannotTell);
        let mut rare = [[0.0; 10]; 2];
        rare[0][3] = 0.2;
        rare[1][7] = 0.3;
        assert_eq!(of(&rare[0], &rare[1]), Trend::NoWorse);
    }
}
