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
    etcd_read_us: f64,
    etcd_read_wait_us: f64,
    write: Price,
    write_wait_us: f64,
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
    /// The wait for etcd.
    pub wait: Nanos,
    /// The server spends this after it has answered a write, without seats.
    pub cpu_per_watcher: Nanos,
    /// Whether the request is a list, or a watch that begins with one.
    pub lists: bool,
    /// How many objects that list returns.
    pub listed: u64,
}

impl CostTable {
    pub(crate) const BUILT_IN: Self = Self {
        idle_cores: 0.025,
        cpu_p99_over_p50: 3.0,
        any_request_us: 200.0,
        etcd_read_us: 150.0,
        etcd_read_wait_us: 700.0,
        write: Price { each: 650.0, per_mb: 4_300.0 },
        write_wait_us: 1_600.0,
        cache_scan: Price { each: 1.0, per_mb: 0.0 },
        etcd_scan: Price { each: 13.0, per_mb: 2_300.0 },
        etcd_scan_wait: Price { each: 1.7, per_mb: 700.0 },
        json: Price { each: 28.0, per_mb: 2_000.0 },
        protobuf: Price { each: 17.0, per_mb: 1_700.0 },
        watcher_us: 20.0,
        gzip_us_per_mb: 2_100.0,
        json_growth: 1.6,
    };

    /// `returns` is the number of objects that a list selects, if the scenario says.
    pub(crate) fn cost(
        &self,
        server: &Apiserver,
        client: &Client,
        request: &RequestInfo,
        resource: Option<&Resource>,
        returns: Option<u64>,
    ) -> RequestCost {
        let (mut cpu, mut wait) = (self.any_request_us, 0.0);
        let options = &request.options;
        let from_start = matches!(options.resource_version.as_str(), "" | "0");
        let lists = request.verb == "list" || request.is_watch() && options.send_initial_events.unwrap_or(from_start);
        let mut listed = 0;
        if let Some(resource) = resource {
            let price =
                |price: Price, objects: u64| objects as f64 * (price.each + price.per_mb * resource.size as f64 / 1e6);
            let cached = is_served_from_cache(server, request, resource);
            let (scanned, selected) = extent(request, resource, returns, cached);
            let returned = match request.verb.as_str() {
                _ if lists => {
                    listed = selected;
                    cpu += price(if cached { self.cache_scan } else { self.etcd_scan }, scanned);
                    wait += if cached { 0.0 } else { price(self.etcd_scan_wait, scanned) };
                    selected
                }
                "get" => 1,
                "watch" => 0,
                verb => {
                    let written = if verb == "deletecollection" { selected } else { 1 };
                    cpu += price(self.write, written);
                    wait += self.write_wait_us * written as f64;
                    written
                }
            };
            if !cached && (lists || request.verb == "get") {
                cpu += self.etcd_read_us;
                wait += self.etcd_read_wait_us;
            }
            let json = resource.custom || !client.protobuf;
            cpu += price(if json { self.json } else { self.protobuf }, returned);
            let answer = returned as f64 * resource.size as f64 * if json { self.json_growth } else { 1.0 };
            if client.gzip && !request.is_watch() && answer > GZIP_ABOVE_BYTES {
                cpu += self.gzip_us_per_mb * answer / 1e6;
            }
        }
        let time = |micros: f64| Nanos::from_f64(1e3 * micros / server.speed);
        RequestCost { cpu: time(cpu), wait: time(wait), cpu_per_watcher: time(self.watcher_us), lists, listed }
    }
}

/// Where the answer really comes from, which is not always what APF assumes.
fn is_served_from_cache(server: &Apiserver, request: &RequestInfo, resource: &Resource) -> bool {
    let has_cache = resource.name != "events";
    let from_snapshot = server.consistent_list_from_cache && server.version.lists_pages_from_cache();
    has_cache
        && match request.verb.as_str() {
            "get" => !request.options.resource_version.is_empty(),
            _ => from_snapshot || Estimator::new(server.version, server.consistent_list_from_cache).from_cache(request),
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
