//! The files of an imported scenario: TOML for a person to read and edit, and a CSV file for each trace.

mod values;
mod workloads;

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

pub(super) use self::values::differences;
use self::values::{distribution, duration};
use super::backtest::Backtest;
use super::draft::{Known, Spread, Workload};
use super::server::{self, Server};
use super::server_pod::{self, ServerPod};
use super::traffic::NODE_PATTERN;
use super::twin::{Reading, Twin};
use crate::cpu::Gomaxprocs;
use crate::engine::Nanos;
use crate::kube::Resource;
use crate::scenario::{toml_key, toml_string};
use crate::source::printable;
use crate::units::{Millicores, limit_text, three_digits};

const MANIFESTS: &str = "apf.yaml";

const LEGEND: &str = "\
# Made by `throttlesim import`. Each figure is marked:
#   observed  read from the inputs
#   inferred  worked out from them, by a method that can be wrong
#   default   the inputs say nothing of it
";
/// Writes are charged for their watchers from this many on.
const CHARGED_WATCHERS: u32 = 10;

/// A resource that nobody lists is written if it has this share of all stored bytes.
const LEAST_STORED_SHARE: f64 = 0.01;

/// The scenario, and the paths and contents of the files that it names. Traces end with their first row after `until`.
pub(super) fn files(twin: &Twin, until: Nanos, backtest: Option<&Backtest>) -> (String, Vec<(String, String)>) {
    let is_node = |workload: &&Workload| workload.owner.user.value.name == NODE_PATTERN;
    let nodes = twin.workloads.iter().find(is_node).map(|nodes| nodes.owner.replicas.value).or(twin.server.nodes());
    let mut writer = ScenarioWriter { text: LEGEND.into(), files: Vec::new(), nodes, until };
    writer.head(twin);
    writer.apiserver(twin);
    writer.factors(twin);
    writer.resources(twin.server, &twin.workloads);
    twin.workloads.iter().for_each(|workload| writer.workload(workload));
    twin.readings.iter().for_each(|reading| writer.reading(reading));
    backtest.inspect(|backtest| writer.backtest(backtest));
    writer.files.extend(twin.manifests.clone().map(|yaml| (MANIFESTS.into(), yaml)));
    (writer.text, writer.files)
}

struct ScenarioWriter {
    text: String,
    files: Vec<(String, String)>,
    nodes: Option<u32>,
    until: Nanos,
}

impl ScenarioWriter {
    fn head(&mut self, twin: &Twin) {
        self.line(format_args!("title = {}", toml_string(twin.title)));
        self.set("duration", toml_string(twin.duration.value), &twin.duration);
        if twin.is_logged {
            self.set("warmup", toml_string("0s"), &Known::default((), "no request before the recording is known"));
        }
        if twin.requests() > 0.0 {
            self.line("\n[cluster]");
            self.set("standard", false, &Known::observed((), "the recording holds all the traffic"));
        }
        if let Some(nodes) = self.nodes.filter(|_| twin.workloads.iter().any(|it| self.is_on_every_node(it))) {
            self.set("nodes", nodes, &Known::observed((), "more of them bring more of their workloads"));
        }
    }

    fn is_on_every_node(&self, workload: &Workload) -> bool {
        let (user, replicas) = (&workload.owner.user.value, &workload.owner.replicas);
        // In a small cluster, a workload may have as many replicas by chance.
        let is_agent = user.name == NODE_PATTERN || replicas.source.ends_with("on each node") || replicas.value > 5;
        is_agent && self.nodes == Some(replicas.value)
    }

    fn apiserver(&mut self, twin: &Twin) {
        let (server, pod) = (twin.server, twin.pod.as_ref());
        self.line("\n[apiserver]");
        self.set("version", toml_string(server.version.value), &server.version);
        self.set("replicas", server.apiservers.value, &server.apiservers);
        self.set("max_requests_inflight", server.flags.value[0], &server.flags);
        self.line(format_args!("max_mutating_requests_inflight = {}", server.flags.value[1]));
        if twin.manifests.is_some() {
            self.set(
                "manifests",
                format_args!("[{}]", toml_string(MANIFESTS)),
                &Known::observed((), "the objects that are not defaults"),
            );
        }
        if let Some(consistent) = &server.consistent_list_from_cache {
            self.set("consistent_list_from_cache", consistent.value, consistent);
        }
        if let Some(cores) = &twin.factors.cores {
            self.set("cpu.node_cores", cores.value.min(Gomaxprocs::MAX), cores);
            self.line("cpu.gomaxprocs = \"node\"\ncpu.overhead = false");
        }
        let in_pod = Known::observed((), "in the apiserver's pod");
        if let Some(timeout) = pod.and_then(ServerPod::request_timeout) {
            self.set("request_timeout", toml_string(timeout), &in_pod);
        }
        if let Some(limit) = server_pod::cpu_limit(pod, server.metrics) {
            self.set("cpu.limit", toml_string(limit_text(Some(limit.value), Millicores::in_millis)), &limit);
        }
        if let Some(limit) = pod.and_then(ServerPod::memory_limit_bytes) {
            self.set("memory.limit", limit, &in_pod);
        }
    }

    /// The end of `[apiserver]`, and `[etcd]`.
    fn factors(&mut self, twin: &Twin) {
        let fitted = &twin.factors;
        let numbers = [
            ("speed", &fitted.speed),
            ("cost_error", &fitted.cost_error),
            ("hand_off_scale", &fitted.hand_off_scale),
            ("heap_scale", &fitted.heap_scale),
        ];
        for (key, known) in numbers {
            known.as_ref().inspect(|known| self.set(key, three_digits(known.value), known));
        }
        fitted.first_adjustment.as_ref().inspect(|time| self.set("first_adjustment", toml_string(time.value), time));
        for (level, demand) in &twin.server.recent_demand {
            let value = format!("{{ peak = {}, smoothed = {} }}", demand.peak, three_digits(demand.smoothed));
            self.set(&format!("recent_demand.{}", toml_key(level)), value, &Known::observed((), "at the first scrape"));
        }
        if let Some(etcd) = &fitted.etcd {
            self.line("\n[etcd]");
            self.set("members", etcd.value.members, etcd);
            self.line(format_args!("round_trip = {}", duration(etcd.value.round_trip.as_secs())));
            self.line(format_args!(
                "sync = {}",
                distribution(Spread { mean: etcd.value.sync.as_secs(), variation: 0.5 }, 1.0)
            ));
        }
    }

    /// The resources that decide what a task is charged, or take much memory.
    fn resources(&mut self, server: &Server, workloads: &[Workload]) {
        let bytes = |resource| server.stock(resource).count.value as f64 * server.stock(resource).size.value as f64;
        let least = LEAST_STORED_SHARE * server.stored().map(bytes).sum::<f64>().max(1e8);
        let large = server.stored().filter(|resource| bytes(resource) >= least);
        let mut used: BTreeMap<_, _> = large.map(|resource| (resource.clone(), (true, false))).collect();
        let tasks = workloads.iter().flat_map(|workload| &workload.tasks);
        for request in tasks.filter_map(|task| task.shape.value.request()).filter(|request| request.is_resource) {
            let (matters, written) = used.entry(server::key(&request)).or_default();
            let is_measured = !server.stock(&server::key(&request)).size.is_default();
            *matters |= is_measured || matches!(&*request.verb, "list" | "watch" | "deletecollection");
            *written |= request.is_mutation();
        }
        // A request for a resource that does not exist can have no table.
        used.retain(|resource, _| {
            Resource::resolve(&Resource::word(&resource.0, &resource.1)).as_ref().ok() == Some(resource)
        });
        for (resource, (matters, written)) in used {
            let mut stock = server.stock(&resource);
            let everywhere = stock.watchers.remove("").unwrap_or(0);
            stock.watchers.retain(|_, open| *open + everywhere >= CHARGED_WATCHERS);
            let watched = written && (everywhere > 0 || !stock.watchers.is_empty());
            if matters || watched {
                self.line(format_args!("\n[resource.{}]", toml_key(&Resource::word(&resource.0, &resource.1))));
                self.set("count", stock.count.value, &stock.count);
                self.set("size", stock.size.value, &stock.size);
            }
            if watched {
                self.set("watchers", everywhere, &Known::observed((), "open on all namespaces"));
            }
            // Only the namespaces that some task writes to.
            let is_used = |namespace: &str| {
                workloads.iter().flat_map(|w| &w.tasks).any(|task| task.shape.value.namespace == namespace)
            };
            for (namespace, open) in stock.watchers.iter().filter(|(namespace, _)| watched && is_used(namespace)) {
                self.set(
                    &format!("namespace_watchers.{}", toml_key(namespace)),
                    open,
                    &Known::observed((), "in the log"),
                );
            }
        }
    }

    fn reading(&mut self, reading: &Reading) {
        self.line(format_args!("\n[reading.{}]\nabout = {}\nset = [", reading.name, toml_string(&reading.about)));
        reading.set.iter().for_each(|assignment| self.line(format_args!("  {},", toml_string(assignment))));
        self.line("]");
    }

    fn backtest(&mut self, backtest: &Backtest) {
        if backtest.levels.is_empty() {
            return;
        }
        self.line("\n# Each figure as it was recorded, and as this scenario simulated it. Results repeat a poor fit.");
        self.line("[backtest]\nuntested = [");
        backtest.untested.iter().for_each(|sentence| self.line(format_args!("  {},", toml_string(sentence))));
        self.line("]");
        for (name, check) in &backtest.clients {
            let sides = [check.observed, check.predicted];
            let figures = sides.map(|it| [Some(it.requests), Some(it.rejected_share), it.p50_ms, it.p99_ms]);
            self.fit("client", name, check.close, ["requests", "rejected_share", "p50_ms", "p99_ms"], figures);
        }
        for (name, check) in &backtest.levels {
            let sides = [check.observed, check.predicted];
            let figures = sides.map(|it| [Some(it.requests), Some(it.rejected_share), it.latency_ms]);
            self.fit("level", name, check.close, ["requests", "rejected_share", "mean_ms"], figures);
        }
    }

    fn fit<const N: usize>(
        &mut self,
        kind: &str,
        name: &str,
        close: Option<bool>,
        keys: [&str; N],
        sides: [[Option<f64>; N]; 2],
    ) {
        let Some(close) = close else { return };
        let pair = |i: usize| {
            Some(format!(", {} = [{}, {}]", keys[i], three_digits(sides[0][i]?), three_digits(sides[1][i]?)))
        };
        let pairs: String = (0..N).filter_map(pair).collect();
        self.line(format_args!("{kind}.{} = {{ close = {close}{pairs} }}", toml_key(name)));
    }

    fn set<T>(&mut self, key: &str, value: impl Display, known: &Known<T>) {
        self.line(format_args!("{key} = {value}  # {}", printable(&known.source)));
    }

    fn line(&mut self, text: impl Display) {
        writeln!(self.text, "{text}").expect("a string takes any text");
    }
}
