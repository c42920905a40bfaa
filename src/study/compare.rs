//! Who gains and who pays, from runs of several variants on the same seeds.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::{Estimate, Figure, Summary};
use crate::measure::{FORMAT, Miss, Outcome};

/// The chance that a whole comparison calls any difference that is not there.
const FALSE_ALARM: f64 = 0.05;

#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    pub format: u32,
    pub seeds: Vec<u64>,
    /// How many differences were tested together.
    pub tests: usize,
    pub baseline: Side,
    pub variants: Vec<Variant>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Side {
    pub name: String,
    /// As `run --runs` gives it.
    pub result: Summary,
}

/// One variant against the baseline.
#[derive(Clone, Debug, Serialize)]
pub struct Variant {
    #[serde(flatten)]
    pub side: Side,
    /// The tasks that are better off, and those that are worse off. A task can be among both.
    pub gains: Vec<String>,
    pub pays: Vec<String>,
    /// Objectives that the baseline always met and this misses, and the reverse.
    pub newly_missed: Vec<Miss>,
    pub newly_met: Vec<Miss>,
    pub differences: IndexMap<String, BTreeMap<Figure, Difference>>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Difference {
    /// Means over the runs that have the figure.
    pub before: Option<f64>,
    pub after: Option<f64>,
    /// The mean over the seeds on which both have it, with its own 95% interval.
    pub difference: Option<f64>,
    pub interval: Option<(f64, f64)>,
    pub p_value: Option<f64>,
    pub effect: Effect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// Equal on every seed.
    Same,
    WithinNoise,
    /// Real, but too small to act on.
    Slight,
    Better,
    Worse,
    /// Fewer than two seeds have the figure on both sides.
    Unknown,
}

impl Comparison {
    /// Takes each variant's name and runs, the baseline's first. All have the same seeds in the same order.
    pub fn of(sides: &[(String, Vec<Outcome>)]) -> Self {
        let ((name, before), others) = sides.split_first().expect("a comparison has a baseline");
        let baseline = Side { name: name.clone(), result: Summary::of(before) };
        let mut tables: Vec<_> = others.iter().map(|(_, after)| differences(before, after)).collect();
        let tests = judge(tables.iter_mut().flat_map(IndexMap::values_mut).flatten().collect());
        let variant = |((name, runs), table): (&(String, Vec<Outcome>), _)| {
            Variant::new(&baseline, Side { name: name.clone(), result: Summary::of(runs) }, table)
        };
        let variants = others.iter().zip(tables).map(variant).collect();
        Self { format: FORMAT, seeds: before.iter().map(|run| run.seed).collect(), tests, baseline, variants }
    }
}

impl Variant {
    fn new(baseline: &Side, side: Side, differences: IndexMap<String, BTreeMap<Figure, Difference>>) -> Self {
        let with = |effect| {
            let tasks = differences.iter().filter(|(_, figures)| decisive(figures).contains(&effect));
            tasks.map(|(task, _)| task.clone()).collect()
        };
        let only_in = |one: &Side, other: &Side| {
            let known: BTreeSet<_> =
                other.result.mean.misses.iter().map(|miss| (miss.objective, &miss.subject)).collect();
            let misses = one.result.mean.misses.iter();
            misses.filter(|miss| !known.contains(&(miss.objective, &miss.subject))).cloned().collect()
        };
        Self {
            gains: with(Effect::Better),
            pays: with(Effect::Worse),
            newly_missed: only_in(&side, baseline),
            newly_met: only_in(baseline, &side),
            side,
            differences,
        }
    }

    /// Whether it misses an objective that the baseline met, or a task that misses one is worse off.
    pub fn is_regression(&self) -> bool {
        !self.newly_missed.is_empty()
            || self.side.result.mean.misses.iter().any(|miss| self.pays.contains(&miss.subject))
    }
}

/// Once more or fewer operations fail, the latency of the rest is that of other operations. So failures decide alone.
fn decisive(figures: &BTreeMap<Figure, Difference>) -> Vec<Effect> {
    let of_failures = [Figure::LeasesLost, Figure::FailedShare].into_iter().filter_map(|figure| figures.get(&figure));
    let called: Vec<_> =
        of_failures.map(|one| one.effect).filter(|effect| matches!(effect, Effect::Better | Effect::Worse)).collect();
    if called.is_empty() { figures.values().map(|one| one.effect).collect() } else { called }
}

fn differences(before: &[Outcome], after: &[Outcome]) -> IndexMap<String, BTreeMap<Figure, Difference>> {
    let tasks: IndexSet<_> = before[0].tasks.keys().chain(after[0].tasks.keys()).collect();
    let of_task = |task: &String| {
        let each = Figure::ALL.into_iter().filter_map(|figure| {
            let samples = |runs: &[Outcome]| runs.iter().map(|run| figure.of(run, task)).collect::<Vec<_>>();
            Some((figure, Difference::paired(&samples(before), &samples(after))?))
        });
        (task.clone(), each.collect())
    };
    tasks.into_iter().map(of_task).collect()
}

impl Difference {
    /// Not yet judged against the others. None if neither side has the figure.
    fn paired(before: &[Option<f64>], after: &[Option<f64>]) -> Option<Self> {
        let mean = |samples: &[Option<f64>]| samples.iter().flatten().copied().collect::<Estimate>().mean();
        let pairs: Estimate = before.iter().zip(after).filter_map(|(&before, &after)| Some(after? - before?)).collect();
        let effect = match pairs.p_value() {
            _ if before == after => Effect::Same,
            Some(_) => Effect::WithinNoise,
            None => Effect::Unknown,
        };
        let (before, after) = (mean(before), mean(after));
        let (difference, interval, p_value) = (pairs.mean(), pairs.interval(), pairs.p_value());
        before.or(after).map(|_| Self { before, after, difference, interval, p_value, effect })
    }
}

/// Calls the differences that stand out from noise, by Holm's method, and returns how many it tested.
fn judge(mut all: Vec<(&Figure, &mut Difference)>) -> usize {
    let p_value = |one: &Difference| one.p_value.unwrap_or(1.0);
    all.retain(|(_, one)| one.effect == Effect::WithinNoise);
    all.sort_by(|a, b| p_value(a.1).total_cmp(&p_value(b.1)));
    let tests = all.len();
    for (rank, (figure, one)) in all.into_iter().enumerate() {
        if p_value(one) > FALSE_ALARM / (tests - rank) as f64 {
            break;
        }
        let difference = one.difference.unwrap_or_default();
        one.effect = match (difference > 0.0) == figure.more_is_better() {
            _ if figure.is_slight(one.before.unwrap_or_default(), difference) => Effect::Slight,
            true => Effect::Better,
            false => Effect::Worse,
        };
    }
    tests
}
