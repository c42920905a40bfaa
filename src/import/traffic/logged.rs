//! Tasks from an audit log.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};
use std::rc::Rc;

use super::loops::{self, Loop};
use super::retries::Joined;
use super::service::{self, Profile, Service};
use super::streams::{self, Group, Stream};
use super::{Traffic, families, occupancy, pages, rates, recorded, retries};
use crate::engine::{Nanos, Time};
use crate::import::audit::{Fate, Log, Record};
use crate::import::backtest::{self, LevelFigures, Observed};
use crate::import::draft::{self, Arrival, Cost, Known, LaterPages, Retries, Row, Task};
use crate::import::metrics::Total;
use crate::import::privacy::Privacy;
use crate::import::server::Server;
use crate::kube::{PodTemplate, RequestInfo};

/// The most rows in all traces. Beyond it the busiest tasks become rates, so that a run's memory stays bounded.
const MAX_TRACE_ROWS: usize = 1_000_000;

pub(in crate::import) fn from_log(
    mut log: Log,
    server: &Server,
    first_adjustment: Option<Nanos>,
    templates: &[PodTemplate],
    as_rates: bool,
    privacy: Option<&mut Privacy>,
) -> Traffic {
    let (mut families, places) = families::families(&log);
    // All that follows sees only the replacements, so no comment, file name or finding can hold an original.
    if let Some(privacy) = privacy {
        families.iter_mut().for_each(|family| family.hide(privacy));
        log.shapes.iter_mut().for_each(|shape| privacy.hide_path(shape));
    }
    let mut streams = streams::streams(&mut log, &families, &places, server);
    let groups = streams::group(&mut streams, &log, &families, templates, server);
    let seat_seconds = occupancy::replay(&mut log, &streams, server, first_adjustment);
    let (observed, course) = (observe(&log.records, &streams, server), recorded::course(&log));

    // A table of its own stays in the cache. Each group's records stay in order of arrival.
    let by_stream: Vec<u32> = streams.iter().map(|stream| stream.group).collect();
    let group_of = |record: &Record| by_stream[record.stream as usize];
    log.records.sort_by_key(group_of);
    let mut tasks: Vec<&mut [Record]> = log.records.chunk_by_mut(|a, b| group_of(a) == group_of(b)).collect();
    let requests: Vec<_> =
        groups.iter().map(|group| group.shape.value.request().expect("the log keeps only valid shapes")).collect();
    let profile = |i: usize| Profile::new(&streams[groups[i].stream as usize], &requests[i], tasks[i], server.metrics);
    let services = service::infer(&(0..groups.len()).map(profile).collect::<Vec<_>>(), &seat_seconds, server.metrics);
    let longest_trace = if as_rates { 0 } else { longest_trace(tasks.iter().map(|records| records.len()).collect()) };

    let traffic = Traffic { observed, course, ..Traffic::default() };
    let window = log.start..log.end;
    let mut builder = Builder { streams: &streams, places: &places, window, traffic, summed_up: 0 };
    let plan = |((group, service), request): ((_, Known<Option<Service>>), _)| {
        let cost =
            service.value.map(|it| Cost { is_bound: !it.is_logged, ..Cost::new(it.time, request, server.metrics) });
        Plan { group, request, service, cost, later_pages: None }
    };
    let plans: Vec<_> = groups.iter().zip(services).zip(&requests).map(plan).collect();
    for (later, group) in groups.iter().enumerate() {
        let Some(first) = pages::first_of(group, &groups) else { continue };
        for paged in pages::find(tasks[first], tasks[later]) {
            let (shape, cost) = (group.shape.value.clone(), plans[later].cost);
            let later_pages = Some(LaterPages { shape, times: paged.later_pages, cost });
            builder.add_loop(&Plan { later_pages, ..plans[first].clone() }, &paged.found, &paged.records);
            [first, later].into_iter().for_each(|task| remove(&mut tasks[task], paged.time()));
        }
    }
    for (plan, records) in plans.iter().zip(tasks) {
        let as_trace = records.len() <= longest_trace;
        builder.add(plan, records, as_trace);
    }
    builder.finish(as_rates)
}

/// Drops the records that arrived in this time.
fn remove(records: &mut &mut [Record], time: RangeInclusive<Time>) {
    let all = std::mem::take(records);
    let (start, end) =
        (all.partition_point(|it| it.at < *time.start()), all.partition_point(|it| it.at <= *time.end()));
    let kept = all.len() - (end - start);
    all.copy_within(end.., start);
    *records = &mut all[..kept];
}

/// The length of the longest task that fits, with all shorter ones.
fn longest_trace(mut lengths: Vec<usize>) -> usize {
    lengths.sort_unstable();
    let mut rows = 0;
    let too_long = lengths.into_iter().find(|length| {
        rows += length;
        rows > MAX_TRACE_ROWS
    });
    too_long.map_or(usize::MAX, |length| length - 1)
}

fn observe(records: &[Record], streams: &[Stream], server: &Server) -> Observed {
    let mut levels = vec![(Total::default(), Total::default()); server.config.levels().len()];
    for record in records {
        let (rejected, latency) = &mut levels[streams[record.stream as usize].level];
        rejected.observe(record.is_rejected().into());
        if record.is_served() {
            latency.observe(record.latency().as_secs());
        }
    }
    let used = server.config.levels().iter().zip(levels).filter(|(_, (rejected, _))| rejected.count > 0.0);
    let figures =
        |(rejected, latency): (Total, Total)| LevelFigures::new(rejected.count, rejected.sum, None, latency.mean());
    let mut observed = used.map(|(level, totals)| (level.name.clone(), figures(totals))).collect();
    if let Some(metrics) = server.metrics {
        backtest::add_waits(&mut observed, &backtest::scraped(metrics, server.apiservers.value));
    }
    observed
}

/// What all the tasks of one group have in common.
#[derive(Clone)]
struct Plan<'a> {
    group: &'a Group,
    service: Known<Option<Service>>,
    request: &'a RequestInfo,
    cost: Option<Cost>,
    later_pages: Option<LaterPages>,
}

struct Builder<'a> {
    streams: &'a [Stream<'a>],
    /// By client: its family and replica.
    places: &'a [(u32, u32)],
    window: Range<Time>,
    traffic: Traffic,
    /// Groups that became rates.
    summed_up: usize,
}

impl Builder<'_> {
    /// Adds a task for each closed loop of a group, and a trace or rates for the rest.
    fn add(&mut self, plan: &Plan, records: &mut [Record], as_trace: bool) {
        let mut loops =
            if plan.group.shape.value.api.starts_with("watch ") { Vec::new() } else { loops::find(records) };
        // A full queue makes an open loop look like workers that never sleep. Its retries give it away.
        loops.retain(|found| found.retries || !retries::are_evident(&records[found.range.clone()], self.window.end));
        for found in &loops {
            self.add_loop(plan, found, &records[found.range.clone()]);
        }
        let mut open = records.len();
        for found in loops.iter().rev() {
            records.copy_within(found.range.end..open, found.range.start);
            open -= found.range.len();
        }
        if open > 0 {
            self.add_open(plan, &mut records[..open], as_trace);
        }
    }

    fn add_open(&mut self, plan: &Plan, records: &mut [Record], as_trace: bool) {
        let (owner, attempts) = (&plan.group.owner, records.len());
        let rejected = records.iter().filter(|record| record.is_rejected()).count();
        let queued = records.iter().filter(|record| record.fate == Fate::Served { queued: true });
        let time = (self.window.end - self.window.start).max(Nanos::secs(1));
        let is_backlogged = queued.map(Record::latency).sum::<Nanos>() > time;
        let as_loop = is_backlogged.then(|| recorded::as_loop(records, owner.replicas.value, self.window.start));
        // Joining retries rewrites the records, and the back-test needs them as they were logged.
        let logged = (rejected > 0).then(|| records.to_vec());
        let (operations, retries) = match retries::join(records, self.window.end) {
            Some(Joined { operations, patience }) => {
                let repeats = attempts - operations;
                self.found(
                    plan,
                    format!("retries after a 429: {repeats} of its {attempts} requests are repeats, not new demand"),
                );
                let how = format!("it repeated {repeats} of {rejected} rejected requests");
                (operations, Some(Known::inferred(Retries { times: retries::RETRIES, patience }, how)))
            }
            None => {
                (attempts, (rejected > 0).then(|| Known::inferred(Retries::NONE, "any retries are among the arrivals")))
            }
        };
        let (records, logged) = (&records[..operations], logged.as_deref().unwrap_or(records));
        if as_trace {
            let (rows, has_rows) = self.rows(plan, records);
            let arrival = Known::observed(Arrival::Trace(rows), counted(operations));
            let mut task = Task { retries, as_loop, ..self.task(plan, arrival, self.window.clone(), logged) };
            task.cost.value.iter_mut().for_each(|cost| cost.has_rows = has_rows);
            return draft::assign(&mut self.traffic.workloads, owner.clone(), task);
        }
        self.summed_up += 1;
        let stretches = rates::stretches(records, self.window.clone());
        let starts: Vec<_> =
            stretches.iter().map(|it| logged.partition_point(|r| r.at < records[it.arrivals.start].at)).collect();
        for (index, stretch) in stretches.into_iter().enumerate() {
            let how = format!("the rate of {}", counted(stretch.arrivals.len()));
            let arrival = Known::inferred(Arrival::Poisson(stretch.rate()), how);
            let own = &logged[starts[index]..starts.get(index + 1).copied().unwrap_or(logged.len())];
            let task = Task { retries: retries.clone(), ..self.task(plan, arrival, stretch.time, own) };
            draft::assign(&mut self.traffic.workloads, owner.clone(), task);
        }
    }

    fn found(&mut self, plan: &Plan, what: String) {
        let (user, call) = (&plan.group.owner.user.value.name, plan.group.shape.value.describe());
        self.traffic.findings.push(format!("`{user}` ({call}) {what}"));
    }

    fn finish(mut self, as_rates: bool) -> Traffic {
        if self.summed_up > 0 && !as_rates {
            self.traffic.warnings.push(format!(
                "the log is too long to replay, so its busiest tasks became rates, which smooth short bursts; \
                 to replay a stretch of up to {MAX_TRACE_ROWS} requests, use --since and --until"
            ));
        }
        self.traffic
    }

    fn add_loop(&mut self, plan: &Plan, found: &Loop, operations: &[Record]) {
        // Every replica of a workload runs the same number of workers, so those that loop may need their own.
        let active = operations.iter().map(|operation| self.replica(operation)).collect::<BTreeSet<_>>().len() as u32;
        let each = (f64::from(found.workers) / f64::from(active)).round() as u32;
        let (replicas, clients) = if (each * active).abs_diff(found.workers) * 10 <= found.workers {
            (active, each)
        } else {
            (1, found.workers)
        };
        let mut owner = plan.group.owner.clone();
        if replicas != owner.replicas.value {
            owner.name.push_str("-loop");
            owner.replicas = Known::inferred(replicas, "the number of clients that ran the loop");
        }
        let retries = operations.iter().any(Record::is_rejected).then(|| match found.retries {
            true => Known::inferred(
                Retries { times: retries::RETRIES, patience: None },
                "it slept after a 429, and asked again",
            ),
            false => Known::inferred(Retries::NONE, "it did not sleep after a 429"),
        });
        let (plural, and) =
            (if found.workers == 1 { "" } else { "s" }, if found.retries { " and retries after a 429" } else { "" });
        self.found(
            plan,
            format!("waits for each answer{and}, so it became a closed loop of {} worker{plural}", found.workers),
        );
        let how = format!("each of {} followed the answer to an earlier one", counted(operations.len()));
        let (first, last) = (operations[0].at, operations[operations.len() - 1].at);
        // A loop that was running at either end of the log is taken to go on beyond it.
        let cycle = (last - first) * i64::from(found.workers) / operations.len() as i64 * 2;
        let start = if first - self.window.start <= cycle { self.window.start } else { first };
        let stop = if self.window.end - last <= cycle { self.window.end } else { last };
        let arrival = Known::inferred(Arrival::Closed { clients, think: found.think }, how);
        let mut task = Task { retries, ..self.task(plan, arrival, start..stop, operations) };
        // Workers that all asked at once had just been started.
        if operations[(found.workers as usize).min(operations.len()) - 1].at - first < cycle / 20 && found.workers > 3 {
            task.start = Some(first - self.window.start);
        }
        draft::assign(&mut self.traffic.workloads, owner, task);
    }

    fn replica(&self, record: &Record) -> u32 {
        self.streams[record.stream as usize].replica.unwrap_or(self.places[record.client as usize].1)
    }

    /// Also says whether the rows have service times of their own.
    fn rows(&self, plan: &Plan, records: &[Record]) -> (Rc<[Row]>, bool) {
        let times = plan.service.value.and_then(|service| service.times(records));
        let row = |(index, record): (usize, &Record)| Row {
            at: record.at - self.window.start,
            replica: self.replica(record) % plan.group.owner.replicas.value,
            service: times.as_ref().map_or(Nanos::ZERO, |times| times[index]),
        };
        (records.iter().enumerate().map(row).collect(), times.is_some())
    }

    fn task(&self, plan: &Plan, arrival: Known<Arrival>, time: Range<Time>, logged: &[Record]) -> Task {
        Task {
            name: plan.group.name.clone(),
            shape: plan.group.shape.clone(),
            arrival,
            start: (time.start > self.window.start).then(|| time.start - self.window.start),
            stop: (time.end < self.window.end).then(|| time.end - self.window.start),
            retries: None,
            later_pages: plan.later_pages.clone(),
            cost: Known { value: plan.cost, source: plan.service.source.clone() },
            bandwidth: None,
            recorded: recorded::of(plan.request, logged),
            as_loop: None,
        }
    }
}

fn counted(requests: usize) -> String {
    format!("{requests} request{}", if requests == 1 { "" } else { "s" })
}
