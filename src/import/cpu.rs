//! Divides the server's measured CPU among the requests, in proportion to their built-in costs.

use super::server::{Server, key};
use crate::engine::Nanos;
use crate::kube::RequestInfo;
use crate::model::cost::{CostTable, RequestCost, Serving, Source};
use crate::model::{Client, Resource};

/// However busy the server was, a call to etcd took this long. Its answer must then be noticed, which matters more.
const ETCD_CALL: Nanos = Nanos::millis(1);

pub(super) struct CpuFit<'a> {
    server: &'a Server<'a>,
    /// The measured CPU, divided by the built-in. It is 0 if the scrapes do not show the CPU.
    factor: f64,
    /// The share of a request's other time that was no wait for the CPU.
    unhindered: f64,
}

impl<'a> CpuFit<'a> {
    /// `served` has each kind of request, and how many of it all instances served in `duration`.
    pub(super) fn new(server: &'a Server, served: &[(&RequestInfo, f64)], duration: Nanos) -> Self {
        let none = Self { server, factor: 0.0, unhindered: 1.0 };
        let (Some(metrics), Some(cores)) = (server.metrics, server.cores()) else { return none };
        let busy_cores = (metrics.cores_used().unwrap_or(0.0) - CostTable::BUILT_IN.idle_cores).max(0.0);
        let scraped_seconds = busy_cores * metrics.interval.as_secs() * f64::from(metrics.apiservers);
        // The scrapes may cover another time, or fewer instances. They count no watch and no call of a path.
        let counted = served.iter().filter(|(request, _)| request.is_resource && !request.is_watch());
        let scraped_calls: f64 = metrics.calls.values().map(|total| total.count).sum();
        let seconds = scraped_seconds * counted.map(|(_, count)| count).sum::<f64>() / scraped_calls.max(1.0);
        let built_in: f64 = served.iter().map(|(request, count)| count * none.built_in(request).cpu.as_secs()).sum();
        let use_of_cores = seconds / (duration.as_secs() * f64::from(cores) * f64::from(server.apiservers.value));
        // This is the usual approximation for processor sharing on several cores.
        let unhindered = 1.0 - use_of_cores.min(1.0).powf(cores.into());
        if built_in > 0.0 { Self { factor: seconds / built_in, unhindered, ..none } } else { none }
    }

    /// Splits a service time of `mean` seconds into [its parts](super::draft::Cost::PARTS). The wait for the CPU is
    /// in none of them, because the simulation adds it again.
    pub(super) fn shares(&self, request: &RequestInfo, mean: f64) -> [f64; 3] {
        let admitted = self.server.metrics.filter(|metrics| request.is_mutation() && metrics.calls_webhooks());
        let own = admitted.and_then(|metrics| metrics.own_time(request)).map_or(1.0, |own| (own / mean).min(1.0));
        let (cost, mean) = (self.built_in(request), mean.max(f64::MIN_POSITIVE));
        let cpu = own.min(self.factor * cost.cpu.as_secs() / mean);
        let calls_etcd = request.is_resource && (request.is_mutation() || cost.source != Source::Cache);
        let least_wait = if calls_etcd { (ETCD_CALL.as_secs() / mean).min(own - cpu) } else { 0.0 };
        [cpu, ((own - cpu) * self.unhindered).max(least_wait), 1.0 - own]
    }

    fn built_in(&self, request: &RequestInfo) -> RequestCost {
        let (version, key) = (self.server.version.value, key(request));
        let told = self.server.consistent_list_from_cache.as_ref();
        let consistent_list_from_cache = told.map_or(version.consistent_list_from_cache(), |told| told.value);
        let stock = request.is_resource.then(|| self.server.stock(&key));
        let resource = stock.map(|stock| Resource::new(&key.0, &key.1, stock.count.value, stock.size.value));
        let serving = Serving { version, consistent_list_from_cache, speed: 1.0 };
        CostTable::BUILT_IN.cost(serving, &Client::plain(version), request, resource.as_ref(), None)
    }
}
