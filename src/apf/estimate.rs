//! Work estimates: how many seats a request is charged, before anything is known of its real cost.

use super::Work;
use crate::engine::Nanos;
use crate::kube::{ListOptions, RequestInfo, Version};

const OBJECTS_PER_SEAT: f64 = 100.0;
const BYTES_PER_SEAT: f64 = 100_000.0;
/// The watch cache streams its answer, so only this much of it is charged.
const CACHE_BYTES: f64 = 1_000_000.0;
/// Stands in for a size that is not known.
const LARGEST_OBJECT: u64 = 1_500_000;
/// Stands in for a count that is stale.
const COUNTLESS: u64 = 1_000_000_000;
const MAX_SEATS: u32 = 10;
const MAX_SEATS_BY_SIZE: u32 = 100;
const WATCHERS_PER_SEAT: u32 = 10;
const NOTIFICATION: Nanos = Nanos::millis(5);

/// What the server knows of a resource, over all namespaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResourceStats {
    pub count: u64,
    /// As stored. Zero if unknown.
    pub mean_bytes: u64,
    /// Not updated for three minutes.
    pub stale: bool,
}

/// The part of an estimate that depends only on the request and its resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Demand {
    /// Initial seats, before the level's cap.
    pub seats: u32,
    /// Whether it is also charged for its watchers.
    pub notifies: bool,
}

impl Demand {
    /// The estimate on a level with this [cap](super::Limits::max_seats), and with this many interested watches.
    #[inline(always)]
    pub fn work(self, level_max_seats: Option<u32>, watchers: u32) -> Work {
        let cap = level_max_seats.unwrap_or(u32::MAX);
        if !self.notifies || watchers < WATCHERS_PER_SEAT {
            return Work { initial: self.seats.min(cap), ..Work::ONE_SEAT };
        }
        let last = watchers.div_ceil(WATCHERS_PER_SEAT);
        Work { initial: 1, last, extra: NOTIFICATION }.spread_over(last.min(cap).min(MAX_SEATS))
    }
}

/// One server's pricing of requests.
#[derive(Clone, Copy, Debug)]
pub struct Estimator {
    version: Version,
    consistent_list_from_cache: bool,
    /// Gate `WatchList`.
    pub watch_list: bool,
    /// Gate `SizeBasedListCostEstimate`.
    pub by_size: bool,
}

impl Estimator {
    /// With the version's default gates. `consistent_list_from_cache` needs that gate and etcd's watch progress.
    pub fn new(version: Version, consistent_list_from_cache: bool) -> Self {
        let (watch_list, by_size) = (version.server_watch_list(), version.lists_are_priced_by_size());
        Self { version, consistent_list_from_cache, watch_list, by_size }
    }

    /// The most seats that a list is charged, on any level.
    pub fn max_list_seats(&self) -> u32 {
        if self.by_size { MAX_SEATS_BY_SIZE } else { MAX_SEATS }
    }

    /// `stats` is `None` for a resource that the server does not store.
    pub fn demand(&self, request: &RequestInfo, stats: Option<ResourceStats>) -> Demand {
        let lists = request.is_resource && (request.verb == "list" || (request.is_watch() && self.watch_list));
        let is_token = request.resource == "serviceaccounts" && request.subresource == "token";
        Demand {
            seats: if lists { self.list_seats(request, stats).clamp(1, self.max_list_seats()) } else { 1 },
            notifies: request.is_mutation() && !is_token,
        }
    }

    /// Whether a list or watch is taken to be answered from the watch cache, not from etcd.
    pub fn from_cache(&self, request: &RequestInfo) -> bool {
        let ListOptions { limit, has_continue, resource_version: version, resource_version_match: matching, .. } =
            &request.options;
        let exact = !matching.is_empty() && matching != "NotOlderThan";
        let paged = *limit > 0 && version != "0";
        let consistent = version.is_empty() && !self.consistent_list_from_cache;
        let from_storage = if self.version.paged_lists_are_from_storage() {
            exact || *has_continue || consistent || paged
        } else if self.version.version_match_decides_list_source() && !matching.is_empty() {
            exact
        } else {
            exact || *has_continue || consistent || (paged && matching.is_empty() && !version.is_empty())
        };
        request.is_watch() || !from_storage
    }

    fn list_seats(&self, request: &RequestInfo, stats: Option<ResourceStats>) -> u32 {
        let formula_for_all = self.version.lists_are_priced_by_size();
        if !formula_for_all && !request.name.is_empty() {
            return 1;
        }
        if request.options.has_bad_integer {
            return u32::MAX;
        }
        if request.is_watch() && !self.sends_initial_events(&request.options) {
            return 1;
        }
        match stats {
            None => 1,
            Some(ResourceStats { stale: true, .. }) if !formula_for_all => u32::MAX,
            Some(ResourceStats { stale: true, .. }) => self.formula(request, COUNTLESS, LARGEST_OBJECT),
            Some(ResourceStats { count: count @ 1.., mean_bytes: 0, .. }) => {
                self.formula(request, count, LARGEST_OBJECT)
            }
            Some(stats) => self.formula(request, stats.count, stats.mean_bytes),
        }
    }

    fn sends_initial_events(&self, options: &ListOptions) -> bool {
        let from_start = matches!(options.resource_version.as_str(), "" | "0");
        options.send_initial_events == Some(true) || (from_start && self.version.watch_from_start_is_priced_as_list())
    }

    /// Neither a namespace nor a selector makes a list cheaper.
    fn formula(&self, request: &RequestInfo, count: u64, size: u64) -> u32 {
        let (count, size) = (count as f64, size as f64);
        let returned = if request.options.limit > 0 { count.min(request.options.limit as f64) } else { count };
        let cached = self.from_cache(request);
        let (objects, bytes) = if !request.name.is_empty() {
            (1.0, size)
        } else if cached {
            (count, returned * size)
        } else if request.options.has_selector() {
            (count + returned, returned.max((count / 2.0).floor()) * size)
        } else {
            (2.0 * returned, returned * size)
        };
        let bytes = if cached { bytes.min(CACHE_BYTES) } else { bytes };
        (if self.by_size { bytes / BYTES_PER_SEAT } else { objects / OBJECTS_PER_SEAT }).ceil() as u32
    }
}
