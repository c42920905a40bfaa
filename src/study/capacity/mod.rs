//! How far one key can go before an objective is missed.
//!
//! The key's values form a ladder. The search first scans it, or without a range reaches out from the present value,
//! and then bisects wherever the verdict changes. A value counts as met only if every run meets every objective.

mod ladder;
mod probe;
mod range;
mod search;

pub use ladder::Ladder;
use serde::Serialize;

pub use self::probe::Probe;
pub use self::range::AnswerRange;
use self::search::{Halt, Search};
use super::{Diagnosis, Scale, Watcher, unused_by_all};
use crate::measure::Miss;
use crate::scenario::Document;
use crate::source::{Diagnostic, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Goal {
    Largest,
    Smallest,
}

#[derive(Clone, Debug, Serialize)]
pub struct Capacity {
    pub key: String,
    pub find: Goal,
    /// Null if no value meets the objectives.
    pub value: Option<String>,
    /// The next value, which misses; null if the search ended first. If no value is met, the one that misses least.
    pub beyond: Option<String>,
    /// How far the scenario's doubts can move the answer. Null if it has none, or there is no answer.
    pub range: Option<AnswerRange>,
    /// False if the verdict changes more than once.
    pub monotonic: bool,
    /// The first and last value of each stretch that meets the objectives.
    pub met: Vec<(String, String)>,
    /// What is missed at `beyond`.
    pub breaks: Vec<Miss>,
    #[serde(skip)]
    pub diagnosis: Vec<Diagnosis>,
    pub runs: u32,
    /// Whether the search was cut short, so that `value` may be rough and unconfirmed.
    pub interrupted: bool,
    /// What changed nothing at any value.
    pub unused_input: Vec<String>,
    /// Every value that was tried, in order.
    pub probes: Vec<Probe>,
    #[serde(skip)]
    pub scale: Option<Scale>,
}

impl Capacity {
    /// The probes, from the safe end on.
    pub fn onwards(&self) -> Vec<&Probe> {
        Edge::find(self.probes.iter().collect(), Some(self.find)).way
    }

    fn of(mut probes: Vec<Probe>, ladder: &Ladder, goal: Option<Goal>, runs: u32) -> Self {
        let monotonic = probes.chunk_by(|a, b| a.is_met() == b.is_met()).count() <= 2;
        if !probes.iter().all(|probe| probe.summary.mean.is_idle()) {
            probes.retain(|probe| !probe.summary.mean.is_idle());
        }
        let stretches = probes.chunk_by(|a, b| a.is_met() == b.is_met()).filter(|stretch| stretch[0].runs_missed == 0);
        let met =
            stretches.map(|stretch| (stretch[0].value.clone(), stretch[stretch.len() - 1].value.clone())).collect();
        let Edge { find, way, last, beyond } = Edge::find(probes.iter().collect(), goal);
        let closest = way.into_iter().min_by(|a, b| a.shortfall().total_cmp(&b.shortfall()));
        let broken = if last.is_some() { beyond } else { closest };
        let mut unused_input = unused_by_all(probes.iter().map(|probe| &probe.summary.mean));
        let is_alike = |a: &Probe, b: &Probe| a.first_run().tasks == b.first_run().tasks && a.missed == b.missed;
        if probes.len() > 1 && probes.iter().all(|probe| is_alike(probe, &probes[0])) {
            unused_input.push(format!("Every value of `{}` gives the clients the very same figures.", ladder.key));
        }
        Self {
            unused_input,
            key: ladder.key.clone(),
            find,
            value: last.map(|probe| probe.value.clone()),
            beyond: broken.map(|probe| probe.value.clone()),
            range: None,
            monotonic,
            met,
            breaks: broken.map(|probe| probe.summary.mean.misses.clone()).unwrap_or_default(),
            diagnosis: broken.map(|probe| probe.diagnosis.clone()).unwrap_or_default(),
            runs,
            interrupted: false,
            scale: ladder.scale,
            probes,
        }
    }

    pub fn probe_at(&self, value: Option<&String>) -> Option<&Probe> {
        self.probes.iter().find(|probe| Some(&probe.value) == value)
    }
}

/// The end of the first stretch that meets the objectives, on the way from the safe end.
struct Edge<'a> {
    find: Goal,
    way: Vec<&'a Probe>,
    last: Option<&'a Probe>,
    beyond: Option<&'a Probe>,
}

impl<'a> Edge<'a> {
    /// The probes are in order of value.
    fn find(mut way: Vec<&'a Probe>, goal: Option<Goal>) -> Self {
        if !way.iter().all(|probe| probe.summary.mean.is_idle()) {
            way.retain(|probe| !probe.summary.mean.is_idle());
        }
        let only_high_end = !way[0].is_met() && way[way.len() - 1].is_met();
        let find = goal.unwrap_or(if only_high_end { Goal::Smallest } else { Goal::Largest });
        if find == Goal::Smallest {
            way.reverse();
        }
        let from_first_met = || way.iter().copied().skip_while(|probe| !probe.is_met());
        let last = from_first_met().take_while(|probe| probe.runs_missed == 0).last();
        let beyond = from_first_met().find(|probe| !probe.is_met());
        Self { find, way, last, beyond }
    }
}

/// Without a `goal`, it is the end at which the objectives stop being met.
pub fn capacity(
    document: &Document,
    ladder: &Ladder,
    goal: Option<Goal>,
    runs: u32,
    watcher: &dyn Watcher,
) -> Result<Capacity> {
    let mut search = Search::new(document, ladder, runs, watcher);
    let is_whole = match search.run(goal) {
        Ok(()) => true,
        Err(Halt::Interrupted) if !search.probes.is_empty() => false,
        Err(Halt::Interrupted) => return Err(Diagnostic::error("interrupted before any value had been tried")),
        Err(Halt::Failed(problem)) => return Err(problem),
    };
    let mut capacity = Capacity::of(search.probes.into_values().collect(), ladder, goal, runs);
    if is_whole {
        capacity.range = AnswerRange::of(&capacity, document, ladder, watcher)?;
    }
    capacity.interrupted = watcher.is_interrupted();
    Ok(capacity)
}
