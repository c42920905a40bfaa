//! A load worked out from the two figures that dashboards show: mean CPU use, and the share of throttled periods.
//!
//! At a given mean, throttling grows with how much work arrives at once. That lump is what is fitted.

use super::service::{Load, Service, Setting, WORKLOAD};
use crate::measure::Recording;
use crate::source::Result;
use crate::study::replicate;

/// Where the rate is unknown, a lump larger than this is taken to be several requests.
const LONGEST_REQUEST_MS: f64 = 20.0;
const SHORTEST_REQUEST_MS: f64 = 0.5;
const LARGEST_GROUP: f64 = 2_048.0;
const BISECTIONS: u32 = 5;

/// What a dashboard shows of one replica.
#[derive(Clone, Copy, Debug)]
pub struct Dashboard {
    pub cores_used: f64,
    /// Requests a second, if known.
    pub rate: Option<f64>,
    /// From 0 to 1.
    pub throttled_share: f64,
}

impl Dashboard {
    /// `service` with the smoothest load that throttles as much as the dashboard shows under `today`, or else the
    /// nearest one.
    pub fn explain(&self, service: Service, today: Setting, seeds: &[u64]) -> Result<Service> {
        let smallest =
            self.rate.map_or(SHORTEST_REQUEST_MS.max(self.cores_used / 10.0), |rate| 1e3 * self.cores_used / rate);
        let excess = |lump_ms: f64| -> Result<f64> {
            let model = self.with_lump(service, lump_ms).model(today)?;
            let runs = replicate(&model, seeds, Recording::default(), &|_| {});
            let shares = runs.iter().map(|run| run.workloads[WORKLOAD].cpu.throttled_share());
            Ok(shares.sum::<f64>() / seeds.len() as f64 - self.throttled_share)
        };
        // Very large lumps are rare ones, so throttling levels off: double the lump until it first suffices.
        let mut nearest = (smallest, excess(smallest)?);
        let mut high = smallest;
        while nearest.1 < 0.0 && high < smallest * LARGEST_GROUP {
            high *= 2.0;
            let Ok(found) = excess(high) else { break };
            if found > nearest.1 {
                nearest = (high, found);
            }
        }
        if nearest.1 < 0.0 || high == smallest {
            return Ok(self.with_lump(service, nearest.0));
        }
        let mut low = high / 2.0;
        for _ in 0..BISECTIONS {
            let middle = (low * high).sqrt();
            if excess(middle)? < 0.0 { low = middle } else { high = middle }
        }
        Ok(self.with_lump(service, (low * high).sqrt()))
    }

    fn with_lump(&self, service: Service, lump_ms: f64) -> Service {
        let cpu_ms = self.rate.map_or(lump_ms.min(LONGEST_REQUEST_MS), |rate| 1e3 * self.cores_used / rate);
        let load =
            Load::Rate { per_second: self.rate.unwrap_or(1e3 * self.cores_used / cpu_ms), together: lump_ms / cpu_ms };
        Service { load, cpu_ms, ..service }
    }
}
