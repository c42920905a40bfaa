//! The apiserver of an imported scenario: its version, seats, objects and CPU, and what it stores.

use std::collections::BTreeMap;

use super::Inputs;
use super::audit::Log;
use super::draft::Known;
use super::metrics::{Metrics, Stored};
use crate::apf::{self, Config, Estimator, Limits, RecentDemand, ResourceStats, Work};
use crate::kube::{
    DEFAULT_INFLIGHT, LevelKind, Objects, PriorityLevel, Queuing, RequestInfo, Resource, Version, inflight_flags,
};
use crate::scenario::limits::{MAX_APISERVERS, MAX_COUNT, MAX_INFLIGHT, MAX_OBJECT_BYTES, MAX_REPLICAS};
use crate::scenario::{DEFAULT_COUNT, DEFAULT_SIZE};

/// API group and plural.
pub(super) type ResourceKey = (String, String);

/// A `[resource]` table.
#[derive(Clone, Debug)]
pub(super) struct Stock {
    pub count: Known<u64>,
    pub size: Known<u64>,
    /// By namespace, over all apiservers. The empty name stands for all namespaces.
    pub watchers: BTreeMap<String, u32>,
}

pub(super) struct Server<'a> {
    pub version: Known<Version>,
    /// The two in-flight flags.
    pub flags: Known<[u32; 2]>,
    pub apiservers: Known<u32>,
    pub consistent_list_from_cache: Option<Known<bool>>,
    pub config: Config,
    /// In the order of the config's levels.
    pub limits: Vec<Limits>,
    pub metrics: Option<&'a Metrics>,
    /// By level, as the recording began.
    pub recent_demand: BTreeMap<String, RecentDemand>,
    estimator: Estimator,
    stored: BTreeMap<ResourceKey, Stored>,
    watchers: BTreeMap<ResourceKey, BTreeMap<String, f64>>,
}

pub(super) fn version(
    inputs: &Inputs,
    log: Option<&Log>,
    metrics: Option<&Metrics>,
    warnings: &mut Vec<String>,
) -> Known<Version> {
    let from_log = || Some((log?.version.as_deref()?, "the user agent of the apiserver's own requests"));
    let seen = metrics.and_then(Metrics::version).map(|text| (text, "in the metrics")).or_else(from_log);
    match (inputs.version, seen) {
        (Some(given), _) => {
            if let Some(other) = seen.and_then(|(text, _)| text.parse::<Version>().ok()).filter(|&seen| seen != given) {
                warnings.push(format!("--kube-version says {given}, but the recording is of {other}"));
            }
            Known::observed(given, "--kube-version")
        }
        (None, Some((text, how))) => text.parse().map(|version| Known::observed(version, how)).unwrap_or_else(|_| {
            let minor = text.split('.').nth(1).and_then(|minor| minor.parse::<u32>().ok());
            let nearest = if minor.is_some_and(|n| n < Version::OLDEST.minor().into()) {
                Version::OLDEST
            } else {
                Version::NEWEST
            };
            warnings.push(format!(
                "the recording is of Kubernetes {text}, which is not modelled; {nearest} is simulated instead"
            ));
            Known::default(nearest, "the nearest version that is modelled")
        }),
        (None, None) => Known::default(Version::default(), "set it, or pass --kube-version"),
    }
}

/// Adds the levels that the scrapes name and the objects lack, as far as their limits reveal them.
pub(super) fn add_missing_levels(objects: &mut Objects, metrics: &Metrics, warnings: &mut Vec<String>) {
    let [nominal, lower, upper] = ["nominal", "lower", "upper"].map(|kind| metrics.limits(kind));
    let known = nominal.iter().filter_map(|(&name, &seats)| Some((seats, objects.level(name)?.shares)));
    let Some((known_seats @ 1.., known_shares)) = known.max() else { return };
    let all_seats: u64 = nominal.values().map(|&seats| u64::from(seats)).sum();
    for (&name, &seats) in &nominal {
        // Seats are rounded up, so the share behind them is half a seat less, on average.
        let shares = (f64::from(seats) - 0.5) / (f64::from(known_seats) - 0.5) * f64::from(known_shares);
        let percent = |part: u32| (100.0 * f64::from(part) / f64::from(seats.max(1))).round() as u32;
        let borrowable = upper.get(name).map(|&most| most.saturating_sub(seats));
        let level = PriorityLevel {
            lendable_percent: lower.get(name).map_or(0, |&least| percent(seats.saturating_sub(least))),
            borrowing_limit_percent: borrowable
                .filter(|&more| u64::from(more) + (nominal.len() as u64) < all_seats)
                .map(percent),
            ..PriorityLevel::new(name, shares.round() as u32, LevelKind::Queue(Queuing::default()))
        };
        if objects.level(name).is_none() && level.validate(Version::NEWEST).is_ok() {
            warnings.push(format!(
                "level `{name}` appears in the scrapes but not among the APF objects, so its queues and FlowSchemas \
                 are guesses; {}",
                super::PASS_OBJECTS
            ));
            objects.apply_level(level);
        }
    }
}

fn flags(inputs: &Inputs, config: &Config, metrics: Option<&Metrics>, warnings: &mut Vec<String>) -> Known<[u32; 2]> {
    let nominal = metrics.map(|metrics| metrics.limits("nominal")).unwrap_or_default();
    let misfit = |total: u32| -> u64 {
        let limits = config.levels().iter().zip(apf::seat_limits(config.levels(), total));
        limits.filter_map(|(level, limits)| Some(u64::from(nominal.get(&*level.name)?.abs_diff(limits.nominal)))).sum()
    };
    let flags = if inputs.flags != [None; 2] {
        Known::observed(
            [0, 1].map(|i| inputs.flags[i].unwrap_or(DEFAULT_INFLIGHT[i])),
            "from the command line, or the apiserver's pod",
        )
    } else if nominal.is_empty() {
        Known::default(DEFAULT_INFLIGHT, "the two flags add up to the seats; import with --metrics to read them")
    } else {
        // Each level's seats are rounded up, by less than one.
        let sum = nominal.values().fold(0u32, |sum, &seats| sum.saturating_add(seats)).clamp(1, MAX_INFLIGHT);
        let totals = sum.saturating_sub(nominal.len() as u32).max(1)..=sum;
        let total =
            totals.min_by_key(|&total| (misfit(total), [100, 10, 5].map(|round| total % round > 0))).unwrap_or(sum);
        Known::inferred(inflight_flags(total), "from the levels' nominal seats; only the sum of the two flags matters")
    };
    let total = flags.value.iter().sum();
    if misfit(total) > 0 {
        warnings.push(format!(
            "with {total} seats, these levels do not get the nominal seats that the scrapes show; {}",
            super::PASS_OBJECTS
        ));
    }
    flags
}

/// The first scrape shows how a log began only if both cover about the same time.
fn recent_demand(metrics: &Metrics, config: &Config, log: Option<&Log>) -> BTreeMap<String, RecentDemand> {
    let is_alike = |log: &Log| (0.5..2.0).contains(&((log.end - log.start).as_secs() / metrics.interval.as_secs()));
    let levels = config.levels().iter().filter(|_| log.is_some_and(is_alike));
    let demands = levels.filter_map(|level| Some((level.name.clone(), metrics.first_demand(&level.name)?)));
    demands.filter(|(_, demand)| demand.peak > 0 || demand.smoothed >= 0.05).collect()
}

impl<'a> Server<'a> {
    pub(super) fn new(
        inputs: &Inputs,
        version: Known<Version>,
        objects: &Objects,
        log: Option<&Log>,
        metrics: Option<&'a Metrics>,
        warnings: &mut Vec<String>,
    ) -> Self {
        let config = Config::new(objects);
        let flags = flags(inputs, &config, metrics, warnings);
        let mut apiservers = match (inputs.apiservers, log, metrics) {
            (Some(given), ..) => Known::observed(given, "--apiservers"),
            (_, Some(log), _) => {
                Known::inferred(log.apiservers, "the number of files or log streams that cover the same time")
            }
            (.., Some(metrics)) => Known::observed(metrics.apiservers, "the number of instances in the scrapes"),
            _ => Known::default(1, "set it, or pass --apiservers"),
        };
        apiservers.value = apiservers.value.min(MAX_APISERVERS);
        let by_version = version.value.consistent_list_from_cache();
        let old_etcd = by_version && metrics.is_some_and(Metrics::lacks_consistent_reads);
        let mut server = Self {
            estimator: Estimator::new(version.value, by_version && !old_etcd),
            consistent_list_from_cache: old_etcd
                .then(|| Known::inferred(false, "the watch cache never served a consistent read")),
            limits: apf::seat_limits(config.levels(), flags.value.iter().sum()),
            stored: metrics.map(Metrics::resources).unwrap_or_default(),
            watchers: BTreeMap::new(),
            recent_demand: metrics.map(|metrics| recent_demand(metrics, &config, log)).unwrap_or_default(),
            version,
            flags,
            apiservers,
            config,
            metrics,
        };
        server.count_watchers(log);
        server
    }

    /// A log misses the watches that stay open throughout, and the scrapes do not say which namespace is watched.
    fn count_watchers(&mut self, log: Option<&Log>) {
        let open = log.into_iter().flat_map(|log| log.shapes.iter().zip(&log.open_watches));
        for (watch, open) in
            open.filter(|(_, open)| **open > 0.0).filter_map(|(shape, open)| Some((shape.request()?, open)))
        {
            if watch.name.is_empty() && !watch.selects_one_node() {
                *self.watchers.entry(key(&watch)).or_default().entry(watch.namespace).or_default() += open;
            }
        }
        let nodes = self.nodes().unwrap_or(0);
        for (resource, stored) in &self.stored {
            // Each kubelet watches its own pods, which APF does not count.
            let kubelets = if resource.1 == "pods" { nodes as f64 } else { 0.0 };
            let everywhere = self.watchers.entry(resource.clone()).or_default().entry(String::new()).or_default();
            *everywhere = everywhere.max(stored.watches * f64::from(self.apiservers.value) - kubelets);
        }
    }

    pub(super) fn nodes(&self) -> Option<u32> {
        self.stored.get(&(String::new(), "nodes".into()))?.count.map(|count| (count as u32).min(MAX_REPLICAS))
    }

    pub(super) fn stock(&self, resource: &ResourceKey) -> Stock {
        let stored = self.stored.get(resource).copied().unwrap_or_default();
        let typical = Resource::get(&resource.0, &resource.1).and_then(|known| known.typical_bytes);
        let bytes = |mean: f64| (mean.round() as u64).clamp(1, MAX_OBJECT_BYTES);
        Stock {
            count: match stored.count {
                Some(count) => Known::observed((count as u64).min(MAX_COUNT.into()), "at the last scrape"),
                None => Known::default(DEFAULT_COUNT, "this figure decides the seats of a list"),
            },
            size: match (stored.mean_bytes, stored.answer_bytes) {
                (Some(mean), _) => Known::observed(bytes(mean), "bytes, as stored"),
                (_, Some(mean)) => Known::inferred(bytes(mean), "bytes in the answer to a GET"),
                _ => Known::default(typical.unwrap_or(DEFAULT_SIZE), "bytes"),
            },
            watchers: (self.watchers.get(resource).into_iter().flatten())
                .map(|(namespace, open)| (namespace.clone(), (open.round() as u32).min(MAX_REPLICAS)))
                .filter(|(_, open)| *open > 0)
                .collect(),
        }
    }

    /// What a request is charged on the level of this index.
    pub(super) fn work(&self, request: &RequestInfo, level: usize) -> Work {
        let resource = key(request);
        let stats = matches!(&*request.verb, "list" | "watch").then(|| self.stock(&resource));
        let stats =
            stats.map(|stock| ResourceStats { count: stock.count.value, mean_bytes: stock.size.value, stale: false });
        let open =
            |namespace: &str| self.watchers.get(&resource).and_then(|by| by.get(namespace)).copied().unwrap_or(0.0);
        let watchers = open("") + if request.namespace.is_empty() { 0.0 } else { open(&request.namespace) };
        let watchers = (watchers / f64::from(self.apiservers.value)).round() as u32;
        self.estimator.demand(request, stats).work(self.limits[level].max_seats, watchers)
    }

    /// The resources that the scrapes count.
    pub(super) fn stored(&self) -> impl Iterator<Item = &ResourceKey> {
        self.stored.iter().filter(|(_, stored)| stored.count > Some(0.0)).map(|(resource, _)| resource)
    }
}

pub(super) fn key(request: &RequestInfo) -> ResourceKey {
    (request.api_group.clone(), request.resource.clone())
}
