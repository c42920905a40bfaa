//! Who gains and who pays, from runs of several variants on the same seeds.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::{Estimate, Figure, LostThroughput, Standing, Summary, Trend, gate};
use crate::measure::{FORMAT, Miss, Outcome};
use crate::scenario::Model;

/// The chance that a whole comparison calls any difference that is not there.
const FALSE_ALARM: f64 = 0.05;

/// One side's runs. All sides have the same seeds in the same order, as far as they got.
pub struct Trial<'a> {
    pub name: String,
    pub model: &'a Model,
    pub runs: Vec<Outcome>,
}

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
    /// Each objective that it misses, against the baseline.
    pub standings: Vec<Standing>,
    pub lost_throughput: Vec<LostThroughput>,
    /// The baseline's APF objects that it lacks.
    pub deleted: Vec<String>,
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
    /// For a latency: after over before, as a geometric mean. This is what is tested, since one slow run would drown a
    /// difference.
    pub ratio: Option<f64>,
    pub ratio_interval: Option<(f64, f64)>,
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
    /// Fewer than two seeds have the figure on both sides, or a latency fell while the slow operations began to fail.
    Unknown,
}

impl Comparison {
    /// The first is the baseline.
    pub fn of(trials: &[Trial]) -> Self {
        let (before, others) = trials.split_first().expect("a comparison has a baseline");
        let side = |trial: &Trial| Side { name: trial.name.clone(), result: Summary::of(&trial.runs) };
        let baseline = side(before);
        let mut tables: Vec<_> = others.iter().map(|after| differences(before, after)).collect();
        let tests = judge(tables.iter_mut().flat_map(IndexMap::values_mut).flatten().collect());
        let variants = others
            .iter()
            .zip(tables)
            .map(|(after, table)| Variant::new([before, after], &baseline, side(after), table))
            .collect();
        let longest = trials.iter().map(|trial| &trial.runs).max_by_key(|runs| runs.len()).unwrap_or(&before.runs);
        Self { format: FORMAT, seeds: longest.iter().map(|run| run.seed).collect(), tests, baseline, variants }
    }
}

impl Variant {
    fn new(
        [before, after]: [&Trial; 2],
        baseline: &Side,
        side: Side,
        mut differences: IndexMap<String, BTreeMap<Figure, Difference>>,
    ) -> Self {
        differences.values_mut().for_each(doubt_survivors);
        let with = |effect| {
            let tasks = differences.iter().filter(|(_, figures)| figures.values().any(|one| one.effect == effect));
            Vec::from_iter(tasks.map(|(task, _)| task.clone()))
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
            standings: gate::standings(before, after, &with(Effect::Worse)),
            lost_throughput: gate::lost_throughput(before, after),
            deleted: before.model.apiserver.objects.without(&after.model.apiserver.objects).labels().collect(),
            side,
            differences,
        }
    }

    /// The gravest trend among the objectives that it misses.
    pub fn trend(&self) -> Option<Trend> {
        self.standings.iter().map(|standing| standing.trend).max()
    }

    /// Whether it cannot be shown to be no worse than the baseline on some objective.
    pub fn is_regression(&self) -> bool {
        self.trend() > Some(Trend::NoWorse) || !self.lost_throughput.is_empty()
    }

    /// Whether it is no regression, and meets the objectives but for rare misses that the baseline has too.
    pub fn passes(&self) -> bool {
        !self.is_regression() && self.standings.iter().all(|standing| standing.is_rare)
    }
}

/// Latency is that of the operations that succeed, so it also falls when the slow ones fail. That is no gain.
fn doubt_survivors(figures: &mut BTreeMap<Figure, Difference>) {
    let more_failed = figures.get(&Figure::FailedShare).and_then(|one| one.difference).unwrap_or_default();
    for (figure, enough) in [(Figure::P99Ms, 0.001), (Figure::P50Ms, 0.01)] {
        if let Some(one) = figures.get_mut(&figure).filter(|one| one.effect == Effect::Better && more_failed >= enough)
        {
            one.effect = Effect::Unknown;
        }
    }
}

fn differences(before: &Trial, after: &Trial) -> IndexMap<String, BTreeMap<Figure, Difference>> {
    let tasks = || before.model.tasks.iter().chain(&after.model.tasks);
    // Elsewhere throughput only repeats the load that was offered, less the failures.
    let open: BTreeSet<_> = tasks().filter(|task| !task.is_closed_loop()).map(|task| &task.name).collect();
    let of_task = |task: &String| {
        let figures = Figure::ALL.into_iter().filter(|&figure| figure != Figure::OkPerSecond || !open.contains(task));
        let each = figures.filter_map(|figure| {
            let samples = |trial: &Trial| Vec::from_iter(trial.runs.iter().map(|run| figure.of(run, task)));
            Some((figure, Difference::paired(figure, &samples(before), &samples(after))?))
        });
        (task.clone(), each.collect())
    };
    tasks().map(|task| &task.name).collect::<IndexSet<_>>().into_iter().map(of_task).collect()
}

impl Difference {
    /// Not yet judged against the others. None if neither side has the figure.
    fn paired(figure: Figure, before: &[Option<f64>], after: &[Option<f64>]) -> Option<Self> {
        let mean = |samples: &[Option<f64>]| samples.iter().flatten().copied().collect::<Estimate>().mean();
        let pairs = || before.iter().zip(after).filter_map(|(&before, &after)| before.zip(after));
        let differences: Estimate = pairs().map(|(before, after)| after - before).collect();
        let by_ratio = figure.is_latency() && pairs().all(|(before, after)| before > 0.0 && after > 0.0);
        let logs: Estimate = pairs().filter(|_| by_ratio).map(|(before, after)| (after / before).ln()).collect();
        let p_value = logs.p_value().or(differences.p_value());
        let effect = match p_value {
            _ if before == after => Effect::Same,
            Some(_) => Effect::WithinNoise,
            None => Effect::Unknown,
        };
        let (before, after) = (mean(before), mean(after));
        before.or(after).map(|_| Self {
            before,
            after,
            difference: differences.mean(),
            interval: differences.interval(),
            ratio: logs.mean().map(f64::exp),
            ratio_interval: logs.interval().map(|(low, high)| (low.exp(), high.exp())),
            p_value,
            effect,
        })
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
        let before = one.before.unwrap_or_default();
        let difference = one.ratio.map(|ratio| before * (ratio - 1.0)).or(one.difference).unwrap_or_default();
        one.effect = match (difference > 0.0) == figure.more_is_better() {
            _ if figure.is_slight(before, difference) => Effect::Slight,
            true => Effect::Better,
            false => Effect::Worse,
        };
    }
    tests
}
