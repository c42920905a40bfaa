//! What a request costs the server when the scenario does not say. docs/cpu-model.md gives each term's source.

use super::{Apiserver, Client, Resource};
use crate::apf::Estimator;
use crate::engine::Nanos;
use crate::kube::RequestInfo;

/// The server compresses answers that are larger than this.
const GZIP_ABOVE_BYTES: f64 = 128.0 * 1024.0;

/// What the server's work costs on the hardware that it was measured on. Times are in microseconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CostTable {
    /// The cores that a server with no requests uses.
    pub idle_cores: f64,
    /// The spread of a request's CPU time, garbage collection included.
    pub cpu_p99_over_p50: f64,
    pub any_request_us: f64,
    /// For reading and authenticating a request that is then answered 429.
    refusal_us: f64,
    etcd_read_us: f64,
    etcd_read_wait_us: f64,
    write: Price,
    write_wait_us: f64,
    /// For an object that a starting server puts in its watch cache.
    cache_fill: Price,
    cache_scan: Price,
    etcd_scan: Price,
    etcd_scan_wait: Price,
    json: Price,
    protobuf: Price,
    /// For telling one watcher of a write.
    watcher_us: f64,
    gzip_us_per_mb: f64,
    /// The size of a pod as JSON, divided by its stored size.
    json_growth: f64,
    /// The size of an answer, divided by its size after gzip.
    gzip_ratio: f64,
}

/// Microseconds for each object, and for each stored megabyte.
#[derive(Clone, Copy, Debug)]
struct Price {
    each: f64,
    per_mb: f64,
}

/// The mean cost of one request, on the scenario's hardware.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RequestCost {
    pub cpu: Nanos,
    /// The share of that which a list spends on reading etcd, or on a selector, before it sends anything.
    pub scan_share: f64,
    /// The wait for etcd.
    pub wait: Nanos,
    /// The server spends this after it has answered a write, without seats.
    pub cpu_per_watcher: Nanos,
    /// Whether the request is a list, or a watch that begins with one.
    pub lists: bool,
    /// How many objects that list returns.
    pub listed: u64,
    /// The size of the answer as it is sent.
    pub answer_bytes: f64,
    pub source: Source,
}

/// Where the answer to a read comes from, which is not always what APF assumes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Etcd,
    Cache,
    /// The cache, once it has caught up with etcd.
    CurrentCache,
}

impl Price {
    fn of(self, objects: u64, resource: &Resource) -> f64 {
        objects as f64 * (self.each + self.per_mb * resource.size as f64 / 1e6)
    }
}

impl CostTable {
    pub(crate) const BUILT_IN: Self = Self {
        idle_cores: 0.025,
        cpu_p99_over_p50: 3.0,
        any_request_us: 200.0,
        refusal_us: 100.0,
        etcd_read_us: 150.0,
        etcd_read_wait_us: 700.0,
        write: Price { each: 650.0, per_mb: 4_300.0 },
        write_wait_us: 1_600.0,
        cache_fill: Price { each: 0.0, per_mb: 17_700.0 },
        cache_scan: Price { each: 1.0, per_mb: 0.0 },
        etcd_scan: Price { each: 13.0, per_mb: 2_300.0 },
        etcd_scan_wait: Price { each: 1.7, per_mb: 700.0 },
        json: Price { each: 28.0, per_mb: 2_000.0 },
        protobuf: Price { each: 17.0, per_mb: 1_700.0 },
        watcher_us: 20.0,
        gzip_us_per_mb: 2_100.0,
        json_growth: 1.3,
        gzip_ratio: 13.0,
    };

    pub(crate) fn refusal(&self, server: &Apiserver) -> Nanos {
        on_hardware_of(server, self.refusal_us)
    }

    /// The CPU time in which a starting server fills its cache of a resource.
    pub(crate) fn cache_fill(&self, server: &Apiserver, resource: &Resource) -> Nanos {
        on_hardware_of(server, self.cache_fill.of(if resource.has_cache() { resource.count } else { 0 }, resource))
    }

    /// `returns` is the number of objects that a list selects, if the scenario says.
    pub(crate) fn cost(
        &self,
        server: &Apiserver,
        client: &Client,
        request: &RequestInfo,
        resource: Option<&Resource>,
        returns: Option<u64>,
    ) -> RequestCost {
        let (mut cpu, mut scan, mut wait, mut listed, mut answer_bytes) = (self.any_request_us, 0.0, 0.0, 0, 0.0);
        let (lists, source) = (request.lists(), source(server, request, resource));
        if let Some(resource) = resource {
            let cached = source != Source::Etcd;
            let (scanned, selected) = extent(request, resource, returns, cached);
            let returned = match request.verb.as_str() {
                _ if lists => {
                    listed = selected;
                    let scan_us = if cached { self.cache_scan } else { self.etcd_scan }.of(scanned, resource);
                    cpu += scan_us;
                    scan = if !cached || scanned > selected { scan_us } else { 0.0 };
                    wait += if cached { 0.0 } else { self.etcd_scan_wait.of(scanned, resource) };
                    selected
                }
                "get" => 1,
                "watch" => 0,
                verb => {
                    let written = if verb == "deletecollection" { selected } else { 1 };
                    cpu += self.write.of(written, resource);
                    wait += if request.is_stored() { self.write_wait_us * written as f64 } else { 0.0 };
                    written
                }
            };
            if source != Source::Cache && (lists || request.verb == "get") {
                cpu += self.etcd_read_us;
                wait += self.etcd_read_wait_us;
            }
            let json = resource.custom || !client.protobuf;
            cpu += if json { self.json } else { self.protobuf }.of(returned, resource);
            answer_bytes = returned as f64 * resource.size as f64 * if json { self.json_growth } else { 1.0 };
            let may_gzip = client.gzip && (!request.is_watch() || server.version.gzips_streaming_lists());
            if may_gzip && answer_bytes > GZIP_ABOVE_BYTES {
                cpu += self.gzip_us_per_mb * answer_bytes / 1e6;
                answer_bytes /= self.gzip_ratio;
            }
        }
        let scan_share = scan / cpu;
        let [cpu, wait, cpu_per_watcher] = [cpu, wait, self.watcher_us].map(|micros| on_hardware_of(server, micros));
        RequestCost { cpu, scan_share, wait, cpu_per_watcher, lists, listed, answer_bytes, source }
    }
}

fn on_hardware_of(server: &Apiserver, micros: f64) -> Nanos {
    Nanos::from_f64(1e3 * micros / server.speed)
}

fn source(server: &Apiserver, request: &RequestInfo, resource: Option<&Resource>) -> Source {
    let (options, is_consistent) = (&request.options, server.consistent_list_from_cache);
    let wants_latest = options.resource_version.is_empty() && !options.has_continue;
    let is_cached = match request.verb.as_str() {
        "get" => !wants_latest,
        "list" | "watch" | "deletecollection" => {
            is_consistent && server.version.lists_pages_from_cache()
                || Estimator::new(server.version, is_consistent).from_cache(request)
        }
        _ => false,
    };
    if !is_cached || !resource.is_some_and(Resource::has_cache) {
        Source::Etcd
    } else if wants_latest && is_consistent && request.lists() {
        Source::CurrentCache
    } else {
        Source::Cache
    }
}

/// How many objects a list looks at, and how many it returns.
fn extent(request: &RequestInfo, resource: &Resource, returns: Option<u64>, cached: bool) -> (u64, u64) {
    let options = &request.options;
    let in_scope = match () {
        () if !request.name.is_empty() => 1,
        () if request.namespace.is_empty() => resource.count,
        () => resource.count.div_ceil(resource.namespaces),
    };
    let selected = returns.unwrap_or(in_scope);
    let indexed = cached && request.selects_one_node();
    let scanned = if indexed || !options.has_selector() { selected } else { in_scope.max(selected) };
    // The cache ignores the limit of a list from version 0.
    let pages = options.limit > 0 && !(cached && options.resource_version == "0");
    match options.limit as u64 {
        limit if pages && limit < selected => ((scanned as f64 * limit as f64 / selected as f64) as u64, limit),
        _ => (scanned, selected),
    }
}
