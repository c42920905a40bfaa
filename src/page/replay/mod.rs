//! A stretch of one run, recorded so that a page can play it. All times are in microseconds.

mod requests;
mod scene;
mod threads;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::ControlFlow;

use serde::Serialize;

use self::requests::Requests;
pub(super) use self::scene::Scene;
use self::threads::Threads;
use crate::apf::Controller;
use crate::engine::Time;
use crate::measure::{self, Exchange, Observer, Snapshot};
use crate::model::{Model, TaskId};
use crate::report::format::cause_name;
use crate::source::Result;

#[derive(Serialize)]
pub(super) struct Replay {
    from: i64,
    /// Earlier than was asked, if there was too much to record.
    to: i64,
    tasks: Vec<String>,
    /// Those that the stage shows at some time.
    operations: Vec<Operation>,
    #[serde(flatten)]
    stage: Stage,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Stage {
    Apf(Requests),
    Cpu(Threads),
}

#[derive(Serialize)]
struct Operation {
    task: TaskId,
    arrived: i64,
    ended: i64,
    succeeded: bool,
    causes: BTreeMap<&'static str, i64>,
}

fn micros(time: Time) -> i64 {
    time.0.div_euclid(1_000)
}

/// The operations that were seen on the stage. The simulator reuses their names, so a name needs a time to mean one.
#[derive(Default)]
struct Cast {
    seen: HashSet<u32>,
    operations: Vec<Operation>,
    /// In the order in which they ended.
    by_name: HashMap<u32, Vec<usize>>,
}

impl Cast {
    fn find(&self, name: u32, at: i64) -> Option<usize> {
        let namesakes = self.by_name.get(&name)?;
        let found = *namesakes.get(namesakes.partition_point(|&index| self.operations[index].ended <= at))?;
        (self.operations[found].arrived <= at).then_some(found)
    }
}

pub(super) struct Recorder<'a> {
    model: &'a Model,
    window: [Time; 2],
    stage: Stage,
    cast: Cast,
    progress: &'a (dyn Fn(f64) + Sync),
}

impl<'a> Recorder<'a> {
    pub(super) fn new(model: &'a Model, scene: Scene, progress: &'a (dyn Fn(f64) + Sync)) -> Result<Self> {
        let window = scene.window(model)?;
        let stage = match scene.workload {
            Some(workload) => Stage::Cpu(Threads::new(model, workload, window)?),
            None => Stage::Apf(Requests::new(model)),
        };
        Ok(Self { model, window, stage, cast: Cast::default(), progress })
    }

    pub(super) fn finish(mut self) -> Replay {
        match &mut self.stage {
            Stage::Apf(requests) => requests.finish(&self.cast),
            Stage::Cpu(threads) => threads.finish(&self.cast),
        }
        let [from, to] = self.window.map(micros);
        let tasks = self.model.tasks.iter().map(|task| task.name.clone()).collect();
        Replay { from, to, tasks, operations: self.cast.operations, stage: self.stage }
    }
}

impl Observer for Recorder<'_> {
    fn progress(&mut self, done: f64) {
        (self.progress)(done);
    }

    fn wants_exchanges(&self) -> bool {
        true
    }

    fn exchange(&mut self, exchange: &Exchange) {
        if let Stage::Apf(requests) = &mut self.stage
            && requests.add(exchange, &mut self.window)
        {
            self.cast.seen.insert(exchange.sender);
        }
    }

    fn operation(&mut self, operation: &measure::Operation) {
        let measure::Operation { name, task, arrived, ended, succeeded, .. } = *operation;
        if self.cast.seen.remove(&name) && ended >= self.window[0] {
            let causes =
                operation.causes().into_iter().map(|(cause, ms)| (cause_name(cause), (ms * 1e3).round() as i64));
            let (arrived, ended) = (micros(arrived), micros(ended));
            self.cast.by_name.entry(name).or_default().push(self.cast.operations.len());
            self.cast.operations.push(Operation { task, arrived, ended, succeeded, causes: causes.collect() });
        }
    }

    fn limits(&mut self, at: Time, instance: u32, apf: Option<&Controller>) {
        if let Stage::Apf(requests) = &mut self.stage {
            requests.note_limits(at, instance, apf, self.window);
        }
    }

    fn snapshot_times(&self) -> Vec<Time> {
        if let Stage::Cpu(threads) = &self.stage { threads.times() } else { Vec::new() }
    }

    fn snapshot(&mut self, snapshot: &Snapshot) -> ControlFlow<()> {
        if let Stage::Cpu(threads) = &mut self.stage
            && !snapshot.is_last
        {
            threads.add(snapshot, &mut self.cast.seen);
        }
        ControlFlow::Continue(())
    }
}
