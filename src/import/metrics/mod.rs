//! What the apiservers' metrics show, from saved scrapes or from Prometheus. No histogram's buckets are needed.

mod container;
mod history;
mod queried;
mod queries;
mod scrapes;
mod text;

use std::collections::BTreeMap;
use std::ops::Range;

use self::container::Container;
use self::history::{History, Part};
pub use self::queries::queries;
use super::draft::Known;
use super::prometheus::Labels;
use crate::apf::RecentDemand;
use crate::engine::Nanos;
use crate::kube::RequestInfo;
use crate::measure::sli::SliKey;

const DISPATCHED: &str = "apiserver_flowcontrol_dispatched_requests_total";
const PEAK_DEMAND: &str = "apiserver_flowcontrol_demand_seats_high_watermark";
const SMOOTHED_DEMAND: &str = "apiserver_flowcontrol_demand_seats_smoothed";
const LIVE_HEAP: &str = "go_gc_heap_live_bytes";
const REJECTED: &str = "apiserver_flowcontrol_rejected_requests_total";
const WAITING: &str = "apiserver_flowcontrol_current_inqueue_requests";
const EXECUTION: &str = "apiserver_flowcontrol_request_execution_seconds";
const WAIT: &str = "apiserver_flowcontrol_request_wait_duration_seconds";
const SEATS: &str = "apiserver_flowcontrol_work_estimated_seats";
const LATENCY: &str = "apiserver_request_sli_duration_seconds";
const WEBHOOKS: &str = "apiserver_admission_webhook_admission_duration_seconds";
const STARTED: &str = "process_start_time_seconds";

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
    /// How many more were waiting at the end than at the start.
    pub backlog_growth: f64,
    /// The seats that its level could use at the end.
    pub limit: Option<u32>,
}

impl SchemaLoad {
    pub(super) fn arrivals(&self) -> f64 {
        (self.dispatched + self.rejected + self.backlog_growth).max(0.0)
    }

    /// Adds the load of the time that follows.
    pub(super) fn extend(&mut self, next: &Self) {
        if !next.level.is_empty() {
            (self.level, self.limit) = (next.level.clone(), next.limit);
        }
        self.dispatched += next.dispatched;
        self.rejected += next.rejected;
        self.backlog_growth += next.backlog_growth;
        self.execution.add(next.execution);
        self.watch_execution.add(next.watch_execution);
        self.wait.add(next.wait);
        self.seats.add(next.seats);
    }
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

/// A resource at the last scrape.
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
    history: History,
    /// The time that the counters cover.
    pub interval: Nanos,
    /// The comment on that time in a scenario.
    pub interval_source: String,
    pub title: &'static str,
    /// More than 1 only if the scrapes come from a Prometheus.
    pub apiservers: u32,
    pub container: Container,
    /// Whether some apiserver started in that time.
    pub covers_a_start: bool,
    /// By name.
    pub schemas: BTreeMap<String, SchemaLoad>,
    /// The seconds that calls took, without queue wait and webhooks. Watches are left out.
    pub calls: BTreeMap<CallKey, Total>,
}

impl Metrics {
    fn new(history: History, interval: Known<Nanos>, title: &'static str) -> Self {
        let mut metrics = Self {
            apiservers: history.apiservers,
            covers_a_start: history.covers_a_start(),
            history,
            interval: interval.value,
            interval_source: interval.source,
            title,
            container: Container::default(),
            schemas: BTreeMap::new(),
            calls: BTreeMap::new(),
        };
        metrics.schemas = metrics.schemas_in(&(Nanos::ZERO..metrics.interval), None);
        for (labels, total) in metrics.totals(LATENCY) {
            if !matches!(labels.get("verb"), "WATCH" | "CONNECT") {
                metrics.calls.entry(CallKey::from_labels(&labels)).or_default().add(total);
            }
        }
        metrics
    }

    pub(super) fn requests(&self) -> f64 {
        self.schemas.values().map(SchemaLoad::arrivals).sum()
    }

    /// The interval, cut into steps of about one scrape each.
    pub(super) fn steps(&self) -> Vec<Range<Nanos>> {
        let Range { start, end } = self.history.time;
        let steps = ((end - start) / self.history.usual_step()).round().clamp(1.0, queries::FINE_STEPS.into());
        let border = |step: u32| self.interval.scaled(f64::from(step) / steps);
        (0..steps as u32).map(|step| border(step)..border(step + 1)).collect()
    }

    /// Each series' value at the end.
    fn last(&self, name: &str) -> impl Iterator<Item = (&Labels, f64)> + use<'_> {
        self.history.last(name, &self.history.whole())
    }

    fn increase(&self, name: &str) -> f64 {
        self.history.gains(name, &self.history.whole()).map(|(_, increase)| increase).sum()
    }

    /// The series of a histogram that had observations.
    fn totals(&self, name: &str) -> Vec<(Labels, Total)> {
        self.totals_in(name, &self.history.whole()).map(|(labels, total)| (labels.clone(), total)).collect()
    }

    fn totals_in(&self, name: &str, part: &Part) -> impl Iterator<Item = (&Labels, Total)> + use<'_> {
        let sums: BTreeMap<_, _> = self.history.gains(&format!("{name}_sum"), part).collect();
        let counts = self.history.gains(&format!("{name}_count"), part).filter(|(_, count)| *count > 0.0);
        counts.filter_map(move |(labels, count)| Some((labels, Total { count, sum: *sums.get(labels)? })))
    }

    /// By name, the load in a part of the interval, on one apiserver or on all.
    pub(super) fn schemas_in(&self, time: &Range<Nanos>, apiserver: Option<u32>) -> BTreeMap<String, SchemaLoad> {
        fn of<'a>(loads: &'a mut BTreeMap<String, SchemaLoad>, labels: &Labels) -> &'a mut SchemaLoad {
            let new = || SchemaLoad { level: labels.get("priority_level").into(), ..SchemaLoad::default() };
            loads.entry(labels.get("flow_schema").into()).or_insert_with(new)
        }
        let Range { start, end } = self.history.time;
        let at = |time: Nanos| end - (end - start) * (1.0 - time.as_secs() / self.interval.as_secs());
        let (part, mut loads) = (&Part { time: at(time.start)..at(time.end), apiserver }, BTreeMap::new());
        let counts = |name| self.history.gains(name, part).filter(|(_, count)| *count > 0.0);
        for (labels, count) in counts(DISPATCHED) {
            of(&mut loads, labels).dispatched += count;
        }
        for (labels, count) in counts(REJECTED) {
            of(&mut loads, labels).rejected += count;
        }
        for (labels, growth) in self.history.changes(WAITING, part).filter(|(_, growth)| *growth != 0.0) {
            of(&mut loads, labels).backlog_growth += growth;
        }
        for (labels, total) in self.totals_in(EXECUTION, part) {
            let load = of(&mut loads, labels);
            if labels.get("type") == "watch" { &mut load.watch_execution } else { &mut load.execution }.add(total);
        }
        for (labels, total) in self.totals_in(WAIT, part).filter(|(labels, _)| labels.get("execute") == "true") {
            of(&mut loads, labels).wait.add(total);
        }
        for (labels, total) in self.totals_in(SEATS, part) {
            of(&mut loads, labels).seats.add(total);
        }
        let limits = self.limits_in("current", part);
        loads.values_mut().for_each(|load| load.limit = limits.get(&*load.level).copied());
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
        let mut components = self.last("version_info").map(|(labels, _)| labels);
        let emulated =
            components.find(|labels| labels.get("component") == "kube").map(|labels| labels.get("emulation"));
        let built = self.last("kubernetes_build_info").map(|(labels, _)| labels.get("git_version"));
        emulated.into_iter().chain(built).find(|version| !version.is_empty())
    }

    /// By level, the highest value of `apiserver_flowcontrol_KIND_limit_seats`.
    pub(super) fn limits(&self, kind: &str) -> BTreeMap<&str, u32> {
        self.limits_in(kind, &self.history.whole())
    }

    fn limits_in(&self, kind: &str, part: &Part) -> BTreeMap<&str, u32> {
        let mut limits = BTreeMap::new();
        for (labels, seats) in self.history.last(&format!("apiserver_flowcontrol_{kind}_limit_seats"), part) {
            let highest = limits.entry(labels.get("priority_level")).or_default();
            *highest = (seats as u32).max(*highest);
        }
        limits
    }

    pub(super) fn gomaxprocs(&self) -> Option<u32> {
        self.last("go_sched_gomaxprocs_threads").next().map(|(_, procs)| procs as u32)
    }

    /// The mean CPU use of one apiserver.
    pub(super) fn cores_used(&self) -> Option<f64> {
        let seconds = Some(self.increase("process_cpu_seconds_total")).filter(|&seconds| seconds > 0.0);
        let own = seconds.map(|seconds| seconds / self.interval.as_secs() / f64::from(self.apiservers));
        own.or(self.container.cores_used)
    }

    /// A level's demand for seats at the first scrape.
    pub(super) fn first_demand(&self, level: &str) -> Option<RecentDemand> {
        let gauge = |name| {
            let of_level = self.history.first(name).filter(|(labels, _)| labels.get("priority_level") == level);
            of_level.map(|(_, value)| value.clamp(0.0, 1e6)).reduce(f64::max)
        };
        let peak = gauge(PEAK_DEMAND)? as u32;
        Some(RecentDemand { peak, smoothed: gauge(SMOOTHED_DEMAND)? })
    }

    /// The least bytes that a collection left.
    pub(super) fn live_heap(&self) -> Option<f64> {
        let bytes = self.history.first(LIVE_HEAP).chain(self.last(LIVE_HEAP)).map(|(_, bytes)| bytes);
        bytes.filter(|&bytes| bytes > 0.0).reduce(f64::min)
    }

    pub(super) fn calls_webhooks(&self) -> bool {
        self.increase(&format!("{WEBHOOKS}_count")) > 0.0
    }

    /// By name, the seconds that admission webhooks took.
    pub(super) fn webhooks(&self) -> BTreeMap<String, Total> {
        let mut webhooks = BTreeMap::<_, Total>::new();
        for (labels, total) in self.totals(WEBHOOKS) {
            webhooks.entry(labels.get("name").into()).or_default().add(total);
        }
        webhooks
    }

    /// Whether lists went to etcd, and none was ever served as a consistent read from the cache.
    pub(super) fn lacks_consistent_reads(&self) -> bool {
        let ever = |name| self.last(name).any(|(_, count)| count > 0.0);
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
        let gauge = |name| self.last(name).filter(|(_, value)| *value >= 0.0);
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
