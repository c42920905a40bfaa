//! A grid over scenario keys, which can be cut into shards and put together again.

mod parts;
mod point;

use std::fmt::Write;

use indexmap::IndexMap;
pub use parts::{Parts, Shard, dimensions_of, merge};
pub use point::{Place, Point, TaskPoint};
use sha2::{Digest, Sha256};

use super::range::{Dimension, MAX_POINTS, varied};
use super::{Figure, STEPS_PER_RUN, Watcher, check_room_for, foremost_tasks, replicate, seeds, threads};
use crate::measure::{Outcome, Recording, VERSION};
use crate::scenario::{Document, Model};
use crate::source::{Diagnostic, Result, did_you_mean};

/// A grid whose every point is known to be a valid scenario.
pub struct Sweep {
    base: Document,
    dimensions: Vec<Dimension>,
    runs: u32,
    points: usize,
    /// The tasks to report, over all points, and the figures that each can have.
    tasks: IndexMap<String, Vec<Figure>>,
    fingerprint: String,
}

impl Sweep {
    /// With no `tasks`, all are reported.
    pub fn new(base: Document, dimensions: Vec<Dimension>, tasks: &[String], runs: u32) -> Result<Self> {
        let points = count_points(&dimensions)?;
        let mut sweep = Self { base, dimensions, runs, points, tasks: IndexMap::new(), fingerprint: String::new() };
        // In batches, so that a fault shows early and it is always the first that is reported.
        for batch in Vec::from_iter(0..points).chunks(64) {
            let found = threads::map(batch, |&index| Ok(tasks_of(&sweep.model(index)?)));
            found.into_iter().try_for_each(|tasks: Result<_>| tasks.map(|tasks| sweep.tasks.extend(tasks)))?;
        }
        check_room_for(&sweep.model(0)?, runs as usize * threads::count().min(points), 0)?;
        if !tasks.is_empty() {
            let chosen = |name: &String| {
                let unknown = || {
                    Diagnostic::error(format!("there is no task `{name}`"))
                        .maybe_help(did_you_mean(name, sweep.tasks.keys()))
                };
                sweep.tasks.get(name).map(|figures| (name.clone(), figures.clone())).ok_or_else(unknown)
            };
            sweep.tasks = tasks.iter().map(chosen).collect::<Result<_>>()?;
        }
        sweep.fingerprint = sweep.fingerprint()?;
        Ok(sweep)
    }

    pub fn dimensions(&self) -> &[Dimension] {
        &self.dimensions
    }

    /// The indexes of a shard's points, in order.
    pub fn indexes(&self, shard: Shard) -> impl ExactSizeIterator<Item = usize> + Send + use<> {
        (shard.index..self.points).step_by(shard.count)
    }

    /// A point with no figures yet. It has the columns of every other.
    pub fn outline(&self) -> Point {
        self.point(0, &[])
    }

    /// Starts the points in order, on all cores, and hands each to `finished` at once. It stops if that returns false.
    pub fn run(&self, shard: Shard, watcher: &dyn Watcher, finished: impl Fn(Point) -> bool + Sync) {
        watcher.expect(STEPS_PER_RUN * u64::from(self.runs) * self.indexes(shard).len() as u64);
        threads::work_while(self.indexes(shard), |index| {
            let model = self.model(index).expect("every point was checked, and its files are in memory");
            let runs = replicate(&model, &seeds(model.seed, self.runs), Recording::default(), watcher);
            !watcher.is_interrupted() && finished(self.point(index, &runs))
        });
    }

    fn point(&self, index: usize, runs: &[Outcome]) -> Point {
        let place = Place { point: index, points: self.points, sweep: self.fingerprint.clone() };
        Point::new(place, self.values(index), &self.tasks, runs)
    }

    /// The last key changes fastest.
    fn values(&self, index: usize) -> IndexMap<String, String> {
        let mut stride = self.points;
        let value = |Dimension { key, values }: &Dimension| {
            stride /= values.len();
            (key.clone(), values[index / stride % values.len()].clone())
        };
        self.dimensions.iter().map(value).collect()
    }

    fn model(&self, index: usize) -> Result<Model> {
        varied(&self.base, &self.values(index))?.resolve()
    }

    /// Tells apart the parts of sweeps that differ in their scenario, manifests, grid or program.
    fn fingerprint(&self) -> Result<String> {
        let objects = self.model(0)?.apiserver.objects.to_yaml();
        let mut text = format!("{VERSION} {} {} {objects}", self.runs, self.base);
        self.dimensions.iter().for_each(|it| _ = writeln!(text, "{}={}", it.key, it.values.join(",")));
        text.extend(self.tasks.keys().map(String::as_str));
        // The letter keeps a spreadsheet from reading it as a number.
        Ok(Sha256::digest(text)[..4].iter().fold("s".into(), |hex: String, byte| format!("{hex}{byte:02x}")))
    }
}

fn count_points(dimensions: &[Dimension]) -> Result<usize> {
    let mut keys = std::collections::BTreeSet::new();
    if let Some(again) = dimensions.iter().find(|dimension| !keys.insert(&dimension.key)) {
        return Err(
            Diagnostic::error(format!("`{}` is varied twice", again.key)).help("give all its values in one list")
        );
    }
    let sizes = || dimensions.iter().map(|dimension| dimension.values.len());
    sizes().try_fold(1usize, usize::checked_mul).filter(|&points| points <= MAX_POINTS).ok_or_else(|| {
        let product = sizes().map(|size| size.to_string()).collect::<Vec<_>>().join(" x ");
        Diagnostic::error(format!("the grid has {product} points, and the limit is {MAX_POINTS}"))
            .help("take larger steps, or let `capacity` search one of the keys")
    })
}

fn tasks_of(model: &Model) -> Vec<(String, Vec<Figure>)> {
    let figures = |task| Figure::ALL.into_iter().filter(|figure| figure.suits(task)).collect();
    foremost_tasks(model).into_iter().map(|task| (task.name.clone(), figures(task))).collect()
}
