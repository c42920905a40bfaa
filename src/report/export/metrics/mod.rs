//! What Prometheus would have scraped from the apiservers and the kubelets, as an OpenMetrics file.

mod names;
mod readings;
mod store;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use self::store::{SeriesId, Store, labels};
use super::{Calendar, Export, instance_name};
use crate::apf::Reason;
use crate::engine::Time;
use crate::kube::{EXEMPT, RequestInfo, Version};
use crate::measure::sli::prometheus::ticks_between;
use crate::measure::sli::{SCRAPE_INTERVAL, Scope, SliKey, scrape_time};
use crate::measure::{Ending, Exchange, Flow, Snapshot};
use crate::scenario::Model;
use crate::source::{Diagnostic, Draft, Existing, Result};

/// About 7 GB of text.
const MAX_SAMPLES: usize = 40_000_000;

pub struct Metrics {
    path: PathBuf,
    calendar: Calendar,
    existing: Existing,
    version: Version,
    has_one_instance: bool,
    scrapes: std::ops::RangeInclusive<i64>,
    window_ends: Time,
    store: Store,
    /// The series that each shape of exchange feeds.
    known: HashMap<Shape, Vec<(SeriesId, Figure)>>,
    /// The labels of each call's latency histograms.
    calls: BTreeMap<SliKey, String>,
}

/// All that decides an exchange's labels: its kind, instance, ending and status, and whether the SLI counts it.
type Shape = ((u32, u32), u32, Ending, Option<u16>, bool);

#[derive(Clone, Copy)]
enum Figure {
    Count,
    Total,
    Sli,
    Wait,
    Execution,
}

impl Metrics {
    pub fn new(path: &Path, model: &Model, calendar: Calendar, existing: Existing) -> Result<Self> {
        existing.check(path)?;
        let window_ends = Time::ZERO + model.duration;
        let scrapes = ticks_between(Time::ZERO - model.warmup, window_ends + model.drain, SCRAPE_INTERVAL);
        Ok(Self {
            path: path.into(),
            calendar,
            existing,
            version: model.apiserver.version,
            has_one_instance: model.apiserver.weights.len() == 1,
            store: Store::new(*scrapes.start()),
            scrapes,
            window_ends,
            known: HashMap::default(),
            calls: BTreeMap::new(),
        })
    }

    fn find_series(&mut self, exchange: &Exchange) -> Vec<(SeriesId, Figure)> {
        let mut fed = Vec::new();
        let mut feed = |metric, labels, figure| fed.push((self.store.series(metric, labels), figure));
        let instance = instance_name(exchange.instance);
        if let Some(status) = exchange.status() {
            let labels = request_labels(&instance, exchange, status);
            if matches!(status, 429 | 504) {
                feed(names::TERMINATIONS, labels.clone(), Figure::Count);
            }
            feed(names::REQUESTS, labels, Figure::Count);
        }
        // Prometheus extrapolates each series by itself, so only one series for each call gives the printed SLI.
        if let Some(call) = exchange.sli.and(SliKey::of(exchange.request)) {
            let instance = if self.has_one_instance { &instance } else { "all" };
            let labels = format!("{},{}", server_labels(instance, [("component", "apiserver")]), call_labels(&call));
            feed(names::DURATION, labels.clone(), Figure::Total);
            feed(names::SLI_DURATION, labels.clone(), Figure::Sli);
            self.calls.insert(call, labels);
        }
        if let Some(flow) = exchange.flow.filter(|_| exchange.status().is_some()) {
            let with = |name, value| format!("{},{}", flow_labels(&instance, flow), labels([(name, value)]));
            if let Ending::Rejected(reason) = exchange.ending {
                feed(names::REJECTED, with("reason", reason.name()), Figure::Count);
                // The real server files a time-out under those that executed.
                feed(
                    names::WAIT,
                    with("execute", if reason == Reason::TimeOut { "true" } else { "false" }),
                    Figure::Wait,
                );
            } else {
                let kind = if exchange.request.is_watch() { "watch" } else { "regular" };
                feed(names::DISPATCHED, flow_labels(&instance, flow), Figure::Count);
                feed(names::EXECUTION, with("type", kind), Figure::Execution);
                if flow.level != EXEMPT {
                    feed(names::WAIT, with("execute", "true"), Figure::Wait);
                }
            }
            // These read 0 from now on, even if no scrape ever catches a request.
            for gauge in names::OCCUPANCY {
                self.store.series(gauge, flow_labels(&instance, flow));
            }
        }
        fed
    }
}

impl Export for Metrics {
    fn exchange(&mut self, exchange: &Exchange) -> Result<()> {
        let shape = (exchange.kind, exchange.instance, exchange.ending, exchange.status(), exchange.sli.is_some());
        if !self.known.contains_key(&shape) {
            let series = self.find_series(exchange);
            self.known.insert(shape, series);
        }
        let total = exchange.ended - exchange.arrived;
        for &(series, figure) in &self.known[&shape] {
            match figure {
                Figure::Count => self.store.count(series),
                Figure::Total => self.store.observe(series, total),
                Figure::Sli => self.store.observe(series, exchange.sli.unwrap_or_default()),
                Figure::Wait => self.store.observe(series, exchange.wait()),
                Figure::Execution => self.store.observe(series, total - exchange.wait()),
            }
        }
        Ok(())
    }

    fn snapshot_times(&self) -> Vec<Time> {
        self.scrapes.clone().map(scrape_time).collect()
    }

    /// The last scrape shows the state in which the run ended.
    fn snapshot(&mut self, snapshot: &Snapshot) -> Result<()> {
        if snapshot.at != self.store.next_scrape() && !snapshot.is_last {
            return Ok(());
        }
        readings::take(&mut self.store, snapshot, self.version);
        if self.store.samples_by(self.window_ends.max(snapshot.at)) > MAX_SAMPLES {
            let problem =
                Diagnostic::error(format!("--metrics would write over {} million samples", MAX_SAMPLES / 1_000_000));
            return Err(problem.help("shorten `duration`, or simulate fewer containers, levels or instances"));
        }
        self.store.scrape();
        Ok(())
    }

    fn finish(self: Box<Self>, _end: Time) -> Result<()> {
        let Self { path, calendar, existing, store, calls, .. } = *self;
        let calls: Vec<_> = calls.into_iter().map(|(call, source)| (call_labels(&call), source)).collect();
        Draft::write_whole(&path, existing, |out| store.write(out, calendar, &calls))?.publish()
    }
}

fn server_labels<'a>(instance: &'a str, more: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    labels([("job", "apiserver"), ("instance", instance)].into_iter().chain(more))
}

fn flow_labels(instance: &str, flow: &Flow) -> String {
    server_labels(instance, [("flow_schema", flow.schema.as_str()), ("priority_level", &flow.level)])
}

fn call_labels(call: &SliKey) -> String {
    let scope = call.scope.to_string();
    labels([("resource", &*call.resource), ("scope", &scope), ("subresource", &call.subresource), ("verb", call.verb)])
}

fn request_labels(instance: &str, exchange: &Exchange, status: u16) -> String {
    let (request, code) = (exchange.request, status.to_string());
    let server = [
        ("code", &*code),
        ("component", "apiserver"),
        ("group", &request.api_group),
        ("version", &request.api_version),
    ];
    let call = match SliKey::of(request).or_else(|| stream_call(request)) {
        Some(call) => call_labels(&call),
        None => labels([("resource", ""), ("scope", ""), ("subresource", &request.path), ("verb", exchange.method)]),
    };
    format!("{},{call}", server_labels(instance, server))
}

/// The labels of a watch, or of a stream such as `pods/log`.
fn stream_call(request: &RequestInfo) -> Option<SliKey> {
    let (verb, scope) = match (request.is_watch(), request.namespace.is_empty()) {
        (true, true) => ("WATCH", Scope::Cluster),
        (true, false) => ("WATCH", Scope::Namespace),
        (false, _) => ("CONNECT", Scope::Resource),
    };
    let (resource, subresource) = (request.resource.clone(), request.subresource.clone());
    request.is_resource.then_some(SliKey { resource, subresource, verb, scope })
}
