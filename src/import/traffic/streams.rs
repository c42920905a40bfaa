//! Groups a log's requests into a few dozen tasks.
//!
//! A *stream* is one family's requests of one shape. A busy stream is a task of its own. The others are merged, as
//! little as will do: over namespaces, then over similar calls, and last over users. It never crosses a FlowSchema.

use std::cmp::Reverse;
use std::hash::Hash;

use foldhash::HashMap;
use foldhash::fast::RandomState;

use super::families::{Family, MAX_COPIES, NODE_PATTERN};

use crate::import::audit::{Log, Shape};
use crate::import::draft::{Known, Owner};
use crate::import::server::Server;
use crate::kube::{Distinguisher, FlowSchema, PodTemplate, User};

/// A group with this share of the requests, of their time or of the rejections is a task.
const BUSY_SHARE: f64 = 0.01;
/// How many tasks that are not busy keep their own user.
const QUIET_TASKS: usize = 30;
/// A merged task keeps its flows apart from this many requests on.
const LEAST_SPREAD: f64 = 100.0;
/// The namespace that stands for several.
const OTHERS: &str = "others";

type IndexSet<T> = indexmap::IndexSet<T, RandomState>;

pub(super) struct Stream<'a> {
    pub family: u32,
    shape: u32,
    pub schema: &'a FlowSchema,
    /// Indexes the config's levels.
    pub level: usize,
    pub width: u32,
    /// Requests, their seconds, and rejections.
    load: [f64; 3],
    /// Indexes the groups.
    pub group: u32,
    /// Its flow's replica, if its task uses replicas to keep flows apart.
    pub replica: Option<u32>,
}

/// The streams that become one task.
pub(super) struct Group {
    pub owner: Owner,
    pub name: String,
    pub shape: Known<Shape>,
    /// The busiest, which stands for all.
    pub stream: u32,
}

/// Also sets each record's stream.
pub(super) fn streams<'a>(
    log: &mut Log,
    families: &[Family],
    places: &[(u32, u32)],
    server: &'a Server,
) -> Vec<Stream<'a>> {
    let (mut streams, mut indexes, mut widths) = (Vec::new(), HashMap::default(), HashMap::default());
    let mut requests = vec![None; log.shapes.len()];
    for record in &mut log.records {
        let (family, shape) = (places[record.client as usize].0, record.shape);
        record.stream = *indexes.entry((family, shape)).or_insert_with(|| {
            let request = requests[shape as usize].get_or_insert_with(|| {
                Box::new(log.shapes[shape as usize].request().expect("the log keeps only valid shapes"))
            });
            let schema = server.config.schema_for(&families[family as usize].member, request);
            let level = server.config.level_of(schema);
            let width = *widths.entry((shape, level)).or_insert_with(|| server.work(request, level).width());
            streams.push(Stream { family, shape, schema, level, width, load: [0.0; 3], group: 0, replica: None });
            streams.len() as u32 - 1
        });
    }
    // In a short loop of their own, the cache misses overlap.
    for record in &log.records {
        let stream = &mut streams[record.stream as usize];
        let load = [1.0, record.latency().as_secs(), record.is_rejected().into()];
        stream.load = std::array::from_fn(|i| stream.load[i] + load[i]);
    }
    streams
}

/// Also sets each stream's group and replica. The users of `templates` are never merged with others.
pub(super) fn group(
    streams: &mut [Stream],
    log: &Log,
    families: &[Family],
    templates: &[PodTemplate],
    server: &Server,
) -> Vec<Group> {
    let mut own_users: IndexSet<String> = templates.iter().map(|template| template.user().name).collect();
    own_users.insert(NODE_PATTERN.into());
    let keeps_user = |stream: &Stream| own_users.contains(&families[stream.family as usize].owner.user.value.name);
    let mut flows = Flows::default();
    let mut groups = Vec::new();
    for members in merge(streams, &log.shapes, keeps_user) {
        let group = describe(&members, streams, &log.shapes, families, server, &mut flows);
        members.iter().for_each(|&member| streams[member].group = groups.len() as u32);
        groups.push(group);
    }
    for group in &mut groups {
        let stream = &streams[group.stream as usize];
        if stream.replica.is_some() {
            let replicas = (flows[&*stream.schema.name].len() as u32).min(MAX_COPIES);
            group.owner.replicas = Known::observed(replicas, "one for each flow");
        }
    }
    groups
}

/// By schema: the users or namespaces of its merged tasks. Their positions are replicas.
type Flows<'a> = HashMap<&'a str, IndexSet<&'a str>>;

/// A stream's index, after what it must share with others to join them. Each round of merging forgets the last part.
type Keyed = ([u32; 6], u32);

/// In order of the keys: schema, kind of call, width, family, call and namespace.
fn keyed(streams: &[Stream], shapes: &[Shape]) -> Vec<Keyed> {
    let schemas = ranks(streams.iter().map(|stream| &stream.schema.name));
    let kinds = ranks(shapes.iter().map(kind));
    let calls = ranks(shapes.iter().map(|shape| (&shape.api, &shape.query)));
    let namespaces = ranks(shapes.iter().map(|shape| &shape.namespace));
    let key = |(index, stream): (usize, &Stream)| {
        let shape = stream.shape as usize;
        ([schemas[index], kinds[shape], stream.width, stream.family, calls[shape], namespaces[shape]], index as u32)
    };
    let mut keyed: Vec<Keyed> = streams.iter().enumerate().map(key).collect();
    keyed.sort_unstable();
    keyed
}

/// Each value's place among the distinct ones in order, which is quicker to compare than text.
fn ranks<T: Copy + Hash + Ord>(values: impl Iterator<Item = T>) -> Vec<u32> {
    let mut distinct = IndexSet::default();
    let indexes: Vec<usize> = values.map(|value| distinct.insert_full(value).0).collect();
    let mut sorted: Vec<T> = distinct.iter().copied().collect();
    sorted.sort_unstable();
    let ranks: Vec<_> = distinct.iter().map(|value| sorted.partition_point(|other| other < value) as u32).collect();
    indexes.iter().map(|&index| ranks[index]).collect()
}

/// The members of each group, busiest first in both.
fn merge(streams: &[Stream], shapes: &[Shape], keeps_user: impl Fn(&Stream) -> bool) -> Vec<Vec<usize>> {
    let totals = total_load(streams.iter()).map(|total| total.max(f64::MIN_POSITIVE));
    let weight = |members: &[Keyed]| {
        let load = total_load(members.iter().map(|&(_, index)| &streams[index as usize]));
        (0..3).map(|i| load[i] / totals[i]).fold(0.0, f64::max)
    };
    let (mut rest, mut groups, mut is_placed) = (keyed(streams, shapes), Vec::new(), vec![false; streams.len()]);
    for round in 0..4 {
        let alike = rest.chunk_by(|(a, _), (b, _)| a.iter().zip(b).take(a.len() - round).all(|(a, b)| a == b));
        let weighed = alike.map(|members| (weight(members), members));
        let mut candidates: Vec<_> = weighed.filter(|&(weight, _)| round >= 2 || weight >= BUSY_SHARE).collect();
        candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (rank, (weight, members)) in candidates.into_iter().enumerate() {
            if round != 2 || rank < QUIET_TASKS || weight >= BUSY_SHARE || keeps_user(&streams[members[0].1 as usize]) {
                let members: Vec<usize> = members.iter().map(|&(_, index)| index as usize).collect();
                members.iter().for_each(|&member| is_placed[member] = true);
                groups.push((weight, members));
            }
        }
        rest.retain(|&(_, index)| !is_placed[index as usize]);
    }
    groups.sort_by(|a, b| b.0.total_cmp(&a.0));
    let by_requests = |(_, mut members): (f64, Vec<usize>)| {
        members.sort_by_cached_key(|&member| (Reverse(streams[member].load[0] as u32), member as u32));
        members
    };
    groups.into_iter().map(by_requests).collect()
}

fn total_load<'a>(streams: impl Iterator<Item = &'a Stream<'a>>) -> [f64; 3] {
    streams.fold([0.0; 3], |total, stream| std::array::from_fn(|i| total[i] + stream.load[i]))
}

/// Unlike `collect`, it reserves no room for the repeats.
fn distinct<T: Hash + Eq>(values: impl Iterator<Item = T>) -> IndexSet<T> {
    let mut set = IndexSet::default();
    values.for_each(|value| _ = set.insert(value));
    set
}

fn kind(shape: &Shape) -> &'static str {
    match shape.api.split(' ').next() {
        Some("get" | "head") => "get",
        Some("list") => "list",
        Some("watch") => "watch",
        _ => "write",
    }
}

/// A user that is nobody in particular, yet reaches the schema of these families' streams.
fn stand_in(families: &[&Family], reaches: impl Fn(&User) -> bool) -> Option<User> {
    let first = &families[0].member;
    let shared = first.groups.iter().filter(|group| families.iter().all(|family| family.member.is_in(group)));
    let names = match first.as_service_account() {
        Some((namespace, _)) => {
            [OTHERS, namespace].map(|namespace| User::service_account(namespace, "other-{i}").name).to_vec()
        }
        None => vec!["other-{i}".into()],
    };
    names.into_iter().map(|name| User::authenticated(name, shared.clone())).find(reaches)
}

/// Merged users and namespaces get made-up names, so that a new rule for one of them does not catch them all.
fn describe<'a, 'schemas: 'a>(
    members: &[usize],
    streams: &mut [Stream<'schemas>],
    shapes: &'a [Shape],
    families: &'a [Family],
    server: &Server,
    flows: &mut Flows<'a>,
) -> Group {
    let busiest = &streams[members[0]];
    let (schema, family) = (busiest.schema, &families[busiest.family as usize]);
    let (mut owner, mut shape) = (family.owner.clone(), shapes[busiest.shape as usize].clone());
    let used = distinct(members.iter().map(|&member| streams[member].shape));
    let calls = distinct(used.iter().map(|&shape| &shapes[shape as usize].api)).len();
    let namespaces = distinct(used.iter().map(|&shape| &shapes[shape as usize].namespace)).len();
    let users = distinct(members.iter().map(|&member| streams[member].family));
    let users: Vec<&Family> = users.into_iter().map(|family| &families[family as usize]).collect();
    let requests: f64 = members.iter().map(|&member| streams[member].load[0]).sum();
    let is_alike = |user: &User, shape: &Shape| {
        shape.request().is_some_and(|request| {
            server.config.schema_for(user, &request).name == schema.name
                && server.work(&request, busiest.level).width() == busiest.width
        })
    };

    let (mut user, mut spread) = (family.member.clone(), None);
    if users.len() > 1 {
        if let Some(found) = stand_in(&users, |user| is_alike(user, &shape)) {
            (user, spread) = (found, schema.distinguisher.filter(|&by| by == Distinguisher::ByUser));
        }
        let user = Known::inferred(user.clone(), "stands for the quiet users of its schema");
        owner = Owner { name: format!("other-{}", schema.name), user, replicas: Known::default(1, "one flow") };
    }
    let by_namespace = schema.distinguisher == Some(Distinguisher::ByNamespace) && requests >= LEAST_SPREAD;
    let elsewhere = Shape { namespace: if by_namespace { "namespace-{i}" } else { OTHERS }.into(), ..shape.clone() };
    if namespaces > 1 && !shape.namespace.is_empty() && is_alike(&user, &elsewhere) {
        shape = elsewhere;
        if by_namespace {
            spread = schema.distinguisher;
            owner.name.push_str("-by-namespace");
        }
    }
    for &member in members {
        let stream = &mut streams[member];
        stream.replica = spread.map(|by| {
            let flow = match by {
                Distinguisher::ByUser => &families[stream.family as usize].owner.user.value.name,
                Distinguisher::ByNamespace => &shapes[stream.shape as usize].namespace,
            };
            flows.entry(&schema.name).or_default().insert_full(flow).0 as u32 % MAX_COPIES
        });
    }

    let name = if calls > 1 { format!("{}-others", kind(&shape)) } else { shape.api.clone() };
    let shape = match (calls, namespaces) {
        (1, 1) => Known::observed(shape, format!("it goes to level {}", schema.level)),
        (1, _) => {
            Known::observed(shape, format!("it is made in {namespaces} namespaces; it goes to level {}", schema.level))
        }
        _ => Known::inferred(
            shape,
            format!(
                "it stands for {calls} rare calls, of which it is the commonest; it goes to level {}",
                schema.level
            ),
        ),
    };
    Group { owner, name, shape, stream: members[0] as u32 }
}
