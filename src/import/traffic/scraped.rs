//! Tasks from two scrapes alone. They name no client, so one made-up client stands for each FlowSchema.

use std::collections::BTreeSet;

use super::Traffic;
use super::families::NODE_PATTERN;

use crate::engine::Nanos;
use crate::import::audit::Shape;
use crate::import::backtest;
use crate::import::cpu::CpuFit;
use crate::import::draft::{self, Arrival, Cost, Known, Owner, Retries, Spread, Task};
use crate::import::metrics::{CallKey, Metrics, SchemaLoad, Total};
use crate::import::server::Server;
use crate::kube::{ANY, Distinguisher, FlowSchema, Objects, Origin, RequestInfo, Rule, Subject, User};

/// The commonest calls are the candidates for what a schema's client sends.
const CANDIDATES: usize = 200;
/// Above this use of its seats, a level's mean load explains its queues.
const SATURATED: f64 = 0.9;
const MAX_WORKERS: f64 = 100_000.0;

/// Gives each schema that the scrapes name, and the objects lack, a user of its own name.
pub(crate) fn add_missing_schemas(objects: &mut Objects, metrics: &Metrics) {
    for (name, load) in &metrics.schemas {
        let schema = FlowSchema {
            name: name.clone(),
            level: load.level.clone(),
            precedence: FlowSchema::DEFAULT_PRECEDENCE,
            distinguisher: Some(Distinguisher::ByUser),
            rules: vec![Rule::everything(vec![Subject::User(name.clone())])],
            origin: Origin::default(),
        };
        let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'));
        if is_name && objects.schema(name).is_none() && objects.level(&load.level).is_some() {
            objects.apply_schema(schema);
        }
    }
}

pub(crate) fn from_scrapes(metrics: &Metrics, server: &Server) -> Traffic {
    let mut traffic = Traffic { observed: backtest::scraped(metrics, server.apiservers.value), ..Traffic::default() };
    traffic.warnings.push(
        "scrapes name no client and show no bursts, so each FlowSchema has one made-up client; \
         to see who suffers from whom, add an audit log"
            .into(),
    );
    let mut calls: Vec<_> = metrics.calls.iter().collect();
    calls.sort_by(|a, b| b.1.count.total_cmp(&a.1.count));
    calls.truncate(CANDIDATES);
    let mut levels = BTreeSet::new();
    let mut loads: Vec<_> = metrics.schemas.iter().collect();
    loads.sort_by(|a, b| b.1.execution.sum.total_cmp(&a.1.execution.sum));
    let mut reached = Vec::new();
    for (name, load) in loads {
        let schema = server.config.schemas().iter().find(|schema| schema.name == *name);
        let Some((schema, client)) = schema.and_then(|schema| Some((schema, client(schema, load, &calls, server)?)))
        else {
            traffic.warnings.push(format!(
                "left out the traffic of FlowSchema `{name}`, which no request reaches under these objects"
            ));
            continue;
        };
        reached.push((name, load, schema, client));
    }
    let all_servers = f64::from(server.apiservers.value) / f64::from(metrics.apiservers);
    let served = reached.iter().map(|(_, load, _, client)| (&client.request, load.dispatched * all_servers));
    let cpu = CpuFit::new(server, &served.collect::<Vec<_>>(), metrics.interval);
    for (name, load, schema, client) in reached {
        let is_heaviest = levels.insert(&schema.level);
        let owner = owner(schema, client.user.clone(), server);
        let task = task(load, client, owner.replicas.value, is_heaviest, metrics, server, &cpu);
        if task.stop.is_some() {
            traffic.findings.push(format!(
                "`{name}` queued or was refused more than its mean load explains, so it became one burst; that burst \
                 is sized from \
                 the same figures that level `{}` is tested against, so a close fit there proves little",
                schema.level
            ));
        }
        draft::assign(&mut traffic.workloads, owner, task);
    }
    traffic
}

struct Client {
    user: User,
    shape: Shape,
    request: RequestInfo,
    level: usize,
}

/// A user and a call that reach the schema, and are most like its requests in time, seats and number.
fn client(schema: &FlowSchema, load: &SchemaLoad, calls: &[(&CallKey, &Total)], server: &Server) -> Option<Client> {
    let level = server.config.level_of(schema);
    let entries = || schema.rules.iter().flat_map(|rule| &rule.resource_rules);
    let named = |words: &[String]| words.first().filter(|&word| word != ANY).cloned();
    let namespace = entries().find_map(|entry| named(&entry.namespaces)).unwrap_or("default".into());

    let distance =
        |a: Option<f64>, b: Option<f64>| a.zip(b).map_or(0.0, |(a, b)| (a.max(1e-9) / b.max(1e-9)).ln().abs());
    let seen = calls.iter().filter_map(|(call, total)| {
        let shape = shape(call, &namespace)?;
        let request = shape.request()?;
        let seats = distance(Some(server.work(&request, level).width().into()), load.seats.mean());
        let rarity = distance(Some(total.count.min(load.dispatched)), Some(load.dispatched));
        Some((distance(total.mean(), load.execution.mean()) + 2.0 * seats + rarity / 2.0, shape))
    });
    let mut candidates: Vec<_> = seen.collect();
    candidates.sort_by(|a, b| a.0.total_cmp(&b.0));
    let from_rules = entries().map(|entry| {
        let (verb, resource) =
            (named(&entry.verbs).unwrap_or("get".into()), named(&entry.resources).unwrap_or("pods".into()));
        let (resource, subresource) = resource.split_once('/').unwrap_or((&resource, ""));
        let namespace = if entry.namespaces.is_empty() { "" } else { &namespace };
        Shape::on_resource(&verb, &named(&entry.api_groups).unwrap_or_default(), resource, subresource, namespace)
    });
    let paths = schema.rules.iter().flat_map(|rule| &rule.non_resource_rules).map(|entry| Shape {
        api: format!("get {}", named(&entry.urls).unwrap_or("/version".into()).replace('*', "x")),
        ..Shape::default()
    });

    let users: Vec<User> = schema.rules.iter().flat_map(|rule| &rule.subjects).map(example_user).collect();
    candidates.into_iter().map(|(_, shape)| shape).chain(from_rules).chain(paths).find_map(|shape| {
        let request = shape.request()?;
        let reaches =
            |user: &&User| !request.bypasses_apf() && server.config.schema_for(user, &request).name == schema.name;
        Some(Client { user: users.iter().find(reaches)?.clone(), shape, request, level })
    })
}

fn example_user(subject: &Subject) -> User {
    const SOMEONE: &str = "someone";
    let or_someone = |name: &str| if name == ANY { SOMEONE.to_string() } else { name.into() };
    match subject {
        Subject::User(name) => User::authenticated(or_someone(name), [""; 0]),
        Subject::Group(group) => User::authenticated(SOMEONE, (group != ANY).then_some(group)),
        Subject::ServiceAccount { namespace, name } => User::service_account(namespace, &or_someone(name)),
    }
}

fn shape(call: &CallKey, namespace: &str) -> Option<Shape> {
    if call.resource.is_empty() {
        return Some(Shape {
            api: format!("{} {}", call.verb.to_ascii_lowercase(), call.subresource),
            ..Shape::default()
        });
    }
    let verb = match (call.verb.as_str(), call.scope.as_str()) {
        ("GET", _) => "get",
        ("LIST", _) => "list",
        ("POST", _) => "create",
        ("PUT", _) => "update",
        ("PATCH", _) => "patch",
        ("APPLY", _) => "apply",
        ("DELETE", "resource") => "delete",
        _ => return None,
    };
    let mut shape = Shape::on_resource(
        verb,
        &call.group,
        &call.resource,
        &call.subresource,
        if call.scope == "cluster" { "" } else { namespace },
    );
    shape.namespace = shape.request()?.namespace;
    Some(shape)
}

fn owner(schema: &FlowSchema, mut user: User, server: &Server) -> Owner {
    let mut replicas = Known::default(server.apiservers.value, "one on each apiserver");
    if let Some(nodes) = server.nodes().filter(|&nodes| nodes > 0 && user.is_in(User::NODES)) {
        (user.name, replicas) = (NODE_PATTERN.into(), Known::observed(nodes, "Node objects"));
    }
    Owner {
        name: schema.name.clone(),
        user: Known::default(user, format!("stands for all users of FlowSchema {}", schema.name)),
        replicas,
    }
}

fn task(
    load: &SchemaLoad,
    client: Client,
    replicas: u32,
    is_heaviest: bool,
    metrics: &Metrics,
    server: &Server,
    cpu: &CpuFit,
) -> Task {
    let share_of_servers = f64::from(server.apiservers.value) / f64::from(metrics.apiservers);
    let rate = (load.dispatched + load.rejected) * share_of_servers / metrics.interval.as_secs();
    let cost = match load.execution.mean() {
        Some(mean) => {
            let cost = Cost { time: Some(Spread::exponential(mean)), mean, shares: cpu.shares(&client.request, mean) };
            Known::observed(Some(cost), "the mean execution time")
        }
        None => Known::default(None, "built in, since the scrapes do not show it"),
    };
    let mut task = Task {
        name: client.shape.api.clone(),
        shape: Known::inferred(
            client.shape.clone(),
            format!("it is the call most like the FlowSchema's requests; it goes to level {}", load.level),
        ),
        arrival: Known::observed(Arrival::Poisson(rate), "the mean rate"),
        later_pages: None,
        start: None,
        stop: None,
        retries: (load.rejected > 0.0).then(|| Known::inferred(Retries::NONE, "any retries are part of the rate")),
        cost,
    };
    if let Some((busy, running)) = burst(load, &client, metrics, server).filter(|_| is_heaviest) {
        // By Little's law.
        let workers = running * (1.0 + load.wait.sum / load.execution.sum) * f64::from(server.apiservers.value);
        let clients = (workers.min(MAX_WORKERS) / f64::from(replicas)).round() as u32;
        task.arrival = if is_overflowing(load) || clients == 0 {
            Known::inferred(Arrival::Poisson(rate / busy), "all its requests, in one burst that fills the seats")
        } else {
            let think = Spread { mean: 0.0, variation: 0.0 };
            Known::inferred(Arrival::Closed { clients, think }, "one burst that gives the observed mean wait")
        };
        (task.start, task.stop) = (Some(Nanos::ZERO), Some(metrics.interval.scaled(busy)));
    }
    task
}

fn is_overflowing(load: &SchemaLoad) -> bool {
    load.rejected >= 0.01 * load.dispatched
}

/// If a schema was rejected, or waited longer than it ran, although its level was often idle, its load came in bursts.
///
/// Returns the share of the time for which it kept all seats busy, and how many of its requests then ran at once.
fn burst(load: &SchemaLoad, client: &Client, metrics: &Metrics, server: &Server) -> Option<(f64, f64)> {
    const LEAST_SECONDS: f64 = 0.005;
    let execution = load.execution.mean()?;
    let limit = metrics.limits("current").get(&*load.level).copied().unwrap_or(server.limits[client.level].nominal);
    let running = f64::from((limit / server.work(&client.request, client.level).width()).max(1));
    let seconds = load.execution.sum / (running * f64::from(metrics.apiservers));
    let busy = seconds / metrics.interval.as_secs();
    let has_queued = load.wait.mean() > Some(execution.max(LEAST_SECONDS));
    // A level without queues rejects some of a steady load well before it is saturated.
    let is_bursty = (has_queued && busy < SATURATED) || (is_overflowing(load) && busy < SATURATED / 2.0);
    (is_bursty && seconds >= LEAST_SECONDS).then_some((busy, running))
}
