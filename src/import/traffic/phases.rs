//! Sums up a FlowSchema's load from scrape to scrape as a few phases, so that an incident keeps its start and its end.

use std::ops::Range;

use crate::engine::Nanos;
use crate::import::metrics::SchemaLoad;

const MAX_PHASES: usize = 12;
/// Neighbours stay apart if some figure's rates differ by this factor, and by this much in log-likelihood.
const LEAST_RATIO: f64 = 1.25;
const LEAST_LOSS: f64 = 15.0;

#[derive(Clone, Debug)]
pub(super) struct Phase {
    pub time: Range<Nanos>,
    pub load: SchemaLoad,
    /// The time over which `load` was measured. The phase goes on at the same rates for a little before and after that.
    pub seconds: f64,
}

impl Phase {
    pub(super) fn new(time: Range<Nanos>, load: SchemaLoad) -> Self {
        Self { seconds: (time.end - time.start).as_secs(), time, load }
    }

    /// Seconds are weighed like counts, so those of a schema that hardly uses its seats never matter.
    fn figures(&self) -> [f64; 4] {
        [self.load.arrivals(), self.load.rejected, self.load.execution.sum, self.load.wait.sum]
    }

    /// Whether the two differ clearly, and how much worse one Poisson rate for each figure explains them than two.
    fn difference(&self, next: &Self) -> (bool, f64) {
        let likelihood = |count: f64, seconds: f64| if count > 0.0 { count * (count / seconds).ln() } else { 0.0 };
        let (s, t) = (self.seconds, next.seconds);
        self.figures().into_iter().zip(next.figures()).fold((false, 0.0), |(is_clear, sum), (a, b)| {
            let loss = likelihood(a, s) + likelihood(b, t) - likelihood(a + b, s + t);
            let is_large = (a / s).max(b / t) >= LEAST_RATIO * (a / s).min(b / t);
            (is_clear || (is_large && loss >= LEAST_LOSS), sum + loss)
        })
    }
}

/// `steps` follow each other, and are equally long.
pub(super) fn of(steps: Vec<Phase>) -> Vec<Phase> {
    let step = steps[0].seconds;
    let mut phases = merged(steps);
    for at in (1..phases.len().saturating_sub(1)).rev() {
        if let Some(border) = border_within(&phases[at - 1..=at + 1], step) {
            phases.remove(at);
            (phases[at - 1].time.end, phases[at].time.start) = (border, border);
        }
    }
    phases
}

/// A load seldom changes just at a scrape. So a single step between two phases, with a rate between theirs, is taken to
/// be part one and part the other. This finds the moment of the change that gives the step's number of requests.
fn border_within(three: &[Phase], step: f64) -> Option<Nanos> {
    let [before, own, after] = [0, 1, 2].map(|at| three[at].figures().map(|figure| figure / three[at].seconds));
    let (time, share) = (&three[1].time, (own[0] - after[0]) / (before[0] - after[0]));
    let is_one_step = (time.end - time.start).as_secs() < 1.001 * step;
    let stands_out = (0..own.len()).any(|figure| own[figure] > before[figure].max(after[figure]));
    (is_one_step && !stands_out && (0.0..=1.0).contains(&share))
        .then(|| Nanos::millis((time.start + (time.end - time.start).scaled(share)).as_millis().round() as i64))
}

/// Joins the most alike neighbours first.
fn merged(mut phases: Vec<Phase>) -> Vec<Phase> {
    let mut borders: Vec<_> = phases.windows(2).map(|pair| pair[0].difference(&pair[1])).collect();
    let faintest = |borders: &[(bool, f64)]| {
        (0..borders.len()).min_by(|&a, &b| borders[a].0.cmp(&borders[b].0).then(borders[a].1.total_cmp(&borders[b].1)))
    };
    while let Some(at) = faintest(&borders).filter(|&at| !borders[at].0 || phases.len() > MAX_PHASES) {
        let next = phases.remove(at + 1);
        phases[at].time.end = next.time.end;
        phases[at].seconds += next.seconds;
        phases[at].load.extend(&next.load);
        borders.remove(at);
        for near in at.saturating_sub(1)..borders.len().min(at + 1) {
            borders[near] = phases[near].difference(&phases[near + 1]);
        }
    }
    phases
}
