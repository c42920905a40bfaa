//! Tasks from metrics alone. They name no client, so a made-up one stands for each FlowSchema, with a task for each phase.

use std::collections::{BTreeMap, BTreeSet};

use super::Traffic;
use super::families::NODE_PATTERN;
use super::phases::{self, Phase};
use crate::engine::Nanos;
use crate::import::audit::Shape;
use crate::import::backtest;
use crate::import::draft::{Arrival, Cost, Known, Owner, Recorded, Retries, Spread, Task, Workload};
use crate::import::metrics::{CallKey, Metrics, SchemaLoad, Total};
use crate::import::server::Server;
use crate::kube::{ANY, Distinguisher, FlowSchema, Objects, Origin, RequestInfo, Rule, Subject, User};
use crate::units::{seconds, whole_percent};

/// The commonest calls are the candidates for what a schema's client sends.
const CANDIDATES: usize = 200;
/// Above this use of its seats, a level's mean load explains its queues.
const SATURATED: f64 = 0.9;
/// A webhook that takes this share of the time in seats is named.
const NOTABLE_SHARE: f64 = 0.25;
const MAX_WORKERS: f64 = 100_000.0;
/// A load is uneven if one apiserver has this many times the mean.
const UNEVEN: f64 = 1.25;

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
        "metrics name no client and show no burst between two scrapes, so each FlowSchema has one made-up client; \
         to see who suffers from whom, add an audit log"
            .into(),
    );
    let senders = senders(metrics, server, &mut traffic);
    let all_servers = f64::from(server.apiservers.value) / f64::from(metrics.apiservers);
    for sender in &senders {
        let mut workload = Workload::new(owner(sender, server));
        workload.apiserver = sender.apiserver.map(|it| Known::observed(it, "the apiservers' loads differed"));
        for (phase, client) in &sender.phases {
            let mut task = task(phase, client, all_servers, metrics);
            if sender.is_heaviest && concentrate(&mut task, phase, client, &workload, metrics, server) {
                let finding = format!(
                    "`{}` queued or was refused more than its mean load explains, so it became a burst; that burst is \
                     sized from the same figures that level `{}` is tested against, so a close fit there proves little",
                    sender.schema.name, sender.schema.level
                );
                traffic.findings.extend((!traffic.findings.contains(&finding)).then_some(finding));
            }
            workload.tasks.push(task);
        }
        traffic.workloads.push(workload);
    }
    traffic.findings.splice(..0, slow_webhooks(metrics));
    traffic
}

fn slow_webhooks(metrics: &Metrics) -> impl Iterator<Item = String> {
    let all_seconds: f64 = metrics.schemas.values().map(|load| load.execution.sum).sum();
    let slow = metrics.webhooks().into_iter().filter(move |(_, total)| total.sum > NOTABLE_SHARE * all_seconds);
    slow.map(move |(name, total)| {
        let (mean, share) = (seconds(total.mean()), whole_percent((total.sum / all_seconds).min(1.0)));
        format!(
            "admission webhook `{name}` took {mean} on average, which is {share} of the time that requests held seats"
        )
    })
}

/// The made-up client of a FlowSchema.
struct Sender<'a> {
    schema: &'a FlowSchema,
    /// `None` if it calls all of them.
    apiserver: Option<u32>,
    /// Whether its schema uses more of its level's seats than any other.
    is_heaviest: bool,
    /// There is at least one, and all have the same user.
    phases: Vec<(Phase, Client)>,
}

/// One for each schema, or one on each apiserver if their loads differ. The heaviest come first.
fn senders<'a>(metrics: &Metrics, server: &'a Server, traffic: &mut Traffic) -> Vec<Sender<'a>> {
    let mut calls: Vec<_> = metrics.calls.iter().collect();
    calls.sort_by(|a, b| b.1.count.total_cmp(&a.1.count));
    calls.truncate(CANDIDATES);
    let calls = Candidates { calls, webhook_seconds: metrics.webhooks().values().map(|total| total.sum).sum() };
    let mut loads: Vec<_> = metrics.schemas.iter().collect();
    loads.sort_by(|a, b| b.1.execution.sum.total_cmp(&a.1.execution.sum));
    let apiservers = 0..if metrics.apiservers == server.apiservers.value { metrics.apiservers } else { 0 };
    let by_apiserver = apiservers.clone().map(|it| metrics.schemas_in(&(Nanos::ZERO..metrics.interval), Some(it)));
    let (by_apiserver, steps): (Vec<_>, _) = (by_apiserver.collect(), metrics.steps());

    let (mut levels, mut courses, mut senders) = (BTreeSet::new(), BTreeMap::new(), Vec::new());
    for (name, load) in loads {
        let schema = server.config.schemas().iter().find(|schema| schema.name == *name);
        let Some((schema, usual)) = schema.and_then(|it| Some((it, client(it, load, &calls, None, server)?))) else {
            leave_out(name, metrics, traffic);
            continue;
        };
        let is_heaviest = levels.insert(&schema.level);
        let places = if is_uneven(name, &by_apiserver) { apiservers.clone().map(Some).collect() } else { vec![None] };
        for apiserver in places {
            let course: &Vec<_> = courses
                .entry(apiserver)
                .or_insert_with(|| steps.iter().map(|time| metrics.schemas_in(time, apiserver)).collect());
            let each =
                steps.iter().cloned().zip(course.iter().map(|loads| loads.get(name).cloned().unwrap_or_default()));
            let phases = phases::of(each.map(|(time, load)| Phase::new(time, load)).collect());
            let phases = phases.into_iter().filter(|phase| phase.load.arrivals() > 0.0).filter_map(|phase| {
                client(schema, &phase.load, &calls, Some(&usual.user), server).map(|client| (phase, client))
            });
            senders.push(Sender { schema, apiserver, is_heaviest, phases: phases.collect() });
        }
    }
    senders.retain(|sender| !sender.phases.is_empty());
    senders
}

/// For a schema that no request reaches. That is a flaw of the scenario, with one exception: until a new server has
/// read its FlowSchemas, it sends all requests to `catch-all`.
fn leave_out(schema: &str, metrics: &Metrics, traffic: &mut Traffic) {
    let level = &metrics.schemas[schema].level;
    let is_alone = metrics.schemas.values().filter(|load| load.level == *level).count() == 1;
    let reason = if schema == "catch-all" && metrics.covers_a_start && is_alone {
        traffic.observed.remove(level);
        "which got it only while the server was starting"
    } else {
        "which no request reaches under these objects"
    };
    traffic.warnings.push(format!("left out the traffic of FlowSchema `{schema}`, {reason}"));
}

/// Whether one apiserver got more of a schema's requests, or spent more time on them, than chance explains.
fn is_uneven(schema: &str, by_apiserver: &[BTreeMap<String, SchemaLoad>]) -> bool {
    [SchemaLoad::arrivals, |load: &SchemaLoad| load.execution.sum].into_iter().any(|figure| {
        let mut each = by_apiserver.iter().map(|loads| loads.get(schema).map_or(0.0, figure));
        let mean = each.clone().sum::<f64>() / by_apiserver.len() as f64;
        each.any(|own| own > UNEVEN * mean + 3.0 * mean.sqrt())
    })
}

/// What a schema's client may send.
struct Candidates<'a> {
    calls: Vec<(&'a CallKey, &'a Total)>,
    /// Of all calls together.
    webhook_seconds: f64,
}

struct Client {
    user: User,
    shape: Shape,
    request: RequestInfo,
    level: usize,
}

/// A user and a call that reach the schema, and are most like its requests in time, seats and number.
fn client(
    schema: &FlowSchema,
    load: &SchemaLoad,
    candidates: &Candidates,
    only: Option<&User>,
    server: &Server,
) -> Option<Client> {
    let (level, webhook_seconds) = (server.config.level_of(schema), candidates.webhook_seconds);
    let entries = || schema.rules.iter().flat_map(|rule| &rule.resource_rules);
    let named = |words: &[String]| words.first().filter(|&word| word != ANY).cloned();
    let namespace = entries().find_map(|entry| named(&entry.namespaces)).unwrap_or("default".into());

    let distance =
        |a: Option<f64>, b: Option<f64>| a.zip(b).map_or(0.0, |(a, b)| (a.max(1e-9) / b.max(1e-9)).ln().abs());
    let seen = candidates.calls.iter().filter_map(|(call, total)| {
        let shape = shape(call, &namespace)?;
        let request = shape.request()?;
        let seats = distance(Some(server.work(&request, level).width().into()), load.seats.mean());
        let rarity = distance(Some(total.count.min(load.dispatched)), Some(load.dispatched));
        // A call's own time leaves out webhooks, so any part of theirs may have been added to it.
        let in_webhooks = if request.is_mutation() { webhook_seconds / total.count } else { 0.0 };
        let time = total.mean().map(|own| load.execution.mean().unwrap_or(own).min(own + in_webhooks).max(own));
        Some((distance(time, load.execution.mean()) + 2.0 * seats + rarity / 2.0, shape))
    });
    let mut seen: Vec<_> = seen.collect();
    seen.sort_by(|a, b| a.0.total_cmp(&b.0));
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

    let users = schema.rules.iter().flat_map(|rule| &rule.subjects).map(example_user);
    let users: Vec<User> = users.filter(|user| only.is_none_or(|only| only == user)).collect();
    seen.into_iter().map(|(_, shape)| shape).chain(from_rules).chain(paths).find_map(|shape| {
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

fn owner(sender: &Sender, server: &Server) -> Owner {
    let (schema, mut user) = (&sender.schema.name, sender.phases[0].1.user.clone());
    let (name, called) = match sender.apiserver {
        Some(apiserver) => (format!("{schema} on {apiserver}"), 1),
        None => (schema.clone(), server.apiservers.value),
    };
    let mut replicas = Known::default(called, "one on each apiserver");
    if let Some(nodes) = server.nodes().filter(|&nodes| nodes > 0 && user.is_in(User::NODES)) {
        let own = (nodes * called).div_ceil(server.apiservers.value);
        (user.name, replicas) = (NODE_PATTERN.into(), Known::observed(own, "Node objects"));
    }
    Owner { name, user: Known::default(user, format!("stands for all users of FlowSchema {schema}")), replicas }
}

/// A steady load. `all_servers` is the number of apiservers for each that was scraped.
fn task(phase: &Phase, client: &Client, all_servers: f64, metrics: &Metrics) -> Task {
    let Phase { time, load, .. } = phase;
    let in_all = |scraped: f64| scraped * all_servers / phase.seconds * (time.end - time.start).as_secs();
    let cost = match load.execution.mean() {
        Some(mean) => {
            let cost = Cost::new(Spread::exponential(mean), &client.request, Some(metrics));
            Known::observed(Some(cost), "the mean execution time")
        }
        None => Known::default(None, "built in, since the scrapes do not show it"),
    };
    // The first phase also fills the warm-up.
    let start = Some(time.start).filter(|&start| start > Nanos::ZERO);
    Task {
        name: match start {
            Some(start) => format!("{} from {:.0}s", client.shape.api, start.as_secs()),
            None => client.shape.api.clone(),
        },
        shape: Known::inferred(
            client.shape.clone(),
            format!("it is the call most like the FlowSchema's requests; it goes to level {}", load.level),
        ),
        arrival: Known::observed(Arrival::Poisson(load.arrivals() * all_servers / phase.seconds), "the mean rate"),
        later_pages: None,
        bandwidth: None,
        as_loop: None,
        recorded: Recorded { served: in_all(load.dispatched), rejected: in_all(load.rejected), logged: None },
        start,
        stop: Some(time.end).filter(|&end| end < metrics.interval),
        retries: (metrics.schemas.values().any(|other| other.level == load.level && other.rejected > 0.0))
            .then(|| Known::inferred(Retries::NONE, "any retries are part of the rate")),
        cost,
    }
}

/// If a schema was rejected, or waited longer than it ran, although a steady load would not have, its load came in
/// bursts. This makes one burst of the task, for the share of the phase in which the schema kept all seats busy.
fn concentrate(
    task: &mut Task,
    phase: &Phase,
    client: &Client,
    workload: &Workload,
    metrics: &Metrics,
    server: &Server,
) -> bool {
    const LEAST_SECONDS: f64 = 0.005;
    let load = &phase.load;
    let (Some(execution), Arrival::Poisson(rate)) = (load.execution.mean(), &task.arrival.value) else { return false };
    let [scraped, called] = [metrics.apiservers, server.apiservers.value]
        .map(|all| if workload.apiserver.is_some() { 1.0 } else { all.into() });
    let limit = load.limit.unwrap_or(server.limits[client.level].nominal);
    let running = f64::from((limit / server.work(&client.request, client.level).width()).max(1));
    let seconds = load.execution.sum / (running * scraped);
    let busy = (seconds / phase.seconds).min(1.0);

    let is_overflowing = load.rejected >= 0.01 * load.dispatched;
    let has_queued = load.wait.mean() > Some(execution.max(LEAST_SECONDS));
    // A level without queues rejects some of a steady load well before it is saturated.
    let is_bursty =
        if is_overflowing { busy < if has_queued { SATURATED } else { SATURATED / 2.0 } } else { has_queued };
    // Where a backlog builds up or drains, the phases around this one explain the wait.
    let is_turning = load.backlog_growth.abs() > 0.1 * load.dispatched;
    if !is_bursty || is_turning || seconds < LEAST_SECONDS {
        return false;
    }
    // By Little's law.
    let workers = running * (1.0 + load.wait.sum / load.execution.sum) * called;
    let clients = (workers.min(MAX_WORKERS) / f64::from(workload.owner.replicas.value)).round() as u32;
    task.arrival = if is_overflowing || clients == 0 {
        Known::inferred(Arrival::Poisson(rate / busy), "all its requests, in one burst that fills the seats")
    } else {
        let think = Spread { mean: 0.0, variation: 0.0 };
        Known::inferred(Arrival::Closed { clients, think }, "one burst that gives the observed mean wait")
    };
    let start = phase.time.start;
    (task.start, task.stop) = (Some(start), Some(start + (phase.time.end - start).scaled(busy)));
    true
}
