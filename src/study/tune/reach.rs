//! Which misses no change can touch.
//!
//! A seed is run once more in an ideal world: without the culprits, and without each limit that may be changed. Draws do
//! not depend on the configuration, so a slow call that chance dealt that seed is slow there too.

use std::collections::BTreeMap;

use super::Options;
use super::culprit::Culprits;
use super::search::HOPELESS_BACKLOG;
use crate::cpu::Gomaxprocs;
use crate::measure::{Miss, Outcome};
use crate::model::{ChangeAction, Model, Role};
use crate::study::{Bottleneck, Watcher, diagnose, try_all};

const AMPLE_SEATS: u32 = 100_000;
/// A miss may exceed that of the ideal world by this share, and still count as the same.
const LEEWAY: f64 = 0.25;

pub(super) struct Reach {
    ideal: Model,
    may_confine: bool,
    /// By seed: the misses of the ideal world that holding some client back would not mend either.
    beyond: BTreeMap<u64, Vec<Miss>>,
}

impl Reach {
    pub(super) fn new(today: &Model, culprits: &Culprits, options: &Options) -> Self {
        let (mut ideal, may_confine) = (today.clone(), options.apf || options.server);
        ideal.max_in_progress = ideal.max_in_progress.min(HOPELESS_BACKLOG);
        if may_confine {
            ideal.apiserver.seats = ideal.apiserver.seats.max(AMPLE_SEATS);
            for &id in &culprits.tasks {
                ideal.tasks[id].objective = None;
                if let Role::Steps(job) = &mut ideal.tasks[id].role {
                    job.arrival = None;
                }
            }
            let ramps_a_culprit = |action: &ChangeAction| matches!(action, ChangeAction::Ramp { task, .. } if culprits.tasks.contains(task));
            ideal.changes.retain(|change| !ramps_a_culprit(&change.action));
        }
        let workloads = ideal.workloads.iter_mut().filter(|_| options.cpu);
        let server = options.server.then_some((&mut ideal.apiserver.cpu, &mut ideal.apiserver.neighbours));
        for (cpu, neighbours) in workloads.filter_map(|it| Some((it.cpu.as_mut()?, &mut it.neighbours))).chain(server) {
            (cpu.limit_millicores, cpu.gomaxprocs) = (None, Gomaxprocs::Node);
            // A request that is large enough holds them off.
            *neighbours = Default::default();
        }
        Self { ideal, may_confine, beyond: BTreeMap::new() }
    }

    /// Runs the ideal world on the seeds of those runs that miss something, unless it has already.
    pub(super) fn learn<'a>(&mut self, runs: impl IntoIterator<Item = &'a Outcome>, watcher: &dyn Watcher) {
        let missing = runs.into_iter().filter(|run| !run.misses.is_empty() && !run.is_stopped());
        let mut seeds = Vec::from_iter(missing.map(|run| run.seed).filter(|seed| !self.beyond.contains_key(seed)));
        seeds.sort_unstable();
        seeds.dedup();
        self.beyond.extend(seeds.iter().map(|&seed| (seed, Vec::new())));
        let runs = try_all(&[(&self.ideal, &seeds)], watcher).unwrap_or_default().concat();
        for run in runs.into_iter().filter(|run| !run.is_stopped()) {
            let contended = diagnose(&self.ideal, &run).into_iter().filter(|diagnosis| {
                use Bottleneck::{Level, ListBytes, Memory, ServerCpu};
                self.may_confine
                    && matches!(
                        diagnosis.bottleneck,
                        Level { .. } | ServerCpu { .. } | ListBytes { .. } | Memory { workload: None, .. }
                    )
            });
            let contended: Vec<_> = contended.flat_map(|diagnosis| diagnosis.subjects).collect();
            self.beyond
                .insert(run.seed, run.misses.into_iter().filter(|miss| !contended.contains(&miss.subject)).collect());
        }
    }

    /// How much of a miss's excess a change could remove. None if the miss is out of reach.
    pub(super) fn avoidable(&self, seed: u64, miss: &Miss) -> Option<f64> {
        let excess = |miss: &Miss| miss.objective.excess(miss.observed, miss.limit);
        let alike = self.beyond.get(&seed).into_iter().flatten();
        let floors =
            alike.filter(|ideal| ideal.objective == miss.objective && ideal.subject == miss.subject).map(excess);
        match floors.reduce(f64::max) {
            Some(floor) => Some(excess(miss) - floor).filter(|&more| more > LEEWAY.ln_1p()),
            None => Some(excess(miss)),
        }
    }
}
