//! The one judge: holds a run against its objectives, and says what its result leans on.
//!
//! Every objective yields a [`Check`] with its observed value and its limit, met or not. One that is not met also
//! yields a [`Miss`], which says so in a sentence.

mod capacity;
mod caveats;
mod demand;
mod server;
mod tasks;

use std::collections::BTreeSet;

pub(crate) use self::capacity::MEMORY_MARGIN;
use crate::cpu::CpuStats;
use crate::engine::Time;
use crate::measure::{Check, Miss, MissKind, Outcome, Stop, TaskTally, Verdict};
use crate::model::{Model, Role};
use crate::units::number;

/// What the judge must know of a run beside the figures of its outcome.
pub(crate) struct Evidence {
    /// Why and when the run was cut short.
    pub stop: Option<(Stop, Time)>,
    pub tasks: Vec<TaskTally>,
    /// For each row of the SLI: the call's name, and the share over the threshold in its worst five minutes.
    pub slow_calls: Vec<(String, f64)>,
    /// By task: what the window's operations wrote to etcd.
    pub written_bytes: Vec<f64>,
    /// By workload.
    pub cpu: Vec<CpuStats>,
    pub uses_built_in_costs: bool,
    /// The schemas that some request matched, each with its level.
    pub routes: BTreeSet<(String, String)>,
}

/// Fills in an outcome's checks, misses, verdict, assumptions and warnings.
pub(crate) fn conclude(model: &Model, mut evidence: Evidence, outcome: &mut Outcome) {
    let mut findings = Findings::default();
    if let Some((stop, at)) = evidence.stop {
        findings.add(check(MissKind::Stopped, "the run", None, None, false), || stop_message(model, stop, at));
    }
    let demands = if evidence.stop.is_none() { demand::highest(model, outcome, &evidence.tasks) } else { Vec::new() };
    for (id, (task, figures)) in model.tasks.iter().zip(outcome.tasks.values_mut()).enumerate() {
        figures.has_objective = task.objective.is_some();
        if let Some(wanted) = task.objective {
            let (tally, demand) = (&mut evidence.tasks[id], demands.get(id).cloned().flatten());
            let is_due = evidence.stop.is_none() && outcome.workloads[task.workload].replicas.0 > 0.0;
            tasks::Case { task, wanted, figures, tally, demand, is_due, window: model.duration }.judge(&mut findings);
        }
    }
    if findings.misses.is_empty() {
        judge_activity(model, outcome, &mut findings);
    }
    server::judge(model, outcome, &evidence, &mut findings);
    capacity::judge(model, outcome, &evidence, &mut findings);
    findings.misses.sort_by_key(|miss| miss.objective);
    outcome.verdict = if findings.misses.is_empty() { Verdict::Met } else { Verdict::Missed };
    outcome.checks = findings.checks;
    outcome.misses = findings.misses;
    outcome.unused_input = caveats::unused_input(model, &evidence);
    outcome.assumptions = caveats::assumptions(model, outcome, &evidence);
    outcome.warnings = capacity::warnings(outcome).chain(caveats::warnings(model, outcome, &evidence)).collect();
}

/// A run in which nothing happened to those who are judged has shown nothing.
fn judge_activity(model: &Model, outcome: &Outcome, findings: &mut Findings) {
    let any_is_judged = model.tasks.iter().any(|task| task.objective.is_some() && matches!(task.role, Role::Steps(_)));
    let ran = outcome.tasks.values().any(|task| task.started.0 > 0.0 && (task.has_objective || !any_is_judged));
    findings.add(check(MissKind::Idle, "the run", None, None, ran), || {
        let which = if any_is_judged { "task that has an objective" } else { "task" };
        format!("no {which} ran in the measured window. Check `arrival`, `start`, `replicas` and `duration`")
    });
}

#[derive(Default)]
struct Findings {
    checks: Vec<Check>,
    misses: Vec<Miss>,
}

impl Findings {
    /// `message` says what happened if the check is not met, as a sentence without its subject.
    fn add(&mut self, check: Check, message: impl FnOnce() -> String) {
        if !check.met {
            let Check { objective, observed, limit, .. } = check;
            self.misses.push(Miss { objective, subject: check.subject.clone(), observed, limit, message: message() });
        }
        self.checks.push(check);
    }
}

fn check(objective: MissKind, subject: &str, observed: Option<f64>, limit: Option<f64>, met: bool) -> Check {
    Check { objective, subject: subject.into(), call: None, observed, limit, met }
}

/// A check that is met unless the observed value is above the limit.
fn at_most(objective: MissKind, subject: &str, observed: f64, limit: f64) -> Check {
    check(objective, subject, Some(observed), Some(limit), observed <= limit)
}

/// A figure that is above its limit, as the tables write it. Rounding never makes it read as the limit itself.
fn above(observed: f64, limit: f64, write: impl Fn(f64) -> String) -> String {
    let text = write(observed);
    if text == write(limit) { format!("just over {text}") } else { text }
}

fn stop_message(model: &Model, stop: Stop, at: Time) -> String {
    let when = if at < Time::ZERO { "in the warm-up".into() } else { format!("after {:.0}s", at.as_secs()) };
    let why = match stop {
        Stop::TimeStoodStill => {
            "operations followed each other without taking any time. Give the loop a `think` time".into()
        }
        Stop::TooManyEvents { limit } => {
            format!("it reached the limit of {} events. Shorten `duration`, or lower the load", number(limit as f64))
        }
        Stop::TooManyOperations { task } => format!(
            "over {} operations were in progress when another of {} arrived. Lower the load, or give the task a `timeout`",
            number(f64::from(model.max_in_progress)),
            model.tasks[task].name
        ),
        Stop::Interrupted => "it was interrupted".into(),
        Stop::ByObserver => "its observer stopped it".into(),
    };
    format!("it stopped {when}, because {why}")
}
