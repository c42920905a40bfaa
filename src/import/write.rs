//! The files of an imported scenario: TOML for a person to read and edit, and a CSV file for each trace.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use super::audit::Shape;
use super::draft::{Arrival, Cost, Known, Row, Spread, Task, Workload};
use super::server::{self, Server};
use super::server_pod::{self, ServerPod};
use crate::cpu::{CpuSpec, Gomaxprocs};
use crate::engine::Nanos;
use crate::kube::{Resource, User};
use crate::scenario::{toml_key, toml_string};
use crate::source::printable;
use crate::units::{Millicores, limit_text, three_digits};

pub(super) const MANIFESTS: &str = "apf.yaml";

const LEGEND: &str = "\
# Made by `throttlesim import`. Each figure is marked:
#   observed  read from the inputs
#   inferred  worked out from them, by a method that can be wrong
#   default   the inputs say nothing of it
";
/// A part of a cost that is smaller than this share is left out.
const LEAST_SHARE: f64 = 0.001;
/// A logged latency varies with the load, and the CPU in it does not. So that varies as much as a built-in cost does.
const CPU_VARIATION: f64 = 0.5;
/// Writes are charged for their watchers from this many on.
const CHARGED_WATCHERS: u32 = 10;

#[derive(Default)]
pub(super) struct ScenarioWriter {
    pub text: String,
    /// Paths and contents.
    pub traces: Vec<(String, String)>,
}

impl ScenarioWriter {
    pub(super) fn new(title: &str, duration: &Known<Nanos>, starts_idle: bool) -> Self {
        let mut writer = Self { text: LEGEND.into(), traces: Vec::new() };
        writer.line(format_args!("title = {}", toml_string(title)));
        writer.set("duration", toml_string(duration.value), duration);
        if starts_idle {
            writer.set(
                "warmup",
                toml_string("0s"),
                &Known::default((), "nothing is known of the time before the recording"),
            );
        }
        writer
    }

    pub(super) fn apiserver(&mut self, server: &Server, pod: Option<&ServerPod>, has_manifests: bool) {
        self.line("\n[apiserver]");
        self.set("version", toml_string(server.version.value), &server.version);
        self.set("replicas", server.apiservers.value, &server.apiservers);
        self.set("max_requests_inflight", server.flags.value[0], &server.flags);
        self.line(format_args!("max_mutating_requests_inflight = {}", server.flags.value[1]));
        if has_manifests {
            self.set(
                "manifests",
                format_args!("[{}]", toml_string(MANIFESTS)),
                &Known::observed((), "the objects that are not defaults"),
            );
        }
        if let Some(consistent) = &server.consistent_list_from_cache {
            self.set("consistent_list_from_cache", consistent.value, consistent);
        }
        if let Some(cores) = server.cores() {
            let known = Known::inferred((), "the server's GOMAXPROCS");
            self.set("cpu.node_cores", cores.min(Gomaxprocs::MAX), &known);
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

    /// The resources whose count, size or watchers decide what a task is charged.
    pub(super) fn resources(&mut self, server: &Server, workloads: &[Workload]) {
        let mut used = BTreeMap::<_, (bool, bool)>::new();
        let tasks = workloads.iter().flat_map(|workload| &workload.tasks);
        for request in tasks.filter_map(|task| task.shape.value.request()).filter(|request| request.is_resource) {
            let (listed, written) = used.entry(server::key(&request)).or_default();
            *listed |= matches!(&*request.verb, "list" | "watch" | "deletecollection");
            *written |= request.is_mutation();
        }
        // A request for a resource that does not exist can have no table.
        used.retain(|resource, _| {
            Resource::resolve(&Resource::word(&resource.0, &resource.1)).as_ref().ok() == Some(resource)
        });
        for (resource, (listed, written)) in used {
            let mut stock = server.stock(&resource);
            let everywhere = stock.watchers.remove("").unwrap_or(0);
            stock.watchers.retain(|_, open| *open + everywhere >= CHARGED_WATCHERS);
            let watched = written && (everywhere >= CHARGED_WATCHERS || !stock.watchers.is_empty());
            if listed || watched {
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

    pub(super) fn workload(&mut self, workload: &Workload) {
        let owner = &workload.owner;
        self.line(format_args!("\n[workload.{}]", owner.name));
        self.identity(&owner.user);
        if owner.replicas.value != 1 {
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
        let arrival = match &task.arrival.value {
            Arrival::Trace(rows) => {
                let path = format!("traces/{}.{}.csv", workload.owner.name, task.name);
                self.traces.push((path.clone(), trace(rows, task.cost.value)));
                format!("trace = {}, replicas = {}", toml_string(path), workload.owner.replicas.value)
            }
            Arrival::Poisson(rate) => {
                format!("poisson = {}", three_digits(rate / f64::from(workload.owner.replicas.value)).clamp(1e-6, 1e7))
            }
            Arrival::Closed { clients, think } => format!("closed = {clients}, think = {}", distribution(*think, 1.0)),
        };
        self.set("arrival", format_args!("{{ {arrival} }}"), &task.arrival);
        for (name, time) in [("start", task.start), ("stop", task.stop)] {
            time.inspect(|time| self.line(format_args!("{name} = {}", toml_string(Nanos::millis(time.0 / 1_000_000)))));
        }
        if let Some(retries) = &task.retries {
            self.set("client.retries", retries.value.times, retries);
            if let Some(patience) = retries.value.patience {
                self.set("timeout", toml_string(patience), &Known::inferred((), "it sent no retry later than this"));
            }
        }
        let later = task.later_pages.iter().map(|pages| step(&pages.shape, pages.cost, pages.times));
        let steps: Vec<_> = [step(&task.shape.value, task.cost.value, 1)].into_iter().chain(later).collect();
        self.line(format_args!("# The call is {}.", printable(&task.shape.source)));
        self.line(format_args!("# Its cost is {}.", printable(&task.cost.source)));
        self.line(format_args!("steps = [{}]", steps.join(", ")));
    }

    fn set<T>(&mut self, key: &str, value: impl Display, known: &Known<T>) {
        self.line(format_args!("{key} = {value}  # {}", printable(&known.source)));
    }

    fn line(&mut self, text: impl Display) {
        writeln!(self.text, "{text}").expect("a string takes any text");
    }
}

fn step(shape: &Shape, given: Option<Cost>, times: u32) -> String {
    let name = shape.name().unwrap_or("");
    let words = [("api", &*shape.api), ("namespace", &shape.namespace), ("name", name), ("query", &shape.query)];
    let words = words.iter().filter(|(_, text)| !text.is_empty());
    let mut keys: Vec<_> = words.map(|(key, text)| format!("{key} = {}", toml_string(text))).collect();
    keys.extend(given.map(cost));
    keys.extend((times > 1).then(|| format!("times = {times}")));
    format!("{{ {} }}", keys.join(", "))
}

/// The parts of a cost that are worth writing. There is always one that replaces the built-in costs.
fn parts(cost: Cost) -> impl Iterator<Item = (&'static str, f64)> + Clone {
    let is_kept =
        move |&(part, share): &(&str, f64)| share >= LEAST_SHARE || (part == "wait" && cost.shares[0] < LEAST_SHARE);
    Cost::PARTS.into_iter().zip(cost.shares).filter(is_kept)
}

fn cost(cost: Cost) -> String {
    let part = |(part, share)| match cost.time {
        _ if part == "cpu" => {
            format!("cpu = {}", distribution(Spread { mean: cost.mean, variation: CPU_VARIATION }, share))
        }
        Some(time) => format!("{part} = {}", distribution(time, share)),
        None => format!("{part} = {{ column = \"{part}_ms\" }}"),
    };
    format!("cost = {{ {} }}", parts(cost).map(part).collect::<Vec<_>>().join(", "))
}

fn trace(rows: &[Row], cost: Option<Cost>) -> String {
    let columns =
        cost.filter(|cost| cost.time.is_none()).into_iter().flat_map(parts).filter(|&(part, _)| part != "cpu");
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

/// The simplest distribution with this variation, and with `share` of this mean.
fn distribution(Spread { mean, variation }: Spread, share: f64) -> String {
    const Z_99: f64 = 2.326;
    const MAX_VARIATION: f64 = 3.0;
    let time = |seconds: f64| toml_string(Nanos::from_secs(three_digits(seconds * share)).min(Nanos::secs(86_400)));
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
