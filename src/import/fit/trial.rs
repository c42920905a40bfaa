//! Simulates a draft, and measures each task as a log would.

use foldhash::HashMap;

use super::Course;
use crate::engine::{Nanos, Time};
use crate::import::backtest::{ClientCheck, ClientFigures};
use crate::import::draft::Task;
use crate::import::metrics::Total;
use crate::import::twin::Twin;
use crate::measure::{Ending, Exchange, Observer, Outcome};
use crate::model::Model;
use crate::sim::Simulation;
use crate::source::Result;
use crate::study::{Summary, seeds};

/// A small scenario is run with several seeds, which are taken together.
const REQUESTS_TO_SIMULATE: f64 = 15_000.0;
const MOST_RUNS: f64 = 5.0;
/// The requests in a typical part of a log, and its largest share of that log.
const TYPICAL_REQUESTS: f64 = 250_000.0;
const LONGEST_PART: f64 = 0.25;
/// Fewer of a task's requests would say less of its time than the first guess does.
const FEWEST_IN_PART: f64 = 1_000.0;
/// Percentiles are taken of about this many of a task's latencies, at most.
const SAMPLES: usize = 20_000;

pub(in crate::import) struct Trial {
    pub model: Model,
    /// The mean of the runs.
    pub outcome: Outcome,
    pub course: Course,
    tasks: HashMap<String, Tally>,
    runs: f64,
}

impl Trial {
    pub(in crate::import) fn of(twin: &Twin) -> Result<Self> {
        Self::of_start(twin, 1.0)
    }

    /// Of a long log whose start has its due of each task, only that start. Its counts do not compare with the log's.
    pub(super) fn of_typical_part(twin: &Twin) -> Result<Self> {
        let share = TYPICAL_REQUESTS / twin.requests();
        if !twin.is_logged || share > LONGEST_PART {
            return Self::of(twin);
        }
        let mut part = Self::of_start(twin, share)?;
        let has_its_due = |(name, task): (String, &Task)| {
            let due = share * task.recorded.logged.map_or(0.0, |it| it.figures.requests);
            let seen = part.tasks.get(&name).map_or(0.0, |tally| tally.rejected.count);
            (seen - due).abs() <= 0.25 * due + 4.0 * (due + 1.0).sqrt()
        };
        if !twin.tasks().all(has_its_due) {
            return Self::of(twin);
        }
        part.tasks.retain(|_, tally| tally.own_time.count >= FEWEST_IN_PART);
        Ok(part)
    }

    fn of_start(twin: &Twin, share: f64) -> Result<Self> {
        let mut model = twin.document(twin.duration.value.scaled(share))?.resolve()?;
        model.duration = model.duration.scaled(share);
        let runs = (REQUESTS_TO_SIMULATE / twin.requests()).ceil().clamp(1.0, MOST_RUNS);
        let mut tallies =
            Tallies { tasks: HashMap::default(), course: twin.course.as_ref().map(|_| Course::default()), runs };
        let run = |seed| Simulation::new(&model, seed).observe(&mut tallies).run();
        let outcomes: Vec<_> = seeds(model.seed, runs as u32).into_iter().map(run).collect();
        Ok(Self {
            outcome: Summary::without_intervals(&outcomes).mean,
            model,
            course: tallies.course.unwrap_or_default(),
            tasks: tallies.tasks,
            runs,
        })
    }

    /// A task's mean seconds in its seats, without webhooks.
    pub(super) fn own_time(&self, name: &str) -> Option<f64> {
        self.tasks.get(name)?.own_time.mean()
    }

    /// The mean seconds for which a task's operations waited for the server's CPU.
    pub(super) fn wait_for_cpu(&self, name: &str) -> f64 {
        let parts = self.outcome.tasks[name].server_ms;
        [parts.run_queue, parts.cfs_throttled].into_iter().flatten().sum::<f64>().max(0.0) / 1e3
    }

    /// `None` unless a log shows the task.
    pub(in crate::import) fn check(&self, name: &str, task: &Task) -> Option<ClientCheck> {
        let figures = |tally: &Tally| {
            let (requests, rejected) = (tally.rejected.count / self.runs, tally.rejected.sum / self.runs);
            ClientFigures::new(requests, rejected, tally.latencies.clone())
        };
        let predicted = self.tasks.get(name).map(figures).unwrap_or_default();
        Some(ClientCheck::new(task.recorded.logged?.figures, predicted))
    }

    /// How far all tasks are from their recording. 0 is a perfect fit.
    pub(super) fn misfit(&self, twin: &Twin) -> f64 {
        let of_task = |(name, task): (String, &Task)| {
            let check = self.check(&name, task).filter(|check| check.close.is_some())?;
            // The time in its seats is what a task takes from others.
            let times =
                task.cost.value.zip(self.own_time(&name)).map(|(cost, it)| (cost.own_time() + 0.01) / (it + 0.01));
            Some(check.misfit() + times.map_or(0.0, |ratio| ratio.log(1.25).abs()))
        };
        twin.tasks().filter_map(of_task).sum()
    }
}

struct Tallies {
    tasks: HashMap<String, Tally>,
    course: Option<Course>,
    runs: f64,
}

#[derive(Default)]
struct Tally {
    rejected: Total,
    own_time: Total,
    /// Of one served request in `1 << halvings`.
    latencies: Vec<Nanos>,
    halvings: u32,
}

impl Observer for Tallies {
    fn wants_exchanges(&self) -> bool {
        true
    }

    fn exchange(&mut self, exchange: &Exchange) {
        let name = &exchange.task.name;
        let tally = match self.tasks.get_mut(name) {
            Some(tally) => tally,
            None => self.tasks.entry(name.clone()).or_default(),
        };
        tally.rejected.observe(matches!(exchange.ending, Ending::Rejected(_)).into());
        let Some(dispatched) = exchange.dispatched.filter(|_| !exchange.request.is_watch()) else { return };
        if let Some(course) = self.course.as_mut().filter(|_| exchange.ending == Ending::Served) {
            course.observe(exchange.arrived - Time::ZERO..exchange.ended - Time::ZERO, 1.0 / self.runs);
        }
        tally.own_time.observe(exchange.sli.unwrap_or(exchange.ended - dispatched).as_secs());
        if (tally.own_time.count as u64).trailing_zeros() >= tally.halvings {
            tally.latencies.push(exchange.ended - exchange.arrived);
        }
        if tally.latencies.len() == SAMPLES {
            tally.latencies = tally.latencies.iter().step_by(2).copied().collect();
            tally.halvings += 1;
        }
    }
}
