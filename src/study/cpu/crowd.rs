//! Quicker loads that stand in for so many clients that a run cannot hear from each.

use super::service::{Load, Service, Setting};

/// So many clients are a crowd.
const CROWD: u32 = 20_000;
/// A thinned crowd keeps this many clients, and a queue that takes ten CFS periods, so that stalls add little to it.
const FEWEST_CLIENTS: f64 = 4_000.0;
const SHORTEST_QUEUE_MS: f64 = 1_000.0;

impl Service {
    /// The service to simulate in place of this one, and how many times shorter its latencies are.
    pub(super) fn stand_in(self, setting: Setting) -> (Self, f64) {
        self.with_random_arrivals(setting.capacity(self.node_cores))
            .map_or_else(|| self.thinned(setting), |open| (open, 1.0))
    }

    /// While these cores keep up with a crowd, its requests simply arrive at random.
    pub(super) fn with_random_arrivals(self, cores: f64) -> Option<Self> {
        let is_crowd = matches!(self.load, Load::Clients { count: CROWD.., think_ms } if think_ms > 0.0);
        let load = Load::Rate { per_second: self.rate(), together: 1.0 };
        (is_crowd && self.demand() < cores).then_some(Self { load, ..self })
    }

    /// An overloaded service answers at its own pace. So by Little's law, half the clients with half the pauses wait
    /// half as long.
    fn thinned(self, setting: Setting) -> (Self, f64) {
        let Load::Clients { count: count @ CROWD.., think_ms } = self.load else { return (self, 1.0) };
        let queue_ms = self.least_latency_ms(setting) - self.wait_ms;
        let factor = (f64::from(count) / FEWEST_CLIENTS).min(queue_ms / SHORTEST_QUEUE_MS).floor().max(1.0);
        let load = Load::Clients { count: (f64::from(count) / factor).round() as u32, think_ms: think_ms / factor };
        (Self { load, wait_ms: self.wait_ms / factor, ..self }, factor)
    }
}
