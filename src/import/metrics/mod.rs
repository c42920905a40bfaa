//! What happened between two scrapes of an apiserver's `/metrics`. No histogram's buckets are needed.

mod text;

use std::collections::BTreeMap;
use std::path::Path;

use self::text::{Labels, Scrape};
use crate::engine::Nanos;
use crate::kube::RequestInfo;
use crate::measure::sli::SliKey;
use crate::source::{Diagnostic, Result, Source};

/// These histograms weigh a ratio by nanoseconds, so their counts are a clock.
const CLOCKS: [&str; 3] = [
    "apiserver_flowcontrol_read_vs_write_current_requests_count",
    "apiserver_flowcontrol_priority_level_seat_utilization_count",
    "apiserver_flowcontrol_demand_seats_count",
];
const DISPATCHED: &str = "apiserver_flowcontrol_dispatched_requests_total";

/// Observations and their sum.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Total {
    pub count: f64,
    pub sum: f64,
}

impl Total {
    pub(super) fn add(&mut self, other: Self) {
        *self = Self { count: self.count + other.count, sum: self.sum + other.sum };
    }

    pub(super) fn observe(&mut self, value: f64) {
        self.add(Self { count: 1.0, sum: value });
    }

    pub(super) fn mean(self) -> Option<f64> {
        (self.count > 0.0).then(|| self.sum / self.count)
    }
}

/// One FlowSchema's requests. Times are in seconds.
#[derive(Clone, Debug, Default)]
pub(super) struct SchemaLoad {
    pub level: String,
    pub dispatched: f64,
    pub rejected: f64,
    /// Without watches.
    pub execution: Total,
    /// A watch holds its seats only until it has sent its initial events.
    pub watch_execution: Total,
    /// With those that timed out in their queue.
    pub wait: Total,
    pub seats: Total,
}

/// The labels of a kind of call.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CallKey {
    pub verb: String,
    pub group: String,
    pub resource: String,
    /// For a request that has no resource, its path.
    pub subresource: String,
    pub scope: String,
}

impl CallKey {
    fn from_labels(labels: &Labels) -> Self {
        let [verb, group, resource, subresource, scope] =
            ["verb", "group", "resource", "subresource", "scope"].map(|name| labels.get(name).to_string());
        Self { verb, group, resource, subresource, scope }
    }
}

/// A resource at the second scrape.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Stored {
    pub count: Option<f64>,
    pub mean_bytes: Option<f64>,
    /// The mean answer to a GET, which stands in for the stored size before 1.34.
    pub answer_bytes: Option<f64>,
    /// On all namespaces.
    pub watches: f64,
}

#[derive(Debug)]
pub(super) struct Metrics {
    before: Scrape,
    after: Scrape,
    /// The time that the counters cover.
    pub interval: Nanos,
    /// More than 1 only if the scrapes come from a Prometheus.
    pub apiservers: u32,
    /// By name.
    pub schemas: BTreeMap<String, SchemaLoad>,
    /// The seconds that calls took, without queue wait and webhooks. Watches are left out.
    pub calls: BTreeMap<CallKey, Total>,
}

impl Metrics {
    /// Without an earlier scrape, the figures cover the whole life of the process.
    pub(super) fn read(
        earlier: Option<&Path>,
        later: &Path,
        interval: Option<Nanos>,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let (first, second) = (earlier.map(Source::read).transpose()?, Source::read(later)?);
        let (mut before, after) = (first.as_ref().map(scrape).transpose()?.unwrap_or_default(), scrape(&second)?);
        let first = first.as_ref().map_or("the server's start", Source::name);
        let apiservers = after.series(DISPATCHED).map(|(labels, _)| labels.get("instance"));
        let apiservers = apiservers.collect::<std::collections::BTreeSet<_>>().len() as u32;

        let started = |scrape: &Scrape| scrape.series("process_start_time_seconds").map(|(_, time)| time).next();
        let same_process = started(&before).zip(started(&after)).map(|(then, now)| (then - now).abs() < 2.0);
        let fell = after.series(DISPATCHED).any(|(labels, now)| before.value(DISPATCHED, labels) > Some(now));
        let is_reset = apiservers == 1 && same_process.map_or(fell, |same| !same);
        if is_reset {
            before = Scrape::default();
            warnings.push(format!(
                "the counters were reset between the scrapes: the apiserver restarted, or another one answered; \
                 the figures therefore cover the whole life of the process in {}",
                second.name()
            ));
        } else if earlier.is_none() {
            warnings.push(
                "one scrape gives only the means over the server's whole life, which hide any busy time; \
                 take a second one some minutes later"
                    .into(),
            );
        } else if fell && apiservers == 1 {
            return Err(Diagnostic::error(format!("{} was scraped before {first}", second.name()))
                .help("give the earlier scrape first"));
        }

        let mut metrics =
            Self { before, after, interval: Nanos::ZERO, apiservers, schemas: BTreeMap::new(), calls: BTreeMap::new() };
        if metrics.increase(DISPATCHED) == 0.0 {
            return Err(Diagnostic::error(format!("no request was served between {first} and {}", second.name()))
                .help("take the second scrape some minutes after the first"));
        }
        let known = if is_reset { metrics.elapsed().or(interval) } else { interval.or(metrics.elapsed()) };
        metrics.interval = known.ok_or_else(|| {
            Diagnostic::error("the scrapes do not show how long a time they cover").help("give it, as in --interval 5m")
        })?;
        metrics.schemas = metrics.schema_loads();
        for (labels, total) in metrics.totals("apiserver_request_sli_duration_seconds") {
            if !matches!(labels.get("verb"), "WATCH" | "CONNECT") {
                metrics.calls.entry(CallKey::from_labels(&labels)).or_default().add(total);
            }
        }
        Ok(metrics)
    }

    fn elapsed(&self) -> Option<Nanos> {
        let stamped = self.before.time.zip(self.after.time).map(|(then, now)| (now - then) * 1e6);
        let clocked = CLOCKS.into_iter().flat_map(|name| self.increases(name)).map(|(_, nanos)| nanos).reduce(f64::max);
        clocked.or(stamped).map(Nanos::from_f64).filter(|&time| time >= Nanos::millis(1))
    }

    /// A series that is missing from the first scrape, or that fell, started from 0.
    fn increases<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a Labels, f64)> {
        self.after.series(name).map(move |(labels, now)| {
            (labels, (now - self.before.value(name, labels).filter(|&then| then <= now).unwrap_or(0.0)).max(0.0))
        })
    }

    fn increase(&self, name: &str) -> f64 {
        self.increases(name).map(|(_, increase)| increase).sum()
    }

    /// The series of a histogram that had observations.
    fn totals(&self, name: &str) -> Vec<(Labels, Total)> {
        let (sum, count) = (format!("{name}_sum"), format!("{name}_count"));
        let sums: BTreeMap<_, _> = self.increases(&sum).collect();
        let total = |(labels, count): (&Labels, f64)| Some((labels.clone(), Total { count, sum: *sums.get(labels)? }));
        self.increases(&count).filter(|(_, count)| *count > 0.0).filter_map(total).collect()
    }

    fn schema_loads(&self) -> BTreeMap<String, SchemaLoad> {
        fn of<'a>(loads: &'a mut BTreeMap<String, SchemaLoad>, labels: &Labels) -> &'a mut SchemaLoad {
            let new = || SchemaLoad { level: labels.get("priority_level").into(), ..SchemaLoad::default() };
            loads.entry(labels.get("flow_schema").into()).or_insert_with(new)
        }
        let mut loads = BTreeMap::new();
        let counts = |name| self.increases(name).filter(|(_, count)| *count > 0.0);
        for (labels, count) in counts(DISPATCHED) {
            of(&mut loads, labels).dispatched += count;
        }
        for (labels, count) in counts("apiserver_flowcontrol_rejected_requests_total") {
            of(&mut loads, labels).rejected += count;
        }
        for (labels, total) in self.totals("apiserver_flowcontrol_request_execution_seconds") {
            let load = of(&mut loads, &labels);
            if labels.get("type") == "watch" { &mut load.watch_execution } else { &mut load.execution }.add(total);
        }
        for (labels, total) in self.totals("apiserver_flowcontrol_request_wait_duration_seconds") {
            if labels.get("execute") == "true" {
                of(&mut loads, &labels).wait.add(total);
            }
        }
        for (labels, total) in self.totals("apiserver_flowcontrol_work_estimated_seats") {
            of(&mut loads, &labels).seats.add(total);
        }
        loads
    }

    /// The mean seconds of such requests, without queue wait and webhooks.
    pub(super) fn own_time(&self, request: &RequestInfo) -> Option<f64> {
        let SliKey { verb, resource, subresource, scope } = SliKey::of(request)?;
        let (verb, group, scope) = (verb.into(), request.api_group.clone(), scope.to_string());
        self.calls.get(&CallKey { verb, group, resource, subresource, scope })?.mean()
    }

    /// A server that emulates an older release behaves as that one.
    pub(super) fn version(&self) -> Option<&str> {
        let mut components = self.after.series("version_info").map(|(labels, _)| labels);
        let emulated =
            components.find(|labels| labels.get("component") == "kube").map(|labels| labels.get("emulation"));
        emulated
            .or_else(|| self.after.series("kubernetes_build_info").next().map(|(labels, _)| labels.get("git_version")))
    }

    /// By level, the highest value of `apiserver_flowcontrol_KIND_limit_seats`.
    pub(super) fn limits(&self, kind: &str) -> BTreeMap<&str, u32> {
        let mut limits = BTreeMap::new();
        for (labels, seats) in self.after.series(&format!("apiserver_flowcontrol_{kind}_limit_seats")) {
            let highest = limits.entry(labels.get("priority_level")).or_default();
            *highest = (seats as u32).max(*highest);
        }
        limits
    }

    pub(super) fn gomaxprocs(&self) -> Option<u32> {
        self.after.series("go_sched_gomaxprocs_threads").next().map(|(_, procs)| procs as u32)
    }

    /// The mean CPU use of one apiserver.
    pub(super) fn cores_used(&self) -> Option<f64> {
        let seconds = Some(self.increase("process_cpu_seconds_total")).filter(|&seconds| seconds > 0.0)?;
        Some(seconds / self.interval.as_secs() / f64::from(self.apiservers))
    }

    pub(super) fn calls_webhooks(&self) -> bool {
        self.increase("apiserver_admission_webhook_admission_duration_seconds_count") > 0.0
    }

    /// Whether lists went to etcd, and none was ever served as a consistent read from the cache.
    pub(super) fn lacks_consistent_reads(&self) -> bool {
        let ever = |name| self.after.series(name).any(|(_, count)| count > 0.0);
        ever("apiserver_storage_list_total") && !ever("apiserver_watch_cache_consistent_read_total")
    }

    /// By API group and plural.
    pub(super) fn resources(&self) -> BTreeMap<(String, String), Stored> {
        let mut all = BTreeMap::<_, Stored>::new();
        let key = |labels: &Labels| {
            let resource = labels.get("resource");
            let (plural, group) = resource.split_once('.').unwrap_or((resource, labels.get("group")));
            (group.to_string(), plural.to_string())
        };
        // A count that the server failed to take reads -1.
        let gauge = |name| self.after.series(name).filter(|(_, value)| *value >= 0.0);
        for (labels, count) in gauge("apiserver_storage_objects").chain(gauge("apiserver_resource_objects")) {
            all.entry(key(labels)).or_default().count = Some(count);
        }
        for (labels, bytes) in gauge("apiserver_resource_size_estimate_bytes") {
            let stored = all.entry(key(labels)).or_default();
            stored.mean_bytes = stored.count.filter(|&count| count > 0.0 && bytes > 0.0).map(|count| bytes / count);
        }
        let is = |labels: &Labels, kind| [labels.get("verb"), labels.get("subresource"), labels.get("scope")] == kind;
        for (labels, total) in self.totals("apiserver_response_sizes") {
            if is(&labels, ["GET", "", "resource"]) {
                all.entry(key(&labels)).or_default().answer_bytes = total.mean();
            }
        }
        for (labels, open) in
            gauge("apiserver_longrunning_requests").filter(|(labels, _)| is(labels, ["WATCH", "", "cluster"]))
        {
            all.entry(key(labels)).or_default().watches += open / f64::from(self.apiservers);
        }
        all
    }
}

fn scrape(source: &Source) -> Result<Scrape> {
    let scrape = Scrape::parse(source)?;
    if scrape.series(DISPATCHED).next().is_none() {
        return Err(Diagnostic::error(format!("{} has no `{DISPATCHED}`", source.name()))
            .help("scrape kube-apiserver itself, with `kubectl get --raw /metrics`"));
    }
    Ok(scrape)
}
