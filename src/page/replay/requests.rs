//! The requests of the first apiserver instance, and the limits of its levels.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::{Cast, micros};
use crate::apf::{Controller, Status};
use crate::engine::Time;
use crate::measure::{Ending, Exchange};
use crate::model::{Model, TaskId};

/// The recording ends early once it holds this many.
const MOST_REQUESTS: usize = 20_000;

#[derive(Default, Serialize)]
pub(super) struct Requests {
    instances: usize,
    kinds: Vec<Kind>,
    /// In order of arrival.
    requests: Vec<Request>,
    /// The first is in force as the recording begins.
    adjustments: Vec<Adjustment>,
    #[serde(skip)]
    tasks: HashMap<String, TaskId>,
    #[serde(skip)]
    kind_numbers: HashMap<(u32, u32), usize>,
    /// By sender: a 429 from before the recording, whose client may still be backing off.
    #[serde(skip)]
    earlier: BTreeMap<u32, Request>,
}

/// What the requests of one step in one flow have in common.
#[derive(Serialize)]
struct Kind {
    task: TaskId,
    call: String,
    schema: String,
    level: String,
    flow: String,
    hand: Vec<u32>,
}

#[derive(Serialize)]
struct Request {
    kind: usize,
    operation: Option<usize>,
    queue: Option<u32>,
    seats: u32,
    arrived: i64,
    dispatched: Option<i64>,
    ended: i64,
    freed: i64,
    /// `served`, the reason of a 429, or what else became of it.
    ending: &'static str,
    refused: bool,
    #[serde(skip)]
    sender: u32,
}

#[derive(Serialize)]
struct Adjustment {
    at: i64,
    /// None while the instance is down.
    levels: Option<BTreeMap<String, Level>>,
}

#[derive(Serialize)]
struct Level {
    nominal: u32,
    /// None for the exempt level.
    limit: Option<u32>,
    /// 0 if it rejects what finds no seat.
    queues: u32,
    queue_length: u32,
}

impl Requests {
    pub(super) fn new(model: &Model) -> Self {
        let tasks = model.tasks.iter().enumerate().map(|(id, task)| (task.name.clone(), id)).collect();
        Self { instances: model.apiserver.weights.len(), tasks, ..Self::default() }
    }

    /// Returns whether it was kept.
    pub(super) fn add(&mut self, exchange: &Exchange, [from, to]: &mut [Time; 2]) -> bool {
        let is_earlier = exchange.seats_freed < *from;
        if is_earlier {
            self.earlier.remove(&exchange.sender);
        }
        if exchange.instance > 0 || exchange.arrived > *to || (is_earlier && exchange.status() != Some(429)) {
            return false;
        }
        let Some(request) = self.request(exchange) else { return false };
        if is_earlier {
            self.earlier.insert(exchange.sender, request);
        } else {
            self.requests.push(request);
        }
        if self.requests.len() == MOST_REQUESTS {
            *to = exchange.ended.clamp(*from, *to);
        }
        true
    }

    /// None if it bypassed APF.
    fn request(&mut self, exchange: &Exchange) -> Option<Request> {
        let flow = exchange.flow?;
        let kind = *self.kind_numbers.entry(exchange.kind).or_insert_with(|| {
            let info = exchange.request;
            self.kinds.push(Kind {
                task: self.tasks[&exchange.task.name],
                call: format!("{} {}", info.verb, if info.resource.is_empty() { &info.path } else { &info.resource }),
                schema: flow.schema.clone(),
                level: flow.level.clone(),
                flow: flow.distinguisher.clone(),
                hand: flow.hand.clone(),
            });
            self.kinds.len() - 1
        });
        Some(Request {
            kind,
            operation: None,
            queue: exchange.queue,
            seats: exchange.seats,
            arrived: micros(exchange.arrived),
            dispatched: exchange.dispatched.map(micros),
            ended: micros(exchange.ended),
            freed: micros(exchange.seats_freed),
            ending: ending_name(exchange),
            refused: exchange.answered && exchange.status() == Some(429),
            sender: exchange.sender,
        })
    }

    pub(super) fn note_limits(&mut self, at: Time, instance: u32, apf: Option<&Controller>, [from, to]: [Time; 2]) {
        if instance > 0 || at > to {
            return;
        }
        if at <= from {
            self.adjustments.clear();
        }
        let levels = apf.map(|apf| {
            let levels = apf.levels().iter().filter(|level| level.status != Status::Removed);
            let described = levels.map(|level| {
                let (queues, queue_length) =
                    level.spec.queuing().map_or((0, 0), |it| (it.queues, it.queue_length_limit));
                let limit = (!level.spec.is_exempt()).then(|| level.queues.limit());
                (level.spec.name.clone(), Level { nominal: level.limits.nominal, limit, queues, queue_length })
            });
            described.collect()
        });
        self.adjustments.push(Adjustment { at: micros(at), levels });
    }

    pub(super) fn finish(&mut self, cast: &Cast) {
        let operation = |request: &Request| {
            let found = cast.find(request.sender, request.arrived);
            found.filter(|&index| cast.operations[index].task == self.kinds[request.kind].task)
        };
        self.requests.extend(self.earlier.extract_if(.., |_, request| operation(request).is_some()).map(|(_, it)| it));
        self.requests.iter_mut().for_each(|request| request.operation = operation(request));
        self.requests.sort_by_key(|request| request.arrived);
    }
}

fn ending_name(exchange: &Exchange) -> &'static str {
    match exchange.ending {
        Ending::Unfinished => "unfinished",
        Ending::Lost => "lost with the apiserver",
        _ if !exchange.answered => "given up by its client",
        Ending::Served => "served",
        Ending::Rejected(reason) => reason.name(),
        Ending::CacheNotFull => "cache not ready",
        Ending::Denied => "denied by a webhook",
        Ending::NotStored | Ending::GaveUp | Ending::Cancelled => "timed out",
    }
}
