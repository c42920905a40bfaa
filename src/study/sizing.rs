//! How large each apiserver must be: as things are, with one instance lost, and through a rolling restart.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Diagnosis, Summary, Watcher, diagnose, run_all, seeds};
use crate::cpu::Gomaxprocs;
use crate::engine::{Nanos, Time};
use crate::judge::MEMORY_MARGIN;
use crate::measure::{Miss, MissKind, Outcome, Recording};
use crate::model::{Change, ChangeAction, ContainerRef, Model};
use crate::source::{Diagnostic, Result};

const CORES: [u32; 8] = [1, 2, 4, 8, 16, 32, 64, 128];
/// A real request can take this many times the CPU of the simulated one.
const CPU_MARGIN: u32 = 2;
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
    /// What is missed even with the most cores that are tried.
    pub misses: Vec<Miss>,
    #[serde(skip)]
    pub diagnosis: Vec<Diagnosis>,
    /// By rising cores.
    pub trials: Vec<Trial>,
    pub runs: u32,
    pub unused_input: Vec<String>,
    pub assumptions: Vec<String>,
}

/// One situation on instances of one size. The figures are the highest of any instance in any run.
#[derive(Serialize)]
pub struct Trial {
    pub cores: u32,
    pub situation: Situation,
    pub cores_used: f64,
    pub peak_memory_bytes: f64,
    pub misses: Vec<Miss>,
    #[serde(skip)]
    mean: Outcome,
}

pub fn size(model: &Model, runs: u32, watcher: &dyn Watcher) -> Result<Sizing> {
    if model.tasks.iter().all(|task| task.requests().is_empty()) {
        return Err(Diagnostic::error("no task of this scenario calls the apiserver, so there is nothing to size")
            .help("to choose a CPU limit for a service, use `throttlesim cpu`"));
    }
    let try_out = |rung: usize| trials(model, CORES[rung], runs, watcher);
    let (mut too_few, mut enough) = (None, CORES.len() - 1);
    let mut tried = BTreeMap::from([(enough, try_out(enough))]);
    let misses: Vec<_> = tried[&enough].iter().flat_map(|trial| trial.misses.clone()).collect();
    let is_new = |miss: &Miss| !misses.iter().any(|old| old.objective == miss.objective && old.subject == miss.subject);
    while let low = too_few.map_or(0, |rung| rung + 1)
        && low < enough
    {
        let rung = low.midpoint(enough);
        let trials = tried.entry(rung).or_insert_with(|| try_out(rung));
        if trials.iter().flat_map(|trial| &trial.misses).any(is_new) { too_few = Some(rung) } else { enough = rung }
    }
    let sufficient = tried.range(enough..).flat_map(|(_, trials)| trials);
    let peak_memory_bytes = sufficient.map(|trial| trial.peak_memory_bytes).fold(0.0, f64::max);
    let (usual, largest) = (&tried[&enough][0].mean, &tried[&(CORES.len() - 1)]);
    let missing = largest.iter().find(|trial| !trial.misses.is_empty());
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
        unused_input: usual.unused_input.clone(),
        assumptions: usual.assumptions.iter().filter(|note| !note.starts_with("The apiserver has")).cloned().collect(),
        trials: tried.into_values().flatten().collect(),
    })
}

fn trials(model: &Model, cores: u32, runs: u32, watcher: &dyn Watcher) -> Vec<Trial> {
    let situations = [Situation::Usual, Situation::OneLost, Situation::RollingRestart];
    let (models, seeds) = (situations.map(|situation| staged(model, cores, situation)), seeds(model.seed, runs));
    let variants: Vec<_> = models.iter().map(|model| (model, &seeds[..])).collect();
    let trial = |(situation, runs): (Situation, Vec<Outcome>)| {
        let instances = || runs.iter().flat_map(|run| &run.apiserver.instances);
        let mut mean = Summary::without_intervals(&runs).mean;
        mean.misses.retain(|miss| situation == Situation::Usual || !is_passing_upset(model, miss));
        Trial {
            cores,
            situation,
            cores_used: instances().map(|instance| instance.cpu.cpu_cores_used).fold(0.0, f64::max),
            peak_memory_bytes: instances().map(|instance| instance.memory.peak_memory_bytes.0).fold(0.0, f64::max),
            misses: mean.misses.clone(),
            mean,
        }
    };
    situations.into_iter().zip(run_all(&variants, Recording::default(), watcher)).map(trial).collect()
}

/// Some calls fail, are refused or are slow whenever an instance goes. That counts only against a written objective.
fn is_passing_upset(model: &Model, miss: &Miss) -> bool {
    let task = model.tasks.iter().find(|task| task.name == miss.subject);
    matches!(miss.objective, MissKind::MaxFailed | MissKind::MaxThrottled | MissKind::CallLatency)
        && task.and_then(|task| task.objective).is_some_and(|objective| !objective.is_written)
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
