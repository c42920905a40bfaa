//! What a request costs the server when the scenario does not say. docs/cpu-model.md gives each term's source.

use super::{Apiserver, Client, Resource, Shape};
use crate::apf::Estimator;
use crate::engine::Nanos;
use crate::kube::{RequestInfo, Version};

/// The server compresses answers that are larger than this.
const GZIP_ABOVE_BYTES: f64 = 128.0 * 1024.0;

/// What the server's work costs on the hardware that it was measured on. Times are in microseconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CostTable {
    /// The factor by which these costs are too high or too low for about four recorded calls in five.
    pub error: f64,
    /// The cores that a server with no requests uses.
    pub idle_cores: f64,
    /// The spread of a request's CPU time, garbage collection included.
    pub cpu_p99_over_p50: f64,
    pub any_request_us: f64,
    /// For reading and authenticating a request that is then answered 429.
    refusal_us: f64,
    etcd_read_us: f64,
    /// The wait for each further object of a `deletecollection`.
    write_wait_us: f64,
    /// For an object that a starting server puts in its watch cache, beside decoding it.
    cache_fill: Price,
    cache_scan: Price,
    etcd_scan_wait: Price,
    structured: ShapePrices,
    opaque: ShapePrices,
    custom: ShapePrices,
    /// A list through a watch costs this many times as much to send.
    streaming_factor: f64,
    /// A list that is encoded whole costs this share of one that is encoded as it is sent: as JSON, and as protobuf.
    whole_list_factors: [f64; 2],
    /// For telling one watcher of a write.
    watcher: Price,
    gzip_us_per_mb: f64,
    /// The size of an answer, divided by its size after gzip.
    gzip_ratio: f64,
}

/// The terms that depend on an object's [`Shape`].
#[derive(Clone, Copy, Debug)]
struct ShapePrices {
    json: Price,
    protobuf: Price,
    /// For decoding what etcd has sent.
    decode: Price,
    /// For a create, an update or a delete.
    write: Price,
    patch: Price,
}

/// Microseconds for each object, and for each stored kilobyte.
#[derive(Clone, Copy, Debug)]
struct Price(f64, f64);

impl Price {
    fn of(self, objects: u64, resource: &Resource) -> f64 {
        objects as f64 * (self.0 + self.1 * resource.size as f64 / 1e3)
    }
}

/// What the costs depend on in an apiserver.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Serving {
    pub version: Version,
    pub consistent_list_from_cache: bool,
    pub speed: f64,
}

impl Apiserver {
    pub(crate) fn serving(&self) -> Serving {
        Serving {
            version: self.version,
            consistent_list_from_cache: self.consistent_list_from_cache,
            speed: self.speed,
        }
    }
}

/// The mean cost of one request, on the scenario's hardware.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RequestCost {
    pub cpu: Nanos,
    /// The share of that which a list spends on reading etcd, or on a selector, before it sends anything.
    pub scan_share: f64,
    /// The time that etcd takes over many objects, beyond that of one call.
    pub wait: Nanos,
    /// Whether the request is a list, or a watch that begins with one.
    pub lists: bool,
    /// How many objects that list looks at, and how many it returns.
    pub scanned: u64,
    pub listed: u64,
    /// The size of the answer as it is sent.
    pub answer_bytes: f64,
    pub source: Source,
}

/// The CPU that instances spend on a write after it has been answered, without seats.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct EventCost {
    /// On each instance but the one that made the write, whose own cost includes this.
    pub to_decode: Nanos,
    /// On each instance that has watchers, once, and then for each of them.
    pub to_encode: Nanos,
    pub per_watcher: Nanos,
}

/// Where the answer to a read comes from, which is not always what APF assumes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Etcd,
    Cache,
    /// The cache, once it has caught up with etcd.
    CurrentCache,
}

impl CostTable {
    pub(crate) const BUILT_IN: Self = Self {
        error: 1.5,
        idle_cores: 0.025,
        cpu_p99_over_p50: 3.0,
        any_request_us: 200.0,
        refusal_us: 100.0,
        etcd_read_us: 150.0,
        write_wait_us: 1_600.0,
        cache_fill: Price(0.0, 10.4),
        cache_scan: Price(1.0, 0.0),
        etcd_scan_wait: Price(1.7, 0.7),
        structured: ShapePrices {
            json: Price(0.0, 14.6),
            protobuf: Price(0.0, 7.5),
            decode: Price(0.0, 7.3),
            write: Price(450.0, 550.0),
            patch: Price(450.0, 550.0),
        },
        opaque: ShapePrices {
            json: Price(28.0, 2.0),
            protobuf: Price(17.0, 1.7),
            decode: Price(13.0, 2.3),
            write: Price(650.0, 45.0),
            patch: Price(1_500.0, 45.0),
        },
        custom: ShapePrices {
            json: Price(0.0, 31.0),
            protobuf: Price(0.0, 31.0),
            decode: Price(0.0, 139.0),
            write: Price(450.0, 900.0),
            patch: Price(450.0, 900.0),
        },
        streaming_factor: 1.5,
        whole_list_factors: [0.75, 0.6],
        watcher: Price(15.0, 1.7),
        gzip_us_per_mb: 2_100.0,
        gzip_ratio: 13.0,
    };

    fn prices(&self, resource: &Resource) -> &ShapePrices {
        match resource.shape {
            Shape::Structured => &self.structured,
            Shape::Opaque => &self.opaque,
            Shape::Custom => &self.custom,
        }
    }

    pub(crate) fn refusal(&self, server: Serving) -> Nanos {
        on_hardware_of(server, self.refusal_us)
    }

    /// The CPU time in which a starting server fills its cache of a resource.
    pub(crate) fn cache_fill(&self, server: Serving, resource: &Resource) -> Nanos {
        let objects = if resource.has_cache() { resource.count } else { 0 };
        on_hardware_of(
            server,
            self.cache_fill.of(objects, resource) + self.prices(resource).decode.of(objects, resource),
        )
    }

    pub(crate) fn event(&self, server: Serving, resource: &Resource) -> EventCost {
        let (prices, time) = (self.prices(resource), |price: Price| on_hardware_of(server, price.of(1, resource)));
        let to_decode = if resource.has_cache() { time(prices.decode) } else { Nanos::ZERO };
        EventCost { to_decode, to_encode: time(prices.protobuf), per_watcher: time(self.watcher) }
    }

    /// `returns` is the number of objects that a list selects, if the scenario says.
    pub(crate) fn cost(
        &self,
        server: Serving,
        client: &Client,
        request: &RequestInfo,
        resource: Option<&Resource>,
        returns: Option<u64>,
    ) -> RequestCost {
        let (mut cpu, mut scan, mut wait, mut answer_bytes) = (self.any_request_us, 0.0, 0.0, 0.0);
        let (lists, source) = (request.lists(), source(server, request, resource));
        let cached = source != Source::Etcd;
        let (scanned, selected) = resource.map_or((0, 0), |resource| extent(request, resource, returns, cached));
        if let Some(resource) = resource {
            let prices = self.prices(resource);
            let returned = match request.verb.as_str() {
                _ if lists => {
                    let scan_us = if cached { self.cache_scan } else { prices.decode }.of(scanned, resource);
                    cpu += scan_us;
                    scan = if !cached || scanned > selected { scan_us } else { 0.0 };
                    wait += if cached { 0.0 } else { self.etcd_scan_wait.of(scanned, resource) };
                    selected
                }
                "get" => {
                    cpu += if cached { 0.0 } else { prices.decode.of(1, resource) };
                    1
                }
                "watch" => 0,
                verb => {
                    let written = if verb == "deletecollection" { selected } else { 1 };
                    cpu += if verb == "patch" { prices.patch } else { prices.write }.of(written, resource);
                    wait += self.write_wait_us * written.saturating_sub(1) as f64;
                    written
                }
            };
            if source != Source::Cache && (lists || request.verb == "get") {
                cpu += self.etcd_read_us;
            }
            cpu += self.encoding(server, client, request, resource) * returned as f64;
            answer_bytes = returned as f64 * resource.sent_size(client);
            let may_gzip = client.gzip && (!request.is_watch() || server.version.gzips_streaming_lists());
            if may_gzip && answer_bytes > GZIP_ABOVE_BYTES {
                cpu += self.gzip_us_per_mb * answer_bytes / 1e6;
                answer_bytes /= self.gzip_ratio;
            }
        }
        let (scan_share, listed) = (scan / cpu, if lists { selected } else { 0 });
        let [cpu, wait] = [cpu, wait].map(|micros| on_hardware_of(server, micros));
        RequestCost { cpu, scan_share, wait, lists, scanned, listed, answer_bytes, source }
    }

    /// The microseconds for each object of an answer.
    fn encoding(&self, server: Serving, client: &Client, request: &RequestInfo, resource: &Resource) -> f64 {
        let (prices, is_protobuf) = (self.prices(resource), client.protobuf && !resource.custom);
        let is_whole = request.verb == "list" && !server.version.encodes_lists_as_it_sends();
        let factor = match resource.shape {
            _ if request.is_watch() => self.streaming_factor,
            Shape::Structured if is_whole => self.whole_list_factors[usize::from(is_protobuf)],
            _ => 1.0,
        };
        factor * if is_protobuf { prices.protobuf } else { prices.json }.of(1, resource)
    }
}

fn on_hardware_of(server: Serving, micros: f64) -> Nanos {
    Nanos::from_f64(1e3 * micros / server.speed)
}

fn source(server: Serving, request: &RequestInfo, resource: Option<&Resource>) -> Source {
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
