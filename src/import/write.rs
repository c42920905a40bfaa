//! The files of an imported scenario: TOML for a person to read and edit, and a CSV file for each trace.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use super::audit::Shape;
use super::backtest::Backtest;
use super::draft::{Arrival, Cost, Known, Row, Spread, Task, Workload};
use super::server::{self, Server};
use super::server_pod::{self, ServerPod};
use super::traffic::NODE_PATTERN;
use super::twin::{Reading, Twin};
use crate::cpu::{CpuSpec, Gomaxprocs};
use crate::engine::Nanos;
use crate::kube::{Probe, ProbeKind, Resource, User};
use crate::scenario::limits::{MAX_COUNT, MAX_TIME};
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
/// A part of a cost that is smaller than this share is left out.
const LEAST_SHARE: f64 = 0.001;
/// Writes are charged for their watchers from this many on.
const CHARGED_WATCHERS: u32 = 10;

/// A resource that nobody lists is written if it has this share of all stored bytes.
const LEAST_STORED_SHARE: f64 = 0.01;

/// The scenario, and the paths and contents of the files that it names.
pub(super) fn files(twin: &Twin, backtest: Option<&Backtest>) -> (String, Vec<(String, String)>) {
    let is_node = |workload: &&Workload| workload.owner.user.value.name == NODE_PATTERN;
    let nodes = twin.workloads.iter().find(is_node).map(|nodes| nodes.owner.replicas.value).or(twin.server.nodes());
    let mut writer = ScenarioWriter { text: LEGEND.into(), files: Vec::new(), nodes };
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

    fn workload(&mut self, workload: &Workload) {
        let owner = &workload.owner;
        self.line(format_args!("\n[workload.{}]", owner.name));
        self.identity(&owner.user);
        if self.is_on_every_node(workload) {
            self.set("replicas", toml_string("nodes"), &owner.replicas);
        } else if owner.replicas.value != 1 {
            self.set("replicas", owner.replicas.value, &owner.replicas);
        }
        if let Some(apiserver) = &workload.apiserver {
            self.set("apiserver", apiserver.value, apiserver);
        }
        if let (Some(limit), Some(gomaxprocs)) = (&workload.cpu_limit, &workload.gomaxprocs) {
            let millicores = limit.value.map(|millicores| millicores.min(u64::from(Gomaxprocs::MAX) * 1_000));
            let cores = millicores.unwrap_or(0).div_ceil(1_000).max(CpuSpec::default().node_cores.into());
            self.set("cpu.node_cores", cores, &Known::default((), "no manifest shows it"));
            self.set("cpu.limit", toml_string(limit_text(millicores, Millicores::in_millis)), limit);
            match gomaxprocs.value {
                Gomaxprocs::Fixed(procs) => self.set("cpu.gomaxprocs", procs, gomaxprocs),
                rule => self.set("cpu.gomaxprocs", toml_string(rule), gomaxprocs),
            }
        }
        if workload.tasks.is_empty() {
            self.set(
                "task.work.arrival",
                "{ poisson = 0 }",
                &Known::default((), "fill in the operations a second in each replica"),
            );
            self.set("task.work.steps", "[{ cpu = \"5ms\" }]", &Known::default((), "fill in what each operation does"));
        }
        for task in &workload.tasks {
            self.task(workload, task);
        }
        workload.probes.iter().for_each(|probe| self.probe(&owner.name, probe));
    }

    /// No other task's name has an underscore.
    fn probe(&mut self, workload: &str, probe: &Probe) {
        let [period, timeout, delay] =
            [probe.period, probe.timeout, probe.initial_delay].map(|time| toml_string(time.min(MAX_TIME)));
        let (kind, failures) = (probe.kind.name(), probe.failure_threshold.min(MAX_COUNT));
        self.line(format_args!("\n[workload.{workload}.task.{kind}_probe]  # from the pod template"));
        self.line(format_args!("arrival = {{ every = {period} }}\ntimeout = {timeout}"));
        self.line(format_args!(
            "probe.kind = \"{kind}\"\nprobe.initial_delay = {delay}\nprobe.failure_threshold = {failures}"
        ));
        if probe.kind == ProbeKind::Readiness {
            self.line(format_args!("probe.success_threshold = {}", probe.success_threshold.min(MAX_COUNT)));
        }
    }

    fn identity(&mut self, user: &Known<User>) {
        let account = user.value.as_service_account().map(|(namespace, name)| format!("{namespace}/{name}"));
        match account.filter(|account| User::parse_service_account(account).is_ok()) {
            Some(account) => self.set("service_account", toml_string(account), user),
            None => self.set("user", toml_string(&user.value.name), user),
        }
        let implied = User::authenticated(&user.value.name, [""; 0]);
        let groups: Vec<_> = user.value.groups.iter().filter(|group| !implied.is_in(group)).map(toml_string).collect();
        if !groups.is_empty() {
            self.line(format_args!("groups = [{}]", groups.join(", ")));
        }
    }

    fn task(&mut self, workload: &Workload, task: &Task) {
        self.line(format_args!("\n[workload.{}.task.{}]", workload.owner.name, task.name));
        if let Arrival::Trace(rows) = &task.arrival.value {
            self.files.push((trace_path(workload, task), trace(rows, task.cost.value)));
        }
        self.set("arrival", arrival(workload, task), &task.arrival);
        for (name, time) in [("start", task.start), ("stop", task.stop)] {
            time.inspect(|time| self.line(format_args!("{name} = {}", toml_string(Nanos::millis(time.0 / 1_000_000)))));
        }
        if let Some(retries) = &task.retries {
            self.set("client.retries", retries.value.times, retries);
            if let Some(patience) = retries.value.patience {
                let guessed = Known::default((), "a client's patience shows only once it has run out");
                let seen = Known::inferred((), "it sent no retry later than this");
                self.set("timeout", toml_string(patience), if retries.is_default() { &guessed } else { &seen });
            }
        }
        task.bandwidth.as_ref().inspect(|known| self.set("client.bandwidth", three_digits(known.value as f64), known));
        let later = task.later_pages.iter().map(|pages| step(&pages.shape, pages.cost, pages.times));
        let steps: Vec<_> = [step(&task.shape.value, task.cost.value, 1)].into_iter().chain(later).collect();
        self.line(format_args!("# The call is {}.", printable(&task.shape.source)));
        self.line(format_args!("# Its time in its seats is {}.", printable(&task.cost.source)));
        self.line(format_args!("steps = [{}]", steps.join(", ")));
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

/// The assignments that turn one task of a workload into another reading of it, which is no other trace.
pub(super) fn differences(workload: &Workload, task: &Task, other: &Task, window: Nanos) -> Vec<String> {
    let keys = |task: &Task| {
        let bandwidth = task.bandwidth.as_ref().map_or(toml_string("none"), |known| known.value.to_string());
        let mut keys = vec![
            ("arrival".to_owned(), arrival(workload, task)),
            ("start".into(), toml_string(task.start.unwrap_or_default())),
            ("stop".into(), toml_string(task.stop.unwrap_or(window))),
            ("client.bandwidth".into(), bandwidth),
        ];
        let costs = [task.cost.value].into_iter().chain(task.later_pages.iter().map(|pages| pages.cost));
        for (step, cost) in costs.enumerate().filter_map(|(step, cost)| Some((step, cost?))) {
            keys.extend(
                parts(cost).map(|(part, share)| (format!("steps.{step}.cost.{part}"), time(cost, part, share))),
            );
        }
        keys
    };
    let changed = keys(other).into_iter().zip(keys(task)).filter(|(other, own)| other != own);
    changed
        .map(|((key, value), _)| format!("workload.{}.task.{}.{key}={value}", workload.owner.name, task.name))
        .collect()
}

fn trace_path(workload: &Workload, task: &Task) -> String {
    format!("traces/{}.{}.csv", workload.owner.name, task.name)
}

fn arrival(workload: &Workload, task: &Task) -> String {
    let replicas = workload.owner.replicas.value;
    match &task.arrival.value {
        Arrival::Trace(_) => {
            format!("{{ trace = {}, replicas = {replicas} }}", toml_string(trace_path(workload, task)))
        }
        Arrival::Poisson(rate) => {
            format!("{{ poisson = {} }}", three_digits(rate / f64::from(replicas)).clamp(1e-6, 1e7))
        }
        Arrival::Closed { clients, think } => {
            format!("{{ closed = {clients}, think = {} }}", distribution(*think, 1.0))
        }
    }
}

fn step(shape: &Shape, given: Option<Cost>, times: u32) -> String {
    let name = shape.name().unwrap_or("");
    let words = [("api", &*shape.api), ("namespace", &shape.namespace), ("name", name), ("query", &shape.query)];
    let words = words.iter().filter(|(_, text)| !text.is_empty());
    let mut keys: Vec<_> = words.map(|(key, text)| format!("{key} = {}", toml_string(text))).collect();
    keys.extend(given.and_then(|cost| cost.returns).map(|objects| format!("returns = {objects}")));
    keys.extend(given.and_then(cost));
    keys.extend((times > 1).then(|| format!("times = {times}")));
    format!("{{ {} }}", keys.join(", "))
}

/// The waits beside the built-in costs, with their shares of the time.
fn parts(cost: Cost) -> impl Iterator<Item = (&'static str, f64)> + Clone {
    [("extra", cost.extra), ("webhook", cost.webhook)].into_iter()
}

fn time(cost: Cost, part: &str, share: f64) -> String {
    match cost.has_rows {
        _ if share < LEAST_SHARE => toml_string("0s"),
        true => format!("{{ column = \"{part}_ms\" }}"),
        false => distribution(cost.time, share),
    }
}

/// `None` if the built-in costs explain it.
fn cost(cost: Cost) -> Option<String> {
    let waits = parts(cost).filter(|&(_, share)| share >= LEAST_SHARE);
    let scale = (cost.scale != 1.0).then(|| format!("scale = {}", three_digits(cost.scale).max(1e-6)));
    let keys: Vec<_> =
        scale.into_iter().chain(waits.map(|(part, share)| format!("{part} = {}", time(cost, part, share)))).collect();
    (!keys.is_empty()).then(|| format!("cost = {{ {} }}", keys.join(", ")))
}

fn trace(rows: &[Row], cost: Option<Cost>) -> String {
    let columns =
        cost.filter(|cost| cost.has_rows).into_iter().flat_map(parts).filter(|&(_, share)| share >= LEAST_SHARE);
    let mut text =
        columns.clone().fold(String::from("at_ms,replica"), |header, (part, _)| format!("{header},{part}_ms"));
    for row in rows {
        text.push('\n');
        push_millis(&mut text, row.at);
        text.extend([",", itoa::Buffer::new().format(row.replica)]);
        for (_, share) in columns.clone() {
            text.push(',');
            push_millis(&mut text, row.service.scaled(share));
        }
    }
    text + "\n"
}

/// With three decimals. `write!` would take several times as long.
fn push_millis(text: &mut String, time: Nanos) {
    let (micros, mut digits) = (time.0 / 1_000, itoa::Buffer::new());
    text.extend([digits.format(micros / 1_000), "."]);
    text.push_str(&digits.format(1_000 + micros % 1_000)[1..]);
}

fn duration(seconds: f64) -> String {
    toml_string(Nanos::from_secs(three_digits(seconds)).min(Nanos::secs(86_400)))
}

/// The simplest distribution with this variation, and with `share` of this mean.
fn distribution(Spread { mean, variation }: Spread, share: f64) -> String {
    const Z_99: f64 = 2.326;
    const MAX_VARIATION: f64 = 3.0;
    let time = |seconds: f64| duration(seconds * share);
    if variation < 0.1 || mean * share < 1e-6 {
        time(mean)
    } else if (0.75..1.33).contains(&variation) {
        format!("{{ exponential = {} }}", time(mean))
    } else {
        let log_variance = variation.min(MAX_VARIATION).powi(2).ln_1p();
        let median = mean / (log_variance / 2.0).exp();
        format!(
            "{{ lognormal = {{ p50 = {}, p99 = {} }} }}",
            time(median),
            time(median * (Z_99 * log_variance.sqrt()).exp())
        )
    }
}
