//! How long a run of a service must be.

use super::service::{Load, Service, Setting};
use crate::source::{Diagnostic, Result};

/// A run aims at this many requests, and takes fewer, down to `FEWEST_REQUESTS`, to stay within `CPU_SECONDS`.
const REQUESTS: f64 = 8_000.0;
const FEWEST_REQUESTS: f64 = 200.0;
const CPU_SECONDS: f64 = 300.0;
/// It also spans this many batches, rounds of the clients, or collections. Large ones are much alike, so it takes
/// fewer of them, down to the next two figures, to stay within twice the usual requests.
const ROUNDS: f64 = 20.0;
const FEWEST_ROUNDS: f64 = 2.1;
const FEWEST_COLLECTIONS: f64 = 1.05;
/// Clients that want less than this share of the CPU do not pile up, so a run need not hear from each.
const AMPLE_SHARE: f64 = 0.8;
/// Collections that are further apart than this many requests are brought forward.
pub(super) const MOST_REQUESTS_PER_COLLECTION: f64 = 100_000.0;
/// Groups that arrive at random vary more, so it spans this many, within `MOST_GROUPED_REQUESTS`.
const GROUPS: f64 = 200.0;
const MOST_GROUPED_REQUESTS: f64 = 24_000.0;
/// Ten CFS periods. Clients that never pause make every period alike, so for them two will do.
const SHORTEST_SECONDS: f64 = 1.0;
const SHORTEST_CLOSED_SECONDS: f64 = 0.2;
/// Past these, one run would take over a second, or be longer than a scenario may be.
const MOST_REQUESTS: f64 = 1e6;
const MOST_CPU_SECONDS: f64 = 20_000.0;
const LONGEST_SECONDS: f64 = 2e6;

impl Service {
    /// Whether its collections are so far apart that a run has to bring them forward.
    pub(super) fn is_collected_early(&self) -> bool {
        self.heap.is_some_and(|heap| heap.requests_per_collection(self.rate()) > MOST_REQUESTS_PER_COLLECTION)
    }

    fn has_calm_clients(&self, setting: Setting) -> bool {
        matches!(self.load, Load::Clients { think_ms, .. } if think_ms > 0.0)
            && self.demand() < AMPLE_SHARE * setting.capacity(self.node_cores)
    }

    /// How long a run must be for a steady p99. An open load gets the same time under every setting.
    pub(super) fn extent(&self, setting: Setting) -> Result<Extent> {
        let (cpu_s, mut rate, mut shortest) = ((self.cpu_ms + self.background_ms) / 1e3, self.rate(), SHORTEST_SECONDS);
        let (capacity, mut round) = (setting.capacity(self.node_cores), self.load.at_once());
        if self.load.is_closed() {
            rate = rate.min(capacity / cpu_s);
            if self.has_calm_clients(setting) {
                round = 1.0;
            } else {
                shortest = if setting.can_stall(self.node_cores) { SHORTEST_CLOSED_SECONDS } else { 0.0 };
            }
        }
        let per_collection =
            self.heap.map_or(0.0, |heap| heap.requests_per_collection(rate).min(MOST_REQUESTS_PER_COLLECTION));
        let wanted = match self.load {
            Load::Rate { together, .. } => (GROUPS * together).clamp(REQUESTS, MOST_GROUPED_REQUESTS),
            _ => REQUESTS,
        };
        let usual = (CPU_SECONDS / cpu_s).clamp(FEWEST_REQUESTS, wanted);
        let span = |round: f64, fewest| round * (2.0 * usual / round).floor().clamp(fewest, ROUNDS);
        let spans = [span(round, FEWEST_ROUNDS), span(per_collection, FEWEST_COLLECTIONS), shortest * rate];
        let requests = spans.into_iter().fold(usual, f64::max);
        let seconds = requests / rate;
        if requests > MOST_REQUESTS || requests * cpu_s > MOST_CPU_SECONDS || seconds > LONGEST_SECONDS {
            return Err(Diagnostic::error(format!(
                "this load is too much for a quick answer: a run would need over {MOST_REQUESTS} requests, \
                 {MOST_CPU_SECONDS}s of CPU or {LONGEST_SECONDS}s"
            ))
            .help("give the figures of one replica, or write a scenario and use `throttlesim sweep`"));
        }
        Ok(Extent { seconds: if seconds > 1.0 { seconds.ceil() } else { (seconds * 1e3).ceil() / 1e3 }, requests })
    }
}

/// The length of one run.
pub(super) struct Extent {
    pub seconds: f64,
    pub requests: f64,
}
