//! How large each apiserver must be: as things are, with one instance lost, and through a rolling restart.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Diagnosis, Summary, Watcher, diagnose, runs_to_search, seeds, try_all};
use crate::cpu::Gomaxprocs;
use crate::engine::{Nanos, Time};
use crate::judge::MEMORY_MARGIN;
use crate::measure::{Miss, MissKind, Outcome};
use crate::model::{Change, ChangeAction, ContainerRef, Model};
use crate::source::{Diagnostic, Result};

const CORES: [u32; 8] = [1, 2, 4, 8, 16, 32, 64, 128];
const SITUATIONS: [Situation; 3] = [Situation::Usual, Situation::OneLost, Situation::RollingRestart];
/// A real request can take this many times the CPU of the simulated one.
const CPU_MARGIN: u32 = 2;
/// The share of its cores below which an instance is nearly idle.
const NEARLY_IDLE: f64 = 0.125;
/// One instance survives nothing, so a scenario with one is sized for this many.
const USUAL_INSTANCES: usize = 3;
const FIRST_TROUBLE: Nanos = Nanos::secs(10);
/// In a rolling restart, each instance shuts down for the first time, is away for the second, and the next one follows
/// after the third.
const ROLL: [Nanos; 3] = [Nanos::secs(60), Nanos::secs(10), Nanos::secs(130)];
/// After the last trouble, clients get this long to recover.
const RECOVERY: Nanos = Nanos::secs(180);
const GIB: f64 = (1u64 << 30) as f64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Situation {
    Usual,
    OneLost,
    RollingRestart,
}

#[derive(Serialize)]
pub struct Sizing {
    pub instances: usize,
    /// What to give each instance, margins included.
    pub cores: u32,
    pub memory_bytes: u64,
    /// The fewest cores with which the simulation got through every situation, and its highest memory with those or more.
    pub least_cores: u32,
    pub peak_memory_bytes: f64,
    pub etcd_database_bytes: f64,
    /// What more cores do not cure.
    pub misses: Vec<Miss>,
    #[serde(skip)]
    pub diagnosis: Vec<Diagnosis>,
    /// By rising cores.
    pub trials: Vec<Trial>,
    pub runs: u32,
    /// Whether the search was cut short, so that the size may be too large, or unconfirmed.
    pub interrupted: bool,
    pub unused_input: Vec<String>,
    pub assumptions: Vec<String>,
}

/// One situation on instances of one size. The figures are the highest of any instance in any run.
#[derive(Serialize)]
pub struct Trial {
    pub cores: u32,
    pub situation: Situation,
    pub runs: usize,
    pub cores_used: f64,
    pub peak_memory_bytes: f64,
    pub misses: Vec<Miss>,
    #[serde(skip)]
    mean: Outcome,
    #[serde(skip)]
    outcomes: Vec<Outcome>,
}

pub fn size(model: &Model, runs: u32, watcher: &dyn Watcher) -> Result<Sizing> {
    if model.tasks.iter().all(|task| task.requests().is_empty()) {
        return Err(Diagnostic::error("no task of this scenario calls the apiserver, so there is nothing to size")
            .help("to choose a CPU limit for a service, use `throttlesim cpu`"));
    }
    let mut search = Search { model, runs, watcher, tried: BTreeMap::new(), enough: CORES.len() - 1 };
    let interrupted = search.run().is_none();
    let Search { tried, enough, .. } = search;
    if tried.is_empty() {
        return Err(Diagnostic::error("interrupted before any size had been tried"));
    }
    let sufficient = tried.range(enough..).flat_map(|(_, trials)| trials);
    let peak_memory_bytes = sufficient.map(|trial| trial.peak_memory_bytes).fold(0.0, f64::max);
    let usual = &tried[&enough][0].mean;
    let missing = tried.range(enough..).rev().flat_map(|(_, trials)| trials).find(|trial| !trial.misses.is_empty());
    Ok(Sizing {
        instances: usual.apiserver.instances.len(),
        cores: CPU_MARGIN * CORES[enough],
        memory_bytes: ((MEMORY_MARGIN * peak_memory_bytes / GIB).ceil() * GIB) as u64,
        least_cores: CORES[enough],
        peak_memory_bytes,
        etcd_database_bytes: usual.etcd.database_bytes.0,
        misses: missing.map(|trial| trial.misses.clone()).unwrap_or_default(),
        diagnosis: missing.map(|it| diagnose(&staged(model, it.cores, it.situation), &it.mean)).unwrap_or_default(),
        runs,
        interrupted,
        unused_input: usual.unused_input.clone(),
        assumptions: usual.assumptions.iter().filter(|note| !note.starts_with("The apiserver has")).cloned().collect(),
        trials: tried.into_values().flatten().collect(),
    })
}

struct Search<'a> {
    model: &'a Model,
    runs: u32,
    watcher: &'a dyn Watcher,
    /// By the index into [`CORES`].
    tried: BTreeMap<usize, Vec<Trial>>,
    /// The fewest cores that have missed only what more cores do not cure.
    enough: usize,
}

impl Search<'_> {
    /// Bisects on few seeds, and confirms on all. None if it is interrupted.
    fn run(&mut self) -> Option<()> {
        let largest = self.enough;
        self.watcher.foresee(SITUATIONS.len() * (CORES.len().ilog2() + self.runs) as usize);
        self.try_out(largest, 1)?;
        let few = runs_to_search(&self.tried[&largest][0].mean, self.runs);
        self.try_out(largest, few)?;
        let mut low = 0;
        loop {
            let is_found = low == self.enough;
            let rung = low.midpoint(self.enough);
            let steps = (self.enough - low).max(1).ilog2() * few + if is_found { 0 } else { self.runs - few };
            self.watcher.foresee(SITUATIONS.len() * steps as usize);
            self.try_out(rung, if is_found { self.runs } else { few })?;
            if is_found && !self.is_enough(rung) {
                // A new seed may miss on any machine.
                self.try_out(largest, self.runs)?;
            }
            if self.is_enough(rung) && is_found {
                return Some(());
            } else if self.is_enough(rung) {
                self.enough = rung;
            } else {
                low = rung + 1;
                self.enough = *self.tried.keys().find(|&&it| it >= low && self.is_enough(it))?;
            }
        }
    }

    fn is_enough(&self, rung: usize) -> bool {
        let is_missed_by_largest = |miss: &Miss| {
            let mut misses = self.tried[&(CORES.len() - 1)].iter().flat_map(|trial| &trial.misses);
            misses.any(|old| old.objective == miss.objective && old.subject == miss.subject)
        };
        self.tried[&rung].iter().all(|trial| {
            trial.misses.iter().all(|miss| is_missed_by_largest(miss) || trial.is_stampede(self.model, miss))
        })
    }

    /// Brings each situation on these cores up to so many runs.
    fn try_out(&mut self, rung: usize, runs: u32) -> Option<()> {
        let (cores, seeds) = (CORES[rung], seeds(self.model.seed, runs));
        let models = SITUATIONS.map(|situation| staged(self.model, cores, situation));
        let known = |at: usize| self.tried.get(&rung).map_or(Vec::new(), |trials| trials[at].outcomes.clone());
        let known: [_; SITUATIONS.len()] = std::array::from_fn(known);
        let due = |known: &[Outcome]| {
            if known.iter().any(Outcome::is_stopped) { &[][..] } else { &seeds[known.len().min(seeds.len())..] }
        };
        let jobs: Vec<_> = models.iter().zip(&known).map(|(model, known)| (model, due(known))).collect();
        let all_runs = known.into_iter().zip(try_all(&jobs, self.watcher)?).map(|(known, new)| [known, new].concat());
        let trials = SITUATIONS
            .into_iter()
            .zip(all_runs)
            .map(|(situation, runs)| Trial::new(self.model, cores, situation, runs));
        self.tried.insert(rung, trials.collect());
        Some(())
    }
}

impl Trial {
    fn new(model: &Model, cores: u32, situation: Situation, outcomes: Vec<Outcome>) -> Self {
        let instances = || outcomes.iter().flat_map(|run| &run.apiserver.instances);
        let mut mean = Summary::without_intervals(&outcomes).mean;
        mean.misses.retain(|miss| situation == Situation::Usual || !is_passing_upset(model, miss));
        Self {
            cores,
            situation,
            runs: outcomes.len(),
            cores_used: instances().map(|instance| instance.cpu.cpu_cores_used).fold(0.0, f64::max),
            peak_memory_bytes: instances().map(|instance| instance.memory.peak_memory_bytes.0).fold(0.0, f64::max),
            misses: mean.misses.clone(),
            mean,
            outcomes,
        }
    }

    /// The clients of an instance that goes all come back at once, and those that APF refuses back off for long. On a
    /// machine that is nearly idle, it takes absurdly many cores to serve them sooner.
    fn is_stampede(&self, model: &Model, miss: &Miss) -> bool {
        self.situation != Situation::Usual
            && miss.objective == MissKind::MaxWait
            && is_default_objective(model, miss)
            && self.cores_used < NEARLY_IDLE * f64::from(self.cores)
            && self.mean.levels.values().any(|level| level.rejected.total() > 0.0)
    }
}

/// Some calls fail, are refused or are slow whenever an instance goes. That counts only against a written objective.
fn is_passing_upset(model: &Model, miss: &Miss) -> bool {
    matches!(miss.objective, MissKind::MaxFailed | MissKind::MaxThrottled | MissKind::CallLatency)
        && is_default_objective(model, miss)
}

fn is_default_objective(model: &Model, miss: &Miss) -> bool {
    let task = model.tasks.iter().find(|task| task.name == miss.subject);
    task.and_then(|task| task.objective).is_some_and(|objective| !objective.is_written)
}

/// The scenario in a situation, on instances that have these cores and all the memory that they want.
fn staged(model: &Model, cores: u32, situation: Situation) -> Model {
    let mut model = model.clone();
    let server = &mut model.apiserver;
    if server.weights.len() == 1 {
        server.weights = vec![1.0; USUAL_INSTANCES];
    }
    (server.cpu.node_cores, server.cpu.limit_millicores, server.cpu.gomaxprocs) = (cores, None, Gomaxprocs::Node);
    server.memory.limit = None;
    let troubles = troubles(situation, &server.weights);
    model.changes.retain(|change| match change.action {
        ChangeAction::CpuLimit { of, .. } => of != ContainerRef::Apiserver,
        ChangeAction::CloseApiserver { .. } | ChangeAction::StopApiserver { .. } => troubles.is_empty(),
        _ => true,
    });
    if let Some(last) = troubles.last() {
        model.duration = model.duration.max(last.at - Time::ZERO + RECOVERY);
    }
    model.changes.extend(troubles);
    model.changes.sort_by_key(|change| change.at);
    model
}

fn troubles(situation: Situation, weights: &[f64]) -> Vec<Change> {
    let (first, [grace, down, period]) = (Time::ZERO + FIRST_TROUBLE, ROLL);
    let restart = |instance: usize| {
        let at = first + period * instance as i64;
        let stop = ChangeAction::StopApiserver { instance, down: Some(down) };
        [Change { at, action: ChangeAction::CloseApiserver { instance } }, Change { at: at + grace, action: stop }]
    };
    let busiest = (0..weights.len()).max_by(|&a, &b| weights[a].total_cmp(&weights[b])).unwrap_or_default();
    match situation {
        Situation::Usual => Vec::new(),
        Situation::OneLost => {
            vec![Change { at: first, action: ChangeAction::StopApiserver { instance: busiest, down: None } }]
        }
        Situation::RollingRestart => (0..weights.len()).flat_map(restart).collect(),
    }
}
