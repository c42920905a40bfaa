//! Audit logs: who asked for what and when, and how long the answer took.

mod batch;
mod event;
mod json;
mod reader;
mod requests;
mod scan;
mod shape;
mod wrapping;

use std::path::PathBuf;

use indexmap::IndexSet;

use self::requests::Requests;
use self::scan::Scanner;
pub(super) use self::shape::Shape;
use crate::engine::{Nanos, Time};
use crate::kube::User;
use crate::scenario::limits::MAX_APISERVERS;
use crate::source::{Diagnostic, Result};

/// Files whose events overlap by less than this come from one apiserver, one after the other.
const ROTATION_OVERLAP: Nanos = Nanos::secs(1);

/// The stretch of time to import.
#[derive(Clone, Copy, Debug, Default)]
pub struct Window {
    pub since: Option<jiff::Timestamp>,
    pub until: Option<jiff::Timestamp>,
}

impl Window {
    /// Closes its open ends at a log's first and last arrival.
    pub(super) fn or_that_of(self, log: Option<&Log>) -> Self {
        let stamp = |time: fn(&Log) -> Time| jiff::Timestamp::from_nanosecond(time(log?).0.into()).ok();
        Self { since: self.since.or(stamp(|log| log.start)), until: self.until.or(stamp(|log| log.end)) }
    }

    fn admits(&self, start: Time, end: Time) -> bool {
        self.since.is_none_or(|since| i128::from(end.0) >= since.as_nanosecond())
            && self.until.is_none_or(|until| i128::from(start.0) < until.as_nanosecond())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fate {
    /// `queued` if it seems to have waited for seats, for a time that the log does not give.
    Served {
        queued: bool,
    },
    /// Answered 429 by APF. The log lacks the header's seconds, which are worked out later.
    Rejected {
        retry_after: u8,
    },
    WatchOpened,
    /// Only while reading: its latency is the time for which the watch was open.
    WatchClosed,
}

/// One request. A log has millions.
#[derive(Clone, Copy, Debug)]
pub(super) struct Record {
    /// Since 1970.
    pub at: Time,
    /// Indexes [`Log::clients`].
    pub client: u32,
    /// Indexes [`Log::shapes`].
    pub shape: u32,
    /// While the log is read, a hash of its URL. Then it is free for whoever groups the requests.
    pub stream: u32,
    pub fate: Fate,
    /// While the log is read, a hash of its audit ID. Then it is a hash of its URL.
    id: u16,
    latency_us: u32,
    waited_us: u32,
}

impl Record {
    /// Of the first client and shape.
    pub(super) fn new(at: Time, latency: Nanos, fate: Fate) -> Self {
        let mut record = Self { at, client: 0, shape: 0, stream: 0, fate, id: 0, latency_us: 0, waited_us: 0 };
        record.set_times(latency, Nanos::ZERO);
        record
    }

    /// A request and its retries have the same.
    pub(super) fn sender_and_url(&self) -> (u32, u16) {
        (self.client, self.id)
    }

    pub(super) fn latency(&self) -> Nanos {
        Nanos::micros(self.latency_us.into())
    }

    pub(super) fn end(&self) -> Time {
        self.at + self.latency()
    }

    /// The part of its latency that is known not to be service.
    pub(super) fn waited(&self) -> Nanos {
        Nanos::micros(self.waited_us.into())
    }

    /// Its service time, unless it was `queued`; then more than that.
    pub(super) fn unexplained(&self) -> Nanos {
        self.latency() - self.waited()
    }

    pub(super) fn set_times(&mut self, latency: Nanos, waited: Nanos) {
        let micros = |time: Nanos| (time.0 / 1_000).clamp(0, u32::MAX.into()) as u32;
        (self.latency_us, self.waited_us) = (micros(latency), micros(waited.min(latency)));
    }

    pub(super) fn is_served(&self) -> bool {
        matches!(self.fate, Fate::Served { .. })
    }

    pub(super) fn is_rejected(&self) -> bool {
        matches!(self.fate, Fate::Rejected { .. })
    }
}

/// One user's process at one address, on one apiserver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Client {
    /// Indexes [`Log::users`].
    pub user: u32,
    pub apiserver: u32,
    address: u32,
}

/// The requests of some logs that went through APF, each once.
#[derive(Clone, Debug)]
pub(super) struct Log {
    /// In order of arrival. There is at least one.
    pub records: Vec<Record>,
    pub shapes: Vec<Shape>,
    pub users: Vec<User>,
    pub clients: Vec<Client>,
    /// The first and the last arrival.
    pub start: Time,
    pub end: Time,
    pub apiservers: u32,
    /// By shape: the mean number of watches open.
    pub open_watches: Vec<f64>,
    pub version: Option<String>,
}

impl Log {
    /// Reads files, or standard input for `-`.
    pub(super) fn read(paths: &[PathBuf], window: Window, warnings: &mut Vec<String>) -> Result<Self> {
        let (scanner, mut requests, mut skipped) = (Scanner::new(window), Requests::default(), Vec::new());
        for path in paths {
            skipped.append(&mut reader::read(path, &scanner, &mut requests)?);
        }
        if let count @ 1.. = requests.strange {
            skipped.push(format!("left out {count} of the log's requests, whose verb or resource is invalid"));
        }
        let mut records = std::mem::take(&mut requests.records);
        // Few arrive together, and one number sorts much faster than five.
        records.sort_unstable_by_key(|record| record.at);
        for together in records.chunk_by_mut(|a, b| a.at == b.at) {
            together.sort_unstable_by_key(|record| (record.id, record.shape, record.fate, record.client));
        }
        // Exports often overlap. Without audit IDs, equal events may be different requests.
        records.dedup_by(|b, a| a.id != 0 && (a.at, a.id, a.shape, a.fate) == (b.at, b.id, b.shape, b.fate));

        // A watch may have begun long before the log.
        let is_watch = |record: &&Record| matches!(record.fate, Fate::WatchClosed);
        let first = records.iter().find(|record| !is_watch(record)).or(records.first());
        let (Some(start), Some(end)) = (first.map(|record| record.at), records.last().map(|record| record.at)) else {
            return Err(no_request(window, &skipped));
        };
        warnings.append(&mut skipped);
        let open_watches = merge_watches(&mut records, requests.shapes.len(), start, end);
        records.iter_mut().for_each(|record| record.id = record.stream as u16);
        let (clients, apiservers) = find_clients(&requests, &mut records);
        let (shapes, users, version) = (requests.shapes, requests.users.into_iter().collect(), requests.version);
        Ok(Self { records, shapes, users, clients, start, end, apiservers, open_watches, version })
    }
}

/// What was skipped is a likelier cause than the audit policy.
fn no_request(window: Window, skipped: &[String]) -> Diagnostic {
    let mut causes = skipped.to_vec();
    if window.since.or(window.until).is_some() {
        causes.push("check --since and --until".into());
    } else if causes.is_empty() {
        causes.push("the audit policy must log the stage ResponseComplete, at level Metadata or above".into());
    }
    Diagnostic::error("the audit logs hold no finished request").help(causes.join("\n"))
}

/// Leaves one record for each watch that began from `start` on. Returns the mean number open, by shape.
fn merge_watches(records: &mut Vec<Record>, shapes: usize, start: Time, end: Time) -> Vec<f64> {
    let mut open = vec![0.0; shapes];
    let share_from = |time: Time| (end - time.clamp(start, end)).as_secs() / (end - start).as_secs().max(1e-9);
    let mut last_opened = None;
    records.retain_mut(|record| {
        let watch = Some((record.at, record.id, record.shape));
        let is_new = match record.fate {
            Fate::WatchOpened => true,
            Fate::WatchClosed => last_opened != watch,
            _ => return true,
        };
        if is_new {
            open[record.shape as usize] += share_from(record.at);
        }
        if record.fate == Fate::WatchClosed {
            open[record.shape as usize] -= share_from(record.end());
            record.set_times(Nanos::ZERO, Nanos::ZERO);
        }
        (record.fate, last_opened) = (Fate::WatchOpened, watch);
        is_new && record.at >= start
    });
    open
}

/// Tells apiservers apart: files or streams that cover the same time come from different ones.
fn find_clients(requests: &Requests, records: &mut [Record]) -> (Vec<Client>, u32) {
    let mut spans = vec![(Time::NEVER, Time::ZERO); requests.origins.len()];
    for record in records.iter().filter(|record| record.fate != Fate::WatchOpened) {
        // Events are written when they end.
        let (first, last) = &mut spans[requests.senders[record.client as usize].origin as usize];
        (*first, *last) = (record.end().min(*first), record.end().max(*last));
    }
    let mut order: Vec<usize> = (0..spans.len()).collect();
    order.sort_by_key(|&origin| spans[origin]);
    let (mut busy_until, mut apiserver_of) = (vec![Time::ZERO], vec![0; spans.len()]);
    for origin in order {
        let (first, last) = spans[origin];
        let free = busy_until.iter().position(|&until| until <= first + ROTATION_OVERLAP);
        let free = free.or((busy_until.len() == MAX_APISERVERS as usize).then_some(0));
        apiserver_of[origin] = free.unwrap_or(busy_until.len());
        match free {
            Some(free) => busy_until[free] = last.max(busy_until[free]),
            None => busy_until.push(last),
        }
    }
    let (mut clients, mut client_of) = (IndexSet::new(), vec![None; requests.senders.len()]);
    for record in records {
        let sender = &requests.senders[record.client as usize];
        let client = Client {
            user: sender.user,
            address: sender.address,
            apiserver: apiserver_of[sender.origin as usize] as u32,
        };
        record.client = *client_of[record.client as usize].get_or_insert_with(|| clients.insert_full(client).0 as u32);
    }
    (clients.into_iter().collect(), busy_until.len() as u32)
}
