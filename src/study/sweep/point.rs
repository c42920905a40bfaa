//! What a study keeps of the runs at one setting.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::measure::{FORMAT, Outcome, VERSION, Verdict};
use crate::study::{Figure, Sample, unused_by_all};

/// Where a point belongs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// From 0.
    pub point: usize,
    pub points: usize,
    /// The same in all parts of one sweep.
    pub sweep: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    #[serde(flatten)]
    pub place: Place,
    /// By key.
    pub values: IndexMap<String, String>,
    pub runs: usize,
    pub runs_missed: usize,
    /// The subjects of the objectives that any run missed, the gravest first.
    pub missed: Vec<String>,
    /// Why a run stopped early, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped: Option<String>,
    /// What changed nothing at this point.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unused_input: Vec<String>,
    pub apiserver_cores: Sample,
    pub tasks: IndexMap<String, TaskPoint>,
    /// The version of this layout.
    #[serde(default = "first_format")]
    pub format: u32,
    /// None in a part that 0.1.0 wrote.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub throttlesim_version: Option<String>,
}

/// The layout of the parts that 0.1.0 wrote, which do not name it.
fn first_format() -> u32 {
    1
}

pub type TaskPoint = BTreeMap<Figure, Sample>;

impl Point {
    pub(super) fn new(
        place: Place,
        values: IndexMap<String, String>,
        tasks: &IndexMap<String, Vec<Figure>>,
        runs: &[Outcome],
    ) -> Self {
        let of_task = |(task, figures): (&String, &Vec<Figure>)| {
            let sample = |&figure: &Figure| (figure, Sample::of(runs, |run| figure.of(run, task)));
            (task.clone(), figures.iter().map(sample).collect())
        };
        let mut misses: Vec<_> = runs.iter().flat_map(|run| &run.misses).collect();
        misses.sort_by_key(|miss| miss.objective);
        let missed: indexmap::IndexSet<_> = misses.into_iter().map(|miss| miss.subject.clone()).collect();
        Self {
            place,
            values,
            runs: runs.len(),
            runs_missed: runs.iter().filter(|run| run.verdict == Verdict::Missed).count(),
            missed: missed.into_iter().collect(),
            stopped: runs.iter().find_map(Outcome::stop).map(|stop| stop.message.clone()),
            unused_input: unused_by_all(runs),
            apiserver_cores: Sample::of(runs, |run| Some(run.apiserver.cpu.cpu_cores_used)),
            tasks: tasks.iter().map(of_task).collect(),
            format: FORMAT,
            throttlesim_version: Some(VERSION.into()),
        }
    }

    pub fn sample(&self, task: &str, figure: Figure) -> Sample {
        self.tasks.get(task).and_then(|figures| figures.get(&figure)).copied().unwrap_or_default()
    }
}
