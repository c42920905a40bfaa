//! What a request costs the server when the scenario does not say. docs/cpu-model.md gives each term's source.

use crate::apf::Estimator;
use crate::engine::Nanos;
use crate::kube::RequestInfo;
use crate::model::{Apiserver, Client, Resource};

/// The spread of a request's CPU time, garbage collection included.
pub const CPU_P99_OVER_P50: f64 = 3.0;
/// What a server with no requests uses.
pub const IDLE_CORES: f64 = 0.025;

/// Microseconds for each object, and for each stored megabyte.
#[derive(Clone, Copy)]
struct Price {
    each: f64,
    per_mb: f64,
}

const ANY_REQUEST_US: f64 = 200.0;
const ETCD_READ_US: f64 = 150.0;
const ETCD_READ_WAIT_US: f64 = 700.0;
const WRITE: Price = Price { each: 650.0, per_mb: 4_300.0 };
const WRITE_WAIT_US: f64 = 1_600.0;
const CACHE_SCAN: Price = Price { each: 1.0, per_mb: 0.0 };
const ETCD_SCAN: Price = Price { each: 13.0, per_mb: 2_300.0 };
const ETCD_SCAN_WAIT: Price = Price { each: 1.7, per_mb: 700.0 };
const JSON: Price = Price { each: 28.0, per_mb: 2_000.0 };
const PROTOBUF: Price = Price { each: 17.0, per_mb: 1_700.0 };
const WATCHER_US: f64 = 20.0;
/// For each megabyte of an answer that is large enough to be compressed.
const GZIP_US_PER_MB: f64 = 2_100.0;
const GZIP_ABOVE_BYTES: f64 = 128.0 * 1024.0;
/// The size of a pod as JSON, over its stored size.
const JSON_GROWTH: f64 = 1.6;

/// Means, on the scenario's hardware.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BuiltInCost {
    pub cpu: Nanos,
    /// For etcd.
    pub wait: Nanos,
    /// Spent after a write is answered, without seats.
    pub cpu_per_watcher: Nanos,
    /// Whether it is a list, or a watch that begins with one.
    pub lists: bool,
    /// How many objects that list returns.
    pub listed: u64,
}

/// `returns` is the number of objects that a list selects, if the scenario says.
pub fn built_in_cost(
    server: &Apiserver,
    client: &Client,
    request: &RequestInfo,
    resource: Option<&Resource>,
    returns: Option<u64>,
) -> BuiltInCost {
    let (mut cpu, mut wait) = (ANY_REQUEST_US, 0.0);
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
                cpu += price(if cached { CACHE_SCAN } else { ETCD_SCAN }, scanned);
                wait += if cached { 0.0 } else { price(ETCD_SCAN_WAIT, scanned) };
                selected
            }
            "get" => 1,
            "watch" => 0,
            verb => {
                let written = if verb == "deletecollection" { selected } else { 1 };
                cpu += price(WRITE, written);
                wait += WRITE_WAIT_US * written as f64;
                written
            }
        };
        if !cached && (lists || request.verb == "get") {
            cpu += ETCD_READ_US;
            wait += ETCD_READ_WAIT_US;
        }
        let json = resource.custom || !client.protobuf;
        cpu += price(if json { JSON } else { PROTOBUF }, returned);
        let answer = returned as f64 * resource.size as f64 * if json { JSON_GROWTH } else { 1.0 };
        if client.gzip && !request.is_watch() && answer > GZIP_ABOVE_BYTES {
            cpu += GZIP_US_PER_MB * answer / 1e6;
        }
    }
    let time = |micros: f64| Nanos::from_f64(1e3 * micros / server.speed);
    BuiltInCost { cpu: time(cpu), wait: time(wait), cpu_per_watcher: time(WATCHER_US), lists, listed }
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
