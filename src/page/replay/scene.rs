//! Which stretch of a run to record, and of what.

use serde::{Deserialize, Serialize};

use crate::engine::{Nanos, Time};
use crate::measure::{LevelPoint, Outcome};
use crate::model::{ContainerRef, Model};
use crate::source::{Diagnostic, Result};

/// A suggested scene has about this many requests, and lasts between these times.
const REQUESTS: f64 = 4_000.0;
const SECONDS: (f64, f64) = (1.0, 30.0);
const MOST_WORKLOADS: usize = 4;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::page) struct Scene {
    /// The workload whose first replica's threads are shown. Without one, the first apiserver's APF is.
    pub workload: Option<String>,
    /// In seconds.
    from: f64,
    to: f64,
}

impl Scene {
    /// APF as its trouble builds up, and each container in its busiest periods. Those that show trouble come first.
    pub(in crate::page) fn most_telling(model: &Model, outcome: &Outcome) -> Vec<Self> {
        let containers = outcome.detail.cpu_timelines.iter().filter_map(|(of, timeline)| {
            let &ContainerRef::Workload(id) = of else { return None };
            let (from, to) = (timeline.from.as_secs().max(0.0), timeline.to.as_secs());
            let scene = Self { workload: Some(model.workloads[id].name.clone()), from, to };
            (!timeline.spans.is_empty()).then(|| (timeline.spans.iter().any(|span| span.throttled), scene))
        });
        let mut scenes: Vec<_> = Self::of_apf(outcome).into_iter().chain(containers).collect();
        scenes.sort_by_key(|(shows_trouble, _)| !shows_trouble);
        scenes.into_iter().take(1 + MOST_WORKLOADS).map(|(_, scene)| scene).collect()
    }

    fn of_apf(outcome: &Outcome) -> Option<(bool, Self)> {
        let attempts = outcome.apiserver.instances.first()?.attempts.0;
        let timelines = &outcome.detail.timelines;
        let bins = timelines.levels.values().map(Vec::len).max().filter(|_| attempts > 0.0)?;
        let of_level = |point: &LevelPoint| point.waiting + point.rejected.total();
        let trouble = |bin| timelines.levels.values().filter_map(|level| level.get(bin)).map(of_level).sum::<f64>();
        let worst = (0..bins).map(trouble).fold(0.0, f64::max);
        let onset = (0..bins).position(|bin| trouble(bin) >= worst / 2.0)? as f64 * timelines.step.as_secs();
        let length = (REQUESTS * outcome.duration_s / attempts).clamp(SECONDS.0, SECONDS.1).round();
        let from = (onset - length / 5.0).min(outcome.duration_s - length).max(0.0).floor();
        Some((worst >= 1.0, Self { workload: None, from, to: from + length }))
    }

    pub(super) fn window(&self, model: &Model) -> Result<[Time; 2]> {
        let end = model.duration.as_secs();
        let window = [self.from, self.to].map(|seconds| Time::ZERO + Nanos::from_secs(seconds.clamp(0.0, end)));
        if window[1] - window[0] < Nanos::millis(1) {
            let problem = format!("there is nothing to watch from {} s to {} s", self.from, self.to);
            return Err(Diagnostic::error(problem).help(format!("the run lasts from 0 s to {end} s")));
        }
        Ok(window)
    }
}
