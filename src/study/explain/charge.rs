//! The seats that a request is charged, and the cap that decides them.

use serde::Serialize;

use crate::apf::{Estimator, ResourceStats};
use crate::kube::{RequestInfo, Resource, Version};

/// What the server would know when it prices the request, as far as the user has said.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pricing {
    pub count: Option<u64>,
    pub mean_bytes: Option<u64>,
    pub watchers: Option<u32>,
    /// etcd lacks watch progress requests, so consistent lists are read from it.
    pub old_etcd: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Charge {
    /// `None` if it depends on a figure that was not given.
    pub seats: Option<u32>,
    /// The most that it is charged, whatever the figures that were not given.
    pub max_seats: u32,
    /// What keeps `max_seats` from being higher.
    pub cap: Option<Cap>,
    /// How long its seats stay taken after the answer.
    pub extra_ms: Option<f64>,
    /// For a list or watch, whether it is priced as a read from the watch cache.
    pub from_cache: Option<bool>,
    /// The figures that the price rests on.
    pub objects: Option<u64>,
    pub object_bytes: Option<u64>,
    pub watchers: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cap {
    Level,
    Server,
    WatchCache,
}

/// Stand-ins for figures that were not given: enough to reach every cap.
const COUNTLESS: u32 = 1_000_000_000;
const UNKNOWN_SIZE: u64 = 0;

impl Charge {
    pub(super) fn new(version: Version, request: &RequestInfo, pricing: &Pricing, level_cap: Option<u32>) -> Self {
        let estimator = Estimator::new(version, version.consistent_list_from_cache() && !pricing.old_etcd);
        let typical_bytes = Resource::get(&request.api_group, &request.resource).and_then(|known| known.typical_bytes);
        let bytes = pricing.mean_bytes.or(pricing.count.and(typical_bytes));
        let demand =
            |count, mean_bytes| estimator.demand(request, Some(ResourceStats { count, mean_bytes, stale: false }));
        let least =
            demand(pricing.count.unwrap_or(0), bytes.unwrap_or(1)).work(level_cap, pricing.watchers.unwrap_or(0));
        let greatest = demand(pricing.count.unwrap_or(COUNTLESS.into()), bytes.unwrap_or(UNKNOWN_SIZE));
        let watchers = pricing.watchers.unwrap_or(COUNTLESS);
        let (most, on_any_level) = (greatest.work(level_cap, watchers), greatest.work(None, watchers).width());

        let ceiling = demand(COUNTLESS.into(), COUNTLESS.into()).work(None, COUNTLESS).width();
        let reads = request.is_resource && (request.verb == "list" || request.is_watch());
        let cap = if most.width() < on_any_level {
            Some(Cap::Level)
        } else if on_any_level < ceiling || ceiling == 1 {
            None
        } else if !reads || ceiling == estimator.max_list_seats() {
            Some(Cap::Server)
        } else {
            estimator.from_cache(request).then_some(Cap::WatchCache)
        };
        let is_priced = reads && ceiling > 1;
        Self {
            seats: (least.width() == most.width()).then_some(most.width()),
            max_seats: most.width(),
            cap,
            extra_ms: (least.extra == most.extra).then_some(most.extra.as_millis()),
            from_cache: is_priced.then(|| estimator.from_cache(request)),
            objects: pricing.count.filter(|_| is_priced),
            object_bytes: bytes.filter(|_| is_priced && estimator.by_size),
            watchers: pricing.watchers.filter(|_| greatest.notifies),
        }
    }
}
