//! What `/debug/api_priority_and_fairness/` would answer at one time.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{Calendar, Export, instance_name};
use crate::apf::{Controller, Level, QueueState, Reason, Status, UNITS_PER_SEAT_SECOND};
use crate::engine::Time;
use crate::kube::RequestInfo;
use crate::measure::{Ending, Exchange, Occupant, Outcome, Phase, Snapshot};
use crate::scenario::Model;
use crate::source::{Diagnostic, Draft, Existing, Result, Written, printable};

type Rows<'a> = Box<dyn Iterator<Item = Vec<String>> + 'a>;

/// A file's name, its header, and its rows.
type Dump = (&'static str, &'static [&'static str], for<'a> fn(&'a Server<'a>) -> Rows<'a>);

const DUMPS: [Dump; 4] = [
    ("dump_priority_levels.txt", &[LEVEL_COLUMNS], level_rows),
    ("dump_queues.txt", &[QUEUE_COLUMNS], queue_rows),
    ("dump_requests.txt", &[REQUEST_COLUMNS], |server| request_rows(server, false)),
    ("dump_requests_details.txt", &[REQUEST_COLUMNS, DETAIL_COLUMNS], |server| request_rows(server, true)),
];
const LEVEL_COLUMNS: &str = "PriorityLevelName ActiveQueues IsIdle IsQuiescing WaitingRequests ExecutingRequests \
    DispatchedRequests RejectedRequests TimedoutRequests CancelledRequests";
const QUEUE_COLUMNS: &str = "PriorityLevelName Index PendingRequests ExecutingRequests SeatsInUse NextDispatchR \
    InitialSeatsSum MaxSeatsSum TotalWorkSum";
/// The misspelling is the server's.
const REQUEST_COLUMNS: &str = "PriorityLevelName FlowSchemaName QueueIndex RequestIndexInQueue FlowDistingsher \
    ArriveTime InitialSeats FinalSeats AdditionalLatency StartTime";
const DETAIL_COLUMNS: &str = "UserName Verb APIPath Namespace Name APIVersion Resource SubResource";

pub struct Dumps {
    at: Time,
    calendar: Calendar,
    existing: Existing,
    /// By instance: its folder, and each level's requests that have ended.
    instances: Vec<(PathBuf, BTreeMap<String, Ended>)>,
    written: Vec<Written>,
}

#[derive(Clone, Copy, Default)]
struct Ended {
    dispatched: u64,
    rejected: u64,
    timed_out: u64,
}

/// One instance at the time of the dump.
struct Server<'a> {
    apf: &'a Controller,
    ended: &'a BTreeMap<String, Ended>,
    occupants: HashMap<u32, &'a Occupant<'a>>,
    calendar: Calendar,
}

impl Dumps {
    /// With several instances, each gets a folder of its own.
    pub fn new(folder: &Path, model: &Model, at: Time, calendar: Calendar, existing: Existing) -> Result<Self> {
        let folders = match model.apiserver.weights.len() as u32 {
            1 => vec![folder.into()],
            count => (0..count).map(|instance| folder.join(instance_name(instance))).collect(),
        };
        for folder in &folders {
            DUMPS.iter().try_for_each(|(name, ..)| existing.check(&folder.join(name)))?;
        }
        let instances = folders.into_iter().map(|folder| (folder, BTreeMap::new())).collect();
        Ok(Self { at, calendar, existing, instances, written: Vec::new() })
    }
}

impl Export for Dumps {
    fn exchange(&mut self, exchange: &Exchange) -> Result<()> {
        if let Some(flow) = exchange.flow.filter(|_| self.written.is_empty() && exchange.ending != Ending::Unfinished) {
            let ended = self.instances[exchange.instance as usize].1.entry(flow.level.clone()).or_default();
            ended.dispatched += u64::from(exchange.dispatched.is_some());
            ended.rejected += u64::from(matches!(exchange.ending, Ending::Rejected(_)));
            ended.timed_out += u64::from(exchange.ending == Ending::Rejected(Reason::TimeOut));
        }
        Ok(())
    }

    fn snapshot_times(&self) -> Vec<Time> {
        vec![self.at]
    }

    fn snapshot(&mut self, snapshot: &Snapshot) -> Result<()> {
        if snapshot.at != self.at {
            return Ok(());
        }
        for (((folder, ended), apf), instance) in self.instances.iter().zip(&snapshot.servers).zip(0..) {
            let Some(apf) = apf else { continue };
            let own = snapshot.occupants.iter().filter(|occupant| occupant.so_far.instance == instance);
            let occupants = own.map(|occupant| (occupant.owner, occupant)).collect();
            let server = Server { apf, ended, occupants, calendar: self.calendar };
            for (name, columns, rows) in DUMPS {
                let write = |out: &mut Draft| write_table(out, columns, || rows(&server));
                self.written.push(Draft::write_whole(&folder.join(name), self.existing, write)?);
            }
        }
        Ok(())
    }

    fn check(&self, run: &Outcome) -> Result<()> {
        if !self.written.is_empty() {
            return Ok(());
        }
        let why = run
            .stop()
            .map_or("no apiserver was running".into(), |stop| format!("the run ended sooner: {}", stop.message));
        let problem = format!("there is no dump at {}, since {why}", self.at - Time::ZERO);
        Err(Diagnostic::error(problem).help("choose another time with --dump-at"))
    }

    fn finish(self: Box<Self>, _end: Time) -> Result<()> {
        self.written.into_iter().try_for_each(Written::publish)
    }
}

macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}

/// In order of name.
fn levels(apf: &Controller) -> impl Iterator<Item = &Level> {
    let existing = apf.levels().iter().filter(|level| level.status != Status::Removed);
    existing.map(|level| (&level.spec.name, level)).collect::<BTreeMap<_, _>>().into_values()
}

/// As on a real server, a time-out counts as rejected and as cancelled, and never as timed out.
fn level_rows<'a>(server: &'a Server) -> Rows<'a> {
    Box::new(levels(server.apf).map(|Level { spec, status, queues, .. }| {
        let ended = server.ended.get(&spec.name).copied().unwrap_or_default();
        row![
            spec.name,
            queues.queues().filter(|queue| !queue.waiting.is_empty()).count(),
            queues.is_idle(),
            *status == Status::Quiescing,
            queues.waiting(),
            queues.running(),
            ended.dispatched + u64::from(queues.running()),
            ended.rejected,
            0,
            ended.timed_out,
        ]
    }))
}

fn queue_rows<'a>(server: &'a Server) -> Rows<'a> {
    let seat_seconds = |units: u64| format!("{:.8}ss", units as f64 / UNITS_PER_SEAT_SECOND);
    let row = move |level: &Level, (index, queue): (usize, QueueState)| {
        row![
            level.spec.name,
            index,
            queue.waiting.len(),
            queue.running,
            queue.seats_in_use,
            seat_seconds(queue.virtual_start),
            queue.waiting.iter().map(|(_, work)| work.initial).sum::<u32>(),
            queue.waiting.iter().map(|(_, work)| work.width()).sum::<u32>(),
            seat_seconds(queue.waiting_cost),
        ]
    };
    Box::new(levels(server.apf).flat_map(move |level| level.queues.queues().enumerate().map(move |it| row(level, it))))
}

/// Queue by queue: those that wait, oldest first, and then those that run.
fn request_rows<'a>(server: &'a Server, details: bool) -> Rows<'a> {
    let queues = levels(server.apf).flat_map(|level| level.queues.queues());
    let waiting = queues.flat_map(|queue| (0..).zip(queue.waiting));
    let waiting = waiting.map(|(place, (owner, _))| (place, server.occupants[&owner]));
    let running = server.occupants.values().filter(|it| it.phase == Phase::Running).map(|&it| (-1, it));
    let mut requests: Vec<(i64, _)> = waiting.chain(running).collect();
    requests.sort_by_key(|&(place, it)| (&it.flow.level, it.queue, place < 0, place, it.so_far.dispatched, it.owner));
    Box::new(requests.into_iter().map(move |(place, Occupant { flow, queue, work, so_far, .. })| {
        let mut row = row![
            flow.level,
            flow.schema,
            queue.map_or(-1, i64::from),
            place,
            flow.distinguisher,
            server.calendar.date(so_far.arrived),
            work.initial,
            work.last,
            work.extra.to_string().replace("us", "µs"),
            so_far.dispatched.map_or("0001-01-01T00:00:00Z".into(), |at| server.calendar.date(at).to_string()),
        ];
        if details {
            let it = RequestInfo::parse(so_far.method, &so_far.own(so_far.url));
            let user = so_far.own(&so_far.task.user.name);
            row.extend([user, it.verb, it.path, it.namespace, it.name, it.api_version, it.resource, it.subresource]);
        }
        row
    }))
}

/// Go's tabwriter, as the server sets it up. The rows are made twice, since a level may have millions of queues.
fn write_table<T: Iterator<Item = Vec<String>>>(
    out: &mut impl Write,
    columns: &[&str],
    rows: impl Fn() -> T,
) -> io::Result<()> {
    const NARROWEST: usize = 8;
    let header: Vec<_> = columns.iter().flat_map(|names| names.split(' ')).map(String::from).collect();
    let rows = || std::iter::once(header.clone()).chain(rows());
    let mut widths = vec![NARROWEST; header.len()];
    for row in rows() {
        widths.iter_mut().zip(&row).for_each(|(width, cell)| *width = (cell.chars().count() + 2).max(*width));
    }
    for row in rows() {
        let (last, cells) = row.split_last().expect("a row has cells");
        for (cell, width) in cells.iter().zip(&widths) {
            write!(out, "{},{}", printable(cell), " ".repeat(width - cell.chars().count() - 1))?;
        }
        writeln!(out, "{}", printable(last))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The files are from kube-apiserver 1.34.3.
    #[test]
    fn a_real_servers_rows_are_laid_out_as_it_did() {
        for (name, columns, _) in DUMPS {
            let real =
                std::fs::read_to_string(format!("{}/tests/data/dumps/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
            let rows = || real.lines().skip(1).map(|line| line.split(',').map(|cell| cell.trim().into()).collect());
            let mut ours = Vec::new();
            write_table(&mut ours, columns, rows).unwrap();
            assert_eq!(String::from_utf8(ours).unwrap(), real);
        }
    }
}
